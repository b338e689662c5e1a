//! Finds a password that only its program explains: `-p` is one to `sshpass`, and a port to `ssh`.
//!
//! An option that names its value, such as `--password`, is a matter for `assignments`.

use std::ops::Range;

use super::assignments::Value;
use super::text::{after, before, leading};
use super::{Secret, looks};

/// How far an option may be from its program.
const LONGEST_COMMAND: usize = 400;

/// How the password follows its option.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// `-p PASSWORD` or `-pPASSWORD`.
    Next,
    /// Only `-pPASSWORD`. After a space comes the name of a database.
    Attached,
    /// `-u USER:PASSWORD`.
    Login,
}

struct Usage {
    programs: &'static [&'static str],
    options: &'static [&'static str],
    form: Form,
}

/// Every option of [`USAGES`] starts with one of these.
pub const CUES: [&str; 7] = [" -u", " -p", " -P", " -a", " -w", " --user", " --proxy-user"];

const USAGES: [Usage; 7] = [
    Usage { programs: &["curl"], options: &["-u", "--user", "--proxy-user"], form: Form::Login },
    Usage { programs: &["http ", "https ", "xh "], options: &["-a"], form: Form::Login },
    Usage { programs: &["mysql", "mariadb"], options: &["-p"], form: Form::Attached },
    Usage {
        programs: &["sshpass", " login ", "mongo", "twine ", "cqlsh"],
        options: &["-p"],
        form: Form::Next,
    },
    Usage { programs: &["redis-cli", "valkey-cli"], options: &["-a"], form: Form::Next },
    Usage { programs: &["sqlcmd", "mosquitto_", "ipmitool"], options: &["-P"], form: Form::Next },
    Usage { programs: &["ldap", "-generic-password"], options: &["-w"], form: Form::Next },
];

/// `cue` is where the text has one of [`CUES`].
pub fn find(text: &str, cue: Range<usize>, found: &mut Vec<Secret>) {
    let option = &text[cue.start + 1..cue.end];
    let command = command_before(text, cue.start + 1);
    let is_used = |usage: &&Usage| {
        usage.options.contains(&option) && usage.programs.iter().any(|it| command.contains(it))
    };
    let Some(usage) = USAGES.iter().find(is_used) else { return };
    let gap = leading(after(text, cue.end, 8), |c| c == ' ' || c == '=').len();
    // What follows `sshpass -p PASSWORD` is another program, with options of its own.
    let is_taken = usage.form == Form::Next && command.contains(&format!(" {option}"));
    if is_taken || (usage.form == Form::Attached && gap > 0) {
        return;
    }
    let value = Value::at(text, cue.end + gap);
    let end = value.start + value.text.len();
    let mut password = value.text;
    if usage.form == Form::Login {
        let Some((user, rest)) = value.text.split_once(':') else { return };
        // Many services take a key as the user, with no password.
        if looks::is_token(user) {
            found.push(Secret { kind: "key", place: value.start..value.start + user.len() });
        }
        password = rest;
    }
    // `docker run --name mongo -p 27017:27017` names a program, and yet gives a port.
    let is_port = usage.form == Form::Next && !password.contains(char::is_alphabetic);
    if looks::may_be_password(password) && !is_port && !password.starts_with('-') {
        found.push(Secret { kind: "password", place: end - password.len()..end });
    }
}

/// The command that goes on at `at`, with the lines that a backslash joins to it.
fn command_before(text: &str, at: usize) -> &str {
    let before = before(text, at, LONGEST_COMMAND);
    let is_end = |&(at, sign): &(usize, &str)| {
        sign != "\n" || !before[..at].trim_end_matches('\r').ends_with('\\')
    };
    let mut signs = before.rmatch_indices(['\n', '|', '`']);
    let line = signs.find(is_end).map_or(before, |(at, _)| &before[at + 1..]);
    let command = line.rsplit("&& ").next().unwrap_or(line);
    command.rsplit("; ").next().unwrap_or(command)
}

/// SQL's `IDENTIFIED BY 'password'`. `words` is where the text has the words and the quote.
pub fn find_in_sql(text: &str, words: Range<usize>, found: &mut Vec<Secret>) {
    let value = Value::at(text, words.end - 1);
    if value.text.len() >= 6 && looks::may_be_password(value.text) {
        found.push(value.into_secret(text, "password"));
    }
}
