//! A value for every factor of one run.
//!
//! Each value is distinctive, so that finding it in a difference points at its factor, and no value holds
//! another factor's. In each table the first entry is the held value, and further rounds rotate through the rest.

use std::collections::BTreeSet;

use chrono::{DateTime, Timelike, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::factor::Factor;
use crate::machine::Machine;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Plan {
    pub varied: BTreeSet<Factor>,
    /// Picks among the varied values.
    pub round: u32,
    /// When the check was made.
    pub epoch: DateTime<Utc>,
    /// The commit's time or `SOURCE_DATE_EPOCH`. No real checkout is older, and builds that clamp times rely on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_date: Option<DateTime<Utc>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct User {
    pub name: &'static str,
    pub id: u32,
    pub full_name: &'static str,
}

/// Collation is set apart because the locale that words dates differently is not the one that sorts most oddly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Locale {
    pub language: &'static str,
    pub collation: &'static str,
}

pub const LOCALES: [Locale; 3] = [
    Locale { language: "C.UTF-8", collation: "C.UTF-8" },
    Locale { language: "de_DE.UTF-8", collation: "et_EE.UTF-8" },
    Locale { language: "et_EE.UTF-8", collation: "de_DE.UTF-8" },
];

/// Fourteen hours ahead of UTC, eleven behind, and one whose minutes differ.
pub const TIMEZONES: [&str; 3] = ["Pacific/Kiritimati", "Pacific/Pago_Pago", "Pacific/Chatham"];

const USERS: [User; 3] = [
    User { name: "wren", id: 1207, full_name: "Wren" },
    User { name: "goldcrest", id: 24_683, full_name: "Goldcrest Builder" },
    User { name: "nuthatch", id: 3571, full_name: "Nuthatch Packager" },
];

impl Plan {
    pub fn varies(&self, factor: Factor) -> bool {
        self.varied.contains(&factor)
    }

    /// This plan with the factors that fail `controlled` left at their held values.
    pub fn limited_to(&self, controlled: impl Fn(Factor) -> bool) -> Self {
        Self { varied: self.varied.iter().copied().filter(|factor| controlled(*factor)).collect(), ..self.clone() }
    }

