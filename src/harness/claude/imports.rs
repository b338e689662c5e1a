//! The `@` imports in a file of instructions, as Claude Code finds them.

use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Parser, Tag, TagEnd, TextMergeStream};

use crate::harness::RuleFile;

/// Claude imports a file with one of these endings, or with none.
const TEXT_ENDINGS: &str = "\
    adoc asciidoc astro bash bat c cc cfg cjs clj cljc cljs cmake cmd conf config cpp cs css csv cts \
    cxx dart diff edn ejs elm env erb erl ex exs fish go gql gradle graphql h hbs hpp hrl hs htm html \
    hxx ini java js json jsx kt kts latex less lock log lua make makefile md mdx mjs ml mli mts org \
    patch php pl pm properties proto ps1 pug py pyi r rake rb rs rst sass sbt scala scss sh sql svelte \
    swift tex text toml ts tsx txt vue xml yaml yml zsh";

/// The existing files that `file` imports, with their links resolved.
pub fn of(file: &RuleFile, home: &Path) -> Vec<PathBuf> {
    let Ok(real) = file.path.canonicalize() else { return Vec::new() };
    let locate = |name: &str| {
        let path = match name.strip_prefix("~/") {
            Some(rest) => home.join(rest),
            None => real.parent()?.join(name),
        };
        path.canonicalize().ok().filter(|path| path.is_file() && is_text(path))
    };
    let without_punctuation =
        |name: &str| locate(name.trim_end_matches(['.', ',', ';', ':', '!', '?', ')']));
    let names = names_in(&file.text);
    names.iter().filter_map(|name| locate(name).or_else(|| without_punctuation(name))).collect()
}

fn is_text(path: &Path) -> bool {
    let is_listed = |ending| TEXT_ENDINGS.split(' ').any(|it| Path::new(it) == Path::new(&ending));
    path.extension().map(|ending| ending.to_ascii_lowercase()).is_none_or(is_listed)
}

/// What follows each `@` that starts a word of prose.
fn names_in(markdown: &str) -> Vec<String> {
    let mut names = Vec::new();
    let mut is_in_code = false;
    for event in TextMergeStream::new(Parser::new(markdown)) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => is_in_code = true,
            Event::End(TagEnd::CodeBlock) => is_in_code = false,
            Event::Text(prose) if !is_in_code => {
                // A space after a backslash is part of the name.
                let prose = prose.replace("\\ ", "\0");
                for word in prose.split_whitespace().filter_map(|word| word.strip_prefix('@')) {
                    names.extend(word.split('#').next().map(|name| name.replace('\0', " ")));
                }
            }
            _ => {}
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_import_starts_a_word_of_prose() {
        let text = "@a_b.md#top **@c.md** me@d.md (@e.md) `@f.md` @g\\ h.md\n\n```\n@i.md\n```";
        assert_eq!(names_in(text), ["a_b.md", "c.md", "g h.md"]);
    }
}
