//! A participant's program: its version, its account and its model, and the command that starts it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::access::{PARTICIPANT, Roster};
use crate::conversation::{Key, headline};
use crate::harness::{Account, CacheLifetime, Model, Program, compat};
use crate::installation::Installation;
use crate::participant::Participant;
use crate::platform::{private, wrappers};
use crate::problem::{self, Hint, Problem};
use crate::store::{self, Detected, LimitStatus, Limits, Session, Store};

/// The participant's program, to run in the current folder. It is asked for its version once after
/// each update.
pub fn find(store: &Store, participant: Participant) -> Result<Program> {
    let path = participant.program_path()?;
    let detected = detect(store, participant, &path)?;
    let checked = participant.spec().flags.check_lasting(&participant.config.args);
    checked.with_context(|| format!("cannot use `{participant}.args` in config.toml"))?;

    let mut program = Program::new(path, participant.args(), participant.env.clone());
    if let Some(Detected { version, features }) = detected {
        program.version = Some(version);
        program.features = features;
    }
    Ok(program)
}

/// The participant's program, to run in the session's folder and on its behalf.
pub fn for_session(
    installation: &Installation,
    participant: Participant,
    session: &Session,
) -> Result<Program> {
    ensure!(
        session.folder().is_dir(),
        Problem::missing(format!("the session's folder {} is gone", session.cwd.display())).advise(
            format!(
                "put it back, or run `tandem move --session {} .` where the project is now",
                session.id
            )
        )
    );
    Roster::of(installation, session)?.ensure_may_know(participant.name())?;
    // Not every harness makes its home folder by itself.
    if let Some(home) = &participant.config.home {
        private::create_folder(&installation.env.expanded(home))?;
    }
    let mut program = find(&installation.store, participant)?;
    program.env.move_to(session.folder());
    program.env.set(PARTICIPANT, participant.name());
    program.env.set("TANDEM_SESSION", &session.id);
    program.has_moved = session.moved_to.is_some();
    Ok(program)
}

/// The participant's program as far as is known without starting it, for reading its settings.
fn settings(store: &Store, participant: Participant) -> Program {
    let path = participant.program_path().unwrap_or_default();
    let known = file_identity(&path).and_then(|identity| store.detected(&path, &identity));
    let version = known.ok().flatten().map(|known| known.version);
    Program { version, ..Program::new(path, participant.args(), participant.env.clone()) }
}

/// Like [`settings`], for the settings that hold in `folder`.
pub fn settings_in(store: &Store, participant: Participant, folder: &Path) -> Program {
    let mut program = settings(store, participant);
    program.env.move_to(folder);
    program
}

/// The account that the participant uses. A profile's `env` may lead to another provider, so it counts
/// as part of the account.
pub fn account(store: &Store, participant: Participant) -> Account {
    let mut account = participant.harness.account(&settings(store, participant));
    for (name, value) in &participant.config.env {
        account.provider.push(Key::of(name).part(value).to_string());
    }
    account
}

/// The model of the participant's next turn, in a replica with this context.
pub fn model(
    store: &Store,
    participant: Participant,
    session: &Session,
    context: &store::Context,
) -> Model {
    let program = settings_in(store, participant, session.folder());
    participant.harness.model(&program, context.model.as_deref(), context.window)
}

/// How long the breakpoints last that the participant's harness sets. `None` if tandem knows of none.
pub fn cache_lifetime(
    store: &Store,
    participant: Participant,
    session: &Session,
) -> Option<CacheLifetime> {
    let lifetime_of = participant.spec().cache_lifetime?;
    lifetime_of(&settings_in(store, participant, session.folder()))
}

/// The model of the participant's next turn in the session's current conversation.
pub fn next_model(store: &Store, participant: Participant, session: &Session) -> Result<Model> {
    let replica = store.current_replica(session.conversation, participant)?;
    let context = replica.map(|replica| replica.context).unwrap_or_default();
    Ok(model(store, participant, session, &context))
}

/// What is known of the limits of the participant's account.
pub fn limits(store: &Store, participant: Participant) -> Limits<'_> {
    store.limits(participant, &account(store, participant))
}

/// The limits of the participant's account, for the model that it would use in this session.
pub fn limit_status(
    store: &Store,
    participant: Participant,
    session: &Session,
) -> Result<LimitStatus> {
    let model = next_model(store, participant, session)?;
    limits(store, participant).limit_status(model.name.as_deref())
}

/// Like [`limit_status`], for a new session in `folder`.
pub fn limit_status_in(
    store: &Store,
    participant: Participant,
    folder: &Path,
) -> Result<LimitStatus> {
    let model = participant.harness.model(&settings_in(store, participant, folder), None, None);
    limits(store, participant).limit_status(model.name.as_deref())
}

/// Whether a task may pass from one participant to the other unasked, as far as accounts go: a second
/// account of the same harness takes one only with `failover = true`.
pub fn may_pass(store: &Store, from: Participant, to: Participant) -> bool {
    to.config.takes_over
        || from.harness != to.harness
        || account(store, from).key() == account(store, to).key()
}

/// A warning if the program's version is neither in the accepted range nor proven by a probe.
pub fn version_warning(
    store: &Store,
    participant: Participant,
    program: &Program,
) -> Result<Option<Problem>> {
    let accepted = |version| &compat::of(participant.harness).release(version).accepted;
    let cause = match &program.version {
        Some(version)
            if accepted(version).matches(version)
                || store.has_passed_probe(participant.harness, version)? =>
        {
            return Ok(None);
        }
        Some(version) => {
            format!("{participant} {version} is outside the tested range ({})", accepted(version))
        }
        None => format!("`{} --version` names no version", program.path.display()),
    };
    let probe = Hint::Probe { effect: "checks that it works, at no cost" };
    Ok(Some(Problem::new(problem::Kind::Untested, cause).with_hint(probe)))
}

/// A text that changes whenever the file at `path` does.
pub fn file_identity(path: &Path) -> Result<String> {
    let file = path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
    Ok(format!("{} {} {}.{}", file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

/// The version and the features of the program at `path`. `None` if it runs, but names no version.
fn detect(store: &Store, participant: Participant, path: &Path) -> Result<Option<Detected>> {
    let identity = file_identity(path)?;
    if let Some(known) = store.detected(path, &identity)? {
        return Ok(Some(known));
    }
    let output = wrappers::ask_for_version(&participant.env, path);
    let output = output.with_context(|| format!("cannot start {}", path.display()))?;
    ensure!(!wrappers::is_from_tandem(&output), wrappers::leads_back(path, participant.name()));
    let Some(version) = compat::version_in(&String::from_utf8_lossy(&output.stdout)) else {
        let said = [output.stderr, output.stdout, output.status.to_string().into()].concat();
        if !output.status.success() {
            let said = headline(&String::from_utf8_lossy(&said), 200);
            let install = compat::of(participant.harness).install_command();
            let broken = Problem::failed(format!("{} does not run: {said}", path.display()));
            bail!(broken.advise(format!("reinstall it with: {install}")));
        }
        return Ok(None);
    };
    let features = match participant.spec().features {
        Some(find_features) => find_features(participant.env.command(path), &version),
        None => Default::default(),
    };
    let detected = Detected { version, features };
    store.remember_detected(path, &identity, &detected)?;
    Ok(Some(detected))
}
