//! Draws where in an artifact the differing bytes lie.

use askama::Template;
use askama::filters::HtmlSafe;
use samebits_model::difference::Role;
use samebits_model::ids::CheckId;
use samebits_model::inspection::{ArtifactMap, Mark, Region};
use samebits_model::limits::size;

use crate::words::{counted, percent};

/// So that one differing byte in a gigabyte can still be seen.
const THINNEST: f64 = 0.004;
const LARGEST_NAMED: usize = 4;

#[derive(Template)]
#[template(path = "parts/map.html")]
pub struct MapFigure<'a> {
    check: CheckId,
    map: &'a ArtifactMap,
}

struct Span {
    x: String,
    width: String,
}

impl<'a> MapFigure<'a> {
    pub fn new(check: &CheckId, map: &'a ArtifactMap) -> Self {
        Self { check: *check, map }
    }

    /// Those that differ come last, so that they are drawn on top.
    fn regions(&self) -> Vec<(&Region, Span)> {
        let (total, mut start) = (self.map.regions.iter().map(|region| region.size).sum(), 0);
        let placed = self.map.regions.iter().map(|region| {
            start += region.size;
            (region, Span::new(start - region.size, region.size, total))
        });
        let mut regions: Vec<_> = placed.collect();
        regions.sort_by_key(|(region, _)| region.differs);
        regions
    }

    fn marks(&self) -> impl Iterator<Item = (&Mark, Span)> {
        self.map.marks.iter().rev().map(|mark| (mark, Span::new(mark.offset, mark.length, self.map.artifact.size)))
    }

    fn named(&self) -> Vec<&Region> {
        let mut differing: Vec<_> =
            self.map.regions.iter().filter(|region| region.differs && !region.name.is_empty()).collect();
        differing.sort_by_key(|region| std::cmp::Reverse(region.size));
        differing.truncate(LARGEST_NAMED);
        differing
    }
}

impl Span {
    fn new(start: u64, length: u64, total: u64) -> Self {
        let share = |bytes: u64| bytes as f64 / total.max(1) as f64;
        let width = share(length).clamp(THINNEST, 1.0);
        Self { x: percent(share(start).min(1.0 - width), 1.0), width: percent(width, 1.0) }
    }
}

impl HtmlSafe for MapFigure<'_> {}
