//! The flags with which the operator approves what a command's tasks may do.

use clap::Args;
use tapproof_client::suite::Terms;
use tapproof_plan::policy::Risk;

use crate::words::one_of;

// A command whose approval covers several tasks rewords the help with `mut_arg`, by these fields' names.
#[derive(Args)]
pub(crate) struct Approval {
    /// Approve this risk, for this run alone (repeatable)
    #[arg(long = "approve", value_name = "RISK", value_delimiter = ',', value_parser = one_of::<Risk>(Risk::WORDS))]
    pub(crate) approved: Vec<Risk>,
    /// Wait for `tapproof approve` rather than end blocked
    #[arg(long)]
    pub(crate) wait_for_approval: bool,
}

impl From<Approval> for Terms {
    fn from(Approval { approved, wait_for_approval }: Approval) -> Self {
        let (approved, caller) = (approved.into_iter().collect(), "cli".to_owned());
        Self { approved, wait_for_approval, caller, is_operators: true, ..Self::default() }
    }
}

/// The help of `--wait-for-approval` where one answer covers several tasks.
pub(crate) const WAIT_ONCE: &str = "Wait for `tapproof approve`, once, rather than end blocked";
