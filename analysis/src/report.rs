//! Folds findings into the few differences that a person reads, each root before what follows from it.

use foldhash::{HashMap, HashMapExt, HashSet};
use samebits_model::difference::{Cause, Difference};
use samebits_model::section::{Place, PlaceKind};

use crate::cause::remedy;
use crate::finding::{Key, RawDifference};

/// Up to this many members, sections or symbols of one place keep a root difference each.
pub const MOST_ROOT_SIBLINGS: usize = 25;
const MOST_LABELLED_SIBLINGS: usize = 2;
const MOST_DERIVED_SIBLINGS: usize = 12;

/// Which finding took each absorbed finding in.
type MergedInto = HashMap<Key, Key>;

pub fn differences(mut findings: Vec<RawDifference>) -> Vec<Difference> {
    // A root that gave way to a better account of its file must not take its followers with it.
    let keys: HashSet<Key> = findings.iter().map(|finding| finding.key).collect();
    findings.iter_mut().for_each(|finding| finding.follow(finding.follows.filter(|root| keys.contains(root))));

    let mut merged_into: MergedInto =
        findings.iter().filter_map(|finding| Some((finding.key, finding.follows?))).collect();
    let (roots, derived): (Vec<_>, Vec<_>) = findings.into_iter().partition(RawDifference::is_root);
    let roots = fold(roots, MOST_ROOT_SIBLINGS, &mut merged_into);

    let mut followers: HashMap<Key, Vec<RawDifference>> = HashMap::new();
    for finding in derived {
        let root = std::iter::successors(Some(finding.key), |key| merged_into.get(key).copied()).last();
        followers.entry(root.unwrap_or(finding.key)).or_default().push(finding);
    }

    let mut differences = Vec::new();
    for root in roots {
        let id = format!("d{}", differences.len() + 1);
        let derived =
            fold(followers.remove(&root.key).unwrap_or_default(), MOST_DERIVED_SIBLINGS, &mut MergedInto::new());
        let remedy = remedy(root.cause()).map(str::to_owned);
        differences.push(Difference { id: id.clone(), remedy, ..root.difference });
        for finding in derived {
            let own_id = format!("d{}", differences.len() + 1);
            differences.push(Difference { id: own_id, follows: Some(id.clone()), ..finding.difference });
        }
    }
    differences
}

fn fold(findings: Vec<RawDifference>, most_siblings: usize, merged_into: &mut MergedInto) -> Vec<RawDifference> {
    let mut findings = merge(findings, merged_into, 1, |location| Some(location.to_vec()));
    findings = merge(findings, merged_into, 1, |location| match location {
        // An attribute is no header field of its section, which waivers must still find in the location.
        [.., field] if field.name.starts_with("DW_AT_") => None,
        [container @ .., owner, field] if field.kind == PlaceKind::Field && !container.is_empty() => {
            Some([container, std::slice::from_ref(field)].concat()).filter(|_| owner.kind != PlaceKind::Field)
        }
        _ => None,
    });
    // One generator gives every function such labels.
    for (depth_in_symbol, most) in [(1, 1), (0, MOST_LABELLED_SIBLINGS)] {
        let (labels, others): (Vec<_>, _) = findings.into_iter().partition(|found| found.cause() == Cause::Address);
        let home = |location: &[Place]| {
            Some(
                location[..location.iter().position(|place| place.kind == PlaceKind::Symbol)? + depth_in_symbol]
                    .to_vec(),
            )
        };
        findings = others;
        findings.extend(merge(labels, merged_into, most, home));
    }
    let deepest = findings.iter().map(|finding| finding.difference.location.len()).max().unwrap_or(0);
    for depth in (1..deepest).rev() {
        findings = merge(findings, merged_into, most_siblings, |location| {
            (location.len() > depth).then(|| location[..depth].to_vec())
        });
    }
    findings
}

/// Merges the findings that share a cause and a `home`, where there are more than `most` of them.
fn merge(
    findings: Vec<RawDifference>,
    merged_into: &mut MergedInto,
    most: usize,
    home: impl Fn(&[Place]) -> Option<Vec<Place>>,
) -> Vec<RawDifference> {
    struct Group {
        home: Vec<Place>,
        size: usize,
        merged_at: Option<usize>,
    }
    let mut numbers: HashMap<(Cause, Vec<Place>), usize> = HashMap::new();
    let mut groups: Vec<Group> = Vec::new();
    let mut group_of = |finding: &RawDifference| {
        let number = *numbers.entry((finding.cause(), home(&finding.difference.location)?)).or_insert_with_key(|key| {
            groups.push(Group { home: key.1.clone(), size: 0, merged_at: None });
            groups.len() - 1
        });
        groups[number].size += 1;
        Some(number)
    };
    let memberships: Vec<_> = findings.iter().map(&mut group_of).collect();

    let mut merged: Vec<RawDifference> = Vec::new();
    for (mut finding, number) in findings.into_iter().zip(memberships) {
        match number.map(|number| &mut groups[number]).filter(|group| group.size > most) {
            Some(Group { merged_at: Some(index), .. }) => {
                merged_into.insert(finding.key, merged[*index].key);
                merged[*index].absorb(finding);
            }
            Some(group) => {
                group.merged_at = Some(merged.len());
                hoist(&mut finding.difference, std::mem::take(&mut group.home));
                merged.push(finding);
            }
            None => merged.push(finding),
        }
    }
    merged
}

/// Moves a difference outwards, and keeps in its summary which place its values are from.
pub fn hoist(difference: &mut Difference, home: Vec<Place>) {
    let shared = home.iter().zip(&difference.location).take_while(|(new, old)| new == old).count();
    let left = &difference.location[shared..];
    if let Some(first) = left.first() {
        let sentence = difference.summary.split(" The values are from ").next().unwrap_or_default();
        difference.summary = format!("{sentence} The values are from {first}.");
    }
    for example in &mut difference.more {
        example.within.splice(..0, left.iter().cloned());
    }
    difference.location = home;
}
