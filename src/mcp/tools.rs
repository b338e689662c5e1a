//! The tools: their arguments, their descriptions, and the function behind each.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rmcp::model::{CallToolResult, ContentBlock, MetaObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::access::rules;
use crate::access::{Audience, Roster};
use crate::config::Config;
use crate::conversation::{Message, TANDEM_TAG};
use crate::harness::consulting::FETCH_TOOL;
use crate::harness::{self, Caller};
use crate::problem::Problem;

use crate::installation;
use crate::participant::Participant;
use crate::platform::environment::Environment;
use crate::query::{self, Query, history};
use crate::run::consult::{self, Question};
use crate::run::{self, CallContext};
use crate::session::Client;
use crate::session::{self, caller};
use crate::store::{Session, SessionKind};
use crate::team::location;
use crate::team::{self, Spawn};

pub struct Call<'a> {
    pub client: &'a Client,
    pub context: CallContext<'a>,
    pub caller: Caller,
    /// The server was started with `--read-only`.
    pub is_read_only: bool,
}

impl Call<'_> {
    fn caller_is_read_only(&self) -> bool {
        // If it is not known which participant is calling, any that may be read-only counts.
        let is_read_only_caller = |it: &Participant| {
            let may_be_caller =
                !matches!(self.client.reader, Audience::Agent(Some(known)) if known != *it);
            may_be_caller
                && it.consulting().is_ok_and(|own| own.is_read_only(&it.env, &self.caller))
        };
        self.is_read_only
            || caller::is_caller_restricted(self.client)
            || self.client.store().participants.iter().any(is_read_only_caller)
    }

    fn ensure_may_direct(&self) -> Result<()> {
        let refusal = "a read-only caller cannot direct workers, which may change files";
        ensure!(!self.caller_is_read_only(), refusal);
        Ok(())
    }

    fn session(&self, id: &str) -> Result<Session> {
        consult::named_session(self.client, id)
    }
}

type Run = Box<dyn Fn(&Call, Value) -> Result<CallToolResult> + Send + Sync>;

pub struct Tools(Vec<OfferedTool>);

struct OfferedTool {
    description: Tool,
    run: Run,
}

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Reads,
    Acts,
}

impl Tools {
    /// Only the tool that returns what a stub stands for. Its description is in every request, so it
    /// depends on nothing.
    pub fn only_fetch() -> Self {
        let about = "Get a result of this conversation that [tandem] has left out, as it was then.";
        let meta = harness::consulting::all().flat_map(|it| it.fetch_tool_meta());
        let description = describe::<FetchResult>(FETCH_TOOL, Effect::Reads, about)
            .with_meta(MetaObject(meta.collect()));
        let run = |call: &Call, arguments| fetch_result(call, &parse(arguments)?);
        Self(vec![OfferedTool { description, run: Box::new(run) }])
    }

    pub fn all(env: &Environment) -> Self {
        use Effect::{Acts, Reads};
        let mut tools = Self::only_fetch();
        let roster = roster_to_offer(env);
        for participant in roster.candidates {
            let is_offered = roster.is_named || participant.program_path().is_ok();
            if is_offered && participant.consulting().is_ok() {
                let description = format!(
                    "Ask {participant}, another coding agent, for a second opinion or a small change, and \
                     get its reply. Inside a tandem session it knows this conversation. Elsewhere it is \
                     one colleague for this folder, who remembers your earlier calls. It can read the \
                     project's files, and edit them unless its reply says that it could not."
                );
                let ask = move |call: &Call, args| {
                    ask(call, call.client.store().participant_named(participant.name())?, &args)
                };
                tools.add(&consult::tool_name(participant), Acts, &description, ask);
            }
        }
        let about = "Have another coding agent, which knows this conversation, review the changes. Use it \
                     when the user writes $tandem-review, and an ask_ tool for $second-opinion.";
        tools.add("review", Reads, about, review);
        let about = "Recall earlier turns of this conversation, also those that a summary or digest has \
                     replaced. Search with `query`, then read a whole turn with `turn`.";
        tools.add("search_history", Reads, about, search_history);
        let about = "Start a worker: a full agent session in a terminal pane, with the user's own \
                     permissions. It knows this conversation only with `fork`. Returns at once; use `wait`, then \
                     `read_log`.";
        tools.add("spawn", Acts, about, spawn);
        let about = "Give a worker its next prompt, which is typed in once the worker is ready.";
        tools.add("send", Acts, about, send);
        let about = "Wait for workers' turns to end. Says who is idle, who is still working, and who \
                     needs a person.";
        tools.add("wait", Reads, about, wait);
        let about = "Close a worker's pane. Its conversation stays, and so does unmerged work.";
        tools.add("close", Acts, about, close);
        tools.add("read_log", Reads, "Read a worker's prompts, tool calls and answers.", read_log);
        let about = "Read a worker's screen, as to see what it is asking.";
        tools.add("read_screen", Reads, about, read_screen);
        let about = "Your own pane, window, tmux session, tmux server and tandem session.";
        tools.add("where_am_i", Reads, about, where_am_i);
        let about = "A page of tandem's sessions and workers, or of tmux's servers, sessions, windows \
                     or panes.";
        tools.add("list", Reads, about, list);
        tools
    }

