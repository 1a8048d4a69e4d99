//! The tools that only ask about devices and nodes.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tapproof_client::api::{About, LOCAL_NODE, NodeChecks};
use tapproof_types::device::Diagnosis;

use crate::{
    arguments::Arguments,
    call::{Answer, Call, reply, terse},
    common_arguments::WhichDevice,
};

#[derive(Deserialize, JsonSchema)]
pub(crate) struct GetLogs {
    /// 100 unless given; at most 500
    limit: Option<usize>,
}

pub(crate) async fn list(call: &Call<'_>) -> Answer {
    let client = &call.server.client;
    let (mut devices, leases) = (client.devices().await?, client.status().await?.leases);
    for lease in leases.iter().filter(|lease| lease.session.as_ref() == Some(&call.session)) {
        let own = devices.iter_mut().filter(|device| device.node == lease.node && device.info.id == lease.device_id);
        own.for_each(|device| device.info.note = Some("held by you".to_owned()));
    }
    Ok(reply(json!({ "devices": devices }), None).into())
}

pub(crate) async fn capabilities(call: &Call<'_>, arguments: &Arguments) -> Answer {
    let (client, mut request) = (&call.server.client, arguments.read::<WhichDevice>()?.request());
    if let Ok(device) = client.resolve(request.clone(), Some(&call.session)).await {
        request.device_id = Some(device.full_name());
    }
    let About { device, value } = client.capabilities(request).await?;
    Ok(reply(json!({ "device_id": device.info.id, "node": device.node, "capabilities": value }), None).into())
}

pub(crate) async fn logs(call: &Call<'_>, arguments: &Arguments) -> Answer {
    let limit = arguments.read::<GetLogs>()?.limit.unwrap_or(100).min(MOST_ENTRIES);
    let About { device, value: mut entries } =
        call.server.client.logs(arguments.read::<WhichDevice>()?.request(), limit, Some(&call.session)).await?;
    for message in entries.iter_mut().map(|entry| &mut entry.message).filter(|message| message.len() > LONGEST_ENTRY) {
        *message = format!("{}…", &message[..message.floor_char_boundary(LONGEST_ENTRY)]);
    }
    Ok(reply(json!({ "device_id": device.info.id, "node": device.node, "entries": entries }), None).into())
}

/// A daemon that will not start is a finding like any other.
pub(crate) async fn doctor(call: &Call<'_>) -> Answer {
    let (daemon, nodes) = match call.server.client.doctor().await {
        Ok(nodes) => (Diagnosis::ok("daemon", "running"), nodes),
        Err(error) => (Diagnosis::failed("daemon", error), vec![]),
    };
    let finding = |node: &str, Diagnosis { name, ok, detail, remedy }: &Diagnosis| {
        terse(json!({ "node": node, "name": name, "ok": ok, "detail": detail, "remedy": remedy }))
    };
    let of_nodes = nodes.iter().flat_map(|NodeChecks { node, checks }| checks.iter().map(|check| finding(node, check)));
    let checks: Vec<Value> = std::iter::once(finding(LOCAL_NODE, &daemon)).chain(of_nodes).collect();
    Ok(reply(json!({ "version": env!("CARGO_PKG_VERSION"), "checks": checks }), None).into())
}

const MOST_ENTRIES: usize = 500;
const LONGEST_ENTRY: usize = 2000;
