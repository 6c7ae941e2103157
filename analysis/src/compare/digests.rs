//! Shows that a differing value is the checksum or size of another differing file, by computing it: a wheel's
//! `RECORD`, a package's `md5sums`, an image's manifest and the names of its blobs, a debug link.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use foldhash::{HashMap, HashMapExt};
use samebits_model::difference::Cause;
use sha2::Digest;

use crate::both::Both;
use crate::finding::{Finding, Key};

/// The ways in which other files may spell the checksums of one differing file.
pub struct Digests {
    root: Key,
    spellings: Both<Vec<Vec<u8>>>,
    sizes: Both<Vec<u8>>,
}

impl Digests {
    pub fn of(bytes: Both<&[u8]>, root: Key) -> Self {
        let spellings = bytes.map_in_parallel(|bytes| {
            let sha256 = sha2::Sha256::digest(bytes);
            let sha1 = sha1::Sha1::digest(bytes);
            let in_hex = [&sha256[..], &sha1, &md5::Md5::digest(bytes)].map(hex::encode);
            let in_base64 = [URL_SAFE_NO_PAD.encode(sha256), STANDARD.encode(sha256), STANDARD.encode(sha1)];
            let crc = format!("{:08x}", crc32fast::hash(bytes));
            in_hex.into_iter().chain(in_base64).chain([crc]).map(String::into_bytes).collect()
        });
        Self { root, spellings, sizes: bytes.map(|bytes| bytes.len().to_string().into_bytes()) }
    }
}

pub fn may_be_digest(word: &[u8]) -> bool {
    matches!(word.len(), 8 | 28 | 32 | 40 | 43 | 44 | 64)
        && word.iter().all(|byte| byte.is_ascii_hexdigit() || word.len() > 8 && !b" .:".contains(byte))
}

pub fn are_wanted(findings: &[Finding]) -> bool {
    let is_digest = |found: &Finding| found.words.as_ref().is_some_and(|words| may_be_digest(&words.a));
    let roots = || findings.iter().filter(|found| found.is_root());
    roots().any(is_digest) && roots().count() > 1
}

pub fn attribute(findings: &mut [Finding], files: Vec<Digests>) {
    let mut known: HashMap<Both<Vec<u8>>, (Cause, Key)> = HashMap::new();
    for file in files {
        let spellings = file.spellings.a.into_iter().zip(file.spellings.b);
        known.extend(spellings.map(|(a, b)| (Both::new(a, b), (Cause::Checksum, file.root))));
        known.insert(file.sizes, (Cause::Size, file.root));
    }
    // A stripped program shares its build id with its debug file, which says why it differs.
    for found in findings.iter().filter(|found| found.cause() == Cause::BuildId) {
        known.extend(found.words.clone().zip(found.follows.map(|root| (Cause::BuildId, root))));
    }

    let mut parents: HashMap<Key, Key> =
        findings.iter().filter_map(|found| Some((found.key, found.follows?))).collect();
    for found in findings.iter_mut().filter(|found| found.is_root()) {
        let Some(&(cause, root)) = found.words.as_ref().and_then(|words| known.get(words)) else { continue };
        let follows_itself =
            std::iter::successors(Some(root), |key| parents.get(key).copied()).any(|key| key == found.key);
        if !follows_itself {
            parents.insert(found.key, root);
            found.follow(Some(root));
            found.difference.cause = cause;
            found.difference.summary =
                format!("It is the {} of another file that differs.", cause.to_string().replace('-', " "));
        }
    }
}
