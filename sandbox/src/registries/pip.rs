//! pip's settings, from its files and variables in its own order.

use std::env;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use configparser::ini::Ini;
use samebits_model::recipe::Variables;

use super::read_if_there;

/// Those that say where packages come from. The others would change what is installed.
const KEYS: [&str; 9] =
    ["index-url", "extra-index-url", "no-index", "find-links", "trusted-host", "cert", "proxy", "timeout", "retries"];

pub fn variables() -> Result<Variables> {
    let mut files = Vec::new();
    for (path, text) in config_files().into_iter().filter_map(|path| Some((path.clone(), read_if_there(&path)?))) {
        let mut ini = Ini::new();
        ini.set_multiline(true);
        ini.set_inline_comment_symbols(Some(&[]));
        files.push(
            ini.read(text).map_err(|error| anyhow!("cannot read pip's settings in {}: {error}", path.display()))?,
        );
    }
    let mut variables = Variables::new();
    for key in KEYS {
        let name = format!("PIP_{}", key.to_uppercase().replace('-', "_"));
        let sections =
            ["global", "install"].into_iter().flat_map(|name| files.iter().filter_map(move |file| file.get(name)));
        let in_files = sections.flatten().filter(|(found, _)| found.replace('_', "-") == key).last();
        let in_files = in_files.and_then(|(_, value)| Some(value.as_ref()?.trim().replace('\n', " ")));
        variables
            .extend(env::var(&name).ok().filter(|value| !value.is_empty()).or(in_files).map(|value| (name, value)));
    }
    Ok(variables)
}

/// A later one wins.
fn config_files() -> Vec<PathBuf> {
    let chosen = env::var_os("PIP_CONFIG_FILE").map(PathBuf::from);
    if chosen.as_ref().is_some_and(|file| file.as_os_str() == "/dev/null") {
        return Vec::new();
    }
    let shared = env::var("XDG_CONFIG_DIRS").unwrap_or("/etc/xdg".into());
    let mut files: Vec<_> = env::split_paths(&shared).map(|folder| folder.join("pip/pip.conf")).collect();
    files.push("/etc/pip.conf".into());
    if let Some(home) = env::home_dir().filter(|_| !chosen.as_ref().is_some_and(|file| file.exists())) {
        let own = env::var_os("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), PathBuf::from);
        files.extend([home.join(".pip/pip.conf"), own.join("pip/pip.conf")]);
    }
    files.extend(env::var_os("VIRTUAL_ENV").map(|folder| PathBuf::from(folder).join("pip.conf")));
    files.extend(chosen);
    files
}
