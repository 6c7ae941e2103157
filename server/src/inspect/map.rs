//! Where in an artifact the differing bytes lie.

use std::collections::HashSet;

use samebits_model::artifact::Artifact;
use samebits_model::difference::Difference;
use samebits_model::ids::TeamId;
use samebits_model::inspection::{ArtifactMap, Mark, Region};
use samebits_model::report::Report;
use samebits_model::section::{Place, breadcrumb};
use sqlx::PgPool;
use sqlx::types::Json;

use crate::error::Result;

const MAPS: usize = 3;
const MARKS: usize = 100;
/// A region is at least this part of the whole, unless its neighbour is large or in the other state.
const GRAIN: u64 = 60;
/// Past this many regions, small neighbours are joined whatever their state.
const CROWDED: usize = 80;

pub async fn of_report(pool: &PgPool, team: TeamId, report: &Report) -> Result<Vec<ArtifactMap>> {
    let mut seen = HashSet::new();
    let firsts = report.roots().filter(|root| seen.insert(root.location.first()));
    let mapped = firsts.filter_map(|root| match super::sides(report, root) {
        [Some(a), Some(b)] => Some((root, a, b)),
        _ => None,
    });
    let mut maps = Vec::new();
    for (root, a, b) in mapped.take(MAPS).collect::<Vec<_>>() {
        // Offsets are side A's, so they hold only for differences whose side A is this very file.
        let is_inside = |other: &&Difference| {
            other.location.first() == root.location.first() && other.runs.first() == root.runs.first()
        };
        let (placed, unplaced): (Vec<_>, Vec<_>) =
            report.differences.iter().filter(is_inside).map(mark).partition(Option::is_some);
        let mut marks: Vec<_> = placed.into_iter().flatten().collect();
        marks.sort_by_key(|mark| mark.role != root.role);
        marks.truncate(MARKS);
        let regions = join(sections(pool, team, a, b).await?);
        maps.push(ArtifactMap { artifact: a.clone(), regions, marks, unplaced: unplaced.len() });
    }
    Ok(maps)
}

fn mark(difference: &Difference) -> Option<Mark> {
    let (offset, length) = (difference.a.file_offset?, difference.a.length);
    Some(Mark { difference: difference.id.clone(), role: difference.role, offset, length })
}

/// Side A's sections. Compressed bytes are left out, because what they hold is listed too.
async fn sections(pool: &PgPool, team: TeamId, a: &Artifact, b: &Artifact) -> Result<Vec<Region>> {
    let rows = sqlx::query!(
        r#"with outline as (
               select a.id as a, b.id as b from outlines a join outlines b using (team_id, analysis)
               where team_id = $1 and a.artifact_sha256 = $2 and b.artifact_sha256 = $3 order by analysis desc limit 1
           )
           select location as "location: Json<Vec<Place>>", size, sha256, outline_id = a as "is_ours!"
           from outline join sections on outline_id in (a, b) order by ordinal"#,
        team.0,
        a.sha256.to_string(),
        b.sha256.to_string()
    );
    let (ours, theirs): (Vec<_>, Vec<_>) = rows.fetch_all(pool).await?.into_iter().partition(|row| row.is_ours);
    let theirs: HashSet<_> = theirs.iter().map(|row| (&row.location.0, &row.sha256)).collect();
    let regions = ours.iter().map(|row| Region {
        name: breadcrumb(&row.location),
        sections: 1,
        size: row.size as u64,
        differs: a.sha256 != b.sha256 && !theirs.contains(&(&row.location.0, &row.sha256)),
    });
    Ok(regions.filter(|region| !region.name.ends_with("compressed bytes")).collect())
}

fn join(sections: Vec<Region>) -> Vec<Region> {
    let grain = (sections.iter().map(|section| section.size).sum::<u64>() / GRAIN).max(1);
    let mut regions: Vec<Region> = Vec::new();
    for section in sections {
        let is_crowded = regions.len() >= CROWDED;
        match regions.last_mut() {
            Some(last) if last.size.max(section.size) < grain && (last.differs == section.differs || is_crowded) => {
                if section.differs && !last.differs {
                    (last.name, last.differs) = (section.name, true);
                }
                last.size += section.size;
                last.sections += 1;
            }
            _ => regions.push(section),
        }
    }
    regions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joining_bounds_the_regions_and_loses_no_byte_and_no_difference() {
        for (every, size) in [(2, 100), (2, 0), (4999, 100)] {
            let section =
                |number: u64| Region { name: number.to_string(), sections: 1, size, differs: number % every == 1 };
            let regions = join((0..5000).map(section).collect());
            assert!(regions.len() <= CROWDED + 2 * GRAIN as usize, "{}", regions.len());
            assert_eq!(regions.iter().map(|region| region.size).sum::<u64>(), 5000 * size);
            let mut start = 0;
            for region in regions {
                let end = start + region.sections as u64;
                assert_eq!(region.differs, (start..end).any(|number| section(number).differs));
                start = end;
            }
        }
    }
}
