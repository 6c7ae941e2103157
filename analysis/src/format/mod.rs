//! Each format is one module that cuts bytes into a [`Layout`]. Formats are known by content, never by name.

mod ar;
mod class;
mod codec;
mod cpio;
mod elf;
mod fat;
mod gzip;
mod layout;
mod macho;
mod pe;
mod program;
mod pyc;
mod reader;
mod rpm;
mod stream;
mod tar;
mod wasm;
mod zip;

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

/// tar has no magic at its start, where a member's name could look like one, so it is asked first.
const FORMATS: &[Format] = &[
    tar::FORMAT,
    elf::FORMAT,
    pe::FORMAT,
    macho::FORMAT,
    wasm::FORMAT,
    class::FORMAT,
    fat::FORMAT,
    ar::FORMAT,
    zip::FORMAT,
    cpio::FORMAT,
    rpm::FORMAT,
    gzip::FORMAT,
    stream::XZ,
    stream::ZSTD,
    stream::BZIP2,
    pyc::FORMAT,
];

/// `None` for bytes of no known format. An error says which format they failed to be, and why.
pub fn split(bytes: &[u8]) -> Option<Result<Layout, String>> {
    let format = FORMATS.iter().find(|format| (format.recognises)(bytes))?;
    let layout = (format.split)(bytes).and_then(|layout| Layout { format: format.name, ..layout }.checked(bytes.len()));
    Some(layout.map_err(|Malformed(reason)| format!("not a well-formed {} file ({reason})", format.name)))
}
