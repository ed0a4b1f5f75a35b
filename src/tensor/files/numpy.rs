//! NumPy's `.npy` files, and `.npz` archives of them.

use std::io::{self, Cursor, Read, Seek, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use npyz::{Endianness, NpyHeader, Order, WriterBuilder};

use super::invalid;
use crate::{DType, Tensor};

/// NumPy's code for each element type that it has, without the byte order.
const CODES: [(DType, &str); 12] = [
    (DType::Bool, "b1"),
    (DType::I8, "i1"),
    (DType::U8, "u1"),
    (DType::I16, "i2"),
    (DType::U16, "u2"),
    (DType::I32, "i4"),
    (DType::U32, "u4"),
    (DType::I64, "i8"),
    (DType::U64, "u8"),
    (DType::F16, "f2"),
    (DType::F32, "f4"),
    (DType::F64, "f8"),
];

/// NumPy itself refuses a longer header.
const LONGEST_HEADER: usize = 10_000;

/// npyz allocates whatever length a header claims, and takes exponential time over nested brackets.
fn check_header(file: &[u8]) -> io::Result<()> {
    let (length, rest) = match file.strip_prefix(b"\x93NUMPY") {
        Some([1, _, a, b, rest @ ..]) => (u16::from_le_bytes([*a, *b]).into(), rest),
        Some([_, _, a, b, c, d, rest @ ..]) => (u32::from_le_bytes([*a, *b, *c, *d]) as usize, rest),
        _ => return Err(invalid("it does not start as NumPy's files do")),
    };
    let header = rest.get(..length).filter(|_| length <= LONGEST_HEADER);
    let header = header.ok_or_else(|| invalid("its header is truncated or too long"))?;
    match header.iter().filter(|byte| b"{[(".contains(byte)).count() {
        ..=2 => Ok(()),
        _ => Err(invalid("it holds records, not plain numbers; save each field by itself")),
    }
}

/// Decodes an `.npy` file, in either byte order and either axis order.
pub fn read_npy(file: Bytes) -> io::Result<Tensor> {
    check_header(&file)?;
    let mut rest = &file[..];
    // npyz multiplies the sizes unchecked, which panics in a build with overflow checks.
    let header = catch_unwind(AssertUnwindSafe(|| NpyHeader::from_reader(&mut rest)));
    let header = header.map_err(|_| invalid("its shape is too large"))??;
    let unsupported = || invalid(format!("it holds elements of type {}, not plain numbers", header.dtype().descr()));
    let npyz::DType::Plain(code) = header.dtype() else { return Err(unsupported()) };
    let (dtype, _) = *CODES.iter().find(|(_, known)| code.to_string()[1..] == **known).ok_or_else(unsupported)?;
    let shape: Vec<usize> = header.shape().iter().map(|&size| size as usize).collect();
    let mut tensor = Tensor::from_bytes(dtype, shape.clone(), file.slice_ref(rest)).map_err(invalid)?;
    let width = dtype.bits() / 8;
    if code.endianness() == Endianness::Big {
        let swapped: Bytes = tensor.bytes().chunks(width).flat_map(|element| element.iter().rev().copied()).collect();
        tensor = Tensor::from_bytes(dtype, shape.clone(), swapped).map_err(invalid)?;
    }
    if header.order() == Order::Fortran {
        let mut rows = Vec::with_capacity(tensor.bytes().len());
        for position in 0..tensor.len() {
            // The row-major digits of the position, read in reverse, are the column-major ones.
            let digits = shape.iter().rev();
            let (_, source) =
                digits.fold((position, 0), |(rest, source), size| (rest / size, source * size + rest % size));
            rows.extend_from_slice(&tensor.bytes()[source * width..][..width]);
        }
        tensor = Tensor::from_bytes(dtype, shape, rows).map_err(invalid)?;
    }
    Ok(tensor)
}

/// Decodes an `.npz` archive, compressed or not.
pub fn read_npz(file: Bytes) -> io::Result<Vec<(String, Tensor)>> {
    let mut archive = zip::ZipArchive::new(Cursor::new(file))?;
    let members = 0..archive.len();
    let read = |position| {
        let mut member = archive.by_index(position)?;
        let name = member.name()?.into_owned();
        let mut contents = Vec::new();
        member.read_to_end(&mut contents)?;
        let tensor = read_npy(contents.into()).map_err(|reason| invalid(format!("{name:?}: {reason}")))?;
        Ok((name.strip_suffix(".npy").unwrap_or(&name).to_owned(), tensor))
    };
    members.map(read).collect()
}

/// Encodes an `.npy` file.
pub fn write_npy(writer: &mut impl Write, tensor: &Tensor) -> io::Result<()> {
    let dtype = tensor.dtype();
    let code = CODES.iter().find(|(known, _)| *known == dtype).map(|(_, code)| code);
    let code = code.ok_or_else(|| invalid(format!("NumPy has no type {dtype}; write a .safetensors file instead")))?;
    let code = format!("{}{code}", if dtype.bits() == 8 { '|' } else { '<' }).parse().map_err(invalid)?;
    let shape: Vec<u64> = tensor.shape().iter().map(|&size| size as u64).collect();
    let options = npyz::WriteOptions::new_header_only().dtype(npyz::DType::Plain(code)).shape(&shape);
    options.writer(writer).write_header_only()?.write_all(tensor.bytes())
}

/// Encodes an uncompressed `.npz` archive.
pub fn write_npz(writer: &mut (impl Write + Seek), tensors: &[(&str, &Tensor)]) -> io::Result<()> {
    let mut archive = zip::ZipWriter::new(writer);
    let options = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (name, tensor) in tensors {
        archive.start_file(format!("{name}.npy"), options.large_file(tensor.bytes().len() >= 1 << 31))?;
        write_npy(&mut archive, tensor)?;
    }
    archive.finish()?;
    Ok(())
}
