//! What an object file adds to its layout. Tables are read only when something differs.

use std::ops::Range;

use super::Endian;

#[derive(Clone, Copy)]
pub struct Program {
    pub architecture: Architecture,
    pub endian: Endian,
    /// The bytes in a pointer.
    pub width: usize,
    /// Whether it is yet to be linked.
    pub is_object: bool,
    /// Whether code may hold absolute addresses, which look like any other number.
    pub fixed_addresses: bool,
    /// What relative virtual addresses count from.
    pub image_base: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Architecture {
    X86,
    X86_64,
    Aarch64,
    Other,
}

#[derive(Clone)]
pub struct Symbol {
    /// Its entry within its table.
    pub entry: Range<usize>,
    /// Its number, as relocations give it.
    pub number: usize,
    /// Within the file.
    pub name: Range<usize>,
    /// The part that it lies in.
    pub part: Option<usize>,
    /// Its offset within that part; without one, its raw value.
    pub value: u64,
    /// Absent where the format does not say.
    pub size: Option<u64>,
    /// Whether it names a function or a variable, and not a section, a file or a bare position.
    pub is_object: bool,
    /// Its type, binding and visibility.
    pub attributes: u64,
}

pub struct Relocation {
    /// Its entry within its table.
    pub entry: Range<usize>,
    /// The part that it patches. Without one, `offset` is an address.
    pub part: Option<usize>,
    pub offset: u64,
    pub kind: u32,
    /// The symbol's table and number.
    pub symbol: Option<(usize, usize)>,
    pub addend: i64,
    /// What to add to the addend to get the byte that is meant: x86 counts from the end of the instruction.
    pub bias: i64,
    /// The bytes that it writes, if they are simply its target's address.
    pub absolute_width: Option<usize>,
}
