//! Finds the command in a script that started a process.
//!
//! A script's words are not known until it runs. So every command is a candidate, and the one that spells most of the
//! process's real arguments wins.

use std::collections::HashSet;
use std::ops::Range;

use samebits_model::step::{Language, Line};
use samebits_model::text::{clip, readable};
use samebits_patterns::commands;

use crate::words::tokens;

const LINE_BYTES: usize = 400;

pub struct Script {
    pub text: String,
    pub language: Language,
    commands: Vec<Range<usize>>,
}

#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    /// A program's name, and its arguments.
    Command(&'a str, &'a [String]),
    /// The shell wrote this text itself, so look for the line that sends it to the file.
    Redirection(&'a str),
}

impl Script {
    pub fn parse(text: String, language: Language) -> Self {
        Self { commands: commands(&text, language), text, language }
    }
}

/// The best line, after its score.
pub fn find(script: &Script, wanted: Wanted, wrote: Option<&str>) -> Option<(usize, Line)> {
    let (output, is_make) = (wrote.map(base_name), script.language == Language::Make);
    let names_output = |text: &str| output.is_some_and(|output| words(text).any(|word| base_name(word) == output));
    let holders = match wanted {
        Wanted::Command(program, _) => variables_holding(&script.text, program),
        Wanted::Redirection(_) => HashSet::new(),
    };
    let mut best: Option<(usize, Line)> = None;
    let (mut places, mut line_end, mut header) = (script.commands.iter().peekable(), 0, "");
    for (number, text) in (1..).zip(script.text.split_inclusive('\n')) {
        line_end += text.len();
        if is_make && !text.starts_with('\t') {
            header = text.trim_end();
        }
        let mut consider = |score, place: Range<usize>| {
            if best.as_ref().is_none_or(|(best, _)| score > *best) {
                let text = clip(&readable(text.trim().as_bytes()), LINE_BYTES);
                best = Some((score, Line { number, text, offset: place.start, length: place.len() }));
            }
        };
        match wanted {
            Wanted::Command(program, arguments) => {
                while let Some(place) = places.next_if(|place| place.start < line_end) {
                    let command = &script.text[place.clone()];
                    let fits = script.language == Language::Meson
                        || (could_give(command, arguments) && could_apply(header, arguments));
                    // autoconf's own macros run programs too, which no line of the input spells.
                    let is_of_a_macro =
                        script.language == Language::M4 && words(command).count() == 1 && !arguments.is_empty();
                    if fits && !is_of_a_macro && names_program(&holders, command, program) {
                        let is_spelt = |argument: &&String| words(command).any(|word| word == *argument);
                        let targets = header.split(':').next().unwrap_or_default();
                        let has_output = names_output(text) || names_output(targets);
                        consider(arguments.iter().filter(is_spelt).count() + usize::from(has_output), place.clone());
                    }
                }
            }
            Wanted::Redirection(written) => {
                let is_code = !text.trim_start().starts_with('#');
                if is_code && text.split_once('>').is_some_and(|(_, after)| names_output(after)) {
                    consider(tokens(written).filter(|token| tokens(text).any(|spelt| spelt == *token)).count(), 0..0);
                }
            }
        }
    }
    best
}

