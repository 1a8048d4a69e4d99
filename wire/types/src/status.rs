//! Where a task stands, and the exit code that goes with it.

use crate::words;

words! {
    Status {
        Queued = "queued",
        AwaitingApproval = "awaiting_approval",
        Running = "running",
        Verifying = "verifying",
        Completed = "completed",
        Failed = "failed",
        Blocked = "blocked",
        Inconclusive = "inconclusive",
        TimedOut = "timed_out",
        Cancelled = "cancelled",
    }
}

impl Status {
    /// For a task that did not complete.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Failed => 1,
            Self::Blocked => 4,
            _ => 5,
        }
    }

    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::AwaitingApproval | Self::Running | Self::Verifying)
    }
}

/// The exit code of several tasks together.
pub fn worst_exit_code(codes: &[u8]) -> u8 {
    [2, 1, 5, 4, 3].into_iter().find(|code| codes.contains(code)).unwrap_or(0)
}
