//! Finds the commands in the files that run a build.
//!
//! make and m4 expand their text before a shell sees it. So their own syntax is blanked out, with every byte left in its
//! place, and the rest is parsed as shell. That also works on templates, which are valid in neither language.

use std::ops::Range;
use std::sync::LazyLock;

use ast_grep_core::tree_sitter::LanguageExt;
use ast_grep_language::SupportLang;
use regex_lite::{Captures, Regex};
use samebits_model::step::Language;

use crate::grammar::{Grammar, Node};

/// They run the command that follows them.
const WRAPPERS: [&str; 4] = ["command", "env", "exec", "time"];

/// Each runs from a program's name to its last argument, without redirections. They are in the order of the file.
pub fn commands(script: &str, language: Language) -> Vec<Range<usize>> {
    let mut found = match language {
        Language::Shell | Language::Dockerfile => in_shell(script, 0, false),
        Language::Make => logical_lines(script).flat_map(|(start, line)| in_make(line, start)).collect(),
        Language::M4 => {
            logical_lines(script).flat_map(|(start, line)| in_shell(&without_m4(line), start, false)).collect()
        }
        Language::Cmake => in_cmake(script),
        Language::Meson => in_meson(script),
    };
    found.sort_by_key(|command| command.start);
    found
}

/// `start` is where `text` stands in its file.
fn in_shell(text: &str, start: usize, only_substituted: bool) -> Vec<Range<usize>> {
    let tree = Grammar::BuiltIn(SupportLang::Bash).ast_grep(text);
    let is_substituted = |node: &Node| node.ancestors().any(|outer| outer.kind() == "command_substitution");
    let place = |command: Node| {
        let name = command.field("name")?;
        let words: Vec<_> = [name].into_iter().chain(command.field_children("argument")).collect();
        let is_wrapper = |word: &&Node| WRAPPERS.contains(&&*word.text()) || word.text().contains('=');
        let program = words.iter().find(|word| !is_wrapper(word))?;
        Some(start + program.range().start..start + words.last()?.range().end)
    };
    let root = tree.root();
    let wanted = root.dfs().filter(|node| node.kind() == "command" && (!only_substituted || is_substituted(node)));
    wanted.filter_map(place).collect()
}

/// Lines that end with a backslash are joined to the next. Each comes after its offset.
fn logical_lines(script: &str) -> impl Iterator<Item = (usize, &str)> {
    let is_continued = |end: usize| script[..end].trim_end_matches('\r').ends_with('\\');
    let ends = script.match_indices('\n').map(|(end, _)| end).filter(move |end| !is_continued(*end));
    ends.map(|end| end + 1).chain([script.len()]).scan(0, |next, end| {
        let start = std::mem::replace(next, end);
        Some((start, &script[start..end]))
    })
}

fn in_make(line: &str, start: usize) -> Vec<Range<usize>> {
    const FUNCTION: &str = "$(shell ";
    if line.trim_start().starts_with('#') {
        return Vec::new();
    }
    let as_shell = |place: Range<usize>, only_substituted| {
        in_shell(&without_make(&line[place.clone()]), start + place.start, only_substituted)
    };
    let mut found = if line.starts_with('\t') {
        let command = line.trim_start_matches(['\t', ' ', '@', '-', '+']);
        as_shell(line.len() - command.len()..line.len(), false)
    } else if let Some((name, _)) = line.split_once("!=").filter(|(name, _)| !name.contains(['=', ':', '('])) {
        as_shell(name.len() + "!=".len()..line.len(), false)
    } else if line.contains(['`', '$']) {
        as_shell(0..line.len(), true)
    } else {
        Vec::new()
    };
    for (call, _) in line.match_indices(FUNCTION) {
        let end = call + expansion_length(&line[call..]);
        found.extend(as_shell(call + FUNCTION.len()..end - usize::from(line[..end].ends_with(')')), false));
    }
    found
}

/// Each of make's expansions becomes a plain word.
fn without_make(mut text: &str) -> String {
    let mut shell = String::new();
    while let Some(start) = text.find('$') {
        shell += &text[..start];
        let length = expansion_length(&text[start..]);
        shell += &if text[start..].starts_with("$$") { "_$".into() } else { "_".repeat(length) };
        text = &text[start + length..];
    }
    shell + text
}

