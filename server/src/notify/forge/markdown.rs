//! Text from builds, as Markdown code. Escaping is not enough: forges find mentions and links in escaped text too.

use samebits_model::text::{clip, readable};

const SPAN_BYTES: usize = 300;

pub fn code(text: &str) -> String {
    let line = clip(&readable(text.as_bytes()).replace('\n', " "), SPAN_BYTES);
    let fence = fence(&line, 1);
    format!("{fence} {} {fence}", if line.trim().is_empty() { "(nothing)" } else { &line })
}

/// `None` for text that would not come through as it is. GitLab could take a line that begins with `/` for a command.
pub fn block(language: &str, text: &str) -> Option<String> {
    let is_command = |line: &str| line.strip_prefix('/').is_some_and(|rest| rest.starts_with(char::is_alphabetic));
    let (is_plain, fence) = (readable(text.as_bytes()) == text && !text.lines().any(is_command), fence(text, 3));
    let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    is_plain.then(|| format!("{fence}{language}\n{text}{end}{fence}"))
}

/// Longer than any run of backticks in the text.
fn fence(text: &str, shortest: usize) -> String {
    "`".repeat(text.split(|character| character != '`').map(|run| run.len() + 1).fold(shortest, usize::max))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_ends_its_own_code() {
        assert_eq!(code("`` @all\r\n# x"), "``` `` @all # x ```");
        assert_eq!(block("diff", "+```\n+@all\n").unwrap(), "````diff\n+```\n+@all\n````");
        assert_eq!([block("", "a\n/merge\n"), block("", "a\r```\r@all")], [None, None]);
    }
}
