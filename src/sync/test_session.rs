//! For tests: a session of some harnesses, with stand-ins for their programs.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;

use super::{Goal, sync};
use crate::access::Roster;
use crate::conversation::Event;
use crate::convert::DefaultConverter;
use crate::doctor::{self, Verdict};
use crate::harness::{Decoded, HarnessRef, Native};
use crate::participant::Participant;
use crate::platform::environment::Environment;
use crate::session;
use crate::session::Client;
use crate::store::{SessionKind, State};

/// A harness may store its sessions in another way in each.
pub const VERSIONS: [&str; 2] = ["1.0.0", "2.0.0"];

pub struct TestSession {
    pub env: Environment,
    pub session: String,
    harnesses: Vec<HarnessRef>,
    participants: Vec<Participant>,
    files: Vec<(PathBuf, Vec<u8>)>,
    _folder: TempDir,
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

impl TestSession {
    pub fn new(harnesses: &[HarnessRef]) -> Self {
        Self::of_version(harnesses, VERSIONS[0])
    }

    /// Every stand-in says that it is of this version.
    pub fn of_version(harnesses: &[HarnessRef], version: &str) -> Self {
        // In memory where there is such a place: thousands of runs sync to disk.
        let folder = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
        let (root, home) = (folder.path(), folder.path().join("home"));
        fs::create_dir_all(home.join(".tandem")).unwrap();
        let names: Vec<&str> = harnesses.iter().map(|harness| harness.name()).collect();
        fs::write(home.join(".tandem/config.toml"), format!("harnesses = {names:?}")).unwrap();
        for name in names {
            let fake = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/fake-harness.sh");
            std::os::unix::fs::symlink(fake, root.join(name)).unwrap();
            fs::write(home.join(format!("{name}.version")), version).unwrap();
        }
        let mut env = Environment::cleared(&home, root);
        env.set("PATH", format!("{}:/usr/bin:/bin", root.display()));
        let client = Client::open(env.clone(), Arc::new(DefaultConverter)).unwrap();
        let session = client
            .store()
            .add_session(
                "a1b2c3d4e5f6",
                None,
                SessionKind::User,
                root,
                Roster::here(client.installation()).candidates[0],
            )
            .unwrap();
        for participant in Roster::here(client.installation()).candidates {
            if let Some(native) = participant.harness.simulator().blank(&env) {
                client
                    .store()
                    .add_replica(session.conversation, participant, &native, State::Current)
                    .unwrap();
            }
        }
        session::catch_up(&client.engine, &session).unwrap().complete().unwrap();
        Self {
            env,
            session: session.id,
            harnesses: harnesses.to_vec(),
            participants: Roster::here(client.installation()).candidates,
            files: Vec::new(),
            _folder: folder,
        }
    }

    pub fn participant(&self, harness: HarnessRef) -> Participant {
        *self.participants.iter().find(|participant| participant.harness == harness).unwrap()
    }

    pub fn client(&self) -> Client {
        Client::open(self.env.clone(), Arc::new(DefaultConverter)).unwrap()
    }

    pub fn sync(&self) {
        self.sync_to(Goal::default());
    }

    pub fn sync_to(&self, goal: Goal) {
        sync(&self.client().engine, &self.session, goal).unwrap().complete().unwrap();
    }

    pub fn remember(&mut self) {
        let files = files_in(&self.env.home).into_iter();
        self.files = files.map(|path| (path.clone(), fs::read(path).unwrap())).collect();
    }

    /// Rewrites the remembered files in place, so that they keep their identities.
    pub fn restore(&self) {
        for path in files_in(&self.env.home) {
            match self.files.iter().find(|(known, _)| *known == path) {
                Some((_, bytes)) => fs::write(path, bytes).unwrap(),
                None => fs::remove_file(path).unwrap(),
            }
        }
    }

    pub fn native(&self, harness: HarnessRef) -> Native {
        self.native_in(&self.client(), harness)
    }

    fn native_in(&self, client: &Client, harness: HarnessRef) -> Native {
        let conversation = client.store().session(&self.session).unwrap().conversation;
        client
            .store()
            .current_replica(conversation, self.participant(harness))
            .unwrap()
            .unwrap()
            .native
    }

    pub fn natives(&self) -> Vec<Native> {
        let client = self.client();
        self.harnesses.iter().map(|&harness| self.native_in(&client, harness)).collect()
    }

    pub fn turn(&self, harness: HarnessRef, word: &str) {
        harness.simulator().prompt(&self.native(harness), word);
    }

    /// The last word of each event that the harness would give its model.
    pub fn words(&self, harness: HarnessRef) -> Vec<String> {
        self.words_in(&self.client(), harness)
    }

    fn words_in(&self, client: &Client, harness: HarnessRef) -> Vec<String> {
        let (mut words, mut marks) = (Vec::new(), HashMap::new());
        let mut transcript =
            harness.open(&self.env, &self.native_in(client, harness), None).unwrap();
        for decoded in transcript.findings() {
            match decoded.unwrap() {
                Decoded::Event(found) => {
                    if matches!(found.event, Event::Compaction(_)) {
                        words.clear();
                    }
                    words.extend(found.event.message().text.rsplit(' ').next().map(str::to_owned));
                }
                Decoded::Cut { .. } => words = vec!["digest".to_owned()],
                Decoded::Mark { name, same_as } => {
                    let there =
                        same_as.and_then(|other| marks.get(&other)).unwrap_or(&words).clone();
                    marks.insert(name, there);
                }
                Decoded::Branch(branch) if branch.may_split_turn || branch.from.is_some() => {
                    let there =
                        branch.from.map_or(Some(Vec::new()), |name| marks.get(&name).cloned());
                    words = there.unwrap_or(words);
                }
                _ => {}
            }
        }
        words
    }

    /// Each side has each word once, and the doctor finds nothing wrong.
    #[track_caller]
    pub fn check(&self, sorted: &[&str], when: &str) {
        let client = self.client();
        for &harness in &self.harnesses {
            let mut words = self.words_in(&client, harness);
            words.sort_unstable();
            assert_eq!(words, sorted, "in {harness}, {when}");
            let session = client.store().session(&self.session).unwrap();
            let check =
                doctor::examine_replica(client.store(), &session, self.participant(harness));
            assert!(check.status == Verdict::Ok, "in {harness}, {when}: {}", check.detail);
        }
    }
}
