//! Calls about devices, and how a request is resolved to a device.

use std::sync::Arc;

use tapproof_client::api::{About, Capabilities, Device, Extras, Logs, Observed, Powered, Session};
use tapproof_plan::{Action, DeviceRequest, Plan};
use tapproof_protocol::{Observation, Reply, Request};
use tapproof_screen::text::printable;
use tapproof_types::{
    device::{DeviceStatus, Platform},
    error::{Code, Error},
    ids::AppId,
};

use crate::{
    channel::misanswered,
    clock::Moment,
    engine::Core,
    fleet::{Presence, Slot, listing},
    options::SubmitOptions,
    scheduler::{Demand, Scheduler},
    want::{DeviceKey, Want},
};

impl Core {
    pub(super) fn devices(&self) -> Vec<Device> {
        let scheduler = self.scheduler();
        let connected = scheduler.fleet.slots().filter(|(_, slot)| !matches!(slot.presence, Presence::Lost { .. }));
        let is_listed =
            |(key, slot): &(&DeviceKey, &Slot)| !slot.device.info.is_spare || scheduler.claim(key).is_some();
        connected.filter(is_listed).map(|(key, slot)| shown(&scheduler, key, slot)).collect()
    }

    /// Resolves the devices that a plan asks for into a demand.
    pub(crate) async fn demand(&self, plan: &Plan, options: &SubmitOptions, timeout: Moment) -> Result<Demand, Error> {
        let session = options.session.as_ref().map(|session| session.name.clone());
        let mut wants = Vec::new();
        for (name, request) in plan.device_requests() {
            let launched = plan.steps_on(name).find_map(|step| match &step.action {
                Action::LaunchApp(launch) => launch.app_id.as_ref(),
                _ => None,
            });
            // A task never comes to the mock without asking for it, not even by way of a hold.
            let usual = self.held_platform(session.as_deref()).filter(|platform| *platform != Platform::Mock);
            let want = Want { takes_spare: options.takes_spare, ..Want::new(&request) };
            wants.push(self.settle(want, plan.app_on(name).or(launched), usual, timeout).await?);
        }
        Ok(Demand { wants, session })
    }

    async fn settle(
        &self,
        want: Want,
        app: Option<&AppId>,
        usual: Option<Platform>,
        timeout: Moment,
    ) -> Result<Want, Error> {
        // What a bare id or a missing platform means depends on all that there is.
        let depends_on_fleet = if want.is_vague() {
            !app.is_some_and(crate::fleet::is_web)
        } else {
            want.id.is_some() && want.node.is_none()
        };
        if depends_on_fleet {
            self.await_fleet(timeout, |_| false).await;
            self.await_reconnections(|scheduler| scheduler.fleet.settle(want.clone(), app, usual).is_ok()).await;
        }
        self.scheduler().fleet.settle(want, app, usual)
    }

    fn held_platform(&self, session: Option<&str>) -> Option<Platform> {
        let scheduler = self.scheduler();
        let mut platforms = scheduler.held_by(session).map(|(_, slot)| slot.device.info.platform);
        platforms.next().filter(|first| platforms.all(|other| other == *first))
    }

    async fn settle_request(&self, request: &DeviceRequest, session: Option<&str>) -> Result<Want, Error> {
        self.await_whole_fleet().await;
        let usual = self.held_platform(session);
        self.scheduler().fleet.settle(Want::new(request), request.app_id.as_ref(), usual)
    }

    pub(crate) async fn matching(&self, request: &DeviceRequest, takes_spare: bool) -> Result<Vec<Device>, Error> {
        let want = Want { takes_spare, ..self.settle_request(request, None).await? };
        let scheduler = self.scheduler();
        let found = usable(&scheduler, &want)?;
        Ok(found.into_iter().map(|(key, slot)| shown(&scheduler, key, slot)).collect())
    }

    /// With `any_will_do`, one of several equally good devices is taken rather than asked about.
    pub(super) async fn resolve(
        &self,
        request: &DeviceRequest,
        session: Option<&str>,
        any_will_do: bool,
    ) -> Result<Device, Error> {
        let has_one = |scheduler: &Scheduler| {
            let want = scheduler.fleet.settle(Want::new(request), request.app_id.as_ref(), None);
            want.is_ok_and(|want| usable(scheduler, &want).is_ok()) || scheduler.held_by(session).next().is_some()
        };
        self.await_reconnections(has_one).await;
        let want = self.settle_request(request, session).await?;
        let scheduler = self.scheduler();
        let mut found = usable(&scheduler, &want)?;
        let rank = |&(key, slot): &(&DeviceKey, &Slot)| match scheduler.claim(key) {
            Some(claim) if claim.is_held_by(session) => 0,
            None if slot.is_ready() => 1,
            _ => 2,
        };
        let best = found.iter().map(rank).min();
        found.retain(|device| Some(rank(device)) == best);
        match found.as_slice() {
            [(key, slot), rest @ ..] if rest.is_empty() || any_will_do => Ok(shown(&scheduler, key, slot)),
            several => {
                let names = listing(several.iter().map(|(key, _)| printable(&key.to_string())));
                Err(Error::new(Code::InvalidRequest, format!("there is more than one {want}: {names}"))
                    .hint("name one with --device or `device_id`"))
            }
        }
    }

    pub(super) async fn capabilities(&self, request: &DeviceRequest) -> Result<Capabilities, Error> {
        let device = self.resolve(request, None, true).await?;
        match self.ask(&device.node, &Request::Capabilities { device: device.info.id.clone() }).await? {
            Reply::Capabilities { capabilities } => Ok(About { device, value: capabilities }),
            _ => Err(misanswered(&device.node)),
        }
    }

