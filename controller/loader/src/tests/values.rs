//! Variables, secrets, captured values and includes.

use tapproof_plan::{secret::Secrets, template};

use super::*;

/// What each step would type, with every late name filled in as `<name>`.
fn typed(plan: &Plan) -> Vec<Value> {
    let filled = template::fill(&plan.steps, |name| Some(format!("<{name}>"))).unwrap();
    filled.iter().map(|step| json!(step)["text"].clone()).filter(|text| !text.is_null()).collect()
}

#[test]
fn a_variables_value_stays_text() {
    let vars = [("a", "${secret.X}"), ("dollar", "$"), ("brace", "{b}")];
    let options = Options { vars: vars.map(|(name, value)| (name.into(), value.into())).into(), ..Options::default() };
    let text = "vars: {a: unused, b: '${a}'}\nsteps:\n- input_text: ${a} ${b} $${b} ${dollar}${brace}\n\
                - input_text: ${dollar}${totp.T}";
    let plan = read_with(text, &options, &[]).unwrap();
    assert_eq!(typed(&plan), ["${secret.X} ${a} ${b} ${b}", "$<totp.T>"]);
    assert_eq!(Secrets::needed_by(&plan), ["T"]);
}

#[test]
fn variables_fill_numbers_and_match_only_themselves_in_a_regex() {
    let plan = plan("vars: {n: 2, price: $1.50}\nsteps:\n- tap: {matches: '^${price}', times: '${n}'}");
    assert_eq!(json!(plan.steps[0]), json!({"type": "tap", "target": {"matches": r"^\$1\.50"}, "times": 2}));
}

#[test]
fn secrets_stand_only_in_typed_text_and_criteria() {
    assert_eq!(criterion("element_present: ${secret.A}")["selector"]["text"], "${secret.A}");
    let only = "allowed only in typed text";
    assert_steps_refused(&[
        ("tap: ${secret.A}", only),
        ("open_url: http://a/${secret.A}", only),
        ("input_text: {text: a, target: '${secret.A}'}", only),
        ("launch_app: {args: ['${secret.A}']}", only),
        ("launch_app: {env: {A: '${secret.A}'}}", only),
        ("expect: {app_foreground: '${secret.A}'}", only),
        ("expect: {text_present: '${totp.A}'}", only),
        ("input_text: ${secret.}", "does not name a secret"),
        ("input_text: ${a", "never closed"),
    ]);
    assert!(refusal("vars: {a: '${secret.A}'}\nsteps: launch_app").cause.contains("cannot hold a secret"));
}

#[test]
fn a_captured_name_holds_from_its_step_on() {
    let capture = "- capture: {id: code, as: code}\n";
    assert_eq!(typed(&plan(&format!("steps:\n{capture}- input_text: ${{code}}"))), ["<code>"]);
    for (text, cause) in [
        (format!("steps:\n- input_text: ${{code}}\n{capture}"), "has no value"),
        (format!("steps:\n{capture}dismiss: ${{code}}"), "has no value"),
        (format!("steps:\n{capture}- wait: ${{code}}"), "too late"),
        (format!("steps:\n{capture}vars: {{code: 1}}"), "already a variable"),
    ] {
        assert!(refusal(&text).cause.contains(cause), "{}", refusal(&text));
    }
}

#[test]
fn an_include_sees_passed_values_then_its_includers_then_its_own() {
    let files = [
        ("parts/login.yaml", "vars: {a: own, b: own, c: own, d: own}\nsteps: [include: type.yaml]"),
        ("parts/type.yaml", "- input_text: ${a} ${b} ${c} ${d}"),
    ];
    let text = "vars: {a: outer, b: outer}\nsteps:\n- capture: {id: x, as: d}\n\
                - include: {file: parts/login.yaml, vars: {a: '${b}:${secret.A}'}}\n- input_text: ${a}";
    let plan = read_with(text, &Options::default(), &files).unwrap();
    assert_eq!(typed(&plan), ["outer:<secret.A> outer own <d>", "outer"]);
}

#[test]
fn trouble_in_an_include_names_its_file_and_line() {
    let text = "steps:\n- include: {file: a, vars: {word: '${secret.A}'}}";
    for (included, cause) in [
        ("\n- tap: ${word}", "allowed only in typed text"),
        ("\n- tap: ${other}", "has no value"),
        ("\n- include: b", "no such file"),
        ("\n- include: a", "cycle: a -> a"),
        ("steps: []\nredact: Card", "no effect"),
    ] {
        let error = read_with(text, &Options::default(), &[("a", included)]).unwrap_err();
        assert!(error.cause.contains(cause), "{error}");
        assert_eq!((error.file.as_deref(), error.line), (Some("a"), Some(2)));
        assert_eq!(error.included_from, ["plan.yaml:2:19"]);
    }
}

#[test]
fn includes_nest_only_to_the_limit() {
    let files = [("a", "- include: b"), ("b", "- screenshot")];
    let depth = |include_depth| Options { limits: Limits { include_depth, ..Limits::default() }, ..Options::default() };
    assert_eq!(read_with("steps: [include: a, include: a]", &depth(2), &files).unwrap().steps.len(), 2);
    assert!(read_with("steps: [include: a]", &depth(1), &files).unwrap_err().cause.contains("limit of 1"));
}

#[test]
fn in_json_a_scalar_has_the_type_that_it_was_written_with() {
    let written = "intercept: {url: /a, method: get, changes: [{path: a, action: null}, {path: b, value: ~}, \
                   {path: c, value: [1, '1', 007, -2.5, true, 'true', yes]}]}";
    let changes = json!([
        {"path": "a", "action": "null"},
        {"path": "b", "action": "set", "value": null},
        {"path": "c", "action": "set", "value": [1, "1", "007", -2.5, true, "true", "yes"]},
    ]);
    assert_eq!(step(written), json!({"type": "intercept", "url": "/a", "method": "GET", "changes": changes}));
}

#[test]
fn an_intercept_that_could_not_do_what_it_says_is_refused() {
    for (fields, cause) in [
        ("url: /a", "needs `changes`"),
        ("url: /a, drop: true, status: 500", "no response to change"),
        ("url: 'ftp://a/', drop: true", "the URL cannot be used"),
        ("url: '/${secret.A}', drop: true", "only in typed text"),
        ("url: /a, changes: {path: 'a[', action: empty}", "never closed"),
        ("url: /a, changes: {path: '$.a b', action: empty}", "the path cannot be used"),
        ("url: /a, changes: {path: a, action: set}", "needs a `value`"),
        ("url: /a, changes: {path: a, action: empty, value: 1}", "takes no `value`"),
        ("url: /a, changes: {path: a, action: long_text, value: 0}", "a length"),
        ("url: /a, changes: {path: a, value: 123456789012345678901}", "too many digits"),
    ] {
        let error = refusal(&format!("steps:\n  - intercept: {{{fields}}}")).to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_value_that_breaks_a_selectors_regex_is_an_error_and_a_body_holds_no_selector() {
    let fill = |item: Value, value: &str| template::fill(&item, |_| Some(value.to_owned())).and_then(template::usable);
    let criteria = json!([{"selector": {"within": {"matches": "[${first}-m]"}}}]);
    assert!(fill(criteria.clone(), "a").is_ok());
    assert!(fill(criteria, "z").unwrap_err().to_string().contains("the regex cannot be used"));
    assert_eq!(fill(json!({"body": {"matches": "(${first}"}}), "1.5").unwrap()["body"]["matches"], "(1.5");
}