    fn add<A: DeserializeOwned + JsonSchema, R: Serialize>(
        &mut self,
        name: &str,
        effect: Effect,
        description: &str,
        run: impl Fn(&Call, A) -> Result<R> + Send + Sync + 'static,
    ) {
        let run = move |call: &Call, arguments| {
            let result = run(call, parse(arguments)?)?;
            Ok(CallToolResult::structured(serde_json::to_value(result)?))
        };
        let description = describe::<A>(name, effect, description);
        self.0.push(OfferedTool { description, run: Box::new(run) });
    }

    pub fn described(&self) -> Vec<Tool> {
        self.0.iter().map(|tool| tool.description.clone()).collect()
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|tool| tool.description.name == name)
    }

    pub fn run(&self, position: usize, call: &Call, arguments: Value) -> Result<CallToolResult> {
        (self.0[position].run)(call, arguments)
    }
}

fn describe<A: JsonSchema>(name: &str, effect: Effect, description: &str) -> Tool {
    // Not every model's API follows `$ref` in a schema.
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<A>().ensure_object().clone();
    schema.retain(|key, _| key != "$schema" && key != "title");
    let hints = ToolAnnotations::new().read_only(effect == Effect::Reads);
    Tool::new(name.to_owned(), description.to_owned(), schema).annotate(hints)
}

fn parse<A: DeserializeOwned>(arguments: Value) -> Result<A> {
    serde_json::from_value(without_blanks(arguments)).context("wrong arguments")
}

/// The participants that get an `ask_` tool. With a faulty configuration every harness does, so that the
/// first call can report the fault.
fn roster_to_offer(env: &Environment) -> Roster {
    let joined = env.get("TANDEM_SESSION").and_then(|id| {
        let store =
            crate::store::Store::open(&installation::database_path(env), Vec::new()).ok()?;
        store.joined(id.to_str()?).ok()
    });
    let joined = joined.unwrap_or_default();
    let roster = |config: Config| {
        let all = Participant::all(env, &config);
        Roster::for_folders(env, &config, &all, std::slice::from_ref(&env.cwd), &joined)
    };
    let of_all = |_| {
        let mut default = roster(Config::parse("", "".as_ref(), &harness::names())?)?;
        default.is_named = true;
        anyhow::Ok(default)
    };
    rules::load_config(env).and_then(roster).or_else(of_all).unwrap_or_default()
}

/// Some models fill in every optional argument, with null or an empty string.
fn without_blanks(mut arguments: Value) -> Value {
    if let Some(fields) = arguments.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != "");
    }
    arguments
}

#[derive(Deserialize, JsonSchema)]
struct Ask {
    prompt: String,
    /// Go on with the colleague from an earlier reply.
    session_id: Option<String>,
    /// Ask a new colleague, who knows nothing so far.
    #[serde(default)]
    new_session: bool,
}

fn ask(call: &Call, participant: Participant, args: &Ask) -> Result<consult::Reply> {
    let question = Question {
        participant,
        prompt: &args.prompt,
        session_id: args.session_id.as_deref(),
        new_session: args.new_session,
        caller_is_read_only: call.caller_is_read_only(),
    };
    consult::ask(call.client, &question, call.context)
}

#[derive(Deserialize, JsonSchema)]
struct FetchResult {
    id: String,
    /// Only to go on with a result that was too long.
    #[serde(default)]
    offset: usize,
}

