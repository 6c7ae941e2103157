//! Shows that a differing value is the checksum or size of another differing file, by computing it: a wheel's
//! `RECORD`, a package's `md5sums`, an image's manifest and the names of its blobs, a debug link.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use foldhash::{HashMap, HashMapExt};
use regex::bytes::Regex;
use samebits_model::difference::{Cause, Difference, Value};
use sha2::Digest;

use crate::both::Both;
use crate::cause::pattern;
use crate::finding::{Key, RawDifference};

/// A debug file is kept as `.build-id/12/3456….debug`.
const BUILD_ID_FOLDER: &str = "build-id/";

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

pub fn are_wanted(findings: &[RawDifference]) -> bool {
    let is_digest = |found: &RawDifference| found.words.as_ref().is_some_and(|words| may_be_digest(&words.a));
    let roots = || findings.iter().filter(|found| found.is_root());
    roots().any(is_digest) && roots().count() > 1
}

/// What each pair of differing words is, and the roots that it may follow from.
type Known = HashMap<Both<Vec<u8>>, Vec<(Cause, Key)>>;

pub fn attribute(findings: &mut [RawDifference], files: Vec<Digests>) {
    let known = known(findings, files);
    let mut parents: HashMap<Key, Key> =
        findings.iter().filter_map(|found| Some((found.key, found.follows?))).collect();
    for found in findings.iter_mut().filter(|found| found.is_root() && !known.is_empty()) {
        let by_word = found.words.as_ref().and_then(|words| known.get(words));
        let is_another = |(_, root): &&(Cause, Key)| {
            std::iter::successors(Some(*root), |key| parents.get(key).copied()).all(|key| key != found.key)
        };
        let candidates = by_word.or_else(|| named_by_build_id(&found.difference, &known));
        let Some(&(cause, root)) = candidates.into_iter().flatten().find(is_another) else { continue };
        parents.insert(found.key, root);
        found.follow(Some(root));
        found.difference.cause = cause;
        found.difference.summary =
            format!("It is the {} of another file that differs.", cause.to_string().replace('-', " "));
    }
    attribute_history(findings);
}

/// An image's history names what was copied, and the image before each step, by hashes that only the builder can compute.
fn attribute_history(findings: &mut [RawDifference]) {
    fn key_of(found: &RawDifference) -> &str {
        found.difference.location.last().map_or("", |place| &place.name)
    }
    let mut layers = findings.iter().filter(|found| key_of(found).starts_with("rootfs.diff_ids"));
    let Some(of_layer) = layers.find_map(|found| found.follows) else { return };
    static EARLIER_IMAGE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^comment:\x20FROM\x20[0-9a-f]{12}$"));
    let names_image = |value: &Value| value.text.as_ref().is_some_and(|text| EARLIER_IMAGE.is_match(text.as_bytes()));
    let is_hash = |found: &RawDifference| {
        found.words.as_ref().is_some_and(|words| words.a.len() == 64)
            || (names_image(&found.difference.a) && names_image(&found.difference.b))
    };
    for found in
        findings.iter_mut().filter(|found| found.is_root() && key_of(found).starts_with("history") && is_hash(found))
    {
        found.follow(Some(of_layer));
        found.difference.cause = Cause::Checksum;
        found.difference.summary = "It is the builder's hash of a layer that differs.".into();
    }
}

fn known(findings: &[RawDifference], files: Vec<Digests>) -> Known {
    let mut known = Known::new();
    let mut add = |words, cause, root| known.entry(words).or_default().push((cause, root));
    for file in files {
        let spellings = file.spellings.a.into_iter().zip(file.spellings.b);
        spellings.for_each(|(a, b)| add(Both::new(a, b), Cause::Checksum, file.root));
        add(file.sizes, Cause::Size, file.root);
    }
    // A stripped program shares its build id with its debug file, which says why it differs.
    for found in findings.iter().filter(|found| found.cause() == Cause::BuildId) {
        let Some((id, root)) = found.words.as_ref().zip(found.follows) else { continue };
        let Some(halves) = id.as_ref().map(|id| id.split_at_checked(2)).complete() else { continue };
        add(id.clone(), Cause::BuildId, root);
        add(halves.map(|(head, _)| [BUILD_ID_FOLDER.as_bytes(), head].concat()), Cause::BuildId, root);
        add(halves.map(|(_, rest)| rest.to_vec()), Cause::BuildId, root);
    }
    known
}

/// For text in which a build id names a debug file, and whose other differing words are known too.
fn named_by_build_id<'k>(difference: &Difference, known: &'k Known) -> Option<&'k Vec<(Cause, Key)>> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"{BUILD_ID_FOLDER}\w\w|\w+|\W")));
    let others = difference.more.iter().map(|example| Both::new(&example.a, &example.b));
    let mut meanings = Vec::new();
    for values in [Both::new(&difference.a, &difference.b)].into_iter().chain(others) {
        let texts = values.map(|value| value.text.as_ref()).complete()?;
        let words = texts.map(|text| WORD.find_iter(text.as_bytes()).map(|word| word.as_bytes()).collect::<Vec<_>>());
        if words.a.len() != words.b.len() {
            return None;
        }
        for (a, b) in words.a.into_iter().zip(words.b).filter(|(a, b)| a != b) {
            meanings.push(known.get(&Both::new(a.to_vec(), b.to_vec()))?);
        }
    }
    let is_all_seen = difference.count == 1 + difference.more.len() as u64 && difference.shows.is_empty();
    meanings.into_iter().rfind(|meaning| is_all_seen && meaning[0].0 == Cause::BuildId)
}
