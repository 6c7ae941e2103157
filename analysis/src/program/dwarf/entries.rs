//! Reads the units of two programs side by side.

use gimli::{
    AttributeValue, DebuggingInformationEntry, Dwarf, EndianSlice, Result, RunTimeEndian, SectionId, Unit, UnitHeader,
};
use rayon::prelude::*;
use samebits_model::text::escape;

use crate::align::names::Pairing;
use crate::align::order::{reordering, same_items};
use crate::both::Both;
use crate::compare::Context;

/// Of each kind. Later ones would only be counted.
const CHANGES_PER_UNIT: usize = 8;
const MOST_CHANGES: usize = 2_000;

type Slice<'a> = EndianSlice<'a, RunTimeEndian>;
type Entry<'a> = DebuggingInformationEntry<Slice<'a>>;
type TagAndName<'a> = (gimli::DwTag, Option<&'a [u8]>);

pub struct Change {
    pub kind: ChangeKind,
    pub section: SectionId,
    /// Such as "DW_AT_comp_dir of scale.cc".
    pub place: String,
    pub values: Both<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ChangeKind {
    /// The string lies in `.debug_str` or `.debug_line_str`.
    TableString,
    InlineString,
    Value,
    /// An address, or an expression that may hold one.
    Address,
    Id,
    Order,
    /// Other units, entries or attributes.
    Entries,
}

struct Units<'a> {
    dwarfs: Both<&'a Dwarf<Slice<'a>>>,
    units: Both<Unit<Slice<'a>>>,
    name: String,
    changes: Vec<Change>,
}

pub fn compare(context: &Context, dwarfs: Both<&Dwarf<Slice>>) -> Result<Vec<Change>> {
    let headers = dwarfs.map(|dwarf| {
        let mut units = dwarf.units();
        std::iter::from_fn(|| units.next().transpose()).collect::<Result<Vec<_>>>()
    });
    let headers = Both::new(headers.a?, headers.b?);
    let names = dwarfs
        .with(headers.slices(), |dwarf, headers| Vec::from_iter(headers.iter().map(|header| file_name(dwarf, header))));
    let mut pairing = Pairing::new(headers.as_ref().map(Vec::len));
    pairing.pair_by_keys(
        |a| Some((&names.a[a], headers.a[a].unit_length())),
        |b| Some((&names.b[b], headers.b[b].unit_length())),
    );
    pairing.pair_by(names.slices(), Some);
    pairing.pair_by(names.slices(), |_| Some(()));

    let of_units = |kind, place: &str, units: Both<Option<usize>>| Change {
        kind,
        section: SectionId::DebugInfo,
        place: place.into(),
        values: names
            .slices()
            .with(units, |names, unit| unit.map(|unit| names[unit].clone().into_bytes()).unwrap_or_default()),
    };
    let order = reordering(pairing.pairs())
        .map(|order| of_units(ChangeKind::Order, "order of units", order.first.map(|first| Some(first[0]))));
    let lone = pairing
        .entries()
        .into_iter()
        .find(|entry| entry.complete().is_none())
        .map(|entry| of_units(ChangeKind::Entries, "units", entry));
    let in_pair = |pair: Both<usize>| {
        if context.is_out_of_time() {
            return Err(gimli::Error::TooManyIterations);
        }
        let units = Both::new(dwarfs.a.unit(headers.a[pair.a])?, dwarfs.b.unit(headers.b[pair.b])?);
        let mut units = Units { dwarfs, units, name: names.a[pair.a].clone(), changes: Vec::new() };
        units.compare().map(|()| units.changes)
    };
    let found = pairing.pairs().collect::<Vec<_>>().into_par_iter().map(in_pair).collect::<Result<Vec<_>>>()?;
    let mut counts = [0; 8];
    let is_wanted = |change: &Change| {
        counts[change.kind as usize] += 1;
        counts[change.kind as usize] <= MOST_CHANGES
    };
    Ok(order.into_iter().chain(lone).chain(found.into_iter().flatten()).filter(is_wanted).collect())
}

