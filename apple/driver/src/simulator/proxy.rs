//! The Mac's own proxy, through `networksetup`. A simulator has none of its own, and uses this one.
//!
//! Each network service has one setting for HTTP and one for HTTPS, and each of those keeps its server while it is off.

use std::{collections::BTreeMap, net::SocketAddr};

use async_trait::async_trait;
use tapproof_driver::{
    Undelivered,
    route::{Carrier, ProxySettings, Reach, Setting, Snapshot},
    unsupported,
};
use tapproof_os::{child, child::find_program};
use tapproof_types::error::{Code, Error};

use super::Simulator;
use crate::xcode::{self, QUICK, gist};

pub(crate) struct MacProxy(pub Simulator);

#[async_trait]
impl ProxySettings for MacProxy {
    fn reach(&self) -> Reach {
        Reach::Host
    }

    fn carrier(&self) -> Option<Carrier> {
        // Every process of a simulator descends from this one, which is given a file in the simulator's folder.
        Some(Carrier { program: "launchd_sim", mentions: Some(self.0.udid.to_string()) })
    }

    fn by_hand(&self, proxy: Option<SocketAddr>) -> String {
        let choice =
            proxy.map_or("off".to_owned(), |to| format!("on, with the server {} and port {}", to.ip(), to.port()));
        format!(
            "in the Mac's System Settings, Network, each service's Details, Proxies, switch both web proxies {choice}"
        )
    }

    async fn read(&mut self) -> Result<Snapshot, Error> {
        let (mut raw, mut manual, mut automatic) = (BTreeMap::new(), Vec::new(), None);
        for service in self.services().await? {
            for kind in KINDS {
                let (address, is_taken) = self.get(kind, &service).await?;
                manual.extend(Some(address.clone()).filter(|address| is_taken && !manual.contains(address)));
                raw.insert(format!("{kind} {service}"), address);
            }
            let script = self.networksetup(&["-getautoproxyurl", &service]).await?;
            if field(&script, "Enabled") == Some("Yes") {
                automatic = Some(field(&script, "URL").unwrap_or_default().to_owned());
            }
        }
        let setting = match automatic {
            _ if !manual.is_empty() => Setting::Manual(manual.join(", ")),
            Some(url) => Setting::Automatic(url),
            None => Setting::Off,
        };
        Ok(Snapshot { setting, network: None, raw })
    }

    async fn set(&mut self, proxy: SocketAddr) -> Result<(), Error> {
        for service in self.services().await? {
            for kind in KINDS {
                self.put(kind, &service, &proxy.to_string()).await?;
            }
        }
        Ok(())
    }

    async fn restore(&mut self, saved: &Snapshot, ours: SocketAddr) -> Result<(), Error> {
        self.0.stop_trusting();
        for service in self.services().await? {
            for kind in KINDS {
                let earlier = saved.raw.get(&format!("{kind} {service}")).map_or(":0", String::as_str);
                let (address, is_taken) = self.get(kind, &service).await?;
                if address == ours.to_string() {
                    // Setting the values switches it on, so they come first. Not every macOS takes an empty server.
                    self.put(kind, &service, earlier).await.or_else(|error| match earlier {
                        ":0" => Ok(()),
                        _ => Err(error),
                    })?;
                } else if !(is_taken && address == earlier) {
                    continue;
                }
                self.networksetup(&[&format!("-set{kind}state"), &service, "off"]).await?;
            }
        }
        Ok(())
    }

    async fn trust(&mut self, certificate: &str) -> Result<(), Error> {
        self.0.trust(certificate).await
    }
}

impl MacProxy {
    /// Those that are enabled. The first line is a notice.
    async fn services(&self) -> Result<Vec<String>, Error> {
        let listed = self.networksetup(&["-listallnetworkservices"]).await?;
        Ok(listed.lines().skip(1).filter(|line| !line.is_empty() && !line.starts_with('*')).map(Into::into).collect())
    }

    /// `SERVER:PORT`, and whether it is in someone's use: it is on, or has a password, which could not be put back.
    async fn get(&self, kind: &str, service: &str) -> Result<(String, bool), Error> {
        let said = self.networksetup(&[&format!("-get{kind}"), service]).await?;
        let [Some(enabled), Some(server), Some(port)] = ["Enabled", "Server", "Port"].map(|name| field(&said, name))
        else {
            return Err(Error::new(
                Code::ActionFailed,
                format!("networksetup did not tell the proxy: {}", gist(&said)),
            ));
        };
        Ok((format!("{server}:{port}"), enabled == "Yes" || field(&said, "Authenticated Proxy Enabled") == Some("1")))
    }

    async fn put(&self, kind: &str, service: &str, address: &str) -> Result<(), Error> {
        let (server, port) = address.rsplit_once(':').unwrap_or_default();
        self.networksetup(&[&format!("-set{kind}"), service, server, port]).await.map(drop)
    }

    /// It reports some failures only in words, on stdout.
    async fn networksetup(&self, arguments: &[&str]) -> Result<String, Error> {
        let program =
            find_program([self.0.xcode.xcrun.with_file_name("networksetup"), "/usr/sbin/networksetup".into()]);
        let mut command = child::command(program.ok_or_else(|| unsupported("networksetup was not found"))?);
        command.args(arguments);
        let output = xcode::run(command, QUICK).await.map_err(Undelivered::into_error)?;
        let said = xcode::text(&output);
        if output.status.success() && !said.contains("** Error") {
            return Ok(said);
        }
        let why = gist(&format!("{said}\n{}", output.stderr));
        Err(Error::new(Code::ActionFailed, format!("networksetup {} failed: {why}", arguments.join(" ")))
            .hint("only an administrator may change the Mac's proxy"))
    }
}

fn field<'t>(text: &'t str, name: &str) -> Option<&'t str> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
}

const KINDS: [&str; 2] = ["webproxy", "securewebproxy"];
