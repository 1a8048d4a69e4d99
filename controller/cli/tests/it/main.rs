//! tapproof as its users meet it: real processes, each test in a home of its own.

#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

mod adapters;
mod android;
mod audit;
mod browser;
mod case_files;
mod commands;
mod components;
mod conformance;
mod console;
mod daemon;
mod desktop;
mod device_proxy;
mod evidence;
mod flaky;
mod harmony;
mod harness;
mod inbox;
mod inspect;
mod install;
mod intercept;
mod ios;
mod kills;
mod lab;
mod lanes;
mod layers;
#[cfg(target_os = "linux")]
mod limits;
mod long_text;
mod maestro;
mod manual;
mod mcp;
#[cfg(target_os = "linux")]
mod namespaces;
mod operations;
mod pairing;
mod planner;
mod plans;
mod programs;
mod recipes;
mod run;
mod secrets;
mod stored_suites;
mod suites;
mod sweep;
mod traps;
mod upkeep;
mod vision;
mod vision_cloud;
mod web;
