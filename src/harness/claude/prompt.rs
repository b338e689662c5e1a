//! The prompts that `claude --print` ends with success, having done nothing.

use crate::problem::Problem;
use anyhow::{Result, ensure};

const LONGEST: usize = 10 << 20;
const CLEARING: [&str; 3] = ["/clear", "/new", "/reset"];
/// With a value, these hold until the process ends. Each has an option of the same name.
const SETTING: [&str; 2] = ["/model", "/effort"];
const IN_THE_INTERFACE: &str = "give it in claude's interface, which `tandem resume` opens";

pub fn check(prompt: &str) -> Result<()> {
    ensure!(
        prompt.len() <= LONGEST,
        Problem::invalid("the prompt is too long: claude takes 10 MiB at most")
            .advise("put it in a file, and name that")
    );
    let (command, value) = prompt.split_once(char::is_whitespace).unwrap_or((prompt, ""));
    ensure!(
        !CLEARING.contains(&command),
        Problem::invalid(format!("{command} does nothing in a single turn"))
            .advise(format!("{IN_THE_INTERFACE}, or use `tandem new`"))
    );
    ensure!(
        !SETTING.contains(&command) || value.trim().is_empty(),
        Problem::invalid(format!("{command} would not outlast a single turn"))
            .advise(format!("put --{} among `claude.args` in config.toml", &command[1..]))
    );
    Ok(())
}

pub fn check_answer(prompt: &str, answer: &str) -> Result<()> {
    let Some(command) = prompt.split_whitespace().next().filter(|word| word.starts_with('/'))
    else {
        return Ok(());
    };
    ensure!(answer != format!("Unknown command: {command}"), "claude has no command {command}");
    let refused = answer.strip_suffix(" isn't available in this environment.");
    ensure!(
        refused.is_none_or(|name| name.contains(' ')),
        Problem::invalid(format!("claude does not run {command} in a single turn"))
            .advise(IN_THE_INTERFACE.to_string())
    );
    Ok(())
}
