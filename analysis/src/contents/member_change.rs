//! Words for a member whose bytes differ.

use samebits_model::against::MismatchKind;
use samebits_model::limits::SCRIPT_BYTES;
use samebits_model::text::counted;

use crate::both::Both;

pub fn describe(name: &[u8], contents: Both<&[u8]>) -> (MismatchKind, String) {
    let is_toml = name.ends_with(b".toml") && contents.all(|bytes| bytes.len() as u64 <= SCRIPT_BYTES);
    if is_toml
        && contents
            .map(|bytes| toml::from_slice::<toml::Table>(bytes).ok())
            .complete()
            .is_some_and(|tables| tables.same())
    {
        return (MismatchKind::Reworded, "has the same keys and values as ours, written in another way".into());
    }
    let lines =
        contents.map(|bytes| bytes.split(|byte| *byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line)));
    let summary = match contents.map(<[u8]>::len) {
        _ if !contents.a.contains(&0) && lines.a.eq(lines.b) => "differs only in its line endings".into(),
        sizes if sizes.same() => "has other contents".into(),
        sizes => format!("has other contents: {} where ours has {}", counted(sizes.b, "byte"), sizes.a),
    };
    (MismatchKind::Changed, summary)
}
