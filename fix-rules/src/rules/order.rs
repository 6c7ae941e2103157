//! Lists that come in the order of a folder, or of a language.

use samebits_model::factor::Factor::{FileOrder, Locale};
use samebits_model::line::line_number;
use samebits_model::step::Language;

use super::Proposals;
use crate::context::{RuleContext, is_one_of};
use crate::{Change, Edit};

/// These read bytes. Others may need a locale that knows UTF-8.
const TEXT_TOOLS: [&str; 9] = ["sort", "ls", "date", "comm", "join", "uniq", "grep", "sed", "awk"];

pub fn find(context: &RuleContext) -> Proposals {
    context.is_one_of(&[FileOrder])?;
    let find = context.program(&["find"]).filter(|find| !find.argv.iter().any(|word| word.starts_with("-exec")))?;
    let (command, has_nuls) = (context.command_of(find, &["find"])?, find.argv.iter().any(|word| word == "-print0"));
    let sort = format!(" | LC_ALL=C sort{}", if has_nuls { " -z" } else { "" });
    Some(vec![command.edit("sort what find prints".into(), command.text.len()..command.text.len(), sort)])
}

/// make sorts a wildcard by the locale, and before version 4.3 not at all.
pub fn wildcard(context: &RuleContext) -> Proposals {
    context.is_one_of(&[FileOrder, Locale])?;
    context.program(&["make"])?;
    let caller = context.step.invocation.ran_by.as_ref().filter(|caller| caller.language == Language::Make)?;
    let (script, mut edits, mut lines) = (context.script(caller)?, Vec::new(), Vec::new());
    for (start, _) in script.match_indices("$(wildcard ").filter(|(start, _)| !script[..*start].ends_with("$(sort ")) {
        let mut depth = 0;
        let length = script[start..].find(|character| {
            depth += i32::from(character == '(') - i32::from(character == ')');
            character == ')' && depth == 0
        })?;
        let insert = |at, text: &str| Edit::Splice { file: caller.file.clone(), range: at..at, text: text.into() };
        edits.extend([insert(start, "$(sort "), insert(start + length + 1, ")")]);
        lines.push((caller.file.clone()?, line_number(script, start)));
    }
    let summary = format!("sort each wildcard in {}", caller.file.as_ref()?);
    (!edits.is_empty()).then(|| vec![Change { summary, lines, edits, ..Change::default() }])
}

pub fn locale(context: &RuleContext) -> Proposals {
    context.is_one_of(&[Locale])?;
    let asker = context.asker();
    Some(context.set(asker, "LC_ALL", if is_one_of(&asker.program, &TEXT_TOOLS) { "C" } else { "C.UTF-8" }))
}
