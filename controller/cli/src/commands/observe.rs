//! `observe` and `logs`: reading a device outside any task.

use std::path::{Path, PathBuf};

use clap::Args;
use data_encoding::BASE64;
use serde_json::{Value, json};
use tapproof_client::api::{About, Extras, Session};
use tapproof_protocol::{Observation, Picture};
use tapproof_screen::{
    Read, Tree,
    outline::{add_reach, outline},
    text::printable,
};
use tapproof_types::{
    device::LogEntry,
    error::{Code, Error},
};

use super::hold::SessionName;
use crate::{
    answer::{Answer, save, tell},
    context::Context,
    device_choice::DeviceChoice,
};

#[derive(Args)]
pub(crate) struct Observe {
    /// Also save a screenshot, as a JPEG
    #[arg(long, value_name = "FILE")]
    screenshot: Option<PathBuf>,
    /// Also read text from the screen's pixels, for a canvas or a game
    #[arg(long)]
    vision: bool,
    #[command(flatten)]
    session: SessionName,
    #[command(flatten)]
    device: DeviceChoice,
}

#[derive(Args)]
pub(crate) struct Logs {
    /// How many of the latest entries to show
    #[arg(long, short = 'n', default_value_t = 200)]
    limit: usize,
    #[command(flatten)]
    session: SessionName,
    #[command(flatten)]
    device: DeviceChoice,
}

impl Observe {
    pub(crate) async fn run(self, context: &Context) -> Result<Answer, Error> {
        let session = Session { name: self.session.name, hold_ms: 0 };
        let extras = Extras { screenshot: self.screenshot.is_some(), vision: self.vision };
        let About { device, value: observation } =
            context.client().observe_with(self.device.request(), extras, Some(session)).await?;
        let mut json = screen_json(&observation);
        json["device_id"] = json!(device.info.id);
        json["node"] = json!(device.node);
        json["platform"] = json!(device.info.platform);
        if let Some(path) = &self.screenshot {
            json["screenshot"] = save_picture(observation.screenshot.as_ref(), path)?;
            tell(&format!("saved {}", printable(&path.display().to_string())));
        }
        let exit_code = match observation.screen.read {
            Read::Available | Read::Empty => 0,
            Read::Unavailable | Read::Timeout => Error::new(Code::DeviceUnavailable, "").exit_code(),
        };
        Ok(Answer::new(json, outline(&observation.screen, &observation.refs)).exit_code(exit_code))
    }
}

impl Logs {
    pub(crate) async fn run(self, context: &Context) -> Result<Answer, Error> {
        let About { device, value: entries } =
            context.client().logs(self.device.request(), self.limit, Some(&self.session.name)).await?;
        let line = |LogEntry { timestamp, level, tag, message }: &LogEntry| {
            format!("{timestamp:.3} {:5} {}: {}\n", printable(level), printable(tag), printable(message))
        };
        let text: String = entries.iter().map(line).collect();
        Ok(Answer::new(json!({ "device_id": device.info.id, "node": device.node, "entries": entries }), text).whole())
    }
}

/// A screen for scripts. The stored form leaves out what is at its default; here the usual keys are always there.
pub(crate) fn screen_json(Observation { screen, refs, .. }: &Observation) -> Value {
    let (mut json, tree) = (json!(screen), Tree::new(screen));
    for (index, element) in json["elements"].as_array_mut().into_iter().flatten().enumerate() {
        let mut whole = json!({
            "ref": refs.get(index), "role": null, "text": null, "label": null, "value": null, "identifier": null,
            "bounds": null, "enabled": true, "clickable": false, "focused": false, "selected": false,
            "checked": null, "visibility": "visible", "parent": null,
        });
        if let (Value::Object(whole), Value::Object(own)) = (&mut whole, element.take()) {
            whole.extend(own);
        }
        add_reach(&mut whole, &tree, refs, index);
        *element = whole;
    }
    json["app"] = json!(screen.app);
    json["doubts"] = json!(screen.doubts);
    json["hierarchy_truncated"] = json!(screen.truncated);
    json
}

fn save_picture(picture: Option<&Picture>, path: &Path) -> Result<Value, Error> {
    let missing = |why: &str| Error::new(Code::EvidenceUnavailable, format!("the device's screenshot {why}"));
    let Picture { mime, base64, width, height, redacted } = picture.ok_or_else(|| missing("could not be taken"))?;
    save(path, &BASE64.decode(base64.as_bytes()).map_err(|_| missing("cannot be read"))?)?;
    Ok(json!({ "path": path.to_string_lossy(), "mime": mime, "width": width, "height": height, "redacted": redacted }))
}
