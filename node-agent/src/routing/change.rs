//! One device's proxy setting: read it, save it, set it, prove it, and put it back.
//!
//! A change that fails or is cut short is not undone here. It is in the journal, so the end of its task, or the next
//! start of the node, rolls it back like any other.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use jiff::Timestamp;
use tapproof_driver::route::{ProxySettings, Reach, Setting, Snapshot, Tunnel};
use tapproof_plan::policy::matches_pattern;
use tapproof_proxy::{Listener, OWN_HOST, Recognition};
use tapproof_screen::text::quote;
use tapproof_types::{
    device::DeviceInfo,
    error::{Code, Error},
    status::Status,
};
use tokio::time::{Instant, sleep, timeout};

use super::{
    LOOPBACK, failed,
    journal::{Entry, FORMAT, Journal, Standing},
    lan,
};
use crate::{NodeSettings, host_lock::HostLock, proxy::ProxyRuntime};

pub(crate) struct Change<'a> {
    pub journal: &'a Journal,
    pub proxy: &'a ProxyRuntime,
    pub node: &'a NodeSettings,
    pub device: DeviceInfo,
    pub setting: Box<dyn ProxySettings + 'a>,
    /// Setting it takes so long that it is left for the next task.
    pub is_kept: bool,
}

impl Change<'_> {
    /// Points the device at its listener, and returns that, with any limitation that the task should report.
    pub(crate) async fn apply(&mut self) -> Result<(Arc<Listener>, Option<String>), Error> {
        let applied = self.point_at_listener().await;
        self.setting.leave().await;
        applied.inspect(|_| self.journal.stand(&self.device.id, Standing::InUse))
    }

    /// The task that used it is over.
    pub(crate) async fn release(&mut self) {
        match self.journal.get(&self.device.id).map(|entry| entry.standing) {
            Some(Standing::InUse) if self.is_kept => {
                let until = Instant::now() + self.node.device_proxy.keep.min(LONGEST_KEEP);
                self.journal.stand(&self.device.id, Standing::Kept { until });
            }
            _ => drop(self.restore().await),
        }
    }

    /// Returns what was done, or `None` if nothing was changed. After a failure the entry stays, to be tried again.
    pub(super) async fn restore(&mut self) -> Result<Option<String>, Error> {
        let Some(entry) = self.journal.get(&self.device.id) else { return Ok(None) };
        let limit = self.node.device_proxy.restore_timeout;
        let late = |_| Err(failed(format!("putting it back took more than {limit:?}")));
        let undone = timeout(limit, self.undo(&entry)).await.unwrap_or_else(late);
        self.setting.leave().await;
        let undone = undone.and_then(|done| self.journal.remove(&entry.device).map(|()| done));
        match &undone {
            Ok(done) => tracing::info!(device = %entry.device, "{done}"),
            Err(error) => {
                tracing::warn!(device = %entry.device, "its proxy setting was not put back: {error}");
                self.journal.note_failure(&entry.device, &error.message);
            }
        }
        undone.map(Some)
    }

    /// Reads the setting to save, or `None` where a person sets the proxy. It changes nothing, and refuses a device
    /// whose setting is not the node's to change.
    pub(super) async fn survey(&mut self) -> Result<Option<Snapshot>, Error> {
        let (rules, id) = (&self.node.device_proxy, self.device.id.clone());
        let is_listed = |patterns: &[String]| patterns.iter().any(|pattern| matches_pattern(pattern, id.as_str()));
        let denied = |why: String, hint: String| Err(Error::new(Code::PolicyDenied, why).hint(hint));
        self.check_consent()?;
        if is_listed(&rules.by_hand) {
            return Ok(None);
        }
        let found = self.setting.read().await.map_err(guide)?;
        match &found.setting {
            Setting::Off => Ok(Some(found)),
            Setting::Unknown if is_listed(&rules.no_own_proxy) => Ok(Some(found)),
            Setting::Unknown => denied(
                format!("{id} does not tell its proxy, so one of its owner's could be lost"),
                "if it has none, its owner can list it in `node.device_proxy.no_own_proxy`".to_owned(),
            ),
            theirs if self.setting.reach() == Reach::Tunnel && theirs.is(self.tunnel_mouth()) => Ok(None),
            theirs => denied(
                format!("{id} already uses {theirs}, which is not this node's, and is left as it is"),
                format!("to switch that off, {}", self.setting.by_hand(None)),
            ),
        }
    }

    pub(super) fn check_consent(&self) -> Result<(), Error> {
        if self.setting.reach() != Reach::Host || self.node.device_proxy.simulators {
            return Ok(());
        }
        Err(Error::new(
            Code::PolicyDenied,
            "a simulator uses the Mac's own proxy, which all of the Mac's traffic takes",
        )
        .hint("the Mac's owner can allow changing it with `node.device_proxy.simulators = true`"))
    }

    async fn point_at_listener(&mut self) -> Result<(Arc<Listener>, Option<String>), Error> {
        let kept = self.journal.get(&self.device.id).filter(|entry| matches!(entry.standing, Standing::Kept { .. }));
        if let Some((kept, listener)) = kept.zip(self.proxy.find(&self.device.id))
            && self.prove(&listener, kept.proxy).await.is_ok()
        {
            return Ok((listener, None));
        }
        self.restore().await.map_err(|error| {
            Error { message: format!("an earlier change of the device's proxy cannot be put back: {error}"), ..error }
                .hint("`tapproof proxy status` says how to do that by hand")
        })?;
        self.check_consent()?;
        let reach = self.setting.reach();
        let turn = if reach == Reach::Host { self.await_turn().await? } else { None };
        let saved = self.survey().await?;
        let listener = match reach {
            Reach::Tunnel | Reach::Host => self.proxy.listener(&self.device.id, LOOPBACK).await?,
            Reach::Lan => lan::find((&self.device.id, &mut *self.setting), self.proxy, &self.node.device_proxy).await?,
        };
        listener.recognize_by(self.setting.carrier().map_or(Recognition::Address, Recognition::Carrier));
        let tunnel = Tunnel { device_port: self.node.device_proxy.device_port, host_port: listener.address().port() };
        let tunnel = Some(tunnel).filter(|_| reach == Reach::Tunnel);
        let proxy = tunnel.map_or(listener.address(), |_| self.tunnel_mouth());
        self.setting.trust(&self.proxy.certificate()?).await?;
        if saved.is_some() || tunnel.is_some() {
            self.journal.add(Entry {
                format: FORMAT,
                device: self.device.id.clone(),
                since: Timestamp::now(),
                reach,
                proxy,
                tunnel,
                saved: saved.clone(),
                by_hand: self.setting.by_hand(None),
                is_restoring: false,
                standing: Standing::Unproven,
                _turn: turn.map(Arc::new),
            })?;
        }
        // The tunnel comes first, so that the device is never pointed at nothing.
        if let Some(tunnel) = tunnel {
            self.setting.open_tunnel(tunnel).await?;
        }
        let is_read_back = if saved.is_some() { self.set(proxy).await.map_err(guide)? } else { false };
        self.prove(&listener, proxy).await?;
        let unseen = || format!("the device's proxy setting was not read back; it should be {proxy}");
        Ok((listener, (!is_read_back && reach != Reach::Lan).then(unseen)))
    }

    /// Says whether the device showed it.
    async fn set(&mut self, proxy: SocketAddr) -> Result<bool, Error> {
        self.setting.set(proxy).await?;
        match self.setting.read().await?.setting {
            Setting::Unknown => Ok(false),
            now if now.is(proxy) => Ok(true),
            now => Err(failed(format!("the device was given the proxy {proxy}, and shows {now}"))),
        }
    }

    /// Has the device send a request that only its listener answers. Where it cannot, the app's traffic is the proof.
    async fn prove(&mut self, listener: &Listener, proxy: SocketAddr) -> Result<(), Error> {
        match lan::knock(&mut *self.setting, listener, (proxy, OWN_HOST), self.node.device_proxy.proof_timeout).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(failed(format!("a request from the device did not come through the proxy at {proxy}"))
                .hint(format!("if it is set by hand, {}, then run this again", self.setting.by_hand(Some(proxy))))),
            Err(error) if error.code == Code::UnsupportedAction => Ok(()),
            Err(error) => Err(error),
        }
    }

    async fn undo(&mut self, entry: &Entry) -> Result<String, Error> {
        let done = match &entry.saved {
            Some(saved) => self.undo_setting(entry, saved).await?,
            None => "its tunnel was closed; its proxy is set by hand".to_owned(),
        };
        if let Some(tunnel) = entry.tunnel {
            self.setting.close_tunnel(tunnel).await?;
        }
        Ok(done)
    }

    async fn undo_setting(&mut self, entry: &Entry, saved: &Snapshot) -> Result<String, Error> {
        let (now, ours) = (self.setting.read().await?, entry.proxy.to_string());
        if let Some(network) = saved.network.as_deref().filter(|_| now.network != saved.network) {
            return Err(failed(format!("it was changed on the network {}, which the device has left", quote(network))));
        }
        let is_halfway = match &now.setting {
            Setting::Off => now.raw != saved.raw,
            Setting::Unknown => true,
            other => other.names(&ours) || (entry.is_restoring && saved.raw.values().any(|old| other.names(old))),
        };
        if !is_halfway {
            return Ok(format!("it has {}, and was left as it is", now.setting));
        }
        self.journal.begin_restoring(entry);
        self.setting.restore(saved, entry.proxy).await?;
        match self.setting.read().await?.setting {
            Setting::Unknown => Ok("its proxy was switched off, which cannot be read back".to_owned()),
            now if now.names(&ours) => Err(failed(format!("it was put back, and still shows {now}"))),
            now => Ok(format!("it was put back, and shows {now}")),
        }
    }

    /// Every simulator of every node on this host has the same setting, so they take turns.
    async fn await_turn(&mut self) -> Result<Option<HostLock>, Error> {
        let host = DeviceInfo { id: "host-proxy".parse().expect("it is an id"), ..self.device.clone() };
        let started = Instant::now();
        loop {
            match HostLock::take(&self.node.lock_dir, &host) {
                Err(error) if error.code != Code::DeviceBusy => return Err(error),
                Err(_) if started.elapsed() < self.node.device_proxy.restore_timeout => sleep(POLL).await,
                Err(_) => return Err(Error::new(Code::DeviceBusy, "another simulator is using the Mac's proxy")),
                taken => return taken,
            }
        }
    }

    fn tunnel_mouth(&self) -> SocketAddr {
        SocketAddr::new(LOOPBACK.ip(), self.node.device_proxy.device_port)
    }
}

/// The error for a setting that could not be read or written. A step's own code would blame the task's app.
fn guide(error: Error) -> Error {
    if error.code.status() == Status::Inconclusive {
        return error;
    }
    let manually = "to set its proxy yourself, list the device in `node.device_proxy.by_hand`";
    let hint = error.hint.iter().map(String::as_str).chain([manually]).collect::<Vec<_>>().join("; ");
    Error::new(Code::UnsupportedAction, format!("the device's proxy cannot be set: {error}")).hint(hint)
}

const LONGEST_KEEP: Duration = Duration::from_secs(24 * 3600);
const POLL: Duration = Duration::from_millis(200);
