//! Lays the matrix out: runs grouped by host and toolchain, and each cell marked by its hash.

use askama::Template;
use askama::filters::HtmlSafe;
use samebits_model::report::{Matrix, Run, SectionRow};
use samebits_model::section::breadcrumb;

use crate::Badge;

#[derive(Template)]
#[template(path = "matrix.html")]
pub struct MatrixTable<'a> {
    matrix: &'a Matrix,
    /// The runs that built, each with its number in the report.
    columns: Vec<(usize, &'a Run)>,
}

struct Cell {
    /// Runs with the same letter gave the same bytes.
    mark: String,
    shade: String,
    short_hash: String,
    title: String,
}

impl<'a> MatrixTable<'a> {
    pub fn new(matrix: &'a Matrix, runs: &'a [Run]) -> Self {
        let mut columns: Vec<_> = (1..).zip(runs).filter(|(_, run)| run.result.is_some()).collect();
        columns.sort_by_key(|(_, run)| (runs.iter().position(|first| first.host == run.host), &run.toolchain));
        Self { matrix, columns }
    }

    /// The first run of each host and toolchain, and how many share them.
    fn groups(&self) -> Vec<(&Run, usize)> {
        let groups = self.columns.chunk_by(|(_, a), (_, b)| (&a.host, &a.toolchain) == (&b.host, &b.toolchain));
        groups.map(|group| (group[0].1, group.len())).collect()
    }

    fn cells(&self, row: &SectionRow) -> Vec<Cell> {
        let cell = |run: &Run| {
            let (index, variant) =
                row.variants.iter().enumerate().find(|(_, variant)| variant.runs.contains(&run.id))?;
            let sha256 = variant.sha256?;
            Some(Cell {
                mark: ('A'..='Z').nth(index).map_or((index + 1).to_string(), String::from),
                shade: if index == 0 { "first".into() } else { format!("other-{}", (index - 1) % 3) },
                short_hash: sha256.short()[..4].into(),
                title: format!("{sha256}, {} bytes", variant.size),
            })
        };
        let absent = || Cell {
            mark: "–".into(),
            shade: "absent".into(),
            short_hash: "none".into(),
            title: "This run lacks it".into(),
        };
        self.columns.iter().map(|(_, run)| cell(run).unwrap_or_else(absent)).collect()
    }
}

impl HtmlSafe for MatrixTable<'_> {}