    pub fn build_path(&self) -> &'static str {
        self.pick(Factor::BuildPath, &["/build/quartz", "/builds/job-4127/checkout/obsidian-tree", "/b/flint"])
    }

    pub fn home(&self) -> &'static str {
        self.pick(Factor::Home, &["/home/larkspur", "/users/staff/meadowsweet-9", "/home/yarrow"])
    }

    pub fn tmpdir(&self) -> &'static str {
        self.pick(Factor::Tmpdir, &["/tmp/fern", "/var/tmp/scratch-bracken", "/tmp/horsetail"])
    }

    pub fn user(&self) -> User {
        self.pick(Factor::User, &USERS)
    }

    pub fn hostname(&self) -> &'static str {
        self.pick(Factor::Hostname, &["alder", "birch-22", "sycamore-7"])
    }

    pub fn locale(&self) -> Locale {
        self.pick(Factor::Locale, &LOCALES)
    }

    pub fn timezone(&self) -> &'static str {
        let [ahead, behind, odd] = TIMEZONES;
        // The first varied zone is the one in which it is already, or still, another day.
        let zones = if self.epoch.hour() >= 10 { ["UTC", ahead, behind, odd] } else { ["UTC", behind, ahead, odd] };
        self.pick(Factor::Timezone, &zones)
    }

    pub fn umask(&self) -> u32 {
        self.pick(Factor::Umask, &[0o022, 0o002, 0o077])
    }

    /// A folder at the end of PATH, and the value of a variable that the held run lacks.
    pub fn extra_environment(&self) -> Option<(&'static str, &'static str)> {
        let values =
            [None, Some(("/extra/pelican/bin", "cormorant-5521")), Some(("/extra/gannet/sbin", "shearwater-80"))];
        self.pick(Factor::Environment, &values)
    }

    pub fn path(&self, machine_path: &str) -> String {
        self.extra_environment().map_or(machine_path.into(), |(extra, _)| format!("{machine_path}:{extra}"))
    }

    /// The mtime of every source file, in Unix seconds. It is always past, or make would rebuild for ever.
    pub fn file_mtime(&self) -> i64 {
        let held = self.epoch.timestamp() - 2;
        if !self.varies(Factor::FileMtime) {
            return held;
        }
        let (day, hour, minute) = (86_400, 3600, 60);
        let wanted = held - (day + 3 * hour + 17 * minute + 23) - i64::from(self.round % 7) * (hour + minute + 2);
        match self.source_date.map(|date| date.timestamp()).filter(|date| (wanted..=held + 2).contains(date)) {
            // Zip files count in steps of two seconds, so a smaller change could go unseen.
            Some(date) if date <= held - 2 => date,
            Some(_) => held + 2,
            None => wanted,
        }
    }

    /// How many of the machine's processors the build sees.
    pub fn cpus(&self, available: u32) -> u32 {
        self.pick(Factor::Cpus, &[available, 1, available.div_ceil(2)])
    }

    /// How many process ids are used up before the build starts.
    pub fn pid_offset(&self) -> u32 {
        self.pick(Factor::Pid, &[0, 1109, 311])
    }

    /// Settings for glibc's allocator that change both what fresh memory holds and where it lies.
    pub fn heap_tunables(&self) -> Option<&'static str> {
        let tunables = [
            None,
            Some("glibc.malloc.perturb=90:glibc.malloc.tcache_count=0:glibc.malloc.mmap_threshold=65536"),
            Some("glibc.malloc.perturb=195:glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"),
        ];
        self.pick(Factor::Heap, &tunables)
    }

    /// The factor's value for a report.
    pub fn describe(&self, factor: Factor, machine: &Machine) -> String {
        match factor {
            Factor::Locale if self.varies(factor) => {
                format!("{}, sorted as {}", self.locale().language, self.locale().collation)
            }
            Factor::User => format!("{} ({})", self.user().name, self.user().id),
            Factor::Environment => {
                self.extra_environment().map_or("plain".into(), |(path, _)| format!("PATH+={path}, one more variable"))
            }
            Factor::FileMtime => DateTime::from_timestamp(self.file_mtime(), 0).unwrap_or_default().to_string(),
            Factor::Time | Factor::Kernel | Factor::FileOrder | Factor::Random => {
                if self.varies(factor) { "varied" } else { "held" }.into()
            }
            Factor::Aslr => if self.varies(factor) { "on" } else { "off" }.into(),
            Factor::Pid => format!("offset by {}", self.pid_offset()),
            Factor::Heap => self.heap_tunables().unwrap_or("default").into(),
            _ => self.spellings(factor, machine).into_iter().next().unwrap_or_default(),
        }
    }

    /// The ways in which the factor's value could be written into an artifact.
    pub fn spellings(&self, factor: Factor, machine: &Machine) -> Vec<String> {
        let (_, extra_value) = self.extra_environment().unwrap_or_default();
        match factor {
            Factor::Timezone => vec![self.timezone().into()],
            Factor::Locale => vec![self.locale().language.into()],
            Factor::BuildPath => vec![self.build_path().into()],
            Factor::Home => vec![self.home().into()],
            Factor::Tmpdir => vec![self.tmpdir().into()],
            Factor::User => vec![self.user().name.into(), self.user().id.to_string(), self.user().full_name.into()],
            Factor::Hostname => vec![self.hostname().into()],
            Factor::Umask => vec![format!("{:03o}", self.umask())],
            Factor::Environment => vec![self.path(&machine.path), extra_value.into()],
            Factor::FileMtime => vec![self.file_mtime().to_string()],
            Factor::Cpus => vec![self.cpus(machine.cpus).to_string()],
            Factor::Pid => vec![(self.pid_offset() + 2).to_string()],
            _ => Vec::new(),
        }
    }

    fn pick<T: Copy>(&self, factor: Factor, values: &[T]) -> T {
        if self.varies(factor) { values[1 + self.round as usize % (values.len() - 1)] } else { values[0] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(varied: &[Factor], round: u32) -> Plan {
        let epoch = DateTime::from_timestamp(1_800_000_000, 0).unwrap();
        Plan { varied: varied.iter().copied().collect(), round, epoch, source_date: None }
    }

    #[test]
    fn varying_one_factor_changes_its_value_and_no_other() {
        let (held, machine) = (plan(&[], 0), Machine { cpus: 4, ..Machine::default() });
        for round in 0..8 {
            for varied in Factor::planned().filter(|factor| !held.describe(*factor, &machine).is_empty()) {
                let changed = |factor: &Factor| {
                    plan(&[varied], round).describe(*factor, &machine) != held.describe(*factor, &machine)
                };
                assert_eq!(Factor::planned().filter(changed).collect::<Vec<_>>(), [varied]);
            }
        }
    }

    #[test]
    fn sources_are_never_older_than_their_commit_nor_newer_than_the_check() {
        for age in [0, 1, 2, 3, 4, 60, 90_000, 10_000_000] {
            let mut varied = plan(&[Factor::FileMtime], 0);
            let committed = varied.epoch - chrono::Duration::seconds(age);
            varied.source_date = Some(committed);
            assert!((committed.timestamp()..=varied.epoch.timestamp()).contains(&varied.file_mtime()), "{age}");
            assert!(varied.file_mtime().abs_diff(plan(&[], 0).file_mtime()) >= 2, "{age}");
        }
    }
}
