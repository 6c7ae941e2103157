//! What is known of a published package in; the recipes that may rebuild it out. No I/O happens here.
//!
//! A recipe must not let the published file into the rebuild, or every package would match. So no code of the package runs
//! in `prepare`, which has the network, and what the publisher wrote can only choose among the source's own tools.

mod cargo;
pub mod list;
mod source;
mod wheel;

use samebits_model::against::MatchResult;
use samebits_model::package::{Facts, Purl, Release};
use samebits_model::recipe::{Against, Recipe};

pub use self::source::{is_rev_given, release_tag, repository_url, source, tag_search, unreachable_commit};
pub use self::wheel::BuildFiles;

/// One way to rebuild a package.
pub struct Candidate {
    /// What sets it apart from the others.
    pub name: &'static str,
    pub recipe: Recipe,
}

#[derive(Default)]
pub struct Candidates {
    /// The likeliest first.
    pub all: Vec<Candidate>,
    /// What may explain a result of `different`.
    pub hints: Vec<String>,
    /// What may explain it if no file of the source differs.
    pub packager_hint: Option<String>,
}

/// Fills in `source` and `against`. An error says what the user must give.
pub fn with_source(recipe: &Recipe, purl: &Purl, release: &Release) -> Result<Recipe, String> {
    let file = &release.file;
    if file.is_native() && recipe.build.is_empty() {
        return Err(format!(
            "{} is a native wheel, which only its publisher's compiler can rebuild. Write a recipe with `build`, `artifacts` \
             and a [[toolchain]] that names that image, and pass it with --recipe",
            file.name
        ));
    }
    let given = recipe.against.clone().unwrap_or_default();
    if !given.names_no_file() && given.sha256.or(given.upload) != Some(file.sha256) {
        return Err(format!(
            "the recipe's [against] is not the published {}. Leave out [against], [source] and `build` if they are another version's",
            file.name
        ));
    }
    let (accept, name) = (given.accept.or(Some(MatchResult::SameContents)), given.name.or(Some(file.name.clone())));
    let against =
        Against { upload: None, url: Some(file.url.clone()), sha256: Some(file.sha256), name, accept, ..given };
    Ok(Recipe { source: Some(source(recipe, purl, release)?), against: Some(against), ..recipe.clone() })
}

/// Fills in the commands of a recipe from [`with_source`] that has none.
pub fn candidates(recipe: &Recipe, purl: &Purl, release: &Release, files: &BuildFiles) -> Result<Candidates, String> {
    let artifact = format!("dist/{}", release.file.name);
    let recipe = Recipe { artifacts: vec![artifact], verdict_only: true, ..recipe.clone() };
    let candidates = match &release.facts {
        Facts::Wheel(facts) => wheel::candidates(&recipe, purl, release, facts, files)?,
        Facts::Crate(facts) => cargo::candidates(&recipe, release, facts),
    };
    for candidate in &candidates.all {
        candidate.recipe.check().map_err(|error| format!("the recipe that was worked out is not valid: {error}"))?;
    }
    Ok(candidates)
}

fn word(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into_owned()
}

fn script(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| line + "\n").collect()
}
