//! Chromium as a phone.
