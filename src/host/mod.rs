//! This machine as tandem sees it: the configuration, the database and the installed harnesses.

mod roster;

use std::cell::{OnceCell, RefCell};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::access::{Audience, Gate, PARTICIPANT, Roster, rules};
use crate::config::Config;
use crate::conversation::{Event, Key, headline};
use crate::convert::Converter;
use crate::convert::credentials::Masks;
use crate::harness::compat;
use crate::harness::{self, Account, Model, Program};
use crate::participant::Participant;
use crate::platform::environment::Environment;
use crate::platform::private;
use crate::problem::{self, Hint, Problem};
use crate::store::{self, Content, Detected, Limits, Session, Store};

pub struct Host {
    pub env: Environment,
    pub config: Config,
    pub store: Store,
    pub converter: Arc<dyn Converter>,
    pub masks: Masks,
    pub progress: Option<Box<dyn Progress>>,
    /// Who has started this tandem, and reads what it prints.
    pub reader: Audience,
    /// tandem itself has started the reader, and has put the reader's name in its environment.
    is_reader_named: bool,
    installed: OnceCell<Vec<Participant>>,
    /// The `ARGS` of `tandem -- ARGS`, and whose they are.
    given: RefCell<Option<(Participant, Vec<String>)>>,
}

/// Told how far long work has come.
pub trait Progress: Send {
    fn advance(&self, what: &str, done: u64, total: u64);
    fn finish(&self);
}

pub fn database_path(env: &Environment) -> PathBuf {
    env.tandem_home().join("tandem.db")
}

pub fn config_path(env: &Environment) -> PathBuf {
    env.tandem_home().join("config.toml")
}

pub fn load_config(env: &Environment) -> Result<Config> {
    let mut config = Config::load(&config_path(env), &harness::names())?;
    rules::check_folders(env, &mut config);
    Ok(config)
}

