//! Looks into a service's Postgres, for what the API rightly hides.

use std::process::Command;

use super::service::Service;
use super::stderr;

impl Service {
    pub fn database_url(&self) -> String {
        let state = std::fs::read_to_string(self.data().join("postgres/data/postmaster.pid")).unwrap();
        format!("postgres:///postgres?host={}&port=5432&user=samebits", state.lines().nth(4).unwrap())
    }

    pub fn sql(&self, query: &str) -> String {
        sql(&self.database_url(), query)
    }
}

/// One line for each row, with `|` between columns.
pub fn sql(url: &str, query: &str) -> String {
    let output = Command::new("psql").args(["-XAtq", url, "-c", query]).output().unwrap();
    assert!(output.status.success(), "{query}: {}", stderr(&output));
    String::from_utf8_lossy(&output.stdout).trim().into()
}
