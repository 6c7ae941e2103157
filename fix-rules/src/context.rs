//! What a rule knows of one fault, and the kinds of edit that it can propose.

use std::collections::BTreeSet;
use std::ops::Range;

use samebits_model::difference::Cause;
use samebits_model::factor::Factor;
use samebits_model::step::{Caller, Invocation, Language, Step};

use crate::{Change, Edit, Project};

pub struct RuleContext<'a> {
    pub project: &'a Project<'a>,
    pub step: &'a Step,
    pub factor: Factor,
    /// Of the root differences in the artifacts that the step reaches.
    pub causes: &'a BTreeSet<Cause>,
}

/// A command, as it is spelt in a script.
pub struct Command<'a> {
    pub caller: &'a Caller,
    pub text: &'a str,
    offset: usize,
}

impl<'a> RuleContext<'a> {
    pub fn is_one_of(&self, factors: &[Factor]) -> Option<()> {
        factors.contains(&self.factor).then_some(())
    }

    /// The origin or a process that fed it that is one of these programs, with any prefix for a target or suffix for a version.
    pub fn program(&self, names: &[&str]) -> Option<&'a Invocation> {
        self.step.invocations().find(|invocation| is_one_of(&invocation.program, names))
    }

    /// The first process that asked about the factor.
    pub fn asker(&self) -> &'a Invocation {
        let has_asked = |invocation: &&Invocation| invocation.asked.iter().any(|asked| asked.depends_on(self.factor));
        self.step.invocations().find(has_asked).unwrap_or(&self.step.invocation)
    }

    /// The command that led to this process, if a script spells it out.
    pub fn command(&self, invocation: &'a Invocation) -> Option<Command<'a>> {
        let caller = invocation.ran_by.as_ref()?;
        let line = caller.line.as_ref().filter(|line| line.length > 0 && caller.language != Language::Meson)?;
        let text = self.script(caller)?.get(line.offset..line.offset.checked_add(line.length)?)?;
        Some(Command { caller, text, offset: line.offset })
    }

    /// As [`Self::command`], if it is one of these programs, and so takes their options.
    pub fn command_of(&self, invocation: &'a Invocation, names: &[&str]) -> Option<Command<'a>> {
        self.command(invocation).filter(|command| is_one_of(&command.caller.command, names))
    }

    /// One change for all the calls of these programs, since a line may have several.
    pub fn each_call(&self, names: &[&str], propose: impl Fn(&Invocation, Command) -> Change) -> Option<Vec<Change>> {
        let calls = self.step.invocations().filter(|invocation| is_one_of(&invocation.program, names));
        let changes = calls.filter_map(|call| Some(propose(call, self.command_of(call, names)?)));
        changes.reduce(Change::and).map(|change| vec![change])
    }

    pub fn script(&self, caller: &Caller) -> Option<&'a str> {
        match &caller.file {
            Some(file) => self.project.scripts.get(file).map(String::as_str),
            None => Some(&self.project.recipe.build),
        }
    }

    /// Sets a variable for the one command, for its whole script, or in the recipe.
    pub fn set(&self, invocation: &'a Invocation, name: &str, value: &str) -> Vec<Change> {
        let setting = format!("{name}={value}");
        let in_source = self.command(invocation).filter(|command| command.caller.file.is_some());
        let on_line = in_source.map(|command| command.edit(format!("set {setting}"), 0..0, format!("{setting} ")));
        let export = format!("export {setting}");
        let in_script = self.add_line(invocation, &format!("set {setting}"), &export, Some(&export));
        let changes = on_line.into_iter().chain(in_script).chain([in_recipe(name, value)]);
        changes.map(|change| Change { variable: Some((name.into(), value.into())), ..change }).collect()
    }

    /// Adds to variables that hold flags, and keeps what they had. `$PWD` in `flags` is the folder of the build.
    pub fn extend(&self, invocation: &'a Invocation, names: &[&str], flags: &str) -> Vec<Change> {
        let each = |line: &dyn Fn(&str) -> String| names.iter().map(|name| line(name)).collect::<Vec<_>>().join("\n");
        let shell = each(&|name| format!("export {name}=\"${{{name}:-}} {flags}\""));
        // A compiler's flags pass through a shell, and a folder may have a space in its name.
        let quote = if flags.starts_with("-f") { "\"" } else { "" };
        let make = each(&|name| format!("export {name} += {quote}{}{quote}", escape(flags, Language::Make)));
        let summary = format!("add {flags} to {}", names.join(" and "));
        let in_script = self.add_line(invocation, &summary, &shell, Some(&make));
        in_script.into_iter().chain([begin_build(&summary, &shell)]).collect()
    }

    /// At the top of a script. In a Makefile it goes at the end, where no later assignment undoes it.
    pub fn add_line(&self, invocation: &Invocation, what: &str, shell: &str, make: Option<&str>) -> Option<Change> {
        let caller = invocation.ran_by.as_ref()?;
        let (file, script) = (caller.file.as_ref()?, self.script(caller)?);
        // A template has a syntax of its own, and a release's generated files would go stale.
        if [".ac", ".am", ".in"].iter().any(|extension| file.ends_with(extension)) || file.ends_with("configure") {
            return None;
        }
        let (offset, text) = match caller.language {
            Language::Make => {
                (script.len(), format!("{}\n{}\n", if script.ends_with('\n') { "" } else { "\n" }, make?))
            }
            Language::Shell => {
                let preamble =
                    script.split_inclusive('\n').take_while(|line| line.starts_with('#') || line.starts_with("set -"));
                (preamble.map(str::len).sum(), format!("{shell}\n"))
            }
            Language::M4 | Language::Cmake | Language::Meson | Language::Dockerfile => return None,
        };
        if script.lines().any(|line| line.trim() == text.trim()) {
            return None;
        }
        let text = if script.contains("\r\n") { text.replace('\n', "\r\n") } else { text };
        let edits = vec![Edit::Splice { file: Some(file.clone()), range: offset..offset, text }];
        Some(Change { summary: format!("{what} in {file}"), edits, ..Change::default() })
    }
}

