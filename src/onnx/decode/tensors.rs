//! Tensors and their element types.

use std::path::Path;

use bytes::Bytes;

use super::file::{ExternalData, map_file, parse};
use super::proto::tensor_proto::{DataLocation, DataType};
use super::proto::{SparseTensorProto, TensorProto};
use crate::ir::{Elements, Resource, ScalarType};
use crate::onnx::graph::Literal;
use crate::tensor::MOST_AXES;
use crate::{DType, Error, Result, Tensor};

/// A larger constant is a weight: it is borrowed, and never hashed or printed.
const LARGEST_DENSE_BYTES: usize = 1 << 10;

/// A sparse tensor is stored in full, so a few bytes could otherwise ask for any amount of memory.
const LARGEST_SPARSE_BYTES: usize = 1 << 31;

/// Reads a `.pb` file that holds one of ONNX's tensors.
pub fn read_tensor(path: impl AsRef<Path>) -> Result<Tensor> {
    let path = path.as_ref();
    let tensor: TensorProto =
        parse(map_file(path)?, Some(path), "an ONNX tensor", |tensor: &TensorProto| tensor.data_type.is_some())?;
    let (dtype, shape, bytes) = contents(&tensor, &mut ExternalData::beside(Some(path)))?;
    Tensor::from_bytes(dtype, shape, bytes.to_vec())
}

/// The element type that ONNX gives the number `code`, or why there is none.
pub fn dtype(code: i64) -> Result<DType, String> {
    let known = i32::try_from(code).ok().and_then(|code| DataType::try_from(code).ok());
    Ok(match known.ok_or_else(|| format!("the element type {code} is unknown"))? {
        DataType::Bool => DType::Bool,
        DataType::Int2 => DType::I2,
        DataType::Uint2 => DType::U2,
        DataType::Int4 => DType::I4,
        DataType::Uint4 => DType::U4,
        DataType::Int8 => DType::I8,
        DataType::Uint8 => DType::U8,
        DataType::Int16 => DType::I16,
        DataType::Uint16 => DType::U16,
        DataType::Int32 => DType::I32,
        DataType::Uint32 => DType::U32,
        DataType::Int64 => DType::I64,
        DataType::Uint64 => DType::U64,
        DataType::Float4e2m1 => DType::F4E2M1FN,
        DataType::Float8e4m3fn => DType::F8E4M3FN,
        DataType::Float8e4m3fnuz => DType::F8E4M3FNUZ,
        DataType::Float8e5m2 => DType::F8E5M2,
        DataType::Float8e5m2fnuz => DType::F8E5M2FNUZ,
        DataType::Float8e8m0 => DType::F8E8M0FNU,
        DataType::Float16 => DType::F16,
        DataType::Bfloat16 => DType::BF16,
        DataType::Float => DType::F32,
        DataType::Double => DType::F64,
        other => return Err(format!("the element type {} is not supported", other.as_str_name())),
    })
}

/// Decodes a tensor. `name` stands for its bytes in the IR's text.
pub fn dense(tensor: &TensorProto, name: &str, external: &mut ExternalData) -> Result<Literal> {
    let (dtype, shape, bytes) = contents(tensor, external)?;
    literal(name, dtype, shape, bytes)
}

/// Decodes a sparse tensor to a dense one.
pub fn sparse(tensor: &SparseTensorProto, name: &str, external: &mut ExternalData) -> Result<Literal> {
    let fail = |reason| damaged(name, reason);
    let (values, indices) = tensor.values.as_ref().zip(tensor.indices.as_ref()).ok_or_else(|| fail("is incomplete"))?;
    let (Literal { dtype, elements: values }, indices) =
        (dense(values, name, external)?, dense(indices, name, external)?.elements);
    let (shape, byte_count) = measure(name, &tensor.dims, dtype)?;
    if byte_count > LARGEST_SPARSE_BYTES {
        return Err(fail("is sparse, and over 2 GiB in full; save it as a dense one"));
    }
    // An index is either a row-major position or one number for each axis.
    let radixes = if indices.shape().len() == 1 { vec![shape.iter().product()] } else { shape.clone() };
    if indices.len() != values.len() * radixes.len() {
        return Err(fail("does not have one index for each value"));
    }
    let (mut bytes, width) = (vec![0; byte_count], dtype.bits());
    for (entry, bits) in values.iter().enumerate() {
        let position = radixes.iter().enumerate().try_fold(0, |position, (axis, &radix)| {
            let digit = indices.bits_at(entry * radixes.len() + axis) as usize;
            (digit < radix).then(|| position * radix + digit)
        });
        let bit = position.ok_or_else(|| fail("has an index out of range"))? * width;
        let parts = (bits << (bit % 8)).to_le_bytes();
        bytes[bit / 8..].iter_mut().zip(&parts[..width.div_ceil(8)]).for_each(|(byte, part)| *byte |= part);
    }
    literal(name, dtype, shape, bytes.into())
}

