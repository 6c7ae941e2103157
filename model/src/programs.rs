//! Kinds of program, by the name that they are called by.

const SHELLS: [&str; 7] = ["sh", "dash", "bash", "ash", "ksh", "mksh", "zsh"];

const PLAIN_TOOLS: [&str; 30] = [
    "basename", "cat", "chmod", "cmp", "cp", "cut", "date", "dirname", "echo", "env", "expr", "grep", "gzip", "head",
    "install", "ln", "ls", "mkdir", "mv", "printf", "rm", "rmdir", "sed", "sort", "tail", "tee", "touch", "tr", "uniq",
    "wc",
];

const INTERPRETERS: [&str; 9] = ["python", "perl", "node", "ruby", "java", "php", "lua", "guile", "tclsh"];

pub fn is_shell(program: &str) -> bool {
    SHELLS.contains(&program)
}

/// A shell or a small system tool. No order in its output follows an address or a seed.
pub fn is_plain_tool(program: &str) -> bool {
    is_shell(program) || PLAIN_TOOLS.contains(&program)
}

/// Of any version, such as `python3.12`.
pub fn is_interpreter(program: &str) -> bool {
    INTERPRETERS.contains(&program.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.'))
}
