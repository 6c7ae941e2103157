//! Experiments and bisections: the forms that start them, and their progress and results drawn.

use askama::Template;
use askama::filters::HtmlSafe;
use samebits_model::ids::CheckId;
use samebits_model::study::{ArmFinding, BisectionReport, CommitReport, CommitStanding, ExperimentReport};

use crate::Badge;
use crate::words::{counted, percent, short_commit};

/// A longer range is drawn with several commits to a bar.
const BARS: usize = 128;
const COMMITS_LISTED: usize = 200;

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
        let chunks = self.bisection.commits.chunks(self.bisection.commits.len().div_ceil(BARS).max(1));
        let chance = |commits: &[CommitReport]| commits.iter().map(|commit| commit.probability).sum::<f64>();
        let (slots, tallest) = (chunks.len() as f64, chunks.clone().map(chance).fold(0.0, f64::max));
        let bars = chunks.enumerate().map(|(index, commits)| Bar {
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

    /// Those that were tried or are blamed, with their places in the range.
    fn listed(&self) -> Vec<(usize, &CommitReport)> {
        let is_listed =
            |commit: &CommitReport| commit.standing != CommitStanding::NotTested || self.is_first_bad(commit);
        let mut listed: Vec<_> =
            self.bisection.commits.iter().enumerate().filter(|(_, commit)| is_listed(commit)).collect();
        listed.sort_by_key(|(_, commit)| !self.is_first_bad(commit));
        listed.truncate(COMMITS_LISTED);
        listed.sort_by_key(|(place, _)| *place);
        listed
    }

    fn badge(standing: &CommitStanding) -> Badge {
        match standing {
            CommitStanding::Good => Badge::good("good so far"),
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
