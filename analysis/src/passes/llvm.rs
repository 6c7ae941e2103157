//! Reads the log of `-print-after-all` or `-print-changed`, with any lines of `-opt-bisect-limit` in it.

use std::io::BufRead;
use std::sync::LazyLock;

use regex::Regex;

use super::{Dump, Form, Unit};

const MARK: &str = "*** IR ";
const MACHINE_CODE: &str = "# Machine code for function ";
const BISECT: &str = "BISECT: running pass (";

/// Warnings may come before the first dump.
pub(super) fn is_log(bytes: &[u8]) -> bool {
    bytes[..bytes.len().min(1 << 16)].lines().map_while(Result::ok).any(|line| header(&line).is_some())
}

/// Text before the first header, such as a whole module, makes a dump with no pass.
pub fn llvm_dumps(log: impl BufRead) -> impl Iterator<Item = Dump> {
    let lines = log.split(b'\n').map_while(Result::ok).map(|line| String::from_utf8_lossy(&line).trim_end().to_owned());
    let (mut lines, mut function, mut number) = (lines.peekable(), None, None);
    let mut is_numbered = false;
    std::iter::from_fn(move || {
        let pass = lines.next_if(|line| header(line).is_some()).and_then(|line| header(&line).map(String::from));
        // A pass that cannot be skipped has no number of its own.
        let limit = number.map(|number: u32| number.saturating_sub(std::mem::take(&mut is_numbered).into()));
        let mut body = Vec::new();
        while let Some(line) = lines.next_if(|line| header(line).is_none()) {
            match line.strip_prefix(BISECT).and_then(|rest| rest.split(')').next()?.parse().ok()) {
                Some(next) => (number, is_numbered) = (Some(next), true),
                None => body.push(line),
            }
        }
        if pass.is_none() && body.is_empty() && lines.peek().is_none() {
            return None;
        }
        let units = units(&body, &function);
        if let [only] = &units[..] {
            function.clone_from(&only.function);
        }
        Some(Dump { pass: pass.unwrap_or_default(), limit, units })
    })
}

/// The pass that a header names.
fn header(line: &str) -> Option<&str> {
    let rest = line.trim_start_matches(['#', ';', ' ']).strip_prefix(MARK)?.trim_end_matches([':', '*', ' ']);
    if rest == "Dump At Start" {
        return Some(samebits_model::pass::FRONT_END);
    }
    let rest = ["Dump After ", "Deleted After ", "Pass "].iter().find_map(|start| rest.strip_prefix(start))?;
    // The older pass manager names no unit, and its passes' names are sentences.
    let is_sentence =
        rest.ends_with(')') && rest.split(" on ").next().is_some_and(|name| name.contains(' ') && !name.contains('<'));
    Some(if is_sentence { rest } else { rest.split(" on ").next()?.trim_end_matches(" invalidated") })
}

/// `latest` is the function that was last shown alone, and so holds any loop.
fn units(body: &[String], latest: &Option<String>) -> Vec<Unit> {
    if let Some((name, _)) = body.iter().find_map(|line| line.strip_prefix(MACHINE_CODE)?.rsplit_once(':')) {
        let code = body.iter().take_while(|line| !line.starts_with("# End machine code"));
        let text = code.map(|line| without_names(line) + "\n").collect();
        return vec![Unit { function: Some(name.into()), form: Form::Text, text }];
    }
    let (mut units, mut outside, mut lines) = (Vec::new(), String::new(), body.iter());
    while let Some(line) = lines.next() {
        if let Some(name) = line.strip_prefix("define ").and_then(function_name) {
            let rest: String = lines.by_ref().take_while(|line| *line != "}").flat_map(|line| [line, "\n"]).collect();
            units.push(Unit { function: Some(name.into()), form: Form::Ir, text: format!("{line}\n{rest}}}\n") });
            outside += &format!("define @{name}\n");
        } else if line.starts_with(['@', '$']) || line.starts_with("declare ") || line.starts_with("uselistorder") {
            outside.extend([line, "\n"]);
        }
    }
    if body.iter().any(|line| line.starts_with("; ModuleID")) {
        units.push(Unit { function: None, form: Form::Text, text: outside });
    } else if units.is_empty() && latest.is_some() && body.iter().any(|line| line == "; Loop:") {
        let blocks = super::without_use_lists(&body.join("\n")).flat_map(|line| [line, "\n"]).collect();
        units.push(Unit { function: latest.clone(), form: Form::Loop, text: blocks });
    }
    units
}

fn function_name(header: &str) -> Option<&str> {
    let (_, name) = header.split_once('@')?;
    name.strip_prefix('"').map_or_else(|| name.split('(').next(), |quoted| quoted.split('"').next())
}

/// Machine code repeats the names of the IR, and may print the compiler's own pointers.
fn without_names(line: &str) -> String {
    static NAMES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)(%ir(?:-block)?|\bbb\.\d+|%stack\.\d+)\.[\w.$-]+|<0x[0-9a-f]+>")
            .expect("the expression is valid")
    });
    NAMES.replace_all(line, "$1").into_owned()
}
