//! The four kinds of source, and a local folder.

use std::fs;

use reqwest::Method;
use samebits_model::digest::Digest;

use crate::support::http_server::HttpServer;
use crate::support::service::{Service, answer};
use crate::support::{assert_out, check, check_folder, folder, recipe, reported, shell, text, write_files};

#[test]
fn a_server_takes_all_four_kinds() {
    let served = folder(&[("tally-1.0/word", "packed")]);
    shell(
        served.path(),
        "tar czf tally.tgz tally-1.0; cd tally-1.0; zip -q ../flat.zip word; git init -q; git add .; git commit -qm one",
    );
    let (http_server, service) = (HttpServer::of_folder(served.path()), Service::start());
    let _worker = service.worker("one", &["--host-network", "--slots", "2"]);

    let uploaded = answer(
        service.request(Method::POST, "/api/v1/uploads").body(fs::read(served.path().join("flat.zip")).unwrap()),
    )
    .ok();
    let archive = Digest::of(fs::read(served.path().join("tally.tgz")).unwrap());
    let sources = [
        "source.files.word = 'packed'".to_owned(),
        format!("source.upload = {}", uploaded["sha256"]),
        format!("source = {{ url = '{}/files/tally.tgz', sha256 = '{archive}' }}", http_server.url),
        format!("source.git = '{}/git/tally-1.0'", http_server.url),
    ];
    for check in sources.map(|source| service.submit(&recipe("cp word out", &source))) {
        assert_out(&service.ended(&check), "packed");
    }
}

#[test]
fn a_git_source_has_its_revision_its_submodules_and_its_tags() {
    let served = folder(&[("lib/word", "sub\n"), ("app/c/word", "first\n")]);
    let http_server = HttpServer::of_folder(served.path());
    let first = shell(
        served.path(),
        &format!(
            "cd lib; git init -q; git add .; git commit -qm lib
            cd ../app; git init -q -b main; git submodule -q add {}/git/lib lib; git add .; git commit -qm one; git tag -a v1 -m v1
            git rev-parse HEAD; git switch -qc topic; echo topic > c/word; git commit -qam two; git update-ref refs/pull/7/head HEAD
            git switch -q main",
            http_server.url
        ),
    );
    let build = "(cat word ../lib/word; git describe --dirty --abbrev=0) > out";
    let source = |rev: &str| format!("source = {{ git = '{}/git/app', rev = '{rev}', subdir = 'c' }}", http_server.url);
    for (rev, word) in [("v1", "first"), (&first, "first"), ("topic", "topic"), ("refs/pull/7/head", "topic")] {
        let report = check(&recipe(build, &source(rev))).report;
        assert_out(&report, &format!("{word}\nsub\nv1\n"));
        assert_eq!(report["commit"] == first, word == "first");
    }
    let missing = check(&recipe(build, &source("no-such-branch")));
    assert!(missing.status == 3 && text(&missing.report["failure"]["log_tail"]).contains("no-such-branch"));
}

#[test]
fn a_bad_archive_fails_with_its_cause() {
    let served = folder(&[("inner/word", "x"), ("junk", &"not an archive ".repeat(99))]);
    shell(
        served.path(),
        "cd inner; tar cPf ../up.tar ../junk; ln -s /tmp door; tar cf ../link.tar door; tar rf ../link.tar --transform s,word,door/word, word",
    );
    let http_server = HttpServer::of_folder(served.path());
    let hash = |name: &str| Digest::of(fs::read(served.path().join(name)).unwrap());
    let cases = [
        ("up.tar", hash("up.tar"), "../junk reaches outside"),
        ("link.tar", hash("link.tar"), "door/word reaches outside"),
        ("junk", hash("junk"), "cannot unpack the source"),
        ("junk", hash("up.tar"), "but the recipe says"),
        ("gone", hash("junk"), "404"),
    ];
    for (name, sha256, cause) in cases {
        let checked = check(&recipe(
            "touch out",
            &format!("source = {{ url = '{}/files/{name}', sha256 = '{sha256}' }}", http_server.url),
        ));
        assert!(
            checked.status == 3 && text(&checked.report["summary"]).contains(cause),
            "{}",
            checked.report["summary"]
        );
    }
}

#[test]
fn a_folder_is_read_as_git_would() {
    let listing = recipe("find . ! -path './.git/*' ! -type d ! -name out | LC_ALL=C sort > out; ./run", "");
    let files = [
        ("samebits.toml", &*listing),
        (".gitignore", "*.log\nbuild/\n"),
        ("a.log", ""),
        ("build/x", ""),
        ("run", "#!/bin/sh"),
    ];
    let source = folder(&files);
    shell(source.path(), "chmod +x run; ln -s /etc door");
    assert_out(&check_folder(source.path()).report, "./.gitignore\n./door\n./run\n./samebits.toml\n");

    write_files(source.path(), &[("kept.log", "")]);
    shell(source.path(), "git init -q; git add -f kept.log run");
    let service = Service::start_with(&["--workers", "1"]);
    let submitted =
        reported(service.command(&service.token("submit", "default")).args(["submit", "--wait"]).arg(source.path()));
    assert_eq!(submitted.status, 0);
    assert_out(&submitted.report, "./kept.log\n./run\n./samebits.toml\n");
}
