//! The lines to edit, for a terminal.

use std::io::{self, Write};

use samebits_model::line::SourceLine;
use samebits_model::text::{clip, list};

use super::{BOLD, DIM, GREEN, YELLOW};

const LINES_SHOWN: usize = 3;
const WIDTH: usize = 110;

/// Only the first has the source around it.
pub fn write(out: &mut impl Write, lines: &[SourceLine], verbose: bool) -> io::Result<()> {
    for (index, line) in lines.iter().enumerate().take(if verbose { lines.len() } else { LINES_SHOWN }) {
        let colour = if line.proved { GREEN } else { YELLOW };
        let (place, standing, factors) = (line.place(), line.standing(), list(&line.factors));
        writeln!(out, "\n{BOLD}Line{BOLD:#}  {place}  {colour}{standing}{colour:#}, for {factors}")?;
        for (number, text) in line.numbered().filter(|(number, _)| index == 0 || *number == line.line) {
            let (mark, style) = if number == line.line { ('>', BOLD) } else { (' ', DIM) };
            writeln!(out, "  {style}{}{style:#}", format!("{mark} {number:4}  {}", clip(text, WIDTH)).trim_end())?;
        }
        if !line.proved {
            writeln!(out, "  {}.", line.advice)?;
        }
    }
    if lines.is_empty() { Ok(()) } else { writeln!(out) }
}
