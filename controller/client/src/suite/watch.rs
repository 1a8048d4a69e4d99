//! Following a suite, through any number of restarts of the daemon.

use std::collections::{HashSet, VecDeque};

use tapproof_plan::secret::Secrets;
use tapproof_types::{error::Error, ids::SuiteId};

use super::{SuiteSummary, SuiteUpdate};
use crate::{
    Client,
    socket::{Call, NewsCursor, SuiteCall},
};

type FindSecret = dyn Fn(&str) -> Option<String> + Send + Sync;

pub struct SuiteWatch {
    client: Client,
    /// As it stood when the daemon last answered.
    pub summary: SuiteSummary,
    /// Finds a secret again after a restart.
    secret: Box<FindSecret>,
    cursor: Option<NewsCursor>,
    ready: VecDeque<SuiteUpdate>,
    /// A new daemon goes over some old ground.
    told: HashSet<SuiteUpdate>,
}

impl Client {
    pub async fn watch_suite(
        &self,
        suite_id: &SuiteId,
        secret: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Result<SuiteWatch, Error> {
        let (summary, secret) = (self.suite(suite_id.as_str()).await?, Box::new(secret));
        Ok(SuiteWatch {
            client: self.clone(),
            summary,
            secret,
            cursor: None,
            ready: VecDeque::new(),
            told: HashSet::new(),
        })
    }
}

impl SuiteWatch {
    /// Waits for the suite's end, with no interest in its news.
    pub async fn end(&mut self) -> Result<(), Error> {
        while self.next().await?.is_some() {}
        Ok(())
    }

    /// `None` once the suite has ended. It is safe to drop in a `select!`.
    pub async fn next(&mut self) -> Result<Option<SuiteUpdate>, Error> {
        loop {
            match self.ready.pop_front() {
                Some(update) if self.told.insert(update.clone()) => return Ok(Some(update)),
                Some(_) => continue,
                None if self.cursor.is_some() && self.summary.finished_at.is_some() => return Ok(None),
                None => {}
            }
            let lacking = self.summary.lacks_secrets.iter();
            let secrets: Secrets = lacking.filter_map(|name| Some((name.clone(), (self.secret)(name)?))).collect();
            let (suite_id, cursor) = (self.summary.suite_id.clone(), self.cursor);
            let news =
                self.client.call(|reply| Call::Suite(SuiteCall::Watch { suite_id, cursor, secrets, reply })).await?;
            (self.summary, self.cursor, self.ready) = (news.summary, Some(news.cursor), news.updates.into());
        }
    }
}
