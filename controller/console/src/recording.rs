//! The plan that a person's moves add up to. It knows nothing of devices or pages.

use tapproof_cases::{audit::differences, case::literal};
use tapproof_loader::to_yaml;
use tapproof_plan::{Action, Check, Launch, Plan, Step};
use tapproof_screen::{
    Element, Foreground, Role, Screen, Tree,
    act::read_back::same_field,
    selector::{Selector, Target, suggest_in},
};
use tapproof_types::geometry::Point;

/// Its checks are `expect` steps until it is [finished](Recording::finished).
#[derive(Default)]
pub(crate) struct Recording {
    pub(crate) plan: Plan,
    /// The field that the last step tapped or typed into.
    field: Option<Element>,
}

impl Recording {
    pub(crate) fn of(mut plan: Plan) -> Self {
        let criteria = std::mem::take(&mut plan.success_criteria).into_iter();
        plan.steps.extend(criteria.map(|criterion| Step::from(Action::Expect { criteria: vec![criterion] })));
        Self { plan, field: None }
    }

    /// Its first `count` steps, whose last checks are the success criteria.
    pub(crate) fn finished(&self, count: usize) -> Plan {
        let mut plan = self.plan.clone();
        plan.steps.truncate(count);
        let is_plain_check = |step: &Step| *step == Action::Expect { criteria: step.action.criteria().to_vec() }.into();
        while let Some(last) = plan.steps.pop_if(|step| is_plain_check(step)) {
            plan.success_criteria.splice(0..0, last.action.criteria().iter().cloned());
        }
        plan.budgets.max_steps = plan.budgets.max_steps.max(plan.all_steps().count());
        plan
    }

    /// Adds a step that was made on this screen.
    pub(crate) fn add(&mut self, mut step: Step, screen: &Screen) {
        if let Action::LaunchApp(launch) = &mut step.action {
            self.plan.app_id = self.plan.app_id.take().or(launch.app_id.clone());
            launch.app_id.take_if(|app| Some(&*app) == self.plan.app_id.as_ref());
        } else {
            self.note_app(screen.app.as_ref(), step.action.is_input() || !step.action.criteria().is_empty());
        }
        let (tree, mut field) = (Tree::new(screen), None);
        let is_tap = matches!(step.action, Action::Tap { .. });
        let targets = match &mut step.action {
            Action::Tap { target, .. } | Action::LongPress { target, .. } => vec![target],
            Action::Drag { target, to, .. } => vec![target, to],
            _ => Vec::new(),
        };
        for target in targets {
            let Target::Point { point, within: None } = *target else { continue };
            let Some((index, named)) = target_at(&tree, point) else { continue };
            (*target, field) = (named, Some(tree.get(index).clone()).filter(|own| is_tap && own.role.is_field()));
        }
        self.plan.steps.push(step);
        self.field = field;
    }

    /// Adds a template that was typed into this field. It joins the tap or the typing before it.
    pub(crate) fn add_typing(&mut self, text: &str, screen: &Screen, field: Option<usize>) {
        let is_same = field.is_some() && self.field(screen) == field;
        match self.plan.steps.last_mut().filter(|_| is_same).map(|step| &mut step.action) {
            Some(Action::InputText { text: earlier, .. }) => *earlier = joined(earlier, text),
            Some(Action::Tap { target, times: None, .. }) => {
                let step = typing(text, Some(target.clone()));
                self.plan.steps.last_mut().into_iter().for_each(|last| last.action = step.action.clone());
            }
            _ => {
                let target = field.map(|index| Target::Element(suggest_in(&Tree::new(screen), index).into()));
                self.add(typing(text, target), screen);
            }
        }
        self.field = field.map(|index| screen.elements[index].clone());
    }

    /// Takes back the last character that was typed, if that was the last move and this screen shows that the field took it.
    pub(crate) fn erase(&mut self, screen: &Screen) -> bool {
        let value = self.field(screen).and_then(|index| screen.elements[index].value.as_deref()).unwrap_or_default();
        let Some(Action::InputText { text, .. }) = self.plan.steps.last_mut().map(|step| &mut step.action) else {
            return false;
        };
        text.chars().count() > 1 && value.ends_with(text.as_str()) && !text.contains("${") && text.pop().is_some()
    }

