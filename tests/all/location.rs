//! `tandem where` and its lists, against real tmux.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};

use crate::fake::Fake;
use crate::tmux::Tmux;

/// A home with the stand-in harnesses, in a terminal with these variables.
fn caller(mut variables: BTreeMap<String, String>) -> Fake {
    let mut fake = Fake::new();
    let path = format!("{}/bin:{}", fake.home().display(), variables["PATH"]);
    variables.insert("PATH".to_owned(), path);
    fake.world.env.extend(variables);
    fake
}

fn set(fake: &mut Fake, name: &str, value: &str) {
    fake.world.env.insert(name.to_owned(), value.to_owned());
}

fn mark(tmux: &Tmux, pane: &str, session: &str) {
    tmux.run(&["set-option", "-p", "-t", pane, "@tandem_session", session]);
    tmux.run(&["set-option", "-p", "-t", pane, "@tandem_project", "/my%20project"]);
}

#[track_caller]
fn list(fake: &Fake, kind: &str, options: &[&str]) -> Value {
    fake.json(&[&["where", "--list", kind], options].concat())
}

/// One field of every item, with `*` after the caller's.
fn column(page: &Value, field: &str) -> Vec<String> {
    let mark = |item: &Value| if item["is_caller"].as_bool().unwrap() { "*" } else { "" };
    let items = page["items"].as_array().unwrap().iter();
    items.map(|item| format!("{}{}", item[field].as_str().unwrap(), mark(item))).collect()
}

const OWN_SESSION: [&str; 2] = ["--scope", "caller_session"];

#[track_caller]
fn assert_scope_fails(fake: &Fake, kind: &str, reason: &str) {
    let printed = fake.failure(&[&["where", "--list", kind][..], &OWN_SESSION].concat());
    assert!(printed.contains(reason), "{printed}");
}

#[test]
fn real_a_program_in_a_real_pane_knows_where_it_is() {
    let tmux = Tmux::stopped_at("a,1,b");
    tmux.start();
    let script = r#""$0" where --json > found.tmp && mv found.tmp found"#;
    tmux.run(&["new-window", "-d", "-n", "日本", "sh", "-c", script, crate::world::TANDEM]);
    let found = tmux.root.join("found");
    crate::world::wait_until("tandem has answered", || found.exists());
    let here: Value = serde_json::from_slice(&fs::read(found).unwrap()).unwrap();
    assert_eq!(here["status"], "inside");
    assert_eq!(here["server"], json!(tmux.socket));
    assert_eq!(here["pane"]["id"], "%1");
    assert_eq!(here["window"], json!({ "id": "@1", "name": "日本" }));
    assert_eq!(here["tmux_session"], json!({ "id": "$0", "name": "main" }));
}

#[test]
fn real_the_tandem_session_is_the_variables_or_else_the_markers() {
    let tmux = Tmux::new();
    let mut fake = caller(tmux.inside("%0"));
    assert_eq!(fake.json(&["where"])["tandem_session"], Value::Null);
    mark(&tmux, "%0", "marked");
    assert_eq!(fake.json(&["where"])["tandem_session"], "marked");
    set(&mut fake, "TANDEM_SESSION", "inherited");
    let printed = fake.tandem(&["where"]);
    assert!(
        printed.contains("tmux session $0 (main)") && printed.contains("inherited"),
        "{printed}"
    );
}

#[test]
fn real_outside_is_an_answer_and_starts_no_server() {
    let tmux = Tmux::stopped();
    let mut fake = caller(tmux.outside());
    fake.configure("team", "start_server", true);
    let here = fake.json(&["where"]);
    assert_eq!(here["status"], "outside");
    assert_eq!(here["selected_server"], json!(tmux.socket));
    for kind in ["tandem_sessions", "servers", "tmux_sessions", "windows", "panes"] {
        let empty =
            json!({ "items": [], "total": 0, "offset": 0, "limit": 50, "truncated": false });
        assert_eq!(list(&fake, kind, &[]), empty);
        assert_scope_fails(&fake, kind, "ask for the scope `all`");
    }
    for garbage in ["nonsense", ",,", "a,b,c"] {
        set(&mut fake, "TMUX", garbage);
        assert_eq!(fake.json(&["where"])["status"], "outside");
    }
    assert!(!tmux.socket.exists());
}

