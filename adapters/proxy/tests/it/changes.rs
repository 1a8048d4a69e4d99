//! What each action and each form of path does to the bytes that the device gets.

use serde_json::{Value, json};
use tapproof_plan::traffic::{Exchange, Reason};

use crate::world::{World, reply, text};

async fn changed(world: &World, body: &str, changes: Value) -> (String, Exchange) {
    let body = body.to_owned();
    world.serve(move |_| reply(&[], body.clone()));
    world.lease.take();
    // A step of its own each time, so that it is never left out as a repeat.
    let step = world.requests.load(std::sync::atomic::Ordering::SeqCst);
    world.intercept(step, json!({"changes": changes}));
    (text(world.get("/api").await).await, world.exchange().await)
}

#[tokio::test]
async fn each_action_alters_its_field_and_not_one_other_byte() {
    let world = World::new().await;
    let around = |middle: &str| {
        format!("{{\n  \"z\": 1.10, {middle}\"big\" : 123456789012345678901234567890,\"\\u00e9\":[ 1E2 ]\n}}\n")
    };
    for (action, value, wanted) in [
        ("empty", None, r#""""#),
        ("empty_array", None, "[]"),
        ("empty_object", None, "{}"),
        ("long_text", Some(json!(3)), r#""测测测""#),
        ("emoji", None, r#""😀🎉👩‍👩‍👧‍👦👍🏽""#),
        ("special_char", None, r##""<>&\"'`\\/%$#@!?*(){}[]|;:~^+=_-.,""##),
        ("image_unreachable", None, r#""https://invalid.localhost/unreachable.png""#),
        ("null", None, "null"),
        ("wrong_type", None, "12345"),
        ("huge_number", None, "99999999999999999999"),
        ("set", Some(json!({"b": [true]})), r#"{"b":[true]}"#),
        ("missing", None, ""),
    ] {
        let mut change = json!({"path": "a", "action": action});
        value.into_iter().for_each(|value| change["value"] = value);
        let (got, exchange) = changed(&world, &around(r#""a":  "x", "#), json!([change])).await;
        assert_eq!(got, around(&if wanted.is_empty() { String::new() } else { format!(r#""a":  {wanted}, "#) }));
        assert!(exchange.is_changed() && exchange.changes[0].before == Some(json!("x")), "{exchange:?}");
    }
}

#[tokio::test]
async fn paths_reach_every_place_that_they_name() {
    let world = World::new().await;
    for (body, path, action, wanted) in [
        ("[0, 1, 2, 3]", "$[0,2,0]", "missing", "[1, 3]"),
        ("[0, 1, 2, 3]", "[-2:]", "missing", "[0, 1]"),
        ("[ 0, 1 ]", "$[*]", "missing", "[  ]"),
        (r#"{"a":[{"n":1},{"n":5}]}"#, "a[?@.n > 2].n", "wrong_type", r#"{"a":[{"n":1},{"n":"wrong type"}]}"#),
        (r#"{"a":[{"n":1},{"n":5}]}"#, "a.1.n", "null", r#"{"a":[{"n":1},{"n":null}]}"#),
        (r#"{"a":{"a":1},"b":{"a":2}}"#, "$..a", "null", r#"{"a":null,"b":{"a":null}}"#),
        (r#"{"商品":{"unit-price":1}}"#, "商品.unit-price", "null", r#"{"商品":{"unit-price":null}}"#),
        (r#"{"d":{"a":[{"n":1},{"n":5}]}}"#, "a[*].n", "missing", r#"{"d":{"a":[{},{}]}}"#),
        (r#"{"a":1,"\u0061":2,"b":3}"#, "a", "missing", r#"{"b":3}"#),
        (r#"{"a":[1],"b":[ 2 , 3 ],"c":4}"#, "$['a','b'][?@ != 3]", "missing", r#"{"a":[],"b":[ 3 ],"c":4}"#),
        (r#"{"k":"]\"}","a":"\ud83d"}"#, "a", "null", r#"{"k":"]\"}","a":null}"#),
        (r#"{"m":2,"a":[1,2,3]}"#, "$.a[?@ >= $.m]", "null", r#"{"m":2,"a":[1,null,null]}"#),
        ("\u{feff}{\"a\":1}", "$", "empty_array", "[]"),
    ] {
        assert_eq!(changed(&world, body, json!([{"path": path, "action": action}])).await.0, wanted, "{path}");
    }
    let long = json!(vec![1; 250]).to_string();
    let (got, exchange) = changed(&world, &long, json!([{"path": "[*]", "action": "null"}])).await;
    assert_eq!((got.matches("null").count(), exchange.changes.len(), exchange.changes[99].more), (250, 100, 150));
}

#[tokio::test]
async fn fixtures_are_merged_in_before_the_change_that_needs_them() {
    let world = World::new().await;
    let changes = json!([
        {"path": "$", "action": "merge_missing", "value": {"n": 9, "o": {"new": 1}, "banner": {"title": "Sale"}}},
        {"path": "o", "action": "merge", "value": {"old": 2}},
        {"path": "list[*].x.y", "action": "upsert", "value": null},
        {"path": "banner.title", "action": "empty"},
    ]);
    let (got, _) = changed(&world, r#"{"n":1.0,"o":{"old":1.50},"list":[{},7]}"#, changes).await;
    assert_eq!(got, r#"{"n":1.0,"o":{"old":2,"new":1},"list":[{"x":{"y":null}},7],"banner":{"title":""}}"#);
}

#[tokio::test]
async fn a_change_that_matches_or_alters_nothing_is_not_applied_and_says_why() {
    let (world, body) = (World::new().await, r#"{"s":"", "n":1.0, "a":{"x":1}, "b":{"x":2}}"#);
    let set = |path: &str, value: Value| json!({"path": path, "action": "set", "value": value});
    for (body, changes, reason) in [
        (body, json!([{"path": "s", "action": "empty"}]), Reason::Unchanged),
        (body, json!([set("n", json!(1))]), Reason::Unchanged),
        (body, json!([set("n", json!(2)), set("n", json!(1))]), Reason::Unchanged),
        (body, json!([set("typo", json!(1))]), Reason::PathNotFound),
        (body, json!([{"path": "$.x", "action": "null"}]), Reason::PathNotFound),
        (body, json!([{"path": "x", "action": "null"}]), Reason::AmbiguousSuffix),
        (body, json!([{"path": "n", "action": "merge", "value": {"k": 1}}]), Reason::MergeRequiresObjects),
        (r#"{"a":1,"a":null}"#, json!([{"path": "a", "action": "null"}]), Reason::Unchanged),
        (body, json!([set("$", json!({"b": {"x": 2.0}, "a": {"x": 1}, "n": 1, "s": ""}))]), Reason::Unchanged),
        (&("[".repeat(200) + &"]".repeat(200)), json!([{"path": "$..a", "action": "null"}]), Reason::TooDeep),
        ("<html>", json!([{"path": "$", "action": "null"}]), Reason::NonJsonResponse),
        (&"[".repeat(50_000), json!([{"path": "$", "action": "null"}]), Reason::NonJsonResponse),
    ] {
        let (got, exchange) = changed(&world, body, changes).await;
        assert_eq!((exchange.is_changed(), exchange.changes[0].reason), (false, Some(reason)));
        assert_eq!(serde_json::from_str::<Value>(&got.replace(":1,", ":1.0,")).ok(), serde_json::from_str(body).ok());
        if reason == Reason::AmbiguousSuffix {
            assert_eq!(exchange.changes[0].candidates, ["$.a.x", "$.b.x"]);
        }
    }
}

#[tokio::test]
async fn a_change_that_would_fill_the_memory_is_not_made() {
    let (world, body) = (World::new().await, json!(vec![""; 2_000]).to_string());
    let changes = json!([{"path": "$[*]", "action": "long_text", "value": 1_000_000}]);
    let (got, exchange) = changed(&world, &body, changes).await;
    assert_eq!((got, exchange.changes[0].reason), (body, Some(Reason::TooLarge)));
}
