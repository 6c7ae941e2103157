//! Dates and time zones.

use chrono::{DateTime, Utc};
use samebits_model::factor::Factor::{FileMtime, Time, Timezone};

use super::{COMPILERS, DRIVERS, Proposals};
use crate::case::Case;

const SOURCE_DATE_EPOCH: &str = "SOURCE_DATE_EPOCH";

pub fn date(case: &Case) -> Proposals {
    case.is_one_of(&[Time, Timezone])?;
    case.each_call(&["date"], |date, command| {
        let has_date =
            date.argv.iter().any(|word| ["-d", "--date", "-r", "-ud"].iter().any(|flag| word.starts_with(flag)));
        command.give(&if has_date { "-u".into() } else { format!("-u -d {}", epoch(case)) })
    })
}

pub fn maven(case: &Case) -> Proposals {
    case.is_one_of(&[Time, FileMtime, Timezone])?;
    let command = case.command_of(&case.step.invocation, &["mvn", "mvnw"])?;
    Some(vec![command.give(&format!("-Dproject.build.outputTimestamp={}", iso_date(case)))])
}

/// A compiler prints that date in UTC, so for it this mends the time zone too.
pub fn source_date_epoch(case: &Case) -> Proposals {
    case.is_one_of(if case.program(&COMPILERS).is_some() { &[Time, FileMtime, Timezone] } else { &[Time, FileMtime] })?;
    let is_set =
        case.project.recipe.effective_toolchains().iter().all(|toolchain| toolchain.source_date_epoch().is_some());
    (!is_set).then(|| case.set_default(&case.step.invocation, SOURCE_DATE_EPOCH, &case.project.date.to_string()))
}

/// clang reads SOURCE_DATE_EPOCH only from version 16.
pub fn date_macros(case: &Case) -> Proposals {
    case.is_one_of(&[Time, FileMtime, Timezone])?;
    let command = case.command_of(case.program(&COMPILERS)?, &DRIVERS)?;
    let macros = [("DATE", "%b %e %Y"), ("TIME", "%T"), ("TIMESTAMP", "%a %b %e %T %Y")];
    let defined: String =
        macros.map(|(name, form)| format!(" -D__{name}__='\"{}\"'", moment(case).format(form))).concat();
    Some(vec![command.give(&format!("-Wno-builtin-macro-redefined{defined}"))])
}

pub fn timezone(case: &Case) -> Proposals {
    case.is_one_of(&[Timezone])?;
    Some(case.set(case.asker(), "TZ", "UTC"))
}

/// For a shell to expand, so that whoever builds can choose the date.
pub fn epoch(case: &Case) -> String {
    format!("@${{{SOURCE_DATE_EPOCH}:-{}}}", case.project.date)
}

fn iso_date(case: &Case) -> String {
    moment(case).format("%FT%TZ").to_string()
}

fn moment(case: &Case) -> DateTime<Utc> {
    DateTime::from_timestamp(case.project.date, 0).unwrap_or_default()
}
