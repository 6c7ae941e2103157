//! The matrix as a tree: each place stands for all the sections inside it.

use std::collections::HashMap;

use anyhow::Context;
use samebits_model::digest::Digest;
use samebits_model::ids::{TaskId, TeamId};
use samebits_model::limits::MATRIX_HASHES;
use samebits_model::report::{Matrix, Report, SectionRow, Variant};
use samebits_model::section::{Place, breadcrumb};
use serde::Deserialize;
use sha2::{Digest as _, Sha256};
use utoipa::IntoParams;

use crate::app::App;
use crate::checks::matrix;
use crate::error::{Error, Result};

const ROWS: usize = 200;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Level {
    /// A place, such as `libring.a › about.o`. Left out, the artifacts are listed.
    pub within: Option<String>,
    /// The row to begin with; 0 if left out. At most 200 are given.
    pub offset: Option<u32>,
}

impl Level {
    pub fn first_row(&self) -> usize {
        self.offset.unwrap_or(0) as usize
    }
}

pub async fn load(app: &App, team: TeamId, report: &Report, level: &Level) -> Result<Matrix> {
    let (mut runs, first) = (Vec::from_iter(report.unpatched_runs().cloned()), level.first_row());
    let Some(within) = level.within.clone() else {
        let artifacts =
            tokio::task::spawn_blocking(move || samebits_planner::matrix(&runs, &HashMap::new(), first..first + ROWS));
        return Ok(artifacts.await.context("the matrix broke down")?);
    };
    runs.iter_mut().for_each(|run| run.artifacts.retain(|artifact| within.starts_with(&artifact.path)));
    let whole = matrix::load(app, team, &runs, 0..usize::MAX, MATRIX_HASHES).await?;
    let level = tokio::task::spawn_blocking(move || children(&whole.rows, &within, first));
    Some(level.await.context("the matrix broke down")?)
        .filter(|level| level.total > 0)
        .ok_or_else(|| Error::not_found("place"))
}

/// The rows come with those that differ first, so the places do too.
fn children(rows: &[SectionRow], within: &str, first: usize) -> Matrix {
    let (mut groups, mut numbers) = (Vec::<(&[Place], Vec<&SectionRow>)>::new(), HashMap::new());
    for row in rows {
        let is_the_place = |depth: &usize| breadcrumb(&row.location[..*depth]) == within;
        let Some(depth) = (1..=row.location.len()).find(is_the_place) else { continue };
        let child = &row.location[..row.location.len().min(depth + 1)];
        let number = *numbers.entry(child).or_insert(groups.len());
        if number == groups.len() {
            groups.push((child, Vec::new()));
        }
        groups[number].1.push(row);
    }
    Matrix {
        total: groups.len(),
        unstable: groups.iter().filter(|(_, rows)| rows[0].stability.differs()).count(),
        rows: groups.iter().skip(first).take(ROWS).map(|(location, rows)| roll_up(location, rows)).collect(),
    }
}

/// A place with several sections gets a hash of their hashes.
fn roll_up(location: &[Place], rows: &[&SectionRow]) -> SectionRow {
    if let [only] = rows {
        return SectionRow { location: location.to_vec(), ..(*only).clone() };
    }
    let mut sums: HashMap<TaskId, (Sha256, u64)> = HashMap::new();
    for (number, row) in rows.iter().enumerate() {
        for variant in &row.variants {
            let Some(Digest(sha256)) = variant.sha256 else { continue };
            for run in &variant.runs {
                let (hasher, size) = sums.entry(*run).or_default();
                hasher.update(number.to_le_bytes());
                hasher.update(sha256);
                *size += variant.size;
            }
        }
    }
    let mut variants: Vec<Variant> = Vec::new();
    for run in rows[0].variants.iter().flat_map(|variant| &variant.runs) {
        let (sha256, size) = sums.remove(run).map_or((None, 0), |(hasher, size)| (Some(hasher.into()), size));
        match variants.iter_mut().find(|variant| variant.sha256 == sha256) {
            Some(variant) => variant.runs.push(*run),
            None => variants.push(Variant { sha256, size, runs: vec![*run] }),
        }
    }
    SectionRow { location: location.to_vec(), stability: rows[0].stability, variants }
}
