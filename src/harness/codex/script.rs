//! Finds the tool calls in a code-mode script, without running it.
//!
//! Only literals are evaluated. Whatever would need JavaScript's semantics is reported as unknown.

use std::collections::HashMap;
use std::iter::Peekable;
use std::str::Chars;

use serde_json::{Map, Value};

const NESTING_LIMIT: usize = 32;
/// A script with more is mostly data, and its tokens would take many times its size.
const TOKEN_LIMIT: usize = 200_000;
/// What follows one of these in its statement may run never, or many times.
const CONTROL_WORDS: [&str; 8] =
    ["if", "else", "for", "while", "do", "switch", "function", "catch"];
/// Whatever follows one of these may never run.
const ENDING_WORDS: [&str; 3] = ["return", "throw", "exit"];

#[derive(Debug, PartialEq)]
pub struct NestedCall {
    pub name: String,
    /// Known when it is a literal, and nothing can have skipped or repeated the call.
    pub argument: Option<Value>,
    /// Part of its events' keys. The calls inside templates are counted after all others.
    pub place: usize,
}

#[derive(Debug, PartialEq)]
enum Token {
    Word(String),
    Text(String),
    /// A piece of a template with substitutions, a pattern, or a string that cannot be read.
    Opaque,
    /// The `${` in a template, and its `}`.
    Substitution,
    SubstitutionEnd,
    Symbol(char),
}

use Token::{Opaque, Substitution, SubstitutionEnd, Symbol, Text, Word};

pub fn nested_calls(script: &str) -> Vec<NestedCall> {
    let tokens = tokenize(script).unwrap_or_default();
    let mut constants = HashMap::new();
    let (mut calls, mut outside) = (Vec::new(), 0);
    let (mut depth, mut may_have_ended) = (0_usize, false);
    // The depth in brackets of the statement that is conditional or repeated.
    let mut unsure_at: Option<usize> = None;
    let mut templates = 0_usize;
    for at in 0..tokens.len() {
        let place = if templates > 0 { TOKEN_LIMIT + calls.len() } else { outside };
        let is_straight = unsure_at.is_none() && !may_have_ended;
        match &tokens[at..] {
            [Word(tools), Symbol('.'), Word(name), Symbol('('), rest @ ..] if tools == "tools" => {
                let argument = match (rest, literal(rest, &constants, 0)) {
                    ([Symbol(')'), ..], _) => Some(Value::Object(Map::new())),
                    (_, Some((value, [Symbol(')'), ..] | [Symbol(','), Symbol(')'), ..]))) => {
                        Some(value)
                    }
                    _ => None,
                };
                calls.push(NestedCall {
                    name: name.clone(),
                    argument: argument.filter(|_| is_straight),
                    place,
                });
                outside += usize::from(templates == 0);
            }
            [Word(tools), ..] if tools == "tools" => {
                calls.push(NestedCall { name: String::new(), argument: None, place });
                outside += usize::from(templates == 0);
            }
            [Word(keyword), Word(name), Symbol('='), rest @ ..] if keyword == "const" => {
                // An object could be changed later; a string cannot.
                if let Some((text @ Value::String(_), [Symbol(';') | Word(_), ..])) =
                    literal(rest, &constants, 0)
                {
                    constants.insert(name.as_str(), text);
                }
            }
            [Word(word), ..] if ENDING_WORDS.contains(&word.as_str()) => may_have_ended = true,
            [Word(word), ..] if CONTROL_WORDS.contains(&word.as_str()) => {
                unsure_at = unsure_at.or(Some(depth));
            }
            [Symbol('='), Symbol('>'), ..]
            | [Symbol('?'), ..]
            | [Symbol('&'), Symbol('&'), ..]
            | [Symbol('|'), Symbol('|'), ..] => unsure_at = unsure_at.or(Some(depth)),
            [Symbol('(' | '[' | '{'), ..] => depth += 1,
            [Symbol(')' | ']' | '}'), ..] => {
                depth = depth.saturating_sub(1);
                unsure_at = unsure_at.filter(|&at| at <= depth);
            }
            [Substitution, ..] => (depth, templates) = (depth + 1, templates + 1),
            [SubstitutionEnd, ..] => {
                (depth, templates) = (depth.saturating_sub(1), templates - 1);
                unsure_at = unsure_at.filter(|&at| at <= depth);
            }
            [Symbol(';'), ..] => unsure_at = unsure_at.filter(|&at| at < depth),
            _ => {}
        }
    }
    // The first key belongs to the script itself, if no call outside takes it.
    calls.first_mut().filter(|_| outside == 0).into_iter().for_each(|first| first.place = 0);
    calls
}

