//! The example recipes, which travel inside the program.

use anyhow::Result;
use include_dir::{Dir, include_dir};
use samebits_model::api::Project;
use samebits_sandbox::tree::Scratch;
use samebits_worker::client::Client;

use crate::recipe::RecipeArgs;
use crate::{remote, submit};

static EXAMPLES: Dir = include_dir!("$CARGO_MANIFEST_DIR/demo");

pub fn submit_examples(client: &Client) -> Result<()> {
    let folder = Scratch::inside(&std::env::temp_dir())?;
    EXAMPLES.extract(folder.path())?;
    let projects: Vec<Project> = remote::list(client, "projects")?;
    for example in EXAMPLES.dirs() {
        let loaded = RecipeArgs::at(folder.path().join(example.path())).load()?;
        if projects.iter().all(|project| project.name != loaded.recipe.name) {
            submit::submit(client, loaded, None)?;
        }
    }
    Ok(())
}
