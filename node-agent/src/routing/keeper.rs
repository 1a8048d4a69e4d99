//! Puts back the settings that no task will: after a crash, once a device is there again, when one has been kept for
//! long enough, as the node stops, and on a controller's order.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use tapproof_driver::route::{ProxyAccess, Reach};
use tapproof_link::Peer;
use tapproof_protocol::routing::{ChangeState, ChangedProxy, ProxyListener, ProxyOrder, ProxyReport, RestoredProxy};
use tapproof_types::{
    device::{DeviceInfo, DeviceKind, DeviceStatus, Diagnosis, Platform},
    error::{Code, Error},
    ids::DeviceId,
};
use tokio::time::{Instant, timeout};

use super::{
    Change, IPhone,
    journal::{Entry, Standing},
};
use crate::{
    device::{Device, DeviceSession},
    node::Shared,
};

/// Runs for as long as the node does.
pub(crate) async fn tend(node: Arc<Shared>) {
    let mut changes = node.lab.changes.subscribe();
    loop {
        for entry in node.journal.all().into_iter().filter(|entry| is_due(&node, entry)) {
            let shared = node.clone();
            node.spawn(async move { drop(put_back(&shared, &entry, Duration::ZERO).await) });
        }
        if changes.changed().await.is_err() {
            return;
        }
    }
}

/// The node is stopping, and its listeners with it.
pub(crate) async fn restore_all(node: &Shared) {
    join_all(node.journal.all().iter().map(|entry| put_back(node, entry, BENCH_WAIT))).await;
    for ChangedProxy { device, proxy, by_hand, .. } in node.journal.all().iter().map(Entry::shown) {
        tracing::warn!("the proxy of {device} may still be {proxy}; start the node again, or {by_hand}");
    }
}

pub(crate) async fn obey(node: &Shared, peer: &Peer, order: ProxyOrder) -> Result<ProxyReport, Error> {
    let is_lent = |device: &DeviceId| node.lab.settings.lends(device, peer);
    let entries = || node.journal.all().into_iter().filter(|entry| is_lent(&entry.device));
    let mut report = ProxyReport::default();
    let (chosen, forget): (Vec<Entry>, _) = match &order {
        ProxyOrder::Status | ProxyOrder::Certificate => (Vec::new(), false),
        ProxyOrder::Restore { device, forget } => {
            (entries().filter(|entry| device.as_ref().is_none_or(|device| *device == entry.device)).collect(), *forget)
        }
        ProxyOrder::Stop => (entries().collect(), false),
    };
    let restore = async |entry: &Entry| {
        let detail = match entry.shown().state {
            ChangeState::InUse => None,
            _ if forget => node.journal.remove(&entry.device).ok().map(|()| "its record was dropped".to_owned()),
            _ if is_held_by_another(node, &entry.device, peer) => None,
            _ => put_back(node, entry, BENCH_WAIT).await,
        };
        Some(RestoredProxy { device: entry.device.clone(), detail: detail? })
    };
    report.restored = join_all(chosen.iter().map(restore)).await.into_iter().flatten().collect();
    report.changed = entries().map(|entry| entry.shown()).collect();
    for (device, address) in node.proxy.addresses().into_iter().filter(|(device, _)| is_lent(device)) {
        let is_idle = |device: Arc<Device>| device.session.try_lock().is_ok_and(|session| session.task.is_none());
        let is_needed = || node.journal.get(&device).is_some() || !node.lab.find(&device).is_none_or(is_idle);
        if order == ProxyOrder::Stop && !is_needed() {
            node.proxy.close(&device);
        } else {
            report.listeners.push(ProxyListener { device, address: address.to_string() });
        }
    }
    report.certificate = (order == ProxyOrder::Certificate).then(|| node.proxy.certificate()).transpose()?;
    Ok(report)
}

/// Whether a task could route this device, as far as can be told without touching it.
pub(crate) async fn check(node: &Shared, device: &Device) -> Vec<Diagnosis> {
    let info = device.info();
    let entry = node.journal.get(&info.id).map(|entry| entry.shown());
    let outlook = async {
        match (device.provider.proxy_access(&info.id).await?, entry) {
            (_, Some(ChangedProxy { state: ChangeState::Stranded, reason, by_hand, .. })) => {
                Err(Error::new(Code::DeviceBusy, format!("an earlier change is not put back: {reason}")).hint(by_hand))
            }
            (_, Some(changed)) => Ok(format!("it is set to {}", changed.proxy)),
            (ProxyAccess::Driver, None) => Ok("its driver sets it, for the task alone".to_owned()),
            (ProxyAccess::SettingsApp, None) => {
                Ok("it is read and set in the Settings app as a task starts".to_owned())
            }
            (ProxyAccess::Commands(setting), None) => {
                let is_shared = setting.reach() == Reach::Host;
                let mut change = node.change(info.clone(), setting, false);
                if is_shared && node.journal.all().iter().any(|entry| entry.reach == Reach::Host) {
                    return change.check_consent().map(|()| "another simulator has it now".to_owned());
                }
                let found = change.survey().await?;
                Ok(found.map_or("it is set by hand".to_owned(), |found| format!("it has {}", found.setting)))
            }
        }
    };
    let name = "device proxy";
    vec![match outlook.await {
        Ok(detail) => Diagnosis::ok(name, detail),
        Err(error) => Diagnosis::failed(name, error),
    }]
}

