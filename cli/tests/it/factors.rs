//! Each factor is really held, really varied, and blamed only for what it moves.

use std::collections::BTreeMap;

use crate::support::{check, check_folder, factors_with, folder, items, recipe, text};

/// How a build can see each factor, by more than one way where there are several.
const PROBES: [(&str, &str); 22] = [
    ("aslr", "env -i grep -c 555555554000 /proc/self/maps"),
    ("build-path", "pwd"),
    ("cpu-model", "cc -march=native -dM -E - < /dev/null | grep -c SSSE3"),
    ("cpus", "nproc"),
    ("environment", "echo $COLUMNS; command -v sed"),
    ("file-mtime", "date -u -r heap.c +%Y"),
    ("file-order", "ls -U /usr/share/zoneinfo/Etc | head -n 1"),
    ("git-clone", "git init -q /tmp/r; git -C /tmp/r rev-parse --short $(git -C /tmp/r hash-object -w /dev/null)"),
    ("heap", "cc -o /tmp/heap heap.c && /tmp/heap"),
    ("home", "echo $HOME; getent passwd $(id -u) | cut -d: -f6"),
    ("hostname", "uname -n; cat /etc/hostname"),
    ("inode", "stat -c '%d %i' heap.c; echo > made; ls -i made"),
    ("kernel", "uname -rv; cat /proc/sys/kernel/osrelease"),
    ("locale", "date -u -d @0 +%A; printf 't\\nz\\n' | sort"),
    ("pid", "echo $$"),
    ("random", "od -An -N8 /dev/urandom; perl -e 'syscall 318, $_ = q(x) x 8, 8, 0; print unpack q(H*)'"),
    ("shell", "echo -e word"),
    ("time", "date -u +%F; touch new; date -u -r new +%F"),
    ("timezone", "date -d @0 +%H; env -u TZ date -d @0 +%H"),
    ("tmpdir", "dirname $(mktemp)"),
    ("umask", "umask; stat -c %a heap.c"),
    ("user", "id -u; id -gn; stat -c %U heap.c"),
];

const HEAP_PROBE: &str =
    "#include <stdio.h>\n#include <stdlib.h>\nint main(void) { printf(\"%d\", ((volatile char *)malloc(999))[500]); }";

#[test]
#[ignore = "slow: scripts/test --all"]
fn every_probe_moves_with_its_own_factor_and_no_other() {
    // Each check has a budget of runs, so the probes go in a few groups.
    for group in PROBES.chunks(3) {
        let build: String = group.iter().map(|(factor, probe)| format!("({probe}) > out/{factor} || true\n")).collect();
        let source = folder(&[
            ("samebits.toml", &crate::support::recipe(&format!("mkdir out\n{build}"), "")),
            ("heap.c", HEAP_PROBE),
        ]);
        let report = check_folder(source.path()).report;

        let mut blamed: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for difference in items(&report["differences"]) {
            let factors = blamed.entry(text(&difference["location"][0]["name"]).to_owned()).or_default();
            factors.extend(items(&difference["factors"]).map(text));
            factors.dedup();
        }
        let expected = group.iter().map(|(factor, _)| (format!("out/{factor}"), vec![*factor])).collect();
        assert_eq!(blamed, expected, "{}", report["summary"]);
        assert_eq!(factors_with(&report, "matters"), group.iter().map(|(factor, _)| *factor).collect::<Vec<_>>());
    }
}

#[test]
fn all_the_ways_to_count_processors_agree() {
    let build =
        "n=$(nproc); [ $n = $(getconf _NPROCESSORS_ONLN) ]; [ $n = $(grep -c ^processor /proc/cpuinfo) ]
        [ $n = $(grep -c '^cpu[0-9]' /proc/stat) ]; [ $n = $(ls -d /sys/devices/system/cpu/cpu[0-9]* | wc -l) ]; touch out";
    let checked = crate::support::check(&crate::support::recipe(build, ""));
    assert_eq!(checked.report["factors"]["cpus"]["effect"], "no-effect", "{}", checked.report["summary"]);
}

#[test]
fn a_year_in_code_is_a_timestamp() {
    let source = r#"source.files."a.c" = "int year(void) { const int now = YEAR; return now; }""#;
    let report = check(&recipe("cc -O2 -g -ffile-prefix-map=$PWD=. -DYEAR=$(date +%Y) -c a.c -o out", source)).report;
    let roots = items(&report["differences"]).filter(|difference| difference["role"] == "root");
    let found: Vec<_> = roots.map(|root| (text(&root["cause"]), text(&root["factors"][0]))).collect();
    assert_eq!(found, [("timestamp", "time")]);
}

