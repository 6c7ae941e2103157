//! Aligns bytes that have no lines or records.
//!
//! An exact diff fails on binaries: one insertion changes every offset stored after it, and each would become an
//! edit. So runs of bytes that occur once on each side serve as anchors, and between two anchors at the same
//! distance the bytes are taken to correspond one to one, equal or not. Only a change of distance is an insertion.

use std::ops::Range;

use foldhash::{HashMap, HashMapExt};

use crate::align::order::longest_rising;
use crate::align::{common_prefix, common_suffix, differing_core};
use crate::both::{Both, Ranges};

/// An anchor is one `u64`.
const ANCHOR: usize = 8;
/// About this many anchors are tried in one stretch; the gaps between them are then searched more closely.
const MOST_ANCHORS: usize = 1 << 14;
const MOST_ROUNDS: usize = 4;

/// Stretches that cover both sides in order. Those of equal length correspond byte for byte, and may hold
/// differing bytes. Each of the others is one insertion, deletion or replacement.
pub fn stretches(bytes: Both<&[u8]>) -> Vec<Ranges> {
    if bytes.a > bytes.b {
        return stretches(bytes.swapped()).into_iter().map(Both::swapped).collect();
    }
    let mut stretches = Vec::new();
    align(bytes, bytes.whole(), MOST_ROUNDS, &mut stretches);
    stretches
}

/// The differing runs in two stretches of one length. Runs at most `bridge` bytes apart are one.
pub fn differing_runs<'a>(bytes: Both<&'a [u8]>, bridge: usize) -> impl Iterator<Item = Range<usize>> + 'a {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at + common_prefix(&bytes.a[at..], &bytes.b[at..]);
        let mut last = (start < bytes.a.len()).then_some(start)?;
        while let Some(next) = (last + 1..bytes.a.len()).take(bridge + 1).find(|&at| bytes.a[at] != bytes.b[at]) {
            last = next;
        }
        at = last + 1;
        Some(start..at)
    })
}

fn align(bytes: Both<&[u8]>, within: Ranges, rounds: usize, stretches: &mut Vec<Ranges>) {
    let core = differing_core(bytes.slice(&within)).moved_by(within.starts());
    push(stretches, Ranges::between(within.starts(), core.starts()));
    let inner = bytes.slice(&core);
    if core.lengths().same() && stays_in_step(inner) {
        push(stretches, core.clone());
    } else {
        let anchors = if rounds > 0 { anchors(inner) } else { Vec::new() };
        let mut at = core.starts();
        for anchor in &anchors {
            let start = core.starts().with(*anchor, |base, offset| base + offset);
            if start.a >= at.a && start.b >= at.b {
                align(bytes, Ranges::between(at, start), rounds - 1, stretches);
                at = start.map(|start| start + ANCHOR);
                push(stretches, Ranges::between(start, at));
            }
        }
        match anchors.is_empty() {
            true => align_roughly(bytes, core.clone(), MOST_ROUNDS, stretches),
            false => align(bytes, Ranges::between(at, core.ends()), rounds - 1, stretches),
        }
    }
    push(stretches, Ranges::between(core.ends(), within.ends()));
}

/// Whether no window is mostly different, as it would be after an insertion that a later deletion makes up for.
fn stays_in_step(bytes: Both<&[u8]>) -> bool {
    const WINDOW: usize = 32;
    const MOST_DIFFERING: u8 = 20;
    bytes
        .a
        .chunks_exact(WINDOW)
        .zip(bytes.b.chunks_exact(WINDOW))
        .all(|(a, b)| a == b || a.iter().zip(b).map(|(a, b)| u8::from(a != b)).sum::<u8>() <= MOST_DIFFERING)
}

