//! Makes two small tar files of two that are too large to hold.
//!
//! A first pass hashes every member. A member whose content the other side has too is replaced by its hash. Only if some
//! differ does a second pass fetch those.

use std::io::{self, BufReader, Read};

use foldhash::HashSet;
use samebits_model::digest::Digest;
use sha2::{Digest as _, Sha256};

use super::Unopened;
use super::reader::digits;
use super::tar::{BLOCK, CHECKSUM, checksum, recognises};
use crate::both::Both;

const SIZE: std::ops::Range<usize> = 124..136;
const KIND: usize = 156;
const LONGEST_EXTENSION: u64 = 1 << 20;
const BUFFER: usize = 1 << 17;

#[derive(Default)]
struct Condensed {
    tar: Vec<u8>,
    hashes: HashSet<Digest>,
    /// Of each member that is longer than a block, in order.
    members: Vec<Digest>,
}

pub fn is_tar(mut stream: impl Read) -> bool {
    let mut first = [0; BLOCK];
    stream.read_exact(&mut first).is_ok() && recognises(&first)
}

/// Each of `open` starts its stream anew. No result is longer than `most`: past that, a differing member shows as its hash too.
pub fn condense<'a>(
    open: Both<impl Fn() -> io::Result<Box<dyn Read + 'a>> + Sync + Send>,
    most: usize,
    is_out_of_time: &(dyn Fn() -> bool + Sync),
) -> Result<Both<Vec<u8>>, Unopened> {
    let first = open.as_ref().map_in_parallel(|open| pass(open(), most, &|_| false, is_out_of_time));
    let mut first = Both::new(first.a?, first.b?);
    if first.a.hashes == first.b.hashes {
        return Ok(first.map(|found| found.tar));
    }
    (first.a.tar, first.b.tar) = Default::default();
    let sides = Both::new((&open.a, &first.a, &first.b), (&open.b, &first.b, &first.a));
    let second = sides.map_in_parallel(|(open, own, other)| {
        let differs = |member: usize| own.members.get(member).is_some_and(|hash| !other.hashes.contains(hash));
        pass(open(), most, &differs, is_out_of_time)
    });
    Ok(Both::new(second.a?.tar, second.b?.tar))
}

fn pass(
    stream: io::Result<impl Read>,
    most: usize,
    is_kept: &dyn Fn(usize) -> bool,
    is_out_of_time: &dyn Fn() -> bool,
) -> Result<Condensed, Unopened> {
    let mut stream = BufReader::with_capacity(BUFFER, stream.map_err(Unopened::Damaged)?);
    let (mut condensed, mut pax_size) = (Condensed::default(), None);
    loop {
        let mut header = read(&mut stream, BLOCK as u64)?;
        if header.len() < BLOCK || !recognises(&header) {
            let rest = [
                header,
                read(&mut stream, LONGEST_EXTENSION)?,
                hash(&mut stream, u64::MAX, is_out_of_time)?.1.map_or(Vec::new(), |rest| rest.0.into()),
            ];
            condensed.tar.extend(rest.concat());
            return Ok(condensed);
        }
        let is_extension = matches!(header[KIND], b'L' | b'K' | b'x' | b'X' | b'g');
        let own_size = if header[SIZE.start] & 0x80 == 0 {
            digits(&header[SIZE], 8).unwrap_or(0)
        } else {
            super::Endian::Big.read(&header[SIZE.start + 1..SIZE.end])
        };
        let size = if matches!(header[KIND], b'1'..=b'6') {
            0
        } else {
            pax_size.take_if(|_| !is_extension).unwrap_or(own_size)
        };
        let room = most.saturating_sub(condensed.tar.len()) as u64;
        if room == 0 || (is_extension && size > LONGEST_EXTENSION) {
            return Err(Unopened::TooLarge);
        }
        let is_small = is_extension || size <= BLOCK as u64;
        let is_whole = is_small || (is_kept(condensed.members.len()) && size < room / 2);
        let mut data = if is_whole { read(&mut stream, size)? } else { Vec::new() };
        if !is_small {
            let (length, digest) =
                if is_whole { (size, Some(Digest::of(&data))) } else { hash(&mut stream, size, is_out_of_time)? };
            let digest = digest.unwrap_or(Digest::of(b""));
            condensed.members.push(digest);
            condensed.hashes.insert(digest);
            if !is_whole {
                data = format!("{length} bytes that are not opened, with the SHA-256 {digest}\n").into();
            }
        }
        let mut padding = read(&mut stream, size.wrapping_neg() % BLOCK as u64)?;
        if header[KIND] == b'x' {
            pax_size = take_size_record(&mut data);
        }
        if data.len() as u64 != own_size && size > 0 {
            header[SIZE].copy_from_slice(format!("{:011o}\0", data.len()).as_bytes());
            let sum = format!("{:06o}\0 ", checksum(&header));
            header[CHECKSUM].copy_from_slice(sum.as_bytes());
            padding.resize(data.len().wrapping_neg() % BLOCK, 0);
        }
        [header, data, padding].iter().for_each(|bytes| condensed.tar.extend_from_slice(bytes));
    }
}

fn read(stream: &mut impl Read, length: u64) -> Result<Vec<u8>, Unopened> {
    let mut bytes = Vec::with_capacity(length.min(BUFFER as u64) as usize);
    stream.take(length).read_to_end(&mut bytes).map_err(Unopened::Damaged)?;
    Ok(bytes)
}

/// How many of the next `length` bytes there are, and their hash if there are any.
fn hash(
    stream: &mut impl io::BufRead,
    length: u64,
    is_out_of_time: &dyn Fn() -> bool,
) -> Result<(u64, Option<Digest>), Unopened> {
    let (mut stream, mut hasher, mut count) = (stream.take(length), Sha256::new(), 0);
    while let chunk @ [_, ..] = io::BufRead::fill_buf(&mut stream).map_err(Unopened::Damaged)? {
        if is_out_of_time() {
            return Err(Unopened::OutOfTime);
        }
        hasher.update(chunk);
        let done = chunk.len();
        io::BufRead::consume(&mut stream, done);
        count += done as u64;
    }
    Ok((count, (count > 0).then(|| hasher.into())))
}

/// The size of a member of 8 GiB or more is in a pax record, which must go if the member is to shrink.
fn take_size_record(records: &mut Vec<u8>) -> Option<u64> {
    let mut at = 0;
    loop {
        let length = digits(&records[at..], 10).filter(|length| *length > 0)? as usize;
        let record = records.get(at..at.checked_add(length)?)?;
        if let Some(value) = record.splitn(2, |byte| *byte == b' ').nth(1)?.strip_prefix(b"size=") {
            let size = digits(value.trim_ascii_end(), 10);
            records.drain(at..at + length);
            return size;
        }
        at += length;
    }
}