/// A text that changes whenever the file at `path` does.
fn identity(path: &Path) -> Result<String> {
    let file = path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
    Ok(format!("{} {} {}.{}", file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

impl Host {
    pub fn open(env: Environment, converter: Arc<dyn Converter>) -> Result<Self> {
        let inherited = env.clone();
        let mut env = env.restored();
        env.unset(PARTICIPANT);
        let config = load_config(&env)?;
        let participants = Participant::all(&env, &config);
        Roster::of(&env, &config, &participants, std::slice::from_ref(&env.cwd), |_| false)?;
        Ok(Self {
            reader: Audience::of_process(&inherited, &participants),
            is_reader_named: inherited.get(PARTICIPANT).is_some(),
            store: Store::open(&database_path(&env), participants)?,
            masks: Masks::new(&config),
            env,
            config,
            converter,
            progress: None,
            installed: OnceCell::new(),
            given: RefCell::default(),
        })
    }

    /// The same host with its own connection, for another thread.
    pub fn reopen(&self) -> Result<Self> {
        Ok(Self {
            env: self.env.clone(),
            config: self.config.clone(),
            store: Store::open(self.store.path(), self.store.participants.clone())?,
            converter: Arc::clone(&self.converter),
            masks: self.masks.clone(),
            progress: None,
            reader: self.reader,
            is_reader_named: self.is_reader_named,
            installed: self.installed().clone().into(),
            given: self.given.clone(),
        })
    }

    pub fn gate(&self) -> Gate<'_> {
        Gate {
            env: &self.env,
            config: &self.config,
            store: &self.store,
            converter: &*self.converter,
            masks: &self.masks,
            last_admitted: RefCell::default(),
        }
    }

    /// What the reader may have of some content, as text.
    pub fn show(&self, content: Content<Event>) -> Result<String> {
        self.gate().text(content, self.reader)
    }

    /// Makes the MCP client of this name the reader, unless tandem has itself said who that is.
    pub fn serve_client(&mut self, client: &str) {
        let is_known = self
            .reader
            .participant()
            .is_some_and(|known| self.is_reader_named || known.spec().login.client == client);
        if !is_known {
            self.reader = Audience::of_client(&self.env, &self.store.participants, client);
        }
    }

    pub fn advance(&self, what: &str, done: u64, total: u64) {
        if let Some(progress) = &self.progress {
            progress.advance(what, done, total);
        }
    }

    /// The participant's program as far as is known without starting it, for reading its settings.
    fn settings(&self, participant: Participant) -> Program {
        let path = participant.program_path().unwrap_or_default();
        let known = identity(&path).and_then(|identity| self.store.detected(&path, &identity));
        let version = known.ok().flatten().map(|known| known.version);
        Program { version, ..Program::new(path, self.args(participant), participant.env.clone()) }
    }

    pub fn settings_in(&self, participant: Participant, folder: &Path) -> Program {
        let mut program = self.settings(participant);
        program.env.move_to(folder);
        program
    }

    fn args(&self, participant: Participant) -> Vec<String> {
        let given = self.given.borrow().clone().filter(|(whose, _)| *whose == participant);
        let given = given.map(|(_, args)| args).unwrap_or_default();
        [participant.config.args.clone(), given].concat()
    }

    pub fn account(&self, participant: Participant) -> Account {
        let mut account = participant.harness.account(&self.settings(participant));
        account.provider.extend(
            participant
                .config
                .env
                .iter()
                .map(|(name, value)| Key::of(name).part(value).to_string()),
        );
        account
    }

    /// The model of the harness's next turn, in a replica with this context.
    pub fn model(
        &self,
        participant: Participant,
        session: &Session,
        context: &store::Context,
    ) -> Model {
        let program = self.settings_in(participant, session.folder());
        participant.harness.model(&program, context.model.as_deref(), context.window)
    }

    /// The same in the session's current conversation.
    pub fn next_model(&self, participant: Participant, session: &Session) -> Result<Model> {
        let replica = self.store.current_replica(session.conversation, participant)?;
        Ok(self.model(participant, session, &replica.map(|it| it.context).unwrap_or_default()))
    }

    /// What is known of the limits of the account in use.
    pub fn limits(&self, participant: Participant) -> Limits<'_> {
        self.store.limits(participant, &self.account(participant))
    }

    /// Has `args` follow those of config.toml from now on, in place of any given before. They may
    /// decide how a native session has to be made.
    pub fn give_args(&self, participant: Participant, args: &[String]) -> Result<()> {
        let checked = participant.spec().flags.check_given(args);
        checked.with_context(|| format!("cannot give those arguments to {participant}"))?;
        self.given.replace(Some((participant, args.to_vec())));
        Ok(())
    }

    /// The harness's program, to run in the current folder.
    pub fn program(&self, participant: Participant) -> Result<Program> {
        let path = participant.program_path()?;
        let detected = self.detect(participant, &path)?;
        let (version, features) = detected.map(|found| (found.version, found.features)).unzip();

        let checked = participant.spec().flags.check_lasting(&participant.config.args);
        checked.with_context(|| format!("cannot use `{participant}.args` in config.toml"))?;
        let program = Program::new(path, self.args(participant), participant.env.clone());
        Ok(Program { version, features: features.unwrap_or_default(), ..program })
    }

    /// The harness's program, to run in the session's folder and on its behalf.
    pub fn program_in(&self, participant: Participant, session: &Session) -> Result<Program> {
        ensure!(
            session.folder().is_dir(),
            "the session's folder {} is gone; put it back, or run `tandem move --session {} .` where the project is now",
            session.cwd.display(),
            session.id
        );
        self.ensure_may_know(participant.name(), Some(session))?;
        // Not every harness makes its home folder by itself.
        if let Some(home) = &participant.config.home {
            private::create_folder(&self.env.expanded(home))?;
        }
        let mut program = self.program(participant)?;
        program.env.move_to(session.folder());
        program.env.set(PARTICIPANT, participant.name());
        program.has_moved = session.moved_to.is_some();
        program.env.set("TANDEM_SESSION", &session.id);
        Ok(program)
    }

    fn detect(&self, participant: Participant, path: &Path) -> Result<Option<Detected>> {
        let identity = identity(path)?;
        if let Some(known) = self.store.detected(path, &identity)? {
            return Ok(Some(known));
        }
        let output = participant.env.command(path).arg("--version").stdin(Stdio::null()).output();
        let output = output.with_context(|| format!("cannot start {}", path.display()))?;
        let Some(version) = compat::version_in(&String::from_utf8_lossy(&output.stdout)) else {
            let said = [output.stderr, output.stdout, output.status.to_string().into()].concat();
            ensure!(
                output.status.success(),
                "{} does not run: {}; reinstall it with: {}",
                path.display(),
                headline(&String::from_utf8_lossy(&said), 200),
                compat::of(participant.harness).install_command()
            );
            return Ok(None);
        };
        let find = |find: fn(_, &_) -> _| find(participant.env.command(path), &version);
        let detected = Detected {
            features: participant.spec().features.map(find).unwrap_or_default(),
            version,
        };
        self.store.remember_detected(path, &identity, &detected)?;
        Ok(Some(detected))
    }

    /// A warning if the version is neither in the accepted range nor proven by a probe.
    pub fn version_warning(
        &self,
        participant: Participant,
        program: &Program,
    ) -> Result<Option<Problem>> {
        let accepted = |version| &compat::of(participant.harness).release(version).accepted;
        let cause = match &program.version {
            Some(version)
                if accepted(version).matches(version)
                    || self.store.has_passed_probe(participant.harness, version)? =>
            {
                return Ok(None);
            }
            Some(version) => {
                format!(
                    "{participant} {version} is outside the tested range ({})",
                    accepted(version)
                )
            }
            None => format!("`{} --version` names no version", program.path.display()),
        };
        let probe = Hint::Probe { effect: "checks that it works, at no cost" };
        Ok(Some(Problem::new(problem::Kind::Untested, cause).with_hint(probe)))
    }
}
