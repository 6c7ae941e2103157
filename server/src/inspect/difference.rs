//! One difference, with the bytes around it.

use samebits_model::artifact::Artifact;
use samebits_model::difference::Value;
use samebits_model::inspection::{DifferenceDetail, Excerpt};
use samebits_model::report::Report;
use samebits_model::text::unescape;
use sqlx::types::Json;

use crate::app::App;
use crate::checks::Check;
use crate::checks::comparison::Files;
use crate::error::{Error, Result};

const ROW: u64 = 16;
const CONTEXT: u64 = 2 * ROW;
const LONGEST: u64 = 24 * ROW;

pub async fn detail(app: &App, check: Check, report: &Report, id: &str) -> Result<DifferenceDetail> {
    let difference = report.differences.iter().find(|difference| difference.id == id);
    let difference = difference.ok_or_else(|| Error::not_found("difference"))?;
    let uploads = sqlx::query_scalar!(r#"select files as "files: Json<Files>" from checks where id = $1"#, check.id.0);
    let uploads = uploads.fetch_one(&app.pool).await?;
    let files = uploads.as_ref().map_or_else(|| super::sides(report, difference), |files| files.each_ref().map(Some));

    let mut excerpts = Vec::new();
    for (value, file) in [&difference.a, &difference.b].into_iter().zip(files) {
        excerpts.push(from_file(app, check, value, file).await?.or_else(|| from_value(value)));
    }
    let derived = report.differences.iter().filter(|other| other.follows.as_deref() == Some(id));
    Ok(DifferenceDetail { difference: difference.clone(), derived: derived.cloned().collect(), excerpts })
}

async fn from_file(app: &App, check: Check, value: &Value, file: Option<&Artifact>) -> Result<Option<Excerpt>> {
    let Some((file, at)) = file.zip(value.file_offset) else { return Ok(None) };
    // The file may have been cleaned away since.
    if !crate::blobs::lacking(&app.pool, check.team, &[file.sha256]).await?.is_empty() || at >= file.size {
        return Ok(None);
    }
    let offset = (at - at % ROW).saturating_sub(CONTEXT);
    let end = (at + value.length.min(LONGEST) + CONTEXT).next_multiple_of(ROW).min(file.size);
    let bytes = app.blobs.read(check.team, file.sha256, offset..end).await?;
    Ok(Some(Excerpt { in_file: true, offset, hex: hex::encode(bytes) }))
}

/// A value's text may be a reading of its bytes, such as a date. Only where the lengths agree is it taken for them.
fn from_value(value: &Value) -> Option<Excerpt> {
    let spelled =
        value.text.as_deref().map(unescape).filter(|bytes| !bytes.is_empty() && bytes.len() as u64 == value.length);
    Some(Excerpt { in_file: false, offset: value.offset, hex: value.hex.clone().or(spelled.map(hex::encode))? })
}
