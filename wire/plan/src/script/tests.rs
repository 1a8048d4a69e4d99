use serde_json::json;

use super::*;

fn run_in(sandbox: &mut Sandbox, code: Code) -> Result<Value, ScriptFault> {
    let variables = [("row".to_owned(), Arc::new(json!({"name": "Ada"})))].into();
    sandbox.run(code, &variables, NOW_MS, TIME_LIMIT)
}

fn value(expression: &str) -> Result<Value, String> {
    run_in(&mut Sandbox::new("a", false), Code::Expression(expression.to_owned())).map_err(|fault| fault.message)
}

#[test]
fn code_has_nothing_of_the_machine() {
    for name in ["require", "process", "std", "os", "fetch", "print", "performance", "setTimeout", "WeakRef"] {
        assert_eq!(value(&format!("typeof {name}")), Ok(json!("undefined")), "{name}");
    }
    assert!(run_in(&mut Sandbox::new("a", false), Code::Script("import('os')".to_owned())).is_err());
}

#[test]
fn time_and_chance_depend_on_the_task_alone() {
    let drawn = |seed| {
        let code = "[Math.random(), unique(), fake.email(), fake.address(), Date.now()]";
        run_in(&mut Sandbox::new(seed, false), Code::Expression(code.to_owned())).unwrap()
    };
    assert_eq!(drawn("a"), drawn("a"));
    assert!((0..3).all(|at| drawn("a")[at] != drawn("b")[at]) && drawn("a")[4] == NOW_MS);
    assert_eq!(value("unique() != unique()"), Ok(json!(true)));
    let dates =
        "[new Date().getHours(), +new Date(1970, 0, 1), +new Date('1970-01-01T00:00'), Date.parse('1 Jan 1970')]";
    assert_eq!(value(dates), Ok(json!([1, 0, 0, 0])));
}

#[test]
fn a_value_that_hides_a_mistake_is_an_error() {
    for (expression, says) in [("row.nmae", "undefined"), ("row.name * 2", "NaN"), ("unique", "a function")] {
        assert!(value(expression).unwrap_err().contains(says), "{expression}");
    }
    assert!(value("row = 1").unwrap_err().contains("`set`"));
}

#[test]
fn output_lasts_from_one_script_to_the_next_and_a_change_to_a_variable_does_not() {
    let mut sandbox = Sandbox::new("a", false);
    let mut script = |code: &str| run_in(&mut sandbox, Code::Script(code.to_owned()));
    script("const n = 1; output.n = n; row.name = 'Bob'; console.log('n is', {n})").unwrap();
    assert_eq!(script("const n = 2; output.n += n; output.name = row.name"), Ok(json!({"n": 3, "name": "Ada"})));
    assert_eq!(script("\n\nrow.a.b").unwrap_err().line, Some(3));
    assert!(script("(async () => { throw new Error('late') })()").unwrap_err().message.contains("late"));
    assert!(script("const f = () => f(); f()").is_err());
    assert_eq!(sandbox.take_log(), [r#"n is {"n":1}"#]);
}

#[test]
fn a_built_in_that_cannot_be_interrupted_is_given_no_endless_work() {
    assert!(value("Array.prototype.reverse.call({length: 2 ** 52})").unwrap_err().contains("at most"));
    assert_eq!(value("[3, 1, 2].sort().reverse().join('')"), Ok(json!("321")));
}

#[test]
fn an_endless_loop_is_named_by_its_own_line() {
    let first = "let n = 0, s = 'while (';\nfor (let i = 0; i < 3; i++) n += Math.abs(i);\ndo n--; while (n > 0);\n";
    let mut sandbox = Sandbox::new("a", false);
    let all_end = format!("{first}for (const x of [{{ for: 1 }}]) n += x.for;\nfor (;;) break;\noutput.all = [n, s]");
    assert_eq!(run_in(&mut sandbox, Code::Script(all_end)), Ok(json!({"all": [1, "while ("]})));
    for endless in
        ["while (true) {}", "for (;;) {}", "for (let i = 0; i >= 0; i++) n++", "/^(a+)+$/.test('a'.repeat(64) + 1)"]
    {
        let code = Code::Script(format!("{first}\n{endless}\nwhile (n) n--"));
        let fault = sandbox.run(code, &Variables::new(), 0, Duration::from_millis(500)).unwrap_err();
        assert_eq!((fault.line, fault.hit_limit), (Some(5), true), "{endless}");
    }
}

const NOW_MS: i64 = 3_600_000;
