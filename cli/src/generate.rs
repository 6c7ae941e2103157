//! `samebits generate`: files for shells, `man` and editors, made from the program's own definitions.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Command, Subcommand};
use clap_complete::Shell;
use samebits_model::recipe::Recipe;
use serde_json::{Map, Value, json};
use utoipa::{PartialSchema, ToSchema};

use crate::terminal::print_line;

#[derive(Subcommand)]
pub enum Generated {
    /// Print the completions for a shell
    Completions { shell: Shell },
    /// Write a man page for each command into a folder
    Man { folder: PathBuf },
    /// Print the JSON Schema of a recipe
    Schema,
}

pub fn run(wanted: &Generated, mut program: Command) -> Result<()> {
    match wanted {
        Generated::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut program, "samebits", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
        Generated::Man { folder } => fs::create_dir_all(folder)
            .and_then(|()| clap_mangen::generate_to(program, folder))
            .with_context(|| format!("cannot write to {}", folder.display())),
        Generated::Schema => print_line(schema()?),
    }
}

/// OpenAPI 3.1 describes types in JSON Schema, and differs only in where it keeps them.
fn schema() -> Result<String> {
    let mut parts = Vec::new();
    Recipe::schemas(&mut parts);
    let parts: Map<_, _> = parts.into_iter().map(|(name, part)| (name, json!(part))).collect();
    let mut schema = json!(Recipe::schema());
    schema["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
    schema["title"] = "samebits.toml".into();
    schema["$defs"] = Value::Object(parts);
    Ok(serde_json::to_string_pretty(&schema)?.replace("#/components/schemas/", "#/$defs/"))
}
