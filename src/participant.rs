//! Who takes part in a session: a harness under a name, with its own settings and environment.
//!
//! Everything above `harness/` speaks of participants. Each harness is one without configuration.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::{Serialize, Serializer};

use crate::config::{Config, ParticipantConfig};
use crate::harness::{
    self, Consulting, Credential, HarnessRef, Holder, Instance, Location, Lock, Login, Native,
    Spec, Storage, Transcript, compat,
};
use crate::platform::environment::Environment;
use crate::platform::wrappers;
use crate::problem::Problem;

#[derive(Clone, Copy, derive_more::Debug, derive_more::Deref, derive_more::Display)]
#[debug("{}", _0.name)]
#[display("{}", _0.name)]
#[deref(forward)]
pub struct Participant(&'static Settings);

pub struct Settings {
    pub name: String,
    pub harness: HarnessRef,
    pub config: ParticipantConfig,
    /// The harness's environment, which names the home that holds the participant's login and
    /// native sessions.
    pub env: Environment,
    /// The `ARGS` of `tandem -- ARGS`, while they hold for this participant.
    given_args: Mutex<Vec<String>>,
}

impl Participant {
    /// Every harness and profile, installed or not. They last as long as the process.
    pub fn all(env: &Environment, config: &Config) -> Vec<Self> {
        let has_profiles = config.participants.iter().any(ParticipantConfig::is_profile);
        let participant = |config: &ParticipantConfig| {
            let harness = harness::by_name(&config.harness)?;
            let login = &harness.spec().login;
            let mut env = environment_of(config, login, env);
            if has_profiles {
                for name in login.variables {
                    env.save(name);
                }
            }
            let name = config.name.clone();
            let config = config.clone();
            Some(Self::new(name, harness, config, env))
        };
        config.participants.iter().filter_map(participant).collect()
    }

    /// Stands for a profile of its harness that the configuration no longer has.
    pub fn renamed(self, name: &str) -> Self {
        Self::new(name.to_owned(), self.harness, self.config.clone(), self.env.clone())
    }

    fn new(name: String, harness: HarnessRef, config: ParticipantConfig, env: Environment) -> Self {
        let given_args = Mutex::default();
        Self(Box::leak(Box::new(Settings { name, harness, config, env, given_args })))
    }

    pub fn name(self) -> &'static str {
        &self.0.name
    }

    pub fn spec(self) -> &'static Spec {
        self.harness.spec()
    }

    /// The one rule for joining: every participant joins a conversation when it is first needed,
    /// and in any sync before that if this holds.
    pub fn joins_unasked(self) -> bool {
        self.spec().creates_quickly
    }

    pub fn program_path(self) -> Result<PathBuf> {
        let install = compat::of(self.harness).install_command();
        let Some(binary) = &self.config.binary else {
            return wrappers::find_program(&self.env, self.harness.name()).with_context(|| {
                Problem::missing(format!("{self} is not installed, or not on PATH"))
                    .advise(format!("install it with: {install}"))
            });
        };

        self.env.find_program(self.env.expanded(binary)).with_context(|| {
            let key = format!("`{self}.binary` in config.toml");
            Problem::missing(format!("cannot run {binary:?}"))
                .advise(format!("correct {key}, or install it with: {install}"))
        })
    }

    pub fn is_installed(self) -> bool {
        self.program_path().is_ok()
    }

    /// The arguments of config.toml, followed by any that were given on the command line.
    pub fn args(self) -> Vec<String> {
        let given = self.given_args.lock().unwrap_or_else(PoisonError::into_inner);
        self.spec().flags.grammar.combine(&self.config.args, &given)
    }

    /// Sets the arguments from the command line for every thread. More than a launch depends on them:
    /// they may choose the model, and decide how a native session has to be made.
    pub fn give_args(self, args: &[String]) -> Result<()> {
        let checked = self.spec().flags.check_given(args);
        checked.with_context(|| format!("cannot give those arguments to {self}"))?;
        *self.given_args.lock().unwrap_or_else(PoisonError::into_inner) = args.to_vec();
        Ok(())
    }

    pub fn consulting(self) -> Result<&'static dyn Consulting> {
        self.spec().consulting.with_context(|| format!("{self} cannot be confined to a question"))
    }

    pub fn locate(self, id: &str, last: Option<&Path>) -> Option<Location> {
        self.harness.locate(&self.env, id, last)
    }

    pub fn record_folders(self) -> Vec<PathBuf> {
        self.harness.record_folders(&self.env)
    }

    pub fn list(self, project: Option<&Path>) -> Vec<Native> {
        self.harness.list(&self.env, project)
    }

    pub fn open(self, native: &Native, saved: Option<&str>) -> Result<Box<dyn Transcript>> {
        self.harness.open(&self.env, native, saved)
    }

    pub fn holder(self, native: &Native) -> Option<Holder> {
        self.harness.holder(&self.env, native)
    }

    pub fn instances(self, native: &Native) -> Vec<Instance> {
        self.harness.instances(&self.env, native)
    }

    pub fn lock(self, native: &Native) -> Result<Lock> {
        self.spec().lock.map_or(Ok(Lock::Taken(Box::new(()))), |lock| lock(&self.env, &native.id))
    }

    /// The folder that the native session was last worked in.
    pub fn folder(self, native: &Native) -> Option<PathBuf> {
        match self.spec().storage {
            Storage::Files { identify, .. } => identify(&native.path)?.cwd,
            Storage::Database { describe, .. } => Some(describe(native)?.0),
        }
    }

    pub fn modified(self, native: &Native) -> Option<SystemTime> {
        match self.spec().storage {
            Storage::Files { .. } => native.path.metadata().and_then(|file| file.modified()).ok(),
            Storage::Database { describe, .. } => Some(describe(native)?.1),
        }
    }

    /// `None` on a file system that does not record it.
    pub fn created(self, native: &Native) -> Option<SystemTime> {
        match self.spec().storage {
            Storage::Files { .. } => native.path.metadata().and_then(|file| file.created()).ok(),
            Storage::Database { created, .. } => created(native),
        }
    }

    /// The files to watch: one of them changes whenever the native session does, and maybe at other
    /// times.
    pub fn files(self, native: &Native) -> Vec<PathBuf> {
        match self.spec().storage {
            Storage::Files { .. } => vec![native.path.clone()],
            Storage::Database { files, .. } => files(&native.path),
        }
    }
}

