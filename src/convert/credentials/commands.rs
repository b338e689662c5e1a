//! Finds a password that only its program explains: `-p` is one to `sshpass`, and a port to `ssh`.
//!
//! An option that names its value, such as `--password`, is a matter for `assignments`.

use std::ops::Range;

use super::assignments::Value;
use super::programs::{arguments_of, last_command, line_before};
use super::text::{after, is_quote, leading};
use super::{Secret, headers, looks};

/// How the password follows its option.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// `-p PASSWORD` or `-pPASSWORD`.
    Next,
    /// Only `-pPASSWORD`. After a space comes the name of a database.
    Attached,
    /// `-u USER:PASSWORD`.
    Login,
    /// `-b NAME=VALUE`.
    Cookies,
    /// `--body VALUE`, where the value may as well be a plain setting.
    Stored,
}

struct Usage {
    /// As [`arguments_of`] takes them.
    programs: &'static [&'static str],
    options: &'static [&'static str],
    form: Form,
}

/// Every option of [`USAGES`] is one of these.
pub const CUES: [&str; 9] =
    [" -u", " -p", " -P", " -a", " -w", " -b", " --user", " --proxy-user", " --body"];
/// curl's options without a value, which people write before another, as in `-sSu`.
pub const CURL_SWITCHES: &str = "sSfkLviIgG";
/// These read a password from their input.
pub const READERS: [&str; 5] =
    ["--password-stdin", "--with-token", "sudo -S", "sudo -kS", "chpasswd"];
/// An Oracle login follows these. `sqlplus` lacks its first letter, since "sql" is frequent in code and
/// would slow the search.
pub const ORACLE_CUES: [&str; 2] = ["qlplus ", ":thin:"];

const USAGES: [Usage; 9] = [
    Usage { programs: &["curl"], options: &["-u", "--user", "--proxy-user"], form: Form::Login },
    Usage { programs: &["curl"], options: &["-b"], form: Form::Cookies },
    Usage { programs: &["http", "https", "xh"], options: &["-a"], form: Form::Login },
    Usage { programs: &["mysql*", "mariadb*"], options: &["-p"], form: Form::Attached },
    Usage {
        programs: &["sshpass", "login", "mongo*", "twine", "cqlsh"],
        options: &["-p"],
        form: Form::Next,
    },
    Usage { programs: &["redis-cli", "valkey-cli"], options: &["-a"], form: Form::Next },
    Usage { programs: &["sqlcmd", "mosquitto_*", "ipmitool"], options: &["-P"], form: Form::Next },
    Usage { programs: &["ldap*", "add-generic-password"], options: &["-w"], form: Form::Next },
    Usage { programs: &["gh secret set"], options: &["-b", "--body"], form: Form::Stored },
];

/// `cue` is where the text has one of [`CUES`].
pub fn find(text: &str, cue: Range<usize>, found: &mut Vec<Secret>) {
    let option = &text[cue.start + 1..cue.end];
    let command = last_command(line_before(text, cue.start + 1));
    for usage in USAGES.iter().filter(|usage| usage.options.contains(&option)) {
        let Some(arguments) = usage.programs.iter().find_map(|it| arguments_of(it, command)) else {
            continue;
        };
        // What follows `sshpass -p PASSWORD` is another program, with options of its own.
        if usage.form != Form::Next || !arguments.contains(&format!(" {option}")) {
            find_value(text, cue.end, usage.form, found);
        }
    }
}

/// `cue` is where the text has ` -` and one of [`CURL_SWITCHES`].
pub fn find_after_switches(text: &str, cue: Range<usize>, found: &mut Vec<Secret>) {
    let letters = after(text, cue.end, CURL_SWITCHES.len());
    let switches = leading(letters, |c| CURL_SWITCHES.contains(c));
    let form = match letters[switches.len()..].chars().next() {
        Some('u') => Form::Login,
        Some('b') => Form::Cookies,
        _ => return,
    };
    if arguments_of("curl", last_command(line_before(text, cue.start + 1))).is_some() {
        find_value(text, cue.end + switches.len() + 1, form, found);
    }
}