    /// Checks for what has changed between two screens, apart from those that the plan already ends with.
    pub(crate) fn offers(&self, before: &Screen, now: &Screen) -> Vec<Step> {
        let made = Vec::from_iter(self.plan.steps.iter().rev().take_while(|step| !step.action.criteria().is_empty()));
        let checks = differences(&self.plan, now, before).into_iter().filter(|check| !goes_by_place(check));
        let offers = checks.map(|check| Step::from(Action::Expect { criteria: vec![check.into()] }));
        offers.filter(|offer| !made.contains(&offer)).collect()
    }

    /// Where the field of the last step is now.
    pub(crate) fn field(&self, screen: &Screen) -> Option<usize> {
        same_field(self.field.as_ref()?, screen)
    }

    pub(crate) fn replace(&mut self, index: usize, steps: Vec<Step>) {
        if index < self.plan.steps.len() {
            self.plan.steps.splice(index..=index, steps);
            self.field = None;
        }
    }

    /// A plan begins by opening what its first move was made on, and may act only in the apps that it names.
    fn note_app(&mut self, front: Option<&Foreground>, acts_in_it: bool) {
        let Some(front @ Foreground { app_id, .. }) = front.filter(|_| acts_in_it) else { return };
        let plan = &mut self.plan;
        if plan.app_id.is_none() {
            plan.app_id = Some(front.launch_id(plan.platform));
            if !plan.steps.iter().any(|step| matches!(step.action, Action::OpenUrl { .. })) {
                plan.steps.insert(0, Action::LaunchApp(Launch { clear_state: true, ..Launch::default() }).into());
            }
        }
        if !plan.app_id.iter().chain(&plan.also_apps).any(|own| own.identity() == app_id.identity()) {
            plan.also_apps.push(app_id.clone());
        }
    }
}

/// Such a check would mean another element once the screen had one more.
fn goes_by_place(check: &Check) -> bool {
    matches!(check, Check::ElementPresent { selector, .. } | Check::ElementValueEquals { selector, .. } if selector.nth.is_some())
}

fn typing(text: &str, target: Option<Target>) -> Step {
    Action::InputText { text: text.to_owned(), target, clear_existing: false, read_back: true }.into()
}

/// A `$` and a `{` that were typed apart must not become a variable.
fn joined(earlier: &str, later: &str) -> String {
    match earlier.strip_suffix('$').zip(later.strip_prefix('{')) {
        Some((earlier, later)) => format!("{earlier}{}{later}", literal("${")),
        None => format!("{earlier}{later}"),
    }
}

/// The element at a point, in thousandths of the screen, and the steadiest target that finds it and nothing else.
/// On a slider or anything large, it matters where.
pub(crate) fn target_at(tree: &Tree<'_>, point: Point) -> Option<(usize, Target)> {
    let whole = tree.screen.size.rect();
    let point = whole.at(f64::from(point.x) / 1000.0, f64::from(point.y) / 1000.0);
    let under = tree.element_at(point)?;
    let index = tree.owner(under).unwrap_or(under);
    let (element, selector) = (tree.get(index), Box::new(suggest_in(tree, index)));
    let is_large = element.bounds.area() * 4 > whole.area() && !element.role.is_field();
    if selector.find(tree).len() != 1 || (selector.nth.is_some() && (is_large || selector.role.is_none())) {
        return None;
    }
    if !is_large && element.role != Role::Slider {
        return Some((index, Target::Element(selector)));
    }
    let share = |offset: i32, length: i32| (i64::from(offset) * 1000 / i64::from(length.max(1))).clamp(0, 1000) as i32;
    let bounds = element.bounds;
    let (x, y) =
        (share(point.x.saturating_sub(bounds.x), bounds.width), share(point.y.saturating_sub(bounds.y), bounds.height));
    Some((index, Target::Point { point: Point { x, y }, within: Some(selector) }))
}

/// The steps that choose each option of the drop-down at a point.
pub(crate) fn choices_at(screen: &Screen, point: Point) -> Vec<Step> {
    let tree = Tree::new(screen);
    let Some((index, Target::Element(target))) = target_at(&tree, point) else { return Vec::new() };
    let choose =
        |value: &String| Action::Select { target: Box::<Selector>::clone(&target), value: literal(value) }.into();
    tree.get(index).options.iter().map(choose).collect()
}

