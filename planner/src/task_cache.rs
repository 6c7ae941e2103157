//! Finds a finished task by its key, or notes it as wanted.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use samebits_model::artifact::{Artifact, result_digest};
use samebits_model::difference::Comparison;
use samebits_model::digest::Digest;
use samebits_model::ids::TaskId;
use samebits_model::recipe::Recipe;
use samebits_model::task::{Needs, Outcome, Purpose, Task, Work};

use crate::check_state::{CheckState, CompletedTask};
use crate::clues::clues;
use crate::task_key;

/// The answer needs a task that has not ended, or that cannot be made now.
#[derive(Clone, Copy, Debug)]
pub struct Pending;

pub struct TaskCache<'e> {
    pub state: &'e CheckState,
    pub recipe: &'e Recipe,
    /// Which of a package's recipes this is, counted from 0.
    try_number: usize,
    completed: Vec<&'e CompletedTask>,
    by_key: HashMap<&'e str, &'e CompletedTask>,
    results: HashMap<TaskId, Digest>,
    wanted: RefCell<BTreeMap<String, Task>>,
}

/// Two runs with unequal results, and how they differ.
#[derive(Clone, Copy)]
pub struct Compared<'e> {
    pub runs: [&'e CompletedTask; 2],
    pub comparison: &'e Comparison,
}

impl<'e> TaskCache<'e> {
    pub fn new(state: &'e CheckState, recipe: &'e Recipe) -> Self {
        Self::of_try(state, recipe, 0)
    }

    /// It sees none of the other tries' runs.
    pub fn of_try(state: &'e CheckState, recipe: &'e Recipe, try_number: usize) -> Self {
        let is_ours = |task: &&CompletedTask| {
            task.name().is_some_and(|name| task.key == task_key::versioned(&task_key::in_try(try_number, name)))
        };
        let completed: Vec<_> = state.done.iter().filter(is_ours).collect();
        Self {
            state,
            recipe,
            try_number,
            by_key: completed.iter().filter_map(|task| Some((task.name()?, *task))).collect(),
            results: completed.iter().filter_map(|run| Some((run.id, result_digest(run.artifacts()?)))).collect(),
            completed,
            wanted: RefCell::default(),
        }
    }

    /// Those of this planner's version, in the order in which they ended.
    pub fn completed(&self) -> impl DoubleEndedIterator<Item = &'e CompletedTask> {
        self.completed.iter().copied()
    }

    /// The task with this key if it is done. Otherwise it is noted as wanted.
    pub fn request(&self, key: String, task: impl FnOnce() -> (Needs, Work)) -> Result<&'e CompletedTask, Pending> {
        self.find(&key).ok_or_else(|| {
            self.wanted.borrow_mut().entry(key.clone()).or_insert_with(|| {
                let (needs, work) = task();
                Task { key: task_key::versioned(&task_key::in_try(self.try_number, &key)), needs, work }
            });
            Pending
        })
    }

    pub fn find(&self, key: &str) -> Option<&'e CompletedTask> {
        self.by_key.get(key).copied()
    }

    /// `None` for a run that did not build.
    pub fn result(&self, run: &CompletedTask) -> Option<Digest> {
        self.results.get(&run.id).copied()
    }

    pub fn differ(&self, a: &CompletedTask, b: &CompletedTask) -> bool {
        matches!((self.result(a), self.result(b)), (Some(a), Some(b)) if a != b)
    }

    /// `None` unless the runs [differ](Self::differ). Each pair of results is compared once, however many runs gave it.
    pub fn compare(&self, a: &'e CompletedTask, b: &'e CompletedTask) -> Result<Option<Compared<'e>>, Pending> {
        let (Some(result_a), Some(result_b)) = (self.result(a), self.result(b)) else { return Ok(None) };
        if result_a == result_b {
            return Ok(None);
        }
        let done = self.request(format!("compare/{result_a}/{result_b}"), || {
            (Needs::default(), Work::Compare { a: unmatched(a, b), b: unmatched(b, a), clues: clues(a, b) })
        })?;
        match &done.result.outcome {
            Outcome::Compared(comparison) => Ok(Some(Compared { runs: [a, b], comparison })),
            _ => Ok(None),
        }
    }

    /// With step runs, and less those of fixes.
    pub fn runs_of(&self, toolchain: &str) -> impl Iterator<Item = &'e CompletedTask> {
        self.completed()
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

    /// Also says whether all that `work` itself requested is done.
    pub fn with_progress<T>(&self, work: impl FnOnce() -> T) -> (T, bool) {
        let earlier = self.wanted.take();
        let (outcome, is_idle) = (work(), self.is_idle());
        self.wanted.borrow_mut().extend(earlier);
        (outcome, is_idle)
    }

    /// Whether every task that was requested so far is done.
    pub fn is_idle(&self) -> bool {
        self.wanted.borrow().is_empty()
    }

    pub fn wanted(&self) -> Vec<Task> {
        self.wanted.borrow().values().cloned().collect()
    }
}

fn unmatched(run: &CompletedTask, other: &CompletedTask) -> Vec<Artifact> {
    let theirs: BTreeSet<_> = other.artifacts().unwrap_or_default().iter().collect();
    run.artifacts().unwrap_or_default().iter().filter(|artifact| !theirs.contains(artifact)).cloned().collect()
}

/// Like `collect`, but it asks every question before it waits, so that the tasks run side by side.
pub fn request_all<T, E>(answers: impl IntoIterator<Item = Result<T, E>>) -> Result<Vec<T>, E> {
    let answers: Vec<_> = answers.into_iter().collect();
    answers.into_iter().collect()
}
