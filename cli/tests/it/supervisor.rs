//! Real build tools behave under the supervisor as they do outside.

use serde_json::Value;

use crate::support::{check, check_folder, factors_with, folder, items, recipe, reported, samebits, shell, text};

fn with_files(build: &str, files: &[(&str, &str)]) -> Value {
    let recipe = recipe(build, "timeout = '5m'");
    check_folder(folder(&[&[("samebits.toml", &*recipe)], files].concat()).path()).report
}

/// The build worked, held and varied, with no need to fall back.
fn assert_supervised(report: &Value) {
    assert_eq!(report["verdict"], "reproducible", "{}\n{}", report["summary"], report["failure"]["log_tail"]);
    assert_eq!((items(&report["runs"]).count(), text(&report["factors"]["time"]["effect"])), (2, "no-effect"));
}

#[test]
fn make_ninja_and_cargo_rebuild_what_changed_and_nothing_else() {
    let files = [
        ("Makefile", "made: word\n\tcp word made; echo make >> log\n"),
        (
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nadd_custom_command(OUTPUT w DEPENDS word COMMAND echo ninja >> ../log COMMAND touch w)\nadd_custom_target(t ALL DEPENDS w)",
        ),
        ("Cargo.toml", "[package]\nname = 'p'\nversion = '1.0.0'\nedition = '2021'"),
        ("src/main.rs", "fn main() { print!(\"{}\", include_str!(\"../word\")) }"),
    ];
    let build = "all() { make 2> warnings; [ ! -s warnings ]; ninja -C b; cargo run -q --offline >> log; }
        echo one > word; cmake -B b -G Ninja; all; all; sleep 0.05; echo two > word; all
        [ \"$(echo $(cat log))\" = 'make ninja one one make ninja two' ]; touch out";
    assert_supervised(&with_files(build, &files));
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn go_java_node_and_python_run_and_their_timed_waits_end() {
    let files = [
        ("main.go", "package main\nimport \"time\"\nfunc main() { <-time.After(time.Millisecond) }"),
        (
            "Wait.java",
            "class Wait { public static void main(String[] a) throws Exception { java.util.concurrent.locks.LockSupport.parkUntil(System.currentTimeMillis() + 50); } }",
        ),
        (
            "wait.c",
            "#include <errno.h>\n#include <semaphore.h>\n#include <time.h>\nint main(void) { sem_t s; struct timespec t, a, b; sem_init(&s, 0, 0); clock_gettime(CLOCK_MONOTONIC, &a); clock_gettime(CLOCK_REALTIME, &t); t.tv_sec += 1; sem_timedwait(&s, &t); clock_gettime(CLOCK_MONOTONIC, &b); return errno != ETIMEDOUT || b.tv_sec == a.tv_sec; }",
        ),
    ];
    let build = "go run main.go; javac Wait.java; java Wait; node -e 'setTimeout(() => {}, 9)'; cc -o wait wait.c; ./wait
        python3 -c 'import threading; threading.Event().wait(0.05)'
        sh -c 'kill -STOP $$; touch out' & sleep 0.3; [ ! -e out ]; while [ ! -e out ]; do kill -CONT $! || true; sleep 0.1; done";
    assert_supervised(&with_files(build, &files));
}

/// As [`assert_supervised`], and `out` has the bytes that the same build gives with no sandbox.
fn assert_as_outside(build: &str, files: &[(&str, &str)]) {
    let report = with_files(build, files);
    assert_supervised(&report);
    let outside = shell(folder(files).path(), &format!("({build}) >&2; sha256sum < out"));
    assert_eq!(text(&report["runs"][0]["artifacts"][0]["sha256"]), &outside[..64]);
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn autotools_configure_and_remake_only_what_changed() {
    let files = [
        (
            "configure.ac",
            "AC_INIT([word], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_CHECK_FUNCS([getrandom absent])\n\
             AC_CONFIG_HEADERS([config.h])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
        ),
        ("Makefile.am", "bin_PROGRAMS = word\nword_SOURCES = word.c word.h\n"),
        ("word.c", "#include <stdio.h>\n#include \"word.h\"\nint main(void) { puts(WORD); }\n"),
    ];
    let build = r#"echo '#define WORD "one"' > word.h; autoreconf --install; ./configure --enable-silent-rules; make
        remake() { LC_ALL=C make -s V=0 >> out 2>&1; ./word >> out; }
        grep HAVE_ config.h > out; remake; sleep 0.05; echo '#define WORD "two"' > word.h; remake
        [ "$(echo $(grep -v HAVE_ out))" = 'one CC word.o CCLD word two' ]"#;
    assert_as_outside(build, &files);
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn pip_builds_a_wheel_with_an_extension_and_installs_it() {
    let files = [
        (
            "setup.py",
            "from setuptools import *\nsetup(name='word', version='1', py_modules=['word'], ext_modules=[Extension('fast', ['fast.c'])])",
        ),
        ("word.py", "import fast\nprint(fast.__doc__)"),
        (
            "fast.c",
            "#include <Python.h>\nstatic PyModuleDef it = { PyModuleDef_HEAD_INIT, \"fast\", \"one\" };\n\
             PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&it); }",
        ),
    ];
    let build = r#"pip() { /usr/bin/python3 -m pip --isolated --no-cache-dir "$@" --no-index --no-build-isolation; }
        pip wheel -w dist .; pip install --target site dist/*.whl; cd site
        { /usr/bin/python3 -m word; cut -d, -f1 word-1.dist-info/RECORD | LC_ALL=C sort; } > ../out"#;
    assert_as_outside(build, &files);
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn static_and_go_programs_are_reached() {
    let files = [
        ("now.c", "#include <stdio.h>\n#include <time.h>\nint main(void) { printf(\"%ld\\n\", time(0) / 86400); }"),
        ("main.go", "package main\nimport \"time\"\nfunc main() { println(time.Now().Unix() / 86400) }"),
    ];
    let report = with_files("mkdir out; cc -static -o now now.c; ./now > out/c; go run main.go 2> out/go", &files);
    assert_eq!(factors_with(&report, "matters"), ["time"]);
    assert_eq!(items(&report["differences"]).filter(|difference| difference["factors"][0] == "time").count(), 2);
}

#[test]
fn a_long_listing_survives_rewinds_and_removals_and_the_random_device_is_endless() {
    let build = "mkdir many; cd many; seq 5000 | xargs touch
        perl -e 'opendir D, \".\"; readdir D for 1 .. 3000; rewinddir D; @all = readdir D; exit(@all != 5002)'
        cd ..; rm -r many; [ $(head -c 5000000 /dev/urandom | wc -c) = 5000000 ]; touch out";
    assert_supervised(&with_files(build, &[]));
}

#[test]
fn archives_of_new_files_are_held_and_move_with_time_alone() {
    let report = with_files(
        "mkdir d; touch d/a; sleep 0.1; touch d/b; tar --format=pax --pax-option=exthdr.name=x --sort=name --owner=0 --group=0 --mode=600 -cf out d",
        &[],
    );
    assert_eq!(factors_with(&report, "matters"), ["time"], "{}", report["summary"]);
}

#[test]
fn a_files_change_time_and_any_two_names_of_a_listing_move_too() {
    let report =
        with_files("mkdir out d; touch d/a d/b d/c; stat -c %Z d/a > out/changed; ls -U d | grep -v c > out/pair", &[]);
    assert_eq!(factors_with(&report, "matters"), ["file-order", "time"]);
}

#[test]
fn a_build_that_fails_on_the_frozen_clock_gets_one_that_runs() {
    let checked = check(&recipe("a=$(date +%s%N); [ $a != $(date -u +%s%N) ]; touch out", ""));
    assert!(
        checked.status == 0 && checked.report["warnings"].to_string().contains("frozen clock"),
        "{}",
        checked.report["summary"]
    );
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_rare_fault_is_caught_with_its_rate_and_equal_runs_say_what_they_rule_out() {
    let rare = check(&recipe("echo $(($(od -An -N1 -tu1 /dev/urandom) % 4 == 0)) > out", "runs = 60")).report;
    assert_eq!(factors_with(&rare, "matters"), ["random"]);
    assert!(
        text(&rare["summary"]).contains("of 59 varied runs differed (95% interval: ")
            && items(&rare["rates"][0]["outcomes"]).count() == 2
    );

    let source = folder(&[("samebits.toml", &recipe("echo > out", ""))]);
    let steady = reported(samebits().args(["check", "--rate", "0.4"]).arg(source.path())).report;
    assert!(
        text(&steady["summary"])
            .contains("7 runs on 1 host gave the same bytes. That rules out a fault that shows in more than 40% of builds, with 95% confidence.")
    );
}

#[test]
fn a_budget_ends_the_diagnosis_with_what_is_known() {
    for budget in ["budget.runs = 0", "budget.time = '0s'"] {
        let checked = check(&recipe("uname -n > out", budget));
        assert_eq!(
            (checked.status, items(&checked.report["runs"]).count(), factors_with(&checked.report, "no-effect").len()),
            (1, 2, 0)
        );
        assert!(checked.report["warnings"].to_string().contains("[budget]"));
    }
}

/// Each file in `out` moves with the factor that it is named after, and with no other.
fn assert_each_moves_with_its_factor(report: &Value, factors: &[&str]) {
    assert_eq!(factors_with(report, "matters"), factors, "{}\n{}", report["summary"], report["failure"]["log_tail"]);
    for difference in items(&report["differences"]).filter(|difference| difference["role"] == "root") {
        let named_after = text(&difference["location"][0]["name"]).trim_start_matches("out/").split('.').next();
        assert_eq!(difference["factors"], serde_json::json!([named_after]), "{}", difference["location"]);
    }
    assert!(items(&report["runs"]).all(|run| run["plan"]["supervision"] == "full"));
}

#[test]
fn sanitizers_and_debuggers_work_as_outside() {
    let files = [
        (
            "leak.c",
            "#include <pthread.h>\n#include <stdlib.h>\n#include <unistd.h>\nvoid *idle(void *a) { pause(); return a; }\n\
          int main(int count, char **words) { pthread_t t; pthread_create(&t, 0, idle, 0); while (--count) words[0] = malloc(77); words[0] = 0; }",
        ),
        ("sum.c", "int sum(int a) { return a + 1; }\nint main(void) { return sum(41) != 42; }"),
    ];
    let build = r#"cc -fsanitize=address -o leak leak.c; cc -g -o sum sum.c; export LC_ALL=C; {
        ./leak; ./leak a b c d 2>&1 | grep -c 'detected memory leaks'
        strace -f -e trace=exit_group sh -c './sum; exit 0' 2>&1 | grep -c 'exit_group(0'
        gdb -nx -batch -ex 'break sum' -ex run -ex 'print a' -ex continue ./sum 2>&1 | grep -e '^\$1' -e warning | grep -v randomization
        } > out"#;
    assert_as_outside(build, &files);
}

#[test]
fn programs_under_a_debugger_are_still_held_and_varied() {
    let probes = "date -u +%s > out/time.clock; touch new; date -u -r new +%F > out/time.mtime; uname -r > out/kernel; ls -U d > out/file-order";
    let report = with_files(&format!("mkdir out d; touch d/a d/b; strace -f -o /dev/null sh -ec '{probes}'"), &[]);
    assert_each_moves_with_its_factor(&report, &["file-order", "kernel", "time"]);
    assert_eq!(items(&report["differences"]).count(), 4);
}

#[test]
fn programs_of_32_bits_and_the_old_listing_call_are_held_and_varied() {
    let probe = r#"#define _GNU_SOURCE
        #include <fcntl.h>
        #include <stdio.h>
        #include <sys/prctl.h>
        #include <sys/stat.h>
        #include <sys/syscall.h>
        #include <time.h>
        #include <unistd.h>
        struct entry { long inode, next; unsigned short length; char name[]; };
        int main(int count, char **words) {
            char all[999]; struct stat file; long n; struct entry *e;
            prctl(PR_SET_DUMPABLE, 0);
            if (*words[1] == 't') { stat("d/a", &file); printf("%ld\n", count > 2 ? file.st_mtime : time(0)); }
            if (*words[1] == 'r') { read(open("/dev/urandom", O_RDONLY), &n, sizeof n); printf("%ld\n", n); }
            if (*words[1] == 'l') for (n = syscall(SYS_getdents, open("d", O_RDONLY), all, 999), e = (void *)all; (char *)e < all + n; e = (void *)e + e->length) {
                puts(e->name);
                if (((char *)e)[e->length - 1] != (*e->name == '.' ? 4 : 8)) return 1;
            }
        }"#;
    let build = "mkdir out d; touch d/a d/b; cc -m32 -o 32 probe.c; cc -o 64 probe.c
        for p in 32 64; do ./$p t > out/time.$p; ./$p t m > out/time.m$p; ./$p r > out/random.$p; ./$p l > out/file-order.$p; done";
    let report = with_files(build, &[("probe.c", probe)]);
    assert_each_moves_with_its_factor(&report, &["file-order", "random", "time"]);
    let artifacts = items(&report["differences"]).map(|difference| text(&difference["location"][0]["name"]));
    assert_eq!(artifacts.collect::<std::collections::BTreeSet<_>>().len(), 8);
}

#[test]
fn reads_of_the_random_device_are_whole_and_held_however_it_was_opened() {
    let read = "import os, sys
for path, flags in ('/dev/urandom', os.O_NOCTTY | os.O_NONBLOCK), ('/dev/random', os.O_RDWR), ('../../dev/./urandom', 0):
    data = os.read(os.open(path, flags), 3000001); assert len(data) == 3000001; sys.stdout.buffer.write(data[-9:])";
    let build = "dd if=/dev/urandom of=out bs=4M count=2; [ $(wc -c < out) = 8388608 ]; python3 $PWD/read.py >> out
        head -c 9 /dev/stdin < /dev/urandom >> out";
    let source =
        folder(&[("samebits.toml", &recipe(build, "vary.skip = ['random', 'build-path']")), ("read.py", read)]);
    assert_supervised(&check_folder(source.path()).report);
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_program_that_waits_for_the_wall_clock_finishes_and_the_rest_stays_frozen() {
    let files = [
        (
            "Wait.java",
            "import java.util.*; class Wait { public static void main(String[] a) { long start = System.currentTimeMillis();
                new Timer().schedule(new TimerTask() { public void run() { System.exit(System.currentTimeMillis() - start < 500 ? 1 : 0); } }, 500); } }",
        ),
        ("main.go", "package main\nimport \"time\"\nfunc main() { for s := time.Now().Unix(); time.Now().Unix() == s; { time.Sleep(time.Second / 4) } }"),
    ];
    let timers = "#include <sys/timerfd.h>\n#include <time.h>\n#include <unistd.h>
        int main(void) { struct itimerspec t = {0}; long count; int timer = timerfd_create(CLOCK_REALTIME, 0);
            clock_gettime(CLOCK_REALTIME, &t.it_value); t.it_value.tv_sec++; timerfd_settime(timer, TFD_TIMER_ABSTIME, &t, 0);
            return clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &t.it_value, 0) || read(timer, &count, 8) != 8; }";
    let build = "java Wait.java & go run main.go
        python3 -c 'import os, time\nend = time.time() + 0.5\nwhile time.time() < end: os.path.exists(\"x\"); time.sleep(0.1)'
        perl -e '$end = time + 1; 1 while time < $end'
        node -e 'const end = Date.now() + 300; (function poll() { if (Date.now() < end) setTimeout(poll, 50) })()'
        end=$(($(date +%s) + 1)); while [ $(date +%s) -lt $end ]; do sleep 0.1; done
        end=$(($(date -u +%s) + 1)); while [ $(date -u +%s) -lt $end ]; do :; done
        end=$(($(date '+%s ') + 1)); while [ $(date '+%s ') -lt $end ]; do perl -e 'select undef, undef, undef, 0.2'; done
        perl -e 'sub stamp { open F, q(>f); close F; (stat q(f))[9] } $old = stamp; select undef, undef, undef, 0.1 while stamp == $old'
        cc -o timers timers.c; ./timers; strace -o /dev/null ./timers
        wait $!; date -u +%s%N > out";
    let recipe = recipe(build, "timeout = '3m'\nvary.skip = ['time']");
    let report =
        check_folder(folder(&[&[("samebits.toml", &*recipe), ("timers.c", timers)], &files[..]].concat()).path())
            .report;
    assert_eq!(
        (text(&report["verdict"]), items(&report["runs"]).count()),
        ("reproducible", 2),
        "{}",
        report["summary"]
    );
}

#[test]
fn a_stamp_by_a_program_that_waited_is_blamed_on_time() {
    let stamp = "python3 -c 'import datetime as d, time; time.time(); time.sleep(0.02); print(d.datetime.now(d.timezone.utc))' > out";
    assert_eq!(factors_with(&with_files(stamp, &[]), "matters"), ["time"]);
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_pyc_is_stale_once_its_module_is_edited() {
    let build = "show() { python3 -E -c 'import m; print(m.x)' >> out; }
        echo x=1 > m.py; show; sleep 1.1; echo x=2 > m.py; show; sleep 1.1; sed -i s/2/3/ m.py; show; ls __pycache__/*";
    assert_as_outside(build, &[]);
}
