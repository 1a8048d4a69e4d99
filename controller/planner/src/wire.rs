//! The bodies of Anthropic's Messages and of OpenAI's chat completions, as functions of JSON.

use data_encoding::BASE64;
use serde_json::{Value, json};

use crate::endpoint::{Endpoint, Provider};

/// Each question stands alone, so a run's cost grows with its steps and not with their square.
pub(crate) struct Question {
    pub instructions: String,
    pub situation: String,
    /// The schema of the reply. Every property is required and no other allowed, as OpenAI's strict mode wants.
    pub schema: Value,
    /// Its media type and its bytes.
    pub picture: Option<(String, Vec<u8>)>,
}

/// What this server has turned out to take. Models of one provider differ, and only a refusal tells.
pub(crate) struct Dialect {
    /// It holds replies to a JSON schema.
    constrains: bool,
    /// Hosted models refuse a temperature; small local ones wander without.
    has_temperature: bool,
    limit_key: &'static str,
    reply_tokens: u64,
}

pub(crate) struct Reply {
    /// The object that the model gave, or what is wrong with what it gave instead.
    pub answer: Result<Value, String>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
}

impl Dialect {
    pub(crate) fn new(endpoint: &Endpoint, reply_tokens: u64) -> Self {
        // OpenAI's reasoning models refuse the older name, and many other servers know no other.
        let is_openai = Provider::OpenAi.is_own_server(&endpoint.url);
        let limit_key = if is_openai { "max_completion_tokens" } else { "max_tokens" };
        Self { constrains: true, has_temperature: endpoint.is_local(), limit_key, reply_tokens }
    }

    /// Gives up whatever a server's refusal names, and says whether there was such a thing.
    pub(crate) fn concede(&mut self, refusal: &str) -> bool {
        let names = |words: &[&str]| words.iter().any(|word| refusal.contains(word));
        if self.limit_key == "max_tokens" && names(&["max_completion_tokens"]) {
            self.limit_key = "max_completion_tokens";
        } else if self.has_temperature && names(&["temperature"]) {
            self.has_temperature = false;
        } else if self.constrains && names(SCHEMA_WORDS) {
            self.constrains = false;
        } else if self.reply_tokens > SMALL_REPLY && names(&[self.limit_key, "context length", "context size"]) {
            self.reply_tokens = SMALL_REPLY;
        } else {
            return false;
        }
        true
    }

    pub(crate) fn request(&self, endpoint: &Endpoint, question: &Question) -> Value {
        let Question { instructions, situation, schema, picture } = question;
        let with_picture = |(mime, bytes): &(String, Vec<u8>)| {
            let data = BASE64.encode(bytes);
            let image = match endpoint.provider {
                Provider::Anthropic => {
                    json!({"type": "image", "source": {"type": "base64", "media_type": mime, "data": data}})
                }
                Provider::OpenAi => {
                    json!({"type": "image_url", "image_url": {"url": format!("data:{mime};base64,{data}")}})
                }
            };
            json!([image, {"type": "text", "text": situation}])
        };
        let asked = json!({"role": "user", "content": picture.as_ref().map_or(json!(situation), with_picture)});
        let mut body = match endpoint.provider {
            Provider::Anthropic => json!({"system": instructions, "messages": [asked]}),
            Provider::OpenAi => json!({"messages": [{"role": "system", "content": instructions}, asked]}),
        };
        match endpoint.provider {
            _ if !self.constrains => {}
            Provider::Anthropic => body["output_config"] = json!({"format": {"type": "json_schema", "schema": schema}}),
            Provider::OpenAi => {
                body["response_format"] =
                    json!({"type": "json_schema", "json_schema": {"name": "answer", "strict": true, "schema": schema}});
            }
        }
        if !endpoint.model.is_empty() {
            body["model"] = json!(endpoint.model);
        }
        if self.has_temperature {
            body["temperature"] = json!(0);
        }
        body[self.limit_key] = json!(self.reply_tokens);
        body
    }
}

/// `None` for a body that is not this provider's at all.
pub(crate) fn reply(provider: Provider, body: &Value) -> Option<Reply> {
    let tokens = |key: &str| body["usage"][key].as_u64();
    let (answer, ending, input_tokens, output_tokens) = match provider {
        Provider::Anthropic => {
            let text: String = body["content"].as_array()?.iter().filter_map(|block| block["text"].as_str()).collect();
            (object_in(&text), body["stop_reason"].as_str(), tokens("input_tokens"), tokens("output_tokens"))
        }
        Provider::OpenAi => {
            let choice = body["choices"].get(0)?;
            let answer = choice["message"]["content"].as_str().and_then(object_in);
            let declined = choice["message"]["refusal"].as_str().filter(|why| !why.is_empty()).map(|_| "refusal");
            (
                answer,
                declined.or(choice["finish_reason"].as_str()),
                tokens("prompt_tokens"),
                tokens("completion_tokens"),
            )
        }
    };
    let answer = match ending {
        // Half a reply can be well-formed, and mean something else than the whole.
        Some("max_tokens" | "length") => Err("the reply was cut off at `planner.reply_tokens`".to_owned()),
        Some("model_context_window_exceeded") => {
            Err("the reply was cut off at the end of the model's context".to_owned())
        }
        Some("schema_enforcement_failed") => Err("the server could not hold the reply to its schema".to_owned()),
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

const SCHEMA_WORDS: &[&str] =
    &["output_config", "output format", "structured output", "response_format", "json_schema", "grammar"];
/// In tokens, for a model that has no room for `planner.reply_tokens`.
const SMALL_REPLY: u64 = 4096;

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

    #[test]
    fn a_reply_that_was_cut_or_declined_is_no_answer_however_whole_it_looks() {
        let anthropic = |ending: &str| {
            let content = json!([{"type": "thinking", "thinking": "{no}"}, {"type": "text", "text": "{}"}]);
            reply(Provider::Anthropic, &json!({"content": content, "stop_reason": ending})).unwrap().answer
        };
        assert_eq!(anthropic("end_turn"), Ok(json!({})));
        assert!(anthropic("model_context_window_exceeded").is_err() && anthropic("schema_enforcement_failed").is_err());
        let declined = json!({"choices": [{"message": {"content": null, "refusal": "No."}, "finish_reason": "stop"}]});
        assert!(reply(Provider::OpenAi, &declined).unwrap().answer.unwrap_err().contains("declined"));
    }
}
