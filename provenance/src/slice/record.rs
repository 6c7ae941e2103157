//! Writes down what each unit needs to run again: its words, its streams and its files.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use samebits_model::digest::Digest;
use samebits_model::limits::{GIB, MIB};
use samebits_model::slice::{
    Command, Input, InputFile, Mtime, Output, OutputFile, PossibleOrigin, Recording, RequiredEntry, Status, Version,
    Word,
};
use samebits_model::trace::{Entry, EntryKind, FileState, FileStatus, Process, Trace};

use super::select::{Described, Selection};
use super::units::Units;
use crate::words::unrooted;
use crate::{Two, relative};

struct Recorder<'a> {
    held: &'a Trace,
    varied: &'a Trace,
    units: &'a Units,
    selection: &'a Selection,
    /// The hash of each version that is an artifact, or that a unit takes from outside itself.
    passed_on: BTreeMap<Version, Digest>,
    /// For each unit, every version that it wrote.
    written: HashMap<usize, Vec<Version>>,
    kept: HashSet<Digest>,
    by_identity: HashMap<u64, &'a Process>,
    /// By unrooted path.
    varied_statuses: HashMap<String, FileStatus>,
    by_folder: HashMap<&'a Path, Vec<&'a Entry>>,
}

/// A file whose bytes a re-run is judged by: its name, its version and its hash.
pub type Product = (String, Version, Digest);

pub fn record(
    [held, varied]: Two<&Trace>,
    units: &Units,
    selection: &Selection,
    products: &[Product],
) -> Result<Recording, String> {
    let statuses = varied.entries.iter().map(|entry| (&entry.path, entry.status));
    let statuses = statuses.chain(varied.files.iter().map(|file| (&file.path, file.status)));
    let mut recorder = Recorder {
        held,
        varied,
        units,
        selection,
        passed_on: BTreeMap::new(),
        written: HashMap::new(),
        kept: held.kept.iter().map(|(sha256, _)| *sha256).collect(),
        by_identity: varied.processes.iter().map(|process| (process.identity, process)).collect(),
        varied_statuses: statuses.map(|(path, status)| (unrooted(varied, path), status)).collect(),
        by_folder: HashMap::new(),
    };
    for entry in &held.entries {
        recorder.by_folder.entry(folder_of(&entry.path)).or_default().push(entry);
    }
    for (version, file) in held.files.iter().enumerate() {
        if let Some(root) = recorder.maker(file) {
            recorder.written.entry(root).or_default().push(version);
        }
    }
    for root in &units.order {
        let taken =
            recorder.taken(*root).into_iter().filter_map(|version| Some((version, held.files[version].sha256?)));
        recorder.passed_on.extend(taken);
    }
    let mut made = Vec::new();
    for (path, version, sha256) in products {
        if recorder.maker(&held.files[*version]).is_some() {
            recorder.passed_on.insert(*version, *sha256);
            made.push((path.clone(), *version));
        }
    }
    Ok(Recording {
        folders: held.folders.clone(),
        variables: held.environment(&held.processes[0]).map(String::from).collect(),
        commands: units.order.iter().map(|root| recorder.command(*root)).collect::<Result<_, _>>()?,
        artifacts: made,
    })
}

impl<'a> Recorder<'a> {
    fn command(&self, root: usize) -> Result<Command, String> {
        let (held, process) = (self.held, &self.held.processes[root]);
        let matched = || self.selection.partners.get(&root).map(|partner| &self.varied.processes[*partner]);
        let partner = self.by_identity.get(&process.identity).copied().or_else(matched);
        let partner_variables: Option<HashSet<_>> = partner.map(|partner| self.varied.environment(partner).collect());
        let word = |text: &str, is_in_partner: bool| Word { text: text.into(), varies: !is_in_partner };
        let is_same_argument =
            |index: usize| partner.is_some_and(|partner| partner.argv.get(index) == process.argv.get(index));
        let is_same_variable = |variable| partner_variables.as_ref().is_some_and(|theirs| theirs.contains(variable));

        let (taken, written) = (self.taken(root), self.written.get(&root).map_or(&[][..], Vec::as_slice));
        let (generated, of_source): (Vec<_>, Vec<_>) =
            taken.into_iter().partition(|version| held.files[*version].is_generated());
        let names = written.iter().flat_map(|version| names(&held.files[*version]));
        let own_entries = held.entries.iter().filter(|entry| self.is_made_by(entry, root)).map(|entry| &entry.path);
        let makes: BTreeSet<_> = names.chain(own_entries).collect();
        let writes: Vec<_> = written.iter().filter_map(|version| self.output_file(*version, written)).collect();
        let outlasts = |version: &Version| writes.iter().any(|file| file.version == *version);
        Ok(Command {
            // Where `/bin/sh` is replaced, the kernel names it so. Otherwise it names the shell that the link leads to.
            executable: match partner {
                Some(partner) if partner.executable.ends_with("/bin/sh") => partner.executable.clone(),
                _ => process.executable.clone(),
            },
            argv: process.argv.iter().enumerate().map(|(index, text)| word(text, is_same_argument(index))).collect(),
            variables: held.environment(process).map(|text| word(text, is_same_variable(text))).collect(),
            added_variables: self.added_variables(partner_variables.as_ref()),
            folder: process.folder.clone(),
            umask: partner.is_some_and(|partner| partner.umask == process.umask).then_some(process.umask),
            identity: process.identity,
            may_fail: process.failed,
            input: self.input(root),
            output: self.output(root),
            required_entries: self.required_entries(root, &generated, &makes),
            reads: generated.iter().map(|version| self.input_file(*version)).collect::<Result<_, _>>()?,
            updates: of_source
                .iter()
                .map(|version| &held.files[*version].path)
                .filter(|path| makes.contains(path))
                .cloned()
                .collect(),
            makes: makes.into_iter().cloned().collect(),
            is_suspect: self.units.members(root).any(|member| self.selection.suspects.contains(&member)),
            origins: self
                .possible_origins(root)
                .into_iter()
                .map(|(index, described)| PossibleOrigin {
                    index,
                    wrote: Some(described.wrote).filter(outlasts),
                    is_fed_from_outside: described
                        .feeders
                        .iter()
                        .all(|feeder| self.units.owners[*feeder] != Some(root)),
                })
                .collect(),
            writes,
        })
    }

