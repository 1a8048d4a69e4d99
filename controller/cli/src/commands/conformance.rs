//! `conformance`: holds a device, or the transcript of one, to the promises of its driver.

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::{Value, json};
use tapproof_client::api::{About, Device};
use tapproof_driver::conformance::{Check, Outcome, Transcript, replay};
use tapproof_plan::DeviceRequest;
use tapproof_screen::text::printable;
use tapproof_types::{
    device::Platform,
    error::{Code, Error},
    ids::AppId,
};

use crate::{
    answer::{Answer, bad_input, load, save, tell},
    context::Context,
    device_choice::DeviceChoice,
};

#[derive(Args)]
pub(crate) struct Conformance {
    /// The app to launch, stop and read; Settings by default. With the demo app, taps and typing are checked too
    #[arg(long, value_name = "APP_ID")]
    app: Option<AppId>,
    /// The app is the demo app, under another id or as a web page
    #[arg(long, requires = "app")]
    demo: bool,
    /// Also save every call and answer, scrubbed, to attach to a bug report
    #[arg(long, value_name = "FILE")]
    transcript: Option<PathBuf>,
    /// Run the checks on a saved transcript, with no device
    #[arg(long, value_name = "FILE", conflicts_with_all = ["app", "transcript", "device", "platform", "labels"])]
    replay: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceChoice,
}

impl Conformance {
    pub(crate) async fn run(self) -> Result<Answer, Error> {
        if let Some(path) = &self.replay {
            return run_replay(path).await;
        }
        let client = Context::load()?.client();
        let device = client.resolve(DeviceRequest { app_id: self.app.clone(), ..self.device.request() }, None).await?;
        let app = self.app.map_or_else(|| usual_app(&device), Ok)?;
        let is_demo = self.demo || app.as_str() == DEMO_APP;
        tell(&printable(&format!("checking {} with {app}, which takes about a minute", device.full_name())));

        let request =
            DeviceRequest { device_id: Some(device.full_name()), app_id: Some(app.clone()), ..Default::default() };
        let About { device, value: certificate } = client.certify(request, is_demo, self.transcript.is_some()).await?;
        let json = json!({ "device_id": device.info.id, "node": device.node, "platform": device.info.platform, "app_id": app });
        let answer = report(json, &certificate.checks, "");
        let Some(path) = &self.transcript else { return Ok(answer) };
        let too_large = || Error::new(Code::EvidenceUnavailable, "the transcript was too large to send");
        let transcript = certificate.transcript.ok_or_else(too_large);
        // The outcomes took a minute to get, and are not lost with the file.
        let saved = transcript.and_then(|transcript| save(path, format!("{transcript:#}\n").as_bytes()));
        saved.inspect_err(|_| certificate.checks.iter().for_each(|check| tell(&check.to_string())))?;
        tell(&format!("saved {}", printable(&path.display().to_string())));
        Ok(answer)
    }
}

async fn run_replay(path: &Path) -> Result<Answer, Error> {
    let named = |error: Error| bad_input(format!("{}: {error}", path.display()));
    let transcript = Transcript::parse(&load(path)?).map_err(named)?;
    let checks = replay(&transcript).await;
    let differs =
        |check: &&Check| transcript.outcomes().any(|then| then.name == check.name && then.failed() != check.failed());
    let changed: Vec<&str> = checks.iter().filter(differs).map(|check| check.name.as_str()).collect();
    let note = match &changed[..] {
        [] => "; as on the device".to_owned(),
        names => format!("; not as on the device: {}", names.join(", ")),
    };
    Ok(report(json!({ "replay": path.to_string_lossy(), "changed": changed }), &checks, &note))
}

fn report(mut json: Value, checks: &[Check], note: &str) -> Answer {
    let passed = checks.iter().filter(|check| check.outcome == Outcome::Passed).count();
    let failed = checks.iter().filter(|check| check.failed()).count();
    let is_certified = failed == 0 && passed > 0;
    (json["passed"], json["checks"]) = (json!(is_certified), json!(checks));
    let lines: String = checks.iter().map(|check| format!("{}\n", printable(&check.to_string()))).collect();
    let text = format!("{lines}\n{passed} passed, {failed} failed, {} skipped{note}", checks.len() - passed - failed);
    Answer::new(json, text).exit_code(u8::from(!is_certified))
}

/// An app that every device of its platform has.
fn usual_app(device: &Device) -> Result<AppId, Error> {
    let is_openharmony = device.info.os_version.as_deref().is_some_and(|version| version.starts_with("OpenHarmony"));
    let app = match device.info.platform {
        Platform::Mock => DEMO_APP,
        Platform::Android => "com.android.settings",
        Platform::Ios => "com.apple.Preferences",
        Platform::Harmony if is_openharmony => "com.ohos.settings",
        Platform::Harmony => "com.huawei.hmos.settings",
        platform @ (Platform::Web | Platform::Desktop) => {
            return Err(bad_input(format!("a {platform} device has no app of its own")).hint("name one with --app"));
        }
    };
    Ok(app.parse().expect("each is an app id"))
}

const DEMO_APP: &str = "dev.tapproof.demo";
