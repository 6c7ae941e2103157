//! Writes a recipe as its author would.

use super::{Recipe, Syntax};

impl Recipe {
    /// Without the keys that have their default.
    pub fn to_toml(&self) -> String {
        let table = |recipe: &Self| toml::Table::try_from(recipe).expect("a recipe is a table with text keys");
        let least = Self::parse(br#"{"name": "-", "build": "-", "artifacts": ["-"]}"#, Syntax::Json);
        let defaults = table(&least.expect("this recipe is valid"));
        let mut keys = table(self);
        keys.retain(|key, value| defaults.get(key) != Some(value) || matches!(key, "name" | "build" | "artifacts"));
        // In the order of a build, which the table has lost.
        let order = ["name", "package", "prepare", "build", "artifacts"];
        let first: String = order
            .into_iter()
            .filter_map(|key| Some(toml::Table::from_iter([(key.to_owned(), keys.remove(key)?)]).to_string()))
            .collect();
        format!("{first}{keys}")
    }
}
