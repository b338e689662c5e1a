use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::harness::Native;
use crate::harness::codex::writer_lock;
use crate::platform::environment::Environment;
use crate::platform::private;

/// A Codex with this `config.toml` and these arguments, in a repository with two files named `.env`.
fn codex(home: &TempDir, configuration: &str, args: &[&str]) -> Program {
    let root = home.path().canonicalize().unwrap();
    let env = Environment::cleared(&root, &root.join("project"));
    private::replace(&config::user_path(&env), configuration).unwrap();
    for file in [".git/HEAD", ".env", "sub/.env", "node_modules/x/.env"] {
        private::replace(&env.cwd.join(file), "").unwrap();
    }
    let args = args.iter().map(|&arg| arg.to_owned()).collect();
    Program {
        version: Some(semver::Version::new(0, 177, 3)),
        ..Program::new("/codex".into(), args, env)
    }
}

fn rule(denied: Denied) -> Prohibition {
    Prohibition { wording: String::new(), denied }
}

/// tandem's profile, after `.env` has been denied at any depth.
fn profile_for(mut program: Program, start: Start) -> serde_json::Value {
    let denial = rule(Denied::Reading(Paths::matching(&program.env.cwd, "**/.env")));
    Codex.enforce(&mut program, &[&denial], start).unwrap();
    let profile = &base::merged_settings(&program).unwrap()["permissions"][PROFILE];
    serde_json::from_str(&profile.to_string().replace(program.env.cwd.to_str().unwrap(), ""))
        .unwrap()
}

#[test]
fn the_profile_extends_what_the_launch_would_have_had() {
    let writable = "sandbox_mode = 'workspace-write'";
    for (configuration, args, expected) in [
        (writable, &[][..], json!(":workspace")),
        (writable, &["-s", "read-only"], json!(":read-only")),
        (writable, &["-c", "sandbox_mode=read-only"], json!(":read-only")),
        ("default_permissions = 'mine'", &[], json!("mine")),
        ("", &[], json!(":read-only")),
        (writable, &["--yolo"], json!(null)),
        ("sandbox_mode = 'danger-full-access'", &[], json!(null)),
    ] {
        let home = TempDir::new().unwrap();
        let profile = profile_for(codex(&home, configuration, args), Start::default());
        assert_eq!(profile["extends"], expected, "{configuration} {args:?}");
    }
}

#[test]
fn the_users_settings_for_the_workspace_are_kept() {
    let home = TempDir::new().unwrap();
    let configuration = "[sandbox_workspace_write]\nnetwork_access = true\n\
                         exclude_slash_tmp = true\nwritable_roots = ['/data']";
    let program = codex(&home, configuration, &["--sandbox=workspace-write"]);
    let expected = json!({ "extends": ":workspace", "network": { "enabled": true },
        "workspace_roots": { "/data": true },
        "filesystem": { "/.env": "deny", "/sub/.env": "deny", ":slash_tmp": "read" } });
    assert_eq!(profile_for(program, Start::default()), expected);
}

#[test]
fn a_thread_that_was_left_read_only_stays_so() {
    let home = TempDir::new().unwrap();
    let permissions = json!({ "file_system": { "type": "restricted", "entries": [] } });
    let record = json!({ "payload": { "type": "thread_settings_applied",
        "thread_settings": { "permission_profile": permissions } } });
    let native = Native { id: String::new(), path: home.path().join("rollout.jsonl") };
    private::replace(&native.path, &format!("{record}\n")).unwrap();
    let program = codex(&home, "sandbox_mode = 'workspace-write'", &[]);
    let profile = profile_for(program, Start { is_interface: true, resumed: Some(&native) });
    assert_eq!(profile["extends"], ":read-only");
}

#[test]
fn a_rule_on_edits_does_not_open_a_hidden_folder() {
    let home = TempDir::new().unwrap();
    let mut program = codex(&home, "sandbox_mode = 'workspace-write'", &[]);
    let folder = program.env.cwd.join("sub");
    let editing = rule(Denied::Editing(Paths::at(folder.join(".env"))));
    let reading = rule(Denied::Reading(Paths::at(&folder)));
    Codex.enforce(&mut program, &[&editing, &reading], Start::default()).unwrap();
    let profile = &base::merged_settings(&program).unwrap()["permissions"][PROFILE];
    assert_eq!(profile["filesystem"], json!({ folder.to_str().unwrap(): "deny" }));
}

