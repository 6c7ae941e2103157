//! Small servers on loopback, standing in for the world outside.

use std::path::Path;
use std::process::{Command, Stdio};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Path as Route, RawQuery};
use axum::http::{HeaderMap, Method, Response, StatusCode};
use axum::routing::{any, get};
use tokio::runtime::Runtime;

pub struct HttpServer {
    pub url: String,
    _runtime: Runtime,
}

impl HttpServer {
    pub fn serve(router: Router) -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(async { axum::serve(listener, router).await });
        Self { url, _runtime: runtime }
    }

    /// Serves the folder's files under `/files/`, and its repositories under `/git/`.
    pub fn of_folder(folder: &Path) -> Self {
        Self::serve(folder_routes(folder))
    }
}

pub fn folder_routes(folder: &Path) -> Router {
    let (files, repositories) = (folder.to_owned(), folder.to_owned());
    let file =
        async move |Route(name): Route<String>| std::fs::read(files.join(name)).map_err(|_| StatusCode::NOT_FOUND);
    let git = async move |Route(path): Route<String>,
                          RawQuery(query): RawQuery,
                          method: Method,
                          headers: HeaderMap,
                          body: Bytes| {
        git_backend(&repositories, &path, &query.unwrap_or_default(), &method, &headers, &body)
    };
    Router::new().route("/files/{*name}", get(file)).route("/git/{*path}", any(git))
}

fn git_backend(
    root: &Path,
    path: &str,
    query: &str,
    method: &Method,
    headers: &HeaderMap,
    body: &[u8],
) -> Response<Body> {
    let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap());
    let mut backend = Command::new("git")
        .args(["-c", "uploadpack.allowFilter=true", "-c", "uploadpack.allowAnySHA1InWant=true", "http-backend"])
        .env("GIT_PROJECT_ROOT", root)
        .envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("PATH_INFO", &format!("/{path}")),
            ("QUERY_STRING", query),
            ("REQUEST_METHOD", method.as_str()),
        ])
        .envs([
            ("CONTENT_TYPE", header("content-type")),
            ("GIT_PROTOCOL", header("git-protocol")),
            ("HTTP_CONTENT_ENCODING", header("content-encoding")),
        ])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    std::io::Write::write_all(&mut backend.stdin.take().unwrap(), body).unwrap();
    let output = backend.wait_with_output().unwrap().stdout;
    let (head, body) = output.split_at(output.windows(4).position(|window| window == b"\r\n\r\n").unwrap());
    let fields = str::from_utf8(head).unwrap().lines().filter_map(|line| line.split_once(": "));
    let response = fields.fold(Response::builder(), |response, (name, value)| match name {
        "Status" => response.status(&value[..3]),
        _ => response.header(name, value),
    });
    response.body(body[4..].to_vec().into()).unwrap()
}
