//! Which device of the lab runs which flows, each read for that device.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use tapproof_client::{Client, api::Device};
use tapproof_loader::{
    Options,
    files::LocalFiles,
    maestro::{
        self, About,
        workspace::{FlowSource, Workspace},
    },
};
use tapproof_plan::{DeviceRequest, Plan};
use tapproof_types::{
    device::Platform,
    error::{Code, Error},
    ids::Digest,
};

use super::Devices;
use crate::{
    answer::bad_input,
    context::Context,
    plans::{explained, for_flows},
};

pub(super) struct Reading {
    pub options: Options,
    pub files: LocalFiles,
}

pub(super) struct Shard {
    /// From 1, or 0 for the only one.
    pub number: usize,
    pub device: Device,
    /// How many flows run at once. With more than one, each takes the device or a spare one beside it, whichever is free.
    pub lanes: usize,
    /// The other devices that such a flow fits, and must not take.
    pub others: BTreeSet<String>,

    pub jobs: Vec<Job>,
}

pub(super) struct Job {
    pub path: PathBuf,
    pub about: About,
    pub plan: Plan,
}

impl Reading {
    pub(super) fn new(vars: BTreeMap<String, String>, context: &Context) -> Result<Self, Error> {
        let limits = context.settings.section("limits")?;
        let files = LocalFiles::new(&limits).max_build_bytes(context.settings.section("link.max_blob_bytes")?);
        Ok(Self { options: for_flows(Options { vars, limits, ..Options::default() }), files })
    }

    /// With `runs_all`, each of the `count` shards gets every flow.
    pub(super) async fn deal(
        &self,
        workspace: &Workspace,
        wanted: &Devices,
        count: usize,
        runs_all: bool,
        context: &Context,
    ) -> Result<Vec<Shard>, Error> {
        let is_web = workspace.flows.iter().all(|flow| flow.about.is_web);
        let devices = find_devices(wanted, is_web, &context.client()).await;
        // A bad flow is named before a missing device.
        let usual = Options { platform: Some(wanted.platform.unwrap_or(Platform::Android)), ..self.options.clone() };
        let unrun = workspace.flows.iter().filter(|_| devices.is_err()).chain(&workspace.left_out);
        unrun.into_iter().try_for_each(|flow| self.load(flow, &usual).map(drop))?;
        let devices = devices?;
        if devices.len() < count {
            let message = format!(
                "Not enough devices connected ({}) to run the requested number of shards ({count}).",
                devices.len()
            );
            return Err(Error::new(Code::DeviceUnavailable, message).hint("`tapproof devices` lists those of the lab"));
        }
        let may_spread = is_web && count == 1 && wanted.ids.is_empty() && workspace.ordered == 0;
        let browser = DeviceRequest { platform: Some(Platform::Web), ..DeviceRequest::default() };
        let spares = if may_spread { context.client().spares(browser).await? } else { Vec::new() };
        let shard = |(index, device): (usize, Device)| {
            let own = workspace.flows.iter().enumerate().filter(|(place, _)| runs_all || place % count == index);
            let mut jobs: Vec<Job> = own.map(|(_, flow)| self.job(flow, &device, index)).collect::<Result<_, _>>()?;
            let is_independent = jobs.iter().all(|job| job.plan.is_independent());
            let spares = spares.iter().filter(|spare| is_independent && spare.node == device.node);
            let lanes = (1 + spares.count()).min(jobs.len()).max(1);
            for (place, job) in jobs.iter_mut().filter(|job| job.plan.platform == Some(Platform::Web)).enumerate() {
                job.plan.device_id.take_if(|_| lanes > 1);
                job.plan.flow.iter_mut().for_each(|flow| flow.continues = place > 0 && lanes == 1);
            }
            let others = devices.iter().map(Device::full_name).filter(|name| *name != device.full_name()).collect();
            Ok(Shard { number: if count == 1 { 0 } else { index + 1 }, device, lanes, others, jobs })
        };
        devices.iter().take(count).cloned().enumerate().map(shard).collect()
    }

    fn job(&self, flow: &FlowSource, device: &Device, shard: usize) -> Result<Job, Error> {
        let (mut options, is_browser) = (self.options.clone(), device.info.platform == Platform::Web);
        let id = if flow.about.is_web { "chromium".to_owned() } else { device.info.id.to_string() };
        let own = [("DEVICE_UDID", id), ("SHARD_ID", (shard + 1).to_string()), ("SHARD_INDEX", shard.to_string())];
        options.vars.extend(own.map(|(name, value)| (format!("MAESTRO_{name}"), value)));
        options.platform = Some(device.info.platform);
        let mut plan = self.load(flow, &options)?;
        // A web flow among a phone's takes any browser.
        let name = (is_browser || !flow.about.is_web).then(|| device.full_name());
        match plan.devices.get_mut(maestro::OWN_DEVICE) {
            Some(request) => request.device_id = name,
            None => plan.device_id = name,
        }
        crate::secrets::secrets_of(&plan)?;
        Ok(Job { path: flow.path.clone(), about: flow.about.clone(), plan })
    }

    fn load(&self, flow: &FlowSource, options: &Options) -> Result<Plan, Error> {
        maestro::load(&flow.path.to_string_lossy(), &flow.bytes, options, &self.files).map_err(explained)
    }
}

impl Shard {
    pub(super) fn digests(&self) -> impl Iterator<Item = Digest> {
        self.jobs.iter().map(|job| job.plan.digest())
    }
}

/// Those that are named, else all that fit. For web flows, as in Maestro, a name that is no browser's is passed over.
pub(super) async fn find_devices(wanted: &Devices, is_web: bool, client: &Client) -> Result<Vec<Device>, Error> {
    let matching = async |platform: Option<Platform>, device_id: Option<&String>| match client
        .matching(DeviceRequest { platform, device_id: device_id.cloned(), ..DeviceRequest::default() })
        .await
    {
        Err(error) if error.code == Code::DeviceUnavailable => Ok(Vec::new()),
        devices => devices,
    };
    let (platform, mut devices) = (if is_web { Some(Platform::Web) } else { wanted.platform }, Vec::new());
    for id in &wanted.ids {
        let found = matching(platform, Some(id)).await?.into_iter().next();
        if found.is_none() && !is_web {
            return Err(bad_input(format!("Device {id} was requested, but it is not connected.")));
        }
        devices.extend(found);
    }
    if devices.is_empty() {
        for platform in platform.map_or(vec![Platform::Android, Platform::Ios], |own| vec![own]) {
            devices.extend(matching(Some(platform), None).await?);
        }
    }
    match devices.is_empty() {
        true => Err(Error::new(Code::DeviceUnavailable, "No running device was found.")
            .hint("`tapproof devices` says why each is not ready")),
        false => Ok(devices),
    }
}
