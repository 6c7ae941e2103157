//! Opens artifacts, which lie in the working folder under their hashes.

use std::fs::File;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use memmap2::{Mmap, UncheckedAdvice};
use samebits_analysis::Content;
use samebits_model::against::ContentsComparison;
use samebits_model::artifact::Artifact;
use samebits_model::difference::Comparison;
use samebits_model::digest::Digest;
use samebits_model::factor::Clue;
use samebits_model::limits;
use samebits_model::protocol::Outline;
use samebits_model::text::unescape;

use super::print_bitcode;

pub fn outline(artifacts: &[Digest]) -> Result<Vec<Outline>> {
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

pub fn compare(a: &[Artifact], b: &[Artifact], clues: &[Clue]) -> Result<Comparison> {
    with_files(a, b, |a, b| samebits_analysis::compare(a, b, clues, &print_bitcode))
}

pub fn compare_contents(rebuilt: &[Artifact], given: &[Artifact]) -> Result<ContentsComparison> {
    with_files(rebuilt, given, samebits_analysis::compare_contents)
}

fn with_files<T>(
    a: &[Artifact],
    b: &[Artifact],
    compare: impl Fn(&[samebits_analysis::File], &[samebits_analysis::File]) -> T,
) -> Result<T> {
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
    Ok(compare(&files[..a.len()], &files[a.len()..]))
}

/// The pages of a larger file are given back as it is read, or each that was ever touched would count as our memory.
const LARGEST_RESIDENT: usize = 192 << 20;
const RELEASE_INTERVAL: Duration = Duration::from_millis(10);

#[expect(unsafe_code, reason = "artifacts can be larger than memory")]
pub fn map_file(path: &Path) -> Result<MappedFile> {
    let cannot_read = || format!("cannot read {}", path.display());
    let file = File::open(path).with_context(cannot_read)?;
    // SAFETY: a map is sound while nobody changes the file. Blobs are never changed, and whoever compares files of
    // their own while writing to them risks no more than this one short-lived process.
    let map = Arc::new(unsafe { Mmap::map(&file) }.with_context(cannot_read)?);
    if map.len() > LARGEST_RESIDENT {
        let map = Arc::downgrade(&map);
        thread::spawn(move || {
            while let Some(map) = map.upgrade() {
                // SAFETY: the map is of a file and is never written to, so a dropped page comes back with the same bytes.
                let _ = unsafe { map.unchecked_advise(UncheckedAdvice::DontNeed) };
                drop(map);
                thread::sleep(RELEASE_INTERVAL);
            }
        });
    }
    Ok(MappedFile(map))
}

pub struct MappedFile(Arc<Mmap>);

impl Deref for MappedFile {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for MappedFile {
    fn as_ref(&self) -> &[u8] {
        self
    }
}
