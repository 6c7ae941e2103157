//! Dates and times, written out or as seconds. A lone year or a long number counts only with more evidence.

use std::sync::LazyLock;

use chrono::{DateTime, Datelike};
use samebits_model::difference::Cause;
use samebits_model::factor::{Clue, Factor};

use super::{Change, Pattern, clue_numbers, locale, mentions, number, pattern};
use crate::both::Both;

const DAY: i64 = 86_400;
/// From 2010 to 2038.
const PLAUSIBLE_SECONDS: std::ops::Range<i64> = 1_262_304_000..1 << 31;

pub(super) static DATE: Pattern = Pattern { pattern: LazyLock::new(|| pattern(&date_pattern())), classify };

fn date_pattern() -> String {
    let (year, day, month) = (r"(?:19|20)\d\d", r"[0-3]?\d", r"[A-Za-z\x80-\xff]{3,20}\.?");
    let zone = r"(?:\x20?(?:[A-Z]{1,4}T\b|UTC\b|Z\b))?(?:\x20?[+-]\d\d(?::?\d\d)?\b)?";
    let time = format!(r"[0-2]?\d:[0-5]\d(?::[0-6]\d(?:[.,]\d+)?)?(?:\x20[AP]M)?{zone}");
    let dates = [
        format!(r"{year}[-/.][01]\d[-/.][0-3]\d(?:[T_-]\d\d[-.]?\d\d[-.]?\d\d)?"),
        format!(r"{year}[01]\d[0-3]\d(?:[T_.-]?[0-2]\d[0-5]\d(?:[0-6]\d)?Z?)?\b"),
        format!(r"\b{day}[/.-]{day}[/.-]{year}\b|\b[0-3]\d/[0-3]\d/\d\d\b"),
        format!(r"\b{day}\.?[\x20-](?:de\x20)?{month}[\x20-](?:de\x20)?(?:{time}\x20)?{year}\b"),
        format!(r"{month}\x20+{day},?\x20(?:{time}\x20)?{year}\b"),
    ];
    format!(r"(?:{})(?:(?:T|,?\x20+|_){time})?|\b{time}", dates.join("|"))
}

fn classify(change: &Change) -> Vec<Cause> {
    let dates = change.words();
    let names = dates.map(|date| date.split(|byte| byte.is_ascii() && !byte.is_ascii_alphabetic()));
    let months = names.map(|mut names| names.find(|name| name.len() > 2 && !name.iter().all(u8::is_ascii_uppercase)));
    let english = months.map(|month| month.is_some_and(locale::is_english_calendar_name));
    let has_clock = dates.all(|date| date.contains(&b':'));
    if months.any(|month| month.is_some()) && !english.any(|is| is) && !has_clock && !change.varied(Factor::Locale) {
        return Vec::new();
    }
    let numbers = dates.map(|date| {
        let mut numbers: Vec<i64> = numbers_in(date).collect();
        numbers.sort_unstable();
        numbers
    });
    let both_foreign = months.all(|month| month.is_some()) && !english.any(|is| is);
    let translated = !english.same() || both_foreign && !months.same() && numbers.same();
    let reformatted = numbers.same() && dates.map(separators).a != dates.map(separators).b;
    match (translated || reformatted, numbers.same()) {
        (true, true) => vec![Cause::LocaleText],
        (true, false) => vec![Cause::Timestamp, Cause::LocaleText],
        (false, _) => vec![Cause::Timestamp],
    }
}

fn separators(date: &[u8]) -> Vec<u8> {
    date.iter().copied().filter(|byte| b"/.".contains(byte)).collect()
}

fn numbers_in(text: &[u8]) -> impl Iterator<Item = i64> {
    text.split(|byte| !byte.is_ascii_digit()).filter_map(number)
}

pub(super) fn classify_word(change: &Change) -> Option<Cause> {
    if change.words().all(locale::is_english_calendar_name) && change.surroundings(24).all(locale::has_digits) {
        return Some(Cause::Timestamp);
    }
    let numbers = change.numbers()?;
    let are_years = numbers.all(|year| (1990..2100).contains(&year))
        && (mentions(change.before(40).a, &["copyright", "(c)", "©", "year"])
            || locale::follows_month(change)
            || !shown_as_years(numbers, change.clues).is_empty());
    let are_seconds = numbers.map(seconds).complete().is_some_and(|times| {
        let is_called_time = || {
            mentions(
                change.before(40).a,
                &["time", "date", "stamp", "epoch", "built", "created", "generated", "modified"],
            )
        };
        are_planned(times, change.clues) || (are_build_times(times, change.clues) && is_called_time())
    });
    (are_years || are_seconds || !shown_as_days(numbers, change.clues).is_empty()).then_some(Cause::Timestamp)
}

