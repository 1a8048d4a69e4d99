//! Where a model's key goes, and where it does not.

use std::fs;

use super::{DARK, PHONE, command, dark_mode};
use crate::harness::{Lab, Line, Model, Provider, Running};

const KEY: &str = "sk-test-0123456789abcdef";

#[test]
fn a_key_goes_to_its_server_and_nowhere_else_even_if_that_quotes_it() {
    let (lab, elsewhere) = (Lab::new(), Model::serve(Provider::Anthropic, dark_mode()));
    let moved = Line::Status(307, format!("location: {}/v1/messages", elsewhere.url()), String::new());
    for line in [Line::Status(401, "x: y".into(), format!("{KEY} is wrong")), moved] {
        let model = Model::serve(Provider::Anthropic, [line]);
        let finished = Running::start(command(&lab, &model, &DARK).env("ANTHROPIC_API_KEY", KEY)).finish().exits(5);
        assert!(model.heard(&format!("x-api-key: {KEY}")) && !finished.mentions(KEY));
    }
    assert!(elsewhere.requests().is_empty());
    let mut places = lab.files("");
    #[cfg(target_os = "linux")]
    places.insert("the daemon".into(), fs::read(format!("/proc/{}/environ", lab.daemon().unwrap())).unwrap());
    places.retain(|_, content| String::from_utf8_lossy(content).contains(KEY));
    assert_eq!(Vec::from_iter(places.keys()), [""; 0]);
}

#[test]
fn a_dotenv_works_as_windows_saves_it_and_cannot_take_over_from_the_environment() {
    let (lab, model) = (Lab::new(), Model::serve(Provider::OpenAi, [super::proposing("On")]));
    let ask = |lines: &str, variable: &str| {
        let saved = format!("\u{feff}OPENAI_BASE_URL={}\n{lines}\n", model.url()).replace('\n', "\r\n");
        fs::write(lab.path(".env"), Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes))).unwrap();
        let mut command = lab.command(&["plan", "Anything", "--app", "dev.tapproof.demo", "--dry-run"]);
        Running::start(command.env(variable, KEY)).finish()
    };
    ask("", "OPENAI_API_KEY").exits(2).says(".env cannot choose the server");
    assert!(!ask("OPENAI_API_KEY=sk-from-\nthe-file", "OTHER").exits(2).says("line 3 is not").mentions("the-file"));
    assert!(model.requests().is_empty());
    ask("OPENAI_MODEL=${OTHER}\nexport OPENAI_API_KEY=\"sk-from-the-file\"", "OTHER").exits(0).says("(from .env)");
    assert!(!model.heard(KEY) && model.heard("authorization: Bearer sk-from-the-file"));
}

#[test]
fn a_model_types_a_secret_only_into_the_field_that_it_was_offered_for() {
    let lab = Lab::new();
    let run = |offer: &str, field: Option<&str>| {
        let typing = Line::act("type", field, Some("${secret.USER}"));
        let model = Model::serve(Provider::OpenAi, [Line::tap("#home.login"), Line::tap("#login.user"), typing]);
        let mut command = command(&lab, &model, &["--secret", offer, "--assert-text", "Welcome", "--max-steps", "3"]);
        let before = lab.acts(PHONE).len();
        let finished = Running::start(command.env("TAPPROOF_SECRET_USER", "quokka")).finish();
        (finished, lab.acts(PHONE)[before..].iter().any(|act| act.starts_with("input_text")))
    };
    for (offer, field) in
        [("USER", Some("#login.user")), ("USER", None), ("USER={id: login.user}", Some("#login.password"))]
    {
        let (finished, was_typed) = run(offer, field);
        assert!(finished.mentions("may be typed only into") && !was_typed, "{finished}");
    }
    assert!(run("USER={id: login.user}", None).1);
}
