//! Myers' diff over lines, words or instructions.

use std::hash::Hash;

use foldhash::{HashMap, HashMapExt};
use gix_imara_diff::{Algorithm, Diff, Token};

use crate::both::{Both, Ranges};

/// The stretches of indices where the sequences differ.
pub fn edits<T: Hash + Ord>(items: Both<&[T]>) -> Vec<Ranges> {
    if items.a > items.b {
        return edits(items.swapped()).into_iter().map(Both::swapped).collect();
    }
    let mut numbers: HashMap<&T, u32> = HashMap::new();
    let tokens = items.map(|items| {
        let number = |item| {
            let next = numbers.len() as u32;
            Token(*numbers.entry(item).or_insert(next))
        };
        items.iter().map(number).collect::<Vec<_>>()
    });
    let mut diff = Diff::default();
    diff.compute_with(Algorithm::Myers, &tokens.a, &tokens.b, numbers.len() as u32);
    diff.hunks().map(|hunk| Both::new(hunk.before, hunk.after).map(|at| at.start as usize..at.end as usize)).collect()
}

/// A stretch of two aligned sequences.
pub enum Step {
    Equal(Both<usize>),
    Edit(Ranges),
}

/// Every index of both sequences, in order.
pub fn steps<T: Hash + Ord>(items: Both<&[T]>) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut at = Both::new(0, 0);
    let end = items.map(|items| items.len()..items.len());
    for edit in edits(items).into_iter().chain([end]) {
        steps.extend((at.a..edit.a.start).zip(at.b..).map(|(a, b)| Step::Equal(Both::new(a, b))));
        at = edit.ends();
        if edit.lengths().any(|length| length > 0) {
            steps.push(Step::Edit(edit));
        }
    }
    steps
}
