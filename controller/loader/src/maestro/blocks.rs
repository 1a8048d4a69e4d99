//! Lists of commands, and the commands that have others inside: `runFlow`, `retry`, `repeat`, and a script under a `when`.

use serde_json::json;
use tapproof_plan::{Action, Check, Count, Criterion, Launch, Step};
use tapproof_screen::text::quote;
use tapproof_types::saved;

use super::{
    FlowFile, FlowReader, Place,
    args::{self, Args},
    query::Condition,
    text::{Texts, Variable},
};
use crate::{
    form::Table,
    tree::{Node, Read},
    vars::Scope,
    walk::Context,
};

impl FlowReader<'_> {
    pub(super) fn commands(&self, list: &Node, place: &Place<'_>, steps: &mut Vec<Step>) -> Read<()> {
        if place.depth > DEEPEST {
            return Err(list.error(format!("commands are nested deeper than {DEEPEST}")));
        }
        let mut is_cleared = false;
        for node in args::list(list)? {
            if is_ours(node) {
                is_cleared = false;
                self.our_step(node, place, steps)?;
                continue;
            }
            let (args, before) = (Args::of(node)?, steps.len());
            self.remark_on(&args);
            match args.name {
                "runFlow" | "runScript" | "retry" | "repeat" => self.block(&args, place, steps)?,
                _ => self.command(&args, place, steps)?,
            }
            self.reader.note_place(&mut steps[before..], node);
            // No driver clears an app without starting it, so a launch that follows at once does both.
            if std::mem::replace(&mut is_cleared, args.name == "clearState")
                && let [.., cleared, next] = &mut steps[..]
            {
                clear_at_launch(cleared, next);
            }
        }
        Ok(())
    }

    pub(super) fn hook(&self, file: &FlowFile, name: &str, place: &Place<'_>, steps: &mut Vec<Step>) -> Read<()> {
        args::field(&file.header, name).map_or(Ok(()), |list| self.commands(list, place, steps))
    }

    /// A step of a plan, which sees those of the flow's variables whose values are known.
    fn our_step(&self, node: &Node, place: &Place<'_>, steps: &mut Vec<Step>) -> Read<()> {
        let known = place.env.iter().filter_map(|(name, variable)| match variable {
            Variable::Known(value) if !value.contains('⟦') => Some((name.clone(), value.clone())),
            Variable::Known(_) | Variable::Later(_) => None,
        });
        let cx = Context { scope: Scope::of_plan(&known.collect(), &[], None)?, ..place.plan.clone() };
        self.reader.steps(node, &cx, steps)
    }

    fn block(&self, args: &Args, place: &Place<'_>, steps: &mut Vec<Step>) -> Read<()> {
        let condition =
            args.get("when").or(args.get("while")).map(|node| Condition::of(node, self.platform)).transpose()?;
        let (source, mut texts) = (args.text("file")?, self.texts(&args.node, place));
        let inside = Place { depth: place.depth + 1 + usize::from(condition.is_some()), ..place.clone() };
        let mut body = Vec::new();
        let when = condition.as_ref().map(|own| format!(" when {}", own.description)).unwrap_or_default();
        let (action, description) = match args.name {
            "repeat" => {
                self.commands(args.need("commands")?, &inside, &mut body)?;
                repeat(args, condition.as_ref(), body, &mut texts)?
            }
            "retry" => {
                self.body(args, &inside, &mut body)?;
                let written = args.text("maxRetries")?.unwrap_or("1".to_owned());
                let text = texts.read(&written);
                let times =
                    text.known().and_then(|known| known.parse::<u32>().ok()).map(|times| times.min(MOST_RETRIES));
                if times.is_none() {
                    texts.scope.number = Some(format!("${{$flow.attempts({})}}", texts.expression(&text)));
                }
                let source = source.map(|source| format!(" {source}")).unwrap_or_default();
                (
                    Action::Retry { times: times.unwrap_or(MOST_RETRIES), steps: body },
                    format!("Retry{source} {written} times"),
                )
            }
            "runScript" if condition.is_none() => {
                let script = self.run_script(args, place, &mut texts.before)?;
                texts.scope.sends_requests = script.sends_requests();
                (script.action, format!("Run {}", source.unwrap_or_default()))
            }
            name => {
                if name == "runScript" {
                    let script = self.run_script(args, &inside, &mut body)?;
                    body.push(script);
                } else {
                    self.body(args, &inside, &mut body)?;
                }
                let action = self.conditional(args, condition.unwrap_or_default(), body, place, &mut texts)?;
                (action, format!("Run {}{when}", source.as_deref().unwrap_or("flow")))
            }
        };
        let step = texts.step(action, &args.text("label")?.unwrap_or(description));
        steps.append(&mut texts.before);
        steps.push(Step { optional: args.flag("optional")?.unwrap_or(false), ..step });
        Ok(())
    }

    /// The screen is asked only if the rest of the condition holds.
    fn conditional(
        &self,
        args: &Args,
        when: Condition<'_>,
        then: Vec<Step>,
        place: &Place<'_>,
        texts: &mut Texts<'_>,
    ) -> Read<Action> {
        let only_if = |when: Vec<Criterion>, then| Action::If { when, then, otherwise: Vec::new() };
        Ok(match &when.text {
            _ if when.is_elsewhere => only_if(vec![never()], Vec::new()),
            None => only_if(texts.criteria(&when.selectors)?, then),
            Some(text) if when.selectors.is_empty() => {
                only_if(vec![truth(&texts.only_expression(&texts.read(text)))], then)
            }
            Some(text) => {
                let mut inner = self.texts(&args.node, place);
                let on_screen = only_if(inner.criteria(&when.selectors)?, then);
                let on_screen = inner.step(on_screen, "");
                inner.before.push(on_screen);
                only_if(vec![truth(&texts.only_expression(&texts.read(text)))], inner.before)
            }
        })
    }

    fn body(&self, args: &Args, place: &Place<'_>, steps: &mut Vec<Step>) -> Read<()> {
        let place = &Place { env: self.define(&args.map, place, steps)?, ..place.clone() };
        let at = match (args.get("file"), args.get("commands")) {
            (None, Some(commands)) => return self.commands(commands, place, steps),
            (Some(at), None) => at,
            _ => return Err(args.node.error(format!("{} needs either `file` or `commands`", args.name))),
        };
        let file = self.open(at)?;
        self.reader.check_chain(&file.name, at)?;
        let inside = |mut error: crate::PlanError| {
            error.0.included_from.push(at.error("").position());
            error
        };
        let file = FlowFile::parse(&file.name, &file.bytes, &self.reader.room).map_err(inside)?;
        self.reader.documents.borrow_mut().push(file.header.clone());
        self.sub_flow(&file, place, steps).map_err(inside)?;
        self.reader.documents.borrow_mut().pop();
        Ok(())
    }

    fn sub_flow(&self, file: &FlowFile, place: &Place<'_>, steps: &mut Vec<Step>) -> Read<()> {
        file.about()?;
        self.remark_on_header(&file.header);
        let place = &Place { env: self.define(&file.header, place, steps)?, app: file.app().clone(), ..place.clone() };
        let (mut own, mut closing) = (Vec::new(), Vec::new());
        self.hook(file, "onFlowStart", place, &mut own)?;
        self.commands(&file.commands, &Place { depth: place.depth + 1, ..place.clone() }, &mut own)?;
        self.hook(file, "onFlowComplete", place, &mut closing)?;
        if closing.is_empty() {
            steps.append(&mut own);
            return Ok(());
        }
        // Its hook runs after a failure too, which then counts.
        let (texts, has_ended) = (self.texts(&file.header, place), self.new_variable());
        let note = |is_so: bool| {
            texts.step(Action::Set { values: [(has_ended.clone(), json!(is_so))].into_iter().collect() }, "")
        };
        own.push(note(true));
        let attempt = texts.step(Action::If { when: Vec::new(), then: own, otherwise: Vec::new() }, "");
        steps.extend([note(false), Step { optional: true, ..attempt }].into_iter().chain(closing));
        let command = format!("Assert that each command of {} passed", file.stem());
        steps.push(texts.step(Action::Assert { expression: has_ended.clone() }, &command));
        Ok(())
    }

    fn run_script(&self, args: &Args, place: &Place<'_>, before: &mut Vec<Step>) -> Read<Step> {
        let (at, env) = (args.need("file")?, self.define(&args.map, place, before)?);
        let file = self.open(at)?;
        let code = saved::text(&file.bytes).map_err(|error| at.error(format!("cannot read {}: {error}", file.name)))?;
        self.reader.room.take(code.len(), &at.place)?;
        let (mut texts, (code, sends_requests)) =
            (self.texts(at, place), self.script(&code.replace("\r\n", "\n"), &env));
        texts.scope.sends_requests = sends_requests;
        Ok(texts.step(Action::Script { file: Some(file.name), code }, ""))
    }

    fn open(&self, at: &Node) -> Read<crate::File> {
        let path = args::text(at)?;
        let file = self.reader.files.read(at.place.file(), &path);
        file.map_err(|cause| at.error(format!("cannot read {}: {cause}", quote(&path))))
    }
}

