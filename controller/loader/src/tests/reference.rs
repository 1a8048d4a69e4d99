//! The vocabulary agrees with the types, with what is written back, and with the manual.

use std::collections::BTreeSet;

use proptest::prelude::*;
use serde::de::DeserializeOwned;
use tapproof_plan::{Action, Budgets, Check, DeviceRequest};
use tapproof_screen::selector::Selector;

use super::*;
use crate::vocabulary::{ANY_STEP, BUDGETS, CRITERIA, DEVICE, Field, PLAN, SELECTOR, STEPS};

/// Every field of every step and criterion, as `to_yaml` writes it. `TEXT` stands wherever any text may.
pub(super) const EVERYTHING: &str = include_str!("everything.yaml");
const PROGRAM: &str = include_str!("program.yaml");
const MANUAL: &str = concat!(include_str!("../../../../docs/plans.md"), include_str!("../../../../docs/programs.md"));

/// The names that serde lists when it refuses the unknown one, `?`, in this value.
fn expected<T: DeserializeOwned>(value: Value) -> BTreeSet<String> {
    let refusal = serde_json::from_value::<T>(value).err().unwrap().to_string();
    refusal.split('`').skip(3).step_by(2).map(str::to_owned).collect()
}

fn names(fields: &[Field], except: &[&str]) -> BTreeSet<String> {
    fields.iter().filter(|field| !except.contains(&field.name)).map(|field| field.name.to_owned()).collect()
}

#[test]
fn the_vocabulary_has_exactly_the_names_of_the_types() {
    let stray = json!({"?": 0});
    // Only the loader makes those.
    let made = BTreeSet::from(["given_steps", "scope", "flow", "visible"].map(str::to_owned));
    assert_eq!(&expected::<Plan>(stray.clone()) - &made, names(PLAN, &["vars", "data"]));
    assert_eq!(expected::<Budgets>(stray.clone()), names(BUDGETS, &[]));
    assert_eq!(expected::<DeviceRequest>(stray.clone()), names(DEVICE, &[]));
    assert_eq!(expected::<Selector>(stray), names(SELECTOR, &[]));

    let steps = || STEPS.iter().filter(|term| term.name != "include");
    assert_eq!(&expected::<Action>(json!({"type": "?"})) - &made, steps().map(|term| term.name.to_owned()).collect());
    assert_eq!(
        &expected::<Check>(json!({"type": "?"})) - &made,
        CRITERIA.iter().map(|term| term.name.to_owned()).collect()
    );
    for term in steps().filter(|term| term.name != "install_app") {
        assert_eq!(expected::<Action>(json!({"type": term.name, "?": 0})), names(term.own, &[]), "{}", term.name);
    }
    for term in CRITERIA {
        // The loader finds a baseline's files.
        let found = BTreeSet::from(["file", "pictures", "update"].map(str::to_owned));
        let written = &expected::<Check>(json!({"type": term.name, "?": 0})) - &found;
        assert_eq!(written, names(term.own, &[]), "{}", term.name);
    }
}

#[test]
fn every_field_loads_into_its_type_and_is_written_back() {
    let plans = [plan(EVERYTHING), plan(PROGRAM)];
    let items =
        |plan: &Plan| Vec::from_iter(plan.all_steps().map(|step| json!(step)).chain(plan.criteria().map(|c| json!(c))));
    let loaded: Vec<Value> = plans.iter().flat_map(items).collect();
    for term in STEPS.iter().chain(CRITERIA).filter(|term| term.name != "include") {
        // A script's file is written out as its code.
        for field in term.own.iter().filter(|field| field.name != "file") {
            let used = loaded.iter().any(|item| item["type"] == term.name && item.get(field.name).is_some());
            assert!(used, "everything.yaml lacks {}.{}", term.name, field.name);
        }
    }
    assert_eq!(plans.map(|plan| to_yaml(&plan)), [EVERYTHING, PROGRAM]);
}

