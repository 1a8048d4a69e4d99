//! The client's calls on the nodes' proxies, and on the device settings that point at them.

use tapproof_model::{device::Diagnosis, error::Error, plan::DeviceRequest, routing::ProxyOrder};

use super::Client;
use crate::api::{About, Call, NodeProxy};

impl Client {
    /// Gives an order to one node, or to every trusted node. One that is out of reach has an `error`.
    pub async fn proxy(&self, node: Option<&str>, order: ProxyOrder) -> Result<Vec<NodeProxy>, Error> {
        self.call(Call::Proxy { node: node.map(str::to_owned), order }).await
    }

    /// Whether a task could send this device's traffic to the proxy. It changes nothing, so it suits a preflight.
    pub async fn check_proxy(&self, request: DeviceRequest) -> Result<About<Vec<Diagnosis>>, Error> {
        self.call(Call::CheckProxy { request }).await
    }
}
