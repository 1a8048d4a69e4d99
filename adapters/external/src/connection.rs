//! JSON-RPC, one object a line and one request at a time. It knows no method, and survives a dropped call: the reply
//! that is still outstanding is read and thrown away before the next request is sent.

use std::{io::Cursor, net::Ipv4Addr, time::Duration};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};
use tapproof_driver::output::excerpt;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::{Instant, timeout, timeout_at},
};

use crate::{Limits, message::Refusal};

pub(crate) struct Connection {
    stream: BufReader<TcpStream>,
    max_line_bytes: usize,
    last_id: u64,
    owed: Option<Owed>,
    /// What has not been written of the request, and what has been read of its reply.
    outbox: Cursor<Vec<u8>>,
    line: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Owed {
    method: &'static str,
    time_limit: Duration,
    deadline: Instant,
}

/// What an adapter did after which nothing that it says can be relied on. It reads on from "the adapter".
pub(crate) struct Breach(pub String);

#[derive(Deserialize)]
struct Reply {
    jsonrpc: String,
    #[serde(default)]
    id: Value,
    result: Option<Box<RawValue>>,
    error: Option<Refusal>,
}

impl Connection {
    pub(crate) async fn open(port: u16, &Limits { read_timeout, max_line_bytes, .. }: &Limits) -> Result<Self, Breach> {
        let unreachable = |error| Breach(format!("cannot be reached on its port, {port}: {error}"));
        let stream = timeout(read_timeout, TcpStream::connect((Ipv4Addr::LOCALHOST, port))).await;
        let stream = stream.unwrap_or_else(|late| Err(late.into())).map_err(unreachable)?;
        stream.set_nodelay(true).map_err(unreachable)?;
        let stream = BufReader::new(stream);
        Ok(Self { stream, max_line_bytes, last_id: 0, owed: None, outbox: Cursor::default(), line: Vec::new() })
    }

    /// Waits for the reply to a call that was dropped. Until that has come, nothing new is sent.
    pub(crate) async fn settle(&mut self) -> Result<(), Breach> {
        match self.owed {
            Some(owed) => self.finish(owed).await.map(drop),
            None => Ok(()),
        }
    }

    pub(crate) async fn call<T: DeserializeOwned>(
        &mut self,
        method: &'static str,
        params: impl Serialize,
        time_limit: Duration,
    ) -> Result<Result<T, Refusal>, Breach> {
        self.settle().await?;
        self.last_id += 1;
        let request = json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params });
        self.outbox = Cursor::new(format!("{request}\n").into_bytes());
        let owed = *self.owed.insert(Owed { method, time_limit, deadline: Instant::now() + time_limit });
        match self.finish(owed).await? {
            Ok(result) => serde_json::from_str(result.get()).map(Ok).map_err(|error| {
                Breach(format!("answered `{method}` with a malformed result: {}", excerpt(&error.to_string())))
            }),
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    async fn finish(&mut self, owed: Owed) -> Result<Result<Box<RawValue>, Refusal>, Breach> {
        let Owed { method, time_limit, deadline } = owed;
        // A reply that came in time, while nobody was reading, still takes a moment to read.
        let deadline = deadline.max(Instant::now() + time_limit.min(CATCH_UP));
        let late = |_| Breach(format!("did not answer `{method}` within {time_limit:?}"));
        let line = timeout_at(deadline, self.exchange(method)).await.map_err(late)??;
        self.owed = None;
        let bad = |what: &str| Breach(format!("answered `{method}` with {what}"));
        let reply: Reply = serde_json::from_slice(&line)
            .map_err(|error| bad(&format!("a line that is no JSON-RPC reply: {}", excerpt(&error.to_string()))))?;
        if reply.id != self.last_id {
            let said = reply.error.map(|error| format!(" ({})", excerpt(&error.message))).unwrap_or_default();
            return Err(bad(&format!("the id {} instead of {}{said}", excerpt(&reply.id.to_string()), self.last_id)));
        }
        match (reply.jsonrpc.as_str(), reply.result, reply.error) {
            ("2.0", Some(result), None) => Ok(Ok(result)),
            ("2.0", None, Some(refusal)) => Ok(Err(refusal)),
            _ => Err(bad("a reply that is not JSON-RPC 2.0 with either a result or an error")),
        }
    }

    /// Each wait here keeps its progress in `self`, so it can be dropped and begun again.
    async fn exchange(&mut self, method: &str) -> Result<Vec<u8>, Breach> {
        let lost = |error| Breach(format!("lost its connection during `{method}`: {error}"));
        self.stream.write_all_buf(&mut self.outbox).await.map_err(lost)?;
        self.outbox = Cursor::default();
        for _ in 0..MOST_BLANK_LINES {
            let room = self.max_line_bytes.saturating_add(1).saturating_sub(self.line.len());
            (&mut self.stream).take(room as u64).read_until(b'\n', &mut self.line).await.map_err(lost)?;
            let line = std::mem::take(&mut self.line);
            match line.last() {
                Some(b'\n') if line.trim_ascii().is_empty() => {}
                Some(b'\n') => return Ok(line),
                _ if line.len() > self.max_line_bytes => {
                    let limit = self.max_line_bytes;
                    return Err(Breach(format!("sent a line of more than {limit} bytes (`external.max_line_bytes`)")));
                }
                _ => return Err(Breach(format!("closed its connection without answering `{method}`"))),
            }
        }
        Err(Breach(format!("answered `{method}` with a flood of blank lines")))
    }
}

const CATCH_UP: Duration = Duration::from_secs(2);
const MOST_BLANK_LINES: usize = 1000;
