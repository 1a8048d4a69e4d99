//! Response-test runs and their reviews. They are files in the home, so these calls need no daemon.

use axum::{
    Json, Router,
    extract::{Path, State},
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use serde_json::Value;
use tapproof_cases::ledger::{Review, Runs};
use tapproof_types::error::{Code, Error};

use crate::api::Failure;

pub(crate) fn routes(runs: Runs) -> Router {
    Router::new()
        .route("/api/runs", get(list))
        .route("/api/runs/{run}", get(run))
        .route("/api/runs/{run}/screenshots/{name}", get(screenshot))
        .route("/api/runs/{run}/reviews", post(review))
        .with_state(runs)
}

async fn list(State(runs): State<Runs>) -> Result<Json<Vec<Value>>, Failure> {
    blocking(move || Ok(Json(runs.latest(50)))).await
}

async fn run(State(runs): State<Runs>, Path(run): Path<String>) -> Result<Json<Value>, Failure> {
    blocking(move || Ok(Json(runs.read(&run)?.view()))).await
}

async fn screenshot(State(runs): State<Runs>, Path((run, name)): Path<(String, String)>) -> Result<Response, Failure> {
    let mime = if name.ends_with(".png") { "image/png" } else { "image/jpeg" };
    let bytes = blocking(move || runs.screenshot(&runs.read(&run)?, &format!("screenshots/{name}"))).await?;
    Ok(([(CONTENT_TYPE, mime)], bytes).into_response())
}

async fn review(
    State(runs): State<Runs>,
    Path(run): Path<String>,
    Json(review): Json<Review>,
) -> Result<Json<Value>, Failure> {
    blocking(move || Ok(Json(runs.review(&run, &[review], "console")?.summary()))).await
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, Error> + Send + 'static) -> Result<T, Failure> {
    Ok(tokio::task::spawn_blocking(work).await.map_err(|error| Error::new(Code::Internal, error.to_string()))??)
}
