//! Compares command lines and printed text, word by word.

use std::collections::BTreeSet;

use samebits_model::trace::{Process, Trace};

use crate::Two;

const TEMPORARY: [&str; 3] = ["$TMPDIR/", "/var/tmp/", "/tmp/"];

/// The runs of letters and digits that set two texts apart.
#[derive(Clone, Default)]
pub struct TokenDiff(Two<BTreeSet<String>>);

impl TokenDiff {
    pub fn of(texts: Two<&str>) -> Self {
        let [a, b] = texts.map(|text| tokens(text).collect::<Vec<_>>());
        let owned = |tokens: Vec<&&str>| tokens.into_iter().map(|token| token.to_string()).collect();
        let [in_a, in_b] = [&a, &b].map(|tokens| tokens.iter().collect::<BTreeSet<_>>());
        if a.len() != b.len() && in_a != in_b {
            return Self([&in_a - &in_b, &in_b - &in_a].map(|only| owned(only.into_iter().collect())));
        }
        let (a, b) = a.iter().zip(&b).filter(|(a, b)| a != b).unzip();
        Self([a, b].map(owned))
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(BTreeSet::is_empty)
    }

    pub fn join(mut self, other: Self) -> Self {
        self.0.iter_mut().zip(other.0).for_each(|(ours, theirs)| ours.extend(theirs));
        self
    }

    /// Whether, in both runs, some of what sets `source` apart turns up here, if only as in `-T2`.
    pub fn overlaps(&self, source: &Self) -> bool {
        let is_echoed = |(ours, theirs): (&BTreeSet<String>, &BTreeSet<String>)| {
            let is_glued = |token: &String| ours.iter().any(|our| our.starts_with(token) || our.ends_with(token));
            theirs.is_empty() || !ours.is_disjoint(theirs) || theirs.iter().take(8).any(is_glued)
        };
        !source.is_empty() && self.0.iter().zip(&source.0).all(is_echoed)
    }
}

pub fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split("\\x0a")
        .flat_map(|line| line.split(|character: char| !character.is_alphanumeric()))
        .filter(|token| !token.is_empty())
}

/// With the run's own folders replaced by names that every run shares.
pub fn unrooted(trace: &Trace, text: &str) -> String {
    let folders = &trace.folders;
    let names = [(&folders.source, "$SOURCE"), (&folders.home, "$HOME"), (&folders.tmpdir, "$TMPDIR")];
    names
        .iter()
        .filter(|(folder, _)| !folder.is_empty())
        .fold(text.into(), |text: String, (folder, name)| text.replace(folder.as_str(), name))
}

/// Less the run's folders and the names of temporary files, which compilers change every time.
pub fn steady_command(trace: &Trace, process: &Process) -> String {
    let steady = |word: &str| {
        let mut word = unrooted(trace, word);
        word.truncate(TEMPORARY.iter().filter_map(|folder| word.find(folder)).min().unwrap_or(word.len()));
        word
    };
    process.argv.iter().flat_map(|word| word.split(' ')).map(steady).collect::<Vec<_>>().join(" ")
}

/// The first line that differs, as each run has it, unless the output is binary.
pub fn first_differing_line(texts: Two<&str>) -> Vec<String> {
    let [a, b] = texts.map(|text| text.split("\\x0a").chain([""]));
    a.zip(b)
        .find(|(a, b)| a != b)
        .filter(|(a, _)| !a.contains("\\x00"))
        .map(|(a, b)| vec![a.into(), b.into()])
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_echo_the_output_that_they_were_made_from_and_no_other() {
        let arguments = TokenDiff::of(["xz -T8 -o /tmp/ccAb3 data", "xz -T1 -o /tmp/ccZq9 data"]);
        assert!(arguments.overlaps(&TokenDiff::of(["8\\x0a", "1\\x0a"])));
        assert!(!arguments.overlaps(&TokenDiff::of(["alder\\x0a", "birch-22\\x0a"])));
        assert!(!arguments.overlaps(&TokenDiff::of(["data", "data"])));
        let reordered = TokenDiff::of(["ld add.o sub.o", "ld sub.o add.o"]);
        assert!(reordered.overlaps(&TokenDiff::of(["add.c\\x0asub.c", "sub.c\\x0aadd.c"])));
    }
}
