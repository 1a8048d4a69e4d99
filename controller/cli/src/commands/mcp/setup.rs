//! `mcp config`: what each client needs in its settings file to start this very binary. It writes no file.

use clap::{Args, ValueEnum};
use serde_json::{Value, json};
use tapproof_mcp::McpSettings;
use tapproof_types::error::{Code, Error};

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
        let (mut server, private) = (self.server(context)?, self.private_variables(context)?);
        if matches!(self.client, McpClient::Codex) {
            server["env_vars"] = json!(private);
        } else if !private.is_empty() {
            let names = private.join(", ");
            tell(&format!(
                "Some clients pass on few variables. If yours does, add those of these that you use to `env`: {names}"
            ));
        }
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
        Ok(Answer::new(settings, text).whole())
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
        // In another home it would have no pairings, and the default policy.
        let home = ("TAPPROOF_HOME", context.home.path().to_string_lossy().into_owned());
        let env = Value::from_iter([home].into_iter().chain(tapproof_config::tool_variables()));
        Ok(json!({ "command": program.to_string_lossy(), "args": arguments, "env": env }))
    }

    /// The other variables that the server reads. Their values may be secret, so only their names are printed.
    fn private_variables(&self, context: &Context) -> Result<Vec<String>, Error> {
        let McpSettings { secrets, .. } = context.settings.section("mcp")?;
        let of_planner = PLANNER_VARIABLES.into_iter().filter(|_| self.offer.tools == Tools::All);
        let others = of_planner.chain(context.settings.variables()).map(str::to_owned);
        Ok(secrets.iter().map(|name| format!("TAPPROOF_SECRET_{name}")).chain(others).collect())
    }
}

/// JSON's strings, and lists of them, are TOML too.
fn toml(server: &Value) -> String {
    let env = server["env"].as_object().into_iter().flatten().map(|(name, value)| format!("{name} = {value}"));
    let (env, [command, args, names]) =
        (Vec::from_iter(env).join(", "), ["command", "args", "env_vars"].map(|key| &server[key]));
    format!("[mcp_servers.tapproof]\ncommand = {command}\nargs = {args}\nenv = {{ {env} }}\nenv_vars = {names}\n")
}

const PLANNER_VARIABLES: [&str; 9] = [
    "LLM_PROVIDER",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_MODEL",
    "ANTHROPIC_DEFAULT_MODEL",
    "OPENAI_API_KEY",
    "OPENAI_BASE_URL",
    "OPENAI_MODEL",
    "OPENAI_DEFAULT_MODEL",
];
