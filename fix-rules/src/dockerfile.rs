//! Changes to a Dockerfile: for what tools leave in a layer, for the modes of copied files, and for what other rules would put in the recipe.

use samebits_dockerfile::by_products::{self, ByProduct, Remedy};
use samebits_dockerfile::{Dockerfile, IGNORE_FILES, Instruction, Kind, Stage};
use samebits_model::factor::Factor;
use samebits_model::image_build::InImage;
use samebits_model::recipe::SOURCE_DATE_EPOCH;
use samebits_model::step::Step;

use crate::context::RuleContext;
use crate::{Change, Edit};

/// The instruction that ran a step.
struct Place<'a> {
    image: &'a InImage,
    text: &'a str,
    stage: &'a Stage,
    instruction: &'a Instruction,
}

/// `proposed` is what the rules for any build have to offer.
pub fn changes(context: &RuleContext, proposed: Vec<Change>) -> Option<Vec<Change>> {
    let (image, recipe) = (context.step.image.as_ref()?, context.project.recipe);
    let text = context.project.scripts.get(&image.dockerfile)?;
    let dockerfile = Dockerfile::parse(text, recipe.target.as_deref(), &recipe.build_args).ok()?;
    let (stage, instruction) = dockerfile.at_line(image.line?)?;
    let place = Place { image, text, stage, instruction };

    let remedies = by_products_of(image).into_iter().filter_map(|by_product| match by_product.remedy {
        Remedy::Remove(paths) => place.remove(by_product.name, paths),
        Remedy::SourceDate => place.declare(SOURCE_DATE_EPOCH, None),
        Remedy::DropGit if instruction.kind == Kind::Run => place.remove_git(),
        Remedy::DropGit => place.ignore(context, "**/.git"),
    });
    let own = remedies.chain((context.factor == Factor::Umask).then(|| place.set_mode()).flatten()).reduce(Change::and);
    Some(own.into_iter().chain(proposed.into_iter().filter_map(|change| place.adapt(change))).collect())
}

pub fn advice(step: &Step) -> Option<String> {
    let image = step.image.as_ref()?;
    let mut advice: Vec<_> = by_products_of(image).into_iter().map(ByProduct::advice).collect();
    if step.factors.contains(&Factor::Umask) && !image.modes.is_empty() {
        advice
            .push("Copied files keep the modes that the checkout's umask gave them. Set theirs with `--chmod`.".into());
    }
    (!advice.is_empty()).then(|| advice.join(" "))
}

fn by_products_of(image: &InImage) -> Vec<&'static ByProduct> {
    let mut found: Vec<_> = image.files.iter().filter_map(|file| by_products::at(file)).collect();
    found.sort_by_key(|by_product| by_product.name);
    found.dedup_by_key(|by_product| by_product.name);
    found
}

impl Place<'_> {
    /// A later instruction would leave them in this one's layer.
    fn remove(&self, what: &str, paths: &str) -> Option<Change> {
        let range = self.instruction.shell_text.clone()?;
        let command = self.text[range.clone()].trim_end();
        // It would become part of a comment.
        if command.lines().last()?.contains(" #") {
            return None;
        }
        let last_line = command.lines().skip(1).last().unwrap_or("    ");
        let indent = &last_line[..last_line.len() - last_line.trim_start().len()];
        let end = range.start + command.strip_suffix(';').filter(|rest| !rest.ends_with('\\')).unwrap_or(command).len();
        Some(self.insert(format!("remove {what}"), end, &format!(" \\\n{indent}&& rm -rf {paths}")))
    }

    fn remove_git(&self) -> Option<Change> {
        let folder =
            self.image.files.iter().find_map(|file| Some(format!("/{file}").split_once("/.git/")?.0.to_owned()))?;
        let needs_no_quotes = folder.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte));
        self.remove(".git", &format!("{folder}/.git")).filter(|_| needs_no_quotes)
    }

    /// An `ARG` is a variable of the stage's `RUN`s, and stays out of the image. Without a value, it takes the builder's.
    fn declare(&self, name: &str, value: Option<&str>) -> Option<Change> {
        let line = value.map_or(format!("ARG {name}"), |value| format!("ARG {name}={value}"));
        let is_declared = self.text[self.stage.body_start..self.instruction.keyword.start].contains(&line);
        (!is_declared && self.instruction.kind == Kind::Run)
            .then(|| self.insert(format!("declare {line}"), self.stage.body_start, &format!("{line}\n")))
    }

    fn ignore(&self, context: &RuleContext, pattern: &str) -> Option<Change> {
        let (file, text) =
            context.project.scripts.iter().find(|(file, _)| IGNORE_FILES.iter().any(|name| file.ends_with(name)))?;
        let line = format!("{}{pattern}\n", if text.is_empty() || text.ends_with('\n') { "" } else { "\n" });
        let edits = vec![Edit::Splice { file: Some(file.clone()), range: text.len()..text.len(), text: line }];
        Some(Change { summary: format!("add {pattern} to {file}"), edits, lines: self.lines(), ..Change::default() })
    }

    /// The option takes one mode for all files. Where they had several, some become executable.
    fn set_mode(&self) -> Option<Change> {
        if self.instruction.kind == Kind::Run || self.instruction.options.iter().any(|option| option == "chmod") {
            return None;
        }
        let option = format!("--chmod={:o}", self.image.modes.iter().copied().reduce(|a, b| a | b)?);
        let change = self.insert(format!("copy with {option}"), self.instruction.keyword.end, &format!(" {option}"));
        Some(Change { changes_behaviour: self.image.modes.len() > 1, ..change })
    }

    /// Nothing in the recipe reaches a `RUN`, so a variable becomes an `ARG`, and a change to `build` is of no use.
    fn adapt(&self, mut change: Change) -> Option<Change> {
        let mut declarations = Vec::new();
        for edit in &change.edits {
            match edit {
                Edit::Splice { file: None, .. } => return None,
                Edit::Splice { text, .. } if text.contains(SOURCE_DATE_EPOCH) => {
                    declarations.extend(self.declare(SOURCE_DATE_EPOCH, None))
                }
                Edit::Splice { .. } => {}
                Edit::Variable { name, value } => {
                    declarations.extend(self.declare(name, (name != SOURCE_DATE_EPOCH).then_some(value)))
                }
            }
        }
        change.edits.retain(|edit| matches!(edit, Edit::Splice { .. }));
        let parts: Vec<_> = change.summary.split("; ").filter(|part| !part.ends_with("in the recipe")).collect();
        let in_source = Change { summary: parts.join("; "), variable: None, ..change.clone() };
        let has_own_lines = !in_source.lines.is_empty();
        let declarations = declarations
            .into_iter()
            .map(|it| Change { lines: if has_own_lines { Vec::new() } else { it.lines.clone() }, ..it });
        (!in_source.edits.is_empty()).then_some(in_source).into_iter().chain(declarations).reduce(Change::and)
    }

    fn insert(&self, what: String, offset: usize, text: &str) -> Change {
        let file = &self.image.dockerfile;
        let text = if self.text.contains("\r\n") { text.replace('\n', "\r\n") } else { text.into() };
        Change {
            summary: format!("{what} for {file}:{}", self.instruction.line),
            lines: self.lines(),
            edits: vec![Edit::Splice { file: Some(file.clone()), range: offset..offset, text }],
            ..Change::default()
        }
    }

    fn lines(&self) -> Vec<(String, u32)> {
        vec![(self.image.dockerfile.clone(), self.instruction.line)]
    }
}
