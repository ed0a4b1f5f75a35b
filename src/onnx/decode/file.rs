//! Model files, and the files of external data beside them.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use memmap2::Mmap;
use prost::Message;
use rustc_hash::FxHashMap;

use super::nodes::DEEPEST_NESTING;
use super::proto::TensorProto;
use crate::tensor::files::folder_of;
use crate::tensor::files::{LFS_POINTER, failed_download};
use crate::{Error, Result};

/// The contents of a file, which are read only as they are used.
pub fn map_file(path: &Path) -> Result<Bytes> {
    let map = || {
        let file = File::open(path)?;
        if file.metadata()?.is_dir() {
            return Err(ErrorKind::IsADirectory.into());
        }
        // SAFETY: the mapping is only read, and the loaders tell their callers not to change the file meanwhile.
        unsafe { Mmap::map(&file) }
    };
    map().map(Bytes::from_owner).map_err(|cause| Error::Io { path: path.to_owned(), cause })
}

/// Decodes a message that `is_complete`, or says what the bytes are instead of being `expected`.
pub fn parse<M: Message + Default>(
    bytes: Bytes,
    path: Option<&Path>,
    expected: &str,
    is_complete: fn(&M) -> bool,
) -> Result<M> {
    let fault = match M::decode(bytes.clone()) {
        Ok(message) if is_complete(&message) => return Ok(message),
        Ok(_) => "it is truncated, or holds something else".to_owned(),
        Err(error) if error.to_string().ends_with("recursion limit reached") => {
            format!("its subgraphs may nest {DEEPEST_NESTING} deep, and no deeper")
        }
        Err(error) => format!("it is truncated or damaged, so get it again ({error})"),
    };
    let subject = path.map_or("the data".to_owned(), |path| path.display().to_string());
    Err(Error::Format(format!("{subject} is not {expected}: {}", recognize(&bytes).unwrap_or(&fault))))
}

/// Knows the files that people take for a model.
fn recognize(bytes: &[u8]) -> Option<&'static str> {
    Some(match bytes {
        _ if let Some(cause) = failed_download(bytes) => cause,
        [b'P', b'K', 3, 4, ..] => "it is a zip archive; unpack it or, if it is a PyTorch checkpoint, export it to ONNX",
        [0x1f, 0x8b, ..] => "it is compressed with gzip; unpack it",
        [b'G', b'G', b'U', b'F', ..] => "it is a GGUF file; use the model's ONNX export",
        [_, _, _, _, b'T', b'F', b'L', b'3', ..] => "it is a TensorFlow Lite model; convert it to ONNX",
        [_, _, _, _, b'O', b'R', b'T', b'M', ..] => "it is in ONNX Runtime's own format; use the .onnx file",
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => "it is a safetensors file, which has weights but no graph",
        _ => return None,
    })
}

/// The files that a model keeps its weights in.
pub struct ExternalData<'p> {
    model: Option<&'p Path>,
    mapped: FxHashMap<PathBuf, Bytes>,
}

impl<'p> ExternalData<'p> {
    pub fn beside(model: Option<&'p Path>) -> Self {
        Self { model, mapped: FxHashMap::default() }
    }

    /// The bytes of `tensor`, of which there should be `needed`.
    pub fn read(&mut self, tensor: &TensorProto, needed: usize) -> Result<Bytes> {
        let fail = |reason: String| Error::Format(format!("the external data of tensor {:?} {reason}", tensor.name()));
        let entry = |key| tensor.external_data.iter().find(|entry| entry.key() == key).map(|entry| entry.value());
        let number = |key, default| {
            entry(key).map_or(Ok(default), |text| text.parse().map_err(|_| fail(format!("has the {key} {text:?}"))))
        };
        let model = self.model.ok_or_else(|| fail("is in another file, so load the model by its path".into()))?;
        let location = entry("location").ok_or_else(|| fail("has no location".into()))?;
        let path = folder_of(model).join(location);
        if !self.mapped.contains_key(&path) {
            if !is_beside(model, Path::new(location))? {
                return Err(fail(format!("is at {location:?}, outside the model's folder; move it there")));
            }
            self.mapped.insert(path.clone(), map_file(&path)?);
        }
        let file = &self.mapped[&path];
        if file.starts_with(LFS_POINTER) {
            return Err(fail(format!("is in {}, a Git LFS pointer; fetch it with `git lfs pull`", path.display())));
        }
        let start: usize = number("offset", 0)?;
        let length = Some(number("length", 0)?).filter(|&length| length != 0).unwrap_or(needed);
        match start.checked_add(length).filter(|&end| end <= file.len()) {
            Some(end) => Ok(file.slice(start..end)),
            None => Err(fail(format!("runs past the end of {}, which is truncated; get it again", path.display()))),
        }
    }
}

/// Whether `location` stays in the model's folder or, as in a Hugging Face cache, links to where the model does.
fn is_beside(model: &Path, location: &Path) -> Result<bool> {
    if !location.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Ok(false);
    }
    let resolve = |path: &Path| path.canonicalize().map_err(|cause| Error::Io { path: path.to_owned(), cause });
    let data = resolve(&folder_of(model).join(location))?;
    Ok(data.starts_with(resolve(folder_of(model))?) || data.starts_with(folder_of(&resolve(model)?)))
}
