//! Runs a reproducer's step, to see whether its output varies.

use std::fs;

use anyhow::{Context, Result, bail};
use samebits_executor::{BlobStore, folder};
use samebits_model::digest::Digest;
use samebits_model::plan::FIRST_STRESS_ROUND;
use samebits_model::recipe::{Origin, check_inner_path};
use samebits_model::task::{Leftovers, Outcome, Purpose, Script, Tracing, Work};
use samebits_sandbox::tree::Scratch;

use super::case::{Case, INPUTS, MANIFEST, OUTPUT, Side};
use crate::local::LocalRunner;
use crate::terminal::progress;

pub const MOST_TRIES: u32 = 100;
const FEWEST_TRIES: u32 = 8;
/// A test may take this many times the tries that the last ones needed.
const MARGIN: u32 = 3;
const KEPT_ROUNDS: usize = 8;

/// A case with its inputs packed.
pub struct Trial<'a> {
    runner: &'a LocalRunner,
    case: &'a mut Case,
    snapshot: Digest,
}

impl<'a> Trial<'a> {
    /// `candidate` stands in for the input.
    pub fn new(runner: &'a LocalRunner, case: &'a mut Case, candidate: Option<&[u8]>) -> Result<Self> {
        let scratch = Scratch::inside(runner.scratch())?;
        let (copy, archive) = (scratch.path().join(INPUTS), scratch.path().join("inputs.tar.zst"));
        case.copy_inputs(&copy)?;
        if let Some(candidate) = candidate {
            let input = case.manifest.input.as_deref().filter(|input| check_inner_path(input).is_ok());
            let input = input.with_context(|| format!("the step has no input to replace; name one in {MANIFEST}"))?;
            fs::write(copy.join(input), candidate)?;
        }
        folder::pack_whole(&copy, &archive)?;
        let origin = Origin::Upload { sha256: runner.store.keep(&archive)? };
        match runner.perform(&Work::Fetch { origin, timeout: case.manifest.timeout, recipe: None })?.outcome {
            Outcome::Snapshot(snapshot) => Ok(Self { runner, case, snapshot: snapshot.sha256 }),
            _ => bail!("the inputs cannot be unpacked"),
        }
    }

    /// A step that fails does not differ, or a reducer would head for an input that merely breaks it.
    pub fn differs(&mut self) -> Result<bool> {
        if !self.case.manifest.rounds.is_empty() {
            return self.differs_by_seed();
        }
        let (step, [held, varied]) = (self.case.step()?, &self.case.manifest.sides);
        let Some(first) = self.output(&step, held)? else { return Ok(false) };
        for _ in 0..self.case.manifest.tries {
            match self.output(&step, varied)? {
                Some(other) if other == first => {}
                other => return Ok(other.is_some()),
            }
        }
        Ok(false)
    }

    /// A fault grows rarer as its input shrinks. So the seeds that last showed it go first, and the tries follow what it takes.
    fn differs_by_seed(&mut self) -> Result<bool> {
        let known = &self.case.manifest.rounds;
        let fresh = (FIRST_STRESS_ROUND..).filter(|round| !known.contains(round));
        let mut rounds: Vec<_> =
            known.iter().copied().chain(fresh).take(self.case.manifest.tries as usize + 1).collect();
        let Some(differing) = self.first_differing(&rounds)? else { return Ok(false) };

        let needed = rounds.iter().position(|round| *round == differing).unwrap_or(1);
        rounds.truncate((needed + 1).max(known.len()));
        rounds[1..=needed].rotate_right(1);
        rounds.truncate(KEPT_ROUNDS);
        let manifest = &mut self.case.manifest;
        let wanted = MARGIN * needed as u32;
        let tries = if manifest.rounds.len() == 1 { wanted } else { manifest.tries.midpoint(wanted) };
        (manifest.rounds, manifest.tries) = (rounds, tries.clamp(FEWEST_TRIES, MOST_TRIES));
        Ok(true)
    }

    /// The first of these rounds of the second plan whose output is not that of the first. `None` too if the step fails.
    pub fn first_differing(&self, rounds: &[u32]) -> Result<Option<u32>> {
        let script = self.script(&self.case.step()?, &self.case.manifest.sides[1]);
        let result = self.runner.perform(&Work::TryRounds { script, output: OUTPUT.into(), rounds: rounds.into() })?;
        let Outcome::TriedRounds { differing } = result.outcome else {
            progress(format_args!("the step failed: {}", result.log_tail.trim()));
            return Ok(None);
        };
        Ok(differing)
    }

    /// The blob that a command leaves in [`OUTPUT`], unless it fails.
    pub fn output(&self, command: &str, side: &Side) -> Result<Option<Digest>> {
        let script = self.script(command, side);
        let result =
            self.runner.perform(&Work::Build { script, purpose: Purpose::Repeat, artifacts: vec![OUTPUT.into()] })?;
        let Outcome::Built { artifacts } = result.outcome else {
            progress(format_args!("the step failed: {}", result.log_tail.trim()));
            return Ok(None);
        };
        Ok(artifacts.first().map(|artifact| artifact.sha256))
    }

    fn script(&self, command: &str, Side { plan, env }: &Side) -> Script {
        Script {
            base_images: None,
            leftovers: Leftovers::default(),
            compiled_by_prepare: Vec::new(),
            command: command.into(),
            toolchain: "default".into(),
            image: self.case.manifest.image.clone(),
            snapshot: self.snapshot,
            subdir: None,
            env: env.clone(),
            plan: plan.clone(),
            timeout: self.case.manifest.timeout,
            network: false,
            tracing: Tracing::Off,
        }
    }
}