/// The result comes as plain text and images, so that the model sees it as it would have at first.
fn fetch_result(call: &Call, args: &FetchResult) -> Result<CallToolResult> {
    let Message { text, images } = query::fetch_result(call.client, &args.id, args.offset)?;
    let mut content = Vec::new();
    // An API may refuse a blank block.
    if !text.trim().is_empty() {
        content.push(ContentBlock::text(text));
    } else if images.is_empty() {
        content.push(ContentBlock::text(format!("{TANDEM_TAG} The result is blank.")));
    }
    content.extend(images.into_iter().map(|it| ContentBlock::image(it.base64, it.media_type)));
    Ok(CallToolResult::success(content))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct SearchHistory {
    /// Text to find, literally and in any case.
    query: Option<String>,
    /// Only this turn; in full, if there is no query.
    turn: Option<u64>,
    /// Another session than this one.
    session_id: Option<String>,
    offset: usize,
    limit: Option<usize>,
}

fn search_history(call: &Call, args: SearchHistory) -> Result<Value> {
    let query = Query { grep: args.query.as_deref(), turn: args.turn, ..Query::default() };
    ensure!(query.grep.is_some() || query.turn.is_some(), "give `query` or `turn`");
    let session = match &args.session_id {
        Some(id) => Some(call.session(id)?),
        None => caller::callers_session(call.client)?.or(session::find(call.client, None)?),
    };
    let session = session.with_context(|| {
        Problem::missing("this folder has no session").advise("give `session_id`")
    })?;
    Ok(json!(history::excerpts(call.client, &session, &query, args.offset, args.limit)?))
}

fn review(call: &Call, request: run::Review) -> Result<consult::Reply> {
    let session = caller::callers_session(call.client)?.or(session::find(call.client, None)?);
    run::review_for_agent(
        call.client,
        &session.with_context(|| {
            Problem::missing("this folder has no tandem session").advise("use an ask_ tool")
        })?,
        &request,
        call.context,
    )
}

fn spawn(call: &Call, request: Spawn) -> Result<team::Spawned> {
    call.ensure_may_direct()?;
    team::spawn(call.client, &request, caller::callers_session(call.client)?.as_ref(), call.context)
}

#[derive(Deserialize, JsonSchema)]
struct SendPrompt {
    /// The worker's id or name.
    id: String,
    text: String,
}

fn send(call: &Call, args: SendPrompt) -> Result<Value> {
    call.ensure_may_direct()?;
    let session = call.session(&args.id)?;
    // A model must not speak as the user in the user's own session.
    ensure!(session.kind == SessionKind::Worker, "{} is no worker", session.id);
    team::send(call.client, &session, &args.text).map(|()| json!({ "id": session.id }))
}

#[derive(Deserialize, JsonSchema)]
struct Wait {
    /// The workers' ids or names; by default all live ones that this session has started.
    #[serde(default)]
    ids: Vec<String>,
    /// Return as soon as one has stopped working.
    #[serde(default)]
    any: bool,
    /// In seconds: 600 by default, and at most 3600.
    timeout: Option<u64>,
}

fn wait(call: &Call, args: Wait) -> Result<team::Waited> {
    let sessions: Vec<_> = args.ids.iter().map(|id| call.session(id)).collect::<Result<_>>()?;
    let sessions = if sessions.is_empty() {
        team::workers_of(call.client, caller::callers_session(call.client)?.as_ref())?
    } else {
        sessions
    };
    let timeout = Duration::from_secs(args.timeout.unwrap_or(team::DEFAULT_TIMEOUT));
    team::wait(
        call.client.installation(),
        &sessions,
        args.any,
        timeout.min(consult::LONGEST_WAIT),
        call.context,
    )
}

#[derive(Deserialize, JsonSchema)]
struct Close {
    /// The worker's id or name.
    id: String,
    /// Even if it is busy.
    #[serde(default)]
    force: bool,
}

fn close(call: &Call, args: Close) -> Result<team::Closed> {
    call.ensure_may_direct()?;
    team::close(call.client, &call.session(&args.id)?, args.force, call.context)
}

#[derive(Deserialize, JsonSchema)]
struct ReadLog {
    /// The worker's id or name.
    id: String,
    /// How many of its newest turns; 1 by default.
    last: Option<usize>,
    /// By default the page is the last one, which has the answer.
    offset: Option<usize>,
    limit: Option<usize>,
}

fn read_log(call: &Call, args: ReadLog) -> Result<Value> {
    let query = Query { last: args.last.or(Some(1)), ..Query::default() };
    let session = call.session(&args.id)?;
    let read = |offset| history::excerpts(call.client, &session, &query, offset, args.limit);
    let page = read(args.offset.unwrap_or(0))?;
    let wants_last = args.offset.is_none() && page.truncated;
    Ok(json!(if wants_last { read(page.total - page.limit)? } else { page }))
}

#[derive(Deserialize, JsonSchema)]
struct ReadScreen {
    /// The worker's id or name.
    id: String,
    /// How many lines from above the screen to add.
    #[serde(default)]
    scrollback: u32,
}

fn read_screen(call: &Call, args: ReadScreen) -> Result<Value> {
    let session = call.session(&args.id)?;
    let screen = team::read_screen(call.client, &session, args.scrollback)?;
    Ok(json!({ "id": session.id, "screen": screen }))
}

#[derive(Deserialize, JsonSchema)]
struct Where {
    /// The tmux server to compare with: a socket's path, or a name as for `tmux -L`.
    server: Option<String>,
}

fn where_am_i(call: &Call, args: Where) -> Result<location::Location> {
    location::locate(call.client.env(), &call.client.config().team, args.server.as_deref())
}

#[derive(Deserialize, JsonSchema)]
struct List {
    kind: location::Kind,
    #[serde(flatten)]
    query: location::Query,
}

fn list(call: &Call, args: List) -> Result<Value> {
    Ok(json!(location::list(call.client, args.kind, &args.query)?))
}
