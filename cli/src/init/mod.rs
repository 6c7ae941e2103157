//! `samebits init`: guesses a recipe, and builds it once to see that it works and what it makes.

mod kinds;
mod products;

use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use samebits_executor::BlobStore;
use samebits_executor::subprocess::read_trace;
use samebits_model::image_build;
use samebits_model::recipe::{COMMIT_DATE, FILE_NAME, Recipe, SOURCE_DATE_EPOCH};
use samebits_model::task::{Failure, Outcome, Work};
use samebits_model::text::list;
use serde_json::json;

use self::kinds::{Guess, Products};
use crate::local::LocalRunner;
use crate::recipe::Loaded;
use crate::sandbox::SandboxOptions;
use crate::shell;
use crate::source::Listing;
use crate::status::Status;
use crate::terminal::{print_line, progress};

/// Stands in the recipe until the real names are known.
const UNKNOWN: &str = "name-what-the-build-makes";
/// A build stops at the first file that it misses, so each try finds few.
const MOST_ADDITIONS: usize = 8;

#[derive(Args)]
pub struct Options {
    /// The project's folder
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Instead of a guess: the command that builds it
    #[arg(last = true, requires = "artifact")]
    command: Vec<String>,
    /// What that command makes; a file, folder or glob
    #[arg(long, value_name = "GLOB", requires = "command")]
    artifact: Vec<String>,
    #[command(flatten)]
    sandbox: SandboxOptions,
}

pub fn run(Options { folder, command, artifact, sandbox }: &Options) -> Result<Status> {
    let file = folder.join(FILE_NAME);
    ensure!(folder.is_dir(), "{} is not a folder", folder.display());
    ensure!(file.symlink_metadata().is_err(), "{} already exists", file.display());
    let runner = LocalRunner::open(sandbox)?;
    let guesses = match &command[..] {
        [] => {
            kinds::guesses(folder, &Listing::of(folder, &[])?, runner.executor.machine().dockerfile_obstacle.is_none())
        }
        words => vec![Guess {
            kind: "custom",
            prepare: None,
            build: shell::command(words),
            products: Products::Globs(artifact.clone()),
        }],
    };
    ensure!(
        !guesses.is_empty(),
        "{} has none of {}; say how it is built, as in `samebits init --artifact out -- ./build.sh`",
        folder.display(),
        kinds::marks()
    );
    let (mut recipe, mut failure) = try_guess(&runner, folder, &guesses[0])?;
    for guess in &guesses[1..] {
        if failure.is_some() {
            (recipe, failure) = try_guess(&runner, folder, guess)?;
        }
    }
    let text = to_toml(&recipe);
    fs::write(&file, &text).with_context(|| format!("cannot write {}", file.display()))?;
    print_line(format_args!("{text}\nWrote {}.", file.display()))?;
    match failure {
        None => print_line("It builds. `samebits check` tells whether it reproduces.").map(|()| Status::Same),
        Some(Failure { message, log_tail, .. }) => {
            print_line(format!("It does not build yet: {message}.\n{log_tail}").trim_end())
                .map(|()| Status::BuildFailed)
        }
    }
}

/// The recipe for a guess, and why it does not build.
fn try_guess(runner: &LocalRunner, folder: &Path, guess: &Guess) -> Result<(Recipe, Option<Failure>)> {
    let keys = match &guess.products {
        Products::Image(file) => json!({ "dockerfile": file }),
        products => json!({
            "prepare": guess.prepare,
            "build": guess.build,
            "artifacts": if let Products::Globs(globs) = products { globs.clone() } else { vec![UNKNOWN.into()] },
            "env": { SOURCE_DATE_EPOCH: COMMIT_DATE },
        }),
    };
    let mut loaded = Loaded::unwritten(folder, keys)?;
    let (known, how) = (loaded.recipe.artifacts.clone(), loaded.recipe.dockerfile.as_ref().unwrap_or(&guess.build));

    progress(format_args!("building this {} project with `{}`", guess.kind, how.replace('\n', "; ")));
    let mut tried = try_it(runner, loaded.clone(), guess)?;
    for _ in 0..MOST_ADDITIONS {
        let Err(failure) = &tried else { break };
        let missed = loaded.left_out(&failure.log_tail)?.missed;
        if missed.is_empty() {
            break;
        }
        progress(format_args!(
            "the build misses {}, which git does not track; adding that to `include`",
            list(&missed)
        ));
        loaded.recipe.include.extend(missed);
        tried = try_it(runner, loaded.clone(), guess)?;
    }
    Ok((Recipe { artifacts: tried.clone().unwrap_or(known), ..loaded.recipe }, tried.err()))
}

/// Gives the recipe's `artifacts`.
fn try_it(runner: &LocalRunner, loaded: Loaded, guess: &Guess) -> Result<Result<Vec<String>, Failure>> {
    let recipe = loaded.with_uploads(runner.scratch(), |file| runner.store.keep(file))?;
    let subdir =
        recipe.source.as_ref().and_then(|source| source.subdir.clone()).map_or(String::new(), |subdir| subdir + "/");
    let baseline = match runner.drive(recipe, None, |work| matches!(work, Work::Build { .. }))? {
        ControlFlow::Break(work) => work,
        ControlFlow::Continue(report) => return Ok(Err(report.failure.unwrap_or(Failure::new(report.summary)))),
    };
    let result = runner.perform(&baseline)?;
    let found = match (result.outcome, &guess.products, result.trace) {
        (Outcome::Failed(failure), ..) => return Ok(Err(Failure { log_tail: result.log_tail, ..failure })),
        (Outcome::Built { artifacts }, Products::Globs(globs), _) if !artifacts.is_empty() => globs.clone(),
        (_, Products::Image(_), _) => vec![image_build::FOLDER.into()],
        (_, products, Some(trace)) => products::find(&read_trace(&runner.store.path(trace))?, &subdir, products),
        _ => Vec::new(),
    };
    let nothing = || Failure::new("the build ended well, but no product was seen; name its files in `artifacts`");
    Ok(Some(found).filter(|found| !found.is_empty()).ok_or_else(nothing))
}

fn to_toml(recipe: &Recipe) -> String {
    // A quote just before the three that end a long string would look like a mistake.
    let value = |text: &str| toml::Value::from(if text.contains('\n') { format!("{text}\n") } else { text.into() });
    let has_command = recipe.dockerfile.is_none();
    let keys = [
        ("name", Some(value(&recipe.name))),
        ("prepare", recipe.prepare.as_deref().map(value)),
        ("dockerfile", recipe.dockerfile.as_deref().map(value)),
        ("build", has_command.then(|| value(&recipe.build))),
        ("artifacts", has_command.then(|| recipe.artifacts.clone().into())),
        ("include", (!recipe.include.is_empty()).then(|| recipe.include.clone().into())),
    ];
    let top: String = keys.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}\n", value?))).collect();
    if has_command { format!("{top}env.{SOURCE_DATE_EPOCH} = \"{COMMIT_DATE}\"\n") } else { top }
}