/// The user's environment with a participant's `home` and `env`. What is changed is saved, so that a
/// colleague or a worker starts from the user's own.
fn environment_of(config: &ParticipantConfig, login: &Login, users: &Environment) -> Environment {
    let mut env = users.clone();
    let home = config.home.as_ref().map(|home| (login.home, users.expanded(home).into_os_string()));
    for (name, value) in config.env.iter().map(|(name, value)| (&**name, value.into())).chain(home)
    {
        env.save(name);
        if value.is_empty() { env.unset(name) } else { env.set(name, value) }
    }
    env.home = env.get("HOME").map_or(env.home.clone(), PathBuf::from);

    let has_own_home =
        config.home.is_some() || config.env.get(login.home).is_some_and(|home| !home.is_empty());
    if has_own_home {
        for credential in login.credentials {
            if let Some(name) = users_login(credential, users, &env)
                && !config.env.contains_key(name)
            {
                env.save(name);
                env.unset(name);
            }
        }
    }
    env
}

/// The credential's variable, unless it holds the key to a gateway that the profile inherits too.
fn users_login(
    credential: &Credential,
    users: &Environment,
    profiles: &Environment,
) -> Option<&'static str> {
    match *credential {
        Credential::Always(name) => Some(name),
        Credential::UnlessForGateway { key, url, vendor_host } => {
            let gateway = users.get(url).filter(|it| !it.to_string_lossy().contains(vendor_host));
            let is_inherited = gateway.is_some() && gateway == profiles.get(url);
            (!is_inherited).then_some(key)
        }
    }
}

impl PartialEq for Participant {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Serialize for Participant {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&self.name)
    }
}
