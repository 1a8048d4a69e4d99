use serde_json::json;
use tapproof_plan::{Plan, secret::Secrets};
use tapproof_protocol::task::TaskRecord;
use tapproof_screen::mask::Masker;
use tapproof_types::{
    error::{Code, Error},
    url_password::hide_passwords,
};

use crate::{NoFiles, Options, load, to_yaml};

fn plan(yaml: &str) -> Plan {
    load("plan.yaml", yaml.as_bytes(), &Options::default(), &NoFiles).unwrap()
}

#[test]
fn a_password_is_hidden_by_its_place_and_nothing_else_is() {
    for (before, password, after) in [
        ("see https://ann:", "sesame", "@shop.test/a@b"),
        ("redis://:", "1234", "@cache:6379"),
        ("http://ann@shop.test:", "p@ss:w%2Frd", "@[::1]:80"),
        (r#"{"url":"http:\/\/ann:"#, "sesame", r#"@host\/"}"#),
        ("?next=https%3A%2F%2Fann%3A", "ses%21ame", "%40host%2F"),
        ("http://ann:", "ses", " …(cut)"),
    ] {
        let (text, hidden) = (format!("{before}{password}{after}"), format!("{before}⟦url_password⟧{after}"));
        assert_eq!(hide_passwords(&text), hidden);
        assert_eq!(Masker::default().scrub(&text), hidden);
        assert_eq!(Error::new(Code::Internal, text).message, hidden);
    }
    for plain in ["http://host:80/ann@shop.test", "ssh://git@host:22", "http://host:80,ann@shop.test", "a:b@c"] {
        assert_eq!(hide_passwords(plain), plain);
    }
}

#[test]
fn a_plans_passwords_travel_as_secrets_and_come_back_on_the_node() {
    let written = plan(
        "app_id: https://ann:one%21@shop.test\nalso_apps: ['https://ann:one%21@pay.test']\nsteps:\n\
         - open_url: https://bob:tw$${o@shop.test/a\n- launch_app: {env: {DB: 'pg://app:three@db'}}\n\
         - input_text: ${secret.URL_PASSWORD}",
    );
    let (mut stored, mut secrets) = (written.clone(), Secrets::default());
    secrets.take_url_passwords(&mut stored);
    let record = TaskRecord::new("t".parse().unwrap(), written.clone(), jiff::Timestamp::UNIX_EPOCH);
    assert_eq!(record.spec, stored);
    assert!(["one%21", "tw$", "three"].iter().all(|password| !json!(stored).to_string().contains(password)));
    assert_eq!(Vec::from_iter(Secrets::only_in_urls(&stored)), ["URL_PASSWORD_2", "URL_PASSWORD_3", "URL_PASSWORD_4"]);
    assert_eq!(secrets.with_url_passwords(&stored), written);
    assert_eq!(Some(secrets.app_with_password(stored.app_id.clone().unwrap())), written.app_id);
    assert_eq!(plan(&to_yaml(&stored)), stored);
}

#[test]
fn a_secret_may_be_a_urls_password_and_no_other_part_of_it() {
    let written = plan("steps: [open_url: 'https://ann:${secret.KEY}@shop.test']");
    let secrets = Secrets::from_iter([("KEY".to_owned(), "a/b c".to_owned())]);
    assert_eq!(secrets.with_url_passwords(&written), plan("steps: [open_url: 'https://ann:a%2Fb%20c@shop.test']"));
    let elsewhere = "steps: [open_url: 'https://ann:${secret.KEY}@shop.test/${secret.KEY}']";
    assert!(load("plan.yaml", elsewhere.as_bytes(), &Options::default(), &NoFiles).is_err());
}

#[test]
fn a_fault_in_a_plan_is_shown_without_the_password_on_its_line() {
    let faulty = "steps: [{open_url: 'https://ann:sesame@shop.test', optinal: true}]";
    let error = load("plan.yaml", faulty.as_bytes(), &Options::default(), &NoFiles).unwrap_err();
    assert!(error.to_string().contains("ann:******@shop.test"), "{error}");
}

#[test]
fn a_password_that_is_a_word_of_the_plan_is_left_as_that_word_while_the_plan_runs() {
    let mut stored = plan("app_id: https://admin:admin@shop.test\nsteps: [open_url: 'https://ann:sesame@shop.test']");
    let (mut secrets, mut masker) = (Secrets::default(), Masker::default());
    secrets.take_url_passwords(&mut stored);
    secrets.mask_with(&mut masker, &stored).unwrap();
    let shown = "Admin, sesame, http://ann:admin@host";
    assert_eq!(masker.scrub(shown), "Admin, ⟦secret.URL_PASSWORD_2⟧, http://ann:⟦secret.URL_PASSWORD⟧@host");
    assert!(!masker.knows_typed_secrets());
    masker.end_plan();
    assert_eq!(masker.scrub("Admin"), "⟦secret.URL_PASSWORD⟧");
}
