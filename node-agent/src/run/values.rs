//! What controls hold: setting it with `select`, and reading it with `capture`.

use tapproof_driver::Primitive;
use tapproof_model::{
    act::{Aim, Use},
    error::{Code, Error},
    event::Fact,
    screen::{Element, Role, Tree},
    selector::{Selector, Target, compile},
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
        let (control, shown) = (before.real.elements[control].clone(), choice(&before.tree(), control));
        let done = match self.act(set).await {
            Err(failure) if failure.error.code == Code::UnsupportedAction && control.role != Role::Slider => {
                if shown == fold(value) {
                    return Ok(format!("{} was already selected", quote(value)));
                }
                self.act(|sight| Ok(Some(Deed::tap(sight, find(sight)?.1, &target, 1, None)))).await?;
                // The picker has been opened, so from here on an absence is no longer the optional target's.
                let option = Selector::text(value);
                self.scroll_to(&option, None, None, false).await.map_err(Error::from)?;
                self.tap(&option.into(), 1, None).await.map_err(Error::from)?
            }
            set => set?.0,
        };

        // A drop-down may be set by an option's value and show its text, so any change counts as taken.
        let has_taken = |sight: &Sight| {
            let tree = sight.tree();
            let Some(now) = same_control(&control, &tree).map(|index| choice(&tree, index)) else { return Ok(false) };
            if now != shown || has_words(&fold_case(&now), &fold_case(value)) {
                return Ok(true);
            }
            Err(Obstacle::Other(Error::new(Code::InputLost, format!("the control did not take {}", quote(value)))))
        };
        if !self.await_seen(has_taken).await?.0 {
            self.limitation(&format!("the choice of {} could not be read back, as its control was gone", quote(value)));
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
        let pattern =
            pattern.map(compile).transpose().map_err(|error| Error::new(Code::InvalidRequest, error.to_string()))?;
        let read = |sight: &Sight| {
            let (index, tree) = (aim(sight, &target, Use::See)?.element.unwrap_or_default(), sight.masked_tree());
            let lacks = |what: &str| {
                Obstacle::Other(Error::new(Code::ElementNotReady, format!("{} {what}", tree.describe(index))))
            };
            if std::iter::once(index).chain(tree.descendants(index)).any(|inner| tree.get(inner).masked) {
                return Err(lacks("is masked, so its text cannot be captured"));
            }
            let text = choice(&tree, index);
            let value = match &pattern {
                Some(pattern) => {
                    pattern.captures(&text).and_then(|found| found.get(1).or(found.get(0))).map(|found| found.as_str())
                }
                None => Some(text.as_str()),
            };
            value.filter(|value| !value.is_empty()).map(str::to_owned).ok_or_else(|| lacks("has no such text"))
        };
        let (value, _) = self.await_seen(read).await?;
        self.keep()?;
        self.record(Fact::Captured { name: name.to_owned(), value: value.clone() });
        Ok(format!("captured {} as {name}", quote(&value)))
    }
}

/// What an element holds or shows.
fn choice(tree: &Tree<'_>, index: usize) -> String {
    let element = tree.get(index);
    let shown = element.value.as_deref().map_or_else(|| tree.content(index), fold);
    if shown.is_empty() && element.value.is_none() {
        element.label.as_deref().map(fold).unwrap_or_default()
    } else {
        shown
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
