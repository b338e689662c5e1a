//! Plays the user's terminal: runs a program on a pty, types at it and reads its screen.

use std::io::{ErrorKind, Read, Write};
use std::num::NonZeroU16;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use pty_process::Size;
use pty_process::blocking::Pty;
use rustix::process::{Pid, Signal, kill_process};
use rustix::termios::{LocalModes, tcgetattr};

const ROWS: u16 = 50;
const COLUMNS: NonZeroU16 = NonZeroU16::new(120).unwrap();
const SCROLLBACK: usize = 10_000;
const DEADLINE: Duration = Duration::from_secs(90);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// The TUIs take an Enter that comes sooner after text for part of a paste.
const PAUSE_BEFORE_ENTER: Duration = Duration::from_millis(500);
/// How long an ending program gets to let go of the pty.
const GRACE: Duration = Duration::from_secs(2);

/// A shell has its background jobs ignore SIGINT, and their children inherit that. They do not inherit
/// a handler, and this one ends the tests as the signal would.
fn let_children_be_interrupted() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        signal_hook::flag::register_conditional_default(libc::SIGINT, Arc::new(true.into()))
            .unwrap();
    });
}

pub struct Terminal {
    child: Child,
    pty: Arc<Pty>,
    display: Arc<Mutex<Display>>,
    reader: thread::JoinHandle<()>,
}

struct Display {
    emulator: vt100::Parser<Answers>,
    output: Vec<u8>,
}

impl Terminal {
    /// Starts `command` as the session leader, with only the variables that were set on it.
    pub fn spawn(command: Command) -> Self {
        Self::of_height(command, ROWS)
    }

    pub fn of_height(mut command: Command, rows: u16) -> Self {
        let_children_be_interrupted();
        let rows = NonZeroU16::new(rows).expect("a size above 0");
        let variables: Vec<_> = command
            .get_envs()
            .filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned())))
            .collect();
        command.env_clear().envs(variables);
        let (pty, program_end) = pty_process::blocking::open().expect("open a pty");
        pty.resize(Size::new(rows.get(), COLUMNS.get())).expect("size the pty");
        let child = pty_process::blocking::Command::from(command)
            .spawn(program_end)
            .expect("start the program");

        let pty = Arc::new(pty);
        let display = Arc::new(Mutex::new(Display {
            emulator: vt100::Parser::new_with_callbacks(rows, COLUMNS, SCROLLBACK, answer(&pty)),
            output: Vec::new(),
        }));
        let reader = thread::spawn({
            let pty = pty.clone();
            let display = display.clone();
            move || show_output(&pty, &display)
        });
        Self { child, pty, display, reader }
    }

    pub fn send(&self, keys: &str) {
        let sent = (&*self.pty).write_all(keys.as_bytes());
        sent.unwrap_or_else(|error| panic!("cannot type ({error}) at:\n{}", self.screen()));
    }

    /// Types `line`, waits for it to show, and presses Enter.
    #[track_caller]
    pub fn type_line(&self, line: &str) {
        self.send(line);
        // The program may wrap and indent a long line.
        let squeeze = |text: &str| text.split_whitespace().collect::<String>();
        self.wait_until(&format!("the echo of {line:?}"), |screen| {
            squeeze(&screen.contents()).contains(&squeeze(line))
        });
        thread::sleep(PAUSE_BEFORE_ENTER);
        self.send("\r");
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        self.wait_until(&format!("{text:?}"), |screen| screen.contents().contains(text));
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, condition: impl Fn(&vt100::Screen) -> bool) {
        let happened = within(DEADLINE, || self.with_screen(&condition));
        assert!(happened, "timed out waiting for {what}:\n{}", self.screen());
    }

    #[track_caller]
    pub fn wait_until_it_takes_keys(&self) {
        let is_shown = |screen: &vt100::Screen| screen.contents().contains('¿');
        let takes_one = || {
            self.send("¿");
            self.within_a_moment(is_shown)
        };
        assert!(within(DEADLINE, takes_one), "no key shows in:\n{}", self.screen());
        while self.with_screen(is_shown) {
            self.send("\x7f");
            self.within_a_moment(|screen| !is_shown(screen));
        }
    }

    /// For a key that may have to be pressed again.
    pub fn within_a_moment(&self, condition: impl Fn(&vt100::Screen) -> bool) -> bool {
        within(GRACE, || self.with_screen(&condition))
    }

    /// Every byte so far, and the screen that they made.
    pub fn snapshot(&self) -> (Vec<u8>, vt100::Screen) {
        let display = lock(&self.display);
        (display.output.clone(), display.emulator.screen().clone())
    }

    /// The lines that have scrolled off the screen.
    pub fn scrollback(&self) -> String {
        Self::scrollback_of(self.snapshot().1)
    }

    pub fn scrollback_of(mut screen: vt100::Screen) -> String {
        screen.set_scrollback(usize::MAX);
        let depth = screen.scrollback();
        let line = |back| {
            screen.set_scrollback(back);
            screen.rows(0, COLUMNS.get()).next().unwrap_or_default() + "\n"
        };
        (1..=depth).rev().map(line).collect()
    }

    /// The visible text.
    pub fn screen(&self) -> String {
        self.with_screen(vt100::Screen::contents)
    }

    pub fn with_screen<T>(&self, look: impl FnOnce(&vt100::Screen) -> T) -> T {
        look(lock(&self.display).emulator.screen())
    }

    /// Every byte that the program has written.
    pub fn raw_output(&self) -> Vec<u8> {
        lock(&self.display).output.clone()
    }

    /// Whether line editing is off, as it also is at the prompt of a shell that does its own.
    pub fn is_raw(&self) -> bool {
        let settings = tcgetattr(&*self.pty).expect("read the pty's settings");
        !settings.local_modes.contains(LocalModes::ICANON)
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        let size = Size::new(rows, columns);
        let [rows, columns] = [rows, columns].map(|n| NonZeroU16::new(n).expect("a size above 0"));
        let mut display = lock(&self.display);
        display.emulator.screen_mut().set_size(rows, columns);
        self.pty.resize(size).expect("resize the pty");
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).expect("signal the program");
    }

    /// Waits for the program to end, and for its last output to reach the screen.
    #[track_caller]
    pub fn wait_exit(&mut self) -> ExitStatus {
        let ended = within(DEADLINE, || self.has_ended());
        assert!(ended, "timed out waiting for the exit:\n{}", self.screen());
        within(GRACE, || self.reader.is_finished());
        self.child.wait().expect("reap the program")
    }

    fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if !self.has_ended() {
            // A hang-up first, so that a shell or tandem takes its children along.
            let _ = kill_process(Pid::from_child(&self.child), Signal::HUP);
            within(GRACE, || self.has_ended());
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}

