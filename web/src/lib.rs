//! The dashboard: one struct for each page. It renders what it is given and decides nothing.

mod badge;
pub mod check;
pub mod differences;
mod evidence;
mod fix;
mod form;
mod hex_dump;
pub mod inspection;
mod map;
mod matrix;
pub mod overview;
pub mod project;
mod readme_badge;
pub mod study;
pub mod team;
pub mod verification;
mod viewer;
mod words;

use askama::Template;

use self::badge::Badge;
pub use self::form::Form;
pub use self::readme_badge::ReadmeBadge;
pub use self::viewer::Viewer;

pub const STYLE: &str = concat!(
    include_str!("../static/base.css"),
    include_str!("../static/parts.css"),
    include_str!("../static/figures.css")
);

/// The media type and text of a file under `/static/`.
pub fn asset(name: &str) -> Option<(&'static str, &'static str)> {
    const SCRIPT: &str = "text/javascript; charset=utf-8";
    match name {
        "style.css" => Some(("text/css; charset=utf-8", STYLE)),
        "live.js" => Some((SCRIPT, include_str!("../static/live.js"))),
        "controls.js" => Some((SCRIPT, include_str!("../static/controls.js"))),
        "icon.svg" => Some(("image/svg+xml", include_str!("../static/icon.svg"))),
        _ => None,
    }
}

#[derive(Template)]
#[template(path = "sign_in.html")]
pub struct SignInPage<'a> {
    pub next: &'a str,
    pub complaint: Option<&'a str>,
    pub has_provider: bool,
}

#[derive(Template)]
#[template(path = "error.html")]
pub struct ErrorPage<'a> {
    pub title: &'a str,
    pub detail: &'a str,
    pub may_be_forbidden: bool,
}
