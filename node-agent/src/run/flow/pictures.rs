//! `takeScreenshot` and `assertScreenshot`. The node compares by Maestro's loose rule, so a match proves nothing.

use tapproof_judge::{crop, likeness};
use tapproof_plan::PlanFile;
use tapproof_protocol::{event::Fact, task::EvidenceKind};
use tapproof_screen::query::{Query, View};
use tapproof_types::{
    error::{Code, Error},
    ids::Blob,
};

use super::{not_found, number};
use crate::{
    capture, disk_error,
    run::{Run, act::Failure, read::LiveScreen},
};

impl Run<'_> {
    /// The step's message is the picture's path among the flow's artifacts.
    pub(super) async fn flow_screenshot(
        &mut self,
        index: usize,
        path: &str,
        part: Option<&Query>,
    ) -> Result<String, Failure> {
        if path.starts_with('/') || path.split('/').any(|name| name == "..") {
            return Err(
                Error::new(Code::FlowError, format!("the path {path} leads out of the screenshots' folder")).into()
            );
        }
        let picture = self.picture_of(index, part).await?;
        if self.segment.plan.all_steps().any(|step| is_comparison(&step.action)) {
            self.task.flow.screenshots.insert(path.to_owned(), picture);
        }
        Ok(path.to_owned())
    }

    pub(super) async fn flow_compare(
        &mut self,
        index: usize,
        path: &str,
        part: Option<&Query>,
        least_percent: &str,
        baseline: Option<&PlanFile>,
    ) -> Result<String, Failure> {
        let failed =
            |why: String| Error::new(Code::VerificationFailed, format!("the screenshot does not match {path}: {why}"));
        let least: f64 = number(least_percent, "a threshold")?;
        let baseline = match baseline.map(|file| self.node.attachments.named(file)).transpose()? {
            Some(copy) => std::fs::read(&copy.path).map_err(|error| disk_error("read a baseline", error))?,
            None => {
                self.task.flow.screenshots.get(path).cloned().ok_or_else(|| failed("there is no such file".into()))?
            }
        };
        let percent = likeness(&self.picture_of(index, part).await?, &baseline).map_err(failed)?;
        if percent < least {
            return Err(failed(format!("{percent:.1}% of it is alike, and {least}% must be")).into());
        }
        self.limitation("assertScreenshot allows for differences, and is no proof; `screenshot_matches` is");
        Ok(format!("{percent:.1}% of it is like {path}"))
    }

    /// A lossless picture, which goes on record as the step's own.
    async fn picture_of(&mut self, index: usize, part: Option<&Query>) -> Result<Vec<u8>, Failure> {
        let area = |live: &LiveScreen| match part {
            Some(query) => Ok(View::of(&live.real).find(query).first().ok_or_else(|| not_found(live, query))?.bounds),
            None => Ok(live.real.size.rect()),
        };
        self.await_still().await?;
        let (area, live) = self.await_seen(area).await?;
        let whole =
            self.masked_picture().await?.ok_or_else(|| Error::new(Code::ActionFailed, capture::UNSAFE_SCREENSHOT))?;
        let png = crop(&whole, live.real.size.rect(), area);
        let png = png.ok_or_else(|| Error::new(Code::ActionFailed, "the element to crop on has no size"))?;
        let (blob, mime, redacted) = (Blob::of(&png), "image/png".to_owned(), self.masker.is_watchful());
        self.spool.store(&blob, &png[..])?;
        self.record(Fact::Evidence {
            kind: EvidenceKind::Picture,
            mime,
            blob,
            redacted,
            after: vec![index],
            screen: None,
        });
        self.step.is_pictured = true;
        Ok(png)
    }
}

fn is_comparison(action: &tapproof_plan::Action) -> bool {
    matches!(action.of_flow(), Some(tapproof_plan::flow::FlowAction::Compare { baseline: None, .. }))
}