#[test]
fn a_limit_without_a_list_is_wrong_usage() {
    let fake = Fake::new();
    assert_eq!(fake.try_tandem(&["where", "--limit", "1"]).status.code(), Some(2));
}

#[test]
fn real_a_closed_pane_a_dead_server_and_a_reused_id_are_told_apart() {
    let tmux = Tmux::new();
    tmux.run(&["new-window", "cat", "-"]);
    let fake = caller(tmux.inside("%1"));
    let assert_lost = |status: &str, reason: &str| {
        let here = fake.json(&["where"]);
        assert_eq!(here["status"], status);
        assert!(here["pane"].is_null() && here["tandem_session"].is_null(), "{here}");
        assert_eq!(list(&fake, "panes", &["--is-caller"])["total"], 0);
        assert_scope_fails(&fake, "panes", reason);
        assert_scope_fails(&fake, "servers", reason);
    };
    tmux.run(&["kill-pane", "-t", "%1"]);
    assert_lost("stale", "has closed");
    tmux.stop();
    assert_lost("dead", "has ended");
    tmux.start();
    tmux.run(&["new-window", "cat", "-"]);
    mark(&tmux, "%1", "a-stranger");
    assert_lost("stale", "was restarted");
}

#[test]
fn real_the_same_id_on_another_server_is_not_the_caller() {
    let own = Tmux::new();
    let other = Tmux::new();
    let fake = caller(own.inside("%0"));
    fake.configure("team", "tmux_server", other.socket.to_str().unwrap());
    let here = fake.json(&["where"]);
    assert_eq!(here["status"], "other_server");
    assert_eq!(here["server"], json!(own.socket));
    assert_eq!(here["selected_server"], json!(other.socket));
    assert_eq!(column(&list(&fake, "panes", &[]), "id"), ["%0"]);
    assert_scope_fails(&fake, "windows", "another tmux server");

    let alias = other.root.join("alias");
    std::os::unix::fs::symlink(&own.socket, &alias).unwrap();
    for server in ["default", alias.to_str().unwrap()] {
        assert_eq!(fake.json(&["where", "--server", server])["status"], "inside");
    }
}

#[test]
fn real_servers_come_from_the_socket_folder_and_from_every_setting() {
    let default = Tmux::new();
    let own = Tmux::stopped_at("own");
    own.start();
    let mut fake = caller(own.inside("%0"));
    set(&mut fake, "TMUX_TMPDIR", default.root.to_str().unwrap());
    fake.configure("team", "tmux_server", "configured");
    fs::write(default.socket.with_file_name("default.lock"), "").unwrap();
    let page = list(&fake, "servers", &["--server", "explicit"]);
    let item = |socket, state, is_caller| json!({ "socket": socket, "state": state, "is_caller": is_caller });
    assert_eq!(page["total"], 4);
    for expected in [
        item(default.socket.clone(), "running", false),
        item(default.socket.with_file_name("configured"), "dead", false),
        item(default.socket.with_file_name("explicit"), "dead", false),
        item(own.socket.clone(), "running", true),
    ] {
        assert!(page["items"].as_array().unwrap().contains(&expected), "{page}");
    }
    let page = list(&fake, "servers", &[&OWN_SESSION[..], &["--detail", "full"]].concat());
    assert_eq!(page["total"], 1);
    assert_eq!(page["items"][0]["sessions"], 1);
}

#[test]
fn real_tmux_lists_are_scoped_filtered_and_paged() {
    let tmux = Tmux::new();
    tmux.run(&["split-window", "-t", "%0", "cat", "-"]);
    tmux.run(&["new-window", "-t", "main:", "cat", "-"]);
    tmux.run(&["new-session", "-d", "-s", "other", "cat", "-"]);
    let fake = caller(tmux.inside("%1"));
    let ids = |kind, options: &[&str]| column(&list(&fake, kind, options), "id");
    assert_eq!(ids("tmux_sessions", &[]), ["$0*", "$1"]);
    assert_eq!(ids("tmux_sessions", &OWN_SESSION), ["$0*"]);
    assert_eq!(ids("windows", &[]), ["@0*", "@1", "@2"]);
    assert_eq!(ids("windows", &OWN_SESSION), ["@0*", "@1"]);
    assert_eq!(ids("panes", &OWN_SESSION), ["%0", "%1*", "%2"]);
    assert_eq!(ids("panes", &["--is-caller"]), ["%1*"]);
    let page = list(&fake, "panes", &["--is-caller", "false", "--offset", "1", "--limit", "1"]);
    let item = json!({ "id": "%2", "window_id": "@1", "session_id": "$0", "tandem_session": null,
        "title": page["items"][0]["title"], "is_caller": false });
    assert_eq!(
        page,
        json!({ "items": [item], "total": 3, "offset": 1, "limit": 1, "truncated": true })
    );
    let table = fake.tandem(&["where", "--list", "tmux_sessions"]);
    assert_eq!(table, "  id  name\n* $0  main\n  $1  other\n");

    tmux.run(&["join-pane", "-s", "%1", "-t", "%3"]);
    assert_eq!(ids("panes", &OWN_SESSION), ["%3", "%1*"]);
}

