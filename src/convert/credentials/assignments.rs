//! Finds a value by the name before it, in whatever syntax joins the two.
//!
//! Settings, headers, queries, options and code all come down to a name, a [`Link`] and a
//! [`Value`]. The link says how sure it is that the value is text: in `PASSWORD=hunter2` it is, and
//! in `password = hash2(input)` it is not.

use std::ops::Range;

use super::names::Promise;
use super::text::{self, after, before, is_quote, leading, skip_blanks, trailing};
use super::{Secret, headers, looks, tables};

const LONGEST_NAME: usize = 64;
/// How far a value's start may be from its name.
const LONGEST_LINK: usize = 200;
/// A longer value is judged by this much of its start.
const JUDGED_LENGTH: usize = 300;
/// These tell `…;Password=value` in a connection string from the same in minified code.
const CONNECTION_WORDS: [&str; 8] =
    ["server=", "host=", "user=", "id=", "name=", "database=", "catalog=", "://"];

/// What stands between a name and its value.
#[derive(Clone, Copy, PartialEq)]
enum Link {
    /// `NAME=value`, `--name value`, `?name=value` or `<name>value`, where the value is text.
    Literal,
    /// `${NAME:-value}`.
    Default,
    /// `name: value` or `name = value`, which may be a setting or code.
    Assignment,
    /// `"name", "value"`, `name("value")` or `name || "value"`, where only a value in quotes counts.
    Argument,
    /// `auth=("user", "value")`.
    Login,
    /// `name value`, which may be a command or prose.
    Space,
}

struct Name<'a> {
    text: &'a str,
    /// The text just before it.
    before: &'a str,
}

/// A value, without its quotes.
pub struct Value<'a> {
    pub start: usize,
    pub text: &'a str,
    is_quoted: bool,
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

/// `stem` is where the text has one of [`super::names::STEMS`] or [`super::names::ENDINGS`].
pub fn find(text: &str, stem: Range<usize>, found: &mut Vec<Secret>) {
    let rest_of_name = leading(after(text, stem.start, LONGEST_NAME), is_name_character);
    let name_end = stem.start + rest_of_name.len();
    let following = after(text, name_end, LONGEST_LINK);
    // Most stems are in code, with nothing after them that could lead to a value.
    let is_in_code = following.starts_with(['.', ';', ')', '<', '[', '{', '!'])
        || matches!(following.as_bytes(), [b':', b':', ..] | [b'(', b')', ..] | [b',', b' ', ..]);
    if is_in_code {
        return;
    }
    let name = Name::ending_at(text, name_end);
    if following.starts_with([',', '\r', '\n', '"']) {
        tables::find_in_column(text, name_end, found);
    }
    let Some((link, rest)) = name.link(following) else { return };
    let (link, rest) = name.past_preamble(link, rest);
    // Calls are frequent in code, and only an argument in quotes can be a secret.
    if link == Link::Argument && !rest.starts_with(|c| is_quote(c) || c == '\\') {
        return;
    }
    let mut value = Value::at(text, name_end + following.len() - rest.len());
    if link == Link::Default {
        value.text = leading(value.text, |c| c != '}');
    }
    // Judging the name is the costly part, so what can be no secret and no scheme ends here.
    if value.text.len() < 6 && !headers::is_scheme(value.text) {
        return;
    }
    let Some(promise) = name.promise() else { return };
    if let Some(secret) = headers::after_scheme(text, &value, promise) {
        found.push(secret);
        return;
    }
    let value = value.without_what_follows(link);
    let promise = if link == Link::Login { Promise::Password } else { promise };
    if is_secret(&name, promise, link, &value, text) {
        found.push(value.into_secret(text, promise.kind()));
    }
}

