//! Tensor files.

use std::io::Write;

use gridloom::half::{bf16, f16};
use gridloom::{Tensor, read_tensors, write_tensors};

use crate::support::{assert_fails, ramp, scalar, vector};

/// An `.npy` file of version 1.
fn npy(descr: &str, is_fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if is_fortran { "True" } else { "False" };
    let header = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

fn read(name: &str, contents: &[u8]) -> gridloom::Result<Vec<(String, Tensor)>> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), contents).unwrap();
    read_tensors(folder.path().join(name))
}

#[test]
fn what_is_written_is_read_back() {
    let tensors = [
        ("a/b:0", ramp(&[2, 3])),
        ("empty", ramp(&[2, 0])),
        ("flags", vector(&[true, false, true])),
        ("half", vector(&[f16::ONE])),
        ("scalar", scalar(u64::MAX)),
    ];
    let folder = tempfile::tempdir().unwrap();
    for name in ["t.npz", "t.safetensors"] {
        write_tensors(folder.path().join(name), tensors.iter().map(|(name, tensor)| (*name, tensor))).unwrap();
        assert_eq!(
            read_tensors(folder.path().join(name)).unwrap(),
            tensors.clone().map(|(name, tensor)| (name.to_owned(), tensor))
        );
    }
    for (_, tensor) in tensors {
        write_tensors(folder.path().join("t.npy"), [("", &tensor)]).unwrap();
        assert_eq!(read_tensors(folder.path().join("t.npy")).unwrap()[0].1, tensor);
    }
}

#[test]
fn column_major_and_big_endian_arrays_are_put_in_order() {
    let columns = [0i16, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11].map(i16::to_be_bytes).concat();
    let expected = Tensor::new([2, 3, 2], (0..12).collect::<Vec<i16>>()).unwrap();
    assert_eq!(read("t.NPY", &npy(">i2", true, "(2, 3, 2)", &columns)).unwrap()[0].1, expected);
}

#[test]
fn a_compressed_archive_is_read() {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Deflated);
    archive.start_file("x.npy", options).unwrap();
    archive.write_all(&npy("|u1", false, "(1000,)", &[7; 1000])).unwrap();
    assert_eq!(read("t.npz", archive.finish().unwrap().get_ref()).unwrap(), [("x".to_owned(), vector(&[7u8; 1000]))]);
}

#[test]
fn a_bad_file_is_named_with_its_fault() {
    assert_fails(read("t.npy", &npy("<f4", false, "(3,)", &[0; 8])), &["t.npy", "2 elements", "f32[3]"]);
    assert_fails(read("t.npy", &npy("<U3", false, "(1,)", &[0; 12])), &["t.npy", "<U3"]);
    assert_fails(read("t.npy", &npy("|O", false, "(1,)", b"pickle")), &["t.npy", "|O"]);
    assert_fails(read("t.npy", &npy("<f4", false, "(4611686018427387904, 16)", &[])), &["t.npy"]);
    for name in ["t.npy", "t.npz", "t.safetensors", "t.pb", "t.csv"] {
        assert_fails(read(name, b"1,2,3\n"), &[name]);
        assert_fails(read(name, b""), &[name]);
    }
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.npz");
    std::fs::write(&path, "old").unwrap();
    assert_fails(write_tensors(&path, [("a", &ramp(&[9])), ("b", &vector(&[bf16::ONE]))]), &["bf16", ".safetensors"]);
    assert_eq!((std::fs::read(&path).unwrap(), folder.path().read_dir().unwrap().count()), (b"old".to_vec(), 1));
}
