//! Writes one process of a trace out as files and a script.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use samebits_executor::FolderBlobStore;
use samebits_model::recipe::check_inner_path;
use samebits_model::step::Step;
use samebits_model::text::{unescape, unescape_path};
use samebits_model::trace::{FileState, Process, Trace};

use super::case::{INPUTS, OUTPUT, STEP};
use crate::shell;

const PIPED_INPUT: &str = ".stdin";
/// Those that shells and make keep for themselves.
const OWN_VARIABLES: [&str; 6] = ["PWD", "OLDPWD", "SHLVL", "_", "MAKEFLAGS", "MFLAGS"];

/// A folder of the run: its path there, its name in the script, and where its files lie among the inputs.
struct Root<'t> {
    path: &'t str,
    spelt: &'static str,
    kept_in: &'static str,
}

struct Exporter<'t> {
    trace: &'t Trace,
    roots: [Root<'t>; 5],
}

/// A step as shell text, from which a reducer can make other commands.
pub struct Exported {
    /// The inputs that may be worth reducing, the likeliest first.
    pub inputs: Vec<String>,
    /// The lines that lead up to the command.
    pub setup: String,
    /// Each as a shell word.
    pub words: Vec<String>,
    pub executable: String,
}

pub fn write(trace: &Trace, step: &Step, store: &FolderBlobStore, out: &Path) -> Result<Exported> {
    let (index, output) = samebits_provenance::find_again(trace, step).context("the step did not run in this build")?;
    let (process, folders) = (&trace.processes[index], &trace.folders);
    let roots = [
        (&*folders.source, "$root", ""),
        (&folders.home, "$HOME", ".home/"),
        (&folders.tmpdir, "$TMPDIR", ".tmpdir/"),
        ("/var/tmp", "/var/tmp", ".var-tmp/"),
        ("/tmp", "/tmp", ".tmp/"),
    ];
    let exporter = Exporter { trace, roots: roots.map(|(path, spelt, kept_in)| Root { path, spelt, kept_in }) };

    fs::create_dir_all(out.join(INPUTS))?;
    let mut ranked = Vec::new();
    for (name, file) in exporter.inputs(index) {
        let (Some(sha256), path) = (file.sha256, out.join(INPUTS).join(unescape_path(&name))) else { continue };
        fs::create_dir_all(path.parent().unwrap_or(out))?;
        let size = fs::copy(store.path(sha256), &path).with_context(|| format!("cannot keep {name}"))?;
        let is_program = fs::metadata(&path)?.permissions().mode() & 0o100 != 0;
        fs::set_permissions(&path, fs::Permissions::from_mode(if is_program { 0o755 } else { 0o644 }))?;
        let base = name.rsplit('/').next().unwrap_or_default();
        let is_named = process.argv.iter().skip(1).any(|word| word.ends_with(base) && !word.starts_with('-'));
        let is_script = process.argv.get(1).is_some_and(|word| word.ends_with(base))
            && [".py", ".pl", ".sh", ".js"].iter().any(|end| base.ends_with(end));
        let is_code = file.path == process.executable || base.ends_with(".so") || base.contains(".so.");
        ranked.extend((!is_code).then_some((!is_script, is_named, size, name)));
    }
    if let Some(pipe) = process.piped_in {
        let kept = trace.pipes[pipe].iter().map(|write_event| {
            Ok(fs::read(store.path(write_event.bytes.as_ref().context("its piped input was not seen")?.sha256))?)
        });
        fs::write(out.join(INPUTS).join(PIPED_INPUT), kept.collect::<Result<Vec<_>>>()?.concat())?;
        ranked.push((true, true, 0, PIPED_INPUT.into()));
    }
    let (setup, words) = (exporter.setup(index, output, &out.join(INPUTS)), exporter.words(process));
    fs::write(out.join(STEP), unescape(&format!("{setup}{}", exporter.command(index, output))))?;
    ranked.sort();
    let plain = |text: &String| String::from_utf8_lossy(&unescape(text)).into_owned();
    Ok(Exported {
        inputs: ranked.into_iter().rev().map(|(.., name)| name).collect(),
        setup: plain(&setup),
        words: words.iter().map(plain).collect(),
        executable: plain(&process.executable),
    })
}

