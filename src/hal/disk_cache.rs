//! Files that outlive a process, for what is slow to work out about one device. Any of them may be deleted.
//!
//! A file holds a checksum, a line that says which adapter, driver and version of Gridloom it is for, and the contents.

use std::io::Write;
use std::path::{Path, PathBuf};

use crate::tensor::files::write_whole;
use crate::{Error, Result};

/// Names the folder, or is `off`.
const VARIABLE: &str = "GRIDLOOM_CACHE";

/// The folder may be one that the user keeps other files in, so only files with this ending are ever removed.
const ENDING: &str = ".gridloom-cache";

/// For how many adapters, drivers and versions the files of one name are kept.
const OWNERS: usize = 4;

/// The cache files of one adapter.
#[derive(Clone)]
pub struct DiskCache {
    /// Without one, nothing is read or kept.
    folder: Option<PathBuf>,
    owner: String,
}

impl DiskCache {
    pub fn new(folder: Option<PathBuf>, adapter: &wgpu::AdapterInfo) -> Self {
        let wgpu::AdapterInfo { name, vendor, device, backend, driver, driver_info, .. } = adapter;
        let version = env!("CARGO_PKG_VERSION");
        Self {
            folder,
            owner: format!("{version} {name:?} {vendor:x}:{device:x} {backend} {driver:?} {driver_info:?}\n"),
        }
    }

    /// The folder that the environment asks for, or else ours in the user's cache folder.
    pub fn default_folder() -> Option<PathBuf> {
        match std::env::var_os(VARIABLE).filter(|value| !value.is_empty()) {
            Some(value) => (value != "off").then(|| value.into()),
            None => Some(dirs::cache_dir()?.join("gridloom")),
        }
    }

    /// Where the file `name` is, unless the cache is off.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(format!("{name}-{:08x}{ENDING}", crc32fast::hash(self.owner.as_bytes()))))
    }

    /// Exactly what was last written as `name` for this adapter, driver and version, or else nothing.
    pub fn read(&self, name: &str) -> Option<Vec<u8>> {
        let path = self.path(name)?;
        let file = std::fs::read(&path).ok()?;
        let contents = file.split_first_chunk().and_then(|(stored, rest)| {
            rest.strip_prefix(self.owner.as_bytes()).filter(|contents| *stored == checksum(contents))
        });
        if contents.is_none() {
            log::warn!("ignoring {}, which is damaged or is for another device", path.display());
        }
        contents.map(<[u8]>::to_vec)
    }

    /// Replaces the file `name`, whole or not at all.
    pub fn write(&self, name: &str, contents: &[u8]) -> Result<()> {
        let (Some(folder), Some(path)) = (&self.folder, self.path(name)) else { return Ok(()) };
        std::fs::create_dir_all(folder).map_err(|cause| Error::Io { path: folder.clone(), cause })?;
        let parts = [&checksum(contents), self.owner.as_bytes(), contents];
        write_whole(&path, |file| parts.iter().try_for_each(|part| file.write_all(part)))?;
        forget_old_owners(folder, name);
        Ok(())
    }
}

fn checksum(contents: &[u8]) -> [u8; 4] {
    crc32fast::hash(contents).to_le_bytes()
}

/// Each update of a driver leaves a file behind. What cannot be removed now is tried again after the next write.
fn forget_old_owners(folder: &Path, name: &str) {
    let dated = |entry: std::fs::DirEntry| {
        let file_name = entry.file_name();
        let (stem, _) = file_name.to_str()?.strip_suffix(ENDING)?.rsplit_once('-')?;
        (stem == name).then_some((entry.metadata().ok()?.modified().ok()?, entry.path()))
    };
    let mut files: Vec<_> = std::fs::read_dir(folder).into_iter().flatten().flatten().filter_map(dated).collect();
    files.sort();
    files.iter().rev().skip(OWNERS).for_each(|(_, path)| _ = std::fs::remove_file(path));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cache(folder: &Path, driver: usize) -> DiskCache {
        DiskCache { folder: Some(folder.into()), owner: format!("driver {driver}\n") }
    }

    #[test]
    fn a_file_that_is_damaged_or_stale_reads_as_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let (ours, other) = (cache(folder.path(), 0), cache(folder.path(), 1));
        ours.write("notes", b"contents").unwrap();
        assert_eq!(ours.read("notes").unwrap(), b"contents");
        let path = ours.path("notes").unwrap();
        std::fs::copy(&path, other.path("notes").unwrap()).unwrap();
        assert_eq!(other.read("notes"), None);

        let whole = std::fs::read(&path).unwrap();
        for position in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[position] ^= 1;
            for damaged in [&flipped, &whole[..position]] {
                std::fs::write(&path, damaged).unwrap();
                assert_eq!(ours.read("notes"), None, "at byte {position}");
            }
        }
    }

    #[test]
    fn only_our_own_old_files_of_the_same_name_are_removed() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("notes-1.txt"), "the user's").unwrap();
        cache(folder.path(), 0).write("other", b"kept").unwrap();
        (0..2 * OWNERS).for_each(|driver| cache(folder.path(), driver).write("notes", b"").unwrap());
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), OWNERS + 2);
        assert!(folder.path().join("notes-1.txt").exists());
        assert_eq!(cache(folder.path(), 0).read("other").unwrap(), b"kept");
    }
}
