//! `samebits hash`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use samebits_analysis::Hashes;
use samebits_executor::subprocess::{map_file, print_bitcode};
use samebits_model::SCHEMA_VERSION;
use samebits_model::section::{Hashing, Level, Section};
use serde::Serialize;

use crate::terminal::print_json;

#[derive(Args)]
pub struct Options {
    /// A file of any format; LLVM IR in it is hashed down to its blocks
    file: PathBuf,
    /// What counts in LLVM IR: shape, meaning or exact. Other parts are always hashed as bytes
    #[arg(long, default_value_t)]
    level: Level,
    /// Leave these operands out of the hashes of LLVM IR
    #[arg(long, value_delimiter = ',')]
    ignore: Vec<Ignored>,
    /// Print the hashes in full, as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
enum Ignored {
    Constants,
    Callees,
}

#[derive(Serialize)]
struct JsonReport<'a> {
    schema_version: u32,
    level: Level,
    ignored: &'a [Ignored],
    hashes: &'a [Section],
    notes: &'a [String],
}

pub fn run(options: &Options) -> Result<()> {
    let Options { file, level, ignore, json } = options;
    let hashing = Hashing {
        level: *level,
        ignores_constants: ignore.contains(&Ignored::Constants),
        ignores_callees: ignore.contains(&Ignored::Callees),
        ignores_names: false,
    };
    let Hashes { sections, troubles } = samebits_analysis::hashes(&map_file(file)?, hashing, &print_bitcode);
    if let Some(reason) = troubles.first().filter(|_| *level != Level::Exact || !ignore.is_empty()) {
        bail!("cannot hash the IR in {}, because {reason}; --level exact hashes what can be read", file.display());
    }
    if *json {
        let (hashes, notes) = (&sections, &troubles);
        return print_json(&JsonReport {
            schema_version: SCHEMA_VERSION,
            level: *level,
            ignored: ignore,
            hashes,
            notes,
        });
    }
    troubles.iter().for_each(|reason| eprintln!("samebits: some IR is hashed as records or bytes, because {reason}"));
    Ok(std::io::stdout().write_all(tree(&sections).as_bytes())?)
}

/// Each place on a line of its own, below the place that holds it.
fn tree(sections: &[Section]) -> String {
    const DIGITS: usize = 16;
    let (mut text, mut previous) = (String::new(), &[][..]);
    for Section { location, sha256, .. } in sections {
        let shared = location.iter().zip(previous).take_while(|(new, old)| new == old).count();
        let names: Vec<_> = location.iter().map(ToString::to_string).collect();
        let (own, outer) = names.split_last().map_or(("(the file)", &[][..]), |(own, outer)| (own, outer));
        for (depth, name) in outer.iter().enumerate().skip(shared) {
            text += &format!("{:DIGITS$}  {}{name}\n", "", "  ".repeat(depth));
        }
        text += &format!("{:.DIGITS$}  {}{own}\n", sha256.to_string(), "  ".repeat(outer.len()));
        previous = location;
    }
    text
}
