//! The device's global HTTP proxy, and the reverse tunnel that leads it to this host.
//!
//! Android watches the key `http_proxy` and copies it into four others a moment later. Those are what count, and they
//! outlast a reboot. Deleting the key is ignored: only the value `:0` switches the proxy off.

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use async_trait::async_trait;
use tapproof_driver::{
    Undelivered,
    output::excerpt,
    route::{Carrier, ProxySettings, Reach, Setting, Snapshot, Tunnel},
    unsupported,
};
use tapproof_types::error::{Code, Error};
use tokio::{
    io::AsyncReadExt,
    time::{Instant, sleep, timeout},
};

use crate::{
    adb,
    shell::{Shell, quote},
};

pub(crate) struct GlobalProxy {
    pub shell: Shell,
    /// A reverse tunnel ends at the adb server's host, so it is of no use when that is another machine.
    pub is_server_here: bool,
}

#[async_trait]
impl ProxySettings for GlobalProxy {
    fn reach(&self) -> Reach {
        if self.is_server_here { Reach::Tunnel } else { Reach::Lan }
    }

    fn carrier(&self) -> Option<Carrier> {
        self.is_server_here.then_some(Carrier { program: "adb", mentions: None })
    }

    fn by_hand(&self, proxy: Option<SocketAddr>) -> String {
        let value = proxy.map_or(OFF.to_owned(), |proxy| proxy.to_string());
        format!("run `adb -s {} shell settings put global http_proxy {value}`", excerpt(&self.shell.serial))
    }

    async fn read(&mut self) -> Result<Snapshot, Error> {
        let script = format!("for key in {}; do echo \"$key=$(settings get global $key)\"; done", KEYS.join(" "));
        let output = self.shell.query(&script).await?.accepted("tell its proxy").map_err(Undelivered::into_error)?;
        parse(&output.text()).ok_or_else(|| {
            Error::new(Code::ActionFailed, format!("the device did not tell its proxy: {}", excerpt(&output.stderr)))
        })
    }

    async fn set(&mut self, proxy: SocketAddr) -> Result<(), Error> {
        self.put(&proxy.to_string(), &proxy.ip().to_string()).await
    }

    async fn restore(&mut self, saved: &Snapshot, _ours: SocketAddr) -> Result<(), Error> {
        self.put(OFF, "").await?;
        let put_back = |key: &str| match saved.raw.get(key) {
            Some(value) => format!("settings put global {key} {}", quote(value)),
            None => format!("settings delete global {key}"),
        };
        self.change(&KEYS.map(put_back).join(" && ")).await
    }

    async fn open_tunnel(&mut self, tunnel: Tunnel) -> Result<(), Error> {
        let Tunnel { device_port, host_port } = tunnel;
        let answer = self.reverse(&format!("forward:norebind:tcp:{device_port};tcp:{host_port}")).await?;
        if answer.starts_with("OKAY") {
            Ok(())
        } else {
            Err(tunnel.refused(&excerpt(answer.get(8..).unwrap_or_default())))
        }
    }

    async fn close_tunnel(&mut self, tunnel: Tunnel) -> Result<(), Error> {
        if self.is_open(tunnel).await? {
            self.reverse(&format!("killforward:tcp:{}", tunnel.device_port)).await?;
        }
        match self.is_open(tunnel).await? {
            true => Err(Error::new(Code::ActionFailed, "adb did not close the reverse tunnel")),
            false => Ok(()),
        }
    }

    async fn knock(&mut self, to: SocketAddr, url: &str) -> Result<(), Error> {
        // nc hangs up as soon as its input ends, which a server may take for a request that was withdrawn.
        let request = format!("{{ printf 'GET %s HTTP/1.0\\r\\n\\r\\n' {}; sleep 3; }}", quote(url));
        let script = format!("command -v nc >/dev/null || exit 127; {request} | nc -w 3 {} {}", to.ip(), to.port());
        match self.shell.query(&script).await?.status {
            127 => Err(unsupported("this device has no `nc` to send a request with")),
            _ => Ok(()),
        }
    }
}

