//! What the viewer is given to draw. A saved report embeds these as JSON, and a console serves the same JSON live.
//! Unlike a task's result, their shapes are private to this version of the viewer.

use std::collections::{HashMap, HashSet};
use tapproof_protocol::task::Pictures;

use serde_json::{Value, json};
use tapproof_judge::{Entry as Moment, timeline};
use tapproof_plan::{Plan, StepKind, password};
use tapproof_protocol::{
    event::Fact,
    task::{AssertionResult, StepResult, StepStatus, TaskRecord},
};
use tapproof_screen::{
    Element, Screen, Tree,
    selector::{Selector, Target, suggest_in},
    text::quote,
};

use super::{
    Line, Outcome,
    album::{Album, Frame},
    assertions, detail, doubts, hint, shared_causes, standing, steps, summary, wall_ms,
};
use crate::{Store, StoreError, judging::parse_screen};

/// Finding a selector reads the whole screen, so a huge screen gets this many element visits in all.
const SELECTOR_EFFORT: usize = 500_000;

/// The overview of these cards, each with its line. Those that need attention come first.
pub fn suite(mut cards: Vec<(&Line, Value)>, notes: &[String]) -> Value {
    cards.sort_by_key(|(line, _)| line.outcome);
    let lines = || cards.iter().map(|(line, _)| *line);
    let causes = shared_causes(lines()).into_iter().map(|(cause, lines)| json!([cause.to_string(), lines.len()]));
    let (causes, duration_ms) = (causes.collect::<Value>(), wall_ms(lines()));
    let cards: Value = cards.into_iter().map(|(_, card)| card).collect();
    json!({"duration_ms": duration_ms, "causes": causes, "notes": notes, "cards": cards})
}

/// A line's card. It leads to a task's page only where it has attempts.
pub fn card(line: &Line, attempts: &[TaskRecord], picture: Option<String>) -> Value {
    let mut card = match attempts.last() {
        Some(record) => headline(record, line.outcome),
        None => json!({
            "outcome": line.outcome, "label": line.outcome.label(), "goal": line.goal, "summary": line.summary,
            "source": line.source, "tags": line.tags, "devices": [], "place": line.asked_for,
            "duration_ms": line.span.map(|_| line.duration_ms), "created_at": line.span.map(|(start, _)| start),
            "facts": line.facts, "pictures": line.pictures,
        }),
    };
    let earlier = &attempts[..attempts.len().saturating_sub(1)];
    card["earlier"] = earlier.iter().map(|attempt| headline(attempt, Outcome::of(attempt))).collect();
    (card["picture"], card["cause"]) = (json!(picture), json!(line.cause.as_ref().map(ToString::to_string)));
    card
}

/// A line's card with its tasks' records. A task that the store has lost, or never had, leaves the line its card.
pub fn stored_card(store: &Store, line: &Line) -> (Value, Vec<TaskRecord>) {
    let attempts: Vec<_> =
        line.task_ids.iter().map(|id| store.checked(id).ok()).collect::<Option<_>>().unwrap_or_default();
    (card(line, &attempts, attempts.last().and_then(|record| last_picture(store, record))), attempts)
}

/// The evidence id of a task's last picture.
fn last_picture(store: &Store, record: &TaskRecord) -> Option<String> {
    let events = store.events(&record.task_id).ok()?;
    Album::of(&timeline(record, &events)).last(None)?.picture.map(str::to_owned)
}

