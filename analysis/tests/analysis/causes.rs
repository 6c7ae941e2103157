//! Each cause in text and in bytes, beside look-alikes that must stay `content`.

use samebits_model::difference::Cause::{self, *};
use samebits_model::factor::Factor;

use crate::support::*;

#[rustfmt::skip]
const LINES: &[(&str, &str, &[Cause])] = &[
    ("tally (Dec 25 2026 13:01:12)", "tally (Jan  3 2028 02:40:00)", &[Timestamp]),
    ("beacon 3.2 (2026-12-25)", "beacon 3.2 (2028-01-30)", &[Timestamp]),
    (".TH X 1 \"2023-05-10 23:30\"", ".TH X 1 \"2023-05-11 13:30\"", &[Timestamp]),
    ("# Fri Dec 25 13:01:12 UTC 2026", "# Mon Jan  3 02:40:00 +14 2028", &[Timestamp]),
    ("Date: Fri, 25 Dec 2026 13:01:12 +0000", "Date: Mon, 03 Jan 2028 02:40:00 -1200", &[Timestamp]),
    ("\"built\": 1700000000123,", "\"built\": 1700086400456,", &[Timestamp]),
    ("version 1.0-20261225", "version 1.0-20280103", &[Timestamp]),
    ("Copyright (c) 2026 Us", "Copyright (c) 2028 Us", &[Timestamp]),
    ("December 2026", "January 2028", &[Timestamp]),
    ("buffer = 2048", "buffer = 2000", &[Content]),
    ("limit 10 items 2020", "limit 12 boxes 2020", &[Content]),
    ("Released Wednesday, 08 March 2023", "Released mercredi, 08 mars 2023", &[LocaleText]),
    ("Released Wednesday, 08 March 2023", "Released Mittwoch, 08 März 2023", &[LocaleText]),
    ("Wed Mar  8 12:00:00 UTC 2023", "Mi 8. Mär 12:00:00 UTC 2023", &[LocaleText]),
    ("ratio 1.50", "ratio 1,50", &[LocaleText]),
    ("cc -I/srv/one/include -O2", "cc -I/srv/another/place/include -O2", &[Path]),
    ("| `/home/ann/.local/share/x` |", "| `/var/lib/bob/.local/share/x` |", &[Path]),
    ("at C:\\ci\\one\\x.c", "at D:\\agent\\x.c", &[Path]),
    ("see https://example.org/one/x", "see https://example.org/two/x", &[Content]),
    ("#line 3 \"obj-a/gen.c\"", "#line 3 \"build/gen.c\"", &[Path]),
    ("get https://example.org/one/x.tgz", "get https://example.org/two/x.tgz", &[Content]),
    ("<b>x</b>", "<i>x</i>", &[Content]),
    ("PATH=\"/usr/bin:/bin\"", "PATH=\"/usr/bin:/bin:/opt/x/bin\"", &[Environment]),
    ("unit-aB3xQz.cpp", "unit-Zk9pLm.cpp", &[TempName]),
    ("/tmp/ccX8fa2K.o", "/tmp/ccq0PzLw.o", &[TempName]),
    ("tmpxft_00001a2b_00000000-6_k.cudafe1.cpp", "tmpxft_00003c4d_00000000-6_k.cudafe1.cpp", &[TempName]),
    ("_ZN37_GLOBAL__N__5f1c09ab_4_k_cu_1a2b3c4d6kernelEv", "_ZN37_GLOBAL__N__c07d3e12_4_k_cu_1a2b3c4d6kernelEv", &[Path]),
    ("icpx-ac817669e9/k-header-dfe258.h", "icpx-f23ea2b783/k-header-cab803.h", &[TempName]),
    ("/tmp/icpx-ac817669e9/k-header-dfe258.h", "/tmp/icpx-f23ea2b783/k-header-25f61e.h", &[TempName]),
    ("/tmp/one/k-header-dfe258.h", "/tmp/two/k-header-25f61e.h", &[Path]),
    ("unit-facade.cpp", "unit-decade.cpp", &[Content]),
    ("unit-reader.cpp", "unit-writer.cpp", &[Content]),
    ("bb0x55d0c1a2b2c0:", "bb0x5612ffe01ec0:", &[Address]),
    ("<function f at 0x7f3a2c1d5e50>", "<function f at 0x7f9b11aa0e50>", &[Address]),
    ("mask = 0xff00ff00", "mask = 0x00ff00fe", &[Content]),
    ("jmp .L12", "jmp .L47", &[Naming]),
    ("deps: ssl, zlib, curl", "deps: curl, ssl, zlib", &[Ordering]),
    ("OBJECTS = main.o util.o", "OBJECTS = util.o main.o", &[Ordering]),
    ("cc -lssl -lcurl", "cc -lcurl -lssl", &[Ordering]),
    ("{\"low\": 1, \"top\": 2}", "{\"top\": 2, \"low\": 1}", &[Ordering]),
    ("low = 0, top = 0", "top = 0, low = 0", &[Ordering]),
    ("<low at=\"1\"/><top at=\"2\"/>", "<top at=\"2\"/><low at=\"1\"/>", &[Ordering]),
    ("mode = READ | WRITE", "mode = WRITE | READ", &[Ordering]),
    ("a - b", "b - a", &[Content]),
    ("return (top-low);", "return (low-top);", &[Content]),
    ("if (size(a) < size(b))", "if (size(b) < size(a))", &[Content]),
    ("x = a - b + c", "x = c - b + a", &[Content]),
    ("{\"low\": off, \"top\": on}", "{\"low\": on, \"top\": off}", &[Content]),
    ("built on alder", "built on birch-22", &[Hostname]),
    ("Built-By: ann", "Built-By: robert", &[Username]),
    ("x 1.0 (ann@alder)", "x 1.0 (bob@birch)", &[Hostname, Username]),
    ("mail ann@example.org", "mail bob@example.org", &[Content]),
    ("x/0.3 (Linux 6.1.0-18-amd64)", "x/0.3 (Linux 2.6.78)", &[SystemInfo]),
    ("Built with gcc (Debian 12.2.0-14) 12.2.0", "Built with Debian clang version 14.0.6", &[ToolchainVersion]),
    ("rustc 1.94.0 (4a4ef493e 2026-03-02)", "rustc 1.95.0 (59807616e 2026-04-14)", &[ToolchainVersion]),
    ("knot 1.2.0", "knot 1.3.0", &[Content]),
    ("urn:uuid:1b4e28ba-2fa1-41d2-883f-0016d3cca427", "urn:uuid:f47ac10b-58cc-4372-a567-0e02b2c3d479", &[RandomBytes]),
    ("salt = 9f86d081884c7d659a2feaa0c55ad015", "salt = 60303ae22b998861bce3b28f33eec1be", &[RandomBytes]),
    ("commit 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b", "commit 60303ae22b998861bce3b28f33eec1be758a213c", &[Content]),
    ("built on alder at 10:00:01, level 3", "built on birch at 11:30:09, level 4", &[Timestamp, Hostname, Content]),
];

