//! Seeded sequences of turns, edits by hand, undos, redos and kills.

mod exact;
mod hazards;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::{UndoOptions, UndoRequest, undo};
use crate::checkpoint::Recorder;
use crate::conversation::{Event, Key, Message, Outcome, Tool, ToolUse};
use crate::harness::ALL;
use crate::platform::entries;
use crate::store::{Kind, NewEntry};
use crate::sync::test_session::TestSession;

/// Stands for the mode of a symbolic link.
const LINK: u32 = 0;
/// Of a larger file, only the start is compared.
const READ_AT_MOST: u64 = 1000;

/// Each with its content and its mode.
type Files = BTreeMap<PathBuf, (String, u32)>;

fn files_in(folder: &Path) -> Files {
    let mut files = Files::new();
    for path in entries(folder).filter(|path| !path.ends_with(".git")) {
        let about = path.symlink_metadata().unwrap();
        let name = PathBuf::from(path.file_name().unwrap());
        if about.is_dir() {
            files.extend(files_in(&path).into_iter().map(|(inner, it)| (name.join(inner), it)));
        } else if let Ok(target) = fs::read_link(&path) {
            files.insert(name, (target.display().to_string(), LINK));
        } else {
            let start = std::io::Read::take(fs::File::open(&path).unwrap(), READ_AT_MOST);
            let content = std::io::read_to_string(start).unwrap().replace('\0', "");
            files.insert(name, (content, about.permissions().mode() & 0o777));
        }
    }
    files
}

fn for_seeded<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |it| it.parse().unwrap());
    let config =
        Config { cases, failure_persistence: None, max_shrink_iters: 60, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&strategy, |value| {
        test(value);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

fn shell(command: &str) -> Tool {
    Tool::Shell { command: command.to_owned(), workdir: None }
}

/// A session of two harnesses, in a folder of its own.
struct Project {
    test: TestSession,
    folder: PathBuf,
    serial: usize,
}

impl Project {
    fn new() -> Self {
        let test = TestSession::new(&ALL[..2]);
        let folder = test.env.cwd.join("project");
        fs::create_dir(&folder).unwrap();
        test.client().store().set_project(&test.session, &folder).unwrap();
        Self { test, folder, serial: 0 }
    }

    /// No two are the same.
    fn word(&mut self) -> String {
        self.serial += 1;
        format!("w{:03}", self.serial)
    }

    /// `work` changes the files, and returns the turn's calls. Returns the turn's prompt.
    fn turn(&mut self, by: usize, work: impl FnOnce(&mut Self) -> Vec<Tool>) -> String {
        // Files' times are coarser than the clock, and must tell what was there before the turn.
        let earliest_start = Timestamp::now() + SignedDuration::from_millis(25);
        let client = self.test.client();
        let session = self.test.session.clone();
        let author = self.test.participant(ALL[by]);
        let recorder =
            Recorder::start(client.installation(), |trouble| panic!("{trouble}")).unwrap();
        let prompt = self.word();
        recorder.expect(&session);
        recorder.wait();
        std::thread::sleep(
            Timestamp::now().duration_until(earliest_start).try_into().unwrap_or_default(),
        );
        self.test.turn(ALL[by], &prompt);
        self.test.sync();
        recorder.look(&session, author, true);
        recorder.wait();

        let conversation = client.store().session(&session).unwrap().conversation;
        let turn = client.store().turn_count(&session).unwrap();
        for tool in work(self) {
            let outcome = Outcome::new(Message::new("ran"), false);
            let call = NewEntry {
                key: Key::of(self.word()),
                turn,
                opens_turn: false,
                kind: Kind::Tool,
                origin: None,
                author,
                at: None,
                event: &mut Event::Tool(ToolUse::new(tool, outcome)),
                kept: &[],
            };
            client.store().append(conversation, call).unwrap();
        }
        recorder.look(&session, author, false);
        recorder.wait();
        prompt
    }

    fn request(&self, request: &UndoRequest, options: UndoOptions) -> Result<()> {
        let client = self.test.client();
        let session = client.store().session(&self.test.session)?;
        undo(&client, &session, request, options, |_| Ok(true)).map(drop)
    }

    #[track_caller]
    fn assert_both_sides_have(&self, prompts: &[&str]) {
        self.test.sync();
        for harness in &ALL[..2] {
            let mut words = self.test.words(*harness);
            words.retain(|word| word.strip_prefix('w').is_some_and(|it| it.parse::<u32>().is_ok()));
            assert_eq!(words, prompts, "in {harness}");
        }
    }
}

fn last_turns(count: usize) -> UndoRequest {
    UndoRequest::LastTurns { count, keeps_files: false, keeps_conversation: false }
}

const REDO: UndoRequest = UndoRequest::Redo { keeps_conversation: false };
const REDO_FILES: UndoRequest = UndoRequest::Redo { keeps_conversation: true };
