//! A task's start on a device. What the device cannot do, or its owner does not allow, is refused before any of it is done.

use tapproof_driver::capability;
use tapproof_plan::{
    BrowserOptions, Check, EvidenceLevel, Step, StepKind, StepPath, cursor::Next, policy::Risk, secret::Secrets,
    template,
};
use tapproof_protocol::{Segment, event::Fact};
use tapproof_types::device::Platform;
use tapproof_types::error::{Code, Error};

use super::{Run, StepState, unfilled};
use tapproof_protocol::Unfit;

impl Run<'_> {
    pub(super) async fn begin(&mut self) -> Result<(), Error> {
        let (plan, device) = (&self.segment.plan, self.segment.device.as_deref());
        plan.app_on(device).into_iter().try_for_each(|app| self.guard.check_app(Some(app)))?;
        // If the task comes here only for its teardown, there is no evidence to gather.
        self.task.is_closed = self.cursor.is_in_teardown();
        if !self.task.is_closed {
            self.check_plan()?;
        }
        let redact = self.segment.secrets.with_url_passwords(&plan.redact);
        self.masker.begin(template::fill(&redact, |_| None).map_err(unfilled)?);
        self.stop_signal.unless(self.driver.begin()).await??;
        // Each run of Maestro has a browser of its own.
        let is_new_run = plan.flow.as_ref().is_some_and(|flow| !flow.continues) && !self.task.is_closed;
        if is_new_run && self.device.info().platform == Platform::Web && !self.driver.is_blank() {
            self.guard.check_risk(Risk::Privileged)?;
            self.stop_signal.unless(self.driver.tidy()).await??;
        }
        if !self.task.is_closed {
            self.stop_signal.unless(self.driver.configure(self.browser_options())).await??;
        }
        self.mend_route().await?;
        if self.task.is_closed {
            return Ok(());
        }
        if self.driver.is_blank() {
            self.record(Fact::Blank {});
        }
        self.begin_traffic().await?;
        if plan.evidence == EvidenceLevel::Video {
            self.refuse_video_of_secrets()?;
            self.stop_signal.unless(self.driver.start_video()).await??;
        }
        let first = plan.steps_on(device).find(|step| step.action.requests().is_none());
        let launches =
            first.is_none_or(|step| matches!(step.action.traits().kind, StepKind::Restart | StepKind::Setting));
        self.screen.pending_screenshot = (plan.evidence != EvidenceLevel::Final && !launches).then(Vec::new);
        Ok(())
    }

    /// Every branch is checked, taken or not.
    fn check_plan(&mut self) -> Result<(), Error> {
        let Segment { plan, device, .. } = self.segment;
        let is_here = |(_, step): &(StepPath, &Step)| step.action.needs_device() && step.device == *device;
        for (path, step) in plan.outline().into_iter().filter(is_here) {
            // What a value will hold is checked when the step is reached.
            let step = step.head();
            let allowed = || if template::names(&step).is_empty() { self.guard.check_step(&step) } else { Ok(()) };
            // A flow asks what a device can do only when it gets there.
            let needs = if step.command.is_some() { Vec::new() } else { step.action.needs() };
            if let Err(error) = self.require(needs).and_then(|()| allowed()) {
                return Err(self.refuse(&path, &step, error));
            }
        }
        self.require(self.browser_options().needs())?;
        let asks = |is_it: fn(&Check) -> bool| plan.checks_on(device.as_deref()).any(is_it);
        let extras = [
            ("observe", true),
            ("tap", !plan.dismiss.is_empty()),
            ("scroll_to", self.task.history.checks().any(|check| check.scrolls())),
            ("url_matches", asks(|check| matches!(check, Check::UrlMatches { .. }))),
            ("clipboard", asks(|check| matches!(check, Check::ClipboardEquals { .. }))),
            ("file_downloaded", asks(|check| matches!(check, Check::FileDownloaded { .. }))),
            ("screenshot", asks(|check| check.baseline().is_some())),
            ("video", plan.evidence == EvidenceLevel::Video),
            ("screenshot", plan.vision),
        ];
        self.require(extras.into_iter().filter(|(_, needed)| *needed).map(|(name, _)| name.to_owned()))?;
        if plan.vision { self.node.vision.require() } else { Ok(()) }
    }

    /// A window is for browsers alone, and so is the rest in a plan across devices.
    fn browser_options(&self) -> BrowserOptions {
        let plan = &self.segment.plan;
        match self.device.info().platform {
            Platform::Web => plan.browser_options(),
            _ if plan.devices.is_empty() => BrowserOptions { is_shown: false, ..plan.browser_options() },
            _ => BrowserOptions::default(),
        }
    }

    /// Puts the error on the step if the result will list that, and otherwise names the step in it.
    fn refuse(&mut self, path: &StepPath, step: &Step, error: Error) -> Error {
        let is_listed =
            |index: &usize| *index > self.cursor.runs().len() || matches!(self.cursor.next(), Next::Step(..));
        let Some(index) = self.cursor.index_if_stopped(path).filter(is_listed) else {
            return Error { message: format!("{} ({step}): {error}", path.name()), ..error };
        };
        self.step = StepState::default();
        self.record(Fact::StepStarted { index, path: path.unless_index(index) });
        self.finish_step(index, Err(&error));
        error
    }

    /// The reason goes into the message, which is all that a step's record keeps of an error.
    pub(super) fn require(&self, names: impl IntoIterator<Item = String>) -> Result<(), Error> {
        capability::require_named(&self.driver.capabilities(), names).map_err(|mut error| {
            if let Some(reason) = error.hint.take() {
                error.message = format!("{}: {reason}", error.message);
            }
            error
        })
    }

    /// Video cannot be masked.
    fn refuse_video_of_secrets(&self) -> Result<(), Error> {
        let Segment { plan, secrets, .. } = self.segment;
        let refuse =
            |what: &str| Error::new(Code::PolicyDenied, format!("video cannot be masked, so it cannot {what}"));
        let in_urls = Secrets::only_in_urls(plan);
        if !plan.redact.is_empty() || secrets.iter().any(|(name, _)| !in_urls.contains(name)) {
            return Err(refuse("go with secrets or `redact`"));
        }
        if self.masker.knows_typed_secrets() {
            let error = refuse("be recorded on a device that may still show an earlier task's secret").hint(
                "use another device, or restart its agent (on this machine, `tapproof stop`), which stops those apps",
            );
            return Err(Unfit::MayShowSecret.mark(error));
        }
        Ok(())
    }
}