#[test]
fn real_awkward_names_survive_a_listing_in_a_c_locale() {
    let tmux = Tmux::new();
    let folder = tmux.root.join("a\tb\n\"é\" 日本|,");
    fs::create_dir(&folder).unwrap();
    let path = folder.to_str().unwrap();
    let name = "it's \"é\" 日本|,";
    tmux.run(&["new-window", "-n", name, "-c", path, "cat", "-"]);
    mark(&tmux, "%1", "abc");
    let mut fake = caller(tmux.inside("%1"));
    set(&mut fake, "LC_ALL", "C");
    let own = |kind| list(&fake, kind, &["--is-caller", "--detail", "full"])["items"][0].clone();
    crate::world::wait_until("the pane is in its folder", || own("panes")["cwd"] == path);
    assert_eq!(own("panes")["project"], "/my project");
    assert_eq!(own("windows")["name"], name);
    assert_eq!(fake.tandem(&["where", "--list", "panes", "--detail", "full"]).lines().count(), 3);
}

#[test]
fn real_tandem_sessions_mark_the_callers_own() {
    let tmux = Tmux::stopped();
    let mut fake = caller(tmux.outside());
    fake.tandem(&["new", "--name", "first"]);
    fake.tandem(&["new", "--name", "second"]);
    set(&mut fake, "TANDEM_SESSION", "first");
    let page = list(&fake, "tandem_sessions", &[]);
    assert_eq!(column(&page, "name"), ["second", "first*"]);
    assert!(page["items"][0].get("created_at").is_none());
    let page = list(&fake, "tandem_sessions", &[&OWN_SESSION[..], &["--detail", "full"]].concat());
    assert_eq!(column(&page, "name"), ["first*"]);
    assert!(page["items"][0]["created_at"].is_string());
    set(&mut fake, "TANDEM_SESSION", "forgotten");
    assert_scope_fails(&fake, "tandem_sessions", "no known tandem session");
}

#[test]
fn real_a_caller_in_iterm2_is_found_unless_it_is_in_tmux_too() {
    let tmux = Tmux::new();
    let mut fake = caller(tmux.outside());
    let stand_in = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/fake-osascript.sh");
    std::os::unix::fs::symlink(stand_in, fake.home().join("bin/osascript")).unwrap();
    set(&mut fake, "ITERM_SESSION_ID", "w0t0p0:ME");
    for (answer, status, session) in [
        ("ok|ME|7|shell|80|24||abc|/project|\n", "inside", json!("abc")),
        ("ok\n", "stale", Value::Null),
        ("stopped\n", "dead", Value::Null),
    ] {
        fs::write(fake.home().join("list.answer"), answer).unwrap();
        let here = fake.json(&["where"]);
        assert_eq!(here["backend"], "iterm2");
        assert_eq!(here["status"], status);
        assert_eq!(here["tandem_session"], session);
    }
    fake.world.env.extend(tmux.inside("%0"));
    assert_eq!(fake.json(&["where"])["backend"], "tmux");
}

#[test]
fn iterm2s_launcher_runs_the_words_in_the_folder() {
    let fake = Fake::new();
    let words =
        format!("{}%00sh%00%2Dc%00pwd%3Becho%20%22%240%22%00a%0A%24b", fake.home().display());
    assert_eq!(fake.tandem(&["__pane", &words]), format!("{}\na\n$b\n", fake.home().display()));
    assert!(fake.failure(&["__pane", "/%00absent"]).contains("cannot run absent in /"));
}
