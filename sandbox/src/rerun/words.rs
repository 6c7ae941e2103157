//! Turns the recorded arguments, variables and paths of a command into those that it would have under this plan.

use std::collections::BTreeMap;
use std::path::PathBuf;

use aho_corasick::{AhoCorasick, MatchKind};
use samebits_model::recipe::Variables;
use samebits_model::slice::{Command, Recording, Word};
use samebits_model::text::{escape, unescape_path};
use samebits_model::trace::Folders;

const SHORTEST_DISTINCT: usize = 4;
const ESCAPED_NEWLINE: &str = "\\x0a";

pub struct Rewriter<'a> {
    /// The recorded run's folders, each with ours.
    folders: Vec<(&'a str, &'a str)>,
    /// What the recorded build started with, and what this plan gives. Both are escaped.
    recorded: BTreeMap<&'a str, &'a str>,
    planned: BTreeMap<&'a str, String>,
}

/// The lines that a command printed for a `$(…)` in the recorded run, and what it has printed now. Newlines are spaces.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Replacement {
    before: String,
    now: String,
}

impl Replacement {
    /// `None` if nothing has changed.
    pub fn of(before: &str, now: &str) -> Option<Self> {
        let [before, now] =
            [before, now].map(|text| text.trim_end_matches(ESCAPED_NEWLINE).replace(ESCAPED_NEWLINE, " "));
        (before != now && !before.is_empty()).then_some(Self { before, now })
    }
}

impl<'a> Rewriter<'a> {
    pub fn new(recording: &'a Recording, folders: &'a Folders, planned: &'a Variables) -> Self {
        let names = |folders: &'a Folders| [&*folders.source, &folders.home, &folders.tmpdir];
        Self {
            folders: names(&recording.folders).into_iter().zip(names(folders)).collect(),
            recorded: recording.variables.iter().filter_map(|variable| variable.split_once('=')).collect(),
            planned: planned.iter().map(|(name, value)| (name.as_str(), escape(value.as_bytes()))).collect(),
        }
    }

    pub fn moved(&self, text: &str) -> String {
        replace_all(text, self.folders.iter().copied())
    }

    pub fn path(&self, path: &str) -> PathBuf {
        unescape_path(&self.moved(path))
    }

    pub fn argv(&self, command: &Command, replacements: &[Replacement]) -> Vec<String> {
        let mut argv = Vec::new();
        let mut rest = &command.argv[..];
        while let [word, others @ ..] = rest {
            // Outside quotes, the shell has split the text into several arguments.
            let mut split = replacements
                .iter()
                .map(|replacement| (replacement, Vec::from_iter(replacement.before.split_whitespace())));
            match split.find(|(_, before)| before.len() > 1 && starts_with_varying(rest, before)) {
                Some((replacement, before)) => {
                    argv.extend(replacement.now.split_whitespace().map(String::from));
                    rest = &rest[before.len()..];
                }
                None => {
                    argv.push(self.word(word, replacements));
                    rest = others;
                }
            }
        }
        argv
    }

    pub fn variables(&self, command: &Command, replacements: &[Replacement]) -> Vec<String> {
        let planned = |name: &str| Some(format!("{name}={}", self.planned.get(name)?));
        let rewritten = command.variables.iter().map(|word| match word.text.split_once('=') {
            Some((name, value))
                if word.varies
                    && self.recorded.get(name) == Some(&value)
                    && let Some(variable) = planned(name) =>
            {
                variable
            }
            _ => self.word(word, replacements),
        });
        rewritten.chain(command.added_variables.iter().filter_map(|name| planned(name))).collect()
    }

    fn word(&self, word: &Word, replacements: &[Replacement]) -> String {
        if !word.varies {
            return word.text.clone();
        }
        // A build may put its own folders in front of PATH.
        let search_path = self.recorded.get("PATH").copied().zip(self.planned.get("PATH").map(String::as_str));
        let captured = replacements.iter().map(|replacement| (&*replacement.before, &*replacement.now));
        replace_all(&word.text, captured.chain(self.folders.iter().copied()).chain(search_path))
    }
}

fn starts_with_varying(words: &[Word], texts: &[&str]) -> bool {
    words.get(..texts.len()).is_some_and(|start| {
        start.iter().zip(texts).all(|(word, text)| word.text == *text) && start.iter().any(|word| word.varies)
    })
}

/// In one pass, so that no new text is replaced again.
fn replace_all<'t>(text: &str, pairs: impl Iterator<Item = (&'t str, &'t str)>) -> String {
    let (before, now): (Vec<_>, Vec<_>) =
        pairs.filter(|(before, now)| before != now && !before.is_empty() && text.contains(before)).unzip();
    if before.is_empty() {
        return text.into();
    }
    let searcher = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(before);
    let Ok(searcher) = searcher else { return text.into() };
    let is_in_word = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_alphanumeric);
    let mut replaced = String::new();
    searcher.replace_all_with(text, &mut replaced, |found, old, replaced| {
        // The `2` that nproc printed is not the one in `sha256.c`.
        let is_chance =
            old.len() < SHORTEST_DISTINCT && (is_in_word(found.start().wrapping_sub(1)) || is_in_word(found.end()));
        replaced.push_str(if is_chance { old } else { now[found.pattern().as_usize()] });
        true
    });
    replaced
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_short_text_is_replaced_only_as_a_word() {
        let pairs = [("2", "1"), ("/a/b", "/c")];
        assert_eq!(super::replace_all("-I/a/b/sha256 N=2", pairs.into_iter()), "-I/c/sha256 N=1");
    }
}
