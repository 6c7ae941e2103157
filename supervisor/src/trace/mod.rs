//! Records which process read and wrote what.
//!
//! Files are known by inode, so renames, links, `mmap` and deletion need no stop of their own. A file is hashed when
//! another process opens it, while it still exists. Of reads and writes, only those on the standard streams stop, because
//! there the user is not who opened the file.

mod entries;
mod files;
mod image;
mod inputs;
mod misses;
mod questions;
mod streams;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use libc::pid_t;
use samebits_model::limits;
use samebits_model::step::Question;
use samebits_model::text::{clip, escape};
use samebits_model::trace::{FILE_NAME, FileStatus, MISSED_GIT, Process, Seq, Trace, TraceSettings};

use self::files::Written;
use self::image::ImageFiles;
use self::inputs::KeptInputs;
use self::misses::Misses;
use self::streams::{Pipe, Source};
use crate::call::Call;
use crate::call::descriptor;
use crate::call::umask;
use crate::clock;
use crate::open::Open;
use crate::syscall::Syscall;

/// Besides the plan's own folders. The last three lead to descriptors that may be anything.
const WRITABLE: [&str; 5] = ["/tmp/", "/var/tmp/", "/dev/fd/", "/dev/std", "/proc/self/fd/"];

const FAILED_STEP_BYTES: usize = 200;

type Inode = (u64, u64);

pub struct Tracer<'s> {
    settings: &'s TraceSettings,
    trace: Trace,
    now: Seq,
    entries: usize,
    log: Option<Inode>,
    files: HashMap<Inode, Written>,
    pipes: HashMap<Inode, Pipe>,
    /// For each process, where its standard streams led at its start.
    streams: Vec<[Option<Inode>; 3]>,
    /// Processes, with the versions that they have read.
    seen: HashSet<(usize, usize)>,
    /// The processes that each process id has been, since an exec keeps the id.
    running: HashMap<pid_t, Vec<usize>>,
    /// Indices into the trace's entries, by path.
    known_entries: HashMap<String, usize>,
    /// Processes, with the folders that they have listed.
    listings: HashSet<(usize, Inode)>,
    inputs: Option<KeptInputs>,
    misses: Misses,
    /// Set from the first step of a Dockerfile on.
    image: Option<ImageFiles>,
    variables: HashMap<Vec<u8>, usize>,
    environments: HashMap<Vec<usize>, usize>,
}

/// A call whose result we need.
pub enum Pending {
    Open(Open),
    Status,
    /// Of a folder or a link.
    Make {
        path: PathBuf,
    },
    Read {
        from: Inode,
        into: Source,
    },
    Write {
        to: Inode,
        is_pipe: bool,
        from: Source,
        at: Seq,
    },
}

impl<'s> Tracer<'s> {
    pub fn new(settings: &'s TraceSettings) -> io::Result<Self> {
        if settings.keeps_contents {
            fs::create_dir_all(&settings.output)?;
        }
        Ok(Self {
            settings,
            trace: Trace { folders: settings.folders.clone(), source_mtime: settings.source_mtime, ..Trace::default() },
            now: 0,
            entries: 0,
            log: fs::metadata("/proc/self/fd/2").ok().as_ref().map(inode),
            files: HashMap::new(),
            pipes: HashMap::new(),
            streams: Vec::new(),
            seen: HashSet::new(),
            running: HashMap::new(),
            known_entries: HashMap::new(),
            listings: HashSet::new(),
            inputs: KeptInputs::open(settings),
            misses: Misses::default(),
            image: None,
            variables: HashMap::new(),
            environments: HashMap::new(),
        })
    }

