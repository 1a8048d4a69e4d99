//! One-time codes as authenticator apps make them (RFC 6238): SHA-1, six digits, thirty seconds, unless an
//! `otpauth://` link says otherwise.

use data_encoding::BASE32_NOPAD;
use hmac::{Hmac, KeyInit, Mac};

/// The code at this Unix time. The error never quotes the secret.
pub fn code(secret: &str, unix_seconds: u64) -> Result<String, &'static str> {
    let link = url::Url::parse(secret.trim()).ok().filter(|link| link.scheme() == "otpauth");
    let option = |name: &str| Some(link.as_ref()?.query_pairs().find(|(key, _)| key == name)?.1.into_owned());
    let number = |name: &str, default: u32, allowed: std::ops::RangeInclusive<u32>| {
        let number = option(name).map_or(Some(default), |text| text.parse().ok());
        number.filter(|number| allowed.contains(number)).ok_or("its `digits` or `period` is out of range")
    };
    let (digits, period) = (number("digits", 6, 6..=9)?, number("period", 30, 1..=3600)?);

    let letters = option("secret").unwrap_or_else(|| secret.to_owned()).to_uppercase();
    let letters = letters.replace(|c: char| c.is_whitespace() || c == '-' || c == '=', "");
    let mut lenient = BASE32_NOPAD.specification();
    lenient.check_trailing_bits = false;
    let key = lenient.encoding().ok().and_then(|base32| base32.decode(letters.as_bytes()).ok());
    let key = key.filter(|key| !key.is_empty()).ok_or("it is neither base32 nor an otpauth:// link")?;

    let counter = (unix_seconds / u64::from(period)).to_be_bytes();
    let mac = match option("algorithm").unwrap_or_default().to_uppercase().as_str() {
        "" | "SHA1" => sign::<Hmac<sha1::Sha1>>(&key, &counter),
        "SHA256" => sign::<Hmac<sha2::Sha256>>(&key, &counter),
        "SHA512" => sign::<Hmac<sha2::Sha512>>(&key, &counter),
        _ => return Err("its `algorithm` is not SHA1, SHA256 or SHA512"),
    };
    let start = usize::from(mac[mac.len() - 1] & 0xf);
    let number = mac[start..start + 4].iter().fold(0, |number, &byte| number << 8 | u32::from(byte)) & 0x7fff_ffff;
    Ok(format!("{:0width$}", number % 10u32.pow(digits), width = digits as usize))
}

fn sign<M: Mac + KeyInit>(key: &[u8], message: &[u8]) -> Vec<u8> {
    let mac = <M as KeyInit>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(message).finalize().into_bytes().to_vec()
}

#[cfg(test)]
mod tests {
    use super::code;

    const RFC_KEY: &str = "GEZDGNBVGY3TQOJQGEZDGNBVGY3TQOJQ";

    #[test]
    fn codes_are_those_of_the_rfc() {
        assert_eq!(code(RFC_KEY, 59).unwrap(), "287082");
        assert_eq!(code("gezd gnbv gy3t qojq gezd gnbv gy3t qojq", 1_111_111_109).unwrap(), "081804");
        assert_eq!(code(&format!("otpauth://totp/shop?secret={RFC_KEY}&digits=8"), 59).unwrap(), "94287082");
    }

    #[test]
    fn a_secret_that_is_not_base32_is_refused() {
        assert!(code("hunter1!", 59).is_err());
        assert!(code("", 59).is_err());
    }
}
