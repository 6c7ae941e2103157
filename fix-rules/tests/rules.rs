//! The first change that the rules propose for each kind of command.

use std::collections::{BTreeMap, BTreeSet};

use samebits_fix_rules::{Project, candidate_patch, changes};
use samebits_model::difference::Cause;
use samebits_model::factor::Factor::{self, *};
use samebits_model::line::{CodeFile, CodeRole};
use samebits_model::recipe::{Recipe, Syntax};
use samebits_model::step::{Caller, Invocation, Language, Line, Step};

/// The lines that the `rank`th change adds to a script that has only `command`, which runs `program`.
fn added(file: &str, command: &str, program: &str, factor: Factor, cause: Cause, rank: usize) -> String {
    let argv: Vec<_> = command.split(' ').map(String::from).collect();
    let line = Line { number: 1, text: command.into(), offset: 0, length: command.len() };
    let language = if file == "Makefile" { Language::Make } else { Language::Shell };
    let caller = Caller { file: Some(file.into()), language, command: argv[0].clone(), line: Some(line) };
    let invocation = Invocation { program: program.into(), argv, ran_by: Some(caller), ..Invocation::default() };
    let recipe = Recipe::parse(b"name = 'a'\nbuild = 'b'\nartifacts = ['c']", Syntax::Toml).unwrap();
    let scripts = BTreeMap::from([(file.into(), format!("{command}\n"))]);
    let project = Project { recipe: &recipe, scripts: &scripts, races: &[] };

    let changes = changes(
        &project,
        &Step { invocation, factors: vec![factor], ..Step::default() },
        factor,
        &BTreeSet::from([cause]),
    );
    let Some(change) = changes.get(rank) else { return String::new() };
    let patch = candidate_patch(&project, &[change]).patch.unwrap_or_default();
    patch
        .lines()
        .filter(|line| !line.starts_with("+++"))
        .filter_map(|line| line.strip_prefix('+'))
        .collect::<Vec<_>>()
        .join("\n")
}