/// One in five random words is a plausible time, so a number that nothing calls a time must be near those of a plan.
pub fn are_planned(times: Both<i64>, clues: &[Clue]) -> bool {
    planned(clues).any(|(_, planned)| are_near(times, planned))
}

/// Whether two numbers that are called times can be those of two builds.
pub fn are_build_times(times: Both<i64>, clues: &[Clue]) -> bool {
    match planned(clues).next() {
        Some(_) => are_planned(times, clues),
        None => times.all(|time| PLAUSIBLE_SECONDS.contains(&time)) && (times.a - times.b).abs() < 5 * 365 * DAY,
    }
}

/// The varied factors whose planned times these are.
pub fn shown(times: Both<i64>, clues: &[Clue]) -> Vec<Factor> {
    let varied = planned(clues).filter(|&(_, planned)| !planned.same() && are_near(times, planned));
    let nearest = varied.min_by_key(|(_, planned)| (times.a - planned.a).abs() + (times.b - planned.b).abs());
    nearest.map(|(factor, _)| factor).into_iter().collect()
}

/// The varied factors whose planned years these are.
pub fn shown_as_years(numbers: Both<i64>, clues: &[Clue]) -> Vec<Factor> {
    let are_its_years = |(_, times): &(Factor, Both<i64>)| !numbers.same() && times.map(year_of) == numbers.map(Some);
    planned(clues).filter(are_its_years).map(|(factor, _)| factor).collect()
}

/// `/etc/shadow` counts days since 1970.
fn shown_as_days(numbers: Both<i64>, clues: &[Clue]) -> Vec<Factor> {
    let are_its_days = |(_, times): &(Factor, Both<i64>)| !numbers.same() && times.map(|time| time / DAY) == numbers;
    planned(clues).filter(are_its_days).map(|(factor, _)| factor).collect()
}

pub(super) fn shown_in_text(change: &Change) -> Vec<Factor> {
    if let Some(factors) =
        change.numbers().map(|days| shown_as_days(days, change.clues)).filter(|shown| !shown.is_empty())
    {
        return factors;
    }
    if let Some(times) = change.numbers().and_then(|numbers| numbers.map(seconds).complete()) {
        return shown(times, change.clues);
    }
    // Formats are many, but nearly all hold the year and the day of the month. A zone may move the day by one.
    let holds = |text: &[u8], time: i64| {
        [time - DAY, time, time + DAY].into_iter().filter_map(|time| DateTime::from_timestamp(time, 0)).any(|date| {
            [i64::from(date.year()), date.day().into()].iter().all(|part| numbers_in(text).any(|found| found == *part))
        })
    };
    let seen = |times: Both<i64>| (times.a - times.b).abs() > DAY && change.words().with(times, holds).all(|held| held);
    planned(change.clues).filter(|&(_, times)| seen(times)).map(|(factor, _)| factor).collect()
}

pub fn format(seconds: i64) -> String {
    DateTime::from_timestamp(seconds, 0).map_or_else(|| seconds.to_string(), |time| time.to_string())
}

fn planned(clues: &[Clue]) -> impl Iterator<Item = (Factor, Both<i64>)> {
    let times = clues.iter().filter(|clue| matches!(clue.factor, Factor::Time | Factor::FileMtime));
    times.filter_map(|clue| Some((clue.factor, clue_numbers(clue)?)))
}

fn are_near(times: Both<i64>, planned: Both<i64>) -> bool {
    times.with(planned, i64::abs_diff).all(|distance| distance <= DAY.unsigned_abs())
}

/// Reads seconds, milliseconds, microseconds or nanoseconds.
pub(super) fn seconds(count: i64) -> Option<i64> {
    let units = [1, 1_000, 1_000_000, 1_000_000_000].into_iter();
    units.map(|unit| count / unit).find(|seconds| (1_000_000_000..4_000_000_000).contains(seconds))
}

fn year_of(time: i64) -> Option<i64> {
    DateTime::from_timestamp(time, 0).map(|date| date.year().into())
}
