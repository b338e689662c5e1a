//! This machine as tandem sees it: the configuration, the database and the installed harnesses.

use std::cell::{OnceCell, RefCell};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use crate::config::Config;
use crate::conversation::headline;
use crate::convert::Converter;
use crate::harness::compat;
use crate::harness::{self, Account, HarnessRef, Model, Program};
use crate::platform::environment::Environment;
use crate::store::{Detected, Limits, ReadState, Session, Store};

pub struct Host {
    pub env: Environment,
    pub config: Config,
    pub store: Store,
    pub converter: Arc<dyn Converter>,
    pub progress: Option<Box<dyn Progress>>,
    installed: OnceCell<Vec<HarnessRef>>,
    /// The `ARGS` of `tandem -- ARGS`, and whose they are.
    given: RefCell<Option<(HarnessRef, Vec<String>)>>,
}

/// Told how far long work has come.
pub trait Progress: Send {
    fn advance(&self, what: &str, done: u64, total: u64);
    fn finish(&self);
}

pub fn database_path(env: &Environment) -> PathBuf {
    env.tandem_home().join("tandem.db")
}

pub fn load_config(env: &Environment) -> Result<Config> {
    Config::load(&env.tandem_home().join("config.toml"), &harness::names())
}

pub fn find_program(env: &Environment, config: &Config, harness: HarnessRef) -> Result<PathBuf> {
    let Some(binary) = config.harness(harness.name()).binary else {
        return env.find_program(harness.name()).with_context(|| {
            let install = compat::of(harness.name()).install_command();
            format!("{harness} is not installed, or not on PATH; install it with: {install}")
        });
    };
    let path = binary
        .strip_prefix("~/")
        .map_or_else(|| PathBuf::from(&binary), |rest| env.home.join(rest));
    env.find_program(path).with_context(|| {
            let install = compat::of(harness.name()).install_command();
            format!("cannot run {binary:?}; correct `{harness}.binary` in config.toml, or install it with: {install}")
        })
}

