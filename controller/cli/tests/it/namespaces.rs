//! A controller and three agents as real processes on a real network that breaks, held against the phones' records.
//!
//! The test runs itself again under `unshare`, with a network, mounts and processes of its own. All that it makes
//! there goes when it ends, and nothing touches the host's network.

use std::{collections::BTreeMap, fs, path::Path, process::Command};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    harness::{Dialer, Lab, Running, eventually, items, plan, signal, text},
    pairing::{LEND_MOCK, controller},
};

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn nothing_is_lost_or_repeated_through_kills_cuts_blocked_udp_and_a_full_disk() {
    if !is_isolated("namespaces::nothing_is_lost_or_repeated_through_kills_cuts_blocked_udp_and_a_full_disk") {
        return;
    }
    // Shared only with the agents' own mount namespaces: `unshare` has already parted these mounts from the host's.
    system("mount --make-rshared /");
    system(&format!("mount -t tmpfs tmpfs /run; ip link set lo up; ip address add {CONTROLLER}/32 dev lo"));
    let lab = Lab::new().with("mock.devices", json!(0)).with("link.idle_timeout", json!("4s"));
    let mut hosts = [1, 2, 3].map(Host::new);
    hosts[0].lab.set("mock.faults", json!(["hang_action on pay.button"]));
    hosts[2].block("meta l4proto udp");
    for host in &mut hosts {
        let invite = lab.json(&["invite", "--name", &host.name, "--addr", &format!("{CONTROLLER}:7443")]);
        host.start(&["join", text(&invite["token"])]);
    }
    hosts.iter().for_each(|host| lab.await_devices_of(&host.name));
    assert!(hosts[2].lab.read("home/logs/agent.log").to_lowercase().contains("over tcp"));

    an_agent_is_killed_during_a_tap(&lab, &mut hosts[0]);
    a_plan_goes_on_through_a_cut_and_a_killed_controller(&lab, &hosts[1]);
    a_full_disk_keeps_hands_off_the_phone(&lab, &hosts[1]);
    a_suite_runs_through_all_of_it(&lab, &mut hosts);
    judge(&lab, &hosts);
}

#[test]
#[ignore = "needs root and iproute2"]
fn a_full_disk_on_either_side_misreports_no_payment_and_stops_no_suite() {
    if !is_isolated("namespaces::a_full_disk_on_either_side_misreports_no_payment_and_stops_no_suite") {
        return;
    }
    system("ip link set lo up");
    let (lab, sick, healthy) = (controller(), Lab::new(), Lab::new());
    let disks = [lab.path("home/evidence"), sick.path("home/agent")];
    disks
        .iter()
        .for_each(|disk| system(&format!("mkdir {0}; mount -t tmpfs -o size=16m,mode=700 tmpfs {0}", disk.display())));
    let fill = |disk: &Path| fs::write(disk.join("filler"), vec![0; 16 << 20]).unwrap_err();
    let agents = [(&sick, "a"), (&healthy, "b")].map(|(node, name)| lab.pair(node, name, Dialer::Node, LEND_MOCK));

    // The node gets ahead of its controller, which then finds its disk full.
    let run =
        lab.start(&["run", &payment(&lab, ".", 0, 2000), "--device", "b/mock-device-1", "--retries", "1", "--json"]);
    eventually("the plan has begun", || healthy.acts(PHONE).pop());
    signal(lab.daemon().unwrap(), Signal::STOP);
    eventually("it has paid", || (healthy.acts(PHONE) == ROUTE).then_some(()));
    fill(&disks[0]);
    signal(lab.daemon().unwrap(), Signal::CONT);
    let result = run.finish().exits(5).json();
    assert_eq!((text(&result["steps"][4]["status"]), healthy.acts(PHONE).len()), ("unknown", 4), "{result}");
    fs::remove_file(disks[0].join("filler")).unwrap();
    let spool = healthy.path("home/agent/spool");
    eventually("its evidence is delivered", || fs::read_dir(&spool).unwrap().next().is_none().then_some(()));
    lab.run(&["report", text(&result["task_id"])]).exits(0);

    // A page is left, so the first task begins there, and fails as it stores a screen.
    fs::write(disks[1].join("page"), "page").unwrap();
    fill(&disks[1]);
    fs::remove_file(disks[1].join("page")).unwrap();
    (1..=8).for_each(|payer| drop(payment(&lab, "suite", payer, 1)));
    let suite = lab.run(&["run", "suite", "--json"]).json();
    assert!(items(&suite["tasks"]).iter().filter(|task| task["verified"] == true).count() >= 7, "{suite}");
    lab.run(&["devices"]).says("quarantined").says("No space left");
    drop(agents);
    lab.json(&["stop"]);
    disks.iter().for_each(|disk| system(&format!("umount {}", disk.display())));
}

