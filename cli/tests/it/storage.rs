//! Retention, the workers' cache, and backups.

use std::path::Path;

use reqwest::Method;
use samebits_model::digest::Digest;
use samebits_server::postgres::Cluster;
use serde_json::{Value, json};

use crate::support::fake_worker::FakeWorker;
use crate::support::seaweed::Seaweed;
use crate::support::service::{Service, answer};
use crate::support::{eventually, folder, items, recipe, samebits, shell, text};

const EAGER: [&str; 4] = ["--clean-seconds", "1", "--removal-hours", "0"];
const STAMPED: &str = "uname -n > out";

fn upload(service: &Service, bytes: &str) -> Value {
    answer(service.request(Method::PUT, &format!("/api/v1/uploads/{}", Digest::of(bytes))).body(bytes.to_owned())).ok()
        ["sha256"]
        .take()
}

/// Makes every blob look long unused, until a whole clean-up has seen them so.
fn age_blobs(service: &Service) {
    for _ in 0..3 {
        let before = service
            .sql("update blobs set used_at = used_at - interval '100 days'; select cleaned_at from installation");
        eventually("a clean-up", || (service.sql("select cleaned_at from installation") != before).then_some(()));
    }
}

fn kept<'a>(service: &Service, blobs: &[&'a str]) -> Vec<&'a str> {
    let all = service.sql("select sha256 from blobs");
    blobs.iter().copied().filter(|bytes| all.contains(&Digest::of(bytes).to_string())).collect()
}

fn files_in(folder: &Path) -> usize {
    walkdir::WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file()).count()
}