/// Changes whenever the file does.
fn identity(path: &Path) -> Result<String> {
    let file = path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
    Ok(format!("{} {} {}.{}", file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

impl Host {
    pub fn open(env: Environment, converter: Arc<dyn Converter>) -> Result<Self> {
        let config = load_config(&env)?;
        Ok(Self {
            store: Store::open(&database_path(&env))?,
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
            store: Store::open(self.store.path())?,
            converter: Arc::clone(&self.converter),
            progress: None,
            installed: self.harnesses().into(),
            given: self.given.clone(),
        })
    }

    pub fn advance(&self, what: &str, done: u64, total: u64) {
        self.progress.iter().for_each(|progress| progress.advance(what, done, total));
    }

    /// The harnesses that take part in a session, in switching order: the installed candidates.
    pub fn harnesses(&self) -> Vec<HarnessRef> {
        let is_installed = |&harness: &HarnessRef| self.program_path(harness).is_ok();
        let find = || self.candidates().into_iter().filter(is_installed).collect();
        self.installed.get_or_init(find).clone()
    }

    /// The candidates that the configuration or the session has, whether installed or not.
    pub fn members(&self, session: Option<&Session>) -> Result<Vec<HarnessRef>> {
        let replicas = session.map(|session| self.store.current_replicas(session.conversation));
        let replicas = replicas.transpose()?.unwrap_or_default();
        let (mut members, installed) = (self.candidates(), self.harnesses());
        members.retain(|harness| {
            installed.contains(harness)
                || !self.config.harnesses.is_empty()
                || self.config.harness(harness.name()).binary.is_some()
                || replicas.iter().any(|replica| replica.harness == *harness)
        });
        Ok(members)
    }

    /// Those that `harnesses` in config.toml names, or else all.
    pub fn candidates(&self) -> Vec<HarnessRef> {
        match &self.config.harnesses[..] {
            [] => harness::ALL.to_vec(),
            names => names.iter().filter_map(|name| harness::by_name(name).ok()).collect(),
        }
    }

    pub fn program_path(&self, harness: HarnessRef) -> Result<PathBuf> {
        find_program(&self.env, &self.config, harness)
    }

    /// The harness's program as far as is known without starting it, for reading its settings.
    fn settings(&self, harness: HarnessRef) -> Program {
        let path = self.program_path(harness).unwrap_or_default();
        let known = identity(&path).and_then(|identity| self.store.detected(&path, &identity));
        let version = known.ok().flatten().map(|known| known.version);
        let args = self.args(harness);
        Program { path, version, features: Vec::new(), args, env: self.env.clone() }
    }

    fn args(&self, harness: HarnessRef) -> Vec<String> {
        let given = self.given.borrow().clone().filter(|(whose, _)| *whose == harness);
        let given = given.map(|(_, args)| args).unwrap_or_default();
        [self.config.harness(harness.name()).args, given].concat()
    }

    pub fn account(&self, harness: HarnessRef) -> Account {
        harness.account(&self.settings(harness))
    }

    /// The model of the harness's next turn, in a replica with this read state.
    pub fn model(&self, harness: HarnessRef, session: &Session, read: &ReadState) -> Model {
        let mut program = self.settings(harness);
        program.env.move_to(&session.cwd);
        harness.model(&program, read.model.as_deref(), read.window)
    }

    /// What is known of the limits of the account in use.
    pub fn limits(&self, harness: HarnessRef) -> Limits<'_> {
        self.store.limits(harness, &self.account(harness))
    }

    /// Has `args` follow those of config.toml from now on, in place of any given before. They may
    /// decide how a native session has to be made.
    pub fn give_args(&self, harness: HarnessRef, args: &[String]) -> Result<()> {
        let checked = harness.flags().check_given(args);
        checked.with_context(|| format!("cannot give those arguments to {harness}"))?;
        self.given.replace(Some((harness, args.to_vec())));
        Ok(())
    }

    /// The harness's program, to run in the current folder.
    pub fn program(&self, harness: HarnessRef) -> Result<Program> {
        let path = self.program_path(harness)?;
        let detected = self.detect(harness, &path)?;
        let (version, features) = detected.map(|found| (found.version, found.features)).unzip();
        let compat = compat::of(harness.name());
        if let Some((version, first)) = version.as_ref().zip(compat.unusable_from.as_ref())
            && version >= first
        {
            bail!(
                "this tandem cannot use {harness} {version}; update tandem, install an older \
                 one with `{}`, or leave {harness} out of `harnesses` in config.toml",
                compat.install_command()
            );
        }
        let checked = harness.flags().check_lasting(&self.config.harness(harness.name()).args);
        checked.with_context(|| format!("cannot use `{harness}.args` in config.toml"))?;
        Ok(Program {
            path,
            version,
            features: features.unwrap_or_default(),
            args: self.args(harness),
            env: self.env.clone(),
        })
    }

    /// The harness's program, to run in the session's folder and on its behalf.
    pub fn program_in(&self, harness: HarnessRef, session: &Session) -> Result<Program> {
        if !session.cwd.is_dir() {
            bail!(
                "the session's folder {} is gone; put it back to continue",
                session.cwd.display()
            );
        }
        let mut program = self.program(harness)?;
        program.env.move_to(&session.cwd);
        program.env.set("TANDEM_SESSION", &session.id);
        Ok(program)
    }

    fn detect(&self, harness: HarnessRef, path: &Path) -> Result<Option<Detected>> {
        let identity = identity(path)?;
        if let Some(known) = self.store.detected(path, &identity)? {
            return Ok(Some(known));
        }
        let output = self.env.command(path).arg("--version").stdin(Stdio::null()).output();
        let output = output.with_context(|| format!("cannot start {}", path.display()))?;
        let Some(version) = compat::version_in(&String::from_utf8_lossy(&output.stdout)) else {
            ensure!(
                output.status.success(),
                "{} does not run ({}): {}; reinstall it with: {}",
                path.display(),
                output.status,
                headline(&String::from_utf8_lossy(&[output.stderr, output.stdout].concat()), 200),
                compat::of(harness.name()).install_command()
            );
            return Ok(None);
        };
        let detected =
            Detected { features: harness.features(self.env.command(path), &version), version };
        self.store.remember_detected(path, &identity, &detected)?;
        Ok(Some(detected))
    }

    /// A warning if the version is neither in the accepted range nor proven by a probe.
    pub fn version_warning(
        &self,
        harness: HarnessRef,
        program: &Program,
    ) -> Result<Option<String>> {
        let accepted = &compat::of(harness.name()).accepted;
        let problem = match &program.version {
            Some(version)
                if accepted.matches(version)
                    || self.store.has_passed_probe(harness, version)? =>
            {
                return Ok(None);
            }
            Some(version) => {
                format!("{harness} {version} is outside the tested range ({accepted})")
            }
            None => format!("`{} --version` names no version", program.path.display()),
        };
        Ok(Some(format!("{problem}; `tandem doctor --probe` checks that it works, at no cost")))
    }
}
