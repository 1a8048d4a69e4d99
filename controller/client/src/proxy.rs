//! The client's calls on the nodes' proxies, and on the device settings that point at them.

use tapproof_plan::DeviceRequest;
use tapproof_protocol::routing::ProxyOrder;
use tapproof_types::{
    device::Diagnosis,
    error::{Code, Error},
    ids::DeviceId,
};

use super::Client;
use crate::{
    api::{About, NodeProxy},
    socket::Call,
};

impl Client {
    /// Gives an order to one node, or to every trusted node. One that is out of reach has an `error`.
    pub async fn proxy(&self, node: Option<&str>, order: ProxyOrder) -> Result<Vec<NodeProxy>, Error> {
        self.call(|reply| Call::Proxy { node: node.map(str::to_owned), order, reply }).await
    }

    /// Puts back every device, or one, as `ID` or `NODE/ID`; it need not be connected. The answer is about those alone.
    pub async fn restore_proxy(
        &self,
        node: Option<&str>,
        device: Option<&str>,
        forget: bool,
    ) -> Result<Vec<NodeProxy>, Error> {
        let bad = |why: String| Error::new(Code::InvalidRequest, why);
        let (node, id) = match device.and_then(|device| device.split_once('/')) {
            Some((named, _)) if node.is_some_and(|node| node != named) => {
                return Err(bad("the device is named with another node than the one that is asked for".to_owned()));
            }
            Some((named, id)) => (Some(named), Some(id)),
            None => (node, device),
        };
        let device = id.map(str::parse::<DeviceId>).transpose().map_err(|error| bad(error.to_string()))?;
        let mut nodes = self.proxy(node, ProxyOrder::Restore { device: device.clone(), forget }).await?;
        for node in &mut nodes {
            node.report.changed.retain(|changed| device.as_ref().is_none_or(|device| *device == changed.device));
        }
        Ok(nodes)
    }

    /// Whether a task could send this device's traffic to the proxy. It changes nothing, so it suits a preflight.
    pub async fn check_proxy(&self, request: DeviceRequest) -> Result<About<Vec<Diagnosis>>, Error> {
        self.call(|reply| Call::CheckProxy { request, reply }).await
    }
}
