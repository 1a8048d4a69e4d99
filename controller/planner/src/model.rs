//! Asking the model: the one way out to its server, with the budget of tokens and timeout for a busy one.

use std::{sync::Arc, time::Duration};

use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use reqwest::{
    StatusCode,
    header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue},
    redirect,
};
use serde_json::Value;
use tapproof_protocol::planning::Thought;
use tapproof_screen::{mask::Masker, text::printable};
use tapproof_types::error::{Code, Error, innermost_cause};
use tokio::time::{Instant, sleep};

use crate::{
    Operator, PlannerSettings,
    endpoint::{Endpoint, Provider},
    wire::{self, Dialect, Question, Reply},
};

pub(crate) struct Model {
    pub endpoint: Endpoint,
    /// Knows the task's secrets. A node masks what it sees; this also covers the goal, and screen reads outside a task.
    pub masker: Masker,
    http: reqwest::Client,
    dialect: Dialect,
    settings: PlannerSettings,
    operator: Arc<dyn Operator>,
    spent: u64,
}

enum Setback {
    /// Worth another attempt, after the wait that the server asked for if it did.
    Passing(String, Option<Duration>),
    /// The server does not take something in the request.
    Unfit(String),
    Lasting(Error),
}

impl Model {
    pub(crate) fn new(
        endpoint: Endpoint,
        masker: Masker,
        settings: PlannerSettings,
        operator: Arc<dyn Operator>,
    ) -> Result<Self, Error> {
        // It fails only if there is one already.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        // A redirect would carry the key, and the screen, to a server that nobody named.
        let mut builder = reqwest::Client::builder().redirect(redirect::Policy::none());
        builder = builder.timeout(settings.request_timeout).default_headers(headers(&endpoint));
        if endpoint.is_local() {
            builder = builder.no_proxy();
        }
        // Plain http must work on a machine that has no certificates.
        if endpoint.url.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
        let http = builder.build().map_err(|error| unavailable(format!("cannot set up HTTPS: {}", cause(error))))?;
        Ok(Self {
            dialect: Dialect::new(&endpoint, settings.reply_tokens),
            endpoint,
            masker,
            http,
            settings,
            operator,
            spent: 0,
        })
    }

    /// The model's object, or why its reply is none; and the thought that records the call.
    pub(crate) async fn ask(&mut self, question: Question) -> Result<(Result<Value, String>, Thought), Error> {
        let question = Question { situation: self.masker.scrub(&question.situation), ..question };
        let estimate = ((question.instructions.len() + question.situation.len()) / BYTES_PER_TOKEN) as u64;
        let (spent, most) = (self.spent, self.settings.max_tokens);
        if spent.saturating_add(estimate) > most {
            let message = format!("the model has used {spent} of its {most} tokens, and another call takes {estimate}");
            return Err(Error::new(Code::Timeout, message).hint("raise --max-tokens or `planner.max_tokens`"));
        }
        let began = Instant::now();
        let Reply { answer, input_tokens, output_tokens } = self.persist(&question).await?;
        let reason = answer.as_ref().ok().and_then(|answer| answer["reason"].as_str()).unwrap_or_default();
        let thought = Thought {
            reason: reason.trim().chars().take(LONGEST_TEXT).collect(),
            duration_ms: began.elapsed().as_millis().try_into().unwrap_or(u64::MAX),
            // A server that counts nothing must not make the budget endless.
            input_tokens: input_tokens.filter(|&count| count > 0).unwrap_or(estimate),
            output_tokens: output_tokens.unwrap_or((reason.len() / BYTES_PER_TOKEN) as u64),
            ..Thought::default()
        };
        self.spent = self.spent.saturating_add(thought.tokens());
        Ok((answer, thought))
    }

    async fn persist(&mut self, question: &Question) -> Result<Reply, Error> {
        let (name, mut attempt) = (self.endpoint.name(), 1);
        loop {
            let (trouble, asked) = match self.post(question).await {
                Ok(reply) => return Ok(reply),
                Err(Setback::Lasting(error)) => return Err(error),
                Err(Setback::Unfit(refusal)) if self.dialect.concede(&refusal) => continue,
                Err(Setback::Unfit(refusal)) => {
                    return Err(unavailable(format!("{name} {refusal}")).hint("check --model and --provider"));
                }
                Err(Setback::Passing(trouble, asked)) => (trouble, asked),
            };
            let longest = self.settings.max_backoff;
            let wait = asked.unwrap_or(Duration::from_secs(1 << (attempt - 1).min(10)).min(longest));
            if wait > longest {
                return Err(unavailable(format!(
                    "{name} {trouble}, and asks for a wait of {wait:?} (planner.max_backoff)"
                )));
            }
            if attempt >= self.settings.attempts {
                return Err(unavailable(format!("{name} {trouble} (attempt {attempt} of {attempt})")));
            }
            self.operator.tell(&format!("{name} {trouble}; trying again in {wait:?}"));
            sleep(wait).await;
            attempt += 1;
        }
    }

