//! What controls hold: setting it with `select`, and reading it with `capture`.

use std::{collections::HashSet, time::Duration};

use tapproof_driver::Primitive;
use tapproof_model::{
    act::{Aim, Miss, Use, capture, exact::holds_choice, read_back::shows, unread},
    doubt::{Doubt, DoubtKind},
    error::{Code, Error},
    event::Fact,
    screen::{Element, Read, Role, Screen, Tree, Visibility},
    selector::{Pattern, Selector, Target},
    text::{fold, quote},
};

use super::{
    Run,
    act::{Failure, Obstacle, aim},
    look::Sight,
    touch::Deed,
};

impl Run<'_> {
    pub(super) async fn select(&mut self, selector: &Selector, value: &str) -> Result<String, Failure> {
        let target = Target::from(selector.clone());
        let find = |sight: &Sight| {
            let aim = aim(sight, &target, Use::Tap)?;
            let (tree, named) = (sight.tree(), aim.element.unwrap_or_default());
            // A caption stands for the control that follows it.
            let next =
                (named..tree.indices().end).take(4).find(|&next| tree.get(next).is_control() && tree.is_visible(next));
            let control = tree.owner(named).or(next).unwrap_or(named);
            let area = sight.real.clipped_bounds(control);
            Ok(if control == tree.unit(named) {
                (control, aim)
            } else {
                (control, Aim { element: Some(control), point: area.centre(), area })
            })
        };
        let set = |sight: &Sight| {
            let (control, aim) = find(sight)?;
            let primitive =
                Primitive::Select { element: Box::new(sight.real.elements[control].clone()), value: value.to_owned() };
            Ok(Some(Deed::new(format!("select {} in", quote(value)), primitive).at(aim, &target, true)))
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
                let (_, closed) =
                    self.act(|sight| Ok(Some(Deed::tap(sight, find(sight)?.1, &target, 1, None)))).await?;
                // The picker has been opened, so from here on an absence is no longer the optional target's.
                let option = Selector::text(value);
                self.scroll_to(&option, None, None, false).await.map_err(Error::from)?;
                let choose = |sight: &Sight| {
                    let option = offered(&option, &control, &closed, sight)?;
                    Ok(Some(Deed::tap(sight, aim(sight, &option, Use::Tap)?, &option, 1, None)))
                };
                let (done, open) = self.act(choose).await.map_err(Error::from)?;
                (done, Some(open))
            }
            set => (set?.0, None),
        };

        let known = texts(&before.real);
        let offers = open.iter().flat_map(|open| texts(&open.real));
        let others: Vec<&str> = offers.filter(|text| *text == shown || !known.contains(text)).collect();
        let names = [&control.label, &control.hint, &control.caption].into_iter().flatten();
        let earlier = names.fold(shown.clone(), |all, name| format!("{all}\n{name}"));
        let gone_from = self.touched_at() + REDRAW_WAIT.min(self.patience);
        // Yields why the choice cannot be checked, if it cannot.
        let has_taken = |sight: &Sight| {
            let tree = sight.tree();
            let is_heir = |&index: &usize| tree.get(index).role == control.role;
            let heir = || find(sight).ok().map(|(index, _)| index).filter(is_heir);
            let Some(index) = same_control(&control, &tree).or_else(heir) else {
                return match sight.real.read {
                    Read::Unavailable | Read::Timeout => Err(Obstacle::Other(unread(&sight.real))),
                    _ if sight.requested < gone_from => {
                        Err(Obstacle::Other(Error::new(Code::ElementNotReady, "the control has gone")))
                    }
                    _ if shows(&sight.real, value) && !shows(&before.real, value) => Ok(None),
                    _ => Ok(Some(Unchecked::Gone)),
                };
            };
            let wheels = tree.descendants(index).filter(|&inner| tree.get(inner).role == Role::PickerWheel);
            let holds =
                |part: usize| holds_choice(tree.get(part), &capture::shown(&tree, part), value, &earlier, &others);
            match std::iter::once(index).chain(wheels).map(holds).max().flatten() {
                Some(true) => Ok(None),
                None if control.role == Role::Slider => Ok(Some(Unchecked::OtherTerms)),
                None => Ok(Some(Unchecked::OtherWords)),
                Some(false) => {
                    let now = quote(&capture::shown(&sight.masked_tree(), index));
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
                "its control was gone",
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

    pub(super) async fn capture(
        &mut self,
        selector: &Selector,
        name: &str,
        pattern: Option<&str>,
    ) -> Result<String, Failure> {
        let target = Target::from(selector.clone());
        pattern.map(Pattern::compile).transpose().map_err(|why| Error::new(Code::InvalidRequest, why))?;
        let read = |sight: &Sight| {
            let (index, tree) = (aim(sight, &target, Use::See)?.element.unwrap_or_default(), sight.masked_tree());
            let value = capture::value(&tree, index, pattern).map_err(|why| {
                Obstacle::Other(Error::new(Code::ElementNotReady, format!("{} {why}", tree.describe(index))))
            })?;
            Ok((value, std::iter::once(index).chain(tree.descendants(index)).any(|at| tree.get(at).is_from_pixels())))
        };
        let ((value, is_drawn), _) = self.await_seen(read).await?;
        self.keep()?;
        if is_drawn {
            self.limitation(&format!("{name} was captured from text read from pixels, which can be misread"));
        }
        self.record(Fact::Captured { name: name.to_owned(), value: value.clone() });
        Ok(format!("captured {} as {name}", quote(&value)))
    }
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

/// It is another page, or most of what was there has gone, as after a choice in a menu that leads somewhere.
fn has_moved_on(before: &Screen, after: &Screen) -> bool {
    let (old, new) = (texts(before), texts(after));
    after.read == Read::Available && (before.app != after.app || old.intersection(&new).count() * 2 < old.len())
}

/// The option that opening a picker brought up, as opposed to something with the same words that was there all along.
fn offered(option: &Selector, picker: &Element, closed: &Sight, open: &Sight) -> Result<Target, Obstacle> {
    let tree = open.tree();
    let picker = same_control(picker, &tree);
    let is_bystander = |index: usize| {
        let now = tree.get(index);
        let was_it = |old: &Element| {
            (&old.key, old.role, old.name()) == (&now.key, now.role, now.name())
                && (old.key.is_some() || old.bounds == now.bounds)
                && old.visibility == Visibility::Visible
        };
        closed.real.elements.iter().any(was_it) && !picker.is_some_and(|picker| open.real.is_inside(index, picker))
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
