//! `samebits diff`

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::ops::Deref;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use nix::sys::stat::{major, minor};
use samebits_analysis::{Content, File};
use samebits_executor::subprocess::{map_file, print_bitcode};
use samebits_model::SCHEMA_VERSION;
use samebits_model::difference::{Comparison, Difference};
use samebits_model::text::escape_path;
use samebits_web::differences::DiffPage;
use serde::Serialize;
use walkdir::WalkDir;

use crate::status::Status;
use crate::terminal::{differences, print_json, print_line};

/// Smaller files are read, because a process may have only some 65,000 mappings.
const SMALLEST_MAPPED: u64 = 64 << 10;

#[derive(Args)]
pub struct Options {
    /// A file or a folder
    a: PathBuf,
    /// Another of the same kind
    b: PathBuf,
    /// Print the report as JSON
    #[arg(long, conflicts_with = "html")]
    json: bool,
    /// Print the report as one self-contained HTML page
    #[arg(long)]
    html: bool,
    /// Show every difference, and what follows from each
    #[arg(long, short)]
    verbose: bool,
}

#[derive(Serialize)]
struct JsonReport<'a> {
    schema_version: u32,
    identical: bool,
    differences: &'a [Difference],
    notes: &'a [String],
}

pub fn run(options: &Options) -> Result<Status> {
    let (a, b) = load(&options.a, &options.b)?;
    let [a, b] = [&a, &b].map(|entries| entries.iter().map(Entry::as_file).collect::<Vec<_>>());
    let comparison = samebits_analysis::compare(&a, &b, &[], &print_bitcode);
    let Comparison { differences, notes } = &comparison;
    let identical = differences.is_empty();
    if options.json {
        print_json(&JsonReport { schema_version: SCHEMA_VERSION, identical, differences, notes })?;
    } else if options.html {
        print_line(DiffPage {
            names: [&options.a, &options.b].map(|path| escape_path(path)),
            comparison: &comparison,
        })?;
    } else {
        let mut text = Vec::new();
        differences::write_comparison(&mut text, &comparison, options.verbose)?;
        anstream::stdout().write_all(&text)?;
    }
    Ok(if identical { Status::Same } else { Status::Different })
}

struct Entry {
    name: String,
    bytes: Box<dyn Deref<Target = [u8]>>,
    kind: Kind,
}

#[derive(Clone, PartialEq)]
enum Kind {
    Regular { executable: bool },
    Link,
    Special(String),
}

/// Of two folders, only what differs is kept.
fn load(a: &Path, b: &Path) -> Result<(Vec<Entry>, Vec<Entry>)> {
    let is_folder = |path: &Path| fs::metadata(path).map(|found| found.is_dir()).with_context(|| unreadable(path));
    match (is_folder(a)?, is_folder(b)?) {
        (false, false) => {
            let name = escape_path(a.file_name().map_or(a, Path::new));
            let entry = |path| Entry::read(name.clone(), path, Kind::Regular { executable: false });
            Ok((with_thin_members(entry(a)?, a)?, with_thin_members(entry(b)?, b)?))
        }
        (true, true) => {
            let (mut only_b, mut kept) = (list(b)?, (Vec::new(), Vec::new()));
            let read = |folder: &Path, name: &Path, kind| Entry::read(escape_path(name), &folder.join(name), kind);
            for (name, kind) in list(a)? {
                let ours = read(a, &name, kind)?;
                let theirs = only_b.remove(&name).map(|kind| read(b, &name, kind)).transpose()?;
                if !theirs.as_ref().is_some_and(|theirs| theirs.kind == ours.kind && **theirs.bytes == **ours.bytes) {
                    kept.0.push(ours);
                    kept.1.extend(theirs);
                }
            }
            for (name, kind) in only_b {
                kept.1.push(read(b, &name, kind)?);
            }
            Ok(kept)
        }
        _ => bail!("give two files or two folders: only one of {} and {} is a folder", escape_path(a), escape_path(b)),
    }
}

/// A thin archive holds only the paths of its members.
fn with_thin_members(archive: Entry, path: &Path) -> Result<Vec<Entry>> {
    let member = |name: &[u8]| {
        let (name, kind) = (Path::new(OsStr::from_bytes(name)), Kind::Regular { executable: false });
        let file = path.with_file_name(name);
        ensure!(
            file.is_file(),
            "{} is a thin archive, and its member {} is missing",
            escape_path(path),
            escape_path(&file)
        );
        Entry::read(format!("{}({})", archive.name, escape_path(name)), &file, kind)
    };
    let members =
        samebits_analysis::thin_members(&archive.bytes).into_iter().map(member).collect::<Result<Vec<_>>>()?;
    Ok([archive].into_iter().chain(members).collect())
}

fn list(folder: &Path) -> Result<BTreeMap<PathBuf, Kind>> {
    let mut kinds = BTreeMap::new();
    for entry in WalkDir::new(folder).min_depth(1) {
        let entry = entry.with_context(|| unreadable(folder))?;
        let kind = match entry.file_type() {
            kind if kind.is_dir() => continue,
            kind if kind.is_symlink() => Kind::Link,
            kind if kind.is_file() => Kind::Regular { executable: entry.metadata()?.permissions().mode() & 0o100 != 0 },
            kind if kind.is_fifo() => Kind::Special("FIFO".into()),
            kind if kind.is_socket() => Kind::Special("socket".into()),
            kind => {
                let (class, device) =
                    (if kind.is_block_device() { "block" } else { "character" }, entry.metadata()?.rdev());
                Kind::Special(format!("{class} device {}:{}", major(device), minor(device)))
            }
        };
        kinds.insert(entry.path().strip_prefix(folder)?.to_owned(), kind);
    }
    Ok(kinds)
}

impl Entry {
    fn read(name: String, path: &Path, kind: Kind) -> Result<Self> {
        let bytes = || -> Result<Box<dyn Deref<Target = [u8]>>> {
            Ok(match kind {
                Kind::Link => Box::new(fs::read_link(path)?.into_os_string().into_vec()),
                Kind::Special(_) => Box::new(Vec::new()),
                _ if fs::metadata(path)?.len() < SMALLEST_MAPPED => Box::new(fs::read(path)?),
                _ => Box::new(map_file(path)?),
            })
        };
        let bytes = bytes().with_context(|| unreadable(path))?;
        Ok(Self { name, bytes, kind })
    }

    fn as_file(&self) -> File<'_> {
        let content = match &self.kind {
            &Kind::Regular { executable } => Content::Regular { bytes: &self.bytes, executable },
            Kind::Link => Content::Link { target: &self.bytes },
            Kind::Special(kind) => Content::Special { kind },
        };
        File { path: &self.name, content }
    }
}

fn unreadable(path: &Path) -> String {
    format!("cannot read {}", escape_path(path))
}
