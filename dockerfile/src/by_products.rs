//! The files that package managers and system tools leave in a layer, and that differ in every build.

pub struct ByProduct {
    pub name: &'static str,
    /// A path from the image's root. One `*` stands for anything.
    patterns: &'static [&'static str],
    pub remedy: Remedy,
}

#[derive(PartialEq)]
pub enum Remedy {
    /// No program needs it, so the `RUN` that makes it can end by removing these.
    Remove(&'static str),
    /// Its writer obeys `SOURCE_DATE_EPOCH`.
    SourceDate,
    /// It is a repository's `.git`, which no build should copy or keep.
    DropGit,
}

const APT_LOGS: &str = "/var/log/apt/* /var/log/dpkg.log /var/log/alternatives.log";

/// The first that matches counts.
static ALL: [ByProduct; 14] = [
    removed("the logs of apt and dpkg", &["var/log/apt/*", "var/log/dpkg.log", "var/log/alternatives.log"], APT_LOGS),
    removed("apt's package lists", &["var/lib/apt/lists/*"], "/var/lib/apt/lists/*"),
    removed("apt's cache", &["var/cache/apt/*.bin"], "/var/cache/apt/*.bin"),
    removed("ldconfig's cache", &["var/cache/ldconfig/aux-cache"], "/var/cache/ldconfig/aux-cache"),
    removed(
        "fontconfig's cache",
        &["var/cache/fontconfig/*", "var/log/fontconfig.log"],
        "/var/cache/fontconfig/* /var/log/fontconfig.log",
    ),
    removed("pip's cache", &["root/.cache/pip/*"], "/root/.cache/pip"),
    removed("npm's cache and logs", &["root/.npm/*"], "/root/.npm"),
    removed("apk's cache and log", &["var/cache/apk/*", "var/log/apk.log"], "/var/cache/apk/* /var/log/apk.log"),
    removed(
        "dnf's logs, cache and history",
        &["var/log/dnf*", "var/log/hawkey.log", "var/cache/dnf/*", "var/lib/dnf/history*"],
        "/var/log/dnf* /var/log/hawkey.log /var/cache/dnf/* /var/lib/dnf/history*",
    ),
    removed("the rpm database's shared memory", &["*/rpmdb.sqlite-shm"], "$(rpm --eval %_dbpath)/rpmdb.sqlite-shm"),
    ByProduct { name: "the times in the rpm database", patterns: &["*/rpmdb.sqlite"], remedy: Remedy::SourceDate },
    ByProduct { name: "the day in /etc/shadow", patterns: &["etc/shadow", "etc/shadow-"], remedy: Remedy::SourceDate },
    ByProduct { name: "the times in .pyc files", patterns: &["*.pyc"], remedy: Remedy::SourceDate },
    ByProduct { name: ".git", patterns: &[".git/*", "*/.git/*"], remedy: Remedy::DropGit },
];

const fn removed(name: &'static str, patterns: &'static [&'static str], paths: &'static str) -> ByProduct {
    ByProduct { name, patterns, remedy: Remedy::Remove(paths) }
}

pub fn at(path: &str) -> Option<&'static ByProduct> {
    let matches = |pattern: &&str| match Vec::from_iter(pattern.split('*'))[..] {
        [start, end] => path.starts_with(start) && path.ends_with(end),
        [_, middle, _] => path.contains(middle),
        _ => path == *pattern,
    };
    ALL.iter().find(|by_product| by_product.patterns.iter().any(matches))
}

/// Whether a patch may take this entry out of a layer, or put it in. A layer records a removal as `.wh.NAME`.
pub fn is_dispensable(entry: &str) -> bool {
    let entry = entry.replace(".wh.", "");
    let is_unneeded = |path: &str| at(path).is_some_and(|by_product| by_product.remedy != Remedy::SourceDate);
    is_unneeded(&entry) || is_unneeded(&format!("{entry}/"))
}

impl ByProduct {
    pub fn advice(&self) -> String {
        match self.remedy {
            Remedy::Remove(paths) => format!("Remove {} in the same RUN: `rm -rf {paths}`.", self.name),
            Remedy::SourceDate => format!("Declare `ARG SOURCE_DATE_EPOCH` in this stage, which fixes {}.", self.name),
            Remedy::DropGit => "Add `**/.git` to .dockerignore, or remove .git in the RUN that clones it.".into(),
        }
    }
}