#[test]
fn each_rule_edits_the_command_that_it_knows() {
    #[rustfmt::skip]
    let cases: [(&str, &str, Factor, &str); 35] = [
        ("git describe", "git", GitClone, "git -c core.abbrev=12 describe"),
        ("tar cf a.tar d", "tar", FileOrder, "tar cf a.tar d --sort=name"),
        ("tar cf a.tar d", "tar", Time, "tar cf a.tar d ${SOURCE_DATE_EPOCH:+--mtime=@$SOURCE_DATE_EPOCH}"),
        ("gzip a", "gzip", FileMtime, "gzip -n a"),
        ("ar cru a.a a.o", "ar", User, "ar crD a.a a.o"),
        ("zip -r a.zip /d", "zip", Time, "zip -X -r a.zip /d"),
        ("jar cfm a.jar m d", "jar", Time, "jar ${SOURCE_DATE_EPOCH:+--date=$(date -u -d @$SOURCE_DATE_EPOCH +%FT%TZ)} -c -f a.jar -m m d"),
        ("zip -r a.zip d", "zip", FileOrder, "find d | LC_ALL=C sort | TZ=UTC zip -X a.zip -@"),
        ("zip a.zip f", "zip", Time, "find f -prune -exec touch -ha ${SOURCE_DATE_EPOCH:+-md @$SOURCE_DATE_EPOCH} {} + -print | LC_ALL=C sort | TZ=UTC zip -X a.zip -@"),
        ("rpmbuild -bb a", "rpmbuild", Hostname, "rpmbuild --define '_buildhost unknown' -bb a"),
        ("dpkg-deb -b d", "dpkg-deb", User, "dpkg-deb --root-owner-group -b d"),
        ("xz -T0 a", "xz", Cpus, "xz -T0 a -T1"),
        ("cc -g a.c", "cc1", BuildPath, r#"cc "-ffile-prefix-map=$PWD=." -g a.c"#),
        ("rustc a.rs", "rustc", BuildPath, r#"rustc "--remap-path-prefix=$PWD=." a.rs"#),
        ("echo `pwd`/lib > a", "sh", BuildPath, "echo ./lib > a"),
        ("go build .", "compile", Home, "go build -trimpath ."),
        ("find d -print0", "find", FileOrder, "find d -print0 | LC_ALL=C sort -z"),
        ("mktemp -u a.XXXX", "mktemp", Random, r#"echo "a.$(echo 0 "$*" | cksum | cut -d ' ' -f 1)""#),
        ("python3 gen.py", "python3.12", Random, "PYTHONHASHSEED=0 python3 gen.py"),
        ("gcc -flto -c a.c -o a.o", "cc1", Random, "gcc -frandom-seed=a.o -flto -c a.c -o a.o"),
        ("uname -a", "uname", Kernel, "uname -sm"),
        ("id -u", "id", User, "echo 0"),
        ("nproc", "nproc", Cpus, "echo 1"),
        ("cp a b", "cp", Umask, "umask 022"),
        ("date +%Y", "date", Time, "date ${SOURCE_DATE_EPOCH:+-u -d @$SOURCE_DATE_EPOCH} +%Y"),
        ("date -r a", "date", Timezone, "date -u -r a"),
        ("mvn package", "java", Time, "mvn ${SOURCE_DATE_EPOCH:+-Dproject.build.outputTimestamp=$SOURCE_DATE_EPOCH} package"),
        ("pod2man a", "perl", Time, ""),
        ("cpio -o", "cpio", Inode, "cpio --reproducible -o"),
        ("mksquashfs a b", "mksquashfs", User, "mksquashfs a b -all-root"),
        ("gcc -flto -c a.c", "cc1", BuildPath, "PWD=/proc/self/cwd gcc -flto -c a.c"),
        ("pod2man a", "perl", Timezone, "TZ=UTC pod2man a"),
        ("sort a", "sort", Locale, "LC_ALL=C sort a"),
        ("find d -exec cat {} +", "find", FileOrder, ""),
        ("gzip a", "gzip", Hostname, ""),
    ];
    for (command, program, factor, expected) in cases {
        assert_eq!(added("build.sh", command, program, factor, Cause::Content, 0), expected, "{command}, {factor}");
    }
}

#[test]
fn a_makefile_gets_its_own_syntax() {
    let in_makefile = |command, program, factor| added("Makefile", command, program, factor, Cause::Content, 0);
    assert_eq!(in_makefile("cc a.c", "cc1", BuildPath), r#"cc "-ffile-prefix-map=$(CURDIR)=." a.c"#);
    assert_eq!(in_makefile("ld $(wildcard $(D)/*.o)", "make", FileOrder), "ld $(sort $(wildcard $(D)/*.o))");
}

#[test]
fn some_rules_need_a_cause_or_come_second() {
    assert_eq!(added("build.sh", "nvcc a.cu", "cicc", Pid, Cause::TempName, 0), "nvcc --keep a.cu");
    assert_eq!(added("build.sh", "nvcc a.cu", "cicc", Pid, Cause::Content, 0), "");
    let macros = added("build.sh", "clang a.c", "clang", Time, Cause::Timestamp, 1);
    assert!(
        macros.contains(r#"-redefined "-D__DATE__=$(LC_ALL=C date -ud @$SOURCE_DATE_EPOCH '+"%b %e %Y"')""#),
        "{macros}"
    );
}

/// The file that describes the build, after the first change for a step of this program.
fn described(file: &str, text: &str, program: &str, factor: Factor) -> String {
    let invocation = Invocation { program: program.into(), ..Invocation::default() };
    let code_files = vec![CodeFile { path: file.into(), role: CodeRole::Describes }];
    let recipe = Recipe::parse(b"name = 'a'\nbuild = 'b'\nartifacts = ['c']", Syntax::Toml).unwrap();
    let scripts = BTreeMap::from([(file.into(), text.into())]);
    let project = Project { recipe: &recipe, scripts: &scripts, races: &[] };
    let changes = changes(&project, &Step { invocation, code_files, ..Step::default() }, factor, &BTreeSet::new());
    let patch = candidate_patch(&project, &[&changes[0]]).patch.unwrap();
    diffy::apply(text, &diffy::Patch::from_str(&patch).unwrap()).unwrap()
}

#[test]
fn a_build_system_gets_its_setting_where_it_takes_effect() {
    let meson = described("meson.build", "project('a', 'c',\n  version: v())\nexecutable('a')\n", "cc1", BuildPath);
    assert!(meson.lines().nth(2).unwrap().starts_with("add_project_arguments("), "{meson}");
    let autoconf = described("configure.ac", "AC_INIT\nAC_OUTPUT\n", "cc1", BuildPath);
    assert!(autoconf.lines().nth(1).unwrap().starts_with("CPPFLAGS="), "{autoconf}");
    assert!(described("build.gradle", "apply plugin: 'java'\n", "java", Time).contains("Timestamps = false"));

    let pom = "<project>\n <artifactId>a</artifactId>\n <profile>\n  <properties>\n  </properties>\n </profile>\n</project>\n";
    assert!(described("pom.xml", pom, "java", Time).ends_with("outputTimestamp>\n </properties>\n</project>\n"));
}
