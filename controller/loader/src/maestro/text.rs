//! A flow's texts and variables. Each `${...}` is JavaScript. One that only uses variables whose values are known is
//! worked out here; any other becomes a call of `$flow`, with the variables that it can see.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    sync::LazyLock,
};

use regex::Regex;
use serde_json::{Value, json};
use tapproof_plan::{
    Action, Scope, Step,
    flow::COPIED_TEXT,
    script::{Code, TIME_LIMIT, Variables, lexer},
    template::{self, Piece},
};
use tapproof_types::device::Platform;

use super::{FlowReader, Place, args};
use crate::tree::{Node, Read};

pub(super) type Env = Rc<BTreeMap<String, Variable>>;

#[derive(Clone)]
pub(super) enum Variable {
    /// A secret is its marker.
    Known(String),
    /// The plan's variable of this name will hold it.
    Later(String),
}

/// A text as its known parts, and the expressions between them.
#[derive(Clone)]
pub(super) struct Text(Vec<Part>);

#[derive(Clone)]
enum Part {
    Known(String),
    Code { call: String, sends_requests: bool },
}

/// Reads the texts of one step, and gathers what they need.
pub(super) struct Texts<'t> {
    flow: &'t FlowReader<'t>,
    place: &'t Place<'t>,
    /// The steps that must run first, since only the controller sends requests.
    pub before: Vec<Step>,
    pub scope: Scope,
    has_code: bool,
    /// A text has the marker of a secret that was not given, so its code has worked on a real one.
    pub has_spoilt_secret: bool,
}

impl<'t> FlowReader<'t> {
    pub(super) fn texts(&'t self, node: &Node, place: &'t Place<'t>) -> Texts<'t> {
        let scope = Scope { at: Some(node.place.file_and_line()), ..Scope::default() };
        Texts { flow: self, place, before: Vec::new(), scope, has_code: false, has_spoilt_secret: false }
    }
}

impl FlowReader<'_> {
    pub(super) fn known_text(&self, node: &Node, place: &Place<'_>) -> Read<Option<String>> {
        Ok(self.text(&args::text(node)?, &place.env).known())
    }

    /// The variables from here on, with those under this map's `env`. None of them sees another.
    pub(super) fn define(&self, map: &Node, place: &Place<'_>, steps: &mut Vec<Step>) -> Read<Env> {
        let mut env = (*place.env).clone();
        for (name, node) in args::entries(map, "env")? {
            let (text, mut texts) = (self.text(&args::text(node)?, &place.env), self.texts(node, place));
            self.reader.room.take(text.known().map_or(0, |known| known.len()), &node.place)?;
            env.insert(name, text.known().map_or_else(|| Variable::Later(texts.set_aside(&text)), Variable::Known));
            steps.append(&mut texts.before);
        }
        Ok(env.into())
    }

    /// A name for a variable of the plan, which no flow would use.
    pub(super) fn new_variable(&self) -> String {
        let mut found = self.found.borrow_mut();
        found.variables += 1;
        format!("flowValue{}", found.variables)
    }

    pub(super) fn text(&self, written: &str, env: &Env) -> Text {
        // An expression has no `$` in it, and runs to the last brace before the next.
        static EXPRESSION: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(\\?)\$\{([^$]*)\}").expect("a valid regex"));
        let (mut parts, mut done) = (Vec::new(), 0);
        for found in EXPRESSION.captures_iter(written) {
            let (whole, code) = (found.get_match(), &found[2]);
            parts.push(Part::Known(written[done..whole.start()].to_owned()));
            parts.push(match env.get(code.trim()).filter(|_| !GLOBALS.contains(&code.trim())) {
                _ if !found[1].is_empty() => Part::Known(whole.as_str()[1..].to_owned()),
                _ if code.trim().is_empty() => Part::Known(String::new()),
                Some(Variable::Known(value)) => Part::Known(value.clone()),
                _ => self.expression(code, env),
            });
            done = whole.end();
        }
        parts.push(Part::Known(written[done..].to_owned()));
        parts.retain(|part| !matches!(part, Part::Known(text) if text.is_empty()));
        Text(parts)
    }

    fn expression(&self, code: &str, env: &Env) -> Part {
        let (arguments, sends_requests) = self.arguments(code, env);
        let call = format!("$flow.text({}, {arguments})", json!(code));
        let is_fixed = |reference: &lexer::Reference<'_>| {
            (reference.chain == "maestro.platform" || !GLOBALS.contains(&reference.name))
                && !matches!(env.get(reference.name), Some(Variable::Later(_)))
                && !self.reader.known.borrow().contains_key(reference.name)
        };
        if lexer::references(code).iter().all(is_fixed)
            && let Ok(Value::String(value)) =
                self.sandbox.borrow_mut().run(Code::Expression(call.clone()), &Variables::new(), 0, TIME_LIMIT)
        {
            return Part::Known(value);
        }
        let secrets = secrets_in(&arguments).map(str::to_owned);
        self.found.borrow_mut().secrets.extend(secrets);
        Part::Code { call, sends_requests }
    }

    /// A script's code, with its variables set on its first line, and whether it may send requests.
    pub(super) fn script(&self, code: &str, env: &Env) -> (String, bool) {
        let names = lexer::references(code).into_iter().map(|reference| reference.name.to_owned());
        self.found.borrow_mut().script_names.extend(names);
        let (arguments, sends_requests) = self.arguments(code, env);
        self.found.borrow_mut().secrets.extend(secrets_in(&arguments).map(str::to_owned));
        (format!("$flow.enter({arguments}); {code}"), sends_requests)
    }

    /// The platform and the variables for some code, as JavaScript. Only those that it may use go into the plan.
    fn arguments(&self, code: &str, env: &Env) -> (String, bool) {
        let found = self.found.borrow();
        let mut names: BTreeSet<&str> = lexer::references(code).iter().map(|reference| reference.name).collect();
        if names.contains("output") && code.contains('(') {
            names.extend(found.script_names.iter().map(String::as_str));
        }
        let entry = |name: &&str| match env.get(*name)? {
            Variable::Known(value) => Some(format!("{}: {}", json!(name), json!(value))),
            Variable::Later(variable) => Some(format!("{}: {variable}", json!(name))),
        };
        let platform = if self.platform == Platform::Mock { Platform::Android } else { self.platform };
        let entries: Vec<String> = names.iter().filter_map(entry).collect();
        (format!("\"{platform}\", {{{}}}", entries.join(", ")), names.contains("http"))
    }
}

