//! Looks for candidate lines in the code behind each step. The working folder is the source.

use std::collections::BTreeMap;

use samebits_model::line::{Candidate, CodeRole};
use samebits_model::step::Origins;

use super::traces::script;

/// A thousand steps may share a few hundred headers, and each is parsed once.
const MOST_FILES: usize = 500;
const CANDIDATES_PER_STEP: usize = 60;

/// Also adds the text of each file that a fix may change.
pub fn add_candidates(origins: &mut Origins) {
    let mut known: BTreeMap<_, Vec<Candidate>> = BTreeMap::new();
    for step in &mut origins.steps {
        for file in &step.code_files {
            if known.len() < MOST_FILES && !known.contains_key(file) && samebits_patterns::has_rules(file) {
                let found = script(&file.path).map(|source| samebits_patterns::candidates(file, &source));
                known.insert(file.clone(), found.unwrap_or_default());
            }
            let found = known.get(file).map_or(&[][..], Vec::as_slice);
            let room = CANDIDATES_PER_STEP - step.candidates.len();
            step.candidates.extend(found.iter().take(room).cloned());
            if file.role == CodeRole::Describes || found.iter().any(|candidate| !candidate.splices.is_empty()) {
                origins.scripts.extend(script(&file.path).map(|source| (file.path.clone(), source)));
            }
        }
        step.code_files.retain(|file| file.role == CodeRole::Describes);
    }
}
