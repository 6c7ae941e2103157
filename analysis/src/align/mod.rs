//! Lines up two sequences. Swapping the sides mirrors every answer here.

pub mod bytes;
pub mod names;
pub mod order;
pub mod records;
pub mod tokens;

use crate::both::{Both, Ranges};

const BLOCK: usize = 256;

pub fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let blocks = a.chunks_exact(BLOCK).zip(b.chunks_exact(BLOCK)).take_while(|(a, b)| a == b).count() * BLOCK;
    blocks + a[blocks..].iter().zip(&b[blocks..]).take_while(|(a, b)| a == b).count()
}

pub fn common_suffix(a: &[u8], b: &[u8]) -> usize {
    let blocks = a.rchunks_exact(BLOCK).zip(b.rchunks_exact(BLOCK)).take_while(|(a, b)| a == b).count() * BLOCK;
    blocks + a.iter().rev().skip(blocks).zip(b.iter().rev().skip(blocks)).take_while(|(a, b)| a == b).count()
}

/// What is left once the common prefix and suffix are taken off.
pub fn differing_core(bytes: Both<&[u8]>) -> Ranges {
    let prefix = common_prefix(bytes.a, bytes.b);
    let suffix = common_suffix(&bytes.a[prefix..], &bytes.b[prefix..]);
    bytes.map(|bytes| prefix..bytes.len() - suffix)
}
