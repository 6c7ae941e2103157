//! Finds where a command stands in a shell script or Makefile.
//!
//! Neither language can be parsed without running it. So every place at which a command could begin is a candidate,
//! and the one that spells most of the process's real arguments wins.

use std::collections::HashSet;

use samebits_model::step::{Language, Line};
use samebits_model::text::{clip, readable};

use crate::words::tokens;

const LEADING_WORDS: [&str; 10] = ["if", "then", "else", "elif", "do", "!", "{", "exec", "time", "env"];
const LINE_BYTES: usize = 400;
const COMMAND_BYTES: usize = 4000;

#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    /// A program's name, and its arguments.
    Command(&'a str, &'a [String]),
    /// The shell wrote this text itself, so look for the line that sends it to the file.
    Redirection(&'a str),
}

/// The best line, after its score.
pub fn find(script: &str, language: Language, wanted: Wanted, wrote: Option<&str>) -> Option<(usize, Line)> {
    let output = wrote.map(base_name);
    let holders = match wanted {
        Wanted::Command(program, _) => variables_holding(script, program),
        Wanted::Redirection(_) => HashSet::new(),
    };
    let mut best: Option<(usize, Line)> = None;
    let (mut line_start, mut rule) = (0, "");
    let mut header = "";
    for (number, text) in (1..).zip(script.split_inclusive('\n')) {
        let offsets = command_starts(text, language).map(|start| line_start + start).collect::<Vec<_>>();
        line_start += text.len();
        rule = if text.starts_with('\t') { rule } else { text.split(':').next().unwrap_or_default() };
        header = if text.starts_with('\t') { header } else { text.trim_end() };
        let names_output = |text: &str| output.is_some_and(|output| words(text).any(|word| base_name(word) == output));
        for offset in offsets {
            let command = &script[offset..offset + command_length(&script[offset..])];
            let score = match wanted {
                Wanted::Command(program, arguments)
                    if names_program(&holders, command, program)
                        && could_give(command, arguments)
                        && (language == Language::Shell || could_apply(header, arguments)) =>
                {
                    let is_spelt = |argument: &&String| words(command).any(|word| word == *argument);
                    arguments.iter().filter(is_spelt).count()
                        + usize::from(names_output(text) || (language == Language::Make && names_output(rule)))
                }
                Wanted::Redirection(written) if text.split_once('>').is_some_and(|(_, after)| names_output(after)) => {
                    tokens(written).filter(|token| tokens(text).any(|spelt| spelt == *token)).count()
                }
                _ => continue,
            };
            if best.as_ref().is_none_or(|(best, _)| score > *best) {
                let text = clip(&readable(text.trim().as_bytes()), LINE_BYTES);
                best = Some((score, Line { number, text, offset, length: command.len() }));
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

/// Where each command's own word may begin, past keywords and assignments.
fn command_starts(line: &str, language: Language) -> impl Iterator<Item = usize> {
    let is_make = language == Language::Make;
    let code = if line.trim_start().starts_with('#') { "" } else { line };
    let after_mark = code.match_indices([';', '|', '&', '(', '`']).filter_map(move |(index, mark)| {
        let is_expansion = is_make && mark == "(" && code[..index].ends_with('$') && !code[..index].ends_with("$$");
        if is_expansion {
            code[index..].starts_with("(shell ").then_some(index + "(shell ".len())
        } else {
            Some(index + 1)
        }
    });
    let starts = (!is_make || code.starts_with('\t')).then_some(0).into_iter().chain(after_mark);
    let at_word = starts.map(move |start| {
        let mut rest = code[start..].trim_start().trim_start_matches(if is_make { &['@', '-', '+'][..] } else { &[] });
        while let Some((word, after)) = rest.split_once(' ').filter(|(word, _)| is_leading(word)) {
            rest = after.trim_start();
            if word.contains(['(', '`']) {
                return code.len();
            }
        }
        code.len() - rest.len()
    });
    at_word.filter(move |start| *start < code.len())
}

fn is_leading(word: &str) -> bool {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    LEADING_WORDS.contains(&word) || word.split_once('=').is_some_and(|(name, _)| is_name(name))
}

/// Up to its first redirection, or whatever ends it.
fn command_length(text: &str) -> usize {
    let (mut quote, mut depth) = (None, 0usize);
    let mut characters = text.char_indices();
    let end = loop {
        let Some((index, character)) = characters.next() else { break text.len() };
        match (character, quote) {
            _ if index >= COMMAND_BYTES => break index,
            ('\\', _) => drop(characters.next()),
            ('\n' | '\r', _) => break index,
            (_, Some(open)) => quote = quote.filter(|_| character != open),
            ('"' | '\'', None) => quote = Some(character),
            ('(', None) => depth += 1,
            (')', None) if depth > 0 => depth -= 1,
            ('<', None) if text[..index].ends_with('$') => {}
            ('>' | '<', None) if depth == 0 && matches!(text.as_bytes()[..index], [.., b' ', b'0'..=b'9']) => {
                break index - 1;
            }
            ('#', None) if !text[..index].ends_with([' ', '\t']) => {}
            (')' | ';' | '|' | '&' | '`' | '<' | '>' | '#', None) if depth == 0 => break index,
            _ => {}
        }
    };
    text[..end].trim_end_matches([' ', '\t', '\\', '\n']).len()
}

/// By its own name, or by a variable that is likely to hold it.
fn names_program(holders: &HashSet<&str>, command: &str, program: &str) -> bool {
    let word = words(command).next().unwrap_or_default();
    let Some(variable) = word.strip_prefix('$').filter(|_| !word.contains('/')) else {
        return base_name(word) == program;
    };
    let variable = variable.trim_matches(['$', '(', ')', '{', '}']);
    match variable {
        "CC" => program.contains("cc") || (program.contains("clang") && !program.contains("++")),
        "CXX" => program.contains("++"),
        _ => (variable.len() > 1 && program.starts_with(&variable.to_lowercase())) || holders.contains(variable),
    }
}

/// Whether the command's other words could have become these arguments.
fn could_give(command: &str, arguments: &[String]) -> bool {
    let expands = command.contains(['$', '*', '?', '[', '{', '`']) || command.len() >= COMMAND_BYTES;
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
    text.split_whitespace().map(|word| word.trim_matches(['"', '\'', '>']))
}

pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found<'s>(script: &'s str, language: Language, argv: &str, wrote: &str) -> Option<(u32, &'s str)> {
        let argv: Vec<_> = argv.split(' ').map(String::from).collect();
        let (_, line) = find(script, language, Wanted::Command(&argv[0], &argv[1..]), Some(wrote))?;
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
