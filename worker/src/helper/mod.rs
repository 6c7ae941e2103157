//! What this program does when it is started inside the sandbox, as `samebits __sandboxed STEP`.

mod archive;
mod download;
mod libllvm;
mod traces;

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use memmap2::Mmap;
use nix::sys::resource::{Resource, setrlimit};
use samebits_analysis::Content;
use samebits_model::artifact::Artifact;
use samebits_model::difference::Comparison;
use samebits_model::digest::Digest;
use samebits_model::factor::Clue;
use samebits_model::limits;
use samebits_model::protocol::Outline;
use samebits_model::task::Yield;
use samebits_model::text::unescape;
use serde::{Deserialize, Serialize};

pub use self::libllvm::print_bitcode;
pub use self::traces::read_trace;
use crate::sandbox::inside;

pub const COMMAND: &str = "__sandboxed";

/// These lie in HOME. Blobs lie in the working folder, each under its hash.
pub(crate) const REQUEST_FILE: &str = "request.json";
pub(crate) const ANSWER_FILE: &str = "answer.json";
pub(crate) const ARCHIVE_FILE: &str = "archive";

/// Mapped files do not count towards it.
const MEMORY_BYTES: u64 = 4 * limits::GIB;

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Unpack,
    /// As `Unpack`, but a single folder at the top becomes the source.
    UnpackRelease,
    Download {
        url: String,
        sha256: Digest,
    },
    Outline {
        artifacts: Vec<Digest>,
    },
    Compare {
        a: Vec<Artifact>,
        b: Vec<Artifact>,
        clues: Vec<Clue>,
    },
    Retrace {
        traces: [Digest; 2],
        artifacts: Vec<String>,
        build: String,
        subdir: String,
    },
    Audit {
        originals: [Yield; 2],
        patched: Yield,
    },
}

/// Must be called while the process has one thread, with the arguments that follow [`COMMAND`].
pub fn main(arguments: &[String]) -> Result<ExitCode> {
    match arguments {
        [step, pid_offset] if step == inside::INIT => inside::init(pid_offset.parse()?),
        [step] if step == inside::ENTER => inside::enter(),
        [step, library] if step == libllvm::STEP => libllvm::print_here(library),
        [] => serve().map(|()| ExitCode::SUCCESS),
        _ => bail!("{COMMAND} is for samebits' own use"),
    }
}

fn serve() -> Result<()> {
    setrlimit(Resource::RLIMIT_DATA, MEMORY_BYTES, MEMORY_BYTES)?;
    let home = PathBuf::from(env::var_os("HOME").context("HOME is not set")?);
    let archive = home.join(ARCHIVE_FILE);
    let answer = match serde_json::from_slice(&fs::read(home.join(REQUEST_FILE))?)? {
        Request::Unpack => to_json(archive::unpack(&archive)),
        Request::Download { url, sha256 } => to_json(download::download(&url, sha256, &archive)),
        Request::UnpackRelease => to_json(archive::unpack(&archive).and_then(|()| archive::lift_single_folder())),
        Request::Outline { artifacts } => to_json(outline(&artifacts)),
        Request::Compare { a, b, clues } => to_json(compare(&a, &b, &clues)),
        Request::Retrace { traces, artifacts, build, subdir } => {
            to_json(traces::retrace(&home, traces, &artifacts, &build, &subdir))
        }
        Request::Audit { originals, patched } => to_json(traces::audit(&originals, &patched)),
    };
    Ok(fs::write(home.join(ANSWER_FILE), answer?)?)
}

fn to_json(answer: Result<impl Serialize>) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(&answer.map_err(|error| format!("{error:#}").replace(char::is_control, " ")))
}

fn outline(artifacts: &[Digest]) -> Result<Vec<Outline>> {
    let (mut outlines, mut count) = (Vec::new(), 0);
    for artifact in artifacts {
        let sections = samebits_analysis::outline(&map_file(Path::new(&artifact.to_string()))?, &print_bitcode);
        count += sections.len();
        if count > limits::SECTIONS {
            break;
        }
        outlines.push(Outline { artifact: *artifact, sections });
    }
    Ok(outlines)
}

fn compare(a: &[Artifact], b: &[Artifact], clues: &[Clue]) -> Result<Comparison> {
    let load = |artifact: &Artifact| -> Result<Box<dyn AsRef<[u8]>>> {
        Ok(match &artifact.link {
            Some(target) => Box::new(unescape(target)),
            None => Box::new(map_file(Path::new(&artifact.sha256.to_string()))?),
        })
    };
    let contents = a.iter().chain(b).map(load).collect::<Result<Vec<_>>>()?;
    let files = a.iter().chain(b).zip(&contents).map(|(artifact, bytes)| {
        let bytes = bytes.as_ref().as_ref();
        let content = match artifact.link {
            Some(_) => Content::Link { target: bytes },
            None => Content::Regular { bytes, executable: artifact.executable },
        };
        samebits_analysis::File { path: &artifact.path, content }
    });
    let files: Vec<_> = files.collect();
    Ok(samebits_analysis::compare(&files[..a.len()], &files[a.len()..], clues, &print_bitcode))
}

#[expect(unsafe_code, reason = "artifacts can be larger than memory")]
pub fn map_file(path: &Path) -> Result<Mmap> {
    let cannot_read = || format!("cannot read {}", path.display());
    let file = File::open(path).with_context(cannot_read)?;
    // SAFETY: a map is sound while nobody changes the file. Blobs are never changed, and whoever compares files of
    // their own while writing to them risks no more than this one short-lived process.
    unsafe { Mmap::map(&file) }.with_context(cannot_read)
}

impl Request {
    pub fn activity(&self) -> &'static str {
        match self {
            Self::Unpack | Self::UnpackRelease => "unpacking the source",
            Self::Download { .. } => "the download",
            Self::Outline { .. } | Self::Compare { .. } | Self::Retrace { .. } | Self::Audit { .. } => "the analysis",
        }
    }
}
