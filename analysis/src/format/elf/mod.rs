//! ELF of both widths and byte orders.

mod tables;

use std::ops::Range;

use object::elf::{self, FileType, Machine, ProgramType, SectionFlags, SectionType};

use super::reader::{string_at, within};
use super::{
    Architecture, Codec, Endian, Field, FieldKind, Format, Layout, Malformed, Parsed, Part, PartKind, Program, Reader,
};

pub const FORMAT: Format = Format { name: "ELF", recognises: |bytes| bytes.starts_with(b"\x7fELF"), split };

const LTO: &[u8] = b".gnu.lto_";

struct SectionHeader {
    name: u64,
    kind: SectionType,
    flags: SectionFlags,
    address: u64,
    offset: u64,
    size: u64,
    link: u64,
    fields: Vec<Field>,
}

fn split(bytes: &[u8]) -> Parsed<Layout> {
    let (width, endian) = match bytes.get(4..6) {
        Some([class @ (1 | 2), 1]) => (4 * usize::from(*class), Endian::Little),
        Some([class @ (1 | 2), 2]) => (4 * usize::from(*class), Endian::Big),
        _ => return Err(Malformed("its class or byte order is unknown")),
    };
    let mut reader = Reader::new(bytes, 0, endian);
    reader.opaque("e_ident", 16, FieldKind::Other)?;
    let kind = FileType(reader.integer("e_type", 2, FieldKind::Other)? as u16);
    let architecture = match Machine(reader.integer("e_machine", 2, FieldKind::Other)? as u16) {
        elf::EM_386 => Architecture::X86,
        elf::EM_X86_64 => Architecture::X86_64,
        elf::EM_AARCH64 => Architecture::Aarch64,
        _ => Architecture::Other,
    };
    reader.integer("e_version", 4, FieldKind::Other)?;
    reader.integer("e_entry", width, FieldKind::Address)?;
    let segments_at = reader.integer("e_phoff", width, FieldKind::Offset)?;
    let sections_at = reader.integer("e_shoff", width, FieldKind::Offset)?;
    reader.integer("e_flags", 4, FieldKind::Other)?;
    reader.opaque("e_ehsize and e_phentsize", 4, FieldKind::Other)?;
    let segment_count = reader.integer("e_phnum", 2, FieldKind::Size)?;
    reader.integer("e_shentsize", 2, FieldKind::Other)?;
    let section_count = reader.integer("e_shnum", 2, FieldKind::Size)?;
    let names_number = reader.integer("e_shstrndx", 2, FieldKind::PartNumber)?;

    reader.at = within(bytes, segments_at, 0)?.start;
    let segments = (0..segment_count).map(|_| segment(&mut reader, width)).collect::<Parsed<Vec<_>>>()?;
    let program = Program {
        architecture,
        endian,
        width,
        is_object: kind == elf::ET_REL,
        fixed_addresses: kind == elf::ET_EXEC,
        image_base: None,
    };
    let mut layout = Layout { fields: reader.finish(), program: Some(program), ..Layout::default() };
    if sections_at == 0 {
        layout.parts = segments.into_iter().flatten().collect();
        return Ok(layout);
    }

    // Section 0 holds the counts that do not fit the file's header.
    reader.at = within(bytes, sections_at, 0)?.start;
    let first = section_header(&mut reader, width)?;
    let section_count = if section_count == 0 { first.size } else { section_count };
    let names_number = if names_number == u64::from(elf::SHN_XINDEX.0) { first.link } else { names_number };
    layout.fields.extend(first.fields);
    let headers = (1..section_count).map(|_| section_header(&mut reader, width)).collect::<Parsed<Vec<_>>>()?;
    let names = headers.get((names_number as usize).wrapping_sub(1));
    let names = names.map_or(Ok(0..0), |names| within(bytes, names.offset, names.size))?;
    for header in headers {
        let name = &bytes[string_at(bytes, &names, header.name)];
        layout.parts.push(section(Reader::new(bytes, 0, endian), width, name, header, kind != elf::ET_REL)?);
    }
    Ok(layout)
}

