//! What a pull request may change of its own check.

use serde_json::{Map, Value};

use super::{Recipe, Vary};

impl Recipe {
    /// The keys at the top whose values differ. A check from a hook ignores `name` and `against`.
    pub fn keys_changed_from(&self, base: &Recipe) -> Vec<String> {
        let keys =
            |recipe: &Recipe| match serde_json::to_value(Self { name: String::new(), against: None, ..recipe.clone() })
            {
                Ok(Value::Object(keys)) => keys,
                _ => Map::new(),
            };
        let (ours, theirs) = (keys(self), keys(base));
        let dropped = theirs.keys().filter(|key| !ours.contains_key(*key));
        ours.keys().filter(|key| ours.get(*key) != theirs.get(*key)).chain(dropped).cloned().collect()
    }

    /// This recipe, judged as the base branch's would be. With no recipe there, it gets no waivers and skips nothing.
    pub fn held_to(mut self, base: Option<&Recipe>) -> Self {
        let Some(base) = base else {
            return Self { allow: Vec::new(), vary: Vary { skip: Vec::new(), ..self.vary }, ..self };
        };
        let mut toolchains =
            if self.toolchains.is_empty() { base.toolchains.clone() } else { base.toolchains_or_default() };
        toolchains.retain(|theirs| self.toolchains.iter().all(|ours| ours.name != theirs.name));
        self.toolchains.extend(toolchains);
        // These make a difference vanish without fixing it. Setting TZ or LC_ALL is a real fix.
        for variable in ["HOME", "TMPDIR", "PATH", "GLIBC_TUNABLES"] {
            let declares = |recipe: &Recipe| {
                recipe.effective_toolchains().iter().any(|toolchain| toolchain.env.contains_key(variable))
            };
            if !declares(base) {
                self.env.remove(variable);
                self.toolchains.iter_mut().for_each(|toolchain| drop(toolchain.env.remove(variable)));
            }
        }
        Self {
            artifacts: base.artifacts.clone(),
            allow: base.allow.clone(),
            vary: base.vary.clone(),
            runs: self.runs.max(base.runs),
            hosts: self.hosts.max(base.hosts),
            expect: self.expect.or(base.expect),
            ..self
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::recipe::{Recipe, Syntax};

    #[test]
    fn a_first_toolchain_does_not_push_the_default_out() {
        let recipe = |extra: &str| {
            Recipe::parse(format!("name = 'a'\nbuild = 'b'\nartifacts = ['c']\n{extra}").as_bytes(), Syntax::Toml)
                .unwrap()
        };
        let held = recipe("toolchain = [{ name = 'lenient' }]").held_to(Some(&recipe("")));
        assert_eq!(Vec::from_iter(held.toolchains.iter().map(|toolchain| &toolchain.name)), ["lenient", "default"]);
    }
}
