//! Source code in; the lines that could ask about a factor out, with a rewrite where one is safe.
//!
//! The rules are data, in `rules/`, best first. They only propose: a build with the patch decides.

mod commands;
mod grammar;
mod language;
mod rule;

use std::collections::HashSet;

use ast_grep_core::NodeMatch;
use ast_grep_core::tree_sitter::{LanguageExt, StrDoc};
use regex_lite::{Captures, Regex};
use samebits_model::line::{Candidate, CodeFile, SourceLine, Splice};

pub use self::commands::commands;
use self::grammar::{Grammar, Node};
use self::language::Language;
use self::rule::Rule;

const MATCHES_PER_RULE: usize = 20;

type Match<'r> = NodeMatch<'r, StrDoc<Grammar>>;

/// Whether any rule applies to such a file.
pub fn has_rules(file: &CodeFile) -> bool {
    Language::of(file).is_some()
}

/// In the order of the rules, and then of the file.
pub fn candidates(file: &CodeFile, source: &str) -> Vec<Candidate> {
    Language::of(file).map(|language| find_all(language, &file.path, source)).unwrap_or_default()
}

fn find_all(language: &Language, path: &str, source: &str) -> Vec<Candidate> {
    let tree = language.grammar.ast_grep(source);
    let (mut candidates, mut taken) = (Vec::new(), HashSet::new());
    for rule in &language.rules {
        let mut matches = matches(rule, &tree.root(), source);
        matches.retain(|found| taken.insert(found.range()));
        let splices = |matches: &[Match]| -> Vec<_> {
            let Some(template) = &rule.spelt.replace else { return Vec::new() };
            let imports = rule.spelt.imports.iter().filter_map(|import| language.import(source, import));
            let with_line_ends = |splice: Splice| match source.contains("\r\n") {
                true => Splice { text: splice.text.replace("\r\n", "\n").replace('\n', "\r\n"), ..splice },
                false => splice,
            };
            matches
                .iter()
                .map(|found| rewrite(rule, template, found, source))
                .chain(imports)
                .map(with_line_ends)
                .collect()
        };
        let candidate = |found: &Match, splices| {
            let line = SourceLine::at(path, source, found.start_pos().line() as u32 + 1);
            Candidate {
                line: SourceLine { factors: rule.spelt.factors.clone(), advice: rule.spelt.advice.clone(), ..line },
                splices,
            }
        };
        if rule.spelt.together {
            let first_use =
                matches.iter().min_by_key(|found| found.ancestors().any(|node| node.kind() == "use_declaration"));
            candidates.extend(first_use.map(|found| candidate(found, splices(&matches))));
        } else {
            let each = matches.chunks(1).take(MATCHES_PER_RULE);
            candidates.extend(each.map(|one| candidate(&one[0], splices(one))));
        }
    }
    candidates
}

fn matches<'r>(rule: &Rule, root: &Node<'r>, source: &str) -> Vec<Match<'r>> {
    let mut found: Vec<Match> = rule.find.iter().flat_map(|pattern| root.find_all(pattern)).collect();
    if let Some(text) = &rule.text {
        let is_wanted =
            |node: &Node| rule.spelt.kinds.iter().any(|kind| *kind == node.kind()) && text.is_match(&node.text());
        found.extend(root.dfs().filter(is_wanted).map(NodeMatch::from));
    }
    let is_declared = |found: &Match| {
        let (Some(declared), Some(name)) = (&rule.spelt.declared, found.get_env().get_match("M")) else { return true };
        Regex::new(&declared.replace("$M", &regex_lite::escape(&name.text()))).is_ok_and(|regex| regex.is_match(source))
    };
    let is_excluded = |found: &Match| {
        let before = source[..found.range().start].rsplit('\n').next().unwrap_or_default();
        rule.not_inside.iter().any(|pattern| found.inside(pattern))
            || rule.not_after.as_ref().is_some_and(|regex| regex.is_match(before))
    };
    found.retain(|found| is_declared(found) && !is_excluded(found));
    found.sort_by_key(|found| found.range().start);
    found
}

fn rewrite(rule: &Rule, template: &str, found: &Match, source: &str) -> Splice {
    let captures = found.get_env();
    let range = captures.get_match("M").filter(|_| rule.spelt.replaces_m).map_or(found.range(), Node::range);
    let line = &source[source[..range.start].rfind('\n').map_or(0, |end| end + 1)..];
    let indented = template.replace('\n', &format!("\n{}", &line[..line.len() - line.trim_start().len()]));
    let captured = |name: &Captures| match (&name[1], captures.get_match(&name[1])) {
        ("0", _) => source[range.clone()].to_owned(),
        (group @ ("1" | "2"), _) => rule
            .text
            .as_ref()
            .and_then(|text| text.captures(&source[range.clone()])?.get(group.parse().ok()?))
            .map_or("", |group| group.as_str())
            .to_owned(),
        (_, Some(node)) => node.text().into_owned(),
        (name, None) => match &captures.get_multiple_matches(name)[..] {
            all @ [first, ..] => source[first.range().start..all[all.len() - 1].range().end].trim_end().to_owned(),
            [] => String::new(),
        },
    };
    let variable = Regex::new(r"\$+([A-Z012])\b").expect("the expression is valid");
    Splice { start: range.start, end: range.end, text: variable.replace_all(&indented, captured).into_owned() }
}

#[cfg(test)]
mod tests {
    use samebits_model::line::CodeRole;

    use super::language::LANGUAGES;
    use super::*;

    fn patched(source: &str, candidate: &Candidate) -> String {
        let (mut text, mut splices) = (source.to_owned(), candidate.splices.clone());
        splices.sort_by_key(|splice| splice.start);
        splices.iter().rev().for_each(|splice| text.replace_range(splice.start..splice.end, &splice.text));
        text
    }

    #[test]
    fn every_rule_finds_and_rewrites_its_own_example() {
        for language in LANGUAGES.iter() {
            for Rule { spelt, .. } in &language.rules {
                let found = find_all(language, "file", &spelt.before);
                assert_eq!(found.first().map(|first| &first.line.advice), Some(&spelt.advice), "{}", spelt.before);
                let after = spelt.replace.as_ref().map(|_| patched(&spelt.before, &found[0]));
                assert_eq!(after, spelt.after);
            }
        }
    }

    #[test]
    fn comments_strings_sorted_lists_and_files_that_are_only_data_are_left_alone() {
        let by = |program: &str| CodeFile { path: "a.py".into(), role: CodeRole::ReadBy(program.into()) };
        let harmless = "import os\n# os.listdir('.')\nprint('os.listdir(a)', sorted(os.listdir('.')))\n";
        assert_eq!(candidates(&by("python3.12"), harmless), []);
        assert_eq!(candidates(&by("python3.12"), "os.listdir('.')").len(), 1);
        assert_eq!(candidates(&by("tar"), "os.listdir('.')"), []);
    }

    #[test]
    fn a_file_keeps_its_line_ends() {
        let file = CodeFile { path: "gen".into(), role: CodeRole::ScriptOf("python3".into()) };
        let source = "import time\r\nprint(time.strftime('%Y'))\r\n";
        assert!(patched(source, &candidates(&file, source)[0]).starts_with("import time\r\nimport os\r\nprint("));
    }
}
