//! The order of an archive's members, and whether it can change what unpacking gives.

use foldhash::HashSet;
use samebits_model::section::Place;
use samebits_model::text::escape;
use unicode_normalization::UnicodeNormalization;

use super::{Archive, tar};

/// Each of a path's folders is looked up, which costs the square of its depth.
const MOST_FOLDERS: usize = 64;

/// The members that `is_wanted` as they are listed, and as their data lies. A zip can have two orders.
pub fn of<'p>(archive: &Archive, places: &'p [Place], is_wanted: impl Fn(&Place) -> bool) -> [Vec<&'p Place>; 2] {
    let mut members: Vec<_> = places.iter().zip(&archive.layout.parts).filter(|(place, _)| is_wanted(place)).collect();
    let listed = members.iter().map(|(place, _)| *place).collect();
    members.sort_by_key(|(_, part)| part.data.start);
    [listed, members.iter().map(|(place, _)| *place).collect()]
}

/// A hard link, a path that two members write to, or one that a member needs as a folder while another makes it a file.
pub fn first_order_dependent(archive: &Archive) -> Option<String> {
    let parts = &archive.layout.parts;
    if let Some(link) = parts.iter().find(|part| tar::is_hard_link(archive, part)) {
        return Some(escape(&link.name));
    }
    let paths: Vec<_> = parts.iter().map(|part| (unpacked_path(&part.name), part.name.ends_with(b"/"))).collect();
    let mut files = HashSet::default();
    let is_unclear = |path: &str| path.matches('/').count() > MOST_FOLDERS || path.split('/').any(|part| part == "..");
    let clashing =
        paths.iter().find(|(path, is_folder)| is_unclear(path) || (!is_folder && !files.insert(path.as_str())));
    let mut folders = paths.iter().flat_map(|(path, is_folder)| {
        path.match_indices('/').map(|(at, _)| &path[..at]).chain(is_folder.then_some(path.as_str()))
    });
    clashing.map(|(path, _)| &**path).or_else(|| folders.find(|folder| files.contains(folder))).map(String::from)
}

/// Equal for names that macOS or Windows takes as one: in another case or Unicode form, or with a dot or space added.
fn unpacked_path(name: &[u8]) -> String {
    let name: String = escape(name).nfd().flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect();
    let parts = name.split(['/', '\\']).map(|part| if part == ".." { part } else { part.trim_end_matches(['.', ' ']) });
    let components: Vec<_> = parts.filter(|part| !part.is_empty()).collect();
    match &components[..] {
        // pip moves these beside a wheel's other files.
        [data, "purelib" | "platlib", rest @ ..] if data.ends_with(".data") => rest.join("/"),
        all => all.join("/"),
    }
}
