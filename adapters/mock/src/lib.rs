//! A deterministic phone.
