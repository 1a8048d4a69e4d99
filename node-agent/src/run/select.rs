//! `select`: setting a control directly or as a person would, and reading the choice back.

use std::{collections::HashSet, time::Duration};

use tapproof_driver::Primitive;
use tapproof_screen::{
    Element, Read, Role, Screen, Tree, Visibility,
    act::{
        Aim, Miss, Use, capture,
        exact::holds_choice,
        read_back::{focused_field, shows},
        unread,
    },
    doubt::{Doubt, DoubtKind},
    selector::{Selector, Target},
    text::{fold, fold_case, quote},
};
use tapproof_types::error::{Code, Error};
use tokio::time::Instant;

use super::{
    Run,
    act::{Failure, Obstacle, aim},
    read::LiveScreen,
    touch::Touch,
};

impl Run<'_> {
    pub(super) async fn select(&mut self, selector: &Selector, value: &str) -> Result<String, Failure> {
        let target = Target::from(selector.clone());
        let find = |live: &LiveScreen| {
            let aim = aim(live, &target, Use::Choose)?;
            let (tree, named) = (live.tree(), aim.element.unwrap_or_default());
            let control = control_of(&tree, named);
            let area = live.real.clipped_bounds(control);
            // A label may only give the focus, so the touch goes to the control if that takes it.
            let is_reached = tree.get(control).visibility == Visibility::Visible && !tree.get(control).shielded;
            Ok(if control == named || (control == tree.unit(named) && !is_reached) {
                (control, aim)
            } else {
                (control, Aim { element: Some(control), point: tree.get(control).touch.unwrap_or(area.centre()), area })
            })
        };
        let set = |live: &LiveScreen| {
            let (control, aim) = find(live)?;
            Ok(Some(setting(live, control, value).at(aim, &target, true)))
        };
        self.guard.check_names([value])?;
        let ((control, _), before) = self.await_seen(find).await?;
        let (control, shown) = (before.real.elements[control].clone(), capture::shown(&before.tree(), control));
        let (done, open) = match self.act(set).await {
            Err(failure) if failure.error.code == Code::UnsupportedAction && control.role != Role::Slider => {
                if shown == fold(value) {
                    return Ok(format!("{} was already selected", quote(value)));
                }
                if matches!(control.role, Role::Checkbox | Role::Radio | Role::Switch | Role::Tab) {
                    let error =
                        Error::new(Code::ActionFailed, format!("{selector} is a {}, not a picker", control.role));
                    return Err(error.hint("tap the choice itself").into());
                }
                let (_, closed) = self.act(|live| Ok(Some(Touch::tap(live, find(live)?.1, &target, 1, None)))).await?;
                // The picker has been opened, so from here on an absence is no longer the optional target's.
                let (done, open) = self.choose_offered(value, &control, &closed).await?;
                self.confirm(value, &closed, &open).await?;
                (done, Some(open))
            }
            set => (set?.0, None),
        };

        let known = texts(&before.real);
        let offers = open.iter().flat_map(|open| texts(&open.real));
        let others: Vec<&str> = offers.filter(|text| *text == shown || !known.contains(text)).collect();
        let names = [&control.label, &control.hint, &control.caption].into_iter().flatten();
        let earlier = names.fold(shown.clone(), |all, name| format!("{all}\n{name}"));
        let gone_from = self.touched_at() + REDRAW_WAIT.min(self.step.timeout);
        // Yields why the choice cannot be checked, if it cannot.
        let has_taken = |live: &LiveScreen| {
            let tree = live.tree();
            let is_heir = |&index: &usize| tree.get(index).role == control.role;
            let heir = || find(live).ok().map(|(index, _)| index).filter(is_heir);
            // One that says nothing, before or after, is as good as gone.
            let tells = |&index: &usize| {
                !shown.is_empty() || tree.get(index).value.is_some() || !capture::shown(&tree, index).is_empty()
            };
            let Some(index) = same_control(&control, &tree).or_else(heir).filter(tells) else {
                return match live.real.read {
                    Read::Unavailable | Read::Timeout => Err(Obstacle::Other(unread(&live.real))),
                    _ if live.requested < gone_from => {
                        Err(Obstacle::Other(Error::new(Code::ElementNotReady, "the control has gone")))
                    }
                    _ if shows(&live.real, value) && !shows(&before.real, value) => Ok(None),
                    _ => Ok(Some(Unchecked::Gone)),
                };
            };
            let wheels = tree.descendants(index).filter(|&inner| tree.get(inner).role == Role::PickerWheel);
            let holds =
                |part: usize| holds_choice(tree.get(part), &capture::shown(&tree, part), value, &earlier, &others);
            match std::iter::once(index).chain(wheels).map(holds).max().flatten() {
                Some(true) => Ok(None),
                _ if is_shown_at(&tree, index, value, open.as_ref()) => Ok(None),
                None if control.role == Role::Slider => Ok(Some(Unchecked::OtherTerms)),
                None => Ok(Some(Unchecked::OtherWords)),
                Some(false) => {
                    let now = quote(&capture::shown(&live.masked_tree(), index));
                    let message = format!("the control did not take {}: it shows {now}", quote(value));
                    let hint = "if it is meant to show other words than its option, tap it and then the option";
                    Err(Obstacle::Other(Error::new(Code::InputLost, message).hint(hint)))
                }
            }
        };
        let (unchecked, after) = self.await_seen(has_taken).await?;
        let unread = |why: &str| format!("the choice of {} could not be read back, as {why}", quote(value));
        let doubt = |why: &str, hint: &str| Doubt::new(DoubtKind::UncheckedValue, unread(why)).hint(hint);
        match unchecked {
            None => {}
            Some(Unchecked::Gone) if has_moved_on(&before.real, &after.real) => {
                self.limitation(&unread("the app took it and went on to another screen"));
            }
            Some(Unchecked::Gone) => self.doubt(doubt(
                "its control was gone or shows no choice",
                "have the app show the choice, or make it with taps and assert what it leads to",
            )),
            Some(Unchecked::OtherWords) => self.doubt(doubt(
                "the control shows it with other words, which may change its meaning",
                "tap the control and then the option, and assert what it shows",
            )),
            Some(Unchecked::OtherTerms) => self.doubt(doubt(
                "the slider gives its position in other terms",
                "give the value as `tapproof observe` shows it, or drag the slider and assert what that leads to",
            )),
        }
        Ok(done)
    }

    /// Finds the option in what opening a picker brought up, and takes it. Gives what was done, and the read with the option.
    async fn choose_offered(
        &mut self,
        value: &str,
        control: &Element,
        closed: &LiveScreen,
    ) -> Result<(String, LiveScreen), Error> {
        let option = Selector::text(value);
        let is_offered = |live: &LiveScreen| {
            !option.find(&live.tree()).is_empty() && offered(&option, control, closed, live).is_ok()
        };
        let is_new = |live: &LiveScreen, index: usize| {
            live.tree().is_visible(index) && !was_in_view(closed, &live.real.elements[index])
        };
        let wheel = |live: &LiveScreen| {
            let mut wheels = live
                .tree()
                .indices()
                .filter(|&index| live.real.elements[index].role == Role::PickerWheel && is_new(live, index));
            wheels.next().filter(|_| wheels.next().is_none())
        };
        let mut open = self.await_reaction().await?;
        let until = Instant::now() + OPTIONS_WAIT.min(self.step.timeout);
        while !(is_offered(&open) || wheel(&open).is_some() || open.real.idle || open.requested >= until) {
            self.await_change(until).await?;
            open = self.calm().await?;
        }
        if wheel(&open).is_some() {
            let turn = |live: &LiveScreen| Ok(wheel(live).map(|index| setting(live, index, value)));
            return Ok(self.act(turn).await?);
        }
        // A long list is narrowed by typing, in the picker itself or in a field that came with it.
        let search = focused_field(&open.real).filter(|&field| {
            is_new(&open, field)
                || same_control(control, &open.tree())
                    .is_some_and(|own| own == field || open.real.is_inside(field, own))
        });
        if search.is_some() && !is_offered(&open) {
            self.clear(&|live: &LiveScreen| focused_field(&live.real)).await?;
            let typing = Primitive::Type { text: value.to_owned() };
            let verb = format!("type {} into", quote(value));
            self.act(|live| Ok(Some(Touch::on_focus(verb.clone(), typing.clone(), live, focused_field(&live.real)))))
                .await?;
        } else {
            Box::pin(self.scroll_to(&option, None, None, false)).await?;
        }
        let choose = |live: &LiveScreen| {
            let option = offered(&option, control, closed, live)?;
            Ok(Some(Touch::tap(live, aim(live, &option, Use::Tap)?, &option, 1, None)))
        };
        Ok(self.act(choose).await?)
    }

    /// Taps the OK that came with a picker's sheet, if the sheet does not close by itself.
    async fn confirm(&mut self, value: &str, closed: &LiveScreen, open: &LiveScreen) -> Result<(), Error> {
        let Some(ok) = confirming_button(value, closed, open).map(|index| &open.real.elements[index]) else {
            return Ok(());
        };
        let button = |live: &LiveScreen| {
            let tree = live.tree();
            let is_it = |&index: &usize| {
                let own = tree.get(index);
                tree.is_visible(index)
                    && (&own.key, own.role, own.name()) == (&ok.key, ok.role, ok.name())
                    && !was_in_view(closed, own)
            };
            tree.indices().rfind(is_it).map(|index| Target::from(Selector { nth: Some(index), ..Selector::default() }))
        };
        let (mut live, until) = (open.clone(), self.touched_at() + CLOSING_WAIT);
        while button(&live).is_some() && !(live.requested > open.requested && live.real.idle) && live.requested < until
        {
            self.await_change(until).await?;
            live = self.calm().await?;
        }
        if button(&live).is_some() {
            let tap = |live: &LiveScreen| {
                button(live).map(|own| Ok(Touch::tap(live, aim(live, &own, Use::Tap)?, &own, 1, None))).transpose()
            };
            self.act(tap).await?;
        }
        Ok(())
    }
}

