//! `doctor`: what works here and on each node, and how to fix the rest.
//!
//! It reports a broken home or daemon as a finding like any other, and always exits 0.

use serde::Serialize;
use serde_json::json;
use tapproof_client::api::{LOCAL_NODE, NodeChecks};
use tapproof_screen::text::printable;
use tapproof_types::{device::Diagnosis, error::Error};

use crate::{
    answer::{Answer, indented},
    context::Context,
};

#[derive(Serialize)]
struct Finding {
    node: String,
    #[serde(flatten)]
    check: Diagnosis,
}

pub(crate) async fn run(context: Result<Context, Error>, repair: bool) -> Answer {
    let mut own = Vec::new();
    let mut nodes = Vec::new();
    match context {
        Err(error) => own.push(Diagnosis::failed("home", error)),
        Ok(context) => {
            own.push(Diagnosis::ok("home", context.home.path().display().to_string()));
            if repair {
                let done = tapproof_agent::repair(&context.settings, &context.home).await;
                own.extend(done.unwrap_or_else(|error| vec![Diagnosis::failed("repair", error)]));
            }
            match context.client().doctor().await {
                Err(error) => own.push(Diagnosis::failed("daemon", error)),
                Ok(checks) => {
                    own.push(Diagnosis::ok("daemon", "running"));
                    nodes = checks;
                }
            }
        }
    }
    nodes.insert(0, NodeChecks { node: LOCAL_NODE.to_owned(), checks: own });
    let findings: Vec<Finding> = nodes
        .into_iter()
        .flat_map(|NodeChecks { node, checks }| {
            checks.into_iter().map(move |check| Finding { node: node.clone(), check })
        })
        .collect();
    let host = format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH);
    Answer::new(json!({ "version": env!("CARGO_PKG_VERSION"), "host": host, "checks": findings }), text(&findings))
}

fn text(findings: &[Finding]) -> String {
    let mut lines = Vec::new();
    for node in findings.chunk_by(|a, b| a.node == b.node) {
        lines.push(format!("node {}", printable(&node[0].node)));
        for Finding { check, .. } in node {
            let mark = if check.ok { console::style("ok").green() } else { console::style("no").yellow() };
            lines.push(format!("  {mark}  {}: {}", printable(&check.name), indented(&check.detail, 6)));
            lines.extend(check.remedy.iter().map(|remedy| format!("      to fix: {}", indented(remedy, 6))));
        }
    }
    lines.join("\n")
}
