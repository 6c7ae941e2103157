//! A real S3 server on loopback. Tests that use it begin with `on_s3_`,
//! by which `scripts/test` leaves them out where it is missing.

use std::net::TcpListener;
use std::process::{Command, Stdio};

use axum::Router;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use axum::response::IntoResponse;
use base64::prelude::*;
use samebits_model::digest::Digest;
use tempfile::TempDir;

use super::http_server::HttpServer;
use super::service::http_client;
use super::{Process, eventually, folder, samebits};

pub const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "test-key"), ("AWS_SECRET_ACCESS_KEY", "test-secret")];
pub const ARGUMENTS: &str = "server -s3 -s3.port.iceberg=0 -master.telemetry=false -master.peers=none \
    -master.volumeSizeLimitMB=256 -volume.max=32 -volume.minFreeSpace=100MiB";
pub const MISSING: &str = "this test needs `weed` on PATH; scripts/install-tools seaweedfs installs it";

pub struct Seaweed {
    endpoint: String,
    ports: Vec<u16>,
    process: Process,
    _data: TempDir,
}

impl Seaweed {
    pub fn start() -> Self {
        let (data, mut command) = (folder(&[]), Command::new("weed"));
        command.args(ARGUMENTS.split(' ')).args(["-ip=127.0.0.1", "-dir=."]).current_dir(data.path()).envs(KEYS);
        let listeners = [(); 8].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let ports: Vec<_> = listeners.into_iter().map(|listener| listener.local_addr().unwrap().port()).collect();
        for (part, ports) in ["s3", "master", "volume", "filer"].into_iter().zip(ports.chunks(2)) {
            command.args([format!("-{part}.port={}", ports[0]), format!("-{part}.port.grpc={}", ports[1])]);
        }
        let process = Process(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect(MISSING));
        let (endpoint, http) = (format!("http://127.0.0.1:{}", ports[0]), http_client());
        eventually("SeaweedFS answers", || http.get(format!("{endpoint}/healthz")).send().ok());
        Self { endpoint, ports, process, _data: data }
    }

    /// The same store, behind a gateway that refuses a body which lacks its stated SHA-256.
    /// Amazon's does that itself, and SeaweedFS 4.18 does not.
    pub fn behind_checksums(&self) -> HttpServer {
        let endpoint = self.endpoint.clone();
        let forward = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let is_right = |stated: &HeaderValue| *stated == BASE64_STANDARD.encode(Digest::of(&body).0);
            if !headers.get("x-amz-checksum-sha256").is_none_or(is_right) {
                return StatusCode::BAD_REQUEST.into_response();
            }
            let client = reqwest::Client::builder().no_proxy().build().unwrap();
            let answer =
                client.request(method, format!("{endpoint}{uri}")).headers(headers).body(body).send().await.unwrap();
            (answer.status(), answer.headers().clone(), answer.bytes().await.unwrap()).into_response()
        };
        HttpServer::serve(Router::new().fallback(forward).layer(DefaultBodyLimit::disable()))
    }

    /// Our program, set to keep blobs here. SeaweedFS makes the bucket on the first write.
    pub fn samebits(&self) -> Command {
        let mut command = samebits();
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("AWS_")) {
            command.env_remove(name);
        }
        command.envs(KEYS).env("AWS_ENDPOINT", &self.endpoint).env("SAMEBITS_BUCKET", "s3://builds/some/prefix");
        command
    }
}

impl Drop for Seaweed {
    fn drop(&mut self) {
        self.process.end_with(nix::sys::signal::Signal::SIGKILL);
        for entry in std::fs::read_dir("/tmp").unwrap().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with("seaweedfs-") && self.ports.iter().any(|port| name.ends_with(&format!("-{port}.sock")))
            {
                let _ = std::fs::remove_file(entry.path());
            }
        }
    }
}