    /// A re-run cannot see inside a unit, so a carrier counts only if nothing before it in the unit could be the origin.
    fn possible_origins(&self, root: usize) -> Vec<(usize, &'a Described)> {
        let described = self.selection.described.iter().enumerate();
        let in_unit = described.filter(|(_, described)| self.units.owners[described.process] == Some(root));
        let (carriers, origins): (Vec<_>, Vec<_>) = in_unit.partition(|(_, described)| described.is_carrier);
        if origins.is_empty() {
            return carriers.into_iter().min_by_key(|(_, described)| described.process).into_iter().collect();
        }
        origins
    }

    /// The unit that wrote it.
    fn maker(&self, file: &FileState) -> Option<usize> {
        self.units.owners[self.held.writers(file).last()?.process]
    }

    fn is_made_by(&self, entry: &Entry, root: usize) -> bool {
        entry.maker.is_some_and(|maker| self.units.owners[maker] == Some(root))
    }

    /// The first version of each file that the unit read and did not write.
    fn taken(&self, root: usize) -> Vec<Version> {
        let mut reads: Vec<_> =
            self.units.members(root).flat_map(|member| &self.held.processes[member].reads).collect();
        reads.sort_by_key(|read| read.at);
        let mut paths = HashSet::new();
        let is_taken = |version: &Version| {
            let file = &self.held.files[*version];
            self.maker(file) != Some(root) && paths.insert(&file.path)
        };
        reads.into_iter().map(|read| read.file).filter(is_taken).collect()
    }

    fn input_file(&self, version: Version) -> Result<InputFile, String> {
        let file = &self.held.files[version];
        let sha256 = file.sha256.filter(|sha256| self.kept.contains(sha256) || self.maker(file).is_some());
        let sha256 =
            sha256.ok_or_else(|| format!("the baseline had no room to keep {}", relative(self.held, &file.path)))?;
        Ok(InputFile { version, path: file.path.clone(), sha256, status: self.status(&file.path, file.status) })
    }

    fn output_file(&self, version: Version, written: &[Version]) -> Option<OutputFile> {
        let (file, sha256) = (&self.held.files[version], *self.passed_on.get(&version)?);
        let is_same_file = |other: &&FileState| file.written_as.is_some() && other.written_as == file.written_as;
        let other_names =
            written.iter().map(|other| &self.held.files[*other]).filter(is_same_file).map(|other| &other.path);
        Some(OutputFile { version, paths: names(file).chain(other_names).cloned().collect(), sha256 })
    }

    fn status(&self, path: &str, held: FileStatus) -> Status {
        let varied = self.varied_statuses.get(&unrooted(self.held, path)).unwrap_or(&held);
        let mtime = match held.mtime {
            Some(time) if time == self.held.source_mtime => Mtime::Source,
            Some(time) if varied.mtime == held.mtime => Mtime::Fixed(time),
            _ => Mtime::New,
        };
        Status { mode: held.mode, follows_umask: varied.mode != held.mode, mtime }
    }

