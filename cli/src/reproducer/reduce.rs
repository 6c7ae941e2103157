//! Cuts a step's input down with llvm-reduce or cvise, and writes a script that shows the fault without samebits.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use samebits_model::factor::Factor;
use samebits_model::plan::{FIRST_STRESS_ROUND, Plan, Supervision};
use samebits_model::step::Step;
use samebits_model::text::list;

use super::case::{Case, INPUTS, Manifest, OUTPUT, STEP, Side, TEST};
use super::export::Exported;
use super::simplify::{SimplerCommand, llvm_tool, simpler_commands};
use super::trial::{MOST_TRIES, Trial};
use crate::local::LocalRunner;
use crate::terminal::{print_line, progress};

/// A folder with the verdict on each candidate so far, since reducers try the same ones again.
pub const VERDICTS: &str = ".verdicts";
const REDUCED: &str = "reduced";
const SHOW_FAULT: &str = "show-fault";
const LOG: &str = "reducer.log";
const PLAIN_RUNS: u32 = 100;
/// These settings of glibc's change the order of a program's allocations.
const HEAP_SETTINGS: &str =
    "GLIBC_TUNABLES=glibc.malloc.tcache_count=$((run % 8)):glibc.malloc.mmap_threshold=$((run * 48)) ";
/// Builds a library that has `malloc` choose among four blocks, for a fault that those settings do not show.
const SHUFFLED_MALLOC: &str = r#"cc -shared -fPIC -o shuffle.so -x c - <<'END'
#include <stdlib.h>
#include <unistd.h>
void *__libc_malloc(size_t);
void *malloc(size_t size) {
    static unsigned seed;
    if (size > 4096) return __libc_malloc(size);
    if (!seed) seed = getpid();
    void *blocks[4];
    int chosen = rand_r(&seed) % 4;
    for (int i = 0; i < 4; i++) blocks[i] = __libc_malloc(size);
    for (int i = 0; i < 4; i++) if (i != chosen) free(blocks[i]);
    return blocks[chosen];
}
END
"#;

/// `words` are the options for the new test.
pub fn reduce(runner: &LocalRunner, case: &mut Case, exported: &Exported, step: &Step, words: &[String]) -> Result<()> {
    let (reduced, command) = simplest_case(runner, case, exported, step)?;
    reduced.save()?;
    reduced.write_test(words)?;
    let input = reduced.folder.join(INPUTS).join(reduced.manifest.input.as_deref().unwrap_or_default());
    let lines = || Ok::<_, std::io::Error>(fs::read(&input)?.split_inclusive(|byte| *byte == b'\n').count());
    let before = lines()?;
    run_reducer(&reduced.folder.canonicalize()?, &input, exported)?;
    print_line(format_args!(
        "\n{} has {} lines, from {before}. The command is:\n\n    {command}\n",
        input.display(),
        lines()?
    ))?;

    let mut reduced = Case::open(&reduced.folder)?;
    match plain_outputs(runner, &mut reduced)? {
        2.. => print_line(format_args!(
            "{} runs it {PLAIN_RUNS} times without samebits, and counts its different outputs.",
            reduced.folder.join(SHOW_FAULT).display()
        )),
        _ => print_line(format_args!(
            "Plain runs of it agree. To see the fault, vary {}, as {} does.",
            list(&step.factors),
            reduced.folder.join(TEST).display()
        )),
    }
}

/// LLVM begins a module with its file's name, which would move the heap from one candidate to the next.
pub fn without_module_id(text: &[u8]) -> &[u8] {
    let first = text.split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default();
    if first.starts_with(b"; ModuleID = ") { &text[first.len()..] } else { text }
}

/// A copy of the case with the simplest command that still shows the fault, and that command.
fn simplest_case(runner: &LocalRunner, case: &mut Case, exported: &Exported, step: &Step) -> Result<(Case, String)> {
    let (folder, held) = (case.folder.join(REDUCED), case.manifest.sides[0].clone());
    let shell_text = |words: &[String]| format!("{} >\"$root/{OUTPUT}\"\n", words.join(" "));
    for SimplerCommand { input, input_command, command, stands_alone } in
        simpler_commands(exported, step, case.manifest.input.as_deref().unwrap_or_default())
    {
        progress(format_args!("try {}", command.join(" ")));
        let new_input = Trial::new(runner, case, None)?
            .output(&format!("{}{}", exported.setup, shell_text(&input_command)), &held)?;
        let Some(new_input) = new_input else { continue };
        fs::create_dir_all(folder.join(INPUTS))?;
        if !stands_alone {
            case.copy_inputs(&folder.join(INPUTS))?;
        }
        fs::write(folder.join(INPUTS).join(&input), without_module_id(&fs::read(runner.store.path(new_input))?))?;
        fs::write(
            folder.join(STEP),
            format!("{}exec {}", if stands_alone { "root=$PWD\n" } else { &exported.setup }, shell_text(&command)),
        )?;

        for manifest in manifests_to_try(&case.manifest, input) {
            let mut candidate = Case { folder: folder.clone(), manifest };
            if Trial::new(runner, &mut candidate, None)?.differs()?
                && !Trial::new(runner, &mut candidate, Some(b""))?.differs()?
            {
                return Ok((candidate, command.join(" ").replace("\"$root\"/", "")));
            }
        }
        fs::remove_dir_all(&folder)?;
    }
    case.copy_inputs(&folder.join(INPUTS))?;
    fs::copy(case.folder.join(STEP), folder.join(STEP))?;
    Ok((Case { folder, manifest: case.manifest.clone() }, exported.words.join(" ")))
}

