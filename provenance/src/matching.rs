//! Pairs what two corresponding processes read, and the writers of two corresponding files or pipes.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::Hash;
use std::path::Path;

use samebits_model::trace::{Read, Trace, WriteEvent};

use crate::Two;
use crate::words::{steady_command, unrooted};

pub struct Reads {
    /// In the first run's order.
    pub differing: Vec<Two<Read>>,
    /// Whether a run read a generated file that has no counterpart in the other.
    pub has_extra: Two<bool>,
}

/// Those who made two files or pipes differ.
#[derive(Default)]
pub struct Writers<'t> {
    pub certain: Vec<Two<&'t WriteEvent>>,
    /// We did not see their bytes.
    pub possible: Vec<Two<&'t WriteEvent>>,
}

/// By path; then, for temporary names, by contents; then by extension and order.
pub fn reads(traces: Two<&Trace>, process: Two<usize>) -> Reads {
    let file = |side: usize, read: &Read| &traces[side].files[read.file];
    let all = [0, 1].map(|side| traces[side].processes[process[side]].reads.clone());
    let (mut pairs, rest) = pair_by(all, |side, read| unrooted(traces[side], &file(side, read).path));
    let (_, mut rest) = pair_by(rest, |side, read| file(side, read).sha256);
    (0..2).for_each(|side| rest[side].retain(|read| file(side, read).is_generated()));
    let extension = |side, read: &Read| {
        // A suffix such as a process id is part of the temporary name.
        let extension = Path::new(&file(side, read).path).extension().and_then(|extension| extension.to_str());
        extension.filter(|extension| extension.len() <= 5 && extension.starts_with(char::is_alphabetic))
    };
    let (renamed, rest) = pair_by(rest, extension);
    pairs.extend(renamed);
    pairs.retain(|[a, b]| matches!((file(0, a).sha256, file(1, b).sha256), (Some(a), Some(b)) if a != b));
    pairs.sort_by_key(|[a, _]| a.at);
    Reads { differing: pairs, has_extra: rest.map(|rest| !rest.is_empty()) }
}

pub fn writers<'t>(traces: Two<&Trace>, writings: Two<Vec<&'t WriteEvent>>) -> Writers<'t> {
    let command = |side: usize, write_event: &&WriteEvent| {
        steady_command(traces[side], &traces[side].processes[write_event.process])
    };
    let (mut pairs, [only_a, only_b]) = pair_by(writings.clone(), command);
    pairs.extend(only_a.iter().zip(&only_b).map(|(a, b)| [*a, *b]));
    let mut writers = Writers::default();
    for pair in &pairs {
        match pair.map(|write_event| write_event.bytes.as_ref().map(|bytes| bytes.sha256)) {
            [Some(a), Some(b)] if a == b => {}
            [Some(_), Some(_)] => writers.certain.push(*pair),
            _ => writers.possible.push(*pair),
        }
    }
    // Each wrote what it wrote before, but one of them came at another turn.
    let turns: HashSet<_> = writings[0].iter().zip(&writings[1]).map(|(a, b)| [a.process, b.process]).collect();
    let is_out_of_turn = |pair: &&Two<&WriteEvent>| !turns.contains(&pair.map(|write_event| write_event.process));
    if writers.certain.is_empty() {
        writers.certain.extend(pairs.iter().find(is_out_of_turn));
    }
    writers
}

/// The pipes that two corresponding processes captured, by their first writers' commands, then by their programs.
pub fn captured(traces: Two<&Trace>, process: Two<usize>) -> Vec<Two<usize>> {
    let all = [0, 1].map(|side| traces[side].processes[process[side]].captured.clone());
    let writer = |side: usize, pipe: &usize| {
        traces[side].pipes[*pipe].first().map(|write_event| &traces[side].processes[write_event.process])
    };
    let (mut pairs, rest) =
        pair_by(all, |side, pipe| writer(side, pipe).map(|writer| steady_command(traces[side], writer)));
    let (alike, [only_a, only_b]) = pair_by(rest, |side, pipe| writer(side, pipe).map(|writer| writer.program()));
    pairs.extend(alike.into_iter().chain(only_a.into_iter().zip(only_b).map(Two::from)));
    pairs
}

/// Pairs items with equal keys, in their order, and returns the others too.
pub fn pair_by<T: Copy, K: Eq + Hash>(items: Two<Vec<T>>, key: impl Fn(usize, &T) -> K) -> (Vec<Two<T>>, Two<Vec<T>>) {
    let [a, b] = items;
    let mut waiting: HashMap<K, VecDeque<usize>> = HashMap::new();
    for (index, item) in b.iter().enumerate() {
        waiting.entry(key(1, item)).or_default().push_back(index);
    }
    let (mut pairs, mut only_a, mut only_b) = (Vec::new(), Vec::new(), b.into_iter().map(Some).collect::<Vec<_>>());
    for item in a {
        match waiting.get_mut(&key(0, &item)).and_then(VecDeque::pop_front).and_then(|index| only_b[index].take()) {
            Some(partner) => pairs.push([item, partner]),
            None => only_a.push(item),
        }
    }
    (pairs, [only_a, only_b.into_iter().flatten().collect()])
}
