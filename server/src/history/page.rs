//! One page of one project's history, with the sections that differed in it.

use std::collections::{BTreeSet, HashMap};

use samebits_model::factor::Factor;
use samebits_model::history::{Entry, Fault, History, SectionHistory};
use samebits_model::ids::ProjectId;
use samebits_model::report::{Effect, Stability, Verdict};
use samebits_model::section::Place;
use samebits_planner::regressions::is_fixed_by_pinning;
use sqlx::PgPool;
use sqlx::types::Json;

use super::UnstableSection;
use crate::error::Result;
use crate::paging::Paging;

const SECTIONS: usize = 40;

struct Row {
    position: String,
    entry: Json<Entry>,
    sections: Json<Vec<UnstableSection>>,
    has_all_sections: bool,
}

pub async fn load(pool: &PgPool, project: ProjectId, paging: &Paging) -> Result<History> {
    let rows = sqlx::query_as!(
        Row,
        r#"select position::text as "position!", entry as "entry: _", sections as "sections: _", has_all_sections
           from history where project_id = $1 and position < $2 order by history.position desc limit $3"#,
        project.0,
        paging.before_id()?,
        paging.rows()
    );
    let page = paging.page(rows.fetch_all(pool).await?, |row| row.position.clone());
    let (sections, more_sections) = sections(&page.items, page.next.is_none());
    Ok(History {
        items: page.items.into_iter().map(|row| row.entry.0).collect(),
        next: page.next,
        sections,
        more_sections,
    })
}

fn sections(rows: &[Row], reaches_start: bool) -> (Vec<SectionHistory>, usize) {
    let (mut locations, mut differing) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    for (column, row) in rows.iter().enumerate() {
        for location in row.at_fault() {
            differing
                .entry(location)
                .or_insert_with(|| {
                    locations.push(location);
                    Vec::new()
                })
                .push(column);
        }
    }
    let history = |location: &&[Place]| {
        let factors: BTreeSet<_> =
            differing[location].iter().flat_map(|&column| rows[column].factors_at(location)).collect();
        let cell = |(column, row): (usize, &Row)| match row.entry.verdict {
            _ if differing[location].contains(&column) => Some(true),
            _ if factors.iter().any(|factor| row.left_alone(factor)) => None,
            Verdict::Reproducible => Some(false),
            Verdict::Nondeterministic => row.has_all_sections.then_some(false),
            Verdict::Failed | Verdict::Inconclusive => None,
        };
        let differs: Vec<_> = rows.iter().enumerate().map(cell).collect();
        let began = beginning(&differs, reaches_start).map(|column| rows[column].entry.check);
        SectionHistory { location: location.to_vec(), differs, began }
    };
    (locations.iter().take(SECTIONS).map(history).collect(), locations.len().saturating_sub(SECTIONS))
}

/// The oldest check of the newest streak of differing. The cells run from new to old.
fn beginning(differs: &[Option<bool>], reaches_start: bool) -> Option<usize> {
    let newest = differs.iter().position(|cell| *cell == Some(true))?;
    let steady = (newest..differs.len()).find(|column| differs[*column] == Some(false));
    let end = steady.or(reaches_start.then_some(differs.len()))?;
    differs[..end].iter().rposition(|cell| *cell == Some(true))
}

impl Row {
    /// An entry names one place for each kind of fault, so where none is in this artifact, any may be the one.
    fn factors_at(&self, location: &[Place]) -> impl Iterator<Item = &Factor> {
        let is_here = move |fault: &Fault| fault.location.first() == location.first();
        let is_named = self.entry.faults.iter().any(is_here);
        self.entry.faults.iter().filter(move |fault| !is_named || is_here(fault)).flat_map(|fault| &fault.factors)
    }

    fn left_alone(&self, factor: &Factor) -> bool {
        let is_unexplained = self.entry.faults.iter().any(|fault| fault.factors.is_empty());
        match self.entry.effects.get(factor) {
            // An unexplained difference clears no factor, though they were varied.
            Some(Effect::NotTested) => !is_unexplained,
            Some(Effect::Pinned) => !is_fixed_by_pinning(*factor),
            effect => effect == Some(&Effect::Skipped),
        }
    }

    /// Toolchains are free to differ unless the recipe says otherwise.
    fn at_fault(&self) -> impl Iterator<Item = &[Place]> {
        let blames_toolchain = self.entry.faults.iter().any(|fault| fault.factors.contains(&Factor::Toolchain));
        let counts = move |section: &&UnstableSection| {
            blames_toolchain || section.stability != Stability::DiffersBetweenToolchains
        };
        self.sections.iter().filter(counts).map(|section| &section.location[..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_streak_begins_after_the_last_steady_check_and_spans_those_that_cannot_tell() {
        let (differs, steady, unknown) = (Some(true), Some(false), None);
        assert_eq!(beginning(&[steady, differs, unknown, differs, unknown, steady, differs], false), Some(3));
        assert_eq!(beginning(&[differs, differs, unknown], true), Some(1));
        assert_eq!(beginning(&[differs, differs, unknown], false), None);
    }
}
