//! What was not tested does not pass, and what is known is told at once.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use nix::sys::signal::Signal;
use samebits_model::digest::Digest;
use serde_json::{Value, json};

use crate::support::http_server::{HttpServer, folder_routes};
use crate::support::service::Service;
use crate::support::{
    Checked, PROGRAM, Process, assert_out, check, check_folder, eventually, factors_with, folder, items, recipe,
    reported, samebits, shell, text,
};

/// The line that an inconclusive check offers.
fn skip_line(checked: &Checked) -> &str {
    assert_eq!(checked.status, 4, "{}", checked.report["summary"]);
    text(&checked.report["shortfall"]).split('`').find(|part| part.starts_with("vary.skip")).unwrap()
}

#[test]
fn a_build_that_loses_the_supervisor_is_inconclusive_until_the_recipe_accepts_it() {
    let build = "grep -q 'TracerPid:.0' /proc/self/status; date -u +%Y > out";
    let checked = check(&recipe(build, ""));
    assert_eq!(skip_line(&checked), r#"vary.skip = ["time", "kernel", "file-order", "random"]"#);
    assert!(text(&checked.report["summary"]).contains("fails under the supervisor"));
    assert_eq!(check(&recipe(build, skip_line(&checked))).status, 0);
}

#[test]
fn a_factor_that_the_machine_cannot_vary_counts_only_if_a_step_asks() {
    let on_one_processor = |build| {
        let source = folder(&[("samebits.toml", &recipe(build, "vary.skip = ['umask']"))]);
        reported(Command::new("taskset").args(["-c", "0", PROGRAM, "check"]).arg(source.path()))
    };
    assert_eq!(on_one_processor("echo > out").status, 0);
    assert_eq!(skip_line(&on_one_processor("nproc > out")), r#"vary.skip = ["umask", "cpus"]"#);
}

#[test]
fn an_error_in_the_supervisor_is_recorded() {
    let source = folder(&[
        ("samebits.toml", &recipe("cc -m32 -o year year.c; strace -o /dev/null ./year > out", "")),
        ("year.c", "#include <stdio.h>\n#include <time.h>\nint main(void) { printf(\"%ld\", time(0) / 31556952); }"),
    ]);
    let checked = check_folder(source.path());
    assert_eq!(skip_line(&checked), r#"vary.skip = ["time"]"#);
    assert!(text(&checked.report["factors"]["time"]["reason"]).contains("could not answer `year`"));
}

#[test]
fn random_bytes_under_a_debugger_are_not_blamed_on_scheduling() {
    let report = check(&recipe("strace -o /dev/null head -c 16 /dev/urandom > out", "budget.runs = 4")).report;
    assert_eq!((text(&report["verdict"]), factors_with(&report, "matters")), ("nondeterministic", vec![]));
    assert!(text(&report["factors"]["scheduling"]["reason"]).ends_with("random could not be held"));
}

#[test]
fn any_client_of_a_port_on_this_machine_is_untested_unless_it_downloads() {
    let served = folder(&[("word", "fetched")]);
    let http_server = HttpServer::serve(folder_routes(served.path()));
    let status = |build: &str| {
        let build = build.replace("LINK", &format!("{}/files/word", http_server.url));
        let source = folder(&[("samebits.toml", &recipe(&build, "network = true\nenv.no_proxy = '*'"))]);
        check_folder(source.path()).status
    };
    let port = http_server.url.rsplit(':').next().unwrap();
    let client = &format!("bash -c 'exec 3<>/dev/tcp/127.0.0.1/{port}'; echo > out");
    assert_eq!(status(client), 4);
    assert_eq!(status(&format!("export PIP_INDEX_URL=LINK; {client}")), 0);
    assert_eq!(status("curl -sS LINK > out"), 0);
}

#[test]
fn work_that_a_daemon_does_is_untested_and_gets_no_blame_and_no_fix() {
    let place = folder(&[]);
    let socket = place.path().join("daemon");
    let listener = UnixListener::bind(&socket).unwrap();
    // Like Docker's cache, it repeats its answer to each request.
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let request = BufReader::new(&client).lines().next().unwrap().unwrap();
            writeln!(client, "{}", Digest::of(request)).unwrap();
        }
    });
    let ask = |wrapper: &str, request: &str| {
        let client = format!("$s = IO::Socket::UNIX->new(q({})); print $s qq(@ARGV\\n); print <$s>", socket.display());
        let source = folder(&[(
            "samebits.toml",
            &recipe(&format!("{wrapper} perl -MIO::Socket::UNIX -e '{client}' {request} > out"), ""),
        )]);
        reported(samebits().args(["check", "--no-isolation"]).arg(source.path()))
    };
    let (cached, missed) = (ask("", "same"), ask("", "$(umask)"));
    assert_eq!((cached.status, missed.status, &missed.report["fixes"]), (4, 1, &json!([])));
    for report in [cached.report, missed.report, ask("strace -o /dev/null", "same").report] {
        assert!(
            text(&report["summary"]).contains("`perl` handed work to a daemon outside the build"),
            "{}",
            report["summary"]
        );
        assert!(factors_with(&report, "matters").is_empty() && factors_with(&report, "no-effect").is_empty());
    }

    let own = "$l = IO::Socket::UNIX->new(Local => q(s), Listen => 1); IO::Socket::UNIX->new(q(./s)) or die";
    assert_eq!(check(&recipe(&format!("perl -MIO::Socket::UNIX -e '{own}'; touch out"), "")).status, 0);
}

