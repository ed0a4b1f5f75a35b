//! Reads and writes tensor files, in the format that the extension names.

use std::io::Write;
use std::path::Path;

use crate::tensor::files;
use crate::{Error, Result, Tensor, onnx};

/// Reads an `.npz`, `.safetensors`, `.npy` or ONNX `.pb` file. The last two hold one tensor, whose name is empty.
pub fn read_tensors(path: impl AsRef<Path>) -> Result<Vec<(String, Tensor)>> {
    let path = path.as_ref();
    let unnamed = |tensor| vec![(String::new(), tensor)];
    match extension(path).as_str() {
        "npz" => files::decode(path, ".npz", files::read_npz),
        "safetensors" => files::decode(path, ".safetensors", files::read_safetensors),
        "npy" => files::decode(path, ".npy", files::read_npy).map(unnamed),
        "pb" => onnx::read_tensor(path).map(unnamed),
        _ => Err(Error::Format(format!("{} is not an .npz, .npy, .safetensors or .pb file", path.display()))),
    }
}

/// Writes an `.npz` or a `.safetensors` file, or an `.npy` file of one tensor. On an error the path is left as it was.
pub fn write_tensors<'a>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (&'a str, &'a Tensor)>,
) -> Result<()> {
    let path = path.as_ref();
    let mut distinct: Vec<(&str, &Tensor)> = Vec::new();
    for named in tensors {
        match distinct.iter().find(|(name, _)| *name == named.0) {
            None => distinct.push(named),
            // A model may list one output twice.
            Some(earlier) if *earlier == named => {}
            Some((name, _)) => return Err(Error::Input(format!("two different tensors are called {name:?}"))),
        }
    }
    match (extension(path).as_str(), &distinct[..]) {
        ("npz", _) => files::write_whole(path, |file| files::write_npz(file, &distinct)),
        ("safetensors", _) => files::write_whole(path, |file| files::write_safetensors(file, &distinct)),
        ("npy", [(_, tensor)]) => files::write_whole(path, |file| files::write_npy(file, tensor)),
        _ => Err(Error::Format(format!(
            "cannot write {} tensors to {}: use .npz or .safetensors, or .npy for one",
            distinct.len(),
            path.display()
        ))),
    }
}

/// Writes any other file in the same way: whole, or not at all.
pub fn write_file(path: impl AsRef<Path>, contents: &[u8]) -> Result<()> {
    files::write_whole(path.as_ref(), |file| file.write_all(contents))
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
