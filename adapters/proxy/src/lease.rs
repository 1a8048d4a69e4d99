//! One task's hold on a listener: the rules that are in force, and the log of what met them.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::Value;
use tapproof_plan::{
    Intercept,
    traffic::{Address, Exchange, FieldPath, UrlPattern, subset},
};
use tapproof_types::error::{Code, Error};
use tokio::{
    sync::{Notify, watch},
    time::Instant,
};

use crate::sender::Sender;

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

/// What there is to know of a lease's requests beyond those that were recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    /// Left out, as they were just like many that were recorded, some of them since the last input.
    pub repeats: u64,
    /// Left out, as the log was full.
    pub overflow: u64,
    /// Left out, as another program sent them.
    pub from_strangers: u64,
    /// Recorded, though nothing shows that the device sent them.
    pub from_unknown: u64,
}

#[derive(Clone, Default)]
pub(crate) struct Rules {
    /// In the order in which they were set.
    rules: Vec<Arc<Rule>>,
    /// The URL patterns of the rules, and of rules still to come.
    patterns: Vec<UrlPattern>,
    pub log: Option<Arc<Log>>,
}

pub(crate) struct Rule {
    pub step: Option<usize>,
    url: UrlPattern,
    method: Option<String>,
    /// For an `intercept`, the part that a request must have. For a criterion, the fields to record of any.
    request_body: Option<Value>,
    /// With each change's path. Without it the rule only watches.
    pub effect: Option<(Intercept, Vec<FieldPath>)>,
}

