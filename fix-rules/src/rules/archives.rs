//! Archivers and compressors, which record times, owners, modes and the order of a folder.

use samebits_model::factor::Factor::{Cpus, FileMtime, FileOrder, Hostname, Inode, Time, Timezone, Umask, User};

use super::Proposals;
use super::clock::if_dated;
use crate::context::RuleContext;

const CLAMP: &str = "clamp_mtime_to_source_date_epoch 1";
const MTIME: &str = "--mtime=@$SOURCE_DATE_EPOCH";

pub fn gzip(context: &RuleContext) -> Proposals {
    context.is_one_of(&[Time, FileMtime])?;
    let names = ["gzip", "pigz"];
    Some(vec![context.command_of(context.program(&names)?, &names)?.add_flag("-n")])
}

pub fn tar(context: &RuleContext) -> Proposals {
    let tar = context.program(&["tar"]).filter(|_| context.step.invocation.program != "dpkg-deb")?;
    let is_pax = tar.argv.iter().any(|word| word.ends_with("posix") || word.ends_with("pax"));
    let flags = match context.factor {
        Time | FileMtime if is_pax => format!("{} --pax-option=delete=atime,delete=ctime", if_dated(MTIME)),
        Time | FileMtime => if_dated(MTIME),
        User => "--owner=0 --group=0 --numeric-owner".into(),
        Umask => "--mode=u=rwX,go=rX".into(),
        FileOrder => "--sort=name".into(),
        _ => return None,
    };
    // Nothing may come before the letters of `tar czf`.
    let on_line = context.command_of(tar, &["tar"]).map(|command| command.add_flag_last(&flags).needing("GNU tar"));
    Some(on_line.into_iter().chain(context.extend(tar, &["TAR_OPTIONS"], &flags)).collect())
}

pub fn cpio(context: &RuleContext) -> Proposals {
    let flag = match context.factor {
        Inode => "--reproducible",
        User => "-R 0:0",
        _ => return None,
    };
    Some(vec![context.command_of(context.program(&["cpio"])?, &["cpio"])?.add_flag(flag).needing("GNU cpio")])
}

/// It takes its times from SOURCE_DATE_EPOCH by itself.
pub fn squashfs(context: &RuleContext) -> Proposals {
    let flags = match context.factor {
        User => "-all-root",
        Umask => "-action 'chmod(u=rwX,go=rX)@true' -root-mode 755",
        _ => return None,
    };
    Some(vec![context.command_of(context.program(&["mksquashfs"])?, &["mksquashfs"])?.add_flag_last(flags)])
}

pub fn ar(context: &RuleContext) -> Proposals {
    context.is_one_of(&[Time, FileMtime, User, Umask])?;
    let names = ["ar", "ranlib"];
    let command = context.command_of(context.program(&names)?, &names)?;
    let words = command.words();
    let is_letters = |word: &str| word.trim_start_matches('-').chars().all(|letter| letter.is_ascii_alphabetic());
    Some(vec![match words.get(1) {
        // `u` compares dates, which the archive will no longer hold.
        Some((place, letters)) if is_letters(letters) => command.edit(
            format!("give {} D", command.caller.command),
            place.clone(),
            letters.replace(['U', 'u', 'D'], "") + "D",
        ),
        _ if command.caller.command.ends_with("ranlib") => command.add_flag("-D"),
        _ => command.add_flag_last("-D"),
    }])
}

/// zip has no option for times or order, so `find` dates its inputs and lists them. `touch -a` alone changes nothing that counts.
pub fn zip(context: &RuleContext) -> Proposals {
    context.is_one_of(&[Time, FileMtime, Timezone, User, FileOrder])?;
    let command = context.command_of(context.program(&["zip"])?, &["zip"])?;
    let words: Vec<_> = command.words().into_iter().map(|(_, word)| word).collect();
    let (program, arguments) = words.split_first()?;
    let (options, operands) = arguments.split_at(arguments.iter().position(|word| !word.starts_with('-'))?);
    let (archive, inputs) = operands.split_first()?;
    if inputs.is_empty() || inputs.iter().any(|word| word.starts_with(['-', '/']) || word.contains("..")) {
        return Some(vec![command.add_flag("-X")]);
    }
    let is_recursion = |option: &str| !option.starts_with("--") && option.contains('r');
    let find = format!(
        "find {}{}",
        inputs.join(" "),
        if options.iter().any(|word| is_recursion(word)) { "" } else { " -prune" }
    );
    let options =
        options.iter().map(|option| if is_recursion(option) { option.replace('r', "") } else { option.to_string() });
    let options: String = options.filter(|option| option != "-").map(|option| format!(" {option}")).collect();
    let has_times = context.step.factors.iter().any(|factor| matches!(factor, Time | FileMtime));
    let touch = if has_times {
        format!(" -exec touch -ha {} {{}} + -print", if_dated("-md @$SOURCE_DATE_EPOCH"))
    } else {
        String::new()
    };
    let text = format!("{find}{} | LC_ALL=C sort | TZ=UTC {program} -X{options} {archive} -@", command.escape(&touch));
    Some(vec![match has_times {
        true => command.replace("date zip's inputs and sort them", text).needing("GNU touch"),
        false => command.replace("give zip -X and a sorted list", text),
    }])
}

pub fn rpm(context: &RuleContext) -> Proposals {
    let command = context.command_of(context.program(&["rpmbuild"])?, &["rpmbuild"])?;
    let define = |setting: &str| command.add_flag(&format!("--define '{setting}'"));
    Some(vec![match context.factor {
        Time => define("use_source_date_epoch_as_buildtime 1").and(define(CLAMP)).with_source_date(context),
        FileMtime => define(CLAMP).with_source_date(context),
        Hostname => define("_buildhost unknown"),
        _ => return None,
    }])
}

/// `--date` goes only with the long options, so `jar cfm` is spelt out.
pub fn jar(context: &RuleContext) -> Proposals {
    context.is_one_of(&[Time, FileMtime, Timezone])?;
    let command = context.command_of(context.program(&["jar"])?, &["jar"])?;
    let (words, date) = (command.words(), if_dated("--date=$(date -u -d @$SOURCE_DATE_EPOCH +%FT%TZ)"));
    let (first, letters) = words.get(1)?;
    if letters.starts_with("--") {
        return Some(vec![command.add_flag(&date)]);
    }
    let (mut operands, mut text, mut end) = (words[2..].iter(), command.escape(&date), first.end);
    for letter in letters.trim_start_matches('-').chars() {
        text += &format!(" -{letter}");
        if "fme".contains(letter) {
            let (place, operand) = operands.next()?;
            (text, end) = (format!("{text} {operand}"), place.end);
        }
    }
    Some(vec![command.edit("give jar --date".into(), first.start..end, text)])
}

pub fn deb(context: &RuleContext) -> Proposals {
    context.is_one_of(&[User])?;
    Some(vec![context.command_of(context.program(&["dpkg-deb"])?, &["dpkg-deb"])?.add_flag("--root-owner-group")])
}

/// xz writes one format on one thread, and another on several.
pub fn threads(context: &RuleContext) -> Proposals {
    context.is_one_of(&[Cpus])?;
    let names = ["xz", "zstd"];
    Some(vec![context.command_of(context.program(&names)?, &names)?.add_flag_last("-T1")])
}
