//! What Copilot gives its model beside a prompt: a skill, a hook's words, a command's expansion.

/// The tags around what binds only its own model, or tells that of its own tools.
const FILLER: [&str; 4] = ["current_datetime", "mode_changed_notice", "todo_status", "sql_tables"];
/// These only wrap, or mark a prompt as one in plan mode.
const MARKS: [&str; 3] = ["<system_reminder>", "</system_reminder>", "[[PLAN]]"];

/// All that `sent` has beside the prompt that was `typed`, but for known filler.
pub fn beside_prompt(typed: &str, sent: &str) -> String {
    let starts = ["\n\n", "[[PLAN]] "].into_iter();
    let mut around = starts.filter_map(|start| sent.split_once(&format!("{start}{typed}")));
    let mut added = match around.find(|(_, after)| after.is_empty() || after.starts_with('\n')) {
        _ if sent == typed => return String::new(),
        Some((before, after)) => format!("{before}\n{after}"),
        None => sent.to_owned(),
    };
    for tag in FILLER {
        if let Some((before, rest)) = added.split_once(&format!("<{tag}>"))
            && let Some((_, after)) = rest.split_once(&format!("</{tag}>"))
        {
            added = format!("{before}{after}");
        }
    }
    for mark in MARKS {
        added = added.replace(mark, "");
    }
    added.trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_but_the_prompt_and_known_filler_is_carried() {
        let time = "<current_datetime>now</current_datetime>\n\n";
        for (sent, expected) in [
            ("go", ""),
            ("<mode_changed_notice>x</mode_changed_notice>\n\n[[PLAN]] go", ""),
            ("go\n\n<system_reminder>\n<todo_status>1</todo_status>\n</system_reminder>", ""),
            ("go\n\n<system_reminder>\nFrom a hook.\n</system_reminder>", "From a hook."),
            ("good morning, <of_next_year>", "good morning, <of_next_year>"),
        ] {
            assert_eq!(beside_prompt("go", &format!("{time}{sent}")), expected, "{sent}");
        }
    }
}
