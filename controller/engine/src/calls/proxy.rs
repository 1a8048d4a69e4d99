//! Calls about the nodes' proxies. The nodes keep all the state; this only asks them.

use futures_util::future::join_all;
use tapproof_client::api::{About, Node, NodeProxy};
use tapproof_plan::DeviceRequest;
use tapproof_protocol::{
    Reply, Request,
    routing::{ProxyOrder, ProxyReport},
};
use tapproof_types::{device::Diagnosis, error::Error};

use crate::{channel::misanswered, engine::Core};

impl Core {
    pub(super) async fn order_proxy(&self, node: Option<&str>, order: ProxyOrder) -> Result<Vec<NodeProxy>, Error> {
        self.await_whole_fleet().await;
        let nodes = node.map_or_else(|| Ok(self.nodes()), |name| self.node(name).map(|node| vec![node]))?;
        let request = Request::Proxy { order };
        let ask = async |Node { name, .. }| {
            let (report, error) = match self.ask(&name, &request).await {
                Ok(Reply::Proxy(report)) => (report, None),
                other => (ProxyReport::default(), Some(other.map_or_else(Error::from, |_| misanswered(&name)))),
            };
            NodeProxy { node: name, report, error }
        };
        Ok(join_all(nodes.into_iter().map(ask)).await)
    }

    pub(super) async fn check_proxy(&self, request: &DeviceRequest) -> Result<About<Vec<Diagnosis>>, Error> {
        let device = self.resolve(request, None, true).await?;
        match self.ask(&device.node, &Request::CheckProxy { device: device.info.id.clone() }).await? {
            Reply::Diagnoses { checks } => Ok(About { device, value: checks }),
            _ => Err(misanswered(&device.node)),
        }
    }
}
