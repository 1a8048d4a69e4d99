//! One lane, once it is prepared: its plan with nothing changed, then each case, on the device that it holds.

use tapproof_client::api::Content;
use tapproof_plan::{Check, traffic::Exchange};
use tapproof_protocol::{
    event::{Event, Fact, Purpose},
    task::{EvidenceKind, StepStatus, TaskResult},
};
use tapproof_screen::doubt::Doubt;
use tapproof_types::{
    error::{Code, Error},
    ids::Digest,
    status::Status,
};

use super::{
    Run,
    lane_plan::LanePlan,
    outcome::{has_run, settle, weigh},
};
use crate::{
    case::Case,
    ledger::{Picture, Record, TaskEvidence},
    redact::redacted,
    workspace::PathKind,
};

impl Run {
    /// Whatever stops a lane is put on record, and the others go on.
    pub(super) async fn drive(&self, place: usize, lane_plan: &LanePlan) {
        let id = &self.draft.lanes[place].id;
        if let Err(error) = self.take_cases(place, id, lane_plan).await {
            let error = Error { message: redacted(&error.message), details: None, ..error };
            self.suite.say(format!("{id}: stopped: {error}")).await;
            self.write(|ledger| {
                ledger.note("lane_halted", Some(id), error.code.as_str(), None);
                ledger.lanes[place].halted = Some(error);
            });
        }
        // A hold that is not released runs out by itself.
        let _ =
            self.suite.client.release(Some(self.suite.suite_id.as_str()), lane_plan.shell.device_id.as_deref()).await;
    }