#[test]
fn own_code_that_prepare_compiled_is_untested_if_it_reaches_an_artifact() {
    for (prepare, build, reached) in [
        ("cc -c stamp.c", "cc -o out stamp.o", Some("stamp.o")),
        ("cc -pipe -c stamp.c; ar rc $HOME/libs.a stamp.o; rm stamp.o", "cc -o out $HOME/libs.a", Some("~/libs.a")),
        ("cc -o tool stamp.c", "cp tool copy; mv copy out", Some("tool")),
        ("cc -o tool stamp.c; tar czf packed tool; rm tool", "tar xf packed; cp tool out", Some("packed")),
        ("cc -S stamp.c", "cc -o out stamp.s", Some("stamp.s")),
        ("sed s/d/e/ stamp.c > edited.c", "cp edited.c out", None),
        ("cc -o tool stamp.c", "mv tool out", Some("tool")),
        ("cc -o tool stamp.c", "./tool; echo > out", None),
        ("cp /bin/true downloaded", "cp downloaded out", None),
    ] {
        let files = [
            ("samebits.toml", &*recipe(build, &format!("prepare = '{prepare}'"))),
            ("stamp.c", "char *d = __DATE__; int main(void) {}"),
        ];
        let Checked { status, report } = check_folder(folder(&files).path());
        assert_eq!(status, if reached.is_some() { 4 } else { 0 }, "{prepare}: {}", report["summary"]);
        assert!(
            reached.is_none_or(|file| text(&report["summary"]).contains(&format!("own code into {file},"))),
            "{}",
            report["summary"]
        );
    }
}

/// The second run differs, and the third never ends.
const DIFFERS_THEN_HANGS: &str = "uname -n > out; [ $(uname -n) != sycamore-7 ] || { echo hanging; sleep 86404; }";

#[test]
fn a_cancelled_check_keeps_the_verdict_of_its_first_two_runs() {
    let service = Service::start_with(&["--workers", "1"]);
    let id = service.submit(&recipe(DIFFERS_THEN_HANGS, "runs = 3\nsource.files = {}"));
    eventually("the verdict", || (service.report(&id)["verdict"] == "nondeterministic").then_some(()));
    service.post(&format!("/api/v1/checks/{id}/cancel"), json!({}));
    let report = service.ended(&id);
    assert_eq!([&report["state"], &report["verdict"]], ["cancelled", "nondeterministic"]);
}

