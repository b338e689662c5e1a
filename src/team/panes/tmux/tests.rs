//! The backend against real tmux, in a C locale.

#[path = "../../../../tests/all/tmux.rs"]
mod private_server;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::config::TeamConfig;
use crate::platform::environment::Environment;
use crate::team::panes::{self, Backend, Key, Layout, Marker, NewPane, Pane, Placement};
use private_server::Tmux;

const AWKWARD: &str = "-é 日本\t\"q\" 'q' $HOME #{pid} #(false) #[x] ##[y] #S %H \\ \\;\nend;";

fn environment(tmux: &Tmux, variables: BTreeMap<String, String>) -> Environment {
    let mut env = Environment::cleared(&tmux.root, &tmux.root);
    variables.iter().for_each(|(name, value)| env.set(name, value));
    env.set("LC_ALL", "C");
    env
}

fn backend(tmux: &Tmux, variables: BTreeMap<String, String>) -> Box<dyn Backend> {
    panes::choose(&environment(tmux, variables), &TeamConfig::default(), None, false).unwrap()
}

fn starting(env: &Environment, server: Option<&str>) -> Box<dyn Backend> {
    panes::choose(env, &TeamConfig::default(), server, true).unwrap()
}

fn running(tmux: &Tmux, session: &str, argv: &[&str]) -> NewPane {
    NewPane {
        argv: argv.iter().map(Into::into).collect(),
        folder: tmux.root.clone(),
        title: session.to_owned(),
        marker: Marker { session: session.to_owned(), project: tmux.root.clone() },
    }
}

fn idle(tmux: &Tmux, session: &str) -> NewPane {
    running(tmux, session, &["cat", "-"])
}

fn show(tmux: &Tmux, pane: &Pane, format: &str) -> String {
    tmux.run(&["display-message", "-p", "-t", &pane.id, format])
}

#[track_caller]
fn wait_for(expected: &str, look: impl Fn() -> String) {
    let deadline = Instant::now() + Duration::from_secs(20);
    while look() != expected && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(look(), expected);
}

#[track_caller]
fn wait_for_file(path: &Path, expected: &str) {
    wait_for(expected, || fs::read_to_string(path).unwrap_or_default());
}

#[track_caller]
fn assert_fails<T>(outcome: anyhow::Result<T>, words: &str) {
    let message = format!("{:#}", outcome.err().expect("it succeeded"));
    assert!(message.contains(words), "{message}");
}

#[test]
fn real_a_server_starts_only_when_allowed_and_the_result_says_so() {
    let tmux = Tmux::stopped();
    let careful = backend(&tmux, tmux.outside());
    assert!(careful.list().unwrap().is_empty());
    assert_fails(careful.create(&idle(&tmux, "a"), Placement::Window), "--start-server");
    assert!(!tmux.socket.exists());

    let mut env = environment(&tmux, tmux.outside());
    env.set("TANDEM_SESSION", "the-spawner");
    let config = TeamConfig { start_server: true, ..TeamConfig::default() };
    let allowed = panes::choose(&env, &config, None, false).unwrap();
    assert_fails(allowed.create(&idle(&tmux, "a"), Placement::BesideCaller), "no pane to split");
    assert!(!tmux.socket.exists());
    assert!(allowed.create(&idle(&tmux, "a"), Placement::Window).unwrap().started_server);
    assert!(!allowed.create(&idle(&tmux, "b"), Placement::Window).unwrap().started_server);
    assert_eq!(tmux.run(&["list-windows", "-a", "-F", "#S #W"]), "tandem a\ntandem b");
    assert!(!tmux.run(&["show-environment", "-g"]).contains("the-spawner"));

    tmux.stop();
    let reopened = panes::reopen(&env, &allowed.address());
    assert_fails(reopened.create(&idle(&tmux, "c"), Placement::Window), "--start-server");
    assert!(!tmux.is_running());
}

#[test]
fn real_a_place_that_cannot_hold_a_socket_is_refused_and_left_alone() {
    let tmux = Tmux::stopped_at("notes");
    fs::write(&tmux.socket, "mine").unwrap();
    let env = environment(&tmux, tmux.outside());
    let create = |server| starting(&env, Some(server)).create(&idle(&tmux, "a"), Placement::Window);
    assert_fails(create("./notes"), "is no socket");
    assert_eq!(fs::read_to_string(&tmux.socket).unwrap(), "mine");
    assert_fails(create("./absent/socket"), "No such file");
}