#[test]
fn lines_get_their_causes_without_clues() {
    let wrong: Vec<_> = LINES
        .iter()
        .map(|(a, b, expected)| {
            (a, expected, causes(&diff(format!("x\n{a}\ny\n").as_bytes(), format!("x\n{b}\ny\n").as_bytes())))
        })
        .filter(|(_, expected, found)| **expected != &found[..])
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn planned_values_name_the_cause_and_the_factor() {
    let clues = [
        clue(Factor::Hostname, "alder", "birch-22"),
        clue(Factor::User, "ann", "robert"),
        clue(Factor::Home, "/home/ann", "/home/robert"),
        clue(Factor::Environment, "", "extra-value"),
        clue(Factor::Pid, "7", "4001"),
        clue(Factor::Time, "1700000000", "1800000000"),
    ];
    for (a, b, cause, factor) in [
        ("from alder.", "from birch-22.", Hostname, Factor::Hostname),
        ("for ann", "for robert", Username, Factor::User),
        ("cache=/home/ann/.cache", "cache=/home/robert/.cache", Path, Factor::Home),
        ("one\ntwo\n", "one\n/home/robert/x.c\ntwo\n", Path, Factor::Home),
        ("list: /home/ann/x.c", "list: ", Path, Factor::Home),
        ("FLAVOUR=", "FLAVOUR=extra-value", Environment, Factor::Environment),
        ("logo.9.txt", "logo.4003.txt", TempName, Factor::Pid),
        ("stamp 1700000003", "stamp 1800000002", Timestamp, Factor::Time),
        ("on 2023-11-14", "on 2027-01-15", Timestamp, Factor::Time),
    ] {
        let comparison = compare(&[file("f", a.as_bytes())], &[file("f", b.as_bytes())], &clues);
        assert_eq!(expect(&comparison, &[cause], "f").shows, [factor], "{a}");
    }
}

#[test]
fn a_held_hostname_overrules_the_guess() {
    let clues = [clue(Factor::Hostname, "alder", "alder")];
    expect(&compare(&[file("f", b"built on sand")], &[file("f", b"built on rock")], &clues), &[Content], "f");
}

#[test]
fn moved_lines_do_not_hide_a_changed_one() {
    let comparison = diff(b"one\ntwo\nthree\nlimit 1\n", b"three\none\ntwo\nlimit 2\n");
    assert_eq!(causes(&comparison), [Ordering, Content]);
    let changed = comparison.roots().find(|root| root.cause == Content).unwrap();
    assert_eq!((values(changed), changed.line), (("limit 1", "limit 2"), Some(4)));
}

#[test]
fn a_reordered_json_list_is_only_reordered() {
    expect(&diff(b"[\n \"a\",\n \"b\",\n \"c\"\n]\n", b"[\n \"c\",\n \"a\",\n \"b\"\n]\n"), &[Ordering], "out");
}

fn noise(length: usize, seed: u64) -> Vec<u8> {
    let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(next(&seed), next).skip(1).map(|state| (state >> 56) as u8).take(length).collect()
}

#[test]
fn one_insertion_in_bytes_is_one_difference() {
    let a = noise(300_000, 1);
    let b = [&a[..1000], b"\0\x01\x02", &a[1000..200_000], &a[200_003..]].concat();
    let comparison = diff(&a, &b);
    let root = expect(&comparison, &[Content], "out");
    assert_eq!((root.count, root.b.offset, root.b.length), (2, 1000, 3));
}

#[test]
fn numbers_in_bytes_are_decoded() {
    let framed = |value: &[u8]| [b"HEAD\0\0\0\x01", value, &[0; 8]].concat();
    let [a, b] = [1_700_000_000_u64, 1_700_000_060].map(|time| framed(&time.to_le_bytes()));
    expect(&diff(&a, &b), &[Content], "out");
    let times = compare(&[file("out", &a)], &[file("out", &b)], &[clue(Factor::Time, "1700000000", "1700000060")]);
    assert_eq!(values(expect(&times, &[Timestamp], "out")), ("2023-11-14 22:13:20 UTC", "2023-11-14 22:14:20 UTC"));
    expect(
        &diff(&framed(&0x55d0_c1a2_b2c0_u64.to_le_bytes()), &framed(&0x5612_ffe0_1ec0_u64.to_le_bytes())),
        &[Address],
        "out",
    );
    expect(&diff(&framed(&noise(16, 1)), &framed(&noise(16, 2))), &[RandomBytes], "out");
    expect(&diff(&framed(&[0; 7]), &framed(&[0xa5; 7])), &[Content], "out");
}

#[test]
fn a_table_of_like_paths_differs_in_nothing_but_its_paths() {
    let names = ["sqlite3", "backup", "callback", "error", "convert"];
    for turn in 0..names.len() {
        let table = |folder| {
            let paths = names.iter().cycle().skip(turn).take(4).map(|name| format!("{folder}/{name}.go\0"));
            format!("\x01\x02\x03\0{}\x04\x05\x06", String::from_iter(paths)).into_bytes()
        };
        assert_eq!(causes(&diff(&table("/build/quartz"), &table("/builds/job-4127/checkout/obsidian-tree"))), [Path]);
    }
}

#[test]
fn any_mixture_of_text_and_bytes_is_explained() {
    assert!(diff(b"aXbbbbYccccZdddd", b"a\x01bbbb\x02ccccWdddd").roots().next().is_some());
    let letter = |byte: u8| b"abcdefgh/.0123\0\x01"[usize::from(byte % 16)];
    for seed in 0..3000 {
        let a: Vec<_> = noise(20 + seed as usize % 60, seed).into_iter().map(letter).collect();
        let mut b = a.clone();
        for edit in noise(3 * (1 + seed as usize % 5), !seed).chunks(3) {
            let at = usize::from(edit[0]) % b.len();
            b.splice(at..at + usize::from(edit[1] % 3 > 0), (edit[1] % 3 < 2).then(|| letter(edit[2])));
        }
        assert_eq!(diff(&a, &b).roots().next().is_some(), a != b, "seed {seed}");
    }
}