#[test]
fn an_interrupted_check_prints_what_it_knows() {
    let source = folder(&[("samebits.toml", &recipe(DIFFERS_THEN_HANGS, "runs = 20"))]);
    let mut command = samebits();
    command.args(["check", "--json"]).arg(source.path()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut process = Process(command.spawn().unwrap());
    let mut progress = BufReader::new(process.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(
        progress.any(|line| line.contains("the build is nondeterministic"))
            && progress.any(|line| line.contains("repeat run"))
    );
    process.signal(Signal::SIGINT);
    let report: Value = serde_json::from_reader(process.0.stdout.take().unwrap()).unwrap();
    assert_eq!(
        (process.0.wait().unwrap().code(), text(&report["state"]), items(&report["runs"]).count()),
        (Some(1), "cancelled", 2)
    );
    assert_eq!(report["differences"][0]["cause"], "hostname");
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_build_with_the_network_can_check_certificates_and_time_is_still_varied() {
    let server = "import http.server as h, ssl
s = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler); c = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
c.load_cert_chain('ca.pem', 'key'); s.socket = c.wrap_socket(s.socket, server_side=True); print(s.server_port, flush=True); s.serve_forever()";
    let source = folder(&[("word", "fetched")]);
    shell(
        source.path(),
        "openssl req -x509 -newkey ed25519 -nodes -days 1 -subj /CN=localhost -keyout key -out ca.pem; sleep 1",
    );
    let mut command = Command::new("python3");
    command.args(["-c", server]).current_dir(source.path()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = Process(command.spawn().unwrap());
    let port = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let checked = |build: &str, extra: &str| {
        let build = build.replace("URL", &format!("https://localhost:{port}/word"));
        std::fs::write(
            source.path().join("samebits.toml"),
            recipe(&build, &format!("network = true\nenv.no_proxy = 'localhost'\n{extra}")),
        )
        .unwrap();
        check_folder(source.path())
    };
    assert_out(&checked("curl -sS --cacert ca.pem URL > out", "").report, "fetched");
    assert_eq!(
        factors_with(&checked("curl -sS --cacert ca.pem URL > out; date -u +%Y >> out", "").report, "matters"),
        ["time"]
    );

    let stamps = "SSL_CERT_FILE=ca.pem python3 -c \"import time, urllib.request as r; r.urlopen('URL'); print(time.gmtime()[0])\" > out";
    let untested = checked(stamps, "");
    assert!(text(&untested.report["summary"]).contains("needed the real date"), "{}", untested.report["summary"]);
    assert_eq!(checked(stamps, skip_line(&untested)).status, 0);
}

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_download_that_fails_for_a_passing_reason_is_tried_again_and_is_our_trouble() {
    let served = folder(&[("app/word", "fetched")]);
    shell(served.path(), "tar cf app.tar app; cd app; git init -q; git add .; git commit -qm one");
    let refusals = Arc::new(AtomicUsize::new(0));
    let left = refusals.clone();
    let refuse = move |request: Request, next: Next| {
        let refuses = left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).is_ok();
        async move { if refuses { StatusCode::SERVICE_UNAVAILABLE.into_response() } else { next.run(request).await } }
    };
    let http_server = HttpServer::serve(folder_routes(served.path()).layer(from_fn(refuse)));
    let sha256 = Digest::of(std::fs::read(served.path().join("app.tar")).unwrap());
    let download = format!("source = {{ url = '{}/files/app.tar', sha256 = '{sha256}' }}", http_server.url);
    for source in [
        download.clone(),
        format!("source.git = '{}/git/app'", http_server.url),
        format!("prepare = 'curl -fsSO {}/files/app/word'", http_server.url),
    ] {
        refusals.store(1, Ordering::Relaxed);
        assert_out(&check(&recipe("cp word out", &source)).report, "fetched");
    }
    refusals.store(99, Ordering::Relaxed);
    let output = samebits()
        .arg("check")
        .arg(folder(&[("samebits.toml", &recipe("cp word out", &download))]).path())
        .output()
        .unwrap();
    assert!(output.status.code() == Some(2) && crate::support::stderr(&output).contains("503"));
}