/// The unit's source file without its folder, which is how two builds name it alike.
fn file_name(dwarf: &Dwarf<Slice>, header: &UnitHeader<Slice>) -> String {
    let name = || {
        let unit = dwarf.unit(*header).ok()?;
        let name = unit.name.or_else(|| dwarf.attr_string(&unit, unit.dwo_name().ok()??).ok())?.slice();
        // rustc adds `/@/` and the name of a codegen unit.
        let path = &name[..memchr::memmem::find(name, b"/@/").unwrap_or(name.len())];
        path.rsplit(|byte| matches!(byte, b'/' | b'\\')).next().map(escape)
    };
    name().unwrap_or_else(|| "a unit".into())
}

impl<'a> Units<'a> {
    fn compare(&mut self) -> Result<()> {
        let ids = self.units.as_ref().map(|unit| unit.dwo_id.map_or(0, |id| id.0));
        if !ids.same() {
            let place = format!("DWO id of {}", self.name);
            self.changes.push(Change {
                kind: ChangeKind::Id,
                section: SectionId::DebugInfo,
                place,
                values: ids.map(|id| format!("{id:#018x}").into()),
            });
        }
        let (mut changes, mut seen) = (Vec::new(), [0; 8]);
        let mut note = |kind: ChangeKind, section, place: &dyn Fn() -> String, values: &dyn Fn() -> Both<Vec<u8>>| {
            seen[kind as usize] += 1;
            if seen[kind as usize] <= CHANGES_PER_UNIT {
                changes.push(Change { kind, section, place: place(), values: values() });
            }
        };
        self.entries(&mut note)?;
        self.lines(&mut note)?;
        self.changes.extend(changes);
        Ok(())
    }

    fn entries(&self, note: &mut Note) -> Result<()> {
        let mut readers = Both::new(self.units.a.entries_raw(None)?, self.units.b.entries_raw(None)?);
        let (mut a, mut b) = (Entry::null(), Entry::null());
        let (mut offsets, mut references, mut may_be_reordered) = (Vec::new(), Vec::new(), true);
        while !readers.a.is_empty() && !readers.b.is_empty() {
            readers.a.read_entry(&mut a)?;
            readers.b.read_entry(&mut b)?;
            let entries = Both::new(&a, &b);
            if a.tag != b.tag
                || a.depth != b.depth
                || !a.attrs.iter().map(|it| it.name()).eq(b.attrs.iter().map(|it| it.name()))
            {
                return self.note_other_entries(entries, note);
            }
            offsets.push((a.offset, b.offset));
            for (of_a, of_b) in a.attrs.iter().zip(&b.attrs) {
                let place = || format!("{} of {}", of_a.name(), self.label(&a));
                let values = Both::new(of_a.raw_value(), of_b.raw_value());
                let kind = match (values.a, values.b) {
                    (AttributeValue::UnitRef(a), AttributeValue::UnitRef(b)) => {
                        references.push((a, b));
                        continue;
                    }
                    _ if is_string(values.a) && is_string(values.b) => {
                        // Two entries of one kind may have changed places.
                        if self.strings(values)?.same() {
                            continue;
                        } else if of_a.name() == gimli::DW_AT_name
                            && a.depth > 0
                            && std::mem::take(&mut may_be_reordered)
                            && same_items(self.list_entries()?.map(Vec::into_iter))
                        {
                            return self.note_other_entries(entries, note);
                        }
                        self.string(values, SectionId::DebugInfo, &place, note)?;
                        continue;
                    }
                    _ if values.same() || of_a.name() == gimli::DW_AT_GNU_dwo_id => continue,
                    _ if of_a.form() != of_b.form() => ChangeKind::Value,
                    (
                        AttributeValue::SecOffset(_)
                        | AttributeValue::DebugInfoRef(_)
                        | AttributeValue::DebugLocListsIndex(_)
                        | AttributeValue::DebugRngListsIndex(_),
                        _,
                    ) => continue,
                    (
                        AttributeValue::Addr(_)
                        | AttributeValue::DebugAddrIndex(_)
                        | AttributeValue::Exprloc(_)
                        | AttributeValue::Block(_),
                        _,
                    ) => ChangeKind::Address,
                    _ if matches!(
                        of_a.value(),
                        AttributeValue::DebugLineRef(_)
                            | AttributeValue::RangeListsRef(_)
                            | AttributeValue::LocationListsRef(_)
                    ) =>
                    {
                        continue;
                    }
                    _ => ChangeKind::Value,
                };
                note(kind, SectionId::DebugInfo, &place, &|| values.map(shown));
            }
        }
        if readers.a.is_empty() != readers.b.is_empty() {
            return self.note_other_entries(Both::new(&a, &b), note);
        }
        let is_elsewhere = |(a, b): &&(_, _)| {
            offsets.binary_search_by_key(a, |(a, _)| *a).map_or(a != b, |index| offsets[index].1 != *b)
        };
        if let Some((a, b)) = references.iter().find(is_elsewhere) {
            let values = || Both::new(a, b).map(|offset| format!("{:#x}", offset.0).into());
            note(ChangeKind::Value, SectionId::DebugInfo, &|| format!("a reference in {}", self.name), &values);
        }
        Ok(())
    }

