//! Finds the first pass after which two runs of a compiler differ for good.
//!
//! The two series of dumps are read side by side, and only the latest text of each function is kept. A difference that a later
//! pass undoes is forgotten.

mod gcc;
mod llvm;

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use samebits_model::difference::{Cause, Impact, Value};
use samebits_model::pass::Pass;
use samebits_model::section::{Place, PlaceKind};
use samebits_model::text::{clip, escape};

pub use self::gcc::{gcc_dump, gcc_pass_order};
pub use self::llvm::llvm_dumps;
use crate::both::Both;
use crate::finding::{Location, RawDifference};

const SHOWN_LINES: usize = 6;
const LINE_BYTES: usize = 200;
pub const USE_LISTS_NOTE: &str = "It changes only the order of use-lists, which later passes turn into other code.";

/// What a compiler printed after one pass.
#[derive(Default)]
pub struct Dump {
    pub pass: String,
    /// The `-opt-bisect-limit` that stops before the pass, if the log has those numbers.
    pub limit: Option<u32>,
    pub units: Vec<Unit>,
}

pub struct Unit {
    /// `None` for what a module has beside its functions' bodies.
    function: Option<String>,
    form: Form,
    text: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Ir,
    /// The blocks of one loop, which say nothing of the rest of their function.
    Loop,
    /// Anything else is compared as it is.
    Text,
}

#[derive(Clone)]
pub struct Divergence {
    pub pass: Pass,
    /// How many dumps come before it.
    pub position: usize,
    /// No earlier dump shows the function, so the difference may be older.
    pub is_first_sight: bool,
    /// The pass before it may have changed something that its dump leaves out.
    pub follows_partial_dump: bool,
    pub is_in_use_lists: bool,
}

/// The latest text of one function in each run.
#[derive(Default)]
struct State {
    units: [Option<Unit>; 2],
    divergence: Option<Divergence>,
    was_seen: bool,
    follows_partial_dump: bool,
}

/// `dumps` reads the dumps of both runs from their start. A difference in names counts only if there is no other.
pub fn first_divergence<I: Iterator<Item = Dump>>(dumps: impl Fn() -> [I; 2]) -> Option<Divergence> {
    [false, true].into_iter().find_map(|sees_names| lasting_divergence(dumps(), sees_names))
}

fn lasting_divergence(mut runs: [impl Iterator<Item = Dump>; 2], sees_names: bool) -> Option<Divergence> {
    let (mut states, mut is_aligned) = (HashMap::<Option<String>, State>::new(), true);
    for position in 0.. {
        let dumps = runs.each_mut().map(Iterator::next);
        let Some(first) = dumps.iter().flatten().next() else { break };
        let pass = Pass { name: escape(first.pass.as_bytes()), limit: first.limit, ..Pass::default() };
        // A difference can change which passes run. From then on, only the final texts can be compared.
        is_aligned &= matches!(&dumps, [Some(a), Some(b)] if a.pass == b.pass);
        let mut shown = Vec::new();
        for (side, dump) in dumps.into_iter().enumerate() {
            for unit in dump.unwrap_or_default().units.into_iter().filter(|unit| is_aligned || unit.form != Form::Loop)
            {
                shown.push(unit.function.clone());
                let state = states.entry(unit.function.clone()).or_default();
                state.units[side] = Some(unit);
            }
        }
        shown.sort();
        shown.dedup();
        for function in shown.into_iter().filter(|_| is_aligned) {
            states.entry(function).or_default().compare(&pass, position, sees_names);
        }
    }
    let lasting = states.into_values().filter(|state| !state.agrees(sees_names)).filter_map(|state| state.divergence);
    lasting.min_by_key(|found| (found.position, found.pass.function.is_none(), found.pass.function.clone()))
}

impl State {
    fn agrees(&self, sees_names: bool) -> bool {
        let [Some(a), Some(b)] = &self.units else { return true };
        let hash = |unit: &Unit| {
            crate::llvm::function_hash(unit.text.as_bytes(), sees_names).filter(|_| unit.form == Form::Ir)
        };
        a.text == b.text || hash(a).is_some_and(|of_a| Some(of_a) == hash(b))
    }

    fn compare(&mut self, pass: &Pass, position: usize, sees_names: bool) {
        let [Some(a), Some(b)] = &self.units else { return };
        if self.agrees(sees_names) {
            self.divergence.take_if(|_| a.form != Form::Loop);
        } else if self.divergence.is_none() {
            let is_in_use_lists = without_use_lists(&a.text).eq(without_use_lists(&b.text));
            let [lines_a, lines_b] = first_differing_lines([&a.text, &b.text]);
            let function = a.function.as_ref().map(|name| escape(name.as_bytes()));
            let note = is_in_use_lists.then(|| USE_LISTS_NOTE.into());
            self.divergence = Some(Divergence {
                pass: Pass { function, a: lines_a, b: lines_b, note, ..pass.clone() },
                position,
                is_first_sight: !self.was_seen,
                follows_partial_dump: self.follows_partial_dump || a.function.is_none(),
                is_in_use_lists,
            });
        }
        (self.was_seen, self.follows_partial_dump) = (true, a.form == Form::Loop);
    }
}

