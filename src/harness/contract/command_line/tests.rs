use super::*;
use crate::harness;

/// A release with the new subcommand `novel`, which gives no answer about `obscure`.
struct Machine;

impl Surroundings for Machine {
    fn is_subcommand(&self, word: &str) -> Finding {
        match word {
            "novel" => Finding::Yes,
            "obscure" => Finding::Unknown,
            _ => Finding::No,
        }
    }

    fn is_folder(&self, word: &str) -> bool {
        word == "site"
    }

    fn has_session(&self, id: &str) -> bool {
        id == "known"
    }
}

fn split(line: &str) -> Vec<String> {
    shlex::split(line).unwrap()
}

fn flags(harness: &str) -> &'static Flags {
    &harness::by_name(harness).unwrap().spec().flags
}

fn meaning(line: &str) -> Meaning {
    let words = split(line);
    flags(&words[0]).meaning_of(&words[1..], &Machine)
}

#[track_caller]
fn conversation(line: &str) -> Conversation {
    match meaning(line) {
        Meaning::Conversation(conversation) => conversation,
        other => panic!("{line} means {other:?}"),
    }
}

#[test]
fn what_is_no_conversation_is_plain() {
    for line in [
        "claude --version",
        "claude --model opus mcp add x -- npx -p y",
        "claude novel",
        "claude obscure",
        "claude --new-switch novel",
        "claude --new-option value novel",
        "codex -c a=b login",
        "codex resume --help",
        "opencode models",
        "opencode mistyped/folder",
        "copilot login",
        "pi install x",
        "pi --list-models",
    ] {
        assert_eq!(meaning(line), Meaning::Plain, "{line}");
    }
}

#[test]
fn a_headless_turn_says_where_options_fit() {
    for (line, options_at) in [
        ("claude -p hello", 0),
        ("claude hello -cp", 1),
        ("codex -m x exec resume --last", 0),
        ("codex review", 0),
        ("opencode run -c hello", 1),
        ("copilot -p hello", 0),
        ("pi --mode rpc", 0),
    ] {
        assert_eq!(meaning(line), Meaning::Headless { options_at }, "{line}");
    }
}

#[test]
fn what_tandem_cannot_follow_is_named() {
    for (line, expected) in [
        ("claude --cloud", "--cloud"),
        ("codex --remote=x", "--remote"),
        ("copilot --session-id new", "--session-id"),
        ("pi --no-session", "--no-session"),
    ] {
        let meant = meaning(line);
        let is_named = matches!(&meant, Meaning::Unfollowed { option, .. } if option == expected);
        assert!(is_named, "{line} means {meant:?}");
    }
}

#[test]
fn each_way_of_resuming_is_understood() {
    let named = || Some(Resumption::Named("known".to_owned()));
    for (line, expected) in [
        ("claude -c", Some(Resumption::Latest)),
        ("claude --resume", Some(Resumption::Choice)),
        ("claude -r known", named()),
        ("claude --session known", named()),
        ("codex -c", Some(Resumption::Latest)),
        ("codex resume", Some(Resumption::Choice)),
        ("codex resume --last 'go on'", Some(Resumption::Latest)),
        ("codex resume known 'go on'", named()),
        ("opencode -s known", named()),
        ("opencode --continue", Some(Resumption::Latest)),
        ("copilot --resume=known", named()),
        ("copilot --session-id known", named()),
        ("pi -r 'go on'", Some(Resumption::Choice)),
        ("pi --session known", named()),
    ] {
        let Conversation { resumption, args, .. } = conversation(line);
        assert_eq!(resumption, expected, "{line}");
        assert!(!args.iter().any(|it| it.starts_with('-') || it == "known"), "{line}: {args:?}");
    }
}

#[test]
fn the_prompt_is_told_from_options_and_their_values() {
    for (line, prompt, args) in [
        ("claude hello", Some("hello"), ""),
        ("claude --model mcp 'fix it' --verbose", Some("fix it"), "--model mcp --verbose"),
        ("claude --add-dir a b -c 'fix it'", Some("fix it"), "--add-dir a b"),
        ("claude --append-system-prompt -p", None, "--append-system-prompt -p"),
        ("claude --new-option value", None, "--new-option value"),
        ("claude --prompt mcp -- --resume x", Some("mcp"), "--resume x"),
        ("claude --add-dir lib -- explain", None, "explain --add-dir lib"),
        ("codex -c a=b -cd=e -p work", None, "-c a=b -cd=e -p work"),
        ("codex -c 'set a=b'", Some("set a=b"), ""),
        ("opencode --auto 'fix it'", Some("fix it"), "--auto"),
        ("copilot --yolo 'fix it'", Some("fix it"), "--yolo"),
        ("pi -nt @file 'fix it'", None, "-nt @file 'fix it'"),
    ] {
        let found = conversation(line);
        assert_eq!(found.prompt.as_deref(), prompt, "{line}");
        assert_eq!(found.args, split(args), "{line}");
    }
}

#[test]
fn a_folder_is_where_the_session_starts() {
    for line in ["opencode site", "opencode --auto site", "copilot -C site"] {
        let folder = conversation(line).folder;
        assert_eq!(folder, Some("site".into()), "{line}");
    }
}

#[test]
fn a_prompt_without_quotes_gets_them() {
    assert_eq!(meaning("codex fix -m x the bug"), Meaning::Unquoted(split("'fix the bug' -m x")));
}

#[test]
fn a_later_launch_keeps_the_restrictions_and_repeats_no_message() {
    let lasting = flags("pi").lasting(&split("-nt @file one two -n title --model x"));
    assert_eq!(lasting, split("-nt --model x"));
}
