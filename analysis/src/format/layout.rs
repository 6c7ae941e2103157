//! What every format is cut into. Bytes that belong to no part or field are padding, and are compared too.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::{HashMap, HashMapExt};
use samebits_model::section::{Place, PlaceKind};
use samebits_model::text::escape;

use super::{Codec, Endian, Malformed, Parsed, Program, Relocation, Symbol, Unopened};

#[derive(Default)]
pub struct Layout {
    pub format: &'static str,
    /// The fields of the file as a whole.
    pub fields: Vec<Field>,
    pub parts: Vec<Part>,
    /// Present where parts refer to each other by address or offset.
    pub program: Option<Program>,
}

/// A member or a section.
pub struct Part {
    /// Absent for the content of a compressed stream, which adds no level to a location.
    pub place_kind: Option<PlaceKind>,
    pub name: Vec<u8>,
    pub data: Range<usize>,
    pub codec: Option<Codec>,
    pub kind: PartKind,
    /// Its header's fields, and any within its data that have a meaning of their own.
    pub fields: Vec<Field>,
    /// Further fields, which are read again each time, since an archive may have millions.
    pub header: Option<Header>,
    /// Where it lies in memory once loaded.
    pub memory: Option<Range<u64>>,
}

#[derive(Clone, Copy)]
pub struct Header {
    pub read: fn(&[u8], Header) -> Vec<Field>,
    pub at: usize,
    /// What the format's offsets count from.
    pub base: u64,
}

pub enum PartKind {
    /// Bytes that may have a format of their own.
    File,
    Code,
    Data,
    /// Debug information, notes and the like.
    Metadata,
    /// A compiler's own form of a program, such as Rust's metadata or a stream for gcc's LTO.
    Undecoded,
    /// Strings that end in NUL, which other parts refer to by offset.
    Strings,
    Records(Vec<Record>),
    Symbols(fn(&[u8], &Layout, usize) -> Vec<Symbol>),
    Relocations(fn(&[u8], &Layout, usize) -> Vec<Relocation>),
    /// `.eh_frame`.
    Frames,
    /// `.eh_frame_hdr`.
    FrameIndex,
    /// A table made from the dynamic symbols: their hashes or versions.
    SymbolIndex,
    /// A packed table of addresses that we do not decode, such as Mach-O's function starts.
    AddressIndex,
    /// A code signature.
    Signature,
    /// An archive's index: each symbol's name, with the part that defines it.
    MemberIndex(Vec<(Range<usize>, usize)>),
}

/// One entry of a part. Ranges count from the start of the part.
#[derive(Clone)]
pub struct Record {
    pub range: Range<usize>,
    /// What is left without its tag and length.
    pub value: Range<usize>,
    /// The function whose code it is.
    pub function: Option<String>,
}

#[derive(Clone)]
pub struct Field {
    pub name: Cow<'static, str>,
    pub range: Range<usize>,
    pub kind: FieldKind,
    pub encoding: Encoding,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FieldKind {
    Time,
    Mode,
    Owner,
    /// The size of a part, or of something made of parts.
    Size,
    /// A compiler aligns a larger array further.
    Alignment,
    Offset,
    Address,
    /// The number of a part.
    PartNumber,
    /// Of the header, or of the whole file.
    Checksum,
    /// The CRC-32 of a part's plain content.
    ContentCrc,
    BuildId,
    Compression,
    /// A number that the build's file system or machine gave.
    System,
    Host,
    ToolVersion,
    Padding,
    /// Whatever the recognisers make of it.
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Integer(Endian),
    Digits {
        radix: u32,
    },
    DosTime,
    /// A year since 1900, a month, a day, an hour, a minute, a second and a zone in quarters of an hour.
    IsoTime,
    Text,
    Bytes,
}

impl Layout {
    pub fn stream(data: Range<usize>, codec: Codec, fields: Vec<Field>) -> Self {
        let content = Part { place_kind: None, codec: Some(codec), fields, ..Part::member(Vec::new(), data) };
        Self { parts: vec![content], ..Self::default() }
    }

    pub fn is_stream(&self) -> bool {
        matches!(self.parts[..], [Part { place_kind: None, .. }])
    }

    /// Parts that overlap could make a small file cost as much as a huge one.
    pub(super) fn checked(self, length: usize) -> Parsed<Self> {
        let fields = self.parts.iter().flat_map(|part| &part.fields).chain(&self.fields).map(|field| &field.range);
        let mut total = self.parts.iter().map(|part| part.name.len() / 64).sum::<usize>();
        for range in self.parts.iter().map(|part| &part.data).chain(fields) {
            if range.start > range.end || range.end > length {
                return Err(Malformed::TRUNCATED);
            }
            total += range.len();
        }
        if total > 3 * length { Err(Malformed("its parts overlap")) } else { Ok(self) }
    }

    /// Each part's level in a location.
    pub fn places(&self) -> Vec<Option<Place>> {
        let mut seen: HashMap<&[u8], u32> = HashMap::with_capacity(self.parts.len());
        let mut places = Vec::with_capacity(self.parts.len());
        for part in &self.parts {
            let count = *seen.entry(&part.name).and_modify(|count| *count += 1).or_insert(1);
            let occurrence = (count > 1).then_some(count);
            places.push(part.place_kind.map(|kind| Place { kind, name: escape(&part.name), occurrence }));
        }
        places
    }