#[test]
fn trust_in_a_folder_below_the_top_does_not_make_its_subfolder_writable() {
    let home = TempDir::new().unwrap();
    let trusted = home.path().canonicalize().unwrap().join("project/sub");
    let configuration = format!("projects.'{}'.trust_level = 'trusted'", trusted.display());
    let mut program = codex(&home, &configuration, &[]);
    program.env.cwd = trusted.join("inner");
    private::replace(&program.env.cwd.join(".env"), "").unwrap();
    assert_eq!(profile_for(program, Start::default())["extends"], ":read-only");
}

#[test]
fn a_rule_on_codexs_own_instructions_is_not_enforced() {
    let home = TempDir::new().unwrap();
    let mut program = codex(&home, "", &[]);
    let file = program.env.cwd.join("AGENTS.md");
    private::replace(&file, "Be brief.").unwrap();
    let reading = rule(Denied::Reading(Paths::at(file)));
    let enforcement = Codex.enforce(&mut program, &[&reading], Start::default()).unwrap();
    assert_eq!(enforcement.unenforced, [&reading]);
    assert!(program.args.is_empty());
}

#[test]
fn a_rule_that_matches_nothing_changes_no_argument() {
    let home = TempDir::new().unwrap();
    let mut program = codex(&home, "", &["-s", "workspace-write"]);
    let reading = rule(Denied::Reading(Paths::at(program.env.cwd.join("missing"))));
    Codex.enforce(&mut program, &[&reading], Start::default()).unwrap();
    assert_eq!(program.args, ["-s", "workspace-write"]);
}

#[test]
fn denied_paths_and_forbidden_commands_are_read() {
    let home = TempDir::new().unwrap();
    let configuration = "default_permissions = 'a'\n\
        permissions.a = { extends = 'b', filesystem = { '~/.ssh' = 'deny', '/opt' = 'read' } }\n\
        permissions.b = { extends = 'a', filesystem.':workspace_roots'.'**/*.env' = 'deny' }";
    let program = codex(&home, configuration, &[]);
    let commands = "prefix_rule(pattern = ['ls'], decision = 'allow')\n\
        # prefix_rule(pattern = ['cat'], decision = 'forbidden')\n\
        prefix_rule(\n  pattern = [\"git\", [\"push\", \"reset\"]],\n  decision = \"forbidden\",\n)";
    private::replace(&storage::home(&program.env).join("rules/a.rules"), commands).unwrap();
    let expected = [
        Denied::Reading(Paths::at(program.env.home.join(".ssh"))),
        Denied::Reading(Paths::matching(&program.env.cwd, "**/*.env")),
        Denied::Command("git push *".to_owned()),
        Denied::Command("git reset *".to_owned()),
    ];
    assert_eq!(Vec::from_iter(Codex.read(&program).into_iter().map(|it| it.denied)), expected);
}

#[test]
fn a_second_account_is_read_only_like_the_first_unless_it_has_chosen() {
    let first_home = TempDir::new().unwrap();
    let first = codex(&first_home, "sandbox_mode = 'read-only'", &[]);
    for (own, expected) in
        [("", "-c sandbox_mode=\"read-only\""), ("sandbox_mode = 'workspace-write'", "")]
    {
        let home = TempDir::new().unwrap();
        let mut second = codex(&home, own, &[]);
        Codex.match_first_account(&mut second, &first);
        assert_eq!(second.args.join(" "), expected);
    }
}

#[test]
fn a_thread_that_was_still_open_is_cleaned_at_the_next_start() {
    let home = TempDir::new().unwrap();
    let env = codex(&home, "", &[]).env;
    let id = "00000000-0000-7000-8000-000000000000";
    let rollout = storage::root(&env).join(format!("2026/01/01/rollout-time-{id}.jsonl"));
    let cleanup = saved::Cleanup::from_now(&env).unwrap();
    let active = json!({ "id": PROFILE, "extends": "mine" });
    let record = json!({ "ordinal": 7, "payload": { "type": "thread_settings_applied",
        "thread_settings": { "active_permission_profile": active } } });
    private::replace(&rollout, &format!("{record}\n")).unwrap();
    private::create_folder(&storage::home(&env).join(writer_lock::FOLDER)).unwrap();
    let name = || saved::settings(&rollout).unwrap()["active_permission_profile"]["id"].clone();

    let lock = writer_lock::take(&env, id).unwrap();
    drop(cleanup);
    assert_eq!(name(), PROFILE);
    drop(lock);
    finish_cleanups(&env);
    assert_eq!(name(), "mine");
}
