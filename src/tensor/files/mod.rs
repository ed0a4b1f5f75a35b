//! Tensor files: NumPy's `.npy` and `.npz`, and `.safetensors`. Errors here give the reason, and callers name the file.

mod numpy;
mod safetensors;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use bytes::Bytes;

pub use self::numpy::{read_npy, read_npz, write_npy, write_npz};
pub use self::safetensors::{read_safetensors, write_safetensors};
use crate::{Error, Result};

/// The contents of a file.
pub fn read(path: &Path) -> Result<Bytes> {
    std::fs::read(path).map(Bytes::from).map_err(|cause| Error::Io { path: path.into(), cause })
}

/// Replaces the file at `path` with what `write` writes, or leaves it as it was.
pub fn write_whole(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> Result<()> {
    let attempt = || {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // Opening it ourselves gives it the usual permissions, where a temporary file's are private.
        let draft = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        let mut writer = BufWriter::new(draft.as_file());
        write(&mut writer)?;
        writer.flush()?;
        drop(writer);
        draft.persist(path)?;
        Ok(())
    };
    attempt().map_err(|cause| Error::Io { path: path.into(), cause })
}

fn invalid(reason: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.to_string())
}
