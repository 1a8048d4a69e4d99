//! A task's traffic: leasing its device's listener, setting rules, and the only way in which an exchange leaves the
//! proxy, which is redacted.

use serde_json::Value;
use std::{sync::Arc, time::Duration};

use tapproof_driver::Primitive;
use tapproof_plan::{
    Action, Check,
    policy::Risk,
    template,
    traffic::{Address, Exchange, FaultKind, UrlPattern, json::Json, redact::Redactor},
};
use tapproof_protocol::event::Fact;
use tapproof_proxy::{Lease, Listener, Recorded, Tally};
use tapproof_screen::doubt::{Doubt, DoubtKind};
use tapproof_types::{
    device::Platform,
    error::{Code, Error},
    ids::Blob,
};
use tokio::time::{Instant, timeout_at};

use super::{Run, unfilled};

/// A task's traffic state, which lasts from its first step on a device to its end there.
pub(crate) struct Traffic {
    lease: Lease,
    listener: Arc<Listener>,
    requests_before: u64,
    patterns: Vec<UrlPattern>,
    /// Earlier requests are those of an app that the task began by restarting. Nothing until it has.
    since: Option<Instant>,
    /// The faults that have been given as doubts.
    doubted: Vec<String>,
    /// A response reached the app without the change that the plan is about, so there is nothing left to wait for.
    unchangeable: Option<Error>,
}

impl Traffic {
    pub(super) fn note_touch(&mut self, primitive: &Primitive) {
        if matches!(primitive, Primitive::Launch { .. }) {
            self.since.get_or_insert_with(Instant::now);
        }
        self.lease.note_input();
    }
}