/// One task as a row of *stops*: its steps, then its success criteria. One that is still running is drawn as far
/// as its events go.
pub fn task(store: &Store, record: &TaskRecord) -> Result<Value, StoreError> {
    let events = store.events(&record.task_id)?;
    let mut record = record.clone();
    if record.result.is_none() {
        let mut so_far = store.judge(&record, jiff::Timestamp::now())?;
        (so_far.summary, so_far.error) = (summary(&record).to_owned(), None);
        (so_far.doubts, so_far.limitations) = Default::default();
        record.result = Some(so_far);
    }
    let mut view = headline(&record, Outcome::of(&record));
    let moments = timeline(&record, &events);
    let mut stops = stops(store, &record, &moments);
    if !record.status.is_final() {
        leave_open(&mut stops, &moments);
    }
    view["stops"] = stops.into();
    view["plan"] = json!(without_passwords(&record));
    view["plan_digest"] = json!(record.plan_digest);
    view["decisions"] = json!(record.decisions);
    let exchanges = record.result.iter().flat_map(|result| &result.exchanges).map(|own| {
        let body = own.body.as_ref().map(|body| body.digest.short());
        json!({"text": own.to_string(), "changed": own.is_changed(), "changes": own.changes, "body": body})
    });
    view["exchanges"] = exchanges.collect();
    view["result"] = json!(record.result);
    Ok(view)
}

/// The plan with its planner's moves, and no password that its result hides or that a step's target tells of.
pub fn without_passwords(record: &TaskRecord) -> Plan {
    let typed = |step: &StepResult| Some(password::typed_by(&record.written(step)?)?.to_owned());
    let hidden = steps(record).iter().filter(|step| password::typed_by(&step.action) == Some(password::MARKER));
    let passwords: HashSet<String> = hidden.filter_map(typed).collect();
    let mut plan = record.spec.clone();
    plan.steps.extend(record.moves());
    plan.change_each_step(&mut |step| {
        *step = password::hidden(step, password::typed_by(step).is_some_and(|text| passwords.contains(text)));
    });
    plan
}

/// A stored screen, with a selector for each element. Nothing if the blob is not a screen.
pub fn screen(json: &[u8]) -> Option<Value> {
    let screen = parse_screen(json)?;
    let mut view = json!(screen);
    view["selectors"] = selectors(&screen).iter().map(Selector::to_string).collect();
    Some(view)
}

/// What people act on gets a selector of its own first; past the effort allowed, an element is named by its place.
fn selectors(screen: &Screen) -> Vec<Selector> {
    let (tree, count) = (Tree::new(screen), screen.elements.len());
    let mut selectors: Vec<_> = (0..count).map(|nth| Selector { nth: Some(nth), ..Selector::default() }).collect();
    let mut order: Vec<(usize, &Element)> = screen.elements.iter().enumerate().collect();
    order.sort_by_key(|&(at, own)| (screen.clipped_bounds(at).is_empty(), !own.is_control(), !own.is_content()));
    for (at, _) in order.into_iter().take(SELECTOR_EFFORT / count.max(1)) {
        selectors[at] = suggest_in(&tree, at);
    }
    selectors
}

fn headline(record: &TaskRecord, outcome: Outcome) -> Value {
    let devices = record.placements.iter().map(|own| json!({"node": own.node, "as": own.name, "device": own.device}));
    json!({
           "task_id": record.task_id,
           "outcome": outcome,
           "label": outcome.label(),
    "status": record.status,
    "goal": record.spec.goal,
           "summary": summary(record),
           "detail": detail(record),
           "hint": hint(record),
           "doubts": doubts(record),
           "source": record.source,
           "tags": record.spec.tags,
           "created_at": record.created_at,
           "duration_ms": super::duration_ms(record),
           "devices": devices.collect::<Value>(),
       })
}

