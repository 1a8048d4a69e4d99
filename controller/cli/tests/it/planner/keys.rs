//! Where a model's key goes, and where it does not.

use std::fs;

use super::{DARK, command, dark_mode};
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
fn a_dotenv_works_as_windows_saves_it_and_cannot_have_the_key_of_the_environment() {
    let (lab, model) = (Lab::new(), Model::serve(Provider::OpenAi, [super::proposing("On")]));
    let ask = |dotenv: String| {
        let saved = format!("\u{feff}{dotenv}").replace('\n', "\r\n");
        fs::write(lab.path(".env"), Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes))).unwrap();
        let mut command = lab.command(&["plan", "Anything", "--app", "dev.tapproof.demo", "--dry-run"]);
        Running::start(command.env("OPENAI_API_KEY", KEY)).finish().exits(0).says("(from .env)");
    };
    ask(format!("OPENAI_BASE_URL={}\nOPENAI_MODEL=${{OPENAI_API_KEY}}\n", model.url()));
    ask(format!("OPENAI_BASE_URL={}\nOPENAI_API_KEY=\"${{OPENAI_API_KEY}}\"\n", model.url()));
    ask(format!("OPENAI_BASE_URL={}\nOPENAI_API_KEY=sk-from-\nthe-file\n", model.url()));
    assert!(!model.heard(KEY) && model.heard("authorization: Bearer sk-from-the-file"));
}
