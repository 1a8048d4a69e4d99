//! Touching the device, at most once: the intent is on disk before, and the receipt says what is known after.

use std::time::Duration;

use tapproof_driver::{Control, Primitive, Undelivered};
use tapproof_protocol::event::{Delivery, Fact, Intent, Purpose};
use tapproof_screen::{
    act::{Aim, names_at},
    selector::{Selector, Target, suggest_in},
};
use tapproof_types::{
    error::{Code, Error},
    geometry::Point,
    ids::Digest,
};
use tokio::time::{Instant, timeout};

use super::{Run, read::LiveScreen};

/// One thing to do to the device, worked out from one read.
pub(super) struct Touch {
    pub purpose: Purpose,
    pub primitive: Primitive,
    /// A verb for the record; the element's name is added to it.
    pub verb: String,
    pub aim: Option<Aim>,
    pub to: Option<Point>,
    /// The element is pressed, not merely used as a place, so `risky_labels` apply to it.
    pub presses: bool,
    /// Whether the target was named by a ref, so that the record needs a lasting selector for it.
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

impl Touch {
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
        let by_ref = target.selector().is_some_and(Selector::has_ref);
        Self { aim: Some(aim), presses, by_ref, ..self }
    }

    /// Something that goes to whatever has the focus, wherever that is or is moving to.
    pub(super) fn on_focus(verb: String, primitive: Primitive, live: &LiveScreen, focused: Option<usize>) -> Self {
        let aim = |index: usize| Aim {
            element: Some(index),
            point: live.real.elements[index].bounds.centre(),
            area: live.real.size.rect(),
        };
        Self { aim: focused.map(aim), ..Self::new(verb, primitive) }
    }

    pub(super) fn tap(live: &LiveScreen, aim: Aim, target: &Target, times: u32, hold: Option<Duration>) -> Self {
        let element = aim.element.filter(|_| matches!(target, Target::Element(_)));
        // A driver knows nothing of what was found in pixels.
        let element = element.map(|index| &live.real.elements[index]).filter(|element| !element.is_from_pixels());
        let key = element.and_then(|element| element.key.clone());
        Self::new("tap", Primitive::Tap { point: aim.point, times, hold, key }).at(aim, target, true)
    }
}

impl Run<'_> {
    /// The one place where the device is touched. The inner error means that provably nothing was sent.
    pub(super) async fn perform(
        &mut self,
        touch: &Touch,
        from: Option<&LiveScreen>,
    ) -> Result<Result<String, Error>, Error> {
        let element = touch.aim.and_then(|aim| aim.element).zip(from);
        let mut side_effect = self.step.is_side_effect && touch.purpose == Purpose::Step;
        if let Some((index, live)) = element.filter(|_| touch.presses) {
            let is_risky = self.guard.check_names(names_at(&live.tree(), index))?;
            side_effect |= is_risky;
            self.step.is_side_effect |= is_risky && self.step.is_of_flow;
            if is_risky {
                self.limitation(&format!(
                    "{} has a risky label, and was acted on with the operator's approval",
                    live.tree().describe(index)
                ));
            }
        }
        let name = element.map(|(index, live)| format!(" {}", live.tree().describe(index))).unwrap_or_default();
        let action = self.masker.scrub(&format!("{}{name}", touch.verb));
        let selector =
            element.filter(|_| touch.by_ref).map(|(index, live)| Box::new(suggest_in(&live.masked_tree(), index)));
        let (purpose, point) = (touch.purpose, touch.aim.map(|aim| aim.point));

        self.stop_signal.check()?;
        // The pages of a search are of no interest to anyone, unless they are a scan's, which keeps its own.
        if purpose != Purpose::Search {
            self.keep()?;
        }
        let element = element.map(|(index, _)| index).filter(|_| purpose != Purpose::Search);
        self.record(Fact::Intent(Intent {
            purpose,
            action: action.clone(),
            element,
            point,
            to: touch.to,
            selector,
            side_effect,
        }));
        // Sync first: after a crash, an intent with no receipt is the only sign that the tap may have landed.
        let outcome = match self.spool.sync(false).await.and_then(|()| self.stop_signal.check()) {
            Ok(()) => self.deliver(&touch.primitive).await,
            Err(error) => Err(Undelivered::NotSent(Error { retryable: false, ..error })),
        };
        let delivery = match outcome {
            Ok(()) => Delivery::Sent,
            Err(Undelivered::NotSent(_)) => Delivery::NotSent,
            Err(Undelivered::Unknown(_)) => Delivery::Unknown,
        };
        self.record(Fact::Receipt { delivery });
        if delivery != Delivery::NotSent && purpose == Purpose::Step && std::mem::take(&mut self.step.input_is_due) {
            self.eye.note_input();
        }
        if delivery == Delivery::Sent
            && matches!(&touch.primitive, Primitive::Launch { options, .. } if !options.resume)
        {
            self.eye.note_restart();
        }
        self.screen.live = None;
        match outcome {
            Ok(()) => {
                let awaits_answer = matches!(
                    touch.primitive,
                    Primitive::Tap { .. }
                        | Primitive::Click { .. }
                        | Primitive::Hover { .. }
                        | Primitive::Wheel { .. }
                        | Primitive::Press { .. }
                        | Primitive::Chord { .. }
                        | Primitive::AnswerPrompt { .. }
                        | Primitive::ChooseFiles { .. }
                        | Primitive::Control(Control::Biometric { .. } | Control::Push { .. })
                );
                let on = from.filter(|_| awaits_answer).map(|live| (live.read.digest.clone(), point));
                self.screen.last_touch = LastTouch { at: Some(Instant::now()), on, is_fresh: true };
                Ok(Ok(action))
            }
            Err(Undelivered::NotSent(refusal)) => Ok(Err(refusal)),
            Err(Undelivered::Unknown(error)) => {
                self.step.is_unknown = true;
                let was_stopped = matches!(error.code, Code::Cancelled | Code::Timeout);
                let code = if was_stopped || error.code == Code::DeviceUnavailable {
                    error.code
                } else {
                    Code::OutcomeUnknown
                };
                let message = if was_stopped {
                    error.message
                } else {
                    format!("`{action}` may or may not have happened, and is not repeated: {error}")
                };
                Err(Error { code, message, retryable: false, ..error })
            }
        }
    }

    /// A stop gives the action a moment to finish, so that a cancel need not leave its outcome unknown.
    async fn deliver(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        if let Some(traffic) = &mut self.task.traffic {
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
        match self.stop_signal.unless(&mut performing).await {
            Ok(outcome) => outcome.unwrap_or_else(silent),
            Err(stop_signal) => timeout(LAST_MOMENT, performing)
                .await
                .map_err(|_| Undelivered::Unknown(stop_signal))?
                .unwrap_or_else(silent),
        }
    }
}

const LAST_MOMENT: Duration = Duration::from_secs(2);