fn find_value(text: &str, option_end: usize, form: Form, found: &mut Vec<Secret>) {
    let gap = leading(after(text, option_end, 8), |c| c == ' ' || c == '=').len();
    let value = Value::at(text, option_end + gap);
    let end = value.start + value.text.len();
    let password = match form {
        Form::Attached if gap > 0 => return,
        Form::Next if is_port(value.text) => return,
        Form::Attached | Form::Next => value.text,
        Form::Login => {
            let Some((user, password)) = value.text.split_once(':') else { return };
            // Many services take a key as the user, with no password.
            if looks::is_token(user) {
                found.push(Secret { kind: "key", place: value.start..value.start + user.len() });
            }
            password
        }
        Form::Cookies => return headers::find_cookies(text, option_end..option_end, found),
        Form::Stored => {
            if looks::is_token(value.text) || looks::is_surely_password(value.text) {
                found.push(value.into_secret(text, "secret"));
            }
            return;
        }
    };
    if looks::may_be_password(password) && !password.starts_with('-') {
        found.push(Secret { kind: "password", place: end - password.len()..end });
    }
}

/// `docker run --name mongo -p 27017:27017/tcp` names a program, and yet gives a port.
fn is_port(value: &str) -> bool {
    !value.trim_end_matches("/tcp").trim_end_matches("/udp").contains(char::is_alphabetic)
}

/// `echo PASSWORD | reader`. `cue` is where the text has one of [`READERS`].
pub fn find_piped(text: &str, cue: Range<usize>, found: &mut Vec<Secret>) {
    let line = line_before(text, cue.start);
    let Some((writer, reader)) = line.rsplit_once('|') else { return };
    if last_command(reader) != reader {
        return;
    }
    let writer = last_command(writer);
    let Some(mut rest) = ["echo", "printf"].iter().find_map(|it| arguments_of(it, writer)) else {
        return;
    };
    // An option or a format may come first.
    rest = rest.trim_start();
    while let Some((word, later)) = rest.split_once(' ')
        && word.trim_start_matches(is_quote).starts_with(['-', '%'])
    {
        rest = later.trim_start();
    }
    let pipe = cue.start - reader.len() - 1;
    let value = Value::at(&text[..pipe], pipe - rest.len());
    let end = value.start + value.text.len();
    let is_only_word = !rest.trim_end_matches([' ', '\\', '\r', '\n']).contains(' ');
    let password = match value.text.split_once(':') {
        Some((_user, password)) if &text[cue] == "chpasswd" => password,
        _ => value.text,
    };
    if is_only_word && looks::may_be_password(password) {
        found.push(Secret { kind: "password", place: end - password.len()..end });
    }
}

/// `USER/PASSWORD@DATABASE`. `cue` is where the text has one of [`ORACLE_CUES`].
pub fn find_oracle_login(text: &str, cue: Range<usize>, found: &mut Vec<Secret>) {
    let mut value = Value::at(text, cue.end);
    // It takes `-S` and `-L` before the login.
    for _ in 0..2 {
        let end = value.start + value.text.len();
        if value.text.starts_with('-') && text[end..].starts_with(' ') {
            value = Value::at(text, end + 1);
        }
    }
    let user = leading(value.text, |c| c.is_ascii_alphanumeric() || c == '_');
    let Some(rest) = value.text[user.len()..].strip_prefix('/') else { return };
    let password = rest.rsplit_once('@').map_or(rest, |(password, _database)| password);
    if !user.is_empty() && looks::may_be_password(password) {
        let start = value.start + user.len() + 1;
        found.push(Secret { kind: "password", place: start..start + password.len() });
    }
}

/// SQL's `IDENTIFIED BY 'password'`. `words` is where the text has the words and the quote.
pub fn find_in_sql(text: &str, words: Range<usize>, found: &mut Vec<Secret>) {
    let value = Value::at(text, words.end - 1);
    if value.text.len() >= 6 && looks::may_be_password(value.text) {
        found.push(value.into_secret(text, "password"));
    }
}
