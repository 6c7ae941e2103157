//! SPIR-V. Each declaration is a record, and so is each function.

use super::reader::{until_nul, within};
use super::{Endian, FieldKind, Format, Layout, Malformed, Parsed, Part, PartKind, Reader, Record};

pub const FORMAT: Format = Format { name: "SPIR-V", recognises: |bytes| bytes.starts_with(b"\x03\x02\x23\x07"), split };

const NAME: u64 = 5;
const FUNCTION: u64 = 54;

fn split(bytes: &[u8]) -> Parsed<Layout> {
    let mut reader = Reader::new(bytes, 0, Endian::Little);
    reader.opaque("magic and version", 8, FieldKind::Other)?;
    reader.integer("generator", 4, FieldKind::ToolVersion)?;
    reader.integer("bound", 4, FieldKind::Checksum)?;
    reader.integer("schema", 4, FieldKind::Other)?;
    let (first, mut names) = (reader.at, foldhash::HashMap::default());
    let (mut declarations, mut functions) = (Vec::new(), Vec::<Record>::new());
    let mut code = None;
    while !reader.rest().is_empty() {
        let (start, opcode, words) = (reader.at, reader.read(2)?, reader.read(2)?);
        let all = within(
            bytes,
            start as u64,
            4 * Some(words).filter(|words| *words > 0).ok_or(Malformed("an instruction is empty"))?,
        )?;
        let word = |number: usize| Endian::Little.read_at(&bytes[all.clone()], 4 * number, 4);
        reader.at = all.end;
        if opcode == FUNCTION {
            let (from, id) = (*code.get_or_insert(start), word(2).unwrap_or(0));
            let name = names.get(&id).cloned().unwrap_or_else(|| format!("%{id}"));
            functions.push(Record { function: Some(name), ..Record::plain(start - from..start - from) });
        }
        if let (Some(from), Some(function)) = (code, functions.last_mut()) {
            // What lies between functions, such as a line's number, goes with the one before.
            function.range.end = all.end - from;
            continue;
        }
        let text = text_at(opcode).map_or(start, |words| (start + 4 * words).min(all.end));
        names.extend(
            word(1)
                .filter(|_| opcode == NAME)
                .map(|id| (id, samebits_model::text::escape(until_nul(&bytes[text..all.end])))),
        );
        declarations
            .push(Record { value: text - first..all.end - first, ..Record::plain(start - first..all.end - first) });
    }
    let code = code.unwrap_or(bytes.len());
    let parts = vec![
        Part::section("declarations", first..code, PartKind::Records(declarations)),
        Part::section("functions", code..bytes.len(), PartKind::Records(functions)),
    ];
    Ok(Layout { fields: reader.finish(), parts, ..Layout::default() })
}

/// How many words come before an instruction's string.
fn text_at(opcode: u64) -> Option<usize> {
    match opcode {
        // OpSourceContinued, OpSourceExtension, OpExtension and OpModuleProcessed.
        2 | 4 | 10 | 330 => Some(1),
        // OpName, OpString and OpExtInstImport.
        NAME | 7 | 11 => Some(2),
        // OpMemberName and OpEntryPoint.
        6 | 15 => Some(3),
        // OpSource.
        3 => Some(4),
        _ => None,
    }
}
