//! Which jobs a command's plans make: one for each platform or device that is meant, and perhaps only those that failed.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use tapproof_client::{
    Client,
    api::Device,
    suite::{Job, JobResult, SuiteKind},
};
use tapproof_plan::Plan;
use tapproof_screen::text::{printable, quote};
use tapproof_types::{
    device::Platform,
    error::{Code, Error},
    ids::SuiteId,
};

use crate::{
    answer::{bad_input, tell},
    plans::{Loaded, Reading},
};

/// The plans of an earlier suite that did not pass, or never ran.
pub(crate) struct Failures {
    pub(crate) suite_id: SuiteId,
    /// Each one's file, and its goal if it is a row.
    plans: BTreeSet<Name>,
    /// The same with the device that each asked for.
    on_devices: BTreeSet<(Name, String)>,
    pub(crate) files: Vec<PathBuf>,
}

type Name = (PathBuf, Option<String>);

pub(crate) async fn of(
    plans: Vec<Loaded>,
    each_device: bool,
    no_wait: bool,
    client: &Client,
) -> Result<Vec<Job>, Error> {
    if !no_wait && (each_device || plans.iter().any(|own| matches!(own.reading, Reading::ByPlatform { .. }))) {
        await_reconnections(client).await?;
    }
    let mut jobs = Vec::new();
    for Loaded { source, is_row, reading } in plans {
        for plan in for_the_platforms_here(reading, each_device, client).await? {
            let devices =
                if each_device && plan.devices.is_empty() { devices_for(&plan, client).await? } else { Vec::new() };
            let job = |plan| Job { is_row, ..Job::new(plan, source.clone()) };
            jobs.extend(devices.iter().map(|device| job(Plan { device_id: Some(device.full_name()), ..plan.clone() })));
            jobs.extend(devices.is_empty().then(|| job(plan)));
        }
    }
    Ok(jobs)
}

/// A plan that differs by platform takes the platform of the devices that could run it.
async fn for_the_platforms_here(reading: Reading, takes_several: bool, client: &Client) -> Result<Vec<Plan>, Error> {
    let (plans, named, undecided) = match reading {
        Reading::One(plan) => return Ok(vec![*plan]),
        Reading::ByPlatform { plans, named, undecided } => (plans, named, undecided),
    };
    let mut possible = Vec::new();
    for plan in plans {
        let is_named = plan.platform.is_some_and(|own| own != Platform::Mock && named.contains(&own));
        if (is_named || plan.device_id.is_some()) && !devices_for(&plan, client).await?.is_empty() {
            possible.push(plan);
        }
    }
    match possible.len() {
        1 => Ok(possible),
        2.. if takes_several => Ok(possible),
        _ => Err(undecided),
    }
}

async fn devices_for(plan: &Plan, client: &Client) -> Result<Vec<Device>, Error> {
    let Some((_, request)) = plan.device_requests().into_iter().next() else { return Ok(Vec::new()) };
    match client.matching(request).await {
        Err(error) if error.code == Code::DeviceUnavailable => Ok(Vec::new()),
        answer => answer,
    }
}

/// Just after the daemon's start, what devices there are depends on the paired nodes that are reconnecting.
async fn await_reconnections(client: &Client) -> Result<(), Error> {
    let awaited = client.status().await?.awaited_nodes;
    if !awaited.is_empty() {
        tell(&printable(&format!("waiting for node {} to reconnect", awaited.join(", node "))));
        while !client.status().await?.awaited_nodes.is_empty() {
            tokio::time::sleep(LOOK_FOR_NODES).await;
        }
    }
    Ok(())
}

