//! What `http` steps reach in these tests: a server under paused time that remembers each request.

use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::json;
use tapproof_engine::http::{HttpFailure, HttpRequest, HttpTransport};
use tapproof_plan::HttpAnswer;
use tokio::time::sleep;

#[derive(Default)]
pub(crate) struct Server {
    requests: Mutex<Vec<HttpRequest>>,
}

impl Server {
    /// Each as `POST /seed`.
    pub(crate) fn requests(&self) -> Vec<String> {
        self.requests.lock().iter().map(|request| format!("{} {}", request.method, request.url.path())).collect()
    }

    pub(crate) fn last_header(&self, name: &str) -> String {
        self.requests.lock().last().unwrap().headers[name].clone()
    }
}

/// `/slow` takes half a minute, `/lost` never answers and `/broken` answers 500.
#[async_trait]
impl HttpTransport for Server {
    async fn send(&self, request: HttpRequest) -> Result<HttpAnswer, HttpFailure> {
        let path = request.url.path().to_owned();
        sleep(ONE_WAY).await;
        self.requests.lock().push(request);
        let count = self.requests.lock().len();
        sleep(if path == "/slow" { Duration::from_secs(30) } else { ONE_WAY }).await;
        if path == "/lost" {
            return Err(HttpFailure::Unanswered("the connection was reset".into()));
        }
        let body = json!({"count": count, "access_token": TOKEN}).to_string();
        Ok(HttpAnswer { status: if path == "/broken" { 500 } else { 200 }, body, ..HttpAnswer::default() })
    }
}

pub(crate) const TOKEN: &str = "tok-5f1c9a77e02b4d36";
const ONE_WAY: Duration = Duration::from_millis(10);
