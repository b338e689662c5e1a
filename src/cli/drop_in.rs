//! `tandem H ARGS...`, which takes the harness's own command line so that it can be an alias for it.
//!
//! What is not for tandem goes to the plain program before the database or the log is opened.

use std::convert::Infallible;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::{output, shortcuts};
use crate::access::{PARTICIPANT, rules};
use crate::harness::command_line::{
    self, Conversation, Finding, Meaning, Resumption, Surroundings,
};
use crate::participant::Participant;
use crate::platform::environment::Environment;
use crate::platform::{private, wrappers};
use crate::problem::Problem;

/// How many plain programs tandem has started, one within the other.
const DEPTH: &str = "TANDEM_PLAIN_DEPTH";
/// Agents do not start each other this deeply; a wrapper that starts tandem again does.
const DEEPEST: u32 = 8;

/// A command line in tandem's own terms.
#[derive(Default)]
pub struct Translated {
    pub words: Vec<OsString>,
    pub resumption: Option<Resumption>,
    /// Where to work, if not in the current folder.
    pub folder: Option<PathBuf>,
}

pub enum Reading {
    Translated(Translated),
    /// Wrong usage, with what to type instead.
    Mistaken(String),
}

/// Does not return if the plain program has taken this process over.
pub fn read(typed: Vec<OsString>) -> Result<Reading> {
    let own = |typed| Translated { words: shortcuts::expand(typed), ..Translated::default() };
    let Some((at, name)) = shortcuts::leading_participant(&typed) else {
        return Ok(Reading::Translated(own(typed)));
    };
    let program = PlainProgram::of(&name)?;
    let participant = program.participant;
    let flags = &participant.spec().flags;
    let before = &typed[..at];
    let given = &typed[at + 1..];
    let words = Vec::from_iter(given.iter().map(|word| word.to_string_lossy().into_owned()));
    if let Some(first) = words.first()
        && shortcuts::takes_harness(first)
        && !flags.grammar.knows_command(first)
        && program.is_subcommand(first) != Finding::Yes
    {
        return Ok(Reading::Translated(own(typed)));
    }
    match flags.meaning_of(&words, &program) {
        Meaning::Plain => match program.take_over(given, None)? {},
        Meaning::Headless { options_at } => match program.take_over(given, Some(options_at))? {},
        Meaning::Unfollowed { option, why, options_at } => {
            output::say(&format!("{participant} runs without tandem, because of {option}: {why}"));
            match program.take_over(given, Some(options_at))? {}
        }
        Meaning::Unquoted(quoted) => {
            let options = before.iter().skip(1).map(|word| word.to_string_lossy().into_owned());
            let line = [vec!["tandem".to_owned()], options.collect(), vec![name], quoted].concat();
            let line = shlex::try_join(line.iter().map(String::as_str))?;
            Ok(Reading::Mistaken(format!("that is no command; a prompt needs quotes:\n  {line}")))
        }
        Meaning::Conversation(_) if given.iter().any(|word| word.to_str().is_none()) => {
            Ok(Reading::Mistaken("an argument is not UTF-8".to_owned()))
        }
        Meaning::Conversation(it) => Ok(Reading::Translated(translate(before, participant, it))),
    }
}

/// `before` is the program's name, and any of tandem's options that stand before the harness's.
fn translate(before: &[OsString], active: Participant, conversation: Conversation) -> Translated {
    let Conversation { mut resumption, name, prompt, folder, args } = conversation;
    let has_continue = before.iter().any(|word| word == "-c" || word == "--continue");
    let mut words = vec![format!("--active={active}")];
    if has_continue {
        resumption.get_or_insert(Resumption::Latest);
    } else if resumption.is_some() {
        words.push("--continue".to_owned());
    }
    words.extend(name.map(|name| format!("--name={name}")));
    words.extend(prompt.map(|prompt| format!("--prompt={prompt}")));
    words.push("--".to_owned());
    words.extend(args);
    let words = before.iter().cloned().chain(words.into_iter().map(OsString::from)).collect();
    Translated { words, resumption, folder }
}

/// A participant's program, as it runs without tandem.
struct PlainProgram {
    participant: Participant,
    env: Environment,
}

impl PlainProgram {
    fn of(name: &str) -> Result<Self> {
        let inherited = Environment::of_process()?;
        let mut users = inherited.clone().restored();
        users.unset(PARTICIPANT);
        let all = Participant::all(&users, &rules::load_config(&users)?);
        let is_meant = |it: &Participant| {
            it.name == name || (!it.config.is_profile() && it.spec().tag == name)
        };
        let participant = all.into_iter().find(is_meant).context("that is no harness")?;
        // Only a profile has an environment of its own. A plain `claude` keeps the inherited one, so
        // an agent that runs it stays on its account, as it would without tandem.
        let mut env =
            if participant.config.is_profile() { participant.env.clone() } else { inherited };
        let depth = depth_of(&env);
        env.set(DEPTH, (depth + 1).to_string());
        Ok(Self { participant, env })
    }

    /// Replaces this process. `options_at` is set if the program will take turns.
    fn take_over(&self, given: &[OsString], options_at: Option<usize>) -> Result<Infallible> {
        let participant = self.participant;
        let path = participant.program_path()?;
        let is_shallow = depth_of(&self.env) <= DEEPEST;
        ensure!(is_shallow, wrappers::leads_back(&path, participant.name()));
        let mut env = self.env.clone();
        let mut args = given.to_vec();
        if participant.config.is_profile() {
            // Not every harness makes its home folder by itself.
            if let Some(home) = &participant.config.home {
                private::create_folder(&env.clone().restored().expanded(home))?;
            }
            env = (participant.spec().flags.grammar.keep_to_account)(&env)?;
            // A profile's arguments may be what keeps its turns from the usual provider.
            if let Some(at) = options_at {
                args.splice(at..at, participant.config.args.iter().map(OsString::from));
            }
        }
        let error = env.command(&path).args(args).exec();
        Err(error).context(Problem::failed(format!("cannot start {}", path.display())))
    }
}

fn depth_of(env: &Environment) -> u32 {
    let depth = env.get(DEPTH).and_then(|depth| depth.to_str()?.parse::<u16>().ok());
    depth.map_or(0, u32::from)
}

impl Surroundings for PlainProgram {
    fn is_subcommand(&self, word: &str) -> Finding {
        match self.participant.program_path() {
            Ok(path) => command_line::ask_about_word(&self.env, &path, word),
            Err(_) => Finding::Unknown,
        }
    }

    fn is_folder(&self, word: &str) -> bool {
        self.env.cwd.join(word).is_dir()
    }

    fn has_session(&self, id: &str) -> bool {
        self.participant.list(None).iter().any(|native| native.id == id)
    }
}
