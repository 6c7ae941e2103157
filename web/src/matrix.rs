//! Lays the matrix out as a tree: runs grouped by host and toolchain, and each cell marked by its hash.

use askama::Template;
use askama::filters::HtmlSafe;
use samebits_model::difference::Difference;
use samebits_model::ids::{CheckId, TaskId};
use samebits_model::inspection::PairedRun;
use samebits_model::limits::size;
use samebits_model::report::{Report, Run, SectionRow};
use samebits_model::section::{Place, breadcrumb};
use samebits_model::task::Purpose;

use crate::Badge;

/// A table ends after about this many, which bounds a page whatever the number of runs.
const CELLS: usize = 1400;
/// With more runs than this, those of one host and toolchain that gave the same bytes share a column.
const SEPARATE_RUNS: usize = 16;
const DIFFERENCES_IN_ROW: usize = 4;

#[derive(Template)]
#[template(path = "parts/matrix.html")]
pub struct MatrixTable<'a> {
    /// The check whose places can be opened.
    check: Option<CheckId>,
    columns: Vec<Column<'a>>,
    lines: Vec<Line<'a>>,
    /// The rows stand for whole places, and can be opened unless they are this one.
    level: Option<&'a str>,
}

struct Column<'a> {
    check: CheckId,
    number: usize,
    run: &'a Run,
    /// How many further runs it stands for.
    alike: usize,
}

struct Line<'a> {
    row: &'a SectionRow,
    /// The root differences inside it, which lead on to symbols and functions.
    differences: Vec<&'a Difference>,
}

struct Cell {
    /// Runs with the same letter gave the same bytes.
    mark: String,
    shade: String,
    short_hash: String,
    title: String,
}

/// A location as links, each of which opens that level of a check's matrix.
#[derive(Template)]
#[template(path = "parts/crumbs.html")]
pub struct Crumbs<'a> {
    check: Option<CheckId>,
    location: &'a [Place],
}

impl<'a> MatrixTable<'a> {
    pub fn of_check(report: &'a Report, rows: &'a [SectionRow]) -> Self {
        let built: Vec<_> =
            (1..).zip(&report.runs).filter(|(_, run)| run.result.is_some() && run.purpose != Purpose::Fix).collect();
        let mut columns: Vec<Column> = Vec::new();
        for (number, run) in built.iter().copied() {
            let is_alike = |column: &&mut Column| {
                (&column.run.host, &column.run.toolchain, column.run.result) == (&run.host, &run.toolchain, run.result)
            };
            match columns.iter_mut().find(is_alike).filter(|_| built.len() > SEPARATE_RUNS) {
                Some(column) => column.alike += 1,
                None => columns.push(Column { check: report.id, number, run, alike: 0 }),
            }
        }
        columns.sort_by_key(|column| {
            (built.iter().position(|(_, first)| first.host == column.run.host), &column.run.toolchain)
        });
        Self { check: Some(report.id), ..Self::new(columns, rows, &report.roots().collect::<Vec<_>>()) }
    }

