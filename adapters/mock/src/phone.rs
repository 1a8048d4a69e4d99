//! One phone: its state, and the handle by which tests watch and disturb it.

mod controls;
mod input;
mod view;

use std::{
    collections::{BTreeMap, VecDeque},
    path::PathBuf,
    sync::Arc,
};

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use tapproof_driver::Primitive;
use tapproof_plan::{BuildKind, Orientation};
use tapproof_screen::{Crash, Screen};
use tapproof_types::{
    device::LogEntry,
    error::{Code, Error},
    geometry::Size,
    ids::Digest,
};
use tokio::{sync::Notify, time::Instant};

use crate::{Act, Fault, app::App, network, record::Record};

pub(crate) const PORTRAIT: Size = Size { width: 390, height: 844 };

/// Clones are handles on the same phone.
#[derive(Clone)]
pub struct Phone {
    state: Arc<Mutex<State>>,
    faults_changed: Arc<Notify>,
}

impl Phone {
    pub(crate) fn new(record_file: Option<PathBuf>) -> Self {
        Self { state: Arc::new(Mutex::new(State::new(record_file))), faults_changed: Arc::default() }
    }

    /// Adds a fault to those that it already has.
    pub fn misbehave(&self, fault: Fault) {
        self.change_faults(|faults| faults.push(fault));
    }

    /// Ends every fault. Calls that were hanging go on.
    pub fn behave(&self) {
        self.change_faults(Vec::clear);
    }

    /// Calls that were hanging fail.
    pub fn unplug(&self) {
        self.misbehave(Fault::Unplugged);
    }

    /// The phone comes back as it was left.
    pub fn plug(&self) {
        self.change_faults(|faults| faults.retain(|fault| *fault != Fault::Unplugged));
    }

    /// Every primitive that it took, oldest first. One that it turned down is not among them.
    pub fn record(&self) -> Vec<Act> {
        self.state().record.acts.iter().cloned().collect()
    }

    /// The id of the element that each touch of each tap hit, swallowed or not.
    pub fn taps(&self) -> Vec<String> {
        self.record().into_iter().filter(|act| act.step() == "tap").flat_map(|act| act.hits).collect()
    }

    pub fn taps_on(&self, id: &str) -> usize {
        self.taps().iter().filter(|hit| *hit == id).count()
    }

    pub fn installs(&self) -> Vec<(BuildKind, Digest)> {
        let installed = |act: Act| match act.primitive {
            Primitive::Install { kind, .. } => Some((kind, act.digest?)),
            _ => None,
        };
        self.record().into_iter().filter_map(installed).collect()
    }

    /// How often Pay has gone through, over all launches.
    pub fn payments(&self) -> u32 {
        self.state().system.payments
    }

    /// What a field of the running app really holds, masked or not.
    pub fn field(&self, id: &str) -> Option<String> {
        self.state().system.app.as_ref()?.fields.get(id).cloned()
    }

    /// What a person would see now, whatever reads would say.
    pub fn screen(&self) -> Screen {
        self.state().shown()
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// The state, if the phone is plugged in.
    pub(crate) fn reach(&self) -> Result<MutexGuard<'_, State>, Error> {
        let state = Some(self.state()).filter(|state| !state.has(&Fault::Unplugged));
        state.ok_or_else(|| Error::new(Code::DeviceUnavailable, "the mock phone is unplugged"))
    }

    /// Returns when the phone has no such fault, or is unplugged.
    pub(crate) async fn hang_while(&self, hangs: impl Fn(&Fault) -> bool) {
        loop {
            let changed = self.faults_changed.notified();
            if !self.reach().is_ok_and(|state| state.faults.iter().any(&hangs)) {
                return;
            }
            changed.await;
        }
    }

    /// The request that the app has asked for, if it has.
    pub(crate) fn request(&self) -> Option<impl Future<Output = ()> + use<>> {
        let (phone, mut state) = (self.clone(), self.state());
        let network = state.network.clone();
        let data = &mut state.system.app.as_mut()?.data;
        let url = std::mem::take(&mut data.is_due).then(|| data.url.clone())?;
        Some(async move {
            let lines = network::fetch(network, &url).await;
            if let Some(app) = phone.state().system.app.as_mut().filter(|app| app.data.url == url) {
                app.data.lines = Some(lines);
            }
        })
    }

    fn change_faults(&self, change: impl FnOnce(&mut Vec<Fault>)) {
        change(&mut self.state().faults);
        self.faults_changed.notify_waiters();
    }
}

pub(crate) struct State {
    pub(crate) faults: Vec<Fault>,
    pub(crate) logs: VecDeque<LogEntry>,
    /// Its way through the proxy, while it has one.
    pub(crate) network: Option<reqwest::Client>,
    system: System,
    /// When the last action came, and the system as it was shown until then.
    last_action: Option<(Instant, System)>,
    /// News for the next read.
    toasts: Vec<String>,
    crashes: Vec<Crash>,
    record: Record,
    switched_on: (Instant, Timestamp),
}

/// Everything that the screen is drawn from.
#[derive(Clone, Default)]
pub(crate) struct System {
    pub(crate) app: Option<App>,
    /// The app runs on behind the launcher.
    pub(crate) at_launcher: bool,
    pub(crate) permissions: BTreeMap<String, bool>,
    pub(crate) orientation: Option<Orientation>,
    pub(crate) location: Option<(f64, f64)>,
    pub(crate) build: Option<Digest>,
    pub(crate) payments: u32,
    pub(crate) keyboard_left: Option<Instant>,
    pub(crate) controls: controls::Controls,
}

impl State {
    fn new(record_file: Option<PathBuf>) -> Self {
        Self {
            faults: Vec::new(),
            logs: VecDeque::new(),
            network: None,
            system: System::default(),
            last_action: None,
            toasts: Vec::new(),
            crashes: Vec::new(),
            record: Record::new(record_file),
            switched_on: (Instant::now(), Timestamp::now()),
        }
    }

    pub(crate) fn has(&self, fault: &Fault) -> bool {
        self.faults.contains(fault)
    }

    pub(crate) fn forget_news(&mut self) {
        self.logs.clear();
        self.toasts.clear();
        self.crashes.clear();
    }

    pub(crate) fn tidy(&mut self) {
        self.system = System { build: self.system.build.take(), payments: self.system.payments, ..System::default() };
        self.last_action = None;
        self.forget_news();
    }

    /// As a new phone, with its faults and its record.
    pub(crate) fn reset(&mut self) {
        self.tidy();
        self.system = System::default();
    }

    pub(crate) fn clipboard(&self) -> String {
        self.system.controls.clipboard.clone()
    }

    fn log(&mut self, level: &str, message: String) {
        let (instant, date) = self.switched_on;
        let timestamp = date.saturating_add(instant.elapsed()).unwrap_or(date);
        if self.logs.len() == MAX_LOG_ENTRIES {
            self.logs.pop_front();
        }
        self.logs.push_back(LogEntry { timestamp, level: level.to_owned(), tag: "demo".to_owned(), message });
    }
}

impl System {
    pub(crate) fn in_front(&self) -> Option<&App> {
        self.app.as_ref().filter(|_| !self.at_launcher)
    }

    fn has_keyboard(&self) -> bool {
        self.in_front().is_some_and(|app| app.keyboard)
    }
}

const MAX_LOG_ENTRIES: usize = 10_000;