fn is_secret(name: &Name, promise: Promise, link: Link, value: &Value, text: &str) -> bool {
    // Under any other name for a key, such a value is as likely a hash.
    let is_setting = name.is_variable() || (name.text == "key" && name.is_in_query());
    if promise == Promise::AnyKey && is_setting && looks::is_hex_key(value.text) {
        return link != Link::Space;
    }
    // A test's `key = "…"` is as a rule the key of a map.
    if promise == Promise::AnyKey && link != Link::Literal && !name.is_variable() {
        return false;
    }
    let following = after(text, value.start + value.text.len(), LONGEST_LINK);
    // A sentence in quotes, such as a form's hint, is no value.
    if value.is_quoted && following.starts_with([' ', '\t']) {
        return false;
    }
    // A backquote after a word starts a piece of code in Markdown.
    if link == Link::Space && text[..value.start].ends_with('`') {
        return looks::has_both_cases(value.text) && looks::is_token(value.text);
    }
    let is_word_of_command = text[..value.start].ends_with('=') && following.starts_with(' ');
    match link {
        Link::Literal if promise == Promise::Password => {
            // Without the `=` it may be prose, as in "the --password argument".
            let is_long_word = text[..value.start].trim_end_matches(is_quote).ends_with('=')
                && value.text.len() >= 8
                && looks::may_be_password(value.text)
                && value.text.chars().all(|c| c.is_ascii_lowercase() || c == '-');
            is_long_word || promise.is_kept_by(value.text)
        }
        Link::Literal | Link::Default => promise.is_kept_by(value.text),
        Link::Assignment | Link::Argument | Link::Login if value.is_quoted => {
            promise.is_kept_by(value.text)
        }
        Link::Assignment if is_expression(value.text) => false,
        // Code goes on after a variable, with a comma or an operator. A setting ends its line, or
        // is one word of a command.
        Link::Assignment if !is_line_end(following) && !is_word_of_command => {
            looks::is_token(value.text) && promise.is_kept_by(value.text)
        }
        Link::Assignment => promise.is_kept_by(value.text),
        Link::Argument | Link::Login => false,
        Link::Space if promise == Promise::Password && (value.is_quoted || name.is_directive()) => {
            promise.is_kept_by(value.text)
        }
        // In prose, a hash or an ID may follow a word such as "token".
        Link::Space => {
            (name.text.contains('_') || looks::has_both_cases(value.text))
                && !is_expression(value.text)
                && looks::is_token(value.text)
        }
    }
}

/// Whether a value without quotes is a call, a field or a variable.
fn is_expression(value: &str) -> bool {
    let value = value.trim_start_matches(['&', '!', '@', '-', '+']);
    let first = leading(value, |c| c.is_ascii_alphanumeric() || c == '_');
    let rest = &value[first.len()..];
    let is_made_up = looks::is_random(first) && first.len() >= 16;
    let is_field = rest.starts_with('.') && (value.len() < 32 || !looks::is_token(value));
    let is_variable = first.contains('_') && looks::is_words(first) && rest.is_empty();
    let has_code = ["(", "[", "{", "::", "?.", "!("].iter().any(|code| rest.contains(code));
    is_field || is_variable || (has_code && !is_made_up)
}

fn is_line_end(following: &str) -> bool {
    let rest = skip_blanks(following);
    rest.is_empty() || rest.starts_with(['\n', '\r', '#', '\\', '"', '\'', '`'])
}

impl<'a> Name<'a> {
    fn ending_at(text: &'a str, end: usize) -> Self {
        let name = trailing(before(text, end, LONGEST_NAME), is_name_character);
        let start = end - name.len();
        Self { text: name, before: before(text, start, LONGEST_NAME) }
    }

    fn promise(&self) -> Option<Promise> {
        // A label may have spaces, as "API key" has.
        if self.text.eq_ignore_ascii_case("key")
            && let Some(before) = self.before.strip_suffix(' ')
        {
            let qualifier = trailing(before, |c| c.is_ascii_alphabetic());
            return Promise::of(&format!("{qualifier} key"));
        }
        Promise::of(self.text)
    }

    fn is_option(&self) -> bool {
        self.text.starts_with('-') && self.before.ends_with([' ', '\t', '"', '\''])
    }

    /// Whether it is written as a variable of the environment is.
    fn is_variable(&self) -> bool {
        self.text.contains('_') && !self.text.contains(|c: char| c.is_ascii_lowercase())
    }

    /// Whether it is in a `.netrc`, or in a file or a command that sets values without `=`.
    fn is_directive(&self) -> bool {
        let is_in_netrc = ["login ", "machine "].iter().any(|word| self.before.contains(word));
        (self.text == "password" && is_in_netrc)
            || ["requirepass", "masterauth"].contains(&self.text)
            || ["ENV ", "setenv ", " set "].iter().any(|word| self.before.ends_with(word))
    }

