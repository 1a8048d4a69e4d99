//! The bodies of Anthropic's Messages and of OpenAI's chat completions, as functions of JSON.

use serde_json::{Value, json};

use crate::endpoint::{Endpoint, Provider};

/// Each question stands alone, so a run's cost grows with its steps and not with their square.
pub(crate) struct Question {
    pub instructions: String,
    pub situation: String,
    /// Of the reply. Every property is required and no other allowed, as OpenAI's strict mode wants.
    pub schema: Value,
}

/// What this server has turned out to take. Models of one provider differ, and only a refusal tells.
pub(crate) struct Dialect {
    /// A forced tool call, or a JSON schema.
    constrains: bool,
    /// Hosted models refuse a temperature; small local ones wander without.
    has_temperature: bool,
    limit_key: &'static str,
}

pub(crate) struct Reply {
    /// The object that the model gave, or what is wrong with what it gave instead.
    pub answer: Result<Value, String>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
}

impl Dialect {
    pub(crate) fn of(endpoint: &Endpoint) -> Self {
        Self { constrains: true, has_temperature: endpoint.is_local(), limit_key: "max_tokens" }
    }

    /// Gives up whatever a server's refusal names, and says whether there was such a thing.
    pub(crate) fn concede(&mut self, refusal: &str) -> bool {
        let names = |words: &[&str]| words.iter().any(|word| refusal.contains(word));
        if self.limit_key == "max_tokens" && names(&["max_completion_tokens"]) {
            self.limit_key = "max_completion_tokens";
        } else if self.has_temperature && names(&["temperature"]) {
            self.has_temperature = false;
        } else if self.constrains && names(&["tool_choice", "response_format", "json_schema", "grammar"]) {
            self.constrains = false;
        } else {
            return false;
        }
        true
    }

    pub(crate) fn request(&self, endpoint: &Endpoint, question: &Question, reply_tokens: u64) -> Value {
        let Question { instructions, situation, schema } = question;
        let asked = json!({"role": "user", "content": situation});
        let mut body = match endpoint.provider {
            Provider::Anthropic => json!({
                "system": instructions,
                "messages": [asked],
                "tools": [{"name": TOOL, "description": "Give your answer.", "input_schema": schema}],
                "tool_choice": if self.constrains { json!({"type": "tool", "name": TOOL}) } else { json!({"type": "auto"}) },
            }),
            Provider::OpenAi => json!({"messages": [{"role": "system", "content": instructions}, asked]}),
        };
        if endpoint.provider == Provider::OpenAi && self.constrains {
            body["response_format"] =
                json!({"type": "json_schema", "json_schema": {"name": TOOL, "strict": true, "schema": schema}});
        }
        if !endpoint.model.is_empty() {
            body["model"] = json!(endpoint.model);
        }
        if self.has_temperature {
            body["temperature"] = json!(0);
        }
        body[self.limit_key] = json!(reply_tokens);
        body
    }
}

/// Nothing, for a body that is not this provider's at all.
pub(crate) fn reply(provider: Provider, body: &Value) -> Option<Reply> {
    let tokens = |key: &str| body["usage"][key].as_u64();
    let (answer, ending, input_tokens, output_tokens) = match provider {
        Provider::Anthropic => {
            let blocks = body["content"].as_array()?;
            let call = blocks.iter().find(|block| block["type"] == "tool_use").map(|block| block["input"].clone());
            let text = || object_in(&blocks.iter().filter_map(|block| block["text"].as_str()).collect::<String>());
            (
                call.filter(Value::is_object).or_else(text),
                &body["stop_reason"],
                tokens("input_tokens"),
                tokens("output_tokens"),
            )
        }
        Provider::OpenAi => {
            let choice = body["choices"].get(0)?;
            let answer = choice["message"]["content"].as_str().and_then(object_in);
            (answer, &choice["finish_reason"], tokens("prompt_tokens"), tokens("completion_tokens"))
        }
    };
    let answer = match ending.as_str() {
        // Half a tool call can be well-formed, and mean something else than the whole.
        Some("max_tokens" | "length") => Err("the reply was cut off at `planner.reply_tokens`".to_owned()),
        Some("refusal" | "content_filter") => Err("the model declined to answer".to_owned()),
        _ => answer.ok_or_else(|| "the reply is not one JSON object".to_owned()),
    };
    Some(Reply { answer, input_tokens, output_tokens })
}

/// The message in an error's body, wherever this server puts it.
pub(crate) fn complaint(body: &str) -> String {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let places = [&json["error"]["message"], &json["error"], &json["message"], &json["detail"]];
    places.into_iter().find_map(Value::as_str).unwrap_or(body).trim().to_owned()
}

/// A model that is not constrained wraps its object in a code fence, a sentence or its thinking.
fn object_in(text: &str) -> Option<Value> {
    let said = text.rsplit("</think>").next().unwrap_or(text);
    let parse = |text: &str| serde_json::from_str(text.get(text.find('{')?..=text.rfind('}')?)?).ok();
    // An object that it only thought about is no answer.
    if !said.contains('}') {
        return None;
    }
    parse(text).or_else(|| parse(said))
}

const TOOL: &str = "answer";

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(content: &str, ending: &str) -> Result<Value, String> {
        let body = json!({"choices": [{"message": {"content": content}, "finish_reason": ending}]});
        reply(Provider::OpenAi, &body).unwrap().answer
    }

    #[test]
    fn one_whole_object_is_found_in_whatever_wraps_it() {
        for wrapped in ["```json\n{\"a\": 1}\n```", "<think>{so}</think> Here: {\"a\": 1}"] {
            assert_eq!(answer(wrapped, "stop"), Ok(json!({"a": 1})));
        }
        for broken in ["", "} {", "{\"a\": 1", "{\"a\": 1} or {\"a\": 2}", "<think>{\"a\": 1}?</think> No."] {
            assert!(answer(broken, "stop").is_err(), "{broken}");
        }
        assert!(answer("{\"a\": 1}", "length").is_err());
    }
}
