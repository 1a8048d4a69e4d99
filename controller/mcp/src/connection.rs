//! One client's side of the protocol, on any transport and revision: who is calling, and which handler answers.

use std::{collections::HashMap, sync::Arc};

use axum::{extract::Query, http::request::Parts};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CancelledNotificationParam, Implementation,
        ListResourceTemplatesResult, ListResourcesResult, ListToolsResult, PaginatedRequestParams,
        ReadResourceRequestParams, ReadResourceResponse, RequestId, ServerCapabilities, ServerConfig,
    },
    service::{NotificationContext, RequestContext},
};
use tapproof_screen::text::{nearest, printable, quote};
use tapproof_types::error::{Code, Error};
use tokio::{sync::Notify, time::Instant};

use crate::{
    approval,
    arguments::Arguments,
    call::{Call, refusal},
    catalog,
    recent::Recent,
    resources,
    server::Server,
    tool::Tool,
};

pub(crate) struct Connection {
    server: Arc<Server>,
    session: String,
    /// The requests that the client has cancelled in so many words.
    withdrawn: Recent<RequestId, ()>,
    withdrawal: Notify,
}

impl Connection {
    /// Without a name, it is a session like no other.
    pub(crate) fn new(server: Arc<Server>, session: Option<String>) -> Self {
        let session = session.unwrap_or_else(|| format!("mcp-{:08x}", uuid::Uuid::new_v4().as_fields().0));
        Self { server, session, withdrawn: Recent::default(), withdrawal: Notify::new() }
    }

    /// Waits for a notification that cancels this request. rmcp's own token also fires when the client merely leaves.
    pub(crate) async fn withdrawn(&self, request: &RequestId) {
        loop {
            let next = self.withdrawal.notified();
            if self.withdrawn.take(request).is_some() {
                return;
            }
            next.await;
        }
    }

    fn tools(&self) -> impl Iterator<Item = &'static Tool> {
        catalog::tools(self.server.settings.all_tools)
    }

    fn call(&self, context: RequestContext<RoleServer>) -> Call<'_> {
        let name = context.client_info().map(|client| client.name).filter(|name| !name.is_empty());
        let caller: String = printable(name.as_deref().unwrap_or("mcp")).chars().take(LONGEST_NAME).collect();
        let over_http = context.extensions.get::<Parts>();
        let is_stateless = over_http.is_some_and(is_stateless);
        let session = match over_http.and_then(session_name) {
            Some(name) => name.chars().take(LONGEST_NAME).collect(),
            // Each such request has a connection of its own, so only the client's name ties them together.
            None if is_stateless => format!("mcp-{caller}"),
            None => self.session.clone(),
        };
        Call { server: &self.server, connection: self, context, caller, session, is_stateless, began: Instant::now() }
    }
}

impl ServerHandler for Connection {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_resources().build())
            .with_server_info(Implementation::new("tapproof", env!("CARGO_PKG_VERSION")))
            .with_instructions(catalog::INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools().map(Tool::listing).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let name = catalog::own_name(&request.name);
        let Some(tool) = self.tools().find(|tool| tool.name() == name) else {
            let hint = match nearest(&request.name, self.tools().map(Tool::name)) {
                _ if catalog::tools(true).any(|tool| tool.name() == name) => {
                    " unless the server is started with `--tools all`".to_owned()
                }
                Some(meant) => format!("; did you mean `{meant}`?"),
                None => String::new(),
            };
            return Err(ErrorData::invalid_params(format!("there is no tool {}{hint}", quote(&request.name)), None));
        };
        let call = self.call(context);
        let answer = async {
            let _turn = self.server.calls.try_acquire().map_err(|_| {
                let limit = self.server.settings.max_calls;
                Error::new(Code::DeviceBusy, format!("{limit} calls are under way already (mcp.max_calls)"))
            })?;
            let arguments =
                Arguments::check(&tool.signature, request.arguments.unwrap_or_default(), &self.server.settings)?;
            let arguments = arguments.or_on(&self.server.settings.usual_device);
            match request.request_state {
                Some(state) => approval::resume(&call, &arguments, &state, request.input_responses).await,
                None => (tool.run)(&call, &arguments).await,
            }
        };
        Ok(answer.await.unwrap_or_else(refusal))
    }

    async fn on_cancelled(&self, notification: CancelledNotificationParam, _: NotificationContext<RoleServer>) {
        if let Some(request) = notification.request_id {
            self.withdrawn.put(request, ());
            self.withdrawal.notify_waiters();
        }
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourcesResult, ErrorData> {
        resources::list(&self.server).await.map(ListResourcesResult::with_all_items).map_err(resources::protocol_error)
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        Ok(ListResourceTemplatesResult::with_all_items(resources::templates()))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        resources::read(&self.server, &request.uri).await.map(Into::into).map_err(resources::protocol_error)
    }
}

fn is_stateless(request: &Parts) -> bool {
    !request.headers.contains_key("mcp-session-id")
}

/// From `?session=NAME`.
fn session_name(request: &Parts) -> Option<String> {
    let Query(mut query) = Query::<HashMap<String, String>>::try_from_uri(&request.uri).ok()?;
    query.remove("session").filter(|name| !name.is_empty())
}

const LONGEST_NAME: usize = 64;
