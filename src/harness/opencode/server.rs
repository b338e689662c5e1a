//! opencode's local HTTP server, which only the holder of its password can use.

use std::io::{BufRead, BufReader, Read, Seek};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::{CommandExt, parent_id};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use ureq::http::StatusCode;

use super::v2;
use crate::harness::options;
use crate::platform::environment::Environment;
use crate::platform::processes;
use crate::problem::Problem;

const PASSWORD: &str = "OPENCODE_SERVER_PASSWORD";
const USER: &str = "OPENCODE_SERVER_USERNAME";
const SECOND_PASSWORD: &str = "OPENCODE_PASSWORD";
const UNTIL_STDIN_ENDS: &str = "--stdio";
const DEFAULT_USER: &str = "opencode";
const LOCKED: &str = "database is locked";
const TIME_TO_START: Duration = Duration::from_secs(90);
const TIME_TO_STOP: Duration = Duration::from_secs(3);
/// A request that arrives while the server is starting may never be answered.
const SHORT_TIMEOUT: Duration = Duration::from_secs(1);
pub const TIMEOUT: Duration = Duration::from_secs(60);
pub const POLL: Duration = Duration::from_millis(100);
/// A longer one holds a part's whole content, or an edit's diff.
const LONGEST_EVENT: u64 = 1 << 20;

#[derive(Clone)]
pub struct Client {
    agent: ureq::Agent,
    host: String,
    port: u16,
    password: String,
    authorization: String,
    /// It speaks version 2's API.
    pub is_second: bool,
}

impl Client {
    /// Has the command listen on loopback, with a password that only its environment holds. A
    /// user who asks for a port has clients of their own, and keeps their address and password.
    pub fn arrange(command: &mut Command) -> Result<Self> {
        let args: Vec<String> = command.get_args().map(|arg| arg.display().to_string()).collect();
        let given = |flag| options::values(&args, &[flag]).pop();
        let port = given("--port").and_then(|port| port.parse().ok()).filter(|&port| port != 0);
        let users_own = |name: &str| {
            let (_, value) = command.get_envs().find(|(known, _)| *known == name)?;
            Some(value?.to_str()?.to_owned()).filter(|value| port.is_some() && !value.is_empty())
        };
        let user = users_own(USER).unwrap_or_else(|| DEFAULT_USER.to_owned());
        let password = users_own(PASSWORD).unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        command.env(USER, &user).env(PASSWORD, &password);
        let port = match port {
            Some(port) => port,
            None => {
                let free =
                    TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|at| at.local_addr());
                let free =
                    free.context("cannot find a free port for opencode on 127.0.0.1")?.port();
                command.arg(format!("--port={free}"));
                if given("--hostname").is_none() {
                    command.arg("--hostname=127.0.0.1");
                }
                free
            }
        };
        let mut client = Self::new(port, &user, &password);
        match given("--hostname").as_deref() {
            None | Some("0.0.0.0" | "::") => {}
            Some(address) if address.contains(':') => client.host = format!("[{address}]"),
            Some(host) => host.clone_into(&mut client.host),
        }
        Ok(client)
    }

    /// The server of the opencode with these arguments, which has started this process.
    pub fn of_running(args: &[String], env: &Environment) -> Option<Self> {
        let port = options::values(args, &["--port"]).pop()?.parse().ok()?;
        let inherited = |name| env.get(name).and_then(|value| value.to_str());
        // Version 2 does not pass on the one that tandem gave it.
        let password = inherited(PASSWORD)
            .map(str::to_owned)
            .or_else(|| processes::variable(parent_id(), PASSWORD));
        let user = inherited(USER).unwrap_or(DEFAULT_USER);
        let host = options::values(args, &["--hostname"]).pop();
        let is_local = host.is_none_or(|host| host == "127.0.0.1" || host == "0.0.0.0");
        let client = Self::new(port, user, &password.unwrap_or_default());
        (is_local && port != 0)
            .then(|| Self { is_second: args.iter().any(|arg| arg == UNTIL_STDIN_ENDS), ..client })
    }

    fn new(port: u16, user: &str, password: &str) -> Self {
        let secret = base64::engine::general_purpose::STANDARD.encode(format!("{user}:{password}"));
        let config = ureq::Agent::config_builder().proxy(None).max_redirects(0);
        let agent = config.http_status_as_error(false).build().into();
        let host = Ipv4Addr::LOCALHOST.to_string();
        let (password, authorization) = (password.to_owned(), format!("Basic {secret}"));
        Self { agent, host, port, password, authorization, is_second: false }
    }

    /// Has an interface of version 2 use this server.
    pub fn connect(&self, command: &mut Command) {
        command.args(["--server", &self.url("")]).env(SECOND_PASSWORD, &self.password);
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}:{}{path}", self.host, self.port)
    }

    /// Version 2 answers 503 until its plugins have started, which takes long on a busy machine.
    pub fn get(&self, path: &str, timeout: Duration) -> Result<Value> {
        let deadline = Instant::now() + timeout;
        loop {
            let request =
                self.agent.get(self.url(path)).header("authorization", &self.authorization);
            let response = request.config().timeout_global(Some(timeout)).build().call()?;
            if response.status() != StatusCode::SERVICE_UNAVAILABLE || Instant::now() > deadline {
                return body_of(response);
            }
            std::thread::sleep(POLL);
        }
    }

    pub fn post(&self, path: &str, body: &Value, timeout: Option<Duration>) -> Result<Value> {
        let request = self.agent.post(self.url(path)).header("authorization", &self.authorization);
        let request = request.content_type("application/json");
        body_of(request.config().timeout_global(timeout).build().send(body.to_string())?)
    }

    pub fn is_up(&self) -> bool {
        self.get(if self.is_second { "/api/info" } else { "/global/health" }, SHORT_TIMEOUT).is_ok()
    }

    /// That of each session which is not idle.
    pub fn statuses(&self) -> Result<Value> {
        if self.is_second {
            Ok(self.get("/api/session/active", TIMEOUT)?["data"].take())
        } else {
            self.get("/session/status", TIMEOUT)
        }
    }

    /// Each event from now on, until the server goes. One that is too long is null.
    pub fn events(&self) -> Result<impl Iterator<Item = Value> + Send + use<>> {
        let (path, is_second) =
            (if self.is_second { "/api/event" } else { "/event" }, self.is_second);
        let request = self.agent.get(self.url(path)).header("authorization", &self.authorization);
        let response = request.call()?;
        ensure!(response.status().is_success(), "opencode answered {}", response.status());
        let mut stream = BufReader::new(response.into_body().into_reader());
        let lines = std::iter::from_fn(move || {
            let mut line = Vec::new();
            let length = stream.by_ref().take(LONGEST_EVENT).read_until(b'\n', &mut line).ok()?;
            (length > 0).then_some(line)
        });
        let mut events = lines.filter_map(|line| {
            Some(serde_json::from_slice(line.strip_prefix(b"data:")?).unwrap_or_default())
        });
        // The first says that the subscription stands.
        events.next().context("opencode sends no events")?;
        Ok(events
            .map(move |event| if is_second { v2::events::as_first_version(event) } else { event }))
    }
}