    /// The link that follows the name, and the text after that link.
    fn link<'t>(&self, following: &'t str) -> Option<(Link, &'t str)> {
        // As in `"name":`, `\"name\":` and `environ["name"] =`.
        let unquoted = following.trim_start_matches(|c| is_quote(c) || matches!(c, '\\' | ']'));
        let is_quoted = unquoted.len() < following.len();
        let rest = skip_blanks(unquoted);
        if let Some(value) = self.value_field(rest) {
            return Some((Link::Assignment, value));
        }
        if self.before.ends_with("${")
            && let Some(value) = after_default_sign(following)
        {
            return Some((Link::Default, value));
        }
        if let Some(value) = after_or(rest) {
            return Some((Link::Argument, value));
        }
        if let Some(value) = [":=", "=>", "?="].iter().find_map(|sign| rest.strip_prefix(sign)) {
            return Some((Link::Assignment, skip_blanks(value)));
        }
        let mut characters = rest.chars();
        let sign = characters.next()?;
        let value = skip_blanks(characters.as_str());
        match sign {
            '=' if value.starts_with('=') => None,
            '=' if !unquoted.starts_with(' ') && self.takes_literal() => {
                Some((Link::Literal, characters.as_str()))
            }
            '=' => Some((Link::Assignment, value)),
            ':' => Some((Link::Assignment, after_type_or_block_sign(value))),
            '>' if is_quoted || self.before.ends_with('<') => {
                let is_element = leading(value, |c| c != '<').len() == value.find("</")?;
                is_element.then_some((Link::Literal, value))
            }
            ',' if is_quoted && self.is_option() => Some((Link::Argument, value.trim_start())),
            ',' if is_quoted && self.is_first_argument() => Some((Link::Argument, value)),
            '(' => Some((Link::Argument, value)),
            '|' | '│' => Some((Link::Space, value)),
            _ if is_quoted || rest.len() == following.len() => None,
            // As the AWS command line asks for a key.
            '[' => Some((Link::Assignment, value.strip_prefix("None]: ")?)),
            _ if self.is_option() && sign != '-' => Some((Link::Literal, rest)),
            _ => Some((Link::Space, rest.strip_prefix("is ").unwrap_or(rest))),
        }
    }

    /// Skips what may stand between a link and the secret: another variable's name, as in
    /// `PASSWORD=${1:-value}`, or the user of a login.
    fn past_preamble<'t>(&self, link: Link, rest: &'t str) -> (Link, &'t str) {
        if let Some(variable) = rest.strip_prefix("${").or(rest.strip_prefix("\"${"))
            && let Some(value) = after_default_sign(variable.trim_start_matches(is_name_character))
        {
            return (Link::Default, value);
        }
        if !self.text.ends_with("auth") && !self.text.ends_with("Auth") {
            return (link, rest);
        }
        let arguments = if link == Link::Argument { Some(rest) } else { rest.strip_prefix('(') };
        // Many services take a key as the user.
        let is_user = |user: &str| {
            !user.contains(['(', ')', ' ']) && !looks::is_token(user.trim_matches(is_quote))
        };
        match arguments.and_then(|it| it.split_once(',')) {
            Some((user, password)) if is_user(user) => (Link::Login, skip_blanks(password)),
            _ => (link, rest),
        }
    }

    fn is_in_query(&self) -> bool {
        self.before.ends_with(['?', '&']) && !self.before.ends_with("&&")
    }

    /// Whether `name=` is a shell's, an option's, a query's or a connection string's.
    fn takes_literal(&self) -> bool {
        let is_upper_case = !self.text.contains(|c: char| c.is_ascii_lowercase());
        let is_in_connection_string = self.before.trim_end().ends_with(';') && {
            let before = self.before.to_ascii_lowercase();
            CONNECTION_WORDS.iter().any(|word| before.contains(word))
        };
        (is_upper_case && !self.before.ends_with('.'))
            || self.is_option()
            || self.is_in_query()
            || is_in_connection_string
    }

    /// As in `setenv("NAME", "value")`, and not as in a list of names.
    fn is_first_argument(&self) -> bool {
        self.before.trim_end_matches(|c| is_quote(c) || c == '\\').ends_with('(')
    }

    /// Where the name is itself a value, as in a pod's `name: NAME` and `value: …` or in XML's
    /// `key="NAME" value="…"`, the text after that `value`.
    fn value_field<'t>(&self, following: &'t str) -> Option<&'t str> {
        let is_punctuation = |c| is_quote(c) || matches!(c, ' ' | ':' | '=' | '\\');
        let label = self.before.trim_end_matches(is_punctuation);
        let is_labelled = ["name", "Name", "key", "Key"].iter().any(|it| label.ends_with(it))
            && self.before[label.len()..].contains([':', '=']);
        if !is_labelled {
            return None;
        }
        // Whatever a tool puts before each line may stand between the two.
        let (between, rest) = following.split_once("value").or(following.split_once("Value"))?;
        if between.matches('\n').count() > 1 || between.contains('}') {
            return None;
        }
        let rest = rest.trim_start_matches(|c| is_quote(c) || matches!(c, ' ' | '\\'));
        rest.strip_prefix([':', '=']).map(skip_blanks)
    }
}

