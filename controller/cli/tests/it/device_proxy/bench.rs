//! A controller, a node that can be killed and started again, and the shop whose order the phones load.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    android::rig as android,
    harmony::rig as harmony,
    harness::{Dialer, Lab, Running, Site, eventually, items, signal},
    ios::mac::{Mac, PHONE, SIMULATOR, TEAM},
};

const ORDER: &str = "/order.json";

/// Dropped from the top.
pub(super) struct Bench {
    pub agent: Option<Running>,
    pub node: Lab,
    pub lab: Lab,
    pub shop: Site,
    is_paired: bool,
}

impl Bench {
    pub(super) fn new() -> Self {
        let shop = Site::serve(None);
        shop.put(ORDER, r#"{"item": "Teapot", "total": 29.90}"#.to_owned());
        let node = Lab::new()
            .with("proxy.private_origins", json!([shop.origin()]))
            .with("node.device_proxy.lan_address", json!("127.0.0.1"));
        Self { agent: None, node, lab: Lab::new().with("mock.devices", json!(0)), shop, is_paired: false }
    }

    pub(super) fn android(&self) -> android::Rig {
        let rig = android::Rig::start(&["serve", "plug", &format!("shop {}", self.url())]);
        self.node.set("android.enabled", json!(true));
        self.node.set("android.path", json!("stock"));
        self.node.set("android.reconnect_timeout", json!("1s"));
        rig.settings().into_iter().for_each(|(key, value)| self.node.set(&format!("android.{key}"), json!(value)));
        rig
    }

    pub(super) fn harmony(&self) -> harmony::Rig {
        let rig = harmony::Rig::start(&[]);
        fs::write(rig.path("shop"), self.url()).unwrap();
        self.node.set("node.device_proxy.no_own_proxy", json!([harmony::KEY]));
        for (key, value) in rig.settings().as_object().unwrap() {
            self.node.set(&format!("harmony.{key}"), value.clone());
        }
        rig
    }

    pub(super) fn mac(&self) -> Mac {
        let mac = Mac::start();
        for device in [PHONE, SIMULATOR] {
            mac.set(device, json!({"shop": self.url()}));
        }
        mac.settings().into_iter().for_each(|(key, value)| self.node.set(key, value));
        self.node.agent(&["setup", "ios", "--team", TEAM]).finish().exits(0);
        mac
    }

    /// Starts the agent, and waits until these devices are ready.
    pub(super) fn start(&mut self, devices: &[&str]) {
        self.agent = Some(match std::mem::replace(&mut self.is_paired, true) {
            true => self.node.agent(&["run"]),
            false => self.lab.pair(&self.node, "rack", Dialer::Node, &[]),
        });
        eventually("the node answers, and its devices are ready", || {
            self.status().get("error").is_none().then_some(())?;
            let listed = self.lab.json(&["devices"]);
            let is_ready = |id| items(&listed["devices"]).iter().any(|it| it["id"] == id && it["status"] == "ready");
            devices.iter().copied().all(is_ready).then_some(())
        });
    }

    pub(super) fn kill(&mut self) {
        let agent = self.agent.take().unwrap();
        signal(agent.pid(), Signal::KILL);
        agent.finish();
    }

    /// Starts a plan that has the order's total made null, and expects the app to show that.
    pub(super) fn run(&self, device: &str) -> Running {
        self.run_steps(device, json!([{"tap": "Order"}]))
    }

    /// The same, but it stays on the About page, waiting for what never comes.
    pub(super) fn run_endlessly(&self, device: &str) -> Running {
        self.run_steps(device, json!([{"tap": "About"}, {"tap": "Nothing"}]))
    }

    #[track_caller]
    pub(super) fn verify(&self, device: &str) -> Value {
        let result = self.run(device).finish().exits(0).json();
        assert_eq!(result["verified"], true);
        result
    }

    pub(super) fn changed(&self) -> Vec<Value> {
        items(&self.status()["changed"]).to_vec()
    }

    pub(super) fn await_nothing_changed(&self) {
        let is_clean = |status: Value| status.get("error").is_none() && status["changed"] == json!([]);
        eventually("every setting is put back", || is_clean(self.status()).then_some(()));
    }

    pub(super) fn url(&self) -> String {
        format!("{}{ORDER}", self.shop.origin())
    }

    fn status(&self) -> Value {
        self.lab.json(&["proxy", "status", "--node", "rack"])["nodes"][0].take()
    }

    fn run_steps(&self, device: &str, steps: Value) -> Running {
        let intercept = json!({"intercept": {"url": self.url(), "changes": [{"path": "total", "action": "null"}]}});
        let plan = json!({
            "app_id": android::APP, "timeout_ms": 60_000, "stable_ms": 0, "evidence": "final",
            "steps": ([&[intercept, json!("launch_app")], items(&steps)].concat()),
            "success_criteria": [
                {"text_present": "total: null"}, {"text_present": "item: Teapot"}, {"response_changed": self.url()},
            ],
        });
        self.lab.write("plan.json", &plan.to_string());
        self.lab.start(&[
            "run",
            "plan.json",
            "--device",
            &format!("rack/{device}"),
            "--approve",
            "privileged",
            "--json",
        ])
    }
}
