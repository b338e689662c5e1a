//! Plays an editor to `tandem acp`, for the probe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use crate::participant::Participant;
use crate::platform::environment::{Environment, own_program};

pub struct Editor {
    tandem: Child,
    session: String,
    last_id: u64,
}

impl Editor {
    /// Opens the session, which is in the folder of `env`.
    pub fn open(env: &Environment, session: &str) -> Result<Self> {
        let mut command = env.command(own_program().context("cannot find tandem's own program")?);
        command.arg("acp").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut editor = Self { tandem: command.spawn()?, session: session.to_owned(), last_id: 0 };
        editor.call("initialize", json!({ "protocolVersion": 1, "clientCapabilities": {} }))?;
        let opening = json!({ "sessionId": session, "cwd": env.cwd, "mcpServers": [] });
        editor.call("session/resume", opening)?;
        Ok(editor)
    }

    pub fn take_turn(&mut self, participant: Participant, prompt: &str) -> Result<()> {
        for text in [&format!("/switch {participant}"), prompt] {
            let blocks = json!([{ "type": "text", "text": text }]);
            self.call("session/prompt", json!({ "sessionId": self.session, "prompt": blocks }))?;
        }
        Ok(())
    }

    /// Needs no time limit, since tandem answers for an adapter that hangs. Whatever the editor is asked
    /// meanwhile, it refuses.
    fn call(&mut self, method: &str, params: Value) -> Result<()> {
        self.last_id += 1;
        let id = self.last_id;
        let (Some(stdin), Some(stdout)) = (&mut self.tandem.stdin, &mut self.tandem.stdout) else {
            bail!("`tandem acp` has no pipes");
        };
        let request = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
        writeln!(stdin, "{request}")?;
        // With room for one byte, the reader takes nothing of what follows the answer.
        for line in BufReader::with_capacity(1, stdout).lines() {
            let message: Value = serde_json::from_str(&line?)?;
            match (message.get("method"), message.get("id")) {
                (Some(_), Some(asked)) => {
                    let error = json!({ "code": -32601, "message": "this editor answers nothing" });
                    writeln!(
                        stdin,
                        "{}",
                        json!({ "jsonrpc": "2.0", "id": asked, "error": error })
                    )?;
                }
                (None, Some(answered)) if *answered == id => {
                    let Some(error) = message["error"]["message"].as_str() else { return Ok(()) };
                    bail!("{error}");
                }
                _ => {}
            }
        }
        bail!("`tandem acp` has ended")
    }
}

impl Drop for Editor {
    /// Waiting closes tandem's input, and it ends once its adapters have.
    fn drop(&mut self) {
        drop(self.tandem.stdout.take());
        let _ = self.tandem.wait();
    }
}
