//! The stdio transport: one client, on this process's own streams. Nothing else may write to stdout meanwhile.

use std::{
    io::{self, Write},
    sync::Arc,
};

use rmcp::{
    RoleServer, ServiceExt,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    service::ServerInitializeError,
    transport::{Transport, async_rw::AsyncRwTransport, io::stdio_pipes},
};
use tapproof_types::error::{Code, Error};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader, DuplexStream},
    sync::mpsc,
    task::JoinHandle,
};

use crate::{
    call::bad_argument,
    connection::Connection,
    server::{McpSettings, Server},
    size::{Refusal, Size},
};

/// Returns when the client closes its end. `session` names whose holds it uses.
pub async fn serve_stdio(server: Arc<Server>, session: Option<String>) -> Result<(), Error> {
    let ((input, output), (admitted, lines)) = (stdio_pipes(), tokio::io::duplex(PIECE_BYTES));
    let (refuse, refusals) = mpsc::channel(1);
    let inner = AsyncRwTransport::new_server(lines, output).with_max_line_length(usize::MAX);
    let serving = async {
        match Connection::new(server.clone(), session).serve(Refusing { inner, refusals, sending: None }).await {
            Ok(service) => {
                service.waiting().await.map(drop).map_err(|error| Error::new(Code::Internal, error.to_string()))
            }
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(bad_argument(format!("the client did not open an MCP connection: {error}"))
                .hint("`tapproof mcp` is for an MCP client to start; `tapproof mcp config --help` shows how")),
        }
    };
    tokio::pin!(serving);
    tokio::select! {
        ended = &mut serving => ended,
        // However the input ends, the service sees it closed.
        _ = admit(input, admitted, refuse, &server.settings) => serving.await,
    }
}

/// Passes on the lines that are within the limits, and keeps no more of any other than fits them.
async fn admit(
    input: impl AsyncRead + Unpin,
    mut admitted: DuplexStream,
    refuse: mpsc::Sender<ServerJsonRpcMessage>,
    settings: &McpSettings,
) -> io::Result<()> {
    let mut input = BufReader::with_capacity(PIECE_BYTES, input);
    loop {
        let (mut line, mut size, mut piece) = (Vec::new(), Size::default(), Vec::new());
        while !piece.ends_with(b"\n") {
            piece.clear();
            let mut some = tokio::io::AsyncReadExt::take(&mut input, PIECE_BYTES as u64);
            if some.read_until(b'\n', &mut piece).await? == 0 {
                return admitted.write_all(&line).await;
            }
            size.read(&piece);
            match size.excess(settings) {
                None => line.extend_from_slice(&piece),
                Some(_) => line = Vec::new(),
            }
        }
        let Some(excess) = size.excess(settings) else {
            admitted.write_all(&line).await?;
            continue;
        };
        // Clients log this stream, and may show nothing of a reply.
        let _ = writeln!(io::stderr(), "a request {excess}");
        match size.refusal(&excess) {
            Refusal::Reply(reply) => refuse.send(reply).await.map_err(io::Error::other)?,
            Refusal::InPlace(error) => admitted.write_all(format!("{}\n", serde_json::json!(error)).as_bytes()).await?,
            Refusal::Silence => {}
        }
    }
}

/// A transport that also sends the replies to what was not admitted.
struct Refusing<T> {
    inner: T,
    refusals: mpsc::Receiver<ServerJsonRpcMessage>,
    /// A task of its own, because `receive` may be dropped at any moment.
    sending: Option<JoinHandle<io::Result<()>>>,
}

impl<T: Transport<RoleServer, Error = io::Error>> Transport<RoleServer> for Refusing<T> {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.inner.send(message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            if let Some(sending) = &mut self.sending {
                let sent = sending.await;
                self.sending = None;
                sent.ok()?.ok()?;
            }
            tokio::select! {
                biased;
                Some(reply) = self.refusals.recv() => self.sending = Some(tokio::spawn(self.inner.send(reply))),
                message = self.inner.receive() => return message,
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.inner.close().await
    }
}

const PIECE_BYTES: usize = 64 << 10;
