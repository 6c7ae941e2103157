//! What a script asks about the machine and its user.

use samebits_model::factor::Factor::{Cpus, GitClone, Hostname, Kernel, Umask, User};

use super::Proposals;
use crate::Change;
use crate::context::{RuleContext, begin_build};

/// Keeps the fields that are the same on every machine of a kind.
pub fn uname(context: &RuleContext) -> Proposals {
    context.is_one_of(&[Hostname, Kernel])?;
    context.each_call(&["uname"], |uname, command| {
        let letters: String =
            uname.argv.iter().skip(1).filter(|word| !word.starts_with("--")).map(String::as_str).collect();
        let kept = letters.replace('a', "sm").replace(['-', 'n', 'r', 'v'], "");
        let text = if kept.is_empty() { "echo unknown".into() } else { format!("uname -{kept}") };
        command.replace(format!("replace `{}` with `{text}`", command.text), text)
    })
}

pub fn fixed_answer(context: &RuleContext) -> Proposals {
    let (names, answer): (&[&str], _) = match context.factor {
        Hostname => (&["hostname"], "unknown"),
        User => (&["whoami", "logname", "id"], "builder"),
        Cpus => (&["nproc", "getconf"], "1"),
        _ => return None,
    };
    context.each_call(names, |asker, command| {
        let wants_number = asker.program == "id" && !asker.argv.iter().skip(1).any(|word| word.contains('n'));
        let text = format!("echo {}", if wants_number { "0" } else { answer });
        // A name is only shown, but a count of processors may size a pool or a table.
        Change {
            changes_behaviour: context.factor == Cpus,
            ..command.replace(format!("replace `{}` with `{text}`", command.text), text)
        }
    })
}

/// Twelve digits are more than git would choose in nearly any repository.
pub fn short_hash(context: &RuleContext) -> Proposals {
    context.is_one_of(&[GitClone])?;
    context.each_call(&["git"], |_, command| command.add_flag("-c core.abbrev=12"))
}

/// The checkout's own modes come from the umask too, and a copy may keep them.
pub fn umask(context: &RuleContext) -> Proposals {
    context.is_one_of(&[Umask])?;
    let in_script = context.add_line(&context.step.invocation, "set umask 022", "umask 022", None);
    let is_in_build = context.project.recipe.build.lines().any(|line| line.trim() == "umask 022");
    let in_build = (!is_in_build).then(|| begin_build("set umask 022", "umask 022"));
    let level = begin_build("level the sources' modes", "chmod -R u=rwX,go=rX .");
    let both = in_build.clone().into_iter().chain([level]).reduce(Change::and);
    Some(in_script.or(in_build).into_iter().chain(both).collect())
}
