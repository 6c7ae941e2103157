//! Closer looks: one difference, all differences, one level of the matrix, two runs, two files.

use askama::Template;
use samebits_model::api::{CheckSummary, ComparisonReport};
use samebits_model::difference::{Difference, impact_summary};
use samebits_model::ids::CheckId;
use samebits_model::inspection::{ArtifactPair, DifferenceDetail, PairedRun, RunPair};
use samebits_model::limits::size;
use samebits_model::report::{Matrix, Report, Run, SectionRow, Waived};
use samebits_model::section::{Place, breadcrumb};

use crate::Viewer;
use crate::differences::{Differences, Sides};
use crate::hex_dump::HexDump;
use crate::matrix::{Crumbs, MatrixTable};
use crate::words::counted;

const ROOTS_IN_PAGE: usize = 20;
const ARTIFACTS_SHOWN: usize = 100;

#[derive(Template)]
#[template(path = "check/difference.html")]
pub struct DifferencePage {
    pub viewer: Viewer,
    /// Absent in a comparison of two files.
    pub check: Option<CheckSummary>,
    pub report: Report,
    pub detail: DifferenceDetail,
}

#[derive(Template)]
#[template(path = "check/differences.html")]
pub struct DifferencesPage {
    pub viewer: Viewer,
    pub check: CheckSummary,
    pub report: Report,
    pub first: usize,
}

#[derive(Template)]
#[template(path = "check/comparison.html")]
pub struct ComparisonPage {
    pub viewer: Viewer,
    pub report: ComparisonReport,
    pub first: usize,
}

#[derive(Template)]
#[template(path = "check/level.html")]
pub struct LevelPage {
    pub viewer: Viewer,
    pub check: CheckSummary,
    pub report: Report,
    /// Empty for the artifacts.
    pub within: String,
    pub first: usize,
    pub level: Matrix,
}

#[derive(Template)]
#[template(path = "check/pair.html")]
pub struct PairPage {
    pub viewer: Viewer,
    pub check: CheckSummary,
    pub pair: RunPair,
}

/// Some of a list of differences.
struct Listing<'a> {
    differences: Differences<'a>,
    /// Where the next page begins.
    next: Option<usize>,
}

impl<'a> Listing<'a> {
    fn new(home: &str, id: &CheckId, all: &'a [Difference], waived: &'a [Waived], first: &usize) -> Self {
        let (end, roots) = (first + ROOTS_IN_PAGE, all.iter().filter(|difference| difference.is_root()).count());
        let differences = Differences::new(all, waived).under(format!("{home}/{id}")).only(*first..end);
        Self { differences, next: (end < roots).then_some(end) }
    }
}

impl DifferencePage {
    fn home(&self) -> String {
        format!("/{}/{}", if self.check.is_some() { "checks" } else { "comparisons" }, self.report.id)
    }

    /// The runs that gave side A and side B, each with its number.
    fn runs(&self) -> Vec<(usize, &Run)> {
        let numbered = |id: &_| (1..).zip(&self.report.runs).find(|(_, run)| run.id == *id);
        self.detail.difference.runs.iter().filter_map(numbered).collect()
    }

    /// The form for a waiver, filled in with globs that match exactly this place.
    fn waiver_link(&self, check: &CheckSummary) -> String {
        let literal = |name: &str| -> String {
            name.chars().flat_map(|c| "\\*?[]{}".contains(c).then_some('\\').into_iter().chain([c])).collect()
        };
        let levels: Vec<_> = self.detail.difference.location.iter().map(|place| literal(&place.name)).collect();
        let query = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("location", &levels.join("\n"))
            .append_pair("cause", &self.detail.difference.cause.to_string())
            .finish();
        format!("/projects/{}/waivers?{query}", check.project_id)
    }
}

impl LevelPage {
    fn table(&self) -> MatrixTable<'_> {
        MatrixTable::of_check(&self.report, &self.level.rows).at_level(&self.within)
    }

    /// The place that was opened. A row is one of its parts, or else the place itself.
    fn place_of<'r>(&self, row: &'r SectionRow) -> &'r [Place] {
        let is_itself = breadcrumb(&row.location) == self.within;
        &row.location[..row.location.len() - usize::from(!is_itself)]
    }
}

impl PairPage {
    fn sides(&self) -> [(char, &PairedRun); 2] {
        [('A', &self.pair.a), ('B', &self.pair.b)]
    }

    fn table(&self) -> MatrixTable<'_> {
        let rows = &self.pair.sections.rows;
        MatrixTable::of_pair([&self.pair.a, &self.pair.b], &rows[..rows.partition_point(|row| row.stability.differs())])
    }

    fn can_explain(&self, files: &ArtifactPair) -> bool {
        let both = files.a.as_ref().zip(files.b.as_ref());
        self.viewer.may_submit()
            && both.is_some_and(|(a, b)| a.link.is_none() && b.link.is_none() && a.sha256 != b.sha256)
    }

    /// What a comparison calls the file.
    fn file_name(files: &ArtifactPair) -> String {
        files
            .path
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .chars()
            .take(samebits_model::limits::NAME_CHARACTERS)
            .collect()
    }
}
