//! Reading case files, and telling a workspace about them, from the command line.

use serde_json::json;

use crate::harness::{Lab, example, items, text};

#[test]
fn the_manuals_case_file_gives_the_output_that_the_manual_shows() {
    let lab = Lab::new();
    let shown = lab.run(&["cases", "extract", &example("product-cases.md")]).exits(0).stdout;
    assert!(include_str!("../../../../docs/cases.md").contains(&shown), "{shown}");
    assert!(lab.daemon().is_none() && lab.files("home/workspaces").is_empty());
}

#[test]
fn a_workspace_keeps_cases_overrides_paths_and_aliases() {
    let lab = Lab::new();
    lab.write("cases.txt", "价格为空\n");
    let refused = lab.run(&["cases", "extract", "cases.txt", "--save", "--json"]).exits(2).json();
    assert_eq!((&refused["cases"], &refused["skipped"][0]["line"]), (&json!([]), &json!(1)));

    lab.json(&["cases", "alias", "价格", "data.price", "--app", "com.shop"]);
    let saved = lab.json(&["cases", "extract", "cases.txt", "--save"]);
    lab.write("assets.json", r#"{"patches": [{"field": "data.price", "value": 1}]}"#);
    let id = text(&saved["cases"][0]["id"]);
    lab.json(&["cases", "override", "--case", id, "--request", "get shop.test/cart", "--assets", "assets.json"]);
    lab.json(&["cases", "extract", "./cases.txt", "--save"]);
    lab.json(&["cases", "path", "Cart", "--app", "com.shop", "-p", "ios", "--step", "tap: Cart"]);
    lab.run(&["cases", "list"])
        .exits(0)
        .says("GET shop.test/cart")
        .says("with assets")
        .says("tap \"Cart\"")
        .says("1 case in");
    assert!(items(&lab.json(&["cases", "list", "-w", "other"])["cases"]).is_empty());
    lab.run(&["cases", "remove", "--keyword", ""]).exits(2).says("--all");
    lab.run(&["cases", "remove", "--all"]).exits(0).says("removed 1 case");
}
