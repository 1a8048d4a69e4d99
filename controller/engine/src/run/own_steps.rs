//! The steps that the controller runs itself: `http`, and those that only compute while no node is at work.
//!
//! A request is an action like a tap. Its intent is on disk before it leaves, and it is never sent again.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tapproof_plan::{
    Action, Http, HttpAnswer, Step, StepPath,
    cursor::Next,
    flow::ASK_MODEL,
    secret::credentials,
    template::{self, Piece, TemplateError},
};
use tapproof_protocol::{
    event::{Delivery, Fact, Intent, Purpose},
    task::StepStatus,
};
use tapproof_screen::{
    mask::{Masker, secret_marker},
    text::quote,
};
use tapproof_types::error::{Code, Error};
use tokio::time::timeout;
use url::{Url, form_urlencoded::byte_serialize};

use super::{Run, cancelled, lost_secrets, out_of_time};
use crate::http::{HttpFailure, HttpRequest};

impl Run {
    pub(super) async fn run_own_step(&mut self, path: &StepPath) -> Result<(), Error> {
        self.check_marks()?;
        if self.cancel.is_cancelled() {
            return Err(cancelled());
        }
        if self.time_left().is_zero() {
            return Err(out_of_time());
        }
        let started = Fact::step_started(&self.progress().cursor, path);
        self.note(started)?;
        let Some((index, step)) = self.progress().cursor.current().map(|(index, run)| (index, run.step.clone())) else {
            return Err(Error::new(Code::Internal, "the interpreter did not begin its own next step"));
        };
        let ended = match (self.evaluate(index, &step).await, &step.action) {
            (Err(error), _) => Err(error),
            (Ok(()), Action::Http(http)) => self.request(index, &step, http).await,
            (Ok(()), _) => Ok(String::new()),
        };
        let (status, message) = match &ended {
            Ok(message) => (StepStatus::Executed, message.clone()),
            Err(error) if error.code == Code::OutcomeUnknown => (StepStatus::Unknown, error.message.clone()),
            Err(error) => (StepStatus::of_error(error), error.message.clone()),
        };
        self.note(Fact::StepFinished { index, status, message, attempts: 1 })?;
        match ended {
            Err(error) if !error.code.may_pass_next_time() || self.progress().cursor.next() == Next::Stop => Err(error),
            // What came of a request is saved at once, so that a restart need not call it unknown.
            _ if step.sends_requests() => self.save_progress(None).await,
            _ => Ok(()),
        }
    }

    /// Runs the step's code. A flow's stops at each of its requests, and goes on with the answer.
    async fn evaluate(&mut self, index: usize, step: &Step) -> Result<(), Error> {
        let now_ms = Timestamp::now().as_millisecond();
        for _ in 0..=MOST_REQUESTS {
            let evaluation = self.off_the_runtime(move |progress| progress.cursor.evaluate(now_ms)).await;
            let Some(request) = &evaluation.request else {
                let (error, sleep) = (evaluation.error.clone(), Duration::from_millis(evaluation.slept_ms));
                self.note(Fact::Evaluated(Box::new(evaluation)))?;
                if !sleep.is_zero() {
                    self.cancel.run_until_cancelled(tokio::time::sleep(sleep.min(self.time_left()))).await;
                }
                return error.map_or(Ok(()), Err);
            };
            if let Some(inquiry) = request.body.as_ref().filter(|_| request.url == ASK_MODEL)
                && let Ok(inquiry) = serde_json::from_value(inquiry.clone())
            {
                self.ask_model(inquiry).await?;
                continue;
            }
            match self.request(index, step, &self.as_step(request)).await {
                // The code is told, and may go on.
                Err(error) if error.code == Code::ActionFailed => {
                    self.note(Fact::Answered(Box::new(HttpAnswer { body: error.message, ..HttpAnswer::default() })))?;
                }
                answered => drop(answered?),
            }
        }
        Err(Error::new(Code::FlowError, format!("one script may send at most {MOST_REQUESTS} requests")))
    }

    /// A request of a flow's code as an `http` step would have it. Its texts are no templates, and may hold markers, which
    /// the code may have put into JSON or encoded for a URL.
    fn as_step(&self, request: &Http) -> Http {
        let literal = |text: &str| {
            let is_json = serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
            let encoded = |text: &str| byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20");
            let reveal = |text: String, (name, value): (&str, &str)| {
                let (marker, quoted) = (secret_marker(name), Value::from(value).to_string());
                let plain = if is_json { &quoted[1..quoted.len() - 1] } else { value };
                text.replace(&encoded(&marker), &encoded(value)).replace(&marker, plain)
            };
            let revealed = self.credentials.iter().chain(self.secrets.iter()).fold(text.to_owned(), reveal);
            template::join(&[Piece::Text(&revealed)])
        };
        Http {
            url: literal(&request.url),
            headers: request.headers.iter().map(|(name, value)| (name.clone(), literal(value))).collect(),
            body: request.body.as_ref().and_then(Value::as_str).map(|body| literal(body).into()),
            ..request.clone()
        }
    }

    /// An earlier daemon had saved a request's intent, and no receipt.
    pub(super) fn end_interrupted_step(&mut self) -> Result<(), Error> {
        let message = "the controller restarted while the request was under way, and it is not repeated";
        let index = self.progress().cursor.current().map_or(0, |(index, _)| index);
        self.note(Fact::StepFinished { index, status: StepStatus::Unknown, message: message.to_owned(), attempts: 1 })?;
        self.may_be_sent = false;
        Err(Error::new(Code::OutcomeUnknown, message))
    }

