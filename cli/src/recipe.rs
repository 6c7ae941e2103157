//! Finds and reads the recipe that a command names.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use samebits_executor::folder;
use samebits_model::against::MatchResult;
use samebits_model::digest::Digest;
use samebits_model::limits;
use samebits_model::recipe::{Against, FILE_NAME, Recipe, RecipeError, Syntax, check_http_url};
use samebits_model::report::{Report, Verdict};
use samebits_model::text::clip;
use samebits_planner::rates;
use samebits_sandbox::tree::Scratch;
use serde_json::json;

use crate::shell;
use crate::source::left_out::LeftOut;
use crate::source::{self, Listing};

#[derive(Args)]
pub struct RecipeArgs {
    /// A recipe, or a folder with a samebits.toml
    #[arg(default_value = ".")]
    pub path: PathBuf,
    /// With no recipe: build the folder with this command
    #[arg(last = true, requires = "artifact")]
    command: Vec<String>,
    /// What that command makes; a file, folder or glob
    #[arg(long, value_name = "GLOB", requires = "command")]
    artifact: Vec<String>,
    /// Build at least this often for each toolchain, whatever the recipe says
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=i64::from(limits::RUNS)))]
    pub runs: Option<u32>,
    /// Build often enough to catch a fault that shows in this share of builds, such as 0.05
    #[arg(long, value_name = "SHARE", value_parser = share, conflicts_with = "runs")]
    rate: Option<f64>,
    /// How sure to be of catching it
    #[arg(long, value_name = "SHARE", value_parser = share, default_value_t = 0.95, requires = "rate")]
    confidence: f64,
    /// Stop at the verdict and the differences, with no search for factors, steps or a fix
    #[arg(long)]
    verdict_only: bool,
    /// Say whether the rebuild matches this file, this folder's files, or the file at this URL
    #[arg(long, value_name = "PATH|URL")]
    against: Option<PathBuf>,
    /// The hash of the file at that URL
    #[arg(long, value_name = "SHA256", requires = "against")]
    against_sha256: Option<Digest>,
    /// The least result against those files that passes [default: identical]
    #[arg(long, env = "SAMEBITS_ACCEPT", value_name = "RESULT", value_parser = accepted_result())]
    accept: Option<MatchResult>,
}

#[derive(Clone)]
pub struct Loaded {
    pub recipe: Recipe,
    /// None for a recipe that was given as options.
    pub file: Option<PathBuf>,
    pub folder: PathBuf,
    /// A local file or folder for `against`.
    given: Option<PathBuf>,
}

impl RecipeArgs {
    pub fn at(path: PathBuf) -> Self {
        Self {
            path,
            command: Vec::new(),
            artifact: Vec::new(),
            runs: None,
            rate: None,
            confidence: 0.0,
            verdict_only: false,
            against: None,
            against_sha256: None,
            accept: None,
        }
    }

    pub fn load(&self) -> Result<Loaded> {
        let loaded = match &self.command[..] {
            [] => Loaded::read(if self.path.is_dir() { self.path.join(FILE_NAME) } else { self.path.clone() })?,
            words => {
                Loaded::unwritten(&self.path, json!({ "build": shell::command(words), "artifacts": self.artifact }))?
            }
        };
        let mut recipe = loaded.recipe;
        recipe.runs =
            self.runs.or(self.rate.map(|rate| rates::runs_to_catch(rate, self.confidence))).unwrap_or(recipe.runs);
        ensure!(recipe.runs <= limits::RUNS, "that takes {} runs, and the limit is {}", recipe.runs, limits::RUNS);

        recipe.verdict_only |= self.verdict_only;

        let url = self.against.as_ref().and_then(|given| given.to_str()).filter(|given| given.contains("://"));
        ensure!(
            url.is_some() == self.against_sha256.is_some(),
            "a URL in --against, and --against-sha256, go together"
        );
        if self.against.is_some() {
            // These files take the place of the recipe's, under the same terms.
            let Against { accept, inputs, .. } = recipe.against.take().unwrap_or_default();
            recipe.against = Some(Against { accept, inputs, ..Against::default() });
        }
        if self.accept.is_some() && (recipe.against.is_some() || recipe.package.is_some()) {
            recipe.against.get_or_insert_default().accept = self.accept;
        }
        if let Some((url, against)) = url.zip(recipe.against.as_mut()) {
            check_http_url(url).map_err(|message| anyhow!("--against: {message}"))?;
            (against.url, against.sha256) = (Some(url.into()), self.against_sha256);
        }
        let given = self.against.clone().filter(|_| url.is_none());
        Ok(Loaded { recipe, given, ..loaded })
    }
}

