//! Touching the device, at most once: the intent is on disk before, and the receipt says what is known after.

use std::time::Duration;

use tapproof_driver::{Primitive, Undelivered};
use tapproof_model::{
    act::{Aim, names_at},
    error::{Code, Error},
    event::{Delivery, Fact, Intent, Purpose},
    geometry::Point,
    ids::Digest,
    selector::{Target, suggest_in},
};
use tokio::time::{Instant, timeout};

use super::{Run, look::Sight};

/// One thing to do to the device, worked out from one look.
pub(super) struct Deed {
    pub purpose: Purpose,
    pub primitive: Primitive,
    /// A verb for the record; the element's name is added to it.
    pub verb: String,
    pub aim: Option<Aim>,
    pub to: Option<Point>,
    /// The element is pressed, not merely used as a place, so `risky_labels` apply to it.
    pub presses: bool,
    /// It was named by a ref, so the record needs a lasting selector for it.
    pub by_ref: bool,
}

/// What was last done, so that the next step does not mistake the old screen for the app's answer.
#[derive(Default)]
pub(super) struct LastTouch {
    pub at: Option<Instant>,
    /// For a tap or key press: the screen that it was made on, and where.
    pub on: Option<(Digest, Option<Point>)>,
    /// Nothing has been waited for since.
    pub is_fresh: bool,
}

impl Deed {
    pub(super) fn new(verb: impl Into<String>, primitive: Primitive) -> Self {
        Self {
            purpose: Purpose::Step,
            primitive,
            verb: verb.into(),
            aim: None,
            to: None,
            presses: false,
            by_ref: false,
        }
    }

    pub(super) fn at(self, aim: Aim, target: &Target, presses: bool) -> Self {
        let by_ref = matches!(target, Target::Element(selector) if selector.has_ref());
        Self { aim: Some(aim), presses, by_ref, ..self }
    }

    /// Something that goes to whatever has the focus, wherever that is or is moving to.
    pub(super) fn on_focus(verb: String, primitive: Primitive, sight: &Sight, focused: Option<usize>) -> Self {
        let aim = |index: usize| Aim {
            element: Some(index),
            point: sight.real.elements[index].bounds.centre(),
            area: sight.real.size.rect(),
        };
        Self { aim: focused.map(aim), ..Self::new(verb, primitive) }
    }

    pub(super) fn tap(sight: &Sight, aim: Aim, target: &Target, times: u32, hold: Option<Duration>) -> Self {
        let element = aim.element.filter(|_| matches!(target, Target::Element(_)));
        // A driver knows nothing of what was found in pixels.
        let element = element.map(|index| &sight.real.elements[index]).filter(|element| !element.is_from_pixels());
        let key = element.and_then(|element| element.key.clone());
        Self::new("tap", Primitive::Tap { point: aim.point, times, hold, key }).at(aim, target, true)
    }
}

impl Run<'_> {
    /// The one place where the device is touched. The inner error means that provably nothing was sent.
    pub(super) async fn perform(&mut self, deed: &Deed, from: Option<&Sight>) -> Result<Result<String, Error>, Error> {
        let element = deed.aim.and_then(|aim| aim.element).zip(from);
        if let Some((index, sight)) = element.filter(|_| deed.presses) {
            let is_risky = self.guard.check_names(names_at(&sight.tree(), index))?;
            if is_risky {
                self.limitation(&format!(
                    "{} has a risky label, and was acted on with the operator's approval",
                    sight.tree().describe(index)
                ));
            }
        }
        let name = element.map(|(index, sight)| format!(" {}", sight.tree().describe(index))).unwrap_or_default();
        let action = self.masker.scrub(&format!("{}{name}", deed.verb));
        let selector =
            element.filter(|_| deed.by_ref).map(|(index, sight)| Box::new(suggest_in(&sight.masked_tree(), index)));
        let (purpose, point) = (deed.purpose, deed.aim.map(|aim| aim.point));

        self.halt.check()?;
        // The pages of a search are of no interest to anyone, unless they are a scan's, which keeps its own.
        if purpose != Purpose::Search {
            self.keep()?;
        }
        let element = element.map(|(index, _)| index).filter(|_| purpose != Purpose::Search);
        self.record(Fact::Intent(Intent { purpose, action: action.clone(), element, point, to: deed.to, selector }));
        // Sync first: after a crash, an intent with no receipt is the only sign that the tap may have landed.
        let outcome = match self.spool.sync(false).await.and_then(|()| self.halt.check()) {
            Ok(()) => self.deliver(&deed.primitive).await,
            Err(error) => Err(Undelivered::NotSent(Error { retryable: false, ..error })),
        };
        let delivery = match outcome {
            Ok(()) => Delivery::Sent,
            Err(Undelivered::NotSent(_)) => Delivery::NotSent,
            Err(Undelivered::Unknown(_)) => Delivery::Unknown,
        };
        self.record(Fact::Receipt { delivery });
        if delivery != Delivery::NotSent && purpose == Purpose::Step && std::mem::take(&mut self.input_is_due) {
            self.eye.note_input();
        }
        if delivery == Delivery::Sent && matches!(&deed.primitive, Primitive::Launch { options, .. } if !options.resume)
        {
            self.eye.note_restart();
        }
        self.sight = None;
        match outcome {
            Ok(()) => {
                let awaits_answer = matches!(
                    deed.primitive,
                    Primitive::Tap { .. }
                        | Primitive::Click { .. }
                        | Primitive::Hover { .. }
                        | Primitive::Wheel { .. }
                        | Primitive::Press { .. }
                        | Primitive::Chord { .. }
                        | Primitive::AnswerPrompt { .. }
                );
                let on = from.filter(|_| awaits_answer).map(|sight| (sight.look.digest.clone(), point));
                self.last_touch = LastTouch { at: Some(Instant::now()), on, is_fresh: true };
                Ok(Ok(action))
            }
            Err(Undelivered::NotSent(refusal)) => Ok(Err(refusal)),
            Err(Undelivered::Unknown(error)) => {
                self.unknown = true;
                let is_halt = matches!(error.code, Code::Cancelled | Code::Timeout);
                let code =
                    if is_halt || error.code == Code::DeviceUnavailable { error.code } else { Code::OutcomeUnknown };
                let message = if is_halt {
                    error.message
                } else {
                    format!("`{action}` may or may not have happened, and is not repeated: {error}")
                };
                Err(Error { code, message, retryable: false, ..error })
            }
        }
    }

    /// A halt gives the action a moment to finish, so that a cancel need not leave its outcome unknown.
    async fn deliver(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        if let Some(traffic) = &mut self.traffic {
            traffic.note_touch(primitive);
        }
        let limit = match primitive {
            Primitive::Install { .. } => super::LONGEST_BUDGET,
            _ => self.node.lab.settings.action_timeout,
        };
        let silent = |_| {
            Err(Undelivered::Unknown(Error::new(
                Code::OutcomeUnknown,
                format!("the device did not answer within {limit:?}"),
            )))
        };
        let mut performing = std::pin::pin!(timeout(limit, self.driver.perform(primitive)));
        match self.halt.unless(&mut performing).await {
            Ok(outcome) => outcome.unwrap_or_else(silent),
            Err(halt) => {
                timeout(LAST_MOMENT, performing).await.map_err(|_| Undelivered::Unknown(halt))?.unwrap_or_else(silent)
            }
        }
    }
}

const LAST_MOMENT: Duration = Duration::from_secs(2);