impl Text {
    pub(super) fn known(&self) -> Option<String> {
        self.0.iter().map(|part| if let Part::Known(text) = part { Some(text.as_str()) } else { None }).collect()
    }

    /// One JavaScript expression that gives it.
    pub(super) fn expression(&self) -> String {
        let each = self.0.iter().map(|part| match part {
            Part::Known(text) => json!(text).to_string(),
            Part::Code { call, .. } => call.clone(),
        });
        each.reduce(|before, next| format!("{before} + {next}")).unwrap_or("\"\"".to_owned())
    }

    pub(super) fn sends_requests(&self) -> bool {
        self.0.iter().any(|part| matches!(part, Part::Code { sends_requests: true, .. }))
    }
}

impl Texts<'_> {
    pub(super) fn read(&self, written: &str) -> Text {
        self.flow.text(written, &self.place.env)
    }

    pub(super) fn of(&mut self, node: &Node) -> Read<String> {
        let template = self.template(&args::text(node)?);
        self.flow.reader.room.take(template.len(), &node.place).map(|()| template)
    }

    /// The same for a place that takes no spaces, as code would have.
    pub(super) fn as_a_word(&mut self, node: &Node) -> Read<String> {
        let text = self.read(&args::text(node)?);
        if text.known().is_some() { self.of(node) } else { Ok(format!("${{{}}}", self.set_aside(&text))) }
    }

    /// A plan's template for a flow's text.
    pub(super) fn template(&mut self, written: &str) -> String {
        let text = self.read(written);
        let Some(known) = text.known() else { return format!("${{{}}}", self.expression(&text)) };
        let mut parts = known.split("⟦secret.");
        let mut pieces = vec![Ok(parts.next().unwrap_or_default())];
        for (name, rest) in parts.map(|part| part.split_once('⟧').unwrap_or(("", part))) {
            self.has_spoilt_secret |= !self.flow.reader.options.secrets.iter().any(|own| own == name);
            pieces.extend([Err(format!("secret.{name}")), Ok(rest)]);
        }
        let pieces =
            pieces.iter().map(|piece| piece.as_ref().map_or_else(|name| Piece::Name(name), |text| Piece::Text(text)));
        template::join(&pieces.collect::<Vec<_>>())
    }

    /// An expression for a step that may be a node's.
    pub(super) fn expression(&mut self, text: &Text) -> String {
        self.has_code = true;
        if text.sends_requests() { format!("({})", self.set_aside(text)) } else { format!("({})", text.expression()) }
    }

    /// The same for a step's only code, where the step needs no device.
    pub(super) fn only_expression(&mut self, text: &Text) -> String {
        (self.has_code, self.scope.sends_requests) = (true, text.sends_requests());
        text.expression()
    }

    /// Has a step of its own work it out, and gives the variable.
    fn set_aside(&mut self, text: &Text) -> String {
        let name = self.flow.new_variable();
        let values = [(name.clone(), format!("${{({})}}", text.expression()).into())].into_iter().collect();
        let scope = Scope { sends_requests: text.sends_requests(), number: None, ..self.scope.clone() };
        self.before.push(Step {
            scope: Some(scope.into()),
            command: Some(String::new()),
            ..Action::Set { values }.into()
        });
        name
    }

    /// The step with what its code needs. `command` is its description.
    pub(super) fn step(&self, action: Action, command: &str) -> Step {
        let has_code = self.has_code || self.scope.sends_requests || !action.needs_device();
        let device = self.place.plan.device.clone().filter(|_| action.needs_device());
        let command = Some(tapproof_types::url_password::hide_passwords(command).into_owned());
        Step { scope: has_code.then(|| self.scope.clone().into()), command, device, ..action.into() }
    }
}

fn secrets_in(text: &str) -> impl Iterator<Item = &str> {
    text.split("⟦secret.").skip(1).filter_map(|part| Some(part.split_once('⟧')?.0))
}

/// Code that uses one of these may give another value, or do something, when it runs.
const GLOBALS: [&str; 14] = [
    "output",
    "maestro",
    "http",
    "faker",
    "console",
    "Math",
    "Date",
    "eval",
    "Function",
    "globalThis",
    "this",
    "unique",
    "fake",
    COPIED_TEXT,
];
