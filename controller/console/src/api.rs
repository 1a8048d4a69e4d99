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
};
use tapproof_protocol::task::TaskRecord;
use tapproof_store::report::{MEDIA, view};
use tapproof_types::{
    error::{Code, Error},
    ids::TaskId,
    status::Status,
};

pub(crate) fn routes(client: Client) -> Router {
    Router::new()
        .route("/api/now", get(now))
        .route("/api/suite", get(suite))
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
    after: Option<TaskId>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Order {
    Approve,
    Deny,
    Cancel,
}

async fn now(State(client): State<Client>) -> Result<Json<Value>, Failure> {
    let waiting = TaskFilter { statuses: [Status::AwaitingApproval].into(), ..TaskFilter::default() };
    let (status, nodes, devices, waiting) =
        tokio::try_join!(client.status(), client.nodes(), client.devices(), client.tasks(waiting))?;
    let mut approvals = Vec::new();
    for task in waiting.tasks.iter().rev() {
        approvals.push(question(&client.task(task.task_id.as_str()).await?));
    }
    Ok(Json(json!({ "status": status, "nodes": nodes, "devices": devices, "approvals": approvals })))
}

/// All that an approval would allow.
fn question(record: &TaskRecord) -> Value {
    let steps = record.spec.listing().into_iter();
    let steps = steps.map(|line| json!({ "path": line.path, "text": line.text, "risk": line.step.risks().max() }));
    json!({
        "task": TaskSummary::from(record),
        "decision": record.decisions.last(),
        "devices": record.spec.device_requests(),
        "steps": steps.collect::<Value>(),
    })
}

async fn tasks(State(client): State<Client>, Query(search): Query<Search>) -> Result<Json<TaskPage>, Failure> {
    let Search { text, status, after } = search;
    let filter = TaskFilter { statuses: status.into_iter().collect(), text, after, ..TaskFilter::default() };
    Ok(Json(client.tasks(filter).await?))
}

/// The first page of the history, drawn as a suite.
async fn suite(State(client): State<Client>) -> Result<Json<Value>, Failure> {
    let latest = client.tasks(TaskFilter::default()).await?.tasks;
    Ok(Json(client.suite_view(latest.into_iter().map(|task| task.task_id).collect()).await?))
}

async fn task(State(client): State<Client>, Path(task): Path<String>) -> Result<Json<Value>, Failure> {
    Ok(Json(client.task_view(&task).await?))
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

/// Whoever has the token was given it by the home's owner.
const OPERATOR: &str = "operator";
