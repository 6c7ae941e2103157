//! A git checkout is checked as a git checkout, and only what is source leaves the machine.

use std::fs;
use std::path::Path;

use axum::Json;
use axum::routing::post;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::http_server::{HttpServer, folder_routes};
use crate::support::service::Service;
use crate::support::{
    assert_out, check, check_folder, factors_with, folder, recipe, reported, samebits, shell, stderr, text, write_files,
};

const COMMIT: &str = "git init -q -b main; git add .; git commit -qm one";
/// `diff-index` comes first, because `describe --dirty` would refresh the index for it.
const STATE: &str = "{ git diff-index --name-status HEAD; git status --short; git describe --tags --dirty --abbrev=12; git rev-parse --abbrev-ref HEAD; } > $HOME/state; mv $HOME/state out";

fn checkout(files: &[(&str, &str)], then: &str) -> TempDir {
    let checkout = folder(files);
    shell(checkout.path(), &format!("{COMMIT}; {then}"));
    checkout
}

/// With a recipe that is not committed.
fn check_in(folder: &Path, build: &str, extra: &str) -> Value {
    write_files(folder, &[("samebits.toml", &recipe(build, extra))]);
    check_folder(folder).report
}

#[test]
fn a_clean_checkout_is_clean_and_an_edit_shows() {
    let source = checkout(
        &[("word", "one"), ("gone", ""), ("kept", "")],
        "git tag -a v1 -m v1; ln -s word link; git add link; git commit -qm two",
    );
    let version = shell(source.path(), "git describe --abbrev=12");
    assert_out(&check_in(source.path(), STATE, ""), &format!("{version}\nmain\n"));
    assert_out(&check_in(source.path(), STATE, "prepare = 'git status'"), &format!("{version}\nmain\n"));

    shell(
        source.path(),
        "printf two > word; rm gone; touch staged; git add staged; touch stray; cp .git/index index-before",
    );
    let changes = "D\tgone\nA\tstaged\nM\tword\n D gone\nA  staged\n M word\n";
    assert_out(&check_in(source.path(), STATE, ""), &format!("{changes}{version}-dirty\nmain\n"));
    shell(source.path(), "cmp .git/index index-before");
}

#[test]
fn what_is_stamped_only_in_a_checkout_is_found_and_fixed_in_a_subfolder() {
    let makefile = "out:\n\tgit describe --always --dirty > out\n\tuname -n >> out\n\tgit diff-index --quiet HEAD\n";
    let source =
        checkout(&[("tools/Makefile", makefile), ("tools/samebits.toml", &recipe("make", "")), ("README", "")], "");
    let output = samebits().arg("fix").current_dir(source.path().join("tools")).output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    assert_eq!(shell(source.path(), "git status --short; git commit -qam fix"), "M tools/Makefile");
    assert_eq!(check_folder(&source.path().join("tools")).status, 0);
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn worktrees_submodules_and_other_kinds_of_clone_work() {
    let top = folder(&[("lib/word", "sub\n"), ("app/a/word", "one\n"), ("app/b/word", "two\n")]);
    shell(
        top.path(),
        &format!(
            "(cd lib; {COMMIT}; git tag v7); cd app; git init -q -b main; git -c protocol.file.allow=always submodule -q add ../lib
            git add .; git commit -qm one; git commit -qm two --allow-empty; git tag v2; git config uploadpack.allowFilter true
            git worktree add -q -b topic ../worktree; cd ..; git clone -q --depth 1 file://$PWD/app shallow
            git clone -q --filter=blob:none --sparse file://$PWD/app sparse; git -C sparse sparse-checkout set a
            git clone -q -c core.autocrlf=true app crlf; git clone -q app detached; git -C detached switch -q --detach
            mkdir sha256; cd sha256; git init -q -b main --object-format=sha256; touch a; git add a; git commit -qm a; git tag v2"
        ),
    );
    for (clone, branch) in [
        ("worktree", "topic"),
        ("shallow", "main"),
        ("sparse", "main"),
        ("crlf", "main"),
        ("detached", "HEAD"),
        ("sha256", "main"),
    ] {
        assert_out(
            &check_in(&top.path().join(clone), &format!("git log > /dev/null; {STATE}"), ""),
            &format!("v2\n{branch}\n"),
        );
    }
    let build =
        format!("git submodule update --init; {STATE}; cat lib/word >> out; git -C lib describe --tags --dirty >> out");
    assert_out(&check_in(&top.path().join("app"), &build, ""), "v2\nmain\nsub\nv7\n");

    let from_path = "source = { git = 'app', rev = 'topic' }";
    assert_out(&check_in(top.path(), &build, from_path), "v2\nHEAD\nsub\nv7\n");
}

#[test]
fn no_setting_hook_reflog_or_untracked_file_reaches_a_build() {
    let source = checkout(
        &[("word", ""), (".gitignore", "vendor/\n")],
        "git config http.extraheader 'Authorization: hunter2'; git remote add origin https://me:hunter2@example.org/a.git
        echo hunter2 | tee .env .git/hooks/pre-push >> .git/logs/HEAD; echo hunter2 > word; git stash -q
        mkdir -p vendor/lib/.git; echo kept > vendor/lib/code; echo hunter2 > vendor/lib/.git/config",
    );
    let build = "{ grep -rl --exclude samebits.toml hunter2 . || true; git cat-file --batch-all-objects --batch | grep -a hunter2 || true
        cat vendor/lib/code; } > $HOME/found; mv $HOME/found out";
    assert_out(&check_in(source.path(), build, "include = ['vendor/']"), "kept\n");
}

