//! `tandem mcp`: the stdio MCP server. Each call runs on a thread of its own, and nothing outside
//! this module is async.

mod tools;

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    InitializeRequestParams, InitializeResult, ListToolsResult, PaginatedRequestParams,
    ProgressNotificationParam, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tokio::sync::{RwLock, mpsc};
use tokio::task::JoinHandle;

use crate::convert::Converter;
use crate::harness::{self, Caller};
use crate::platform::environment::Environment;
use crate::run::CallContext;
use crate::session::Client;
use crate::store::Provenance;
use crate::terminal::printable;
use tools::{Call, Tools};

/// Some clients give up on a call that is silent for long.
const HEARTBEAT: Duration = Duration::from_secs(10);

struct Server {
    env: Environment,
    converter: Arc<dyn Converter>,
    tools: Arc<Tools>,
    is_read_only: bool,
    is_ending: Arc<AtomicBool>,
    /// Each running call holds a read lock, so that taking the write lock waits for all calls to end.
    calls: Arc<RwLock<()>>,
    greeting: Once,
}

/// What the server's clients may do.
#[derive(Clone, Copy)]
pub struct Offer {
    /// No colleague may edit, and no worker be directed.
    pub is_read_only: bool,
    /// There is no tool but the one that returns what a stub stands for.
    pub only_fetches: bool,
}

/// Serves until stdin closes or a signal comes, and then ends the calls that are left.
pub fn serve(env: Environment, converter: Arc<dyn Converter>, offer: Offer) -> Result<()> {
    let Offer { is_read_only, only_fetches } = offer;
    let tools =
        if only_fetches { Tools::only_fetch() } else { Tools::all(&env.clone().restored()) };
    let is_ending = Arc::<AtomicBool>::default();
    let calls = Arc::<RwLock<()>>::default();
    let server = Server {
        tools: Arc::new(tools),
        env,
        converter,
        is_read_only,
        is_ending: is_ending.clone(),
        calls: calls.clone(),
        greeting: Once::new(),
    };
    let (ending, mut endings) = mpsc::unbounded_channel();
    let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    std::thread::spawn(move || signals.forever().try_for_each(|_| ending.send(())));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let outcome = runtime.block_on(async {
        let serving = async {
            match server.serve((tokio::io::stdin(), tokio::io::stdout())).await {
                Ok(running) => running.waiting().await.map(drop).context("the MCP server failed"),
                Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
                Err(error) => Err(error).context("the MCP client did not initialize"),
            }
        };
        let outcome = tokio::select! {
            outcome = serving => outcome,
            _ = endings.recv() => Ok(()),
        };
        is_ending.store(true, Ordering::SeqCst);
        drop(calls.write().await);
        outcome
    });
    // A blocked read of stdin cannot be cancelled, so an orderly shutdown would wait for ever.
    runtime.shutdown_background();
    outcome
}

impl Server {
    fn greet(&self, client: &Implementation) {
        let line = format!("tandem mcp: the client is {} {}", client.name, client.version);
        self.greeting.call_once(|| {
            let _ = writeln!(std::io::stderr(), "{}", printable(&line));
        });
    }

    /// The client's name. Since protocol 2026-07-28 there is no handshake, and each request has it.
    fn client_name(&self, context: &RequestContext<RoleServer>) -> String {
        let Some(client) = context.client_info() else { return String::new() };
        self.greet(&client);
        client.name
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let mut capabilities = ServerCapabilities::builder().enable_tools().build();
        let wanted = harness::consulting::all().flat_map(|consulting| consulting.capabilities());
        capabilities.experimental =
            Some(wanted.map(|&name| (name.to_owned(), Default::default())).collect());
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("tandem", env!("CARGO_PKG_VERSION")))
    }

    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<InitializeResult, ErrorData> {
        self.greet(&request.client_info);
        context.peer.set_peer_info(request.clone());
        self.negotiate_initialize(&request)
    }

    async fn list_tools(
        &self,
        _page: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        self.client_name(&context);
        Ok(ListToolsResult::with_all_items(self.tools.described()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(index) = self.tools.position(&request.name) else {
            return Err(ErrorData::invalid_params(
                format!("no tool is called {:?}", request.name),
                None,
            ));
        };
        let meta = serde_json::to_value(&context.meta).and_then(serde_json::from_value);
        let client_name = self.client_name(&context);
        let tool = request.name.to_string();
        let arguments = Value::Object(request.arguments.unwrap_or_default());
        let env = self.env.clone();
        let converter = self.converter.clone();
        let tools = self.tools.clone();
        let is_ending = self.is_ending.clone();
        let cancellation = context.ct.clone();
        let is_read_only = self.is_read_only;
        let running = self.calls.clone().read_owned().await;
        let (progress, remarks) = mpsc::unbounded_channel();
        let work = tokio::task::spawn_blocking(move || {
            let _running = running;
            let context = CallContext {
                is_cancelled: &|| cancellation.is_cancelled() || is_ending.load(Ordering::SeqCst),
                on_progress: &|remark| {
                    let _ = progress.send(remark.to_owned());
                },
            };
            let mut client = Client::open(env, converter)?;
            client.identify_as(&client_name);
            let is_approved = client.config().mcp.is_approved;
            let caller =
                Caller { client: client_name, meta: meta.unwrap_or_default(), tool, is_approved };
            let outcome = tools.run(
                index,
                &Call { client: &client, context, caller, is_read_only },
                arguments,
            );
            // An error may quote a colleague's last words, so it passes the gate too.
            outcome.or_else(|error| {
                bail!(client.show(Provenance::UNCONFINED.note(&format!("{error:#}")))?)
            })
        });
        let result = match await_with_progress(work, remarks, &context).await {
            Ok(result) => result,
            Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
        };
        Ok(result.into())
    }
}

/// Waits for a call, and meanwhile sends the client its remarks, or a heartbeat if there are none.
async fn await_with_progress(
    mut work: JoinHandle<Result<CallToolResult>>,
    mut remarks: mpsc::UnboundedReceiver<String>,
    context: &RequestContext<RoleServer>,
) -> Result<CallToolResult> {
    let start = Instant::now();
    let mut step = 0.0;
    loop {
        let remark = tokio::select! {
            outcome = &mut work => return outcome.context("the call failed").flatten(),
            Some(remark) = remarks.recv() => remark,
            () = tokio::time::sleep(HEARTBEAT) => format!("working for {} s", start.elapsed().as_secs()),
        };
        step += 1.0;
        if !context.ct.is_cancelled()
            && let Some(token) = context.meta.get_progress_token()
        {
            let progress = ProgressNotificationParam::new(token, step).with_message(remark);
            // If the client has gone, the end of stdin says so.
            let _ = context.peer.notify_progress(progress).await;
        }
    }
}