fn literal(name: &str, dtype: DType, shape: Vec<usize>, bytes: Bytes) -> Result<Literal> {
    let element = ScalarType::from(dtype);
    let elements = if bytes.len() <= LARGEST_DENSE_BYTES {
        Elements::from_bytes(element, shape, bytes)
    } else {
        Elements::from_resource(element, shape, Resource { name: name.into(), bytes })
    };
    Ok(Literal { dtype, elements: elements.ok_or_else(|| damaged(name, "has the wrong number of bytes"))? })
}

fn damaged(name: &str, reason: &str) -> Error {
    Error::Format(format!("tensor {name:?} {reason}"))
}

/// A shape, and the bytes that it takes.
fn measure(name: &str, dims: &[i64], dtype: DType) -> Result<(Vec<usize>, usize)> {
    if dims.len() > MOST_AXES {
        return Err(damaged(name, &format!("may have {MOST_AXES} axes, not {}", dims.len())));
    }
    let shape: Option<Vec<usize>> = dims.iter().map(|&size| usize::try_from(size).ok()).collect();
    let fits =
        |shape: &Vec<usize>| shape.iter().try_fold(64usize, |bits, &size| bits.checked_mul(size.max(1))).is_some();
    let shape = shape.filter(fits).ok_or_else(|| damaged(name, &format!("has the impossible shape {dims:?}")))?;
    let bits = shape.iter().product::<usize>() * dtype.bits();
    Ok((shape, bits.div_ceil(8)))
}

fn contents(tensor: &TensorProto, external: &mut ExternalData) -> Result<(DType, Vec<usize>, Bytes)> {
    let name = tensor.name();
    let dtype =
        dtype(tensor.data_type().into()).map_err(|reason| damaged(name, &format!("cannot be read: {reason}")))?;
    let (shape, needed) = measure(name, &tensor.dims, dtype)?;
    let low_bytes = |bits: u64| bits.to_le_bytes().into_iter().take(dtype.bits().div_ceil(8));
    let mut bytes: Bytes = match (&tensor.raw_data, dtype) {
        _ if tensor.data_location() == DataLocation::External => external.read(tensor, needed)?,
        (Some(raw), _) if !raw.is_empty() => raw.clone(),
        (_, DType::F32) => Bytes::copy_from_slice(bytemuck::cast_slice(&tensor.float_data)),
        (_, DType::F64) => Bytes::copy_from_slice(bytemuck::cast_slice(&tensor.double_data)),
        (_, DType::I64) => Bytes::copy_from_slice(bytemuck::cast_slice(&tensor.int64_data)),
        (_, DType::U32 | DType::U64) => tensor.uint64_data.iter().flat_map(|&bits| low_bytes(bits)).collect(),
        _ => tensor.int32_data.iter().flat_map(|&bits| low_bytes(bits as u64)).collect(),
    };
    if bytes.len() != needed {
        return Err(damaged(name, &format!("has {} bytes, but a {dtype}{shape:?} takes {needed}", bytes.len())));
    }
    if dtype == DType::Bool && bytes.iter().any(|&byte| byte > 1) {
        bytes = bytes.iter().map(|&byte| byte.min(1)).collect();
    }
    Ok((dtype, shape, bytes))
}
