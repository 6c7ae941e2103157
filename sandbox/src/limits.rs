//! Ends a job that uses more memory, processes or disk than the operator allows, and knows which it was.
//!
//! Use is sampled. Control groups would be exact, but a worker in a container or under an ordinary user has none to give.

use std::collections::HashSet;
use std::fmt;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::sys::statvfs::{fstatvfs, statvfs};
use nix::unistd::Pid;
use procfs::process::Process;
use samebits_model::limits;
use samebits_model::task::Resource;
use walkdir::WalkDir;

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// So a meter takes at most a twentieth of a processor, however many files or processes there are.
const PAUSE_PER_SAMPLING_TIME: u32 = 20;
/// Even an empty file takes room.
const SMALLEST_FILE_BYTES: u64 = 512;

/// For each job on its own.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub memory: Option<u64>,
    /// Threads count too.
    pub processes: Option<u64>,
    pub disk: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct Limit {
    pub resource: Resource,
    most: u64,
}

/// The meters of one job, each on a thread, since a sample of the disk can take seconds.
pub(super) struct Watch {
    shared: Arc<Watched>,
    meters: Vec<JoinHandle<()>>,
}

struct Watched {
    root: Pid,
    folder: PathBuf,
    has_ended: AtomicBool,
    passed: OnceLock<Limit>,
}

impl Limits {
    pub fn each(&self) -> impl Iterator<Item = Limit> {
        let all = [(Resource::Memory, self.memory), (Resource::Processes, self.processes), (Resource::Disk, self.disk)];
        all.into_iter().filter_map(|(resource, most)| Some(Limit { resource, most: most? }))
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            memory: self.memory.or(other.memory),
            processes: self.processes.or(other.processes),
            disk: self.disk.or(other.disk),
        }
    }

    pub(super) fn ensure_measurable(&self) -> Result<()> {
        let is_needed = self.each().next().is_some();
        ensure!(
            !is_needed || Path::new("/proc/thread-self/children").exists(),
            "limits need a kernel with CONFIG_PROC_CHILDREN"
        );
        Ok(())
    }

    /// Where the kernel stops a job that forks faster than we sample. It is well above the limit, so that we see the
    /// excess and can name it before the job dies of a failed fork.
    pub(super) fn process_ceiling(&self) -> Option<u64> {
        self.processes.map(|limit| limit.saturating_add(1024))
    }
}

impl Watch {
    pub fn start(limits: &Limits, root: Pid, folder: &Path) -> Self {
        let shared =
            Arc::new(Watched { root, folder: folder.into(), has_ended: false.into(), passed: OnceLock::new() });
        let meter = |limit| {
            let shared = shared.clone();
            thread::spawn(move || shared.meter(limit))
        };
        Self { meters: limits.each().map(meter).collect(), shared }
    }

    pub fn passed(&self) -> Option<Limit> {
        self.shared.passed.get().copied()
    }

    /// Takes a last sample, so that no job gets by on having filled the disk quickly.
    pub fn finish(self) -> Option<Limit> {
        self.shared.has_ended.store(true, Ordering::Release);
        for meter in self.meters {
            meter.thread().unpark();
            let _ = meter.join();
        }
        self.shared.passed.get().copied()
    }
}

impl Watched {
    fn meter(&self, limit: Limit) {
        loop {
            let (is_last, start) = (self.has_ended.load(Ordering::Acquire), Instant::now());
            if self.is_over(limit) {
                let _ = self.passed.set(limit);
            }
            if is_last || self.passed.get().is_some() {
                return;
            }
            thread::park_timeout(SHORTEST_PAUSE.max(start.elapsed() * PAUSE_PER_SAMPLING_TIME));
        }
    }

