//! Pairs the named things of two sides: files, members, sections and symbols.

use std::collections::VecDeque;
use std::hash::Hash;

use foldhash::{HashMap, HashMapExt, HashSet};

use crate::both::Both;
use crate::cause::name_skeleton;

/// Who is paired with whom so far, by index.
pub struct Pairing {
    pub partners: Both<Vec<Option<usize>>>,
}

impl Pairing {
    pub fn new(counts: Both<usize>) -> Self {
        Self { partners: counts.map(|count| vec![None; count]) }
    }

    /// Pairs by name, and then the things that are plainly the same under another name.
    pub fn of_files(names: Both<&[&[u8]]>, contents: Both<&[&[u8]]>) -> Self {
        let mut pairing = Self::new(names.map(<[_]>::len));
        pairing.pair_by(names, |name| Some(*name));
        pairing.pair_by(contents, |content| Some(*content).filter(|content| !content.is_empty()));
        pairing.pair_by(names, |name| without_top_folder(name));
        pairing.pair_alike(names, contents);
        pairing
    }

    /// Pairs, in order, the unpaired items that have equal keys.
    pub fn pair_by<'a, T, K: Hash + Eq>(&mut self, items: Both<&'a [T]>, key: impl Fn(&'a T) -> Option<K>) {
        self.pair_by_keys(|index| key(&items.a[index]), |index| key(&items.b[index]));
    }

    pub fn pair_by_keys<K: Hash + Eq>(&mut self, a: impl Fn(usize) -> Option<K>, b: impl Fn(usize) -> Option<K>) {
        let unpaired = self.unpaired();
        if unpaired.as_ref().any(Vec::is_empty) {
            return;
        }
        // Each key leads to a chain of B's items, earliest first.
        let mut heads: HashMap<K, Option<usize>> = HashMap::with_capacity(unpaired.b.len());
        let mut next = vec![None; self.partners.b.len()];
        for &index in unpaired.b.iter().rev() {
            next[index] = b(index).and_then(|key| heads.insert(key, Some(index))).flatten();
        }
        for index in unpaired.a {
            if let Some(head) = a(index).and_then(|key| heads.get_mut(&key))
                && let Some(partner) = *head
            {
                *head = next[partner];
                self.pair(Both::new(index, partner));
            }
        }
    }

    pub fn pair(&mut self, pair: Both<usize>) {
        self.partners.a[pair.a] = Some(pair.b);
        self.partners.b[pair.b] = Some(pair.a);
    }

    /// In side A's order.
    pub fn pairs(&self) -> impl Iterator<Item = Both<usize>> + '_ {
        self.partners.a.iter().enumerate().filter_map(|(a, b)| Some(Both::new(a, (*b)?)))
    }

    pub fn unpaired(&self) -> Both<Vec<usize>> {
        self.partners.slices().map(|partners| (0..partners.len()).filter(|&index| partners[index].is_none()).collect())
    }

    /// Every item: the pairs, then what only A has, then what only B has.
    pub fn entries(&self) -> Vec<Both<Option<usize>>> {
        let unpaired = self.unpaired();
        let only_a = unpaired.a.into_iter().map(|a| Both::new(Some(a), None));
        let only_b = unpaired.b.into_iter().map(|b| Both::new(None, Some(b)));
        self.pairs().map(|pair| pair.map(Some)).chain(only_a).chain(only_b).collect()
    }

    /// Among names that differ only in digits and random letters, the closest contents go together.
    fn pair_alike(&mut self, names: Both<&[&[u8]]>, contents: Both<&[&[u8]]>) {
        const MOST_WEIGHED: usize = 32;
        let unpaired = self.unpaired();
        let mut groups: HashMap<Vec<u8>, Both<VecDeque<usize>>> = HashMap::new();
        unpaired.a.iter().for_each(|&a| groups.entry(name_skeleton(names.a[a])).or_default().a.push_back(a));
        unpaired.b.iter().for_each(|&b| groups.entry(name_skeleton(names.b[b])).or_default().b.push_back(b));
        for group in groups.into_values() {
            if group.as_ref().any(|members| members.len() > MOST_WEIGHED) {
                group.a.iter().zip(&group.b).for_each(|(&a, &b)| self.pair(Both::new(a, b)));
                continue;
            }
            let mut candidates: Vec<_> =
                group.a.iter().flat_map(|&a| group.b.iter().map(move |&b| Both::new(a, b))).collect();
            candidates.sort_by_cached_key(|&pair| {
                let contents = contents.at(pair).map(|content| *content);
                (std::cmp::Reverse(likeness(contents)), contents.a.len().abs_diff(contents.b.len()), pair.a + pair.b)
            });
            for pair in candidates {
                if self.partners.slices().at(pair).all(Option::is_none) {
                    self.pair(pair);
                }
            }
        }
        if let ([a], [b]) = (&self.unpaired().a[..], &self.unpaired().b[..])
            && likeness(Both::new(contents.a[*a], contents.b[*b])) >= 80
        {
            self.pair(Both::new(*a, *b));
        }
    }
}

/// In percent: how many short runs of bytes the beginnings of two files share.
fn likeness(contents: Both<&[u8]>) -> usize {
    let runs = contents.map(|content| content.windows(6).take(2048).collect::<HashSet<_>>());
    let shared = runs.a.intersection(&runs.b).count();
    100 * shared / runs.a.len().max(runs.b.len()).max(1)
}

fn without_top_folder(name: &[u8]) -> Option<&[u8]> {
    memchr::memchr(b'/', name).map(|slash| &name[slash..])
}
