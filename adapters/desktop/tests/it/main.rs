//! The desktop driver on real apps under Xvfb.

#![cfg(test)]
#![cfg(target_os = "linux")]

mod acting;
mod lifecycle;
mod owner;
mod reading;
mod seat;
