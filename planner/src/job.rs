//! The kinds of thing that the planner can be asked to do.

use samebits_model::artifact::Artifact;
use samebits_model::recipe::Recipe;
use samebits_model::study::{Bisection, Experiment, Study, UploadedRepository};

#[derive(Clone)]
pub enum Job {
    Check { recipe: Recipe },
    Compare { files: [Artifact; 2] },
    Experiment { recipe: Recipe, experiment: Experiment, repository: Option<UploadedRepository> },
    Bisect { recipe: Recipe, bisection: Bisection, repository: Option<UploadedRepository> },
}

impl Job {
    /// The study of the recipe, or else its check.
    pub fn of(recipe: Recipe, study: Option<Study>) -> Self {
        match study {
            Some(Study { experiment: Some(experiment), repository, .. }) => {
                Self::Experiment { recipe, experiment, repository }
            }
            Some(Study { bisection: Some(bisection), repository, .. }) => {
                Self::Bisect { recipe, bisection, repository }
            }
            _ => Self::Check { recipe },
        }
    }

    pub fn recipe(&self) -> Option<&Recipe> {
        match self {
            Self::Check { recipe } | Self::Experiment { recipe, .. } | Self::Bisect { recipe, .. } => Some(recipe),
            Self::Compare { .. } => None,
        }
    }

    /// What its report calls the project.
    pub fn name(&self) -> &str {
        match self {
            Self::Check { recipe } | Self::Experiment { recipe, .. } | Self::Bisect { recipe, .. } => &recipe.name,
            Self::Compare { files } => &files[0].path,
        }
    }

    /// Where commits come from, if the recipe's source is not `git`.
    pub(crate) fn repository(&self) -> Option<&UploadedRepository> {
        match self {
            Self::Experiment { repository, .. } | Self::Bisect { repository, .. } => repository.as_ref(),
            Self::Check { .. } | Self::Compare { .. } => None,
        }
    }
}
