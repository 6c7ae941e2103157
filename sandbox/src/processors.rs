//! The files from which a build learns about its processors. Only `nproc` and its kin ask for the affinity.

use std::fs;
use std::io;

const FOLDER: &str = "/sys/devices/system/cpu";
/// Those of the varied model, which is about the oldest with 64 bits.
const OLD_FEATURES: &str = "fpu tsc cx8 cmov clflush mmx fxsr sse sse2 syscall nx lm pni cx16";

/// Each path with its text.
pub fn files(cpus: &[usize], model: Option<&str>) -> io::Result<Vec<(String, String)>> {
    let online: Vec<_> = cpus.iter().map(usize::to_string).collect();
    // Programs size arrays by these, and index them by a processor's number.
    let possible = format!("0-{}\n", cpus.iter().max().unwrap_or(&0));
    let mut files = vec![
        (format!("{FOLDER}/online"), format!("{}\n", online.join(","))),
        (format!("{FOLDER}/possible"), possible.clone()),
        (format!("{FOLDER}/present"), possible),
        ("/proc/cpuinfo".into(), described(&fs::read_to_string("/proc/cpuinfo")?, cpus.len(), model)),
        ("/proc/stat".into(), statistics(&fs::read_to_string("/proc/stat")?, cpus.len())),
    ];
    files.extend(cpus.iter().map(|cpu| (format!("{FOLDER}/cpu{cpu}/online"), "1\n".into())));
    Ok(files)
}

fn described(cpuinfo: &str, count: usize, model: Option<&str>) -> String {
    let line = |line: &str| {
        let name = line.split(':').next().unwrap_or_default();
        match (name.trim(), model) {
            ("model name", Some(model)) => format!("{name}: {model}\n"),
            ("flags", Some(_)) => format!("{name}: {OLD_FEATURES}\n"),
            ("siblings" | "cpu cores", _) => format!("{name}: {count}\n"),
            _ => format!("{line}\n"),
        }
    };
    cpuinfo.split_inclusive("\n\n").take(count).flat_map(str::lines).map(line).collect()
}

fn statistics(stat: &str, count: usize) -> String {
    let number = |line: &str| line.strip_prefix("cpu")?.split(' ').next()?.parse::<usize>().ok();
    stat.split_inclusive('\n').filter(|line| number(line).is_none_or(|number| number < count)).collect()
}
