//! The order of an archive's members, and whether it can change what unpacking gives.

use foldhash::HashSet;
use samebits_model::section::Place;
use samebits_model::text::escape;

use super::Archive;

/// The members that `is_wanted` as they are listed, and as their data lies. A zip can have two orders.
pub fn of<'p>(archive: &Archive, places: &'p [Place], is_wanted: impl Fn(&Place) -> bool) -> [Vec<&'p Place>; 2] {
    let mut members: Vec<_> = places.iter().zip(&archive.layout.parts).filter(|(place, _)| is_wanted(place)).collect();
    let listed = members.iter().map(|(place, _)| *place).collect();
    members.sort_by_key(|(_, part)| part.data.start);
    [listed, members.iter().map(|(place, _)| *place).collect()]
}

/// A path that two members write to, or that one member needs as a folder while another makes it a file or a link.
/// Case is ignored, as it is on macOS and Windows.
pub fn first_overwritten(archive: &Archive) -> Option<String> {
    let paths = archive.layout.parts.iter().map(|part| {
        let name = escape(&part.name).to_lowercase();
        let components: Vec<_> = name.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect();
        (components.join("/"), name.ends_with('/'))
    });
    let paths: Vec<_> = paths.collect();
    let mut files = HashSet::default();
    let twice =
        paths.iter().find(|(path, is_folder)| !is_folder && !files.insert(path.as_str())).map(|(path, _)| &**path);
    let mut folders = paths.iter().flat_map(|(path, is_folder)| {
        path.match_indices('/').map(|(at, _)| &path[..at]).chain(is_folder.then_some(path.as_str()))
    });
    let climbing = || paths.iter().map(|(path, _)| &**path).find(|path| path.split('/').any(|part| part == ".."));
    twice.or_else(|| folders.find(|folder| files.contains(folder))).or_else(climbing).map(String::from)
}