fn stops(store: &Store, record: &TaskRecord, moments: &[Moment<'_>]) -> Vec<Value> {
    let (steps, mut trails, album) = (steps(record), trails(record, moments), Album::of(moments));
    let criteria = |step: Option<usize>| assertions(record).iter().filter(move |own| own.step == step);
    let on_same_device = |step: &StepResult, other: &&StepResult| {
        step.was_reached() == step.device_id.is_some() && other.device_id == step.device_id
    };
    let mut stops = Vec::new();
    for (at, step) in steps.iter().enumerate() {
        let earlier = steps[..at].iter().rfind(|other| {
            on_same_device(step, other) && (other.screenshot.is_some() || other.status != StepStatus::Skipped)
        });
        let candidates = candidates(store, record, step);
        let marked: Vec<usize> = step.element.iter().chain(candidates.iter().flatten()).copied().collect();
        let before = match step.observation.as_deref() {
            Some(read) => Some(album.showing(store, Some(step.index), read, &marked)),
            None => earlier.and_then(|earlier| album.after(earlier.index)),
        };
        // With no picture, the next read on that device is the closest to what the step led to.
        let later = steps[at + 1..].iter().filter(|other| on_same_device(step, other)).map(|other| &other.observation);
        let last = criteria(None).filter(|own| own.device_id == step.device_id).map(|own| &own.observation);
        let (trail, last_read) = trails.remove(&Some(step.index)).unwrap_or_default();
        let next_look = last_read.or_else(|| later.chain(last).find_map(|id| id.clone()));
        let after = album.after(step.index).or(next_look.as_deref().map(Frame::of_tree));
        let checks: Vec<&AssertionResult> = criteria(Some(step.index)).collect();
        let judged = checks.iter().find_map(|own| own.observation.as_deref()).map(|read| {
            let marked: Vec<usize> = checks.iter().flat_map(|own| &own.elements).copied().collect();
            album.showing(store, Some(step.index), read, &marked)
        });
        stops.push(json!({
            "kind": "step",
            "number": at + 1,
            "label": step.path().to_string(),
            "run": step.run,
            "depth": step.path().depth(),
            "log": step.log,
            "retried": step.retried,
            "is_logic": step.action.action.traits().kind == StepKind::Logic,
            "has_screen": step.action.action.needs_device(),
            "text": step.action.to_string(),
            "state": step.status,
            "message": step.message,
            "ran": step.device_id.is_some() || step.attempts > 0,
            "device_id": step.device_id,
            "started_ms": step.started_ms,
            "duration_ms": step.duration_ms,
            "attempts": step.attempts,
            "thought": record.planning.as_ref().and_then(|planning| planning.behind(step.index)),
            "before": before.unwrap_or_default(),
            "judged": judged,
            "after": after.unwrap_or_default(),
            "element": step.element,
            "candidates": candidates,
            "point": step.point,
            "to": step.to,
            "checks": checks.into_iter().map(|own| check(store, record, own)).collect::<Value>(),
            "trail": trail,
        }));
    }
    let (trail, _) = trails.remove(&None).unwrap_or_default();
    stops.extend((1..).zip(criteria(None)).map(|(number, own)| {
        let read = own.observation.as_deref();
        json!({
            "kind": "criterion",
            "number": number,
            "text": own.assertion.to_string(),
            "state": standing(own).replace(' ', "_"),
            "message": own.message,
            "observed": own.observed,
            "device_id": own.device_id,
            "judged": read.map(|read| album.showing(store, None, read, &own.elements)),
            "after": read.and_then(|_| album.last(own.device_id.as_ref())).unwrap_or_default(),
            "checks": [check(store, record, own)],
            "trail": trail,
        })
    }));
    stops
}

fn check(store: &Store, record: &TaskRecord, own: &AssertionResult) -> Value {
    json!({
        "text": own.assertion.to_string(), "state": standing(own).replace(' ', "_"), "message": own.message,
        "screen": own.observation, "elements": own.elements,
        "pictures": own.pictures, "difference": own.pictures.as_ref().and_then(|own| difference(store, record, own)),
    })
}

/// Where a picture differs from its baseline, as a `data:` URL.
fn difference(store: &Store, record: &TaskRecord, pictures: &Pictures) -> Option<String> {
    let content =
        |id: &String| store.blob(&record.result.as_ref()?.evidence.iter().find(|own| own.id == *id)?.sha256).ok();
    let baseline = pictures.baseline.as_ref().filter(|baseline| **baseline != pictures.actual)?;
    let png = tapproof_judge::difference(&content(&pictures.actual)?, &content(baseline)?)?;
    Some(format!("data:image/png;base64,{}", data_encoding::BASE64.encode(&png)))
}

/// The judge reads events that break off as a task that broke off. While it runs, what has not ended has no outcome.
fn leave_open(stops: &mut [Value], moments: &[Moment<'_>]) {
    let ends = |moment: &Moment<'_>| Some((moment.step?, matches!(*moment.fact, Fact::StepFinished { .. })));
    let has_ended: HashMap<usize, bool> = moments.iter().filter_map(ends).collect();
    for (at, stop) in stops.iter_mut().enumerate() {
        let state = match has_ended.get(&at) {
            Some(true) => continue,
            Some(false) => "running",
            None => "pending",
        };
        (stop["state"], stop["message"], stop["checks"]) = (json!(state), Value::Null, json!([]));
    }
}

/// For a step that failed before it acted: what its target matched on the last screen, or else the closest misses.
fn candidates(store: &Store, record: &TaskRecord, step: &StepResult) -> Option<Vec<usize>> {
    if step.status != StepStatus::Failed || step.point.is_some() {
        return None;
    }
    let Target::Element(selector) = serde_json::from_value(json!(step.action)["target"].take()).ok()? else {
        return None;
    };
    let screen = store.screen(record.result.as_ref()?, step.observation.as_ref()?)?;
    let tree = Tree::new(&screen);
    let matches = selector.find(&tree);
    Some(if matches.is_empty() { selector.closest(&tree) } else { matches })
}

/// For each step, and under `None` for the wait after them: what the node did, and its last read after acting.
fn trails(record: &TaskRecord, moments: &[Moment<'_>]) -> HashMap<Option<usize>, (Vec<Value>, Option<String>)> {
    let mut trails = HashMap::<_, (Vec<Value>, Option<String>)>::new();
    let (mut is_verifying, mut since) = (false, 0);
    for Moment { fact, at_ms, step, .. } in moments {
        match **fact {
            Fact::StepStarted { .. } => since = *at_ms,
            Fact::Verifying {} => (is_verifying, since) = (true, *at_ms),
            Fact::SegmentFinished { .. } => is_verifying = false,
            _ => {}
        }
        if step.is_none() && !is_verifying {
            continue;
        }
        let (trail, last_read) = trails.entry(*step).or_default();
        let told = match &**fact {
            Fact::Observed { number: read, screen, .. } => {
                *last_read = Some(screen.digest.short().to_owned());
                format!("read the screen (read {read})")
            }
            Fact::Intent(intent) => {
                *last_read = None;
                match step.and_then(|at| steps(record).get(at)).and_then(|ran| Some((record.written(ran)?, ran))) {
                    Some((written, ran)) => password::hidden_in(&intent.action, &written, &ran.action),
                    None => intent.action.clone(),
                }
            }
            Fact::Receipt { delivery } => delivery.as_str().replace('_', " "),
            Fact::Captured { name, value } => format!("captured {name} = {value}"),
            Fact::Decided { holds } => format!("the condition is {holds}"),
            Fact::Answered(answer) if answer.body.is_empty() => format!("answered {}", answer.status),
            Fact::Answered(answer) => format!("answered {}: {}", answer.status, quote(&answer.body)),
            Fact::Exchange(exchange) => exchange.to_string(),
            Fact::Evidence { kind, .. } => format!("kept evidence: {kind}"),
            Fact::Doubt(doubt) => doubt.message.clone(),
            Fact::Limitation { message } | Fact::Progress { message } => message.clone(),
            _ => continue,
        };
        trail.push(json!({"at_ms": at_ms.saturating_sub(since), "text": told}));
    }
    trails
}
