//! Explains differing bytes that are not text: a time, a pointer or random bytes, in place.

use samebits_model::difference::Cause;
use samebits_model::factor::Clue;

use super::{Explained, address, timestamp};
use crate::both::{Both, Ranges};
use crate::format::Endian;

/// Also gives the two values as people write them, where they could be decoded.
pub fn explain(bytes: Both<&[u8]>, at: &Ranges, clues: &[Clue]) -> (Explained, Option<Both<String>>) {
    for (word, values) in enclosing_words(bytes, at) {
        if word.a.len() == 8 && values.all(address::is_pointer) {
            let texts = values.map(|value| format!("{value:#x}"));
            return (Explained { cause: Cause::Address, at: word, shows: Vec::new() }, Some(texts));
        }
        if let Some(times) = values.map(|value| timestamp::seconds(value.try_into().ok()?)).complete()
            && !times.same()
            && timestamp::are_planned(times, clues)
        {
            let shows = timestamp::shown(times, clues);
            return (Explained { cause: Cause::Timestamp, at: word, shows }, Some(times.map(timestamp::format)));
        }
    }
    let word = at.starts().map(|start| start..start + 2);
    let years = bytes.with(word.clone(), |bytes, word| Some(Endian::Little.read(bytes.get(word)?) as i64)).complete();
    let shows = years.map(|years| timestamp::shown_as_years(years, clues)).unwrap_or_default();
    if at.lengths().same() && at.a.len() <= 2 && !shows.is_empty() {
        return (
            Explained { cause: Cause::Timestamp, at: word, shows },
            years.map(|years| years.map(|year| year.to_string())),
        );
    }
    let is_random = at.lengths().same() && bytes.slice(at).all(looks_random);
    let cause = if is_random { Cause::RandomBytes } else { Cause::Content };
    (Explained { cause, at: at.clone(), shows: Vec::new() }, None)
}

/// The aligned words of eight and four bytes that hold the whole change, read in both byte orders.
fn enclosing_words<'a>(bytes: Both<&'a [u8]>, at: &'a Ranges) -> impl Iterator<Item = (Ranges, Both<u64>)> + 'a {
    let readings = [(8, Endian::Little), (8, Endian::Big), (4, Endian::Little), (4, Endian::Big)];
    readings.into_iter().filter_map(move |(width, endian)| {
        let into_word = at.a.start % width;
        let word =
            at.starts().map(|start| start.checked_sub(into_word).map(|start| start..start + width)).complete()?;
        let values =
            bytes.with(word.clone(), |bytes, word| bytes.get(word).map(|word| endian.read(word))).complete()?;
        (at.lengths().same() && at.a.end <= word.a.end).then_some((word, values))
    })
}

/// A key or a seed: short, with hardly a byte repeated. A long run of noise is as likely compressed or encrypted.
fn looks_random(bytes: &[u8]) -> bool {
    let mut seen = [false; 256];
    bytes.iter().take(64).for_each(|&byte| seen[usize::from(byte)] = true);
    let distinct = seen.iter().filter(|&&seen| seen).count();
    (7..=512).contains(&bytes.len()) && distinct * 4 >= bytes.len().min(64) * 3 && !bytes.is_ascii()
}
