//! Settings in the file that describes a project to CMake, meson, automake, Maven or Gradle, since these make up the commands.

use std::path::Path;

use samebits_model::factor::Factor::{BuildPath, FileMtime, FileOrder, Time, Timezone};
use samebits_model::line::{CodeRole, line_number};

use super::{COMPILERS, DRIVERS, Proposals};
use crate::context::RuleContext;
use crate::{Change, Edit};

struct Description<'a> {
    file: &'a str,
    text: &'a str,
}

/// The build folder's RPATH is blanked on install, but its length and the build id remain.
pub fn rpath(context: &RuleContext) -> Proposals {
    context.is_one_of(&[BuildPath])?;
    let invocation = context.program(&["cmake", "ld", "collect2"])?;
    invocation.argv.iter().find(|word| word.contains("rpath") || word.contains("cmake_install"))?;
    let lists = Description::named(context, "CMakeLists.txt")?;
    let setting = "set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)";
    Some(vec![lists.insert("set CMAKE_BUILD_RPATH_USE_ORIGIN", lists.after_project()?, setting)])
}

pub fn prefix_map(context: &RuleContext) -> Proposals {
    context.is_one_of(&[BuildPath])?;
    let compiler = context.program(&COMPILERS)?;
    // Where a script spells the command out, the flag belongs there.
    if context.command_of(compiler, &DRIVERS).is_some() {
        return None;
    }
    let what = "give the compiler -ffile-prefix-map";
    let change = if let Some(lists) = Description::named(context, "CMakeLists.txt") {
        let setting = r#"add_compile_options("-ffile-prefix-map=${CMAKE_SOURCE_DIR}=." "-ffile-prefix-map=${CMAKE_BINARY_DIR}=build")"#;
        lists.insert(what, lists.after_project()?, setting)
    } else if let Some(meson) = Description::named(context, "meson.build") {
        let setting =
            "add_project_arguments('-ffile-prefix-map=' + meson.current_build_dir() + '=.', language: ['c', 'cpp'])";
        meson.insert(what, meson.after_project()?, setting)
    } else {
        // It comes last, so that no test and no record of the flags sees it.
        let input = Description::named(context, "configure.ac")?;
        let setting = r#"CPPFLAGS="$CPPFLAGS '-ffile-prefix-map=\$(abs_top_builddir)=.'""#;
        input.insert(what, input.line_starting("AC_OUTPUT")?, setting)
    };
    Some(vec![change.needing("gcc or clang")])
}

pub fn maven(context: &RuleContext) -> Proposals {
    context.is_one_of(&[Time, FileMtime, Timezone, FileOrder])?;
    let pom = Description::named(context, "pom.xml")?;
    let property = "<project.build.outputTimestamp>${env.SOURCE_DATE_EPOCH}</project.build.outputTimestamp>";
    // A profile's properties are indented further than the project's own.
    let indent = |line: &str| line.len() - line.trim_start().len();
    let own = &pom.text[pom.line_starting("<artifactId>")?..];
    let depth = pom.text.lines().filter(|line| line.trim_start().starts_with("<artifactId>")).map(indent).min()?;
    let margin = &own[..depth];
    let (offset, text) = match pom.lines().find(|(_, line)| line.trim() == "</properties>" && indent(line) == depth) {
        Some((offset, _)) => (offset, format!("{margin}{margin}{property}")),
        None => (
            pom.line_starting("</project>")?,
            format!("{margin}<properties>\n{margin}{margin}{property}\n{margin}</properties>"),
        ),
    };
    Some(vec![pom.insert("set project.build.outputTimestamp", offset, &text)])
}

pub fn gradle(context: &RuleContext) -> Proposals {
    context.is_one_of(&[Time, FileMtime, Timezone, FileOrder])?;
    let groovy = "tasks.withType(AbstractArchiveTask) {\n    preserveFileTimestamps = false\n    reproducibleFileOrder = true\n}";
    let kotlin = "tasks.withType<AbstractArchiveTask> {\n    isPreserveFileTimestamps = false\n    isReproducibleFileOrder = true\n}";
    let forms = [("build.gradle", groovy), ("build.gradle.kts", kotlin)];
    let (script, setting) =
        forms.iter().find_map(|(name, setting)| Some((Description::named(context, name)?, setting)))?;
    Some(vec![script.insert("make archives reproducible", script.text.len(), &format!("\n{setting}"))])
}

impl<'a> Description<'a> {
    fn named(context: &RuleContext<'a>, name: &str) -> Option<Self> {
        let mut files = context.step.code_files.iter();
        let file = &files.find(|file| file.role == CodeRole::Describes && Path::new(&file.path).ends_with(name))?.path;
        Some(Self { file, text: context.project.scripts.get(file)? })
    }

    /// Each after its offset.
    fn lines(&self) -> impl Iterator<Item = (usize, &'a str)> {
        self.text.split_inclusive('\n').scan(0, |end, line| {
            *end += line.len();
            Some((*end - line.len(), line))
        })
    }

    fn line_starting(&self, start: &str) -> Option<usize> {
        self.lines().find(|(_, line)| line.trim_start().starts_with(start)).map(|(offset, _)| offset)
    }

    /// The line after the call of `project`, and so before every target.
    fn after_project(&self) -> Option<usize> {
        let is_project = |line: &str| line.trim_start().to_lowercase().replace(' ', "").starts_with("project(");
        let mut depth = 0;
        let (offset, last) = self.lines().skip_while(|(_, line)| !is_project(line)).find(|(_, line)| {
            depth += line.matches('(').count() as isize - line.matches(')').count() as isize;
            depth <= 0
        })?;
        last.ends_with('\n').then_some(offset + last.len())
    }

    fn insert(&self, what: &str, offset: usize, lines: &str) -> Change {
        let text = format!("{lines}\n");
        let text = if self.text.contains("\r\n") { text.replace('\n', "\r\n") } else { text };
        Change {
            summary: format!("{what} in {}", self.file),
            lines: vec![(self.file.into(), line_number(self.text, offset.min(self.text.len().saturating_sub(1))))],
            edits: vec![Edit::Splice { file: Some(self.file.into()), range: offset..offset, text }],
            ..Change::default()
        }
    }
}