/// Gives the segment as a part, for files without section headers.
fn segment(reader: &mut Reader, width: usize) -> Parsed<Option<Part>> {
    let kind = ProgramType(reader.integer("p_type", 4, FieldKind::Other)? as u32);
    let mut flags = if width == 8 { reader.integer("p_flags", 4, FieldKind::Other)? } else { 0 };
    let offset = reader.integer("p_offset", width, FieldKind::Offset)?;
    let address = reader.integer("p_vaddr", width, FieldKind::Address)?;
    reader.integer("p_paddr", width, FieldKind::Address)?;
    let size = reader.integer("p_filesz", width, FieldKind::Size)?;
    let memory_size = match kind {
        elf::PT_GNU_STACK => reader.integer("stack size", width, FieldKind::Other)?,
        _ => reader.integer("p_memsz", width, FieldKind::Size)?,
    };
    if width == 4 {
        flags = reader.integer("p_flags", 4, FieldKind::Other)?;
    }
    reader.integer("p_align", width, FieldKind::Other)?;
    let part_kind = if flags & 1 == 1 { PartKind::Code } else { PartKind::Data };
    let memory = Some(address..address.saturating_add(memory_size));
    let data = within(reader.bytes, offset, size).ok().filter(|_| kind == elf::PT_LOAD);
    Ok(data.map(|data| Part { memory, ..Part::section("LOAD", data, part_kind) }))
}

fn section_header(reader: &mut Reader, width: usize) -> Parsed<SectionHeader> {
    let name = reader.integer("sh_name", 4, FieldKind::Offset)?;
    let kind = SectionType(reader.integer("sh_type", 4, FieldKind::Other)? as u32);
    let flags = SectionFlags(reader.integer("sh_flags", width, FieldKind::Other)?);
    let address = reader.integer("sh_addr", width, FieldKind::Address)?;
    let offset = reader.integer("sh_offset", width, FieldKind::Offset)?;
    let size =
        reader.integer("sh_size", width, if kind == elf::SHT_NOBITS { FieldKind::Other } else { FieldKind::Size })?;
    let link = reader.integer("sh_link", 4, FieldKind::PartNumber)?;
    let names_part = flags.contains(elf::SHF_INFO_LINK) || matches!(kind, elf::SHT_REL | elf::SHT_RELA);
    reader.integer("sh_info", 4, if names_part { FieldKind::PartNumber } else { FieldKind::Size })?;
    reader.integer("sh_addralign", width, FieldKind::Alignment)?;
    reader.integer("sh_entsize", width, FieldKind::Other)?;
    Ok(SectionHeader { name, kind, flags, address, offset, size, link, fields: reader.finish() })
}

