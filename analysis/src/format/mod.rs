//! Each format is one module that cuts bytes into a [`Layout`]. Formats are known by content, never by name.

mod ar;
mod bitcode_wrapper;
mod class;
mod codec;
mod cpio;
mod cuda;
mod dex;
mod dotnet;
mod elf;
mod embedded;
mod fat;
mod gzip;
mod iso;
pub mod large_tar;
mod layout;
mod macho;
mod offload;
mod pe;
mod program;
mod pyc;
pub mod reader;
pub mod rpm;
mod spirv;
mod stream;
pub mod tar;
mod wasm;
pub mod zip;

pub use self::ar::thin_members;
pub use self::codec::{Codec, Unopened};
pub use self::elf::without_lto_seed;
pub use self::embedded::around_streams;
pub use self::layout::{Encoding, Field, FieldKind, Header, Layout, Part, PartKind, Record};
pub use self::program::{Architecture, Program, Relocation, Symbol};
pub use self::reader::{Endian, Malformed, Reader};

pub type Parsed<T> = Result<T, Malformed>;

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
    bitcode_wrapper::FORMAT,
    cuda::FAT_BINARY,
    cuda::PTX,
    offload::BUNDLE,
    offload::COMPRESSED_BUNDLE,
    offload::BINARY,
    dex::FORMAT,
    dotnet::PORTABLE_PDB,
    spirv::FORMAT,
    iso::FORMAT,
    zip::WITH_PREFIX,
];

/// `None` for bytes of no known format. An error says which format they failed to be, and why.
pub fn split(bytes: &[u8]) -> Option<Result<Layout, String>> {
    let format = FORMATS.iter().find(|format| (format.recognises)(bytes))?;
    let layout = (format.split)(bytes).and_then(|layout| Layout { format: format.name, ..layout }.checked(bytes.len()));
    Some(
        layout
            .map(with_embedded_files)
            .map_err(|Malformed(reason)| format!("not a well-formed {} file ({reason})", format.name)),
    )
}

/// The sections in which compilers carry whole files, in every object format.
fn with_embedded_files(mut layout: Layout) -> Layout {
    const NAMES: [&str; 8] = [
        ".llvmbc",
        ".llvm.lto",
        "__bitcode",
        ".llvm.offloading",
        ".nv_fatbin",
        "__nv_relfatbin",
        ".hip_fatbin",
        ".nv_fatb",
    ];
    for part in layout.parts.iter_mut().filter(|part| matches!(part.kind, PartKind::Data | PartKind::Metadata)) {
        if NAMES.iter().any(|name| part.name.ends_with(name.as_bytes())) || part.name.starts_with(offload::BUNDLE_MAGIC)
        {
            part.kind = PartKind::File;
        }
    }
    layout
}