fn after_default_sign(text: &str) -> Option<&str> {
    text.strip_prefix(":-").or(text.strip_prefix(":="))
}

/// The text in quotes that code falls back on, as in `env.NAME || "value"` and `get("NAME") or "value"`.
fn after_or(text: &str) -> Option<&str> {
    let text = skip_blanks(text.strip_prefix(')').unwrap_or(text));
    let value = skip_blanks(["||", "??", "or "].iter().find_map(|it| text.strip_prefix(it))?);
    value.starts_with(['"', '\'']).then_some(value)
}

/// Skips the type in `name: &str = "value"`, or YAML's `|` that puts the value on the next line.
fn after_type_or_block_sign(text: &str) -> &str {
    if let Some(block) = text.strip_prefix(['|', '>']) {
        return block.trim_start_matches('-').trim_start();
    }
    let types = ["&str", "&'static str", "String", "string", "str"];
    let after_type = |name: &&str| text.strip_prefix(name)?.strip_prefix(" = ");
    types.iter().find_map(after_type).unwrap_or(text)
}

impl<'a> Value<'a> {
    /// The value that starts here, or after a quote here. It ends at the first space.
    pub fn at(text: &'a str, at: usize) -> Self {
        let rest = after(text, at, JUDGED_LENGTH);
        let unescaped = rest.trim_start_matches('\\');
        let Some(quote) = unescaped.chars().next().filter(|&c| is_quote(c)) else {
            let value = leading(rest, |c| !text::ends_value(c));
            return Self { start: at, text: value, is_quoted: false };
        };
        let inside = &unescaped[1..];
        let value = leading(inside, |c| !c.is_whitespace() && !c.is_control() && c != quote);
        let value = value.split("\\n").next().unwrap_or(value).trim_end_matches('\\');
        Self { start: at + rest.len() - inside.len(), text: value, is_quoted: true }
    }

    /// Cuts off the next pair of a query or a list, and the punctuation of the sentence around.
    fn without_what_follows(self, link: Link) -> Self {
        if self.is_quoted {
            return self;
        }
        // A password may have these signs in it, but hardly with a name and `=` after them.
        let starts_pair = |&(at, _): &(usize, &str)| {
            let rest = &self.text[at + 1..];
            let name = leading(rest, |c| is_name_character(c) || c == '.');
            let is_named = !name.is_empty() && rest[name.len()..].starts_with(['=', ':']);
            is_named || (link != Link::Literal && self.text[at..].starts_with([',', ';']))
        };
        let next_pair = self.text.match_indices(['&', ';', ',']).find(starts_pair);
        let value = next_pair.map_or(self.text, |(at, _)| &self.text[..at]);
        Self { text: value.trim_end_matches([',', ';', '.', ')', ']', '}', '&']), ..self }
    }

    /// Takes in the rest of a value that was too long to be judged whole.
    pub fn into_secret(self, text: &str, kind: &'static str) -> Secret {
        let mut end = self.start + self.text.len();
        if self.text.len() > JUDGED_LENGTH / 2 {
            end += leading(&text[end..], |c| text::is_base64(c) || "-_.%~".contains(c)).len();
        }
        Secret { kind, place: self.start..end }
    }

    /// The start of the value, as far as its characters are `wanted`.
    pub fn cut(self, wanted: impl Fn(char) -> bool) -> Self {
        Self { text: leading(self.text, wanted).trim_end_matches('.'), ..self }
    }
}
