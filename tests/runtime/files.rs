//! Tensor files.

use std::io::Write;

use gridloom::half::{bf16, f16};
use gridloom::{Model, Tensor, read_tensors, write_tensors};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::fuzzing;
use crate::support::{GPU, assert_fails, ramp, run, scalar, vector};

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
    for name in ["t.npz", "é t.safetensors"] {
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
    for name in ["t.npy", "t.npz", "t.safetensors", "t.pb"] {
        assert_fails(read(name, b"version https://git-lfs.github.com/spec/v1\n"), &[name, "git lfs pull"]);
        assert_fails(read(name, b"<!DOCTYPE html>"), &[name, "HTML page"]);
    }
    assert_fails(read("t.npy", &npy("<f4", false, &"[".repeat(5000), &[])), &["records"]);
    assert_fails(read("t.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff{"), &["header is truncated"]);
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.npz");
    std::fs::write(&path, "old").unwrap();
    assert_fails(write_tensors(&path, [("a", &ramp(&[9])), ("b", &vector(&[bf16::ONE]))]), &["bf16", ".safetensors"]);
    assert_eq!((std::fs::read(&path).unwrap(), folder.path().read_dir().unwrap().count()), (b"old".to_vec(), 1));
}

#[cfg(unix)]
#[test]
fn a_write_keeps_a_link_and_the_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let [private, link] = ["private.npy", "link.npy"].map(|name| folder.path().join(name));
    std::fs::write(&private, "old").unwrap();
    std::fs::set_permissions(&private, PermissionsExt::from_mode(0o600)).unwrap();
    symlink(&private, &link).unwrap();
    write_tensors(&link, [("", &ramp(&[3]))]).unwrap();
    assert_eq!(read_tensors(&private).unwrap()[0].1, ramp(&[3]));
    assert!(link.is_symlink() && private.metadata().unwrap().permissions().mode() & 0o777 == 0o600);
}

#[test]
fn text_may_have_a_byte_order_mark_windows_line_ends_and_any_comments() {
    let text =
        "// Größe ×2\nfunc.func @main(%x: f32) -> f32 {\n  %y = arith.addf %x, %x : f32 // 二倍\n  return %y : f32\n}";
    let in_latin_1: Vec<u8> = text.chars().map(|character| u8::try_from(character).unwrap_or(b'?')).collect();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mon modèle.MLIR");
    for contents in [format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(), in_latin_1] {
        std::fs::write(&path, contents).unwrap();
        let mut session = Model::load(&path).unwrap().session(&GPU).unwrap();
        assert_eq!(run(&mut session, &[scalar(4f32)]).unwrap()[0], scalar(8f32));
    }
}

/// A file of each format, with its name.
fn samples() -> Vec<(&'static str, Vec<u8>)> {
    let (folder, tensors) = (tempfile::tempdir().unwrap(), [("a", ramp(&[2, 3])), ("b", vector(&[true, false]))]);
    let written = |name| {
        write_tensors(folder.path().join(name), tensors.iter().map(|(name, tensor)| (*name, tensor))).unwrap();
        (name, std::fs::read(folder.path().join(name)).unwrap())
    };
    let proto = prost::Message::encode_to_vec(&crate::onnx::constant("[1.0 2.0 3.0]").unwrap());
    vec![
        written("t.npz"),
        written("t.safetensors"),
        ("t.npy", npy(">i2", true, "(2, 3, 1)", &[7; 12])),
        ("t.pb", proto),
    ]
}

/// What takes the place of a byte. Those of several bytes move the rest, so a header's length is mended afterwards.
fn replacement() -> impl Strategy<Value = Vec<u8>> {
    let words =
        ["", "0", "-1", "4294967296", "9223372036854775807", "0, 99999999999, 99999999999", "[[", "'", "f8", "é"];
    prop_oneof![any::<u8>().prop_map(|byte| vec![byte]), prop::sample::select(words.map(Vec::from).to_vec())]
}

#[test]
fn no_damaged_tensor_file_panics() {
    let (samples, changes) = (samples(), prop::collection::vec((any::<Index>(), replacement()), 1..4));
    let folder = tempfile::tempdir().unwrap();
    fuzzing::run(3000, (any::<Index>(), changes), |(sample, changes)| {
        let (name, original) = sample.get(&samples);
        let mut bytes = original.clone();
        for (place, replacement) in changes {
            let at = place.index(bytes.len());
            bytes.splice(at..=at, replacement);
        }
        let length_at = [("t.npy", 8), ("t.safetensors", 0)].into_iter().find(|(format, _)| format == name);
        if let Some((_, at)) = length_at {
            bytes[at] = bytes[at].wrapping_add(bytes.len().wrapping_sub(original.len()) as u8);
        }
        let path = folder.path().join(name);
        _ = std::fs::remove_file(&path);
        std::fs::write(&path, bytes).unwrap();
        let Ok(tensors) = read_tensors(path) else { return false };
        assert!(
            tensors
                .iter()
                .all(|(_, tensor)| tensor.bytes().len() == (tensor.len() * tensor.dtype().bits()).div_ceil(8))
        );
        true
    });
}
