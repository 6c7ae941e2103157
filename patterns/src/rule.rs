//! A rule, as the files in `rules/` spell it.

use ast_grep_core::Pattern;
use regex_lite::Regex;
use samebits_model::factor::Factor;
use serde::Deserialize;

use crate::grammar::Grammar;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RuleText {
    pub factors: Vec<Factor>,
    /// An imperative sentence, without its full stop. It is the advice for the line, and the summary of its patch.
    pub advice: String,
    /// Patterns in ast-grep's syntax: `$A` is any one node, and `$$$A` any number.
    #[serde(default)]
    find: Vec<String>,
    /// Or else the kinds of node to find, and a regular expression for their text.
    #[serde(default)]
    pub kinds: Vec<String>,
    text: Option<String>,
    /// A match within one of these patterns does not count.
    #[serde(default)]
    not_inside: Vec<String>,
    /// A match does not count if this regular expression matches its line up to there.
    not_after: Option<String>,
    /// A regular expression that must match somewhere in the file, with the text of `$M` put in.
    pub declared: Option<String>,
    /// What takes the place of the match. `$0` is the match itself, and `$1` and `$2` are groups of `text`.
    /// Without it, the rule only names the line.
    pub replace: Option<String>,
    /// Only `$M` is replaced, and not the whole match.
    #[serde(default)]
    pub replaces_m: bool,
    /// What the rewrite needs at the top of the file: imports, and then any helper.
    #[serde(default)]
    pub imports: Vec<String>,
    /// All of a file's matches must change together, as with the name of a type.
    #[serde(default)]
    pub together: bool,
    /// The rule's test: a file in which it must be the first to match, and what its rewrite makes of that.
    #[cfg_attr(not(test), expect(dead_code, reason = "only the test reads it"))]
    pub before: String,
    #[cfg_attr(not(test), expect(dead_code, reason = "only the test reads it"))]
    pub after: Option<String>,
}

pub struct Rule {
    pub spelt: RuleText,
    pub find: Vec<Pattern>,
    pub text: Option<Regex>,
    pub not_inside: Vec<Pattern>,
    pub not_after: Option<Regex>,
}

#[derive(Deserialize)]
struct RuleFile {
    rule: Vec<RuleText>,
}

impl Rule {
    /// The files are part of the program, and a test parses them all.
    pub fn parse_all(text: &str, grammar: Grammar) -> Vec<Self> {
        let patterns = |texts: &[String]| texts.iter().map(|text| Pattern::new(text, grammar)).collect();
        let regex = |text: &String| Regex::new(text).expect("a rule's expression is valid");
        let compile = |spelt: RuleText| Self {
            find: patterns(&spelt.find),
            text: spelt.text.as_ref().map(regex),
            not_after: spelt.not_after.as_ref().map(regex),
            not_inside: patterns(&spelt.not_inside),
            spelt,
        };
        toml::from_str::<RuleFile>(text).expect("the rules are valid").rule.into_iter().map(compile).collect()
    }
}