/// Whether `condition` came to hold before `limit` passed.
fn within(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + limit;
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(POLL_INTERVAL);
    }
    true
}

/// An assertion that fails while looking at the screen must not hide the screen.
fn lock(display: &Mutex<Display>) -> MutexGuard<'_, Display> {
    display.lock().unwrap_or_else(PoisonError::into_inner)
}

fn show_output(mut pty: &Pty, display: &Mutex<Display>) {
    let mut buffer = [0; 16 * 1024];
    loop {
        match pty.read(&mut buffer) {
            Ok(length @ 1..) => {
                let mut display = lock(display);
                display.output.extend(&buffer[..length]);
                display.emulator.process(&buffer[..length]);
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            _ => return,
        }
    }
}

/// Answers on a thread of its own, so that output is still read while the pty's input is full.
fn answer(pty: &Arc<Pty>) -> Answers {
    let (sender, answers) = mpsc::channel::<String>();
    let pty = pty.clone();
    thread::spawn(move || {
        for answer in answers {
            let _ = (&*pty).write_all(answer.as_bytes());
        }
    });
    Answers(sender)
}

/// Answers the queries that reedline and the TUIs wait for.
struct Answers(mpsc::Sender<String>);

impl vt100::Callbacks for Answers {
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        prefix: Option<u8>,
        _suffix: Option<u8>,
        params: &[&[u16]],
        action: char,
    ) {
        let (row, column) = screen.cursor_position();
        let answer = match (prefix, params, action) {
            (None, [[6]], 'n') => format!("\x1b[{};{}R", row + 1, column + 1),
            (None, [] | [[0]], 'c') => "\x1b[?62;22c".to_owned(),
            _ => return,
        };
        let _ = self.0.send(answer);
    }
}
