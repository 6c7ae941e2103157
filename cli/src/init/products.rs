//! Tells a build's products from what it made on the way, by its trace.

use std::collections::HashSet;
use std::path::Path;

use samebits_model::trace::Trace;

use super::kinds::Products;
use crate::terminal::progress;

const MOST: usize = 50;
/// A library is a product even though the build goes on to link with it.
const LIBRARIES: [&str; 4] = ["a", "so", "rlib", "jar"];
const BY_PRODUCTS: [&str; 11] = ["o", "lo", "la", "lai", "d", "log", "status", "cmake", "stamp", "in", "m4"];
/// What these write is for the rest of the build.
const CONFIGURERS: [&str; 5] = ["configure", "config.status", "autoreconf", "cmake", "meson"];

/// What was written and never read again, and libraries. `subdir` is empty, or ends with a slash.
pub fn find(trace: &Trace, subdir: &str, products: &Products) -> Vec<String> {
    let read: HashSet<_> = trace.processes.iter().flat_map(|process| &process.reads).map(|read| read.file).collect();
    let is_product = |(path, file): &(&str, &usize)| {
        let extension = Path::new(path).extension().and_then(|extension| extension.to_str()).unwrap_or_default();
        let is_hidden = path.split('/').any(|part| {
            (part.starts_with('.') && part != ".libs") || part == "CMakeFiles" || part.starts_with("meson-")
        });
        let is_library = LIBRARIES.contains(&extension) || path.contains(".so.");
        let is_wanted = match products {
            Products::In(folder) => path.strip_prefix(folder).is_some_and(|name| !name.contains('/')),
            Products::Below(folder) => {
                path.starts_with(folder.as_str())
                    && (is_library || !read.contains(file))
                    && !is_from_configuring(trace, **file)
            }
            Products::Globs(_) | Products::Image(_) => false,
        };
        is_wanted && !is_hidden && !BY_PRODUCTS.contains(&extension)
    };
    let found: Vec<_> = trace
        .left
        .iter()
        .filter_map(|(path, file)| Some((path.strip_prefix(subdir)?, file)))
        .filter(is_product)
        .collect();
    if found.len() > MOST {
        progress(format_args!(
            "only the first {MOST} of {} products are listed; add the rest to `artifacts`, as globs",
            found.len()
        ));
    }
    found.into_iter().take(MOST).map(|(path, _)| globset::escape(path)).collect()
}

/// Going up from its writer, a configurer comes before any make.
fn is_from_configuring(trace: &Trace, file: usize) -> bool {
    let writer = trace.files[file].writers.first().map(|write_event| &trace.processes[write_event.process]);
    let lineage = std::iter::successors(writer, |process| Some(&trace.processes[process.parent?]));
    let mut below_make = lineage.take_while(|process| !["make", "gmake", "ninja"].contains(&process.program()));
    below_make.any(|process| {
        let names = || process.argv.iter().take(2).filter_map(|word| word.rsplit('/').next());
        // CMake also runs the linker, through `cmake -E`.
        names().any(|name| CONFIGURERS.contains(&name)) && !names().any(|name| name == "-E" || name == "--build")
    })
}
