//! Has another harness review the working tree's changes.

use anyhow::{Context, Result, ensure};

use super::headless::{answer, converse, with_scratch};
use super::turn::TurnOutcome;
use super::{ensure_takes_part, limits};
use crate::conversation::Event;
use crate::convert::attribution::TANDEM_TAG;
use crate::harness::Access;
use crate::host::Host;
use crate::participant::Participant;
use crate::platform::git::Git;
use crate::store::Session;
use crate::sync::{self, Goal};
use crate::{setup, terminal};

/// The reviewer reads the rest from the files.
const DIFF_BYTES: usize = 150_000;
const REQUEST: &str = "The user asks for a review of the uncommitted changes in the working tree.";

/// The request and the findings join the conversation; the diff and the reviewer's steps do not.
pub fn review(
    host: &Host,
    session: &Session,
    on: Option<Participant>,
    on_progress: fn(&str),
) -> Result<TurnOutcome> {
    // A turn that nobody has synced may have changed the folder.
    sync::catch_up_journal(host, &session.id);
    let session = &host.store.session(&session.id)?;
    let others = [
        limits::fallbacks(host, session, session.active)?,
        limits::others(host, session, session.active)?,
    ];
    let next = || others.concat().into_iter().find(|&other| host.program(other).is_ok());
    let participant = on.or_else(next).unwrap_or(session.active);
    ensure_takes_part(host, session, participant)?;
    let mut program = host.program_in(participant, session)?;
    let changes = changes(&Git { env: &host.env, folder: session.folder() })?;
    // Anyone may have made them.
    let changes = host.pass(Event::Note, &changes, None, Some(participant));
    setup::supply(host, session, participant, &mut program)
        .iter()
        .for_each(|note| on_progress(note));
    participant.consulting()?.confine(&mut program, Access::Read)?;
    let request = format!("{TANDEM_TAG} {REQUEST}");
    let prompt = format!(
        "{request} Judge them against what this conversation set out to do, and change nothing. \
         Report bugs, regressions, unmet requirements and missing tests, the worst first, each with \
         its file and line. If you find none, say so.\n\n{changes}"
    );
    on_progress(&format!("{participant} is reviewing…"));
    let (answer, ended) =
        with_scratch(host, session, &program, participant, None, |scratch, watched| {
            let output =
                converse(participant, &program, &watched.native, &prompt, terminal::run_headless)?;
            let findings = answer(host, scratch, &output);
            if let Ok(findings) = &findings {
                sync::add_turn(host, scratch, &request, findings)?;
            }
            Ok((findings, output.ended))
        })?;
    let report = sync::sync(host, &session.id, Goal::default())?;
    let answer = answer.map(|it| host.to_reader(Event::Answer, &it, Some(participant)));
    Ok(TurnOutcome { participant, answer, is_terminated: ended.terminated, report })
}

/// A list of the changed and the new files, and their diff as far as it fits.
fn changes(git: &Git) -> Result<String> {
    let root =
        git.run(&["rev-parse", "--show-toplevel"]).context("a review needs a git repository")?;
    let git = Git { folder: root.as_ref(), ..*git };
    let listed = git.run(&["status", "--porcelain", "--untracked-files=all"])?;
    ensure!(!listed.is_empty(), "there is nothing to review: {root} has no uncommitted changes");
    let empty_tree = |_| git.run(&["hash-object", "-t", "tree", "/dev/null"]);
    let base = git.run(&["rev-parse", "--verify", "HEAD"]).or_else(empty_tree)?;
    let plain = ["diff", "--no-color", "--no-ext-diff", "--no-textconv"];
    let mut diff = git.run(&[&plain[..], &[&base, "--"]].concat())? + "\n";
    let untracked = git.run(&["ls-files", "-z", "--others", "--exclude-standard"])?;
    for file in untracked.split_terminator('\0') {
        let size = git.folder.join(file).symlink_metadata().map_or(0, |file| file.len());
        if diff.len() as u64 + size <= DIFF_BYTES as u64 {
            // It exits with 1 because the two differ.
            let added =
                git.output(&[&plain[..], &["--no-index", "--", "/dev/null", file]].concat())?;
            diff += &String::from_utf8_lossy(&added.stdout);
        }
    }
    let fitted = |text: &str, bytes| text[..text.floor_char_boundary(bytes)].to_owned();
    Ok(format!(
        "The changed files, relative to {root}:\n{}\n\nTheir diff follows, up to {} kB; read any \
         file that it lacks.\n{}",
        fitted(&listed, DIFF_BYTES / 10),
        DIFF_BYTES / 1000,
        fitted(&diff, DIFF_BYTES)
    ))
}
