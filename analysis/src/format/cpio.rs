//! cpio in its two ASCII forms: `newc`, which rpm and initramfs use, and `odc`.

use super::FieldKind::{Checksum, Mode, Other, Owner, Padding, Size, System, Time};
use super::reader::until_nul;
use super::{Endian, Field, FieldKind, Format, Layout, Malformed, Parsed, Part, Reader};

pub const FORMAT: Format =
    Format { name: "cpio", recognises: |bytes| form(bytes).is_some() && bytes.len() >= 76, split };

struct Form {
    radix: u32,
    alignment: usize,
    fields: &'static [(&'static str, u64, FieldKind)],
}

#[rustfmt::skip]
const NEWC: Form = Form { radix: 16, alignment: 4, fields: &[
    ("inode", 8, System), ("mode", 8, Mode), ("uid", 8, Owner), ("gid", 8, Owner), ("links", 8, System),
    ("mtime", 8, Time), ("size", 8, Size), ("device", 16, System), ("special device", 16, Other),
    ("name length", 8, Size), ("checksum", 8, Checksum),
]};

#[rustfmt::skip]
const ODC: Form = Form { radix: 8, alignment: 1, fields: &[
    ("device", 6, System), ("inode", 6, System), ("mode", 6, Mode), ("uid", 6, Owner), ("gid", 6, Owner),
    ("links", 6, System), ("special device", 6, Other), ("mtime", 11, Time), ("name length", 6, Size), ("size", 11, Size),
]};

fn form(bytes: &[u8]) -> Option<&'static Form> {
    match bytes.first_chunk::<6>()? {
        b"070701" | b"070702" => Some(&NEWC),
        b"070707" => Some(&ODC),
        _ => None,
    }
}

fn split(bytes: &[u8]) -> Parsed<Layout> {
    let mut reader = Reader::new(bytes, 0, Endian::Big);
    let mut layout = Layout::default();
    loop {
        let form = form(reader.rest()).ok_or(Malformed("it has no trailer"))?;
        reader.text("format", 6, Other)?;
        let (mut size, mut name_length) = (None, None);
        for &(name, length, kind) in form.fields {
            let value = reader.digits(name, length, form.radix, kind)?;
            match name {
                "size" => size = value,
                "name length" => name_length = value,
                // A careful packer numbers the members in order, from 0 or 1.
                "inode" if value.is_some_and(|inode| inode <= layout.parts.len() as u64 + 1) => {
                    reader.fields.last_mut().into_iter().for_each(|field| field.kind = FieldKind::Offset);
                }
                _ => {}
            }
        }
        let (size, name_length) = size.zip(name_length).ok_or(Malformed("a member has no size"))?;
        let name = until_nul(reader.text("name", name_length, Other)?);
        if name == b"TRAILER!!!" {
            layout.fields = reader.finish();
            layout.fields.push(Field::bytes("end of archive", reader.at..bytes.len(), Padding));
            return Ok(layout);
        }
        let pad = |reader: &mut Reader| {
            reader.opaque("padding", (reader.at.wrapping_neg() % form.alignment) as u64, Padding).map(drop)
        };
        pad(&mut reader)?;
        let data = reader.take(size)?;
        pad(&mut reader)?;
        layout.parts.push(Part { fields: reader.finish(), ..Part::member(name, data) });
    }
}