/// Positions of runs that occur once on each side, rising on both.
fn anchors(bytes: Both<&[u8]>) -> Vec<Both<usize>> {
    const REPEATED: usize = usize::MAX;
    const UNSEEN: usize = usize::MAX - 1;
    // Runs are picked by their content, so that both sides pick the same ones.
    let threshold = u64::MAX / (bytes.a.len().max(bytes.b.len()) / MOST_ANCHORS + 1) as u64;
    let picked = bytes.map(|bytes| {
        let runs = bytes.array_windows::<ANCHOR>().map(|run| u64::from_le_bytes(*run)).enumerate();
        runs.filter(move |&(_, run)| (run ^ 0x5555).wrapping_mul(0x9e37_79b9_7f4a_7c15) <= threshold)
    });
    let mut seen: HashMap<u64, Both<usize>> = HashMap::new();
    for (at, run) in picked.a {
        seen.entry(run).and_modify(|found| found.a = REPEATED).or_insert(Both::new(at, UNSEEN));
    }
    for (at, run) in picked.b {
        seen.entry(run).and_modify(|found| found.b = if found.b == UNSEEN { at } else { REPEATED });
    }
    let mut unique: Vec<_> = seen.into_values().filter(|found| found.all(|at| at < UNSEEN)).collect();
    unique.sort_unstable_by_key(|found| found.a);
    let positions: Vec<usize> = unique.iter().map(|found| found.b).collect();
    let rising: Vec<_> = longest_rising(&positions).into_iter().map(|index| unique[index]).collect();

    // In a table of shifted offsets one entry can equal its neighbour's old value. Such an anchor leaves a
    // distance that its neighbours keep, and matches little around it.
    let distance = |anchor: Both<usize>| anchor.b.wrapping_sub(anchor.a);
    let ends = Both::new(Both::new(0, 0), bytes.map(<[u8]>::len));
    let is_sound = |&(index, &anchor): &(usize, &Both<usize>)| {
        let before = common_suffix(&bytes.a[anchor.a.saturating_sub(32)..anchor.a], &bytes.b[..anchor.b]);
        let after = common_prefix(&bytes.a[anchor.a..bytes.a.len().min(anchor.a + 32)], &bytes.b[anchor.b..]);
        let far_neighbours = [index.wrapping_sub(32), index + 32].map(|index| rising.get(index).copied());
        let witnesses = far_neighbours.into_iter().flatten().chain([ends.a, ends.b]);
        before + after >= 24 || witnesses.into_iter().any(|other| distance(other) == distance(anchor))
    };
    rising.iter().enumerate().filter(is_sound).map(|(_, anchor)| *anchor).collect()
}

/// A jump table between two paddings has no anchor, as each entry has shifted, but most of its bytes still agree.
fn align_roughly(bytes: Both<&[u8]>, within: Ranges, rounds: usize, stretches: &mut Vec<Ranges>) {
    match (rounds > 0).then(|| rough_match(bytes.slice(&within))).flatten() {
        Some(found) => {
            let found = found.moved_by(within.starts());
            align_roughly(bytes, Ranges::between(within.starts(), found.starts()), rounds - 1, stretches);
            push(stretches, found.clone());
            align_roughly(bytes, Ranges::between(found.ends(), within.ends()), rounds - 1, stretches);
        }
        None => split_once(bytes, within, stretches),
    }
}

/// The run in which the most bytes agree, at any small distance.
fn rough_match(bytes: Both<&[u8]>) -> Option<Ranges> {
    const FURTHEST: usize = 64;
    const LONGEST: usize = 1 << 14;
    const LEAST_SCORE: i64 = 16;
    if bytes.any(|bytes| bytes.len() > LONGEST) {
        return None;
    }
    let mut best = (LEAST_SCORE, None);
    for skip in (0..=FURTHEST).flat_map(|skip| [Both::new(0, skip), Both::new(skip, 0)]).skip(1) {
        let (mut score, mut start) = (0, 0);
        for (at, (a, b)) in bytes.a.iter().skip(skip.a).zip(bytes.b.iter().skip(skip.b)).enumerate() {
            score += agreement(*a, *b);
            if score <= 0 {
                (score, start) = (0, at + 1);
            } else if score > best.0 {
                best = (score, Some(skip.map(|skip| skip + start..skip + at + 1)));
            }
        }
    }
    best.1
}

/// With nothing to go by, puts the one insertion where the most bytes agree around it.
fn split_once(bytes: Both<&[u8]>, within: Ranges, stretches: &mut Vec<Ranges>) {
    let inner = bytes.slice(&within);
    let shorter = inner.a.len().min(inner.b.len());
    let tails = inner.map(|bytes| &bytes[bytes.len() - shorter..]);
    let (mut score, mut best) = (0, (0, 0));
    for at in 0..shorter {
        score += agreement(inner.a[at], inner.b[at]) - agreement(tails.a[at], tails.b[at]);
        best = best.max((score, at + 1));
    }
    let split = best.1;
    let pairs = inner.a.iter().zip(inner.b).take(split).chain(tails.a.iter().zip(tails.b).skip(split));
    if pairs.filter(|(a, b)| a == b).count() * 4 < shorter && shorter > 3 {
        return push(stretches, within);
    }
    let edit = Ranges::between(within.starts().map(|at| at + split), within.ends().map(|at| at - (shorter - split)));
    push(stretches, Ranges::between(within.starts(), edit.starts()));
    push(stretches, edit.clone());
    push(stretches, Ranges::between(edit.ends(), within.ends()));
}

/// Zeros agree anywhere, so they count for little; and a number that shifted is rarely zero.
fn agreement(a: u8, b: u8) -> i64 {
    match (a, b) {
        (0, 0) => 1,
        (0, _) | (_, 0) => -4,
        _ if a == b => 4,
        _ => -1,
    }
}

fn push(stretches: &mut Vec<Ranges>, new: Ranges) {
    match stretches.last_mut() {
        _ if new.lengths() == Both::new(0, 0) => {}
        Some(last) if last.lengths().same() == new.lengths().same() => {
            *last = Ranges::between(last.starts(), new.ends())
        }
        _ => stretches.push(new),
    }
}
