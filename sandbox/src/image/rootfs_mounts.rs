//! Lays an image's files around the sandbox's own mounts.
//!
//! An image is someone else's, and bubblewrap follows links while it can still see the whole machine. So no mount
//! may come from a link of the image, or go through one. A folder that is to hold a mount of ours is made anew, and
//! gets the image's other entries one by one.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

pub struct RootfsMounts {
    /// bubblewrap's arguments before our own mounts.
    pub before: Vec<OsString>,
    pub after: Vec<OsString>,
}

/// `ours` are the paths inside that the image must leave free.
pub fn around(root: &Path, ours: &BTreeSet<PathBuf>) -> io::Result<RootfsMounts> {
    let (mut remade, mut left_out) = (BTreeSet::new(), BTreeSet::new());
    for path in ours.iter().filter(|path| !path.ancestors().skip(1).any(|outer| ours.contains(outer))) {
        let entry = first_obstacle(root, path).unwrap_or(path);
        remade.extend(entry.parent());
        left_out.insert(entry);
    }
    let mut rootfs_mounts = RootfsMounts { before: Vec::new(), after: Vec::new() };
    for folder in remade {
        if folder != Path::new("/") {
            rootfs_mounts.before.extend(["--tmpfs".into(), folder.into()]);
            rootfs_mounts.after.extend(["--remount-ro".into(), folder.into()]);
        }
        let entries = outside(root, folder).read_dir()?.map(|entry| Ok(folder.join(entry?.file_name())));
        for inside in
            entries.collect::<io::Result<BTreeSet<_>>>()?.into_iter().filter(|path| !left_out.contains(&**path))
        {
            let source = outside(root, &inside);
            let (option, source) =
                if source.is_symlink() { ("--symlink", source.read_link()?) } else { ("--ro-bind", source) };
            rootfs_mounts.before.extend([option.into(), source.into(), inside.into()]);
        }
    }
    Ok(rootfs_mounts)
}

/// The outermost part of `path`, or all of it, that is no plain folder of the image.
pub fn first_obstacle<'p>(root: &Path, path: &'p Path) -> Option<&'p Path> {
    let inwards = path.ancestors().collect::<Vec<_>>().into_iter().rev();
    inwards.skip(1).find(|part| !outside(root, part).symlink_metadata().is_ok_and(|found| found.is_dir()))
}

pub fn outside(root: &Path, inside: &Path) -> PathBuf {
    root.join(inside.strip_prefix("/").unwrap_or(inside))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_mount_comes_from_a_link_or_goes_through_one() {
        let root = tempfile::tempdir().unwrap();
        ["etc/ssl", "tmp/old", "usr/bin"]
            .iter()
            .for_each(|folder| fs::create_dir_all(root.path().join(folder)).unwrap());
        for (link, target) in [("home", "usr"), ("bin", "usr/bin"), ("etc/passwd", "ssl"), ("etc/keys", "/etc/ssl")] {
            symlink(target, root.path().join(link)).unwrap();
        }
        let ours = ["/home/bin/wren", "/etc/passwd", "/tmp", "/tmp/old/fern"].map(PathBuf::from).into();
        let RootfsMounts { before, after } = around(root.path(), &ours).unwrap();
        let line = |words: Vec<OsString>| {
            words.join(" ".as_ref()).to_string_lossy().replace(root.path().to_str().unwrap(), "ROOT")
        };
        assert_eq!(
            line(before),
            "--symlink usr/bin /bin --ro-bind ROOT/etc /etc --ro-bind ROOT/usr /usr \
             --tmpfs /etc --symlink /etc/ssl /etc/keys --ro-bind ROOT/etc/ssl /etc/ssl"
        );
        assert_eq!(line(after), "--remount-ro /etc");
    }
}
