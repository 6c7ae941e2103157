//! Fixes are found, proved, refused and applied.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{check, check_folder, folder, items, recipe, reported, samebits, stderr, text, write_files};

fn fix(source: &Path, arguments: &[&str]) -> (i32, String) {
    let output = samebits().arg("fix").arg(source).args(arguments).output().unwrap();
    (output.status.code().unwrap(), stderr(&output))
}

fn added_lines(fix: &Value) -> Vec<&str> {
    text(&fix["patch"])
        .lines()
        .filter(|line| !line.starts_with("+++"))
        .filter_map(|line| line.strip_prefix('+'))
        .collect()
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn several_faults_get_one_patch_that_only_the_fix_command_applies() {
    let makefile = "out:\n\tmkdir out\n\tgzip -c words > out/words.gz\n\tsort words > out/sorted\n\
                    \tar rcU out/words.a words\n\tzip -qr out/parts.zip parts\n\tfind parts -type f > out/list\n";
    let source = folder(&[
        ("samebits.toml", &recipe("make", "vary.skip = ['umask']\nbudget.runs = 100")),
        ("Makefile", makefile),
        ("words", "tea\nZoo\nzebra\n"),
        ("parts/a", "a"),
        ("parts/b", "b"),
    ]);
    let report = check_folder(source.path()).report;
    let found = &report["fixes"][0];
    assert_eq!((&found["verified"], &found["kind"]), (&json!(true), &json!("source")), "{report:#}");
    let added = added_lines(found);
    assert_eq!(
        added[..3],
        ["\tgzip -n -c words > out/words.gz", "\tLC_ALL=C sort words > out/sorted", "\tar rcD out/words.a words"]
    );
    assert!(added[3].contains("| TZ=UTC zip -X -q") && added[4].contains("| LC_ALL=C sort > out/list"));
    let proof: Vec<_> = items(&report["runs"]).filter(|run| items(&found["runs"]).any(|id| *id == run["id"])).collect();
    assert!(proof.len() == 3 && proof.iter().all(|run| run["purpose"] == "fix" && run["result"] == proof[0]["result"]));
    assert!(items(&proof[1]["varied"]).any(|factor| factor == "locale"));
    assert_eq!(fs::read_to_string(source.path().join("Makefile")).unwrap(), makefile);

    let saved = folder(&[("report.json", &report.to_string())]);
    let saved = saved.path().join("report.json");
    let from_report = ["--check", saved.to_str().unwrap()];
    assert_eq!(fix(source.path(), &from_report).0, 0);
    assert_eq!(check_folder(source.path()).report["verdict"], "reproducible");
    assert!(fix(source.path(), &from_report).1.contains("applied already"));
    write_files(source.path(), &[("Makefile", "other:\n")]);
    let (status, said) = fix(source.path(), &from_report);
    assert!(status == 2 && said.contains("the patch does not apply"), "{said}");
}

#[test]
fn a_fault_that_another_hides_is_mended_too() {
    let script = "#!/bin/sh\nset -e\nmkdir pack\nwhoami > pack/builder\ntar czf out pack\n";
    let report =
        check_folder(folder(&[("samebits.toml", &recipe("sh dist.sh", "")), ("dist.sh", script)]).path()).report;
    assert_eq!(report["fixes"][0]["verified"], true, "{report:#}");
    let added = added_lines(&report["fixes"][0]);
    assert!(added[0] == "echo builder > pack/builder" && added[1].contains("--owner=0"), "{added:?}");
}

#[test]
fn a_build_with_no_line_to_change_keeps_its_default_flags() {
    let makefile = "CPPFLAGS ?= -fno-common\nCFLAGS ?= -O1 -g\nout: out.c\n";
    let source =
        folder(&[("samebits.toml", &recipe("make", "")), ("Makefile", makefile), ("out.c", "int main(void) {}")]);
    let report = check_folder(source.path()).report;
    assert_eq!(report["fixes"][0]["verified"], true, "{report:#}");
    assert_eq!(added_lines(&report["fixes"][0]), ["", r#"export CPPFLAGS += "-ffile-prefix-map=$(CURDIR)=.""#]);
}

#[test]
fn a_patch_that_costs_a_flag_or_a_symbol_is_not_offered() {
    let configure = "import os\nos.system('cc -g ' + os.environ.get('CPPFLAGS', '-O1') + ' -o out out.c')\n";
    let by_flag = folder(&[
        ("samebits.toml", &recipe("/usr/bin/python3 -S build.py", "")),
        ("build.py", configure),
        ("out.c", "int main(void) {}"),
    ]);
    let report = check_folder(by_flag.path()).report;
    assert_eq!(report["fixes"], json!([]));
    assert!(report["warnings"].to_string().contains("not offered"), "{report:#}");

    let source = "const char host[] = HOST;\n#if IS_KNOWN\nint licensed(void) { return 1; }\n#endif\n";
    let build = "host=$(uname -n)\n[ $host = unknown ] && known=0 || known=1\ncc -DIS_KNOWN=$known -DHOST=\\\"$host\\\" -c -o out a.c";
    let report = check_folder(folder(&[("samebits.toml", &recipe(build, "")), ("a.c", source)]).path()).report;
    assert_eq!(report["fixes"], json!([]));
    assert!(report["warnings"].to_string().contains("it loses out › licensed"), "{report:#}");
}

#[test]
fn a_partial_fix_says_what_is_left_and_is_applied_only_on_request() {
    let text_of_recipe = recipe("mkdir out\necho text > note\ngzip -c note > out/note.gz\necho $HOME > out/home", "");
    let source = folder(&[("samebits.toml", &text_of_recipe)]);
    let report = check_folder(source.path()).report;
    let found = &report["fixes"][0];
    assert_eq!((&found["verified"], &found["kind"]), (&json!(false), &json!("recipe")));
    assert_eq!(found["evidence"], "It is partial: the build still differs in out/home (path).");
    assert!(text(&report["steps"][1]["advice"]).contains("$HOME"));

    let (status, said) = fix(source.path(), &[]);
    assert!(status == 1 && said.contains("--partial"), "{said}");
    assert_eq!(fs::read_to_string(source.path().join("samebits.toml")).unwrap(), text_of_recipe);
}

#[test]
fn a_recipe_keeps_its_comments_and_line_ends_whether_or_not_it_lies_in_the_source() {
    let dated = "const char out[] = __DATE__;";
    let head = "\u{feff}# Ours.\r\nname = 'sample'\r\nbuild = 'cc -c -o out a.c' # quick\r\nartifacts = ['out']\r\n";
    for extra in [String::new(), format!("source.files = {{ 'a.c' = '{dated}' }}\r\n")] {
        let source = folder(&[("a.c", dated)]);
        write_files(source.path(), &[("samebits.toml", &format!("{head}{extra}"))]);
        assert_eq!(fix(source.path(), &[]).0, 0);
        let fixed = fs::read_to_string(source.path().join("samebits.toml")).unwrap();
        let added = fixed.strip_prefix(&format!("{head}{extra}")).unwrap_or_else(|| panic!("{fixed:?}"));
        assert!(added.starts_with("\r\n[env]\r\nSOURCE_DATE_EPOCH = ") && added.ends_with("\"\r\n"), "{added:?}");
        assert_eq!(reported(samebits().arg("check").arg(source.path())).status, 0);
    }
}

#[test]
fn a_budget_too_small_for_the_proof_leaves_a_fix_unverified() {
    let report = check(&recipe("uname -n > out", "budget.runs = 2")).report;
    assert_eq!(report["fixes"][0]["verified"], false);
    assert!(text(&report["fixes"][0]["evidence"]).contains("[budget]"), "{report:#}");
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_temporary_name_is_made_from_the_arguments() {
    let script = "set -e\nraw=$(mktemp)\nunit=$(mktemp --suffix=.c)\necho 'int kept;' >> $raw\ncat $raw > $unit\ncc -c -o out $unit\n";
    let report = check_folder(folder(&[("samebits.toml", &recipe("sh cc.sh", "")), ("cc.sh", script)]).path()).report;
    assert_eq!(report["fixes"][0]["verified"], true, "{report:#}");
    assert!(text(&report["fixes"][0]["patch"]).contains("+unit=$(name="));
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn go_is_told_to_trim_its_paths() {
    let program = "package main\nimport \"runtime\"\nfunc main() { println(runtime.GOROOT()) }";
    let source =
        folder(&[("samebits.toml", &recipe("go build -o out", "")), ("go.mod", "module out"), ("main.go", program)]);
    let found = check_folder(source.path()).report["fixes"][0].take();
    assert!(found["verified"] == true && text(&found["summary"]).contains("go -trimpath"), "{found:#}");
}

#[test]
fn a_recipe_that_options_stand_in_for_is_never_rewritten() {
    let written = recipe("make", "");
    let source = folder(&[("samebits.toml", &written)]);
    let (status, said) = fix(source.path(), &["--artifact", "out", "--", "uname -n > out"]);
    assert!(status == 2 && said.contains("there is none"), "{said}");
    assert_eq!(fs::read_to_string(source.path().join("samebits.toml")).unwrap(), written);
}

#[test]
fn a_fix_keeps_the_modes_that_a_build_chose() {
    let build = "mkdir pack\necho secret > pack/key\nchmod 600 pack/key\n\
                 tar cf out pack --owner=0 --group=0 --mtime=@0 --sort=name";
    let report = check(&recipe(build, "")).report;
    let found = &report["fixes"][0];
    assert!(found["verified"] == true && text(&found["summary"]).contains("umask 022"), "{report:#}");
}

#[test]
fn every_call_on_a_line_is_mended_whatever_its_options() {
    let report = check(&recipe("echo \"$(date +%Y) $(date -Iseconds) $(hostname -f)\" > out", "")).report;
    assert_eq!(report["fixes"][0]["verified"], true, "{report:#}");
}