/// The OK that came with the options. A status may be called Done too, so what is laid out as the chosen one is no OK.
fn confirming_button(value: &str, closed: &LiveScreen, open: &LiveScreen) -> Option<usize> {
    let tree = open.tree();
    let look = |index: usize| {
        let own = tree.get(tree.unit(index));
        (own.role, own.bounds.width, own.parent)
    };
    let is_new = |&index: &usize| tree.is_visible(index) && !was_in_view(closed, tree.get(index));
    let options: Vec<_> = Selector::text(value).find(&tree).into_iter().filter(is_new).map(look).collect();
    let is_it = |&index: &usize| {
        let confirms = tree.get(index).name().is_some_and(|name| CONFIRMING.contains(&fold_case(name).as_str()));
        confirms && tree.owner(index).is_some() && is_new(&index) && !options.contains(&look(index))
    };
    tree.indices().rfind(is_it)
}

/// Sets the control itself.
pub(super) fn setting(live: &LiveScreen, control: usize, value: &str) -> Touch {
    let primitive =
        Primitive::Select { element: Box::new(live.real.elements[control].clone()), value: value.to_owned() };
    Touch::on_focus(format!("select {} in", quote(value)), primitive, live, Some(control))
}

/// The control that a `select` means by the element that it names.
fn control_of(tree: &Tree<'_>, named: usize) -> usize {
    let is_turned = |own: &Element| matches!(own.role, Role::Slider | Role::PickerWheel);
    // A wheel is named by the choice that it shows, which may be a button of its own.
    let shows_it = |&other: &usize| {
        let (wheel, own) = (tree.get(other), tree.get(named));
        is_turned(wheel) && wheel.value.as_deref() == own.name() && wheel.bounds.contains(own.bounds.centre())
    };
    // A caption stands for the control that follows it.
    let next =
        || (named..tree.indices().end).take(4).find(|&next| tree.get(next).is_control() && tree.is_visible(next));
    let control = tree.indices().find(shows_it).or(tree.owner(named)).or_else(next).unwrap_or(named);
    // A track that takes taps holds the slider.
    let mut inner =
        tree.descendants(control).filter(|&inner| is_turned(tree.get(inner)) && !tree.get(control).role.is_control());
    inner.next().filter(|_| inner.next().is_none()).unwrap_or(control)
}

