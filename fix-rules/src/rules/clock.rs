//! Dates and time zones. A patch takes its date from `SOURCE_DATE_EPOCH`, and changes nothing where that is not set.

use samebits_model::factor::Factor::{FileMtime, Time, Timezone};
use samebits_model::recipe::{COMMIT_DATE, SOURCE_DATE_EPOCH};

use super::{COMPILERS, DRIVERS, Proposals};
use crate::Change;
use crate::context::{RuleContext, in_recipe};

pub fn date(context: &RuleContext) -> Proposals {
    context.is_one_of(&[Time, Timezone])?;
    context.each_call(&["date"], |date, command| {
        let has_option =
            |options: &[&str]| date.argv.iter().any(|word| options.iter().any(|option| word.starts_with(option)));
        let utc = if has_option(&["-u", "--utc"]) { "" } else { "-u " };
        match has_option(&["-d", "--date", "-r", "-ud"]) {
            true => command.add_flag("-u"),
            false => command.add_flag(&if_dated(&format!("{utc}-d @$SOURCE_DATE_EPOCH"))).needing("GNU date"),
        }
    })
}

pub fn maven(context: &RuleContext) -> Proposals {
    context.is_one_of(&[Time, FileMtime, Timezone])?;
    let command = context.command_of(&context.step.invocation, &["mvn", "mvnw"])?;
    Some(vec![command.add_flag(&if_dated("-Dproject.build.outputTimestamp=$SOURCE_DATE_EPOCH"))])
}

/// A compiler prints that date in UTC, so for it this fixes the time zone too.
pub fn source_date_epoch(context: &RuleContext) -> Proposals {
    context.is_one_of(if context.program(&COMPILERS).is_some() {
        &[Time, FileMtime, Timezone]
    } else {
        &[Time, FileMtime]
    })?;
    (!context.project.recipe.sets_source_date()).then(|| vec![in_recipe(SOURCE_DATE_EPOCH, COMMIT_DATE)])
}

/// clang reads SOURCE_DATE_EPOCH only from version 16.
pub fn date_macros(context: &RuleContext) -> Proposals {
    context.is_one_of(&[Time, FileMtime, Timezone])?;
    let command = context.command_of(context.program(&["clang", "clang++", "icpx"])?, &DRIVERS)?;
    let macros = [("DATE", "%b %e %Y"), ("TIME", "%T"), ("TIMESTAMP", "%a %b %e %T %Y")];
    let defined =
        macros.map(|(name, form)| format!(r#" "-D__{name}__=$(LC_ALL=C date -ud @$SOURCE_DATE_EPOCH '+"{form}"')""#));
    let change = command.add_flag(&if_dated(&format!("-Wno-builtin-macro-redefined{}", defined.concat())));
    let summary = format!("define __DATE__ and its kin from {SOURCE_DATE_EPOCH} in {}", command.caller.place());
    Some(vec![Change { summary, ..change }.needing("GNU date")])
}

pub fn timezone(context: &RuleContext) -> Proposals {
    context.is_one_of(&[Timezone])?;
    Some(context.set(context.asker(), "TZ", "UTC"))
}

/// Words that a shell passes only where the variable is set.
pub fn if_dated(words: &str) -> String {
    format!("${{{SOURCE_DATE_EPOCH}:+{words}}}")
}