/// A block's comment lists its predecessors in the order of its use-list.
fn without_use_lists(text: &str) -> impl Iterator<Item = &str> {
    let code = text.lines().map(|line| line.split("; preds = ").next().unwrap_or_default().trim());
    code.filter(|line| !line.is_empty() && !line.contains("uselistorder"))
}

/// A few lines of each text, from the first that differs to the last. One more value renumbers all the others, so numbers
/// count only where nothing else differs.
pub fn first_differing_lines(texts: [&str; 2]) -> [Vec<String>; 2] {
    static NUMBERS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)%\d+|^\d+:| *; preds = [ -~]*").expect("the expression is valid"));
    let [a, b] = texts.map(|text| text.lines().collect::<Vec<_>>());
    let differing = |is_same: &dyn Fn(&str, &str) -> bool| {
        let start = a.iter().zip(&b).take_while(|(a, b)| is_same(a, b)).count();
        let tail = a[start..].iter().rev().zip(b[start..].iter().rev()).take_while(|(a, b)| is_same(a, b)).count();
        (start < a.len().max(b.len())).then_some((start, tail))
    };
    let place = differing(&|a, b| a == b || NUMBERS.replace_all(a, "") == NUMBERS.replace_all(b, ""))
        .or_else(|| differing(&|a, b| a == b));
    let Some((start, tail)) = place else { return Default::default() };
    [&a, &b].map(|lines| {
        let shown = lines[start..lines.len() - tail].iter().filter(|line| !line.is_empty()).take(SHOWN_LINES);
        shown.map(|line| clip(&escape(line.trim().as_bytes()), LINE_BYTES)).collect()
    })
}

/// For two logs of `-print-after-all` or `-print-changed`.
pub(crate) fn compare_logs(site: &Location, logs: Both<&[u8]>) -> Option<RawDifference> {
    let found = logs.all(llvm::is_log).then(|| first_divergence(|| [logs.a, logs.b].map(llvm_dumps)))??;
    let Pass { name, function, a, b, note, .. } = &found.pass;
    let mut site = site.inside(Place::new(PlaceKind::Section, name.clone())).touching(Impact::Code);
    site.location.extend(function.iter().map(|function| Place::new(PlaceKind::Symbol, function.clone())));
    let caveat = match note {
        Some(note) => note,
        None if found.is_first_sight => "No earlier dump shows it, so it may have differed before.",
        None => "",
    };
    let summary = format!("The first difference that lasts appears after {}. {caveat}", found.pass.place());
    let values = Both::new(a, b).map(|lines| lines.first().map_or_else(Value::default, |line| Value::from(&**line)));
    let cause = if found.is_in_use_lists { Cause::Ordering } else { Cause::Code };
    Some(RawDifference { is_decoded: true, ..RawDifference::new(cause, &site, summary.trim_end(), values) })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each dump is a pass's name, and the body of `@f` after it.
    fn log(dumps: &[(&str, &str)]) -> String {
        let dump = |(pass, body): &(&str, &str)| match *body {
            "" => format!("*** IR Dump After {pass} on f omitted because no change ***\n"),
            _ => format!("*** IR Dump After {pass} on f ***\ndefine i32 @f(i32 %x) {{\n  {body}\n}}\n"),
        };
        dumps.iter().map(dump).collect()
    }

    fn guilty(a: &[(&str, &str)], b: &[(&str, &str)]) -> Option<String> {
        let logs = [log(a), log(b)];
        first_divergence(|| logs.each_ref().map(|log| llvm_dumps(log.as_bytes()))).map(|found| found.pass.place())
    }

    const ONE: &str = "ret i32 1";
    const TWO: &str = "ret i32 2";

    #[test]
    fn a_difference_that_is_undone_is_not_blamed() {
        let steady = [("A", ONE), ("B", ONE), ("C", ONE), ("D", ONE)];
        assert_eq!(guilty(&steady, &[("A", TWO), ("B", ONE), ("C", TWO), ("D", TWO)]).unwrap(), "C, in f");
        assert_eq!(guilty(&steady, &[("A", TWO), ("B", ONE), ("C", ONE), ("D", ONE)]), None);
        assert_eq!(guilty(&steady, &[("A", ONE), ("B", TWO), ("Extra", TWO), ("C", TWO)]).unwrap(), "B, in f");
    }

    #[test]
    fn a_pass_that_changes_only_one_run_is_found_in_a_log_of_changes() {
        assert_eq!(
            guilty(&[("A", ONE), ("B", ""), ("C", "")], &[("A", ONE), ("B", TWO), ("C", "")]).unwrap(),
            "B, in f"
        );
    }

    #[test]
    fn names_count_only_where_nothing_else_differs() {
        let [y, z] = ["y", "z"].map(|name| format!("%{name} = add i32 %x, 1\n  ret i32 %{name}"));
        assert_eq!(guilty(&[("A", &y), ("B", ONE)], &[("A", &z), ("B", TWO)]).unwrap(), "B, in f");
        assert_eq!(guilty(&[("A", &y), ("B", &y)], &[("A", &z), ("B", &z)]).unwrap(), "A, in f");
    }
}
