//! Signed statements, as the real cosign judges them.

use std::fs;
use std::path::Path;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::Method;
use samebits_model::digest::Digest;
use serde_json::{Value, json};

use crate::support::service::{Service, answer};
use crate::support::{folder, items, recipe, reported, stderr, text};

const MANUAL: &str = include_str!("../../../docs/attestations.md");

fn statement(bundle: &Value) -> Value {
    serde_json::from_slice(&BASE64_STANDARD.decode(text(&bundle["dsseEnvelope"]["payload"])).unwrap()).unwrap()
}

/// Runs the manual's command, with no network, on the files that it names.
fn cosign_accepts(folder: &Path) -> bool {
    let command = MANUAL.split("```").find_map(|block| Some(&block[block.find("\ncosign ")?..])).unwrap();
    let mut offline = Command::new("unshare");
    offline.args(["--user", "--map-root-user", "--net", "sh", "-ec", command]).current_dir(folder).env("HOME", folder);
    let output = offline.output().unwrap();
    assert_ne!(output.status.code(), Some(127), "this test needs cosign: {}", stderr(&output));
    output.status.success()
}

#[test]
fn with_cosign_a_statement_verifies_offline_until_the_artifact_the_statement_or_the_key_changes() {
    let service = Service::start_with(&["--workers", "1"]);
    let check = service.submit(&recipe("echo built > out", "source.files.a = ''"));
    service.ended(&check);
    let files = folder(&[("tally-1.0.tar.gz", "built\n")]);
    let write = |name: &str, contents: &[u8]| fs::write(files.path().join(name), contents).unwrap();
    let printed = |token: &str, arguments: &[&str]| {
        let output = service.command(token).args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", stderr(&output));
        output.stdout
    };
    let (bundle, old_key) = (printed(&service.admin, &["attest", &check]), printed("", &["key", "show"]));
    write("attestation.json", &bundle);
    write("samebits.pub", &old_key);
    assert!(cosign_accepts(files.path()));

    write("tally-1.0.tar.gz", b"changed\n");
    assert!(!cosign_accepts(files.path()));
    write("tally-1.0.tar.gz", b"built\n");

    let mut forged: Value = serde_json::from_slice(&bundle).unwrap();
    let mut changed = statement(&forged);
    changed["predicate"]["verdict"] = "nondeterministic".into();
    forged["dsseEnvelope"]["payload"] = BASE64_STANDARD.encode(changed.to_string()).into();
    write("attestation.json", forged.to_string().as_bytes());
    assert!(!cosign_accepts(files.path()));

    printed(&service.admin, &["key", "rotate"]);
    write("attestation.json", &printed(&service.admin, &["attest", &check]));
    assert!(!cosign_accepts(files.path()));
    write("samebits.pub", &printed("", &["key", "show"]));
    assert!(cosign_accepts(files.path()));
    let old_id = text(&forged["verificationMaterial"]["publicKey"]["hint"]);
    assert_eq!(printed("", &["key", "show", old_id]), old_key);
    assert_eq!(service.sql("select count(private_key) from signing_keys"), "1");
}

#[test]
fn a_statement_tells_of_a_mismatch_and_an_unfinished_check_has_none() {
    let service = Service::start();
    let waiting = service.submit(&recipe("true", "source.files.a = ''"));
    assert_eq!(answer(service.request(Method::GET, &format!("/api/v1/checks/{waiting}/attestation"))).status, 409);
    let team_admin = service.token("admin", "default");
    assert_eq!(answer(service.anonymous(Method::POST, "/api/v1/signing-keys").bearer_auth(team_admin)).status, 403);

    let _worker = service.worker("builder", &[]);
    let (source, given) =
        (folder(&[("samebits.toml", &recipe("echo ours > out", ""))]), folder(&[("out", "theirs\n")]));
    let mut submit = service.command(&service.admin);
    let report = reported(submit.args(["submit", "--wait", "--against"]).arg(given.path()).arg(source.path())).report;
    let statement = statement(&service.get(&format!("/api/v1/checks/{}/attestation", text(&report["id"]))));
    let subject = |text: &str| json!({ "name": "out", "digest": { "sha256": Digest::of(text) } });
    assert_eq!(statement["subject"], json!([subject("theirs\n"), subject("ours\n")]));

    let predicate = &statement["predicate"];
    assert_eq!((&predicate["passes"], text(&predicate["against"]["result"])), (&json!(false), "different"));
    assert_eq!(predicate["against"]["mismatches"][0]["location"][0]["name"], "out");
    assert!(predicate["source"]["upload"].is_string() && text(&predicate["recipe"]["build"]).contains("echo ours"));
    assert!(
        items(&predicate["runs"])
            .all(|run| run["host"] == "builder" && text(&run["tools"]["git"]).contains("git version"))
    );
    assert_eq!(
        [&predicate["factors"]["time"]["effect"], &predicate["factors"]["host"]["effect"]],
        ["no-effect", "not-tested"]
    );
}