    async fn post(&self, question: &Question) -> Result<Reply, Setback> {
        let endpoint = &self.endpoint;
        let unreached = |error| Setback::Passing(format!("did not answer: {}", cause(error)), None);
        let lasting = |why: String| unavailable(format!("{} {why}", endpoint.name()));
        let request = self.dialect.request(endpoint, question);
        let mut response = self.http.post(endpoint.url.clone()).json(&request).send().await.map_err(unreached)?;
        let (status, mut bytes) = (response.status(), Vec::new());
        let (wait, is_passing) =
            (asked_wait(response.headers(), Timestamp::now()), is_passing(status, response.headers()));
        while let Some(chunk) = response.chunk().await.map_err(unreached)? {
            bytes.extend(chunk);
            if bytes.len() > MAX_REPLY_BYTES {
                return Err(Setback::Lasting(lasting(format!("sent more than {} MiB", MAX_REPLY_BYTES >> 20))));
            }
        }
        let body = endpoint.without_key(&String::from_utf8_lossy(&bytes));
        let parsed = serde_json::from_str(&body).ok().filter(|_| status.is_success());
        if let Some(reply) = parsed.and_then(|json| wire::reply(endpoint.provider, &json)) {
            return Ok(reply);
        }
        let said: String = wire::complaint(&body).chars().take(LONGEST_TEXT).collect();
        let trouble = format!("answered {}: {}", status.as_u16(), printable(&said));
        Err(match status {
            _ if is_passing => Setback::Passing(trouble, wait),
            StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY => Setback::Unfit(trouble),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                let check = || format!("check {}", endpoint.provider.variable("API_KEY"));
                Setback::Lasting(lasting(trouble).hint(endpoint.withheld.clone().unwrap_or_else(check)))
            }
            _ => Setback::Lasting(
                lasting(trouble).hint("check --url, --provider and --model; redirects are not followed"),
            ),
        })
    }
}

/// Whether another attempt may succeed. Both providers' servers can say so themselves.
fn is_passing(status: StatusCode, headers: &HeaderMap) -> bool {
    let said = headers.get("x-should-retry").and_then(|value| value.to_str().ok()?.parse().ok());
    said.unwrap_or(status.is_server_error() || matches!(status.as_u16(), 408 | 409 | 429))
}

/// In milliseconds, in seconds, or until a date.
fn asked_wait(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let number =
        |name, per_second: f64| Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? / per_second).ok();
    let until_date = || {
        let date = DateTimeParser::new().parse_timestamp(text("retry-after")?).ok()?;
        now.duration_until(date).try_into().ok()
    };
    number("retry-after-ms", 1000.0).or_else(|| number("retry-after", 1.0)).or_else(until_date)
}

fn headers(endpoint: &Endpoint) -> HeaderMap {
    let mut headers = HeaderMap::new();
    let (name, scheme) = match endpoint.provider {
        Provider::Anthropic => {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
            (HeaderName::from_static("x-api-key"), "")
        }
        Provider::OpenAi => (AUTHORIZATION, "Bearer "),
    };
    if let Some(mut value) = endpoint.key.as_ref().and_then(|key| HeaderValue::try_from(format!("{scheme}{key}")).ok())
    {
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    headers
}

/// It never quotes the URL, whose path or query may hold a token.
fn cause(error: reqwest::Error) -> String {
    innermost_cause(&error.without_url()).to_string()
}

fn unavailable(message: String) -> Error {
    Error::new(Code::ModelUnavailable, message)
}

const BYTES_PER_TOKEN: usize = 3;
const MAX_REPLY_BYTES: usize = 1 << 20;
/// The longest reason or complaint, in characters.
const LONGEST_TEXT: usize = 500;

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&'static str, &'static str)]) -> HeaderMap {
        pairs.iter().map(|&(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))).collect()
    }

    #[test]
    fn a_server_is_heeded_on_whether_and_when_to_ask_again() {
        let wait = |pairs: &[_]| asked_wait(&headers(pairs), "2026-03-02T10:00:00Z".parse().unwrap());
        assert_eq!(wait(&[("retry-after", "2"), ("retry-after-ms", "250")]), Some(Duration::from_millis(250)));
        assert_eq!(wait(&[("retry-after", "2"), ("retry-after-ms", "-1")]), Some(Duration::from_secs(2)));
        assert_eq!(wait(&[("retry-after", "Mon, 02 Mar 2026 10:00:30 GMT")]), Some(Duration::from_secs(30)));
        assert_eq!(wait(&[("retry-after", "Mon, 02 Mar 2026 09:00:00 GMT")]), None);

        assert!(is_passing(StatusCode::CONFLICT, &headers(&[])) && !is_passing(StatusCode::NOT_FOUND, &headers(&[])));
        assert!(is_passing(StatusCode::NOT_FOUND, &headers(&[("x-should-retry", "true")])));
        assert!(!is_passing(StatusCode::TOO_MANY_REQUESTS, &headers(&[("x-should-retry", "false")])));
    }
}
