//! What `uname` and `nproc` say about the machine.

use std::sync::LazyLock;

use samebits_model::difference::Cause;
use samebits_model::factor::Factor;

use super::{Change, Pattern, clue_numbers, mentions, pattern};

pub(super) static KERNEL: Pattern = Pattern {
    pattern: LazyLock::new(|| {
        pattern(
            r"(?: Linux | Darwin | FreeBSD | NetBSD | OpenBSD | (?i: kernel ) ) (?: \x20[\w.\x01-]+ )?? [\x20/:=-]+ ( \d+\.\d+ [\w.+~-]* )
            | \b ( \d\.\d+\.\d+ - [\w.+-]* (?: generic | amd64 | arm64 | x86_64 | aarch64 | aws | azure | gcp ) ) \b",
        )
    }),
    classify: |_| vec![Cause::SystemInfo],
};

/// A count of processors: small numbers match by chance, so the text must say what it counts.
pub(super) fn classify_word(change: &Change) -> Option<Cause> {
    let digits = change.words().map(|word| super::number(word.strip_prefix(b"j").unwrap_or(word))).complete()?;
    let around = change.surroundings(20).a;
    let is_planned = change.clues_of(Factor::Cpus).filter_map(clue_numbers).any(|counts| counts == digits);
    let counts_processors = mentions(around, &["cpus", "cpu_count", "cores", "nproc", "processors"]);
    let counts_work = mentions(around, &["cpu", "core", "jobs", "-j", "thread", "worker", "parallel"]);
    (counts_processors || is_planned && counts_work).then_some(Cause::SystemInfo)
}