    async fn request(&mut self, index: usize, step: &Step, http: &Http) -> Result<String, Error> {
        let mut masker = Masker::default();
        for (name, value) in self.secrets.iter().chain(self.credentials.iter()) {
            masker.learn(&format!("secret.{name}"), value);
        }
        let request = self.fill_request(step, http).map_err(|error| masker.scrub_error(error))?;
        let action = masker.scrub(&format!("{} {}", request.method, request.url));
        let (purpose, side_effect) = (Purpose::Step, step.is_side_effect() || http.is_write());
        let intent = Intent {
            purpose,
            action: action.clone(),
            element: None,
            point: None,
            to: None,
            selector: None,
            side_effect,
        };
        self.note(Fact::Intent(intent))?;
        if let Err(error) = self.save_progress(None).await {
            self.note(Fact::Receipt { delivery: Delivery::NotSent })?;
            return Err(error);
        }

        let (transport, cancel) = (self.core.http.clone(), self.cancel.clone());
        let mut sending = transport.send(request);
        // A cancel gives the request a moment to finish, so that its outcome need not be unknown.
        let sent = match cancel.run_until_cancelled(&mut sending).await {
            Some(sent) => sent,
            None => timeout(LAST_MOMENT, sending)
                .await
                .unwrap_or(Err(HttpFailure::Unanswered("the task was cancelled".to_owned()))),
        };
        let failed = |why: &str| Error::new(Code::ActionFailed, masker.scrub(&format!("{action}: {why}")));
        let (delivery, answer) = match sent {
            Ok(answer) => (Delivery::Sent, Ok(answer)),
            Err(HttpFailure::NotSent(why)) => (Delivery::NotSent, Err(failed(&format!("it was not sent: {why}")))),
            Err(HttpFailure::Unanswered(why)) if side_effect => {
                let error = failed(&format!("it may or may not have happened, and is not repeated: {why}"));
                (Delivery::Unknown, Err(Error { code: Code::OutcomeUnknown, ..error }))
            }
            Err(HttpFailure::Unanswered(_)) if cancel.is_cancelled() => (Delivery::Sent, Err(cancelled())),
            Err(HttpFailure::Unanswered(why) | HttpFailure::Unusable(why)) => (Delivery::Sent, Err(failed(&why))),
        };
        self.note(Fact::Receipt { delivery })?;
        let answer = answer?;
        if self.progress().answer_bytes + answer.body.len() > ALL_ANSWERS_BYTES {
            let error = failed(&format!("the task's answers are larger than {} MiB together", ALL_ANSWERS_BYTES >> 20));
            return Err(error.hint("leave `as` off the requests whose answers are not used"));
        }
        let answer = credentials::withhold(answer, index, &mut masker.clone(), &mut self.credentials);
        let status = answer.status;
        self.note(Fact::Answered(Box::new(answer)))?;
        match http.status {
            _ if http.accepts(status) => Ok(format!("{action} answered {status}")),
            Some(wanted) => Err(failed(&format!("it answered {status}, not {wanted}"))),
            None => Err(failed(&format!("it answered {status}")).hint("if that is meant, say so with `status`")),
        }
    }

    fn fill_request(&mut self, step: &Step, http: &Http) -> Result<HttpRequest, Error> {
        let values = self.progress().cursor.values().clone();
        let real = |name: &str| match template::secret_in(name) {
            Some(secret) => self.secrets.get(secret).map(Value::from),
            None => values.get(name).map(|value| self.credentials.reveal_in(value)),
        };
        let unfilled = |error: TemplateError| match error {
            TemplateError::Unset(name) if template::secret_in(&name).is_some() => lost_secrets(),
            error => Error::new(Code::InvalidRequest, error.to_string()),
        };
        let text =
            |template: &String| template::fill(template, |name| template::text_of(&real(name)?)).map_err(unfilled);
        let written = text(&self.secrets.with_url_passwords(&http.url))?;
        let url = Url::parse(&written).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| {
            Error::new(Code::InvalidRequest, format!("{} is not an http or https URL", quote(&written)))
        })?;
        if !self.options.reaches_any_origin {
            self.core.policy.check_http(&url)?;
        }
        let headers = http.headers.iter().map(|(name, value)| Ok((name.to_ascii_lowercase(), text(value)?)));
        let mut headers: std::collections::BTreeMap<_, _> = headers.collect::<Result<_, Error>>()?;
        let body = http.body.as_ref().map(|body| template::fill_json(body, &mut |name| real(name)));
        let body = body.transpose().map_err(unfilled)?.map(|body| match body {
            Value::String(text) => text,
            json => {
                headers.entry("content-type".to_owned()).or_insert_with(|| "application/json".to_owned());
                json.to_string()
            }
        });
        let has_marker = headers.values().chain(&body).chain([&written]).any(|text| credentials::has_marker(text));
        if self.has_lost_credentials && has_marker {
            return Err(lost_secrets());
        }
        let timeout_ms = step.timeout_ms.unwrap_or(self.live.view.borrow().record.spec.timeout_ms);
        let timeout = Duration::from_millis(timeout_ms).min(self.time_left().max(LAST_MOMENT));
        Ok(HttpRequest {
            method: http.method().to_owned(),
            url,
            headers,
            body,
            reads_body: http.name.is_some(),
            timeout,
        })
    }
}

const LAST_MOMENT: Duration = Duration::from_secs(2);
/// They are part of the task's record, which is written whole.
const ALL_ANSWERS_BYTES: usize = 4 << 20;
const MOST_REQUESTS: usize = 1_000;
