//! A server with a database of its own, and workers for it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Process, database, eventually, folder, items, samebits, text};

pub struct Service {
    pub process: Process,
    pub url: String,
    pub sign_in_link: String,
    pub admin: String,
    pub home: TempDir,
    http: Client,
}

pub struct Answer {
    pub status: u16,
    pub body: Value,
}

impl Service {
    pub fn start() -> Self {
        Self::start_with(&["--workers", "0"])
    }

    pub fn start_with(arguments: &[&str]) -> Self {
        Self::start_in(folder(&[]), samebits(), arguments)
    }

    /// It gets a new database, unless the command or the arguments name one, or `home` has had a service before.
    pub fn start_in(home: TempDir, mut command: Command, arguments: &[&str]) -> Self {
        let remembered = home.path().join("database-url");
        if !arguments.contains(&"--database-url")
            && command.get_envs().all(|(name, url)| name != "DATABASE_URL" || url.is_none())
        {
            let url = fs::read_to_string(&remembered).unwrap_or_else(|_| database::create());
            fs::write(&remembered, &url).unwrap();
            command.env("DATABASE_URL", url);
        }
        Self::up(home, command, arguments)
    }

    /// As a user runs it, which with no database named starts a private Postgres.
    pub fn up(home: TempDir, mut command: Command, arguments: &[&str]) -> Self {
        let data = home.path().join("data");
        command
            .args(["up", "--data"])
            .arg(&data)
            .args(arguments)
            .env("SAMEBITS_LISTEN", "127.0.0.1:0")
            .env("SAMEBITS_LOG", "warn");
        let mut process = Process(command.stdout(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(process.0.stdout.as_mut().unwrap()).lines();
        let sign_in_link = lines.next().expect("`up` printed nothing").unwrap().rsplit(' ').next().unwrap().to_owned();
        let url = sign_in_link.split("/sign-in").next().unwrap().to_owned();
        let admin = fs::read_to_string(data.join("admin-token")).unwrap().trim().to_owned();
        Self { process, url, sign_in_link, admin, home, http: http_client() }
    }

    pub fn data(&self) -> PathBuf {
        self.home.path().join("data")
    }

    pub fn database_url(&self) -> String {
        fs::read_to_string(self.home.path().join("database-url")).unwrap()
    }

    /// For what the API rightly hides.
    pub fn sql(&self, query: &str) -> String {
        database::sql(&self.database_url(), query)
    }

    /// A worker process that has joined.
    pub fn worker(&self, host: &str, arguments: &[&str]) -> Process {
        let mut command = self.command(&self.token("worker", "default"));
        command.args(["worker", "--host", host, "--data"]).arg(self.home.path().join(host)).args(arguments);
        let worker = Process(command.env("SAMEBITS_LOG", "warn").spawn().unwrap());
        let is_it = |listed: &Value| listed["host"] == host && listed["online"] == true;
        eventually("the worker joins", || items(&self.get("/api/v1/workers")["items"]).any(is_it).then_some(()));
        worker
    }

    /// Our program, set to call this server.
    pub fn command(&self, token: &str) -> Command {
        let mut command = samebits();
        command.env("SAMEBITS_URL", &self.url).env("SAMEBITS_TOKEN", token);
        command
    }

    pub fn token(&self, role: &str, team: &str) -> String {
        text(&self.post("/api/v1/tokens", json!({ "name": format!("a {role}"), "role": role, "team": team }))["token"])
            .into()
    }

    pub fn anonymous(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url))
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.anonymous(method, path).bearer_auth(&self.admin)
    }

    pub fn get(&self, path: &str) -> Value {
        answer(self.request(Method::GET, path)).ok()
    }

    pub fn post(&self, path: &str, body: Value) -> Value {
        answer(self.request(Method::POST, path).json(&body)).ok()
    }

    pub fn put(&self, path: &str, body: Value) -> Value {
        answer(self.request(Method::PUT, path).json(&body)).ok()
    }

    /// Returns the status.
    pub fn delete(&self, path: &str) -> u16 {
        answer(self.request(Method::DELETE, path)).status
    }

    pub fn submit(&self, recipe: &str) -> String {
        let accepted = answer(self.request(Method::POST, "/api/v1/checks").body(recipe.to_owned()));
        assert_eq!(accepted.status, 202, "{}", accepted.body);
        text(&accepted.body["id"]).into()
    }

    pub fn report(&self, check: &str) -> Value {
        self.get(&format!("/api/v1/checks/{check}"))
    }

    pub fn ended(&self, check: &str) -> Value {
        let report = self.get(&format!("/api/v1/checks/{check}?wait=240"));
        assert!(report["state"] != "queued" && report["state"] != "running", "{report:#}");
        report
    }

    /// Waits until a running task of the check has printed `line`, and returns that task.
    pub fn task_printing(&self, check: &str, line: &str) -> Value {
        let has_printed = |task: &&Value| {
            self.get(&format!("/api/v1/checks/{check}/tasks/{}/log", text(&task["id"]))).to_string().contains(line)
        };
        eventually(line, || items(&self.report(check)["pending"]).find(has_printed).cloned())
    }
}

pub fn http_client() -> Client {
    #[expect(deprecated, reason = "the program itself uses ring")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder().no_proxy().timeout(None).redirect(reqwest::redirect::Policy::none()).build().unwrap()
}

/// A body that is not JSON comes back as a string.
pub fn answer(request: RequestBuilder) -> Answer {
    let response = request.send().unwrap();
    let (status, body) = (response.status().as_u16(), response.text().unwrap());
    Answer { status, body: serde_json::from_str(&body).unwrap_or(Value::String(body)) }
}

impl Answer {
    pub fn ok(self) -> Value {
        assert!((200..300).contains(&self.status), "{}: {}", self.status, self.body);
        self.body
    }
}
