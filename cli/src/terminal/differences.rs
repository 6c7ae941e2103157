//! Differences, for a terminal. By default they fit one screen, with each cause shown before any is shown twice.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Write};

use anstyle::Style;
use samebits_model::difference::{CodeChange, Comparison, Difference, Instruction, Marked, Value, impact_summary};
use samebits_model::report::Waived;
use samebits_model::section::{Place, PlaceKind, breadcrumb};

use super::{BOLD, DIM, GREEN, RED, YELLOW};

const MOST_LINES: usize = 30;
const MOST_NOTES: usize = 3;
const MOST_CODE_ROWS: usize = 7;
const WIDTH: usize = 116;
const CODE_COLUMN: usize = 48;

pub fn write_comparison(out: &mut impl Write, comparison: &Comparison, verbose: bool) -> io::Result<()> {
    if comparison.differences.is_empty() {
        return writeln!(out, "{GREEN}Identical.{GREEN:#}");
    }
    writeln!(out, "{BOLD}{}{BOLD:#}", impact_summary(&comparison.differences))?;
    write(out, &comparison.differences, &[], verbose)?;
    let shown = if verbose { usize::MAX } else { MOST_NOTES };
    for (index, note) in comparison.notes.iter().take(shown).enumerate() {
        writeln!(out, "{}{YELLOW}Note:{YELLOW:#} {note}", if index == 0 { "\n" } else { "" })?;
    }
    if comparison.notes.len() > shown {
        writeln!(out, "{DIM}{} more notes; --verbose shows all.{DIM:#}", comparison.notes.len() - shown)?;
    }
    Ok(())
}

pub fn write(out: &mut impl Write, differences: &[Difference], waived: &[Waived], verbose: bool) -> io::Result<()> {
    let (mut differences, mut seen) = (Vec::from_iter(differences), HashSet::new());
    if !verbose {
        differences.sort_by_cached_key(|found| {
            found.is_root().then(|| (!seen.insert(found.cause), std::cmp::Reverse(found.impact)))
        });
    }
    write_in_order(out, differences, waived, verbose)
}

pub fn write_in_order<'d>(
    out: &mut impl Write,
    differences: impl IntoIterator<Item = &'d Difference>,
    waived: &[Waived],
    verbose: bool,
) -> io::Result<()> {
    let (roots, derived): (Vec<_>, Vec<_>) = differences.into_iter().partition(|difference| difference.is_root());
    let mut followers: HashMap<&str, Vec<&Difference>> = HashMap::new();
    for difference in derived {
        difference.follows.iter().for_each(|root| followers.entry(root).or_default().push(difference));
    }

    let (mut lines, mut advised) = (0, HashSet::new());
    for (index, root) in roots.iter().enumerate() {
        let mut block = Vec::new();
        write_root(&mut block, root, verbose)?;
        write_followers(&mut block, followers.get(&*root.id).map_or(&[], Vec::as_slice), verbose)?;
        if let Some(remedy) = root.remedy.as_ref().filter(|_| advised.insert(root.cause)) {
            writeln!(block, "  {remedy}")?;
        }
        if let Some(waiver) = waived.iter().find(|waiver| waiver.difference == root.id) {
            writeln!(block, "  Waived: {}", waiver.reason)?;
        }
        lines += block.iter().filter(|&&byte| byte == b'\n').count();
        if lines > MOST_LINES && !verbose {
            return writeln!(out, "\n{DIM}Also {}; --verbose shows all.{DIM:#}", count_by_cause(&roots[index..]));
        }
        out.write_all(&block)?;
    }
    Ok(())
}

fn write_root(out: &mut impl Write, root: &Difference, verbose: bool) -> io::Result<()> {
    let line = root.line.map(|line| format!(":{line}")).unwrap_or_default();
    let source = root.code.as_ref().and_then(|code| Some(format!("  {DIM}{}{DIM:#}", code.source.as_ref()?)));
    let place = if verbose { breadcrumb(&root.location) } else { short_breadcrumb(&root.location) };
    writeln!(out, "\n{BOLD}{place}{line}{BOLD:#}{}", source.unwrap_or_default())?;

    let moved_by = super::moved_by(root);
    let count = if root.count > 1 { format!(" in {} places", root.count) } else { String::new() };
    let summary = if verbose { root.summary.clone() } else { keep_start(&root.summary, WIDTH) };
    writeln!(out, "  {YELLOW}{}{YELLOW:#}{count}{moved_by}. {summary}", root.cause)?;

    match root.code.as_ref().filter(|code| code.rows.iter().any(|row| row.differs)) {
        Some(code) => write_code(out, code, verbose)?,
        None => write_values(out, &root.a, &root.b, verbose)?,
    }
    for example in root.more.iter().filter(|_| verbose) {
        let place = if example.within.is_empty() {
            format!("offset {}", example.a.offset)
        } else {
            breadcrumb(&example.within)
        };
        writeln!(out, "  {DIM}also at {place}{DIM:#}")?;
        write_values(out, &example.a, &example.b, verbose)?;
    }
    Ok(())
}

