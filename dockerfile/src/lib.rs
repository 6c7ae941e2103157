//! A Dockerfile's text in; its stages, base images and the command that builds it out.

pub mod by_products;
mod command;
mod parse;
mod unpinned;

use std::ops::Range;

pub use self::command::{build_command, builder_note, export_command, import_command};
pub use self::unpinned::unpinned;

/// buildah reads the first that is there: after the Dockerfile's own name, or else in the context.
pub const IGNORE_FILES: [&str; 2] = [".containerignore", ".dockerignore"];

pub struct Dockerfile {
    pub text: String,
    /// Those that the target needs, in the order in which they are built. The target is the last.
    pub stages: Vec<Stage>,
    /// The images that those stages begin with, copy from or mount.
    pub bases: Vec<Base>,
}

pub struct Stage {
    /// The index of the stage that it continues.
    pub parent: Option<usize>,
    /// Where the line after its `FROM` begins.
    pub body_start: usize,
    /// Those that change files.
    pub instructions: Vec<Instruction>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Base {
    /// As the file has it, such as `debian:${RELEASE}`.
    pub spelling: String,
    /// With the build arguments filled in.
    pub name: String,
    pub line: u32,
    /// A stage has the same spelling, as in `FROM node AS node`.
    pub is_stage_name: bool,
}

pub struct Instruction {
    pub kind: Kind,
    /// From 1.
    pub line: u32,
    /// Where its keyword stands.
    pub keyword: Range<usize>,
    /// The names of its options, such as `from` and `chmod`.
    pub options: Vec<String>,
    /// Where a `RUN` has its text for the shell.
    pub shell_text: Option<Range<usize>>,
    /// The words that a `RUN` runs, split at white space. A here-document has none.
    words: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Run,
    Copy,
    Add,
}

impl Dockerfile {
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.stages.iter().flat_map(|stage| &stage.instructions)
    }

    pub fn at_line(&self, line: u32) -> Option<(&Stage, &Instruction)> {
        self.stages.iter().find_map(|stage| Some((stage, stage.instructions.iter().find(|it| it.line == line)?)))
    }

    pub fn needs_network(&self) -> bool {
        self.instructions().any(|instruction| instruction.kind != Kind::Copy)
    }

    /// The `RUN` that a builder's error quotes, unless several would fit.
    pub fn quoted_in(&self, error: &str) -> Option<&Instruction> {
        let (quoted, _) = error.split_once("at STEP \"RUN ")?.1.rsplit_once("\": ")?;
        let words: Vec<_> = quoted.split_whitespace().collect();
        let mut fitting = self.instructions().filter(|run| run.is_end_of(&words));
        fitting.next().filter(|_| fitting.next().is_none())
    }

    pub fn first_here_document(&self) -> Option<&Instruction> {
        self.instructions().find(|run| run.kind == Kind::Run && run.words.is_empty())
    }

    /// The `RUN` behind each of the commands that a builder started, in their order. A base image's `ONBUILD` has none.
    pub fn runs_of<'a>(&self, commands: impl Iterator<Item = &'a [String]>) -> Vec<Option<&Instruction>> {
        let mut left: Vec<_> = self.instructions().filter(|instruction| instruction.kind == Kind::Run).collect();
        let run_of = |argv: &[String]| {
            let words: Vec<_> = argv.iter().flat_map(|word| word.split_whitespace()).collect();
            let index = left
                .iter()
                .position(|run| run.is_end_of(&words))
                .or(left.first().filter(|run| run.words.is_empty()).map(|_| 0))?;
            left.drain(..=index).next_back()
        };
        commands.map(run_of).collect()
    }

    /// The instruction behind each entry of the image's history, which is given by its `created_by`.
    pub fn history_of(&self, entries: &[&str]) -> Vec<Option<&Instruction>> {
        let chain = std::iter::successors(self.stages.last(), |stage| self.stages.get(stage.parent?));
        let mut latest_first = chain.flat_map(|stage| stage.instructions.iter().rev()).peekable();
        let own = |created_by: &&str| {
            let kind = Kind::of_history(created_by)?;
            latest_first.next_if(|instruction| instruction.kind == kind)
        };
        let mut instructions: Vec<_> = entries.iter().rev().map(own).collect();
        instructions.reverse();
        instructions
    }

    /// The file with all but this `RUN`'s text blanked, so that a shell's parser gives places in the file itself.
    pub fn as_script(&self, run: &Instruction) -> String {
        let own = run.shell_text.clone().unwrap_or_default();
        let blank = |text: &str| text.bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }).collect::<String>();
        let continued = |line: &str| match line.strip_suffix('\n') {
            Some(comment) if comment.trim_start().starts_with('#') => blank(comment)[1..].to_owned() + "\\\n",
            _ => line.replace("\\\r\n", " \\\n"),
        };
        let lines: String = self.text[own.clone()].split_inclusive('\n').map(continued).collect();
        blank(&self.text[..own.start]) + &lines + &blank(&self.text[own.end..])
    }
}

impl Instruction {
    /// The shell, or a script's interpreter, stands before its own words.
    fn is_end_of(&self, words: &[&str]) -> bool {
        (1..=words.len()).contains(&self.words.len())
            && words.iter().rev().zip(self.words.iter().rev()).all(|(a, b)| a == b)
    }
}

impl Kind {
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Run => "RUN",
            Self::Copy => "COPY",
            Self::Add => "ADD",
        }
    }

    fn of_history(created_by: &str) -> Option<Self> {
        match created_by.split_once("#(nop)") {
            Some((_, rest)) => {
                [Self::Copy, Self::Add].into_iter().find(|kind| rest.trim_start().starts_with(kind.keyword()))
            }
            None => Some(Self::Run),
        }
    }
}
