//! Which rules apply to a file, and where its imports go.

use std::path::Path;
use std::sync::LazyLock;

use ast_grep_language::SupportLang;
use samebits_model::line::{CodeFile, CodeRole, Splice};

use crate::grammar::Grammar;
use crate::rule::Rule;

pub struct Language {
    pub grammar: Grammar,
    pub rules: Vec<Rule>,
    extensions: &'static [&'static str],
    /// The starts of the names of the programs for which the rules hold when they read such a file.
    readers: &'static [&'static str],
    /// Whether they hold for a program that was built from such a file.
    holds_when_built: bool,
}

const C_FILES: &[&str] = &["c", "h", "cc", "cpp", "cxx", "hh", "hpp", "inc"];

/// C++ goes through C's grammar, which is enough to tell names and strings from comments.
pub static LANGUAGES: LazyLock<[Language; 10]> = LazyLock::new(|| {
    use Grammar::{BuiltIn, Cmake, Perl};
    use SupportLang::{C, Go, Java, JavaScript, Python, Ruby, Rust};
    let language = |grammar, rules, extensions, readers, holds_when_built| Language {
        grammar,
        rules: Rule::parse_all(rules, grammar),
        extensions,
        readers,
        holds_when_built,
    };
    [
        language(BuiltIn(C), include_str!("../rules/c-compiled.toml"), C_FILES, &["cc1", "clang"], false),
        language(BuiltIn(C), include_str!("../rules/c.toml"), C_FILES, &[], true),
        language(BuiltIn(Go), include_str!("../rules/go.toml"), &["go"], &[], true),
        language(BuiltIn(Java), include_str!("../rules/java.toml"), &["java"], &["java"], true),
        language(
            BuiltIn(JavaScript),
            include_str!("../rules/javascript.toml"),
            &["js", "mjs", "cjs"],
            &["node"],
            false,
        ),
        language(BuiltIn(Python), include_str!("../rules/python.toml"), &["py"], &["python"], false),
        language(Perl, include_str!("../rules/perl.toml"), &["pl", "pm", "PL"], &["perl"], false),
        language(BuiltIn(Ruby), include_str!("../rules/ruby.toml"), &["rb", "rake", "gemspec"], &["ruby"], false),
        language(Cmake, include_str!("../rules/cmake.toml"), &["txt", "cmake"], &["cmake"], false),
        language(BuiltIn(Rust), include_str!("../rules/rust.toml"), &["rs"], &[], true),
    ]
});

impl Language {
    pub fn of(file: &CodeFile) -> Option<&'static Self> {
        LANGUAGES.iter().find(|language| {
            let extension = Path::new(&file.path).extension().and_then(|extension| extension.to_str());
            let has_extension = extension.is_some_and(|extension| language.extensions.contains(&extension));
            let is_reader = |program: &str| language.readers.iter().any(|name| program.starts_with(name));
            match &file.role {
                CodeRole::ReadBy(program) => has_extension && is_reader(program),
                CodeRole::ScriptOf(program) => (has_extension || extension.is_none()) && is_reader(program),
                CodeRole::BuiltInto => has_extension && language.holds_when_built,
                CodeRole::Describes => false,
            }
        })
    }

    /// Adds the import, unless the file has it. It goes at the end of the file's first block of imports.
    pub fn import(&self, source: &str, import: &str) -> Option<Splice> {
        if source.lines().any(|line| line.trim().trim_start_matches("import ") == import.trim_start_matches("import "))
        {
            return None;
        }
        let mut lines = source.split_inclusive('\n').scan(0, |end, line| {
            *end += line.len();
            Some((*end, line.trim_end()))
        });
        let (offset, text) = if self.grammar == Grammar::BuiltIn(SupportLang::Go) {
            let package = lines.find(|(_, line)| line.starts_with("package "))?.0;
            match lines.skip_while(|(_, line)| *line != "import (").find(|(_, line)| *line == ")") {
                Some((end, _)) => (source[..end].rfind(')')?, format!("\t{}\n", import.trim_start_matches("import "))),
                None => (package, format!("\n{import}\n")),
            }
        } else {
            let is_import =
                |line: &str| (line.starts_with("import ") || line.starts_with("from ")) && !line.ends_with(['(', '\\']);
            let imports = lines.skip_while(|(_, line)| !is_import(line)).take_while(|(_, line)| is_import(line));
            (imports.last()?.0, format!("{import}\n"))
        };
        Some(Splice { start: offset, end: offset, text })
    }
}
