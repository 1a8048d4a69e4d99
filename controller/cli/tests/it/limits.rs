//! Each limit refuses what is far past it, in processes that have little memory and little processor time.
//! What a peer sends over the link is tested so in `wire/link`.

use std::{
    fs::File,
    io::{ErrorKind, Read, Write},
    net::TcpStream,
    path::Path,
    process::{Command, Stdio},
};

use serde_json::json;

use crate::harness::{Finished, Lab, Running, eventually, free_address, items, passing, plan, text};

/// The daemon that it starts has the same caps. Processor time, unlike the clock's, does not depend on the load.
pub(crate) fn capped(lab: &Lab, mebibytes: usize, arguments: &[&str]) -> Command {
    let script = format!(r#"ulimit -d {} && ulimit -t 20 && exec "$0" "$@""#, mebibytes << 10);
    let mut command = lab.command_of(Path::new("sh"), &["-c", &script, env!("CARGO_BIN_EXE_tapproof")]);
    // Each thread's stack counts against the cap.
    command.args(arguments).env("TOKIO_WORKER_THREADS", "2");
    command
}

fn run(lab: &Lab, arguments: &[&str]) -> Finished {
    Running::start(&mut capped(lab, 192, arguments)).finish()
}

/// It takes no room on the disk.
fn write_huge(lab: &Lab, name: &str) {
    File::create(lab.path(name)).unwrap().set_len(64 << 30).unwrap();
}

#[test]
fn a_plan_case_or_settings_file_that_is_too_large_or_too_deep() {
    let lab = Lab::new();
    write_huge(&lab, "huge.yaml");
    let level = |n: usize| format!("x-{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
    lab.write("aliases.yaml", &format!("x-0: &a0 x\n{}", String::from_iter((1..20).map(level))));
    lab.write("deep.yaml", &"[".repeat(500_000));
    lab.write("deep.json", &format!("{}{}", "[".repeat(250_000), "]".repeat(250_000)));
    lab.write("includes.yaml", "steps: [include: huge.yaml]");
    (0..20).for_each(|n| lab.write(&format!("chain-{n}.yaml"), &format!("steps: [include: chain-{}.yaml]", n + 1)));
    for (file, setting) in [
        ("huge.yaml", "limits.plan_bytes"),
        ("/dev/zero", "limits.plan_bytes"),
        ("aliases.yaml", "limits.plan_bytes"),
        ("includes.yaml", "limits.plan_bytes"),
        ("deep.yaml", "limits.plan_nesting"),
        ("deep.json", "limits.plan_nesting"),
        ("chain-0.yaml", "limits.include_depth"),
    ] {
        run(&lab, &["check", file]).exits(2).says(setting);
    }
    run(&lab, &["cases", "extract", "huge.yaml"]).exits(2).says("limits.plan_bytes");
    run(&lab, &["inspect", "huge.yaml"]).exits(2).says("limit of 64 MiB");
    write_huge(&lab, "home/config.toml");
    run(&lab, &["devices"]).exits(2).says("larger than 1 MiB");
}

#[test]
fn a_build_that_is_too_large_is_not_even_read() {
    let lab = Lab::new();
    write_huge(&lab, "app.apk");
    lab.write("plan.yaml", &passing());
    run(&lab, &["run", "plan.yaml", "--install", "app.apk"]).exits(2).says("link.max_blob_bytes");
}

#[test]
fn a_screen_with_too_many_elements_is_cut_short_and_proves_no_absence() {
    let lab = Lab::new().with("mock.faults", json!(["huge_tree 30000"]));
    lab.write("plan.yaml", "{platform: mock, app_id: dev.tapproof.demo, evidence: final, steps: [launch_app]}");
    lab.set("node.max_elements", json!(50));
    run(&lab, &["run", "plan.yaml", "--step", "expect: {criteria: [text_absent: Nowhere], timeout_ms: 1}"])
        .exits(3)
        .says("over 50 elements (node.max_elements)");
    let screen = run(&lab, &["observe", "-p", "mock", "--json"]).exits(0).json();
    assert_eq!((items(&screen["elements"]).len(), &screen["hierarchy_truncated"]), (50, &json!(true)));

    lab.set("node.max_elements", json!(20_001));
    run(&lab, &["devices"]).exits(2).says("node.max_elements").says("from 1 to 20000");
    lab.set("node.max_elements", json!(20_000));
    run(&lab, &["observe", "-p", "mock"]).exits(0).says("cut short");
}

#[test]
fn a_frame_that_is_too_large() {
    let lab = Lab::new().with("link.max_frame_bytes", json!(20_000));
    lab.write("plan.yaml", &plan(&[&format!("input_text: {}", "x".repeat(30_000))], "Done"));
    let refused = run(&lab, &["run", "plan.yaml"]).says("link.max_frame_bytes");
    assert_eq!((refused.code == Some(0), lab.acts("mock-device-1")), (false, vec![]));
}

#[test]
fn an_mcp_request_that_is_larger_than_the_memory() {
    let lab = Lab::new();
    let mut server = capped(&lab, 64, &["mcp"]);
    let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut requests = server.stdin.take().unwrap();
    let greeting =
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    writeln!(requests, "{}", json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": greeting})).unwrap();
    writeln!(requests, r#"{{"jsonrpc":"2.0","id":2,"method":"ping","params":{{"x":"{}"}}}}"#, "x".repeat(65 << 20))
        .unwrap();
    writeln!(requests, "{}", json!({"jsonrpc": "2.0", "id": 3, "method": "ping"})).unwrap();
    drop(requests);
    let output = server.wait_with_output().unwrap();
    let (replies, log) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(replies.contains(r#""id":2,"error""#) && replies.contains(r#""id":3,"result""#), "{replies}");
    assert_eq!(log.matches("mcp.max_request_bytes").count(), 1, "{log}");
}

#[test]
#[ignore = "needs python3"]
fn an_adapters_line_that_never_ends() {
    let script = "import socket\nlistener = socket.create_server(('127.0.0.1', 0))\n\
        print(f'OMNIPILOT_ADAPTER_READY port={listener.getsockname()[1]} token=0b9c1f6e', flush=True)\n\
        node, _ = listener.accept()\nfor _ in range(1024): node.sendall(b'x' * 2**20)";
    let lab = Lab::new().with("external.adapters.endless.command", json!(["python3", "-c", script]));
    lab.set("external.adapters.endless.platform", json!("mock"));
    run(&lab, &["observe", "--device", "endless"]).exits(5).says("external.max_line_bytes");
}

#[test]
fn connections_past_the_64_that_are_not_yet_trusted() {
    let (lab, address) = (Lab::new().with("link.handshake_timeout", json!("10m")), free_address());
    run(&lab, &["invite", "--name", "rack", "--addr", &address]).exits(0);
    let silent = Vec::from_iter((0..100).map(|_| TcpStream::connect(&address).unwrap()));
    let is_kept = |mut stream: &TcpStream| {
        stream.set_nonblocking(true).unwrap();
        stream.read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    };
    eventually("only 64 are kept", || (silent.iter().filter(|stream| is_kept(stream)).count() == 64).then_some(()));
    run(&lab, &["demo"]).exits(0);
}

#[test]
fn a_task_past_a_full_queue() {
    let lab = Lab::new().with("queue.max_tasks", json!(1));
    lab.write("plan.yaml", &crate::harness::endless());
    let _first = Running::start(&mut capped(&lab, 192, &["run", "plan.yaml"]));
    eventually("the first task has begun", || lab.acts("mock-device-1").pop());
    let refusal = run(&lab, &["run", "plan.yaml", "--json"]).exits(5).json();
    assert!(text(&refusal["error"]["message"]).contains("queue.max_tasks"), "{refusal}");
}

#[test]
fn a_saved_tree_costs_what_its_size_does_however_its_nodes_lie() {
    let lab = Lab::new();
    let row =
        |name: usize| format!(r#"<node class="View" text="Row {name}" clickable="true" bounds="[0,0][400,800]">"#);
    let dump = |rows: String| format!(r#"<hierarchy><node bounds="[0,0][400,800]">{rows}</node></hierarchy>"#);
    let nested = |depth: usize| String::from_iter((0..depth).map(row)) + &"</node>".repeat(depth);
    lab.write("deep.xml", &dump(nested(5_000)));
    run(&lab, &["inspect", "deep.xml"]).exits(0).says("over 256 levels");
    for rows in [nested(250).repeat(76), nested(1).repeat(19_000), (0..19_000).map(|n| row(n) + "</node>").collect()] {
        lab.write("rows.xml", &dump(rows));
        run(&lab, &["inspect", "rows.xml"]).exits(0).says("covered");
    }

    let leaf = r#"{"attributes":{}},"#;
    let root = r#"{"attributes":{"type":"root","bounds":"[0,0][400,800]"},"children":["#;
    lab.write("wide.json", &format!("{root}{}{{}}]}}", leaf.repeat(1_000_000)));
    run(&lab, &["inspect", "wide.json"]).exits(0).says("over 20000 elements");
}