    pub fn outside_parts(&self, length: usize) -> Vec<Range<usize>> {
        let claims = self.parts.iter().map(|part| (part.data.clone(), None));
        unclaimed(claims.collect(), length).into_iter().map(|(range, _)| range).collect()
    }

    /// The bytes that belong to no part or field.
    pub fn unclaimed(&self, file: &[u8]) -> Vec<Range<usize>> {
        unclaimed(self.claims(file), file.len()).into_iter().map(|(range, _)| range).collect()
    }

    fn claims(&self, file: &[u8]) -> Vec<Claim> {
        let mut claims: Vec<_> = self.fields.iter().map(|field| (field.range.clone(), None)).collect();
        for (index, part) in self.parts.iter().enumerate() {
            let (fields, first) = (part.all_fields(file), claims.len());
            for range in fields.iter().map(|field| &field.range).chain([&part.data]) {
                match claims[first..].last_mut() {
                    Some((last, _)) if last.end == range.start => last.end = range.end,
                    _ => claims.push((range.clone(), Some(index))),
                }
            }
        }
        claims
    }

    /// Names what nothing has claimed, as a field of the part before it.
    pub fn add_padding(&mut self, file: &[u8]) {
        let length = file.len();
        for (range, owner) in unclaimed(self.claims(file), length) {
            let trails = range.end == length && (self.program.is_some() || owner.is_none());
            let field = Field::bytes(if trails { "trailing bytes" } else { "padding" }, range, FieldKind::Padding);
            match owner.filter(|_| !trails) {
                Some(index) => self.parts[index].fields.push(field),
                None => self.fields.push(field),
            }
        }
    }

    /// The innermost field or part that holds a byte.
    pub fn locate(&self, file: &[u8], offset: usize) -> Vec<Place> {
        let field_at = |fields: &[Field]| {
            let field = fields.iter().find(|field| field.range.contains(&offset))?;
            Some(Place::new(PlaceKind::Field, field.name.clone()))
        };
        let in_part = self.parts.iter().zip(self.places()).find_map(|(part, place)| {
            let field = field_at(&part.all_fields(file));
            (field.is_some() || part.data.contains(&offset)).then(|| place.into_iter().chain(field).collect())
        });
        in_part.unwrap_or_else(|| field_at(&self.fields).into_iter().collect())
    }
}

type Claim = (Range<usize>, Option<usize>);

/// The gaps between claims, each with the owner of the claim before it.
fn unclaimed(mut claims: Vec<Claim>, length: usize) -> Vec<Claim> {
    claims.retain(|(range, _)| !range.is_empty());
    claims.sort_by_key(|(range, _)| range.start);
    let (mut gaps, mut end, mut last_owner) = (Vec::new(), 0, None);
    for (range, owner) in claims.into_iter().chain([(length..length, None)]) {
        if range.start > end {
            gaps.push((end..range.start, last_owner));
        }
        if range.end > end {
            (end, last_owner) = (range.end, owner);
        }
    }
    gaps
}

impl Part {
    pub fn member(name: impl Into<Vec<u8>>, data: Range<usize>) -> Self {
        let place_kind = Some(PlaceKind::Member);
        Self {
            place_kind,
            name: name.into(),
            data,
            codec: None,
            kind: PartKind::File,
            fields: Vec::new(),
            header: None,
            memory: None,
        }
    }

    pub fn section(name: impl Into<Vec<u8>>, data: Range<usize>, kind: PartKind) -> Self {
        Self { place_kind: Some(PlaceKind::Section), kind, ..Self::member(name, data) }
    }

    pub fn all_fields(&self, file: &[u8]) -> Cow<'_, [Field]> {
        match self.header {
            Some(header) => (header.read)(file, header).into_iter().chain(self.fields.iter().cloned()).collect(),
            None => Cow::Borrowed(&self.fields),
        }
    }

    /// The content, decompressed. What that takes comes off `allowance`.
    pub fn plain<'a>(&self, file: &'a [u8], allowance: &mut usize) -> Result<Cow<'a, [u8]>, Unopened> {
        match self.codec {
            Some(codec) => codec.decode(file, self.data.clone(), allowance).map(Cow::Owned),
            None => Ok(Cow::Borrowed(&file[self.data.clone()])),
        }
    }
}

impl Field {
    pub fn new(name: impl Into<Cow<'static, str>>, range: Range<usize>, kind: FieldKind, encoding: Encoding) -> Self {
        Self { name: name.into(), range, kind, encoding }
    }

    pub fn bytes(name: impl Into<Cow<'static, str>>, range: Range<usize>, kind: FieldKind) -> Self {
        Self::new(name, range, kind, Encoding::Bytes)
    }

    pub fn text(name: impl Into<Cow<'static, str>>, range: Range<usize>, kind: FieldKind) -> Self {
        Self::new(name, range, kind, Encoding::Text)
    }

    pub fn number(&self, file: &[u8]) -> Option<u64> {
        let bytes = file.get(self.range.clone())?;
        match self.encoding {
            Encoding::Integer(endian) => Some(endian.read(bytes)),
            Encoding::Digits { radix } => super::reader::digits(bytes, radix),
            Encoding::DosTime | Encoding::IsoTime | Encoding::Text | Encoding::Bytes => None,
        }
    }
}

impl Record {
    pub fn plain(range: Range<usize>) -> Self {
        Self { value: range.clone(), range, function: None }
    }
}
