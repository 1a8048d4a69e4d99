//! `mcp config`: what each client needs in its settings file to start this very binary. It writes no file.

use clap::{Args, ValueEnum};
use serde_json::{Value, json};
use tapproof_model::error::{Code, Error};

use super::{Offer, Tools};
use crate::{
    answer::{Answer, tell},
    context::Context,
};

#[derive(Args)]
pub(super) struct Setup {
    #[arg(ignore_case = true)]
    client: McpClient,
    #[command(flatten)]
    offer: Offer,
}

#[derive(Clone, Copy, ValueEnum)]
enum McpClient {
    #[value(alias = "claude")]
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    Codex,
    #[value(alias = "vs-code")]
    Vscode,
}

impl Setup {
    pub(super) fn run(self, context: &Context) -> Result<Answer, Error> {
        let mut server = self.server(context)?;
        let (file, settings) = match self.client {
            McpClient::ClaudeCode => (".mcp.json in the project", json!({"mcpServers": {"tapproof": server}})),
            McpClient::ClaudeDesktop => (
                "claude_desktop_config.json (Settings, Developer, Edit Config)",
                json!({"mcpServers": {"tapproof": server}}),
            ),
            McpClient::Cursor => ("~/.cursor/mcp.json", json!({"mcpServers": {"tapproof": server}})),
            McpClient::Codex => ("~/.codex/config.toml", json!({"mcp_servers": {"tapproof": server}})),
            McpClient::Vscode => {
                server["type"] = "stdio".into();
                (".vscode/mcp.json in the project", json!({"servers": {"tapproof": server}}))
            }
        };
        tell(&format!("Add this to {file}, and restart the client:"));
        let text = if matches!(self.client, McpClient::Codex) { toml(&server) } else { format!("{settings:#}") };
        Ok(Answer::new(settings, text))
    }

    /// Paths are absolute, because a client starts its servers with a PATH and a folder of its own.
    fn server(&self, context: &Context) -> Result<Value, Error> {
        let program = std::env::current_exe()
            .map_err(|error| Error::new(Code::Internal, format!("cannot find tapproof's own binary: {error}")))?;
        let mut arguments = vec!["mcp".into()];
        if self.offer.tools == Tools::All {
            arguments.extend(["--tools".into(), "all".into()]);
        }
        for folder in &self.offer.folders {
            arguments.extend(["--allow-dir".into(), folder.to_string_lossy()]);
        }
        let mut server = json!({ "command": program.to_string_lossy(), "args": arguments });
        if std::env::var_os("TAPPROOF_HOME").is_some() {
            server["env"] = json!({ "TAPPROOF_HOME": context.home.path().to_string_lossy() });
        }
        Ok(server)
    }
}

/// JSON's strings, and lists of them, are TOML too.
fn toml(server: &Value) -> String {
    let env = server.get("env").map(|env| format!("env = {{ TAPPROOF_HOME = {} }}\n", env["TAPPROOF_HOME"]));
    format!(
        "[mcp_servers.tapproof]\ncommand = {}\nargs = {}\n{}",
        server["command"],
        server["args"],
        env.unwrap_or_default()
    )
}
