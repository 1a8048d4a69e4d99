//! Working out a step's expressions, once, as it begins; and checking that someone else worked them out right.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tapproof_screen::text::quote;
use tapproof_types::{
    defaults::is_default,
    error::{Code as ErrorCode, Error},
    ids::Digest,
};

use super::{Cursor, Next, Running, State, Violation, blocks::Rounds, violation};
use crate::{
    Action, Check, Criterion, Http, HttpAnswer, Scope, Step,
    script::{Code, LARGEST_VALUE, Progress, Sandbox, ScriptFault, TIME_LIMIT, Variables},
    template::{self, HEAVIEST, TemplateError},
    values::{Truth, Values, brief, brief_of},
};

/// What a step's code came to, or that of the success criteria. Only its time is taken on trust.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evaluation {
    /// The Unix time that the code saw.
    pub now_ms: i64,
    /// Of each value in turn: its JSON, or the digest of that if it is long.
    #[serde(skip_serializing_if = "is_default")]
    pub values: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub log: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// It ran out of time or memory, which another machine need not do at the same point.
    #[serde(skip_serializing_if = "is_default")]
    pub hit_limit: bool,
    /// How long a flow's code waited on its clock, which whoever ran it then waits in earnest.
    #[serde(skip_serializing_if = "is_default")]
    pub slept_ms: u64,
    /// A flow's code is waiting for the answer to this, and goes on when it is evaluated again.
    #[serde(skip)]
    pub request: Option<Http>,
}

/// What lasts for one evaluation.
struct Evaluator<'c> {
    sandbox: &'c mut Sandbox,
    values: Values,
    scope: Scope,
    /// The values of the scope's variables.
    own: Variables,
    time_limit: Duration,
    began: Instant,
    /// The [weight](template::weight) of the values that it has worked out.
    weight: usize,
    evaluation: Evaluation,
    note: Option<String>,
    holds: Option<bool>,
    rounds: Option<Rounds>,
    /// `None` if the code may send no request.
    answers: Option<VecDeque<HttpAnswer>>,
    is_of_flow: bool,
}

impl Evaluation {
    /// No `retry` follows it.
    pub(super) fn ends_the_task(&self) -> bool {
        let is_final = |error: &Error| matches!(error.code, ErrorCode::Timeout | ErrorCode::FlowError);
        self.hit_limit || self.error.as_ref().is_some_and(is_final)
    }
}

impl Cursor {
    /// Whether [`Self::evaluate`] is due: for the step under way, or before the wait for the success criteria.
    pub fn needs_evaluation(&self) -> bool {
        match &self.state {
            State::Running(Running { index, evaluation: None, is_refusal: false, .. }) => {
                let step = &self.runs[*index].step;
                step.scope.is_some() || step.is_logic_or_http() || !self.has_budget()
            }
            State::Between => self.plan.scope.is_some() && matches!(self.next(), Next::Verify(_)),
            State::Running(_) | State::Verifying(..) | State::Failed => false,
        }
    }

    /// It may take twice [`TIME_LIMIT`]: no further expression is begun once that has passed.
    pub fn evaluate(&mut self, now_ms: i64) -> Evaluation {
        self.work_out(now_ms, TIME_LIMIT, None)
    }

    /// Works it out again, unless it is this cursor's own.
    pub fn check(&mut self, claimed: &Evaluation) -> Result<(), Violation> {
        if let State::Running(Running { evaluation: Some(own), .. }) | State::Verifying(own, false) = &self.state
            && own == claimed
        {
            return Ok(());
        }
        if !self.needs_evaluation() || (claimed.hit_limit && claimed.error.is_none()) {
            return violation("values are given for a step that has no code");
        }
        let name = self.current().map_or("the success criteria".to_owned(), |(_, run)| run.path.name());
        let own = self.work_out(claimed.now_ms, REPLAY_TIME_LIMIT, claimed.hit_limit.then_some(claimed));
        // An error's words may differ from one version of QuickJS to the next.
        let gist = |evaluation: &Evaluation| (evaluation.error.as_ref().map(|error| error.code), evaluation.hit_limit);
        if own.request.is_some() || own.values != claimed.values || gist(&own) != gist(claimed) {
            return violation(format!("the code of {name} does not give the result that is on record"));
        }
        Ok(())
    }

