//! Divides a command line into options, each with its values, and operands.

use super::{CONTINUE, Grammar, NAME, PICK, PROMPT, SESSION};

#[derive(Clone, PartialEq)]
pub struct Item {
    /// Where its first word stands in the command line.
    pub at: usize,
    /// Never empty.
    pub words: Vec<String>,
    kind: Kind,
}

#[derive(Clone, PartialEq)]
enum Kind {
    /// By its name, with the dashes.
    Option(String),
    Operand,
    /// An operand, or else the value of the unknown option before it.
    Uncertain,
}

#[derive(Clone, Copy, PartialEq)]
enum Arity {
    Switch,
    One,
    Optional,
    List,
}

impl Item {
    pub fn option(&self) -> Option<&str> {
        if let Kind::Option(name) = &self.kind { Some(name) } else { None }
    }

    pub fn is_among(&self, options: &[&str]) -> bool {
        self.option().is_some_and(|name| options.contains(&name))
    }

    pub fn is_surely_operand(&self) -> bool {
        self.kind == Kind::Operand
    }

    /// An option's first value, whether it is attached or a word of its own.
    pub fn value(&self) -> Option<String> {
        let attached = self.words[0].strip_prefix(self.option()?)?;
        if attached.is_empty() {
            return self.words.get(1).cloned();
        }
        Some(attached.strip_prefix('=').unwrap_or(attached).to_owned())
    }
}

/// The words of which one is the first operand, if there is any.
pub fn leading_operands(items: &[Item]) -> Vec<Item> {
    let mut leading = Vec::new();
    for item in items.iter().filter(|item| item.option().is_none()) {
        leading.push(item.clone());
        if item.is_surely_operand() {
            break;
        }
    }
    leading
}

fn is_option(word: &str) -> bool {
    word.starts_with('-') && word != "-"
}

fn arity(grammar: &Grammar, name: &str) -> Option<Arity> {
    let is_in = |names: &[&str]| names.contains(&name);
    if is_in(&[NAME, PROMPT, SESSION]) || is_in(grammar.valued) {
        Some(Arity::One)
    } else if is_in(grammar.optional) {
        Some(Arity::Optional)
    } else if is_in(grammar.lists) {
        Some(Arity::List)
    } else if is_in(&CONTINUE)
        || is_in(&[PICK])
        || is_in(grammar.switches)
        || is_in(grammar.informational)
    {
        Some(Arity::Switch)
    } else {
        None
    }
}

/// Whether the word is a `key=value`, which tells a harness's own `-c` from tandem's.
fn is_setting(word: &str) -> bool {
    let key = word.split_once('=').map(|(key, _)| key.trim_end());
    !is_option(word) && key.is_some_and(|key| key.contains('"') || !key.contains(' '))
}

/// The option that the word starts with. Most short options have one letter, but not all.
fn name_in<'a>(grammar: &Grammar, word: &'a str) -> &'a str {
    let whole = word.split('=').next().unwrap_or(word);
    match word.get(..2) {
        Some(short) if arity(grammar, whole).is_none() && arity(grammar, short).is_some() => short,
        _ => whole,
    }
}

/// `words` must not hold a `--`.
pub fn items(grammar: &Grammar, words: &[String]) -> Vec<Item> {
    let mut items = Vec::new();
    let mut may_be_value = false;
    let mut rest = words.iter().cloned().enumerate().peekable();
    while let Some((at, mut word)) = rest.next() {
        if !is_option(&word) {
            let kind = if may_be_value { Kind::Uncertain } else { Kind::Operand };
            items.push(Item { at, words: vec![word], kind });
            may_be_value = false;
            continue;
        }
        let mut name = name_in(grammar, &word).to_owned();
        // Short switches may be run together, as in `-cp`.
        while arity(grammar, &name) == Some(Arity::Switch)
            && word[name.len()..].starts_with(|c: char| c.is_ascii_alphabetic())
        {
            word = format!("-{}", &word[name.len()..]);
            items.push(Item { at, words: vec![name.clone()], kind: Kind::Option(name) });
            name = name_in(grammar, &word).to_owned();
        }
        let mut arity = arity(grammar, &name);
        let is_before_setting = rest.peek().is_some_and(|(_, next)| is_setting(next));
        if word != name || (word == CONTINUE[0] && !is_before_setting) {
            arity = Some(Arity::Switch);
        }
        let mut words = vec![word];
        let mut next_value = || rest.next_if(|(_, next)| !is_option(next)).map(|(_, next)| next);
        match arity {
            Some(Arity::One) => words.extend(rest.next().map(|(_, value)| value)),
            Some(Arity::Optional) => words.extend(next_value()),
            Some(Arity::List) => words.extend(std::iter::from_fn(next_value)),
            Some(Arity::Switch) | None => {}
        }
        may_be_value = arity.is_none();
        items.push(Item { at, words, kind: Kind::Option(name) });
    }
    items
}
