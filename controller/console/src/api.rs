//! The JSON that the console's page asks for. Its shapes are private to this version of that page.

use axum::{
    Json, Router,
    extract::{Path, Query, State},
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tapproof_client::{
    Client,
    api::{TaskFilter, TaskPage, TaskSummary},
    suite::SuiteSummary,
};
use tapproof_protocol::task::TaskRecord;
use tapproof_store::{
    flaky::{History, Question},
    report::{Entry, MEDIA, view},
};
use tapproof_types::{
    error::{Code, Error},
    ids::{SuiteId, TaskId},
    status::Status,
};

use crate::takeover::CALLER_OF_MOVES;

pub(crate) fn routes(client: Client) -> Router {
    Router::new()
        .route("/api/now", get(async |State(client): State<Client>| now(&client).await.map(Json).map_err(Failure)))
        .route("/api/results", get(results))
        .route("/api/suites", get(suites))
        .route("/api/suites/{suite}", get(suite))
        .route("/api/suites/{suite}/cancel", post(cancel_suite))
        .route("/api/flaky", get(flaky))
        .route("/api/tasks", get(tasks))
        .route("/api/tasks/{task}", get(task))
        .route("/api/tasks/{task}/screens/{id}", get(screen))
        .route("/api/tasks/{task}/evidence/{id}", get(evidence))
        .route("/api/tasks/{task}/{order}", post(decide))
        .with_state(client)
}

pub(crate) struct Failure(Error);

#[derive(Deserialize)]
struct Search {
    text: Option<String>,
    status: Option<Status>,
    verified: Option<bool>,
    after: Option<TaskId>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Order {
    Approve,
    Deny,
    Cancel,
}

/// `latest` is there so that a task which came and went between two looks is news too.
pub(crate) async fn now(client: &Client) -> Result<Value, Error> {
    let latest = TaskFilter { limit: Some(1), ..TaskFilter::default() };
    let (status, nodes, devices, latest) =
        tokio::try_join!(client.status(), client.nodes(), client.devices(), client.tasks(latest))?;
    let mut approvals = Vec::new();
    if status.awaiting_approval > 0 {
        let waiting = TaskFilter { statuses: [Status::AwaitingApproval].into(), ..TaskFilter::default() };
        for task in client.tasks(waiting).await?.tasks.iter().rev() {
            approvals.push(question(&client.task(task.task_id.as_str()).await?));
        }
    }
    Ok(json!({ "status": status, "nodes": nodes, "devices": devices, "approvals": approvals, "latest": latest.tasks }))
}

/// All that an approval would allow.
fn question(record: &TaskRecord) -> Value {
    let steps = record.spec.listing().into_iter();
    let steps =
        steps.map(|line| json!({ "path": line.path, "text": line.text, "risks": Vec::from_iter(line.step.risks()) }));
    json!({
        "task": TaskSummary::from(record),
        "decision": record.decisions.last(),
        "devices": record.spec.device_requests(),
        "steps": steps.collect::<Value>(),
    })
}

async fn tasks(State(client): State<Client>, Query(search): Query<Search>) -> Result<Json<TaskPage>, Failure> {
    let Search { text, status, verified, after } = search;
    let filter = TaskFilter { statuses: status.into_iter().collect(), text, verified, after, ..TaskFilter::default() };
    Ok(Json(client.tasks(filter).await?))
}

/// The latest run of each plan among the latest tasks, drawn as a suite.
async fn results(State(client): State<Client>) -> Result<Json<Value>, Failure> {
    let latest = client.tasks(TaskFilter { limit: Some(4 * MOST_LISTED), ..TaskFilter::default() }).await?.tasks;
    let mut plans = Vec::<Vec<TaskSummary>>::new();
    for task in latest.into_iter().filter(|task| task.status.is_final() && task.caller != CALLER_OF_MOVES) {
        let is_same =
            |own: &TaskSummary| (&own.goal, &own.source, own.platform) == (&task.goal, &task.source, task.platform);
        match plans.iter_mut().find(|runs| is_same(&runs[0])) {
            Some(runs) => runs.push(task),
            None => plans.push(vec![task]),
        }
    }
    let mut lines = Vec::new();
    for runs in plans.into_iter().take(MOST_LISTED) {
        // One that is gone or damaged does not hide the others. Its own page says what is wrong.
        let Ok(last) = client.task(runs[0].task_id.as_str()).await else { continue };
        let mut earlier = Vec::new();
        for run in runs[1..].iter().take_while(|run| !run.verified && run.plan_digest == last.plan_digest) {
            let is_of_its_suite = |own: &TaskRecord| own.suite_id.is_some() && own.suite_id == last.suite_id;
            let Some(attempt) = client.task(run.task_id.as_str()).await.ok().filter(is_of_its_suite) else { break };
            earlier.insert(0, attempt);
        }
        lines.push(Entry::of(earlier, last).line);
    }
    Ok(Json(client.suite_view(lines).await?))
}

async fn suites(State(client): State<Client>) -> Result<Json<Vec<SuiteSummary>>, Failure> {
    Ok(Json(client.suites(MOST_LISTED).await?))
}

/// Of a large suite, it draws those that most need attention.
async fn suite(State(client): State<Client>, Path(suite): Path<String>) -> Result<Json<Value>, Failure> {
    let summary = client.suite(&suite).await?;
    let mut lines = client.suite_results(&summary.suite_id, |own| own.entry.line).await?;
    lines.sort_by_key(|line| line.outcome);
    lines.truncate(MOST_DRAWN);
    let mut view = client.suite_view(lines).await?;
    view["summary"] = json!(summary);
    Ok(Json(view))
}

async fn cancel_suite(State(client): State<Client>, Path(suite): Path<SuiteId>) -> Result<Json<()>, Failure> {
    Ok(Json(client.cancel_suite(&suite).await?))
}

async fn flaky(State(client): State<Client>) -> Result<Json<Vec<History>>, Failure> {
    Ok(Json(client.histories(Question { limit: MOST_LISTED, ..Question::default() }).await?))
}

async fn task(State(client): State<Client>, Path(task): Path<String>) -> Result<Json<Value>, Failure> {
    let mut view = client.task_view(&task).await?;
    if view["status"] == Status::AwaitingApproval.as_str() {
        view["question"] = question(&client.task(&task).await?);
    }
    Ok(Json(view))
}

async fn screen(
    State(client): State<Client>,
    Path((task, id)): Path<(TaskId, String)>,
) -> Result<Json<Value>, Failure> {
    let content = client.evidence(&task, &id).await?;
    let screen = tokio::task::spawn_blocking(move || view::screen(&content.bytes)).await.ok().flatten();
    Ok(Json(screen.ok_or_else(|| Error::new(Code::InvalidRequest, "that evidence is not a screen"))?))
}

async fn evidence(State(client): State<Client>, Path((task, id)): Path<(TaskId, String)>) -> Result<Response, Failure> {
    let content = client.evidence(&task, &id).await?;
    let mime = MEDIA.into_iter().find(|&known| known == content.mime).unwrap_or("text/plain; charset=utf-8");
    Ok(([(CONTENT_TYPE, mime)], content.bytes).into_response())
}

async fn decide(
    State(client): State<Client>,
    Path((task, order)): Path<(TaskId, Order)>,
) -> Result<Json<TaskSummary>, Failure> {
    let record = match order {
        Order::Approve => client.approve(&task, OPERATOR).await,
        Order::Deny => client.deny(&task, OPERATOR).await,
        Order::Cancel => client.cancel(&task).await,
    };
    Ok(Json(TaskSummary::from(&record?)))
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let is_callers = self.0.code == Code::InvalidRequest;
        let status = if is_callers { StatusCode::BAD_REQUEST } else { StatusCode::SERVICE_UNAVAILABLE };
        (status, Json(json!({ "error": self.0 }))).into_response()
    }
}

const MOST_LISTED: usize = 50;
const MOST_DRAWN: usize = 1000;
/// Whoever has the operator's token was given it by the home's owner.
const OPERATOR: &str = "operator";
