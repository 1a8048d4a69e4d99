use serde_json::{Value, json};
use tapproof_screen::mask::Masker;

use crate::traffic::{
    Address, Exchange, UrlPattern,
    json::Json,
    redact::{HIDDEN, Redactor, bounded},
};

#[test]
fn a_pattern_matches_on_what_it_spells_and_leaves_the_rest_open() {
    let address = Address::parse("https://API.shop.test:8443/v1/%E6%90%9C%E7%B4%A2?page=2&q=a+b").unwrap();
    let fits = |pattern: &str| pattern.parse::<UrlPattern>().unwrap().matches(&address);
    for pattern in
        ["*", "/v1/搜索", "api.shop.test", "*.shop.test:8443/v1/*", "**/搜索", "https://*/v1/*?q=a%20b&page=*"]
    {
        assert!(fits(pattern), "{pattern}");
    }
    for pattern in ["/v1", "shop.test", "api.shop.test:443", "http://api.shop.test", "/v1/*?page=3", "/V1/*", "*.shop"]
    {
        assert!(!fits(pattern), "{pattern}");
    }
    for pattern in ["", "ftp://a.test/", "a.test:http/", "GET /api"] {
        assert!(pattern.parse::<UrlPattern>().is_err(), "{pattern}");
    }
}

