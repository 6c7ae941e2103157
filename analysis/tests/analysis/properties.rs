//! What must hold for any bytes, tried on seeded damage to a sample of each format.

use std::collections::HashSet;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use samebits_model::difference::{Comparison, Difference, Value};

use samebits_model::section::breadcrumb;

use crate::support::*;

const SOURCES: &str = r#"echo 'char s[] = "built on alder"; int g(int n) { return s[n]; } int main(int n, char **v) { return g(n) * 3; }' >p.c
    seq 40 >one; echo two >two; touch -d @1600000000 one two; FLAGS="-O1 -g -ffile-prefix-map=$PWD=.""#;

static SAMPLES: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let scripts = [
        "gcc $FLAGS -Wl,-z,noseparate-code,-z,norelro p.c -o out",
        "gcc $FLAGS -gz -c p.c; ar rcsD out p.o one",
        "clang $FLAGS -target aarch64-linux-gnu -c p.c -o out",
        "clang $FLAGS -target mips-linux-gnu -c p.c -o out",
        "clang $FLAGS -target arm64-apple-macos11 -c p.c -o out",
        "clang $FLAGS -target wasm32 -c p.c -o out",
        "x86_64-w64-mingw32-gcc $FLAGS -c p.c -o out",
        "x86_64-w64-mingw32-gcc -O1 -nostdlib -e g -Wl,--no-insert-timestamp,--build-id,--defsym=__main=g p.c -o p.exe; mv p.exe out",
        "tar --format=pax --pax-option=delete=atime,delete=ctime,comment:=x -b1 -cf out one two",
        "tar -cf - one two | gzip >out",
        "xz <one >out",
        "zstd <one >out",
        "bzip2 <one >out",
        "zip -qX p.zip one two; mv p.zip out",
        "ls one two | cpio -o -H newc --reproducible >out",
        "echo 'class A { int f(int x) { return x + 1; } }' >A.java; javac A.java; mv A.class out",
        "echo 'def f(a): return a + 1.5' >m.py; touch -r one m.py; python3 -c 'import py_compile; py_compile.compile(\"m.py\", \"out\")'",
        "cp p.c out",
    ];
    scripts.iter().map(|script| build(&format!("{SOURCES}\n{script}"), "")).collect()
});

fn covers(root: &Difference, offset: u64) -> bool {
    let holds = |value: &Value| value.file_offset.is_some_and(|start| (start..start + value.length).contains(&offset));
    // Debug information is named by its entries, and not by its bytes.
    breadcrumb(&root.location).contains("debug_") && root.a.file_offset.is_none()
        || holds(&root.a)
        || holds(&root.b)
        || root.more.iter().any(|example| holds(&example.a) || holds(&example.b))
}

/// What a report says, whichever side is called A.
fn gist(comparison: &Comparison, is_swapped: bool) -> Vec<String> {
    let line = |root: &Difference| {
        let (a, b) = if is_swapped { (&root.b, &root.a) } else { (&root.a, &root.b) };
        format!("{} {} {:?} {:?}", root.cause, root.count, (a.file_offset, a.length), (b.file_offset, b.length))
    };
    let mut lines: Vec<_> = comparison.roots().map(line).collect();
    lines.sort();
    lines
}

#[test]
fn equal_inputs_give_nothing_and_outlines_have_unique_locations() {
    for sample in SAMPLES.iter() {
        assert_eq!(diff(sample, sample), Comparison::default());
        let sections = outline(sample);
        assert_eq!(sections.iter().map(|section| &section.location).collect::<HashSet<_>>().len(), sections.len());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_changed_byte_is_covered_by_a_root_in_both_directions(at: Index, flip in 1..=255_u8) {
        for (number, sample) in SAMPLES.iter().enumerate() {
            let (mut changed, at) = (sample.clone(), at.index(sample.len()));
            changed[at] ^= flip;
            let (forward, backward) = (diff(sample, &changed), diff(&changed, sample));
            prop_assert!(forward.roots().any(|root| covers(root, at as u64)), "sample {number}, byte {at}:\n{}", listing(&forward));
            prop_assert_eq!(gist(&forward, false), gist(&backward, true), "sample {}:\n{}\n\n{}", number, listing(&forward), listing(&backward));
            prop_assert_ne!(outline(sample), outline(&changed));
        }
    }

    #[test]
    fn any_damage_gives_a_root_that_every_derived_difference_follows(
        flips in prop::collection::vec((any::<Index>(), any::<u8>()), 0..8),
        cut in prop::option::of(any::<Index>()),
    ) {
        for sample in SAMPLES.iter() {
            let mut changed = sample.clone();
            flips.iter().for_each(|(at, byte)| changed[at.index(sample.len())] = *byte);
            if let Some(at) = cut { changed.remove(at.index(sample.len())); }
            let comparison = diff(sample, &changed);
            prop_assert_eq!(comparison.roots().next().is_some(), *sample != changed);
            for derived in comparison.differences.iter().filter(|found| !found.is_root()) {
                prop_assert!(comparison.roots().any(|root| Some(&root.id) == derived.follows.as_ref()));
            }
        }
    }
}
