//! The block that CLAUDE.md and AGENTS.md share.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::fake::Fake;
use crate::world::append;

const BEGIN: &str = "<!-- tandem:shared:begin -->";
const END: &str = "<!-- tandem:shared:end -->";

fn block(lines: &str) -> String {
    format!("{BEGIN}\n{lines}{END}\n")
}

impl Fake {
    fn save(&self, name: &str, text: &str) {
        fs::write(self.project.join(name), text).unwrap();
    }

    fn text_of(&self, name: &str) -> String {
        fs::read_to_string(self.project.join(name)).unwrap()
    }

    #[track_caller]
    fn remarks(&self, args: &[&str]) -> String {
        let output = self.try_tandem(args);
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    }
}

/// The CLAUDE.md of these tests has a byte order mark, CRLF line ends, and text after the block.
fn claude_md(shared: &str) -> String {
    format!("\u{feff}{}tail", block(shared).replace('\n', "\r\n"))
}

fn agents_md(shared: &str) -> String {
    format!("# Codex\n\n{}", block(shared))
}

/// Both files have an empty block. CLAUDE.md is a link to `~/kept.md`, whose mode is 640.
fn with_a_shared_block() -> Fake {
    let fake = Fake::new();
    let kept = fake.home().join("kept.md");
    symlink(&kept, fake.project.join("CLAUDE.md")).unwrap();
    fake.save("CLAUDE.md", &claude_md(""));
    fs::set_permissions(&kept, Permissions::from_mode(0o640)).unwrap();
    fake.save("AGENTS.md", "# Codex");
    assert_eq!(fake.json(&["sync-memory"])["state"], "updated");
    fake
}

#[test]
fn a_file_without_the_block_gets_it_at_its_end() {
    assert_eq!(with_a_shared_block().text_of("AGENTS.md"), agents_md(""));
}

#[test]
fn an_edit_crosses_at_pairing() {
    let fake = with_a_shared_block();
    fake.save("AGENTS.md", &agents_md("one\n"));
    assert!(fake.remarks(&["new"]).contains("from AGENTS.md to CLAUDE.md"));
    assert_eq!(fake.text_of("CLAUDE.md"), claude_md("one\n"));
}

#[test]
fn an_edit_crosses_at_a_switch() {
    let fake = with_a_shared_block();
    fake.tandem(&["new"]);
    fake.save("CLAUDE.md", &claude_md("two\n"));
    assert!(fake.remarks(&["switch"]).contains("from CLAUDE.md to AGENTS.md"));
    assert_eq!(fake.text_of("AGENTS.md"), agents_md("two\n"));
}

#[test]
fn a_deletion_crosses_once_at_a_resume() {
    let fake = with_a_shared_block();
    fake.save("CLAUDE.md", &claude_md("two\n"));
    fake.tandem(&["new"]);
    fake.save("AGENTS.md", &agents_md(""));
    assert!(fake.remarks(&["resume"]).contains("from AGENTS.md to CLAUDE.md"));
    assert_eq!(fake.text_of("CLAUDE.md"), claude_md(""));
    assert!(!fake.remarks(&["switch"]).contains(".md"));
}

#[test]
fn an_edit_changes_nothing_but_the_block() {
    let fake = with_a_shared_block();
    fake.save("AGENTS.md", &agents_md("one\n"));
    fake.tandem(&["new"]);
    let kept = fake.home().join("kept.md");
    assert_eq!(fs::read_to_string(&kept).unwrap(), claude_md("one\n"), "the link was replaced");
    assert_eq!(kept.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fs::read_dir(&fake.project).unwrap().count(), 2, "a file was left behind");
}

