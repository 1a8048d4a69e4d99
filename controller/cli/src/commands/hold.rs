//! `release`, and the session under which `run --hold` keeps a device between commands.

use clap::Args;
use serde_json::json;
use tapproof_client::api::Device;
use tapproof_screen::text::printable;
use tapproof_types::error::Error;

use crate::{answer::Answer, context::Context};

#[derive(Args)]
pub(crate) struct SessionName {
    /// Whose held devices to use; scripts that share a home each pick a name
    #[arg(long = "session", id = "session", value_name = "NAME", env = "TAPPROOF_SESSION", default_value = "cli")]
    pub(crate) name: String,
}

#[derive(Args)]
pub(crate) struct Release {
    /// Only this device, as NODE/ID or ID
    #[arg(long, short)]
    device: Option<String>,
    /// Release the devices of every session, including assistants'
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    session: SessionName,
}

impl Release {
    pub(crate) async fn run(self, context: &Context) -> Result<Answer, Error> {
        let session = (!self.all).then_some(self.session.name.as_str());
        let released = context.any_client().release(session, self.device.as_deref()).await?;
        let line = |device: &Device| format!("released {}\n", printable(&device.full_name()));
        let text =
            if released.is_empty() { "Nothing was held.".to_owned() } else { released.iter().map(line).collect() };
        Ok(Answer::new(json!({ "released": released }), text))
    }
}
