//! Checks with many artifacts or sections, and large blobs.

use reqwest::Method;
use samebits_model::digest::Digest;
use serde_json::{Value, json};

use crate::support::fake_worker::FakeWorker;
use crate::support::seaweed::Seaweed;
use crate::support::service::{Service, answer, http_client};
use crate::support::{folder, items, recipe, text};

fn requests_to(service: &Service, route: &str) -> usize {
    let (metrics, start) =
        (service.get("/metrics"), format!("samebits_request_seconds_count{{route=\"/api/v1/leases/{{id}}/{route}\""));
    text(&metrics)
        .lines()
        .filter(|line| line.starts_with(&start))
        .map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap())
        .sum()
}

#[test]
fn many_artifacts_travel_in_batches_and_the_report_lists_those_that_differ_first() {
    let service = Service::start_with(&["--workers", "1"]);
    let build = "mkdir out; for n in $(seq 1200); do echo $n > out/$n; done; uname -n > out/last";
    let check = service.submit(&recipe(build, "source.files = {}\nverdict_only = true"));
    let run = service.ended(&check)["runs"][0].take();
    assert_eq!(
        json!([items(&run["artifacts"]).count(), run["unlisted_artifacts"], run["artifacts"][0]["path"]]),
        json!([200, 1001, "out/last"])
    );
    assert_eq!(
        items(&service.get(&format!("/api/v1/checks/{check}?all_artifacts=true"))["runs"][0]["artifacts"]).count(),
        1201
    );
    assert_eq!(service.get(&format!("/api/v1/checks/{check}/artifacts/{}", Digest::of("777\n"))), 777);
    assert_eq!(requests_to(&service, "blobs"), 3);
}

#[test]
fn the_page_of_a_running_check_has_one_row_for_an_artifact_with_too_many_sections() {
    let service = Service::start_with(&["--workers", "0", "--lease-seconds", "3600"]);
    let (check, worker) =
        (service.submit(&recipe("true", "source.files = {}\nruns = 3")), FakeWorker::join(&service, "one", &[]));
    ["source", "first", "second"].into_iter().for_each(|bytes| worker.finish(&worker.lease(), bytes));
    service.sql(
        "insert into outlines (team_id, artifact_sha256, analysis) select team_id, sha256, 1 from artifacts;
         insert into sections select id, n, jsonb_build_array(jsonb_build_object('kind', 'section', 'name', n::text)), 1, artifact_sha256
         from outlines, generate_series(1, 10001) n",
    );
    assert!(text(&service.get(&format!("/checks/{check}"))).contains("1 of 1 differ"));
    assert_eq!(service.get(&format!("/api/v1/checks/{check}/matrix?within=out"))["unstable"], 10001);
}

#[test]
fn on_s3_large_blobs_pass_no_server_and_wrong_bytes_are_refused() {
    let seaweed = Seaweed::start();
    let (gateway, mut command) = (seaweed.behind_checksums(), seaweed.samebits());
    command.env("AWS_ENDPOINT", &gateway.url);
    let service = Service::start_in(folder(&[]), command, &["--workers", "0", "--lease-seconds", "3600"]);
    let large = recipe("seq 400000 > out; uname -n >> out", "source.files = {}\nverdict_only = true");
    let (check, fake) = (service.submit(&large), FakeWorker::join(&service, "fake", &[]));
    let (lease, blob) = (fake.lease(), format!("blobs/{}", Digest::of("right")));
    let signed = fake.on(&lease, &format!("{blob}/upload-url"), &Value::Null).ok();
    let upload = |bytes: &'static str| {
        let (name, value) = signed["headers"].as_object().unwrap().iter().next().unwrap();
        let sent =
            answer(http_client().request(Method::PUT, text(&signed["url"])).header(name, text(value)).body(bytes));
        [sent.status, fake.on(&lease, &format!("{blob}/receipt"), &signed["receipt"]).status]
    };
    assert_eq!([upload("wrong"), upload("right")], [[400, 422], [200, 200]]);
    assert_eq!(fake.on(&lease, &format!("blobs/{}/receipt", Digest::of("other")), &signed["receipt"]).status, 422);
    fake.post(&format!("workers/{}/notice", fake.id), &Value::Null).ok();
    fake.on(&lease, "release", &json!({})).ok();

    let _worker = service.worker("real", &[]);
    assert_eq!(service.ended(&check)["differences"][0]["cause"], "hostname");
    assert_eq!(requests_to(&service, "blobs/{sha256}/receipt"), 3 + 2);
    assert!(text(&service.get("/metrics")).contains(r#"download-url",status="200"} 2"#));
}