#[test]
fn a_long_history_stays_behind_but_describe_gives_the_same_answer() {
    // One branch forks before the tag and is merged after it, so the count needs commits older than the tag.
    let history = r#"git init -q -b main; seq 6000 | awk '{
        print "commit refs/heads/main\nmark :" $1 "\ncommitter a <a@example.org> " 1e9 + $1 " +0000\ndata 0"
        if ($1 == 5900) print "merge :9999"
        print "M 644 inline file" $1 % 9 "\ndata <<E\n" $1 "\nE"
        if ($1 == 4000) print "commit refs/heads/side\nmark :9999\ncommitter a <a@example.org> 1000004000 +0000\ndata 0\nfrom :4000"
        if ($1 == 10 || $1 == 4500) print "tag v" $1 "\nfrom :" $1 "\ntagger a <a@example.org> 1000000000 +0000\ndata 0"
    }' | git fast-import --quiet; git reset -q --hard"#;
    let source = folder(&[]);
    let questions = "git describe; git log -1 --format=%ct -- file3";
    let outside = shell(source.path(), &format!("{history}; {questions}"));
    let build =
        format!("({questions}) > out; [ $(git cat-file --batch-all-objects --batch-check | grep -c commit) -lt 2100 ]");
    assert_out(&check_in(source.path(), &build, ""), &format!("{outside}\n"));
}

#[test]
fn a_leftover_of_an_earlier_build_stays_behind() {
    let makefile = "out: version\n\tcp version out\nversion:\n\tuname -n > $@\n";
    let source = checkout(&[("Makefile", makefile)], "make");
    assert_eq!(factors_with(&check_in(source.path(), "make", ""), "matters"), ["hostname"]);
}