#[test]
fn real_panes_made_at_once_are_never_listed_without_their_own_marker() {
    let tmux = Tmux::stopped();
    let backend = starting(&environment(&tmux, tmux.outside()), None);
    std::thread::scope(|scope| {
        let makers = ["a", "b", "c", "d"].map(|session| {
            let backend = &backend;
            let new = idle(&tmux, session);
            scope.spawn(move || (backend.create(&new, Placement::Window).unwrap(), new.marker))
        });
        while !makers.iter().all(|maker| maker.is_finished()) {
            assert!(backend.list().unwrap().iter().all(|pane| pane.marker.is_some()));
        }
        let made = makers.map(|maker| maker.join().unwrap());
        assert_eq!(made.iter().filter(|(created, _)| created.started_server).count(), 1);
        for (created, marker) in made {
            assert_eq!(backend.find(&marker).unwrap().unwrap().id, created.pane.id);
        }
    });
    assert_eq!(backend.list().unwrap().len(), 4);
}

#[test]
fn real_arguments_folders_titles_and_markers_are_taken_literally() {
    let tmux = Tmux::new();
    let backend = backend(&tmux, tmux.outside());
    let folder = tmux.root.join(AWKWARD);
    fs::create_dir(&folder).unwrap();
    let program = folder.join("a=b c");
    fs::write(&program, "#!/bin/sh\nprintf '[%s]' \"$@\" > \"out$#\"\nexec cat\n").unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    // The first makes the session, and the second only a window.
    for args in [&[AWKWARD, ";", "", "\\;", "{", "-t"][..], &[]] {
        let new = NewPane {
            argv: [program.clone().into()].into_iter().chain(args.iter().map(Into::into)).collect(),
            folder: folder.clone(),
            title: AWKWARD.to_owned(),
            marker: Marker { session: format!("s{}", args.len()), project: folder.clone() },
        };
        backend.create(&new, Placement::Window).unwrap();
        wait_for_file(
            &folder.join(format!("out{}", args.len())),
            &format!("[{}]", args.join("][")),
        );
        let pane = backend.find(&new.marker).unwrap().unwrap();
        assert_eq!(pane.title, AWKWARD);
        for shown in [show(&tmux, &pane, "#T"), show(&tmux, &pane, "#W")] {
            assert!(shown.starts_with("-é 日本") && shown.ends_with("end;"), "{shown}");
            assert!(shown.contains("#{pid} #(false) #[x] ##[y] #S %H"), "{shown}");
        }
    }
}

#[test]
fn real_what_cannot_run_is_refused_and_leaves_no_pane() {
    let tmux = Tmux::new();
    let backend = backend(&tmux, tmux.inside("%0"));
    let homeless = NewPane { folder: tmux.root.join("absent"), ..idle(&tmux, "a") };
    assert_fails(backend.create(&homeless, Placement::Window), "a folder that exists");
    assert_fails(backend.create(&running(&tmux, "a", &[]), Placement::Window), "needs a program");
    let long = running(&tmux, "a", &["echo", &"x".repeat(20_000)]);
    assert_fails(backend.create(&long, Placement::Window), "send long text");
    tmux.run(&["resize-window", "-t", "%0", "-x", "2", "-y", "2"]);
    assert_fails(backend.create(&idle(&tmux, "a"), Placement::BesideCaller), "too small to split");
    assert_eq!(backend.list().unwrap().len(), 1);
}

#[test]
fn real_windows_and_splits_join_the_caller_and_leave_it_the_focus() {
    let tmux = Tmux::stopped_at("a,1,b");
    tmux.start();
    tmux.run(&["new-session", "-d", "-s", "later", "cat", "-"]);
    let backend = backend(&tmux, tmux.inside("%0"));
    let create = |name, placement| backend.create(&idle(&tmux, name), placement).unwrap().pane;
    let window = create("window", Placement::Window);
    let right = create("right", Placement::BesideCaller);
    let below = create("below", Placement::Beside(&right));
    assert_eq!(show(&tmux, &window, "#S #W"), "main window");
    assert_eq!((right.window_id.as_str(), below.window_id.as_str()), ("@0", "@0"));
    assert_eq!(show(&tmux, &below, "#{pane_at_left} #{pane_at_top}"), "0 0");
    assert_eq!(
        tmux.run(&["display-message", "-p", "-t", "main:", "#D #{session_windows}"]),
        "%0 2"
    );

    for (layout, is_at_left_and_top) in [
        (Layout::EvenHorizontal, "01"),
        (Layout::EvenVertical, "10"),
        (Layout::MainVertical, "01"),
        (Layout::MainHorizontal, "10"),
        (Layout::Tiled, "01"),
    ] {
        backend.apply_layout(&below, layout).unwrap();
        assert_eq!(show(&tmux, &right, "#{pane_at_left}#{pane_at_top}"), is_at_left_and_top);
    }

    tmux.run(&["new-session", "-d", "-s", "grouped", "-t", "main"]);
    let panes = backend.list().unwrap();
    let callers: Vec<_> = panes.iter().filter(|pane| pane.is_caller).map(|pane| &pane.id).collect();
    assert_eq!(panes.len(), 5);
    assert_eq!(callers, ["%0"]);
}

