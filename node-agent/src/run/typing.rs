//! `input_text`: focus the field, clear it, type, and read the text back.

use std::time::Duration;

use tapproof_driver::Primitive;
use tapproof_plan::{
    password,
    secret::Secrets,
    template::{self, Piece},
    totp,
};
use tapproof_protocol::event::Fact;
use tapproof_screen::{
    Element, Read, Role,
    act::{
        Use,
        read_back::{ReadBack, focused_field, read_again, read_back, same_field, touched_fields},
        unread,
    },
    doubt::{Doubt, DoubtKind},
    selector::{Selector, Target},
    text::quote,
};
use tapproof_types::error::{Code, Error};
use tokio::time::Instant;

use super::{
    Ended, Run,
    act::{Failure, Obstacle, aim},
    read::LiveScreen,
    steps::{focused_control, forgive},
    touch::Touch,
    unfilled,
};

impl Run<'_> {
    /// `template` is the text as the plan has it, secrets unfilled.
    pub(super) async fn input_text(
        &mut self,
        template: &str,
        target: Option<&Target>,
        (clear, verify): (bool, bool),
        optional: bool,
    ) -> Result<Ended, Error> {
        match self.set_instead(template, target).await {
            Ok(None) => {}
            set => return forgive(optional, set.map(Option::unwrap_or_default)),
        }
        let field = match self.focus(target, verify && !self.step.is_of_flow).await {
            Ok(field) => field,
            Err(failure) => return forgive(optional, Err(failure)),
        };
        let locate = |live: &LiveScreen| {
            field.as_ref().and_then(|field| same_field(field, &live.real)).or_else(|| focused_field(&live.real))
        };
        if clear {
            self.clear(&locate).await?;
        }
        let shown: String = self.task.history.fill(&template.to_owned()).map_err(unfilled)?;
        if shown.is_empty() {
            return Ok(Ended::Done("typed nothing".to_owned()));
        }
        // Maestro types into nothing without a word.
        if self.step.is_of_flow
            && self.task.history.shows_requests()
            && !self.current().await?.real.elements.iter().any(|own| own.focused)
        {
            self.doubt(Doubt::new(DoubtKind::WeakPass, "nothing had the focus, so nothing was typed"));
            return Ok(Ended::Done("typed nothing".to_owned()));
        }
        let (text, secret) = self.real_text(template)?;
        if secret.is_some() {
            self.driver.check_secret(&text)?;
        }
        let plan = |live: &LiveScreen| {
            keeps_focus(live, locate(live))?;
            let is_password = locate(live).is_some_and(|at| live.real.elements[at].role == Role::SecureTextField);
            let words = if is_password && secret.is_none() { password::MARKER.to_owned() } else { quote(&shown) };
            let verb = format!("type {words}{}", if locate(live).is_some() { " into" } else { "" });
            let control = focused_control(live).filter(|_| locate(live).is_none() && text.contains([' ', '\n', '\r']));
            let typing = Touch::on_focus(verb, Primitive::Type { text: text.clone() }, live, locate(live).or(control));
            Ok(Some(Touch { presses: control.is_some(), ..typing }))
        };
        // The masker must know where a secret goes before the first read that shows it, even if typing breaks off.
        let (_, ready) = self.await_seen(|_| Ok(())).await?;
        self.screen.typing = secret.clone().map(|name| (ready.real.clone(), locate(&ready), name));
        if let Some(front) = ready.real.app.as_ref().filter(|_| secret.is_some()) {
            self.masker.learn_app(&front.app_id);
        }
        if secret.is_some() && locate(&ready).is_none() {
            self.eye.note_unplaced_secret();
        }
        if let Some(field) =
            locate(&ready).map(|index| &ready.real.elements[index]).filter(|field| field.value.as_deref() == Some(""))
        {
            self.masker.forget_fields(|known| {
                same_field(known, &ready.real).is_some_and(|index| ready.real.elements[index] == *field)
            });
        }
        let (done, before) = self.act(plan).await?;
        self.step.is_ending = true;
        self.read_back(&text, (&before, locate(&before)), verify, secret.is_some()).await?;
        self.screen.typing = None;
        Ok(Ended::Done(done))
    }

    /// A date or time field takes no text, and is set as by `select`. `None` for any other target.
    async fn set_instead(&mut self, template: &str, target: Option<&Target>) -> Result<Option<String>, Failure> {
        let can_set = self.require(["select".to_owned()]).is_ok() && self.task.history.shows_requests();
        let is_plain = can_set && !template.is_empty() && Secrets::named_in(&template).is_empty();
        let picker = |live: &LiveScreen| {
            let (tree, focused) = (live.tree(), || live.real.elements.iter().rposition(|element| element.focused));
            let named = target.map_or(Ok(focused()), |target| aim(live, target, Use::Type).map(|aim| aim.element))?;
            // One that the page draws itself has text, and may take keys.
            let is_native = |&index: &usize| {
                tree.get(index).role == Role::Picker
                    && tree.get(index).value.is_some()
                    && tree.content(index).is_empty()
            };
            Ok(named.map(|index| tree.unit(index)).filter(is_native))
        };
        let Some(index) = (if is_plain { self.await_seen(picker).await? } else { return Ok(None) }).0 else {
            return Ok(None);
        };
        let by_place = Selector { nth: Some(index), ..Selector::default() };
        let (selector, text) =
            (target.and_then(Target::selector).unwrap_or(&by_place), self.filled(&template.to_owned())?);
        Box::pin(self.select(selector, &text)).await.map(Some)
    }

    /// Focuses the field and returns it, or `None` if the tree shows no field to type into.
    async fn focus(&mut self, target: Option<&Target>, needs_field: bool) -> Result<Option<Element>, Failure> {
        let (mut wanted, mut earlier) = (None, None);
        if let Some(target) = target {
            let plan = |live: &LiveScreen| {
                let aim = aim(live, target, Use::Type)?;
                let has_focus = aim.element.is_some()
                    && aim.element.map(|index| live.tree().unit(index)) == focused_field(&live.real);
                // A ref needs the tap all the same, for the selector that its record carries.
                Ok(Some(Touch::tap(live, aim, target, 1, None)).filter(|tap| !has_focus || tap.by_ref))
            };
            let (_, from) = self.act(plan).await?;
            let unit =
                aim(&from, target, Use::Type).ok().and_then(|aim| aim.element).map(|index| from.tree().unit(index));
            wanted = unit.map(|index| from.real.elements[index].clone()).filter(|element| element.role.is_field());
            earlier = focused_field(&from.real)
                .filter(|&index| Some(index) != unit)
                .map(|index| from.real.elements[index].clone());
        }
        let blind_from = Instant::now() + FOCUS_WAIT.min(self.step.timeout);
        let never_tells = tapproof_driver::hides_focus(self.driver);
        let find = |live: &LiveScreen| {
            let screen = &live.real;
            let locate = |field: &Option<Element>| same_field(field.as_ref()?, screen);
            match focused_field(screen) {
                // A tap may open another field, as a search bar's does; but not leave the focus where it was.
                Some(index) if Some(index) == locate(&wanted) || Some(index) != locate(&earlier) => {
                    Ok(Some(screen.elements[index].clone()))
                }
                // Some platforms never say which field has the focus.
                None if (screen.keyboard.is_some() || never_tells && screen.read == Read::Available)
                    && live.requested >= blind_from =>
                {
                    Ok(wanted.clone())
                }
                None if wanted.is_none() && !needs_field && live.requested >= blind_from => Ok(None),
                _ if screen.read != Read::Available => Err(Obstacle::Other(unread(screen))),
                _ if wanted.is_some() => Err(Obstacle::Other(Error::new(
                    Code::ElementNotReady,
                    "the field did not take the focus, so nothing was typed",
                ))),
                _ => Err(Obstacle::Other(
                    Error::new(Code::ElementNotFound, "no text field has the focus, so nothing was typed").hint(
                        "name the field as `target`; or set `read_back: false` to type where the tree shows no field",
                    ),
                )),
            }
        };
        Ok(self.await_seen(find).await?.0)
    }

    pub(super) async fn clear(&mut self, locate: &impl Fn(&LiveScreen) -> Option<usize>) -> Result<(), Error> {
        // A field that nobody sees only takes the keys for an editor, and holds none of its text.
        let content = |live: &LiveScreen| {
            let (tree, index) = (live.tree(), locate(live)?);
            let field = tree.get(index);
            field.value.clone().filter(|value| !value.is_empty() || tree.is_visible(index))
        };
        let plan = |live: &LiveScreen| {
            keeps_focus(live, locate(live))?;
            let length = content(live).map_or(UNKNOWN_LENGTH, |content| content.chars().count());
            Ok((length > 0)
                .then(|| Touch::on_focus("clear".to_owned(), Primitive::Clear { length }, live, locate(live))))
        };
        self.act(plan).await?;
        let is_cleared = |live: &LiveScreen| match content(live) {
            Some(rest) if !is_blank(&rest) => {
                let message = format!("the field still holds {} characters after it was cleared", rest.chars().count());
                Err(Obstacle::Other(Error::new(Code::InputLost, message)))
            }
            _ => Ok(()),
        };
        Ok(self.await_seen(is_cleared).await.map(drop)?)
    }

    /// The text to type, and the name of the first secret in it. A one-time code is made here, at the last moment.
    fn real_text(&mut self, template: &str) -> Result<(String, Option<String>), Error> {
        let (mut text, mut secret) = (String::new(), None);
        for piece in template::pieces(template).map_err(unfilled)? {
            let name = match piece {
                Piece::Text(part) => {
                    text += part;
                    continue;
                }
                Piece::Name(name) => name,
            };
            let unset = || unfilled(template::TemplateError::Unset(name.to_owned()));
            let Some((kind @ ("secret" | "totp"), key)) = name.split_once('.') else {
                let (value, first) = self.reveal(&self.cursor.values().text(name).ok_or_else(unset)?);
                text += &value;
                secret = secret.or(first);
                continue;
            };
            let mut value = self.segment.secrets.get(key).ok_or_else(unset)?.to_owned();
            if kind == "totp" {
                let unfit = |why| {
                    Error::new(
                        Code::InvalidRequest,
                        format!("no one-time code can be made from the secret {key}: {why}"),
                    )
                };
                value = totp::code(&value, jiff::Timestamp::now().as_second().unsigned_abs()).map_err(unfit)?;
                self.masker.learn_code(name, &value);
            }
            text += &value;
            secret.get_or_insert_with(|| name.to_owned());
        }
        Ok((text, secret))
    }

    async fn read_back(
        &mut self,
        text: &str,
        (before, field): (&LiveScreen, Option<usize>),
        verify: bool,
        is_secret: bool,
    ) -> Result<(), Error> {
        let deadline = Instant::now() + self.step.timeout.min(READ_BACK_WAIT);
        let read = |after: &LiveScreen| match field {
            None => ReadBack::Unreadable("the tree shows no field"),
            Some(_) if matches!(after.real.read, Read::Unavailable | Read::Timeout) => {
                ReadBack::Unreadable("the screen could not be read")
            }
            Some(field) => read_back(text, &before.real, field, &after.real),
        };
        let (mut outcome, mut after) = loop {
            let after = self.read_screen().await?;
            let outcome = read(&after);
            let may_yet_come = field.is_some() && matches!(outcome, ReadBack::Differs(_) | ReadBack::Unreadable(_));
            if !verify || after.requested >= deadline || !may_yet_come || after.real.is_asleep() {
                break (outcome, after);
            }
            self.await_change(deadline).await?;
        };
        // A field may be rewritten or emptied a moment after the last key, and the text shown a moment after that.
        let settled = Instant::now() + REWRITE_WAIT;
        if let Some(field) = field.filter(|_| verify && outcome == ReadBack::Arrived) {
            while !after.real.pending.is_empty() && after.requested < settled {
                self.await_change(settled).await?;
                after = self.read_screen().await?;
                outcome = read_again(text, &before.real, field, &after.real);
                if matches!(outcome, ReadBack::Differs(_)) {
                    break;
                }
            }
        }
        self.keep()?;
        let fields = touched_fields(&before.real, field, &after.real);
        let is_masked = is_secret || fields.iter().any(|&index| after.read.screen.elements[index].masked);
        self.record(Fact::Typed { fields });
        match outcome {
            _ if !verify => self.limitation("typed text was not read back: the step has `read_back: false`"),
            ReadBack::Arrived => {}
            ReadBack::Taken => {
                self.limitation("typed text was not read back: the app took it, and the field was gone or empty")
            }
            ReadBack::Unreadable(why) if self.step.is_of_flow => {
                self.limitation(&format!("typed text could not be read back: {why}"));
            }
            ReadBack::Differs(_) if self.step.is_of_flow => {
                self.doubt(Doubt::new(DoubtKind::WeakPass, "the field lost some of what was typed, or added to it"));
            }
            ReadBack::Unreadable(why) => {
                self.doubt(Doubt::new(DoubtKind::UncheckedValue, format!("typed text could not be read back: {why}")));
            }
            ReadBack::Differs(held) => {
                let seen = if is_masked { String::new() } else { format!(": it holds {held}") };
                return Err(Error::new(
                    Code::InputLost,
                    format!("the field lost some of what was typed, or added to it{seen}"),
                )
                .hint("if the field is meant to drop, add or change characters, set `read_back: false`"));
            }
        }
        Ok(())
    }
}

