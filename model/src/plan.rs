//! A value for every factor of one run.
//!
//! Each value is distinctive, so that finding it in a difference points at its factor, and no value holds
//! another factor's. In each table the first entry is the held value, and further rounds rotate through the rest.

use std::collections::BTreeSet;

use chrono::{DateTime, Datelike, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::factor::{Control, Factor};
use crate::machine::Machine;
use crate::seeds::Schedule;

/// The round of a plan that has [`Plan::delayed_jobs`].
pub const FORCED_ORDER_ROUND: u32 = 9_998;
/// This round has the values that are too slow or too likely to fail for every build, such as a date past 2038.
pub const FURTHER_VALUES_ROUND: u32 = 9_999;
/// From this round on, `aslr` and `heap` are only seeds. So one sandbox can try many rounds, and a build can replay any.
pub const FIRST_STRESS_ROUND: u32 = 10_000;
/// In HOME. The source lies there in [`FURTHER_VALUES_ROUND`].
pub const SOURCE_IN_HOME: &str = "feldspar";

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
    /// The date that the build is likeliest to print: `SOURCE_DATE_EPOCH`, or else the commit's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub printed_date: Option<DateTime<Utc>>,
    /// The build may fail in the future, so the held clock stays within days of the real one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub avoids_future: bool,
    pub supervision: Supervision,
    /// With `scheduling` varied, these jobs go last. Each is the low half of a process's identity in the trace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub delayed_jobs: Vec<u32>,
}

