//! What controls hold: setting it with `select`, and reading it with `capture`.

use tapproof_driver::Primitive;
use tapproof_model::{
    act::{Aim, Miss, Use, capture},
    error::{Code, Error},
    event::Fact,
    screen::{Element, Role, Tree, Visibility},
    selector::{Pattern, Selector, Target},
    text::{fold, fold_case, has_words, quote},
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
        let done = match self.act(set).await {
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
                self.act(choose).await.map_err(Error::from)?.0
            }
            set => set?.0,
        };

        // A drop-down may be set by an option's value and show its text, so any change counts as taken.
        let has_taken = |sight: &Sight| {
            let tree = sight.tree();
            let Some(now) = same_control(&control, &tree).map(|index| capture::shown(&tree, index)) else {
                return Ok(None);
            };
            let is_named = has_words(&fold_case(&now), &fold_case(value));
            if now != shown || is_named {
                return Ok(Some(is_named));
            }
            Err(Obstacle::Other(Error::new(Code::InputLost, format!("the control did not take {}", quote(value)))))
        };
        let why = match self.await_seen(has_taken).await?.0 {
            Some(true) => return Ok(done),
            Some(false) => "changed to other words",
            None => "was gone",
        };
        self.limitation(&format!("the choice of {} could not be read back, as its control {why}", quote(value)));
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