/// A step as a plan's file has it.
pub(crate) fn line_of(step: &Step) -> String {
    let yaml = to_yaml(&Plan { steps: vec![step.clone()], ..Plan::default() });
    // Its first line is in a list, and the others are indented as far.
    Vec::from_iter(yaml.lines().filter_map(|line| line.strip_prefix("  ")?.get(2..))).join("\n")
}

#[cfg(test)]
mod tests {
    use tapproof_types::{
        device::Platform,
        geometry::{Rect, Size},
    };

    use super::*;

    #[test]
    fn a_page_whose_address_is_too_long_for_a_plan_is_opened_once_at_its_origin() {
        let activity = Some(format!("/{}", "x".repeat(9000)));
        let app = Some(Foreground { app_id: "https://shop.example".parse().unwrap(), activity });
        let screen = Screen { app, ..Screen::default() };
        let mut recording = Recording::of(Plan { platform: Some(Platform::Web), ..Plan::default() });
        ["a", "b"].into_iter().for_each(|text| recording.add(typing(text, None), &screen));
        assert_eq!(recording.plan.app_id, screen.app.map(|front| front.app_id));
        assert_eq!(recording.plan.steps.len(), 3);
    }

    #[test]
    fn a_check_is_offered_whatever_its_words_but_not_if_it_goes_by_place() {
        let screen = |text: &str, checked| {
            let switch = |y| Element { checked: Some(checked), ..Element::new(Role::Switch, Rect::new(0, y, 100, 10)) };
            let text = Element { text: Some(text.into()), ..Element::new(Role::Text, Rect::new(0, 0, 100, 10)) };
            // Too many alike for the text to tell the changed one apart.
            let mut elements = Vec::from_iter((1..9).map(|row| Element { checked: Some(false), ..switch(row * 10) }));
            elements.insert(0, text);
            elements.push(switch(90));
            Screen { elements, size: Size { width: 100, height: 100 }, ..Screen::default() }
        };
        let (recording, before, now) = (Recording::default(), screen("", false), screen("Month: May", true));
        assert!(differences(&recording.plan, &now, &before).iter().any(goes_by_place));
        let offers = Vec::from_iter(recording.offers(&before, &now).iter().map(line_of));
        assert!(matches!(&offers[..], [only] if only.contains("Month: May")), "{offers:?}");
    }

    #[test]
    fn moves_become_steps_with_names_and_typing_joins_its_tap() {
        let named =
            |role, y, text: &str| Element { text: Some(text.into()), ..Element::new(role, Rect::new(0, y, 100, 10)) };
        let field =
            Element { identifier: Some("who".into()), ..Element::new(Role::TextField, Rect::new(0, 0, 100, 10)) };
        let elements = vec![field, named(Role::Button, 20, "Save"), named(Role::Slider, 40, "Volume")];
        let app = Some(Foreground { app_id: "a.b".parse().unwrap(), activity: None });
        let screen = Screen { elements, app, size: Size { width: 100, height: 100 }, ..Screen::default() };
        let tap = |y| {
            Step::from(Action::Tap {
                target: Target::Point { point: Point { x: 250, y }, within: None },
                times: None,
                duration_ms: None,
                button: Default::default(),
            })
        };
        let mut recording = Recording::default();
        recording.add(tap(50), &screen);
        ["Anm", "$"].iter().for_each(|text| recording.add_typing(text, &screen, Some(0)));
        let mut erases = |value: &str| {
            let mut holding = screen.clone();
            holding.elements[0].value = Some(value.into());
            recording.erase(&holding)
        };
        assert_eq!(["Anm", "Anm$", "Anm"].map(&mut erases), [false, true, true]);
        ["n $", "{x}"].iter().for_each(|text| recording.add_typing(text, &screen, Some(0)));
        [250, 450, 900].into_iter().for_each(|y| recording.add(tap(y), &screen));
        assert!(!recording.erase(&screen));
        let wanted = [
            "launch_app: {clear_state: true}",
            r#"input_text: {text: "Ann $${x}", target: {id: who}}"#,
            "tap: Save",
            "tap: {point: {x: 250, y: 500}, within: {text: Volume}}",
            "tap: {point: {x: 250, y: 900}}",
        ];
        assert_eq!(Vec::from_iter(recording.plan.steps.iter().map(line_of)), wanted);
    }
}
