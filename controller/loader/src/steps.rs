//! Lists of steps and criteria: which device each is on, which are left out on this platform, and what an
//! `include` stands for.

use std::collections::BTreeSet;

use serde_json::Value;
use tapproof_plan::{Action, Check, Criterion, Launch, Notification, Step, StepKind};
use tapproof_screen::text::quote;
use tapproof_types::device::Platform;

use super::{
    form::{Form, Table},
    parse,
    tree::{Data, Node, Read},
    vocabulary::{Kind, PLAN},
    walk::{Context, Reader, typed},
};

impl Reader<'_> {
    /// Appends the steps of a list, with includes expanded.
    pub(super) fn steps(&self, list: &Node, cx: &Context, steps: &mut Vec<Step>) -> Read<()> {
        let (cx, most) = (&Context { may_have_code: true, ..cx.clone() }, cx.max_steps);
        for node in list.items() {
            let Some((form, cx)) = self.placed(Table::Steps, node, cx)? else { continue };
            let before = steps.len();
            match form.name {
                "include" => self.include(&form, &cx, steps)?,
                _ => steps.extend(self.step(form, &cx)?),
            }
            self.note_place(&mut steps[before..], node);
            if steps.len() > most {
                return Err(node
                    .error(format!("the plan has more than {most} steps"))
                    .hint("raise `budgets.max_steps`"));
            }
        }
        Ok(())
    }

    /// The criteria of a list, each naming its device if the plan has several.
    pub(super) fn criteria(&self, list: &Node, cx: &Context) -> Read<Vec<Criterion>> {
        let mut criteria = Vec::new();
        for node in list.items() {
            let Some((form, cx)) = self.placed(Table::Criteria, node, cx)? else { continue };
            let cx = Context { in_criteria: true, may_have_code: true, ..cx };
            let mut criterion: Criterion = typed(self.tagged(&form, &cx)?, node)?;
            if let Check::ScreenshotMatches(baseline) = &mut criterion.check {
                self.find_baselines(baseline, node)?;
            }
            criterion.device = match &mut criterion.check {
                Check::AnyOf { criteria } => {
                    let mut devices: BTreeSet<_> = criteria.iter_mut().map(|inner| inner.device.take()).collect();
                    if devices.len() > 1 {
                        return Err(node.error("the alternatives of one `any_of` must be on one device"));
                    }
                    // With none, `only` has left every alternative out.
                    let Some(device) = devices.pop_first() else { continue };
                    device
                }
                Check::Assert { .. } => cx.device.clone(),
                _ => device_of(&form, &cx)?,
            };
            criteria.push(criterion);
        }
        // An `assert` is about no device, so it goes with any.
        let any = criteria.iter().find_map(|criterion| criterion.device.clone()).or(cx.devices.keys().next().cloned());
        criteria.iter_mut().filter(|own| own.device.is_none()).for_each(|own| own.device.clone_from(&any));
        Ok(criteria)
    }

    /// A step or criterion with the context that its `device` gives it, unless its `only` leaves it out.
    fn placed(&self, table: Table, node: &Node, cx: &Context) -> Read<Option<(Form, Context)>> {
        let (mut form, mut cx) = (Form::term(table, node)?, cx.clone());
        if let Some(node) = form.take("device") {
            if cx.devices.is_empty() {
                let error = node.error("`device` names one of the plan's `devices`, and this plan has none");
                return Err(error.hint("to choose the device of a plain plan, set `device_id` at the top"));
            }
            let name: String = self.read(Kind::Name, &node, &cx)?;
            let unknown =
                || node.error(format!("unknown device `{name}`")).suggest(&name, cx.devices.keys().map(String::as_str));
            cx.platform = cx.devices.get(&name).ok_or_else(unknown)?.platform;
            cx.device = Some(name);
        }
        if let Some(node) = form.take("only") {
            let only: Vec<Platform> = self.read(Kind::List(&Kind::Word(Platform::WORDS)), &node, &cx)?;
            if only.is_empty() {
                return Err(node.error("`only` names no platform"));
            }
            if !only.contains(&self.platform(&only, &node, &cx)?) {
                return Ok(None);
            }
        }
        Ok(Some((form, cx)))
    }

    /// `{type: NAME, ...}`
    fn tagged(&self, form: &Form, cx: &Context) -> Read<Value> {
        if let Some(list) = form.get("criteria").filter(|list| list.items().is_empty()) {
            return Err(list.error(format!("{} needs at least one criterion", form.name)));
        }
        let mut fields = self.fields(form, cx)?;
        // A build's fields stand in the step itself.
        if let Some(Value::Object(build)) = fields.get("path").cloned() {
            fields.extend(build);
        }
        fields.insert("type".to_owned(), form.name.into());
        Ok(fields.into())
    }

    /// One step, or for a checkpoint one on each device that its criteria name.
    fn step(&self, mut form: Form, cx: &Context) -> Read<Vec<Step>> {
        let lists = ["then", "else", "steps"].map(|name| form.take(name));
        let (form, cx) = (&form, &Context { in_http: form.name == "http", ..cx.clone() });
        let mut step: Step = match form.name {
            "script" => self.script_step(form, cx)?.into(),
            _ => typed(self.tagged(form, cx)?, &form.node)?,
        };
        let is_logic = matches!(step.action.traits().kind, StepKind::Logic | StepKind::Http);
        if is_logic {
            self.allow_code(&form.node, cx)?;
        }
        step.scope = self.take_scope();
        let mut leaves = step.action.criteria().iter().flat_map(|criterion| criterion.check.leaves());
        if cx.in_teardown && (step.action.requests().is_some() || leaves.any(|leaf| leaf.requests().is_some())) {
            return Err(form.node.error("the proxy is no longer in use during the teardown"));
        }
        if step.action.condition().iter().flat_map(|own| own.check.leaves()).any(|leaf| leaf.baseline().is_some()) {
            return Err(form.node.error("a condition cannot compare pictures").hint("check that in an `expect` step"));
        }
        if is_logic {
            return Ok(Vec::from_iter(self.finish_logic(&mut step, form, lists, cx)?.then_some(step)));
        }
        match &step.action {
            Action::Expect { criteria } => return Ok(checkpoints(&step, criteria)),
            Action::LaunchApp(
                Launch { clear_state: true, resume: true, .. } | Launch { state: Some(_), resume: true, .. },
            ) => {
                return Err(form.error_at("resume", "an app whose state is cleared cannot be resumed"));
            }
            Action::InputText { text, clear_existing: false, .. } if text.is_empty() => {
                let error = form.error_at("text", "there is no text to type");
                return Err(error.hint("to empty a field, add `clear_existing: true`"));
            }
            Action::Pinch { scale, .. } if *scale == 1.0 => {
                return Err(form.error_at("scale", "a scale of 1 moves nothing").hint("2 zooms in, and 0.5 out"));
            }
            Action::PushNotification(Notification { title: None, body: None, data, .. }) if data.is_empty() => {
                return Err(form.node.error("the notification is empty").hint("give it a `body`, a `title` or `data`"));
            }
            Action::Intercept(intercept) => super::traffic::check(intercept, form)?,
            Action::Capture { name, .. } => self.declare(name, None, form.get("as").unwrap_or(&form.node), cx)?,
            _ => {}
        }
        Ok(vec![Step { device: device_of(form, cx)?, ..step }])
    }

    fn include(&self, form: &Form, cx: &Context, steps: &mut Vec<Step>) -> Read<()> {
        let at = form.get("file").unwrap_or(&form.node);
        let path: String = self.read(Kind::Literal, at, cx)?;
        let file = self.files.read(at.place.file(), &path);
        let file = file.map_err(|cause| at.error(format!("cannot include {}: {cause}", quote(&path))))?;
        self.check_chain(&file.name, at)?;
        let inside = |mut error: super::PlanError| {
            error.0.included_from.push(at.error("").position());
            error
        };
        let root = parse::file(&file.name, &file.bytes, &self.room).map_err(inside)?;
        let (list, defaults) = included(&root).map_err(inside)?;
        let cx =
            Context { scope: self.scope_of_include(form.get("vars"), defaults.as_ref(), cx, steps)?, ..cx.clone() };
        self.documents.borrow_mut().push(root);
        self.steps(&list, &cx, steps).map_err(inside)?;
        self.documents.borrow_mut().pop();
        Ok(())
    }

    pub(super) fn check_chain(&self, name: &str, at: &Node) -> Read<()> {
        let documents = self.documents.borrow();
        let files = documents.iter().filter_map(|document| document.place.file());
        let cycle: Vec<&str> = files.skip_while(|&file| file != name).collect();
        if !cycle.is_empty() {
            return Err(at.error(format!("the includes form a cycle: {} -> {name}", cycle.join(" -> "))));
        }
        let deepest = self.options.limits.include_depth;
        if documents.len() > deepest {
            let error = at.error(format!("includes are nested deeper than the limit of {deepest}"));
            return Err(error.hint("the setting is limits.include_depth"));
        }
        Ok(())
    }
}

