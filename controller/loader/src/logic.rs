//! The steps that make a plan a program: those with steps inside them, and those that give names a value.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};
use tapproof_plan::{Action, Check, Criterion, Step};
use tapproof_screen::text::quote;
use tapproof_types::saved;

use super::{
    form::{Form, Table},
    scalar,
    tree::{Data, Node, Read, short},
    vocabulary::Kind,
    walk::{Context, Reader},
};

impl Reader<'_> {
    /// Criteria, among which a text that names none is an expression.
    pub(super) fn condition(&self, node: &Node, cx: &Context) -> Read<Value> {
        let item = |item: &Node| match item.text().filter(|text| Table::Criteria.find(text).is_none()) {
            Some(_) => item.with_pairs([item.under("assert")]),
            None => item.clone(),
        };
        let list = Node { place: node.place.clone(), data: Data::List(node.items().iter().map(item).collect()) };
        let criteria = self.criteria(&list, cx)?;
        if criteria.is_empty() {
            return Err(node.error("the condition is empty on this platform").hint("put `only` on the step instead"));
        }
        if criteria.iter().flat_map(|criterion| criterion.check.leaves()).any(Check::scrolls) {
            return Err(node
                .error("a condition does not scroll")
                .hint("put a `scroll_to` with `optional: true` before it"));
        }
        Ok(json!(criteria))
    }

    /// The assignments of a `set`, each of which may use the ones before it.
    pub(super) fn assignments(&self, node: &Node, cx: &Context) -> Read<Value> {
        let pairs =
            node.pairs().filter(|pairs| !pairs.is_empty()).ok_or_else(|| node.not("names, each with its value"))?;
        let mut values = Map::new();
        for pair in pairs {
            values.insert(pair.key.to_string(), self.json(&pair.value, cx)?);
            self.declare(&pair.key, None, &Node { place: pair.place.clone(), data: Data::Null }, cx)?;
        }
        Ok(values.into())
    }

    /// A list, an expression that gives one, or the rows of a file.
    pub(super) fn items(&self, node: &Node, cx: &Context) -> Read<Value> {
        match node.text() {
            Some(text) if !(text.starts_with("${") && text.ends_with('}')) => {
                let row = |row: super::rows::Row| {
                    row.into_iter().map(|(name, cell)| (name, super::vars::literal(&cell))).collect::<Value>()
                };
                Ok(self.rows(node, cx)?.into_iter().map(row).collect())
            }
            None if node.pairs().is_some() => Err(node.not("a list, a CSV file or an expression")),
            _ => self.json(node, cx),
        }
    }

    /// Gives a name a value from here on. `members` are all that an expression may ask it for, where that is known.
    pub(super) fn declare(&self, name: &str, members: Option<BTreeSet<String>>, at: &Node, cx: &Context) -> Read<()> {
        if !tapproof_plan::template::is_name(name) {
            return Err(at.error(format!("expected {}, found `{}`", scalar::wanted(Kind::Name), short(name))));
        }
        if cx.scope.get(name).is_some() {
            let error = at.error(format!("`{name}` is already a variable"));
            return Err(error.hint("use another name; what `vars` and `data` give cannot change"));
        }
        let mut known = self.known.borrow_mut();
        let members = members.filter(|new| known.get(name).is_none_or(|earlier| earlier.as_ref() == Some(new)));
        known.insert(name.to_owned(), members);
        Ok(())
    }

    /// A script's own fields: its code, from its file if it has one.
    pub(super) fn script_step(&self, form: &Form, cx: &Context) -> Read<Action> {
        self.allow_code(&form.node, cx)?;
        let (file, code, at) = match (form.get("file"), form.get("code")) {
            (None, Some(at)) => (None, at.text().ok_or_else(|| at.not("JavaScript"))?.to_owned(), at),
            (Some(at), None) => {
                let path: String = self.read(Kind::Literal, at, cx)?;
                let unreadable = |cause: String| {
                    at.error(format!("cannot read the script {}: {cause}", quote(&path)))
                        .hint("code in the plan goes under `code`")
                };
                let file = self.files.read(at.place.file(), &path).map_err(unreadable)?;
                let code = saved::text(&file.bytes).map_err(|error| unreadable(error.to_string()))?;
                self.room.take(code.len(), &at.place)?;
                (Some(file.name), code.replace("\r\n", "\n"), at)
            }
            _ => return Err(form.node.error("script needs either `file` or `code`")),
        };
        self.script(&code, file.as_deref(), at, cx)?;
        Ok(Action::Script { file, code })
    }

    /// Finishes a step whose own fields have been read: declares its names, and reads the `lists` of steps inside it.
    /// It says whether the step is to be kept, since `only` may have left nothing in it.
    pub(super) fn finish_logic(
        &self,
        step: &mut Step,
        form: &Form,
        lists: [Option<Node>; 3],
        cx: &Context,
    ) -> Read<bool> {
        let [then, otherwise, body] = lists;
        let inside = Context { depth: cx.depth + 1, ..cx.clone() };
        let read = |list: &Option<Node>, steps: &mut Vec<Step>| match list {
            Some(list) if inside.depth > DEEPEST => Err(list.error(format!("steps are nested deeper than {DEEPEST}"))),
            Some(list) => self.steps(list, &inside, steps),
            None => Ok(()),
        };
        let is_written = |list: &Option<Node>| list.as_ref().is_some_and(|list| !list.items().is_empty());
        let at_name = form.get("as").unwrap_or(&form.node);
        match &mut step.action {
            Action::If { .. } if !is_written(&then) && !is_written(&otherwise) => {
                return Err(form.node.error("if needs steps under `then` or `else`"));
            }
            Action::Repeat { .. } | Action::Retry { .. } if !is_written(&body) => {
                return Err(form.node.error(format!("{} needs `steps`", form.name)));
            }
            Action::If { when, then: first, otherwise: second } => {
                step.device = device_of_condition(when, form)?;
                read(&then, first)?;
                read(&otherwise, second)?;
            }
            Action::Repeat { times: None, each: None, condition, .. } if condition.is_empty() => {
                return Err(form.node.error("repeat needs `times`, `while` or `each`"));
            }
            Action::Repeat { times: Some(_), each: Some(_), .. } => {
                return Err(form.error_at("times", "`each` already says how many rounds there are"));
            }
            Action::Repeat { each, condition, name, steps, .. } => {
                step.device = device_of_condition(condition, form)?;
                if each.is_some() {
                    name.get_or_insert_with(|| "item".to_owned());
                }
                name.iter().try_for_each(|name| self.declare(name, each.as_ref().and_then(columns), at_name, cx))?;
                read(&body, steps)?;
            }
            Action::Retry { steps, .. } => read(&body, steps)?,
            Action::Http(http) => {
                let url = http.url.to_ascii_lowercase();
                if !["http://", "https://", "${"].iter().any(|start| url.starts_with(start)) {
                    return Err(form.error_at("url", "a request needs an http or https URL"));
                }
                let members = ["status", "ok", "headers", "body", "json"].map(str::to_owned).into();
                http.name
                    .iter()
                    .try_for_each(|name| self.declare(name, Some(BTreeSet::clone(&members)), at_name, cx))?;
                return Ok(true);
            }
            _ => return Ok(true),
        }
        Ok(step.action.inner_steps().next().is_some())
    }
}

/// Takes the device off a condition's criteria, for its step.
fn device_of_condition(criteria: &mut [Criterion], form: &Form) -> Read<Option<String>> {
    let is_about_device = |own: &Criterion| own.check.leaves().iter().any(|leaf| leaf.expression().is_none());
    let named = criteria.iter_mut().map(|criterion| (is_about_device(criterion), criterion.device.take()));
    let mut devices: BTreeSet<Option<String>> = named.filter_map(|(counts, device)| counts.then_some(device)).collect();
    if devices.len() > 1 {
        return Err(form.node.error("a condition is decided on one device").hint("put one `if` inside another"));
    }
    Ok(devices.pop_first().flatten())
}

/// The keys of a list whose items are all maps.
fn columns(items: &Value) -> Option<BTreeSet<String>> {
    let rows =
        items.as_array().filter(|rows| !rows.is_empty())?.iter().map(Value::as_object).collect::<Option<Vec<_>>>()?;
    Some(rows.into_iter().flat_map(Map::keys).cloned().collect())
}

/// Each level takes two of the 128 that a stored plan's JSON may have.
const DEEPEST: usize = 16;
