//! The calls that the backend makes, to a stand-in for `osascript`.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::*;

const LISTING: &str =
    "ok|ME|7|a\tshell\n日本|200|50||||\n|NEW|7|shown|80|40|a%0Ab|abc|/my%20project|\n";

struct Mac {
    home: TempDir,
    iterm2: Iterm2,
}

impl Mac {
    fn new() -> Self {
        let home = TempDir::new().unwrap();
        let stand_in = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/fake-osascript.sh");
        std::os::unix::fs::symlink(stand_in, home.path().join("osascript")).unwrap();
        let mut env = Environment::cleared(home.path(), home.path());
        env.set("PATH", format!("{}:/usr/bin:/bin", home.path().display()));
        env.set("ITERM_SESSION_ID", "w0t0p0:ME");
        let mac = Self { home, iterm2: Iterm2::new(&env) };
        mac.answers("list", LISTING);
        mac
    }

    fn answers(&self, action: &str, answer: &str) {
        fs::write(self.home.path().join(format!("{action}.answer")), format!("{answer}\n"))
            .unwrap();
    }

    /// The values of the last such call, whose script must have been the fixed one.
    fn values(&self, action: &str) -> Vec<String> {
        let read = |name: &str| fs::read_to_string(self.home.path().join(name)).unwrap();
        assert_eq!(read("script"), SCRIPT);
        assert!(SCRIPT.contains(&format!("theAction is \"{action}\"")));
        let arguments = read(&format!("{action}.arguments"));
        let values = arguments.strip_prefix(&format!("-\0{action}\0")).unwrap();
        values.split_terminator('\0').map(str::to_owned).collect()
    }

    fn worker(&self) -> Pane {
        self.iterm2.find(&new_pane().marker).unwrap().unwrap()
    }
}

fn new_pane() -> NewPane {
    NewPane {
        argv: ["run", "\"a\" $$b$$", ""].map(Into::into).into(),
        folder: "/".into(),
        title: "-\"t\"\n\\(x)".to_owned(),
        marker: Marker { session: "abc".to_owned(), project: "/my project".into() },
    }
}

#[test]
fn a_listing_gives_titles_markers_and_the_caller() {
    let mac = Mac::new();
    let panes = mac.iterm2.list().unwrap();
    let seen: Vec<_> = panes.iter().map(|pane| (&*pane.id, &*pane.title, pane.is_caller)).collect();
    assert_eq!(seen, [("ME", "a\tshell\n日本", true), ("NEW", "a\nb", false)]);
    assert_eq!(mac.worker().id, "NEW");
    mac.answers("list", "stopped");
    assert!(mac.iterm2.find(&new_pane().marker).unwrap().is_none());
    mac.answers("list", "ok|cut|short");
    assert!(mac.iterm2.list().unwrap_err().to_string().contains("cut short"));
}

#[test]
fn creating_passes_the_program_and_the_marker_as_values() {
    let mac = Mac::new();
    let worker = mac.worker();
    let tandem = std::env::current_exe().unwrap();
    let command = format!("\"{}\" __pane /%00run%00%22a%22%20%24%24b%24%24%00", tandem.display());
    for (placement, action, neighbour) in [
        (Placement::Window, "window", "ME"),
        (Placement::BesideCaller, "split-right", "ME"),
        (Placement::Beside(&worker), "split-below", "NEW"),
    ] {
        mac.answers(action, "okNEW");
        assert_eq!(mac.iterm2.create(&new_pane(), placement).unwrap().pane.id, "NEW");
        let shown = "-\"t\" \\ (x)";
        let title = "%2D%22t%22%0A%5C%28x%29";
        assert_eq!(mac.values(action), [neighbour, &command, shown, title, "/my%20project", "abc"]);
    }
    assert!(launcher::command_line(Path::new("/a\"b/tandem"), &new_pane()).is_err());
}

#[test]
fn text_is_sent_as_a_paste() {
    let mac = Mac::new();
    mac.answers("write", "ok");
    mac.iterm2.send_text(&mac.worker(), "\" & quit\né").unwrap();
    assert_eq!(mac.values("write"), ["NEW", "\x1b[200~\" & quit\né\x1b[201~"]);
}

#[test]
fn keys_are_sent_as_their_bytes() {
    let mac = Mac::new();
    mac.answers("write", "ok");
    mac.iterm2.send_keys(&mac.worker(), &[Key::Down, Key::Enter]).unwrap();
    assert_eq!(mac.values("write"), ["NEW", "\x1b[B\r"]);
}

#[test]
fn the_screen_is_the_last_rows_of_the_text() {
    let mac = Mac::new();
    mac.answers("read", "okone\ntwo  \nthree\n \n");
    let pane = Pane { rows: 2, ..mac.worker() };
    assert_eq!(mac.iterm2.read_screen(&pane, 0).unwrap(), "three");
    assert_eq!(mac.iterm2.read_screen(&pane, u32::MAX).unwrap(), "one\ntwo\nthree");
    assert_eq!(mac.values("read"), ["NEW"]);
}

#[test]
fn a_pane_that_has_gone_can_be_closed_but_not_written_to() {
    let mac = Mac::new();
    mac.answers("close", "missing");
    mac.answers("write", "missing");
    mac.iterm2.close(&mac.worker()).unwrap();
    assert_eq!(mac.values("close"), ["NEW"]);
    assert_eq!(mac.iterm2.send_text(&mac.worker(), "x").unwrap_err().to_string(), PANE_IS_GONE);
}