    /// Returns the index of the new process, unless the trace is full.
    pub fn executed(
        &mut self,
        thread: pid_t,
        parent: Option<usize>,
        command_line: &[u8],
        identity: u64,
    ) -> Option<usize> {
        let started = self.tick()?;
        let link = |name: &str| self.target(&format!("/proc/{thread}/{name}")).unwrap_or_default();
        let (index, executable) = (self.trace.processes.len(), link("exe"));
        let is_built = self.is_writable(executable.as_bytes());
        let argv = words(command_line).map(escape).collect();
        let streams = [0, 1, 2].map(|number| fs::metadata(descriptor(thread, number)).ok().as_ref().map(inode));
        let output_file = streams[1].is_some_and(|output| self.files.contains_key(&output)).then(|| link("fd/1"));
        let (folder, umask) = (link("cwd"), umask(thread).unwrap_or_default());
        let environment = self.environment(thread);
        let process = Process {
            parent,
            started,
            argv,
            executable,
            environment,
            folder,
            output_file,
            umask,
            identity,
            ..Process::default()
        };
        self.trace.processes.push(process);
        self.running.entry(thread).or_default().push(index);
        self.streams.push(streams);
        streams.into_iter().skip(1).flatten().for_each(|output| self.inherited(output, index));
        if is_built {
            let _ = self.opened(index, &format!("/proc/{thread}/exe"), libc::O_RDONLY);
        }
        let _ = self.take_standard_input(thread, index);
        Some(index)
    }

    pub fn ended(&mut self, thread: pid_t, cpu_seconds: f64, failed: bool) {
        self.now += 1;
        for process in self.running.remove(&thread).unwrap_or_default() {
            self.trace.processes[process].ended = Some(self.now);
            self.trace.processes[process].cpu_seconds = cpu_seconds;
            self.trace.processes[process].failed = failed;
        }
    }

    pub fn failed_step(&self) -> Option<String> {
        self.trace.failed_step().map(|process| clip(&self.trace.processes[process].argv.join(" "), FAILED_STEP_BYTES))
    }

    pub fn begin_call(&mut self, process: usize, call: &Call, open: Option<&Open>) -> io::Result<Option<Pending>> {
        self.trace.processes[process].asked.extend(questions::of_call(call));
        let Some(open @ &Open { ref path, flags, .. }) = open else {
            return match call.syscall {
                Syscall::Read => self.begin_read(call),
                Syscall::Stat | Syscall::Lstat | Syscall::Newfstatat | Syscall::Statx => Ok(Some(Pending::Status)),
                Syscall::Getdents | Syscall::Getdents64 => self.listed(process, call).map(|()| None),
                Syscall::Mkdir | Syscall::Mkdirat | Syscall::Symlink | Syscall::Symlinkat => {
                    Ok(Some(Pending::Make { path: entries::made_by(call)? }))
                }
                _ => self.begin_write(call),
            };
        };
        if flags & libc::O_DIRECTORY != 0 && flags & libc::O_TMPFILE != libc::O_TMPFILE {
            return Ok(None);
        }
        let path = path.as_os_str().as_bytes();
        self.trace.processes[process].asked.extend(questions::of_path(path));
        Ok((!path.starts_with(b"/") || self.is_writable(path)).then(|| Pending::Open(open.clone())))
    }

    pub fn end_call(&mut self, process: usize, call: &Call, pending: Pending, result: i64) -> io::Result<()> {
        let (thread, is_missing) = (call.thread(), result == -i64::from(libc::ENOENT));
        match pending {
            Pending::Open(open) if is_missing => self.missed(process, call, open.folder(call), &open.path),
            Pending::Status if is_missing => self.missed_status(process, call),
            _ if result < 0 => Ok(()),
            Pending::Status => Ok(()),
            Pending::Open(open) => self.opened(process, &descriptor(thread, result as u64), open.flags),
            Pending::Make { path } => self.made(process, &path),
            Pending::Read { from, into } => {
                into.pieces(thread, result as usize).map(|pieces| self.received(process, from, pieces))
            }
            Pending::Write { to, is_pipe, from, at } => {
                self.wrote(process, to, is_pipe, at, from.pieces(thread, result as usize)?)
            }
        }
    }

