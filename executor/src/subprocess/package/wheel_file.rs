//! What a wheel's metadata and its members' headers say of how it was made.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::Result;
use chrono::NaiveDate;
use samebits_model::package::WheelFacts;
use zip::ZipArchive;

use super::{printable, read_text};

/// Each takes a line of the recipe.
const MOST_OTHER_TIMES: usize = 20;
const FILE_TYPE: u32 = 0o170_000;
const GROUP_WRITE: u32 = 0o020;
const OTHERS_WRITE: u32 = 0o002;

pub fn facts(file: &Path) -> Result<WheelFacts> {
    let mut wheel = ZipArchive::new(BufReader::new(File::open(file)?))?;
    let mut facts = WheelFacts::default();
    let (mut times, mut source_times, mut modes) = (Vec::new(), BTreeMap::new(), Vec::new());
    let (mut has_licence, mut lists_licence) = (false, false);
    for index in 0..wheel.len() {
        let member = wheel.by_index(index)?;
        let (name, time) = (member.name().to_owned(), member.last_modified().and_then(seconds));
        times.extend(time);
        modes.extend(member.unix_mode());
        match name.split_once('/').filter(|(folder, _)| folder.ends_with(".dist-info")).map(|(_, file)| file) {
            None => source_times.extend(time.map(|time| (printable(&name), time))),
            Some("RECORD") => facts.has_untyped_record = member.unix_mode().is_some_and(|mode| mode & FILE_TYPE == 0),
            Some("WHEEL") => {
                let text = read_text(member)?;
                facts.generator = text.lines().find_map(|line| line.strip_prefix("Generator:")).map(printable);
            }
            Some("METADATA") => {
                let text = read_text(member)?;
                let headers = || text.lines().take_while(|line| !line.is_empty());
                facts.has_unknown_fields = headers().any(|line| line.ends_with(": UNKNOWN"));
                lists_licence = headers().any(|line| line.starts_with("License-File:"));
            }
            Some(file) => has_licence |= file.starts_with("LICEN") || file.starts_with("COPYING"),
        }
    }

    facts.has_unlisted_licence = has_licence && !lists_licence;
    let most_have = |bit: u32| 2 * modes.iter().filter(|mode| *mode & bit != 0).count() > modes.len();
    facts.is_from_windows = most_have(OTHERS_WRITE);
    facts.is_group_writable = most_have(GROUP_WRITE);
    facts.single_time = times.first().copied().filter(|first| times.iter().all(|time| time == first));
    let mut counts = BTreeMap::new();
    source_times.values().for_each(|time| *counts.entry(*time).or_insert(0) += 1);
    facts.source_time = counts.into_iter().max_by_key(|(_, count)| *count).map(|(time, _)| time);
    source_times.retain(|_, time| Some(*time) != facts.source_time);
    if source_times.len() <= MOST_OTHER_TIMES {
        facts.other_times = source_times;
    }
    Ok(facts)
}

/// A zip's times have no zone, so they are read as UTC and rebuilt in UTC.
fn seconds(time: zip::DateTime) -> Option<i64> {
    let day = NaiveDate::from_ymd_opt(time.year().into(), time.month().into(), time.day().into())?;
    Some(day.and_hms_opt(time.hour().into(), time.minute().into(), time.second().into())?.and_utc().timestamp())
}
