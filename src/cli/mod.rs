//! The command line: each command parses its arguments, calls the library, and prints.
//!
//! The same commands can be typed at tandem's own prompt (`shell`), so both go through
//! `Commands::execute`. Only those that must run before the database is opened start here.

mod acp;
mod args;
mod bar;
mod choosing;
mod commands;
mod context;
mod demo;
mod diff;
mod doctor;
mod drop_in;
mod editor;
mod errands;
mod finding;
mod help;
mod importing;
mod json_result;
mod location;
mod log;
mod moving;
mod options;
mod output;
mod progress;
mod prompt_words;
mod quarantine;
mod reference;
mod resuming;
mod setup;
mod shell;
mod shortcuts;
mod syncing;
mod team;
mod turns;
mod undo;
mod views;

use std::ffi::OsString;
use std::io::{Read, Write};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use tracing_subscriber::prelude::*;

use crate::access::Roster;
use crate::convert::Converter;
use crate::harness::HarnessRef;
use crate::harness::command_line::Resumption;
use crate::participant::Participant;
use crate::platform::environment::Environment;
use crate::platform::wrappers;
use crate::problem::{Kind, Problem};
use crate::run::Stated;
use crate::session::Client;
use crate::store::Session;
use crate::sync::event_log;
use crate::team::panes;
use crate::{diagnostics, session, terminal};
use args::{Cli, Command};
use commands::Next;
use context::Commands;
use drop_in::{Reading, Translated};
use shell::Start;

pub fn main(converter: Arc<dyn Converter>) -> ExitCode {
    if let Some(code) = terminal::supervise_if_asked() {
        return code;
    }
    if let Some(error) =
        panes::iterm2::launch_if_asked().or_else(crate::harness::become_harness_if_wrapping)
    {
        output::error(&error);
        return ExitCode::FAILURE;
    }
    if std::env::var_os(wrappers::QUESTION).is_some() {
        output::say(wrappers::ANSWER);
        return ExitCode::FAILURE;
    }
    let translated = match drop_in::read(std::env::args_os().collect()) {
        Ok(Reading::Translated(translated)) => translated,
        Ok(Reading::Mistaken(advice)) => {
            output::error(&anyhow::anyhow!(advice));
            return ExitCode::from(2);
        }
        Err(error) => {
            output::error(&error);
            return ExitCode::FAILURE;
        }
    };
    let typed = &translated.words;
    let words = prompt_words::set_apart(typed.clone());
    let cli = Cli::try_parse_from(&words).unwrap_or_else(|error| refuse_usage(error, typed));
    if cli.command.is_some()
        && (cli.active.is_some() || cli.name.is_some() || cli.prompt.is_some() || cli.continues)
    {
        let advice = "a harness, --active, --name, --prompt and -c start a session; give them with no command. `new` has its own --active and --name";
        refuse_usage(Cli::command().error(ErrorKind::ArgumentConflict, advice), typed);
    }
    let outcome = run(cli, translated, converter);
    let mut failure = failure_in(&outcome);
    if failure.is_some() && !json_result::is_wanted(&words) {
        failure = None;
    }
    let printed = json_result::print(failure);
    match outcome.and_then(|code| printed.map(|()| code)) {
        Ok(code) => ExitCode::from(code),
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::warn!("a command failed: {}", diagnostics::cause(&error));
            output::error(&error);
            ExitCode::FAILURE
        }
    }
}

fn failure_in(outcome: &Result<u8>) -> Option<Stated> {
    match outcome {
        Ok(0) => None,
        Ok(shell::TERMINATED) => Some(Stated::new(Kind::Interrupted, "tandem was told to end")),
        Ok(_) => Some(Stated::new(Kind::Failed, "a part has failed; see the report and stderr")),
        Err(error) => Some(Stated::of(error)),
    }
}

/// Ends tandem for a command line that clap has not taken, which may only have asked for the help.
fn refuse_usage(mut error: clap::Error, typed: &[OsString]) -> ! {
    shortcuts::correct_tip(&mut error, typed);
    let advice = shortcuts::advice(typed);
    if error.use_stderr() && json_result::is_wanted(typed) {
        let rendered = error.render().to_string();
        let cause = rendered.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        // The same goes to stderr next.
        let _ =
            json_result::print(Some(Stated::new(Kind::Usage, advice.as_deref().unwrap_or(cause))));
    }
    let Some(advice) = advice else { error.exit() };
    output::error(&anyhow::anyhow!(advice));
    std::process::exit(2)
}

