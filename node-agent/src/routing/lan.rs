//! Finds the address of this host that a phone can reach over its own network, and the address that it comes from.
//! Both are learnt from a request that the phone is made to send, before its setting is touched.

use std::{
    hash::{BuildHasher, RandomState},
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use if_addrs::IfAddr;
use tapproof_driver::route::ProxySettings;
use tapproof_proxy::Listener;
use tapproof_screen::text::quote;
use tapproof_types::{
    error::{Code, Error},
    ids::DeviceId,
};
use tokio::time::sleep;

use super::{RoutingSettings, failed};
use crate::proxy::ProxyRuntime;

/// The phone's listener, at an address that it has just reached. It serves the address that the phone came from.
pub(super) async fn find(
    (id, phone): (&DeviceId, &mut dyn ProxySettings),
    proxy: &ProxyRuntime,
    rules: &RoutingSettings,
) -> Result<Arc<Listener>, Error> {
    let interfaces = if_addrs::get_if_addrs();
    let interfaces = interfaces.map_err(|error| failed(format!("the node cannot list its addresses: {error}")))?;
    let networks = interfaces.into_iter().filter_map(|interface| match interface.addr {
        IfAddr::V4(own) => Some((own.ip, own.netmask)),
        IfAddr::V6(_) => None,
    });
    let candidates = candidates(&networks.collect::<Vec<_>>(), &rules.lan_address, phone.address())?;
    // The same port each time, if it is free, so that a proxy which was set by hand stays right.
    let own = id.as_str().bytes().fold(0, |sum, byte| (sum * 31 + u16::from(byte)) % 1000);
    for &address in &candidates {
        let listener = proxy.listener(id, (address, rules.device_port.saturating_add(1 + own)).into()).await?;
        let to = listener.address();
        if knock(phone, &listener, (to, &to.to_string()), rules.proof_timeout).await? {
            return Ok(listener);
        }
    }
    let tried = candidates.iter().map(Ipv4Addr::to_string).collect::<Vec<_>>().join(" or ");
    Err(failed(format!("a request from the device did not reach its node at {tried}")).hint(
        "put both on one network that does not isolate its clients, and let the node's firewall accept connections; \
         `node.device_proxy.lan_address` picks the node's address",
    ))
}

/// Has the device send a request for this host to this address, and says whether its listener got it in time.
pub(super) async fn knock(
    device: &mut dyn ProxySettings,
    listener: &Listener,
    (to, host): (SocketAddr, &str),
    timeout: Duration,
) -> Result<bool, Error> {
    // Nobody else on the network can guess it, and no cache has it.
    let path = format!("/knock/{:016x}", RandomState::new().hash_one(()));
    let arrival = listener.await_knock(&path);
    let in_vain = async {
        device.knock(to, &format!("http://{host}{path}")).await?;
        sleep(timeout).await;
        Ok(false)
    };
    tokio::select! {
        biased;
        arrived = arrival => Ok(arrived.is_ok()),
        outcome = in_vain => outcome,
    }
}

/// The addresses to try, of this host's, each of which has its mask.
fn candidates(own: &[(Ipv4Addr, Ipv4Addr)], chosen: &str, phone: Option<IpAddr>) -> Result<Vec<Ipv4Addr>, Error> {
    let those = |fits: &dyn Fn(Ipv4Addr, Ipv4Addr) -> bool| -> Vec<Ipv4Addr> {
        own.iter().filter(|(address, mask)| fits(*address, *mask)).map(|(address, _)| *address).collect()
    };
    if !chosen.is_empty() {
        let found = those(&|address, _| chosen.trim().parse() == Ok(address));
        let why = format!("`node.device_proxy.lan_address` is {}, which is no IPv4 address of the node", quote(chosen));
        return if found.is_empty() { Err(Error::new(Code::DeviceUnavailable, why)) } else { Ok(found) };
    }
    let near = those(&|address, mask| matches!(phone, Some(IpAddr::V4(phone)) if phone & mask == address & mask));
    let found = if near.is_empty() { those(&|address, _| address.is_private()) } else { near };
    if found.is_empty() {
        return Err(failed("the node has no address on a private network".to_owned())
            .hint("join it to the phone's network, or name its address in `node.device_proxy.lan_address`"));
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_address_of_this_host_is_tried_and_first_the_one_beside_the_phone() {
        let own = [[127, 0, 0, 1], [10, 8, 0, 2], [192, 168, 1, 5], [203, 0, 113, 7]];
        let own = own.map(|address| (address.into(), [255, 255, 255, 0].into()));
        let tried = |chosen, phone: &str| {
            let found = candidates(&own, chosen, phone.parse().ok()).map_err(|error| error.message)?;
            Ok::<_, String>(found.iter().map(Ipv4Addr::to_string).collect::<Vec<_>>().join(" "))
        };
        assert_eq!(tried("", "192.168.1.77").unwrap(), "192.168.1.5");
        assert_eq!(tried("", "172.16.0.9").unwrap(), "10.8.0.2 192.168.1.5");
        assert_eq!(tried("203.0.113.7", "192.168.1.77").unwrap(), "203.0.113.7");
        assert!(tried("192.168.1.6", "").unwrap_err().contains("no IPv4 address of the node"));
    }
}
