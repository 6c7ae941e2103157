//! The pages of one project.

use askama::Template;
use chrono::Utc;
use samebits_model::api::{CheckSummary, Page, Project};
use samebits_model::difference::Cause;
use samebits_model::event::Delivery;
use samebits_model::history::{Entry, Frequency, History, ListedProject, SectionHistory, ToolChange, ToolChanges};
use samebits_model::project::{FORGE_TOKEN, Hook, SOURCE_TOKEN, SecretName, StoredWaiver};
use samebits_model::report::Verdict;
use samebits_model::section::breadcrumb;
use samebits_model::stress::percent_ruled_out;

use crate::overview::{CheckTable, VerdictFilter};
use crate::team::DeliveryTable;
use crate::words::{counted, short_commit};
use crate::{Badge, Form, Viewer};

const RATES_SHOWN: usize = 10;
const SECTION_STATES: [Option<bool>; 3] = [Some(true), Some(false), None];
/// Each with whether it is for admins alone.
const TABS: [(&str, &str, bool); 6] = [
    ("", "History", false),
    ("/checks", "Checks", false),
    ("/waivers", "Waivers", false),
    ("/settings", "Settings", false),
    ("/secrets", "Hook and secrets", true),
    ("/statuses", "Commit statuses", true),
];
const FORGES: [(&str, &str); 4] =
    [("github", "GitHub"), ("gitlab", "GitLab"), ("gitea", "Gitea"), ("forgejo", "Forgejo")];

#[derive(Template)]
#[template(path = "project/history.html")]
pub struct HistoryPage {
    pub viewer: Viewer,
    pub listed: ListedProject,
    pub branch: String,
    pub history: History,
    pub tools: ToolChanges,
    /// The latest few, of any branch.
    pub checks: Vec<CheckSummary>,
}

#[derive(Template)]
#[template(path = "project/checks.html")]
pub struct ProjectChecksPage {
    pub viewer: Viewer,
    pub listed: ListedProject,
    pub checks: Page<CheckSummary>,
}

#[derive(Template)]
#[template(path = "project/waivers.html")]
pub struct WaiversPage {
    pub viewer: Viewer,
    pub listed: ListedProject,
    pub waivers: Vec<StoredWaiver>,
    pub form: Form,
}

#[derive(Template)]
#[template(path = "project/settings.html")]
pub struct SettingsPage {
    pub viewer: Viewer,
    pub listed: ListedProject,
    pub form: Form,
    pub badge_url: Option<String>,
}

#[derive(Template)]
#[template(path = "project/secrets.html")]
pub struct SecretsPage {
    pub viewer: Viewer,
    pub listed: ListedProject,
    pub hook_url: String,
    /// Just made, and shown this once.
    pub hook: Option<Hook>,
    pub secrets: Vec<SecretName>,
    pub form: Form,
}

#[derive(Template)]
#[template(path = "project/statuses.html")]
pub struct StatusesPage {
    pub viewer: Viewer,
    pub listed: ListedProject,
    pub deliveries: Page<Delivery>,
}

/// Makes a project of a repository.
#[derive(Template)]
#[template(path = "project/connect.html")]
pub struct ConnectPage {
    pub viewer: Viewer,
    pub form: Form,
}

impl HistoryPage {
    fn sides(change: &ToolChange) -> [&[String]; 2] {
        [&change.before, &change.after]
    }

    fn beginning(&self, section: &SectionHistory) -> Option<&Entry> {
        self.history.items.iter().find(|entry| Some(entry.check) == section.began)
    }

    /// What the newest unbroken line of reproducible checks rules out. Each check has seeds of its own, so their runs add up.
    fn ruled_out(&self) -> Option<String> {
        let passed: Vec<_> =
            self.history.items.iter().take_while(|entry| entry.verdict == Verdict::Reproducible).collect();
        let runs: u32 = passed.iter().filter_map(|entry| entry.rates.iter().map(|rate| rate.runs).min()).sum();
        let in_all_checks =
            |file: &String| passed.iter().filter_map(|entry| entry.generator_repeats.get(file)).sum::<u32>();
        let repeats = passed.first()?.generator_repeats.keys().map(in_all_checks).min();
        let of_generators = repeats.map(|repeats| {
            format!(
                " For the generators that were repeated alone, the figure is {:.0}%.",
                percent_ruled_out(runs + repeats)
            )
        });
        (passed.len() > 1 && runs > 0).then(|| {
            format!(
                "The newest {} checks here are reproducible, each under new seeds. With 95% confidence, they share no intermittent fault that shows in more than {:.0}% of builds.{}",
                passed.len(),
                percent_ruled_out(runs),
                of_generators.unwrap_or_default()
            )
        })
    }

    /// Empty unless a fault showed in only some of a check's runs.
    fn rates(&self) -> Vec<(&Entry, &Frequency)> {
        let all = self.history.items.iter().flat_map(|entry| entry.rates.iter().map(move |rate| (entry, rate)));
        let Some(rare) = all.clone().position(|(_, rate)| (1..rate.runs).contains(&rate.differing)) else {
            return Vec::new();
        };
        all.skip(rare.saturating_sub(RATES_SHOWN / 2)).take(RATES_SHOWN).collect()
    }
}

impl WaiversPage {
    fn has_expired(stored: &StoredWaiver) -> bool {
        !stored.waiver.holds_on(Utc::now().date_naive())
    }
}

/// A check by its commit, or else by its time in UTC.
pub(crate) fn label(entry: &Entry) -> String {
    entry
        .commit
        .as_deref()
        .map_or_else(|| entry.ended_at.format("%b %-d %H:%M").to_string(), |commit| short_commit(commit).into())
}

fn home(project: &Project) -> String {
    format!("/projects/{}", project.id)
}