/// The steps and default variables of an included file.
fn included(root: &Node) -> Read<(Node, Option<Node>)> {
    if matches!(root.data, Data::List(_)) {
        return Ok((root.clone(), None));
    }
    let mut form = Form::record("a plan", PLAN, &without_extensions(root))?;
    if let Some((field, node)) =
        form.given.iter().find(|(field, _)| !["steps", "vars", "goal", "tags"].contains(&field.name))
    {
        let error = node.error(format!("`{}` would have no effect in an included file", field.name));
        return Err(
            error.hint("move it to the plan that includes this file; criteria can stay here as an `expect` step")
        );
    }
    let steps = form.take("steps").ok_or_else(|| root.error("an included file is a list of steps, or has `steps`"))?;
    Ok((steps, form.take("vars")))
}

/// A plan without `$schema`, which is for editors, and the `x-` keys that hold YAML anchors.
pub(super) fn without_extensions(root: &Node) -> Node {
    let Some(pairs) = root.pairs() else { return root.clone() };
    root.with_pairs(pairs.iter().filter(|pair| &*pair.key != "$schema" && !pair.key.starts_with("x-")).cloned())
}

fn device_of(form: &Form, cx: &Context) -> Read<Option<String>> {
    if cx.device.is_some() || cx.devices.is_empty() {
        return Ok(cx.device.clone());
    }
    let error = form.node.error(format!("{} needs `device`, since the plan has `devices`", form.name));
    Err(error.suggest("", cx.devices.keys().map(String::as_str)))
}

fn checkpoints(step: &Step, criteria: &[Criterion]) -> Vec<Step> {
    let mut groups = Vec::<(&Option<String>, Vec<Criterion>)>::new();
    for Criterion { check, device } in criteria {
        match groups.iter_mut().find(|(known, _)| *known == device) {
            Some((_, group)) => group.push(check.clone().into()),
            None => groups.push((device, vec![check.clone().into()])),
        }
    }
    let Step { timeout_ms, risk, optional, .. } = *step;
    let checkpoint = |(device, criteria): (&Option<String>, _)| Step {
        action: Action::Expect { criteria },
        device: device.clone(),
        timeout_ms,
        risk,
        optional,
        scope: step.scope.clone(),
        command: None,
        place: None,
    };
    groups.into_iter().map(checkpoint).collect()
}
