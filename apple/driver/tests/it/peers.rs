//! The stand-ins against programs that were written for the real things, so that they do not merely echo our driver.

use std::{
    io::Write,
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::json;
use tapproof_apple::{Setup, setup};
use tapproof_os::{child, child::Child};

use crate::{
    Bench, assert_has, eventually,
    mac::{Mac, PHONE, SIMULATOR},
};

fn rig() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../rig")
}

fn tool(name: &str) -> PathBuf {
    let tools = std::env::var_os("TAPPROOF_TOOLS").map_or_else(|| rig().join("../../target/tools"), PathBuf::from);
    let path = tools.join("apple").join(name);
    assert!(path.exists(), "{} is missing: run apple/rig/setup", path.display());
    path
}

#[tokio::test]
#[ignore = "needs apple/rig/setup"]
async fn facebook_wda_drives_the_simulator() {
    let mac = Mac::start();
    let port = mac.set(SIMULATOR, json!({ "runner": 0 }))["runner_port"].take();
    let mut python = child::command("python3");
    python.arg("-B").arg(rig().join("facebook_wda.py")).arg(format!("http://127.0.0.1:{port}"));
    python.env("PYTHONPATH", tool("python"));
    let output = child::run(python, TIMEOUT).await.unwrap();
    assert!(output.status.success(), "{}", output.stderr);
    assert_eq!(mac.acts(SIMULATOR), ["launch dev.tapproof.demo", "tap home.settings", "tap settings.search"]);
    assert_eq!(mac.get(SIMULATOR, "search"), "wifi");
}

/// With one connection only: iproxy 2.0.2 can leave a client unread that arrives while another is closing.
#[tokio::test]
#[ignore = "needs apple/rig/setup"]
async fn iproxy_reaches_the_phones_runner() {
    let mac = Mac::start();
    mac.set(PHONE, json!({ "runner": 8100 }));
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut iproxy = child::command(tool("iproxy"));
    iproxy.args(["--source", "127.0.0.1", "--udid", PHONE, &format!("{port}:8100")]);
    iproxy.env("USBMUXD_SOCKET_ADDRESS", format!("UNIX:{}", mac.path("usbmuxd").display()));
    let (_iproxy, mut stream) = (Child::spawn(iproxy).unwrap(), None);
    eventually("iproxy listens", || {
        stream = TcpStream::connect(("127.0.0.1", port)).ok();
        stream.is_some()
    })
    .await;
    let mut stream = stream.unwrap();
    stream.set_read_timeout(Some(TIMEOUT)).unwrap();
    stream.write_all(b"GET /wda/device/info HTTP/1.1\r\nConnection: close\r\n\r\n").unwrap();
    assert_has(&std::io::read_to_string(stream).unwrap(), &["200 OK", r#""isSimulator": false"#]);
}

#[tokio::test]
#[ignore = "needs apple/rig/setup"]
async fn the_pinned_webdriveragent_takes_the_patch_and_has_every_route_of_the_stand_in() {
    let bench = Bench::bare(&[("ios.wda_source", json!(format!("file://{}", tool("webdriveragent.tgz").display())))]);
    setup(&bench.provider, &Setup::default(), &|_| {}).await.unwrap();
    let version = std::fs::read_dir(bench.mac.path("state")).unwrap().next().unwrap().unwrap().path();
    let server =
        |copy: &str| std::fs::read_to_string(version.join(copy).join("WebDriverAgentLib/Routing/FBWebServer.m"));
    let (original, patched) = (server("source").unwrap(), server("patched").unwrap());
    assert_eq!(original.lines().count() - patched.lines().count(), 3);
    assert!(!patched.contains("self initScreenshotsBroadcaster") && !patched.contains("Access-Control"));
    assert_eq!(bench.calls("patched/WebDriverAgent.xcodeproj"), 1);

    let commands = std::fs::read_dir(version.join("source/WebDriverAgentLib/Commands")).unwrap();
    let source: String = commands.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();

    let stand_in = std::fs::read_to_string(rig().join("webdriveragent.py")).unwrap();
    let table = stand_in.lines().skip_while(|line| *line != "ROUTES = {").skip(1).take_while(|line| *line != "}");
    let routes: Vec<_> = table.map(|line| line.trim_start_matches([' ', '"']).split_once("\": ").unwrap()).collect();
    assert!(routes.len() > 30);
    for (route, needs_no_session) in routes {
        let (method, path) = route.split_once(' ').unwrap();
        let rest = if needs_no_session == "True," { ".withoutSession" } else { " " };
        assert!(source.contains(&format!("FBRoute {method}:@\"{path}\"]{rest}")), "WebDriverAgent has no {route}");
    }
}

const TIMEOUT: Duration = Duration::from_secs(120);
