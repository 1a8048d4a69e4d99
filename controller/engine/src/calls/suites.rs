//! Calls about suites.

use std::sync::Arc;

use tapproof_client::socket::{Answer, SuiteCall};

use crate::engine::Core;

impl Core {
    pub(super) async fn answer_about_suite(self: &Arc<Self>, call: SuiteCall) -> Answer {
        match call {
            SuiteCall::Start { suite_id, order, jobs, secrets, builds, reply } => {
                reply.with(self.start_suite(suite_id, *order, jobs, secrets, builds).await?)
            }
            SuiteCall::Find { suite, reply } => reply.with(self.find_suite(suite).await?),
            SuiteCall::List { limit, reply } => reply.with(self.list_suites(limit).await?),
            SuiteCall::Watch { suite_id, cursor, secrets, reply } => {
                reply.with(self.suite(&suite_id).await?.news(cursor, &secrets).await)
            }
            SuiteCall::Cancel { suite_id, reply } => reply.with(self.suite(&suite_id).await?.cancel(self).await?),
            SuiteCall::Job { suite_id, place, reply } => {
                reply.with(self.suite(&suite_id).await?.job(self, place).await?)
            }
            SuiteCall::Results { suite_id, from, reply } => {
                reply.with(self.suite(&suite_id).await?.results(self, from).await?)
            }
            SuiteCall::Conclusion { suite_id, reply } => reply.with(self.suite(&suite_id).await?.conclusion()?),
            SuiteCall::Add { suite_id, job, reply } => reply.with(self.suite(&suite_id).await?.add(self, *job).await?),
            SuiteCall::JobState { suite_id, place, seen, reply } => {
                reply.with(self.suite(&suite_id).await?.job_state(self, place, seen).await?)
            }
            SuiteCall::Say { suite_id, line, reply } => {
                self.suite(&suite_id).await?.say(line);
                reply.with(())
            }
        }
    }
}