    fn note_other_entries(&self, entries: Both<&Entry<'a>>, note: &mut Note) -> Result<()> {
        let listed = self.list_entries()?;
        // Literals of one length share a type, so a longer path may bring a type of its own.
        let is_of_array = |tag| matches!(tag, gimli::DW_TAG_array_type | gimli::DW_TAG_subrange_type);
        let others = listed.as_ref().map(|all| all.iter().filter(|(tag, _)| !is_of_array(*tag)));
        let kind = if entries.any(|entry| is_of_array(entry.tag)) && others.a.eq(others.b) {
            ChangeKind::Value
        } else if same_items(listed.map(Vec::into_iter)) {
            ChangeKind::Order
        } else {
            ChangeKind::Entries
        };
        let describe = |is_of_a, entry: &Entry<'a>| {
            format!("{} {}", entry.tag, self.name_of(is_of_a, entry).unwrap_or_default()).trim_end().into()
        };
        let values = || Both::new(describe(true, entries.a), describe(false, entries.b));
        note(kind, SectionId::DebugInfo, &|| format!("entries of {}", self.name), &values);
        Ok(())
    }

    fn list_entries(&self) -> Result<Both<Vec<TagAndName<'a>>>> {
        let listed = self.dwarfs.with(self.units.as_ref(), |dwarf, unit| {
            let (mut cursor, mut all) = (unit.entries(), Vec::new());
            while let Some(entry) = cursor.next_dfs()? {
                let name = entry
                    .attr_value_raw(gimli::DW_AT_name)
                    .filter(|_| entry.depth > 0)
                    .and_then(|name| dwarf.attr_string(unit, name).ok());
                all.push((entry.tag, name.map(|name| name.slice())));
            }
            Ok::<_, gimli::Error>(all)
        });
        Ok(Both::new(listed.a?, listed.b?))
    }

    fn strings(&self, values: Both<AttributeValue<Slice<'a>>>) -> Result<Both<Slice<'a>>> {
        Ok(Both::new(
            self.dwarfs.a.attr_string(&self.units.a, values.a)?,
            self.dwarfs.b.attr_string(&self.units.b, values.b)?,
        ))
    }

    fn string(
        &self,
        values: Both<AttributeValue<Slice<'a>>>,
        section: SectionId,
        place: &dyn Fn() -> String,
        note: &mut Note,
    ) -> Result<()> {
        let Both { a, b } = self.strings(values)?;
        if a != b {
            let is_inline = values.any(|value| matches!(value, AttributeValue::String(_)));
            let kind = if is_inline { ChangeKind::InlineString } else { ChangeKind::TableString };
            note(kind, section, place, &|| Both::new(a.to_vec(), b.to_vec()));
        }
        Ok(())
    }

    fn lines(&self, note: &mut Note) -> Result<()> {
        let Some(programs) = self.units.as_ref().map(|unit| unit.line_program.as_ref()).complete() else {
            return Ok(());
        };
        let (headers, section) = (programs.map(|program| program.header()), SectionId::DebugLine);
        let place = |what: &str| format!("{what} in the line table of {}", self.name);
        let counts = headers.map(|header| (header.include_directories().len(), header.file_names().len()));
        if !counts.same() {
            note(ChangeKind::Value, section, &|| place("the files"), &|| {
                counts.map(|(folders, files)| format!("{files} files in {folders} folders").into())
            });
            return Ok(());
        }
        for (a, b) in headers.a.include_directories().iter().zip(headers.b.include_directories()) {
            self.string(Both::new(*a, *b), section, &|| place("a folder"), note)?;
        }
        for (a, b) in headers.a.file_names().iter().zip(headers.b.file_names()) {
            self.string(Both::new(a.path_name(), b.path_name()), section, &|| place("a file"), note)?;
            if (a.md5(), a.timestamp(), a.size()) != (b.md5(), b.timestamp(), b.size()) {
                let values = || {
                    Both::new(a, b)
                        .map(|file| format!("MD5 {}, time {}", hex::encode(file.md5()), file.timestamp()).into())
                };
                note(ChangeKind::Value, section, &|| place("a source file's checksum"), &values);
            }
        }
        if headers.map(|header| header.raw_program_buf()).same() {
            return Ok(());
        }
        let mut rows = programs.map(|program| program.clone().rows());
        loop {
            let pair = Both::new(rows.a.next_row()?, rows.b.next_row()?)
                .map(|row| row.map(|(_, row)| (row.file_index(), row.line(), row.column())));
            if !pair.same() {
                let values = || {
                    pair.map(|row| {
                        row.and_then(|(_, line, _)| line).map(|line| format!("line {line}").into()).unwrap_or_default()
                    })
                };
                note(ChangeKind::Value, section, &|| place("a row"), &values);
            }
            if !pair.same() || pair.a.is_none() {
                return Ok(());
            }
        }
    }

    /// Such as "scale.cc" or "limit in scale.cc", for an entry of A.
    fn label(&self, entry: &Entry<'a>) -> String {
        match self.name_of(true, entry) {
            _ if entry.depth == 0 => self.name.clone(),
            Some(name) => format!("{name} in {}", self.name),
            None => format!("a {} in {}", entry.tag, self.name),
        }
    }

    fn name_of(&self, is_of_a: bool, entry: &Entry<'a>) -> Option<String> {
        let (dwarf, unit) = if is_of_a { (self.dwarfs.a, &self.units.a) } else { (self.dwarfs.b, &self.units.b) };
        Some(escape(dwarf.attr_string(unit, entry.attr_value_raw(gimli::DW_AT_name)?).ok()?.slice()))
    }
}

/// Takes a change's kind, section, place and values. The last two are worked out only if it is kept.
type Note<'n> = dyn FnMut(ChangeKind, SectionId, &dyn Fn() -> String, &dyn Fn() -> Both<Vec<u8>>) + 'n;

fn is_string(value: AttributeValue<Slice>) -> bool {
    use AttributeValue::{DebugLineStrRef, DebugStrOffsetsIndex, DebugStrRef, String};
    matches!(value, String(_) | DebugStrRef(_) | DebugStrOffsetsIndex(_) | DebugLineStrRef(_))
}

fn shown(value: AttributeValue<Slice>) -> Vec<u8> {
    let text = match value {
        AttributeValue::Addr(address) => format!("{address:#x}"),
        AttributeValue::Block(bytes) | AttributeValue::Exprloc(gimli::Expression(bytes)) => {
            hex::encode(&bytes[..bytes.len().min(32)])
        }
        _ => value
            .udata_value()
            .map(|number| number.to_string())
            .or(value.sdata_value().map(|number| number.to_string()))
            .unwrap_or_else(|| "another value".into()),
    };
    text.into()
}
