//! The ways in which a phone can misbehave, and how settings spell them: `NAME [VALUE] [on WHAT] [after WHAT]`.

use std::{str::FromStr, time::Duration};

use humantime_serde::re::humantime::parse_duration;
use tapproof_screen::text::nearest;

use crate::{capabilities::offered, record::Act};

/// Each lasts until the phone is told to behave.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// Reads succeed, and hold no elements.
    NoWindows,
    UnavailableReads,
    HangingReads,
    /// Reads keep only this many elements, and say that they were cut short.
    CutTree(usize),
    /// Reads are padded to this many elements, with lines below the screen's edge.
    HugeTree(usize),
    /// Reads hold `far.node`, "Far away", at y = 3000, and claim that it is visible.
    FarNode,
    /// After each action, the screen stays as it was for this long.
    SlowRedraw(Duration),
    /// After each action, reads report a request in flight for this long.
    PendingWork(Duration),
    /// After each action, reads have a spinner in place of the page's content for this long.
    Spinner(Duration),
    /// Reads hold only a dialog, "Are you sure?", and say that it hides the tree.
    Dialog,
    /// Reads have a web view that exposes nothing in place of the page's content.
    BlankWebView,
    /// A row that is deleted only moves to the end of its list.
    KeepRows,
    /// `clock` shows the milliseconds, so the screen is never still.
    Clock,
    /// This long after a launch, `banner` covers the first control until `banner.accept` is tapped.
    LateBanner(Duration),
    /// Another app is in front, and shows the very same screens.
    OtherApp,
    /// Screenshots are 1206 by 2622.
    BigScreenshots,
    NoScreenshots,
    /// It does not trust the node's CA.
    DistrustProxy,
    /// The action is taken and has no effect: a swallowed tap, a permission that is not set.
    Ignore(On),
    /// The action is done twice.
    Repeat(On),
    /// The action is done, and the driver cannot tell.
    LoseReply(On),
    /// The action is turned down this many times, untouched and worth trying again.
    Refuse(u32, On),
    /// The action is done at once, and answered this much later.
    SlowAction(Duration, On),
    /// The action is done at once, and never answered.
    HangAction(On),
    /// The action kills the app.
    Crash(On),
    /// The keyboard takes this long to leave, and the layout moves meanwhile.
    SlowKeyboard(Duration),
    /// Of each text typed, every character at a multiple of this place is lost.
    DropKeys(usize),
    /// `settings.search` starts with this many characters.
    Prefill(usize),
    /// This capability is neither listed nor honoured.
    Withhold(String),
    /// The phone is not listed, and every call to it fails.
    Unplugged,
    /// The fault begins once such an action has been done.
    After(On, Box<Fault>),
}

/// Which actions a fault applies to: a step's name (`"tap".into()`), the id of the element that is hit
/// (`"pay.button".into()`), or [`On::ANY`].
#[derive(Clone, Debug, PartialEq)]
pub struct On(Option<String>);

impl On {
    pub const ANY: Self = Self(None);

    pub(crate) fn matches(&self, act: &Act) -> bool {
        self.0.as_ref().is_none_or(|what| what == act.step() || act.hits.contains(what))
    }

    fn parse(what: &str) -> Result<Self, String> {
        if what.contains('.') || offered().iter().any(|step| step == what) {
            return Ok(what.into());
        }
        Err(format!("`{what}` is neither a step, such as `tap`, nor an element's id, such as `home.settings`"))
    }
}

impl From<&str> for On {
    fn from(what: &str) -> Self {
        Self(Some(what.to_owned()))
    }
}

impl Fault {
    /// This fault, from the first such action on.
    pub fn after(self, action: impl Into<On>) -> Self {
        Self::After(action.into(), Box::new(self))
    }
}

impl FromStr for Fault {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some((fault, trigger)) = text.split_once(" after ") {
            return Ok(fault.parse::<Self>()?.after(On::parse(trigger.trim())?));
        }
        let mut words = Words(text.split_whitespace());
        let name = words.0.next().unwrap_or_default();
        let Some((_, read)) = SPELLINGS.iter().find(|(known, _)| *known == name) else {
            let near = nearest(name, SPELLINGS.iter().map(|(known, _)| *known));
            let advice = near.map_or("docs/mock.md lists them".to_owned(), |near| format!("did you mean `{near}`?"));
            return Err(format!("there is no fault `{name}`; {advice}"));
        };
        let fault = read(&mut words).map_err(|why| format!("in the fault `{name}`, {why}"))?;
        words.0.next().map_or(Ok(fault), |extra| Err(format!("the fault `{name}` takes no `{extra}`")))
    }
}

struct Words<'a>(std::str::SplitWhitespace<'a>);

