//! Runs a compiler, and keeps what it printed on disk.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use samebits_model::digest::Digest;
use samebits_model::pass::Compiler;
use tempfile::TempDir;

use crate::flags::CommandLine;

const STDOUT: &str = "stdout";
const LOG: &str = "log.zst";
const DUMPS: &str = "dumps";

pub struct Call {
    pub argv: Vec<String>,
    /// Each `NAME=value`, beside the step's own.
    pub variables: Vec<String>,
    pub stdout: File,
    pub stderr: Stdio,
}

/// A compiler on its recorded inputs.
pub trait Step {
    /// Returns the hashes of the files that it wrote, or `None` if it failed. One seed always gives the same addresses.
    fn run(&mut self, seed: u32, call: Call) -> Result<Option<Vec<Digest>>>;
}

pub struct Runner<'a> {
    pub step: &'a mut dyn Step,
    pub scratch: &'a Path,
    pub deadline: Instant,
}

pub struct Run {
    pub seed: u32,
    /// The hashes of its files and of its standard output.
    pub output: Vec<Digest>,
    folder: TempDir,
}

impl Runner<'_> {
    /// Every run dumps into this one folder, since another name would move the heap.
    pub fn dump_folder(&self) -> PathBuf {
        self.scratch.join(DUMPS)
    }

    /// `None` if the compiler failed.
    pub fn run(&mut self, command: &CommandLine, seed: u32) -> Result<Option<Run>> {
        ensure!(Instant::now() < self.deadline, "the time for the search ran out");
        let (folder, (reader, writer)) = (TempDir::new_in(self.scratch)?, io::pipe()?);
        fs::create_dir_all(self.dump_folder())?;
        let call = Call {
            argv: command.argv.clone(),
            variables: Vec::from_iter((command.compiler == Compiler::Rustc).then(|| "RUSTC_BOOTSTRAP=1".into())),
            stdout: File::create(folder.path().join(STDOUT))?,
            stderr: writer.into(),
        };
        let log = File::create(folder.path().join(LOG))?;
        let compressor = thread::spawn(move || zstd::stream::copy_encode(reader, log, 1));
        let files = self.step.run(seed, call)?;
        compressor.join().expect("compressing does not panic")?;
        fs::rename(self.dump_folder(), folder.path().join(DUMPS))?;
        let printed = Digest::of(fs::read(folder.path().join(STDOUT))?);
        Ok(files.map(|files| Run { seed, output: [files, vec![printed]].concat(), folder }))
    }

    /// The first run, and the first of the others whose output differs from it. `None` too if the compiler fails.
    pub fn differing_pair(
        &mut self,
        command: &CommandLine,
        seeds: impl IntoIterator<Item = u32>,
    ) -> Result<Option<[Run; 2]>> {
        let mut first: Option<Run> = None;
        for seed in seeds {
            let Some(run) = self.run(command, seed)? else { break };
            match first {
                None => first = Some(run),
                Some(first) if first.output != run.output => return Ok(Some([first, run])),
                Some(_) => {}
            }
        }
        Ok(None)
    }
}

impl Run {
    pub fn printed(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(self.folder.path().join(STDOUT))?).into_owned())
    }

    pub fn log(&self) -> Box<dyn BufRead> {
        match File::open(self.folder.path().join(LOG)).and_then(zstd::Decoder::new) {
            Ok(log) => Box::new(BufReader::new(log)),
            Err(_) => Box::new(io::empty()),
        }
    }

    pub fn dump_folder(&self) -> PathBuf {
        self.folder.path().join(DUMPS)
    }
}
