//! Screens read from pixels: a canvas in real Chromium through real tesseract, and the mock phone through a server that
//! answers as OmniParser does.

use std::sync::Arc;

use axum::{Json, Router, http::StatusCode, routing::post};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tapproof_driver::picture::painted;

use crate::harness::{Finished, Lab, Line, Model, Provider, Running, Site, browser_turn, example, items, text};

struct OmniParser {
    url: String,
    pictures: Arc<Mutex<Vec<Vec<u8>>>>,
    _runtime: tokio::runtime::Runtime,
}

impl OmniParser {
    /// `items` gives the list for each picture, counted from 0; nothing is a server error.
    fn start(items: fn(usize) -> Option<Value>) -> Self {
        let (runtime, pictures) = (tokio::runtime::Runtime::new().unwrap(), Arc::<Mutex<Vec<_>>>::default());
        let kept = pictures.clone();
        let parse = move |Json(request): Json<Value>| {
            let mut kept = kept.lock();
            let reply = items(kept.len()).map(|items| Json(json!({ "parsed_content_list": items })));
            kept.push(data_encoding::BASE64.decode(text(&request["base64_image"]).as_bytes()).unwrap());
            std::future::ready(reply.ok_or(StatusCode::INTERNAL_SERVER_ERROR))
        };
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(axum::serve(listener, Router::new().route("/parse/", post(parse))).into_future());
        Self { url, pictures, _runtime: runtime }
    }

    fn lab(&self) -> Lab {
        Lab::new().with("vision.url", json!(self.url))
    }

    fn pictures(&self) -> Vec<Vec<u8>> {
        self.pictures.lock().clone()
    }
}

/// One item where the mock draws its status bar, which is the same on every screen and is not in its tree.
fn in_status_bar(source: &str, content: &str) -> Value {
    json!([{ "type": "icon", "bbox": [0.02, 0.005, 0.3, 0.04], "interactivity": true, "content": content, "source": source }])
}

fn on_mock(lab: &Lab, steps: &str, criterion: &str) -> Finished {
    let head = "platform: mock\napp_id: dev.tapproof.demo\nvision: true\ntimeout_ms: 300\nstable_ms: 0";
    lab.write("plan.yaml", &format!("{head}\nsteps: [launch_app, {steps}]\nsuccess_criteria: [{criterion}]"));
    lab.run(&["run", "plan.yaml"])
}

fn calculator() -> Site {
    let site = Site::serve(None);
    site.put("/canvas.html", std::fs::read_to_string(example("canvas.html")).unwrap());
    site
}

#[test]
fn a_step_may_aim_by_a_caption_but_no_criterion_holds_by_one_nor_by_an_absence() {
    let server = OmniParser::start(|_| Some(in_status_bar("box_yolo_content_yolo", "Trophy")));
    let lab = server.lab();
    lab.run(&["demo"]).exits(0);
    assert_eq!(server.pictures().len(), 0, "a plan without `vision` sends nothing");

    on_mock(&lab, "tap: {label: Trophy, timeout_ms: 60000}", "").exits(3);
    for criterion in ["text_present: Trophy", "element_present: Trophy", "element_present: {label: Trophy}"] {
        on_mock(&lab, "", criterion).exits(1).says("not on the screen");
    }
    on_mock(&lab, "", "any_of: [text_absent: Lost, text_present: Won]").exits(1).says("proves no absence");
}

#[test]
fn a_step_may_aim_by_pieces_of_text_that_the_server_joined_but_they_prove_nothing() {
    let server = OmniParser::start(|_| Some(in_status_bar("box_yolo_content_ocr", "Payment complete")));
    let lab = server.lab();
    on_mock(&lab, "tap: {text: Payment complete, timeout_ms: 60000}", "").exits(3);
    for criterion in ["text_present: Payment complete", "element_present: Payment complete"] {
        on_mock(&lab, "", criterion).exits(1).says("not on the screen");
    }
}

#[test]
fn text_that_was_only_missed_before_a_tap_is_not_its_effect() {
    let server = OmniParser::start(|seen| {
        Some(if seen == 0 { json!([]) } else { in_status_bar("box_ocr_content_ocr", "Saved") })
    });
    let lab = server.lab();
    on_mock(&lab, "tap: {id: home.settings, timeout_ms: 60000}", "text_present: Saved")
        .exits(3)
        .says("could not show that the last input");
}

#[test]
fn a_planner_with_vision_shows_its_model_the_pixels_text_and_saves_a_plan_that_asks_for_it() {
    let server = OmniParser::start(|_| Some(in_status_bar("box_yolo_content_ocr", "Trophy")));
    let (lab, model) = (server.lab(), Model::serve(Provider::OpenAi, [Line::tap("#home.settings"), Line::done()]));
    let mut command = lab.command(&["plan", "Open Settings", "--app", "dev.tapproof.demo", "--vision"]);
    command.args(["--assert-text", "Dark mode", "-o", "saved.yaml"]).args(model.flags());
    Running::start(&mut command).finish().exits(0);
    assert!(model.heard("Trophy") && lab.read("saved.yaml").contains("vision: true"));
}

