//! A task's traffic: leasing its device's listener, setting rules, and the only way in which an exchange leaves the
//! proxy, which is redacted.

use std::{sync::Arc, time::Duration};

use tapproof_model::{
    error::{Code, Error},
    event::{Blob, Fact},
    plan::Action,
    policy::Risk,
    template,
    traffic::{
        UrlPattern,
        redact::{Redactor, bounded},
    },
};
use tapproof_proxy::{Lease, Listener, Recorded};
use tokio::time::{Instant, timeout_at};

use super::{Run, unfilled};

/// It lasts from the task's first step on a device to its end there.
pub(crate) struct Traffic {
    lease: Lease,
    listener: Arc<Listener>,
    requests_before: u64,
    patterns: Vec<UrlPattern>,
    /// Earlier requests are those of an app that the task began by restarting. Nothing until it has.
    since: Option<Instant>,
}

impl Traffic {
    pub(super) fn note_launch(&mut self) {
        self.since.get_or_insert_with(Instant::now);
    }
}

impl Run<'_> {
    /// If the plan is about traffic at all, the device is behind the proxy from the start, and the criteria's
    /// requests are recorded from then on.
    pub(super) async fn begin_traffic(&mut self) -> Result<(), Error> {
        let (plan, device) = (&self.segment.plan, self.segment.span.device.as_deref());
        // A value that is yet to be captured could be anything.
        let open = |url: &str| template::fill(&url.to_owned(), |_| Some("*".to_owned())).map_err(unfilled);
        let urls: Vec<String> = plan.urls_on(device).map(open).collect::<Result<_, _>>()?;
        if urls.is_empty() {
            return Ok(());
        }
        self.require(["intercept".to_owned()])?;
        self.guard.check_risk(Risk::Privileged)?;
        let listener = self.route().await?;
        let requests_before = listener.requests();
        let (began, lease) = (Instant::now(), listener.lease());
        urls.iter().try_for_each(|url| lease.foresee(url))?;
        for (url, method) in plan.checks_on(device).filter_map(|check| check.requests()) {
            lease.watch(None, &open(url)?, method)?;
        }
        let patterns = urls.iter().filter_map(|url| url.parse().ok()).collect();
        let opening = plan.steps.iter().find(|step| step.device.as_deref() == device && !prepares(&step.action));
        let restarts = opening.is_some_and(|step| matches!(&step.action, Action::LaunchApp(launch) if !launch.resume));
        let since = (!restarts).then_some(began);
        self.traffic = Some(Traffic { lease, listener, requests_before, patterns, since });
        Ok(())
    }

    /// An `intercept` or `watch_traffic` step.
    pub(super) fn set_rule(&mut self, index: usize, action: &Action) -> Result<String, Error> {
        let (Some(traffic), Some((url, method))) = (&mut self.traffic, action.requests()) else {
            return Err(Error::new(Code::Internal, "the device is not behind the proxy"));
        };
        traffic.patterns.extend(url.parse());
        match action {
            Action::Intercept(intercept) => traffic.lease.intercept(index, intercept)?,
            _ => traffic.lease.watch(Some(index), url, method)?,
        }
        Ok("it is in force".to_owned())
    }

    /// Puts on record the exchanges that have ended.
    pub(super) fn record_traffic(&mut self) -> Result<(), Error> {
        let Some(traffic) = &mut self.traffic else { return Ok(()) };
        let mut ended = traffic.lease.take();
        ended.retain(|recorded| traffic.since.is_some_and(|since| recorded.requested >= since));
        if ended.is_empty() {
            return Ok(());
        }
        let filled =
            self.witness.checks().filter_map(|check| self.witness.fill(check).ok()?.requests()?.0.parse().ok());
        let patterns: Vec<UrlPattern> = filled.chain(traffic.patterns.iter().cloned()).collect();
        let settings = self.node.proxy.settings();
        for Recorded { mut exchange, requested, body } in ended {
            let redactor = Redactor { masker: self.masker, keys: &settings.redact_keys, patterns: &patterns };
            redactor.exchange(&mut exchange);
            exchange.requested_ms = self.node.ms_at(requested);
            let json = body.as_deref().map(|body| body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body));
            if let Some(mut json) = json.and_then(|json| serde_json::from_slice(json).ok()) {
                redactor.body(&mut json);
                let json = bounded(json, settings.recorded_body_bytes).to_string();
                self.spool.store(exchange.body.insert(Blob::of(json.as_bytes())), json.as_bytes())?;
            }
            self.record(Fact::Exchange(Box::new(exchange)));
        }
        Ok(())
    }

    /// Waits for each `intercept` to be applied, since a screen from before then says nothing about the change.
    /// Whether they were is for the judge to say.
    pub(super) async fn await_traffic(&mut self) -> Result<(), Error> {
        let held = self.segment.plan.steps.iter().filter_map(|step| match &step.action {
            Action::Intercept(intercept) if !intercept.only_delays() => intercept.delay_ms,
            _ => None,
        });
        let patience = Duration::from_millis(self.segment.plan.timeout_ms.saturating_add(held.max().unwrap_or(0)));
        let deadline = Instant::now() + patience.min(super::LONGEST_BUDGET);
        loop {
            self.record_traffic()?;
            let waits = self.witness.awaits_traffic() && Instant::now() < deadline;
            let Some(traffic) = self.traffic.as_ref().filter(|_| waits) else { return Ok(()) };
            if self.witness.watches_for_text() {
                self.look().await?;
                self.await_change(deadline).await?;
            } else {
                self.halt.unless(timeout_at(deadline, traffic.lease.news())).await?.ok();
            }
        }
    }

    /// The task is over on this device: its rules are lifted.
    pub(super) fn end_traffic(&mut self) {
        if let Err(error) = self.record_traffic() {
            self.limitation(&format!("some evidence is missing: {error}"));
        }
        if self.traffic.as_ref().is_some_and(|traffic| traffic.listener.requests() == traffic.requests_before) {
            self.limitation(
                "no request from the device came through the proxy: the app sent none, reads the setting only as it \
                 starts, or ignores it",
            );
        }
        if let Some(omitted @ 1..) = self.traffic.take().map(|traffic| traffic.lease.omitted()) {
            self.limitation(&format!(
                "{omitted} more requests were served and not recorded, as repeats or past `proxy.recorded_exchanges`"
            ));
        }
    }
}

/// It readies the device, and asks nothing of the app.
fn prepares(action: &Action) -> bool {
    action.requests().is_some()
        || matches!(
            action,
            Action::InstallApp(_)
                | Action::TerminateApp { .. }
                | Action::SetPermission { .. }
                | Action::SetOrientation { .. }
                | Action::SetLocation { .. }
        )
}
