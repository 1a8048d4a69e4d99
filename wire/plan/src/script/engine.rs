//! The thread that owns one QuickJS context. `prelude.js` sets up what code in it can see.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::mpsc,
    time::Instant,
};

use rquickjs::{
    Coerced, Context, Ctx, Function, Object, Runtime,
    context::{EvalOptions, intrinsic},
};
use serde_json::Value;

use super::{Code, Job, LARGEST_VALUE, Log, Reply, ScriptFault, lexer::with_loop_lines};
use crate::HttpAnswer;

/// Everything but what shows the real time or the garbage collector.
type Intrinsics = (
    intrinsic::Date,
    intrinsic::Eval,
    intrinsic::RegExpCompiler,
    intrinsic::RegExp,
    intrinsic::Json,
    intrinsic::Proxy,
    intrinsic::MapSet,
    intrinsic::TypedArrays,
    intrinsic::Promise,
);

/// Runs jobs until their sender is dropped. If QuickJS cannot be set up, it ends at once. With `answers`, it is for a flow.
pub(super) fn serve(
    seed: &str,
    output: &str,
    log: Log,
    jobs: &mpsc::Receiver<Job>,
    answers: Option<mpsc::Receiver<HttpAnswer>>,
    replies: &mpsc::Sender<Reply>,
) -> rquickjs::Result<()> {
    let runtime = Runtime::new()?;
    runtime.set_memory_limit(MEMORY_BYTES);
    runtime.set_max_stack_size(THREAD_STACK_BYTES / 4);
    let deadline = Rc::new(Cell::new(None::<Instant>));
    let is_late = move |deadline: &Cell<Option<Instant>>| deadline.get().is_some_and(|at| Instant::now() >= at);
    runtime.set_interrupt_handler(Some(Box::new({
        let deadline = deadline.clone();
        move || is_late(&deadline)
    })));
    // An async function that throws would otherwise fail unseen.
    let rejections = Rc::new(RefCell::new(Vec::<ScriptFault>::new()));
    runtime.set_host_promise_rejection_tracker(Some(Box::new({
        let rejections = rejections.clone();
        move |_, _, reason, is_handled| {
            let fault = (!is_handled).then(|| fault_of(&reason));
            let mut rejections = rejections.borrow_mut();
            match fault {
                Some(fault) => rejections.push(fault),
                None => drop(rejections.pop()),
            }
        }
    })));

    Context::custom::<Intrinsics>(&runtime)?.with(|ctx| {
        let write_line = Function::new(ctx.clone(), move |line: String| add_line(&log, &line))?;
        let host: Object<'_> = ctx.eval::<Function<'_>, _>(PRELUDE)?.call((seed, output, write_line))?;
        let may_ask = Rc::new(Cell::new(false));
        if let Some(answers) = answers {
            let (may_ask, deadline, replies) = (may_ask.clone(), deadline.clone(), replies.clone());
            // It gives nothing where no request may be sent. The wait is not the code's own time.
            let ask = move |request: String| {
                let began = Instant::now();
                replies.send(Reply::Asks(serde_json::from_str(&request).ok().filter(|_| may_ask.get())?)).ok()?;
                let answer = answers.recv().ok()?;
                deadline.set(deadline.get().map(|at| at + began.elapsed()));
                serde_json::to_string(&answer).ok()
            };
            ctx.eval::<Function<'_>, _>(FLOW_PRELUDE)?
                .call::<_, ()>((host.clone(), Function::new(ctx.clone(), ask)?))?;
        }
        for job in jobs {
            may_ask.set(job.may_ask);
            deadline.set(Some(Instant::now() + job.time_limit));
            let result = run(&ctx, &host, &job).map_err(|error| match error {
                rquickjs::Error::Exception if is_late(&deadline) => interrupted(&ctx),
                rquickjs::Error::Exception => fault_of(&ctx.catch()),
                other => ScriptFault { message: other.to_string(), line: None, hit_limit: false },
            });
            let result = match (rejections.take().into_iter().next(), result) {
                (Some(fault), _) | (None, Err(fault)) => Err(fault),
                (None, Ok(json)) => parse(&json),
            };
            let result = match result {
                result if !is_late(&deadline) => result,
                result => {
                    let line = result.err().and_then(|fault| fault.line);
                    Err(ScriptFault { line, ..ScriptFault::out_of_time(job.time_limit) })
                }
            };
            let now_ms = host.get::<_, Function<'_>>("now").and_then(|now| now.call::<_, f64>(())).unwrap_or(0.0);
            if replies.send(Reply::Done(result, (now_ms - job.now_ms as f64) as u64)).is_err() {
                break;
            }
        }
        Ok(())
    })
}

