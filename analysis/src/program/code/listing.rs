//! Shows changed code side by side, and says whether only operands changed.

use std::ops::Range;

use samebits_model::difference::{Cause, CodeChange, CodeChangeKind, Instruction, InstructionRow};
use samebits_model::factor::Factor;

use super::{Code, Decoded, Pair};
use crate::align::tokens::{Step, steps};
use crate::both::{Both, Ranges};
use crate::cause::{self, timestamp};
use crate::finding::{Location, RawDifference};
use crate::program::source;

const CONTEXT_ROWS: usize = 2;
const MOST_ROWS: usize = 60;
/// How much code around a change is read where no symbol bounds it, and the most that is read of a function.
const WINDOW: usize = 24;
const MOST_BYTES: usize = 1 << 16;

/// The offsets of two instructions within their span, and whether they differ.
type Row = (Both<Option<usize>>, bool);

impl Pair<'_> {
    /// `frame` is the place that offsets count from, and `changes` what [`Pair::sift`] left.
    pub fn explain(
        &self,
        site: &Location,
        frame: &Ranges,
        changes: &[Ranges],
        is_function: bool,
    ) -> Vec<RawDifference> {
        let first = changes[0].as_ref().with(self.starts, |change, base| change.start - base..change.end - base);
        let windows = self.code.with(first, |code, change| match is_function && code.bytes.len() <= MOST_BYTES {
            true => 0..code.bytes.len(),
            false => {
                let start = code
                    .start_of_instruction(change.start.saturating_sub(8 * WINDOW), change.start.saturating_sub(WINDOW));
                start..code.bytes.len().min(change.end + WINDOW).min(start + MOST_BYTES)
            }
        });
        let listings = self.code.with(windows, |code, window| code.instructions(window));
        let rows = self.rows(listings.slices());
        let differing: Vec<_> = rows.iter().filter(|(_, differs)| *differs).map(|(offsets, _)| *offsets).collect();
        let texts = |offsets: Both<Option<usize>>| self.code.with(offsets, |code, offset| Some(code.labelled(offset?)));
        let operands: Option<Vec<_>> =
            differing.iter().take(MOST_ROWS).map(|&offsets| changed_operands(texts(offsets).complete()?)).collect();
        let operands =
            operands.filter(|operands| !operands.is_empty() && differing.iter().all(|row| row.complete().is_some()));

        let sides = self.programs.sides(self.parts).slice(frame);
        let in_frame = self.starts.with(frame.starts(), |start, frame| start - frame);
        let at = changes[0].as_ref().with(frame.starts(), |change, frame| change.start - frame..change.end - frame);
        let shown = differing
            .first()
            .map(|&offsets| texts(offsets).map(|text| text.unwrap_or_else(|| "(no instruction)".to_owned())));
        let values = shown.map_or_else(|| sides.hex(&at), |texts| sides.described(&at, texts));
        let mut finding = match (self.times(&differing), &operands) {
            (Some((times, shows)), _) => {
                let values = sides.described(&at, times);
                let mut finding = RawDifference::new(Cause::Timestamp, site, cause::summary(Cause::Timestamp), values);
                finding.difference.shows = shows;
                finding
            }
            (None, Some(operands)) => {
                let summary = format!(
                    "The same instructions with other operands: {}.",
                    operands.concat().into_iter().take(3).collect::<Vec<_>>().join(", ")
                );
                RawDifference::new(Cause::Code, site, summary, values)
            }
            (None, None) => RawDifference::new(Cause::Code, site, "The instructions differ.", values),
        };

        let instruction = |code: Code, (offset, base): (Option<usize>, usize)| {
            Some(Instruction { offset: (base + offset?) as u64, text: code.labelled(offset?) })
        };
        let is_near_change = |index: usize| {
            rows[index.saturating_sub(CONTEXT_ROWS)..]
                .iter()
                .take(index.min(CONTEXT_ROWS) + CONTEXT_ROWS + 1)
                .any(|(_, differs)| *differs)
        };
        let rows = (0..rows.len()).filter(|&index| is_near_change(index)).take(MOST_ROWS).map(|index| {
            let Both { a, b } =
                self.code.with(rows[index].0.with(in_frame, |offset, base| (offset, base)), instruction);
            InstructionRow { a, b, differs: rows[index].1 }
        });
        let kind = if operands.is_some() { CodeChangeKind::Operands } else { CodeChangeKind::Instructions };
        let first_offset = differing.iter().find_map(|offsets| offsets.a).unwrap_or(changes[0].a.start - self.starts.a);
        let source = source::line_of(self.code.a.image, self.code.a.address.wrapping_add(first_offset as u64));
        finding.difference.code =
            Some(CodeChange { kind, source, rows: rows.collect(), operands: Vec::new(), is_ir: false });
        vec![finding.counting(if is_function { 1 } else { changes.len() })]
    }

    fn rows(&self, listings: Both<&[(usize, Decoded)]>) -> Vec<Row> {
        let keys = listings.map(|listing| listing.iter().map(|(_, decoded)| decoded.masked).collect::<Vec<_>>());
        let row = |indices: Both<Option<usize>>| {
            let found = listings.with(indices, |listing, index| Some(&listing[index?]));
            let offsets = found.map(|found| Some(found?.0));
            let is_same = found.complete().is_some_and(|found| {
                let bytes =
                    self.code.with(found, |code, (offset, decoded)| &code.bytes[*offset..offset + decoded.length]);
                let offsets = found.map(|(offset, _)| *offset);
                if bytes.same() { !self.is_retargeted(offsets) } else { self.shift(offsets).is_some() }
            });
            (offsets, !is_same)
        };
        let nth = |range: &Range<usize>, n: usize| range.clone().nth(n);
        let mut rows = Vec::new();
        for step in steps(keys.slices()) {
            match step {
                Step::Equal(pair) => rows.push(row(pair.map(Some))),
                Step::Edit(edit) => rows
                    .extend((0..edit.a.len().max(edit.b.len())).map(|n| row(edit.as_ref().map(|range| nth(range, n))))),
            }
        }
        rows
    }

    /// The two times and the factors that they show, if all that differs is constants that are the builds' times or years.
    fn times(&self, differing: &[Both<Option<usize>>]) -> Option<(Both<String>, Vec<Factor>)> {
        let clues = self.programs.containers.context.clues;
        let times = differing.iter().map(|offsets| {
            let constants =
                self.code.with(offsets.complete()?, |code, offset| code.decode(offset).constant).complete()?;
            let times = constants.map(|(value, _)| value as i64);
            if timestamp::are_build_times(times, clues) {
                return Some((times.map(timestamp::format), timestamp::shown(times, clues)));
            }
            let shows = timestamp::shown_as_years(times, clues);
            (!shows.is_empty()).then(|| (times.map(|year| year.to_string()), shows))
        });
        times.collect::<Option<Vec<_>>>()?.into_iter().next()
    }
}