impl<'t> Exporter<'t> {
    /// What the process and its descendants read, less what they made themselves, by its name among the inputs.
    fn inputs(&self, index: usize) -> BTreeMap<String, &'t FileState> {
        let mut family = BTreeSet::from([index]);
        for (child, process) in self.trace.processes.iter().enumerate().skip(index) {
            family.extend(process.parent.is_some_and(|parent| family.contains(&parent)).then_some(child));
        }
        let reads = family.iter().flat_map(|member| &self.trace.processes[*member].reads);
        let files = reads.rev().map(|read| &self.trace.files[read.file]);
        let foreign =
            files.filter(|file| !file.writers.iter().any(|write_event| family.contains(&write_event.process)));
        // A sandbox's /tmp starts empty, so what the build did not put there lies in an exposed folder.
        let is_own = |file: &&FileState| {
            file.is_generated() || self.roots[..3].iter().any(|root| file.path.starts_with(root.path))
        };
        foreign.filter(is_own).filter_map(|file| Some((self.kept_as(&file.path)?, file))).collect()
    }

    fn kept_as(&self, path: &str) -> Option<String> {
        let inside =
            |root: &Root| Some(format!("{}{}", root.kept_in, path.strip_prefix(root.path)?.strip_prefix('/')?));
        self.roots
            .iter()
            .find_map(inside)
            .filter(|name| check_inner_path(&unescape_path(name).to_string_lossy()).is_ok())
    }

    /// Still escaped, as the command is.
    fn setup(&self, index: usize, output: Option<&FileState>, inputs: &Path) -> String {
        let process = &self.trace.processes[index];
        let mut lines = vec!["# Runs under `sh -e` in a copy of the inputs.".to_owned(), "root=$PWD".into()];
        let kept = self.roots[1..].iter().filter(|root| inputs.join(root.kept_in).exists());
        lines.extend(kept.map(|root| format!("cp -R {}. \"{}\"", root.kept_in, root.spelt)));
        let parents = paths_of(output).filter_map(|path| Some(path.rsplit_once('/')?.0)).chain([&*process.folder]);
        let missing = parents.filter(|folder| self.roots.iter().all(|root| root.path != *folder));
        let missing: BTreeSet<_> = missing.map(|folder| self.word(folder)).collect();
        lines.extend((!missing.is_empty()).then(|| format!("mkdir -p {}", Vec::from_iter(missing).join(" "))));
        // The build made these, so their mtimes follow the clock.
        let generated = self.inputs(index).into_values().filter(|file| file.is_generated());
        let generated: Vec<_> = generated.map(|file| self.word(&file.path)).collect();
        lines.extend((!generated.is_empty()).then(|| format!("touch {}", generated.join(" "))));
        lines.push(format!("cd {}", self.word(&process.folder)));
        lines.extend(self.own_variables(process).map(|variable| format!("export {}", self.word(variable))));
        lines.join("\n") + "\n"
    }

    /// A program that the build made is run from among the inputs, and any other by the name that it was given.
    fn words(&self, process: &Process) -> Vec<String> {
        let is_found = process.argv.first().is_some_and(|name| !name.is_empty());
        let argv = (!is_found)
            .then_some(&process.executable)
            .into_iter()
            .chain(process.argv.iter().skip(usize::from(!is_found)));
        argv.map(|word| self.word(word)).collect()
    }

    fn command(&self, index: usize, output: Option<&FileState>) -> String {
        let process = &self.trace.processes[index];
        let mut command = self.words(process);
        let from_file = process
            .reads
            .iter()
            .find(|read| read.is_standard_input)
            .map(|read| self.word(&self.trace.files[read.file].path));
        let input = process.piped_in.map(|_| format!("\"$root/{PIPED_INPUT}\"")).or(from_file);
        command.extend(input.map(|input| format!("<{input}")));
        let Some(output) = output else {
            return format!("{} | cat >\"$root/{OUTPUT}\"\n", command.join(" "));
        };
        let is_printed =
            output.writers.iter().any(|write_event| write_event.process == index && write_event.at.is_some());
        command.extend(is_printed.then(|| format!(">{}", self.word(&output.path))));
        let copies: Vec<_> =
            paths_of(Some(output)).map(|path| format!("cp {} \"$root/{OUTPUT}\"", self.word(path))).collect();
        format!("{}\n{}\n", command.join(" "), copies.join(" 2>/dev/null || "))
    }

    /// Those that the build set on the way to this process. The plan gives the rest.
    fn own_variables(&self, process: &'t Process) -> impl Iterator<Item = &'t str> {
        let planned: BTreeSet<_> = self.trace.environment(&self.trace.processes[0]).collect();
        let is_plain = |name: &str| {
            name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_') && !OWN_VARIABLES.contains(&name)
        };
        let is_own = move |variable: &&str| {
            !planned.contains(variable) && variable.split_once('=').is_some_and(|(name, _)| is_plain(name))
        };
        self.trace.environment(process).filter(is_own)
    }

    /// Quoted, with the run's own folders left to the plan.
    fn word(&self, text: &str) -> String {
        let mut roots = self.roots[..3].iter().filter(|root| !root.path.is_empty());
        match roots.find_map(|root| Some((root.spelt, text.split_once(root.path)?))) {
            Some((spelt, (before, after))) => {
                let part = |part: &str| if part.is_empty() { String::new() } else { self.word(part) };
                format!("{}\"{spelt}\"{}", part(before), part(after))
            }
            None => shell::word(text),
        }
    }
}

/// A later process may have renamed it.
fn paths_of(output: Option<&FileState>) -> impl Iterator<Item = &String> {
    output.into_iter().flat_map(|file| [&file.path].into_iter().chain(&file.written_as))
}
