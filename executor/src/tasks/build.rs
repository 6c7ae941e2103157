//! Makes one run of a recipe's `build`, and gathers its artifacts.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use samebits_model::artifact::{Artifact, ArtifactGlobs};
use samebits_model::coverage::{Coverage, Gap};
use samebits_model::plan::{Plan, Supervision};
use samebits_model::task::{Failure, Leftovers, Outcome, Script, Tracing};
use samebits_model::task_error::{Result, TaskError};
use samebits_model::text::{escape_path, list, unescape_path};
use samebits_sandbox::{JobDirs, tree};

use super::existing::Existing;
use super::generated::{self, Builder, Paths};
use super::{Context, TaskOutput, analyse, artifacts, script, trace};
use crate::snapshot;
use crate::subprocess::Request;

const NAMED_FILES: usize = 5;

struct Run<'a> {
    context: &'a Context<'a>,
    script: &'a Script,
    plan: Plan,
    globs: ArtifactGlobs,
    /// A copy of the source that no build has used yet.
    unused: Cell<Option<JobDirs>>,
    /// What is left of the last copy in which the build failed.
    failed: Cell<Option<JobDirs>>,
}

pub fn build(context: &Context, script: &Script, patterns: &[String]) -> Result<TaskOutput> {
    let plan = script.plan.on(context.machine);
    let run = Run {
        context,
        script,
        plan,
        globs: ArtifactGlobs::new(patterns)?,
        unused: Cell::new(None),
        failed: Cell::new(None),
    };
    let (Leftovers::Suspected(listed) | Leftovers::Known { suspected: listed, .. }) = &script.leftovers;
    let (existing, suspected) = run.lay_out_and_inspect(&paths(listed), patterns)?;
    let found = match &script.leftovers {
        Leftovers::Known { generated, .. } => match run.build_once(paths(generated)) {
            Err(TaskError::Failed(failure)) => return run.failed(failure),
            built => built?,
        },
        // Each trial would open the user's shell again.
        Leftovers::Suspected(_) if context.task_io.is_interactive() => {
            run.build_once(existing.likely_outputs.clone())?
        }
        Leftovers::Suspected(_) => generated::find(&run, &(&suspected | &existing.likely_outputs), &existing.others)?,
    };
    let dirs = found.built;

    let collected = run.collect(&dirs, &existing, &found.generated)?;
    if let Some(pattern) = collected.unmatched(patterns).filter(|_| !context.task_io.is_interactive()) {
        context.task_io.note(&format!("no new file matches `{pattern}`; {}", collected.describe_others()));
    }
    let mut coverage = run.coverage(&dirs, &collected.artifacts)?;
    if let Some(path) = found.undecided.first() {
        coverage.add(Gap::Leftover { file: escape_path(path) });
    }
    let lacking = collected.store(context.store)?;
    let outlines =
        analyse::outline(context, lacking.outlines.iter().filter_map(|digest| collected.files.get_key_value(digest)))?;
    let trace = trace::keep(context, &dirs, run.tracing())?;
    Ok(TaskOutput {
        outcome: Outcome::Built { artifacts: collected.artifacts },
        outlines,
        trace,
        inputs: trace::keep_inputs(context, &dirs, run.tracing())?,
        missed_git: trace.is_some() && trace::missed_git(&dirs),
        coverage,
        generated: Some(found.generated.iter().map(|path| escape_path(path)).collect()),
    })
}

