//! `proxy`: each node's proxy, the device settings that still point at it, and the certificate that devices trust.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::json;
use tapproof_client::api::{LOCAL_NODE, NodeProxy};
use tapproof_protocol::routing::{ChangedProxy, ProxyOrder, ProxyReport};
use tapproof_screen::text::printable;
use tapproof_types::error::{Code, Error};

use crate::{
    answer::{Answer, explain, save, tell},
    context::Context,
};

#[derive(Subcommand)]
pub(crate) enum Proxy {
    /// Show the listeners, and each device whose proxy setting is still changed
    Status(NodeChoice),
    /// Put back the devices' own proxy settings
    Restore {
        /// Only this device, as NODE/ID or ID
        #[arg(long, short)]
        device: Option<String>,
        /// Only drop the record of that device, since you have put it back by hand
        #[arg(long, requires = "device")]
        forget: bool,
        #[command(flatten)]
        choice: NodeChoice,
    },
    /// Put back the settings, then close the listeners that no task is using
    Stop(NodeChoice),
    /// Print the certificate that a device must trust for HTTPS, and how to trust it
    Certificate {
        /// The node that the device is on
        #[arg(long, value_name = "NAME", default_value = LOCAL_NODE)]
        node: String,
        /// Write it to this file, such as tapproof.crt
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

#[derive(Args)]
pub(crate) struct NodeChoice {
    /// Only this node
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
}

impl Proxy {
    pub(crate) async fn run(self, context: &Context) -> Result<Answer, Error> {
        let client = context.any_client();
        let (nodes, must_be_done) = match self {
            Self::Status(choice) => (client.proxy(choice.node.as_deref(), ProxyOrder::Status).await?, false),
            Self::Stop(choice) => (client.proxy(choice.node.as_deref(), ProxyOrder::Stop).await?, true),
            Self::Restore { device, forget, choice } => {
                (client.restore_proxy(choice.node.as_deref(), device.as_deref(), forget).await?, true)
            }
            Self::Certificate { node, output } => {
                return certificate(client.proxy(Some(&node), ProxyOrder::Certificate).await?, output);
            }
        };
        let is_left = must_be_done && !nodes.iter().all(NodeProxy::is_restored);
        let text = nodes.iter().flat_map(lines).collect::<Vec<_>>().join("\n");
        let exit_code = if is_left { Error::new(Code::DeviceUnavailable, "").exit_code() } else { 0 };
        Ok(Answer::new(json!({ "nodes": nodes }), text).exit_code(exit_code))
    }
}

fn lines(NodeProxy { node, report, error }: &NodeProxy) -> Vec<String> {
    let ProxyReport { listeners, changed, restored, .. } = report;
    if let Some(error) = error {
        return vec![format!("node {}: {}", printable(node), explain(error))];
    }
    let mut lines = vec![format!("node {node}")];
    lines.extend(restored.iter().map(|done| format!("  {}: {}", done.device, done.detail)));
    lines.extend(
        listeners.iter().map(|listener| format!("  listening for {} at {}", listener.device, listener.address)),
    );
    for ChangedProxy { device, proxy, previous, reason, by_hand, .. } in changed {
        lines.push(format!("  {device} is still set to {proxy}, in place of {previous}: {reason}"));
        lines.push(format!("    by hand: {by_hand}"));
    }
    lines.extend(listeners.is_empty().then(|| "  the proxy is not running".to_owned()));
    lines.extend(changed.is_empty().then(|| "  no device's setting is changed".to_owned()));
    lines.iter().map(|line| printable(line)).collect()
}

fn certificate(mut nodes: Vec<NodeProxy>, output: Option<PathBuf>) -> Result<Answer, Error> {
    let missing = || Error::new(Code::Internal, "the node sent no certificate");
    let NodeProxy { node, report, error } = nodes.pop().ok_or_else(missing)?;
    let pem = report.certificate.ok_or_else(|| error.unwrap_or_else(missing))?;
    let trust: serde_json::Map<_, _> = TRUST.iter().map(|(platform, how)| ((*platform).into(), json!(how))).collect();
    let name = output.as_ref().map(|file| file.display().to_string());
    let json = json!({ "node": node, "certificate": pem, "output": name, "trust": trust });
    let steps = TRUST.map(|(platform, how)| format!("{platform}: {how}")).join("\n");
    let Some(file) = output else {
        tell(&steps);
        return Ok(Answer::new(json, pem.lines().map(printable).collect::<Vec<_>>().join("\n")));
    };
    save(&file, pem.as_bytes())?;
    Ok(Answer::new(json, format!("wrote {}\n{steps}", printable(&file.display().to_string()))))
}

const TRUST: [(&str, &str); 4] = [
    (
        "android",
        "copy it over with `adb push FILE /sdcard/Download/`, then in Settings search for \"CA certificate\" and \
         install it. The app's network security config must trust `user` certificates, as a debug build's can.",
    ),
    (
        "iphone",
        "send it by AirDrop, install it in Settings, General, VPN & Device Management, then switch it on in General, \
         About, Certificate Trust Settings.",
    ),
    (
        "harmony",
        "copy it to the phone's downloads, then in Settings search for \"Certificates & credentials\" and install it \
         from storage as a CA certificate. The app must trust user certificates.",
    ),
    ("others", "a simulator, the browser and the mock are made to trust it by the task."),
];