impl GlobalProxy {
    /// Sets `http_proxy`, and waits until the system has taken `host` from it.
    async fn put(&self, value: &str, host: &str) -> Result<(), Error> {
        self.change(&format!("settings put global http_proxy {value}")).await?;
        let give_up = Instant::now() + self.shell.deadline;
        loop {
            let taken = self.shell.query(&format!("settings get global {HOST}")).await?.text();
            if taken.trim() == host || (host.is_empty() && taken.trim() == UNSET) {
                return Ok(());
            }
            if Instant::now() >= give_up {
                return Err(Error::new(Code::ActionFailed, format!("Android did not take up the proxy {value}")));
            }
            sleep(Duration::from_millis(50)).await;
        }
    }

    async fn change(&self, script: &str) -> Result<(), Error> {
        self.shell
            .run(script)
            .await
            .and_then(|output| output.accepted("change its proxy"))
            .map(drop)
            .map_err(Undelivered::into_error)
    }

    /// The device's answer: `OKAY`, or `FAIL` and why, or a list. Text comes after four digits of its length.
    async fn reverse(&self, command: &str) -> Result<String, Error> {
        let (mut socket, mut answer) = (self.shell.reach().await?, Vec::new());
        let ask = async {
            adb::request(&mut socket, &format!("reverse:{command}")).await?;
            (&mut socket).take(LONGEST_ANSWER).read_to_end(&mut answer).await
        };
        let answered = timeout(self.shell.deadline, ask).await.map_err(|_| self.shell.silent(self.shell.deadline))?;
        answered.map_err(|error| self.shell.lost(&error))?;
        Ok(String::from_utf8_lossy(&answer).into_owned())
    }

    /// The port may have become someone else's since the device was last plugged in.
    async fn is_open(&self, Tunnel { device_port, host_port }: Tunnel) -> Result<bool, Error> {
        let rule = format!(" tcp:{device_port} tcp:{host_port}");
        Ok(self.reverse("list-forward").await?.lines().any(|line| line.ends_with(&rule)))
    }
}

/// Parses a `KEY=VALUE` line for each key. `None` if one is missing, or if `settings` gave no answer at all.
fn parse(text: &str) -> Option<Snapshot> {
    let value = |key: &str| text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
    let all: Vec<(&str, &str)> = KEYS.into_iter().map(|key| Some((key, value(key)?))).collect::<Option<_>>()?;
    let set = all.iter().filter(|(_, value)| *value != UNSET);
    let raw: BTreeMap<String, String> = set.map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect();
    let [asked, host, port, _, script] = KEYS.map(|key| raw.get(key).map_or("", String::as_str));
    let setting = match () {
        () if !script.is_empty() => Setting::Automatic(script.to_owned()),
        () if !asked.is_empty() && !asked.starts_with(':') => Setting::Manual(asked.to_owned()),
        () if !host.is_empty() => Setting::Manual(format!("{host}:{port}")),
        () => Setting::Off,
    };
    all.iter().any(|(_, value)| !value.is_empty()).then_some(Snapshot { setting, network: None, raw })
}

const HOST: &str = "global_http_proxy_host";
const KEYS: [&str; 5] =
    ["http_proxy", HOST, "global_http_proxy_port", "global_http_proxy_exclusion_list", "global_proxy_pac_url"];
const LONGEST_ANSWER: u64 = 1 << 17;
const OFF: &str = ":0";
/// What `settings get` prints for a key that is not there.
const UNSET: &str = "null";

#[cfg(test)]
mod tests {
    use super::*;

    fn setting(values: [&str; 5]) -> Option<Setting> {
        let lines: Vec<String> = KEYS.iter().zip(values).map(|(key, value)| format!("{key}={value}")).collect();
        parse(&lines.join("\n")).map(|snapshot| snapshot.setting)
    }

    #[test]
    fn a_proxy_whose_key_was_deleted_is_still_on() {
        let manual = Some(Setting::Manual("10.0.0.2:8888".into()));
        assert_eq!(setting(["null", "10.0.0.2", "8888", "", ""]), manual);
        assert_eq!(setting(["10.0.0.2:8888", "null", "null", "null", "null"]), manual);
        assert_eq!(setting([":0", "", "0", "", ""]), Some(Setting::Off));
        assert_eq!(setting(["null"; 5]), Some(Setting::Off));
        assert_eq!(setting(["null", "", "0", "", "http://a/p.pac"]), Some(Setting::Automatic("http://a/p.pac".into())));
        assert_eq!(setting([""; 5]), None);
    }
}
