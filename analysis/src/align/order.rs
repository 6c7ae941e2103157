//! Tells what only moved.

use crate::align::differing_core;
use crate::both::Both;

/// The indices of a longest strictly rising subsequence.
pub fn longest_rising(values: &[usize]) -> Vec<usize> {
    let mut tails: Vec<usize> = Vec::new();
    let mut previous = vec![usize::MAX; values.len()];
    for (index, value) in values.iter().enumerate() {
        let length = match tails.last() {
            Some(&last) if values[last] < *value => tails.len(),
            _ => tails.partition_point(|&tail| values[tail] < *value),
        };
        if length > 0 {
            previous[index] = tails[length - 1];
        }
        match tails.get_mut(length) {
            Some(tail) => *tail = index,
            None => tails.push(index),
        }
    }
    let before = |&index: &usize| Some(previous[index]).filter(|&index| index != usize::MAX);
    let mut chain: Vec<usize> = std::iter::successors(tails.last().copied(), before).collect();
    chain.reverse();
    chain
}

pub struct Reordering {
    /// The fewest items that must move to turn one order into the other.
    pub moved: usize,
    /// On each side, the positions of the first few items from where the orders part.
    pub first: Both<Vec<usize>>,
}

/// Takes the positions of the items that both sides have.
pub fn reordering(pairs: impl Iterator<Item = Both<usize>>) -> Option<Reordering> {
    const SHOWN: usize = 3;
    let mut pairs: Vec<_> = pairs.collect();
    pairs.sort_unstable_by_key(|pair| pair.a);
    let positions: Vec<usize> = pairs.iter().map(|pair| pair.b).collect();
    if positions.is_sorted() {
        return None;
    }
    let mut sorted = positions.clone();
    sorted.sort_unstable();
    let parting = positions.iter().zip(&sorted).position(|(found, expected)| found != expected)?;
    let shown = parting..sorted.len().min(parting + SHOWN);
    let first = Both::new(pairs[shown.clone()].iter().map(|pair| pair.a).collect(), sorted[shown].to_vec());
    Some(Reordering { moved: positions.len() - longest_rising(&positions).len(), first })
}

pub fn same_items<T: Ord>(items: Both<impl Iterator<Item = T>>) -> bool {
    let sorted = items.map(|items| {
        let mut items: Vec<T> = items.collect();
        items.sort_unstable();
        items
    });
    sorted.same()
}

/// Whether two unequal tables hold the same strings, or the same entries of one size, in another order.
pub fn is_permutation(bytes: Both<&[u8]>) -> bool {
    const ENTRY_SIZES: std::ops::RangeInclusive<usize> = 2..=128;
    let core = differing_core(bytes);
    let histograms = bytes.slice(&core).map(|bytes| {
        let mut counts = [0_usize; 256];
        bytes.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
        counts
    });
    if core.a.is_empty() || !histograms.same() {
        return false;
    }
    let strings = bytes.map(|bytes| bytes.split(|&byte| byte == 0).filter(|string| !string.is_empty()));
    let strings_moved = !strings.a.clone().eq(strings.b.clone()) && same_items(strings);
    strings_moved
        || ENTRY_SIZES.filter(|&size| bytes.a.len().is_multiple_of(size)).any(|size| {
            let entries = core.a.start / size * size..core.a.end.next_multiple_of(size);
            same_items(bytes.map(|bytes| bytes[entries.clone()].chunks(size)))
        })
}