/// How far the supervisor steps in. Less than `Full` is for a build that does not work otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Supervision {
    Full,
    /// The held clock starts at one time in every run, but is not frozen there.
    RunningClock,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct User {
    pub name: &'static str,
    pub id: u32,
    pub full_name: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileOrder {
    Sorted,
    Reversed,
    Shuffled(u32),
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

pub const LATIN_1_LOCALE: Locale = Locale { language: "de_DE.ISO-8859-1", collation: "de_DE.ISO-8859-1" };

/// Fourteen hours ahead of UTC, eleven behind, and one whose minutes differ.
pub const TIMEZONES: [&str; 3] = ["Pacific/Kiritimati", "Pacific/Pago_Pago", "Pacific/Chatham"];

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
/// At this time in UTC, it is another date in both of the first two [`TIMEZONES`].
const HELD_TIME_OF_DAY: i64 = 10 * HOUR + 30 * MINUTE;
/// Enough to change the year, the month and the day.
const MTIME_SHIFT_DAYS: i64 = 397;

/// 2041-03-14 15:46:23 UTC, which a signed 32-bit time cannot hold.
const TIME_PAST_2038: i64 = 2_246_888_783;

const USERS: [User; 3] = [
    User { name: "wren", id: 1207, full_name: "Wren" },
    User { name: "goldcrest", id: 24_683, full_name: "Goldcrest Builder" },
    User { name: "nuthatch", id: 3571, full_name: "Nuthatch Packager" },
];

impl Plan {
    pub fn varies(&self, factor: Factor) -> bool {
        self.varied.contains(&factor)
    }

    pub fn held(epoch: DateTime<Utc>, supervision: Supervision) -> Self {
        Self {
            varied: BTreeSet::new(),
            round: 0,
            epoch,
            source_date: None,
            printed_date: None,
            avoids_future: false,
            supervision,
            delayed_jobs: Vec::new(),
        }
    }

    pub fn is_stress_round(&self) -> bool {
        self.round >= FIRST_STRESS_ROUND
    }

    /// The kernel's addresses cannot be replayed, but they move bits that our seeds cannot, so ordinary rounds use them.
    pub fn has_random_addresses(&self) -> bool {
        self.varies(Factor::Aslr) && (!self.is_stress_round() || self.supervision == Supervision::Off)
    }

    fn takes_further_value(&self, factor: Factor) -> bool {
        self.varies(factor) && self.round == FURTHER_VALUES_ROUND
    }

    /// This plan as far as a machine can follow it.
    pub fn on(&self, machine: &Machine) -> Self {
        let supervision = if machine.controls(Factor::Time) { self.supervision } else { Supervision::Off };
        let plan = Self { supervision, ..self.clone() };
        let really_varies = |factor: &Factor| {
            plan.controls(*factor, machine) && (*factor != Factor::Cpus || self.cpus(machine.cpus) != machine.cpus)
        };
        Self { varied: self.varied.iter().copied().filter(really_varies).collect(), ..plan }
    }

    /// Whether the factor has the value that this plan gives it, rather than whatever the machine does.
    pub fn controls(&self, factor: Factor, machine: &Machine) -> bool {
        machine.controls(factor)
            && (self.supervision != Supervision::Off || factor.traits().control != Control::Supervisor)
    }

    /// What can still differ when this plan is run again on the same machine, beyond scheduling.
    pub fn left_to_chance(&self, machine: &Machine) -> Vec<Factor> {
        let is_open = |factor: &Factor| match factor {
            _ if !self.controls(*factor, machine) => true,
            Factor::Time => self.clock_runs(),
            Factor::Aslr => self.has_random_addresses(),
            _ => false,
        };
        Factor::planned().filter(|factor| *factor != Factor::Scheduling).filter(is_open).collect()
    }

    /// The frozen time, in Unix seconds. It is later than every input, or make would remake some for ever.
    pub fn held_time(&self) -> i64 {
        let now = self.epoch.timestamp() - 1;
        if self.supervision == Supervision::Off {
            return now;
        }
        // Varied sources must be much older than this, yet no older than their commit.
        let lead = (self.mtime_shift_days() + 3) * DAY;
        let is_recent = self.source_date.is_some_and(|date| (now - lead..now + 3 * DAY).contains(&date.timestamp()));
        let earliest = if is_recent { now + lead } else { now };
        let first = earliest + (HELD_TIME_OF_DAY - earliest).rem_euclid(DAY);
        // At the edge of a month, a zone would also move a month or a year, and be blamed on those days only.
        let month = |time| DateTime::from_timestamp(time, 0).map(|date| date.month());
        (0..3).map(|days| first + days * DAY).find(|time| month(time - DAY) == month(time + DAY)).unwrap_or(first)
    }

    fn mtime_shift_days(&self) -> i64 {
        if self.avoids_future { 1 } else { MTIME_SHIFT_DAYS }
    }

    /// This plan with the clock and the supervisor as another has them, whose build is known to work.
    pub fn supervised_like(&self, other: &Self) -> Self {
        Self { supervision: other.supervision, avoids_future: other.avoids_future, ..self.clone() }
    }

    /// The clock at the start of the run. Varied, it has another year, month, day, weekday, hour, minute and second.
    pub fn time(&self) -> i64 {
        if self.takes_further_value(Factor::Time) {
            return TIME_PAST_2038;
        }
        let later = match (self.varies(Factor::Time), self.supervision) {
            (true, _) => {
                // Towards the midnight that the first varied zone crosses, so that the zone moves this date too.
                let hours = if self.is_printed_date_late() { 5 } else { -5 };
                402 * DAY + hours * HOUR + 17 * MINUTE + 23 + i64::from(self.round) * (37 * DAY + HOUR + MINUTE + 1)
            }
            // Ahead of the real clock, the times that the build sets cannot be taken for the kernel's.
            (false, Supervision::RunningClock) => 7 * DAY,
            (false, _) => 0,
        };
        self.held_time() + later
    }

    /// A varied clock runs, so that a recorded duration shows.
    pub fn clock_runs(&self) -> bool {
        self.varies(Factor::Time) || self.supervision == Supervision::RunningClock
    }

    pub fn file_order(&self) -> FileOrder {
        match (self.varies(Factor::FileOrder), self.round) {
            (false, _) => FileOrder::Sorted,
            (true, 0) => FileOrder::Reversed,
            (true, round) => FileOrder::Shuffled(round),
        }
    }

    /// The release and the version, as `uname -r` and `uname -v` print them.
    pub fn kernel(&self) -> (&'static str, &'static str) {
        let kernels = [
            ("6.1.0-teal", "#1 SMP teal"),
            ("5.15.113-wigeon-generic", "#47 SMP PREEMPT wigeon"),
            ("6.8.12-pintail", "#9 SMP pintail"),
        ];
        self.pick(Factor::Kernel, &kernels)
    }

    pub fn build_path(&self) -> String {
        if self.takes_further_value(Factor::BuildPath) {
            return format!("{}/{SOURCE_IN_HOME}", self.home());
        }
        self.pick(Factor::BuildPath, &["/build/quartz", "/builds/job-4127/checkout/obsidian-tree", "/b/flint"]).into()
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
        if self.takes_further_value(Factor::Locale) { LATIN_1_LOCALE } else { self.pick(Factor::Locale, &LOCALES) }
    }

    pub fn timezone(&self) -> &'static str {
        let [ahead, behind, odd] = TIMEZONES;
        // The first varied zone is the one in which the printed date is another one.
        let zones = if self.is_printed_date_late() { ["UTC", ahead, behind, odd] } else { ["UTC", behind, ahead, odd] };
        self.pick(Factor::Timezone, &zones)
    }

    fn is_printed_date_late(&self) -> bool {
        self.printed_date.map_or(self.held_time(), |date| date.timestamp()).rem_euclid(DAY) >= 10 * HOUR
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
        let Some((extra, _)) = self.extra_environment() else { return machine_path.into() };
        // Most systems have one folder under both names, and a build records the first that it finds.
        let mut folders: Vec<_> = machine_path.split(':').chain([extra]).collect();
        if let [Some(a), Some(b)] = ["/bin", "/usr/bin"].map(|name| folders.iter().position(|folder| *folder == name)) {
            folders.swap(a, b);
        }
        folders.join(":")
    }

    /// What a terminal sets. A held run has none of it.
    pub fn terminal_variables(&self) -> &'static [(&'static str, &'static str)] {
        let values: [&[_]; 3] = [
            &[],
            &[("COLUMNS", "53"), ("LINES", "19"), ("TERM", "xterm-256color"), ("COLORTERM", "truecolor")],
            &[("COLUMNS", "211"), ("LINES", "67"), ("TERM", "vt100")],
        ];
        self.pick(Factor::Environment, &values)
    }

    /// The fewest digits of a short hash. git takes more as a clone gains objects.
    pub fn short_hash_digits(&self) -> u32 {
        self.pick(Factor::GitClone, &[7, 11, 9])
    }

    /// What `-march=native` stands for, if not the machine's own processor. It has as many letters as `native`.
    pub fn cpu_model(&self) -> Option<&'static str> {
        self.pick(Factor::CpuModel, &[None, Some("nocona")])
    }

    /// The minor number of the device that holds the build's files. It also seeds their inode numbers.
    pub fn device(&self) -> u8 {
        self.pick(Factor::Inode, &[17, 83, 201])
    }

    /// The mtime of every source file, in Unix seconds. It is always past, or make would rebuild for ever.
    pub fn file_mtime(&self) -> i64 {
        let held = self.held_time() - 2;
        if !self.varies(Factor::FileMtime) {
            return held;
        }
        let wanted = held
            - (self.mtime_shift_days() * DAY + 3 * HOUR + 17 * MINUTE + 23)
            - i64::from(self.round % 7) * (HOUR + MINUTE + 2);
        match self
            .source_date
            .map(|date| date.timestamp())
            .filter(|date| (wanted..=self.epoch.timestamp()).contains(date))
        {
            // Zip files count in steps of two seconds, so a smaller change could go unseen.
            Some(date) if date <= held - 2 => date,
            Some(_) => held + 2,
            None => wanted,
        }
    }

    /// How many of the machine's processors the build sees. A build that starts a job for each must stay quick.
    pub fn cpus(&self, available: u32) -> u32 {
        if self.takes_further_value(Factor::Cpus) {
            return 1;
        }
        let some = available.div_ceil(2).max(2).min(available);
        self.pick(Factor::Cpus, &[available, available.saturating_sub(1).max(1), some, some, some])
    }

    /// How many process ids are used up before the build starts.
    pub fn pid_offset(&self) -> u32 {
        self.pick(Factor::Pid, &[0, 1109, 311])
    }

    /// Settings for glibc's allocator that change both what fresh memory holds and where it lies.
    /// Blocks over the threshold are mapped, at falling addresses, so moving it either way reverses the order of some.
    pub fn heap_tunables(&self) -> Option<&'static str> {
        let tunables = [
            None,
            Some("glibc.malloc.perturb=90:glibc.malloc.tcache_count=0:glibc.malloc.mmap_threshold=4194304"),
            Some("glibc.malloc.perturb=195:glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"),
            // Last, because it doubles gcc's page faults: its pools take and return blocks of just this size.
            Some("glibc.malloc.perturb=165:glibc.malloc.tcache_count=0:glibc.malloc.mmap_threshold=65536"),
        ];
        self.pick(Factor::Heap, &tunables).filter(|_| !self.is_stress_round())
    }

    /// The factor's value for a report.
    pub fn describe(&self, factor: Factor, machine: &Machine) -> String {
        let date = |seconds| DateTime::from_timestamp(seconds, 0).unwrap_or_default().to_string();
        let seeds = self.seeds();
        match factor {
            Factor::Locale if self.varies(factor) => {
                format!("{}, sorted as {}", self.locale().language, self.locale().collation)
            }
            Factor::User => format!("{} ({})", self.user().name, self.user().id),
            Factor::Environment => self
                .extra_environment()
                .map_or("plain".into(), |(path, _)| format!("PATH+={path}, in another order; a terminal's variables")),
            Factor::FileMtime => date(self.file_mtime()),
            Factor::Time => format!("{}, {}", date(self.time()), if self.clock_runs() { "running" } else { "frozen" }),
            Factor::FileOrder => format!("{:?}", self.file_order()).to_lowercase(),
            Factor::Random => format!("seed {}", seeds.random),
            Factor::Aslr => match seeds.addresses {
                Some(seed) => format!("seed {seed}"),
                None => if self.varies(factor) { "on" } else { "off" }.into(),
            },
            Factor::Pid => format!("offset by {}", self.pid_offset()),
            Factor::Heap => match (seeds.heap, self.heap_tunables()) {
                (Some(seed), Some(tunables)) => format!("shuffled by seed {seed}, with {tunables}"),
                (Some(seed), None) => format!("shuffled by seed {seed}"),
                (None, _) => "default".into(),
            },
            Factor::Inode => format!("device {}, with its own numbers", self.device()),
            Factor::Scheduling => match seeds.schedule {
                None => "the kernel's order".into(),
                Some(Schedule::NewestFirst) => "newest first".into(),
                Some(Schedule::OldestFirst) => "oldest first".into(),
                Some(Schedule::Shuffled(seed)) => format!("shuffled by seed {seed}"),
                Some(Schedule::Delaying(_)) => "racing jobs in the other order".into(),
            },
            Factor::Shell => if self.varies(factor) { "the other of bash and dash" } else { "the system's" }.into(),
            Factor::CpuModel => self.cpu_model().unwrap_or("the machine's").into(),
            Factor::GitClone => format!("short hashes of {} digits", self.short_hash_digits()),
            _ => self.spellings(factor, machine).into_iter().next().unwrap_or_default(),
        }
    }

    /// The ways in which the factor's value could be written into an artifact.
    pub fn spellings(&self, factor: Factor, machine: &Machine) -> Vec<String> {
        let (_, extra_value) = self.extra_environment().unwrap_or_default();
        match factor {
            Factor::Time => vec![self.time().to_string()],
            Factor::Kernel => vec![self.kernel().0.into(), self.kernel().1.into()],
            Factor::Timezone => vec![self.timezone().into()],
            Factor::Locale => vec![self.locale().language.into()],
            Factor::BuildPath => vec![self.build_path()],
            Factor::Home => vec![self.home().into()],
            Factor::Tmpdir => vec![self.tmpdir().into()],
            Factor::User => vec![self.user().name.into(), self.user().id.to_string(), self.user().full_name.into()],
            Factor::Hostname => vec![self.hostname().into()],
            Factor::Umask => vec![format!("{:03o}", self.umask())],
            Factor::Environment => vec![self.path(&machine.path), extra_value.into()],
            Factor::FileMtime => vec![self.file_mtime().to_string()],
            Factor::Cpus => vec![self.cpus(machine.cpus).to_string()],
            Factor::Pid => vec![(self.pid_offset() + 3).to_string()],
            Factor::FileOrder | Factor::Aslr | Factor::Random | Factor::Heap => Vec::new(),
            Factor::Shell | Factor::CpuModel | Factor::GitClone | Factor::Inode => Vec::new(),
            Factor::Toolchain | Factor::Host | Factor::Scheduling => Vec::new(),
        }
    }

    fn pick<T: Copy>(&self, factor: Factor, values: &[T]) -> T {
        let round = if self.round == FURTHER_VALUES_ROUND { 1 } else { self.round as usize };
        if self.varies(factor) { values[1 + round % (values.len() - 1)] } else { values[0] }
    }
}