impl Failures {
    /// `latest` is the last suite of plans.
    pub(crate) async fn of(suite: &str, client: &Client) -> Result<Self, Error> {
        let recent = if suite == "latest" { client.suites(100).await? } else { Vec::new() };
        let suite = match recent.into_iter().find(|own| own.kind == SuiteKind::Plans) {
            Some(latest) => latest,
            None => client.suite(suite).await?,
        };
        let suite_id = suite.suite_id;
        if suite.kind != SuiteKind::Plans || suite.finished_at.is_none() {
            return Err(bad_input(format!("suite {suite_id} is not a finished suite of plans")));
        }
        let keep = |own: JobResult| (!own.entry.line.outcome.passed()).then_some((own.is_row, own.entry.line));
        let mut failures = Self { suite_id, plans: BTreeSet::new(), on_devices: BTreeSet::new(), files: Vec::new() };
        let mut files = BTreeSet::new();
        for (is_row, line) in client.suite_results(&failures.suite_id, keep).await?.into_iter().flatten() {
            let source = line
                .source
                .ok_or_else(|| bad_input("the plan that did not pass was made of flags, and has no file"))?;
            let name = name(&source, is_row, &line.goal);
            failures.files.extend(files.insert(source.clone()).then(|| source.into()));
            failures.on_devices.insert((name.clone(), line.asked_for));
            failures.plans.insert(name);
        }
        Ok(failures)
    }

    pub(super) fn has_plan(&self, loaded: &Loaded) -> bool {
        names_of(loaded).any(|name| self.plans.contains(&name))
    }

    /// A failure that was passed over would count as mended.
    pub(super) fn check_rows(&self, plans: &[Loaded]) -> Result<(), Error> {
        let names = BTreeSet::from_iter(plans.iter().flat_map(names_of));
        let files = BTreeSet::from_iter(names.iter().map(|(file, _)| file));
        let gone = self.plans.difference(&names).find(|(file, _)| files.contains(file));
        gone.map_or(Ok(()), |name| Err(self.lost(name, "is no longer in its file under that goal")))
    }

    /// Keeps the jobs whose plan failed on their device, or asked for none in particular when it failed.
    pub(super) fn keep_devices(&self, jobs: &mut Vec<Job>) -> Result<(), Error> {
        let place = |job: &Job| {
            let own = name(job.source.as_deref().unwrap_or_default(), job.is_row, &job.plan.goal);
            (own, job.plan.device_id.clone().unwrap_or_default())
        };
        let places = BTreeSet::from_iter(jobs.iter().map(place));
        let names = BTreeSet::from_iter(places.iter().map(|(name, _)| name));
        let is_gone = |(name, device): &&(Name, String)| device.contains('/') && names.contains(name);
        if let Some((name, device)) = self.on_devices.difference(&places).find(is_gone) {
            return Err(self.lost(name, &format!("failed on {}, which is not here", printable(device))));
        }
        jobs.retain(|job| {
            let (own, wanted) = place(job);
            let failed_on = self.on_devices.range((own.clone(), String::new())..).take_while(|(name, _)| *name == own);
            failed_on.into_iter().any(|(_, device)| !device.contains('/') || wanted == *device)
        });
        Ok(())
    }

    /// An empty suite would pass.
    pub(super) fn check_found(&self, jobs: &[Job]) -> Result<(), Error> {
        match jobs {
            [] => Err(bad_input(format!("none of these plans is among the failures of suite {}", self.suite_id))),
            _ => Ok(()),
        }
    }

    fn lost(&self, (file, goal): &Name, why: &str) -> Error {
        let plan = goal.as_ref().map_or("the plan".to_owned(), |goal| format!("the row {}", quote(goal)));
        bad_input(format!("{plan} of {} did not pass in suite {}, and {why}", file.display(), self.suite_id))
            .hint("run that file without --failed")
    }
}

fn names_of(loaded: &Loaded) -> impl Iterator<Item = Name> {
    let source = loaded.source.as_deref().unwrap_or_default();
    loaded.plans().iter().map(|plan| name(source, loaded.is_row, &plan.goal))
}

fn name(source: &str, is_row: bool, goal: &str) -> Name {
    (std::fs::canonicalize(source).unwrap_or_else(|_| source.into()), is_row.then(|| goal.to_owned()))
}

const LOOK_FOR_NODES: Duration = Duration::from_millis(250);
