//! Refuses a study that cannot be run, and names the field.

use super::{Arm, Bisection, Experiment, Study};
use crate::limits;
use crate::recipe::{Recipe, check_inner_path, check_name, check_revision};

/// The field at fault, and what is wrong with it.
type Refusal = (&'static str, String);

impl Study {
    pub fn validate(&self, recipe: &Recipe) -> Result<(), Refusal> {
        let advice = "a study needs the commands; give the recipe that `samebits verify` prints";
        require(recipe.package.is_none() || !recipe.build.is_empty(), "recipe.package", advice)?;
        let has_commits =
            self.repository.is_some() || recipe.source.as_ref().is_some_and(|source| source.git.is_some());
        let subdir = self.repository.as_ref().and_then(|repository| repository.subdir.as_deref());
        subdir.map_or(Ok(()), check_inner_path).map_err(|message| ("repository.subdir", message))?;
        match (&self.experiment, &self.bisection) {
            (Some(experiment), None) => experiment.validate(recipe, has_commits),
            (None, Some(bisection)) => bisection.validate(recipe, has_commits),
            _ => Err(("experiment", "give exactly one of `experiment` and `bisection`".into())),
        }
    }
}

impl Experiment {
    fn validate(&self, recipe: &Recipe, has_commits: bool) -> Result<(), Refusal> {
        require(!self.arms.is_empty() || !self.flags.is_empty(), "experiment.arms", "give an arm, or a list of flags")?;
        require((2..=limits::RUNS).contains(&self.runs), "experiment.runs", format!("must be 2 to {}", limits::RUNS))?;
        let runs = self.runs as usize * (self.arms.len() + 1);
        let too_many = format!("that takes {runs} runs, and the limit is {}", limits::STUDY_RUNS);
        require(runs <= limits::STUDY_RUNS as usize, "experiment.arms", too_many)?;
        require(self.flags.len() <= limits::FLAGS, "experiment.flags", format!("give at most {}", limits::FLAGS))?;
        for (index, flag) in self.flags.iter().enumerate() {
            let is_word =
                (1..=200).contains(&flag.len()) && !flag.contains(|c: char| c.is_whitespace() || c.is_control());
            require(is_word, "experiment.flags", format!("{flag:?} is not one word"))?;
            require(!self.flags[..index].contains(flag), "experiment.flags", format!("{flag} is given twice"))?;
        }
        let flagged = Recipe { env: [(self.variable.clone(), String::new())].into(), ..recipe.clone() };
        flagged.check().map_err(|message| ("experiment.variable", message))?;
        for (index, arm) in self.arms.iter().enumerate() {
            let is_new = arm.name != "control" && self.arms[..index].iter().all(|other| other.name != arm.name);
            require(is_new, "experiment.arms", format!("there is already an arm called {:?}", arm.name))?;
            arm.validate(recipe, has_commits)
                .map_err(|message| ("experiment.arms", format!("in the arm {:?}: {message}", arm.name)))?;
        }
        Ok(())
    }
}

impl Arm {
    fn validate(&self, recipe: &Recipe, has_commits: bool) -> Result<(), String> {
        check_name(&self.name)?;
        if *self == (Self { name: self.name.clone(), ..Self::default() }) {
            return Err("nothing sets it apart from the control".into());
        }
        let build = self.build.clone().unwrap_or_else(|| recipe.build.clone());
        Recipe { env: self.env.clone(), build, ..recipe.clone() }.check()?;
        check_toolchain(recipe, self.toolchain.as_deref())?;
        if self.patch.as_ref().is_some_and(|patch| patch.contains('\0')) {
            return Err("its patch holds a NUL".into());
        }
        self.rev.as_deref().map_or(Ok(()), |rev| if has_commits { check_revision(rev) } else { Err(NO_COMMITS.into()) })
    }
}

impl Bisection {
    fn validate(&self, recipe: &Recipe, has_commits: bool) -> Result<(), Refusal> {
        require(has_commits, "bisection", NO_COMMITS)?;
        check_revision(&self.good).map_err(|message| ("bisection.good", message))?;
        check_revision(&self.bad).map_err(|message| ("bisection.bad", message))?;
        require(
            (Self::RAREST..1.0).contains(&self.rate),
            "bisection.rate",
            format!("must be at least {}, and under 1", Self::RAREST),
        )?;
        require((0.5..1.0).contains(&self.confidence), "bisection.confidence", "must be at least 0.5, and under 1")?;
        check_toolchain(recipe, self.toolchain.as_deref()).map_err(|message| ("bisection.toolchain", message))?;
        let artifacts = self.changed.clone().map_or_else(|| recipe.artifacts.clone(), |glob| vec![glob]);
        Recipe { artifacts, ..recipe.clone() }.check().map_err(|message| ("bisection.changed", message))
    }
}

const NO_COMMITS: &str = "it takes commits, and the recipe's source is not a git repository";

fn check_toolchain(recipe: &Recipe, name: Option<&str>) -> Result<(), String> {
    match name.filter(|name| recipe.effective_toolchains().iter().all(|toolchain| toolchain.name != *name)) {
        Some(name) => Err(format!("the recipe has no toolchain called {name:?}")),
        None => Ok(()),
    }
}

fn require(holds: bool, field: &'static str, message: impl Into<String>) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err((field, message.into())) }
}
