//! The proxy of the phone's Wi-Fi network, and the reverse tunnel that leads it to this host.
//!
//! `network-cfg` (API 20) sets and clears it, for the network that is connected. Nothing reads it, and its manual
//! gives no words of success, so only traffic shows that it worked.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use async_trait::async_trait;
use tapproof_driver::{
    Undelivered,
    route::{Carrier, ProxySettings, Reach, Setting, Snapshot, Tunnel},
    unsupported,
};
use tapproof_types::error::{Code, Error};

use crate::phone::{Phone, brief};

pub(crate) struct WifiProxy(pub Arc<Phone>);

#[async_trait]
impl ProxySettings for WifiProxy {
    fn reach(&self) -> Reach {
        Reach::Tunnel
    }

    fn carrier(&self) -> Option<Carrier> {
        Some(Carrier { program: "hdc", mentions: None })
    }

    fn by_hand(&self, proxy: Option<SocketAddr>) -> String {
        let choice =
            proxy.map_or("None".to_owned(), |to| format!("Manual, with the host {} and port {}", to.ip(), to.port()));
        format!("in Settings, WLAN, the connected network, Proxy, choose {choice}")
    }

    async fn read(&mut self) -> Result<Snapshot, Error> {
        let [tool, wifi] = self.0.read(["command -v network-cfg", "hidumper -s WifiDevice"]).await?;
        if !tool.succeeded {
            return Err(unsupported("this phone has no `network-cfg`, which came with API 20"));
        }
        let wifi = wifi.text();
        let field = |name: &str| wifi.lines().find_map(|line| line.trim().strip_prefix(name)).map(str::trim);
        if field("WiFi connection status:").is_some_and(|status| status != "connected") {
            return Err(Error::new(
                Code::ActionFailed,
                "the phone is not on Wi-Fi, and only a Wi-Fi network has a proxy",
            ));
        }
        Ok(Snapshot { network: field("Connection.ssid:").map(str::to_owned), ..Setting::Unknown.into() })
    }

    async fn set(&mut self, proxy: SocketAddr) -> Result<(), Error> {
        self.put(&proxy.to_string()).await
    }

    async fn restore(&mut self, _saved: &Snapshot, _ours: SocketAddr) -> Result<(), Error> {
        self.put("0").await
    }

    async fn open_tunnel(&mut self, tunnel: Tunnel) -> Result<(), Error> {
        let said = self.0.tell_server(&format!("rport {}", rule(tunnel))).await?;
        if said.contains("Forwardport result:OK") { Ok(()) } else { Err(tunnel.refused(&brief(&said))) }
    }

    async fn close_tunnel(&mut self, tunnel: Tunnel) -> Result<(), Error> {
        // The manual has `rport rm`, which hdc does not understand.
        let said = self.0.tell_server(&format!("fport rm {}", rule(tunnel))).await?;
        if said.contains("ruler success") || said.contains("ruler is not exist") {
            return Ok(());
        }
        Err(Error::new(Code::ActionFailed, format!("hdc did not close the tunnel: {}", brief(&said))))
    }
}

impl WifiProxy {
    async fn put(&self, value: &str) -> Result<(), Error> {
        let said = self.0.act(&format!("network-cfg set http_proxy {value}"), Duration::ZERO).await;
        let said = said.map_err(Undelivered::into_error)?;
        let words = said.text().to_lowercase();
        if said.succeeded && !["fail", "error", "invalid", "denied"].iter().any(|word| words.contains(word)) {
            return Ok(());
        }
        Err(Error::new(Code::ActionFailed, format!("the phone would not change its proxy: {}", said.brief())))
    }
}

fn rule(Tunnel { device_port, host_port }: Tunnel) -> String {
    format!("tcp:{device_port} tcp:{host_port}")
}
