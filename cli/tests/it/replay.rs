//! `samebits replay`

use std::fs::{self, File};
use std::io::Write;
use std::process::{Command, Stdio};

use crate::support::service::Service;
use crate::support::{PROGRAM, Process, check_folder, eventually, folder, recipe, samebits, stderr, text};

const BUILD: &str = "(uname -n; od -An -N8 /dev/urandom) > out";

#[test]
fn a_servers_run_is_repeated_byte_for_byte_on_this_machine() {
    let service = Service::start_with(&["--workers", "1"]);
    let check = service.submit(&recipe(BUILD, "source.files = {}\nbudget.runs = 0"));
    let (report, kept) = (service.ended(&check), folder(&[]));
    let run = text(&report["differences"][0]["runs"][1]);
    let output = service
        .command(&service.admin)
        .args(["replay", &check, run, "--out"])
        .arg(kept.path().join("new"))
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(0), "{}", stderr(&output));
    assert!(stderr(&output).contains("leaves time to chance") && stderr(&output).contains("leaves aslr to chance"));
    assert!(fs::read_to_string(kept.path().join("new/out")).unwrap().starts_with("birch-22\n"));
}

#[test]
fn a_local_run_is_repeated_from_its_report_or_opened_in_a_shell() {
    let source = folder(&[("samebits.toml", &recipe(BUILD, "budget.runs = 0"))]);
    let saved =
        folder(&[("report.json", &check_folder(source.path()).report.to_string()), ("typed", "pwd; uname -r\n")]);
    let replay = |run| {
        let mut command = samebits();
        command.arg("replay").arg(saved.path().join("report.json")).arg(run).current_dir(source.path());
        command
    };
    let held = replay("1").output().unwrap();
    assert!(held.status.success() && !stderr(&held).contains("chance"), "{}", stderr(&held));
    let shell = replay("2").arg("--shell").stdin(File::open(saved.path().join("typed")).unwrap()).output().unwrap();
    let is_told = |line| stderr(&shell).contains(line);
    assert!(is_told("obsidian-tree\n") && is_told("5.15.113-wigeon-generic\n"), "{}", stderr(&shell));

    fs::write(source.path().join("samebits.toml"), recipe("echo other > out", "")).unwrap();
    assert_eq!(
        [replay("1"), replay("9")].map(|mut command| command.output().unwrap().status.code()),
        [Some(1), Some(2)]
    );
}

#[test]
fn the_shell_has_a_terminal_whose_ctrl_c_ends_only_the_command() {
    let source = folder(&[("samebits.toml", &recipe("echo > out", ""))]);
    let saved = folder(&[("report.json", &check_folder(source.path()).report.to_string()), ("screen", "")]);
    let session = r#"stty rows 31 cols 97; modes=$(stty -g); "$PROGRAM" replay report.json 1 --shell --recipe "$SOURCE"
        echo "status $?"; [ "$modes" = "$(stty -g)" ] && echo "modes are restored""#;
    let mut script = Command::new("script");
    script.args(["--quiet", "--flush", "--command", session, "screen"]).current_dir(&saved);
    script.env("PROGRAM", PROGRAM).env("SOURCE", source.path()).env("SHELL", "/bin/sh").env("TERM", "dumb");
    let mut script = Process(script.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap());
    for (shown, typed) in [
        ("$ ", "stty size; sh -c 'uname -r; exec sleep 600'\n"),
        ("31 97\r\n6.1.0-teal", "\x03"),
        ("^C", "echo ended with $?\n"),
        ("ended with 130", "exit\n"),
        ("status 0\r\nmodes are restored", ""),
    ] {
        eventually(shown, || fs::read_to_string(saved.path().join("screen")).unwrap().contains(shown).then_some(()));
        script.0.stdin.as_mut().unwrap().write_all(typed.as_bytes()).unwrap();
    }
}
