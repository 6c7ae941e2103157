//! What one comparison shares between its threads: clues, limits and notes.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use samebits_model::factor::Clue;
use samebits_model::section::breadcrumb;

use super::digests::Digests;
use crate::both::Both;
use crate::finding::{Location, RawDifference, Side, Sides, first_root};
use crate::format::{Part, Unopened, large_tar};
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

    /// Both at once. Of two large tar streams, only the headers and the members that differ are kept.
    pub fn plain_pair<'f>(&self, files: Sides<'f>, parts: Both<&Part>) -> Both<Result<Plain<'f>, Unopened>> {
        let sides = files.with(parts, |file, part| (file, part));
        let open = |most| sides.map_in_parallel(|(file, part)| self.plain_within(file, part, most));
        let reader = |(file, part): (Side<'f>, &Part)| {
            part.codec.ok_or(io::ErrorKind::InvalidInput)?.reader(file.bytes, part.data.clone())
        };
        if !sides.all(|side| side.1.place_kind.is_none() && reader(side).is_ok_and(large_tar::is_tar)) {
            return open(self.limits.stream_bytes);
        }
        let whole = open(self.limits.stream_bytes.min(self.limits.whole_tar_bytes));
        if !whole.as_ref().any(|plain| matches!(plain, Err(Unopened::TooLarge))) {
            return whole;
        }
        drop(whole);
        match large_tar::condense(sides.map(|side| move || reader(side)), self.limits.stream_bytes, &|| {
            self.is_out_of_time()
        }) {
            Ok(tars) => tars.map(|bytes| Ok(Plain { bytes: bytes.into(), origin: None })),
            Err(reason) => Both::new(Err(reason), Err(Unopened::TooLarge)),
        }
    }

    pub fn plain<'f>(&self, file: Side<'f>, part: &Part) -> Result<Plain<'f>, Unopened> {
        self.plain_within(file, part, self.limits.stream_bytes)
    }

    fn plain_within<'f>(&self, file: Side<'f>, part: &Part, most: usize) -> Result<Plain<'f>, Unopened> {
        let left = self.limits.total_bytes.saturating_sub(self.expanded.load(Ordering::Relaxed));
        let granted = most.min(left);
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
