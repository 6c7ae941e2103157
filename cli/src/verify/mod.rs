//! `samebits verify`

mod list;
mod local_repository;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use chrono::Utc;
use clap::Args;
use samebits_executor::BlobStore;
use samebits_model::against::MatchResult;
use samebits_model::api::Accepted;
use samebits_model::ids::CheckId;
use samebits_model::package::Purl;
use samebits_model::recipe::{Recipe, RecipeError, Source};
use samebits_model::report::Report;
use samebits_model::text::without_login;
use samebits_worker::client::Call;

use self::local_repository::LocalRepository;
use crate::local::LocalRunner;
use crate::recipe::accepted_result;
use crate::remote::{self, Connection};
use crate::sandbox::SandboxOptions;
use crate::status::Status;
use crate::terminal::{Output, progress};

#[derive(Args)]
pub struct Options {
    /// Package URLs such as pkg:pypi/click@8.1.8, or one Cargo.lock or pinned requirements file
    #[arg(required = true, value_name = "PURL|FILE")]
    packages: Vec<String>,
    /// Rebuild from this git repository [default: a wheel's source archive, or the repository that a crate names]
    #[arg(long, value_name = "URL|PATH")]
    repository: Option<String>,
    /// Rebuild this commit or tag [default: the commit that a crate names, or else the version's tag]
    #[arg(long)]
    rev: Option<String>,
    /// The package's folder in the source
    #[arg(long, value_name = "DIR")]
    subdir: Option<String>,
    /// Rebuild in this image, such as rust:1.87
    #[arg(long)]
    image: Option<String>,
    /// The least result that passes [default: same-contents]
    #[arg(long, env = "SAMEBITS_ACCEPT", value_name = "RESULT", value_parser = accepted_result())]
    accept: Option<MatchResult>,
    /// Take these recipe keys as they are, such as [[allow]] or `build`, and work out only the rest
    #[arg(long, value_name = "FILE")]
    recipe: Option<PathBuf>,
    /// Write the recipe to this file, for `samebits check`
    #[arg(long, value_name = "FILE")]
    save_recipe: Option<PathBuf>,
    /// Rebuild on a server, and wait for it
    #[arg(long)]
    submit: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    sandbox: SandboxOptions,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(options: &Options) -> Result<Status> {
    let is_purl = |word: &String| word.get(..4).is_some_and(|scheme| scheme.eq_ignore_ascii_case("pkg:"));
    match &options.packages[..] {
        [purl] if is_purl(purl) => {
            verify_one(options, &purl.parse().map_err(|why| anyhow!("{}: {why}", without_login(purl)))?)
        }
        [file] => {
            let bytes = fs::read(file).with_context(|| {
                format!("{file} is no package URL such as pkg:pypi/click@8.1.8, and no file to read")
            })?;
            list::run(options, file, &encoding_rs::UTF_8.decode(&bytes).0)
        }
        several => {
            ensure!(several.iter().all(is_purl), "give one file, or package URLs alone");
            list::run(options, "the list", &several.join("\n"))
        }
    }
}

fn verify_one(options: &Options, purl: &Purl) -> Result<Status> {
    let report = rebuild(options, purl)?;
    let status = options.output.report(&report)?;
    options.save_recipe.iter().try_for_each(|file| save_recipe(&report, file))?;
    Ok(status)
}

fn rebuild(options: &Options, purl: &Purl) -> Result<Report> {
    let recipe = options.recipe_for(purl)?;
    let local = match recipe.source.as_ref().and_then(Source::local_repository) {
        Some(_) => match LocalRepository::find_release(&recipe, purl, &LocalRunner::open(&options.sandbox)?)? {
            Ok(local) => Some(local),
            Err(failure) => {
                let blank = Report::queued(CheckId::generate(), recipe.name, Utc::now());
                return Ok(samebits_planner::unverified_report(blank, purl, failure));
            }
        },
        None => None,
    };
    let mut report = if options.submit {
        let client = options.connection.client()?;
        let recipe = local.as_ref().map_or(Ok(recipe), |local| local.uploaded(|file| remote::upload(&client, file)))?;
        let accepted: Accepted = client.post("checks").json(&recipe).call_for()?;
        progress(&accepted.url);
        remote::follow(&client, accepted.id, None)?
    } else {
        let runner = LocalRunner::open(&options.sandbox)?;
        let recipe = local.as_ref().map_or(Ok(recipe), |local| local.uploaded(|file| runner.store.keep(file)))?;
        runner.run_check(recipe, None)?
    };
    local.iter().for_each(|local| local.name_in(&mut report));
    Ok(report)
}

fn save_recipe(report: &Report, file: &Path) -> Result<()> {
    let Some(recipe) = report.package.as_ref().and_then(|package| package.recipe.as_ref()) else {
        progress(format_args!("no recipe was worked out, so {} was not written", file.display()));
        return Ok(());
    };
    fs::write(file, recipe.to_toml()).with_context(|| format!("cannot write {}", file.display()))
}

impl Options {
    /// Its `source.git` may be a path.
    fn recipe_for(&self, purl: &Purl) -> Result<Recipe> {
        let file = self.recipe.as_deref();
        let keys =
            file.map(|file| fs::read(file).with_context(|| format!("cannot read {}", file.display()))).transpose()?;
        let mut recipe = Recipe::of_package(purl, &keys.unwrap_or_default())
            .map_err(|error| anyhow!("{}: {error}", file.unwrap_or(Path::new("the recipe")).display()))?;

        let mut source = recipe.source.clone().unwrap_or_default();
        if let Some(repository) = &self.repository {
            source = Source { git: Some(repository.clone()), subdir: source.subdir, ..Source::default() };
        }
        (source.rev, source.subdir) = (self.rev.clone().or(source.rev), self.subdir.clone().or(source.subdir));
        recipe.source = Some(source).filter(|source| *source != Source::default());
        if self.image.is_some() {
            recipe.toolchains = recipe.toolchains_or_default();
            recipe.toolchains.iter_mut().for_each(|toolchain| toolchain.image = self.image.clone());
        }
        if self.accept.is_some() {
            recipe.against.get_or_insert_default().accept = self.accept;
        }
        Ok(Recipe::parse_file(&serde_json::to_vec(&recipe)?).map_err(|error| RecipeError { line: None, ..error })?)
    }
}
