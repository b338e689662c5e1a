//! The prompt between two runs of a harness.

use anyhow::{Result, bail, ensure};
use clap::{CommandFactory, Parser};

use super::args::{Cli, Command};
use super::commands::Next;
use super::context::Commands;
use super::demo::Demo;
use super::editor::Editor;
use super::{bar, json_result, output, prompt_words, shortcuts, views};
use crate::access::Audience;
use crate::diagnostics;
use crate::problem::Problem;
use crate::run::{FrontEnd, Stated};
use crate::session::{self, Client, traces};
use crate::store::Session;
use crate::sync::Report;

/// The exit code that a shell reports for a command that SIGTERM ended.
pub const TERMINATED: u8 = 143;

#[derive(Default)]
pub struct Start {
    pub args: Vec<String>,
    pub prompt: Option<String>,
    /// The session has just been made, and is removed again if nothing is said in it.
    pub is_fresh: bool,
}

/// Enters `session`, then prompts until the user leaves. Returns the last harness's exit code.
pub fn run(commands: &mut Commands, session: &Session, start: Start) -> Result<u8> {
    commands.chosen = Some(session.id.clone());
    let is_fresh = start.is_fresh || session::natives(commands.client.store(), session)?.is_empty();
    let has_prompt = commands.client.config().has_shell && output::is_interactive();
    let mut shell = Shell { commands, code: 0, is_over: !has_prompt };
    let outcome = shell.enter(session, &start.args, start.prompt).and_then(|()| shell.prompt());
    if is_fresh
        && let Err(error) = session::clear_if_empty(&shell.commands.client.engine, &session.id)
    {
        tracing::warn!("an empty session was not cleared: {}", diagnostics::cause(&error));
    }
    outcome?;
    shell.say_how_to_continue();
    Ok(shell.code)
}

pub fn run_demo(mut demo: Box<Demo>) -> Result<u8> {
    let code = run(&mut demo.commands, &demo.session, Start::default())?;
    output::say("the demo is over, and nothing of it is kept; `tandem` starts a real session");
    Ok(code)
}

struct Shell<'a> {
    commands: &'a mut Commands,
    code: u8,
    is_over: bool,
}

impl Shell<'_> {
    fn say_how_to_continue(&self) {
        if !self.commands.is_demo
            && let Some(id) = &self.commands.chosen
        {
            output::say(&format!("to continue this session: tandem resume {id}"));
        }
    }

    fn enter(&mut self, session: &Session, args: &[String], prompt: Option<String>) -> Result<()> {
        self.commands.chosen = Some(session.id.clone());
        let mut session = session.clone();
        // Arguments and a prompt are meant for the participant that is active.
        if args.is_empty()
            && prompt.is_none()
            && let Some(news) = crate::run::return_if_due(&self.commands.client, &session)?
        {
            output::say(&news);
            session = self.commands.client.store().session(&session.id)?;
        }
        let wanted = session.active;
        let session = &session::stand_in(self.commands.client.installation(), &session)?;
        if session.active != wanted && wanted.program_path().is_ok() {
            self.commands.check_programs(&[wanted])?;
        }
        ensure!(
            session.active == wanted || args.is_empty(),
            Problem::failed(format!("the arguments are for {wanted}, which cannot start"))
                .advise("`tandem doctor` says why")
        );
        ensure_output_may_be_read(&self.commands.client, session)?;
        self.commands.check_programs(&[session.active])?;
        self.commands.warn_of_absences(Some(session))?;
        let on_ready = |report: &Report, notes: &[String]| {
            notes.iter().for_each(|sentence| output::say(sentence));
            views::deliveries(report);
            views::problems(report);
        };
        let front = FrontEnd {
            draw: if self.commands.is_demo { super::demo::draw } else { bar::draw },
            on_ready: &on_ready,
            run_errand: &|errand, session| self.commands.run_errand(errand, session),
            say: output::say,
            warn: output::warn,
        };
        let finished = crate::run::enter(&self.commands.client, session, args, prompt, &front)?;
        self.commands.chosen = Some(finished.session);
        self.code = finished.ended.code;
        self.is_over |= finished.ended.terminated;
        match finished.last_sync {
            Ok(report) => views::trouble(&report),
            Err(error) => output::warn(&format!("the last turns are not synced: {error:#}")),
        }
        if self.code != 0 && !self.is_over {
            output::say(&format!("{} ended with exit code {}", finished.participant, self.code));
        }
        // The harness has just printed its own resume command, which would bypass tandem.
        if !self.is_over {
            self.say_how_to_continue();
        }
        Ok(())
    }

    fn prompt(&mut self) -> Result<()> {
        if self.is_over {
            return Ok(());
        }
        output::progress(
            "Enter goes back in, `switch` changes sides, `help` lists the rest, `exit` leaves",
        );
        let mut editor = Editor::new(&traces::history_file(self.commands.client.env()));
        while !self.is_over {
            let active = self.commands.session(None).map_or("?", |session| session.active.name());
            editor.set_names(self.commands.names());
            let Some(line) = editor.read_line(&format!("tandem ({active})> "))? else { break };
            if let Some(id) = self.commands.chosen.as_ref() {
                // This lets `forget` erase the line from the history. A failure, as on a full disk, must
                // not stop the command, and the history then probably lacks the line too.
                let _ = traces::note_typed(self.commands.client.installation(), id, &line);
            }
            if let Err(error) = self.execute_line(line.trim()) {
                tracing::warn!("a command failed: {}", diagnostics::cause(&error));
                output::error(&error);
            }
        }
        Ok(())
    }

    fn execute_line(&mut self, line: &str) -> Result<()> {
        let line = line.strip_prefix("tandem ").unwrap_or(line).trim_start();
        if matches!(line, "exit" | "quit") {
            self.is_over = true;
            return Ok(());
        }
        if line == "help" {
            return help();
        }
        let words = if line.is_empty() { vec!["resume".to_owned()] } else { split(line)? };
        let words = shortcuts::expand(
            std::iter::once("tandem".to_owned()).chain(words).map(Into::into).collect(),
        );
        if let Some(first) = words
            .get(1)
            .map(|it| it.to_string_lossy())
            .filter(|first| !first.starts_with('-') && first != "help")
            && Cli::command().find_subcommand(&*first).is_none()
        {
            return output::line(format!("{first:?} is no command; `help` lists them"));
        }
        let words = prompt_words::set_apart(words);
        let cli = match Cli::try_parse_from(&words) {
            Ok(cli) => cli,
            Err(usage) => return output::line(usage.render().to_string().trim_end()),
        };
        let command = match cli.command {
            Some(command) => command,
            None if (cli.continues || cli.active.is_some())
                && cli.name.is_none()
                && cli.prompt.is_none() =>
            {
                Command::Resume { id: None, pick: false, active: cli.active, args: cli.args }
            }
            None => bail!(Problem::invalid("that is no command").advise("`help` lists them")),
        };
        let next = self.commands.execute(command, cli.session.as_deref());
        if json_result::is_wanted(&words) {
            json_result::print(next.as_ref().err().map(Stated::of))?;
        }
        match next? {
            Next::Done(_) => {}
            Next::Adopt(session) => self.commands.chosen = Some(session.id),
            Next::Switched(session) => self.enter(&session, &[], None)?,
            Next::Enter(session, args) => self.enter(&session, &args, None)?,
            Next::Continue(session, prompt) => self.enter(&session, &[], Some(prompt))?,
            Next::Demo(demo) => {
                run_demo(demo)?;
            }
            Next::Terminate => {
                self.code = TERMINATED;
                self.is_over = true;
            }
        }
        Ok(())
    }
}

