//! `console`: serves the web console until it is interrupted.

use clap::Args;
use serde_json::json;
use tapproof_cases::ledger::Runs;
use tapproof_types::error::Error;

use crate::{
    answer::{Answer, tell},
    context::Context,
    signals::Interrupts,
};

#[derive(Args)]
pub(crate) struct Console {
    /// Where to listen, as HOST:PORT; port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: String,
    /// A host name by which browsers reach it, besides localhost and its addresses (repeatable)
    #[arg(long = "allow-host", value_name = "NAME")]
    allowed_hosts: Vec<String>,
}

impl Console {
    pub(crate) async fn run(self, context: &Context, json: bool) -> Result<Answer, Error> {
        let console = tapproof_console::Console::bind(&self.listen, self.allowed_hosts).await?;
        let client = context.any_client();
        client.status().await?;
        let mut interrupts = Interrupts::catch()?;
        if !console.address().ip().is_loopback() {
            tell("warning: this is plain HTTP, so whoever can read this network's traffic can take the token");
        }
        tell("Open this address. Whoever has it can see every task and approve them. Ctrl-C ends the console.");
        let ready = json!({ "url": console.url(), "listening": console.address(), "token": console.token() });
        Answer::new(ready, console.url()).print(json);
        tokio::select! {
            served = console.serve(client, Runs::of(&context.home)) => served?,
            () = interrupts.next() => {}
        }
        Ok(Answer::silent())
    }
}