    /// `given_up` is the record of code that hit a limit, and is not run again.
    fn work_out(&mut self, now_ms: i64, time_limit: Duration, given_up: Option<&Evaluation>) -> Evaluation {
        let (run, plan) = (self.current().map(|(_, run)| run.clone()), self.plan.clone());
        let is_again = matches!(self.state, State::Running(Running { is_again: true, .. }));
        let has_steps = run.as_ref().and_then(|run| self.step_at(&run.path)?.action.inner_steps().next()).is_some();
        let is_out_of_steps = !(self.has_budget() || (is_again && has_steps));
        let scope = run.as_ref().map_or(&plan.scope, |run| &run.step.scope);
        let scope = scope.as_deref().cloned().unwrap_or_default();
        // A variable that an `include` was given may stand for one that has no value yet.
        let own = scope.vars.iter().filter_map(|(name, template)| {
            Some((name.clone(), Arc::new(self.values.fill_json(&template.as_str().into()).ok()?)))
        });
        let answers = match &mut self.state {
            State::Running(running) if run.as_ref().is_some_and(|run| run.step.has_requesting_code()) => {
                Some(std::mem::take(&mut running.answers))
            }
            _ => None,
        };
        let mut evaluator = Evaluator {
            own: own.collect(),
            answers,
            is_of_flow: run.as_ref().is_some_and(|run| run.step.command.is_some()),
            sandbox: &mut self.sandbox,
            values: self.values.only_variables(),
            began: Instant::now(),
            weight: 0,
            scope,
            time_limit,
            evaluation: given_up.cloned().unwrap_or(Evaluation { now_ms, ..Evaluation::default() }),
            note: None,
            holds: None,
            rounds: None,
        };
        let outcome = match &run {
            _ if given_up.is_some() => Ok(()),
            Some(_) if is_out_of_steps => {
                let message = format!("the task has used up its {} steps", plan.budgets.max_steps);
                Err(Error::new(ErrorCode::Timeout, message).hint("end the loop sooner, or raise `budgets.max_steps`"))
            }
            Some(run) => evaluator.step(&run.step, is_again),
            None => {
                let own = plan.success_criteria.iter().filter(|own| Some(&own.device) == self.unverified.front());
                evaluator.criteria(&own.cloned().collect::<Vec<_>>())
            }
        };
        let Evaluator { values, mut evaluation, note, holds, rounds, .. } = evaluator;
        if evaluation.request.is_some() {
            return evaluation;
        }
        evaluation.slept_ms = self.sandbox.take_sleep_ms();
        evaluation.log.extend(self.sandbox.take_log());
        evaluation.error = evaluation.error.or(outcome.err());
        if evaluation.hit_limit {
            self.sandbox.restart();
        } else if values.weight <= HEAVIEST || evaluation.error.is_none() {
            self.values = values;
        }
        match &mut self.state {
            State::Running(running) => {
                (running.evaluation, running.holds, running.rounds) = (Some(evaluation.clone()), holds, rounds);
                let run = &mut self.runs[running.index];
                (run.note, run.log) = (note, evaluation.log.clone());
            }
            state => *state = State::Verifying(evaluation.clone(), false),
        }
        evaluation
    }
}

