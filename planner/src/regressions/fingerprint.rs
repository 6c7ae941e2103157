//! Recognises one fault in the checks of different commits.

use std::sync::LazyLock;

use regex_lite::Regex;
use samebits_model::difference::Difference;
use samebits_model::digest::Digest;
use samebits_model::section::PlaceKind;

/// The artifact, the kind of section and the cause. Members, symbols, offsets, values and version numbers are left
/// out, because unrelated commits change them.
pub fn fingerprint(difference: &Difference) -> String {
    let named = |kind| difference.location.iter().find(|place| place.kind == kind).map_or("", |place| &place.name);
    // `.text.main` and `.rodata.str1.8` are kinds of `.text` and `.rodata`.
    let section = named(PlaceKind::Section).split('.').find(|part| !part.is_empty()).unwrap_or_default();
    let digest =
        Digest::of(format!("{}\n{section}\n{}", without_versions(named(PlaceKind::Artifact)), difference.cause));
    digest.to_string()[..16].into()
}

/// Drops dotted versions, and hashes or dates of seven digits or more: `tally-1.2rc1-3f9a0c1-arm64.so` is `tally-arm64.so`.
pub fn without_versions(path: &str) -> String {
    static VERSION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[-_+~.]?v?[0-9]+(\.[0-9]+)+([a-z]+[0-9]+)?|[-_+~.]g?[0-9a-f]{7,}\b").expect("the pattern is valid")
    });
    VERSION.replace_all(path, "").into()
}
