//! What was typed into a form, and what was wrong with it, so that a refusal loses nothing.

use samebits_model::api::Problem;

#[derive(Default)]
pub struct Form {
    values: Vec<(String, String)>,
    pub problem: Option<Problem>,
}

impl Form {
    pub fn new<Name: Into<String>>(values: impl IntoIterator<Item = (Name, String)>) -> Self {
        Self { values: values.into_iter().map(|(name, value)| (name.into(), value)).collect(), problem: None }
    }

    /// As it was typed; empty if it was not sent.
    pub fn get(&self, name: &str) -> &str {
        self.values.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    /// Trimmed; `None` if it was left empty.
    pub fn filled(&self, name: &str) -> Option<&str> {
        Some(self.get(name).trim()).filter(|value| !value.is_empty())
    }

    /// The values of the boxes of this name that were ticked.
    pub fn all(&self, name: &str) -> Vec<&str> {
        self.values.iter().filter(|(key, _)| key == name).map(|(_, value)| value.as_str()).collect()
    }

    /// The lines that are not empty, trimmed.
    pub fn lines(&self, name: &str) -> Vec<&str> {
        self.get(name).lines().map(str::trim).filter(|line| !line.is_empty()).collect()
    }

    /// Whether any field whose name begins so was filled in.
    pub fn has_any(&self, prefix: &str) -> bool {
        self.values.iter().any(|(name, value)| name.starts_with(prefix) && !value.trim().is_empty())
    }

    pub(crate) fn has(&self, name: &str, value: &str) -> bool {
        self.all(name).contains(&value)
    }

    pub(crate) fn complaint(&self, name: &str) -> Option<&str> {
        let detail = &self.problem.as_ref().filter(|problem| problem.field.as_deref() == Some(name))?.detail;
        Some(detail.strip_prefix(&format!("{name}: ")).unwrap_or(detail))
    }

    /// The lines of a field around the one at fault, each with its number and whether it is that one.
    pub(crate) fn lines_at_fault(&self, name: &str) -> Vec<(usize, &str, bool)> {
        let Some(line) = self.problem.as_ref().and_then(|problem| problem.line) else { return Vec::new() };
        let numbered = (1..).zip(self.get(name).split('\n')).filter(|(number, _)| line.abs_diff(*number) <= 3);
        numbered.map(|(number, text)| (number, text.trim_end(), number == line)).collect()
    }
}
