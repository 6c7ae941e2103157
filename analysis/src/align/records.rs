//! Pairs the lines of two texts, or the strings of two tables: equal ones wherever they moved, then changed ones.

use crate::align::names::Pairing;
use crate::align::{common_prefix, common_suffix, tokens};
use crate::both::Both;
use crate::cause::name_skeleton;

/// For sequences whose order matters: a changed record is looked for first where the old one stood.
pub fn pair_in_sequence(records: Both<&[&[u8]]>) -> Pairing {
    let mut pairing = Pairing::new(records.map(<[_]>::len));
    let mut edits = Vec::new();
    for step in tokens::steps(records) {
        match step {
            tokens::Step::Equal(pair) => pairing.pair(pair),
            tokens::Step::Edit(edit) => edits.push(edit),
        }
    }
    // A blank line or a lone brace that comes and goes has not moved, unless nothing else changed.
    let unpaired = pairing.unpaired();
    let only_moves =
        super::order::same_items(unpaired.with(records, |indices, records| indices.into_iter().map(|at| records[at])));
    pairing.pair_by(records, |record| (only_moves || record.iter().any(u8::is_ascii_alphanumeric)).then_some(*record));
    for edit in edits {
        let left =
            edit.with(pairing.partners.slices(), |at, partners| at.filter(|&at| partners[at].is_none()).collect());
        pair_changed(&mut pairing, records, left, true);
    }
    pairing
}

/// For tables that a linker may lay out by hash, where a changed string can land anywhere.
pub fn pair_in_table(records: Both<&[&[u8]]>) -> Pairing {
    let mut pairing = Pairing::new(records.map(<[_]>::len));
    let leading = records.a.iter().zip(records.b).take_while(|(a, b)| a == b).count();
    (0..leading).for_each(|index| pairing.pair(Both::new(index, index)));
    pairing.pair_by(records, |record| Some(*record));
    pairing.pair_by(records, |record| Some(name_skeleton(record)));
    let left = pairing.unpaired();
    pair_changed(&mut pairing, records, left, false);
    let left = pairing.unpaired();
    if left.a.len() == left.b.len() {
        pair_changed(&mut pairing, records, left, true);
    }
    pairing
}

fn pair_changed(pairing: &mut Pairing, records: Both<&[&[u8]]>, left: Both<Vec<usize>>, in_place: bool) {
    const MOST_WEIGHED: usize = 40_000;
    let counts = left.as_ref().map(Vec::len);
    let by_position = (in_place && counts.same()) || counts == Both::new(1, 1) || counts.a * counts.b > MOST_WEIGHED;
    if by_position {
        return left.a.iter().zip(&left.b).for_each(|(&a, &b)| pairing.pair(Both::new(a, b)));
    }
    let candidates = left.a.iter().flat_map(|&a| left.b.iter().map(move |&b| Both::new(a, b)));
    let mut weighed: Vec<_> =
        candidates.filter_map(|pair| Some((resemblance(records.at(pair).map(|record| *record))?, pair))).collect();
    weighed.sort_by_key(|&(shared, pair)| (std::cmp::Reverse(shared), pair.a + pair.b));
    for (_, pair) in weighed {
        if pairing.partners.slices().at(pair).all(Option::is_none) {
            pairing.pair(pair);
        }
    }
}

/// How many bytes two records share at their ends, if that makes them kin. Two absolute paths always are.
fn resemblance(records: Both<&[u8]>) -> Option<usize> {
    let shorter = records.a.len().min(records.b.len());
    let shared = (common_prefix(records.a, records.b) + common_suffix(records.a, records.b)).min(shorter);
    (shared > 2 && shared * 3 >= shorter || records.all(|record| record.starts_with(b"/"))).then_some(shared)
}
