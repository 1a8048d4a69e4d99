//! A text as a template with `${...}` in it, as an expression and as a script. The sandbox has no files or network.

#![no_main]

use std::{
    sync::{LazyLock, Mutex},
    time::Duration,
};

use tapproof_plan::{
    script::{Code, Sandbox, Variables, lexer},
    template::{self, Piece},
};

/// One runs code and the other only checks it. They last from input to input, as from step to step of a task, since
/// starting one takes far longer than running an input.
static SANDBOXES: LazyLock<Mutex<[Sandbox; 2]>> =
    LazyLock::new(|| Mutex::new([Sandbox::new("", true), Sandbox::new("", false)]));

libfuzzer_sys::fuzz_target!(|text: &str| {
    lexer::references(text);
    if let Ok(pieces) = template::pieces(text) {
        let fill = |template: String| template::fill(&template, |name| Some(format!("<{name}>")));
        assert_eq!(fill(template::join(&pieces)), fill(text.to_owned()));
    }
    let escaped = template::join(&[Piece::Text(text)]);
    assert_eq!(template::fill(&escaped, |_| None).as_deref(), Ok(text));

    let [sandbox, checker] = &mut *SANDBOXES.lock().unwrap();
    let variables = Variables::from([("row".to_owned(), serde_json::json!({"name": "Ada", "books": [4]}).into())]);
    let mut evaluate = |code| sandbox.run(Code::Expression(code), &variables, 0, Duration::from_millis(200));
    // A script's loops are marked before it runs and an expression's are not, so this shows marks that break the code.
    let is_script = evaluate(format!("typeof function () {{{text}\n}}")).is_ok();
    let _ = evaluate(text.to_owned());
    if is_script && let Err(fault) = checker.check(&Code::Script(text.to_owned())) {
        assert!(!fault.message.starts_with("SyntaxError"), "{fault:?}");
    }
});
