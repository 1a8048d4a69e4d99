//! The public JSONPath Compliance Test Suite, through our own reading of paths and spelling of places.

use std::{collections::HashSet, path::PathBuf};

use serde_json::Value;
use tapproof_plan::traffic::{FieldPath, Part, spell};

fn places(path: &str, document: &Value) -> Result<Vec<Vec<Part>>, String> {
    Ok(path.parse::<FieldPath>()?.places(document))
}

/// A change is made once in each place, so neither the order of the results nor their repeats count.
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
    let wanted = |one: &str, any_of: &str| case[one].as_array().or(case[any_of][0].as_array());
    let is_right = match (&found, wanted("result", "results")) {
        (Ok(places), Some(values)) => {
            let found: Vec<Value> = places.iter().map(value).collect();
            let paths = wanted("result_paths", "results_paths").map(|paths| paths.iter().collect::<HashSet<_>>());
            found.iter().all(|own| values.contains(own))
                && values.iter().all(|own| found.contains(own))
                && paths.is_none_or(|paths| paths.len() == places.len())
        }
        (found, _) => found.is_err() && case["invalid_selector"] == true,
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
