//! One task's hold on a listener: the rules that are in force, and the log of what met them.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use tapproof_model::{
    error::{Code, Error},
    plan::Intercept,
    traffic::{Address, Exchange, FieldPath, UrlPattern},
};
use tokio::{
    sync::{Notify, watch},
    time::Instant,
};

use crate::lock;

/// Dropping it lifts its rules.
pub struct Lease {
    rules: watch::Sender<Arc<Rules>>,
    log: Arc<Log>,
}

/// An exchange that is not yet redacted, nor timed on the node's clock.
#[derive(Debug)]
pub struct Recorded {
    pub exchange: Exchange,
    pub requested: Instant,
    /// What the device got, decoded, if it could be JSON.
    pub body: Option<Bytes>,
}

#[derive(Clone, Default)]
pub(crate) struct Rules {
    /// In the order in which they were set.
    rules: Vec<Arc<Rule>>,
    /// Those of the rules, and of rules still to come.
    patterns: Vec<UrlPattern>,
    pub log: Option<Arc<Log>>,
}

pub(crate) struct Rule {
    pub step: Option<usize>,
    url: UrlPattern,
    method: Option<String>,
    /// With each change's path. Without it the rule only watches.
    pub effect: Option<(Intercept, Vec<FieldPath>)>,
}

pub(crate) struct Log {
    entries: Mutex<Entries>,
    news: Notify,
    most: usize,
    pub handshakes: Mutex<Handshakes>,
}

#[derive(Default)]
struct Entries {
    unread: Vec<Recorded>,
    alike: HashMap<u64, usize>,
    hasher: RandomState,
    steps_changed: HashSet<Option<usize>>,
    kept: usize,
    body_bytes: usize,
    omitted: u64,
}

/// What the device has made of our certificates during this lease, by `host:port`.
#[derive(Default)]
pub(crate) struct Handshakes {
    pub served: HashSet<String>,
    pub refused: HashSet<String>,
}

impl Lease {
    pub(crate) fn new(rules: watch::Sender<Arc<Rules>>, most: usize) -> Self {
        let log = Arc::new(Log { entries: Mutex::default(), news: Notify::new(), most, handshakes: Mutex::default() });
        rules.send_replace(Arc::new(Rules { log: Some(Arc::clone(&log)), ..Rules::default() }));
        Self { rules, log }
    }

    /// Decrypts this pattern's hosts ahead of a rule for it, so that no connection has to be broken when that comes.
    pub fn foresee(&self, url: &str) -> Result<(), Error> {
        let url = pattern(url)?;
        self.change(|rules| rules.patterns.push(url));
        Ok(())
    }

    /// Records the requests that are sent from now on. `step` is none for a criterion.
    pub fn watch(&self, step: Option<usize>, url: &str, method: Option<&str>) -> Result<(), Error> {
        self.set(Rule { step, url: pattern(url)?, method: method.map(str::to_owned), effect: None });
        Ok(())
    }

    /// Changes the responses to requests that are sent from now on.
    pub fn intercept(&self, step: usize, intercept: &Intercept) -> Result<(), Error> {
        let path = |text: &str| text.parse().map_err(|why| unusable("path", text, why));
        let paths = intercept.changes.iter().map(|change| path(&change.path)).collect::<Result<_, _>>()?;
        let (url, method) = (pattern(&intercept.url)?, intercept.method.clone());
        self.set(Rule { step: Some(step), url, method, effect: Some((intercept.clone(), paths)) });
        Ok(())
    }

    /// The exchanges since the last call, in the order in which they ended.
    pub fn take(&self) -> Vec<Recorded> {
        std::mem::take(&mut lock(&self.log.entries).unread)
    }

    /// Returns when there may be some to take.
    pub async fn news(&self) {
        self.log.news.notified().await;
    }

    /// How many exchanges were served like the rest, and left out of the log.
    pub fn omitted(&self) -> u64 {
        lock(&self.log.entries).omitted
    }

