//! `mcp`: the MCP server, on this process's streams or over HTTP.

mod setup;

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
};

use clap::{Args, Subcommand, ValueEnum, builder::NonEmptyStringValueParser};
use serde_json::json;
use tapproof_client::Client;
use tapproof_mcp::{HttpListener, McpSettings, Server, serve_stdio};
use tapproof_screen::text::printable;
use tapproof_types::error::Error;

use crate::{
    answer::{Answer, tell},
    context::Context,
    daemon::{self, Fit},
    signals::Interrupts,
};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Mcp {
    #[command(subcommand)]
    command: Option<Command>,
    /// Serve Streamable HTTP rather than stdio, at a port on loopback or at IP:PORT [default: 7412]
    #[arg(long, value_name = "ADDR", num_args = 0..=1, default_missing_value = "7412", value_parser = address)]
    http: Option<SocketAddr>,
    /// Keep devices under this name, so that a restarted client finds its own again
    #[arg(long, value_name = "NAME", conflicts_with = "http", value_parser = NonEmptyStringValueParser::new())]
    session: Option<String>,
    #[command(flatten)]
    offer: Offer,
    #[command(flatten)]
    ios: super::ios::McpFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Print the settings with which a client starts this server
    Config(setup::Setup),
}

#[derive(Args)]
struct Offer {
    /// Which tools to list
    #[arg(long, value_name = "SET", default_value = "default")]
    tools: Tools,
    /// Let tools name builds and includes in this folder, besides those of `mcp.folders` (repeatable)
    #[arg(long = "allow-dir", value_name = "DIR", value_parser = folder)]
    folders: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Tools {
    Default,
    All,
}

impl Mcp {
    pub(crate) async fn run(self, context: &Context, json: bool) -> Result<Answer, Error> {
        if let Some(Command::Config(setup)) = self.command {
            return setup.run(context);
        }
        let mut settings: McpSettings = context.settings.section("mcp")?;
        let configured = settings.folders.iter().map(|folder| context.home.resolve(folder));
        settings.folders = self.offer.folders.into_iter().chain(configured).collect();
        settings.all_tools = self.offer.tools == Tools::All;
        settings.usual_device = self.ios.usual_device(context).await?;
        settings.max_build_bytes = context.settings.section("link.max_blob_bytes")?;
        // This process may outlive an edit of the settings, which a daemon that it starts would read.
        let client = Client::new(|| async { daemon::connect(Context::load()?, Fit::Exact).await });
        let server = Server::new(client, context.home.clone(), context.settings.clone(), settings)?;

        let mut interrupts = Interrupts::catch()?;
        let serve = async {
            match self.http {
                Some(address) => serve_http(server.clone(), address, context, json).await,
                None => serve_stdio(server.clone(), self.session.clone()).await,
            }
        };
        let ended = tokio::select! {
            ended = serve => ended,
            () = interrupts.next() => Ok(()),
        };
        server.wind_up().await;
        if self.session.is_none() {
            server.release_holds().await;
        }
        ended.map(|()| Answer::silent())
    }
}

async fn serve_http(server: Arc<Server>, address: SocketAddr, context: &Context, json: bool) -> Result<(), Error> {
    let token_file = context.home.resolve(TOKEN_FILE);
    let listener = HttpListener::bind(address, &token_file).await?;
    if !address.ip().is_loopback() {
        tell("warning: this is plain HTTP, so the token and the screens can be read on the way; put TLS in front");
    }
    let (url, file) = (listener.url(), token_file.to_string_lossy());
    let text = format!("serving MCP at {url}\nthe bearer token is in {}", printable(&file));
    Answer::new(json!({ "url": url, "token_file": file }), text).print(json);
    listener.serve(server).await
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost").unwrap_or(text).trim_start_matches(':').parse::<u16>();
    let on_loopback = port.map(|port| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback.or_else(|_| text.parse()).map_err(|_| "give a port, or an address such as 127.0.0.1:7412")
}

fn folder(text: &str) -> Result<PathBuf, &'static str> {
    std::path::absolute(text).ok().filter(|path| path.is_dir()).ok_or("there is no such folder")
}

const TOKEN_FILE: &str = "mcp.token";
