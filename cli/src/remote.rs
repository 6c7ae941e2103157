//! What the commands that talk to a server share.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use clap::Args;
use reqwest::{Method, StatusCode};
use samebits_model::api::{CiIdentity, CiToken, Page};
use samebits_model::digest::Digest;
use samebits_model::ids::{CheckId, ProjectId};
use samebits_model::recipe::Timeout;
use samebits_model::report::Report;
use samebits_worker::client::{Call, Client, TRANSFER_TIMEOUT};
use serde::de::DeserializeOwned;
use url::Url;

use crate::terminal::progress;

/// How long `--wait` bears with a server that does not answer.
pub const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Args)]
#[command(next_help_heading = "Server")]
pub struct Connection {
    #[arg(long, env = "SAMEBITS_URL", value_name = "URL", value_parser = server_url)]
    server: Option<Url>,
    /// Better given in the environment, where other users cannot see it
    #[arg(long, env = "SAMEBITS_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Read the token from this file. A token wins over the variable, and this option over a token
    #[arg(long, env = "SAMEBITS_TOKEN_FILE", value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// The team to act for, if the token has several
    #[arg(long, env = "SAMEBITS_TEAM")]
    team: Option<String>,
    /// In a CI job with no token: the id of the project that trusts this repository
    #[arg(long, env = "SAMEBITS_PROJECT", value_name = "ID")]
    project: Option<String>,
    /// With --project, the job's OpenID Connect token, whose audience is the server's URL
    #[arg(long, env = "SAMEBITS_ID_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    id_token: Option<String>,
}

impl Connection {
    pub fn client(&self) -> Result<Client> {
        let server = self.server()?;
        // `up` has people export the file's name, and a token that they then give for one command must count.
        let exported = std::env::var_os("SAMEBITS_TOKEN_FILE").map(PathBuf::from);
        let has_token = self.token.as_ref().is_some_and(|token| !token.is_empty());
        let token = match self.token_file.as_ref().filter(|_| !has_token || self.token_file != exported) {
            Some(file) => {
                fs::read_to_string(file).with_context(|| format!("cannot read the token in {}", file.display()))?
            }
            None if !has_token && let Some(project) = self.project.as_ref().filter(|id| !id.is_empty()) => {
                self.exchange_identity(project)?
            }
            None => self.token.clone().context("there is no token; set SAMEBITS_TOKEN, or pass --token-file")?,
        };
        Client::new(server, &token, self.team.as_deref())
    }

    /// For the routes that take no token.
    pub fn anonymous_client(&self) -> Result<Client> {
        Client::new(self.server()?, "none", None)
    }

    fn server(&self) -> Result<&Url> {
        self.server.as_ref().context("there is no server; set SAMEBITS_URL, or pass --server")
    }

    fn exchange_identity(&self, project: &str) -> Result<String> {
        let project: ProjectId = project.parse().ok().context("--project takes the project's id, and not its name")?;
        let id_token = self.id_token.clone().context("--project needs the job's identity in SAMEBITS_ID_TOKEN")?;
        let request = self.anonymous_client()?.post(&format!("projects/{project}/ci-tokens"));
        Ok(request.json(&CiIdentity { id_token }).call_for::<CiToken>()?.token)
    }
}

pub fn duration(text: &str) -> Result<Timeout, String> {
    text.to_owned().try_into()
}

fn server_url(text: &str) -> Result<Url, &'static str> {
    Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("it must be a URL that begins with http:// or https://")
}

/// Sends a file unless the team has it already.
pub fn upload(client: &Client, file: &Path) -> Result<Digest> {
    let digest = samebits_executor::hash_file(file)?;
    let route = format!("uploads/{digest}");
    match client.get(&route).call() {
        Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => {
            progress(format_args!("upload {}", samebits_model::limits::size(file.metadata()?.len())));
            client.request(Method::PUT, &route).body(File::open(file)?).timeout(TRANSFER_TIMEOUT).call()?
        }
        answer => answer?,
    };
    Ok(digest)
}

/// Shows a check's progress until it ends. If the time is up first, that is an error, and the check goes on.
pub fn follow(client: &Client, check: CheckId, timeout: Option<Timeout>) -> Result<Report> {
    let (mut shown, mut answered_at, began) = (HashSet::new(), Instant::now(), Instant::now());
    let is_overdue = || timeout.filter(|timeout| began.elapsed() >= timeout.0);
    loop {
        let report: Report = match client.get(&format!("checks/{check}?wait=1")).call_for() {
            Err(error) if error.is_passing() && answered_at.elapsed() < PATIENCE && is_overdue().is_none() => {
                thread::sleep(Duration::from_secs(1));
                continue;
            }
            answer => answer?,
        };
        if report.state.has_ended() {
            return Ok(report);
        }
        if let Some(timeout) = is_overdue() {
            bail!(
                "the check has not ended after {timeout}, and goes on at {}. {}",
                report.url.unwrap_or_default(),
                report.summary
            );
        }
        answered_at = Instant::now();
        for task in report.pending {
            let place = task
                .host
                .map(|host| format!("on {host}"))
                .or(task.waiting_for.map(|reason| format!("waiting for {reason}")));
            let line = format!("{}: {}", task.description, place.unwrap_or_default());
            if shown.insert((task.id, line.clone())) {
                progress(line);
            }
        }
    }
}

/// Every item of a paged list.
pub fn list<T: DeserializeOwned>(client: &Client, route: &str) -> Result<Vec<T>> {
    let mut page: Page<T> = client.get(route).call_for()?;
    let mut items = Vec::new();
    loop {
        items.extend(page.items);
        let Some(next) = page.next else { return Ok(items) };
        page = client.get(route).query(&[("after", next)]).call_for()?;
    }
}
