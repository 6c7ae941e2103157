//! A package's recipe, and the table of a list of packages, for a terminal.

use std::io::{self, Write};

use samebits_model::package::{PackageReport, Verification};
use samebits_model::text::{list, readable};

use super::{BOLD, DIM, GREEN, RED, YELLOW};

pub fn write_recipe(out: &mut impl Write, package: &PackageReport) -> io::Result<()> {
    let Some(recipe) = &package.recipe else { return Ok(()) };
    let tried = if package.tries.len() > 1 { format!("  Tried {}.", list(&package.tries)) } else { String::new() };
    writeln!(out, "\n{BOLD}Recipe{BOLD:#}{DIM}{tried}{DIM:#}\n")?;
    write!(out, "{}", readable(recipe.to_toml().as_bytes()))
}

pub fn write_table(out: &mut impl Write, verification: &Verification, verbose: bool) -> io::Result<()> {
    for package in verification.worst_first() {
        let colour = match package.result {
            _ if package.passes => GREEN,
            Some(_) => RED,
            None => YELLOW,
        };
        writeln!(out, "{colour}{:13}{colour:#}  {}", package.standing(), package.package)?;
        if verbose || !package.passes {
            writeln!(out, "{:13}  {DIM}{}{DIM:#}", "", package.summary)?;
        }
    }
    writeln!(out, "\n{BOLD}{}{BOLD:#}", verification.summary)?;
    verification.url.iter().try_for_each(|url| writeln!(out, "{url}"))
}
