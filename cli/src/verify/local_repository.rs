//! A repository on this machine as a package's source. Workers get only an upload, so its commit is chosen here.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use samebits_model::digest::Digest;
use samebits_model::package::{Purl, SourceKind};
use samebits_model::recipe::{Recipe, Source};
use samebits_model::report::Report;
use samebits_model::task::{Outcome, TagSearch, Work};

use crate::local::LocalRunner;
use crate::recipe::Loaded;
use crate::source::git::{git, resolve};
use crate::terminal::progress;

pub struct LocalRepository {
    /// Its source has the repository's whole path, and the commit.
    recipe: Recipe,
}

impl LocalRepository {
    pub fn find_release(recipe: &Recipe, purl: &Purl, runner: &LocalRunner) -> Result<Self> {
        let path = recipe.source.as_ref().and_then(Source::local_repository).context("the source is no path")?;
        let path = path.canonicalize().with_context(|| format!("cannot read the repository {}", path.display()))?;
        let tags = git(&path, &["tag", "--list"]).text()?;

        let work = Work::LookUpPackage { purl: purl.clone(), tag_search: TagSearch::Nowhere, timeout: recipe.timeout };
        progress(&work);
        let mut release = match runner.perform(&work)?.outcome {
            Outcome::FoundPackage(release) => release,
            Outcome::Failed(failure) => bail!("{failure}"),
            _ => bail!("{} was not found", purl.short()),
        };
        release.tag = samebits_packages::release_tag(purl, tags.lines()).map(String::from);
        let source = samebits_packages::source(recipe, purl, &release).map_err(|why| anyhow!(why))?;
        let commit = resolve(&path, source.rev.as_deref().unwrap_or("HEAD"))?;
        let is_users_choice = recipe.source.as_ref().is_some_and(|source| source.rev.is_some());
        let unreachable =
            git(&path, &["rev-list", "-n", "1", &commit, "--not", "--branches", "--remotes", "--tags"]).text()?;
        ensure!(is_users_choice || unreachable.is_empty(), samebits_packages::unreachable_commit(&commit));
        let source = Source { git: Some(path.to_string_lossy().into()), rev: Some(commit), ..source };
        Ok(Self { recipe: Recipe { source: Some(source), ..recipe.clone() } })
    }

    pub fn uploaded(&self, keep: impl Fn(&Path) -> Result<Digest>) -> Result<Recipe> {
        Loaded::of(self.recipe.clone()).with_uploads(&std::env::temp_dir(), keep)
    }

    /// The report's recipe names the upload, which nobody could build again.
    pub fn name_in(&self, report: &mut Report) {
        report.commit = self.recipe.source.as_ref().and_then(|source| source.rev.clone());
        if let Some(package) = &mut report.package {
            package.rebuilt_from = Some(SourceKind::Repository);
            package.recipe.iter_mut().for_each(|recipe| recipe.source = self.recipe.source.clone());
        }
    }
}
