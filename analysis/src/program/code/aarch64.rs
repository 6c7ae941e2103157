//! AArch64. An address is split between an `adrp` and a later instruction, and each is judged by the whole address.

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::InstDecoder;

use super::{Code, Decoded};

/// How many instructions may lie between the two halves of an address.
const REACH: usize = 256;

pub(super) fn decode(code: &Code, offset: usize) -> Decoded {
    let Some(word) = word_at(code, offset) else {
        return Decoded { length: 1, masked: [code.bytes[offset]; 16], ..Decoded::default() };
    };
    let as_bytes = |word: u32| u128::from(word).to_le_bytes();
    let (field, address) = reference(code, offset, word).map_or((0, None), |(field, address)| (field, Some(address)));
    let is_movz = word & 0x7fe0_0000 == 0x5280_0000;
    let constant = is_movz.then(|| (u64::from(word >> 5 & 0xffff), as_bytes(word & !0x001f_ffe0)));
    Decoded { length: 4, masked: as_bytes(word & !field), addresses: [address, None], constant }
}

pub(super) fn text(code: &Code, offset: usize) -> String {
    let decoded = InstDecoder::default().decode(&mut U8Reader::new(&code.bytes[offset..]));
    decoded.map_or_else(|_| "(bad)".to_owned(), |instruction| instruction.to_string())
}

/// The bits of an instruction that hold an address, and that address.
fn reference(code: &Code, offset: usize, word: u32) -> Option<(u32, u64)> {
    let here = code.address.wrapping_add(offset as u64);
    let relative = |shift: u32, bits: u32| {
        Some((((1 << bits) - 1) << shift, here.wrapping_add_signed(signed(word >> shift, bits) * 4)))
    };
    match word {
        _ if word & 0x7c00_0000 == 0x1400_0000 => relative(0, 26), // b, bl
        _ if word & 0xff00_0000 == 0x5400_0000 => relative(5, 19), // b.cond
        _ if word & 0x7e00_0000 == 0x3400_0000 => relative(5, 19), // cbz, cbnz
        _ if word & 0x7e00_0000 == 0x3600_0000 => relative(5, 14), // tbz, tbnz
        _ if word & 0x3b00_0000 == 0x1800_0000 => relative(5, 19), // ldr of a literal
        _ if word & 0x9f00_0000 == 0x1000_0000 => Some((0x60ff_ffe0, here.wrapping_add_signed(split_immediate(word)))), // adr
        _ if is_adrp(word) => {
            let later = (1..REACH).map_while(|step| word_at(code, offset + 4 * step));
            let low = later.filter(|later| later >> 5 & 31 == word & 31).find_map(low_bits);
            Some((0x60ff_ffe0, page(here, word).wrapping_add(low.unwrap_or(0))))
        }
        _ => {
            let low = low_bits(word)?;
            let mut earlier = (1..REACH).map_while(|step| Some((step, word_at(code, offset.checked_sub(4 * step)?)?)));
            let (step, adrp) = earlier.find(|&(_, earlier)| is_adrp(earlier) && earlier & 31 == word >> 5 & 31)?;
            Some((0x003f_fc00, page(here.wrapping_sub(4 * step as u64), adrp).wrapping_add(low)))
        }
    }
}

/// What an `add`, a load or a store adds to its base register.
fn low_bits(word: u32) -> Option<u64> {
    let immediate = u64::from(word >> 10 & 0xfff);
    let is_vector_of_16 = word & 0xc480_0000 == 0x0480_0000;
    match word {
        _ if word & 0xffc0_0000 == 0x9100_0000 => Some(immediate),
        _ if word & 0x3b00_0000 == 0x3900_0000 => Some(immediate << if is_vector_of_16 { 4 } else { word >> 30 }),
        _ => None,
    }
}

fn is_adrp(word: u32) -> bool {
    word & 0x9f00_0000 == 0x9000_0000
}

fn page(address: u64, adrp: u32) -> u64 {
    (address & !0xfff).wrapping_add_signed(split_immediate(adrp) << 12)
}

fn split_immediate(word: u32) -> i64 {
    signed(word >> 5, 19) << 2 | i64::from(word >> 29 & 3)
}

fn signed(value: u32, bits: u32) -> i64 {
    i64::from((value << (32 - bits)) as i32 >> (32 - bits))
}

fn word_at(code: &Code, offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*code.bytes.get(offset..)?.first_chunk()?))
}
