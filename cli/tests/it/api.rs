//! What the routes make of bad and repeated input.

use std::io::{Read, Write};
use std::net::TcpStream;

use reqwest::Method;
use samebits_model::digest::Digest;
use serde_json::json;

use crate::support::service::{Service, answer};
use crate::support::{items, recipe, text};

#[test]
fn errors_are_problem_documents_that_name_the_field() {
    let service = Service::start();
    let cases = [
        ("checks", recipe("true", "[source]\ngti = 'x'"), 422, json!("source.gti")),
        ("checks", recipe("true", ""), 422, json!("source")),
        ("checks", recipe("true", "runs = 1000000"), 422, json!("runs")),
        ("checks", r#"{"name": "a\u0000", "build": "b", "artifacts": ["c"]}"#.into(), 422, json!("name")),
        ("tokens", r#"{"name": "a", "role": "king"}"#.into(), 422, json!("role")),
        ("tokens", r#"{"role": "read"}"#.into(), 422, json!("name")),
        ("teams", "{".into(), 400, json!(null)),
        ("checks/nonsense/cancel", String::new(), 404, json!(null)),
        ("checks/x/recipe", String::new(), 405, json!(null)),
    ];
    for (route, body, status, field) in cases {
        let response = service.request(Method::POST, &format!("/api/v1/{route}")).body(body.clone()).send().unwrap();
        assert_eq!(response.headers()["content-type"], "application/problem+json");
        let problem: serde_json::Value = response.json().unwrap();
        assert_eq!((&problem["status"], &problem["field"]), (&json!(status), &field), "{body}: {problem}");
    }
}

#[test]
fn a_body_past_its_limit_is_refused_before_it_is_sent() {
    let service = Service::start();
    for (route, length) in [("checks", 2u64 << 20), ("uploads", 5 << 30)] {
        let mut stream = TcpStream::connect(&service.url["http://".len()..]).unwrap();
        write!(
            stream,
            "POST /api/v1/{route} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {}\r\nContent-Length: {length}\r\n\r\n",
            service.admin
        )
        .unwrap();
        let mut status = [0; 12];
        stream.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 413");
    }
}

#[test]
fn an_upload_streams_and_counts_only_with_the_right_hash() {
    const SIZE: u64 = 400 << 20;
    let service = Service::start();
    let route = format!("/api/v1/uploads/{}", Digest::of("right"));
    assert_eq!(answer(service.request(Method::PUT, &route).body("wrong")).status, 422);
    assert_eq!(answer(service.request(Method::GET, &route)).status, 404);

    let large = reqwest::blocking::Body::new(std::io::repeat(7).take(SIZE));
    assert_eq!(answer(service.request(Method::POST, "/api/v1/uploads").body(large)).ok()["size"], SIZE);
    let status = std::fs::read_to_string(format!("/proc/{}/status", service.process.0.id())).unwrap();
    let peak_kib: u64 = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
    assert!(peak_kib * 1024 < SIZE / 2, "the server grew to {peak_kib} KiB");
}

#[test]
fn an_idempotency_key_gives_one_check() {
    let service = Service::start();
    let submit = |build| {
        answer(
            service
                .request(Method::POST, "/api/v1/checks")
                .header("idempotency-key", "k")
                .body(recipe(build, "source.files = {}")),
        )
    };
    let ids: Vec<_> = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| submit("true").ok())).map(|sent| sent.join().unwrap()).into()
    });
    assert!(ids.iter().all(|id| *id == ids[0]));
    assert_eq!(submit("false").status, 422);
    assert_eq!(items(&service.get("/api/v1/checks")["items"]).count(), 1);
}

#[test]
fn lists_page_by_key_and_a_check_joins_the_project_of_its_name() {
    let service = Service::start();
    let mut submitted: Vec<_> = (0..5).map(|_| service.submit(&recipe("true", "source.files = {}"))).collect();
    let projects = service.get("/api/v1/projects");
    assert_eq!(
        items(&projects["items"]).map(|project| text(&project["latest"]["id"])).collect::<Vec<_>>(),
        [&submitted[4]]
    );

    let route = format!("/api/v1/projects/{}/checks?limit=2", text(&projects["items"][0]["id"]));
    let mut page = service.get(&route);
    loop {
        for check in items(&page["items"]) {
            assert_eq!(check["id"], submitted.pop().unwrap());
        }
        let Some(next) = page["next"].as_str() else { break };
        page = service.get(&format!("{route}&after={next}"));
    }
    assert!(submitted.is_empty());
    assert!(text(&service.get("/metrics")).contains("samebits_tasks{state=\"queued\"} 5"));
}

/// Every change to the API shows up in review as a change to this file. `UPDATE_OPENAPI=1` rewrites it.
#[test]
fn the_openapi_document_in_the_docs_is_the_one_that_the_handlers_make() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/openapi.json");
    let made = answer(Service::start().anonymous(Method::GET, "/api/openapi.json")).ok();
    if std::env::var_os("UPDATE_OPENAPI").is_some() {
        std::fs::write(file, format!("{made:#}\n")).unwrap();
    }
    assert!(
        std::fs::read_to_string(file).unwrap() == format!("{made:#}\n"),
        "docs/openapi.json is out of date; set UPDATE_OPENAPI=1"
    );
    for reference in made.to_string().split("\"$ref\":\"#").skip(1).map(|rest| rest.split('"').next().unwrap()) {
        assert!(made.pointer(reference).is_some(), "{reference} is not defined");
    }
}