fn section(mut reader: Reader, width: usize, name: &[u8], header: SectionHeader, is_linked: bool) -> Parsed<Part> {
    let data = if header.kind == elf::SHT_NOBITS { 0..0 } else { within(reader.bytes, header.offset, header.size)? };
    // Thread-local zeros share their addresses with the section after them.
    let is_loaded = header.flags.contains(elf::SHF_ALLOC)
        && !(header.kind == elf::SHT_NOBITS && header.flags.contains(elf::SHF_TLS));
    let memory = (is_linked && is_loaded).then(|| header.address..header.address.saturating_add(header.size));
    let mut part = Part { memory, ..Part::section(name, data.clone(), contents(name, &header)) };
    (reader.bytes, reader.at, reader.fields) = (&reader.bytes[..data.end], data.start, header.fields);

    if name == b".relro_padding" {
        reader.fields.iter_mut().filter(|field| field.name == "sh_size").for_each(|field| field.kind = FieldKind::Size);
    } else if header.flags.contains(elf::SHF_COMPRESSED) && !data.is_empty() {
        let algorithm = reader.integer("ch_type", 4, FieldKind::Compression)?;
        reader.opaque("ch_reserved", width as u64 - 4, FieldKind::Other)?;
        let size = reader.integer("ch_size", width, FieldKind::Size)? as usize;
        reader.integer("ch_addralign", width, FieldKind::Other)?;
        part.codec = Some(if algorithm == 2 { Codec::Zstd } else { Codec::Zlib { size } });
        part.data.start = reader.at;
    } else if name.starts_with(b".zdebug") && reader.rest().starts_with(b"ZLIB") {
        reader.opaque("magic", 4, FieldKind::Other)?;
        reader.endian = Endian::Big;
        part.codec = Some(Codec::Zlib { size: reader.integer("plain size", 8, FieldKind::Size)? as usize });
        part.data.start = reader.at;
    } else if name.starts_with(LTO) {
        // The rest of the name is a seed, which the table of names shows once for all sections.
        part.name = without_lto_seed(name).unwrap_or(name).into();
        part.codec = match reader.rest() {
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Codec::Zstd),
            [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => Some(Codec::Zlib { size: 0 }),
            _ => None,
        };
    } else if header.kind == elf::SHT_NOTE {
        let build_ids = std::iter::from_fn(|| note(&mut reader).ok()).flatten().collect::<Vec<_>>();
        reader.fields.extend(build_ids);
    } else if name == b".gnu_debuglink" && data.len() >= 8 {
        reader.at = data.end - 4;
        reader.integer("checksum", 4, FieldKind::Checksum)?;
    }
    Ok(Part { fields: reader.finish(), ..part })
}

pub fn without_lto_seed(name: &[u8]) -> Option<&[u8]> {
    let digits = name.iter().rev().take_while(|byte| byte.is_ascii_hexdigit()).count();
    name[..name.len() - digits].strip_suffix(b".").filter(|_| name.starts_with(LTO) && digits > 0)
}

fn contents(name: &[u8], header: &SectionHeader) -> PartKind {
    match header.kind {
        elf::SHT_SYMTAB | elf::SHT_DYNSYM if !header.flags.contains(elf::SHF_COMPRESSED) => {
            PartKind::Symbols(tables::symbols)
        }
        elf::SHT_REL | elf::SHT_RELA if !header.flags.contains(elf::SHF_COMPRESSED) => {
            PartKind::Relocations(tables::relocations)
        }
        elf::SHT_HASH | elf::SHT_GNU_HASH | elf::SHT_GNU_VERSYM => PartKind::SymbolIndex,
        elf::SHT_STRTAB => PartKind::Strings,
        elf::SHT_NOTE | elf::SHT_DYNAMIC | elf::SHT_GNU_VERDEF | elf::SHT_GNU_VERNEED => PartKind::Metadata,
        _ if name == b".eh_frame" => PartKind::Frames,
        _ if name == b".eh_frame_hdr" => PartKind::FrameIndex,
        _ if name == b".rmeta" || name == b".rustc" || name.starts_with(LTO) => PartKind::Undecoded,
        _ if name == b".gnu_debugdata" => PartKind::File,
        _ if header.flags.contains(elf::SHF_EXECINSTR) => PartKind::Code,
        _ if header.flags.contains(elf::SHF_ALLOC) => PartKind::Data,
        _ if header.flags.contains(elf::SHF_STRINGS) => PartKind::Strings,
        _ => PartKind::Metadata,
    }
}

/// Reads one note, and gives a field if it is a build id.
fn note(reader: &mut Reader) -> Parsed<Option<Field>> {
    let (name_size, size, kind) = (reader.read(4)?, reader.read(4)?, reader.read(4)?);
    let owner = &reader.bytes[reader.take(name_size.next_multiple_of(4))?];
    let description: Range<usize> = reader.take(size)?;
    reader.at += size.wrapping_neg() as usize % 4;
    Ok(match (owner, kind) {
        (b"GNU\0", 3) => Some(Field::bytes("build id", description, FieldKind::BuildId)),
        (b"Go\0\0", 4) => Some(Field::text("build id", description, FieldKind::BuildId)),
        _ => None,
    })
}
