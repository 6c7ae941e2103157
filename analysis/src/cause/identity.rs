//! Names of hosts and users, known only by the words around them. A plan's own values overrule this guess.

use std::sync::LazyLock;

use samebits_model::difference::Cause;
use samebits_model::factor::Factor;

use super::{Change, Pattern, locale, pattern};

pub(super) static HOST: Pattern = Pattern {
    pattern: LazyLock::new(|| {
        pattern(
            r#"(?i: (?: built | compiled | made | generated | configured ) \x20on (?: \x20host )? :? \x20+
                  | (?: \b | _ | build ) (?: host (?: _?name )? ) ["']? (?: \x20*[:=]\x20* ["']? | \x20+" ) )
            ( [A-Za-z] [\w-]* (?: \.[\w-]+ )* )"#,
        )
    }),
    classify: |change| guess(change, Factor::Hostname, Cause::Hostname),
};

pub(super) static USER: Pattern = Pattern {
    pattern: LazyLock::new(|| {
        pattern(
            r#"(?i: (?: built | compiled | packaged ) [\x20_-]by ["']? (?: \x20*[:=] )? \x20* ["']?
                  | (?: \b | _ | build ) (?: user (?: _?name )? | logname ) ["']? (?: \x20*[:=]\x20* ["']? | \x20+" ) )
            ( [A-Za-z_] [\w-]* )"#,
        )
    }),
    classify: |change| guess(change, Factor::User, Cause::Username),
};

/// As in a kernel's banner. The lack of a dot after the host tells it from a mail address.
pub(super) static USER_AT_HOST: Pattern = Pattern {
    pattern: LazyLock::new(|| pattern(r#"(?: ^ | [\x20("] ) ( [a-z_][\w-]* ) @ [A-Za-z][\w-]* (?: $ | [\s)",\x00] )"#)),
    classify: |change| guess(change, Factor::User, Cause::Username),
};

/// The user before the `@` has been claimed by now, and reads as `\x01`.
pub(super) static HOST_AFTER_USER: Pattern = Pattern {
    pattern: LazyLock::new(|| pattern(r"\x01 @ ( [A-Za-z][\w-]* (?: \.[\w-]+ )* )")),
    classify: |change| guess(change, Factor::Hostname, Cause::Hostname),
};

fn guess(change: &Change, factor: Factor, cause: Cause) -> Vec<Cause> {
    let is_something_else = |word: &[u8]| {
        locale::is_english_calendar_name(word) || super::mentions(word, &["linux", "darwin", "windows", "gcc", "clang"])
    };
    // `hostname -s` prints only the start of a planned name.
    let fits = |clue: &samebits_model::factor::Clue| {
        clue.a.as_bytes().starts_with(change.words().a) && clue.b.as_bytes().starts_with(change.words().b)
    };
    let fits_plan = change.clues_of(factor).next().is_none() || change.clues_of(factor).any(fits);
    (fits_plan && !change.words().any(is_something_else)).then_some(cause).into_iter().collect()
}