/// The literal that `tokens` start with, and the tokens after it.
fn literal<'t>(
    tokens: &'t [Token],
    constants: &HashMap<&str, Value>,
    depth: usize,
) -> Option<(Value, &'t [Token])> {
    let inner = |tokens| literal(tokens, constants, depth + 1);
    let after_item = |tokens: &'t [Token], close: char| match tokens {
        [Symbol(','), rest @ ..] => Some(rest),
        [Symbol(symbol), ..] if *symbol == close => Some(tokens),
        _ => None,
    };
    match tokens {
        _ if depth > NESTING_LIMIT => None,
        [Text(text), rest @ ..] => Some((Value::from(text.as_str()), rest)),
        [Word(word), rest @ ..] => {
            let constant = constants.get(word.as_str()).cloned();
            Some((constant.or_else(|| serde_json::from_str(&word.replace('_', "")).ok())?, rest))
        }
        [Symbol('['), tail @ ..] => {
            let (mut items, mut rest) = (Vec::new(), tail);
            while rest.first() != Some(&Symbol(']')) {
                let (item, after) = inner(rest)?;
                items.push(item);
                rest = after_item(after, ']')?;
            }
            Some((Value::Array(items), &rest[1..]))
        }
        [Symbol('{'), tail @ ..] => {
            let (mut fields, mut rest) = (Map::new(), tail);
            while rest.first() != Some(&Symbol('}')) {
                let (name, (value, after)) = match rest {
                    [Word(name) | Text(name), Symbol(':'), value @ ..] => (name, inner(value)?),
                    [Word(shorthand), ..] => (shorthand, inner(rest)?),
                    _ => return None,
                };
                fields.insert(name.clone(), value);
                rest = after_item(after, '}')?;
            }
            Some((Value::Object(fields), &rest[1..]))
        }
        _ => None,
    }
}

fn tokenize(script: &str) -> Option<Vec<Token>> {
    let is_word = |c: &char| c.is_alphanumeric() || matches!(c, '_' | '$');
    let mut tokens = Vec::new();
    let mut chars = script.chars().peekable();
    // For each brace that is open, whether it began a substitution.
    let mut braces = Vec::new();
    while let Some(c) = chars.next() {
        if tokens.len() > TOKEN_LIMIT {
            return None;
        }
        let resumes_template = c == '}' && braces.pop() == Some(true);
        match c {
            _ if c.is_whitespace() => {}
            '/' if chars.next_if_eq(&'/').is_some() => {
                while chars.next_if(|&c| c != '\n').is_some() {}
            }
            '/' if chars.next_if_eq(&'*').is_some() => {
                while chars.next().is_some_and(|c| c != '*' || chars.next_if_eq(&'/').is_none()) {}
            }
            '/' if expects_value(tokens.last()) => {
                skip_pattern(&mut chars);
                tokens.push(Opaque);
            }
            '"' | '\'' => tokens.push(string(c, &mut chars).0.map_or(Opaque, Text)),
            _ if c == '`' || resumes_template => {
                tokens.extend(resumes_template.then_some(SubstitutionEnd));
                let (text, goes_on) = string('`', &mut chars);
                tokens.push(text.filter(|_| !resumes_template).map_or(Opaque, Text));
                if goes_on {
                    tokens.push(Substitution);
                    braces.push(true);
                }
            }
            '{' => {
                braces.push(false);
                tokens.push(Symbol(c));
            }
            _ if is_word(&c) => {
                let rest = std::iter::from_fn(|| chars.next_if(is_word));
                tokens.push(Word(std::iter::once(c).chain(rest).collect()));
            }
            _ => tokens.push(Symbol(c)),
        }
    }
    Some(tokens)
}

/// Whether a `/` after this token begins a regular expression, and does not divide.
fn expects_value(before: Option<&Token>) -> bool {
    match before {
        None | Some(Substitution) => true,
        Some(Symbol(symbol)) => !matches!(symbol, ')' | ']' | '}' | '+' | '-'),
        Some(Word(word)) => word == "return",
        _ => false,
    }
}