#[cfg(test)]
mod tests {
    use chrono::{Datelike, TimeDelta};

    use super::*;

    fn plan(varied: &[Factor], round: u32) -> Plan {
        let epoch = DateTime::from_timestamp(1_800_000_000, 0).unwrap();
        Plan { varied: varied.iter().copied().collect(), round, ..Plan::held(epoch, Supervision::Full) }
    }

    #[test]
    fn varying_one_factor_changes_its_value_and_no_other() {
        let (held, machine) = (plan(&[], 0), Machine { cpus: 4, ..Machine::default() });
        for round in (0..8).chain([FURTHER_VALUES_ROUND]) {
            for varied in Factor::planned() {
                let changed = |factor: &Factor| {
                    plan(&[varied], round).describe(*factor, &machine) != held.describe(*factor, &machine)
                };
                assert_eq!(Factor::planned().filter(changed).collect::<Vec<_>>(), [varied]);
            }
        }
    }

    #[test]
    fn most_varied_runs_can_race_even_on_two_processors() {
        let machine = Machine { cpus: 2, ..Machine::default() };
        let followed = [0, 1, 2, 3, 4].map(|round| plan(&[Factor::Cpus], round).on(&machine));
        assert_eq!(
            followed.map(|plan| (plan.cpus(2), plan.varies(Factor::Cpus))),
            [(1, true), (2, false), (2, false), (2, false), (1, true)]
        );
    }

