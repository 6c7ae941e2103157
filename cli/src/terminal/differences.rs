//! Differences, for a terminal.

use std::io::{self, Write};

use samebits_model::difference::Difference;
use samebits_model::report::Waived;
use samebits_model::section::breadcrumb;

use super::{BOLD, DIM, GREEN, RED, YELLOW};

const ROOTS_SHOWN: usize = 5;

pub fn write(out: &mut impl Write, differences: &[Difference], waived: &[Waived], verbose: bool) -> io::Result<()> {
    let roots: Vec<_> = differences.iter().filter(|difference| difference.is_root()).collect();
    let shown = if verbose { roots.len() } else { roots.len().min(ROOTS_SHOWN) };
    for root in &roots[..shown] {
        writeln!(out, "\n{BOLD}{}{BOLD:#}", breadcrumb(&root.location))?;
        let factors: Vec<_> = root.factors.iter().map(ToString::to_string).collect();
        let moved_by = if factors.is_empty() { String::new() } else { format!(", moved by {}", factors.join(" and ")) };
        writeln!(out, "  {YELLOW}{}{YELLOW:#}{moved_by}. {}", root.cause, root.summary)?;
        writeln!(out, "  {RED}- {}{RED:#}\n  {GREEN}+ {}{GREEN:#}", root.a.shown(), root.b.shown())?;
        if let Some(remedy) = &root.remedy {
            writeln!(out, "  {remedy}")?;
        }
        if let Some(waiver) = waived.iter().find(|waiver| waiver.difference == root.id) {
            writeln!(out, "  Waived: {}", waiver.reason)?;
        }
    }
    if shown < roots.len() {
        writeln!(out, "\n{DIM}{} more; --verbose shows all.{DIM:#}", roots.len() - shown)?;
    }
    Ok(())
}