impl Command<'_> {
    /// Each word with its place. Only for rules that give up on quoted spaces.
    pub fn words(&self) -> Vec<(Range<usize>, &str)> {
        let words = self.text.split_whitespace().filter(|word| *word != "\\");
        let place = |word: &str| word.as_ptr().addr() - self.text.as_ptr().addr();
        words.map(|word| (place(word)..place(word) + word.len(), word)).collect()
    }

    /// Straight after the program's name.
    pub fn add_flag(&self, flags: &str) -> Change {
        self.add_flag_after(self.words().first().map_or(0, |(place, _)| place.end), flags)
    }

    /// After all its other arguments, so that these win.
    pub fn add_flag_last(&self, flags: &str) -> Change {
        self.add_flag_after(self.text.len(), flags)
    }

    pub fn add_flag_after(&self, offset: usize, flags: &str) -> Change {
        self.edit(format!("give {} {flags}", self.caller.command), offset..offset, format!(" {}", self.escape(flags)))
    }

    pub fn replace(&self, what: impl Into<String>, text: String) -> Change {
        self.edit(what.into(), 0..self.text.len(), text)
    }

    /// It changes nothing where the text needs a shell, and CMake runs the command.
    pub fn edit(&self, what: String, range: Range<usize>, text: String) -> Change {
        if self.caller.language == Language::Cmake && (text.contains(['$', '|', '(']) || range == (0..0)) {
            return Change::default();
        }
        let (file, range) = (self.caller.file.clone(), self.offset + range.start..self.offset + range.end);
        Change {
            summary: format!("{what} in {}", self.caller.place()),
            lines: file.clone().zip(self.caller.line.as_ref().map(|line| line.number)).into_iter().collect(),
            edits: vec![Edit::Splice { file, range, text }],
            ..Change::default()
        }
    }

    pub fn escape(&self, shell: &str) -> String {
        escape(shell, self.caller.language)
    }
}

pub fn begin_build(what: &str, line: &str) -> Change {
    let edits = vec![Edit::Splice { file: None, range: 0..0, text: format!("{line}\n") }];
    Change { summary: format!("{what} in the recipe's build"), edits, ..Change::default() }
}

pub fn in_recipe(name: &str, value: &str) -> Change {
    let edits = vec![Edit::Variable { name: name.into(), value: value.into() }];
    let variable = Some((name.into(), value.into()));
    Change { summary: format!("set {name}={value} in the recipe"), variable, edits, ..Change::default() }
}

/// Shell text as it must stand in this language.
fn escape(shell: &str, language: Language) -> String {
    match language {
        Language::Shell | Language::M4 | Language::Cmake | Language::Meson | Language::Dockerfile => shell.into(),
        Language::Make => {
            let own = [
                ("$$PWD", "$(CURDIR)"),
                ("$${CARGO_HOME:-$$HOME/.cargo}", "$(or $(CARGO_HOME),$(HOME)/.cargo)"),
                ("$$HOME", "$(HOME)"),
            ];
            own.iter().fold(shell.replace('$', "$$"), |text, (shell, make)| text.replace(shell, make))
        }
    }
}

/// `x86_64-linux-gnu-ar` is `ar`, `clang-19` is `clang`, and `python3.12` is `python`.
pub fn is_one_of(program: &str, names: &[&str]) -> bool {
    let unversioned =
        program.trim_end_matches(|character: char| character.is_ascii_digit() || ".-".contains(character));
    names.iter().any(|name| {
        [program, unversioned]
            .iter()
            .any(|own| own.strip_suffix(name).is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('-')))
    })
}
