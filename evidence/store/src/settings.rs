//! The `[evidence]` section of the settings.

use std::{fmt, path::PathBuf, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EvidenceSettings {
    pub dir: PathBuf,
    #[serde(with = "humantime_serde")]
    pub gc_max_age: Duration,
    pub gc_max_size: ByteSize,
}

/// A number of bytes, written with its unit: `500 MB`, `1.5GiB`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "Written")]
pub struct ByteSize(pub u64);

#[derive(Deserialize)]
#[serde(untagged, expecting = "a size such as \"500 MB\"")]
enum Written {
    Bytes(u64),
    Text(String),
}

const PREFIXES: [&str; 5] = ["", "k", "M", "G", "T"];

impl TryFrom<Written> for ByteSize {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        match written {
            Written::Bytes(bytes) => Ok(Self(bytes)),
            Written::Text(text) => text.parse(),
        }
    }
}

impl FromStr for ByteSize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_ascii_lowercase();
        let (number, unit) = lower.split_at(lower.find(|c: char| c.is_alphabetic()).unwrap_or(lower.len()));
        let (prefix, base) = match unit.strip_suffix("ib") {
            Some(prefix) => (prefix, 1024_f64),
            None => (unit.strip_suffix('b').unwrap_or(unit), 1000_f64),
        };
        let power = PREFIXES.iter().position(|known| known.eq_ignore_ascii_case(prefix));
        match (number.trim().parse::<f64>(), power) {
            (Ok(number), Some(power)) if number >= 0.0 => Ok(Self((number * base.powi(power as i32)) as u64)),
            _ => Err(format!("{text:?} is not a size such as \"500 MB\" or \"2 GiB\"")),
        }
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.max(1).ilog10() as usize / 3).min(PREFIXES.len() - 1) {
            0 => write!(f, "{} B", self.0),
            power => write!(f, "{:.1} {}B", self.0 as f64 / 1000_f64.powi(power as i32), PREFIXES[power]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for (text, bytes) in
            [("0", 0), ("12 B", 12), ("500mb", 500_000_000), ("1.5 GiB", 3 << 29), ("2G", 2_000_000_000)]
        {
            assert_eq!(text.parse(), Ok(ByteSize(bytes)), "{text}");
        }
        for text in ["", "MB", "-1 MB", "3 parsecs", "inf"] {
            assert!(text.parse::<ByteSize>().is_err(), "{text}");
        }
        assert_eq!(ByteSize(1_250_000_000).to_string(), "1.2 GB");
    }
}
