//! Times, counts and shares as people read them.

use chrono::{DateTime, Utc};
pub use samebits_model::text::counted;

pub fn when(time: &DateTime<Utc>) -> String {
    time.format("%Y-%m-%d %H:%M UTC").to_string()
}

pub fn age(time: &DateTime<Utc>) -> String {
    let minutes = (Utc::now() - *time).num_minutes();
    match minutes {
        ..1 => "under a minute".into(),
        1..120 => counted(minutes, "minute"),
        120..2880 => counted(minutes / 60, "hour"),
        _ => counted(minutes / 1440, "day"),
    }
}

pub fn short_commit(commit: &str) -> &str {
    commit.get(..7).unwrap_or(commit)
}

pub fn short_ref(name: &str) -> &str {
    name.strip_prefix("refs/heads/").or(name.strip_prefix("refs/")).unwrap_or(name)
}

/// For an SVG length. A part of nothing is 0%.
pub fn percent(part: f64, whole: f64) -> String {
    format!("{:.2}%", if whole > 0.0 { 100.0 * part / whole } else { 0.0 })
}
