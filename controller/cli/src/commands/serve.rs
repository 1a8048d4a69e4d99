//! `serve` and `stop`: the daemon in the foreground, and ending whichever one runs.

use clap::Args;
use serde_json::json;
use tapproof_config::{Home, Settings};
use tapproof_types::error::Error;

use crate::{
    answer::{Answer, count},
    context::Context,
    daemon::{self, Foreground, Stopped},
};

#[derive(Args)]
pub(crate) struct Serve {
    /// Accept nodes at this address, as HOST:PORT
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Allow only apps and origins that fit, in place of `policy.allowed_apps` (repeatable)
    #[arg(long = "allow-app", value_name = "PATTERN")]
    allowed_apps: Vec<String>,
    /// Serve Prometheus metrics at http://ADDR/metrics
    #[arg(long, value_name = "ADDR")]
    metrics: Option<String>,
}

impl Serve {
    pub(crate) async fn run(self, context: &Context, json: bool) -> Result<Answer, Error> {
        let allowed = (!self.allowed_apps.is_empty()).then(|| ("policy.allowed_apps", json!(self.allowed_apps)));
        let settings = Settings::load(&context.home, allowed.as_slice())?;
        daemon::run_in_foreground(context, Foreground { settings, listen: self.listen, metrics: self.metrics, json })
            .await?;
        Ok(Answer::silent())
    }
}

pub(crate) async fn stop() -> Result<Answer, Error> {
    let Some(Stopped { pid, unfinished_tasks }) = daemon::stop(&Home::locate()?).await? else {
        return Ok(Answer::new(json!({ "stopped": false }), "No daemon is running."));
    };
    let text = match unfinished_tasks {
        0 => "stopped the daemon".to_owned(),
        left => format!("stopped the daemon; its next start takes up {}", count(left, "unfinished task")),
    };
    Ok(Answer::new(json!({ "stopped": true, "pid": pid, "unfinished_tasks": unfinished_tasks }), text))
}
