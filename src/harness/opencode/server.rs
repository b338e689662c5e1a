//! opencode's local HTTP server, which only the holder of its password can use.

use std::io::{BufRead, BufReader, Read, Seek};
use std::net::{Ipv4Addr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::options;
use crate::platform::environment::Environment;

const PASSWORD: &str = "OPENCODE_SERVER_PASSWORD";
const USER: &str = "OPENCODE_SERVER_USERNAME";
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
    authorization: String,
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

    /// The server of the opencode with these arguments, for a process that it has started.
    pub fn of_running(args: &[String], env: &Environment) -> Option<Self> {
        let port = options::values(args, &["--port"]).pop()?.parse().ok()?;
        let inherited = |name| env.get(name).and_then(|value| value.to_str());
        let user = inherited(USER).unwrap_or(DEFAULT_USER);
        let host = options::values(args, &["--hostname"]).pop();
        let is_local = host.is_none_or(|host| host == "127.0.0.1" || host == "0.0.0.0");
        (is_local && port != 0).then(|| Self::new(port, user, inherited(PASSWORD).unwrap_or("")))
    }

    fn new(port: u16, user: &str, password: &str) -> Self {
        let secret = base64::engine::general_purpose::STANDARD.encode(format!("{user}:{password}"));
        let config = ureq::Agent::config_builder().proxy(None).max_redirects(0);
        let agent = config.http_status_as_error(false).build().into();
        let host = Ipv4Addr::LOCALHOST.to_string();
        Self { agent, host, port, authorization: format!("Basic {secret}") }
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}:{}{path}", self.host, self.port)
    }

    pub fn get(&self, path: &str, timeout: Duration) -> Result<Value> {
        let request = self.agent.get(self.url(path)).header("authorization", &self.authorization);
        body_of(request.config().timeout_global(Some(timeout)).build().call()?)
    }

    pub fn post(&self, path: &str, body: &Value, timeout: Option<Duration>) -> Result<Value> {
        let request = self.agent.post(self.url(path)).header("authorization", &self.authorization);
        let request = request.content_type("application/json");
        body_of(request.config().timeout_global(timeout).build().send(body.to_string())?)
    }

    pub fn is_up(&self) -> bool {
        self.get("/global/health", SHORT_TIMEOUT).is_ok()
    }

    /// Each event from now on, until the server goes. One that is too long is null.
    pub fn events(&self) -> Result<impl Iterator<Item = Value> + Send + use<>> {
        let request =
            self.agent.get(self.url("/event")).header("authorization", &self.authorization);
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
        Ok(events)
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
    super::tools::without_nulls(json!({ "parts": [part], "model": model,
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
        let client = Client::arrange(&mut program)?;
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
        program.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log.try_clone()?);
        let mut server = Self { client, child: program.spawn().context("cannot start opencode")? };
        while !server.client.is_up() {
            if let Some(status) = server.child.try_wait()? {
                let mut said = String::new();
                let _ = log.rewind().and_then(|()| log.take(2000).read_to_string(&mut said));
                bail!("`opencode serve` ended ({status}); see that it starts\n{}", said.trim());
            }
            ensure!(
                Instant::now() < deadline,
                "`opencode serve` does not answer; see that it starts"
            );
            std::thread::sleep(POLL);
        }
        Ok(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // This ends its tools and MCP servers, which a signal would leave behind.
        let _ = self.client.post("/instance/dispose", &json!({}), Some(TIME_TO_STOP));
        let deadline = Instant::now() + TIME_TO_STOP;
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
        }
        while matches!(self.child.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(POLL / 10);
        }
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