fn an_agent_is_killed_during_a_tap(lab: &Lab, host: &mut Host) {
    let run = lab.start(&["run", &payment(lab, ".", 0, 1), "--device", &host.device(), "--retries", "2", "--json"]);
    eventually("the tap has landed", || host.payers().contains(&0).then_some(()));
    host.lab.set("mock.faults", json!([]));
    host.kill_and_restart();
    assert_eq!(run.finish().exits(5).json()["steps"][4]["status"], "unknown");
}

fn a_plan_goes_on_through_a_cut_and_a_killed_controller(lab: &Lab, host: &Host) {
    let run = lab.start(&["run", &payment(lab, ".", 1, 2000), "--device", &host.device()]);
    eventually("the plan has begun", || host.lab.acts(PHONE).pop());
    host.block("");
    signal(lab.daemon().unwrap(), Signal::KILL);
    let is_lost = || host.lab.read("home/logs/agent.log").contains("is gone");
    eventually("the agent has paid on its own", || (host.payers().contains(&1) && is_lost()).then_some(()));
    host.unblock();
    run.finish().exits(0);
}

fn a_full_disk_keeps_hands_off_the_phone(lab: &Lab, host: &Host) {
    let (spool, before) = (host.lab.path("home/agent/spool"), host.lab.acts(PHONE));
    eventually("its evidence is delivered", || fs::read_dir(&spool).unwrap().next().is_none().then_some(()));
    system(&format!("mount -t tmpfs -o size=64k tmpfs {}", spool.display()));
    fs::write(spool.join("filler"), vec![0; 1 << 20]).unwrap_err();
    lab.run(&["run", &payment(lab, ".", 2, 1), "--device", &host.device()]).exits(5).says("No space left");
    assert_eq!(host.lab.acts(PHONE), before);
    system(&format!("umount {}", spool.display()));
}

fn a_suite_runs_through_all_of_it(lab: &Lab, hosts: &mut [Host; 3]) {
    (3..PLANS).for_each(|payer| drop(payment(lab, "suite", payer, 300)));
    hosts.iter().for_each(|host| lab.await_devices_of(&host.name));
    let mut run = lab.start(&["run", "suite", "--wait-for-nodes", "--json"]);
    run.await_text("[2/");
    hosts[1].block("");
    hosts[2].kill_and_restart();
    run.await_text("[6/");
    signal(lab.daemon().unwrap(), Signal::KILL);
    hosts[1].unblock();
    run.await_text("[10/");
    hosts[0].kill_and_restart();
    let suite = run.finish().json();
    let verified = items(&suite["tasks"]).iter().filter(|task| task["verified"] == true).count();
    // A killed agent takes at most one task with it, and a killed controller one for each device.
    assert!(items(&suite["tasks"]).len() == PLANS - 3 && verified >= PLANS - 3 - 5, "{suite}");
}

fn judge(lab: &Lab, hosts: &[Host]) {
    let mut paid = BTreeMap::new();
    for host in hosts {
        let spool = host.lab.path("home/agent/spool");
        eventually("all evidence is delivered", || fs::read_dir(&spool).unwrap().next().is_none().then_some(()));
        for visit in host.lab.acts(PHONE).chunk_by(|_, next| next != "launch_app") {
            assert!(visit.iter().zip(ROUTE).filter(|(act, step)| act == step).count() == visit.len(), "{visit:?}");
        }
        for payer in host.payers() {
            assert_eq!(paid.insert(format!("{payer}.yaml"), &host.name), None, "plan {payer} paid twice");
        }
    }
    for task in lab.tasks() {
        let plan = Path::new(text(&task["source"])).file_name().unwrap().to_str().unwrap();
        assert!(["completed", "inconclusive"].contains(&text(&task["status"])), "{task}");
        assert!(task["verified"] == false || paid.get(plan).is_some_and(|node| task["node"] == **node), "{task}");
        // A report is refused unless its verdict follows from the stored evidence.
        lab.run(&["report", text(&task["task_id"])]).exits(0);
    }
}

