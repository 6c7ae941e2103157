//! Follows files from one `RUN` of a Dockerfile to the next.
//!
//! The builder copies them between layers and stages, which gives them other inodes and paths. So they are known by content.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::{fs, io};

use libc::pid_t;
use samebits_model::digest::Digest;
use samebits_model::text::escape_path;

use super::{Tracer, inode};
use crate::image_step::root_of;

const KERNEL_FOLDERS: [&str; 3] = ["/proc/", "/sys/", "/dev/"];
const MOST_PACKAGES: usize = 5000;

/// Where package managers keep their downloads, the files' extension, and what stands before a version.
const DOWNLOADS: [(&str, &str, &str); 8] = [
    ("/var/cache/apt/archives/", ".deb", "_"),
    ("/pip-unpack-", ".whl", "-"),
    ("/pip-unpack-", ".tar.gz", "-"),
    ("/registry/cache/", ".crate", "-"),
    ("/var/cache/dnf/", ".rpm", "-"),
    ("/var/cache/libdnf5/", ".rpm", "-"),
    ("/var/cache/yum/", ".rpm", "-"),
    ("/cache/download/", ".zip", "/@v/"),
];

#[derive(Default)]
pub struct ImageFiles {
    /// The running step's root folder, as we see it.
    root: String,
    /// The version of each file that an ended step left.
    pub by_content: HashMap<Digest, usize>,
}

impl ImageFiles {
    /// The path as the step sees it.
    pub fn inner_path(&self, path: String) -> String {
        match path.strip_prefix(&self.root) {
            Some("") => "/".into(),
            Some(inner) if inner.starts_with('/') => inner.into(),
            _ => path,
        }
    }
}

pub fn is_image_file(path: &[u8]) -> bool {
    !KERNEL_FOLDERS.iter().any(|folder| path.starts_with(folder.as_bytes()))
}

impl Tracer<'_> {
    pub fn begin_image_step(&mut self, process: pid_t) -> io::Result<()> {
        self.image.get_or_insert_default().root = escape_path(&fs::read_link(root_of(process))?);
        Ok(())
    }

    pub fn end_image_step(&mut self, root: &Path) {
        self.note_image_files(root, "/");
        self.files.clear();
    }

    /// The versions of each package that a step downloaded.
    pub fn packages(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut packages = BTreeMap::<_, BTreeSet<_>>::new();
        let files = self.trace.files.iter().filter(|_| self.image.is_some());
        for (name, version) in files.filter_map(|file| package(&file.path)).take(MOST_PACKAGES) {
            packages.entry(name.into()).or_default().insert(version.into());
        }
        packages
    }

    fn note_image_files(&mut self, folder: &Path, inner: &str) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let (Ok(metadata), path) =
                (entry.metadata(), format!("{inner}{}", escape_path(entry.file_name().as_ref())))
            else {
                continue;
            };
            if metadata.is_dir() && is_image_file(format!("{path}/").as_bytes()) {
                self.note_image_files(&entry.path(), &format!("{path}/"));
            } else if metadata.is_file()
                && self.files.get(&inode(&metadata)).is_some_and(|file| file.opened_as.is_some())
            {
                let version = self.version(&path, &metadata, |tracer| tracer.hash(entry.path()).ok());
                let by_content = version.and_then(|version| Some((self.trace.files[version].sha256?, version)));
                self.image.get_or_insert_default().by_content.extend(by_content);
            }
        }
    }
}

/// The name and the version of a downloaded package.
fn package(path: &str) -> Option<(&str, &str)> {
    DOWNLOADS.iter().find_map(|(folder, extension, separator)| {
        let below = path.split_once(folder)?.1.strip_suffix(extension)?;
        let name = if separator.contains('/') { below } else { below.rsplit('/').next()? };
        let begins_version = |at: &usize| {
            name[at + separator.len()..].trim_start_matches('v').starts_with(|first: char| first.is_ascii_digit())
        };
        let at = name.match_indices(separator).map(|(at, _)| at).find(begins_version)?;
        let version = &name[at + separator.len()..];
        // A Debian package's architecture follows, and a wheel's tags.
        let has_more = matches!(*extension, ".deb" | ".whl");
        Some((&name[..at], if has_more { version.split(separator).next()? } else { version }))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn downloads_tell_their_name_and_version_and_a_built_wheel_does_not() {
        for (path, expected) in [
            ("/var/cache/apt/archives/libjq1_1.6-2.1+deb12u1_amd64.deb", Some(("libjq1", "1.6-2.1+deb12u1"))),
            ("/tmp/pip-unpack-x1/six-1.16.0-py2.py3-none-any.whl", Some(("six", "1.16.0"))),
            ("/root/.cargo/registry/cache/index-12/serde-json-1.0.1.crate", Some(("serde-json", "1.0.1"))),
            ("/go/pkg/mod/cache/download/rsc.io/quote/@v/v1.5.2.zip", Some(("rsc.io/quote", "v1.5.2"))),
            ("/tmp/pip-wheel-x1/own-0.1.dev20260101-py3-none-any.whl", None),
        ] {
            assert_eq!(super::package(path), expected);
        }
    }
}
