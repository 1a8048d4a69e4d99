//! `inspect` on one small screen in every format, and on real captures.

use std::{fs, path::Path};

use serde_json::json;

use crate::harness::{Lab, items, passing};

const ANDROID: &str = r#"<?xml version='1.0' encoding='UTF-8' standalone='yes' ?>
<hierarchy rotation="0"><node class="android.widget.FrameLayout" package="com.example.shop" enabled="true" bounds="[0,0][400,800]">
<node class="android.widget.Button" text="Pay 支付" clickable="true" enabled="true" bounds="[0,100][400,200]"/>
<node class="android.widget.Button" text="Refund" clickable="true" enabled="false" bounds="[0,300][400,400]"/>
</node></hierarchy>"#;
const HARMONY: &str = r#"{"attributes": {"bounds": "[0,0][400,800]"}, "children": [
{"attributes": {"type": "root", "bundleName": "com.example.shop", "bounds": "[0,0][400,800]"}, "children": [
{"attributes": {"type": "Button", "text": "Pay 支付", "bounds": "[0,100][400,200]"}}]}]}"#;
const WDA_XML: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<XCUIElementTypeApplication type="XCUIElementTypeApplication" enabled="true" visible="true" x="0" y="0" width="400" height="800">
<XCUIElementTypeButton type="XCUIElementTypeButton" label="Pay 支付" enabled="true" visible="true" x="0" y="100" width="400" height="100"/>
</XCUIElementTypeApplication>"#;
const WDA_JSON: &str = r#"{"value": {"type": "Application", "isVisible": "1", "isEnabled": "1",
"rect": {"x": 0, "y": 0, "width": 400, "height": 800}, "children": [{"type": "Button", "label": "Pay 支付",
"isVisible": "1", "isEnabled": "1", "rect": {"x": 0, "y": 100, "width": 400, "height": 100}}]}}"#;

#[test]
fn every_format_is_told_by_its_content_however_the_file_was_saved() {
    let lab = Lab::new();
    let wrapped = [ANDROID, WDA_XML].map(|xml| json!({ "value": xml }).to_string());
    let trees = [ANDROID, &wrapped[0], HARMONY, WDA_XML, &wrapped[1], WDA_JSON];
    for (tree, format) in trees.into_iter().zip(["android", "android", "harmony", "ios", "ios", "ios"]) {
        let noisy = format!("\u{feff}* daemon started successfully\n{tree}\n").replace('\n', "\r\n");
        let wide: Vec<u8> = noisy.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [tree.as_bytes(), noisy.as_bytes(), &wide] {
            fs::write(lab.path("saved.txt"), bytes).unwrap();
            let shown = lab.json(&["inspect", "saved.txt", "--selector", "Pay 支付"]);
            assert_eq!((&shown["format"], &shown["selector"]["point"]), (&json!(format), &json!({"x": 200, "y": 150})));
        }
    }
    assert_eq!(lab.daemon(), None);
}

#[test]
fn a_screen_of_our_own_is_shown_as_observe_showed_it() {
    let lab = Lab::new();
    lab.write("plan.yaml", &passing());
    lab.run(&["run", "plan.yaml"]).exits(0);
    let observed = lab.json(&["observe", "--platform", "mock"]);
    lab.write("screen.json", &observed.to_string());
    assert_eq!(lab.json(&["inspect", "screen.json"])["elements"], observed["elements"]);
    assert_eq!(lab.run(&["inspect", "screen.json"]).stdout, lab.run(&["observe", "--platform", "mock"]).stdout);
}

#[test]
fn a_selector_that_could_not_be_tapped_is_told_why() {
    let lab = Lab::new();
    lab.write("dump.xml", ANDROID);
    let select = |selector| lab.run(&["inspect", "dump.xml", "--selector", selector]);
    select("Refund").exits(1).says("matches 1 element").says("is disabled");
    select("role: button").exits(1).says("2 elements match");
    select("Refunds").exits(1).says("closest: button \"Refund\"");
    select("{txet: Pay}").exits(2).says("--selector").says("text");
}

#[test]
fn what_is_no_tree_is_bad_input() {
    let lab = Lab::new();
    lab.run(&["inspect", "missing.xml"]).exits(2).says("missing.xml");
    for content in ["", "ERROR: could not get idle state.", &ANDROID[..200], &HARMONY[..90], r#"{"elements": 3}"#] {
        lab.write("bad.txt", content);
        lab.run(&["inspect", "bad.txt"]).exits(2).says("bad.txt");
    }
}

#[test]
#[ignore = "needs the corpus"]
fn every_tree_in_the_corpus_is_shown() {
    let (lab, corpus) = (Lab::new(), std::env::var_os("TAPPROOF_CORPUS").unwrap());
    let (mut folders, mut shown) = (vec![Path::new(&corpus).to_owned()], 0);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.file_name().unwrap().to_string_lossy();
            if path.is_dir() {
                folders.push(path);
            } else if name.ends_with(".xml") || name.starts_with("dumplayout") {
                assert!(!items(&lab.json(&["inspect", &path.to_string_lossy()])["elements"]).is_empty(), "{name}");
                shown += 1;
            }
        }
    }
    assert!(shown > 40, "{shown}");
}
