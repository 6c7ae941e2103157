//! Lists the lines to edit: those that a verified fix corrects, and then guesses for the factors that are left.

use std::collections::BTreeSet;

use samebits_model::difference::Difference;
use samebits_model::factor::Factor;
use samebits_model::line::{Candidate, SourceLine};
use samebits_model::step::{Invocation, Step};

use crate::check::locate::LocatedSteps;

const MOST_LINES: usize = 10;
const GUESSES_PER_STEP: usize = 3;
const SHORTEST_TELLING_WORD: usize = 4;

/// Puts first the candidates whose surroundings spell words that stand beside the differing bytes.
pub fn rank(candidates: &mut [Candidate], roots: &[&Difference]) {
    let texts = roots.iter().filter_map(|root| root.a.text.as_deref());
    let in_artifact: BTreeSet<_> = texts.flat_map(words).collect();
    candidates.sort_by_cached_key(|candidate| {
        let around: BTreeSet<_> = candidate.line.numbered().flat_map(|(_, text)| words(text)).collect();
        std::cmp::Reverse(around.intersection(&in_artifact).count())
    });
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphabetic()).filter(|word| word.len() >= SHORTEST_TELLING_WORD)
}

pub fn list(located: &LocatedSteps, proved: Vec<SourceLine>) -> Vec<SourceLine> {
    let cured: BTreeSet<_> = proved.iter().flat_map(|line| line.factors.clone()).collect();
    let guesses = located.steps.iter().flat_map(|(step, _)| {
        let open: Vec<_> = step.factors.iter().copied().filter(|factor| !cured.contains(factor)).collect();
        guesses(located, step, &open).into_iter().filter(|line| !line.factors.is_empty()).take(GUESSES_PER_STEP)
    });
    let instructions = located.steps.iter().filter_map(|(step, _)| instruction_of(located, step));
    let mut lines: Vec<SourceLine> = Vec::new();
    for line in proved.into_iter().chain(guesses).chain(instructions) {
        match lines.iter_mut().find(|known| known.file == line.file && known.line == line.line) {
            Some(known) => {
                known.factors = BTreeSet::from_iter(known.factors.drain(..).chain(line.factors)).into_iter().collect()
            }
            None => lines.push(line),
        }
    }
    lines.truncate(MOST_LINES);
    lines
}

/// For a step of a Dockerfile whose own line lies in another file, or that no factor was shown to move.
fn instruction_of(located: &LocatedSteps, step: &Step) -> Option<SourceLine> {
    let image = step.image.as_ref()?;
    let is_elsewhere =
        step.invocation.ran_by.as_ref().is_some_and(|caller| caller.file.as_ref() != Some(&image.dockerfile));
    let line = SourceLine::at(&image.dockerfile, located.scripts.get(&image.dockerfile)?, image.line?);
    (is_elsewhere || step.factors.is_empty()).then(|| SourceLine {
        factors: step.factors.clone(),
        advice: step.advice.trim_end_matches('.').into(),
        ..line
    })
}

/// The step's own code, then the commands that fed it and asked about a factor, and last the line that ran it.
fn guesses(located: &LocatedSteps, step: &Step, factors: &[Factor]) -> Vec<SourceLine> {
    let line_of = |invocation: &Invocation, factors: Vec<Factor>| {
        let caller = invocation.ran_by.as_ref()?;
        let file = caller.file.as_ref()?;
        let line = SourceLine::at(file, located.scripts.get(file)?, caller.line.as_ref()?.number);
        Some(SourceLine { factors, advice: step.advice.trim_end_matches('.').into(), ..line })
    };
    let in_code = step.candidates.iter().map(|Candidate { line, .. }| SourceLine {
        factors: line.factors.iter().copied().filter(|factor| factors.contains(factor)).collect(),
        ..line.clone()
    });
    let in_code: Vec<_> = in_code.filter(|line| !line.factors.is_empty()).collect();
    let asked_about = |feeder: &Invocation| {
        factors.iter().copied().filter(|factor| feeder.asked.iter().any(|asked| asked.depends_on(*factor))).collect()
    };
    let feeders = step.fed_by.iter().filter_map(|feeder| line_of(feeder, asked_about(feeder)));
    let mut lines: Vec<_> = in_code.into_iter().chain(feeders).filter(|line| !line.factors.is_empty()).collect();
    let unplaced =
        factors.iter().copied().filter(|factor| lines.iter().all(|line| !line.factors.contains(factor))).collect();
    lines.extend(line_of(&step.invocation, unplaced));
    lines
}
