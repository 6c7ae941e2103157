//! What this program does when it is started inside the sandbox, as `samebits __sandboxed STEP`.

mod archive;
mod artifacts;
mod audit;
mod download;
mod image_parts;
mod image_steps;
mod libllvm;
mod lines;
mod package;
mod slice;
mod traces;

use std::env;
use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::resource::{Resource, setrlimit};
use samebits_model::artifact::Artifact;
use samebits_model::digest::Digest;
use samebits_model::factor::Clue;
use samebits_model::image_build::ImageBuild;
use samebits_model::limits;
use samebits_model::package::Purl;
use samebits_model::slice::StepName;
use samebits_model::task::{TagSearch, TracedPair, Yield};
pub use samebits_sandbox::SUBPROCESS_COMMAND as COMMAND;
use samebits_sandbox::inside;
use serde::{Deserialize, Serialize};

pub use self::artifacts::map_file;
pub(crate) use self::download::UNAVAILABLE;
pub use self::libllvm::print_bitcode;
pub use self::traces::read_trace;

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
    LookUpPackage {
        purl: Purl,
        tag_search: TagSearch,
    },
    /// Unpacks the archive, and keeps only these files.
    UnpackMembers {
        paths: Vec<String>,
    },
    CompareContents {
        rebuilt: Vec<Artifact>,
        given: Vec<Artifact>,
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
        pair: TracedPair,
        artifacts: Vec<String>,
        ignores_programs: bool,
    },
    /// The parts lie in HOME.
    RetraceImage {
        pair: TracedPair,
        build: ImageBuild,
        parts: [Vec<Artifact>; 2],
    },
    NameImageParts {
        subdir: Option<String>,
    },
    ReadFile {
        path: String,
    },
    /// It leaves the slice's archive in HOME, as [`ARCHIVE_FILE`].
    Slice {
        pair: TracedPair,
        inputs: Digest,
        artifacts: Vec<Artifact>,
        steps: Vec<StepName>,
    },
    /// As `Slice`.
    ChooseSteps {
        pair: TracedPair,
        inputs: Digest,
        artifacts: Vec<Artifact>,
    },
    FindRaces {
        pair: TracedPair,
        artifacts: Vec<String>,
    },
    Audit {
        originals: [Yield; 2],
        patched: Yield,
    },
    /// These two are about the trace in HOME.
    MadeFromOwnCode,
    InputsOf {
        artifacts: Vec<String>,
    },
}

/// Must be called while the process has one thread, with the arguments that follow [`COMMAND`].
pub fn main(arguments: &[String]) -> Result<ExitCode> {
    match arguments {
        [step, pid_offset] if step == inside::INIT => inside::init(pid_offset.parse()?),
        [step] if step == inside::ENTER => inside::enter(),
        [step, file] if step == inside::SUPERVISE => inside::supervise(file.as_ref()),
        [step, map] if step == inside::MAP_IDS => inside::map_ids(map),
        [step, library] if step == libllvm::STEP => libllvm::print_here(library),
        [] => serve().map(|()| ExitCode::SUCCESS),
        _ => bail!("{COMMAND} is for samebits' own use"),
    }
}

fn serve() -> Result<()> {
    setrlimit(Resource::RLIMIT_DATA, MEMORY_BYTES, MEMORY_BYTES)?;
    let home = PathBuf::from(env::var_os("HOME").context("HOME is not set")?);
    let archive = home.join(ARCHIVE_FILE);
    let trace = || read_trace(&home.join(samebits_model::trace::FILE_NAME));
    let answer = match serde_json::from_slice(&fs::read(home.join(REQUEST_FILE))?)? {
        Request::Unpack => to_json(archive::unpack(&archive)),
        Request::Download { url, sha256 } => to_json(download::download(&url, sha256, &archive)),
        Request::UnpackRelease => to_json(archive::unpack(&archive).and_then(|()| archive::lift_single_folder())),
        Request::LookUpPackage { purl, tag_search } => to_json(package::look_up(&purl, &tag_search, &archive)),
        Request::UnpackMembers { paths } => to_json(archive::unpack_members(&archive, &paths)),
        Request::CompareContents { rebuilt, given } => to_json(artifacts::compare_contents(&rebuilt, &given)),
        Request::Outline { artifacts } => to_json(artifacts::outline(&artifacts)),
        Request::Compare { a, b, clues } => to_json(artifacts::compare(&a, &b, &clues)),
        Request::Retrace { pair, artifacts, ignores_programs } => {
            to_json(traces::retrace(&home, &pair, &artifacts, ignores_programs))
        }
        Request::RetraceImage { pair, build, parts } => to_json(image_steps::retrace(&home, &pair, &build, &parts)),
        Request::NameImageParts { subdir } => to_json(image_parts::name(subdir.unwrap_or_default().as_ref())),
        Request::ReadFile { path } => to_json(read_file(&path)),
        Request::Slice { pair, inputs, artifacts, steps } => {
            to_json(slice::cut(&home, &pair, inputs, &artifacts, &steps))
        }
        Request::ChooseSteps { pair, inputs, artifacts } => {
            to_json(slice::choose_steps(&home, &pair, inputs, &artifacts))
        }
        Request::FindRaces { pair, artifacts } => to_json(traces::races(&home, &pair, &artifacts)),
        Request::Audit { originals, patched } => to_json(audit::audit(&originals, &patched)),
        Request::MadeFromOwnCode => to_json(trace().map(|trace| samebits_provenance::made_from_own_code(&trace))),
        Request::InputsOf { artifacts } => {
            to_json(trace().map(|trace| samebits_provenance::inputs_of(&trace, &artifacts)))
        }
    };
    Ok(fs::write(home.join(ANSWER_FILE), answer?)?)
}

fn read_file(path: &str) -> Result<String> {
    let size = fs::metadata(path).with_context(|| format!("the source has no {path}"))?.len();
    ensure!(size <= limits::SCRIPT_BYTES, "{path} is over the limit of {}", limits::size(limits::SCRIPT_BYTES));
    Ok(String::from_utf8_lossy(&fs::read(path).with_context(|| format!("cannot read {path}"))?).replace('\0', " "))
}

fn to_json(answer: Result<impl Serialize>) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(&answer.map_err(|error| format!("{error:#}").replace(char::is_control, " ")))
}

impl Request {
    pub fn downloads(&self) -> bool {
        matches!(self, Self::Download { .. } | Self::LookUpPackage { .. })
    }

    pub fn activity(&self) -> &'static str {
        match self {
            Self::Unpack | Self::UnpackRelease => "unpacking the source",
            Self::Download { .. } => "the download",
            Self::LookUpPackage { .. } => "looking up the package",
            _ => "the analysis",
        }
    }
}
