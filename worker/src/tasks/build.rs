//! Makes one run of a recipe's `build`, and gathers its artifacts.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use samebits_model::artifact::{Artifact, ArtifactGlobs};
use samebits_model::coverage::{Coverage, Gap};
use samebits_model::plan::{Plan, Supervision};
use samebits_model::task::{Leftovers, Outcome, Script, Tracing};
use samebits_model::text::{escape, list, unescape_path};

use super::generated::{self, Builder, Paths};
use super::{Context, Product, analyse, artifacts, script, trace};
use crate::helper::Request;
use crate::sandbox::Stage;
use crate::{snapshot, tree};

const NAMED_FILES: usize = 5;
const SNIFFED_BYTES: u64 = 8000;

struct Run<'a> {
    context: &'a Context<'a>,
    script: &'a Script,
    plan: Plan,
    globs: ArtifactGlobs,
    /// A copy of the source that no build has used yet.
    unused: Cell<Option<Stage>>,
}

/// The files of the source that an artifact glob matches.
#[derive(Default)]
struct Matches {
    /// Those that cannot be source: not text, or suspected by whoever sent the source.
    likely_outputs: Paths,
    others: Paths,
    /// Those in a `.git`, which are neither.
    of_git: Paths,
}

pub fn build(context: &Context, script: &Script, patterns: &[String]) -> Result<Product> {
    let plan = script.plan.on(context.machine);
    let run = Run { context, script, plan, globs: ArtifactGlobs::new(patterns)?, unused: Cell::new(None) };
    let (Leftovers::Suspected(listed) | Leftovers::Known { suspected: listed, .. }) = &script.leftovers;
    let suspected = paths(listed);
    let (matches, suspected) = run.lay_out_and_inspect(&suspected)?;
    let found = match &script.leftovers {
        Leftovers::Known { generated, .. } => {
            let generated = paths(generated);
            generated::Found { built: run.build_without(&generated)?.0, generated, undecided: Paths::new() }
        }
        Leftovers::Suspected(_) => generated::find(&run, &(&suspected | &matches.likely_outputs), &matches.others)?,
    };
    let stage = found.built;

    let collected = run.collect(&stage, &matches, &found.generated)?;
    if let Some(pattern) = collected.unmatched(patterns).filter(|_| !context.monitor.is_interactive()) {
        context.monitor.note(&format!("no new file matches `{pattern}`; {}", collected.describe_others()));
    }
    let mut coverage = run.coverage(&stage, &collected.artifacts)?;
    if let Some(path) = found.undecided.intersection(&suspected).next() {
        coverage.add(Gap::Leftover { file: name(path) });
    }
    let lacking = collected.store(context.depot)?;
    let outlines =
        analyse::outline(context, lacking.outlines.iter().filter_map(|digest| collected.files.get_key_value(digest)))?;
    let trace = trace::keep(context, &stage, run.tracing())?;
    Ok(Product {
        outcome: Outcome::Built { artifacts: collected.artifacts },
        outlines,
        trace,
        missed_git: trace.is_some() && trace::missed_git(&stage),
        coverage,
        generated: Some(found.generated.iter().map(|path| name(path)).collect()),
    })
}

