//! Settings for a project's top `CMakeLists.txt`, since CMake generates the commands.

use samebits_model::factor::Factor::BuildPath;
use samebits_model::line::{CodeRole, line_number};

use super::Proposals;
use crate::context::RuleContext;
use crate::{Change, Edit};

/// The build folder's RPATH is blanked on install, but its length and the build id remain.
pub fn rpath(context: &RuleContext) -> Proposals {
    context.is_one_of(&[BuildPath])?;
    let invocation = context.program(&["cmake", "ld", "collect2"])?;
    let links_or_installs = invocation.argv.iter().any(|word| word.contains("rpath") || word.contains("cmake_install"));
    let setting = links_or_installs.then_some("set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)")?;
    Some(vec![after_project(context, "set CMAKE_BUILD_RPATH_USE_ORIGIN", setting)?])
}

/// Adds a line after the call of `project`, and so before every target.
pub fn after_project(context: &RuleContext, what: &str, setting: &str) -> Option<Change> {
    let file = &context.step.code_files.iter().find(|file| file.role == CodeRole::Describes)?.path;
    let script = context.project.scripts.get(file)?;
    let is_project = |line: &str| line.trim_start().to_lowercase().replace(' ', "").starts_with("project(");
    let start: usize = script.split_inclusive('\n').take_while(|line| !is_project(line)).map(str::len).sum();
    let close = start + script[start..].find(')')?;
    let offset = close + script[close..].find('\n')? + 1;
    let text = format!("{setting}{}", if script.contains("\r\n") { "\r\n" } else { "\n" });
    Some(Change {
        summary: format!("{what} in {file}"),
        lines: vec![(file.clone(), line_number(script, offset))],
        edits: vec![Edit::Splice { file: Some(file.clone()), range: offset..offset, text }],
        ..Change::default()
    })
}
