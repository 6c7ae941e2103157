//! Unpacks a source archive into the working folder.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};
use samebits_model::limits;
use samebits_model::task_error::TaskError;

use crate::snapshot::{check_source_size, level_mtimes};

pub fn unpack(archive: &Path) -> Result<()> {
    let mut file = BufReader::new(File::open(archive)?);
    let unpacked = match file.fill_buf()? {
        [b'P', b'K', 3, 4, ..] => unpack_zip(file).and_then(|()| level_mtimes(Path::new("."))),
        [0x1f, 0x8b, ..] => unpack_tar(flate2::bufread::MultiGzDecoder::new(file)),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => unpack_tar(liblzma::bufread::XzDecoder::new_multi_decoder(file)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => unpack_tar(zstd::Decoder::with_buffer(file)?),
        [b'B', b'Z', b'h', ..] => unpack_tar(bzip2::bufread::MultiBzDecoder::new(file)),
        _ => unpack_tar(file),
    };
    unpacked.context("cannot unpack the source as a zip, or a tar (plain, gzip, xz, zstd or bzip2)")
}

/// Release archives keep all in one folder, such as `tally-1.0`. That folder is the source.
pub fn lift_single_folder() -> Result<()> {
    let entries = fs::read_dir(".")?.collect::<io::Result<Vec<_>>>()?;
    let [only] = &entries[..] else { return Ok(()) };
    if only.file_type()?.is_dir() {
        // It may hold something of its own name.
        let aside = tempfile::tempdir_in(".")?;
        fs::rename(only.path(), aside.path())?;
        for entry in fs::read_dir(aside.path())?.collect::<io::Result<Vec<_>>>()? {
            fs::rename(entry.path(), entry.file_name())?;
        }
    }
    Ok(())
}

/// Nothing else of the archive is left, so that no build can copy from it.
pub fn unpack_members(archive: &Path, paths: &[String]) -> Result<()> {
    unpack(archive)?;
    let read = |path: &String| {
        let is_file = Path::new(path).ancestors().all(|part| !part.is_symlink()) && Path::new(path).is_file();
        ensure!(is_file, "`against.inputs` names {path}, which is no file in the given archive");
        Ok(fs::read(path)?)
    };
    let contents = paths.iter().map(read).collect::<Result<Vec<_>>>()?;
    for entry in fs::read_dir(".")? {
        let entry = entry?;
        if entry.file_type()?.is_dir() { fs::remove_dir_all(entry.path()) } else { fs::remove_file(entry.path()) }?;
    }
    for (path, bytes) in paths.iter().zip(contents) {
        make_way(Path::new(path))?;
        fs::write(path, bytes)?;
    }
    Ok(())
}

fn unpack_tar(reader: impl Read) -> Result<()> {
    let mut bytes = 0u64;
    for (count, entry) in tar::Archive::new(reader).entries()?.enumerate() {
        let mut entry = entry?;
        bytes = bytes.saturating_add(entry.size());
        check_source_size(count, bytes).map_err(TaskError::into_anyhow)?;
        let name = entry.path()?.into_owned();
        make_way(&name)?;
        // Folders get our own mode, or a read-only one would refuse its files.
        if entry.header().entry_type().is_dir() {
            fs::create_dir_all(Path::new(".").join(name))?;
        } else {
            entry.unpack_in(".")?;
        }
    }
    Ok(())
}

fn unpack_zip(reader: BufReader<File>) -> Result<()> {
    let mut archive = zip::ZipArchive::new(reader)?;
    check_source_size(archive.len(), archive.decompressed_size().unwrap_or(0).try_into().unwrap_or(u64::MAX))
        .map_err(TaskError::into_anyhow)?;
    let mut bytes = 0;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let name = Path::new(&entry.name().replace('\\', "/")).to_owned();
        make_way(&name)?;
        if entry.is_dir() {
            fs::create_dir_all(name)?;
        } else if entry.is_symlink() {
            symlink(io::read_to_string(entry.take(4096))?, name)?;
        } else {
            let mode = entry.unix_mode().unwrap_or(0) & 0o100 | 0o644;
            bytes += io::copy(&mut (&mut entry).take(limits::SOURCE_BYTES + 1 - bytes), &mut File::create_new(&name)?)?;
            check_source_size(index, bytes).map_err(TaskError::into_anyhow)?;
            fs::set_permissions(name, Permissions::from_mode(mode))?;
        }
    }
    Ok(())
}

/// Makes the folders above an entry, once it is sure to land inside the working folder.
fn make_way(name: &Path) -> Result<()> {
    let is_inner = name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    let is_behind_link = name.ancestors().skip(1).any(Path::is_symlink);
    ensure!(is_inner && !is_behind_link, "{} reaches outside the source folder", name.display());
    Ok(fs::create_dir_all(Path::new(".").join(name.parent().unwrap_or(name)))?)
}
