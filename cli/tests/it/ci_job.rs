//! What a CI job hands over, and the files that it gets back.

use std::fs;

use samebits_model::digest::Digest;

use crate::support::http_server::HttpServer;
use crate::support::service::Service;
use crate::support::{folder, recipe, reported, samebits, shell, text};

#[test]
fn the_rebuild_is_held_against_what_the_job_built() {
    let source =
        folder(&[("samebits.toml", &recipe("mkdir out; echo 'built in /src' > out/notes; echo same > out/tool", ""))]);
    let given = folder(&[
        ("good/tool", "same\n"),
        ("bad/tool", "same\n"),
        ("bad/notes", "built in /home/ci\n"),
        ("extra/stranger", ""),
    ]);
    let service = Service::start_with(&["--workers", "1"]);
    let submit = |against: &str| {
        reported(
            service
                .command(&service.admin)
                .args(["submit", "--wait", "--against"])
                .arg(given.path().join(against))
                .arg(source.path()),
        )
    };
    for (against, status, summary) in [
        ("good", 0, "matches tool byte for byte"),
        ("good/tool", 0, "matches tool byte for byte"),
        ("extra", 1, "does not match stranger"),
    ] {
        let checked = submit(against);
        assert!(
            checked.status == status && text(&checked.report["summary"]).contains(summary),
            "{}",
            checked.report["summary"]
        );
    }
    let bad = submit("bad");
    let difference = &bad.report["against"]["differences"][0];
    assert_eq!(
        (bad.status, text(&bad.report["verdict"]), text(&difference["location"][0]["name"])),
        (1, "reproducible", "out/notes")
    );
    assert!(text(&difference["b"]["text"]).contains("/home/ci"));

    let http_server = HttpServer::of_folder(given.path());
    let download = |sha256: Digest| {
        let against =
            ["--against", &format!("{}/files/good/tool", http_server.url), "--against-sha256", &sha256.to_string()];
        reported(samebits().arg("check").arg(source.path()).args(against)).status
    };
    assert_eq!([download(Digest::of("same\n")), download(Digest::of("other"))], [0, 4]);
}

#[test]
fn two_uploads_are_compared_behind_a_link() {
    let files = folder(&[("a", "made on 2021-03-04\n"), ("b", "made on 2022-05-06\n")]);
    let service = Service::start_with(&["--workers", "1"]);
    let compare = |b| reported(service.command(&service.admin).current_dir(files.path()).args(["compare", "a", b]));
    let different = compare("b");
    assert_eq!(
        (different.status, text(&different.report["differences"][0]["cause"]), compare("a").status),
        (1, "timestamp", 0)
    );
    assert!(text(&service.get(&text(&different.report["url"])[service.url.len()..])).contains("2022-05-06"));
    assert_eq!(service.get("/api/v1/checks")["items"], serde_json::json!([]));
}

#[test]
fn a_builds_text_stays_text_in_junit_and_markdown() {
    let build = r#"mkdir out; printf '``` ]]> \001 %s\n' $(uname -n) > 'out/<b>"*x*"&'; pwd > out/known"#;
    let source =
        folder(&[("samebits.toml", &recipe(build, "allow = [{ location = ['out/known'], reason = 'a <reason>' }]"))]);
    let results = folder(&[("summary.md", "earlier step")]);
    let mut command = samebits();
    command
        .current_dir(results.path())
        .args(["check", "--junit", "junit.xml", "--markdown", "summary.md"])
        .arg(source.path());
    assert_eq!(reported(&mut command).status, 1);

    let read = "import xml.etree.ElementTree as E\nfor case in E.parse('junit.xml').iter('testcase'): print(case[0].tag, case.get('name'))";
    let cases = shell(results.path(), &format!("python3 -c \"{read}\" | sort"));
    assert_eq!(cases, "failure out/<b>\"*x*\"& (hostname)\nfailure verdict\nskipped out/known (path)");
    let markdown = fs::read_to_string(results.path().join("summary.md")).unwrap();
    assert!(markdown.starts_with("earlier step\n") && markdown.contains(r#"### out\/\<b\>"\*x\*"\&"#), "{markdown}");
    assert!(markdown.contains("````\n- ``` ]]>") && markdown.contains(r"Waived: a \<reason\>"), "{markdown}");
}