    async fn take_cases(&self, place: usize, id: &str, lane_plan: &LanePlan) -> Result<(), Error> {
        let known = lane_plan.shell.app_id.as_ref().zip(lane_plan.shell.platform);
        let on_lane = |case: &Case| {
            known.map_or(case.clone(), |(app, platform)| self.draft.knowledge.resolve(case, app, platform))
        };
        let cases: Vec<Case> = self.draft.cases.iter().map(on_lane).collect();

        let baseline = self.task(lane_plan.baseline(&cases), Some(id), BASELINE).await?.1;
        let evidence = self.keep(&baseline, &format!("{BASELINE}-{id}")).await?;
        self.write(|ledger| ledger.lanes[place].baseline = Some(evidence));
        check_baseline(&baseline, lane_plan)?;
        self.suite.say(format!("{id}: reached the page, with nothing changed")).await;

        let mut is_remembered = false;
        for (number, case) in cases.iter().enumerate() {
            let (record, trouble) = match settle(&case.request, &baseline.exchanges) {
                Ok(request) => self.take_case(number, &Case { request, ..case.clone() }, id, lane_plan).await?,
                Err((code, why)) => (Record::invalid(number, id, &case.request, code, redacted(&why)), None),
            };
            if record.gate.page_anchor && record.gate.change_applied && !std::mem::replace(&mut is_remembered, true) {
                self.remember(lane_plan);
            }
            self.suite.say(format!("{}: {}: {}", record.id, record.status, case.name)).await;
            self.write(|ledger| ledger.records.push(record));
            trouble.map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    /// The case's record, and why the lane cannot go on, if it cannot.
    async fn take_case(
        &self,
        number: usize,
        case: &Case,
        id: &str,
        lane_plan: &LanePlan,
    ) -> Result<(Record, Option<Error>), Error> {
        let stage = Record::id_of(number, id);
        let result = self.task(lane_plan.case(case, case.intercept(&case.request)), Some(id), &stage).await?.1;
        // As in any plan, `screen_changed` proves nothing, though here the anchor would stand in for substance.
        let has_substance = |check: &Check| !check.leaves().iter().any(|leaf| matches!(leaf, Check::ScreenChanged {}));
        let decides = case.criteria.iter().any(|criterion| has_substance(&criterion.check));
        let (status, gate, reason) = weigh(&result, lane_plan.anchor_at(), decides);
        let evidence = Some(self.keep(&result, &stage).await?);
        self.write(|ledger| {
            let armed = has_run(&result, lane_plan.anchor_at() + 1).then_some("rule_armed");
            armed
                .into_iter()
                .chain(["case_sealed"])
                .for_each(|name| ledger.note(name, Some(id), &stage, Some(&result.task_id)));
        });
        let record =
            Record { status, gate, evidence, ..Record::invalid(number, id, &case.request, "", redacted(&reason)) };
        let is_of_the_app = matches!(result.status, Status::Completed | Status::Failed);
        Ok((record, result.error.filter(|_| !is_of_the_app)))
    }

    /// Copies a task's last screenshot and changed responses into the run. The integrity gate misses what cannot be had.
    async fn keep(&self, result: &TaskResult, name: &str) -> Result<TaskEvidence, Error> {
        let mut screenshot = None;
        // A picture that repeats an earlier one is listed only once, so the events say which was last.
        // One from before the last action or the wait for the response would show the page as yet unchanged.
        let is_late = |event: &Event| match &event.fact {
            Fact::Verifying {} => false,
            Fact::Intent(intent) => intent.purpose != Purpose::Step,
            _ => true,
        };
        let last =
            self.suite.client.events(&result.task_id).await?.into_iter().rev().take_while(is_late).find_map(|event| {
                match event.fact {
                    Fact::Evidence { kind: EvidenceKind::Screenshot, blob, .. } => Some(blob.digest),
                    _ => None,
                }
            });
        if let Some(sha256) = last
            && let Some(content) = self.fetch(result, &sha256).await
        {
            let file = format!("screenshots/{name}.{}", if content.mime == "image/png" { "png" } else { "jpg" });
            let name = file.clone();
            self.in_folder(move |folder| folder.put(&name, &content.bytes)).await?;
            screenshot = Some(Picture { file, sha256 });
        }
        for body in result.exchanges.iter().filter(|own| own.is_changed()).filter_map(|own| own.body.as_ref()) {
            if let Some(content) = self.fetch(result, &body.digest).await {
                self.in_folder(move |folder| folder.put_body(&content.bytes)).await?;
            }
        }
        let doubts = result.doubts.iter().map(|own| Doubt { message: redacted(&own.message), ..own.clone() }).collect();
        let limitations = result.limitations.iter().map(|limitation| redacted(limitation)).collect();
        // The node keeps the query values that the case spells out, since its judge must find them.
        let exchanges =
            result.exchanges.iter().map(|own| Exchange { url: redacted(&own.url), ..own.clone() }).collect();
        Ok(TaskEvidence {
            task_id: result.task_id.clone(),
            span: Some((result.started_at, result.finished_at)),
            screenshot,
            exchanges,
            doubts,
            limitations,
        })
    }

    async fn fetch(&self, result: &TaskResult, digest: &Digest) -> Option<Content> {
        self.suite.client.evidence(&result.task_id, digest.as_str()).await.ok()
    }

    /// The page and a request on it have both been proved by these paths.
    fn remember(&self, lane_plan: &LanePlan) {
        let Some(page) = &lane_plan.page else { return };
        for (kind, steps) in [(PathKind::Navigation, &lane_plan.navigation), (PathKind::Trigger, &lane_plan.trigger)] {
            let steps: Vec<_> = steps.iter().filter(|step| step.action.name() != "install_app").cloned().collect();
            if let Err(error) = self.workspace.record_path(page, kind, &steps) {
                self.write(|ledger| ledger.warnings.push(format!("a path was not remembered: {error}")));
            }
        }
    }
}

/// A request that never came is its own case's trouble. Anything else would spoil every case.
fn check_baseline(result: &TaskResult, lane_plan: &LanePlan) -> Result<(), Error> {
    let Some(error) = &result.error else { return Ok(()) };
    let has_failed_step =
        result.steps.iter().any(|step| !matches!(step.status, StepStatus::Executed | StepStatus::Skipped));
    if error.code == Code::VerificationFailed && !has_failed_step {
        return Ok(());
    }
    let what =
        if has_run(result, lane_plan.anchor_at()) { "the trigger did not work" } else { "the page was not reached" };
    Err(Error { message: format!("with nothing changed, {what}: {}", result.summary), ..error.clone() })
}

const BASELINE: &str = "unmodified";
