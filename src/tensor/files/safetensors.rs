//! `.safetensors` files.

use std::io::{self, Write};

use bytes::Bytes;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::invalid;
use crate::{DType, Tensor};

const TYPES: [(DType, Dtype); 13] = [
    (DType::Bool, Dtype::BOOL),
    (DType::I8, Dtype::I8),
    (DType::U8, Dtype::U8),
    (DType::I16, Dtype::I16),
    (DType::U16, Dtype::U16),
    (DType::I32, Dtype::I32),
    (DType::U32, Dtype::U32),
    (DType::I64, Dtype::I64),
    (DType::U64, Dtype::U64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
];

/// Decodes a file into tensors that borrow it, in the order of their names.
pub fn read_safetensors(file: Bytes) -> io::Result<Vec<(String, Tensor)>> {
    let mut views = SafeTensors::deserialize(&file).map_err(invalid)?.tensors();
    views.sort_by(|(a, _), (b, _)| a.cmp(b));
    let read = |(name, view): (String, TensorView<'_>)| {
        let known = TYPES.iter().find(|(_, stored)| *stored == view.dtype());
        let (dtype, _) = known.ok_or_else(|| invalid(format!("{name:?} has the unsupported type {}", view.dtype())))?;
        Ok((name, Tensor::from_bytes(*dtype, view.shape(), file.slice_ref(view.data())).map_err(invalid)?))
    };
    views.into_iter().map(read).collect()
}

/// Encodes a file.
pub fn write_safetensors(writer: &mut impl Write, tensors: &[(&str, &Tensor)]) -> io::Result<()> {
    let mut views = Vec::new();
    for (name, tensor) in tensors {
        let known = TYPES.iter().find(|(dtype, _)| *dtype == tensor.dtype());
        let (_, stored) = known.ok_or_else(|| invalid(format!("safetensors has no type {}", tensor.dtype())))?;
        views.push((*name, TensorView::new(*stored, tensor.shape().to_vec(), tensor.bytes()).map_err(invalid)?));
    }
    writer.write_all(&safetensors::serialize(views, None).map_err(invalid)?)
}
