//! cargo's settings for registries. Its tokens can publish, so no job gets them.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use samebits_model::recipe::Variables;
use samebits_model::text::without_login;
use serde::{Deserialize, Serialize};

use super::{CRATES_INDEX, read_if_there};

const CRATES_IO: &str = "crates-io";

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Config {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    source: BTreeMap<String, Source>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    registries: BTreeMap<String, Registry>,
    #[serde(skip_serializing)]
    http: Http,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
struct Source {
    replace_with: Option<String>,
    registry: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct Registry {
    index: Option<String>,
}

#[derive(Default, Deserialize)]
struct Http {
    cainfo: Option<PathBuf>,
    proxy: Option<String>,
}

impl Config {
    pub fn read() -> Result<Self> {
        let home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
        let working_folder = env::current_dir().unwrap_or_default();
        let mut config = Self::default();
        // The nearest wins.
        for folder in working_folder.ancestors().map(|folder| folder.join(".cargo")).chain(home) {
            let mut files = ["config", "config.toml"].into_iter().map(|name| folder.join(name));
            let Some((file, text)) = files.find_map(|file| Some((file.clone(), read_if_there(&file)?))) else {
                continue;
            };
            // The whole error quotes a line, which may hold a token.
            let outer = toml::from_str(&text)
                .map_err(|error| anyhow!("cannot read cargo's settings in {}: {}", file.display(), error.message()))?;
            config.fall_back_on(outer, folder.parent().unwrap_or(&folder));
        }
        for (name, index) in
            env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
        {
            if let Some(registry) = name.strip_prefix("CARGO_REGISTRIES_").and_then(|rest| rest.strip_suffix("_INDEX"))
            {
                let is_it = |known: &&String| known.to_uppercase().replace('-', "_") == registry;
                let wanted = config.source.values().filter_map(|source| source.replace_with.as_ref());
                let known = config.registries.keys().chain(wanted).find(is_it).cloned();
                config.registries.insert(
                    known.unwrap_or(registry.to_lowercase().replace('_', "-")),
                    Registry { index: Some(index) },
                );
            }
        }
        Ok(config)
    }

    /// Its relative paths count from `folder`.
    fn fall_back_on(&mut self, outer: Self, folder: &Path) {
        for (name, source) in outer.source {
            self.source.entry(name).or_insert(source);
        }
        for (name, registry) in outer.registries.into_iter().filter(|(_, registry)| registry.index.is_some()) {
            self.registries.entry(name).or_insert(registry);
        }
        self.http.cainfo = self.http.cainfo.take().or(outer.http.cainfo.map(|file| folder.join(file)));
        self.http.proxy = self.http.proxy.take().or(outer.http.proxy);
    }

    pub fn variables(&self) -> Variables {
        let settings = [
            ("CARGO_HTTP_CAINFO", self.http.cainfo.as_ref().map(|file| file.to_string_lossy().into_owned())),
            ("CARGO_HTTP_PROXY", self.http.proxy.clone()),
        ];
        let set = settings.into_iter().filter_map(|(name, value)| Some((name.into(), env::var(name).ok().or(value)?)));
        set.chain(self.mirror().map(|(_, index)| (CRATES_INDEX.into(), index))).collect()
    }

    /// The mirror and the named registries. A folder of vendored crates is no mirror, since no job could read it.
    pub fn for_home(&self) -> Option<String> {
        let registry = |(name, registry): (&String, &Registry)| {
            Some((name.clone(), Registry { index: Some(without_login(registry.index.as_ref()?)) }))
        };
        let mut config = Self { registries: self.registries.iter().filter_map(registry).collect(), ..Self::default() };
        if let Some((name, index)) = self.mirror() {
            config.source.insert(CRATES_IO.into(), Source { replace_with: Some(name.into()), registry: None });
            if !config.registries.contains_key(name) {
                config.source.insert(name.into(), Source { registry: Some(without_login(&index)), replace_with: None });
            }
        }
        toml::to_string(&config).ok().filter(|text| !text.is_empty())
    }

    /// The name and the index of the registry that stands in for crates.io.
    fn mirror(&self) -> Option<(&str, String)> {
        let replacement = |name: &&str| self.source.get(*name)?.replace_with.as_deref();
        let name = std::iter::successors(replacement(&CRATES_IO), replacement).take(self.source.len()).last()?;
        let as_source = self.source.get(name).and_then(|source| source.registry.clone());
        let index = as_source.or_else(|| self.registries.get(name)?.index.clone())?;
        (!index.contains("file://")).then_some((name, index))
    }
}