pub fn accepted_result() -> impl TypedValueParser<Value = MatchResult> {
    PossibleValuesParser::new(["identical", "same-contents"]).try_map(|result| result.parse::<MatchResult>())
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| *share > 0.0 && *share < 1.0).ok_or("it must lie between 0 and 1")
}

impl Loaded {
    fn read(file: PathBuf) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = File::open(&file).and_then(|file| file.take(limits::BODY_BYTES + 1).read_to_end(&mut bytes));
        read.with_context(|| format!("cannot read the recipe {} (`samebits init` writes one)", file.display()))?;
        let recipe = Recipe::parse_file(&bytes).map_err(|error| anyhow!("{}: {error}", file.display()))?;
        Ok(Self { recipe, folder: std::path::absolute(&file)?.with_file_name(""), file: Some(file), given: None })
    }

    /// For a recipe that names its source, and has no file.
    pub fn of(recipe: Recipe) -> Self {
        Self { recipe, file: None, folder: PathBuf::new(), given: None }
    }

    /// A recipe for a folder that has none, named after it.
    pub fn unwritten(folder: &Path, mut keys: serde_json::Value) -> Result<Self> {
        ensure!(folder.is_dir(), "{} is not a folder", folder.display());
        let folder = folder.canonicalize()?;
        let name =
            folder.file_name().map_or("root".into(), |name| name.to_string_lossy().replace(char::is_control, " "));
        keys["name"] = clip(&name, limits::NAME_CHARACTERS).into();
        let recipe = Recipe::parse(keys.to_string().as_bytes(), Syntax::Json)
            .map_err(|error| RecipeError { line: None, ..error })?;
        Ok(Self { recipe, file: None, folder, given: None })
    }

    /// The recipe with all that is local turned into uploads, by giving files to `keep`.
    pub fn with_uploads(self, scratch: &Path, keep: impl Fn(&Path) -> Result<Digest>) -> Result<Recipe> {
        let repository = self.local_repository();
        let (mut recipe, own) = (self.recipe, Scratch::inside(scratch)?);
        if let Some(given) = &self.given {
            ensure!(
                !given.read_dir().is_ok_and(|mut entries| entries.next().is_none()),
                "{} is empty",
                given.display()
            );
            let file = own.path().join("given");
            let name = (!given.is_dir()).then(|| given.file_name().unwrap_or_default().to_string_lossy().into_owned());
            let copied = if name.is_some() {
                fs::copy(given, &file).map(drop).map_err(Into::into)
            } else {
                folder::pack_whole(given, &file)
            };
            copied.with_context(|| format!("cannot read {}", given.display()))?;
            recipe.against = Some(Against { upload: Some(keep(&file)?), name, ..recipe.against.unwrap_or_default() });
        }
        let folder = match (&recipe.source, repository) {
            (None, _) if recipe.package.is_some() => return Ok(recipe),
            (None, _) => self.folder,
            (Some(source), Some(repository)) => {
                let clone = own.path().join("clone");
                source::clone_at(&repository, source.rev.as_deref().unwrap_or("HEAD"), &clone)?;
                let folder = clone.join(source.subdir.as_deref().unwrap_or_default());
                ensure!(
                    folder.is_dir() && folder.canonicalize()?.starts_with(clone.canonicalize()?),
                    "`subdir` names no folder of the source"
                );
                folder
            }
            (Some(_), None) => return Ok(recipe),
        };
        recipe.source = Some(Listing::of(&folder, &recipe.include)?.upload(&recipe, own.path(), keep)?);
        Ok(recipe)
    }

    /// The path in `source.git`, which counts from the recipe's folder.
    pub fn local_repository(&self) -> Option<PathBuf> {
        Some(self.folder.join(self.recipe.source.as_ref()?.local_repository()?))
    }

    /// The files of the recipe's folder that a build did not get, and those of them that its log misses.
    pub fn left_out(&self, log: &str) -> Result<LeftOut> {
        if self.recipe.source.is_some() || self.recipe.package.is_some() {
            return Ok(LeftOut::default());
        }
        Ok(LeftOut::find(&Listing::of(&self.folder, &self.recipe.include)?, &self.recipe, log))
    }

    /// Adds to the report of a failed build what it may have missed.
    pub fn explain_failure(&self, mut report: Report) -> Result<Report> {
        if let Some(failure) = report.failure.as_mut().filter(|_| report.verdict == Some(Verdict::Failed))
            && let Some(advice) = self.left_out(&failure.log_tail)?.advice(&self.recipe)
        {
            failure.message = format!("{}. {advice}", failure.message);
            report.summary = format!("{} {advice}.", report.summary);
        }
        Ok(report)
    }
}
