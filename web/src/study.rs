//! Experiments and bisections: the forms that start them, and their progress and results drawn.

use askama::Template;
use askama::filters::HtmlSafe;
use samebits_model::api::{CheckSummary, Page};
use samebits_model::ids::CheckId;
use samebits_model::recipe::Recipe;
use samebits_model::study::{
    ArmFinding, BisectionReport, CommitReport, CommitStanding, ExperimentReport, StudyKind, StudySummary,
};

use crate::words::{counted, percent, short_commit};
use crate::{Badge, Form, Viewer};

/// As many as the form has room for. The API takes more.
pub const ARMS: usize = 3;
/// A longer range is drawn with several commits to a bar.
const BARS: usize = 128;

#[derive(Template)]
#[template(path = "study/new.html")]
pub struct NewStudyPage {
    pub viewer: Viewer,
    pub check: CheckSummary,
    pub recipe: Recipe,
    pub kind: StudyKind,
    pub form: Form,
}

#[derive(Template)]
#[template(path = "study/list.html")]
pub struct StudiesPage {
    pub viewer: Viewer,
    pub studies: Page<StudySummary>,
}

#[derive(Template)]
#[template(path = "study/arms.html")]
pub(crate) struct Arms<'a> {
    experiment: &'a ExperimentReport,
}

#[derive(Template)]
#[template(path = "study/commits.html")]
pub(crate) struct Commits<'a> {
    check: CheckId,
    bisection: &'a BisectionReport,
}

/// Neighbouring commits, in SVG lengths.
struct Bar<'a> {
    commits: &'a [CommitReport],
    probability: f64,
    x: String,
    middle: String,
    width: String,
    y: String,
    height: String,
}

impl<'a> Arms<'a> {
    pub fn new(experiment: &'a ExperimentReport) -> Self {
        Self { experiment }
    }

    fn badge(finding: &ArmFinding) -> Badge {
        let label = finding.to_string().replace('-', " ");
        match finding {
            ArmFinding::Cured => Badge::good(&label),
            ArmFinding::Worse | ArmFinding::NotCured => Badge::bad(&label),
            ArmFinding::Better | ArmFinding::Failed => Badge::warning(&label),
            ArmFinding::Inconclusive => Badge::unknown(&label),
            ArmFinding::Running => Badge::busy(&label),
            ArmFinding::Control => Badge::aside(&label),
        }
    }

    fn p_value(p: &f64) -> String {
        if *p < 0.001 { "under 0.001".into() } else { format!("{p:.3}") }
    }
}

impl<'a> Commits<'a> {
    pub fn new(check: &CheckId, bisection: &'a BisectionReport) -> Self {
        Self { check: *check, bisection }
    }

    /// The tallest fills the figure.
    fn bars(&self) -> Vec<Bar<'_>> {
        let each = self.length().div_ceil(BARS).max(1);
        let chunks = self.bisection.commits.chunk_by(|a, b| a.position / each == b.position / each);
        let chance = |commits: &[CommitReport]| commits.iter().map(|commit| commit.probability).sum::<f64>();
        let (slots, tallest) = (self.length().div_ceil(each) as f64, chunks.clone().map(chance).fold(0.0, f64::max));
        let bars = chunks.map(|commits| (commits[0].position / each, commits)).map(|(index, commits)| Bar {
            commits,
            probability: chance(commits),
            x: percent(index as f64 + 0.1, slots),
            middle: percent(index as f64 + 0.5, slots),
            width: percent(0.8, slots),
            y: percent(tallest - chance(commits), tallest),
            height: percent(chance(commits), tallest),
        });
        bars.collect()
    }

    fn is_first_bad(&self, commit: &CommitReport) -> bool {
        self.bisection.first_bad.contains(&commit.commit.id)
    }

    fn length(&self) -> usize {
        self.bisection.commits.last().map_or(0, |commit| commit.position + 1)
    }

    fn listed(&self) -> impl Iterator<Item = &CommitReport> {
        self.bisection
            .commits
            .iter()
            .filter(|commit| commit.standing != CommitStanding::NotTested || self.is_first_bad(commit))
    }

    fn badge(standing: &CommitStanding) -> Badge {
        match standing {
            CommitStanding::Good => Badge::good("good in its runs"),
            CommitStanding::Bad => Badge::bad("bad"),
            CommitStanding::Skipped => Badge::warning("does not build"),
            CommitStanding::NotTested => Badge::unknown("not tested"),
        }
    }
}

impl Bar<'_> {
    /// The class and the sign of the most telling thing that is known of its commits.
    fn sign(&self) -> Option<(&'static str, char)> {
        let signs = [
            (CommitStanding::Bad, "bad", '≠'),
            (CommitStanding::Good, "good", '✓'),
            (CommitStanding::Skipped, "warn", '!'),
        ];
        let known =
            signs.into_iter().find(|(standing, ..)| self.commits.iter().any(|commit| commit.standing == *standing));
        known.map(|(_, class, sign)| (class, sign))
    }
}

impl HtmlSafe for Arms<'_> {}
impl HtmlSafe for Commits<'_> {}
