//! Line editing at the prompt, with history and completion.

use std::borrow::Cow;
use std::path::Path;

use anyhow::Result;
use clap::CommandFactory;
use reedline::{
    ColumnarMenu, Completer, CompletionResult, Emacs, FileBackedHistory, KeyCode, KeyModifiers,
    MenuBuilder, Prompt, PromptEditMode, PromptHistorySearch, Reedline, ReedlineEvent,
    ReedlineMenu, Signal, Span, Suggestion, default_emacs_keybindings,
};

use super::args::Cli;
use super::output;
use crate::platform::private;

const MENU: &str = "completions";

/// Falls back to plain lines on a terminal that cannot be edited on.
pub struct Editor(Option<Reedline>);

impl Editor {
    pub fn new(history_file: &Path) -> Self {
        let mut keys = default_emacs_keybindings();
        let complete = ReedlineEvent::UntilFound(vec![
            ReedlineEvent::Menu(MENU.to_owned()),
            ReedlineEvent::MenuNext,
        ]);
        keys.add_binding(KeyModifiers::NONE, KeyCode::Tab, complete);
        let menu = ColumnarMenu::default().with_name(MENU).with_marker("");
        let mut editor = Reedline::create()
            .with_edit_mode(Box::new(Emacs::new(keys)))
            .with_menu(ReedlineMenu::EngineCompleter(Box::new(menu)))
            .with_quick_completions(true)
            .with_partial_completions(true)
            .with_highlighter(Box::new(PlainText))
            .with_ansi_colors(output::has_colour(&std::io::stdout()))
            .use_bracketed_paste(true);
        // The prompt works without its history, as on a full disk.
        if private::open_to_append(history_file).is_ok()
            && let Ok(history) = FileBackedHistory::with_file(1000, history_file.to_owned())
        {
            editor = editor.with_history(Box::new(history));
        }
        Self(Some(editor))
    }

    /// Sets the sessions' names that Tab completes.
    pub fn set_names(&mut self, names: Vec<String>) {
        self.0 =
            self.0.take().map(|editor| editor.with_completer(Box::new(CommandCompleter { names })));
    }

    /// Returns `None` at Ctrl-D.
    pub fn read_line(&mut self, prompt: &str) -> Result<Option<String>> {
        while let Some(editor) = &mut self.0 {
            match editor.read_line(&FixedPrompt(prompt)) {
                Ok(Signal::Success(line)) => {
                    let _ = editor.sync_history();
                    return Ok(Some(line));
                }
                Ok(Signal::CtrlD) => return Ok(None),
                Ok(_) => {}
                Err(_) => self.0 = None,
            }
        }
        output::ask(prompt)
    }
}

struct FixedPrompt<'a>(&'a str);

impl Prompt for FixedPrompt<'_> {
    fn render_prompt_left(&self) -> Cow<'_, str> {
        self.0.into()
    }

    fn render_prompt_right(&self) -> Cow<'_, str> {
        "".into()
    }

    fn render_prompt_indicator(&self, _mode: PromptEditMode) -> Cow<'_, str> {
        "".into()
    }

    fn render_prompt_multiline_indicator(&self) -> Cow<'_, str> {
        "".into()
    }

    fn render_prompt_history_search_indicator(&self, search: PromptHistorySearch) -> Cow<'_, str> {
        format!("(search: {}) ", search.term).into()
    }
}

struct PlainText;

impl reedline::Highlighter for PlainText {
    fn highlight(&self, line: &str, _cursor: usize) -> reedline::StyledText {
        reedline::StyledText { buffer: vec![(Default::default(), line.to_owned())] }
    }
}

struct CommandCompleter {
    names: Vec<String>,
}

impl Completer for CommandCompleter {
    fn complete(&mut self, line: &str, cursor: usize) -> CompletionResult {
        let typed = line.get(..cursor).unwrap_or(line);
        let start = typed.rfind(' ').map_or(0, |space| space + 1);
        let before = Vec::from_iter(typed[..start].split_whitespace());
        let mut words = following(&before);
        if before.last().is_some_and(|last| super::reference::BEFORE_NAMES.contains(last)) {
            words.splice(
                ..0,
                self.names.iter().filter_map(|it| Some(shlex::try_quote(it).ok()?.into_owned())),
            );
        }
        let suggest = |value| Suggestion {
            value,
            span: Span::new(start, typed.len()),
            append_whitespace: true,
            ..Suggestion::default()
        };
        let matching = words.into_iter().filter(|word| word.starts_with(&typed[start..]));
        CompletionResult::fresh(matching.map(suggest).collect::<Vec<_>>())
    }
}

/// The words that may follow `before`, by the command line's own definitions.
fn following(before: &[&str]) -> Vec<String> {
    let root = Cli::command();
    let names = |command: &clap::Command| {
        let visible = command.get_subcommands().filter(|command| !command.is_hide_set());
        visible.map(|command| command.get_name().to_owned()).collect::<Vec<_>>()
    };
    let Some(first) = before.first() else {
        return [names(&root), vec!["help".to_owned(), "exit".to_owned()]].concat();
    };
    let Some(command) = root.find_subcommand(first) else { return Vec::new() };
    let values = |arg: &clap::Arg| {
        arg.get_possible_values()
            .iter()
            .map(|value| value.get_name().to_owned())
            .collect::<Vec<_>>()
    };
    let flag = |arg: &clap::Arg| arg.get_long().map(|long| format!("--{long}"));
    let awaiting = command.get_arguments().find(|arg| {
        arg.get_action().takes_values()
            && flag(arg).is_some()
            && flag(arg).as_deref() == before.last().copied()
    });
    awaiting.map(values).unwrap_or_else(|| {
        let words = command.get_positionals().flat_map(values).chain(names(command));
        words.chain(command.get_arguments().filter_map(flag)).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::following;

    #[test]
    fn commands_complete() {
        assert!(following(&[]).iter().any(|word| word == "switch"));
    }

    #[test]
    fn flags_complete() {
        assert!(following(&["run"]).iter().any(|word| word == "--read-only"));
    }

    #[test]
    fn a_flags_values_complete() {
        assert_eq!(following(&["run", "--on"]), ["claude", "codex", "opencode", "copilot", "pi"]);
    }

    #[test]
    fn positional_values_come_before_flags() {
        assert_eq!(
            following(&["switch"]),
            [
                "claude", "codex", "opencode", "copilot", "pi", "--build", "--light", "--full",
                "--json"
            ]
        );
    }
}