    pub fn of_pair(runs: [&'a PairedRun; 2], rows: &'a [SectionRow]) -> Self {
        let column =
            |paired: &'a PairedRun| Column { check: paired.check, number: paired.number, run: &paired.run, alike: 0 };
        Self::new(runs.map(column).into(), rows, &[])
    }

    pub fn at_level(self, within: &'a str) -> Self {
        Self { level: Some(within), ..self }
    }

    /// How many of the rows that it was given have room.
    pub fn shown(&self) -> usize {
        self.lines.len()
    }

    fn new(columns: Vec<Column<'a>>, rows: &'a [SectionRow], roots: &[&'a Difference]) -> Self {
        let (mut lines, mut cells) = (Vec::new(), 0);
        for row in rows {
            let is_inside = |root: &&Difference| {
                root.location.len() > row.location.len() && root.location.starts_with(&row.location)
            };
            let differences: Vec<_> = roots.iter().copied().filter(is_inside).take(DIFFERENCES_IN_ROW).collect();
            // A row's name and state weigh as much as a few cells.
            cells += (1 + differences.len()) * (columns.len() + 5);
            lines.push(Line { row, differences });
            if cells >= CELLS {
                break;
            }
        }
        Self { check: None, columns, lines, level: None }
    }

    /// The first run of each host and toolchain, and how many columns share them.
    fn hosts(&self) -> impl Iterator<Item = (&Run, usize)> {
        let groups = self.columns.chunk_by(|a, b| (&a.run.host, &a.run.toolchain) == (&b.run.host, &b.run.toolchain));
        groups.map(|group| (group[0].run, group.len()))
    }

    /// Neighbouring lines that lie in one place, with that place.
    fn branches(&self) -> impl Iterator<Item = (Crumbs<'_>, &[Line<'a>])> {
        let groups = self.lines.chunk_by(|a, b| a.parent() == b.parent());
        groups.map(|lines| (Crumbs { check: self.check, location: lines[0].parent() }, lines))
    }

    fn opens(&self, line: &Line) -> Option<String> {
        let place = breadcrumb(&line.row.location);
        self.level.filter(|level| *level != place).and(self.check).map(|check| level_link(check, &line.row.location))
    }

    fn cells(&self, line: &Line) -> impl Iterator<Item = Cell> {
        self.columns.iter().map(|column| line.cell(column.run.id))
    }

    /// Only two runs were compared, but any run with the same section as one of them has the same bytes there.
    fn inner_cells(&self, line: &Line, difference: &Difference) -> impl Iterator<Item = Cell> {
        self.columns.iter().map(|column| {
            let is_known = difference.runs.iter().any(|run| line.variant(*run) == line.variant(column.run.id));
            if is_known {
                Cell { short_hash: String::new(), title: String::new(), ..line.cell(column.run.id) }
            } else {
                Cell::blank("·", "Not compared")
            }
        })
    }
}

impl Line<'_> {
    fn parent(&self) -> &[Place] {
        self.row.location.split_last().map_or(&[], |(_, parent)| parent)
    }

    fn name_of(&self, difference: &Difference) -> String {
        breadcrumb(&difference.location[self.row.location.len()..])
    }

    fn variant(&self, run: TaskId) -> Option<usize> {
        self.row.variants.iter().position(|variant| variant.runs.contains(&run))
    }

    fn cell(&self, run: TaskId) -> Cell {
        let found = self.variant(run).and_then(|index| Some((index, self.row.variants[index].sha256?)));
        let Some((index, sha256)) = found else { return Cell::blank("–", "This run lacks it") };
        Cell {
            mark: letter(index),
            shade: shade(index),
            short_hash: sha256.short()[..4].into(),
            title: format!("{}, {}", sha256.short(), size(self.row.variants[index].size)),
        }
    }
}

impl Cell {
    fn blank(mark: &str, title: &str) -> Self {
        Self { mark: mark.into(), shade: shade(0), short_hash: String::new(), title: title.into() }
    }
}

impl<'a> Crumbs<'a> {
    pub fn new(check: &CheckId, location: &'a [Place]) -> Self {
        Self { check: Some(*check), location }
    }

    fn link(&self, depth: &usize) -> Option<String> {
        self.check.map(|check| level_link(check, &self.location[..*depth]))
    }
}

fn level_link(check: CheckId, location: &[Place]) -> String {
    let within: String = url::form_urlencoded::byte_serialize(breadcrumb(location).as_bytes()).collect();
    format!("/checks/{check}/matrix?within={within}")
}

/// Names the distinct values of a row or of a check's results, in the order in which they appeared.
pub fn letter(index: usize) -> String {
    ('A'..='Z').nth(index).map_or((index + 1).to_string(), String::from)
}

pub fn shade(index: usize) -> String {
    format!("v{}", if index == 0 { 0 } else { 1 + (index - 1) % 3 })
}

impl HtmlSafe for MatrixTable<'_> {}
impl HtmlSafe for Crumbs<'_> {}