/// With no terminal, what an interface prints goes straight to whoever ran tandem, past the gate.
fn ensure_output_may_be_read(client: &Client, session: &Session) -> Result<()> {
    let active = session.active;
    let is_own = client.reader == Audience::User || client.reader.participant() == Some(active);
    ensure!(
        is_own || output::is_interactive() || client.store().turn_count(&session.id)? == 0,
        Problem::refused(format!("an agent cannot resume {active} without a terminal"))
            .advise(format!("`tandem run --session {} --on {active}` takes a turn", session.id))
    );
    Ok(())
}

fn help() -> Result<()> {
    output::line(super::help::commands().trim_end())?;
    output::line("\nAt this prompt:")?;
    output::line("  (Enter)      Go back into the active harness")?;
    output::line("  exit         Leave tandem; Ctrl-D does too")
}

/// Splits like a shell, except that the prompt of `run` is taken as it was typed.
fn split(line: &str) -> Result<Vec<String>> {
    let quoted = shlex::split(line);
    // `run` and `review` end in prose, whose apostrophes a shell would take for open quotes.
    let is_prose = |command: &str| command == "run" || (command == "review" && quoted.is_none());
    let Some((command, mut rest)) = line.split_once(' ').filter(|it| is_prose(it.0)) else {
        return quoted.ok_or_else(|| anyhow::anyhow!("a quote is not closed"));
    };
    let mut words = vec![command.to_owned()];
    let mut wants_value = false;
    loop {
        rest = rest.trim_start();
        let (word, after) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
        if word == "--" {
            rest = after.trim_start();
        }
        if word.is_empty()
            || word == "--"
            || !(wants_value || word.starts_with("--") || word == "-h")
        {
            break;
        }
        wants_value = matches!(word, "--on" | "--session" | "--base" | "--model");
        words.push(word.to_owned());
        rest = after;
    }
    if !rest.is_empty() {
        let is_quoted = |quote| {
            rest.starts_with(quote) && rest.ends_with(quote) && rest.matches(quote).count() == 2
        };
        let prompt =
            if is_quoted('"') || is_quoted('\'') { &rest[1..rest.len() - 1] } else { rest };
        ensure!(
            prompt != "-",
            Problem::invalid("stdin is this prompt")
                .advise("type the words after `run --on HARNESS`")
        );
        words.extend(["--".to_owned(), prompt.to_owned()]);
    }
    Ok(words)
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn the_prompt_of_run_needs_no_quoting() {
        for (typed, prompt) in [
            ("what's  wrong? $(x) --now", "what's  wrong? $(x) --now"),
            ("\"all quoted\"", "all quoted"),
            ("\"a\" or \"b\"", "\"a\" or \"b\""),
            ("-- --help me", "--help me"),
        ] {
            let words = split(&format!("run --on codex --read-only {typed}")).unwrap();
            assert_eq!(words, ["run", "--on", "codex", "--read-only", "--", prompt]);
        }
    }
}
