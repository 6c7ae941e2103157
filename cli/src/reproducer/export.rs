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

use super::{INPUTS, OUTPUT, STEP};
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

/// Returns the input that is most worth reducing.
pub fn write(trace: &Trace, step: &Step, store: &FolderBlobStore, out: &Path) -> Result<Option<String>> {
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
    let mut main_input = None;
    for (name, file) in exporter.inputs(index) {
        let (Some(sha256), path) = (file.sha256, out.join(INPUTS).join(unescape_path(&name))) else { continue };
        fs::create_dir_all(path.parent().unwrap_or(out))?;
        let size = fs::copy(store.path(sha256), &path).with_context(|| format!("cannot keep {name}"))?;
        let is_program = fs::metadata(&path)?.permissions().mode() & 0o100 != 0;
        fs::set_permissions(&path, fs::Permissions::from_mode(if is_program { 0o755 } else { 0o644 }))?;
        let base = name.rsplit('/').next().unwrap_or_default();
        let is_named = process.argv.iter().skip(1).any(|word| word.ends_with(base));
        let is_script = process.argv.get(1).is_some_and(|word| word.ends_with(base))
            && [".py", ".pl", ".sh", ".js"].iter().any(|end| base.ends_with(end));
        main_input = main_input.max((file.path != process.executable).then_some((!is_script, is_named, size, name)));
    }
    if let Some(pipe) = process.piped_in {
        let kept = trace.pipes[pipe].iter().map(|write_event| {
            Ok(fs::read(store.path(write_event.bytes.as_ref().context("its piped input was not seen")?.sha256))?)
        });
        fs::write(out.join(INPUTS).join(PIPED_INPUT), kept.collect::<Result<Vec<_>>>()?.concat())?;
        main_input = main_input.filter(|(is_data, is_named, ..)| *is_data && *is_named).or(Some((
            true,
            true,
            0,
            PIPED_INPUT.into(),
        )));
    }
    fs::write(out.join(STEP), unescape(&exporter.script(index, output, &out.join(INPUTS))))?;
    Ok(main_input.map(|(.., name)| name))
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
        foreign.filter_map(|file| Some((self.kept_as(&file.path)?, file))).collect()
    }

    fn kept_as(&self, path: &str) -> Option<String> {
        let inside =
            |root: &Root| Some(format!("{}{}", root.kept_in, path.strip_prefix(root.path)?.strip_prefix('/')?));
        self.roots
            .iter()
            .find_map(inside)
            .filter(|name| check_inner_path(&unescape_path(name).to_string_lossy()).is_ok())
    }

    /// Still escaped.
    fn script(&self, index: usize, output: Option<&FileState>, inputs: &Path) -> String {
        let process = &self.trace.processes[index];
        let mut lines = vec!["# Runs under `sh -e` in a copy of the inputs.".to_owned(), "root=$PWD".into()];
        let kept = self.roots[1..].iter().filter(|root| inputs.join(root.kept_in).exists());
        lines.extend(kept.map(|root| format!("cp -R {}. \"{}\"", root.kept_in, root.spelt)));
        let paths: Vec<_> = output.iter().flat_map(|file| [&file.path].into_iter().chain(&file.written_as)).collect();
        let parents = paths.iter().filter_map(|path| Some(path.rsplit_once('/')?.0)).chain([&*process.folder]);
        let parents: BTreeSet<_> = parents.map(|folder| self.word(folder)).collect();
        lines.push(format!("mkdir -p {}", Vec::from_iter(parents).join(" ")));
        // The build made these, so their mtimes follow the clock.
        let generated = self.inputs(index).into_values().filter(|file| file.is_generated());
        lines.extend(generated.map(|file| format!("touch {}", self.word(&file.path))));
        lines.push(format!("cd {}", self.word(&process.folder)));
        lines.extend(self.own_variables(process).map(|variable| format!("export {}", self.word(variable))));

        // A program that the build made is run from among the inputs, and any other by the name that it was given.
        let is_found = process.argv.first().is_some_and(|name| !name.is_empty());
        let argv = (!is_found)
            .then_some(&process.executable)
            .into_iter()
            .chain(process.argv.iter().skip(usize::from(!is_found)));
        let mut command: Vec<_> = argv.map(|word| self.word(word)).collect();
        let from_file = process
            .reads
            .iter()
            .find(|read| read.is_standard_input)
            .map(|read| self.word(&self.trace.files[read.file].path));
        let input = process.piped_in.map(|_| format!("\"$root/{PIPED_INPUT}\"")).or(from_file);
        command.extend(input.map(|input| format!("<{input}")));
        let Some(output) = output else {
            lines.push(format!("{} | cat >\"$root/{OUTPUT}\"", command.join(" ")));
            return lines.join("\n") + "\n";
        };
        let is_printed =
            output.writers.iter().any(|write_event| write_event.process == index && write_event.at.is_some());
        command.extend(is_printed.then(|| format!(">{}", self.word(&output.path))));
        lines.push(command.join(" "));
        let copies: Vec<_> = paths.iter().map(|path| format!("cp {} \"$root/{OUTPUT}\"", self.word(path))).collect();
        lines.push(copies.join(" 2>/dev/null || "));
        lines.join("\n") + "\n"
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
