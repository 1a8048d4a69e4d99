//! What single lines mean, and which are left alone.

use serde_json::json;
use tapproof_cases::extract::{Options, from_bytes};

use crate::extract;

/// Each row is a line, ` ==> `, and what it must give.
fn check(rows: &str, read: impl Fn(&str) -> String) {
    let rows = rows.lines().map(str::trim).filter(|row| !row.is_empty()).map(|row| row.split_once(" ==>").unwrap());
    let wrong = rows.filter_map(|(line, wanted)| {
        let found = read(line);
        (found != wanted.trim()).then(|| format!("{line}\n  wanted {wanted}\n  found   {found}"))
    });
    let wrong: Vec<String> = wrong.collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// Its cases' effects, then `->` and their expectation.
fn meaning(line: &str) -> String {
    let read = extract("cases.txt", line);
    let Some(last) = read.cases.last() else {
        return if read.skipped.is_empty() { "neither a case nor listed" } else { "skipped" }.to_owned();
    };
    let effects = read.cases.iter().map(|case| case.effects.to_string()).collect::<Vec<_>>().join(" | ");
    if last.expected.is_empty() { effects } else { format!("{effects} -> {}", last.expected) }
}

#[test]
fn english_is_read_as_people_write_it() {
    check(
        r#"
        price is null ==> price null
        `data.price` is missing ==> data.price missing
        When the price is null, the page shows a dash. ==> price null -> the page shows a dash
        If data.items is an empty array then show the empty state ==> data.items empty_array -> show the empty state
        The app shows a placeholder when `image` is a broken link ==> image image_unreachable -> The app shows a placeholder
        Verify that the app doesn't crash if unitPrice is not returned ==> unitPrice missing -> Verify that the app doesn't crash
        `items[*].name` is very long -> the row is cut off ==> items[*].name long_text -> the row is cut off
        `name` is 200 characters long ==> name long_text 200
        `$.items[?@.stock == 0].name` contains emoji ==> $.items[?@.stock == 0].name emoji
        title has special characters; expected: nothing is lost ==> title special_char -> nothing is lost
        Remove `user.avatar` from the response ==> user.avatar missing
        missing or null `price` shows a dash ==> price missing | price null -> shows a dash
        `price` is null, missing or empty: the label is empty ==> price null | price missing | price empty -> the label is empty
        `price` null/missing ==> price null | price missing
        `a` and `b` are null ==> a null, b null
        `a`, `b` or `c` is null ==> a null | b null | c null
        `a` is null and `b` is `{}` ==> a null, b empty_object
        `a` is null or `b` is missing ==> a null | b missing
        `a` is null. `b` is missing. ==> a null | b missing
        When `price` is null, `total` is 0 ==> price null -> `total` is 0
        `items` is [], an empty list is shown ==> items empty_array -> an empty list is shown
        `price` is null and the page shows a dash ==> price null -> the page shows a dash
        No price: `price` has the wrong type ==> price wrong_type
        On the product page, the product's `stock` (units left) is a huge number ==> stock huge_number
        Set `stock` to 0 ==> stock set 0
        `stock` = -1 ==> stock set -1
        `status` is "closed" or "open" ==> status set "closed" | status set "open"
        `label` is set to "null" ==> label set "null"
        `c` set to `TRUE` ==> c set "TRUE"
        `c` set to `NULL` ==> c set "NULL"
        the field "vip" is false ==> vip set false
        `code` returns 500 ==> code set 500
        `emoji` is `missing` ==> emoji missing
        null_count is empty ==> null_count empty
        GET /api/cart returns 500 ==> status 500
        The API responds with 404, 502 or 503 ==> status 404 | status 502 | status 503
        HTTP 401 -> back to sign-in ==> status 401 -> back to sign-in
        The server returns 500 Internal Server Error after 3 s ==> status 500, 3000 ms late
        /api/cart returns 200 with `total` null ==> total null
        The response is delayed by 1.5 seconds, a spinner is shown ==> 1500 ms late -> a spinner is shown
        The request times out ==> 30000 ms late, dropped
        The connection is dropped ==> dropped
        The API returns an empty body ==> body ""
        The API returns `{"error": 1}` ==> body "{"error": 1}"
        "#,
        meaning,
    );
}

#[test]
fn chinese_is_read_as_people_write_it() {
    check(
        r#"
        `price` 不存在，期望：不崩溃 ==> price missing -> 不崩溃
        `items` 为空数组 ==> items empty_array
        `items` 列表为空时，显示空状态 ==> items empty_array -> 显示空状态
        当 data.title 为空时页面不白屏 ==> data.title empty -> 页面不白屏
        字段: title 超长 ==> title long_text
        商品价格price为null显示占位符 ==> price null -> 显示占位符
        价格（price）字段缺失 ==> price missing
        `price`（价格）类型错误 ==> price wrong_type
        `name` 包含emoji ==> name emoji
        `name` 为特殊字符 ==> name special_char
        `cover` 图片不可达，预期展示兜底图 ==> cover image_unreachable -> 展示兜底图
        `detail` 返回空对象 ==> detail empty_object
        `a`、`b` 分别为空/缺失 ==> a empty | a missing | b empty | b missing
        `a`、`b` 同时为空 ==> a empty, b empty
        `a` 为空且 `b` 不返回 ==> a empty, b missing
        将 `stock` 设置为 0 ==> stock set 0
        删除 `price` 字段 ==> price missing
        `name` 超长（100个字） ==> name long_text 100
        `count` 为超大数字 ==> count huge_number
        接口返回500，提示稍后重试 ==> status 500 -> 提示稍后重试
        首页接口超时 ==> 30000 ms late, dropped
        接口延迟3秒 ==> 3000 ms late
        断网时显示重试按钮 ==> dropped -> 显示重试按钮
        "#,
        meaning,
    );
}

#[test]
fn a_line_that_would_take_a_guess_is_skipped() {
    check(
        r#"
        `price` is not null ==> skipped
        `price` != null ==> skipped
        `price` may be null ==> skipped
        `price` should be null ==> skipped
        `price` is almost empty ==> skipped
        `price` of the first item is null ==> skipped
        `price` is null for members ==> skipped
        `price` is null in two items, the page shows a dash ==> skipped
        `price` in `items` is null ==> skipped
        `items` has an empty element ==> skipped
        `price` and name are null ==> skipped
        `a` is null and `b` is null or `c` is null ==> skipped
        `name` is very long and contains emoji ==> skipped
        `status` is "missing" ==> skipped
        `stock` is more than 100 ==> skipped
        `id` is 123456789012345678901234567890 ==> skipped
        `price` is 1,500 ==> skipped
        `name` is 1,500 characters long ==> skipped
        `name` is 99999999 characters long ==> skipped
        `name` 超长（１００个字） ==> skipped
        product price is null ==> skipped
        price is null, label is empty ==> skipped
        The cart is empty ==> skipped
        The page shows an empty list ==> skipped
        Empty states ==> skipped
        Delete account ==> skipped
        Set quantity to 3 ==> skipped
        checkout returns 500 ==> skipped
        The API is slow ==> skipped
        The API returns an empty list ==> skipped
        GET /api/a and GET /api/b return 500 ==> skipped
        See https://wiki.example.com/cart for more ==> skipped
        ~~`price` is null~~ ==> skipped
        `price` 不为空 ==> skipped
        `price` 可为空 ==> skipped
        `name` 为空格 ==> skipped
        第一个商品的 `price` 为空 ==> skipped
        价格为空 ==> skipped
        页面显示 `price` 为空 ==> skipped
        "#,
        meaning,
    );
}

#[test]
fn criteria_come_only_from_an_expectation_that_they_cover_whole() {
    check(
        r#"
        shows "N/A" ==> text_present "N/A"
        the page should show "Sold out" and "Notify me", and does not crash ==> text_present "Sold out", text_present "Notify me"
        "Try again" is displayed but no "null" ==> text_present "Try again", text_absent "null"
        doesn't show "NaN" or "undefined" ==> text_absent "NaN", text_absent "undefined"
        I should see 'A' or 'B' ==> any_of [text_present "A", text_present "B"]
        shows "${price}, and more" ==> text_present "$${price}, and more"
        页面显示“暂无价格”，不崩溃 ==> text_present "暂无价格"
        不显示「null」 ==> text_absent "null"
        shows "A" and "B", and "C" is not shown ==> text_present "A", text_present "B", text_absent "C"
        does not show "A", "B" or "C" ==> text_absent "A", text_absent "B", text_absent "C"
        shows "A" and "B". "C" should not be shown ==> text_present "A", text_present "B", text_absent "C"
        I see "A" and "B"; "C" should not be shown ==> text_present "A", text_present "B", text_absent "C"
        does not show "0" but "N/A" ==>
        shows "A"; "B" and "C" are not shown ==>
        shows "A", "B" or "C" ==>
        does not crash ==>
        shows "N/A" in grey ==>
        shows "N/A" and keeps the layout ==>
        shows "N/A" or hides the price ==>
        显示“暂无”，布局正常 ==>
        "#,
        |expected| {
            let read = extract("cases.txt", &format!("`price` is null -> {expected}"));
            read.cases[0].criteria.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
        },
    );
}

#[test]
fn what_a_line_leaves_out_of_its_request_stays_out() {
    check(
        r#"
        `a` is null ==> * pending
        /api/cart: `a` is null ==> /api/cart pending
        `a` in https://Shop.test/api/cart is null ==> shop.test/api/cart pending
        post /api/items/{id}/reviews returns 500 ==> POST /api/items/*/reviews pending
        `GET https://shop.test:8443/v1/items/:id?page=2` returns 500. ==> GET shop.test:8443/v1/items/*?page=2
        接口 GET api.shop.cn/v2/home 的 `a` 为空 ==> GET api.shop.cn/v2/home
        "#,
        |line| match extract("cases.txt", line).cases.first() {
            Some(case) => format!("{}{}", case.request, if case.request.is_pending() { " pending" } else { "" }),
            None => "skipped".to_owned(),
        },
    );
}

#[test]
fn an_alias_is_a_field_without_backticks() {
    let options = Options { aliases: vec!["商品价格".into(), "unit price".into()], ..Options::default() };
    let read = from_bytes("cases.txt", "商品价格为空\nThe Unit price is missing".as_bytes(), &options).unwrap();
    let effects: Vec<String> = read.cases.iter().map(|case| case.effects.to_string()).collect();
    assert_eq!(effects, ["商品价格 empty", "Unit price missing"]);
}

#[test]
fn a_models_candidate_counts_only_if_the_file_bears_it_out() {
    let text = "API: /api/cart\nThe backend forgets data.total now and then; shows \"0\"\n`a` is null";
    let sound = json!({"line": 2, "quote": "forgets data.total", "request": "/api/cart", "expected": "shows \"0\"",
        "changes": [{"path": "data.total", "action": "missing"}]});
    let read = |candidate| {
        from_bytes("cases.txt", text.as_bytes(), &Options { candidates: vec![candidate], ..Options::default() })
            .unwrap()
    };
    let kept = read(sound.clone());
    assert_eq!((kept.cases.len(), kept.skipped.len()), (2, 0));
    assert!(kept.cases[0].source.by_model && kept.cases[0].criteria.is_empty());
    for (key, value, why) in [
        ("quote", json!("omits the total"), "not on that line"),
        ("line", json!(3), "was not skipped"),
        ("request", json!("GET /api/cart"), "does not name the request"),
        ("changes", json!([{"path": "data.sum", "action": "missing"}]), "does not name the field"),
        ("changes", json!([{"path": "data.total", "action": "set", "value": 99}]), "does not give this value"),
        ("expected", json!("looks fine"), "own words"),
        ("patches", json!([]), "unknown field"),
    ] {
        let mut candidate = sound.clone();
        candidate[key] = value;
        let refused = read(candidate);
        assert_eq!(refused.cases.len(), 1, "{key}");
        assert!(refused.skipped.iter().any(|skipped| skipped.reason.contains(why)), "{:?}", refused.skipped);
    }
}
