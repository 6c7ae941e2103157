//! Finds and reads the recipe that a command names.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use samebits_model::digest::Digest;
use samebits_model::limits;
use samebits_model::recipe::{FILE_NAME, Recipe, Source, Syntax};
use samebits_worker::tree::Scratch;

#[derive(Args)]
pub struct Choice {
    /// A recipe, or a folder with a samebits.toml
    #[arg(default_value = ".")]
    pub path: PathBuf,
    /// Build at least this often for each toolchain, whatever the recipe says
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=i64::from(limits::RUNS)))]
    pub runs: Option<u32>,
}

pub struct Loaded {
    pub recipe: Recipe,
    folder: PathBuf,
}

impl Choice {
    pub fn load(&self) -> Result<Loaded> {
        let file = if self.path.is_dir() { self.path.join(FILE_NAME) } else { self.path.clone() };
        let mut bytes = Vec::new();
        let read = File::open(&file).and_then(|file| file.take(limits::BODY_BYTES + 1).read_to_end(&mut bytes));
        read.with_context(|| {
            format!("cannot read the recipe {} (it needs `name`, `build` and `artifacts`)", file.display())
        })?;
        let mut recipe =
            Recipe::parse(&bytes, Syntax::of(&bytes)).map_err(|error| anyhow!("{}: {error}", file.display()))?;
        recipe.runs = self.runs.unwrap_or(recipe.runs);
        Ok(Loaded { recipe, folder: std::path::absolute(&file)?.with_file_name("") })
    }
}

impl Loaded {
    /// The recipe with a source. If it names none, its folder is packed and given to `keep`.
    pub fn with_source(self, scratch: &Path, keep: impl FnOnce(&Path) -> Result<Digest>) -> Result<Recipe> {
        if self.recipe.source.is_some() {
            return Ok(self.recipe);
        }
        let source = Source::uploaded(pack_folder(&self.folder, scratch, keep)?);
        Ok(Recipe { source: Some(source), ..self.recipe })
    }
}

fn pack_folder(folder: &Path, scratch: &Path, keep: impl FnOnce(&Path) -> Result<Digest>) -> Result<Digest> {
    let own = Scratch::inside(scratch)?;
    let archive = own.path().join("source.tar.zst");
    samebits_worker::folder::pack(folder, &archive)?;
    keep(&archive)
}
