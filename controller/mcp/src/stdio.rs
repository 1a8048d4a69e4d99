//! The stdio transport: one client, on this process's own streams. Nothing else may write to stdout meanwhile.

use std::sync::Arc;

use rmcp::{
    ServiceExt,
    service::ServerInitializeError,
    transport::{async_rw::AsyncRwTransport, io::stdio_pipes},
};
use tapproof_model::error::{Code, Error};

use crate::{call::bad_argument, connection::Connection, server::Server};

/// Returns when the client closes its end. `session` names whose holds it uses.
pub async fn serve_stdio(server: Arc<Server>, session: Option<String>) -> Result<(), Error> {
    let (input, output) = stdio_pipes();
    let transport =
        AsyncRwTransport::new_server(input, output).with_max_line_length(server.settings.max_request_bytes.max(1));
    match Connection::new(server, session).serve(transport).await {
        Ok(service) => service.waiting().await.map(drop).map_err(|error| Error::new(Code::Internal, error.to_string())),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(bad_argument(format!("the client did not open an MCP connection: {error}"))
            .hint("`tapproof mcp` is for an MCP client to start; `tapproof mcp config --help` shows how")),
    }
}
