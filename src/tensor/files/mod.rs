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

/// How the file starts that Git leaves in the place of a large one.
pub const LFS_POINTER: &[u8] = b"version https://git-lfs";

/// Says what bytes that could not be decoded are, if they are what a failed download leaves.
pub fn failed_download(bytes: &[u8]) -> Option<&'static str> {
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start();
    Some(match text {
        _ if bytes.is_empty() => "it is empty",
        _ if text.starts_with(LFS_POINTER) => "it is a Git LFS pointer; fetch the file itself with `git lfs pull`",
        [b'<', b'!' | b'?' | b'h' | b'H', ..] => {
            "it is an HTML page; download the file itself, not the page that shows it"
        }
        [b'{', b'"' | b' ' | b'\r' | b'\n', ..] => "it is JSON text, perhaps a server's error message",
        _ => return None,
    })
}

/// What `decode` makes of the file at `path`, or an error that says why it is not `expected`.
pub fn decode<T>(path: &Path, expected: &str, decode: impl FnOnce(Bytes) -> io::Result<T>) -> Result<T> {
    let bytes = read(path)?;
    decode(bytes.clone()).map_err(|fault| {
        let reason = failed_download(&bytes).map_or_else(|| fault.to_string(), str::to_owned);
        Error::Format(format!("cannot read {} as {expected}: {reason}", path.display()))
    })
}

/// The contents of a file.
pub fn read(path: &Path) -> Result<Bytes> {
    std::fs::read(path).map(Bytes::from).map_err(|cause| Error::Io { path: path.into(), cause })
}

/// Replaces the file at `path` with what `write` writes, or leaves it as it was.
pub fn write_whole(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> Result<()> {
    let fill = |file: &File| {
        let mut writer = BufWriter::new(file);
        write(&mut writer).and_then(|()| writer.flush())
    };
    let attempt = || {
        let old = path.metadata().ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            // A pipe or a device, which must not be replaced.
            return fill(&File::options().write(true).open(path)?);
        }
        // A link stays a link.
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        // Opening it ourselves gives it the usual permissions, where a temporary file's are private.
        let draft = tempfile::Builder::new().make_in(folder_of(&path), |path| File::create_new(path))?;
        old.map_or(Ok(()), |old| draft.as_file().set_permissions(old.permissions()))?;
        fill(draft.as_file())?;
        draft.as_file().sync_data()?;
        draft.persist(&path)?;
        Ok(())
    };
    attempt().map_err(|cause| Error::Io { path: path.into(), cause })
}

pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn invalid(reason: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.to_string())
}