/// The first line that holds the longest upper-case name in `written`, such as a macro's.
pub fn naming(script: &str, written: &str) -> Option<Line> {
    let names = |text| str::split(text, |letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    let is_macro = |name: &&str| name.len() > 3 && !name.contains(|letter: char| letter.is_ascii_lowercase());
    let mut wanted: Vec<_> = names(written).filter(is_macro).collect();
    wanted.sort_by_key(|name| std::cmp::Reverse(name.len()));
    let is_code = |text: &str| !["#", "dnl"].iter().any(|mark| text.trim_start().starts_with(mark));
    wanted.into_iter().find_map(|wanted| {
        let (number, text) =
            (1..).zip(script.lines()).find(|(_, text)| is_code(text) && names(text).any(|name| name == wanted))?;
        Some(Line { number, text: clip(&readable(text.trim().as_bytes()), LINE_BYTES), offset: 0, length: 0 })
    })
}

/// A suffix or pattern rule, such as `.S.o:` or `%.o: %.S`, applies only if an argument has its source's suffix.
fn could_apply(header: &str, arguments: &[String]) -> bool {
    let Some((target, prerequisites)) = header.split_once(':') else { return true };
    let by_suffix = target.strip_prefix('.').and_then(|rest| Some(&target[..=rest.find('.')?]));
    let by_pattern = prerequisites.split_whitespace().next().and_then(|first| Some(first.split_once('%')?.1));
    let suffix = by_suffix.or(by_pattern).filter(|suffix| !suffix.contains('$'));
    let has_source = |suffix| arguments.iter().any(|argument| argument.ends_with(suffix));
    // A feeder on the rule's line, such as `date`, names no file at all.
    suffix.is_none_or(has_source) || !arguments.iter().any(|argument| argument == "-c")
}

/// By its own name, or by a variable that is likely to hold it.
fn names_program(holders: &HashSet<&str>, command: &str, program: &str) -> bool {
    let word = words(command).next().unwrap_or_default();
    let Some(variable) = word.strip_prefix('$').or(word.strip_suffix('@')).filter(|_| !word.contains('/')) else {
        return base_name(word) == program;
    };
    let variable = variable.trim_matches(['$', '(', ')', '{', '}', '@']);
    match variable {
        "CC" => program.contains("cc") || (program.contains("clang") && !program.contains("++")),
        "CXX" => program.contains("++"),
        _ => (variable.len() > 1 && program.starts_with(&variable.to_lowercase())) || holders.contains(variable),
    }
}

/// Whether the command's other words could have become these arguments.
fn could_give(command: &str, arguments: &[String]) -> bool {
    let expands = command.contains(['$', '@', '*', '?', '[', '{', '`']);
    let is_literal =
        |word: &&str| word.chars().all(|character| character.is_alphanumeric() || "-_./=".contains(character));
    // Within quotes or a function of make, a plain word need not be an argument of its own.
    let is_nested = command.contains(['"', '\'', '(', '`']);
    let mut literals = words(command).skip(1).filter(is_literal).filter(|_| !is_nested);
    // The run of a fix has options that the script does not spell yet.
    let operands = arguments.iter().filter(|word| !word.starts_with(['-', '@'])).count();
    (expands || words(command).count() > operands) && literals.all(|word| arguments.iter().any(|given| given == word))
}

fn variables_holding<'s>(script: &'s str, program: &str) -> HashSet<&'s str> {
    let assignments = script.lines().filter_map(|line| line.split_once('='));
    let ours = assignments.filter(|(_, value)| words(value).any(|word| base_name(word) == program));
    ours.filter_map(|(name, _)| name.trim_end_matches([' ', '\t', ':', '?']).rsplit(' ').next()).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_whitespace().map(|word| word.trim_matches(['"', '\'', '>', ',']))
}

pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found<'s>(script: &'s str, language: Language, argv: &str, wrote: &str) -> Option<(u32, &'s str)> {
        let argv: Vec<_> = argv.split(' ').map(String::from).collect();
        let (_, line) =
            find(&Script::parse(script.into(), language), Wanted::Command(&argv[0], &argv[1..]), Some(wrote))?;
        Some((line.number, &script[line.offset..][..line.length]))
    }

    #[test]
    fn a_command_is_found_behind_variables_expansions_and_prefixes() {
        let makefile = "# sort it\nPACK = gzip\nN := $(sort $(shell uname -n))\na.o: a.c\n\t$(CC) -c $<\n\
                        b.o: b.c\n\t@$(CC) -c $<\nz:\n\t-A=1 $(PACK) -9 \\\n\t  z 2>/dev/null\n";
        let make = |argv, wrote| found(makefile, Language::Make, argv, wrote);
        assert_eq!(make("uname -n", ""), Some((3, "uname -n")));
        assert_eq!(make("cc -c b.c", "b.o"), Some((7, "$(CC) -c $<")));
        assert_eq!(make("gzip -9 z", "z.gz"), Some((9, "$(PACK) -9 \\\n\t  z")));
        assert_eq!(make("sort", "x"), None);
        for rules in
            [".S.o:\n\t$(CC) -c $<\n.c.o:\n\t$(CC) -c $<\n", "%.o: %.S\n\t$(CC) -c $<\n%.o: %.c\n\t$(CC) -c $<\n"]
        {
            assert_eq!(found(rules, Language::Make, "cc -c b.c", "b.o"), Some((4, "$(CC) -c $<")));
        }

        let script = "x=$(id -un)\nif true; then find . \\( -name 'a|b' \\) | cat > l; fi\r\nfind src\r\n";
        let shell = |argv| found(script, Language::Shell, argv, "l");
        let redirected = found("tar cf - ${d#src/} 1>o.tar # all", Language::Shell, "tar cf - d", "o.tar");
        assert_eq!(redirected, Some((1, "tar cf - ${d#src/}")));
        let cats = "cat > help <<END\nEND\ncat other\nfor f in *; do\n  cat \"$f\"\ndone > all\n";
        assert_eq!(found(cats, Language::Shell, "cat b.txt", "all"), Some((5, "cat \"$f\"")));
        assert_eq!(shell("id -un"), Some((1, "id -un")));
        assert_eq!(shell("find . ( -name a|b )"), Some((2, r"find . \( -name 'a|b' \)")));
        assert_eq!(found(script, Language::Shell, "find src", "m"), Some((3, "find src")));
    }
}
