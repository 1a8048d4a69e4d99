//! The driver against real Chromium. Each test starts one browser, and serves its pages on loopback.
#![cfg(test)]

mod acting;
mod lifecycle;
mod phone;
mod prompts;
mod seeing;
mod waiting;
