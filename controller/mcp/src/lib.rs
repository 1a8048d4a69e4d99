//! The MCP server: tools that turn an assistant's calls into ordinary tasks and screen reads, and their results into
//! few bytes.
//!
//! It runs in the process that the client started, and is one more caller of the daemon. It judges nothing, and no
//! argument of a tool approves anything. What it remembers (the last screen shown, open questions) may be lost freely.

mod approval;
mod arguments;
mod call;
mod catalog;
mod common_arguments;
mod connection;
mod follow;
mod http;
mod json_text;
mod listing;
mod omnipilot;
mod picture;
mod plans;
mod recent;
mod resources;
mod rows;
mod server;
mod size;
mod stdio;
mod tool;
mod tools;
mod transcript;
mod verdict;

pub use self::{
    http::HttpListener,
    server::{McpSettings, Server},
    stdio::serve_stdio,
    transcript::{Transcript, transcribe, transcribe_alone},
};