    pub(super) async fn observe(
        self: &Arc<Self>,
        request: &DeviceRequest,
        extras: Extras,
        session: Option<Session>,
    ) -> Result<Observed, Error> {
        let holding = session.as_ref().filter(|session| session.hold_ms > 0);
        let name = session.as_ref().map(|session| session.name.as_str());
        let device = self.resolve(request, name, holding.is_some()).await?;
        if let Some(session) = holding {
            self.hold(&DeviceKey::of(&device), session).await?;
        }
        Ok(About { value: self.look(&device, extras).await?, device })
    }

    pub(super) async fn hold_named(self: &Arc<Self>, name: String, session: &Session) -> Result<Device, Error> {
        let request = DeviceRequest { device_id: Some(name), ..DeviceRequest::default() };
        let key = DeviceKey::of(&self.resolve(&request, Some(&session.name), false).await?);
        self.hold(&key, session).await?;
        let scheduler = self.scheduler();
        let slot = scheduler.fleet.slot(&key).ok_or_else(|| scheduler.fleet.explain_absence(&Want::new(&request)))?;
        match scheduler.claim(&key) {
            Some(claim) if claim.is_held_by(Some(&session.name)) => Ok(slot.device.clone()),
            _ => {
                let why = scheduler.holder(&key, slot).or(slot.note()).unwrap_or(slot.device.info.status.to_string());
                Err(Error::new(Code::DeviceBusy, format!("{key} is {why}")))
            }
        }
    }

    async fn look(&self, device: &Device, Extras { screenshot, vision }: Extras) -> Result<Observation, Error> {
        let look = Request::Observe { device: device.info.id.clone(), screenshot, vision };
        let Reply::Observed(observation) = self.ask(&device.node, &look).await? else {
            return Err(misanswered(&device.node));
        };
        // A screen read outside a task has no grant for the node to check, so the controller's own list of apps is
        // applied here.
        let app = observation.screen.app.as_ref().map(|front| &front.app_id);
        if !app.map_or(self.policy.allowed_apps.is_empty() || observation.screen.elements.is_empty(), |app| {
            self.policy.allows_app(app)
        }) {
            let app = app.map_or("the one in front".to_owned(), |app| printable(&app.identity()));
            return Err(Error::new(
                Code::PolicyDenied,
                format!("the controller's policy does not allow the app {app}"),
            )
            .hint("it can be added there to `policy.allowed_apps`, or with --allow-app"));
        }
        Ok(*observation)
    }

    pub(super) async fn logs(
        &self,
        request: &DeviceRequest,
        limit: usize,
        session: Option<&str>,
    ) -> Result<Logs, Error> {
        let device = self.resolve(request, session, false).await?;
        // The log is that of the app in front, so it is shown only where the screen would be.
        if !self.policy.allowed_apps.is_empty() {
            self.look(&device, Extras { screenshot: false, vision: false }).await?;
        }
        match self.ask(&device.node, &Request::Logs { device: device.info.id.clone(), limit }).await? {
            Reply::Logs { entries } => Ok(About { device, value: entries }),
            _ => Err(misanswered(&device.node)),
        }
    }

    pub(super) async fn power_named(&self, name: &str, on: bool) -> Result<Powered, Error> {
        let request = DeviceRequest { device_id: Some(name.to_owned()), ..DeviceRequest::default() };
        let key = DeviceKey::of(&self.resolve(&request, None, false).await?);
        let holder = {
            let scheduler = self.scheduler();
            scheduler.claim(&key).and(scheduler.fleet.slot(&key)).and_then(|slot| scheduler.holder(&key, slot))
        };
        match holder {
            Some(holder) if !on => Err(Error::new(Code::DeviceBusy, format!("{key} is {holder}"))),
            _ => self.power(&key, on).await,
        }
    }

    pub(crate) async fn power(&self, key: &DeviceKey, on: bool) -> Result<Powered, Error> {
        let device = key.id.clone();
        let request = if on { Request::Boot { device } } else { Request::Shutdown { device } };
        let Reply::Powered { device: info, changed } = self.ask(&key.node, &request).await? else {
            return Err(misanswered(&key.node));
        };
        // The inventory that says so may come after this answer.
        let mut scheduler = self.scheduler();
        if changed || scheduler.fleet.slot(key).is_some_and(|slot| slot.device.info.status == DeviceStatus::Stopped) {
            scheduler.fleet.put(&key.node, info.clone());
            scheduler.refresh();
        }
        Ok(About { device: Device { node: key.node.clone(), info }, value: changed })
    }
}

/// The connected devices that fit. One that is asked for by id counts in any state, so that its node can answer.
fn usable<'a>(scheduler: &'a Scheduler, want: &Want) -> Result<Vec<(&'a DeviceKey, &'a Slot)>, Error> {
    let fits = |slot: &Slot| {
        slot.presence == Presence::Connected && want.describes(&slot.device) && (slot.could_work() || want.id.is_some())
    };
    let found: Vec<_> = scheduler.fleet.slots().filter(|(_, slot)| fits(slot)).collect();
    if found.is_empty() { Err(scheduler.fleet.explain_absence(want)) } else { Ok(found) }
}

/// A device with what this controller knows of it, which may be ahead of its node's inventory.
fn shown(scheduler: &Scheduler, key: &DeviceKey, slot: &Slot) -> Device {
    let mut device = slot.device.clone();
    if slot.presence == Presence::Draining {
        (device.info.status, device.info.note) = (DeviceStatus::Unavailable, Some("its node is stopping".to_owned()));
    } else if slot.could_work() && scheduler.claim(key).is_some() {
        (device.info.status, device.info.note) = (DeviceStatus::Busy, scheduler.holder(key, slot));
    }
    device
}
