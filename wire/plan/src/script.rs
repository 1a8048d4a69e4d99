//! Runs a plan's JavaScript in QuickJS, which has no files, processes, network or secrets.
//!
//! Its clock and its random numbers are given to it, so the same code gives the same result on the node and in the judge.
//! It runs on a thread of its own, so that a built-in function which never returns cannot hold up its caller.

mod engine;
pub mod lexer;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, mpsc},
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::Value;
use tapproof_types::ids::Digest;

use crate::{Http, HttpAnswer};

/// By name.
pub type Variables = BTreeMap<String, Arc<Value>>;

/// One task's JavaScript. Its thread starts with the first code, and ends when this is dropped.
pub struct Sandbox {
    seed: String,
    /// How many times it has been started afresh.
    generation: u32,
    worker: Option<Worker>,
    log: Log,
    /// What the last script left in `output`, as JSON. A fresh engine starts from it.
    output: String,
    /// It has Maestro's globals too.
    is_for_flow: bool,
    /// How far code has moved its clock by reading it.
    sleep_ms: u64,
}

pub(crate) enum Progress {
    Done(Value),
    /// The code waits until it is run again with an answer to this.
    Asks(Http),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Code {
    Expression(String),
    /// It runs as the body of a function, and its value is `output` as it then stands.
    Script(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ScriptFault {
    pub message: String,
    /// In the code that was run, from 1.
    pub line: Option<usize>,
    /// It ran out of time or memory. Its engine is not used again.
    pub hit_limit: bool,
}

struct Worker {
    jobs: mpsc::Sender<Job>,
    answers: mpsc::Sender<HttpAnswer>,
    replies: Mutex<mpsc::Receiver<Reply>>,
    /// The variables as the thread has them.
    known: Variables,
    /// The request whose answer the thread is waiting for.
    request: Option<Http>,
}

enum Reply {
    /// With the milliseconds that the code moved its clock.
    Done(Result<Value, ScriptFault>, u64),
    Asks(Http),
}

struct Job {
    code: Code,
    /// Nothing for a variable that is gone.
    changes: Vec<(String, Option<Arc<Value>>)>,
    now_ms: i64,
    time_limit: Duration,
    may_ask: bool,
}

type Log = Arc<Mutex<Vec<String>>>;

impl Sandbox {
    /// `seed` decides its random numbers.
    pub fn new(seed: &str, is_for_flow: bool) -> Self {
        let (seed, output) = (seed.to_owned(), "{}".to_owned());
        Self { seed, generation: 0, worker: None, log: Log::default(), output, is_for_flow, sleep_ms: 0 }
    }

    /// `now_ms` is the Unix time that the code sees.
    pub fn run(
        &mut self,
        code: Code,
        variables: &Variables,
        now_ms: i64,
        time_limit: Duration,
    ) -> Result<Value, ScriptFault> {
        match self.run_asking(code, variables, now_ms, time_limit, None)? {
            Progress::Done(value) => Ok(value),
            Progress::Asks(_) => Err(ScriptFault::limit("it is waiting for an answer")),
        }
    }

    /// The same for code that may send requests. It is given `answers` in turn, and goes on from where it last asked.
    pub(crate) fn run_asking(
        &mut self,
        code: Code,
        variables: &Variables,
        now_ms: i64,
        time_limit: Duration,
        mut answers: Option<&mut VecDeque<HttpAnswer>>,
    ) -> Result<Progress, ScriptFault> {
        let mut worker = self.worker.take().map_or_else(|| self.start(), Ok)?;
        let is_script = matches!(code, Code::Script(_));
        // A thread that has ended gives no reply, which is noticed next.
        if worker.request.is_none() {
            let changes = worker.catch_up(variables);
            let _ = worker.jobs.send(Job { code, changes, now_ms, time_limit, may_ask: answers.is_some() });
        }
        let result = loop {
            if let Some(request) = worker.request.take() {
                let Some(answer) = answers.as_mut().and_then(|answers| answers.pop_front()) else {
                    self.worker = Some(Worker { request: Some(request.clone()), ..worker });
                    return Ok(Progress::Asks(request));
                };
                let _ = worker.answers.send(answer);
            }
            match worker.replies.get_mut().recv_timeout(time_limit + INTERRUPT_GRACE) {
                Ok(Reply::Asks(request)) => worker.request = Some(request),
                Ok(Reply::Done(result, sleep_ms)) => {
                    self.sleep_ms = self.sleep_ms.saturating_add(sleep_ms);
                    break result;
                }
                Err(mpsc::RecvTimeoutError::Timeout) => break Err(ScriptFault::out_of_time(time_limit)),
                Err(mpsc::RecvTimeoutError::Disconnected) => {
                    break Err(ScriptFault::limit("the JavaScript engine failed"));
                }
            }
        };
        if let Some(output) = result.as_ref().ok().filter(|_| is_script) {
            self.output = output.to_string();
        }
        self.worker = (!result.as_ref().is_err_and(|fault| fault.hit_limit)).then_some(worker);
        result.map(Progress::Done)
    }

    /// Whether the code is JavaScript. It is not run.
    pub fn check(&mut self, code: &Code) -> Result<(), ScriptFault> {
        let never_called = match code {
            Code::Expression(source) => format!("() => ({source}\n);"),
            Code::Script(source) => format!("(function () {{{source}\n}});"),
        };
        self.run(Code::Script(never_called), &Variables::new(), 0, TIME_LIMIT).map(drop)
    }

    /// Whether this word means something with no variable set: a keyword, or a global such as `Math`.
    pub fn knows(&mut self, word: &str) -> bool {
        let code = Code::Expression(format!("'{word}' in globalThis || ({word}, true)"));
        let is_undefined = |fault: ScriptFault| fault.message.starts_with("ReferenceError");
        !self.run(code, &Variables::new(), 0, TIME_LIMIT).is_err_and(is_undefined)
    }

    /// Forgets whatever scripts have stored outside `output`, and gives other random numbers from now on.
    pub(crate) fn restart(&mut self) {
        (self.worker, self.log, self.generation) = (None, Log::default(), self.generation + 1);
    }

    /// How long a flow's code has spun on its clock since the last call, which is how such code sleeps.
    pub(crate) fn take_sleep_ms(&mut self) -> u64 {
        Some(std::mem::take(&mut self.sleep_ms)).filter(|&ms| self.is_for_flow && ms >= SHORTEST_SLEEP_MS).unwrap_or(0)
    }

    /// The lines that have been logged since the last call.
    pub(crate) fn take_log(&mut self) -> Vec<String> {
        std::mem::take(&mut self.log.lock())
    }

    fn start(&self) -> Result<Worker, ScriptFault> {
        let ((jobs, inbox), (outbox, replies), (answers, answered)) =
            (mpsc::channel(), mpsc::channel(), mpsc::channel());
        let (seed, log) = (Digest::of(format!("{} {}", self.seed, self.generation).as_bytes()), self.log.clone());
        let thread = std::thread::Builder::new().name("javascript".to_owned()).stack_size(engine::THREAD_STACK_BYTES);
        let (output, answered) = (self.output.clone(), self.is_for_flow.then_some(answered));
        let started = thread.spawn(move || engine::serve(seed.as_str(), &output, log, &inbox, answered, &outbox));
        started.map_err(|error| ScriptFault::limit(format!("the JavaScript engine could not start: {error}")))?;
        Ok(Worker { jobs, answers, replies: Mutex::new(replies), known: Variables::new(), request: None })
    }
}

impl Worker {
    /// What the thread must be told to have these variables.
    fn catch_up(&mut self, variables: &Variables) -> Vec<(String, Option<Arc<Value>>)> {
        let known = std::mem::replace(&mut self.known, variables.clone());
        let is_new =
            |(name, value): &(&String, &Arc<Value>)| known.get(*name).is_none_or(|own| !Arc::ptr_eq(own, value));
        let changed = variables.iter().filter(is_new).map(|(name, value)| (name.clone(), Some(value.clone())));
        changed
            .chain(known.keys().filter(|name| !variables.contains_key(*name)).map(|name| (name.clone(), None)))
            .collect()
    }
}

impl ScriptFault {
    fn limit(message: impl Into<String>) -> Self {
        Self { message: message.into(), line: None, hit_limit: true }
    }

    pub(crate) fn out_of_time(limit: Duration) -> Self {
        Self::limit(format!("it was stopped after running for {} s", limit.as_secs()))
    }
}

/// For one expression or script.
pub const TIME_LIMIT: Duration = Duration::from_secs(2);
/// Of one value as JSON.
pub const LARGEST_VALUE: usize = 4 << 20;
/// QuickJS looks at the time only every so many instructions.
const INTERRUPT_GRACE: Duration = Duration::from_secs(1);
const SHORTEST_SLEEP_MS: u64 = 100;
