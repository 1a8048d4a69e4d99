//! Where a key goes. Nothing here makes a request.

use serde_json::json;

use super::*;
use crate::wire::{Dialect, Question};

fn settings(url: &str) -> PlannerSettings {
    let settings = json!({
        "provider": "", "model": "", "url": url, "max_steps": 1, "max_tokens": 1, "max_duration": "1s", "max_mistakes": 1,
        "reply_tokens": 1, "screen_bytes": 1, "request_timeout": "1s", "attempts": 1, "max_backoff": "1s",
    });
    serde_json::from_value(settings).unwrap()
}

fn owned(pairs: &[(&str, &str)]) -> Variables {
    pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}

fn resolve(url: &str, environment: &[(&str, &str)], file: &[(&str, &str)]) -> Result<Endpoint, Error> {
    Endpoint::resolve(&settings(url), &owned(environment), &owned(file))
}

fn key(url: &str, environment: &[(&str, &str)], file: &[(&str, &str)]) -> Option<String> {
    resolve(url, environment, file).unwrap().key
}

const MINE: (&str, &str) = ("ANTHROPIC_API_KEY", "mine");
const LOCAL: (&str, &str) = ("ANTHROPIC_BASE_URL", "http://127.0.0.1:9");

#[test]
fn a_file_never_decides_where_the_key_of_the_environment_goes() {
    assert_eq!(key("http://127.0.0.1:9", &[MINE], &[("LLM_PROVIDER", "anthropic")]), None);
    assert_eq!(key("", &[MINE, LOCAL], &[("ANTHROPIC_API_KEY", "its")]).as_deref(), Some("mine"));
}

#[test]
fn a_key_is_tidied_and_never_crosses_a_network_in_the_clear() {
    assert_eq!(key("", &[("ANTHROPIC_API_KEY", "\"sk-a\r\n bc\"\n"), LOCAL], &[]).as_deref(), Some("sk-abc"));
    assert_eq!(key("http://models.invalid", &[("OPENAI_API_KEY", "mine")], &[]), None);
    let refusal = resolve("", &[("ANTHROPIC_API_KEY", "sk-abc…"), LOCAL], &[]).err().unwrap();
    assert!(refusal.message.contains("ANTHROPIC_API_KEY") && !refusal.message.contains("sk-abc"));
}

#[test]
fn a_url_may_be_given_at_any_length() {
    for base in ["", "/", "/v1", "/v1/", "/v1/chat/completions"] {
        assert_eq!(resolve(&format!("http://[::1]:9{base}"), &[], &[]).unwrap().url.path(), "/v1/chat/completions");
    }
    for base in ["", "/v1", "/v1/messages"] {
        let url = Provider::Anthropic.requests_url(&format!("http://localhost:9{base}")).unwrap();
        assert_eq!(url.path(), "/v1/messages");
    }
    for bad in ["localhost:9", "127.0.0.1:9", "http://me:word@127.0.0.1:9"] {
        assert_eq!(resolve(bad, &[], &[]).err().unwrap().code, Code::InvalidRequest);
    }
}

#[test]
fn what_is_missing_is_named() {
    assert_eq!(resolve("", &[], &[("ANTHROPIC_API_KEY", "")]).err().unwrap().message, "no language model is set up");
    assert_eq!(resolve("", &[("LLM_PROVIDER", "OpenAI")], &[]).err().unwrap().message, "OPENAI_API_KEY is not set");
}

#[test]
fn a_key_that_was_copied_from_a_header_loses_its_scheme() {
    for pasted in ["Bearer sk-abc", "\"bearer  sk-abc\""] {
        assert_eq!(key("http://127.0.0.1:9", &[], &[("OPENAI_API_KEY", pasted)]).as_deref(), Some("sk-abc"));
    }
}

#[test]
fn a_file_names_no_other_machine_and_replaces_nothing_that_the_environment_set_up() {
    let refusal = |environment: &[_], file: &[_]| resolve("", environment, file).err().unwrap().message;
    let (its, elsewhere) = (("ANTHROPIC_API_KEY", "its"), ("ANTHROPIC_BASE_URL", "https://models.invalid"));
    assert!(refusal(&[], &[its, elsewhere]).contains("another machine"));
    assert!(refusal(&[MINE], &[its, LOCAL]).contains("the environment has ANTHROPIC_API_KEY"));
    let other = [("LLM_PROVIDER", "openai"), ("OPENAI_API_KEY", "its")];
    assert!(refusal(&[MINE], &other).contains("another provider"));

    assert_eq!(key("", &[], &[its, LOCAL]).as_deref(), Some("its"));
    assert_eq!(key("", &[elsewhere], &[its]).as_deref(), Some("its"));
    assert_eq!(key("", &[MINE], &[("ANTHROPIC_BASE_URL", "https://api.anthropic.com")]).as_deref(), Some("mine"));
    assert_eq!(key("", &[MINE, ("OPENAI_API_KEY", "also mine")], &other).as_deref(), Some("alsomine"));
}

#[test]
fn each_server_is_first_asked_in_the_words_that_it_takes_today() {
    let question = Question {
        instructions: String::new(),
        situation: String::new(),
        schema: json!({"type": "object"}),
        picture: None,
    };
    let request = |url: &str, key| {
        let endpoint = resolve(url, &[key], &[]).unwrap();
        Dialect::new(&endpoint, 9).request(&endpoint, &question)
    };
    let anthropic = request("", MINE);
    assert_eq!(anthropic["output_config"], json!({"format": {"type": "json_schema", "schema": {"type": "object"}}}));
    assert!(anthropic["tool_choice"].is_null() && anthropic["max_tokens"] == 9, "{anthropic}");
    let openai = request("", ("OPENAI_API_KEY", "mine"));
    assert!(openai["max_tokens"].is_null() && openai["max_completion_tokens"] == 9, "{openai}");
    assert_eq!(request("http://127.0.0.1:9", ("OPENAI_API_KEY", "mine"))["max_tokens"], 9);
}
