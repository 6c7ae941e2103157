//! Who is looking at which page, and the links that follow from that.

use std::fmt::Display;

use samebits_model::api::Role;
use url::form_urlencoded::{Serializer, parse};

/// The parameters that say where in a list a page begins. Any other change starts the list again.
const POSITIONS: [&str; 3] = ["after", "offset", "queue_after"];

pub struct Viewer {
    pub name: String,
    pub role: Role,
    /// The team that the page is about.
    pub team: String,
    pub teams: Vec<String>,
    pub path: String,
    pub query: String,
}

impl Viewer {
    pub(crate) fn may_submit(&self) -> bool {
        self.role.includes(Role::Submit)
    }

    pub(crate) fn is_admin(&self) -> bool {
        self.role.includes(Role::Admin)
    }

    pub(crate) fn has_several_teams(&self) -> bool {
        self.teams.len() > 1
    }

    /// One of the team's pages.
    pub fn to(&self, path: &str) -> String {
        link(path, self.team_parameter())
    }

    pub(crate) fn to_with(&self, path: &str, name: &str, value: impl Display) -> String {
        link(path, self.team_parameter().chain([(name.into(), value.to_string())]))
    }

    /// This page, with one parameter set.
    pub(crate) fn with(&self, name: &str, value: impl Display) -> String {
        link(&self.path, self.parameters_but(name).chain([(name.into(), value.to_string())]))
    }

    pub(crate) fn without(&self, name: &str) -> String {
        link(&self.path, self.parameters_but(name))
    }

    /// Empty if this page's URL lacks it.
    pub(crate) fn parameter(&self, name: &str) -> String {
        parse(self.query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value.into()).unwrap_or_default()
    }

    fn parameters_but(&self, name: &str) -> impl Iterator<Item = (String, String)> {
        parse(self.query.as_bytes())
            .into_owned()
            .filter(move |(key, _)| key != name && !POSITIONS.contains(&key.as_str()))
    }

    fn team_parameter(&self) -> impl Iterator<Item = (String, String)> {
        self.has_several_teams().then(|| ("team".into(), self.team.clone())).into_iter()
    }
}

fn link(path: &str, parameters: impl Iterator<Item = (String, String)>) -> String {
    let query = Serializer::new(String::new()).extend_pairs(parameters).finish();
    if query.is_empty() { path.into() } else { format!("{path}?{query}") }
}
