//! The dashboard: one struct for each page. It renders what it is given and decides nothing.

mod badge;
mod check;
pub mod differences;
mod matrix;
mod readme_badge;

use askama::Template;
use chrono::{DateTime, Utc};
use samebits_model::api::{CheckSummary, Page, Problem, Project, Worker};

use self::badge::Badge;
pub use self::check::{CheckPage, ComparisonPage, LogPage};
pub use self::readme_badge::ReadmeBadge;

pub const STYLE: &str = include_str!("../static/style.css");

/// The media type and text of a file under `/static/`.
pub fn asset(name: &str) -> Option<(&'static str, &'static str)> {
    match name {
        "style.css" => Some(("text/css; charset=utf-8", STYLE)),
        "live.js" => Some(("text/javascript; charset=utf-8", include_str!("../static/live.js"))),
        "icon.svg" => Some(("image/svg+xml", include_str!("../static/icon.svg"))),
        _ => None,
    }
}

/// Who is signed in.
pub struct Viewer {
    pub name: String,
    pub may_submit: bool,
    /// The team that the page is about.
    pub team: String,
    pub teams: Vec<String>,
}

#[derive(Template)]
#[template(path = "overview.html")]
pub struct OverviewPage {
    pub viewer: Option<Viewer>,
    pub projects: Page<Project>,
    pub checks: Vec<CheckSummary>,
    pub server_url: String,
}

/// The checks of a team or of a project.
#[derive(Template)]
#[template(path = "checks.html")]
pub struct ChecksPage {
    pub viewer: Option<Viewer>,
    pub title: String,
    pub checks: Page<CheckSummary>,
}

#[derive(Template)]
#[template(path = "workers.html")]
pub struct WorkersPage {
    pub viewer: Option<Viewer>,
    pub workers: Page<Worker>,
    pub server_url: String,
}

#[derive(Template)]
#[template(path = "sign_in.html")]
pub struct SignInPage<'a> {
    pub viewer: Option<Viewer>,
    pub next: &'a str,
    pub complaint: Option<&'a str>,
}

#[derive(Template)]
#[template(path = "error.html")]
pub struct ErrorPage<'a> {
    pub viewer: Option<Viewer>,
    pub problem: &'a Problem,
}

fn when(time: &DateTime<Utc>) -> String {
    time.format("%Y-%m-%d %H:%M UTC").to_string()
}

fn short_commit(commit: &str) -> &str {
    commit.get(..10).unwrap_or(commit)
}

fn any_unfinished(checks: &[CheckSummary]) -> bool {
    checks.iter().any(|check| !check.state.has_ended())
}
