//! Whether each lane could have a device that takes its steps and can be put behind the proxy. It only asks: no
//! device is leased, started or set.

use std::collections::BTreeSet;

use serde::Serialize;
use tapproof_client::{Client, api::Device};
use tapproof_plan::DeviceRequest;
use tapproof_types::{
    device::{DeviceStatus, Diagnosis, Platform},
    error::{Code, Error},
};

use super::order::LaneOrder;

#[derive(Serialize)]
pub struct Preflight {
    pub lane_id: String,
    pub target: Option<Platform>,
    /// The device that was asked about, as `NODE/ID`.
    pub device: Option<String>,
    pub checks: Vec<Diagnosis>,
    pub blocker: Option<Error>,
    /// Another device that fits the lane was found wanting, so the run must take this one.
    #[serde(skip)]
    pub(super) is_only_choice: bool,
}

/// `needs` has the capabilities that each lane's steps use. With `may_wait`, a device in use is no blocker.
pub(super) async fn preflight(
    client: &Client,
    lanes: &[LaneOrder],
    needs: &[BTreeSet<String>],
    may_wait: bool,
) -> Vec<Preflight> {
    let mut places: Vec<usize> = (0..lanes.len()).collect();
    places.sort_by_key(|&place| (lanes[place].device_id.is_none(), lanes[place].labels.is_empty()));
    let (mut found, nothing) = (Vec::<(usize, Preflight)>::new(), BTreeSet::new());
    for place in places {
        let taken: Vec<&String> = found.iter().filter_map(|(_, other)| other.device.as_ref()).collect();
        let own = choose(client, &lanes[place], &taken, needs.get(place).unwrap_or(&nothing), may_wait).await;
        found.push((place, own));
    }
    found.sort_by_key(|(place, _)| *place);
    found.into_iter().map(|(_, own)| own).collect()
}

/// The first device that passes, else the first that fits.
async fn choose(
    client: &Client,
    lane: &LaneOrder,
    taken: &[&String],
    needs: &BTreeSet<String>,
    may_wait: bool,
) -> Preflight {
    let of_lane = |device: Option<&Device>, checks, blocker: Option<Error>| Preflight {
        lane_id: lane.id.clone(),
        target: lane.platform,
        device: device.map(Device::full_name),
        checks,
        blocker: blocker.map(|error| lane.blamed(error)),
        is_only_choice: false,
    };
    let mut devices = match client.matching(lane.device()).await {
        Ok(devices) => devices,
        Err(error) => return of_lane(None, Vec::new(), Some(error)),
    };
    devices.retain(|device| !taken.contains(&&device.full_name()));
    devices.sort_by_key(|device| (device.info.status, device.info.kind));
    let mut first = None;
    for device in &devices {
        let (checks, blocker) = match examine(client, device, needs, may_wait).await {
            Ok(checks) => {
                let blocker = checks.iter().find(|check| !check.ok).map(|check| Error {
                    hint: check.remedy.clone(),
                    ..Error::new(Code::UnsupportedAction, format!("{}: {}", check.name, check.detail))
                });
                (checks, blocker)
            }
            Err(error) => (Vec::new(), Some(error)),
        };
        let own = Preflight { is_only_choice: first.is_some(), ..of_lane(Some(device), checks, blocker) };
        if own.blocker.is_none() {
            return own;
        }
        first.get_or_insert(own);
    }
    let none_left = Error::new(Code::DeviceUnavailable, "the other lanes need every device that fits");
    first.unwrap_or_else(|| of_lane(None, Vec::new(), Some(none_left)))
}

async fn examine(
    client: &Client,
    device: &Device,
    needs: &BTreeSet<String>,
    may_wait: bool,
) -> Result<Vec<Diagnosis>, Error> {
    let (name, status) = (device.full_name(), device.info.status);
    let standing =
        format!("{name} is {status}{}", device.info.note.as_ref().map(|note| format!(": {note}")).unwrap_or_default());
    match status {
        DeviceStatus::Ready => {}
        DeviceStatus::Unavailable => return Err(Error::new(Code::DeviceUnavailable, standing)),
        DeviceStatus::Busy if !may_wait => return Err(Error::new(Code::DeviceBusy, standing)),
        DeviceStatus::Busy | DeviceStatus::Stopped => {
            return Ok(vec![Diagnosis::ok("device", format!("{standing}; it is checked when the run has it"))]);
        }
    }
    let request = DeviceRequest { device_id: Some(name), ..DeviceRequest::default() };
    let offered = client.capabilities(request.clone()).await?.value;
    let lack = |need: &String| match offered.iter().find(|capability| capability.name == *need) {
        Some(capability) if capability.is_usable() => None,
        found => {
            let why = found.and_then(|capability| capability.note.clone());
            Some(Diagnosis::problem(
                need,
                why.unwrap_or("the device does not support it".into()),
                "use another step or device",
            ))
        }
    };
    let checks = [Diagnosis::ok("device", standing)].into_iter().chain(needs.iter().filter_map(lack));
    Ok(checks.chain(client.check_proxy(request).await?.value).collect())
}