impl Run<'_> {
    /// Also returns those of `suspected` that the source has.
    fn lay_out_and_inspect(&self, suspected: &Paths, patterns: &[String]) -> Result<(Existing, Paths)> {
        let (dirs, mut matching, mut present) = (self.context.dirs()?, Vec::new(), Paths::new());
        snapshot::lay_out(self.script.snapshot, &dirs, self.context.store, &self.plan, &mut |path, is_folder| {
            if !is_folder && self.script.relative(path).is_some_and(|path| self.globs.is_match(path)) {
                matching.push(path.to_owned());
            }
            present.extend(suspected.get(path).cloned());
        })?;
        let named: Paths = patterns.iter().map(|pattern| self.in_source(pattern.as_ref())).collect();
        let existing = Existing::sort(&dirs, matching, |path| suspected.contains(path) || named.contains(path));
        self.unused.set(Some(dirs));
        Ok((existing, present))
    }

    fn build_once(&self, generated: Paths) -> Result<generated::Found<JobDirs>> {
        Ok(generated::Found { built: self.build_without(&generated)?.0, generated, undecided: Paths::new() })
    }

    /// The baseline built, so this plan may be at fault. The trace tells which step failed, and whether it lost a race.
    fn failed(&self, failure: Failure) -> Result<TaskOutput> {
        let Some(dirs) = self.failed.take() else { return Err(TaskError::Failed(failure)) };
        let coverage = Coverage { gaps: BTreeSet::new(), ..trace::coverage(&dirs) };
        Ok(TaskOutput {
            trace: trace::keep(self.context, &dirs, self.tracing())?,
            coverage,
            ..Outcome::Failed(failure).into()
        })
    }

    /// A file that the build left alone is no product of it. It counts only if it is source text, beside some product.
    fn collect(&self, dirs: &JobDirs, existing: &Existing, generated: &Paths) -> Result<artifacts::Found> {
        let untouched = self.untouched(dirs, &(&(&existing.likely_outputs | &existing.others) - generated));
        let folder = script::working_folder(dirs, self.script)?;
        let collect_except = |paths: &Paths| {
            let except = paths.union(&existing.of_git).filter_map(|path| self.script.relative(path));
            artifacts::collect(&folder, &self.globs, self.plan.file_mtime(), &except.map(PathBuf::from).collect())
        };
        let (found, source) = (collect_except(&(&untouched - &existing.text))?, &untouched & &existing.text);
        if !source.is_empty() && found.artifacts.len() == source.len() { collect_except(&untouched) } else { Ok(found) }
    }

    fn coverage(&self, dirs: &JobDirs, artifacts: &[Artifact]) -> Result<Coverage> {
        let mut coverage = match self.plan.supervision {
            Supervision::Off => Coverage::default(),
            _ => trace::coverage(dirs),
        };
        let prepared = &self.script.compiled_by_prepare;
        if prepared.is_empty() {
            return Ok(coverage);
        }
        let files: Paths = artifacts.iter().map(|artifact| self.in_source(&unescape_path(&artifact.path))).collect();
        let request = Request::InputsOf { artifacts: files.iter().map(|path| escape_path(path)).collect() };
        let inputs: Option<BTreeSet<String>> = trace::ask(self.context, dirs, &request)?;
        // A file that was moved or linked into place is never read, and keeps the source's mtime.
        let is_moved =
            |path: &PathBuf| dirs.inspect(path).is_some() && snapshot::is_compiled(&dirs.source().join(path));
        let has_moved = self.untouched(dirs, &files).iter().any(is_moved);
        let reaches = |file: &&String| has_moved || inputs.as_ref().is_none_or(|inputs| inputs.contains(*file));
        coverage.gaps.extend(prepared.iter().find(reaches).map(|file| Gap::Prepared { file: file.clone() }));
        Ok(coverage)
    }

    /// The path from the source folder, for one from the build's folder.
    fn in_source(&self, path: &Path) -> PathBuf {
        let path = Path::new(self.script.subdir.as_deref().unwrap_or_default()).join(path);
        path.iter().filter(|part| *part != ".").collect()
    }

    fn tracing(&self) -> Tracing {
        if self.plan.supervision == Supervision::Off { Tracing::Off } else { self.script.tracing }
    }
}

impl Builder for Run<'_> {
    type Built = JobDirs;

    fn build_without(&self, removed: &Paths) -> Result<(JobDirs, Paths)> {
        let context = self.context;
        let dirs = match self.unused.take() {
            Some(dirs) => dirs,
            None => {
                let without = match removed.len() {
                    0 => "with every file".into(),
                    _ => format!("without {}", list(removed.iter().take(NAMED_FILES).map(|path| escape_path(path)))),
                };
                context.task_io.begin_attempt(&format!("building again {without}, to tell source from leftovers"));
                script::lay_out(context, self.script)?
            }
        };
        snapshot::remove_files(&dirs, removed, &self.plan)?;
        if let Err(error) = script::run(context, &dirs, self.script, self.tracing()) {
            tree::remove(&dirs.shared())?;
            self.failed.set(Some(dirs));
            return Err(error);
        }
        let remade = removed.iter().filter(|path| dirs.inspect(path).is_some()).cloned().collect();
        Ok((dirs, remade))
    }

    fn untouched(&self, dirs: &JobDirs, paths: &Paths) -> Paths {
        let is_untouched =
            |path: &&PathBuf| dirs.inspect(path).is_some_and(|file| file.mtime() == self.plan.file_mtime());
        paths.iter().filter(is_untouched).cloned().collect()
    }

    fn log(&self) -> String {
        self.context.task_io.latest_log()
    }
}

fn paths(names: &[String]) -> Paths {
    names.iter().map(|name| unescape_path(name)).collect()
}