impl Evaluator<'_> {
    fn step(&mut self, step: &Step, is_again: bool) -> Result<(), Error> {
        let number = self.scope.number.clone();
        self.expressions_in(&number)?;
        match &step.action {
            Action::Retry { .. } if number.is_some() => {
                let attempts = self.values.fill(&number).ok().flatten().and_then(|text| text.parse().ok());
                self.rounds = attempts.map(Rounds::Times);
            }
            Action::Set { values } => {
                let mut notes = Vec::new();
                for (name, written) in values {
                    let value = self.json(written)?;
                    notes.push(format!("{name} = {}", brief_of(name, &value)));
                    self.values.set(name, value);
                    if self.values.weight > HEAVIEST {
                        return Err(self.unfilled(&TemplateError::TooLarge));
                    }
                }
                self.note = Some(notes.join(", "));
            }
            Action::Script { file, code } => {
                let output = self.run(Code::Script(code.clone()), file.as_deref())?;
                self.note = Some(format!("output = {}", brief(&output)));
            }
            Action::Assert { expression } => {
                let Truth { holds, message } = self.condition(expression)?;
                if !holds {
                    let why = if self.is_of_flow { message } else { format!("{expression}: {message}") };
                    return Err(Error::new(ErrorCode::VerificationFailed, why));
                }
                self.note = Some(message);
            }
            Action::Repeat { times, each, condition, .. } => {
                self.rounds = match (times, each) {
                    _ if is_again => None,
                    (_, Some(each)) => Some(self.items(each)?),
                    (Some(times), None) => {
                        self.expressions_in(times)?;
                        let times = self.values.fill(times).map_err(|error| self.unfilled(&error))?;
                        Some(Rounds::Times(times.known().ok_or_else(|| self.fail("`times` is not a whole number"))?))
                    }
                    (None, None) => Some(Rounds::Open),
                };
                self.criteria(condition)?;
            }
            action => {
                self.expressions_in(action)?;
                self.conditions_in(action.criteria())?;
            }
        }
        let condition = step.action.condition();
        if !condition.is_empty() && !step.action.condition_reads_screen() {
            let holds =
                |leaf: &&Check| leaf.expression().and_then(|own| self.values.truth(own)).is_some_and(|it| it.holds);
            self.holds = Some(condition.iter().all(|criterion| criterion.check.leaves().iter().any(holds)));
        }
        Ok(())
    }

    fn criteria(&mut self, criteria: &[Criterion]) -> Result<(), Error> {
        self.expressions_in(&criteria)?;
        self.conditions_in(criteria)
    }

    fn items(&mut self, each: &Value) -> Result<Rounds, Error> {
        match self.json(each)? {
            Value::Array(items) => Ok(Rounds::Each(items)),
            other => Err(self.fail(&format!("`each` needs a list, and got {}", brief(&other)))),
        }
    }

    fn json(&mut self, written: &Value) -> Result<Value, Error> {
        self.expressions(template::names_in_json(written))?;
        let value = self.values.fill_json(written).map_err(|error| self.unfilled(&error))?;
        self.record(&value)?;
        Ok(value)
    }

    fn expressions_in(&mut self, item: &impl Serialize) -> Result<(), Error> {
        self.expressions(template::names(item))
    }

    fn expressions(&mut self, names: Vec<String>) -> Result<(), Error> {
        for expression in names.into_iter().filter(|name| template::is_expression(name)) {
            let value = self.run(Code::Expression(expression.clone()), None)?;
            Arc::make_mut(&mut self.values.expressions).insert(expression, Arc::new(value));
        }
        Ok(())
    }

    fn conditions_in(&mut self, criteria: &[Criterion]) -> Result<(), Error> {
        let leaves = criteria.iter().flat_map(|criterion| criterion.check.leaves());
        let mut conditions = BTreeMap::new();
        for expression in leaves.filter_map(Check::expression) {
            conditions.insert(expression.to_owned(), self.condition(expression)?);
        }
        self.values.conditions = Arc::new(conditions);
        Ok(())
    }

    /// Every variable from a file or a screen is text, in which JavaScript would take "false" and "0" for true.
    fn condition(&mut self, expression: &str) -> Result<Truth, Error> {
        let holds = match self.run(Code::Expression(expression.to_owned()), None)? {
            Value::Bool(holds) => holds,
            Value::String(word) if word.eq_ignore_ascii_case("true") => true,
            Value::String(word) if word.eq_ignore_ascii_case("false") => false,
            other => {
                let error = self.fail(&format!("{expression} is {}, which is neither true nor false", brief(&other)));
                return Err(error.hint("compare it with something, as in `count > 0` or `name != ''`"));
            }
        };
        Ok(Truth::new(holds, expression, &self.variables()))
    }

    /// `file` is where a script's own lines are, if they are not in the plan.
    fn run(&mut self, code: Code, file: Option<&str>) -> Result<Value, Error> {
        let (variables, now_ms) = (self.variables(), self.evaluation.now_ms);
        let ran = match self.began.elapsed() < self.time_limit {
            true => self.sandbox.run_asking(code.clone(), &variables, now_ms, self.time_limit, self.answers.as_mut()),
            false => Err(ScriptFault::out_of_time(self.time_limit)),
        };
        let ScriptFault { message, line, hit_limit } = match ran {
            Ok(Progress::Done(value)) => return self.record(&value).map(|()| value),
            Ok(Progress::Asks(request)) => {
                self.evaluation.request = Some(request);
                return Err(self.fail("it is waiting for an answer"));
            }
            Err(fault) => fault,
        };
        self.evaluation.hit_limit = hit_limit;
        let error = match (code, file, line) {
            (Code::Expression(_), ..) | (_, None, _) if self.is_of_flow => self.fail(&message),
            (Code::Expression(source), ..) => self.fail(&format!("in {}: {message}", quote(&source))),
            (_, Some(file), Some(line)) => Error::new(ErrorCode::ActionFailed, format!("{file}:{line}: {message}")),
            (_, Some(file), None) => self.fail(&format!("in {file}: {message}")),
            (_, None, Some(line)) => self.fail(&format!("in line {line} of the script: {message}")),
            (_, None, None) => self.fail(&message),
        };
        // In a flow, neither `optional` nor `retry` covers it.
        Err(if self.is_of_flow { Error { code: ErrorCode::FlowError, ..error } } else { error })
    }

    fn variables(&self) -> Variables {
        self.values.variables.iter().chain(&self.own).map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    fn record(&mut self, value: &Value) -> Result<(), Error> {
        self.weight = self.weight.saturating_add(template::weight(value));
        if self.weight > HEAVIEST {
            return Err(self.unfilled(&TemplateError::TooLarge));
        }
        let json = value.to_string();
        if json.len() > LARGEST_VALUE {
            return Err(self.fail(&format!("a value is larger than {} MiB", LARGEST_VALUE >> 20)));
        }
        let kept = if json.len() > LONGEST_RECORDED { Digest::of(json.as_bytes()).to_string() } else { json };
        self.evaluation.values.push(kept);
        Ok(())
    }

    fn unfilled(&self, error: &TemplateError) -> Error {
        self.fail(&error.to_string())
    }

    fn fail(&self, message: &str) -> Error {
        let place = self.scope.at.as_ref().map(|at| format!("{at}: ")).unwrap_or_default();
        Error::new(ErrorCode::ActionFailed, place + message)
    }
}

/// A slower or busier machine must not take a script that ended for one that does not.
const REPLAY_TIME_LIMIT: Duration = Duration::from_secs(30);
const LONGEST_RECORDED: usize = 200;