#[test]
fn a_build_that_misses_an_untracked_file_is_told_the_line_to_add() {
    let source = checkout(&[("main.c", "#include \"lib.h\"\n")], "mkdir vendor; touch vendor/lib.h .env");
    let build = "cc -Ivendor -c main.c -o out";
    let failed = check_in(source.path(), build, "");
    assert!(text(&failed["summary"]).contains("set `include = [\"vendor/\"]`"), "{}", failed["summary"]);
    let service = Service::start_with(&["--workers", "1"]);
    let submitted = reported(service.command(&service.admin).args(["submit", "--wait"]).arg(source.path()));
    assert!(submitted.status == 3 && text(&submitted.report["failure"]["message"]).contains("vendor/"));
    assert!(
        text(&check_in(source.path(), "[ -f .env ]", "")["summary"]).contains("left out, such as .env and vendor/")
    );

    fs::remove_file(source.path().join("samebits.toml")).unwrap();
    assert!(
        samebits()
            .args(["init", "--artifact", "out", "--", build])
            .current_dir(source.path())
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(shell(source.path(), "grep include samebits.toml"), "include = [\"vendor/\"]");
    assert_eq!(check_folder(source.path()).status, 0);
}

#[test]
fn a_folder_that_another_repository_does_not_track_is_a_plain_folder() {
    let outer = checkout(&[("dotfile", "")], "echo '*' > .gitignore; mkdir inner; echo word > inner/word");
    assert_out(&check_in(&outer.path().join("inner"), "ls -A > $HOME/a; mv $HOME/a out", ""), "samebits.toml\nword\n");
    shell(outer.path(), "echo .env > .gitignore; echo key > .git/info/exclude; touch inner/.env inner/key");
    assert_out(&check_in(&outer.path().join("inner"), "ls -A > $HOME/a; mv $HOME/a out", ""), "samebits.toml\nword\n");
}

#[test]
fn a_git_source_is_clean_and_has_submodules_with_ssh_urls() {
    let served = folder(&[("inner/word", "inner\n"), ("lib/word", ""), ("app/word", "")]);
    let http_server = HttpServer::of_folder(served.path());
    let add = |name: &str, url: &str| {
        format!(
            "git init -q -b main; git -c protocol.file.allow=always submodule -q add ../{name}; git config -f .gitmodules submodule.{name}.url {url}"
        )
    };
    let (inner, lib) = (add("inner", "ssh://git@127.0.0.1:2222/git/inner"), add("lib", "git@127.0.0.1:git/lib"));
    shell(
        served.path(),
        &format!("cd inner; {COMMIT}; cd ../lib; {inner}; {COMMIT}; cd ../app; {lib}; {COMMIT}; git tag v1"),
    );
    let build = format!("(cd lib; git diff-index --quiet HEAD); {STATE}; cat lib/inner/word >> out");
    assert_out(
        &check(&recipe(&build, &format!("source.git = '{}/git/app'", http_server.url))).report,
        "v1\nHEAD\ninner\n",
    );
}

#[test]
fn lfs_files_are_fetched() {
    let served = folder(&[("app/large.bin", "the contents\n")]);
    let batch = async |headers: axum::http::HeaderMap, Json(request): Json<Value>| {
        let href = format!("http://{}/files/app/large.bin", headers["host"].to_str().unwrap());
        let mut object = request["objects"][0].clone();
        object["actions"] = json!({ "download": { "href": href } });
        ([("content-type", "application/vnd.git-lfs+json")], json!({ "objects": [object] }).to_string())
    };
    let http_server =
        HttpServer::serve(folder_routes(served.path()).route("/git/app.git/info/lfs/objects/batch", post(batch)));
    let url = format!("{}/git/app", http_server.url);
    shell(
        served.path(),
        &format!(
            "cd app; git init -q -b main; git lfs install --local; git lfs track '*.bin'; {COMMIT}; git tag v1
            cd ..; GIT_LFS_SKIP_SMUDGE=1 git clone -q {url} pointers; grep -q '^oid' pointers/large.bin"
        ),
    );
    let build = format!("{STATE}; cat large.bin >> out");
    assert_out(&check(&recipe(&build, &format!("source.git = '{url}'"))).report, "v1\nHEAD\nthe contents\n");
    for clone in ["app", "pointers"] {
        assert_out(&check_in(&served.path().join(clone), &build, ""), "v1\nmain\nthe contents\n");
    }
    shell(served.path(), "cd pointers; rm -r .git/lfs; git remote remove origin");
    let output = samebits().arg("check").arg(served.path().join("pointers")).output().unwrap();
    assert!(
        output.status.code() == Some(2) && stderr(&output).contains("large.bin is a Git LFS pointer"),
        "{}",
        stderr(&output)
    );
}
