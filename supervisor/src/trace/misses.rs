//! The files that a process looked for and did not find. If the build makes one later, the two may have raced.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use samebits_model::text::escape_path;
use samebits_model::trace::Miss;

use super::Tracer;
use crate::call::Call;
use crate::mtimes::Stat;

/// Compilers miss a header in every folder of their search path. Only the last misses before a file is made can race.
const MISSES_PER_PATH: usize = 4;
const MOST_PATHS: usize = 500_000;

/// The processes that missed each path, the latest last.
#[derive(Default)]
pub struct Misses(HashMap<PathBuf, Vec<usize>>);

impl Tracer<'_> {
    /// For a call of the stat family.
    pub(super) fn missed_status(&mut self, process: usize, call: &Call) -> io::Result<()> {
        Stat::of(call).map_or(Ok(()), |stat| self.missed(process, call, stat.folder, &stat.read_path(call)?))
    }

    /// `path` starts from the descriptor `folder`.
    pub(super) fn missed(&mut self, process: usize, call: &Call, folder: i32, path: &Path) -> io::Result<()> {
        let mut whole =
            if path.has_root() { PathBuf::new() } else { fs::read_link(call.path_from(folder, Path::new("")))? };
        for part in path.components().filter(|part| *part != Component::CurDir) {
            if part != Component::ParentDir || !whole.pop() {
                whole.push(part);
            }
        }
        if self.is_writable(whole.as_os_str().as_bytes()) && self.misses.0.len() < MOST_PATHS {
            let processes = self.misses.0.entry(whole).or_default();
            processes.retain(|earlier| *earlier != process);
            processes.drain(..processes.len().saturating_sub(MISSES_PER_PATH - 1));
            processes.push(process);
        }
        Ok(())
    }

    pub(super) fn note_misses(&mut self) {
        let mut misses: HashMap<_, _> = self.misses.0.drain().map(|(path, all)| (escape_path(&path), all)).collect();
        for file in self.trace.files.iter().filter(|file| file.is_generated()) {
            let processes = misses.remove(&file.path).unwrap_or_default();
            self.trace.misses.extend(processes.into_iter().map(|process| Miss { path: file.path.clone(), process }));
        }
    }
}