/// A simpler command allocates less, so addresses alone may no longer change the order of its pointers. A shuffled heap still does.
fn manifests_to_try(original: &Manifest, input: String) -> Vec<Manifest> {
    let manifest = Manifest { input: Some(input), ..original.clone() };
    if manifest.rounds.is_empty() {
        return vec![manifest];
    }
    let afresh = Manifest { rounds: vec![FIRST_STRESS_ROUND], tries: MOST_TRIES, ..manifest };
    let mut shuffled = afresh.clone();
    let is_new = shuffled.sides[1].plan.varied.insert(Factor::Heap);
    [afresh].into_iter().chain(is_new.then_some(shuffled)).collect()
}

/// The reducer works on a copy, which replaces the input when it has ended.
fn run_reducer(folder: &Path, input: &Path, exported: &Exported) -> Result<()> {
    let (work, name) = (folder.join("work"), input.file_name().unwrap_or_default());
    let extension = input.extension().and_then(|extension| extension.to_str()).unwrap_or_default();
    let (mut reducer, result) = if ["ll", "bc"].contains(&extension) {
        let mut reducer = Command::new(llvm_tool(exported, "llvm-reduce"));
        reducer.arg("--test").arg(folder.join(TEST)).args(["-o", "result"]);
        (reducer, work.join("result"))
    } else {
        let mut reducer = Command::new("cvise");
        let is_c = ["c", "cc", "cpp", "cxx", "i", "ii"].contains(&extension);
        reducer.args((!is_c).then_some("--not-c")).arg("--tidy").arg(folder.join(TEST));
        (reducer, work.join(name))
    };
    let program = reducer.get_program().to_string_lossy().into_owned();
    [&work, &folder.join(VERDICTS)].into_iter().try_for_each(fs::create_dir)?;
    fs::copy(input, work.join(name))?;
    progress(format_args!("reduce with {program}; {} has its progress", folder.join(LOG).display()));
    let log = File::create(folder.join(LOG))?;
    let status =
        reducer.arg(name).current_dir(&work).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).status();
    fs::remove_dir_all(folder.join(VERDICTS))?;
    let status = status.with_context(|| format!("cannot run {program}; is it installed?"))?;
    ensure!(status.success(), "{program} ended with {status}; see {}", folder.join(LOG).display());
    // llvm-reduce writes nothing if it can remove nothing.
    if let Ok(reduced) = fs::read(result) {
        fs::write(input, without_module_id(&reduced))?;
    }
    Ok(fs::remove_dir_all(work)?)
}

/// Writes the script, if the step has several outputs with nothing of ours but the sandbox. Returns how many.
fn plain_outputs(runner: &LocalRunner, case: &mut Case) -> Result<usize> {
    let (step, held) = (case.step()?, case.manifest.sides[0].clone());
    let plain =
        Side { plan: Plan { supervision: Supervision::Off, varied: [Factor::Aslr].into(), ..held.plan }, ..held };
    for (set_up, settings) in [("", ""), ("", HEAP_SETTINGS), (SHUFFLED_MALLOC, "LD_PRELOAD=$PWD/shuffle.so ")] {
        let runs = format!(
            "{set_up}for run in $(seq {PLAIN_RUNS}); do\n    {settings}sh -ec \"$step\"\n    cksum <{OUTPUT}\ndone | sort | uniq -c"
        );
        let command = format!("step={}\n{runs} >counts\nmv counts {OUTPUT}", crate::shell::quoted(&step));
        let Some(counts) = Trial::new(runner, case, None)?.output(&command, &plain)? else { continue };
        let outputs = fs::read_to_string(runner.store.path(counts))?.lines().count();
        if outputs > 1 {
            let start = format!(
                "#!/bin/sh -e\n# Prints how often the step gave each output. More than one line shows the fault.\n\
                 case=$(dirname \"$(realpath \"$0\")\") work=$(mktemp -d)\ntrap 'rm -r \"$work\"' EXIT\n\
                 export HOME=\"$work\" TMPDIR=\"$work\"\nstep=$(cat \"$case/{STEP}\")\n\
                 cp -R \"$case/{INPUTS}\" \"$work\"\ncd \"$work/{INPUTS}\"\n"
            );
            return case.write_script(SHOW_FAULT, &format!("{start}{runs}\n")).map(|()| outputs);
        }
    }
    Ok(1)
}
