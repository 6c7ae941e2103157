//! How a rebuild compares with the given files, for a terminal.

use std::io::{self, Write};

use samebits_model::against::{AgainstReport, MatchResult};

use super::{BOLD, DIM, differences};

const SHOWN: usize = 12;

pub fn write(out: &mut impl Write, against: &AgainstReport, verbose: bool) -> io::Result<()> {
    let (contents, shown) = (&against.contents, if verbose { usize::MAX } else { SHOWN });
    if !contents.mismatches.is_empty() {
        writeln!(out, "\n{BOLD}What the source does not account for{BOLD:#}")?;
    }
    for mismatch in contents.mismatches.iter().take(shown) {
        let waived = mismatch.waived.as_ref().map(|reason| format!(" Waived: {reason}")).unwrap_or_default();
        writeln!(out, "  {BOLD}{}{BOLD:#} {}.{waived}", mismatch.name(), mismatch.summary)?;
    }
    write_rest(out, contents.mismatch_count() - contents.mismatches.len().min(shown))?;

    if !contents.set_aside.is_empty() {
        writeln!(out, "\n{BOLD}Set aside{BOLD:#}")?;
    }
    contents.set_aside.iter().take(shown).try_for_each(|aside| writeln!(out, "  {aside}"))?;
    write_rest(out, contents.set_aside.len().saturating_sub(shown))?;

    let is_told = against.result == Some(MatchResult::SameContents) && against.accepted;
    if !against.differences.is_empty() && (verbose || !is_told) {
        writeln!(out, "\n{BOLD}Our rebuild (-) against the files that were given (+){BOLD:#}")?;
        differences::write_in_order(out, &against.differences, &against.waived, verbose)?;
    }
    Ok(())
}

fn write_rest(out: &mut impl Write, count: usize) -> io::Result<()> {
    if count == 0 { Ok(()) } else { writeln!(out, "  {DIM}and {count} more{DIM:#}") }
}
