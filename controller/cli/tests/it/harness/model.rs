//! A language model's server on loopback that follows a script. Like the real ones, it refuses a request that is not in
//! its provider's format.

use std::{
    collections::VecDeque,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
};

use parking_lot::Mutex;
use serde_json::{Value, json};

#[derive(Clone)]
pub(crate) struct Model {
    provider: Provider,
    port: u16,
    script: Arc<Mutex<VecDeque<Line>>>,
    requests: Arc<Mutex<Vec<(String, Value)>>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Provider {
    Anthropic,
    OpenAi,
}

/// One reply. The last of a script is repeated for ever.
#[derive(Clone)]
pub(crate) enum Line {
    /// A string as its `element` stands for the number of the screen's first line that has it.
    Object(Value),
    Text(&'static str),
    /// With a header, and the error's message.
    Status(u16, String, String),
    /// No reply, until the caller hangs up.
    Silence,
}

impl Line {
    pub(crate) fn act(action: &str, element: Option<&str>, text: Option<&str>) -> Self {
        Self::Object(
            json!({"reason": format!("<b>{action}</b> gets closer"), "action": action, "element": element, "text": text}),
        )
    }

    pub(crate) fn tap(element: &str) -> Self {
        Self::act("tap", Some(element), None)
    }

    pub(crate) fn done() -> Self {
        Self::act("done", None, None)
    }
}

impl Model {
    /// It is served until the test's process ends.
    pub(crate) fn serve(provider: Provider, script: impl IntoIterator<Item = Line>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, script) =
            (listener.local_addr().unwrap().port(), Arc::new(Mutex::new(script.into_iter().collect())));
        let model = Self { provider, port, script, requests: Arc::default() };
        let served = model.clone();
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = served.answer(stream)));
        model
    }

    pub(crate) fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub(crate) fn flags(&self) -> [String; 2] {
        let provider = if self.provider == Provider::Anthropic { "anthropic" } else { "openai" };
        [format!("--provider={provider}"), format!("--url={}", self.url())]
    }

    /// Each request's head and body.
    pub(crate) fn requests(&self) -> Vec<(String, Value)> {
        self.requests.lock().clone()
    }

    /// Whether any request had this anywhere.
    pub(crate) fn heard(&self, text: &str) -> bool {
        self.requests().iter().any(|(head, body)| head.contains(text) || body.to_string().contains(text))
    }

    fn answer(&self, mut stream: TcpStream) -> Option<()> {
        let mut reader = BufReader::new(&stream);
        let head: Vec<String> =
            reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())?;
        let mut body = vec![0; length];
        reader.read_exact(&mut body).ok()?;
        let (head, request) = (head.join("\n"), serde_json::from_slice::<Value>(&body).ok()?);
        self.requests.lock().push((head.clone(), request.clone()));
        let line = match self.script.lock() {
            _ if !self.is_in_format(&head, &request) => {
                Line::Status(400, "x: y".into(), "not in this provider's format".into())
            }
            mut script if script.len() > 1 => script.pop_front()?,
            script => script.front()?.clone(),
        };
        let (status, header, body) = match line {
            Line::Silence => return stream.read(&mut [0]).ok().map(drop),
            Line::Status(status, header, message) => {
                (status, header, json!({"type": "error", "error": {"type": "api_error", "message": message}}))
            }
            Line::Text(text) => (200, "x: y".into(), self.reply(text)),
            Line::Object(object) => (200, "x: y".into(), self.reply(&numbered(object, &request).to_string())),
        };
        let body = body.to_string();
        write!(
            stream,
            "HTTP/1.1 {status} X\r\n{header}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
        .ok()
    }

    fn is_in_format(&self, head: &str, request: &Value) -> bool {
        let schema = match self.provider {
            Provider::Anthropic => &request["output_config"]["format"]["schema"],
            Provider::OpenAi => &request["response_format"]["json_schema"]["schema"],
        };
        match self.provider {
            Provider::Anthropic => {
                head.starts_with("POST /v1/messages ")
                    && head.contains("anthropic-version: 2023-06-01")
                    && (request["model"].is_string() && request["max_tokens"].is_u64() && request["system"].is_string())
                    && (request["messages"][0]["role"] == "user" && request["tool_choice"].is_null())
                    && (schema.is_null() || schema["additionalProperties"] == false)
            }
            Provider::OpenAi => {
                let count = |value: &Value| value.as_object().map(|keys| keys.len()).or(value.as_array().map(Vec::len));
                let is_strict = schema["additionalProperties"] == false
                    && count(&schema["required"]) == count(&schema["properties"]);
                head.starts_with("POST /v1/chat/completions ")
                    && request["messages"].is_array()
                    && (schema.is_null() || is_strict)
            }
        }
    }

    fn reply(&self, text: &str) -> Value {
        match self.provider {
            Provider::Anthropic => json!({
                "type": "message", "role": "assistant", "content": [{"type": "text", "text": text}],
                "stop_reason": "end_turn",
                "usage": {"input_tokens": 900, "output_tokens": 100},
            }),
            Provider::OpenAi => json!({
                "object": "chat.completion",
                "choices": [{"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}],
                "usage": {"prompt_tokens": 900, "completion_tokens": 100},
            }),
        }
    }
}

fn numbered(mut object: Value, request: &Value) -> Value {
    let Some(wanted) = object["element"].as_str() else { return object };
    let prompt = request["messages"].as_array().and_then(|all| all.last()?["content"].as_str()).unwrap_or_default();
    let number = |line: &str| line.trim().strip_prefix('[')?.split_once(']')?.0.parse::<u64>().ok();
    object["element"] = prompt.lines().filter(|line| line.contains(wanted)).find_map(number).unwrap_or(9999).into();
    object
}
