//! Programs on disk: the text in `x.mlir`, and any weights in `x.safetensors` beside it.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::parse::{Weights, parse};
use super::{Elements, Module};
use crate::tensor::files;
use crate::{DType, Error, Result, Tensor};

impl Module {
    /// Parses and verifies a file. Weights that it names and does not hold come from the `.safetensors` file beside it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = files::read(path)?;
        if bytes.starts_with(b"ML\xefR") {
            return Err(Error::Format(format!("{} is MLIR bytecode; print it as text first", path.display())));
        }
        if let Some(cause) = files::failed_download(&bytes) {
            return Err(Error::Format(format!("{} is not MLIR text: {cause}", path.display())));
        }
        if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
            return Err(Error::Format(format!("{} is UTF-16; save it as UTF-8", path.display())));
        }
        // A comment in another encoding does no harm, and anywhere else the parser points at the character.
        parse(&String::from_utf8_lossy(&bytes), &path.display().to_string(), &|| read_weights(&weights_path(path)))
    }

    /// Writes the text to `path`, and any weights and large constants to the `.safetensors` file beside it.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, (text, weights)) = (path.as_ref(), self.print_apart());
        if !weights.is_empty() {
            let tensors = weights.iter().map(|(_, elements)| storable(elements)).collect::<Result<Vec<_>>>()?;
            let named: Vec<_> = weights.iter().map(|(name, _)| name.as_str()).zip(&tensors).collect();
            files::write_whole(&weights_path(path), |writer| files::write_safetensors(writer, &named))?;
        }
        files::write_whole(path, |writer| writer.write_all(text.as_bytes()))
    }
}

fn weights_path(text_path: &Path) -> PathBuf {
    text_path.with_extension("safetensors")
}

fn read_weights(path: &Path) -> Result<Weights> {
    let tensors = files::decode(path, ".safetensors", files::read_safetensors)?;
    Ok(tensors.into_iter().map(|(name, tensor)| (name, tensor.bytes().clone())).collect())
}

/// The format lacks several of the narrow types, so those are all kept as bytes.
fn storable(elements: &Elements) -> Result<Tensor> {
    let tensor = elements.to_tensor(false)?;
    if tensor.dtype().bits() > 8 || matches!(tensor.dtype(), DType::Bool | DType::I8) {
        return Ok(tensor);
    }
    Tensor::from_bytes(DType::U8, [tensor.bytes().len()], tensor.bytes().clone())
}
