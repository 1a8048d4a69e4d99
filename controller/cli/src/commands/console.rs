//! `console` and `record`: they serve the web console until they are interrupted.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use tapproof_cases::ledger::Runs;
use tapproof_plan::DeviceRequest;
use tapproof_types::{device::Platform, error::Error, ids::AppId};

use crate::{
    answer::{Answer, bad_input, tell},
    context::Context,
    signals::Interrupts,
    words::one_of,
};

#[derive(Args)]
pub(crate) struct Console {
    /// Where to listen, as HOST:PORT; port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: String,
    /// A host name by which browsers reach it, besides localhost and its addresses (repeatable)
    #[arg(long = "allow-host", value_name = "NAME")]
    allowed_hosts: Vec<String>,
    /// Where recorded plans are saved
    #[arg(long, value_name = "DIR", default_value = ".")]
    plans: PathBuf,
}

#[derive(Args)]
pub(crate) struct Record {
    /// The URL or the app to open, with its state cleared
    app: Option<AppId>,
    /// The device's platform [default for a URL: web]
    #[arg(long, short, ignore_case = true, value_parser = one_of::<Platform>(Platform::WORDS))]
    platform: Option<Platform>,
    /// The device, as ID or NODE/ID
    #[arg(long, short)]
    device: Option<String>,
    #[command(flatten)]
    console: Console,
}

impl Console {
    pub(crate) async fn run(self, context: &Context, json: bool) -> Result<Answer, Error> {
        self.serve("", context, json).await
    }

    /// `page` is the end of the address that is printed.
    async fn serve(self, page: &str, context: &Context, json: bool) -> Result<Answer, Error> {
        let plans = self.plans.canonicalize().ok().filter(|folder| folder.is_dir());
        let plans = plans.ok_or_else(|| bad_input(format!("there is no folder {}", self.plans.display())))?;
        let console = tapproof_console::Console::bind(&self.listen, self.allowed_hosts, context.home.path()).await?;
        let client = context.any_client();
        client.status().await?;
        let mut interrupts = Interrupts::catch()?;
        if !console.address().ip().is_loopback() {
            tell("warning: this is plain HTTP, so whoever can read this network's traffic can take the token");
        }
        tell(
            "Open this address. Whoever has it can see every task, approve them and use devices. Ctrl-C ends the console.",
        );
        let (url, read_only_url) = (console.url() + page, console.read_only_url());
        let ready = json!({ "url": url, "read_only_url": read_only_url, "listening": console.address(), "token": console.token() });
        Answer::new(ready, url).print(json);
        tokio::select! {
            served = console.serve(client, Runs::of(&context.home), plans) => served?,
            () = interrupts.next() => {}
        }
        Ok(Answer::silent())
    }
}

impl Record {
    pub(crate) async fn run(self, context: &Context, json: bool) -> Result<Answer, Error> {
        let Self { app, platform, device, console } = self;
        let request = DeviceRequest { platform, device_id: device, app_id: app.clone(), ..DeviceRequest::default() };
        let fitting = context.client().matching(request).await?;
        let device = fitting.iter().min_by_key(|own| own.info.status != tapproof_types::device::DeviceStatus::Ready);
        let device = device.ok_or_else(|| bad_input("no device fits"))?.full_name();
        let app = app.as_ref().map_or("", AppId::as_str);
        let mut page = url::form_urlencoded::Serializer::new(String::new());
        let page = page.append_pair("device", &device).append_pair("record", app).finish();
        console.serve(&format!("#{page}"), context, json).await
    }
}
