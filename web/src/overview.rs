//! The pages that span a team's projects.

use askama::Template;
use askama::filters::HtmlSafe;
use samebits_model::api::{CheckSummary, Page};
use samebits_model::factor::Factor;
use samebits_model::history::{Entry, ListedProject, Overview, Tally};
use samebits_model::inspection::FoundArtifact;
use samebits_model::limits::size;
use samebits_model::report::{Effect, State, Verdict};
use samebits_model::section::breadcrumb;

use crate::words::{age, counted, percent, short_commit, short_ref};
use crate::{Badge, Viewer};

const VERDICTS: [Verdict; 4] =
    [Verdict::Nondeterministic, Verdict::Reproducible, Verdict::Failed, Verdict::Inconclusive];
const EFFECTS: [Effect; 5] = [Effect::Matters, Effect::NoEffect, Effect::NotTested, Effect::Pinned, Effect::Skipped];

#[derive(Template)]
#[template(path = "overview.html")]
pub struct OverviewPage {
    pub viewer: Viewer,
    pub overview: Overview,
    /// How far back the trend goes.
    pub days: u16,
    pub projects: Page<ListedProject>,
}

/// What an empty installation shows instead.
#[derive(Template)]
#[template(path = "welcome.html")]
pub struct WelcomePage {
    pub viewer: Viewer,
    pub has_worker: bool,
    pub server_url: String,
}

#[derive(Template)]
#[template(path = "search.html")]
pub struct SearchPage {
    pub viewer: Viewer,
    pub projects: Page<ListedProject>,
    /// If what was searched for reads as a hash.
    pub artifacts: Option<Page<FoundArtifact>>,
}

#[derive(Template)]
#[template(path = "artifacts.html")]
pub struct ArtifactsPage {
    pub viewer: Viewer,
    pub artifacts: Page<FoundArtifact>,
}

#[derive(Template)]
#[template(path = "checks.html")]
pub struct ChecksPage {
    pub viewer: Viewer,
    pub checks: Page<CheckSummary>,
}

/// Projects against factors.
#[derive(Template)]
#[template(path = "parts/grid.html")]
struct Grid<'a> {
    viewer: &'a Viewer,
    projects: &'a [ListedProject],
}

#[derive(Template)]
#[template(path = "parts/checks.html")]
pub(crate) struct CheckTable<'a> {
    checks: &'a [CheckSummary],
    names_projects: bool,
}

/// Links that narrow a list to one verdict.
#[derive(Template)]
#[template(path = "parts/verdicts.html")]
pub(crate) struct VerdictFilter<'a> {
    viewer: &'a Viewer,
}

/// One day of the trend, in SVG lengths.
struct Bar<'a> {
    tally: &'a Tally,
    x: String,
    width: String,
    y: String,
    height: String,
}

impl OverviewPage {
    fn is_busy(&self) -> bool {
        self.projects.items.iter().flat_map(|listed| &listed.project.latest).any(|check| !check.state.has_ended())
    }

    /// None for the days before the first verdict.
    fn bars(&self) -> impl Iterator<Item = Bar<'_>> {
        let slots = self.overview.trend.len() as f64;
        self.overview.trend.iter().enumerate().filter(|(_, tally)| tally.total() > 0).map(move |(index, tally)| Bar {
            tally,
            x: percent(index as f64 + 0.12, slots),
            width: percent(0.76, slots),
            y: percent((tally.total() - tally.reproducible).into(), tally.total().into()),
            height: percent(tally.reproducible.into(), tally.total().into()),
        })
    }

    /// A bar's length beside that of the commonest cause.
    fn length(&self, projects: &u32) -> String {
        percent((*projects).into(), self.overview.causes.first().map_or(0, |rank| rank.projects).into())
    }
}

impl SearchPage {
    fn filters_by(&self, name: &str) -> bool {
        let value = self.viewer.parameter(name);
        !value.is_empty() && (name != "regressed" || value == "true")
    }
}

impl<'a> Grid<'a> {
    fn new(viewer: &'a Viewer, projects: &'a [ListedProject]) -> Self {
        Self { viewer, projects }
    }

    /// The check from which `tile` takes its faults, if that is not the last.
    fn earlier_fault(listed: &ListedProject) -> Option<&Entry> {
        listed.last_telling.as_ref().filter(|entry| entry.verdict == Verdict::Nondeterministic)
    }

    /// A fault stays in view until a check can tell, but an old pass does not stand in for a test.
    fn tile(listed: &ListedProject, factor: &Factor) -> Badge {
        let before = listed.last_telling.as_ref().and_then(|entry| entry.effects.get(factor));
        let effect = before
            .filter(|effect| **effect == Effect::Matters)
            .or_else(|| listed.current.as_ref()?.effects.get(factor));
        Badge::of_effect(effect.unwrap_or(&Effect::NotTested)).tile()
    }
}

impl<'a> CheckTable<'a> {
    pub fn of_team(checks: &'a [CheckSummary]) -> Self {
        Self { checks, names_projects: true }
    }

    pub fn of_project(checks: &'a [CheckSummary]) -> Self {
        Self { checks, names_projects: false }
    }

    pub fn is_busy(checks: &[CheckSummary]) -> bool {
        checks.iter().any(|check| !check.state.has_ended())
    }
}

impl<'a> VerdictFilter<'a> {
    pub fn new(viewer: &'a Viewer) -> Self {
        Self { viewer }
    }
}

impl HtmlSafe for Grid<'_> {}
impl HtmlSafe for CheckTable<'_> {}
impl HtmlSafe for VerdictFilter<'_> {}