#[test]
fn the_manual_names_every_word_and_its_examples_load() {
    let terms = || STEPS.iter().chain(CRITERIA);
    let fields = terms().flat_map(|term| term.own).chain([PLAN, BUDGETS, SELECTOR, ANY_STEP].into_iter().flatten());
    for name in terms().map(|term| term.name).chain(fields.map(|field| field.name)) {
        assert!(MANUAL.contains(&format!("`{name}`")), "docs/plans.md lacks `{name}`");
    }
    let blocks = MANUAL.split("```yaml").skip(1).filter_map(|rest| rest.split("```").next()?.split_once('\n'));
    // Those that have a file's name are run by the CLI's tests, and are here only to be included.
    let (examples, files): (Vec<_>, Vec<_>) =
        blocks.map(|(name, text)| (name.trim(), text)).partition(|(name, _)| name.is_empty());
    let read = |text: &str, options: &Options| load_all("plan.yaml", text.as_bytes(), options, &Folder(&files));
    assert!(examples.len() > 4);
    for (_, example) in examples {
        let platforms = match read(example, &Options::default()).map_err(|error| (error.kind.clone(), error)) {
            Ok(_) => Vec::new(),
            Err((FaultKind::NeedsPlatform(platforms), _)) => platforms,
            Err((_, error)) => panic!("{error}"),
        };
        for platform in platforms {
            read(example, &on(platform)).unwrap_or_else(|error| panic!("{error}"));
        }
    }
}

#[test]
fn the_cheat_sheet_fits_a_tool_description() {
    assert!(cheat_sheet().len() <= 7000, "{}", cheat_sheet().len());
    insta::assert_snapshot!(cheat_sheet());
}

#[test]
fn the_schema_offers_every_term_and_defines_what_it_refers_to() {
    let schema = schema();
    for (definition, terms) in [("step", STEPS), ("criterion", CRITERIA)] {
        let forms = schema["definitions"][definition]["anyOf"].as_array().unwrap();
        assert!(
            terms
                .iter()
                .all(|term| forms.iter().any(|form| form["properties"][term.name]["description"] == term.about))
        );
    }
    for reference in schema.to_string().split("\"$ref\":\"#").skip(1) {
        assert!(schema.pointer(reference.split('"').next().unwrap()).is_some(), "{reference}");
    }
}

/// Puts the texts, in turn, wherever the value has `TEXT`.
fn put_texts<'t>(value: &mut Value, texts: &mut impl Iterator<Item = &'t String>) {
    match value {
        Value::String(text) if text == "TEXT" => *text = vars::literal(texts.next().unwrap()),
        Value::Array(items) => items.iter_mut().for_each(|item| put_texts(item, texts)),
        Value::Object(map) => map.values_mut().for_each(|item| put_texts(item, texts)),
        _ => {}
    }
}

fn awkward_text() -> impl Strategy<Value = String> {
    let words = prop::sample::select(&["null", "On", "007", "~", "${a}", "$${", "a: b", "a #b", "- a", "a:", "<<"][..]);
    let texts = prop_oneof![words.prop_map(str::to_owned), "[a: .-]{1,5}", "[ -~\n\t]{1,8}", "(?s).{1,6}"];
    texts.prop_filter("blank", |text| !tapproof_screen::text::fold(text).is_empty())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_written_plan_loads_as_itself(
        texts in prop::collection::vec(awkward_text(), 7),
        kept in prop::collection::vec(any::<bool>(), 11),
        across_devices: bool,
    ) {
        let mut value = json!(plan(EVERYTHING));
        put_texts(&mut value, &mut texts.iter().cycle());
        let mut original: Plan = serde_json::from_value(value).unwrap();
        (original.goal, original.tags) = (texts[0].clone(), texts.iter().cloned().collect());
        let mut kept = kept.iter().cycle();
        original.steps.retain(|step| matches!(step.action, Action::Capture { .. }) || *kept.next().unwrap());
        if across_devices {
            original.devices.insert("on".to_owned(), original.device_requests().remove(0).1);
            original = Plan { platform: None, device_id: None, labels: BTreeSet::new(), app_id: None, ..original };
            original.steps.iter_mut().for_each(|step| step.device = Some("on".to_owned()));
            original.success_criteria.iter_mut().for_each(|criterion| criterion.device = Some("on".to_owned()));
        }
        prop_assert_eq!(plan(&to_yaml(&original)), original);
    }
}
