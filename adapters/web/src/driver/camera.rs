//! Screenshots. A page that a dialog has stopped draws nothing, and a headless browser does not draw the dialog,
//! so that picture is made in a spare tab, from the same layout as the dialog's elements.

use data_encoding::BASE64;
use serde_json::{Value, json};
use tapproof_types::error::{Code, Error};

use crate::{
    cdp::{Fault, text},
    page::Pages,
    state::State,
};

#[derive(Default)]
pub(super) struct Camera {
    /// The spare tab's target and session.
    easel: Option<(Value, String)>,
}

impl Camera {
    pub(super) async fn picture(&mut self, pages: &Pages, format: &str) -> Result<Vec<u8>, Error> {
        let mut taken = self.take(pages, format).await;
        // The page was replaced, or opened a dialog, while its picture was being taken.
        for _ in 0..2 {
            if matches!(taken, Err(Fault::Interrupted | Fault::Refused(_))) {
                taken = self.take(pages, format).await;
            }
        }
        let missing = |why: String| Error::new(Code::EvidenceUnavailable, format!("no screenshot: {why}"));
        match taken {
            Ok(picture) => BASE64.decode(text(&picture["data"]).as_bytes()).map_err(|error| missing(error.to_string())),
            Err(Fault::Gone) => Err(Fault::Gone.error()),
            Err(fault) => Err(missing(fault.to_string())),
        }
    }

    async fn take(&mut self, pages: &Pages, format: &str) -> Result<Value, Fault> {
        let (front, prompt, size) = {
            let state = pages.state();
            (state.front().cloned(), state.prompts.first().cloned(), state.emulation.size)
        };
        let tab = match (prompt, front) {
            (Some(prompt), _) => return self.draw(pages, &prompt.html(size), format).await,
            (None, Some(tab)) if !tab.crashed => tab,
            (None, _) => return self.draw(pages, "", format).await,
        };
        let is_ready = |state: &State| state.has_dialog() || state.answers(&tab.id);
        pages.until(ARRIVAL, is_ready).await;
        pages.answer(&tab.id, pages.cdp.call(&tab.session, "Page.captureScreenshot", params(format))).await
    }

    async fn draw(&mut self, pages: &Pages, html: &str, format: &str) -> Result<Value, Fault> {
        let (frame, session) = match &self.easel {
            Some(easel) => easel,
            None => {
                let target =
                    pages.browser("Target.createTarget", json!({"url": "about:blank"})).await?["targetId"].take();
                let attached =
                    pages.browser("Target.attachToTarget", json!({"targetId": target, "flatten": true})).await?;
                self.easel.insert((target, text(&attached["sessionId"]).to_owned()))
            }
        };
        let mut metrics = pages.state().emulation.metrics();
        metrics["mobile"] = false.into();
        pages.call(session, "Emulation.setDeviceMetricsOverride", metrics).await?;
        pages.call(session, "Page.setDocumentContent", json!({"frameId": frame, "html": html})).await?;
        pages.call(session, "Page.captureScreenshot", params(format)).await
    }
}

fn params(format: &str) -> Value {
    json!({"format": format, "quality": 70, "optimizeForSpeed": true})
}

/// How long each attempt waits for a page that is on its way.
const ARRIVAL: std::time::Duration = std::time::Duration::from_millis(300);
