//! The public JSONPath Compliance Test Suite, through our own reading of paths and spelling of places.

use std::path::PathBuf;

use serde_json::Value;
use tapproof_model::traffic::{FieldPath, Found, Part, spell};

fn places(path: &str, document: &Value) -> Result<Vec<Vec<Part>>, String> {
    match path.parse::<FieldPath>()?.find(document) {
        Found::Exactly(places) => Ok(places),
        other => Err(format!("{other:?}")),
    }
}

fn fault(case: &Value) -> Option<String> {
    let (document, found) = (&case["document"], places(case["selector"].as_str()?, &case["document"]));
    let value = |place: &Vec<Part>| {
        let follow = |value: &Value, part: &Part| match part {
            Part::Key(key) => value[key].clone(),
            Part::Index(index) => value[index].clone(),
        };
        assert_eq!(places(&spell(place), document), Ok(vec![place.clone()]));
        place.iter().fold(document.clone(), |value, part| follow(&value, part))
    };
    let is_right = match found.as_ref().map(|places| places.iter().map(value).collect::<Value>()) {
        Err(_) => case["invalid_selector"] == true,
        Ok(values) => case["result"] == values || case["results"].as_array().is_some_and(|all| all.contains(&values)),
    };
    (!is_right).then(|| format!("{} ({}): {found:?}", case["name"], case["selector"]))
}

#[test]
#[ignore = "needs the JSONPath Compliance Test Suite"]
fn the_jsonpath_compliance_suite_passes() {
    let tools = std::env::var_os("TAPPROOF_TOOLS").map_or("../../target/tools".into(), PathBuf::from);
    let suite = std::fs::read(tools.join("jsonpath-cts.json")).expect("adapters/proxy/setup installs it");
    let suite: Value = serde_json::from_slice(&suite).unwrap();
    let cases = suite["tests"].as_array().unwrap();
    assert!(cases.len() > 600);
    let faults: Vec<String> = cases.iter().filter_map(fault).collect();
    assert!(faults.is_empty(), "{} of {}:\n{}", faults.len(), cases.len(), faults.join("\n"));
}