/// A quote in a regular expression begins no string.
fn skip_pattern(chars: &mut Peekable<Chars>) {
    let mut is_in_class = false;
    while let Some(c) = chars.next_if(|&c| c != '\n') {
        match c {
            '\\' => drop(chars.next()),
            '[' | ']' => is_in_class = c == '[',
            '/' if !is_in_class => return,
            _ => {}
        }
    }
}

/// Consumes a string up to its closing `quote`, or else through a `${`, and says which it was.
fn string(quote: char, chars: &mut Peekable<Chars>) -> (Option<String>, bool) {
    let mut text = String::new();
    let mut is_literal = true;
    while let Some(c) = chars.next() {
        match c {
            _ if c == quote => return (is_literal.then_some(text), false),
            '\\' if chars.next_if_eq(&'\n').is_some() => {}
            '\\' => is_literal &= escape(chars).map(|c| text.push(c)).is_some(),
            '$' if quote == '`' && chars.next_if_eq(&'{').is_some() => return (None, true),
            _ => text.push(c),
        }
    }
    (None, false)
}

fn escape(chars: &mut Peekable<Chars>) -> Option<char> {
    let hex = |chars: &mut Peekable<Chars>, most: usize| {
        let digits: String =
            std::iter::from_fn(|| chars.next_if(char::is_ascii_hexdigit)).take(most).collect();
        u32::from_str_radix(&digits, 16).ok()
    };
    Some(match chars.next()? {
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'b' => '\u{8}',
        'f' => '\u{c}',
        'v' => '\u{b}',
        '0' => '\0',
        'x' => char::from_u32(hex(chars, 2)?)?,
        'u' if chars.next_if_eq(&'{').is_some() => {
            let c = char::from_u32(hex(chars, 6)?)?;
            chars.next_if_eq(&'}').and(Some(c))?
        }
        'u' => match hex(chars, 4)? {
            high @ 0xd800..0xdc00 => {
                chars.next_if_eq(&'\\').and_then(|_| chars.next_if_eq(&'u'))?;
                char::decode_utf16([high as u16, hex(chars, 4)? as u16]).next()?.ok()?
            }
            unit => char::from_u32(unit)?,
        },
        c => c,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn arguments(script: &str) -> Vec<Option<Value>> {
        nested_calls(script).into_iter().map(|call| call.argument).collect()
    }

    #[test]
    fn literal_arguments_are_read() {
        let script = r#"// @exec: {"a": 1} tools.no()
            const cmd = 'echo \'hi\'\n\u00e9\ud83d\ude00';
            text(names.map(t => t.name).join()); if (a) { b(); c(); } d();
            const all = await Promise.all([tools.exec_command({cmd, "tty": true, n: 10_000, l: [`a`,],}),
                /* tools.no() */ tools.apply_patch("tools.x()"), tools.now()]);
            for (const one of all) text(one.output || "");"#;
        let first = json!({"cmd": "echo 'hi'\né😀", "tty": true, "n": 10000, "l": ["a"]});
        assert_eq!(arguments(script), [Some(first), Some(json!("tools.x()")), Some(json!({}))]);
    }

    #[test]
    fn no_template_or_pattern_hides_a_call() {
        let script = r#"text(`a ${ {b: `${await tools.f("1")}`}.b } c ${x ? 1 : 2} \${tools.no()}`);
            s.replace(/['/]\/"/g, "") / 2; await tools.f("2"); text(`${await tools.f("3")}`)"#;
        assert_eq!(arguments(script), ["1", "2", "3"].map(|text| Some(json!(text))));
        assert_eq!(nested_calls(script)[1].place, 0);
    }

    #[test]
    fn nothing_is_guessed() {
        for script in [
            "tools.exec_command({cmd: `ls ${dir}`})",
            "tools.exec_command({cmd: 'ls ' + dir})",
            "const a = 'x' + y; tools.exec_command({cmd: a})",
            "if (false) await tools.exec_command({cmd: 'ls'})",
            "if (a) b(); else await tools.exec_command({cmd: 'ls'})",
            "for (let i = 0; i < 3; i++) { b(); await tools.exec_command({cmd: 'ls'}); }",
            "[1, 2].map(n => tools.exec_command({cmd: 'ls'}))",
            "text(`${a && tools.exec_command({cmd: 'ls'})}`)",
            "tools['exec_command']({cmd: 'ls'})",
            "tools.exec_command({cmd: 'ls",
        ] {
            assert_eq!(arguments(script), [None], "{script}");
        }
    }
}
