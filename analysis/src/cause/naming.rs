//! Labels that carry no meaning: a compiler's counters, and the hashes in mangled names.

use samebits_model::difference::Cause;
use samebits_model::text::escape;

use super::temp_name::looks_random;
use super::{Change, locale};

pub(super) fn classify_word(change: &Change) -> Option<Cause> {
    const COUNTED_PREFIXES: [&[u8]; 7] =
        [b".L", b".str.", b"anon.", b"__unnamed_", b"GCC_except_table", b"$_", b"alloc_"];
    let (words, names) = (change.words(), change.names());
    let only_counters_differ = names.map(name_skeleton).same() && words.all(locale::has_digits);
    let is_counted = names.all(|name| COUNTED_PREFIXES.iter().any(|prefix| name.starts_with(prefix)));
    let is_clone = change.before(12).all(|before| {
        [".part.", ".isra.", ".constprop.", ".cold.", ".lto_priv.", ".llvm.", "-cgu."]
            .iter()
            .any(|marker| before.ends_with(marker.as_bytes()))
    });
    let is_rust_hash = words.map(without_rust_hash).complete().is_some_and(|stems| stems.same());
    (only_counters_differ && (is_counted || is_clone) || is_rust_hash).then_some(Cause::Naming)
}

/// A name without what varies from build to build, for pairing things that were renamed.
pub fn name_skeleton(name: &[u8]) -> Vec<u8> {
    let mut skeleton = Vec::with_capacity(name.len());
    let is_mangled = name.starts_with(b"_Z") || name.starts_with(b"_R") || name.starts_with(b"__Z");
    let name = without_llvm_suffix(name);
    // Files that are named by a hash often lie in a folder named by its first two digits.
    let is_fan_out = |run: &[u8]| run.len() == 2 && run.iter().all(u8::is_ascii_hexdigit) && name.contains(&b'/');
    for run in name.chunk_by(|a, b| a.is_ascii_alphanumeric() == b.is_ascii_alphanumeric()) {
        match without_rust_hash(run) {
            Some(stem) => skeleton.extend_from_slice(stem),
            None if is_mangled || !run[0].is_ascii_alphanumeric() => skeleton.extend_from_slice(run),
            None if locale::has_digits(run) || looks_random(run) || is_fan_out(run) => skeleton.push(b'*'),
            None => skeleton.extend_from_slice(run),
        }
    }
    skeleton
}

/// Demangled, and without the hashes that vary from build to build.
pub fn readable_name(symbol: &[u8]) -> String {
    let name = escape(without_llvm_suffix(symbol));
    let as_cpp = || cpp_demangle::Symbol::new(&name).ok().filter(|_| name.contains("_Z"))?.demangle().ok();
    let demangled = rustc_demangle::try_demangle(&name).ok().map(|rust| format!("{rust:#}")).or_else(as_cpp);
    demangled.map_or(name, |demangled| escape(demangled.as_bytes()))
}

/// ThinLTO adds `.llvm.` and a hash of the whole module to the local symbols that it exports.
pub fn without_llvm_suffix(name: &[u8]) -> &[u8] {
    let digits = name.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    name[..name.len() - digits].strip_suffix(b".llvm.").unwrap_or(name)
}

/// With LTO, gcc has a symbol such as `main.cc.c9201b4e` for each source file.
pub fn without_unit_hash(name: &[u8]) -> Option<&[u8]> {
    let (stem, hash) = name.split_last_chunk::<8>()?;
    let is_source =
        [".c.", ".cc.", ".cpp.", ".cxx.", ".C.", ".f90."].iter().any(|ending| stem.ends_with(ending.as_bytes()));
    (is_source && hash.iter().all(u8::is_ascii_hexdigit)).then_some(stem)
}

/// Legacy Rust symbols end in `17h`, sixteen hex digits and `E`.
fn without_rust_hash(word: &[u8]) -> Option<&[u8]> {
    let (stem, hash) = word.strip_suffix(b"E")?.split_last_chunk::<16>()?;
    stem.strip_suffix(b"17h").filter(|_| hash.iter().all(u8::is_ascii_hexdigit))
}
