//! Each format is one module that cuts bytes into a [`Layout`]. Formats are known by content, never by name.

mod ar;
mod codec;
mod elf;
mod gzip;
mod layout;
mod program;
mod reader;
mod stream;

pub use self::codec::{Codec, Unopened};
pub use self::layout::{Encoding, Field, Holds, Layout, Meaning, Part, Record};
pub use self::program::{Architecture, Program, Relocation, Symbol};
pub use self::reader::{Endian, Malformed, Reader};

type Parsed<T> = Result<T, Malformed>;

struct Format {
    name: &'static str,
    recognises: fn(&[u8]) -> bool,
    split: fn(&[u8]) -> Parsed<Layout>,
}

const FORMATS: &[Format] = &[elf::FORMAT, ar::FORMAT, gzip::FORMAT, stream::XZ, stream::ZSTD, stream::BZIP2];

/// `None` for bytes of no known format. An error says which format they failed to be, and why.
pub fn split(bytes: &[u8]) -> Option<Result<Layout, String>> {
    let format = FORMATS.iter().find(|format| (format.recognises)(bytes))?;
    let layout = (format.split)(bytes).and_then(|layout| Layout { format: format.name, ..layout }.checked(bytes.len()));
    Some(layout.map_err(|Malformed(reason)| format!("not a well-formed {} file ({reason})", format.name)))
}