impl Words<'_> {
    fn count(&mut self) -> Result<usize, String> {
        let count = self.0.next().and_then(|word| word.parse().ok()).filter(|&count| count <= MAX_COUNT);
        count.ok_or_else(|| format!("a number up to {MAX_COUNT} is needed"))
    }

    fn duration(&mut self) -> Result<Duration, String> {
        let duration = self.0.next().and_then(|word| parse_duration(word).ok());
        duration.ok_or_else(|| "a duration such as 400ms is needed".to_owned())
    }

    fn capability(&mut self) -> Result<String, String> {
        let wanted = self.0.next();
        let found = offered().into_iter().find(|name| Some(name.as_str()) == wanted);
        found.ok_or_else(|| "a capability such as `pinch` or `launch_app.locale` is needed".to_owned())
    }

    fn on(&mut self) -> Result<On, String> {
        match (self.0.next(), self.0.next()) {
            (None, _) => Ok(On::ANY),
            (Some("on"), Some(what)) => On::parse(what),
            (Some(_), _) => Err("only `on STEP` or `on ID` may follow".to_owned()),
        }
    }
}

type Reader = fn(&mut Words) -> Result<Fault, String>;

const SPELLINGS: &[(&str, Reader)] = &[
    ("no_windows", |_| Ok(Fault::NoWindows)),
    ("unavailable_reads", |_| Ok(Fault::UnavailableReads)),
    ("hanging_reads", |_| Ok(Fault::HangingReads)),
    ("cut_tree", |words| words.count().map(Fault::CutTree)),
    ("huge_tree", |words| words.count().map(Fault::HugeTree)),
    ("far_node", |_| Ok(Fault::FarNode)),
    ("slow_redraw", |words| words.duration().map(Fault::SlowRedraw)),
    ("pending_work", |words| words.duration().map(Fault::PendingWork)),
    ("spinner", |words| words.duration().map(Fault::Spinner)),
    ("dialog", |_| Ok(Fault::Dialog)),
    ("blank_web_view", |_| Ok(Fault::BlankWebView)),
    ("keep_rows", |_| Ok(Fault::KeepRows)),
    ("clock", |_| Ok(Fault::Clock)),
    ("late_banner", |words| words.duration().map(Fault::LateBanner)),
    ("other_app", |_| Ok(Fault::OtherApp)),
    ("big_screenshots", |_| Ok(Fault::BigScreenshots)),
    ("no_screenshots", |_| Ok(Fault::NoScreenshots)),
    ("distrust_proxy", |_| Ok(Fault::DistrustProxy)),
    ("ignore", |words| words.on().map(Fault::Ignore)),
    ("repeat", |words| words.on().map(Fault::Repeat)),
    ("lose_reply", |words| words.on().map(Fault::LoseReply)),
    ("refuse", |words| Ok(Fault::Refuse(words.count()? as u32, words.on()?))),
    ("slow_action", |words| Ok(Fault::SlowAction(words.duration()?, words.on()?))),
    ("hang_action", |words| words.on().map(Fault::HangAction)),
    ("crash", |words| words.on().map(Fault::Crash)),
    ("slow_keyboard", |words| words.duration().map(Fault::SlowKeyboard)),
    ("drop_keys", |words| words.count().map(Fault::DropKeys)),
    ("prefill", |words| words.count().map(Fault::Prefill)),
    ("withhold", |words| words.capability().map(Fault::Withhold)),
    ("unplugged", |_| Ok(Fault::Unplugged)),
];

const MAX_COUNT: usize = 1_000_000;

/// The value of the newest fault that fits a pattern.
macro_rules! find_fault {
    ($faults:expr, $pattern:pat $(if $guard:expr)? => $value:expr) => {
        $faults.iter().rev().find_map(|fault| match fault {
            $pattern $(if $guard)? => Some($value),
            _ => None,
        })
    };
}

pub(crate) use find_fault;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_reads_as_a_sentence() {
        let slow = Fault::SlowAction(Duration::from_secs(5), "install_app".into());
        assert_eq!("slow_action 5s on install_app".parse(), Ok(slow));
        assert_eq!("refuse 2".parse(), Ok(Fault::Refuse(2, On::ANY)));
        assert_eq!("no_windows after home.about".parse(), Ok(Fault::NoWindows.after("home.about")));
    }

    #[test]
    fn a_fault_that_could_never_happen_is_refused() {
        for (text, why) in [
            ("lose_replies", "did you mean `lose_reply`?"),
            ("ignore on taps", "neither a step"),
            ("slow_redraw 2", "a duration"),
            ("withhold flying", "a capability"),
            ("clock on tap", "takes no `on`"),
        ] {
            assert!(text.parse::<Fault>().unwrap_err().contains(why), "{text}");
        }
    }

    #[test]
    fn the_manual_lists_every_fault() {
        let manual = include_str!("../../../docs/mock.md");
        for (name, _) in SPELLINGS {
            assert!(manual.contains(&format!("`{name}")), "{name}");
        }
    }
}