fn body_of(response: ureq::http::Response<ureq::Body>) -> Result<Value> {
    let status = response.status();
    let body: Value = serde_json::from_reader(BufReader::new(response.into_body().into_reader()))
        .unwrap_or_default();
    let said = body["data"]["message"].as_str().or(body["message"].as_str());
    let said = said.map_or_else(|| body.to_string(), str::to_owned);
    ensure!(status.is_success(), "opencode answered {status}: {said}");
    Ok(body)
}

/// A message for a session, with the model and the agent that the user's arguments choose.
pub fn message(part: Value, args: &[String]) -> Value {
    let chosen = |spellings: &[&str]| options::values(args, spellings).pop();
    let model = chosen(&["-m", "--model"]).map(|name| {
        let (provider, model) = name.split_once('/').unwrap_or((&name, ""));
        json!({ "providerID": provider, "modelID": model })
    });
    crate::harness::calls::without_nulls(json!({ "parts": [part], "model": model,
        "agent": chosen(&["--agent"]), "variant": chosen(&["--variant"]) }))
}

/// `opencode serve`, until it is dropped.
pub struct Server {
    pub client: Client,
    child: Child,
}

impl Server {
    pub fn start(mut program: Command, args: &[String]) -> Result<Self> {
        program.arg("serve").args(super::flags::is_on(args, "pure").then_some("--pure"));
        let client = Client::arrange(program.stdin(Stdio::null()))?;
        Self::start_with(program, &client)
    }

    /// Version 2's ends with tandem, however that ends. No signal to tandem's job cuts a turn short.
    pub fn start_second(mut program: Command) -> Result<Self> {
        program.args(["serve", UNTIL_STDIN_ENDS]).stdin(Stdio::piped()).process_group(0);
        let client = Client { is_second: true, ..Client::arrange(&mut program)? };
        program.env(SECOND_PASSWORD, &client.password);
        Self::start_with(program, &client)
    }

    fn start_with(mut program: Command, client: &Client) -> Result<Self> {
        let deadline = Instant::now() + TIME_TO_START;
        loop {
            match Self::spawn(&mut program, client.clone(), deadline) {
                // As it starts, it does not wait for others that are opening its database.
                Err(error) if error.to_string().contains(LOCKED) && Instant::now() < deadline => {}
                outcome => return outcome,
            }
        }
    }

    fn spawn(program: &mut Command, client: Client, deadline: Instant) -> Result<Self> {
        let mut log = tempfile::tempfile().context("cannot create a temporary file")?;
        program.stdout(Stdio::null()).stderr(log.try_clone()?);
        let mut server = Self { client, child: program.spawn().context("cannot start opencode")? };
        while !server.client.is_up() {
            if let Some(status) = server.child.try_wait()? {
                let mut said = String::new();
                let _ = log.rewind().and_then(|()| log.take(2000).read_to_string(&mut said));
                bail!(
                    Problem::failed(format!("`opencode serve` ended ({status})"))
                        .advise(format!("see that it starts\n{}", said.trim()))
                );
            }
            ensure!(
                Instant::now() < deadline,
                Problem::failed("`opencode serve` does not answer").advise("see that it starts")
            );
            std::thread::sleep(POLL);
        }
        Ok(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let post = |path: &str| drop(self.client.post(path, &json!({}), Some(TIME_TO_STOP)));
        if self.client.is_second {
            // The next daemon would resume a turn that is left open.
            let active = self.client.get("/api/session/active", TIME_TO_STOP).unwrap_or_default();
            for id in active["data"].as_object().into_iter().flat_map(|it| it.keys()) {
                post(&format!("/api/session/{id}/interrupt"));
                post(&format!("/api/experimental/session/{id}/wait"));
            }
        } else {
            // This ends its tools and MCP servers, which a signal would leave behind.
            post("/instance/dispose");
        }
        let deadline = Instant::now() + TIME_TO_STOP;
        if self.child.stdin.take().is_none() && matches!(self.child.try_wait(), Ok(None)) {
            let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
        }
        while matches!(self.child.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(POLL / 10);
        }
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
