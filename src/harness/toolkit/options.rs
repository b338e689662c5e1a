//! Options among the user's own arguments for a harness. What follows `--` is a prompt.

use std::ops::Range;

fn end_of_options(args: &[String]) -> usize {
    args.iter().position(|arg| arg == "--").unwrap_or(args.len())
}

/// One use of an option that takes a value.
struct Use {
    /// The arguments that the option and its value take up.
    place: Range<usize>,
    value: String,
}

fn uses(args: &[String], spellings: &[&str]) -> Vec<Use> {
    let mut found = Vec::new();
    let mut options = args[..end_of_options(args)].iter().enumerate();
    while let Some((at, arg)) = options.next() {
        if let Some(value) = spellings.iter().find_map(|flag| attached_value(arg, flag)) {
            found.push(Use { place: at..at + 1, value: value.to_owned() });
        } else if spellings.contains(&arg.as_str())
            && let Some((_, value)) = options.next()
        {
            found.push(Use { place: at..at + 2, value: value.clone() });
        }
    }
    found
}

/// The value in `--flag=value`, `-f=value` or `-fvalue`.
fn attached_value<'a>(arg: &'a str, flag: &str) -> Option<&'a str> {
    let rest = arg.strip_prefix(flag)?;
    let follows_short_flag = !flag.starts_with("--") && !rest.is_empty();
    rest.strip_prefix('=').or(follows_short_flag.then_some(rest))
}

pub fn values(args: &[String], spellings: &[&str]) -> Vec<String> {
    uses(args, spellings).into_iter().map(|found| found.value).collect()
}

/// The values of options that take a list: every word after one, up to the next option.
pub fn lists(args: &[String], spellings: &[&str]) -> Vec<String> {
    let mut found = Vec::new();
    let mut is_in_list = false;
    for arg in &args[..end_of_options(args)] {
        if arg.starts_with('-') {
            is_in_list = spellings.contains(&arg.as_str());
            let attached = spellings.iter().find_map(|flag| attached_value(arg, flag));
            found.extend(attached.map(str::to_owned));
        } else if is_in_list {
            found.push(arg.clone());
        }
    }
    found
}

/// The rules in a value such as `A,B(c, d)`. Between parentheses nothing separates them.
pub fn rules_in(value: &str, separators: &[char]) -> Vec<String> {
    let mut depth = 0_usize;
    let is_separator = |character| {
        match character {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && separators.contains(&character)
    };
    let rules = value.split(is_separator).map(str::trim);
    rules.filter(|rule| !rule.is_empty()).map(str::to_owned).collect()
}

/// Adds an option after the others, where it wins.
pub fn add(args: &mut Vec<String>, flag: &str, value: &str) {
    let end = end_of_options(args);
    args.splice(end..end, [flag.to_owned(), value.to_owned()]);
}

/// Whether `arg` is the option, with or without a value attached.
fn is_use(arg: &str, flag: &str) -> bool {
    let is_short = !flag.starts_with("--");
    arg.strip_prefix(flag).is_some_and(|rest| rest.is_empty() || rest.starts_with('=') || is_short)
}

/// The first of the spellings that is in use.
pub fn find<'a>(args: &[String], spellings: &[&'a str]) -> Option<&'a str> {
    let names = args[..end_of_options(args)].iter().filter_map(|arg| arg.split('=').next());
    // An argument with a space in its name is the value of some other option.
    let names = names.filter(|name| !name.contains(char::is_whitespace));
    spellings.iter().copied().find(|flag| names.clone().any(|name| is_use(name, flag)))
}

/// Removes each use of the options, with every word after it that is no option.
pub fn remove(args: &mut Vec<String>, spellings: &[&str]) {
    let mut is_removed = false;
    args.extract_if(..end_of_options(args), |arg| {
        if arg.starts_with('-') {
            is_removed = spellings.iter().any(|flag| is_use(arg, flag));
        }
        is_removed
    })
    .for_each(drop);
}

/// Removes each use of options that take no value.
pub fn remove_switches(args: &mut Vec<String>, spellings: &[&str]) {
    args.extract_if(..end_of_options(args), |arg| spellings.contains(&arg.as_str())).for_each(drop);
}

/// Removes each use of options that take one value.
pub fn remove_pairs(args: &mut Vec<String>, spellings: &[&str]) {
    for Use { place, .. } in uses(args, spellings).into_iter().rev() {
        args.drain(place);
    }
}

/// Replaces each use of `spellings` with `flag` and `value`, or adds those if there is no use.
/// Merely removing a use could leave a prompt directly after an option that takes a list, which
/// would swallow the prompt.
pub fn substitute(args: &mut Vec<String>, spellings: &[&str], flag: &str, value: &str) {
    let found = uses(args, spellings);
    if found.is_empty() {
        add(args, flag, value);
    }
    for Use { place, .. } in found.into_iter().rev() {
        args.splice(place, [flag.to_owned(), value.to_owned()]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn args() -> Vec<String> {
        "-c 1 -c2 --config=3 --configure -- -c 4".split(' ').map(String::from).collect()
    }

    #[test]
    fn every_spelling_before_the_prompt_is_found() {
        assert_eq!(values(&args(), &["-c", "--config"]), ["1", "2", "3"]);
    }

    #[test]
    fn changes_leave_the_prompt_alone() {
        let mut args = args();
        substitute(&mut args, &["-c"], "-x", "5");
        add(&mut args, "-y", "6");
        assert_eq!(args.join(" "), "-x 5 -x 5 --config=3 --configure -y 6 -- -c 4");
    }
}