impl Run<'_> {
    /// If the plan is about traffic at all, the device is behind the proxy from the start, and the criteria's
    /// requests are recorded from then on.
    pub(super) async fn begin_traffic(&mut self) -> Result<(), Error> {
        let (plan, device) = (&self.segment.plan, self.segment.device.as_deref());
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
        for (check, (url, method)) in plan.checks_on(device).filter_map(|check| Some((check, check.requests()?))) {
            match request_body(check) {
                Some(body) => lease.watch_bodies(&open(url)?, method, body)?,
                None => lease.watch(None, &open(url)?, method)?,
            }
        }
        let patterns = urls.iter().filter_map(|url| url.parse().ok()).collect();
        let opening = plan.steps_on(device).find(|step| !prepares(&step.action));
        let restarts = opening.is_some_and(|step| matches!(&step.action, Action::LaunchApp(launch) if !launch.resume));
        let since = (!restarts).then_some(began);
        self.task.traffic = Some(Traffic {
            lease,
            listener,
            requests_before,
            patterns,
            since,
            doubted: Vec::new(),
            unchangeable: None,
        });
        Ok(())
    }

    /// An `intercept` or `watch_traffic` step.
    pub(super) fn set_rule(&mut self, index: usize, action: &Action) -> Result<String, Error> {
        let (Some(traffic), Some((url, method))) = (&mut self.task.traffic, action.requests()) else {
            return Err(Error::new(Code::Internal, "the device is not behind the proxy"));
        };
        traffic.patterns.extend(url.parse());
        match action {
            Action::Intercept(intercept) => traffic.lease.intercept(index, intercept)?,
            _ => traffic.lease.watch(Some(index), url, method)?,
        }
        Ok("it is in force".to_owned())
    }

    /// Puts on record the exchanges that have ended. One that could not be changed ends the task.
    pub(super) fn record_traffic(&mut self) -> Result<(), Error> {
        self.record_exchanges()?;
        let unchangeable = self.task.traffic.as_ref().and_then(|traffic| traffic.unchangeable.clone());
        unchangeable.filter(|_| !self.screen.is_gathering).map_or(Ok(()), Err)
    }

    fn record_exchanges(&mut self) -> Result<(), Error> {
        let Some(traffic) = &mut self.task.traffic else { return Ok(()) };
        let mut ended = traffic.lease.take();
        ended.retain(|recorded| traffic.since.is_some_and(|since| recorded.requested >= since));
        if ended.is_empty() {
            return Ok(());
        }
        let filled = self
            .task
            .history
            .checks()
            .filter_map(|check| self.task.history.fill(check).ok()?.requests()?.0.parse().ok());
        let patterns: Vec<UrlPattern> = filled.chain(traffic.patterns.iter().cloned()).collect();
        let history = &self.task.history;
        let bodies = history.checks().filter_map(|check| request_body(&history.fill(check).ok()?).cloned());
        let (request_bodies, settings): (Vec<Value>, _) = (bodies.collect(), self.node.proxy.settings());
        for Recorded { mut exchange, requested, body } in ended {
            let redactor = Redactor {
                masker: self.masker,
                keys: &settings.redact_keys,
                patterns: &patterns,
                request_bodies: &request_bodies,
            };
            redactor.exchange(&mut exchange);
            exchange.requested_ms = self.node.ms_at(requested);
            if let Some(json) = body.as_deref().and_then(Json::of_body) {
                let json = redactor.recorded(json, settings.recorded_body_bytes);
                self.spool.store(exchange.body.insert(Blob::of(json.as_bytes())), json.as_bytes())?;
            }
            self.weigh_fault(&exchange);
            self.record(Fact::Exchange(Box::new(exchange)));
        }
        Ok(())
    }

    /// Where the proxy failed the app, the screen may be showing that and not what the plan tests.
    fn weigh_fault(&mut self, exchange: &Exchange) {
        let (Some(fault), Some(traffic)) = (&exchange.fault, &mut self.task.traffic) else { return };
        let is_ignored = || {
            let mut patterns =
                self.segment.plan.ignore_requests.iter().filter_map(|url| url.parse::<UrlPattern>().ok());
            Address::parse(&exchange.url).is_some_and(|address| patterns.any(|pattern| pattern.matches(&address)))
        };
        let hint = match fault.kind {
            FaultKind::BodyUnreadable => {
                let hint = "raise `proxy.response_bytes`, or replace the whole response with `body`";
                let message = format!("{} {} could not be changed: {}", exchange.method, exchange.url, fault.message);
                traffic.unchangeable.get_or_insert(Error::new(Code::EvidenceUnavailable, message).hint(hint));
                hint
            }
            // A browser is on the node's own network, and its driver reports a write that failed.
            FaultKind::ServerUnreachable if self.device.info().platform == Platform::Web => return,
            FaultKind::Abandoned => return,
            _ if is_ignored() => return,
            FaultKind::CaDistrusted
            | FaultKind::CertificatePinned
            | FaultKind::ServerCertificate
            | FaultKind::ServerUnreachable => "if that host is no part of the test, name it in `ignore_requests`",
            FaultKind::OriginDenied => "run the plan again once the origin is listed",
        };
        if traffic.doubted.len() < MOST_DOUBTS && !traffic.doubted.contains(&fault.message) {
            traffic.doubted.push(fault.message.clone());
            let message = format!("the proxy could not serve {} {} ({fault})", exchange.method, exchange.url);
            self.doubt(Doubt::new(DoubtKind::Traffic, message).hint(hint));
        }
    }

    /// Waits for each `intercept` to be applied, since a screen from before then says nothing about the change.
    /// Whether they were is for the judge to say.
    pub(super) async fn await_traffic(&mut self) -> Result<(), Error> {
        let held = self.segment.plan.all_steps().filter_map(|step| match &step.action {
            Action::Intercept(intercept) if !intercept.only_delays() => intercept.delay_ms,
            _ => None,
        });
        let timeout = Duration::from_millis(self.segment.plan.timeout_ms.saturating_add(held.max().unwrap_or(0)));
        let deadline = Instant::now() + timeout.min(super::LONGEST_BUDGET);
        loop {
            self.record_traffic()?;
            let waits = self.task.history.awaits_traffic() && Instant::now() < deadline;
            let Some(traffic) = self.task.traffic.as_ref().filter(|_| waits) else { return Ok(()) };
            if self.task.history.watches_for_text() {
                self.read_screen().await?;
                self.await_change(deadline).await?;
            } else {
                self.stop_signal.unless(timeout_at(deadline, traffic.lease.news())).await?.ok();
            }
        }
    }

    /// The task is over on this device: its rules are lifted.
    pub(super) fn end_traffic(&mut self) {
        let doubt = |message: String, hint| Doubt::new(DoubtKind::Traffic, message).hint(hint);
        if let Err(error) = self.record_exchanges() {
            self.doubt(doubt(format!("some requests were not recorded: {error}"), "run the plan again"));
        }
        let Some(traffic) = self.task.traffic.take() else { return };
        let Tally { repeats, overflow, from_strangers, from_unknown } = traffic.lease.tally();
        if overflow > 0 {
            let message =
                format!("{overflow} requests were not recorded, as they were past `proxy.recorded_exchanges`");
            self.doubt(doubt(message, "narrow the plan's URL patterns, or raise that setting"));
        }
        if from_unknown > 0 {
            let message = format!("{from_unknown} requests came from a program that the node cannot see");
            self.doubt(doubt(message, "run the adb or hdc server as the node's user, and in the same container"));
        }
        if traffic.listener.requests() == traffic.requests_before {
            let message = "no request from the device came through the proxy: the app sent none, reads the setting \
                           only as it starts, or ignores it";
            // No criterion holds for want of a request, and an `intercept` that met none was never applied. But a
            // phone's refused writes are known only from what is watched, and its app can go round the proxy.
            let mut steps = self.segment.plan.steps_on(self.segment.device.as_deref());
            let watches = steps.any(|step| matches!(step.action, Action::WatchTraffic { .. }));
            if watches && !matches!(self.device.info().platform, Platform::Web | Platform::Mock) {
                let hint = "begin with `launch_app`; if the app sends nothing here, take `watch_traffic` out";
                self.doubt(doubt(message.to_owned(), hint));
            } else {
                self.limitation(message);
            }
        }
        if from_strangers > 0 {
            self.limitation(&format!("{from_strangers} requests came from other programs, and do not count"));
        }
        if repeats > 0 {
            self.limitation(&format!("{repeats} more requests were served and not recorded, as repeats"));
        }
    }
}

fn request_body(check: &Check) -> Option<&Value> {
    if let Check::RequestSeen { request_body, .. } = check { request_body.as_ref() } else { None }
}

/// Whether this action only prepares the device, and asks nothing of the app.
fn prepares(action: &Action) -> bool {
    action.requests().is_some()
        || matches!(
            action,
            Action::InstallApp(_)
                | Action::TerminateApp { .. }
                | Action::SetPermission { .. }
                | Action::SetOrientation { .. }
                | Action::SetLocation { .. }
                | Action::UninstallApp { .. }
                | Action::ClearKeychain {}
                | Action::SetClipboard { .. }
                | Action::SetDarkMode { .. }
                | Action::AddMedia { .. }
        )
}

/// The most doubts that are raised for faults in the proxy's requests. The result's `exchanges` have all the faults.
const MOST_DOUBTS: usize = 5;