fn run(cli: Cli, translated: Translated, converter: Arc<dyn Converter>) -> Result<u8> {
    // Packagers run `completions` and `man` with no home folder.
    match cli.command {
        Some(Command::Completions { shell }) => return reference::completions(shell).map(|()| 0),
        Some(Command::Man) => return reference::man().map(|()| 0),
        Some(Command::Reap) => return crate::acp::reap().map(|()| 0),
        _ => {}
    }
    let mut env = Environment::of_process()?;
    if let Some(folder) = &translated.folder {
        let missing = || Problem::missing(format!("cannot enter {}", folder.display()));
        env.move_to(&folder.canonicalize().with_context(missing)?);
    }
    // The sandbox's two commands leave the user's own tandem folder alone.
    if !matches!(cli.command, Some(Command::Demo { .. } | Command::Sandbox { .. })) {
        start_logging(&env);
    }
    let inherited = env.get("TANDEM_SESSION").map(|id| id.to_string_lossy().into_owned());
    let open = |env, converter| {
        Client::open(env, converter).map(|client| Commands::new(client, inherited))
    };
    let named = cli.session.as_deref();
    match cli.command {
        Some(Command::Report { harness }) => report(&env, harness),
        Some(Command::Guard { harness }) => {
            let consulting = harness.spec().consulting.context("it is no colleague")?;
            consulting.guard(&env, &stdin()?).map(|()| 0)
        }
        Some(Command::Remind { harness, file }) => {
            let setup = harness.spec().setup.context("it is lent nothing")?;
            std::io::stdout().write_all(setup.remind(&env, &file, &stdin()?)?.as_bytes())?;
            Ok(0)
        }
        Some(Command::Mcp { read_only, only_fetch }) => {
            let offer = crate::mcp::Offer { is_read_only: read_only, only_fetches: only_fetch };
            crate::mcp::serve(env, converter, offer).map(|()| 0)
        }
        Some(Command::Acp(args)) => acp::run(env, converter, args).map(|()| 0),
        Some(Command::Work { file }) => {
            let (env, id) = crate::team::take_handover(&env, &file)?;
            let mut commands = open(env, converter)?;
            let session = commands.session(Some(&id))?;
            shell::run(&mut commands, &session, Start::default())
        }
        Some(Command::Drive { harness, args }) => drive(&env, harness, &args),
        Some(Command::Demo { active, yes }) => {
            demo::prepare(&env, &converter, active, yes)?.map_or(Ok(0), shell::run_demo)
        }
        Some(Command::Sandbox { tested, harnesses }) => demo::serve_tests(&env, tested, &harnesses),
        Some(Command::Doctor(args)) => {
            doctor::run_unopened(env, |env| open(env, converter), named, &args)
        }
        Some(command) => {
            let mut commands = open(env, converter)?;
            let next = commands.execute(command, named)?;
            finish(&mut commands, next)
        }
        None => start_or_resume(&mut open(env, converter)?, cli, translated.resumption),
    }
}

fn start_logging(env: &Environment) {
    let logs =
        tracing_subscriber::registry().with(diagnostics::layer(env)).with(event_log::layer(env));
    // A program with its own converter may have set a subscriber already, which then gets the events.
    if logs.try_init().is_ok() {
        diagnostics::log_panics();
    }
}

/// Does what a command has left to do, and returns the exit code.
fn finish(commands: &mut Commands, next: Next) -> Result<u8> {
    match next {
        Next::Done(code) => Ok(code),
        Next::Adopt(_) => Ok(0),
        Next::Switched(session) => {
            setup::keep_in_step(commands.client.installation(), &session);
            Ok(0)
        }
        Next::Enter(session, args) => {
            shell::run(commands, &session, Start { args, ..Start::default() })
        }
        Next::Continue(session, prompt) => {
            shell::run(commands, &session, Start { prompt: Some(prompt), ..Start::default() })
        }
        Next::Demo(demo) => shell::run_demo(demo),
        Next::Terminate => Ok(shell::TERMINATED),
    }
}

/// `tandem` with no command.
fn start_or_resume(
    commands: &mut Commands,
    cli: Cli,
    resumption: Option<Resumption>,
) -> Result<u8> {
    let is_fresh = !cli.continues && cli.session.is_none();
    let active = commands.client.store().participant_if_named(cli.active.as_deref())?;
    let session = match (active, resumption) {
        _ if is_fresh => create_session(commands, active, cli.name.as_deref(), &cli.args)?,
        (Some(active), Some(resumption)) if cli.session.is_none() => {
            let Some(session) = commands.resume_as(active, resumption)? else { return Ok(0) };
            session
        }
        _ => commands.resume(cli.session.as_deref(), cli.active.as_deref())?,
    };
    shell::run(commands, &session, Start { args: cli.args, prompt: cli.prompt, is_fresh })
}

/// Checks the other participants' programs before anything is made. The active participant's
/// version is checked when the session is entered.
fn create_session(
    commands: &Commands,
    mut active: Option<Participant>,
    name: Option<&str>,
    args: &[String],
) -> Result<Session> {
    let mut shadows = Roster::here(commands.client.installation()).participants();
    let first = shadows.first().copied();
    // Arguments are written for one harness, so they keep the session in the first.
    if active.is_none() && first.is_some() && args.is_empty() {
        let preferred = session::starting_participant(commands.client.installation())?;
        if Some(preferred) != first {
            output::say(&format!("starting in {preferred}, which has the most room"));
        }
        active = Some(preferred);
    }
    let active = active.or(first);
    shadows.retain(|&participant| Some(participant) != active && participant.joins_unasked());
    if let Some(active) = active {
        active.program_path()?;
    }
    commands.check_roster()?;
    commands.check_programs(&shadows)?;
    if let Some(active) = active {
        active.give_args(args)?;
    }
    session::pair(&commands.client, active, name, false)
}

/// Forwards a harness's status report to the tandem that runs the harness, and prints the report
/// unchanged for the user's own status line command.
fn report(env: &Environment, harness: HarnessRef) -> Result<u8> {
    let input = stdin()?;
    session::forward_status_report(env, harness, &input);
    std::io::stdout().write_all(&input)?;
    Ok(0)
}

fn stdin() -> Result<Vec<u8>> {
    let mut input = Vec::new();
    std::io::stdin().read_to_end(&mut input)?;
    Ok(input)
}

/// Takes the prompt on stdin, and prints the answer or the provider's failure.
fn drive(env: &Environment, harness: HarnessRef, args: &[String]) -> Result<u8> {
    let prompt = std::io::read_to_string(std::io::stdin())?;
    let drive = harness.spec().drive.with_context(|| {
        Problem::invalid("it takes its turns itself").advise("use `tandem run`")
    })?;
    match drive(env, args, &prompt)? {
        Ok(answer) => output::verbatim(answer.as_bytes()).map(|()| 0),
        Err(failure) => output::json(&failure).map(|()| crate::harness::DRIVE_FAILED),
    }
}
