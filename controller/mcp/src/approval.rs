//! Putting a task's need for approval to the person at the client, where the operator's settings allow that.
//!
//! Up to revision 2025-11-25 the server asks during the call. From 2026-07-28 it ends the call with the question, and
//! the client calls again with the answer. What ties the two together stays here; the client gets only a random name.

use std::collections::BTreeSet;

use rmcp::model::{
    CallToolResponse, ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, InputRequest,
    InputRequiredResult, InputResponses, ProtocolVersion,
};
use serde_json::json;
use tapproof_client::{Client, api::Update};
use tapproof_plan::{DeviceRequest, listing::Line, policy::Risk};
use tapproof_protocol::task::{Ruling, TaskRecord};
use tapproof_screen::text::{printable, quote};
use tapproof_types::{
    error::{Code, Error},
    ids::TaskId,
    status::Status,
};

use crate::{
    arguments::Arguments,
    call::{Answer, Call, bad_argument},
    follow::{Follower, Role},
};

/// What a task is waiting to have approved.
#[derive(PartialEq)]
pub(crate) struct Question {
    task_id: TaskId,
    goal: String,
    devices: String,
    pub(crate) risks: BTreeSet<Risk>,
    /// A line for each step, with the risks that it needs approved.
    pub(crate) steps: Vec<String>,
}

/// A question that was handed to a client, and the only call that can answer it.
pub(crate) struct Asked {
    question: Question,
    session: String,
    arguments: Arguments,
    role: Role,
}

/// The second call of a client that was handed a question. It never submits anything.
pub(crate) async fn resume(
    call: &Call<'_>,
    arguments: &Arguments,
    state: &str,
    answers: Option<InputResponses>,
) -> Answer {
    let asked = call.server.questions.take(&state.to_owned());
    let Some(Asked { question, role, .. }) =
        asked.filter(|asked| asked.session == call.session && asked.arguments == *arguments)
    else {
        return Err(bad_argument("requestState: no open question belongs to this call")
            .hint("a task that still awaits approval is asked about again by get_task with `wait_ms`"));
    };
    let answer = answers.and_then(|mut answers| serde_json::from_value(answers.remove(FIELD)?).ok());
    question.settle(&call.server.client, answer).await?;
    let record = call.server.client.task(question.task_id.as_str()).await?;
    Follower::new(call, arguments, role, false).follow(record).await
}

impl Question {
    pub(crate) fn about(record: &TaskRecord) -> Option<Self> {
        let is_open = record.status == Status::AwaitingApproval;
        let risks =
            record.decisions.last().filter(|last| is_open && last.ruling == Ruling::NeedsApproval)?.risks.clone();
        let line = |Line { path, step, text }: Line<'_>| {
            let marks: String =
                step.risks().filter(|risk| risks.contains(risk)).map(|risk| format!(" [{risk}]")).collect();
            printable(&format!("{path}. {text}{marks}"))
        };
        let steps = record.spec.listing().into_iter().map(line).collect();
        let devices =
            Vec::from_iter(record.spec.device_requests().iter().map(|(_, request)| describe(request))).join(", ");
        Some(Self { task_id: record.task_id.clone(), goal: quote(&record.spec.goal), devices, risks, steps })
    }

    pub(crate) fn can_be_put(&self, call: &Call<'_>) -> bool {
        let elicitation = call.context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
        // A client that names no mode has forms.
        let has_forms = elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none());
        has_forms && self.risks.is_subset(&call.server.settings.elicit_risks)
    }

    pub(crate) fn needs_second_call(call: &Call<'_>) -> bool {
        call.context.protocol_version().is_some_and(|own| own.as_str() >= ProtocolVersion::V_2026_07_28.as_str())
    }

    pub(crate) fn hand_over(self, call: &Call<'_>, arguments: &Arguments, role: Role) -> CallToolResponse {
        let requests = [(FIELD.to_owned(), InputRequest::Elicitation(ElicitRequest::new(self.form())))];
        let state = uuid::Uuid::new_v4().simple().to_string();
        let asked = Asked { question: self, session: call.session.clone(), arguments: arguments.clone(), role };
        call.server.questions.put(state.clone(), asked);
        InputRequiredResult::new(Some(requests.into()), Some(state)).into()
    }

    /// Returns when the person has answered, or the operator has, or the task has waited too long.
    pub(crate) async fn ask(&self, call: &Call<'_>) -> Result<(), Error> {
        let client = &call.server.client;
        let mut watch = client.watch(&self.task_id);
        let overtaken = async {
            while matches!(watch.next().await?, Update::State(state) if state.status == Status::AwaitingApproval) {}
            Ok(())
        };
        tokio::select! {
            answer = call.context.peer.create_elicitation(self.form()) => self.settle(client, answer.ok()).await,
            overtaken = overtaken => overtaken,
        }
    }

    /// Only a plain yes approves. A form that was closed, or never shown, leaves the task waiting.
    async fn settle(&self, client: &Client, answer: Option<ElicitResult>) -> Result<(), Error> {
        let Some(ElicitResult { action, content, .. }) = answer else { return Ok(()) };
        if Self::about(&client.task(self.task_id.as_str()).await?).as_ref() != Some(self) {
            return Ok(());
        }
        let decided = match action {
            ElicitationAction::Accept if content.is_some_and(|form| form[FIELD] == true) => {
                client.approve(&self.task_id, BY).await
            }
            ElicitationAction::Accept | ElicitationAction::Decline => client.deny(&self.task_id, BY).await,
            _ => return Ok(()),
        };
        match decided {
            // The operator answered at the same moment.
            Err(error) if error.code == Code::InvalidRequest => Ok(()),
            other => other.map(drop),
        }
    }

    fn form(&self) -> ElicitRequestParams {
        let Self { goal, devices, .. } = self;
        let risks = Vec::from_iter(self.risks.iter().map(|risk| risk.as_str())).join(" and ");
        let message = format!("Allow {risks} for {goal} on {devices}?\n{}", self.steps.join("\n"));
        let field = json!({"type": "boolean", "title": "Run these steps once", "default": false});
        let schema = json!({"type": "object", "properties": {FIELD: field}, "required": [FIELD]});
        let requested_schema = serde_json::from_value(schema).expect("a form of one boolean is a schema");
        ElicitRequestParams::FormElicitationParams { meta: None, message, requested_schema }
    }
}

fn describe(DeviceRequest { platform, device_id, app_id, .. }: &DeviceRequest) -> String {
    let device = match (device_id, platform) {
        (Some(id), _) => quote(id),
        (None, Some(platform)) => format!("any {platform} device"),
        (None, None) => "any device".to_owned(),
    };
    app_id.iter().fold(device, |device, app| format!("{device}, in {}", quote(app.as_str())))
}

const FIELD: &str = "approve";
const BY: &str = "elicitation";