fn was_in_view(earlier: &LiveScreen, now: &Element) -> bool {
    earlier.real.elements.iter().any(|old| {
        (&old.key, old.role, old.name()) == (&now.key, now.role, now.name())
            && (old.key.is_some() || old.bounds == now.bounds)
            && old.visibility == Visibility::Visible
    })
}

/// A field that is only for searching is emptied, and the choice drawn beside it or over it.
fn is_shown_at(tree: &Tree<'_>, field: usize, value: &str, open: Option<&LiveScreen>) -> bool {
    let own = tree.get(field);
    let is_beside = |&index: &usize| {
        let (other, was_offered) = (tree.get(index), open.is_some_and(|open| was_in_view(open, tree.get(index))));
        tree.is_visible(index) && !was_offered && other.bounds.gap(own.bounds) <= f64::from(own.bounds.height) * 2.0
    };
    own.role.is_field() && own.value.as_deref() == Some("") && Selector::text(value).find(tree).iter().any(is_beside)
}

/// Why a choice cannot be read back.
enum Unchecked {
    Gone,
    OtherTerms,
    OtherWords,
}

fn texts(screen: &Screen) -> HashSet<&str> {
    screen.elements.iter().filter_map(Element::name).collect()
}

/// Whether this is another page, or most of what was there has gone, as after a choice in a menu that leads somewhere.
fn has_moved_on(before: &Screen, after: &Screen) -> bool {
    let (old, new) = (texts(before), texts(after));
    after.read == Read::Available && (before.app != after.app || old.intersection(&new).count() * 2 < old.len())
}

