//! Text that a locale wrote. It needs no table of languages: an English day or month beside a date became another word.

use samebits_model::difference::Cause;
use samebits_model::factor::Factor;

use super::{Change, timestamp};

const CALENDAR_NAMES: &str = "January February March April May June July August September October November December \
    Monday Tuesday Wednesday Thursday Friday Saturday Sunday";

pub(super) fn classify_word(change: &Change) -> Option<Cause> {
    let words = change.words();
    let is_separator = |word: &[u8]| matches!(word, b"." | b"," | b"'" | b"\xc2\xa0" | b"\xe2\x80\xaf");
    let between_digits = change.surroundings(1).all(|around| matches!(around, [b'0'..=b'9', _, .., b'0'..=b'9']));
    let number_reformatted = words.all(is_separator) && between_digits;

    let is_name = |word: &[u8]| !word.is_empty() && !has_digits(word);
    let english = words.map(|word| is_english_calendar_name(word.strip_suffix(b",").unwrap_or(word)));
    let just_before_date = change.lines.with(change.at.ends(), |line, end| {
        timestamp::DATE.pattern.find(&line[end..line.len().min(end + 64)]).is_some_and(|date| date.start() <= 2)
    });
    let translated = match english.same() {
        false => change.surroundings(16).all(has_digits) || change.varied(Factor::Locale),
        true => change.varied(Factor::Locale) && just_before_date.all(|is| is),
    };
    (number_reformatted || words.all(is_name) && translated).then_some(Cause::LocaleText)
}

pub(super) fn is_english_calendar_name(word: &[u8]) -> bool {
    CALENDAR_NAMES.split(' ').any(|name| word == name.as_bytes() || word == &name.as_bytes()[..3])
}

pub(super) fn follows_month(change: &Change) -> bool {
    change.before(12).all(|before| {
        before.trim_ascii_end().rsplit(|byte| !byte.is_ascii_alphabetic()).take(1).any(is_english_calendar_name)
    })
}

pub(super) fn has_digits(text: &[u8]) -> bool {
    text.iter().any(u8::is_ascii_digit)
}