/// The code's value as JSON.
fn run<'js>(ctx: &Ctx<'js>, host: &Object<'js>, job: &Job) -> rquickjs::Result<String> {
    for (name, value) in &job.changes {
        let json = value.as_ref().map(|value| value.to_string());
        host.get::<_, Function<'js>>("setVariable")?.call::<_, ()>((name.as_str(), json))?;
    }
    host.get::<_, Function<'js>>("begin")?.call::<_, ()>((job.now_ms as f64,))?;
    ctx.globals().set(LOOP_LINE, 0)?;
    // The code stays on its own first line, so that line numbers hold.
    let source = match &job.code {
        Code::Expression(source) => format!("({source}\n)"),
        Code::Script(source) => format!("(function () {{{}\n}})(), output", with_loop_lines(source, LOOP_LINE)),
    };
    let mut options = EvalOptions::default();
    options.filename = Some(FILE.to_owned());
    let value: rquickjs::Value<'js> = ctx.eval_with_options(source, options)?;
    while ctx.drain_jobs().is_err() {}
    host.get::<_, Function<'js>>("toJson")?.call((value,))
}

fn parse(json: &str) -> Result<Value, ScriptFault> {
    let fault = |message| ScriptFault { message, line: None, hit_limit: false };
    if json.len() > LARGEST_VALUE {
        return Err(fault(format!("its value is larger than {} MiB", LARGEST_VALUE >> 20)));
    }
    serde_json::from_str(json).map_err(|error| fault(format!("its value cannot be kept: {error}")))
}

fn fault_of(thrown: &rquickjs::Value<'_>) -> ScriptFault {
    let stack = thrown.as_exception().and_then(rquickjs::Exception::stack).unwrap_or_default();
    let line = stack.split(FILE).nth(1).and_then(|place| place.split([':', ')', '\n']).nth(1)?.parse().ok());
    let text = thrown.get::<Coerced<String>>().map(|text| text.0).ok();
    // With no memory left for an error, QuickJS throws null.
    match text.filter(|text| !thrown.is_null() && !text.contains("out of memory")) {
        Some(text) => ScriptFault { message: cut(&text), line, hit_limit: false },
        None => {
            ScriptFault { line, ..ScriptFault::limit(format!("it used up its {} MiB of memory", MEMORY_BYTES >> 20)) }
        }
    }
}

/// Where QuickJS stops a loop, it names the last line before that loop which has a call or an operator.
fn interrupted(ctx: &Ctx<'_>) -> ScriptFault {
    let thrown = ctx.catch();
    let stack = thrown.as_exception().and_then(rquickjs::Exception::stack).unwrap_or_default();
    let is_in_own_code = stack.lines().next().is_some_and(|frame| frame.contains(FILE));
    let loop_line = ctx.globals().get::<_, usize>(LOOP_LINE).ok().filter(|&line| line > 0 && is_in_own_code);
    let fault = fault_of(&thrown);
    ScriptFault { line: fault.line.max(loop_line), ..fault }
}

fn add_line(log: &Log, line: &str) {
    let mut log = log.lock();
    match log.len() {
        ..MOST_LINES => log.push(cut(line)),
        MOST_LINES => log.push(format!("(the log was cut after {MOST_LINES} lines)")),
        _ => {}
    }
}

fn cut(text: &str) -> String {
    text.char_indices().nth(LONGEST_LINE).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

const PRELUDE: &str = include_str!("prelude.js");
const FLOW_PRELUDE: &str = include_str!("flow.js");
/// What a stack trace calls the plan's code.
const FILE: &str = "<plan>";
/// The global that has the line of the last loop to be tested.
const LOOP_LINE: &str = "$loopLine";
const MEMORY_BYTES: usize = 64 << 20;
pub(super) const THREAD_STACK_BYTES: usize = 8 << 20;
/// Of one step's log.
const MOST_LINES: usize = 100;
const LONGEST_LINE: usize = 500;