fn is_due(node: &Shared, entry: &Entry) -> bool {
    let Some(device) = way_to(node, entry) else {
        if !matches!(entry.standing, Standing::Unproven | Standing::InUse) || node.lab.find(&entry.device).is_none() {
            node.journal.stand(&entry.device, Standing::waiting(AWAY));
        }
        return false;
    };
    let now = Instant::now();
    match entry.standing {
        Standing::Kept { until } => now >= until && device.state.lock().lease_state.current(now).is_none(),
        Standing::Unproven | Standing::InUse | Standing::Stranded { .. } => node.journal.is_overdue(&entry.device),
    }
}

fn is_held_by_another(node: &Shared, id: &DeviceId, peer: &Peer) -> bool {
    node.lab.find(id).is_some_and(|device| {
        device.state.lock().lease_state.current(Instant::now()).is_some_and(|lease| !lease.controller.is(peer))
    })
}

/// The device, if it is there. The Mac's setting is reached through any simulator, even one that is shut down.
fn way_to(node: &Shared, entry: &Entry) -> Option<Arc<Device>> {
    let is_simulator = |info: DeviceInfo| (info.platform, info.kind) == (Platform::Ios, DeviceKind::Virtual);
    let own = node.lab.find(&entry.device).filter(|device| device.state.lock().listed);
    match entry.reach {
        Reach::Host => own.or_else(|| node.lab.all().into_iter().find(|device| is_simulator(device.info()))),
        Reach::Tunnel | Reach::Lan => own.filter(|device| device.info().status == DeviceStatus::Ready),
    }
}

/// Says what was done. If nothing was, the entry says why.
async fn put_back(node: &Shared, entry: &Entry, time_limit: Duration) -> Option<String> {
    let Some(device) = way_to(node, entry) else {
        node.journal.stand(&entry.device, Standing::waiting(AWAY));
        return None;
    };
    let mut session = timeout(time_limit, device.session.lock()).await.ok()?;
    // Whoever had the bench may have put it back, or used it again.
    let now = node.journal.get(&entry.device);
    let is_between_segments = session.task.is_some() && !node.stopping.is_cancelled();
    match now {
        None => return Some("it was put back".to_owned()),
        Some(now) if is_between_segments || (time_limit.is_zero() && now.standing != entry.standing) => return None,
        Some(_) => {}
    }
    let restored = async {
        let mut change = reach(node, (&device, &mut session), entry).await.inspect_err(|error| {
            node.journal.note_failure(&entry.device, &error.message);
        })?;
        change.restore().await
    };
    let restored = restored.await;
    // A driver that has lost its device is opened afresh the next time.
    session.driver.take_if(|_| restored.as_ref().is_err_and(|error| error.code == Code::AdapterUnavailable));
    restored.ok()?
}

async fn reach<'a>(
    node: &'a Shared,
    (device, session): (&'a Device, &'a mut DeviceSession),
    entry: &Entry,
) -> Result<Change<'a>, Error> {
    let (through, settings) = (device.info(), &node.lab.settings);
    let info = DeviceInfo { id: entry.device.clone(), ..through.clone() };
    if entry.reach != Reach::Host {
        device.state.lock().claim(settings)?;
    }
    match device.provider.proxy_access(&through.id).await? {
        ProxyAccess::Commands(setting) => Ok(node.change(info, setting, false)),
        ProxyAccess::SettingsApp => {
            let driver = device.open(&mut session.driver, &|news| tracing::info!("{news}")).await?;
            Ok(node.change(info, Box::new(IPhone::new(node, device, driver)), true))
        }
        ProxyAccess::Driver => Err(Error::new(Code::DeviceUnavailable, "another kind of device has its id now")),
    }
}

const AWAY: &str = "the device is not connected, and is put back as soon as it is";
/// How long an order waits for whatever else is using the device.
const BENCH_WAIT: Duration = Duration::from_secs(60);