/// The option that opening a picker brought up, as opposed to something with the same words that was there all along.
fn offered(option: &Selector, picker: &Element, closed: &LiveScreen, open: &LiveScreen) -> Result<Target, Obstacle> {
    let tree = open.tree();
    let picker = same_control(picker, &tree);
    let is_bystander = |index: usize| {
        was_in_view(closed, tree.get(index)) && !picker.is_some_and(|picker| open.real.is_inside(index, picker))
    };
    let found = option.find(&tree);
    let new: Vec<usize> = (0..found.len()).filter(|&nth| !is_bystander(found[nth])).collect();
    match new[..] {
        _ if new.len() == found.len() => Ok(option.clone().into()),
        [] => Err(Obstacle::Other(Error::new(Code::ElementNotFound, format!("the picker offers no {option}")))),
        [nth] => Ok(Selector { nth: Some(nth), ..option.clone() }.into()),
        _ => Err(Obstacle::Miss(Miss::Several(new.iter().map(|&nth| found[nth]).collect()), option.clone().into())),
    }
}

/// Where a control of an earlier read is in this one.
fn same_control(control: &Element, tree: &Tree<'_>) -> Option<usize> {
    let is_it = |other: &Element| match (&control.key, &control.identifier) {
        (Some(_), _) => other.key == control.key,
        (None, Some(_)) => other.identifier == control.identifier,
        (None, None) => other.bounds.contains(control.bounds.centre()),
    };
    tree.indices().find(|&index| tree.get(index).role == control.role && is_it(tree.get(index)))
}

/// How long a control may be missing after a choice, while its list closes or it is drawn anew.
const REDRAW_WAIT: Duration = Duration::from_secs(1);
/// How long a picker that has been opened may take to offer the choice, before it is searched for.
const OPTIONS_WAIT: Duration = Duration::from_millis(400);
/// How long a sheet may take to begin to close by itself.
const CLOSING_WAIT: Duration = Duration::from_millis(400);
const CONFIRMING: [&str; 9] = ["ok", "okay", "done", "confirm", "apply", "set", "确定", "确认", "完成"];
