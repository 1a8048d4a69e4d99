//! The error record that crosses the link and appears in results, and the status that each code leads to.

use serde::{Deserialize, Serialize};

use crate::{status::Status, url_password::hide_passwords, words};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    /// What was wanted and what was seen.
    pub message: String,
    /// Whether asking again later could succeed. It never means that an action may be repeated.
    #[serde(default)]
    pub retryable: bool,
    /// What to try.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<Box<serde_json::Value>>,
}

words! {
    Code {
        InvalidRequest = "invalid_request",
        UnsupportedAction = "unsupported_action",
        PermissionDenied = "permission_denied",
        PolicyDenied = "policy_denied",
        DeviceUnavailable = "device_unavailable",
        DeviceBusy = "device_busy",
        /// Another run of response cases is using the workspace.
        WorkspaceBusy = "workspace_busy",
        NodeUnreachable = "node_unreachable",
        /// The task's whole budget ran out. One wait that runs out has the code of what it waited for.
        Timeout = "timeout",
        Cancelled = "cancelled",
        StaleObservation = "stale_observation",
        ElementNotFound = "element_not_found",
        ElementAmbiguous = "element_ambiguous",
        /// It is there, but disabled, covered, moving or scrolled away.
        ElementNotReady = "element_not_ready",
        /// A field or picker does not hold what was put into it.
        InputLost = "input_lost",
        AppNotFound = "app_not_found",
        AppCrashed = "app_crashed",
        WrongApp = "wrong_app",
        /// The device works and turned the action down: a build that will not install, an unknown permission.
        ActionFailed = "action_failed",
        /// A flow's script threw, or a command got a value that it cannot use. Neither `optional` nor `retry` covers it.
        FlowError = "flow_error",
        /// Nobody can tell whether the action reached the device.
        OutcomeUnknown = "outcome_unknown",
        AdapterUnavailable = "adapter_unavailable",
        /// A planner's language model is out of reach, or gave no answer that could be used.
        ModelUnavailable = "model_unavailable",
        VerificationFailed = "verification_failed",
        EvidenceUnavailable = "evidence_unavailable",
        Internal = "internal",
    }
}

impl Error {
    /// A message often quotes a URL, and goes to terminals, logs and records, so it never keeps the password of one.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        let retryable = matches!(
            code,
            Code::DeviceBusy
                | Code::WorkspaceBusy
                | Code::NodeUnreachable
                | Code::StaleObservation
                | Code::AdapterUnavailable
        );
        Self { code, message: hide_passwords(&message.into()).into_owned(), retryable, hint: None, details: None }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hide_passwords(&hint.into()).into_owned()), ..self }
    }

    /// For an error that is a command's whole answer.
    pub fn exit_code(&self) -> u8 {
        if self.code == Code::InvalidRequest { 2 } else { self.code.status().exit_code() }
    }

    pub fn details(self, details: serde_json::Value) -> Self {
        Self { details: Some(Box::new(details)), ..self }
    }
}

impl Code {
    /// Whether a plan's `retry` may follow a step that failed like this.
    pub fn may_pass_next_time(self) -> bool {
        self.status() == Status::Failed
            && !matches!(self, Self::InvalidRequest | Self::AppCrashed | Self::AppNotFound | Self::FlowError)
    }

    /// How a task ends when this error stops it.
    pub fn status(self) -> Status {
        match self {
            Self::UnsupportedAction | Self::PermissionDenied | Self::PolicyDenied => Status::Blocked,
            Self::Timeout => Status::TimedOut,
            Self::Cancelled => Status::Cancelled,
            Self::DeviceUnavailable
            | Self::DeviceBusy
            | Self::WorkspaceBusy
            | Self::NodeUnreachable
            | Self::OutcomeUnknown
            | Self::AdapterUnavailable
            | Self::ModelUnavailable
            | Self::EvidenceUnavailable
            | Self::Internal => Status::Inconclusive,
            Self::InvalidRequest
            | Self::StaleObservation
            | Self::ElementNotFound
            | Self::ElementAmbiguous
            | Self::ElementNotReady
            | Self::InputLost
            | Self::AppNotFound
            | Self::AppCrashed
            | Self::WrongApp
            | Self::ActionFailed
            | Self::FlowError
            | Self::VerificationFailed => Status::Failed,
        }
    }
}

/// The last of an error's sources. An HTTP client wraps the one that says what happened in several that do not.
pub fn innermost_cause<'e>(error: &'e (dyn std::error::Error + 'static)) -> &'e (dyn std::error::Error + 'static) {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error)
}