    /// A step's rule takes the place of an earlier one for the same requests.
    fn set(&self, rule: Rule) {
        self.change(|rules| {
            rules.rules.retain(|old| rule.step.is_none() || (&old.url, &old.method) != (&rule.url, &rule.method));
            rules.patterns.push(rule.url.clone());
            rules.rules.push(Arc::new(rule));
        });
    }

    fn change(&self, change: impl FnOnce(&mut Rules)) {
        self.rules.send_if_modified(|rules| {
            let is_ours = rules.is_of(&self.log);
            if is_ours {
                change(Arc::make_mut(rules));
            }
            is_ours
        });
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.change(|rules| *rules = Rules::default());
    }
}

impl Rules {
    /// The latest `intercept` that names the request, else the latest rule that watches it. A browser's CORS
    /// preflight is not the app's request, and meets only a rule that asks for OPTIONS.
    pub(crate) fn find(&self, address: &Address<'_>, method: &str, is_preflight: bool) -> Option<&Arc<Rule>> {
        let names = |rule: &&Arc<Rule>| {
            rule.method.as_ref().map_or(!is_preflight, |own| own == method) && rule.url.matches(address)
        };
        self.rules.iter().filter(names).max_by_key(|rule| (rule.effect.is_some(), rule.step))
    }

    /// Whether a rule could be about a request to this host, with TLS or without.
    pub(crate) fn concern(&self, host: &str, port: u16) -> bool {
        self.patterns.iter().any(|pattern| pattern.names_host(host, port))
    }

    /// A pattern that leaves the host open gives up on one whose certificate the device has refused, since that
    /// is most likely some other app's.
    pub(crate) fn decrypt(&self, host: &str, port: u16) -> bool {
        let refused = |log: &Arc<Log>| lock(&log.handshakes).refused.contains(&format!("{host}:{port}"));
        let mut naming = self.patterns.iter().filter(|pattern| pattern.decrypts(host, port));
        naming.any(|pattern| !pattern.is_for_any_host() || !self.log.as_ref().is_some_and(refused))
    }

    pub(crate) fn is_of(&self, log: &Arc<Log>) -> bool {
        self.log.as_ref().is_some_and(|own| Arc::ptr_eq(own, log))
    }
}

impl Log {
    /// An app that polls must not crowd out the rest, and the first response that a step changed always has room.
    pub(crate) fn add(&self, mut recorded: Recorded) {
        let (exchange, entries) = (&recorded.exchange, &mut *lock(&self.entries));
        let is_first_change = exchange.is_changed() && entries.steps_changed.insert(exchange.step);
        let outcome = (exchange.status, exchange.changes.iter().filter(|change| change.applied).count());
        let kind = entries.hasher.hash_one((exchange.step, &exchange.method, &exchange.url, outcome));
        let is_full = entries.kept >= self.most || entries.alike.get(&kind).is_some_and(|&count| count >= MOST_ALIKE);
        if is_full && !is_first_change {
            entries.omitted += 1;
            return;
        }
        *entries.alike.entry(kind).or_default() += 1;
        recorded.body.take_if(|body| entries.body_bytes + body.len() > MOST_BODY_BYTES && !is_first_change);
        entries.body_bytes += recorded.body.as_ref().map_or(0, Bytes::len);
        entries.kept += 1;
        entries.unread.push(recorded);
        self.news.notify_one();
    }
}

fn pattern(url: &str) -> Result<UrlPattern, Error> {
    url.parse().map_err(|why| unusable("URL", url, why))
}

fn unusable(what: &str, text: &str, why: String) -> Error {
    Error::new(Code::InvalidRequest, format!("the {what} {text:?} cannot be used: {why}"))
}

/// Of exchanges with the same request and the same outcome.
const MOST_ALIKE: usize = 20;
/// Of all the bodies that one task records.
const MOST_BODY_BYTES: usize = 128 << 20;
