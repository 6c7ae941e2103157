//! Reads a Dockerfile, and finds the stages and images that its target needs.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use parse_dockerfile::{self as syntax, Command, Flag};
use regex_lite::{Captures, Regex};
use samebits_model::recipe::Variables;
use samebits_model::text::escape;

use crate::{Base, Dockerfile, Instruction, Kind, Stage};

const MOST_BASES: usize = 16;
const MOST_INSTRUCTIONS: usize = 1000;
/// Of an image's name or a global argument, with its variables filled in.
const VALUE_BYTES: usize = 4096;
/// Every builder defines these. The supervisor, without which nothing passes, runs on x86-64 only.
const PLATFORM: [(&str, &str); 3] = [("PLATFORM", "linux/amd64"), ("OS", "linux"), ("ARCH", "amd64")];

/// What a stage begins with, copies from or mounts.
enum Input {
    Stage(usize),
    Image(Base),
}

impl Dockerfile {
    /// The error names the line, where there is one.
    pub fn parse(text: &str, target: Option<&str>, build_args: &Variables) -> Result<Self, String> {
        // The parser would leave a byte order mark out of its offsets.
        let unmarked = text.strip_prefix('\u{feff}').map_or(text.into(), |rest| format!("   {rest}"));
        let file = syntax::parse(&unmarked).map_err(|error| error.to_string())?;
        if file.instructions.len() > MOST_INSTRUCTIONS {
            return Err(format!(
                "it has {} instructions, and the limit is {MOST_INSTRUCTIONS}",
                file.instructions.len()
            ));
        } else if file.parser_directives.escape.as_ref().is_some_and(|escape| escape.value.value != '\\') {
            return Err("its `escape` directive is for Windows images, which cannot be built".into());
        }
        let line_ends: Vec<_> = text.match_indices('\n').map(|(offset, _)| offset).collect();
        let line_at = |offset| 1 + line_ends.partition_point(|end| *end < offset) as u32;
        let (all, arguments) = (Vec::from_iter(file.stages()), global_arguments(&file, build_args));
        let named = |name: &str, before: usize| {
            let is_named = |stage: &syntax::Stage| {
                stage.from.as_.as_ref().is_some_and(|(_, own)| own.value.eq_ignore_ascii_case(name))
            };
            all[..before].iter().position(is_named).or(name.parse().ok().filter(|index| *index < before))
        };
        let input = |spelling: &str, offset, stage| {
            let name = expand(spelling, &arguments);
            let image = || {
                Input::Image(Base {
                    spelling: spelling.into(),
                    name: name.clone(),
                    line: line_at(offset),
                    is_stage_name: named(spelling, all.len()).is_some(),
                })
            };
            (name != "scratch").then(|| named(&name, stage).map_or_else(image, Input::Stage))
        };
        let last = match target {
            Some(name) => {
                named(name, all.len()).ok_or(format!("it has no stage called {name:?}, which `target` names"))?
            }
            None => all.len() - 1,
        };

        let (mut needed, mut bases) = (BTreeSet::from([last]), Vec::<Base>::new());
        for (index, stage) in all.iter().enumerate().rev() {
            if !needed.contains(&index) {
                continue;
            }
            for found in inputs_of(stage).into_iter().filter_map(|(spelling, offset)| input(spelling, offset, index)) {
                match found {
                    Input::Stage(earlier) => drop(needed.insert(earlier)),
                    Input::Image(base) => bases.push(base),
                }
            }
        }
        bases.sort_by_key(|base| base.line);
        let mut seen = BTreeSet::new();
        bases.retain(|base| seen.insert(base.spelling.clone()));
        if bases.len() > MOST_BASES {
            return Err(format!("it names {} images, and the limit is {MOST_BASES}", bases.len()));
        }

        let stage = |index: &usize| {
            let syntax::Stage { from, instructions, .. } = &all[*index];
            let parent = named(&expand(&from.image.value, &arguments), *index);
            let end = from.as_.as_ref().map_or(&from.image, |(_, name)| name).span.end;
            Stage {
                parent: needed.iter().position(|index| Some(*index) == parent),
                body_start: text[end..].find('\n').map_or(text.len(), |length| end + length + 1),
                instructions: instructions.iter().filter_map(|found| instruction(found, line_at)).collect(),
            }
        };
        Ok(Self { text: text.into(), stages: needed.iter().map(stage).collect(), bases })
    }
}

