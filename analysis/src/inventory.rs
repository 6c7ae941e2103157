//! The names of a file's members and symbols, at any depth, and the modes that its members are unpacked with.

use std::collections::BTreeSet;

use samebits_model::section::PlaceKind;
use samebits_model::text::escape;

use crate::format::{self, FieldKind, PartKind};
use crate::limits::Limits;

/// A longer run of hexadecimal digits in a name is a hash, which any new flag may change.
const HASH_DIGITS: usize = 8;
/// It holds nothing but a path of the machine that built, and Go's `-trimpath` is meant to drop it.
const GO_ROOT: &[u8] = b"runtime.defaultGOROOT.str";

/// Each name begins with `name`, as in `libring.a › about.o › ring_about`.
pub fn inventory(name: &str, bytes: &[u8]) -> BTreeSet<String> {
    let (mut names, limits) = (BTreeSet::new(), Limits::default());
    list(name, bytes, limits.depth, &mut { limits.total_bytes }, &mut names);
    names
}

fn list(name: &str, bytes: &[u8], depth: usize, allowance: &mut usize, names: &mut BTreeSet<String>) {
    names.insert(name.into());
    let Some(Ok(layout)) = format::split(bytes).filter(|_| depth > 0) else { return };
    let inner = |own: &[u8]| format!("{name} › {}", without_hashes(&escape(own)));
    for (index, part) in layout.parts.iter().enumerate() {
        match part.kind {
            PartKind::Symbols(read) => {
                let symbols = read(bytes, &layout, index).into_iter().filter(|symbol| symbol.is_object);
                names.extend(
                    symbols.filter_map(|symbol| bytes.get(symbol.name)).filter(|name| *name != GO_ROOT).map(inner),
                );
            }
            PartKind::File => {
                let name = if part.place_kind == Some(PlaceKind::Member) { inner(&part.name) } else { name.into() };
                // Nobody unpacks a static library, and `ar D` is meant to level its modes.
                let fields = part.all_fields(bytes);
                let modes = fields.iter().filter(|field| field.kind == FieldKind::Mode && layout.format != "ar");
                let modes = modes.filter_map(|field| field.number(bytes));
                names.extend(modes.map(|mode| format!("the mode {:o} of {name}", mode & 0o7777)));
                list(&name, &part.plain(bytes, allowance).unwrap_or_default(), depth - 1, allowance, names);
            }
            _ => {}
        }
    }
}

fn without_hashes(name: &str) -> String {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_hexdigit() == b.is_ascii_hexdigit());
    let kept = runs.map(|run| if run.len() >= HASH_DIGITS && run[0].is_ascii_hexdigit() { b"#" } else { run });
    String::from_utf8_lossy(&kept.collect::<Vec<_>>().concat()).into()
}
