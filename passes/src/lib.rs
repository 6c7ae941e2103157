//! A compiler that can run again in; the first pass after which its runs differ out.
//!
//! 1. If the expanded source differs, it is the front end.
//! 2. Otherwise the compiler runs with its dumps under seed after seed, until two outputs differ, and those dumps are compared.
//! 3. `bisect` uses LLVM's `-opt-bisect-limit` for what dumps do not show, and for a fault that printing hides.

mod bisect;
mod flags;
mod runs;

use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use samebits_analysis::passes::{
    Divergence, first_differing_lines, first_divergence, gcc_dump, gcc_pass_order, llvm_dumps,
};
use samebits_model::pass::{Compiler, FRONT_END, Pass};

pub use self::flags::CommandLine;
use self::flags::NO_LIMIT;
pub use self::runs::{Call, Step};
use self::runs::{Run, Runner};

/// A fault that shows one time in five is missed once in two hundred searches.
const SEEDS: u32 = 24;
/// For the stages that only rule something out.
const FEW_SEEDS: u32 = 6;

/// Two runs may agree at the guilty pass by chance, so more are compared: up to this many, within this part of the time.
const FURTHER_RUNS: usize = 8;
const SHARE_FOR_FURTHER_RUNS: u32 = 10;

/// An error says why no pass can be named.
pub fn find(
    step: &mut dyn Step,
    compiler: Compiler,
    argv: Vec<String>,
    scratch: &Path,
    patience: Duration,
) -> Result<Pass> {
    let (command, mut runner) =
        (CommandLine { compiler, argv }, Runner { step, scratch, deadline: Instant::now() + patience });
    if let Some(pass) =
        in_front_end(&mut runner, command.expanding(), "The source differs once its macros are expanded.")?
    {
        return Ok(pass);
    }
    if compiler == Compiler::Gcc {
        return in_gcc(&mut runner, &command);
    }
    let found = match in_llvm_dumps(&mut runner, &command, Instant::now() + patience / SHARE_FOR_FURTHER_RUNS)? {
        // The earlier difference may be harmless, and only have lasted until the later one began.
        Some([first, later])
            if later.position > first.position && bisect::has_own_fault(&mut runner, &command, &later)? =>
        {
            return Ok(later.pass);
        }
        found => found.map(|[first, _]| first),
    };
    if found.as_ref().is_none_or(|found| found.is_first_sight) {
        let note = "The IR differs before any pass.";
        if let Some(pass) = in_front_end(&mut runner, command.printing_first_ir(), note)? {
            return Ok(Pass { function: found.and_then(|found| found.pass.function), ..pass });
        }
        // rustc's first pass is never guilty, since it takes no plug-ins.
        if let Some(found) = found.as_ref().filter(|_| compiler == Compiler::Rustc) {
            return Ok(Pass { name: FRONT_END.into(), limit: None, note: Some(note.into()), ..found.pass.clone() });
        }
    }
    match found {
        Some(found) => Ok(bisect::earlier_than(&mut runner, &command, &found)?.unwrap_or(found.pass)),
        None => bisect::by_output(&mut runner, &command),
    }
}

fn in_front_end(runner: &mut Runner, command: Option<CommandLine>, note: &str) -> Result<Option<Pass>> {
    let Some(command) = command else { return Ok(None) };
    let Some([a, b]) = runner.differing_pair(&command, 0..FEW_SEEDS)? else { return Ok(None) };
    let [a, b] = first_differing_lines([&a.printed()?, &b.printed()?]);
    Ok((a != b).then(|| Pass { name: FRONT_END.into(), a, b, note: Some(note.into()), ..Pass::default() }))
}

/// Compares each pair of runs with different outputs: the first, and further ones until `deadline`. Returns the earliest
/// and the latest divergence.
fn in_llvm_dumps(runner: &mut Runner, command: &CommandLine, deadline: Instant) -> Result<Option<[Divergence; 2]>> {
    let dumping = command.limited(NO_LIMIT).with_llvm("-print-after-all");
    // Older versions of clang refuse this option, and their dumps lack use-lists.
    let with_use_lists = dumping.with_llvm("-preserve-ll-uselistorder");
    let dumping = if runner.run(&with_use_lists, 0)?.is_some() { with_use_lists } else { dumping };

    let Some(pair) = runner.differing_pair(&dumping, 0..SEEDS)? else { return Ok(None) };
    let compare = |pair: [&Run; 2]| first_divergence(|| pair.map(|run| llvm_dumps(run.log())));
    let (mut found, mut runs) = (Vec::from_iter(compare(pair.each_ref())), Vec::from(pair));
    for seed in (runs[1].seed + 1..).take(FURTHER_RUNS).take_while(|_| Instant::now() < deadline) {
        let Some(run) = runner.run(&dumping, seed)? else { break };
        let others = runs.iter().filter(|other| other.output != run.output).take_while(|_| Instant::now() < deadline);
        found.extend(others.filter_map(|other| compare([other, &run])));
        runs.push(run);
    }
    found.sort_by_key(|found| found.position);
    Ok(found.first().cloned().zip(found.pop()).map(Into::into))
}

fn in_gcc(runner: &mut Runner, command: &CommandLine) -> Result<Pass> {
    let dumping = command.dumping_gcc(&runner.dump_folder().to_string_lossy());
    let runs = runner.differing_pair(&dumping, 0..SEEDS)?.context("its output stays the same while it writes dumps")?;
    let names = fs::read_dir(runs[0].dump_folder())?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let names = names.collect::<Result<Vec<_>>>()?;
    let order = gcc_pass_order(runs[0].log(), &names);
    let dumps = |run: &Run| {
        let folder = run.dump_folder();
        order.iter().map(move |(pass, name)| match File::open(folder.join(name)) {
            Ok(file) => gcc_dump(pass, BufReader::new(file)),
            Err(_) => gcc_dump(pass, &[][..]),
        })
    };
    let found = first_divergence(|| runs.each_ref().map(dumps)).context("no function differs in its dumps")?;
    Ok(found.pass)
}