fn redacting<T>(work: impl FnOnce(&Redactor<'_>) -> T) -> T {
    let mut masker = Masker::default();
    masker.learn("secret.PIN", "40417");
    work(&Redactor {
        masker: &masker,
        keys: &["Loyalty-Code".to_owned()],
        request_bodies: &[],
        patterns: &["/*?page=2".parse().unwrap()],
    })
}

#[test]
fn redaction_hides_people_and_credentials_and_keeps_keys_shape_and_types() {
    let kept =
        json!({"product_name": "Tea", "id": 7, "author": "Poe", "shipping": 4.5, "at": "http://h:8080/a", "tip": null});
    let mut body = json!({
        "kept": kept, "apiKey": "k", "passwd": "p", "accesstoken": "t", "username": "u", "loyaltyCode": "l",
        "address": {"lines": ["1 Main St", ""], "zip": 12345, "home": true}, "customer": {"name": "Ada", "tier": "gold"},
        "bio": "write to ada@example.com", "link": "https://a.test/?sig=abc&x=1", "nested": "{\"token\":\"t\"}",
        "code": 40417, "said": "it is 40417", "ada@example.com": 1,
    });
    redacting(|redactor| redactor.body(&mut body));
    let wanted = json!({
        "kept": kept, "apiKey": "#", "passwd": "#", "accesstoken": "#", "username": "#", "loyaltyCode": "#",
        "address": {"lines": ["#", ""], "zip": 0, "home": true}, "customer": {"name": "#", "tier": "gold"},
        "bio": "write to #", "link": "https://a.test/?sig=#&x=#", "nested": "{\"token\":\"#\"}",
        "code": 0, "said": "it is ⟦secret.PIN⟧", "#": 1,
    });
    assert_eq!(body.to_string().replace(HIDDEN, "#"), wanted.to_string());
}

#[test]
fn an_exchange_loses_its_secrets_and_keeps_what_ties_it_to_its_step_and_device() {
    let change = |path: &str, before: Value| json!({"change": 0, "path": path, "action": "emoji", "applied": true, "before": before, "after": "😀"});
    let deep = (0..100).fold(json!(1), |inner, _| json!([inner]));
    let mut exchange: Exchange = serde_json::from_value(json!({
        "url": "https://a.test/u/ada%40example.com?page=2&q=tea&bare", "step": 3, "client": "192.168.1.9",
        "changes": [change("$.session.list[0].v", json!("s")), change("$.title", json!("Tea")), change("$.d", deep)],
    }))
    .unwrap();
    redacting(|redactor| redactor.exchange(&mut exchange));
    assert_eq!(exchange.url.replace(HIDDEN, "#"), "https://a.test/u/#?page=2&q=#&#");
    assert_eq!((exchange.step, exchange.client.as_str()), (Some(3), "192.168.1.9"));
    let before: Vec<Value> = exchange.changes.iter().filter_map(|change| change.before.clone()).collect();
    assert_eq!(json!([before[0], before[1], before[2]["_truncated"]]), json!([HIDDEN, "Tea", true]));
    assert_eq!(exchange.changes[0].after, Some(json!("😀")));
}

#[test]
fn a_secret_is_hidden_under_a_key_that_starts_with_a_digit() {
    let change = json!({"change": 0, "path": "$['2fa_secret']", "action": "null", "applied": true, "before": "s"});
    let mut exchange: Exchange =
        serde_json::from_value(json!({"url": "https://a.test/", "changes": [change]})).unwrap();
    redacting(|redactor| redactor.exchange(&mut exchange));
    assert_eq!(exchange.changes[0].before, Some(json!(HIDDEN)));
}

#[test]
fn json_that_is_wrapped_over_and_over_does_not_grow_without_end() {
    let wrap = |inner: String, _| format!(r#"["{}"]"#, inner.replace('\\', r"\u005c").replace('"', r"\u0022"));
    let mut body: Value = serde_json::from_str(&(0..24).fold("[1]".to_owned(), wrap)).unwrap();
    redacting(|redactor| redactor.body(&mut body));
    assert!(body.to_string().len() < 1_000);
}

#[test]
fn deep_json_that_is_wrapped_in_deep_json_does_not_overflow_the_stack() {
    let (open, close) = ("[".repeat(120), "]".repeat(120));
    let wrap =
        |inner: String, _| format!(r#"{open}"{}"{close}"#, inner.replace('\\', r"\u005c").replace('"', r"\u0022"));
    let mut body: Value = serde_json::from_str(&(0..150).fold("[1]".to_owned(), wrap)).unwrap();
    redacting(|redactor| redactor.body(&mut body));
    assert!(body.to_string().contains(HIDDEN));
}

#[test]
fn a_large_body_becomes_its_size_and_digest() {
    let sha256 = "6cc43f858fbb763301637b5af970e2a46b46f461f27e5a0f41e009c59b827b25";
    assert_eq!(bounded(json!("abc"), 4), json!({"_truncated": true, "_original_bytes": 5, "_sha256": sha256}));
    assert_eq!(bounded(json!("abc"), 5), "abc");
}

#[test]
fn a_log_and_a_url_lose_what_a_body_would() {
    let log = |message: &str| redacting(|redactor| redactor.log(message)).replace(HIDDEN, "#");
    assert_eq!(log("got eyJhbGciOiJI.eyJzdWIiOiIx.c2ln for 40417"), "got # for ⟦secret.PIN⟧");
    assert_eq!(log(r#"{"password": "p"}"#), r##"{"password":"#"}"##);
    assert_eq!(log(r#"{"b": 1.50, "a": 2}"#), r#"{"b": 1.50, "a": 2}"#);
    let mut exchange: Exchange = serde_json::from_value(json!({"url": "https://ann:1234@a.test:8443/"})).unwrap();
    redacting(|redactor| redactor.exchange(&mut exchange));
    assert!(!exchange.url.contains("1234"), "{}", exchange.url);
}

#[test]
fn a_body_that_is_too_large_to_keep_has_the_digest_of_its_redacted_text() {
    let text = r#" { "token": "t", "n": [1.50, "40417"], "a@b.example": 1, "c@d.example": 2 } "#;
    let recorded = |most| redacting(|redactor| redactor.recorded(Json::parse(text).unwrap(), most));
    let whole = recorded(usize::MAX);
    assert_eq!(whole.replace(HIDDEN, "#"), r##"{"token":"#","n":[1.5,"⟦secret.PIN⟧"],"#":1,"#3":2}"##);
    assert_eq!(recorded(whole.len()), whole);
    assert_eq!(recorded(9), bounded(serde_json::from_str(&whole).unwrap(), 9).to_string());
}