#[test]
fn a_parser_that_fails_leaves_the_task_inconclusive_and_none_at_all_blocks_it() {
    let server = OmniParser::start(|_| None);
    let lab = server.lab();
    on_mock(&lab, "", "text_present: Settings").exits(5).says("500");
    let seen = lab.run(&["observe", "--platform", "mock", "--vision", "--json"]).exits(5).json();
    assert_eq!(seen["read"], "unavailable");

    let lab = Lab::new().with("vision.tesseract", json!("/no/such/tesseract"));
    on_mock(&lab, "", "text_present: Settings").exits(4).says("needs tesseract");
    assert_eq!(lab.acts("mock-device-1"), [""; 0]);
}

#[test]
#[ignore = "needs Chromium and tesseract"]
fn a_canvas_is_driven_and_verified_through_tesseract_and_a_wrong_sum_is_not() {
    let (_turn, site, lab) = (browser_turn(), calculator(), Lab::new().with("web.devices", json!(1)));
    let plan = std::fs::read_to_string(example("canvas.yaml")).unwrap();
    lab.write("right.yaml", &format!("{plan}timeout_ms: 60000"));
    let address = format!("site={}", site.origin());
    let result = lab.json(&["run", "right.yaml", "--var", &address]);
    assert_eq!(result["assertions"][0]["observed"], "Result: 45");
    assert!(result["limitations"].to_string().contains("read from pixels"), "{result}");
    lab.json(&["export", "--task", text(&result["task_id"]), "--output", "task.zip"]);
    lab.json(&["verify", "task.zip"]);

    assert!(!lab.run(&["observe", "--platform", "web"]).mentions("Result"), "the tree has none of it");
    let seen = lab.json(&["observe", "--platform", "web", "--vision"]);
    let clear = items(&seen["elements"]).iter().find(|element| element["text"] == "Clear").unwrap();
    assert_eq!((&seen["parser"], &clear["text_source"]), (&json!("tesseract"), &json!("pixels")));

    let steps = ["7", "Plus", "8", "="].map(|key| json!({ "tap": { "text": key, "timeout_ms": 60_000 } }));
    let wrong = json!({
        "platform": "web", "vision": true, "timeout_ms": 500, "success_criteria": [{ "text_present": "Result: 16" }],
        "steps": [{ "tap": { "ref": clear["ref"], "timeout_ms": 60_000 } }, steps[0], steps[1], steps[2], steps[3],
            { "expect": { "criteria": [{ "text_present": "Result: 15" }], "timeout_ms": 60_000 } }],
    });
    lab.write("wrong.json", &wrong.to_string());
    lab.run(&["run", "wrong.json"]).exits(1).says("closest: text \"Result: 15\"");
    lab.run(&["doctor"]).says("ok  tesseract: tesseract ");
}

#[test]
#[ignore = "needs Chromium and tesseract"]
fn a_secret_on_a_canvas_reaches_neither_the_server_nor_the_record() {
    let (_turn, site, server) = (browser_turn(), calculator(), OmniParser::start(|_| Some(json!([]))));
    let lab = server.lab().with("web.devices", json!(1));
    let run = |secret: &str, steps: &str| {
        let head = format!("platform: web\napp_id: {}/canvas.html\nvision: true\ntimeout_ms: 60000", site.origin());
        lab.write(
            "plan.yaml",
            &format!("{head}\nsteps: [{steps}]\nsuccess_criteria: [text_present: '${{secret.IT}}']"),
        );
        Running::start(lab.command(&["run", "plan.yaml"]).env("TAPPROOF_SECRET_IT", secret)).finish().exits(0);
    };
    run("Canvas calculator", "launch_app");
    let sent = server.pictures();
    let picture = painted(sent.last().unwrap(), Default::default(), &[]).unwrap();
    assert!((130..260).all(|x| picture.get_pixel(x, 40).0 == [40; 3]), "the title is painted over");
    assert!(picture.get_pixel(25, 250).0[0] > 200, "the keys are not");

    // Typed where the tree shows no field, it could be drawn anywhere, in any way.
    run("738291", "input_text: {target: {id: calculator}, text: '${secret.IT}', read_back: false}");
    let shows_entry = |png: &Vec<u8>| {
        let picture = painted(png, Default::default(), &[]).unwrap();
        (60..330).any(|x| picture.get_pixel(x, 130).0[0] > 200)
    };
    assert!(!server.pictures().iter().any(shows_entry));
    let record = String::from_iter(lab.files("home/evidence").values().map(|file| String::from_utf8_lossy(file)));
    assert!(
        record.contains("Entry: ⟦secret.IT⟧")
            && !record.contains("Entry: 738291")
            && !record.contains("Canvas calculator")
    );
}