#[test]
fn the_systems_locales_take_two_mounts_however_many_there_are() {
    let build = "[ $(grep -c ' /usr/lib/locale' /proc/self/mountinfo) = 2 ]; LC_ALL=C.utf8 locale charmap > out; LC_ALL=de_DE.UTF-8 date -ud @0 +%A >> out";
    crate::support::assert_out(&check(&recipe(build, "")).report, "UTF-8\nDonnerstag\n");
}

#[test]
fn a_script_that_names_its_shell_keeps_it() {
    let report = check(&recipe("dash -c 'echo -e a' > out; bash -c 'echo -e b' >> out", "")).report;
    assert_eq!(report["factors"]["shell"]["effect"], "no-effect");
    crate::support::assert_out(&report, "-e a\nb\n");
}

#[test]
fn the_zone_moves_the_date_of_source_date_epoch_at_either_end_of_the_day() {
    for epoch in [1_717_218_000, 1_717_272_000] {
        let extra = format!("env.SOURCE_DATE_EPOCH = '{epoch}'");
        let report = check(&recipe("date -d @$SOURCE_DATE_EPOCH +%F > out", &extra)).report;
        assert_eq!(factors_with(&report, "matters"), ["timezone"]);
    }
}

#[test]
fn a_build_that_sees_fewer_processors_still_runs_on_all() {
    let report = check(&recipe("grep Cpus_allowed_list /proc/self/status > out", "")).report;
    assert_eq!(report["factors"]["cpus"]["effect"], "no-effect", "{}", report["summary"]);
}

#[test]
fn inode_numbers_tell_files_apart_and_agree_between_names_listings_and_programs() {
    let build = "echo > a; echo > b; ln a link; before=$(stat -c %i a); mv a c
        [ $before = $(stat -c %i c) ]; [ link -ef c ]; [ ! b -ef c ]; [ $(find . -inum $before | wc -l) = 2 ]
        python3 -c 'import os; assert all(e.inode() == os.lstat(e).st_ino for e in os.scandir())'; echo same > out";
    crate::support::assert_out(&check(&recipe(build, "")).report, "same\n");
}

#[test]
fn temporary_names_and_the_kernels_ids_follow_the_seed() {
    let build = "mkdir out; basename $(mktemp) > out/name; cat /proc/sys/kernel/random/uuid > out/uuid
        cat /proc/sys/kernel/random/boot_id > out/boot; [ $(cat out/uuid) != $(cat /proc/sys/kernel/random/uuid) ]";
    let report = check(&recipe(build, "")).report;
    // mktemp mixes an address in.
    assert_eq!(factors_with(&report, "matters"), ["aslr", "random"], "{}", report["summary"]);
    let is_random = |found: &&serde_json::Value| items(&found["factors"]).any(|factor| factor == "random");
    assert_eq!(items(&report["differences"]).filter(is_random).count(), 3);
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_duration_on_the_monotonic_clock_is_a_matter_of_time() {
    let script = "import time; start = time.perf_counter(); sum(range(100000)); print(time.perf_counter() - start)";
    let report = check(&recipe(&format!("python3 -c '{script}' > out"), "")).report;
    assert_eq!(factors_with(&report, "matters"), ["time"], "{}", report["summary"]);
}

#[test]
fn waits_on_the_monotonic_clock_last_as_long_as_they_should() {
    let script = "import threading, time
def lasts(wait):
    start, real = time.monotonic(), float(open('/proc/uptime').read().split()[0])
    wait(start + 0.2)
    assert time.monotonic() - start >= 0.19 and float(open('/proc/uptime').read().split()[0]) - real >= 0.18
def spin(end):
    while time.monotonic() < end: pass
lasts(spin); lasts(lambda end: time.sleep(0.2)); lasts(lambda end: threading.Event().wait(0.2))";
    let source = folder(&[("samebits.toml", &recipe("python3 wait.py; echo done > out", "")), ("wait.py", script)]);
    crate::support::assert_out(&check_folder(source.path()).report, "done\n");
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn the_order_of_a_go_map_follows_the_seed() {
    let program = "package main\nfunc main() { m := map[int]bool{}; for i := 0; i < 20; i++ { m[i] = true }; for i := range m { println(i) } }";
    let source = folder(&[("samebits.toml", &recipe("go run main.go 2> out", "")), ("main.go", program)]);
    let report = check_folder(source.path()).report;
    assert_eq!(factors_with(&report, "matters"), ["random"], "{}", report["summary"]);
}
