//! Each rule gives `None` for a step that it does not apply to.

mod archives;
mod build_systems;
mod clock;
mod code;
mod machine;
mod order;
mod paths;
mod races;
mod random;

use crate::Change;
use crate::context::RuleContext;

type Proposals = Option<Vec<Change>>;

/// What a driver such as `cc` is called, and what does its work.
const DRIVERS: [&str; 8] = ["cc", "c++", "gcc", "g++", "clang", "clang++", "gfortran", "icpx"];
const COMPILERS: [&str; 9] = ["cc1", "cc1plus", "cc1obj", "f951", "lto1", "as", "clang", "clang++", "icpx"];

/// The project's own code comes first. Those that know a program come before those that set a variable for any.
pub const ALL: &[fn(&RuleContext) -> Proposals] = &[
    code::candidates,
    races::prerequisite,
    archives::tar,
    archives::cpio,
    archives::squashfs,
    archives::gzip,
    archives::ar,
    archives::zip,
    archives::jar,
    archives::deb,
    archives::threads,
    archives::rpm,
    build_systems::rpath,
    build_systems::prefix_map,
    build_systems::maven,
    build_systems::gradle,
    paths::lto,
    paths::c,
    paths::rust,
    paths::go,
    paths::working_folder,
    order::find,
    order::wildcard,
    random::temporary_name,
    random::nvcc,
    random::hash_seed,
    random::compiler_seed,
    machine::uname,
    machine::fixed_answer,
    machine::short_hash,
    machine::umask,
    clock::date,
    clock::maven,
    clock::source_date_epoch,
    clock::date_macros,
    clock::timezone,
    order::locale,
];
