//! `input_text`: focus the field, clear it, type, and read the text back.

use std::time::Duration;

use tapproof_driver::Primitive;
use tapproof_model::{
    act::{
        Use,
        read_back::{ReadBack, focused_field, read_again, read_back, same_field, touched_fields},
        unread,
    },
    doubt::{Doubt, DoubtKind},
    error::{Code, Error},
    event::Fact,
    password,
    screen::{Element, Read, Role},
    selector::Target,
    template::{self, Piece},
    text::quote,
    totp,
};
use tokio::time::Instant;

use super::{
    Ended, Run,
    act::{Failure, Obstacle, aim},
    look::Sight,
    steps::{focused_control, forgive},
    touch::Deed,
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
        let field = match self.focus(target, verify).await {
            Ok(field) => field,
            Err(failure) => return forgive(optional, Err(failure)),
        };
        let locate = |sight: &Sight| {
            field.as_ref().and_then(|field| same_field(field, &sight.real)).or_else(|| focused_field(&sight.real))
        };
        if clear {
            self.clear(&locate).await?;
        }
        let shown: String = self.witness.fill(&template.to_owned()).map_err(unfilled)?;
        if shown.is_empty() {
            return Ok(Ended::Done("typed nothing".to_owned()));
        }
        let (text, secret) = self.real_text(template)?;
        if secret.is_some() {
            self.driver.check_secret(&text)?;
        }
        let plan = |sight: &Sight| {
            keeps_focus(sight, locate(sight))?;
            let is_password = locate(sight).is_some_and(|at| sight.real.elements[at].role == Role::SecureTextField);
            let words = if is_password && secret.is_none() { password::MARKER.to_owned() } else { quote(&shown) };
            let verb = format!("type {words}{}", if locate(sight).is_some() { " into" } else { "" });
            let control =
                focused_control(sight).filter(|_| locate(sight).is_none() && text.contains([' ', '\n', '\r']));
            let typing = Deed::on_focus(verb, Primitive::Type { text: text.clone() }, sight, locate(sight).or(control));
            Ok(Some(Deed { presses: control.is_some(), ..typing }))
        };
        // The masker must know where a secret goes before the first look at it, even if typing breaks off.
        let (_, ready) = self.await_seen(|_| Ok(())).await?;
        self.typing = secret.clone().map(|name| (ready.real.clone(), locate(&ready), name));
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
        self.read_back(&text, (&before, locate(&before)), verify, secret.is_some()).await?;
        self.typing = None;
        Ok(Ended::Done(done))
    }

    /// Gets the focus into the field, and returns it; nothing where the tree shows no field to type into.
    async fn focus(&mut self, target: Option<&Target>, needs_field: bool) -> Result<Option<Element>, Failure> {
        let (mut wanted, mut earlier) = (None, None);
        if let Some(target) = target {
            let plan = |sight: &Sight| {
                let aim = aim(sight, target, Use::Type)?;
                let has_focus = aim.element.is_some()
                    && aim.element.map(|index| sight.tree().unit(index)) == focused_field(&sight.real);
                // A ref needs the tap all the same, for the selector that its record carries.
                Ok(Some(Deed::tap(sight, aim, target, 1, None)).filter(|tap| !has_focus || tap.by_ref))
            };
            let (_, from) = self.act(plan).await?;
            let unit =
                aim(&from, target, Use::Type).ok().and_then(|aim| aim.element).map(|index| from.tree().unit(index));
            wanted = unit.map(|index| from.real.elements[index].clone()).filter(|element| element.role.is_field());
            earlier = focused_field(&from.real)
                .filter(|&index| Some(index) != unit)
                .map(|index| from.real.elements[index].clone());
        }
        let blind_from = Instant::now() + FOCUS_WAIT.min(self.patience);
        let never_tells = tapproof_driver::hides_focus(self.driver);
        let find = |sight: &Sight| {
            let screen = &sight.real;
            let locate = |field: &Option<Element>| same_field(field.as_ref()?, screen);
            match focused_field(screen) {
                // A tap may open another field, as a search bar's does; but not leave the focus where it was.
                Some(index) if Some(index) == locate(&wanted) || Some(index) != locate(&earlier) => {
                    Ok(Some(screen.elements[index].clone()))
                }
                // Some platforms never say which field has the focus.
                None if (screen.keyboard.is_some() || never_tells && screen.read == Read::Available)
                    && sight.requested >= blind_from =>
                {
                    Ok(wanted.clone())
                }
                None if wanted.is_none() && !needs_field && sight.requested >= blind_from => Ok(None),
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

    async fn clear(&mut self, locate: &impl Fn(&Sight) -> Option<usize>) -> Result<(), Error> {
        let content = |sight: &Sight| sight.real.elements[locate(sight)?].value.clone();
        let plan = |sight: &Sight| {
            keeps_focus(sight, locate(sight))?;
            let length = content(sight).map_or(UNKNOWN_LENGTH, |content| content.chars().count());
            Ok((length > 0)
                .then(|| Deed::on_focus("clear".to_owned(), Primitive::Clear { length }, sight, locate(sight))))
        };
        self.act(plan).await?;
        let is_cleared = |sight: &Sight| match content(sight) {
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
                text += self.witness.captured.get(name).ok_or_else(unset)?;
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
        (before, field): (&Sight, Option<usize>),
        verify: bool,
        is_secret: bool,
    ) -> Result<(), Error> {
        let deadline = Instant::now() + self.patience.min(READ_BACK_WAIT);
        let read = |after: &Sight| match field {
            None => ReadBack::Unreadable("the tree shows no field"),
            Some(_) if matches!(after.real.read, Read::Unavailable | Read::Timeout) => {
                ReadBack::Unreadable("the screen could not be read")
            }
            Some(field) => read_back(text, &before.real, field, &after.real),
        };
        let (mut outcome, mut after) = loop {
            let after = self.look().await?;
            let outcome = read(&after);
            let may_yet_come = field.is_some() && matches!(outcome, ReadBack::Differs(_) | ReadBack::Unreadable(_));
            if !verify || after.requested >= deadline || !may_yet_come {
                break (outcome, after);
            }
            self.await_change(deadline).await?;
        };
        // A field may be rewritten or emptied a moment after the last key, and the text shown a moment after that.
        let settled = Instant::now() + REWRITE_WAIT;
        if let Some(field) = field.filter(|_| verify && outcome == ReadBack::Arrived) {
            while !after.real.pending.is_empty() && after.requested < settled {
                self.await_change(settled).await?;
                after = self.look().await?;
                outcome = read_again(text, &before.real, field, &after.real);
                if matches!(outcome, ReadBack::Differs(_)) {
                    break;
                }
            }
        }
        self.keep()?;
        let fields = touched_fields(&before.real, field, &after.real);
        let is_masked = is_secret || fields.iter().any(|&index| after.look.screen.elements[index].masked);
        self.record(Fact::Typed { fields });
        match outcome {
            _ if !verify => self.limitation("typed text was not read back: the step has `read_back: false`"),
            ReadBack::Arrived => {}
            ReadBack::Taken => {
                self.limitation("typed text was not read back: the app took it, and the field was gone or empty")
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
fn keeps_focus(sight: &Sight, field: Option<usize>) -> Result<(), Obstacle> {
    let Some(other) = focused_field(&sight.real).filter(|&focused| Some(focused) != field) else { return Ok(()) };
    let message = format!("{} took the focus away, so nothing was typed", sight.tree().describe(other));
    Err(Obstacle::Other(Error::new(Code::ElementNotReady, message)))
}

/// Empty but for what a field keeps there itself: a mask's punctuation, a zero, a dialling code.
fn is_blank(content: &str) -> bool {
    let kept = || content.chars().filter(|c| c.is_alphanumeric() || *c == '•');
    kept().all(|c| c == '0') || (content.starts_with('+') && kept().count() <= 3)
}

const FOCUS_WAIT: Duration = Duration::from_millis(300);
const REWRITE_WAIT: Duration = Duration::from_millis(300);
const READ_BACK_WAIT: Duration = Duration::from_secs(3);
/// How much to delete from a field that does not show its content.
const UNKNOWN_LENGTH: usize = 256;