fn write_values(out: &mut impl Write, a: &Value, b: &Value, verbose: bool) -> io::Result<()> {
    for (sign, colour, value, other) in [('-', RED, a, b), ('+', GREEN, b, a)] {
        let Marked { before, changed, after } = value.marked_against(other);
        let [room_before, room_changed, room_after] = if verbose { [usize::MAX; 3] } else { [36, 56, 20] };
        let (before, changed, after) =
            (keep_end(before, room_before), keep_start(changed, room_changed), keep_start(after, room_after));
        let strong = colour.bold();
        let extent = match value.hex {
            Some(_) => format!("  {DIM}{} bytes at offset {}{DIM:#}", value.length, value.offset),
            None => String::new(),
        };
        writeln!(out, "  {colour}{sign}{colour:#} {before}{strong}{changed}{strong:#}{after}{extent}")?;
    }
    Ok(())
}

fn write_code(out: &mut impl Write, code: &CodeChange, verbose: bool) -> io::Result<()> {
    let shown = if verbose { code.rows.len() } else { code.rows.len().min(MOST_CODE_ROWS) };
    let cell = |ours: &Option<Instruction>, theirs: &Option<Instruction>| {
        let Some(ours) = ours else { return String::new() };
        let text = if verbose { ours.text.clone() } else { keep_change(ours, theirs.as_ref()) };
        format!("{:>5}  {text}", code.position(ours))
    };
    let width = code.rows[..shown].iter().map(|row| cell(&row.a, &row.b).chars().count()).max().unwrap_or(0);
    for row in &code.rows[..shown] {
        let (left, mark, right): (Style, _, Style) = if row.differs { (RED, '|', GREEN) } else { (DIM, ' ', DIM) };
        writeln!(
            out,
            "  {left}{:width$}{left:#}  {mark}{right}{}{right:#}",
            cell(&row.a, &row.b),
            cell(&row.b, &row.a)
        )?;
    }
    Ok(())
}

/// An IR instruction is often wider than its column, and may differ only near its end.
fn keep_change(ours: &Instruction, theirs: Option<&Instruction>) -> String {
    let [ours, theirs] = [ours, theirs.unwrap_or(ours)].map(|instruction| Value::from(&*instruction.text));
    let Marked { before, changed, after } = ours.marked_against(&theirs);
    let rest = [changed, after].concat();
    let room = CODE_COLUMN.saturating_sub(rest.chars().count()).max(CODE_COLUMN / 3);
    keep_start(&if ours == theirs { ours.shown().to_owned() } else { keep_end(before, room) + &rest }, CODE_COLUMN + 1)
}

fn write_followers(out: &mut impl Write, followers: &[&Difference], verbose: bool) -> io::Result<()> {
    if verbose {
        return followers.iter().try_for_each(|found| {
            let (place, count) = (
                breadcrumb(&found.location),
                if found.count > 1 { format!(" ×{}", found.count) } else { String::new() },
            );
            writeln!(out, "  {DIM}derived {}{count} in {place}. {}{DIM:#}", found.cause, found.summary)
        });
    }
    let mut causes: Vec<_> = followers.iter().map(|found| found.cause).collect();
    causes.sort();
    causes.dedup();
    let causes: Vec<_> = causes.iter().map(ToString::to_string).collect();
    let mut seen = HashSet::new();
    let sections =
        followers.iter().filter_map(|found| found.location.iter().rfind(|place| place.kind == PlaceKind::Section));
    let sections: Vec<_> = sections.map(|place| &*place.name).filter(|name| seen.insert(*name)).collect();
    let places = if sections.is_empty() { String::new() } else { format!(" in {}", sections.join(", ")) };
    match followers.is_empty() {
        true => Ok(()),
        false => writeln!(
            out,
            "  {DIM}{}{DIM:#}",
            keep_start(&format!("Following from it: {}{places}", causes.join(", ")), WIDTH)
        ),
    }
}

fn count_by_cause(roots: &[&Difference]) -> String {
    let mut counts = BTreeMap::new();
    roots.iter().for_each(|root| *counts.entry(root.cause).or_insert(0) += 1);
    counts.iter().map(|(cause, count)| format!("{count} of {cause}")).collect::<Vec<_>>().join(", ")
}

/// A C++ or Rust symbol can be thousands of characters long.
fn short_breadcrumb(location: &[Place]) -> String {
    let shorten = |place: &Place| Place { name: keep_start(&place.name, WIDTH * 2 / 3), ..place.clone() };
    breadcrumb(&location.iter().map(shorten).collect::<Vec<_>>())
}

fn keep_start(text: &str, room: usize) -> String {
    text.char_indices().nth(room).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

fn keep_end(text: &str, room: usize) -> String {
    let cut = text.char_indices().nth_back(room).map(|(at, last_dropped)| at + last_dropped.len_utf8());
    cut.map_or_else(|| text.to_owned(), |start| format!("…{}", &text[start..]))
}
