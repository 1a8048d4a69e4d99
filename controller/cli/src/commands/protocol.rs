//! `protocol schema`: what those who write adapters, or tools that write plans, work from.

use clap::Subcommand;

use crate::answer::Answer;

#[derive(Subcommand)]
pub(crate) enum Protocol {
    /// Summarise the adapter protocol; with --json, print its JSON Schemas and the plan's
    Schema,
}

impl Protocol {
    pub(crate) fn run(self) -> Answer {
        let mut protocol = tapproof_external::schema();
        protocol["schemas"]["plan"] = tapproof_loader::schema();
        let methods = protocol["methods"].as_array().into_iter().flatten();
        let methods: Vec<&str> = methods.filter_map(|method| method["name"].as_str()).collect();
        let summary = format!(
            "{}: JSON-RPC 2.0, one object a line, over loopback TCP\n\
             methods: {}\n\
             add --json for the JSON Schemas of their messages, and of plans",
            tapproof_external::PROTOCOL_VERSION,
            methods.join(", ")
        );
        Answer::new(protocol, summary)
    }
}
