//! Has another harness review the working tree's changes.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::headless::{answer, converse};
use super::launch::{self, Prepared, Purpose};
use super::second_try::Headless;
use super::silence;
use super::turn::TurnOutcome;
use super::{CallContext, consult};
use crate::access::{Audience, Roster, rules};
use crate::conversation::{Origin, TANDEM_TAG};
use crate::installation::Installation;
use crate::participant::Participant;
use crate::platform::git::{Git, top_of_repository};
use crate::platform::resolved;
use crate::problem::Problem;
use crate::programs;
use crate::session::Client;
use crate::session::announce_turn;
use crate::session::caller;
use crate::session::ensure_takes_part;
use crate::session::roster;
use crate::setup::prohibitions::DeniedFiles;
use crate::store::Provenance;
use crate::store::Session;
use crate::sync::{self, Goal};

/// The most of the diff that the reviewer's prompt holds. The reviewer reads the rest from the files.
const DIFF_BYTES: usize = 150_000;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Review {
    /// The reviewer, such as "codex"; by default the next harness.
    pub on: Option<String>,
    /// A branch or commit: all that has changed since is reviewed, and not only what is uncommitted.
    pub base: Option<String>,
    /// What to look at.
    pub focus: Option<String>,
}

struct Assignment {
    reviewer: Participant,
    /// What the conversation gets in place of the prompt, which holds the whole diff.
    request: String,
    /// What the reviewer gets.
    prompt: String,
}

fn assign(client: &Client, session: &Session, review: &Review) -> Result<Assignment> {
    let others = roster::free_ones_first(client.installation(), session, session.active)?;
    let next = || others.into_iter().find(|&other| programs::find(client.store(), other).is_ok());
    let reviewer = client
        .store()
        .participant_if_named(review.on.as_deref())?
        .or_else(next)
        .unwrap_or(session.active);
    ensure_takes_part(client, session, reviewer)?;
    let gate = client.gate();
    // Any participant may have made the changes, so none sees their credentials.
    let provenance = Provenance::anonymous(session.conversation);
    let release = |text: &str| gate.text(provenance.note(text), Audience::of(reviewer));
    let git = Git { env: client.env(), folder: session.folder() };
    let participants = Roster::of(client.installation(), session)?.participants();
    let denied = DeniedFiles::of(client.store(), &participants, session.folder());
    let changes = changes(
        &git,
        review.base.as_deref(),
        &confined_parts(client.installation(), session),
        &denied,
        release,
    )?;
    let what = review
        .base
        .as_ref()
        .map_or("the uncommitted changes in the working tree".to_owned(), |base| {
            format!("all changes since {base}")
        });
    let mut request = format!("{TANDEM_TAG} The user asks for a review of {what}.");
    if let Some(focus) = &review.focus {
        let focus = gate.prompt(focus, client.reader, Audience::of(reviewer))?;
        request.push_str(&format!(" They say: {focus}\n"));
    }
    let prompt = format!(
        "{request} Judge the changes against what this conversation set out to do, and change nothing. \
         Report bugs, regressions, unmet requirements and missing tests, the worst first, each with \
         its file and line. If you find none, say so.\n\n{changes}"
    );
    Ok(Assignment { reviewer, request: Origin::Review.label(request.trim_end()), prompt })
}

/// A review that an agent has asked for. The findings join the conversation only as its call's result.
pub fn review_for_agent(
    client: &Client,
    session: &Session,
    review: &Review,
    context: CallContext,
) -> Result<consult::Reply> {
    let Assignment { reviewer: participant, prompt, .. } = assign(client, session, review)?;
    let question = consult::Question {
        participant,
        prompt: &prompt,
        session_id: Some(&session.id),
        new_session: false,
        caller_is_read_only: true,
    };
    consult::ask(client, &question, context).map(|reply| consult::Reply { note: None, ..reply })
}

/// A review that the user has asked for. The request and the findings join the conversation as a turn;
/// the diff and the reviewer's steps do not.
pub fn review(
    client: &Client,
    session: &Session,
    review: &Review,
    on_progress: fn(&str),
) -> Result<TurnOutcome> {
    // A turn that nobody has synced may have changed the folder.
    sync::catch_up_journal(&client.engine, &session.id);
    let session = &client.store().session(&session.id)?;
    let Assignment { reviewer: participant, request, prompt } = assign(client, session, review)?;
    let Prepared { program, notes } =
        launch::prepare(client, session, participant, Purpose::ReadOnlyTurn)?;
    notes.iter().for_each(|note| on_progress(note));

    on_progress(&format!("{participant} is reviewing…"));
    let mut is_terminated = false;
    let mut tokens = None;
    let turn =
        Headless { client, session, participant, prompt: &prompt, on_progress: &on_progress };
    let answer = turn.on_scratch(&program, &mut |scratch, _lease, prompt| {
        let output = converse(&program, scratch, prompt, |command, errors, should_end| {
            silence::run_and_tell(client, scratch, command, errors, should_end, on_progress)
        })?;
        is_terminated |= output.ended.terminated;
        tokens = super::tokens::since(scratch);
        let findings = answer(client, scratch, &output)?;
        if !caller::is_called_from(client, session) {
            sync::add_turn(&client.engine, scratch, &request, findings.clone())?;
        }
        Ok(findings)
    });
    let report = sync::sync(&client.engine, &session.id, Goal::default())?;
    announce_turn(client.installation(), session);
    Ok(TurnOutcome { participant, answer, tokens, is_terminated, report })
}

