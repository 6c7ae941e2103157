//! Finds out which files of a source an earlier build left there, by removing them and seeing whether they come back.
//!
//! A stale output would let make skip the very step that is to be tested, while removing a source file would break the
//! build or change it. Usually all the suspects come back, and the first build is the only one. If that build fails,
//! some suspect is needed, and the suspects are split until it is found.

use std::collections::BTreeSet;
use std::path::PathBuf;

use samebits_model::task_error::{Result, TaskError};

/// For telling needed suspects from the rest.
const MOST_TRIALS: usize = 16;

pub type Paths = BTreeSet<PathBuf>;

pub trait Builder {
    type Built;

    /// Builds without these files, and says which of them came back.
    fn build_without(&self, removed: &Paths) -> Result<(Self::Built, Paths)>;

    /// Those of `paths` that this build did not write to.
    fn untouched(&self, built: &Self::Built, paths: &Paths) -> Paths;

    /// The end of the last build's log.
    fn log(&self) -> String;
}

pub struct Found<Built> {
    /// A build that started without just the generated files.
    pub built: Built,
    pub generated: Paths,
    /// Suspects that the trials did not get to.
    pub undecided: Paths,
}

/// An `unlikely` suspect is tried only if the build leaves it alone, since a build may well add to a source file. They
/// get one trial together, and count as source if that fails.
pub fn find<B: Builder>(builder: &B, likely: &Paths, unlikely: &Paths) -> Result<Found<B::Built>> {
    let found = search(builder, likely)?;
    let untouched = builder.untouched(&found.built, unlikely);
    if untouched.is_empty() {
        return Ok(found);
    }
    let removed = &found.generated | &untouched;
    match trial(builder, &removed)? {
        Some((built, remade)) if remade.is_superset(&found.generated) && remade != found.generated => {
            finish(builder, (remade == removed).then_some(built), remade, found.undecided)
        }
        _ => Ok(found),
    }
}

fn search<B: Builder>(builder: &B, suspects: &Paths) -> Result<Found<B::Built>> {
    if suspects.is_empty() {
        return finish(builder, None, Paths::new(), Paths::new());
    }
    if let Some((built, remade)) = trial(builder, suspects)? {
        return finish(builder, (remade == *suspects).then_some(built), remade, Paths::new());
    }
    let mut groups = split(suspects, &builder.log());
    // If the build fails as it is, that failure is the answer.
    let mut best = Some(builder.build_without(&Paths::new())?.0);
    let mut generated = Paths::new();
    for _ in 0..MOST_TRIALS {
        let Some(group) = groups.pop() else { break };
        let removed = &generated | &group;
        match trial(builder, &removed)? {
            Some((built, remade)) if remade == removed => (best, generated) = (Some(built), remade),
            Some((_, remade)) if remade != generated => (best, generated) = (None, remade),
            Some(_) => {}
            None => groups.extend(split(&group, &builder.log())),
        }
    }
    finish(builder, best, generated, groups.into_iter().flatten().collect())
}

fn finish<B: Builder>(
    builder: &B,
    built: Option<B::Built>,
    generated: Paths,
    undecided: Paths,
) -> Result<Found<B::Built>> {
    let built = match built {
        Some(built) => built,
        None => builder.build_without(&generated)?.0,
    };
    Ok(Found { built, generated, undecided })
}

/// `None` if the build fails.
fn trial<B: Builder>(builder: &B, removed: &Paths) -> Result<Option<(B::Built, Paths)>> {
    match builder.build_without(removed) {
        Err(TaskError::Failed(_)) => Ok(None),
        built => built.map(Some),
    }
}

/// A build usually names the file that it misses, so those that its log names go apart. One file alone is needed.
fn split(group: &Paths, log: &str) -> Vec<Paths> {
    if group.len() < 2 {
        return Vec::new();
    }
    let is_named = |path: &PathBuf| path.file_name().is_some_and(|name| log.contains(&*name.to_string_lossy()));
    let (mut first, mut second): (Paths, Paths) = group.iter().cloned().partition(is_named);
    if first.is_empty() || second.is_empty() {
        first = group.iter().take(group.len() / 2).cloned().collect();
        second = group - &first;
    }
    vec![first, second]
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// It makes every file whose name begins with `g`, and fails without any that begins with `n`. It appends to `grown`.
    #[derive(Default)]
    struct Fake {
        builds: Cell<usize>,
    }

    impl Builder for Fake {
        type Built = Paths;

        fn build_without(&self, removed: &Paths) -> Result<(Paths, Paths)> {
            self.builds.update(|count| count + 1);
            let starting = |letter| removed.iter().filter(move |path| path.to_string_lossy().starts_with(letter));
            if starting('n').count() > 0 {
                return Err(TaskError::failed("a file is missing"));
            }
            Ok((removed.clone(), starting('g').cloned().collect()))
        }

        fn untouched(&self, _: &Paths, paths: &Paths) -> Paths {
            paths.iter().filter(|path| !path.ends_with("grown")).cloned().collect()
        }

        fn log(&self) -> String {
            String::new()
        }
    }

    fn paths(names: &str) -> Paths {
        names.split_whitespace().map(PathBuf::from).collect()
    }

    #[test]
    fn the_build_that_counts_lacks_the_generated_files_and_no_others() {
        for (likely, unlikely, generated, builds) in [
            ("", "", "", 1),
            ("g1 g2", "", "g1 g2", 1),
            ("g1", "g2 grown", "g1 g2", 2),
            ("g1 optional", "", "g1", 2),
            ("g1", "n1 n2 n3", "g1", 2),
            ("g1 g2 n1 optional", "", "g1 g2", 6),
        ] {
            let fake = Fake::default();
            let found = find(&fake, &paths(likely), &paths(unlikely)).unwrap();
            assert_eq!(
                (&found.generated, &found.built, fake.builds.get()),
                (&paths(generated), &paths(generated), builds)
            );
            assert!(found.undecided.is_empty());
        }
    }

    #[test]
    fn what_the_trials_did_not_reach_is_undecided() {
        let needed: Paths = (0..40).map(|number| PathBuf::from(format!("n{number}"))).collect();
        let found = find(&Fake::default(), &(&needed | &paths("g1")), &Paths::new()).unwrap();
        assert!(found.generated.is_empty() && found.undecided.contains(&PathBuf::from("g1")));
    }
}