#[test]
fn real_text_arrives_as_one_paste_and_keys_as_keys() {
    let tmux = Tmux::new();
    let backend = backend(&tmux, tmux.outside());
    let record = r"stty raw -echo; printf '\033[?2004hready'; exec cat > typed";
    let new = running(&tmux, "a", &["sh", "-c", record]);
    let pane = backend.create(&new, Placement::Window).unwrap().pane;
    wait_for("ready", || backend.read_screen(&pane, 0).unwrap());
    tmux.run(&["copy-mode", "-t", &pane.id]);

    let text = format!("Enter\n{}", AWKWARD.repeat(1000));
    assert_fails(backend.send_text(&pane, "a\x1b[201~b"), "control character");
    backend.send_text(&pane, "").unwrap();
    backend.send_text(&pane, &text).unwrap();
    backend.send_keys(&pane, &[Key::Enter, Key::Up, Key::CtrlC, Key::Backspace]).unwrap();
    wait_for_file(&tmux.root.join("typed"), &format!("\x1b[200~{text}\x1b[201~\r\x1b[A\x03\x7f"));
    assert_eq!(tmux.run(&["list-buffers"]), "");
}

#[test]
fn real_the_screen_is_read_with_as_much_scrollback_as_asked() {
    let tmux = Tmux::new();
    let backend = backend(&tmux, tmux.inside("%0"));
    let new = running(&tmux, "a", &["sh", "-c", "seq 100; printf 日本; exec cat"]);
    let pane = backend.create(&new, Placement::Window).unwrap().pane;
    let from = |first: u32| (first..=100).map(|n| format!("{n}\n")).collect::<String>() + "日本";
    wait_for(&from(102 - pane.rows), || backend.read_screen(&pane, 0).unwrap());
    assert_eq!(backend.read_screen(&pane, 3).unwrap(), from(99 - pane.rows));
    assert_eq!(backend.read_screen(&pane, u32::MAX).unwrap(), from(1));
}

#[test]
fn real_a_pane_is_found_from_anywhere_by_its_marker_and_never_by_a_reused_id() {
    let tmux = Tmux::new();
    let elsewhere = Tmux::stopped();
    let maker = backend(&tmux, tmux.inside("%0"));
    let new = idle(&tmux, "a");
    let made = maker.create(&new, Placement::Window).unwrap().pane;
    let backend = panes::reopen(&environment(&elsewhere, elsewhere.outside()), &maker.address());
    assert_eq!(backend.find(&new.marker).unwrap().unwrap().id, made.id);
    let other_project = Marker { project: elsewhere.root.clone(), ..new.marker.clone() };
    assert!(backend.find(&other_project).unwrap().is_none());

    tmux.stop();
    assert!(backend.find(&new.marker).unwrap().is_none());
    backend.close(&made).unwrap();

    tmux.start();
    assert_eq!(tmux.run(&["new-window", "-P", "-F", "#D", "cat", "-"]), made.id);
    assert!(backend.find(&new.marker).unwrap().is_none());
    assert_fails(backend.send_text(&made, "hello"), "has closed");
    assert_fails(maker.create(&new, Placement::BesideCaller), "no pane to split");
    backend.close(&made).unwrap();
    assert_eq!(backend.list().unwrap().len(), 2);
}

#[test]
fn real_a_pane_goes_when_it_is_closed_or_its_program_ends() {
    let tmux = Tmux::new();
    tmux.run(&["set", "-g", "remain-on-exit", "on", ";", "set", "-g", "exit-empty", "off"]);
    let backend = backend(&tmux, tmux.outside());
    let create = |name| backend.create(&idle(&tmux, name), Placement::Window).unwrap();
    backend.send_keys(&create("a").pane, &[Key::CtrlD]).unwrap();
    wait_for("1", || backend.list().unwrap().len().to_string());
    backend.close(&backend.list().unwrap()[0]).unwrap();
    assert!(backend.list().unwrap().is_empty());
    assert!(!create("b").started_server);
}
