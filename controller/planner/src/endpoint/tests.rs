//! Where a key goes. Nothing here makes a request.

use serde_json::json;

use super::*;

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
    assert_eq!(key("", &[MINE], &[LOCAL]), None);
    assert_eq!(key("", &[MINE], &[LOCAL, ("ANTHROPIC_API_KEY", "its")]).as_deref(), Some("its"));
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
fn another_programs_lines_count_only_when_there_is_no_model_without_them() {
    let find = |environment: &[(&str, &str)], file: &str| {
        let found = Endpoint::find(&settings(""), &owned(environment), file).unwrap();
        format!("{} to {}", found.key.unwrap(), found.url.host_str().unwrap())
    };
    for other in ["openai_base_url=http://127.0.0.1:9", "llm_provider=ollama", "anthropic_api_key=theirs"] {
        assert_eq!(find(&[], &format!("OPENAI_API_KEY=mine\n{other}")), "mine to api.openai.com", "{other}");
        assert_eq!(find(&[("OPENAI_API_KEY", "mine")], other), "mine to api.openai.com", "{other}");
    }
    for file in ["openai_api_key=mine", "LLM_PROVIDER=openai\nset OPENAI_API_KEY=mine"] {
        assert_eq!(find(&[], file), "mine to api.openai.com", "{file}");
    }
}