    fn is_over(&self, Limit { resource, most }: Limit) -> bool {
        match resource {
            Resource::Processes => self.processes().iter().map(|(_, threads)| threads).sum::<u64>() > most,
            // A job cannot have more than its whole disk holds, and that figure takes no walk.
            Resource::Disk => {
                let disk =
                    statvfs(&self.folder).map(|disk| (disk.blocks() - disk.blocks_free()) * disk.fragment_size());
                !disk.is_ok_and(|used| used <= most) && self.disk_bytes() > most
            }
            // The first figure is cheap, but counts shared pages again for each process. The second does so only in the
            // moment between a `vfork` and its `exec`, so it is taken twice.
            Resource::Memory => {
                self.memory_bytes("status", ["RssAnon:", "VmSwap:", "RssShmem:"]) > most
                    && (0..2).all(|_| self.memory_bytes("smaps_rollup", ["Pss_Anon:", "SwapPss:", "Pss_Shmem:"]) > most)
            }
        }
    }

    /// Each process's folder in `/proc`, with its number of threads.
    fn processes(&self) -> Vec<(PathBuf, u64)> {
        let (mut found, mut pending) = (Vec::new(), vec![self.root.as_raw()]);
        while let Some(pid) = pending.pop() {
            let mut threads = 0;
            for thread in Process::new(pid).and_then(|process| process.tasks()).into_iter().flatten().flatten() {
                pending.extend(thread.children().unwrap_or_default().into_iter().map(|child| child as i32));
                threads += 1;
            }
            found.push((format!("/proc/{pid}").into(), threads));
        }
        found
    }

    /// Mapped files are left out, since the kernel can drop their pages. procfs would skip a process whose name is not UTF-8.
    fn memory_bytes(&self, file: &str, [private, swapped, shared]: [&str; 3]) -> u64 {
        let processes = self.processes();
        let texts: Vec<_> = processes.iter().filter_map(|(process, _)| fs::read(process.join(file)).ok()).collect();
        let total = |field: &str| -> u64 {
            let lines = texts.iter().flat_map(|text| text.split(|&byte| byte == b'\n'));
            let values = lines.filter_map(|line| str::from_utf8(line.strip_prefix(field.as_bytes())?).ok());
            values.filter_map(|value| value.split_whitespace().next()?.parse::<u64>().ok()).sum::<u64>() * 1024
        };
        let in_files = processes.iter().find_map(|(process, _)| own_shared_memory(process));
        total(private) + total(swapped) + total(shared).max(in_files.unwrap_or(0))
    }

    fn disk_bytes(&self) -> u64 {
        let named = WalkDir::new(&self.folder).into_iter().filter_map(|entry| entry.ok()?.metadata().ok());
        let descriptors = self.processes().into_iter().filter_map(|(process, _)| fs::read_dir(process.join("fd")).ok());
        let open = descriptors.flatten().filter_map(|descriptor| fs::metadata(descriptor.ok()?.path()).ok());
        let deleted = open.filter(|file| file.is_file() && file.nlink() == 0);
        let mut seen = HashSet::new();
        let is_new = |file: &Metadata| file.nlink() == 1 || seen.insert((file.dev(), file.ino()));
        named.chain(deleted).filter(is_new).map(|file| SMALLEST_FILE_BYTES.max(file.blocks() * 512)).sum()
    }
}

/// What a process's `/dev/shm` holds, unless that is the machine's.
fn own_shared_memory(process: &Path) -> Option<u64> {
    let folder = fs::File::open(process.join("root/dev/shm")).ok()?;
    let is_own =
        fs::metadata("/dev/shm").map_or(true, |ours| folder.metadata().is_ok_and(|its| its.dev() != ours.dev()));
    let usage = is_own.then(|| fstatvfs(&folder).ok())??;
    Some((usage.blocks() - usage.blocks_free()) * usage.fragment_size())
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.resource {
            Resource::Memory => write!(f, "{} of memory", limits::size(self.most)),
            Resource::Processes => write!(f, "{} processes and threads", self.most),
            Resource::Disk => write!(f, "{} of disk", limits::size(self.most)),
        }
    }
}