impl Run<'_> {
    /// Also returns those of `suspected` that the source has.
    fn lay_out_and_inspect(&self, suspected: &Paths) -> Result<(Matches, Paths)> {
        let (stage, mut matching, mut present) = (self.context.stage()?, Vec::new(), Paths::new());
        snapshot::lay_out(self.script.snapshot, &stage, self.context.depot, &self.plan, &mut |path| {
            if self.script.relative(path).is_some_and(|path| self.globs.is_match(path)) {
                matching.push(path.to_owned());
            }
            present.extend(suspected.get(path).cloned());
        })?;
        let is_likely = |path: &PathBuf| suspected.contains(path) || !is_text(&stage.source().join(path));
        let (of_git, matching): (Paths, Paths) =
            matching.into_iter().partition(|path| path.iter().any(|part| part == ".git"));
        let (likely_outputs, others) = matching.into_iter().partition(is_likely);
        self.unused.set(Some(stage));
        Ok((Matches { likely_outputs, others, of_git }, present))
    }

    /// A file that the build left alone is no product of it. It counts only if it is source, beside some product.
    fn collect(&self, stage: &Stage, matches: &Matches, generated: &Paths) -> Result<artifacts::Found> {
        let (folder, mtime) = (script::working_folder(stage, self.script)?, self.plan.file_mtime());
        let untouched = |paths: &Paths| -> Paths {
            let is_untouched = |path: &&PathBuf| {
                !generated.contains(*path)
                    && stage.source().join(path).symlink_metadata().is_ok_and(|file| file.mtime() == mtime)
            };
            paths.iter().filter(is_untouched).filter_map(|path| self.script.relative(path)).map(PathBuf::from).collect()
        };
        let (mut stale, source) = (untouched(&matches.likely_outputs), untouched(&matches.others));
        stale.extend(matches.of_git.iter().filter_map(|path| self.script.relative(path)).map(PathBuf::from));
        let found = artifacts::collect(&folder, &self.globs, mtime, &stale)?;
        if !source.is_empty() && found.artifacts.len() == source.len() {
            return artifacts::collect(&folder, &self.globs, mtime, &(&stale | &source));
        }
        Ok(found)
    }

    fn coverage(&self, stage: &Stage, artifacts: &[Artifact]) -> Result<Coverage> {
        if self.plan.supervision == Supervision::Off {
            let unknown = self.script.compiled_by_prepare.first().map(|file| Gap::Prepared { file: file.clone() });
            return Ok(Coverage { gaps: unknown.into_iter().collect(), ..Coverage::default() });
        }
        let mut coverage = trace::coverage(stage);
        if self.tracing() != Tracing::Off && !self.script.compiled_by_prepare.is_empty() {
            let folder = Path::new(self.script.subdir.as_deref().unwrap_or_default());
            let in_source = |artifact: &Artifact| {
                name(
                    &folder
                        .join(unescape_path(&artifact.path))
                        .components()
                        .filter(|part| part.as_os_str() != ".")
                        .collect::<PathBuf>(),
                )
            };
            let request = Request::InputsOf { artifacts: artifacts.iter().map(in_source).collect() };
            let inputs: Option<BTreeSet<String>> = trace::ask(self.context, stage, &request)?;
            // A file that was moved or linked into place is never read, and keeps the source's mtime.
            let is_unwritten = |artifact: &Artifact| {
                let file = stage.source().join(folder).join(unescape_path(&artifact.path));
                file.symlink_metadata().is_ok_and(|file| file.mtime() == self.plan.file_mtime())
                    && snapshot::is_compiled(&file).unwrap_or(false)
            };
            let has_unwritten = artifacts.iter().filter(|artifact| artifact.link.is_none()).any(is_unwritten);
            let reaches = |file: &&String| has_unwritten || inputs.as_ref().is_none_or(|inputs| inputs.contains(*file));
            let reached = self.script.compiled_by_prepare.iter().find(reaches);
            coverage.gaps.extend(reached.map(|file| Gap::Prepared { file: file.clone() }));
        }
        Ok(coverage)
    }

    fn tracing(&self) -> Tracing {
        if self.plan.supervision == Supervision::Off { Tracing::Off } else { self.script.tracing }
    }
}

impl Builder for Run<'_> {
    type Built = Stage;

    fn build_without(&self, removed: &Paths) -> Result<(Stage, Paths)> {
        let context = self.context;
        let stage = match self.unused.take() {
            Some(stage) => stage,
            None => {
                let without = match removed.len() {
                    0 => "with every file".into(),
                    _ => format!("without {}", list(removed.iter().take(NAMED_FILES).map(|path| name(path)))),
                };
                context.monitor.begin_attempt(&format!("building again {without}, to tell source from leftovers"));
                script::lay_out(context, self.script)?
            }
        };
        snapshot::remove_files(&stage, removed, &self.plan)?;
        if let Err(error) = script::run(context, &stage, self.script, self.tracing(), "the build") {
            tree::remove(&stage.shared())?;
            return Err(error);
        }
        let remade =
            removed.iter().filter(|path| stage.source().join(path).symlink_metadata().is_ok()).cloned().collect();
        Ok((stage, remade))
    }

    fn log(&self) -> String {
        self.context.monitor.latest_log()
    }
}

fn is_text(path: &Path) -> bool {
    let mut start = Vec::new();
    !path.is_symlink()
        && File::open(path).and_then(|file| file.take(SNIFFED_BYTES).read_to_end(&mut start)).is_ok()
        && !start.contains(&0)
}

fn paths(names: &[String]) -> Paths {
    names.iter().map(|name| unescape_path(name)).collect()
}

fn name(path: &Path) -> String {
    escape(path.as_os_str().as_bytes())
}