/// Writes a plan that pays once. It taps Pay at a place of its own, by which the phone's record tells who paid.
fn payment(lab: &Lab, folder: &str, payer: usize, pause_ms: u32) -> String {
    let (wait, pay) = (format!("wait: {pause_ms}"), format!("tap: {{point: {{x: {}, y: 298}}}}", 300 + 20 * payer));
    let steps = ["tap: {id: home.more}", "tap: {id: more.pay}", &wait, &pay];
    let path = format!("{folder}/{payer}.yaml");
    lab.write(&path, &format!("evidence: final\n{}", plan(&steps, "'Payments: 1'")));
    path
}

/// An agent's machine: a network namespace, with a cable to the controller's.
struct Host {
    name: String,
    agent: Option<Running>,
    lab: Lab,
}

impl Host {
    fn new(number: u8) -> Self {
        let name = format!("host{number}");
        let [near, far] = [1, 2].map(|end| format!("198.51.100.{}", 4 * number + end));
        system(&format!(
            "ip netns add {name}; ip link add name {name} type veth peer name eth0 netns {name}
             ip address add {near}/30 dev {name}; ip link set {name} up
             ip -n {name} address add {far}/30 dev eth0; ip -n {name} link set eth0 up
             ip -n {name} route add default via {near}"
        ));
        Self { name, agent: None, lab: Lab::new().with("link.backoff_max", json!("1s")) }
    }

    fn start(&mut self, arguments: &[&str]) {
        let agent = self.lab.agent_command(&[]);
        let mut command = self.lab.command_of(Path::new("ip"), &["netns", "exec", &self.name]);
        self.agent =
            Some(Running::start(command.arg(agent.get_program()).args(arguments).args(["--platform", "mock"])));
    }

    fn kill_and_restart(&mut self) {
        let agent = self.agent.take().unwrap();
        signal(agent.pid(), Signal::KILL);
        assert_eq!(agent.finish().code, None);
        self.start(&["run"]);
    }

    /// Drops the packets that match, both ways. Nothing matches all.
    fn block(&self, matching: &str) {
        let chain = |hook| format!("chain {hook} {{ type filter hook {hook} priority 0; {matching} drop; }};");
        system(&format!(
            "ip netns exec {} nft 'table inet wall {{ {} {} }}'",
            self.name,
            chain("input"),
            chain("output")
        ));
    }

    fn unblock(&self) {
        system(&format!("ip netns exec {} nft flush ruleset", self.name));
    }

    fn device(&self) -> String {
        format!("{}/{PHONE}", self.name)
    }

    /// The number of the plan behind each tap on Pay.
    fn payers(&self) -> Vec<usize> {
        let record = fs::read_to_string(self.lab.path(&format!("records/{PHONE}.jsonl"))).unwrap_or_default();
        let acts = record.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let taps = acts.filter(|act| act["hits"][0] == "pay.button");
        let thousandths = taps.map(|tap| tap["detail"]["point"]["x"].as_f64().unwrap() * 1000.0 / SCREEN_WIDTH);
        thousandths.map(|x| ((x - 300.0) / 20.0).round() as usize).collect()
    }
}

/// Whether this is the run inside the namespaces. If not, that run has been made, and has passed.
fn is_isolated(test: &str) -> bool {
    const OUTSIDE: &str = "NETWORK_OUTSIDE";
    let network = fs::read_link("/proc/self/ns/net").unwrap();
    if std::env::var_os(OUTSIDE).is_some_and(|outside| outside != network.as_os_str()) {
        return true;
    }
    // The agent is built now, if it must be, while there is a network.
    drop(Lab::new().agent_command(&[]));
    let mut again = Command::new("unshare");
    again.args(["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]).env(OUTSIDE, network);
    let inner = again.arg(std::env::current_exe().unwrap()).args(["--exact", test, "--ignored"]).output().unwrap();
    let said = String::from_utf8_lossy(&[inner.stdout, inner.stderr].concat()).into_owned();
    assert!(inner.status.success() && said.contains("1 passed"), "{said}");
    false
}

#[track_caller]
fn system(script: &str) {
    Running::start(Command::new("sh").args(["-ec", script])).finish().exits(0);
}

/// This and the hosts' addresses are in the ranges that are kept for documentation.
const CONTROLLER: &str = "192.0.2.1";
const PHONE: &str = "mock-device-1";
const SCREEN_WIDTH: f64 = 390.0;
const PLANS: usize = 18;
const ROUTE: [&str; 4] = ["launch_app", "tap home.more", "tap more.pay", "tap pay.button"];