    /// Writes the trace, and returns all that its processes asked. A trace that outgrew its limit is dropped whole, since
    /// a part of one would blame the wrong process.
    pub fn finish(mut self) -> io::Result<Option<BTreeSet<Question>>> {
        self.note_what_is_left(Path::new(&self.settings.folders.source), "");
        if self.settings.lists_home {
            self.note_what_is_left(Path::new(&self.settings.folders.home), "~/");
        }
        self.note_misses();
        self.connect_pipes()?;
        if self.entries > limits::TRACE_ENTRIES {
            return Ok(None);
        }
        fs::create_dir_all(&self.settings.output)?;
        let has_repository = Path::new(&self.settings.folders.source).join(".git").exists();
        if !has_repository && self.trace.processes.iter().any(questions::is_about_a_repository) {
            File::create(self.settings.output.join(MISSED_GIT))?;
        }
        if let Some(inputs) = self.inputs {
            self.trace.kept = inputs.save(&self.settings.output).unwrap_or_default();
        }
        let mut file = BufWriter::new(File::create(self.settings.output.join(FILE_NAME))?);
        serde_json::to_writer(&mut file, &self.trace)?;
        file.flush()?;
        Ok(Some(self.trace.processes.iter().flat_map(|process| &process.asked).copied().collect()))
    }

    /// `None` once the trace is full.
    fn tick(&mut self) -> Option<Seq> {
        (self.now, self.entries) = (self.now + 1, self.entries + 1);
        (self.entries <= limits::TRACE_ENTRIES).then_some(self.now)
    }

    /// The path that a link in `/proc` stands for.
    fn target(&self, link: &str) -> io::Result<String> {
        let path = fs::read_link(link)?;
        let path = path.as_os_str().as_bytes();
        let path = escape(path.strip_suffix(b" (deleted)").unwrap_or(path));
        Ok(match &self.image {
            Some(image) => image.inner_path(path),
            None => path,
        })
    }

    fn is_writable(&self, path: &[u8]) -> bool {
        if self.image.is_some() && image::is_image_file(path) {
            return true;
        }
        let folders = &self.settings.folders;
        let own = [&folders.source, &folders.home, &folders.tmpdir].map(String::as_str);
        own.into_iter().chain(WRITABLE).any(|folder| path.starts_with(folder.as_bytes()))
    }

    fn status(&self, metadata: &Metadata) -> FileStatus {
        let now = (clock::real_now() / clock::SECOND) as i64;
        let is_new = (self.settings.new_files_after + 1..=now + 1).contains(&metadata.mtime());
        FileStatus { mode: metadata.mode() & 0o7777, mtime: if is_new { None } else { Some(metadata.mtime()) } }
    }

    fn environment(&mut self, thread: pid_t) -> usize {
        let block = fs::read(format!("/proc/{thread}/environ")).unwrap_or_default();
        let mut environment = Vec::new();
        for variable in words(&block) {
            let index = self.variables.get(variable).copied().unwrap_or_else(|| {
                self.variables.insert(variable.to_vec(), self.trace.variables.len());
                self.trace.variables.push(escape(variable));
                self.trace.variables.len() - 1
            });
            environment.push(index);
        }
        *self.environments.entry(environment).or_insert_with_key(|environment| {
            self.trace.environments.push(environment.clone());
            self.trace.environments.len() - 1
        })
    }
}

/// Each ends with a NUL.
fn words(block: &[u8]) -> impl Iterator<Item = &[u8]> {
    block.split_inclusive(|byte| *byte == 0).map(|word| word.strip_suffix(&[0]).unwrap_or(word))
}

fn inode(metadata: &Metadata) -> Inode {
    (metadata.dev(), metadata.ino())
}

/// Node gives its children sockets where others give pipes.
fn is_pipe(metadata: &Metadata) -> bool {
    metadata.file_type().is_fifo() || metadata.file_type().is_socket()
}
