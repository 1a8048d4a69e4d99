//! The tools that show and end what response tests leave behind: a node's listeners, and changed device settings.

use serde_json::json;
use tapproof_engine::api::NodeProxy;
use tapproof_model::routing::ProxyOrder;

use crate::{
    arguments::{Arguments, Kind::Text, Parameter},
    call::{Answer, Call, reply},
    catalog::Tool,
};

pub(crate) const TOOLS: &[Tool] = &[
    Tool {
        name: "proxy_runtime_status",
        acts: false,
        run: |call, arguments| Box::pin(order(call, arguments, ProxyOrder::Status)),
        about: "Show each node's proxy listeners, and under `changed` the devices whose proxy setting is not yet put \
            back, with why and how a person can do it.",
        parameters: &[&[NODE]],
    },
    Tool {
        name: "restore_device_proxy",
        acts: true,
        run: |call, arguments| Box::pin(restore(call, arguments)),
        about: "Put back the devices' own proxy settings. If `all_restored` is false, tell the person each `reason` \
            and `by_hand` under `changed`.",
        parameters: &[&[NODE, Parameter::new("device_id", Text, "ID or NODE/ID; else all")]],
    },
    Tool {
        name: "stop_proxy_runtime",
        acts: true,
        run: |call, arguments| Box::pin(order(call, arguments, ProxyOrder::Stop)),
        about: "Put back the devices' own proxy settings, then close the listeners that no task is using.",
        parameters: &[&[NODE]],
    },
];

const NODE: Parameter = Parameter::new("node", Text, "Only this node");

async fn order(call: &Call<'_>, arguments: &Arguments, order: ProxyOrder) -> Answer {
    answer(&call.server.client.proxy(arguments.text("node"), order).await?)
}

async fn restore(call: &Call<'_>, arguments: &Arguments) -> Answer {
    answer(&call.server.client.restore_proxy(arguments.text("node"), arguments.text("device_id"), false).await?)
}

fn answer(nodes: &[NodeProxy]) -> Answer {
    Ok(reply(json!({ "all_restored": nodes.iter().all(NodeProxy::is_restored), "nodes": nodes }), None).into())
}
