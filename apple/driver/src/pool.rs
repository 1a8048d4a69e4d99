//! Copies of a template simulator. `simctl clone` gives each a new UDID, and `erase` would empty one rather than make it
//! its template again. So a copy is reset by cloning anew, and is listed under an id that is read from its name.

use std::fs;

use tapproof_driver::{Progress, Undelivered};
use tapproof_types::{
    device::DeviceStatus,
    error::{Code, Error},
    ids::DeviceId,
};

use crate::{
    IosProvider,
    inventory::{Device, Kind},
    wda::build::{Built, Sdk},
    xcode::announced,
    xctest::record_path,
};

pub(crate) async fn copy(
    provider: &IosProvider,
    template: &str,
    number: u32,
    progress: &Progress,
) -> Result<DeviceId, Error> {
    let _alone = provider.cloning.lock().await;
    let devices = provider.inventory.refresh().await;
    let template = find_template(&devices, template)?;
    let id = format!("{}{NUMBER}{number}", template.udid);
    let id: DeviceId = id.parse().map_err(|_| Error::new(Code::InvalidRequest, format!("{id} is no device id")))?;
    if devices.iter().all(|device| device.info.id != id) {
        clone(provider, template, &id, progress).await?;
        provider.inventory.refresh().await;
    }
    Ok(id)
}

/// Leaves it shut down.
pub(crate) async fn reset(
    provider: &IosProvider,
    id: &DeviceId,
    template: &str,
    progress: &Progress,
) -> Result<(), Error> {
    let _alone = provider.cloning.lock().await;
    let devices = provider.inventory.refresh().await;
    let template = find_template(&devices, template)?;
    // What follows deletes simulators, so it must never reach one of the owner's.
    if !id.as_str().starts_with(&format!("{}{NUMBER}", template.udid)) {
        return Err(Error::new(Code::InvalidRequest, format!("{id} is not a copy of {}", template.info.name)));
    }
    // The new one comes first: a failure then costs nothing, and the id never drops out of the list.
    clone(provider, template, id, progress).await?;
    for old in devices.iter().filter(|device| device.info.id == *id) {
        let simulator = provider.simulator_of(old).await?;
        simulator.shutdown().await?;
        simulator.delete().await.map_err(Undelivered::into_error)?;
        let record = record_path(&provider.state_dir, &old.udid);
        let built = Built::load(&provider.state_dir, Sdk::Simulator).ok();
        let xctestrun = built.map(|built| built.xctestrun.with_file_name(format!("{}.xctestrun", old.udid)));
        for file in ["json", "notes", "motion"].map(|it| record.with_extension(it)).into_iter().chain(xctestrun) {
            let _ = fs::remove_file(file);
        }
    }
    Ok(())
}

/// The id under which a simulator of this name is listed, if it is a copy.
pub(crate) fn id_of_copy(name: &str) -> Option<DeviceId> {
    let id = name.strip_prefix(NAME)?;
    id.split_once(NUMBER).filter(|(_, number)| number.parse::<u32>().is_ok()).and_then(|_| id.parse().ok())
}

async fn clone(provider: &IosProvider, template: &Device, id: &DeviceId, progress: &Progress) -> Result<(), Error> {
    let (simulator, name) = (provider.simulator_of(template).await?, format!("{NAME}{id}"));
    let cloned = announced(&format!("copying {}", template.info.name), progress, simulator.clone_as(&name)).await;
    cloned.map_err(Undelivered::into_error).map_err(|error| match error.message.contains("current state") {
        true => Error::new(Code::DeviceBusy, format!("the template {} is running: {error}", template.info.name))
            .hint(format!("simctl copies only what is shut down: run `xcrun simctl shutdown {}`", template.udid)),
        false => error,
    })
}

fn find_template<'d>(devices: &'d [Device], template: &str) -> Result<&'d Device, Error> {
    let is_it = |device: &&Device| {
        let is_named = device.info.name == template && device.info.status != DeviceStatus::Unavailable;
        device.kind == Kind::Simulator && (is_named || device.udid.as_str().eq_ignore_ascii_case(template))
    };
    match Vec::from_iter(devices.iter().filter(is_it))[..] {
        [only] => Ok(only),
        [] => Err(Error::new(Code::DeviceUnavailable, format!("there is no simulator {template:?}"))
            .hint("`xcrun simctl list devices` gives their names and UDIDs")),
        ref several => {
            let udids = Vec::from_iter(several.iter().map(|device| device.udid.as_str())).join(", ");
            Err(Error::new(Code::InvalidRequest, format!("{} simulators are named {template:?}", several.len()))
                .hint(format!("name one by its UDID: {udids}")))
        }
    }
}

const NAME: &str = "tapproof ";
const NUMBER: &str = "-copy-";
