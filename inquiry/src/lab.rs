//! Answers a question from the evidence, or notes the task that would.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use samebits_model::artifact::{Artifact, result_digest};
use samebits_model::difference::Comparison;
use samebits_model::digest::Digest;
use samebits_model::ids::TaskId;
use samebits_model::task::{Needs, Outcome, Purpose, Task, Work};

use crate::clues::clues;
use crate::evidence::{Done, Evidence};

/// The answer needs a task that has not ended.
#[derive(Clone, Copy, Debug)]
pub struct Waiting;

pub struct Lab<'e> {
    pub evidence: &'e Evidence,
    by_key: HashMap<&'e str, &'e Done>,
    results: HashMap<TaskId, Digest>,
    wanted: RefCell<BTreeMap<String, Task>>,
}

/// Two runs with unequal results, and how they differ.
#[derive(Clone, Copy)]
pub struct Compared<'e> {
    pub runs: [&'e Done; 2],
    pub comparison: &'e Comparison,
}

impl<'e> Lab<'e> {
    pub fn new(evidence: &'e Evidence) -> Self {
        let done = || evidence.done.iter();
        Self {
            evidence,
            by_key: done().map(|task| (task.key.as_str(), task)).collect(),
            results: done().filter_map(|run| Some((run.id, result_digest(run.artifacts()?)))).collect(),
            wanted: RefCell::default(),
        }
    }

    pub fn ask(&self, key: String, task: impl FnOnce() -> (Needs, Work)) -> Result<&'e Done, Waiting> {
        self.find(&key).ok_or_else(|| {
            self.wanted.borrow_mut().entry(key.clone()).or_insert_with(|| {
                let (needs, work) = task();
                Task { key, needs, work }
            });
            Waiting
        })
    }

    pub fn find(&self, key: &str) -> Option<&'e Done> {
        self.by_key.get(key).copied()
    }

    /// `None` for a run that did not build.
    pub fn result(&self, run: &Done) -> Option<Digest> {
        self.results.get(&run.id).copied()
    }

    pub fn differ(&self, a: &Done, b: &Done) -> bool {
        matches!((self.result(a), self.result(b)), (Some(a), Some(b)) if a != b)
    }

    /// `None` unless the runs [differ](Self::differ). Each pair of results is compared once, however many runs gave it.
    pub fn compare(&self, a: &'e Done, b: &'e Done) -> Result<Option<Compared<'e>>, Waiting> {
        let (Some(result_a), Some(result_b)) = (self.result(a), self.result(b)) else { return Ok(None) };
        if result_a == result_b {
            return Ok(None);
        }
        let done = self.ask(format!("compare/{result_a}/{result_b}"), || {
            (Needs::default(), Work::Compare { a: unmatched(a, b), b: unmatched(b, a), clues: clues(a, b) })
        })?;
        match &done.result.outcome {
            Outcome::Compared(comparison) => Ok(Some(Compared { runs: [a, b], comparison })),
            _ => Ok(None),
        }
    }

    /// Less those of fixes.
    pub fn runs_of(&self, toolchain: &str) -> impl Iterator<Item = &'e Done> {
        self.evidence
            .done
            .iter()
            .filter(|run| run.purpose() != Some(Purpose::Fix))
            .filter(move |run| run.script().is_some_and(|script| script.toolchain == toolchain))
    }

    /// Looks at what is known, and asks for nothing.
    pub fn peek<T>(&self, look: impl FnOnce() -> T) -> T {
        let wanted = self.wanted.take();
        let seen = look();
        self.wanted.replace(wanted);
        seen
    }

    /// Whether every question so far has had its answer.
    pub fn is_idle(&self) -> bool {
        self.wanted.borrow().is_empty()
    }

    pub fn wanted(&self) -> Vec<Task> {
        self.wanted.borrow().values().cloned().collect()
    }
}

fn unmatched(run: &Done, other: &Done) -> Vec<Artifact> {
    let theirs: BTreeSet<_> = other.artifacts().unwrap_or_default().iter().collect();
    run.artifacts().unwrap_or_default().iter().filter(|artifact| !theirs.contains(artifact)).cloned().collect()
}

/// Like `collect`, but it asks every question before it waits, so that the tasks run side by side.
pub fn together<T, E>(answers: impl IntoIterator<Item = Result<T, E>>) -> Result<Vec<T>, E> {
    let answers: Vec<_> = answers.into_iter().collect();
    answers.into_iter().collect()
}
