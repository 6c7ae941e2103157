//! A fat Mach-O file, with one member for each architecture.

use super::reader::within;
use super::{Endian, FieldKind, Format, Layout, Parsed, Part, Reader};

pub const FORMAT: Format = Format {
    name: "fat Mach-O",
    // A Java class has the same magic, and then a version of 45 or more.
    recognises: |bytes| matches!(bytes, [0xca, 0xfe, 0xba, 0xbe | 0xbf, 0, 0, 0, ..45, ..]),
    split,
};

fn split(bytes: &[u8]) -> Parsed<Layout> {
    let mut reader = Reader::new(bytes, 0, Endian::Big);
    let width = if reader.integer("magic", 4, FieldKind::Other)? & 1 == 1 { 8 } else { 4 };
    let count = reader.integer("nfat_arch", 4, FieldKind::Size)?;
    let mut layout = Layout { fields: reader.finish(), ..Layout::default() };
    for _ in 0..count {
        let name = match reader.integer("cputype", 4, FieldKind::Other)? {
            7 => "i386".to_owned(),
            12 => "arm".to_owned(),
            0x0100_0007 => "x86_64".to_owned(),
            0x0100_000c => "arm64".to_owned(),
            other => format!("cputype {other}"),
        };
        reader.integer("cpusubtype", 4, FieldKind::Other)?;
        let offset = reader.integer("offset", width, FieldKind::Offset)?;
        let size = reader.integer("size", width, FieldKind::Size)?;
        reader.integer("align", width, FieldKind::Other)?;
        layout.parts.push(Part { fields: reader.finish(), ..Part::member(name, within(bytes, offset, size)?) });
    }
    Ok(layout)
}