    fn added_variables(&self, of_partner: Option<&HashSet<&str>>) -> Vec<String> {
        let name = |variable: &'a str| variable.split('=').next().unwrap_or_default();
        let held: HashSet<_> = self.held.environment(&self.held.processes[0]).map(name).collect();
        let planned = self.varied.processes.first().into_iter().flat_map(|shell| self.varied.environment(shell));
        let reaching = planned.filter(|variable| of_partner.is_none_or(|theirs| theirs.contains(variable)));
        reaching.map(name).filter(|name| !held.contains(name)).map(String::from).collect()
    }

    fn input(&self, root: usize) -> Input {
        let process = &self.held.processes[root];
        match (process.piped_in, process.reads.iter().find(|read| read.is_standard_input)) {
            (Some(pipe), _) => Input::Pipe(pipe),
            (None, Some(read)) => Input::File(self.held.files[read.file].path.clone()),
            (None, None) => Input::Nothing,
        }
    }

    fn output(&self, root: usize) -> Output {
        let (held, owners) = (self.held, &self.units.owners);
        if let Some(path) = &held.processes[root].output_file {
            return Output::File(path.clone());
        }
        let own_writes = |pipe: usize| held.pipes[pipe].iter().filter(|write| owners[write.process] == Some(root));
        let mut read_by_others =
            self.units.order.iter().filter(|other| **other != root).filter_map(|other| held.processes[*other].piped_in);
        if let Some(pipe) = read_by_others.find(|pipe| own_writes(*pipe).next().is_some()) {
            let seen: Option<Vec<_>> = own_writes(pipe).map(|write| write.bytes.as_ref()).collect();
            let sha256 = if let Some([only]) = seen.as_deref() { Some(only.sha256) } else { None };
            // `yes | head` ends only because its reader does.
            let most_bytes = seen.map_or(GIB, |seen| MIB + 4 * seen.iter().map(|bytes| bytes.length).sum::<u64>());
            return Output::Pipe { pipe, sha256, most_bytes };
        }
        let is_feeder = self.units.members(root).any(|member| self.selection.feeders.contains(&member));
        let ancestors = std::iter::successors(held.processes[root].parent, |process| held.processes[*process].parent);
        let mut captured = ancestors.flat_map(|ancestor| &held.processes[ancestor].captured);
        match captured.find(|pipe| is_feeder && own_writes(**pipe).next().is_some()) {
            Some(pipe) => Output::Captured(
                own_writes(*pipe).filter_map(|write| write.bytes.as_ref()).map(|bytes| &*bytes.start).collect(),
            ),
            None => Output::Log,
        }
    }

    /// The links that were there, all that its listings showed, and the folders of everything that it touches.
    fn required_entries(&self, root: usize, reads: &[Version], makes: &BTreeSet<&String>) -> Vec<RequiredEntry> {
        let members = || self.units.members(root).map(|member| &self.held.processes[member]);
        let started = self.held.processes[root].started;
        let links = self.held.entries.iter().filter(|entry| {
            matches!(entry.kind, EntryKind::Link { .. }) && entry.maker.is_some() && entry.seen[0] < started
        });
        let listed = members().flat_map(|process| &process.listed).flat_map(|(folder, at)| {
            let near = [Path::new(folder), folder_of(folder)]
                .into_iter()
                .filter_map(|folder| self.by_folder.get(folder))
                .flatten();
            let is_in_listing =
                move |entry: &&&Entry| entry.path == *folder || folder_of(&entry.path) == Path::new(folder);
            near.filter(is_in_listing).copied().filter(move |entry| (entry.seen[0]..=entry.seen[1]).contains(at))
        });
        let is_own =
            |folder: &Path| folder.ancestors().any(|above| makes.contains(&above.to_string_lossy().into_owned()));
        let mut found: BTreeMap<&Path, _> = BTreeMap::new();
        for entry in links.chain(listed).filter(|entry| !is_own(entry.path.as_ref())) {
            found.insert(Path::new(&entry.path), (entry.kind.clone(), Some(self.status(&entry.path, entry.status))));
        }
        let touched = reads.iter().map(|version| &self.held.files[*version].path).chain(makes.iter().copied());
        let folders = touched.map(|path| folder_of(path)).chain(members().map(|process| Path::new(&process.folder)));
        let folders: BTreeSet<_> =
            folders.chain(found.keys().filter_map(|path| path.parent())).flat_map(Path::ancestors).collect();
        for folder in folders.into_iter().filter(|folder| !is_own(folder)) {
            found.entry(folder).or_insert((EntryKind::Folder, None));
        }
        found
            .into_iter()
            .map(|(path, (kind, status))| RequiredEntry { path: path.to_string_lossy().into(), kind, status })
            .collect()
    }
}

fn names(file: &FileState) -> impl Iterator<Item = &String> {
    [&file.path].into_iter().chain(&file.written_as)
}

fn folder_of(path: &str) -> &Path {
    Path::new(path).parent().unwrap_or(Path::new("/"))
}
