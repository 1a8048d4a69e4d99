//! The tools that show and end what response tests leave behind: a node's listeners, and changed device settings.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tapproof_client::api::NodeProxy;
use tapproof_protocol::routing::ProxyOrder;

use crate::{
    arguments::Arguments,
    call::{Answer, Call, reply},
    tool::Tool,
};

pub(crate) fn tools() -> Vec<Tool> {
    vec![
        Tool::reading(
            "proxy_runtime_status",
            "Show each node's proxy listeners, and under `changed` the devices whose proxy setting is not yet put \
            back, with why and how a person can do it.",
            |call, arguments| Box::pin(order(call, arguments, ProxyOrder::Status)),
        )
        .takes::<WhichNode>(),
        Tool::acting(
            "restore_device_proxy",
            "Put back the devices' own proxy settings. If `all_restored` is false, tell the person each `reason` \
            and `by_hand` under `changed`.",
            |call, arguments| Box::pin(restore(call, arguments)),
        )
        .takes::<WhichNode>()
        .takes::<Restore>(),
        Tool::acting(
            "stop_proxy_runtime",
            "Put back the devices' own proxy settings, then close the listeners that no task is using.",
            |call, arguments| Box::pin(order(call, arguments, ProxyOrder::Stop)),
        )
        .takes::<WhichNode>(),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct WhichNode {
    /// Only this node
    node: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Restore {
    /// ID or NODE/ID; else all
    device_id: Option<String>,
}

async fn order(call: &Call<'_>, arguments: &Arguments, order: ProxyOrder) -> Answer {
    let WhichNode { node } = arguments.read()?;
    answer(&call.server.client.proxy(node.as_deref(), order).await?)
}

async fn restore(call: &Call<'_>, arguments: &Arguments) -> Answer {
    let (WhichNode { node }, Restore { device_id }) = (arguments.read()?, arguments.read()?);
    answer(&call.server.client.restore_proxy(node.as_deref(), device_id.as_deref(), false).await?)
}

fn answer(nodes: &[NodeProxy]) -> Answer {
    Ok(reply(json!({ "all_restored": nodes.iter().all(NodeProxy::is_restored), "nodes": nodes }), None).into())
}
