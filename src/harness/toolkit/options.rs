//! Options among the user's own arguments for a harness. What follows `--` is a prompt.

use std::ops::Range;

fn end_of_options(args: &[String]) -> usize {
    args.iter().position(|arg| arg == "--").unwrap_or(args.len())
}

/// The arguments that each use of an option takes up, and its value.
fn uses(args: &[String], spellings: &[&str]) -> Vec<(Range<usize>, String)> {
    let mut found = Vec::new();
    let mut options = args[..end_of_options(args)].iter().enumerate();
    while let Some((at, arg)) = options.next() {
        let attached = |flag: &&str| {
            let rest = arg.strip_prefix(flag)?;
            let is_short = !flag.starts_with("--") && !rest.is_empty();
            rest.strip_prefix('=').or(is_short.then_some(rest))
        };
        if let Some(value) = spellings.iter().find_map(attached) {
            found.push((at..at + 1, value.to_owned()));
        } else if spellings.contains(&arg.as_str()) {
            found.extend(options.next().map(|(_, value)| (at..at + 2, value.clone())));
        }
    }
    found
}

pub fn values(args: &[String], spellings: &[&str]) -> Vec<String> {
    uses(args, spellings).into_iter().map(|(_, value)| value).collect()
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
    // With a space in it, it is some option's value.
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
    for (place, _) in uses(args, spellings).into_iter().rev() {
        args.drain(place);
    }
}

/// Puts an option in the place of each use of others, or adds it. Closing such a gap could hand
/// a prompt to an option that takes a list.
pub fn substitute(args: &mut Vec<String>, spellings: &[&str], flag: &str, value: &str) {
    let found = uses(args, spellings);
    if found.is_empty() {
        add(args, flag, value);
    }
    for (place, _) in found.into_iter().rev() {
        args.splice(place, [flag.to_owned(), value.to_owned()]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_found_and_the_prompt_is_left_alone() {
        let words = "-c 1 -c2 --config=3 --configure -- -c 4";
        let mut args: Vec<String> = words.split(' ').map(String::from).collect();
        assert_eq!(values(&args, &["-c", "--config"]), ["1", "2", "3"]);
        substitute(&mut args, &["-c"], "-x", "5");
        add(&mut args, "-y", "6");
        assert_eq!(args.join(" "), "-x 5 -x 5 --config=3 --configure -y 6 -- -c 4");
    }
}