fn repeat(
    args: &Args,
    condition: Option<&Condition<'_>>,
    steps: Vec<Step>,
    texts: &mut Texts<'_>,
) -> Read<(Action, String)> {
    let written = args.text("times")?;
    let times = written.as_ref().map(|written| {
        let text = texts.read(written);
        let known = text.known().and_then(|known| known.parse().ok());
        known.map_or_else(|| Count::Template(format!("${{$flow.rounds({})}}", texts.expression(&text))), Count::Known)
    });
    let description = match (condition, written) {
        (Some(own), Some(times)) => format!("Repeat while {} (up to {times} times)", own.description),
        (Some(own), None) => format!("Repeat while {}", own.description),
        (None, Some(times)) => format!("Repeat {times} times"),
        (None, None) => "Repeat indefinitely".to_owned(),
    };
    let mut criteria = Vec::new();
    if let Some(Condition { is_elsewhere, text, selectors, .. }) = condition {
        let is_only_code = selectors.is_empty() && !matches!(times, Some(Count::Template(_)));
        let text = text.as_ref().map(|text| texts.read(text));
        if !is_only_code && text.as_ref().is_some_and(|text| text.sends_requests()) {
            return Err(args.node.error("a `while` that may send a request can have nothing else to work out"));
        }
        criteria.extend(text.map(|text| truth(&texts.only_expression(&text))));
        criteria.extend(texts.criteria(selectors)?);
        if *is_elsewhere {
            criteria = vec![never()];
        }
    }
    Ok((Action::Repeat { times, each: None, condition: criteria, name: None, steps }, description))
}

