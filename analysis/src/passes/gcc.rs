//! Reads gcc's dumps, of which there is a file for each pass.

use std::collections::HashMap;
use std::io::BufRead;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use samebits_model::pass::FRONT_END;

use super::{Dump, Form, Unit};

const FUNCTION: &str = ";; Function ";
const PARSED: &str = "tree-original";

/// The dump files that show code, each with its pass, in the order in which the passes run. `passes` is what
/// `-fdump-passes` printed. The files' own numbers will not do, since a plug-in's passes get the highest.
pub fn gcc_pass_order(passes: impl BufRead, files: &[String]) -> Vec<(String, &str)> {
    let pass_of = |file: &str| {
        let (rest, name) = file.rsplit_once('.')?;
        let kind =
            [('t', "tree"), ('i', "ipa"), ('r', "rtl")].into_iter().find(|(letter, _)| rest.ends_with(*letter))?;
        Some(format!("{}-{name}", kind.1))
    };
    let by_pass: HashMap<_, _> = files.iter().filter_map(|file| Some((pass_of(file)?, file.as_str()))).collect();
    let listed =
        passes.lines().map_while(Result::ok).filter_map(|line| Some(line.split_once(':')?.0.trim().to_owned()));
    let names = [PARSED.to_owned()].into_iter().chain(listed);
    names.filter_map(|pass| by_pass.get(&pass).map(|file| (pass, *file))).collect()
}

pub fn gcc_dump(pass: &str, file: impl BufRead) -> Dump {
    let mut sections: Vec<(String, Vec<String>)> = Vec::new();
    for line in file.split(b'\n').map_while(Result::ok).map(|line| String::from_utf8_lossy(&line).into_owned()) {
        match (line.strip_prefix(FUNCTION), sections.last_mut()) {
            (Some(title), _) => sections.push((symbol(title).into(), Vec::new())),
            (None, Some((_, lines))) => lines.push(line),
            (None, None) => {}
        }
    }
    let unit = |(name, lines): (String, Vec<String>)| {
        let code = if pass.starts_with("rtl-") { instructions(&lines) } else { statements(&lines) };
        (!code.is_empty()).then(|| Unit { function: Some(name), form: Form::Text, text: renumbered(&code.join("\n")) })
    };
    let name = if pass == PARSED { FRONT_END } else { pass };
    Dump { pass: name.into(), limit: None, units: sections.into_iter().filter_map(unit).collect() }
}

/// A title is `name (symbol, funcdef_no=…)`. Before a symbol is chosen, it is `name (null)`.
fn symbol(title: &str) -> &str {
    match title.split_once(", funcdef_no=") {
        Some((start, _)) => start.rsplit('(').next().unwrap_or(start).trim_start_matches('*'),
        None => title.trim_end_matches(" (null)"),
    }
}

/// A pass prints what it thinks before the body, and some of that follows addresses without harm.
fn statements(lines: &[String]) -> Vec<&str> {
    let start = lines.iter().rposition(|line| line == "{").unwrap_or(lines.len());
    lines[start..].iter().map(String::as_str).take_while(|line| *line != "}").collect()
}

/// Each begins with a bracket at the margin, and goes on until that closes.
fn instructions(lines: &[String]) -> Vec<&str> {
    let mut is_inside = false;
    let is_code = |line: &&str| {
        is_inside = line.starts_with('(')
            || (is_inside && line.starts_with(' ') && line.trim_start().starts_with(['(', ']', '-']));
        is_inside
    };
    lines.iter().map(String::as_str).filter(is_code).collect()
}

/// The ids of declarations count through the whole file, so a change in one function would show in all later ones.
fn renumbered(code: &str) -> String {
    static ID: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?-u)D\.\d+").expect("the expression is valid"));
    let mut numbers = HashMap::new();
    let number = |id: &Captures| {
        let next = numbers.len();
        format!("D.{}", numbers.entry(id[0].to_owned()).or_insert(next))
    };
    ID.replace_all(code, number).into_owned()
}
