//! What a released samebits stored opens whole. `scripts/make-fixture` made each folder of `tests/fixtures`.

use std::fs;
use std::path::Path;

use samebits_model::digest::Digest;
use samebits_server::postgres::Cluster;
use serde_json::Value;

use crate::support::database::sql;
use crate::support::service::Service;
use crate::support::{factors_with, folder, items, samebits, shell, text};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/schema-0005");

/// Today's answers may have further fields.
fn assert_holds(today: &Value, then: &Value, place: &str) {
    match (today, then) {
        (_, Value::Object(fields)) => {
            for (name, value) in fields.iter().filter(|(name, _)| *name != "url") {
                assert_holds(&today[name], value, &format!("{place}.{name}"));
            }
        }
        (Value::Array(today), Value::Array(then)) if today.len() == then.len() => {
            today.iter().zip(then).for_each(|(today, then)| assert_holds(today, then, place));
        }
        (Value::Number(today), Value::Number(then)) => assert_eq!(today.as_f64(), then.as_f64(), "{place}"),
        _ => assert_eq!(today, then, "{place}"),
    }
}

#[test]
fn the_database_and_blobs_of_migration_0005_open_and_an_unfinished_check_ends_right() {
    let (home, database) = (folder(&[]), folder(&[]));
    let cluster = Cluster::start(database.path()).unwrap();
    let url = cluster.url();
    shell(
        home.path(),
        &format!(
            "psql -Xq -v ON_ERROR_STOP=1 '{url}' < {FIXTURE}/database.sql; mkdir data; tar xf {FIXTURE}/data.tar.gz -C data"
        ),
    );
    // Or the fixture's age would have its check given up, and its blobs dropped.
    sql(&url, "update tasks set ended_at = ended_at + (now() - (select max(ended_at) from tasks))");
    // The fixture has no check with given files, so one gets what that release stored for a mismatch.
    let mismatched = sql(&url, "select id from checks where verdict = 'reproducible' order by id limit 1");
    let against = "jsonb_build_object('matches', false, 'summary', 'No match.', 'run', report #> '{runs,0,id}', 'differences', '[]'::jsonb)";
    let given = format!(r#"'{{"upload": "{}"}}'"#, Digest::of("given"));
    let change = format!(
        "report = jsonb_set(report, '{{against}}', {against}), recipe = jsonb_set(recipe, '{{against}}', {given})"
    );
    sql(&url, &format!("update checks set {change} where id = '{mismatched}'"));
    let arguments = ["--workers", "0", "--keep-days", "36500", "--database-url", &url];
    let service = Service::start_in(home, samebits(), &arguments);

    for answer in fs::read_dir(Path::new(FIXTURE).join("answers")).unwrap().map(Result::unwrap) {
        let route = answer.path().file_stem().unwrap().to_str().unwrap().replace('_', "/");
        let then: Value = serde_json::from_slice(&fs::read(answer.path()).unwrap()).unwrap();
        assert_holds(&service.get(&format!("/api/v1/{route}")), &then, &route);
        if then["runs"].is_array() {
            assert!(text(&service.get(&format!("/{route}"))).contains(text(&then["project"])));
            for sha256 in items(&then["runs"]).map(|run| text(&run["artifacts"][0]["sha256"])) {
                assert_eq!(
                    Digest::of(text(&service.get(&format!("/api/v1/{route}/artifacts/{sha256}")))).to_string(),
                    sha256
                );
            }
        }
    }
    assert_eq!(service.report(&mismatched)["against"]["result"], "different");
    assert!(service.get(&format!("/api/v1/checks/{mismatched}/attestation"))["dsseEnvelope"].is_object());
    let verified =
        samebits().args(["verify-blobs", "--database-url", &url, "--data"]).arg(service.data()).output().unwrap();
    assert!(verified.status.success() && verified.stdout.ends_with(b" sound, 0 damaged\n"), "{verified:?}");

    let _worker = service.worker("builder", &["--host-network", "--slots", "2"]);
    let report = service.ended(fs::read_to_string(Path::new(FIXTURE).join("unfinished-check")).unwrap().trim());
    assert_eq!(factors_with(&report, "matters"), ["umask"], "{}", report["summary"]);
    let blobs = || sql(&url, "select count(*) from blobs");
    for project in items(&service.get("/api/v1/projects")["items"]) {
        assert_eq!(service.delete(&format!("/api/v1/projects/{}", text(&project["id"]))), 204);
    }
    assert_eq!(blobs(), "2", "only the two files of the comparison are left");
    assert!(factors_with(&report, "no-effect").contains(&"time"), "{}", report["summary"]);
}
