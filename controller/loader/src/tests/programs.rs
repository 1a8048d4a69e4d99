//! Mistakes in a program are found as it is read, and a table reads the same however it was saved.

use super::*;

fn goals_of(csv: &str) -> Result<Vec<String>, String> {
    let text = "goal: Log in\ndata: users.csv\nsteps: [tap: '${name}/${first_city}']";
    let plans = load_all("plan.yaml", text.as_bytes(), &Options::default(), &Folder(&[("users.csv", csv)]));
    let plans = plans.map_err(|error| error.cause.clone())?;
    Ok(plans.iter().map(|plan| format!("{}: {}", plan.goal, plan.steps[0])).collect())
}

#[test]
fn a_table_gives_the_same_tasks_however_it_was_saved() {
    let clean = goals_of("name,first_city\nAda,\"Bath, UK\"\n007,Köln\n").unwrap();
    assert_eq!(clean, [r#"Log in [Ada]: tap "Ada/Bath, UK""#, r#"Log in [007]: tap "007/Köln""#]);
    for saved in [
        "\u{feff}name,first_city\r\nAda,\"Bath, UK\"\r\n007,Köln",
        "name;first_city\nAda;Bath, UK\n007;Köln\n;\n\n",
        "sep=;\r\nname;first_city\r\nAda;Bath, UK\r\n007;Köln\r\n",
        "\n\"Name\"\t\"First City\"\t\rAda\tBath, UK\t\r007\tKöln\t\r",
        "name | first_city\nAda | Bath, UK\n007 | Köln\n",
        "| name | first_city |\n|---|:--|\n| Ada | Bath, UK |\n| 007 | Köln |\n",
        "name;first_city\nAda;Bath, UK\nname;first_city\n007;Köln\n",
    ] {
        assert_eq!(goals_of(saved).as_ref(), Ok(&clean), "{saved:?}");
    }
}

#[test]
fn a_table_that_could_be_misread_is_refused_by_its_line() {
    for (saved, cause) in [
        ("name,first_city\nAda,Bath, UK\n", "users.csv:2: \" UK\" is in no named column"),
        ("name,first_city\nAda,Bath\nBob\n", "users.csv:3: the row has no cell for `first_city`"),
        ("name,first_city\n\n\nBob\n", "users.csv:4: the row has no cell"),
        ("name,first_city\nAda,\"Bath\nBob,Oslo\n", "users.csv:2: a quote in this row is never closed"),
        ("name, first_city\nAda, \"Bath\"\n", "users.csv:2: a quote counts only straight after the separator"),
        ("Our users,\nname,first_city\nAda,Bath\n", "no title above it"),
        ("# Exported: today\nname,first_city\nAda,Bath\n", "no title above it"),
        ("name,name\nAda,Bob\n", "users.csv:1: two columns"),
        ("name,first_city\n", "no rows"),
        ("PK\u{3}\u{4}", "a workbook"),
    ] {
        let refused = goals_of(saved).unwrap_err();
        assert!(refused.contains(cause), "{refused}");
    }
}

#[test]
fn a_cell_is_text_whatever_it_spells() {
    let tasks = goals_of("name,first_city\nAda,${1 + 1}\n").unwrap();
    assert!(tasks[0].contains("$${1 + 1}"), "{tasks:?}");
    assert!(goals_of("name,first_city\nAda,${secret.KEY}\n").unwrap_err().contains("cannot hold a secret"));
}

#[test]
fn a_mistake_in_a_program_is_refused_by_its_line() {
    assert_steps_refused(&[
        ("tap: '${cuont + 1}'", "`${cuont}` has no value"),
        ("assert: 1 +", "is not an expression"),
        ("assert: secret.KEY == 'a'", "code cannot use a secret"),
        ("script: {code: 'let = ='}", "in line 1 of the script"),
        ("script: missing.js", "cannot read the script"),
        ("if: {when: 1 < 2}", "needs steps"),
        ("if: {when: [text_present: A], then: [tpa: A]}", "tpa"),
        ("repeat: {steps: [tap: A]}", "needs `times`, `while` or `each`"),
        ("repeat: {each: [{a: 1}], steps: [tap: '${item.b}']}", "`item` has no `b`"),
        ("http: ftp://a.example/", "http"),
    ]);
}

#[test]
fn what_a_model_wrote_has_no_code() {
    let options = Options { refuses_code: true, ..Options::default() };
    for step in ["tap: '${1 + 1}'", "script: {code: '1'}", "http: https://a.example/", "set: {a: 1}"] {
        let text = format!("steps:\n  - {step}");
        assert!(read_with(&text, &options, &[]).is_err() && read_with(&text, &Options::default(), &[]).is_ok());
    }
}

#[test]
fn whoever_approves_is_shown_each_branch_value_script_and_body() {
    let plan = plan(
        "setup: [set: {label: Delete account, password: hunter2}, script: {code: output.a = 1}]\n\
         steps: [if: {when: 1 < 2, then: [tap: '${label}'], else: [http: {url: 'http://a.example/', body: {all: true}}]}]",
    );
    let lines = Vec::from_iter(plan.listing().iter().map(|line| format!("{} {}", line.path, line.text)));
    let wanted = [
        r#"setup 1 set label, password: {"label":"Delete account","password":"⟦password⟧"}"#,
        r#"setup 2 script: "output.a = 1""#,
        "1 if 1 < 2",
        r#"1.1 tap "${label}""#,
        r#"1.2 else: http POST http://a.example/: {"all":true}"#,
    ];
    assert_eq!(lines, wanted);
}

#[test]
fn nodes_are_given_an_answers_tokens_only_if_a_device_may_use_them() {
    let reaches = |steps: &str| {
        let text = format!("setup: [http: {{url: 'http://a.example/', as: login}}, set: {{a: 1}}]\nsteps: [{steps}]");
        tapproof_plan::secret::credentials::reach_devices(&plan(&text))
    };
    assert!(!reaches("assert: login.ok, http: 'http://a.example/${login.json.token}', tap: 'login ${a}'"));
    assert!(reaches("tap: '${login.json.token}'"));
    assert!(reaches("repeat: {times: 2, steps: [tap: '${a}', set: {a: '${login.body}'}]}"));
    assert!(reaches("script: {code: 'output.key = login.body'}, tap: '${output.key}'"));
}
