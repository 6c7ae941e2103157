//! Dates and time zones.

use chrono::{DateTime, Utc};
use samebits_model::factor::Factor::{FileMtime, Time, Timezone};

use super::{COMPILERS, DRIVERS, Proposals};
use crate::context::RuleContext;

const SOURCE_DATE_EPOCH: &str = "SOURCE_DATE_EPOCH";

pub fn date(context: &RuleContext) -> Proposals {
    context.is_one_of(&[Time, Timezone])?;
    context.each_call(&["date"], |date, command| {
        let has_date =
            date.argv.iter().any(|word| ["-d", "--date", "-r", "-ud"].iter().any(|flag| word.starts_with(flag)));
        command.add_flag(&if has_date { "-u".into() } else { format!("-u -d {}", epoch(context)) })
    })
}

pub fn maven(context: &RuleContext) -> Proposals {
    context.is_one_of(&[Time, FileMtime, Timezone])?;
    let command = context.command_of(&context.step.invocation, &["mvn", "mvnw"])?;
    Some(vec![command.add_flag(&format!("-Dproject.build.outputTimestamp={}", iso_date(context)))])
}

/// A compiler prints that date in UTC, so for it this fixes the time zone too.
pub fn source_date_epoch(context: &RuleContext) -> Proposals {
    context.is_one_of(if context.program(&COMPILERS).is_some() {
        &[Time, FileMtime, Timezone]
    } else {
        &[Time, FileMtime]
    })?;
    let is_set =
        context.project.recipe.effective_toolchains().iter().all(|toolchain| toolchain.source_date_epoch().is_some());
    (!is_set)
        .then(|| context.set_default(&context.step.invocation, SOURCE_DATE_EPOCH, &context.project.date.to_string()))
}

/// clang reads SOURCE_DATE_EPOCH only from version 16.
pub fn date_macros(context: &RuleContext) -> Proposals {
    context.is_one_of(&[Time, FileMtime, Timezone])?;
    let command = context.command_of(context.program(&COMPILERS)?, &DRIVERS)?;
    let macros = [("DATE", "%b %e %Y"), ("TIME", "%T"), ("TIMESTAMP", "%a %b %e %T %Y")];
    let defined: String =
        macros.map(|(name, form)| format!(" -D__{name}__='\"{}\"'", moment(context).format(form))).concat();
    Some(vec![command.add_flag(&format!("-Wno-builtin-macro-redefined{defined}"))])
}

pub fn timezone(context: &RuleContext) -> Proposals {
    context.is_one_of(&[Timezone])?;
    Some(context.set(context.asker(), "TZ", "UTC"))
}

/// For a shell to expand, so that whoever builds can choose the date.
pub fn epoch(context: &RuleContext) -> String {
    format!("@${{{SOURCE_DATE_EPOCH}:-{}}}", context.project.date)
}

fn iso_date(context: &RuleContext) -> String {
    moment(context).format("%FT%TZ").to_string()
}

fn moment(context: &RuleContext) -> DateTime<Utc> {
    DateTime::from_timestamp(context.project.date, 0).unwrap_or_default()
}
