//! A change that makes a build reproducible, and what rebuilding with it showed.

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use crate::ids::TaskId;
use crate::recipe::Variables;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Fix {
    pub summary: String,
    pub kind: FixKind,
    /// `git apply` takes it in the source folder. It changes the recipe too, if that lies in the source. Not escaped.
    pub patch: Option<String>,
    /// What must change in a recipe that is kept outside the source, and so is not in the patch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recipe: Option<RecipeChange>,
    /// Whether the patched build reproduced with every factor varied, and kept its members, symbols and flags.
    pub verified: bool,
    /// It changes what the program does, as a fixed number for `nproc` may. `samebits fix` then asks for an option.
    #[serde(default)]
    pub changes_behaviour: bool,
    /// What its runs showed: the proof, or what is left.
    pub evidence: String,
    pub runs: Vec<TaskId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum FixKind {
    Source,
    /// At least part of it helps only those who build with this recipe.
    Recipe,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RecipeChange {
    /// Replaces `build`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build: Option<String>,
    /// The `build` that it was made from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old_build: Option<String>,
    /// Joins `env`.
    #[serde(default, skip_serializing_if = "Variables::is_empty")]
    pub env: Variables,
}

impl RecipeChange {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// As it would stand in a recipe.
    pub fn to_toml(&self) -> String {
        toml::to_string(&Self { old_build: None, ..self.clone() }).unwrap_or_default()
    }
}
