//! `samebits experiment` and `samebits bisect`, here or on a server.

pub mod bisect;
pub mod experiment;
mod repository;

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use clap::Args;
use samebits_executor::BlobStore;
use samebits_model::digest::Digest;
use samebits_model::ids::CheckId;
use samebits_model::recipe::{Recipe, Source};
use samebits_model::study::{NewStudy, Study};
use samebits_worker::client::Call;

use crate::local::LocalRunner;
use crate::recipe::RecipeArgs;
use crate::remote::{self, Connection};
use crate::remote_commands::check_id;
use crate::sandbox::SandboxOptions;
use crate::status::Status;
use crate::submit::WaitArgs;

/// What is studied, and where.
#[derive(Args)]
pub struct Subject {
    /// A recipe, or a folder with a samebits.toml
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Have a server's workers do the builds
    #[arg(long)]
    submit: bool,
    /// On a server, study the recipe of this check instead
    #[arg(long, value_name = "ID|LINK", value_parser = check_id, conflicts_with = "path")]
    check: Option<CheckId>,
    #[command(flatten)]
    wait_args: WaitArgs,
    #[command(flatten)]
    sandbox: SandboxOptions,
    #[command(flatten)]
    connection: Connection,
}

impl Subject {
    fn study(&self, mut study: Study) -> Result<Status> {
        if !self.submit && self.check.is_none() {
            let runner = LocalRunner::open(&self.sandbox)?;
            let recipe = self.recipe(&mut study, runner.scratch(), |file| runner.store.keep(file))?;
            return self.wait_args.output.report(&runner.run_check(recipe, Some(study))?);
        }
        self.wait_args.check()?;
        let client = self.connection.client()?;
        let load = || self.recipe(&mut study, &std::env::temp_dir(), |file| remote::upload(&client, file));
        let recipe = self.check.is_none().then(load).transpose()?;
        let Study { experiment, bisection, repository } = study;
        let wanted = NewStudy { recipe, check: self.check, experiment, bisection, repository };
        self.wait_args.conclude(&client, &client.post("studies").json(&wanted).call_for()?)
    }

    /// If the source is the recipe's folder, the commits that the study names come from the repository around it.
    fn recipe(&self, study: &mut Study, scratch: &Path, keep: impl Fn(&Path) -> Result<Digest>) -> Result<Recipe> {
        let mut loaded = RecipeArgs::at(self.path.clone()).load()?;
        let ends = study.bisection.iter_mut().flat_map(|bisection| [&mut bisection.good, &mut bisection.bad]);
        let arms = study.experiment.iter_mut().flat_map(|experiment| &mut experiment.arms);
        let revs: Vec<_> = ends.chain(arms.filter_map(|arm| arm.rev.as_mut())).collect();
        let folder =
            if loaded.recipe.source.is_none() { Some(loaded.folder.clone()) } else { loaded.local_repository() };
        if let Some(folder) = folder.filter(|_| !revs.is_empty()) {
            let mut repository = repository::upload(&folder, revs, scratch, &keep)?;
            if let Some(source) = &loaded.recipe.source {
                repository.subdir.clone_from(&source.subdir);
            }
            // A bisection never builds the working tree.
            if study.bisection.is_some() {
                loaded.recipe.source = Some(Source::uploaded(repository.upload));
            }
            study.repository = Some(repository);
        }
        study.validate(&loaded.recipe).map_err(|(field, message)| anyhow!("{field}: {message}"))?;
        loaded.with_uploads(scratch, keep)
    }
}