/// The stages and images that it names, each with its place.
fn inputs_of<'a>(stage: &'a syntax::Stage) -> Vec<(&'a str, usize)> {
    let options = stage.instructions.iter().flat_map(|instruction| match instruction {
        syntax::Instruction::Copy(copy) => &copy.options[..],
        syntax::Instruction::Run(run) => &run.options[..],
        _ => &[],
    });
    let named = options.filter_map(|Flag { name, value, .. }| {
        let value = value.as_ref()?;
        let input = match &*name.value {
            "from" => &value.value,
            "mount" => value.value.split(',').find_map(|part| part.strip_prefix("from="))?,
            _ => return None,
        };
        Some((input, value.span.start))
    });
    [(&*stage.from.image.value, stage.from.image.span.start)].into_iter().chain(named).collect()
}

fn instruction(found: &syntax::Instruction, line_at: impl Fn(usize) -> u32) -> Option<Instruction> {
    let (kind, keyword, options, command) = match found {
        syntax::Instruction::Run(run) => {
            (Kind::Run, &run.run, &run.options, Some(&run.arguments).filter(|_| run.here_docs.is_empty()))
        }
        syntax::Instruction::Copy(copy) => (Kind::Copy, &copy.copy, &copy.options, None),
        syntax::Instruction::Add(add) => (Kind::Add, &add.add, &add.options, None),
        _ => return None,
    };
    let (shell_text, joined) = match command {
        Some(Command::Shell(shell)) => (Some(shell.span.clone()), without_continuations(shell.value)),
        Some(Command::Exec(words)) => (None, Vec::from_iter(words.value.iter().map(|word| &*word.value)).join(" ")),
        _ => (None, String::new()),
    };
    Some(Instruction {
        kind,
        line: line_at(keyword.span.start),
        keyword: keyword.span.clone(),
        options: options.iter().map(|option| option.name.value.to_string()).collect(),
        shell_text,
        // As a trace has them.
        words: escape(joined.replace('\t', " ").as_bytes()).split_whitespace().map(String::from).collect(),
    })
}

pub(crate) fn without_continuations(text: &str) -> String {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    lines.map(|line| line.trim_end().strip_suffix('\\').unwrap_or(line)).collect()
}

fn global_arguments(file: &syntax::Dockerfile, build_args: &Variables) -> Variables {
    let platform = |side| PLATFORM.map(|(name, value)| (format!("{side}{name}"), value.to_owned()));
    let mut arguments: Variables = ["BUILD", "TARGET"].into_iter().flat_map(platform).collect();
    for declared in file.global_args().flat_map(|arg| shlex::split(&arg.arguments.value).unwrap_or_default()) {
        let (name, default) = declared.split_once('=').map_or((&*declared, None), |(name, value)| (name, Some(value)));
        let value = build_args.get(name).cloned().or_else(|| Some(expand(default?, &arguments)));
        arguments.extend(value.map(|value| (name.into(), value)));
    }
    arguments
}

/// Fills in `$NAME`, `${NAME}`, `${NAME:-word}` and `${NAME:+word}`.
fn expand(text: &str, arguments: &Variables) -> String {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$(?:(\w+)|\{(\w+)(?::([-+])([^}]*))?\})").expect("the pattern is valid"));
    // What is cut off here is no image's name anyway.
    let mut room = VALUE_BYTES;
    let fill = |found: &Captures| {
        let part = |index| found.get(index).map_or("", |part| part.as_str());
        let value = arguments.get(&format!("{}{}", part(1), part(2))).map_or("", String::as_str);
        let value = if matches!((part(3), value.is_empty()), ("-", true) | ("+", false)) { part(4) } else { value };
        let kept = &value[..value.floor_char_boundary(room)];
        room -= kept.len();
        kept.to_owned()
    };
    VARIABLE.replace_all(text.trim_matches('"'), fill).into_owned()
}
