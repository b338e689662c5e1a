//! Shell completions and the manual page, made from the command line's definitions.

use anyhow::Result;
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

use super::args::Cli;
use super::output;

pub fn completions(shell: Shell) -> Result<()> {
    // clap's generator would offer hidden commands, so it gets a copy without them. It panics if it
    // cannot write, so it writes to memory.
    let all = Cli::command();
    let mut visible = Command::new("tandem")
        .version(env!("CARGO_PKG_VERSION"))
        // zsh would take the command for the first of the harness's arguments.
        .args(all.get_arguments().filter(|it| !it.is_positional()))
        .subcommands(
            crate::harness::ALL
                .iter()
                .map(|it| Command::new(it.spec().name).about("Start in this harness")),
        )
        .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut visible, "tandem", &mut script);
    output::verbatim(with_names(shell, &String::from_utf8_lossy(&script)).trim_end().as_bytes())
}

/// The words that a session's name may follow.
pub const BEFORE_NAMES: [&str; 6] = ["--session", "resume", "forget", "send", "wait", "close"];

/// Has the script ask tandem for the sessions' names.
fn with_names(shell: Shell, script: &str) -> String {
    match shell {
        Shell::Bash => format!(
            r#"{}
_tandem_with_names() {{
    local name
    _tandem "$@"
    case $3 in {})
        [[ $2 == -* ]] || COMPREPLY=()
        while IFS= read -r name; do
            [[ $name == "${{2//\\/}}"* ]] && COMPREPLY+=("$name")
        done < <(tandem __names 2>/dev/null)
        compopt -o filenames 2>/dev/null
    esac
}}"#,
            script.replace("complete -F _tandem ", "complete -F _tandem_with_names "),
            BEFORE_NAMES.join("|")
        ),
        Shell::Zsh => {
            let function =
                "_tandem_names() { compadd -- ${(f)\"$(tandem __names 2>/dev/null)\"} }\n";
            let line = |line: &str| {
                if line.contains(" name") && line.contains(" id") {
                    line.replace(":_default'", ":_tandem_names'")
                } else {
                    line.to_owned()
                }
            };
            let script = String::from_iter(script.split_inclusive('\n').map(line));
            // With `*::`, zsh would not complete the optional id that precedes the harness's arguments.
            let script = script.replace("'*::args -- ", "'*:args -- ");
            script.replacen("autoload ", &format!("{function}autoload "), 1)
        }
        Shell::Fish => {
            let names = "-a '(tandem __names 2>/dev/null)'";
            let words = BEFORE_NAMES.join(" ");
            format!(
                "{script}complete -c tandem -x -l session {names}\n\
                 complete -c tandem -f -n 'contains -- (commandline -opc)[-1] {words}' {names}"
            )
        }
        _ => script.to_owned(),
    }
}

/// Prints the manual as one page, with a section for each command.
pub fn man() -> Result<()> {
    let mut tandem = Cli::command().disable_help_subcommand(true);
    tandem.build();
    let man = Man::new(tandem.clone());
    let mut page = Vec::new();
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_description_section(&mut page)?;
    man.render_options_section(&mut page)?;
    describe_commands(&tandem, &mut page)?;
    let examples = tandem.get_after_help().unwrap_or_default().to_string();
    let examples = examples.trim_start_matches("Examples:\n").replace('-', "\\-");
    page.extend(format!(".SH EXAMPLES\n.nf\n{examples}\n.fi").bytes());
    output::verbatim(&page)
}

fn describe_commands(parent: &Command, page: &mut Vec<u8>) -> Result<()> {
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
        let man = Man::new(command.clone());
        let mut sections = Vec::new();
        man.render_synopsis_section(&mut sections)?;
        man.render_description_section(&mut sections)?;
        man.render_options_section(&mut sections)?;
        let title = command.get_bin_name().unwrap_or(command.get_name()).to_uppercase();
        page.extend(format!(".SH \"{title}\"\n").bytes());
        for line in String::from_utf8_lossy(&sections).lines() {
            page.extend(if line.starts_with(".SH") { ".PP" } else { line }.bytes().chain([b'\n']));
        }
        describe_commands(command, page)?;
    }
    Ok(())
}
