//! A repository on this machine as a package's source. Workers get only an upload, so its commit is chosen here.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use samebits_model::digest::Digest;
use samebits_model::package::{Purl, Release, SourceKind};
use samebits_model::recipe::{Recipe, Source};
use samebits_model::report::Report;
use samebits_model::task::{Failure, Outcome, TagSearch, Work};

use crate::local::LocalRunner;
use crate::recipe::Loaded;
use crate::source::git::{git, resolve};
use crate::terminal::progress;

pub struct LocalRepository {
    /// Its source has the repository's whole path, and the commit.
    recipe: Recipe,
}

impl LocalRepository {
    /// The inner error says why the package cannot be rebuilt.
    pub fn find_release(recipe: &Recipe, purl: &Purl, runner: &LocalRunner) -> Result<Result<Self, Failure>> {
        let path = recipe.source.as_ref().and_then(Source::local_repository).context("the source is no path")?;
        let path = path.canonicalize().with_context(|| format!("cannot read the repository {}", path.display()))?;
        let tags = git(&path, &["tag", "--list"]).text()?;

        let work = Work::LookUpPackage { purl: purl.clone(), tag_search: TagSearch::Nowhere, timeout: recipe.timeout };
        progress(&work);
        let mut release = match runner.perform(&work)?.outcome {
            Outcome::FoundPackage(release) => release,
            Outcome::Failed(failure) => return Ok(Err(failure)),
            _ => return Ok(Err(Failure::new(format!("{} was not found", purl.short())))),
        };
        release.tag = samebits_packages::release_tag(purl, tags.lines()).map(String::from);
        Ok(Self::at_release(recipe, purl, &release, &path).map_err(|error| Failure::new(format!("{error:#}"))))
    }

    fn at_release(recipe: &Recipe, purl: &Purl, release: &Release, path: &Path) -> Result<Self> {
        let source = samebits_packages::source(recipe, purl, release).map_err(|why| anyhow!(why))?;
        let commit = resolve(path, source.rev.as_deref().unwrap_or("HEAD"))?;
        let unreachable =
            git(path, &["rev-list", "-n", "1", &commit, "--not", "--branches", "--remotes", "--tags"]).text()?;
        let is_users_choice = samebits_packages::is_rev_given(recipe, purl);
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
