//! `sync-mcp`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::fake::Fake;
use crate::on_both_versions;
use crate::real::Real;
use crate::world::{World, append, stdout_of};

on_both_versions!(the_harnesses_accept_the_copies);

fn files(world: &World) -> [PathBuf; 2] {
    [".claude.json", ".codex/config.toml"].map(|name| world.home().join(name))
}

fn texts(world: &World) -> [String; 2] {
    files(world).map(|path| fs::read_to_string(path).unwrap_or_default())
}

fn with_configs(claude: &str, codex: &str) -> Fake {
    let fake = Fake::new();
    files(&fake).iter().zip([claude, codex]).for_each(|(path, text)| append(path, text));
    fake
}

fn the_harnesses_accept_the_copies(real: &Real) {
    let [claude, codex] = files(real);
    let model = &real.env["ANTHROPIC_BASE_URL"];
    let mut state: Value = serde_json::from_str(&texts(real)[0]).unwrap();
    state["mcpServers"] = json!({
        "a": { "command": "true", "args": ["x \"y\""], "env": { "K": "v", "P": "${P}" } },
        "b": { "type": "http", "url": format!("{model}/b"),
               "headers": { "Authorization": "Bearer ${T}", "X-A": "1", "X-B": "${B}" } },
    });
    fs::write(claude, state.to_string()).unwrap();
    append(&codex, "[mcp_servers.c]\ncommand = 'true'\nargs = ['z']\nenv = { L = 'w' }\n");
    append(&codex, format!("[mcp_servers.d]\nurl = '{model}/d'\nhttp_headers = {{ X-D = '2' }}\n"));
    real.tandem(&["sync-mcp", "--yes"]);

    let ask = |harness, args: &[&str]| stdout_of(real.plain(harness, args).output().unwrap());
    let in_codex = |name| {
        let said = ask("codex", &["mcp", "get", name, "--json"]);
        serde_json::from_str::<Value>(&said).unwrap()["transport"].take()
    };
    let a = in_codex("a");
    let b = in_codex("b");
    assert_eq!(
        json!([a["args"], a["env"], a["env_vars"]]),
        json!([["x \"y\""], { "K": "v" }, ["P"]])
    );
    assert_eq!(
        json!([b["bearer_token_env_var"], b["http_headers"], b["env_http_headers"]]),
        json!(["T", { "X-A": "1" }, { "X-B": "B" }])
    );
    let c = ask("claude", &["mcp", "get", "c"]);
    let d = ask("claude", &["mcp", "get", "d"]);
    assert!(c.contains("Command: true") && c.contains("Args: z") && c.contains("L="), "{c}");
    assert!(d.contains("Type: http") && d.contains("X-D"), "{d}");
    let again = real.json(&["sync-mcp"]);
    assert_eq!(json!([again["additions"], again["skipped"]]), json!([[], []]));
}

/// Two configurations with a server each, odd formatting, and the secret `hush` in several places.
const ODD_CLAUDE: &str = r#"{"n": 1.50e3, "s": "\ud83d", "mcpServers": {"a": {"command": "run",
        "args": ["--token", "hush"], "env": {"K": "hush"}}}, "z": 1}"#;
const ODD_CODEX: &str = "\u{feff}# mine\r\n[mcp_servers.b] # too\r\nurl = 'https://u:hush@h.invalid/?k=hush'\r\n\
     http_headers.X = 'hush'\r\ntool_timeout_sec = 9\r\n[tui]\r\nx = 1";

fn with_odd_configs() -> Fake {
    let fake = with_configs(ODD_CLAUDE, ODD_CODEX);
    fs::set_permissions(&files(&fake)[1], Permissions::from_mode(0o640)).unwrap();
    fake
}

#[test]
fn without_consent_the_plan_is_only_shown() {
    let fake = with_odd_configs();
    let refusal = fake.failure(&["sync-mcp"]);
    for expected in ["give --yes", "run --token ***", "without tool_timeout_sec", "chmod 600"] {
        assert!(refusal.contains(expected), "{expected:?} is not in {refusal}");
    }
    fake.json(&["sync-mcp", "--dry-run", "--yes"]);
    assert_eq!(texts(&fake), [ODD_CLAUDE, ODD_CODEX]);
}

#[test]
fn no_secret_is_shown() {
    let fake = with_odd_configs();
    let refusal = fake.failure(&["sync-mcp"]);
    let dry_run = fake.json(&["sync-mcp", "--dry-run", "--yes"]).to_string();
    let done = fake.tandem(&["sync-mcp", "--yes"]);
    for printed in [refusal, dry_run, done] {
        assert!(!printed.contains("hush"), "{printed}");
    }
}

#[test]
fn adding_a_server_keeps_every_other_byte() {
    let fake = with_odd_configs();
    fake.tandem(&["sync-mcp", "--yes"]);
    let [new_claude, new_codex] = texts(&fake);
    let (head, tail) = ODD_CLAUDE.split_at(ODD_CLAUDE.find("}, \"z\"").unwrap());
    assert!(new_claude.starts_with(head) && new_claude.ends_with(tail), "{new_claude}");
    let added = "\r\n\r\n[mcp_servers.a]\r\ncommand = \"run\"\r\nargs = [\"--token\", \"hush\"]\r\n\
                 env = { K = \"hush\" }\r\n";
    assert_eq!(new_codex, format!("{ODD_CODEX}{added}"));
    assert_eq!(files(&fake)[1].metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fake.json(&["sync-mcp"])["shared"], json!(["b", "a"]));
}