/// `text` starts with `$`.
fn expansion_length(text: &str) -> usize {
    let (open, close) = match text[1..].chars().next() {
        Some('(') => ('(', ')'),
        Some('{') => ('{', '}'),
        other => return 1 + other.map_or(0, char::len_utf8),
    };
    let mut depth = 0;
    let end = text.find(|character| {
        depth += i32::from(character == open) - i32::from(character == close);
        character == close && depth == 0
    });
    end.map_or(text.len(), |end| end + 1)
}

/// Macros, quotes and comments become line ends, so that each argument is shell text of its own.
fn without_m4(line: &str) -> String {
    static SYNTAX: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\bdnl\b.*|\b(_?[A-Z]+_\w+|m4_\w+|e?syscmd)\(|\[|\][,)]*").expect("the expression is valid")
    });
    SYNTAX.replace_all(line, |found: &Captures| "\n".repeat(found[0].len())).into_owned()
}

/// The arguments from each `COMMAND` to the next keyword.
fn in_cmake(script: &str) -> Vec<Range<usize>> {
    let is_keyword = |word: &Node| {
        word.text().len() > 3 && word.text().bytes().all(|letter| letter.is_ascii_uppercase() || letter == b'_')
    };
    let place = |keyword: Node| {
        let following = keyword.next_all().filter(|word| word.kind() == "argument");
        let words: Vec<_> =
            following.take_while(|word| !is_keyword(word) && !word.text().starts_with(['>', '<', '|'])).collect();
        Some(words.first()?.range().start..words.last()?.range().end)
    };
    let tree = Grammar::Cmake.ast_grep(script);
    let starts_command = |word: &Node| word.kind() == "argument" && ["COMMAND", "|", "&&"].contains(&&*word.text());
    tree.root().dfs().filter(starts_command).filter_map(place).collect()
}

/// A string that comes first in a call or a list, with the rest of that. Python's grammar knows these well enough.
fn in_meson(script: &str) -> Vec<Range<usize>> {
    let place = |list: Node| {
        let first = list.children().find(Node::is_named).filter(|first| first.kind() == "string")?;
        Some(first.range().start..list.children().filter(Node::is_named).last()?.range().end)
    };
    let tree = Grammar::BuiltIn(SupportLang::Python).ast_grep(script);
    tree.root().dfs().filter(|node| ["argument_list", "list"].contains(&&*node.kind())).filter_map(place).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(script: &str, language: Language) -> Vec<&str> {
        commands(script, language).into_iter().map(|place| &script[place]).collect()
    }

    #[test]
    fn a_script_has_no_commands_in_its_comments_strings_or_documents() {
        let script =
            "# date\nx=$(id -un)\necho 'a; date' 2>log\ncat <<END\ndate\nEND\nA=1 env B=2 tar cf a \\\n b | gzip\n";
        assert_eq!(found(script, Language::Shell), ["id -un", "echo 'a; date'", "cat", "tar cf a \\\n b", "gzip"]);
    }

    #[test]
    fn a_makefile_has_commands_in_recipes_functions_and_backquotes() {
        let makefile = "N := '$(sort $(shell uname -n))'\nD = -DD=\"`date +%F`\"\nU != id -u\n# $(shell no)\n\
                        $(P): a\n\t@$(CC) -c $< \\\n\t -o $@; x=$$(nproc)\n";
        assert_eq!(
            found(makefile, Language::Make),
            ["uname -n", "date +%F", "id -u", "$(CC) -c $< \\\n\t -o $@", "nproc"]
        );
    }

    #[test]
    fn macros_of_m4_hide_no_command() {
        let input = "dnl `no`\nAC_INIT([a], m4_esyscmd([date +%Y]))\nAC_DEFINE_UNQUOTED(HOST, \"`uname -a`\",\n  [Where])\n\
                     AS_IF([true], [who=$(whoami)])\n";
        let all = found(input, Language::M4);
        assert!(["date +%Y", "uname -a", "whoami"].iter().all(|command| all.contains(command)), "{all:?}");
        assert!(!all.contains(&"no"));
    }

    #[test]
    fn cmake_and_meson_spell_commands_as_lists() {
        let lists = "# COMMAND no\nadd_custom_command(OUTPUT a COMMAND tar cf - d | gzip -9 > a DEPENDS d)\n";
        assert_eq!(found(lists, Language::Cmake), ["tar cf - d", "gzip -9"]);
        let meson = "if a\n  day = run_command('date', '+%F').stdout()\nendif\n";
        assert_eq!(found(meson, Language::Meson), ["'date', '+%F'"]);
    }
}
