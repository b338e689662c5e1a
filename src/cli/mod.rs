//! The front end: parses, calls `session` or `doctor`, and prints.

mod args;
mod bar;
mod choosing;
mod commands;
mod context;
mod demo;
mod diff;
mod doctor;
mod editor;
mod finding;
mod location;
mod log;
mod moving;
mod options;
mod output;
mod progress;
mod prompt_words;
mod reference;
mod setup;
mod shell;
mod shortcuts;
mod team;
mod undo;
mod views;

use std::io::{Read, Write};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use tracing_subscriber::prelude::*;

use crate::convert::Converter;
use crate::harness::HarnessRef;
use crate::host::Host;
use crate::participant::Participant;
use crate::platform::environment::Environment;
use crate::store::Session;
use crate::sync::event_log;
use crate::team::panes;
use crate::{diagnostics, session, terminal};
use args::{Cli, Command};
use commands::Next;
use context::Commands;
use shell::Start;

pub fn main(converter: Arc<dyn Converter>) -> ExitCode {
    if let Some(code) = terminal::supervise_if_asked() {
        return code;
    }
    if let Some(error) = panes::iterm2::launch_if_asked() {
        output::error(&error);
        return ExitCode::FAILURE;
    }
    let typed = shortcuts::expand(std::env::args_os().collect());
    let cli = Cli::try_parse_from(prompt_words::set_apart(typed.clone())).unwrap_or_else(|error| {
        let Some(advice) = shortcuts::advice(&typed) else { error.exit() };
        output::error(&anyhow::anyhow!(advice));
        std::process::exit(2)
    });
    if cli.command.is_some()
        && (cli.active.is_some() || cli.name.is_some() || cli.prompt.is_some() || cli.continues)
    {
        let advice = "a harness, --active, --name, --prompt and -c start a session; give them with no command. `new` has its own --active and --name";
        Cli::command().error(ErrorKind::ArgumentConflict, advice).exit();
    }
    match run(cli, converter) {
        Ok(code) => ExitCode::from(code),
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::warn!("a command failed: {}", diagnostics::cause(&error));
            output::error(&error);
            ExitCode::FAILURE
        }
    }
}

fn run(cli: Cli, converter: Arc<dyn Converter>) -> Result<u8> {
    // Packagers run these two with no home folder.
    match cli.command {
        Some(Command::Completions { shell }) => return reference::completions(shell).map(|()| 0),
        Some(Command::Man) => return reference::man().map(|()| 0),
        _ => {}
    }
    let env = Environment::of_process()?;
    if !matches!(cli.command, Some(Command::Demo { .. } | Command::Sandbox { .. })) {
        let logs = tracing_subscriber::registry()
            .with(diagnostics::layer(&env))
            .with(event_log::layer(&env));
        // A program with its own converter may have a subscriber already, which then gets them.
        if logs.try_init().is_ok() {
            diagnostics::log_panics();
        }
    }
    let inherited = env.get("TANDEM_SESSION").map(|id| id.to_string_lossy().into_owned());
    let open =
        |env, converter| Host::open(env, converter).map(|host| Commands::new(host, inherited));
    let (mut commands, next) = match cli.command {
        Some(Command::Report { harness }) => return report(&env, harness),
        Some(Command::Guard { harness }) => {
            let consulting = harness.spec().consulting.context("it is no colleague")?;
            return consulting.guard(&env, &stdin()?).map(|()| 0);
        }
        Some(Command::Mcp { read_only }) => {
            return crate::mcp::serve(env, converter, read_only).map(|()| 0);
        }
        Some(Command::Work { file }) => {
            let (env, id) = crate::team::take_handover(&env, &file)?;
            let commands = open(env, converter)?;
            let session = commands.session(Some(&id))?;
            (commands, Next::Enter(session, Vec::new()))
        }
        Some(Command::Drive { harness, args }) => return drive(&env, harness, &args),
        // These two leave the user's own tandem folder alone.
        Some(Command::Demo { active, yes }) => {
            return demo::prepare(&env, &converter, active, yes)?.map_or(Ok(0), shell::run_demo);
        }
        Some(Command::Sandbox { tested, harnesses }) => {
            return demo::serve_tests(&env, tested, &harnesses);
        }
        Some(Command::Doctor(args)) => {
            let named = cli.session.as_deref();
            return doctor::run_unopened(env, |env| open(env, converter), named, &args);
        }
        Some(command) => {
            let commands = open(env, converter)?;
            let next = commands.execute(command, cli.session.as_deref())?;
            (commands, next)
        }
        None if cli.continues || cli.session.is_some() => {
            let mut commands = open(env, converter)?;
            let session = commands.resume(cli.session.as_deref(), cli.active.as_deref())?;
            return shell::run(
                &mut commands,
                &session,
                Start { args: cli.args, prompt: cli.prompt, is_fresh: false },
            );
        }
        None => {
            let mut commands = open(env, converter)?;
            let active = commands.host.named(cli.active.as_deref())?;
            let session = start(&commands, active, cli.name.as_deref(), &cli.args)?;
            return shell::run(
                &mut commands,
                &session,
                Start { args: cli.args, prompt: cli.prompt, is_fresh: true },
            );
        }
    };
    match next {
        Next::Done(code) => Ok(code),
        Next::Adopt(_) => Ok(0),
        Next::Switched(session) => {
            setup::keep_in_step(&commands.host, &session);
            Ok(0)
        }
        Next::Enter(session, args) => {
            shell::run(&mut commands, &session, Start { args, ..Start::default() })
        }
        Next::Continue(session, prompt) => {
            shell::run(&mut commands, &session, Start { prompt: Some(prompt), ..Start::default() })
        }
        Next::Demo(demo) => shell::run_demo(demo),
        Next::Terminate => Ok(shell::TERMINATED),
    }
}

/// Entering checks the active harness; the shadows are checked here, before anything is made.
fn start(
    commands: &Commands,
    active: Option<Participant>,
    name: Option<&str>,
    args: &[String],
) -> Result<Session> {
    let mut shadows = commands.host.participants();
    let active = active.or(shadows.first().copied());
    shadows.retain(|&participant| Some(participant) != active && participant.joins_unasked());
    active.map(|active| active.program_path()).transpose()?;
    session::ensure_enough(&commands.host)?;
    commands.check_programs(&shadows)?;
    active.map(|active| commands.host.give_args(active, args)).transpose()?;
    session::pair(&commands.host, active, name, false)
}

/// The user's own status line command gets the input unchanged.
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
    let drive = harness.spec().drive.context("it takes its turns itself; use `tandem run`")?;
    match drive(env, args, &prompt)? {
        Ok(answer) => output::verbatim(answer.as_bytes()).map(|()| 0),
        Err(failure) => output::json(&failure).map(|()| crate::harness::DRIVE_FAILED),
    }
}
