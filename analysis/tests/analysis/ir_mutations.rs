//! Seeded changes to what real compilers write, each of which has one right cause. The changes are made on lines of
//! text, with nothing of the reader under test.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use samebits_model::difference::Cause;
use samebits_model::digest::Digest;
use samebits_model::section::{Hashing, PlaceKind};

use crate::support::*;

const CLANG: &str = r#"cat > a.cpp <<'END'
struct Guard { int *count; ~Guard() { ++*count; } };
struct Item { int weight; long price; Item *next; };
long ask(long);
extern "C" long total(Item *__restrict item, int *__restrict count, long limit) {
    Guard guard{count};
    long sum = 0;
    for (; item; item = item->next) {
        switch (item->weight) { case 1: sum += ask(sum); break; case 5: sum -= item->price; break; case 9: sum *= 3; }
        if (sum > limit) try { return ask(limit); } catch (int code) { sum = code; }
    }
    return sum;
}
extern "C" double mean(const double *values, int count) {
    double sum = 0;
    for (int at = 0; at < count; at++) sum += values[at] > 0 ? values[at] : ask(at);
    return count ? sum / count : 0;
}
extern "C" int run(const char *code) {
    static void *steps[] = {&&stop, &&add, &&twice};
    int value = 0;
add: value += 2; goto *steps[*code++];
twice: value *= value; goto *steps[*code++];
stop: return value;
}
END
clang++ $V -g -fno-discard-value-names -emit-llvm -c a.cpp -o out"#;

const RUSTC: &str = r#"cat > a.rs <<'END'
#[no_mangle] pub fn longest(text: &str, floor: usize) -> usize {
    let mut best = floor;
    for word in text.as_bytes().split(|byte| *byte == b' ') { if word.len() > best { best = word.len() } }
    best
}
#[no_mangle] pub fn evens(from: &[u32], into: &mut Vec<u32>) {
    for value in from { match value % 7 { 0 => into.push(value / 2), 3 => into.clear(), 5 => return, _ => {} } }
}
END
rustc --crate-type lib $V --emit llvm-bc a.rs -o out"#;

/// Gives the changed lines of one function, if it offers a place for the change.
type Mutation = fn(&[String], &mut TestRng) -> Option<Vec<String>>;

#[test]
fn shuffled_phis_are_ordering() {
    check(shuffle_phi, Cause::Ordering);
}

#[test]
fn moved_blocks_are_ordering() {
    check(move_block, Cause::Ordering);
}

#[test]
fn renamed_values_and_blocks_are_naming() {
    check(rename, Cause::Naming);
}

#[test]
fn a_flipped_flag_is_code() {
    check(flip_flag, Cause::Code);
}

fn check(mutate: Mutation, expected: Cause) {
    let rounds: u8 = std::env::var("IR_MUTATION_ROUNDS").map_or(4, |rounds| rounds.parse().unwrap());
    for (script, options) in [(CLANG, "-O1"), (CLANG, "-O2"), (RUSTC, "-O"), (RUSTC, "-Copt-level=1 -g")] {
        // Unnamed values must be numbered in order, which would rule out moving a block.
        let named = pipe("opt-22", &["-S", "-passes=instnamer"], &build(script, options)).unwrap();
        let original = String::from_utf8(named).unwrap();
        let lines: Vec<_> = original.lines().map(str::to_owned).collect();
        let starts: Vec<_> = (0..lines.len()).filter(|&at| lines[at].starts_with("define ")).collect();
        let (bitcode, meaning) = (assemble(&original), meaning_of(&original));
        for seed in 0..rounds {
            let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
            let attempt = |_| {
                let start = starts[random.random_range(0..starts.len())];
                let end = start + lines[start..].iter().position(|line| line == "}").unwrap();
                let changed = mutate(&lines[start..end], &mut random)?;
                Some((start, [&lines[..start], &changed, &lines[end..]].concat().join("\n") + "\n"))
            };
            let (start, changed) = (0..200).find_map(attempt).expect("the sample offers no place for this change");
            let name = lines[start].split_once('@').unwrap().1.split('(').next().unwrap();
            let name = format!("{:#}", rustc_demangle::demangle(name.trim_matches('"')));

            for found in [diff(original.as_bytes(), changed.as_bytes()), diff(&bitcode, &assemble(&changed))] {
                let places = found.roots().flat_map(|root| &root.location).filter(|it| it.kind == PlaceKind::Symbol);
                let symbols: BTreeSet<_> = places.map(|place| &place.name).collect();
                let is_right = causes(&found) == [expected] && symbols == [&name].into() && found.notes.is_empty();
                assert!(is_right, "seed {seed} with {options} in {name}:\n{}", listing(&found));
            }
            assert_eq!(meaning_of(&changed) == meaning, expected != Cause::Code, "seed {seed} with {options}");
        }
    }
}

