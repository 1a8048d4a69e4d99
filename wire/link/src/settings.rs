//! The `[link]` section of the settings. `config/default.toml` explains each key.

use std::time::Duration;

use serde::{Deserialize, Deserializer, de::Error as _};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LinkSettings {
    #[serde(deserialize_with = "period")]
    pub keep_alive: Duration,
    #[serde(deserialize_with = "period")]
    pub idle_timeout: Duration,
    #[serde(deserialize_with = "period")]
    pub backoff_min: Duration,
    #[serde(deserialize_with = "period")]
    pub backoff_max: Duration,
    #[serde(with = "humantime_serde")]
    pub invite_lifetime: Duration,
    #[serde(with = "humantime_serde")]
    pub forget_ephemeral_after: Duration,
    pub max_frame_bytes: u32,
    pub max_blob_bytes: u64,
    pub max_untrusted: u16,
    #[serde(deserialize_with = "period")]
    pub handshake_timeout: Duration,
    pub tcp_fallback: bool,
    #[serde(with = "humantime_serde")]
    pub tcp_fallback_after: Duration,
}

impl Default for LinkSettings {
    fn default() -> Self {
        Self {
            keep_alive: Duration::from_secs(2),
            idle_timeout: Duration::from_secs(10),
            backoff_min: Duration::from_millis(250),
            backoff_max: Duration::from_secs(15),
            invite_lifetime: Duration::from_secs(60 * 60),
            forget_ephemeral_after: Duration::from_secs(10 * 60),
            max_frame_bytes: 16 << 20,
            max_blob_bytes: 4 << 30,
            max_untrusted: 64,
            handshake_timeout: Duration::from_secs(5),
            tcp_fallback: true,
            tcp_fallback_after: Duration::from_secs(1),
        }
    }
}

/// A timer's length. Zero would spin, and QUIC cannot count to just any length.
fn period<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let period = humantime_serde::deserialize(deserializer)?;
    let usable = Duration::from_millis(1)..=Duration::from_secs(24 * 60 * 60);
    usable.contains(&period).then_some(period).ok_or_else(|| D::Error::custom("expected a duration from 1ms to 24h"))
}

#[cfg(test)]
mod tests {
    use figment::{
        Figment,
        providers::{Format as _, Toml},
    };

    use super::*;

    fn read(toml: &str) -> Result<LinkSettings, String> {
        Figment::from(Toml::string(toml)).extract_inner("link").map_err(|error| error.to_string())
    }

    #[test]
    fn the_commented_defaults_are_the_real_ones() {
        assert_eq!(read(include_str!("../../../config/default.toml")), Ok(LinkSettings::default()));
    }

    #[test]
    fn a_timer_of_no_length_is_refused() {
        assert!(read("link.backoff_min = '0s'").unwrap_err().contains("from 1ms to 24h"));
    }
}
