//! What one comparison shares between its threads: clues, limits and notes.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use samebits_model::factor::Clue;
use samebits_model::section::breadcrumb;

use super::digests::Digests;
use crate::both::Both;
use crate::finding::{Location, RawDifference, Side, first_root};
use crate::format::{Part, Unopened};
use crate::{Disassembler, Limits};

const MOST_NOTES: usize = 50;

pub struct Context<'a> {
    pub clues: &'a [Clue],
    pub limits: Limits,
    pub disassembler: Disassembler<'a>,
    started: Instant,
    expanded: AtomicUsize,
    notes: Mutex<BTreeSet<String>>,
    digests: Option<Mutex<Vec<Digests>>>,
}

/// A part's content, decompressed if need be.
pub struct Plain<'a> {
    pub bytes: Cow<'a, [u8]>,
    origin: Option<u64>,
}

impl<'a> Context<'a> {
    pub fn new(clues: &'a [Clue], limits: Limits, disassembler: Disassembler<'a>) -> Self {
        Self {
            clues,
            limits,
            disassembler,
            started: Instant::now(),
            expanded: 0.into(),
            notes: Mutex::default(),
            digests: None,
        }
    }

    pub fn again_with_digests(self) -> Self {
        Self {
            started: self.started,
            digests: Some(Mutex::default()),
            ..Self::new(self.clues, self.limits, self.disassembler)
        }
    }

    pub fn is_out_of_time(&self) -> bool {
        self.started.elapsed() >= self.limits.time
    }

    pub fn plain<'f>(&self, file: Side<'f>, part: &Part) -> Result<Plain<'f>, Unopened> {
        let left = self.limits.total_bytes.saturating_sub(self.expanded.load(Ordering::Relaxed));
        let granted = self.limits.stream_bytes.min(left);
        let mut allowance = granted;
        let bytes = part.plain(file.bytes, &mut allowance);
        self.expanded.fetch_add(granted - allowance, Ordering::Relaxed);
        Ok(Plain { bytes: bytes?, origin: file.slice(part.data.clone()).origin.filter(|_| part.codec.is_none()) })
    }

    pub fn note(&self, site: &Location, what: &str) {
        lock(&self.notes).insert(format!("{} was {what}.", breadcrumb(&site.location)));
    }

    pub fn into_notes(self) -> Vec<String> {
        let notes = lock(&self.notes);
        let rest = (notes.len() > MOST_NOTES).then(|| format!("There are {} more notes.", notes.len() - MOST_NOTES));
        notes.iter().take(MOST_NOTES).cloned().chain(rest).collect()
    }

    pub fn remember_digests(&self, bytes: Both<&[u8]>, findings: &[RawDifference]) {
        let Some(digests) = &self.digests else { return };
        if let Some(root) = first_root(findings, |found| found.words.is_none()).or(first_root(findings, |_| true)) {
            let new = Digests::of(bytes, root);
            lock(digests).push(new);
        }
    }

    pub fn take_digests(&self) -> Vec<Digests> {
        self.digests.as_ref().map(|digests| std::mem::take(&mut *lock(digests))).unwrap_or_default()
    }
}

impl Plain<'_> {
    pub fn side(&self) -> Side<'_> {
        Side { bytes: &self.bytes, origin: self.origin }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
