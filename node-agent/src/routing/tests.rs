//! The journal and the order of things, against a phone that is only a setting, and the real proxy.

use std::{net::SocketAddr, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::json;
use tapproof_config::{Home, Settings};
use tapproof_driver::route::{ProxySettings, Reach, Setting, Snapshot, Tunnel};
use tapproof_types::{
    device::DeviceInfo,
    error::{Code, Error},
};
use tempfile::TempDir;
use tokio::{io::AsyncWriteExt, net::TcpStream};

use super::{Change, Journal};
use crate::{NodeSettings, proxy::ProxyRuntime};

struct State {
    setting: Setting,
    tunnel: Option<Tunnel>,
    ignores_changes: bool,
    /// Whether the journal on disk had the phone, each time that it was touched.
    was_saved: Vec<bool>,
}

struct Phone(Arc<Mutex<State>>, std::path::PathBuf, Option<TcpStream>);

impl Phone {
    fn touch(&self, change: impl FnOnce(&mut State)) -> Result<(), Error> {
        let mut state = self.0.lock();
        state.was_saved.push(!Journal::open(&self.1).all().is_empty());
        change(&mut state);
        Ok(())
    }

    fn put(&self, setting: Setting) -> Result<(), Error> {
        self.touch(|state| {
            if !state.ignores_changes {
                state.setting = setting;
            }
        })
    }
}

#[async_trait]
impl ProxySettings for Phone {
    fn reach(&self) -> Reach {
        Reach::Tunnel
    }

    fn by_hand(&self, _: Option<SocketAddr>) -> String {
        "ask its owner".to_owned()
    }

    async fn read(&mut self) -> Result<Snapshot, Error> {
        Ok(self.0.lock().setting.clone().into())
    }

    async fn set(&mut self, proxy: SocketAddr) -> Result<(), Error> {
        self.put(Setting::Manual(proxy.to_string()))
    }

    async fn restore(&mut self, saved: &Snapshot, _: SocketAddr) -> Result<(), Error> {
        self.put(saved.setting.clone())
    }

    async fn open_tunnel(&mut self, tunnel: Tunnel) -> Result<(), Error> {
        self.touch(|state| state.tunnel = Some(tunnel))
    }

    async fn close_tunnel(&mut self, _: Tunnel) -> Result<(), Error> {
        self.touch(|state| state.tunnel = None)
    }

    async fn knock(&mut self, to: SocketAddr, url: &str) -> Result<(), Error> {
        let port = self.0.lock().tunnel.unwrap().host_port;
        let stream = self.2.insert(TcpStream::connect((to.ip(), port)).await.unwrap());
        stream.write_all(format!("GET {url} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
        Ok(())
    }
}

struct Rack {
    dir: TempDir,
    settings: NodeSettings,
    proxy: ProxyRuntime,
    phone: Arc<Mutex<State>>,
}

impl Rack {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let settings = Settings::load(&Home::at(dir.path().join("home")).unwrap(), &[]).unwrap();
        let phone = State { setting: Setting::Off, tunnel: None, ignores_changes: false, was_saved: Vec::new() };
        let proxy = ProxyRuntime::new(Default::default(), dir.path().join("proxy"));
        Self { dir, settings: settings.section("node").unwrap(), proxy, phone: Arc::new(Mutex::new(phone)) }
    }

    /// As a node finds it when it starts.
    fn journal(&self) -> Journal {
        Journal::open(self.dir.path())
    }

    fn change<'a>(&'a self, journal: &'a Journal) -> Change<'a> {
        let device =
            json!({"id": "pixel", "platform": "android", "name": "Pixel", "kind": "physical", "status": "ready"});
        let device: DeviceInfo = serde_json::from_value(device).unwrap();
        let setting = Box::new(Phone(self.phone.clone(), self.dir.path().to_owned(), None));
        Change { journal, proxy: &self.proxy, node: &self.settings, device, setting, is_kept: false }
    }

    fn phone(&self) -> (Setting, bool) {
        let phone = self.phone.lock();
        (phone.setting.clone(), phone.tunnel.is_some())
    }
}

#[tokio::test]
async fn the_phone_is_touched_only_while_the_journal_has_it_and_the_oldest_snapshot_is_put_back() {
    let rack = Rack::new();
    rack.change(&rack.journal()).apply().await.unwrap();
    let after_a_crash = rack.journal();
    rack.change(&after_a_crash).apply().await.unwrap();
    assert_eq!(rack.phone(), (Setting::Manual("127.0.0.1:13000".into()), true));
    rack.change(&after_a_crash).release().await;
    assert_eq!((rack.phone(), rack.journal().all().len()), ((Setting::Off, false), 0));
    assert_eq!(rack.phone.lock().was_saved, [true; 8]);
}

#[tokio::test]
async fn a_change_that_is_not_read_back_fails_and_is_rolled_back() {
    let (rack, ignore) = (Rack::new(), |rack: &Rack, on| rack.phone.lock().ignores_changes = on);
    let journal = rack.journal();
    ignore(&rack, true);
    let error = rack.change(&journal).apply().await.err().unwrap();
    assert!(error.message.contains("and shows no proxy"), "{error}");
    rack.change(&journal).release().await;
    assert_eq!((rack.phone(), journal.all().len()), ((Setting::Off, false), 0));

    ignore(&rack, false);
    rack.change(&journal).apply().await.unwrap();
    ignore(&rack, true);
    rack.change(&journal).release().await;
    assert!(journal.reminder(&"pixel".parse().unwrap()).unwrap().contains("still shows the proxy 127.0.0.1:13000"));
    assert!(rack.phone().1, "its tunnel keeps it online");
}

#[tokio::test]
async fn a_proxy_that_someone_set_in_the_meantime_is_left_alone() {
    let (rack, theirs) = (Rack::new(), Setting::Manual("192.0.2.7:8888".into()));
    rack.change(&rack.journal()).apply().await.unwrap();
    rack.phone.lock().setting = theirs.clone();
    let refusal = rack.change(&rack.journal()).apply().await.err().unwrap();
    assert_eq!((refusal.code, rack.phone(), rack.journal().all().len()), (Code::PolicyDenied, (theirs, false), 0));
}

#[tokio::test]
async fn an_entry_that_cannot_be_read_is_reported_and_never_replaced() {
    let rack = Rack::new();
    rack.change(&rack.journal()).apply().await.unwrap();
    let file = std::fs::read_dir(rack.dir.path().join("device-proxy")).unwrap().next().unwrap().unwrap().path();
    std::fs::write(&file, r#"{"format": 2}"#).unwrap();
    rack.phone.lock().setting = Setting::Off;
    let journal = rack.journal();
    assert!(journal.diagnoses(|_| true)[0].detail.contains("its format is 2"));
    assert!(rack.change(&journal).apply().await.is_err());
    assert_eq!((std::fs::read_to_string(file).unwrap().as_str(), rack.phone().0), (r#"{"format": 2}"#, Setting::Off));
}

/// The mock phone leaves no entry, so this one was written from the types of version 0.1.0, for an Android phone.
#[tokio::test]
async fn a_journal_of_the_first_format_is_read_and_its_phone_put_back() {
    let rack = Rack::new();
    let folder = rack.dir.path().join("device-proxy");
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(folder.join("3f8d7379e2f0.json"), include_str!("../../tests/format-1/device-proxy.json")).unwrap();
    let journal = rack.journal();
    let entry = journal.all().remove(0);
    assert_eq!((entry.reach, entry.tunnel), (Reach::Tunnel, Some(Tunnel { device_port: 13000, host_port: 40123 })));
    assert_eq!(entry.saved.unwrap().raw["global_http_proxy_exclusion_list"], "shop.test");

    rack.phone.lock().setting = Setting::Manual("127.0.0.1:13000".into());
    rack.phone.lock().tunnel = entry.tunnel;
    rack.change(&journal).release().await;
    assert_eq!((rack.phone(), rack.journal().all().len()), ((Setting::Off, false), 0));
}
