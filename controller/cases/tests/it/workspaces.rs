//! What a workspace keeps, and who may use it.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::json;
use tapproof_cases::{
    case::{Assets, Case, Request},
    workspace::{Alias, Overrides, Page, PathKind, Selection, Workspace},
};
use tapproof_plan::{Action, Step};
use tapproof_types::{device::Platform, error::Code};

use crate::{extract, home};

fn effects(cases: &[Case]) -> Vec<String> {
    cases.iter().map(|case| case.effects.to_string()).collect()
}

#[test]
fn a_workspace_is_run_by_one_at_a_time_and_others_are_not_held_up() {
    let (_scratch, home) = home();
    let open = |name| Workspace::open(&home, name).unwrap();
    let running = open("shop").lock("run 1").unwrap();
    let refusal = open("Shop").lock("run 2").unwrap_err();
    assert_eq!(refusal.code, Code::WorkspaceBusy);
    assert!(refusal.message.contains("run 1") && open("shop").holder().is_some());
    open("bank").lock("run 3").unwrap();
    open("shop").import(&extract("a.txt", "`a` is null")).unwrap();
    drop(running);
    assert_eq!(open("shop").holder(), None);
    open("shop").lock("run 2").unwrap();
    for name in ["", "..", "a/b", ".hidden"] {
        assert!(Workspace::open(&home, name).is_err(), "{name}");
    }
}

#[test]
fn reading_a_file_again_replaces_its_cases_and_keeps_their_overrides() {
    let (_scratch, home) = home();
    let workspace = Workspace::open(&home, "shop").unwrap();
    let first = workspace.import(&extract("a.txt", "`a` is null\n`b` is null")).unwrap();
    workspace.import(&extract("b.txt", "`c` is null")).unwrap();
    let assets = Assets::from_json(json!({
        "patches": [{"field": "a", "value": "${x}"}],
        "fixtures": [{"value": {"n": 1}, "merge_path": "data"}],
        "mock_sources": [{"payload": {"data": {}}, "strategy": "replace_root"}],
    }));
    let overrides = Overrides { request: Request::parse("GET shop.test/cart").unwrap(), assets: assets.unwrap() };
    let chosen = Selection { ids: vec![first[0].id[..6].to_owned()], keyword: None };
    for _ in 0..2 {
        workspace.apply_overrides(&chosen, false, |_| Ok(overrides.clone())).unwrap();
    }
    assert!(workspace.import(&extract("a.txt", "nothing here")).is_err());
    workspace.import(&extract("a.txt", "`d` is null\n\n`a` is null -> shows a dash")).unwrap();

    let cases = workspace.cases().unwrap();
    assert_eq!(effects(&cases), ["d null", "a null", "c null"]);
    assert_eq!(
        json!(cases[1].intercept(&cases[1].request)),
        json!({"url": "shop.test/cart", "method": "GET", "body": {"data": {}}, "changes": [
            {"path": "data", "action": "merge", "value": {"n": 1}},
            {"path": "a", "action": "upsert", "value": "$${x}"},
            {"path": "a", "action": "null"},
        ]})
    );
    let reset = workspace.apply_overrides(&chosen, true, |_| Ok(Overrides::default())).unwrap();
    assert!(reset[0].request.is_pending() && reset[0].assets.is_empty());
    workspace.remove(&chosen).unwrap();
    assert_eq!(effects(&workspace.cases().unwrap()), ["d null", "c null"]);
    assert!(workspace.remove(&chosen).unwrap_err().message.contains("no case has the id"));
}