/// `cleared` is the step of a `clearState`, and `next` that of the command after it.
fn clear_at_launch(cleared: &mut Step, next: &mut Step) {
    let clearing = cleared.action.inner_steps().next().unwrap_or(cleared);
    let Action::LaunchApp(Launch { app_id, .. }) = clearing.action.clone() else { return };
    match &mut next.action {
        Action::LaunchApp(launch) if launch.app_id == app_id => (launch.clear_state, launch.resume) = (true, false),
        Action::OpenUrl { url } if app_id.as_ref().is_some_and(|app| app.as_str() == url) => {
            next.action = Action::LaunchApp(Launch { app_id, clear_state: true, ..Launch::default() });
        }
        _ => return,
    }
    (cleared.action, cleared.device) = (Action::If { when: Vec::new(), then: Vec::new(), otherwise: Vec::new() }, None);
}

/// A step of a plan is known by its own spelling, where Maestro has no command of that name.
fn is_ours(node: &Node) -> bool {
    let name = node.text().or(node.pairs().and_then(<[_]>::first).map(|pair| &*pair.key));
    name.is_some_and(|name| !args::is_command(name) && Table::Steps.find(name).is_some_and(|term| term.name == name))
}

pub(super) fn truth(text: &str) -> Criterion {
    Check::Assert { expression: format!("$flow.isTrue({text})") }.into()
}

fn never() -> Criterion {
    Check::Assert { expression: "false".to_owned() }.into()
}

/// Each level takes two of the 128 that a stored plan's JSON may have.
const DEEPEST: usize = 32;
const MOST_RETRIES: u32 = 3;
