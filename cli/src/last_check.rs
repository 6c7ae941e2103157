//! The last local check of each project, which `fix` and `reproducer` use while nothing has changed.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use samebits_model::digest::Digest;
use samebits_model::machine::Machine;
use samebits_model::recipe::Recipe;
use samebits_model::report::{Report, State, Verdict};

use crate::dirs;

/// An upgrade of a compiler does not show in the key.
const LONGEST_AGE: TimeDelta = TimeDelta::hours(24);

pub struct LastCheck {
    file: PathBuf,
    key: Digest,
}

impl LastCheck {
    /// `None` unless the source is a folder, whose hash is in the recipe by now. A branch could have moved.
    pub fn of(recipe: &Recipe, machine: &Machine) -> Option<Self> {
        recipe.source.as_ref()?.upload?;
        let key = Digest::of(serde_json::to_vec(&(recipe, machine, env!("CARGO_PKG_VERSION"))).ok()?);
        Some(Self { file: dirs::cache_folder()?.join("checks").join(Digest::of(&recipe.name).to_string()), key })
    }

    pub fn load(&self) -> Option<Report> {
        let (key, report): (Digest, Report) = serde_json::from_slice(&fs::read(&self.file).ok()?).ok()?;
        (key == self.key && Utc::now() - report.created_at < LONGEST_AGE).then_some(report)
    }

    /// A build that failed may do so for a reason outside the source, so that report is not kept.
    pub fn save(&self, report: &Report) -> Result<()> {
        if report.state != State::Finished || report.verdict == Some(Verdict::Failed) {
            return Ok(());
        }
        fs::create_dir_all(self.file.with_file_name(""))?;
        let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&self.file)?;
        Ok(serde_json::to_writer(std::io::BufWriter::new(file), &(self.key, report))?)
    }
}
