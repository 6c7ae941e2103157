//! This machine's mirrors and certificates, as pip and cargo would find them, for the jobs that download.

mod cargo;
mod path_tokens;
mod pip;

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use samebits_model::recipe::Variables;
use samebits_model::text::without_login;
use url::Url;

pub use self::path_tokens::PathTokens;
use crate::{NetworkPolicy, Settings};

/// Where our own subprocess looks for crates, if that is not crates.io. It begins with `sparse+` if the index is sparse.
pub const CRATES_INDEX: &str = "SAMEBITS_CRATES_INDEX";

const FOLDER_INSIDE: &str = "/.samebits/registries";
const CERTIFICATES: [&str; 5] =
    ["SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"];
/// The variables, beside those, that may name a file or a folder.
const PATHS: [&str; 5] = ["PIP_CERT", "PIP_FIND_LINKS", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "CARGO_HTTP_CAINFO"];

#[derive(Default)]
pub struct Registries {
    pub variables: Variables,
    /// What those name on this machine, and where a job finds it.
    pub mounts: Vec<(PathBuf, String)>,
    /// For `~/.cargo/config.toml`. An offline build needs it too, since cargo files its downloads by registry.
    pub cargo_config: Option<String>,
}

impl Registries {
    pub fn read(settings: &Settings) -> Result<Self> {
        let cargo = cargo::Config::read()?;
        let mut variables: Variables =
            CERTIFICATES.iter().filter_map(|name| Some((name.to_string(), env::var(name).ok()?))).collect();
        variables.extend(pip::variables()?.into_iter().chain(cargo.variables()));
        // It holds links into the rest of the system, and is what every program reads anyway.
        variables.retain(|name, value| !value.is_empty() && (name != "SSL_CERT_DIR" || value != "/etc/ssl/certs"));
        if !matches!(settings.network, NetworkPolicy::Host) {
            // Any team's `prepare` could print the operator's password.
            variables.retain(|name, _| !name.ends_with("_PROXY"));
            variables.values_mut().for_each(|value| *value = without_login(value));
            // A password with a bare slash is still there, and makes its URL malformed.
            let has_password = |word: &str| word.contains("://") && word.contains('@') && Url::parse(word).is_err();
            ensure!(
                !variables.values().flat_map(|value| value.split_whitespace()).any(has_password),
                "a mirror's URL in this machine's settings is malformed; write a slash in its password as %2F"
            );
        }
        let mut registries = Self { cargo_config: cargo.for_home(), ..Self::default() };
        for (name, value) in variables {
            let value = match &*name {
                name if !CERTIFICATES.contains(&name) && !PATHS.contains(&name) => value,
                "PIP_FIND_LINKS" | "PIP_EXTRA_INDEX_URL" => {
                    map_words(&value, |word| registries.mount_for_job(word, settings))
                }
                _ => registries.mount_for_job(&value, settings),
            };
            registries.variables.extend((!value.is_empty()).then_some((name, value)));
        }
        Ok(registries)
    }

    /// What a job calls this URL or path. Empty for a path that is not there.
    fn mount_for_job(&mut self, location: &str, settings: &Settings) -> String {
        let (scheme, path) = match Url::parse(location) {
            Ok(url) if url.scheme() == "file" => ("file://", url.to_file_path().unwrap_or_default()),
            Ok(_) => return location.into(),
            Err(_) => match location.strip_prefix("~/") {
                Some(in_home) => ("", env::home_dir().unwrap_or_default().join(in_home)),
                None => ("", location.into()),
            },
        };
        // A relative path counts from the build's folder, and is no business of this machine's.
        let Some(path) = path.is_absolute().then(|| path.canonicalize().ok()).flatten() else { return String::new() };
        if !settings.isolate {
            return format!("{scheme}{}", path.display());
        }
        let inside = format!("{FOLDER_INSIDE}/{}", self.mounts.len());
        if let Some((_, inside)) = self.mounts.iter().find(|(shown, _)| *shown == path) {
            return format!("{scheme}{inside}");
        }
        self.mounts.push((path, inside.clone()));
        format!("{scheme}{inside}")
    }
}

fn map_words(value: &str, convert: impl FnMut(&str) -> String) -> String {
    value.split_whitespace().map(convert).collect::<Vec<_>>().join(" ").trim().into()
}

/// `None` for a file that is not there, or is not ours to read.
fn read_if_there(file: &Path) -> Option<String> {
    std::fs::read(file).ok().map(|bytes| String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
}