/// What is known of a request from its head.
#[derive(Clone, Copy)]
pub(crate) struct Asked<'a> {
    pub address: &'a Address<'a>,
    pub method: &'a str,
    pub is_preflight: bool,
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
    tally: Tally,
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
        self.set(Rule {
            step,
            url: pattern(url)?,
            method: method.map(str::to_owned),
            request_body: None,
            effect: None,
        });
        Ok(())
    }

    /// Records these requests for a criterion, each with those fields of its JSON that `request_body` has.
    pub fn watch_bodies(&self, url: &str, method: Option<&str>, request_body: &Value) -> Result<(), Error> {
        let (method, request_body) = (method.map(str::to_owned), Some(request_body.clone()));
        self.set(Rule { step: None, url: pattern(url)?, method, request_body, effect: None });
        Ok(())
    }

    /// Changes the responses to requests that are sent from now on.
    pub fn intercept(&self, step: usize, intercept: &Intercept) -> Result<(), Error> {
        let path = |text: &str| text.parse().map_err(|why| unusable("path", text, why));
        let paths = intercept.changes.iter().map(|change| path(&change.path)).collect::<Result<_, _>>()?;
        let (url, method) = (pattern(&intercept.url)?, intercept.method.clone());
        self.set(Rule {
            step: Some(step),
            url,
            method,
            request_body: intercept.request_body.clone(),
            effect: Some((intercept.clone(), paths)),
        });
        Ok(())
    }

    /// The exchanges since the last call, in the order in which they ended.
    pub fn take(&self) -> Vec<Recorded> {
        std::mem::take(&mut self.log.entries.lock().unread)
    }

    /// Returns when there may be some to take.
    pub async fn news(&self) {
        self.log.news.notified().await;
    }

    pub fn tally(&self) -> Tally {
        self.log.entries.lock().tally
    }

    /// The device is about to be touched. What that leads to is recorded, however often the same has come before.
    pub fn note_input(&self) {
        let entries = &mut *self.log.entries.lock();
        entries.alike.values_mut().for_each(|count| *count = (*count).min(MOST_ALIKE - ALIKE_AFTER_INPUT));
        entries.steps_changed.clear();
    }

    /// A step's rule takes the place of an earlier one for the same requests.
    fn set(&self, rule: Rule) {
        self.change(|rules| {
            let is_same = |old: &Rule| {
                (&old.url, &old.method, &old.request_body) == (&rule.url, &rule.method, &rule.request_body)
            };
            rules.rules.retain(|old| rule.step.is_none() || old.step.is_none() || !is_same(old));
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
    /// The latest `intercept` that names the request, else the latest rule that watches it. `sent` is its JSON.
    pub(crate) fn find(&self, asked: Asked<'_>, sent: Option<&Value>) -> Option<&Arc<Rule>> {
        let has_body = |rule: &&Arc<Rule>| {
            let wanted = rule.request_body.as_ref().filter(|_| rule.effect.is_some());
            wanted.is_none_or(|part| sent.is_some_and(|sent| subset::has(sent, part)))
        };
        self.naming(asked).filter(has_body).max_by_key(|rule| (rule.effect.is_some(), rule.step))
    }

    /// Each `request_body` of the rules that could be about the request.
    pub(crate) fn request_bodies(&self, asked: Asked<'_>) -> Vec<&Value> {
        self.naming(asked).filter_map(|rule| rule.request_body.as_ref()).collect()
    }

    /// Whether an `intercept` could answer the request in its server's place.
    pub(crate) fn may_answer(&self, asked: Asked<'_>) -> bool {
        self.naming(asked).any(|rule| rule.effect.as_ref().is_some_and(|(intercept, _)| intercept.answers()))
    }

    /// A browser's CORS preflight is not the app's request, and meets only a rule that asks for OPTIONS.
    fn naming<'r>(&'r self, asked: Asked<'_>) -> impl Iterator<Item = &'r Arc<Rule>> {
        self.rules.iter().filter(move |rule| {
            rule.method.as_ref().map_or(!asked.is_preflight, |own| own == asked.method)
                && rule.url.matches(asked.address)
        })
    }

    /// Whether a rule could be about a request to this host, with TLS or without.
    pub(crate) fn concern(&self, host: &str, port: u16) -> bool {
        self.patterns.iter().any(|pattern| pattern.names_host(host, port))
    }

    /// A pattern that leaves the host open gives up on one whose certificate the device has refused, since that
    /// is most likely some other app's.
    pub(crate) fn decrypt(&self, host: &str, port: u16) -> bool {
        let refused = |log: &Arc<Log>| log.handshakes.lock().refused.contains(&format!("{host}:{port}"));
        let mut naming = self.patterns.iter().filter(|pattern| pattern.decrypts(host, port));
        naming.any(|pattern| !pattern.is_for_any_host() || !self.log.as_ref().is_some_and(refused))
    }

    pub(crate) fn is_of(&self, log: &Arc<Log>) -> bool {
        self.log.as_ref().is_some_and(|own| Arc::ptr_eq(own, log))
    }
}

impl Log {
    /// An app that polls must not crowd out the rest, and the first response that a step changed since an input
    /// always has room.
    pub(crate) fn add(&self, mut recorded: Recorded, sender: Sender) {
        let (exchange, entries) = (&recorded.exchange, &mut *self.entries.lock());
        match sender {
            Sender::Device => {}
            Sender::Unknown => entries.tally.from_unknown += 1,
            Sender::Stranger => return entries.tally.from_strangers += 1,
        }
        let is_first_change = exchange.is_changed() && entries.steps_changed.insert(exchange.step);
        let applied: Vec<usize> = exchange.changes.iter().filter(|own| own.applied).map(|own| own.change).collect();
        let outcome = (exchange.status, applied, exchange.fault.as_ref().map(|fault| fault.kind.as_str()));
        let kind =
            entries.hasher.hash_one((exchange.step, &exchange.method, &exchange.url, &exchange.request_body, outcome));
        if !is_first_change && entries.alike.get(&kind).is_some_and(|&count| count >= MOST_ALIKE) {
            return entries.tally.repeats += 1;
        }
        if !is_first_change && entries.kept >= self.most {
            return entries.tally.overflow += 1;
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

/// The limit on exchanges with the same request and the same outcome.
const MOST_ALIKE: usize = 20;
/// More than one, since some that were under way at the input may end first.
const ALIKE_AFTER_INPUT: usize = 3;
/// The limit on the total size of the bodies that one task records.
const MOST_BODY_BYTES: usize = 128 << 20;