impl Code<'_> {
    /// An instruction's text, with the name of what it refers to.
    fn labelled(&self, offset: usize) -> String {
        let (decoded, mut text, here) =
            (self.decode(offset), self.text(offset), self.address.wrapping_add(offset as u64));
        let patch = self.image.patches(here..here.saturating_add(decoded.length as u64)).next();
        let target = patch.and_then(|patch| patch.target).or(decoded.addresses.into_iter().flatten().next());
        // An object file's addresses are made up: show offsets, as objdump does.
        for address in decoded.addresses.into_iter().flatten() {
            if let Some(position) =
                self.image.position(address).filter(|position| self.image.layout.parts[position.part].memory.is_none())
            {
                text = text.replace(&format!("{address:#x}"), &format!("{:#x}", position.offset));
            }
        }
        let is_own = |target: &u64| target.wrapping_sub(self.address) < self.bytes.len() as u64 && patch.is_none();
        let named = patch.and_then(|patch| patch.symbol).filter(|&symbol| !self.image.name(symbol).is_empty());
        let by_address =
            |target: u64| self.image.import_at(target).or_else(|| self.image.symbol_at(self.image.position(target)?));
        match named.or_else(|| by_address(target.filter(|target| !is_own(target))?)) {
            Some(symbol) => format!("{text} <{}>", self.image.readable_name(symbol)),
            None => text,
        }
    }
}

/// `None` if the two are other operations.
fn changed_operands(texts: Both<String>) -> Option<Vec<String>> {
    let split = texts.as_ref().map(|text| text.split_once(' ').unwrap_or((text, "")));
    let operands = split.a.1.split(", ").zip(split.b.1.split(", "));
    (split.a.0 == split.b.0).then(|| operands.filter(|(a, b)| a != b).map(|(a, b)| format!("{a} → {b}")).collect())
}