/// The branch that this one's commits could be reviewed against, if nothing is uncommitted.
pub fn base_branch(git: &Git) -> Option<&'static str> {
    git.run(&["status", "--porcelain"]).ok().filter(String::is_empty)?;
    for base in ["origin/HEAD", "main", "master", "origin/main", "origin/master"] {
        if let Ok(newest_own_commit) = git.run(&["rev-list", "-1", &format!("{base}..HEAD")]) {
            return if newest_own_commit.is_empty() { None } else { Some(base) };
        }
    }
    None
}

/// The folders in the session's repository that `[projects]` opens to others than the session's own.
/// The findings join the conversation, so no reviewer may see those.
fn confined_parts(installation: &Installation, session: &Session) -> Vec<PathBuf> {
    let env = &installation.env;
    let config = &installation.config;
    let own = resolved(session.folder());
    let Some(top) = top_of_repository(&own) else { return Vec::new() };
    let mut folders = rules::ruled_folders_in(env, config, top);
    folders.retain(|it| !own.starts_with(it) && !rules::is_confined_alike(env, config, it, &own));
    folders.iter().filter_map(|it| it.strip_prefix(top).ok()).map(Path::to_owned).collect()
}

/// A list of the changed and the new files, and their diff as far as it fits. A denied file is
/// listed, and is not in the diff.
fn changes(
    git: &Git,
    base: Option<&str>,
    left_out: &[PathBuf],
    denied: &DeniedFiles,
    release: impl Fn(&str) -> Result<String>,
) -> Result<String> {
    let top = top_of_repository(git.folder)
        .context(Problem::missing("a review needs a git repository"))?;
    let root = top.display();
    let git = Git { folder: top, ..*git };
    let exclusions = left_out.iter().map(|it| format!(":(exclude,literal){}", it.display()));
    let paths = Vec::from_iter(["--".to_owned(), ".".to_owned()].into_iter().chain(exclusions));
    let in_open_parts = |args: &[&str]| {
        git.run(&Vec::from_iter(args.iter().copied().chain(paths.iter().map(String::as_str))))
    };
    let mut listed = in_open_parts(&["status", "--porcelain", "--untracked-files=all"])?;
    let base = match base {
        Some(base) => {
            let start = git.run(&["merge-base", "--end-of-options", base, "HEAD"]);
            let start = start.with_context(|| {
                format!("{base:?} is no branch or commit that HEAD shares a history with")
            })?;
            listed += &format!("\n{}", in_open_parts(&["diff", "--name-status", &start, "HEAD"])?);
            ensure!(
                !listed.trim().is_empty(),
                Problem::missing(format!(
                    "there is nothing to review: nothing has changed since {base}"
                ))
            );
            start
        }
        None if listed.is_empty() => {
            let advice = base_branch(&git)
                .map_or("`--base REF` reviews commits".to_owned(), |base| {
                    format!("`--base {base}` reviews this branch")
                });
            bail!(
                Problem::missing(format!(
                    "there is nothing to review: {root} has no uncommitted changes"
                ))
                .advise(advice)
            )
        }
        None => git
            .run(&["rev-parse", "--verify", "HEAD"])
            .or_else(|_| git.run(&["hash-object", "-t", "tree", "/dev/null"]))?,
    };
    let plain = ["diff", "--no-color", "--no-ext-diff", "--no-textconv"];
    let is_denied = |file: &str| denied.contains(&top.join(file));
    let mut diff_args = Vec::from_iter(plain.map(str::to_owned));
    diff_args.push(base.clone());
    diff_args.extend(paths.iter().cloned());
    let changed = in_open_parts(&["diff", "--name-status", "-z", "--find-renames", &base])?;
    for file in withheld(&changed, is_denied) {
        diff_args.push(format!(":(exclude,literal){file}"));
    }
    let mut diff = git.run(&diff_args)? + "\n";
    let untracked = in_open_parts(&["ls-files", "-z", "--others", "--exclude-standard"])?;
    for file in untracked.split_terminator('\0') {
        let size = git.folder.join(file).symlink_metadata().map_or(0, |file| file.len());
        if !is_denied(file) && diff.len() as u64 + size <= DIFF_BYTES as u64 {
            // git exits with 1 when the files differ, so its status is not checked.
            let added =
                git.output(&[&plain[..], &["--no-index", "--", "/dev/null", file]].concat())?;
            diff += &String::from_utf8_lossy(&added.stdout);
        }
    }
    let fitted = |text: &str, bytes| text[..text.floor_char_boundary(bytes)].to_owned();
    Ok(format!(
        "The changed files, relative to {root}:\n{}\n\nTheir diff follows, up to {} kB; read any \
         file that it lacks, unless the user's rules deny that.\n{}",
        fitted(&release(&listed)?, DIFF_BYTES / 10),
        DIFF_BYTES / 1000,
        fitted(&release(&diff)?, DIFF_BYTES)
    ))
}

/// The files in the output of `git diff --name-status -z` whose diff would show a denied file's
/// content. Both names of a renamed file count, since the other name holds that content too.
fn withheld(changed: &str, is_denied: impl Fn(&str) -> bool) -> Vec<&str> {
    let mut withheld = Vec::new();
    let mut fields = changed.split_terminator('\0');
    while let Some(status) = fields.next() {
        let name_count = if status.starts_with(['R', 'C']) { 2 } else { 1 };
        let names = Vec::from_iter(fields.by_ref().take(name_count));
        if names.iter().any(|name| is_denied(name)) {
            withheld.extend(names);
        }
    }
    withheld
}