const A_IN_CLAUDE: &str = r#"{"mcpServers":{"a":{"command":"a"}}}"#;
const B_IN_CODEX: &str = "mcp_servers.b.command='b'";

#[test]
fn every_form_of_file_takes_a_server() {
    for (claude, codex) in [
        ("", B_IN_CODEX),
        ("{ }", B_IN_CODEX),
        (r#"{"mcpServers": null}"#, B_IN_CODEX),
        (A_IN_CLAUDE, B_IN_CODEX),
        (A_IN_CLAUDE, "mcp_servers = {}"),
        (A_IN_CLAUDE, "mcp_servers = { b = { command = 'b' } } # c"),
    ] {
        let fake = with_configs(claude, codex);
        assert!(fake.tandem(&["sync-mcp", "--yes"]).contains("added"));
        assert_eq!(fake.json(&["sync-mcp"])["additions"], json!([]), "{claude} {codex}");
    }
}

#[test]
fn a_broken_file_is_named_without_being_quoted() {
    for (claude, codex, expected) in [
        ("{\n\"mcpServers\": \"hush\"}", B_IN_CODEX, ".claude.json:2"),
        (A_IN_CLAUDE, "\nkey = hush", "config.toml:2"),
        (A_IN_CLAUDE, "mcp_servers = 3", "is not a table"),
    ] {
        let fake = with_configs(claude, codex);
        let said = fake.failure(&["sync-mcp", "--yes"]);
        assert!(said.contains(expected) && !said.contains("hush"), "{said}");
        assert_eq!(texts(&fake), [claude, codex]);
    }
}

#[test]
fn a_new_config_file_is_private() {
    let fake = Fake::new();
    append(&files(&fake)[0], A_IN_CLAUDE);
    fake.tandem(&["sync-mcp", "--yes"]);
    assert_eq!(files(&fake)[1].metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn nothing_is_widened_and_each_skip_has_its_reason() {
    let fake = Fake::new();
    let run = |command| json!({ "command": command });
    let claude = json!({
        "mcpServers": {
            "sse": { "type": "sse", "url": "u" }, "clash": run("1"), "off-there": run("2"),
            "denied": run("3"), "expands": run("${HOME}/x"), "alias": run("off"), "odd": 3,
            "renames": { "command": "4", "env": { "A": "${B}" } }, "a.b": run("5"),
        },
        "projects": {
            "/elsewhere": { "disabledMcpServers": ["off-there"] },
            fake.project.to_str().unwrap(): { "mcpServers": { "local": run("6") } },
        },
    });
    let codex = "[mcp_servers]\nclash.command = '7'\noff = { command = 'off', enabled = false }\n\
                 few = { command = '8', enabled_tools = [] }\nmoved = { command = '9', cwd = '/' }\n\
                 literal.command = '${X}'\nlayered.command = '10'\n";
    append(&files(&fake)[0], claude.to_string());
    append(&files(&fake)[1], codex);
    let rules = json!({ "permissions": { "deny": ["mcp__denied__drop"] } });
    append(&fake.home().join(".claude/settings.json"), rules.to_string());
    append(
        &fake.project.join(".mcp.json"),
        json!({ "mcpServers": { "repo": run("11") } }).to_string(),
    );
    let layer = "[mcp_servers]\nlayered.enabled = false\nours.command = '12'";
    append(&fake.project.join(".codex/config.toml"), layer);

    let plan = fake.json(&["sync-mcp", "--yes"]);
    for (name, reason) in [
        ("sse", "SSE"),
        ("clash", "different settings"),
        ("off-there", "disabled in /elsewhere"),
        ("denied", "restricts"),
        ("expands", "${…}"),
        ("alias", "same server"),
        ("odd", "wrong type"),
        ("renames", "`A`"),
        ("a.b", "rename"),
        ("local", "this project"),
        ("repo", "this project"),
        ("off", "disabled"),
        ("few", "enabled_tools"),
        ("moved", "`cwd`"),
        ("literal", "expand"),
        ("layered", "overrides"),
        ("ours", "this project"),
    ] {
        let skipped = plan["skipped"].as_array().unwrap().iter().find(|skip| skip["name"] == name);
        assert!(skipped.unwrap()["reason"].as_str().unwrap().contains(reason), "{skipped:?}");
    }
    assert_eq!(texts(&fake), [claude.to_string(), codex.to_owned()]);
}

#[test]
fn only_what_was_approved_goes_into_a_file_that_changed_meanwhile() {
    let claude = |b| json!({ "mcpServers": { "a": { "command": "a" }, "b": { "command": b } } });
    let fake = with_configs(&claude("b").to_string(), "");
    let mut terminal = fake.terminal(&["sync-mcp"]);
    terminal.wait_for("add 2 servers?");
    terminal.send("\r");
    assert_eq!(terminal.wait_exit().code(), Some(1));
    assert_eq!(texts(&fake)[1], "");

    let mut terminal = fake.terminal(&["sync-mcp"]);
    terminal.wait_for("add 2 servers?");
    fs::write(&files(&fake)[0], claude("other").to_string()).unwrap();
    append(&files(&fake)[1], "# meanwhile\n");
    terminal.send("y\r");
    terminal.wait_for("changed after the plan: b");
    assert_eq!(terminal.wait_exit().code(), Some(1));
    assert_eq!(texts(&fake)[1], "# meanwhile\n\n[mcp_servers.a]\ncommand = \"a\"\nargs = []\n");
}