#[test]
fn knowledge_never_crosses_an_app_a_platform_or_a_context() {
    let (_scratch, home) = home();
    let workspace = Workspace::open(&home, "shop").unwrap();
    let (shop, bank) = ("com.shop".parse().unwrap(), "com.bank".parse().unwrap());
    let page = Page { app_id: shop, platform: Platform::Ios, name: "Cart".into(), context: "signed in".into() };
    let steps = [Step::from(Action::HideKeyboard {})];
    assert!(workspace.record_path(&page, PathKind::Navigation, &steps).unwrap());
    assert!(!workspace.record_path(&page, PathKind::Navigation, &steps).unwrap());
    for (platform, field) in [(None, "data.price"), (Some(Platform::Ios), "data.cost")] {
        let alias = Alias { app_id: page.app_id.clone(), platform, alias: "价格".into(), field: field.into() };
        workspace.record_alias(&alias).unwrap();
    }

    let known = workspace.knowledge().unwrap();
    assert_eq!(known.path(&Page { name: "cart".into(), ..page.clone() }, PathKind::Navigation), Some(&steps[..]));
    assert_eq!(known.path(&page, PathKind::Trigger), None);
    for other in [
        Page { platform: Platform::Android, ..page.clone() },
        Page { app_id: "com.bank".parse().unwrap(), ..page.clone() },
        Page { context: String::new(), ..page.clone() },
    ] {
        assert_eq!(known.path(&other, PathKind::Navigation), None);
    }
    let case = &extract("a.txt", "`价格` 缺失").cases[0];
    let places = [(&page.app_id, Platform::Ios), (&page.app_id, Platform::Android), (&bank, Platform::Ios)];
    let resolved = places.map(|(app, platform)| known.resolve(case, app, platform));
    assert_eq!(effects(&resolved), ["data.cost missing", "data.price missing", "价格 missing"]);
}

#[test]
fn edits_made_at_once_are_all_kept() {
    let (_scratch, home) = home();
    let workspace = &Workspace::open(&home, "shop").unwrap();
    std::thread::scope(|threads| {
        for n in 0..6 {
            threads.spawn(move || workspace.import(&extract(&format!("{n}.txt"), &format!("`f{n}` is null"))).unwrap());
        }
    });
    assert_eq!(workspace.cases().unwrap().len(), 6);
}

#[test]
fn the_file_is_private_and_a_newer_or_damaged_one_is_left_alone() {
    let (_scratch, home) = home();
    let workspace = Workspace::open(&home, "shop").unwrap();
    let new = extract("b.txt", "`b` is null");
    workspace.import(&new).unwrap();
    let file = workspace.folder().join("workspace.json");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);

    for (content, why) in [(r#"{"format": 2}"#, "has format 2"), (r#"{"format": 1, "ru"#, "is damaged")] {
        fs::write(&file, content).unwrap();
        assert!(workspace.import(&new).unwrap_err().message.contains(why));
        assert_eq!(fs::read_to_string(&file).unwrap(), content);
    }
}

#[test]
fn a_case_cannot_replace_another_files_expectation_unless_that_file_is_gone() {
    let (scratch, home) = home();
    let (workspace, file) = (Workspace::open(&home, "shop").unwrap(), scratch.path().join("a.txt"));
    fs::write(&file, "").unwrap();
    workspace.import(&extract(file.to_str().unwrap(), "`a` is null -> shows \"A\"")).unwrap();
    let other = extract("b.txt", "`a` is null -> shows \"B\"");
    assert!(workspace.import(&other).unwrap_err().message.contains("another expectation"));
    fs::remove_file(&file).unwrap();
    workspace.import(&other).unwrap();
    assert_eq!(workspace.cases().unwrap(), other.cases);
}

#[test]
fn a_preview_has_the_files_new_expectation_and_the_old_overrides() {
    let (_scratch, home) = home();
    let workspace = Workspace::open(&home, "shop").unwrap();
    workspace.import(&extract("a.txt", "`a` is null")).unwrap();
    let overrides = Overrides { request: Request::parse("GET shop.test/cart").unwrap(), ..Overrides::default() };
    workspace.apply_overrides(&Selection::default(), false, |_| Ok(overrides.clone())).unwrap();
    let previewed = workspace.preview(&extract("a.txt", "`a` is null -> shows \"A\"")).unwrap().remove(0);
    assert_eq!((previewed.criteria.len(), previewed.request), (1, overrides.request));
    assert!(workspace.cases().unwrap()[0].criteria.is_empty());
}
