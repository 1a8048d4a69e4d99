//! The stdio transport: one client, on this process's own streams. Nothing else may write to stdout meanwhile.

use std::{io::Write, sync::Arc};

use rmcp::{
    ServiceExt,
    service::ServerInitializeError,
    transport::{async_rw::AsyncRwTransport, io::stdio_pipes},
};
use tapproof_model::error::{Code, Error};
use tokio_util::io::InspectReader;

use crate::{call::bad_argument, connection::Connection, server::Server};

/// Returns when the client closes its end. `session` names whose holds it uses.
pub async fn serve_stdio(server: Arc<Server>, session: Option<String>) -> Result<(), Error> {
    let (input, output) = stdio_pipes();
    let limit = server.settings.max_request_bytes.max(1);
    let input = InspectReader::new(input, name_the_limit(limit));
    let transport = AsyncRwTransport::new_server(input, output).with_max_line_length(limit);
    match Connection::new(server, session).serve(transport).await {
        Ok(service) => service.waiting().await.map(drop).map_err(|error| Error::new(Code::Internal, error.to_string())),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(bad_argument(format!("the client did not open an MCP connection: {error}"))
            .hint("`tapproof mcp` is for an MCP client to start; `tapproof mcp config --help` shows how")),
    }
}

/// rmcp answers a line that is too long with a bare "Invalid request", so the cause goes to stderr, which clients log.
fn name_the_limit(limit: usize) -> impl FnMut(&[u8]) {
    let mut length = 0_usize;
    move |read| {
        for piece in read.split_inclusive(|&byte| byte == b'\n') {
            if length <= limit && length + piece.len() > limit {
                let _ =
                    writeln!(std::io::stderr(), "a request is over the limit of {limit} bytes (mcp.max_request_bytes)");
            }
            length = if piece.ends_with(b"\n") { 0 } else { length + piece.len() };
        }
    }
}