#[test]
fn the_only_file_is_shared_whole_but_only_on_request() {
    let fake = Fake::new();
    append(&fake.project.join(".claude/CLAUDE.md"), "rules");
    fake.tandem(&["new"]);
    assert!(!fake.project.join("AGENTS.md").exists());
    fake.tandem(&["sync-memory"]);
    assert_eq!(fake.text_of(".claude/CLAUDE.md"), block("rules\n"));
    assert_eq!(fake.text_of("AGENTS.md"), block("rules\n"));
    assert_eq!(fake.json(&["sync-memory"])["state"], "in_step");

    fs::remove_file(fake.project.join("AGENTS.md")).unwrap();
    assert!(fake.remarks(&["switch"]).contains("AGENTS.md has no block"));
    assert!(!fake.project.join("AGENTS.md").exists());
}

#[test]
fn edits_on_both_sides_stay_until_one_is_chosen() {
    let fake = Fake::paired();
    fake.tandem(&["sync-memory"]);
    fake.save("CLAUDE.md", &block("mine\n"));
    fake.save("AGENTS.md", &block("yours\n"));
    assert!(fake.remarks(&["switch"]).contains("edited in CLAUDE.md and AGENTS.md"));
    assert!(fake.failure(&["sync-memory"]).contains("--from claude|codex"));
    assert_eq!(fake.text_of("CLAUDE.md"), block("mine\n"));
    fake.tandem(&["sync-memory", "--from", "codex"]);
    assert_eq!(fake.text_of("CLAUDE.md"), block("yours\n"));
}

#[test]
fn a_link_is_shared_already() {
    let fake = Fake::new();
    fake.save("AGENTS.md", "rules\n");
    symlink("AGENTS.md", fake.project.join("CLAUDE.md")).unwrap();
    assert_eq!(fake.json(&["sync-memory"])["state"], "shared_already");
    assert_eq!(fake.text_of("AGENTS.md"), "rules\n");
}

#[test]
fn an_import_is_shared_already() {
    let fake = Fake::new();
    fake.save("AGENTS.md", "rules\n");
    for import in ["\u{feff}@AGENTS.md\r\n", "See @./AGENTS.md too"] {
        fake.save("CLAUDE.md", import);
        assert_eq!(fake.json(&["sync-memory"])["state"], "shared_already", "{import:?}");
    }
    assert_eq!(fake.text_of("AGENTS.md"), "rules\n");
}

#[test]
fn text_that_only_looks_like_an_import_is_none() {
    let fake = Fake::new();
    fake.save("AGENTS.md", "rules\n");
    fake.save("CLAUDE.md", "Not ` @AGENTS.md ` nor me@AGENTS.md\n");
    assert_eq!(fake.json(&["sync-memory"])["state"], "updated");
}

#[test]
fn broken_markers_change_nothing() {
    let fake = Fake::new();
    fake.save("CLAUDE.md", "rules\n");
    for (text, expected) in [
        (format!("\n{BEGIN}\n"), "AGENTS.md:2: no <!-- tandem:shared:end"),
        (format!("{END}\n"), "AGENTS.md:1: no <!-- tandem:shared:begin"),
        (format!("{END}\n{BEGIN}\n"), "AGENTS.md:2: no <!-- tandem:shared:end"),
        (block("").repeat(2), "AGENTS.md:3: a second"),
        (format!("{BEGIN} x {END}"), "its own line"),
        (block("```\n"), "outside any code fence"),
        ("```\n".to_owned(), "never closed"),
    ] {
        fake.save("AGENTS.md", &text);
        let said = fake.failure(&["sync-memory"]);
        assert!(said.contains(expected), "{said}");
        assert_eq!(fake.text_of("CLAUDE.md"), "rules\n");
        assert_eq!(fake.text_of("AGENTS.md"), text);
    }
}

#[test]
fn markers_in_a_code_fence_are_examples() {
    let fake = Fake::new();
    fake.save("CLAUDE.md", "rules\n");
    let example = format!("~~~\n{}~~~\n", block("example\n"));
    fake.save("AGENTS.md", &example);
    assert!(fake.tandem(&["sync-memory"]).contains("count as examples"));
    assert_eq!(fake.text_of("AGENTS.md"), format!("{example}\n{}", block("")));
}
