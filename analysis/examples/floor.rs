//! The least that any comparison of whole files must do: decompress each and take its SHA-256.
//! It streams, shares no code with the analysis, and knows only the archives that `scripts/make-diff-pairs` writes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::{DeflateDecoder, GzDecoder};
use sha2::{Digest, Sha256};

const BUFFER: usize = 1 << 16;

fn main() -> io::Result<()> {
    for path in std::env::args_os().skip(1) {
        let mut file = BufReader::with_capacity(BUFFER, File::open(path)?);
        let (mut hasher, mut buffer) = (Sha256::new(), vec![0; BUFFER]);
        let mut hash = |input: &mut dyn Read| loop {
            match input.read(&mut buffer)? {
                0 => return Ok(()),
                length => hasher.update(&buffer[..length]),
            }
        };
        match file.fill_buf()? {
            [0x1f, 0x8b, ..] => hash(&mut GzDecoder::new(file))?,
            [b'P', b'K', ..] => zip_members(file, hash)?,
            _ => hash(&mut file)?,
        }
        println!("{}", hex::encode(hasher.finalize()));
    }
    Ok(())
}

fn zip_members(mut file: impl BufRead, mut hash: impl FnMut(&mut dyn Read) -> io::Result<()>) -> io::Result<()> {
    let mut header = [0; 30];
    while file.read_exact(&mut header).is_ok() && header.starts_with(b"PK\x03\x04") {
        let number = |at: usize, width: usize| {
            header[at..at + width].iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
        };
        io::copy(&mut file.by_ref().take(number(26, 2) + number(28, 2)), &mut io::sink())?;
        let mut data = file.by_ref().take(number(18, 4));
        if number(8, 2) == 0 { hash(&mut data)? } else { hash(&mut DeflateDecoder::new(data))? }
    }
    Ok(())
}