/// Keys go to the focus, so a field that took it meanwhile, as a late autofocus does, would get what was not for it.
fn keeps_focus(live: &LiveScreen, field: Option<usize>) -> Result<(), Obstacle> {
    let Some(other) = focused_field(&live.real).filter(|&focused| Some(focused) != field) else { return Ok(()) };
    let message = format!("{} took the focus away, so nothing was typed", live.tree().describe(other));
    Err(Obstacle::Other(Error::new(Code::ElementNotReady, message)))
}

/// Empty but for what a field keeps there itself: a mask's punctuation or `MM/DD/YYYY`, a zero, a dialling code.
fn is_blank(content: &str) -> bool {
    let kept = || content.chars().filter(|c| c.is_alphanumeric() || *c == '•');
    let is_date_mask = content.contains(['/', '.', '-']) && kept().all(|c| "dmyDMY".contains(c));
    is_date_mask || kept().all(|c| c == '0') || (content.starts_with('+') && kept().count() <= 3)
}

const FOCUS_WAIT: Duration = Duration::from_millis(300);
const REWRITE_WAIT: Duration = Duration::from_millis(300);
const READ_BACK_WAIT: Duration = Duration::from_secs(3);
/// How much to delete from a field that does not show its content.
const UNKNOWN_LENGTH: usize = 256;