#[test]
fn old_blobs_go_and_the_report_stays() {
    let service = Service::start_with(&[&["--workers", "1"][..], &EAGER].concat());
    let check = service.submit(&recipe(STAMPED, "source.files = {}"));
    let (report, sections) = (service.ended(&check), || service.get(&format!("/api/v1/checks/{check}/sections")));
    let route = format!("/api/v1/checks/{check}/artifacts/{}", text(&report["runs"][0]["artifacts"][0]["sha256"]));
    let (matrix, _) = (sections(), service.get(&route));

    age_blobs(&service);
    eventually("only the store's mark is left", || (files_in(&service.data().join("blobs")) == 1).then_some(()));
    assert!(text(&answer(service.request(Method::GET, &route)).body["detail"]).contains("no longer kept"));
    assert_eq!((service.report(&check), sections()), (report.clone(), matrix));
    assert_eq!(report["differences"][0]["cause"], "hostname");
    assert_eq!(service.ended(&service.submit(&recipe(STAMPED, "source.files = {}")))["verdict"], "nondeterministic");
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn on_s3_clean_up_takes_nothing_that_a_running_check_or_a_project_needs() {
    let seaweed = Seaweed::start();
    let arguments = [&["--workers", "0", "--lease-seconds", "3600", "--keep-gib", "0"][..], &EAGER].concat();
    let service = Service::start_in(folder(&[]), seaweed.samebits(), &arguments);
    let all = ["source", "given", "stored", "snapshot", "built", "promised", "unused"];
    let [source, given, stored, ..] =
        ["source", "given", "stored", "promised", "unused"].map(|bytes| upload(&service, bytes));
    let check = service.submit(&recipe("true", &format!("source.upload = {source}\nagainst.upload = {given}")));
    let project = service.get("/api/v1/projects")["items"][0]["id"].take();
    let settings = json!({ "recipe": { "name": "sample", "build": "true", "artifacts": ["out"], "source": { "upload": stored } } });
    service.put(&format!("/api/v1/projects/{}/settings", text(&project)), settings);

    let fake_worker = FakeWorker::join(&service, "one", &[]);
    ["snapshot", "built"].into_iter().for_each(|bytes| fake_worker.finish(&fake_worker.lease(), bytes));
    let lease = fake_worker.lease();
    assert_eq!(fake_worker.on(&lease, "lacking", &json!([Digest::of("promised")])).ok()["blobs"], json!([]));
    age_blobs(&service);
    assert_eq!(kept(&service, &all), all[..6]);
    fake_worker.report(&lease, "promised").ok();

    service.post(&format!("/api/v1/checks/{check}/cancel"), json!({}));
    age_blobs(&service);
    assert_eq!(kept(&service, &all), ["stored"]);
    eventually("the objects go", || (service.sql("select count(*) from orphan_objects") == "0").then_some(()));
}

#[test]
fn a_team_over_its_size_loses_its_least_recently_used_blobs() {
    // 21 bytes.
    let service = Service::start_with(&[&["--workers", "0", "--keep-gib", "0.00000002"][..], &EAGER].concat());
    let all = ["asked for!", "the oldest", "the middle", "the newest", "of another"];
    all[..4].iter().for_each(|bytes| drop(upload(&service, bytes)));
    service.post("/api/v1/teams", json!({ "name": "other" }));
    answer(service.request(Method::POST, "/api/v1/uploads?team=other").body(all[4])).ok();
    service.get(&format!("/api/v1/uploads/{}", Digest::of(all[0])));
    service.sql("update blobs set used_at = used_at - interval '2 hours'");
    eventually("blobs go", || (kept(&service, &all) != all).then_some(()));
    assert_eq!(kept(&service, &all), ["asked for!", "the newest", "of another"]);
}

#[test]
fn a_worker_downloads_a_source_once_unless_it_is_over_the_bound() {
    let transfers = ["1", "0"].map(|bound| {
        let service = Service::start();
        let _worker = service.worker("one", &["--cache-gib", bound]);
        assert_eq!(
            service.ended(&service.submit(&recipe("cp in out", "runs = 3\nsource.files.in = 'x'")))["verdict"],
            "reproducible"
        );
        assert_eq!(files_in(&service.home.path().join("one/sources")).to_string(), bound);
        let metrics = service.get("/metrics");
        let counted = text(&metrics).split_once(r#"_count{route="/api/v1/leases/{id}/blobs/{sha256}",status="200"} "#);
        counted.unwrap().1.lines().next().unwrap().parse::<u32>().unwrap()
    });
    // Three builds and two stress runs need the source.
    assert_eq!(transfers[1] - transfers[0], 4);
}

/// It runs the commands of the manual, as they stand there.
#[test]
fn a_backup_of_a_running_service_restores_everything() {
    let manual = include_str!("../../../docs/operations.md");
    let run = |heading: &str, at: &Path, data: &Path, url: &str| {
        let commands = manual.split(heading).nth(1).unwrap().split("```").nth(1).unwrap().strip_prefix("sh").unwrap();
        let program = Path::new(crate::support::PROGRAM).parent().unwrap();
        shell(at, &format!("export PATH={program:?}:$PATH SAMEBITS_DATA={data:?} DATABASE_URL='{url}'{commands}"))
    };
    let old = Service::start_with(&["--workers", "1"]);
    let finished = old.submit(&recipe(STAMPED, "source.files = {}"));
    let report = old.ended(&finished);
    let project = format!("/api/v1/projects/{}", text(&old.get("/api/v1/projects")["items"][0]["id"]));
    old.put(&format!("{project}/secrets/PASSWORD"), json!({ "value": "long enough" }));
    let needs_later =
        "toolchain = [{ name = 'a', requires = ['later'] }]\nprepare = 'test \"$PASSWORD\" = \"long enough\"'";
    let waiting = old.submit(&recipe("cp in out", &format!("source.files.in = 'x'\n{needs_later}")));
    eventually("its source is fetched", || text(&old.report(&waiting)["summary"]).contains("later").then_some(()));

    let (home, database) = (folder(&[]), folder(&[]));
    run("### Back up", home.path(), &old.data(), &old.database_url());
    let (admin, data, cluster) =
        (old.admin.clone(), home.path().join("data"), Cluster::start(database.path()).unwrap());
    drop(old);
    assert!(run("### Restore", home.path(), &data, &cluster.url()).ends_with(" sound, 0 damaged"));

    let arguments = ["--workers", "1", "--label", "later", "--host-network", "--database-url", &cluster.url()];
    let new = Service::start_in(home, samebits(), &arguments);
    assert_eq!((&new.admin, &new.report(&finished)["differences"]), (&admin, &report["differences"]));
    for artifact in items(&report["runs"]).map(|run| text(&run["artifacts"][0]["sha256"])) {
        assert_eq!(
            Digest::of(text(&new.get(&format!("/api/v1/checks/{finished}/artifacts/{artifact}")))).to_string(),
            artifact
        );
    }
    assert_eq!(new.ended(&waiting)["verdict"], "reproducible");

    shell(&data, "set -- blobs/*/*/*; rm $1; printf X | dd of=$2 conv=notrunc");
    let verified =
        samebits().args(["verify-blobs", "--database-url", &cluster.url(), "--data"]).arg(data).output().unwrap();
    assert!(verified.status.code() == Some(1) && verified.stdout.ends_with(b" 2 damaged\n"), "{verified:?}");
}
