//! A prerequisite that a Makefile lacks.

use std::path::Path;

use samebits_model::factor::Factor::Scheduling;
use samebits_model::line::line_number;
use samebits_model::step::Language;

use super::Proposals;
use crate::context::RuleContext;
use crate::{Change, Edit};

pub fn prerequisite(context: &RuleContext) -> Proposals {
    context.is_one_of(&[Scheduling])?;
    let caller = context.step.invocation.ran_by.as_ref().filter(|caller| caller.language == Language::Make)?;
    let (makefile, script) = (caller.file.as_ref()?, context.script(caller)?);
    let race = context.project.races.iter().find(|race| !race.both_write && race.involves(context.step))?;
    let folder = Path::new(makefile).parent()?;
    let [target, file] = [&race.other, &race.file].map(|path| Path::new(path).strip_prefix(folder).ok()?.to_str());
    let (target, file) = (target.filter(|target| !target.starts_with('`'))?, file?);

    // A prerequisite goes last, because `$<` is the first. Where the rule's line is not plain, a line of its own does as well.
    let is_its_rule = |line: &str| {
        line.split_once(':')
            .is_some_and(|(targets, rest)| targets.trim_end() == target && !rest.contains(['=', ';', '|', '#', '\\']))
    };
    let start: usize = script.split_inclusive('\n').take_while(|line| !is_its_rule(line)).map(str::len).sum();
    let (offset, text) = match script[start..].lines().next() {
        Some(rule) => (start + rule.trim_end().len(), format!(" {file}")),
        None => (script.len(), format!("{}\n{target}: {file}\n", if script.ends_with('\n') { "" } else { "\n" })),
    };
    let own_line = caller.line.as_ref().map(|line| line.number).filter(|_| offset == script.len());
    Some(vec![Change {
        summary: format!("make {target} depend on {file} in {makefile}"),
        lines: vec![(makefile.clone(), own_line.unwrap_or(line_number(script, offset)))],
        edits: vec![Edit::Splice { file: Some(makefile.clone()), range: offset..offset, text }],
        ..Change::default()
    }])
}