    #[test]
    fn only_the_further_values_leave_a_large_machine_one_processor() {
        let seen = [0, 1, 2, 3, FURTHER_VALUES_ROUND].map(|round| plan(&[Factor::Cpus], round).cpus(32));
        assert_eq!(seen, [31, 16, 16, 16, 1]);
    }

    #[test]
    fn mtimes_change_their_day_month_and_year_and_are_never_older_than_the_commit() {
        for (age, days_later) in [0, 1, 90_000, 399 * DAY, 401 * DAY].into_iter().zip([0, 17, 45, 300, 351]) {
            let epoch = plan(&[], 0).epoch + TimeDelta::days(days_later);
            let committed = epoch - TimeDelta::seconds(age);
            let [held, varied] = [&[][..], &[Factor::FileMtime]].map(|varied| Plan {
                epoch,
                source_date: Some(committed),
                ..plan(varied, 0)
            });
            let [a, b] = [&held, &varied].map(|plan| DateTime::from_timestamp(plan.file_mtime(), 0).unwrap());
            assert!(a.year() != b.year() && a.month() != b.month() && a.ordinal() != b.ordinal(), "{a} {b}");
            assert!(b >= committed && held.file_mtime() < held.time(), "{age}");
        }
    }

    #[test]
    fn the_first_varied_zone_moves_the_date_of_the_commit_and_of_the_clock_at_any_hour() {
        for (started, committed) in (0..24).flat_map(|started| (0..24).map(move |committed| (started, committed))) {
            let at = |hour| plan(&[], 0).epoch + TimeDelta::hours(hour);
            let varied = Plan { epoch: at(started), printed_date: Some(at(committed)), ..plan(&[Factor::Timezone], 0) };
            let offset = if varied.timezone() == TIMEZONES[0] { 14 * HOUR } else { -11 * HOUR };
            let later = Plan { varied: [Factor::Time].into(), ..varied.clone() }.time();
            for moment in [varied.time(), later, varied.file_mtime(), at(committed).timestamp()] {
                assert_ne!(moment / DAY, (moment + offset) / DAY, "{started} {committed}");
            }
        }
    }

    #[test]
    fn on_the_real_clock_sources_are_never_older_than_their_commit_nor_newer_than_the_check() {
        for age in [1, 2, 3, 4, 60, 90_000, 10_000_000] {
            let mut varied = Plan { supervision: Supervision::Off, ..plan(&[Factor::FileMtime], 0) };
            let committed = varied.epoch - TimeDelta::seconds(age);
            varied.source_date = Some(committed);
            assert!((committed.timestamp()..=varied.epoch.timestamp()).contains(&varied.file_mtime()), "{age}");
            let held = Plan { varied: BTreeSet::new(), ..varied.clone() };
            assert!(varied.file_mtime().abs_diff(held.file_mtime()) >= 2, "{age}");
        }
    }
}