fn meaning_of(text: &str) -> Digest {
    samebits_analysis::hashes(text.as_bytes(), Hashing::default(), &disassemble).sections[1].sha256
}

fn pick(lines: &[String], random: &mut TestRng, test: impl Fn(&str) -> bool) -> Option<usize> {
    let fitting: Vec<_> = (1..lines.len()).filter(|&at| test(&lines[at])).collect();
    (!fitting.is_empty()).then(|| fitting[random.random_range(0..fitting.len())])
}

fn shuffle_phi(lines: &[String], random: &mut TestRng) -> Option<Vec<String>> {
    let at = pick(lines, random, |line| line.contains(" = phi ") && line.contains(" ], [ "))?;
    let (head, rest) = lines[at].split_once("[ ")?;
    let (pairs, tail) = rest.rsplit_once(" ]")?;
    let mut pairs: Vec<_> = pairs.split(" ], [ ").collect();
    (1..pairs.len()).for_each(|index| pairs.swap(index, random.random_range(0..=index)));
    let mut changed = lines.to_vec();
    changed[at] = format!("{head}[ {} ]{tail}", pairs.join(" ], [ "));
    (changed != lines).then_some(changed)
}

fn is_label(line: &str) -> bool {
    !line.starts_with([' ', ';']) && line.contains(':')
}

fn move_block(lines: &[String], random: &mut TestRng) -> Option<Vec<String>> {
    let start = pick(lines, random, is_label).filter(|&start| start > 1)?;
    let end = start + 1 + lines[start + 1..].iter().position(|line| is_label(line))?;
    Some([&lines[..start], &lines[end..], &lines[start..end]].concat())
}

fn rename(lines: &[String], random: &mut TestRng) -> Option<Vec<String>> {
    const ENDS: [char; 4] = [' ', ',', '(', ')'];
    let at = pick(lines, random, |line| (line.starts_with("  %") || is_label(line)) && !line.contains('"'))?;
    let old = lines[at].trim_start_matches([' ', '%']).split([' ', ':']).next()?;
    let new: String = (0..random.random_range(4..12)).map(|_| random.random_range('a'..='z')).collect();
    let renamed = |word: &str| {
        let bare = word.trim_end_matches(ENDS);
        let is_it = bare.strip_prefix('%') == Some(old) || bare.strip_suffix(':') == Some(old);
        if is_it { word.replace(old, &new) } else { word.to_owned() }
    };
    // The table that holds the addresses of these blocks lies outside the function.
    let is_taken = is_label(&lines[at]) && lines.iter().any(|line| line.contains("indirectbr"));
    (!is_taken).then(|| lines.iter().map(|line| line.split_inclusive(ENDS).map(renamed).collect()).collect())
}

fn flip_flag(lines: &[String], random: &mut TestRng) -> Option<Vec<String>> {
    const FLIPS: [(&str, &str); 9] = [
        (" nsw ", " "),
        (" nuw ", " "),
        (" inbounds ", " "),
        ("= add i", "= add nsw i"),
        ("= load ", "= load volatile "),
        ("= icmp eq ", "= icmp ne "),
        ("= fadd ", "= fadd nnan "),
        (" tail call ", " call "),
        (", align 8", ", align 4"),
    ];
    let (old, new) = FLIPS[random.random_range(0..FLIPS.len())];
    let at = pick(lines, random, |line| line.starts_with("  ") && line.contains(old))?;
    let mut changed = lines.to_vec();
    changed[at] = lines[at].replacen(old, new, 1);
    Some(changed)
}
