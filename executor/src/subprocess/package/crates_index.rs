//! A cargo registry's sparse index.

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use samebits_model::digest::Digest;
use samebits_model::package::Purl;
use samebits_model::text::without_login;
use samebits_sandbox::CRATES_INDEX;
use serde::Deserialize;
use url::Url;

use super::{Listed, download, read_text};

const DEFAULT_INDEX: &str = "sparse+https://index.crates.io/";

#[derive(Deserialize)]
struct Config {
    /// Where crates are, perhaps with markers.
    dl: String,
}

#[derive(Deserialize)]
struct Version {
    name: String,
    vers: String,
    cksum: Digest,
    pubtime: Option<DateTime<Utc>>,
}

pub fn find(purl: &Purl) -> Result<Listed> {
    let configured = std::env::var(CRATES_INDEX).unwrap_or(DEFAULT_INDEX.into());
    let index = purl.index.as_deref().or(configured.strip_prefix("sparse+"));
    let index =
        index.context("cargo's mirror is a git index; give a sparse one, in its settings or with ?repository_url=")?;
    let index = Url::parse(&format!("{}/", without_login(index).trim_end_matches('/')))?;

    let lower = purl.name.to_lowercase();
    let request = download::get(index.join(&format!("{}/{lower}", prefix(&lower)))?.as_str())?;
    let page =
        download::send_if_there(request)?.with_context(|| format!("there is no crate {} at {index}", purl.name))?;
    // Build metadata, as in 1.0.0+zlib, need not be given.
    let is_it =
        |version: &Version| version.vers == purl.version || version.vers.split('+').next() == Some(&purl.version);
    let version = read_text(page)?.lines().filter_map(|line| serde_json::from_str(line).ok()).find(is_it);
    let Version { name, vers, cksum, pubtime } =
        version.with_context(|| format!("there is no version {} of {} at {index}", purl.version, purl.name))?;
    // Both go into a recipe.
    Purl::new(purl.ecosystem, &name, &vers).map_err(anyhow::Error::msg).context("the index is malformed")?;

    let config = read_text(download::send(download::get(index.join("config.json")?.as_str())?)?)?;
    let Config { dl } = serde_json::from_str(&config).with_context(|| format!("{index} has no valid config.json"))?;
    let template =
        if dl.contains('{') { dl } else { format!("{}/{{crate}}/{{version}}/download", dl.trim_end_matches('/')) };
    let markers = [
        ("{crate}", name.clone()),
        ("{version}", vers.clone()),
        ("{prefix}", prefix(&name)),
        ("{lowerprefix}", prefix(&lower)),
        ("{sha256-checksum}", cksum.to_string()),
    ];
    let url = markers.iter().fold(template, |url, (marker, value)| url.replace(marker, value));
    Ok(Listed {
        name: format!("{name}-{vers}.crate"),
        url: index.join(&url)?,
        sha256: Some(cksum),
        uploaded_at: pubtime,
    })
}

/// The folder of a crate's file in an index. Names are ASCII.
fn prefix(name: &str) -> String {
    match name.len() {
        length @ ..=2 => length.to_string(),
        3 => format!("3/{}", &name[..1]),
        _ => format!("{}/{}", &name[..2], &name[2..4]),
    }
}
