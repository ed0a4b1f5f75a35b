//! Model files as they are really saved, and damaged ones.

use std::fs;
use std::path::Path;

use gridloom::{Model, Result};
use prost::Message;

use crate::models::proto::tensor_proto::{DataLocation, DataType};
use crate::models::proto::*;
use crate::models::*;

fn sum_with_weight(change: impl FnOnce(&mut GraphProto, TensorProto)) -> ModelProto {
    let mut model = model("x: f32[2] -> y: f32", "y = Add(x, w)");
    let weight = TensorProto { name: Some("w".into()), ..constant("[10.0 20.0]").unwrap() };
    change(model.graph.as_mut().unwrap(), weight);
    model
}

#[track_caller]
fn assert_adds(model: Result<Model>, weight: [i32; 2]) {
    let outputs = run(&model.unwrap(), &[counting(&[2])]).unwrap();
    assert_eq!(outputs[0], floats(&[2], [1 + weight[0], 2 + weight[1]]));
}

/// Saves a model whose weight is at `location`, after 3 bytes.
fn save_external(path: &Path, location: &str) {
    let model = sum_with_weight(|graph, mut weight| {
        weight.set_data_location(DataLocation::External);
        let entry =
            |(key, value): (&str, &str)| StringStringEntryProto { key: Some(key.into()), value: Some(value.into()) };
        weight.external_data = [("location", location), ("offset", "3")].map(entry).into();
        graph.initializer.push(weight);
    });
    fs::write(path, model.encode_to_vec()).unwrap();
}

fn external_data() -> Vec<u8> {
    [&b"pad"[..], &30f32.to_le_bytes(), &40f32.to_le_bytes()].concat()
}

#[test]
fn nodes_need_not_be_sorted() {
    assert_adds(load(&model("x: f32[2] -> y: f32", "y = Add(p, q)\nq = Abs(p)\np = Relu(x)")), [1, 2]);
}

#[test]
fn an_input_with_an_initializer_is_a_constant() {
    let model = sum_with_weight(|graph, weight| {
        graph.input.extend(crate::models::graph("w: f32[2] ->", "").input);
        graph.initializer.push(weight);
    });
    assert_adds(load(&model), [10, 20]);
}

#[test]
fn an_output_needs_only_a_name() {
    let model = sum_with_weight(|graph, weight| {
        graph.output[0].r#type = None;
        graph.initializer.push(weight);
    });
    assert_adds(load(&model), [10, 20]);
}

#[test]
fn a_sparse_initializer_is_zero_elsewhere() {
    let model = sum_with_weight(|graph, _| {
        let values = constant("[5.0]").map(|values| TensorProto { name: Some("w".into()), ..values });
        graph.sparse_initializer.push(SparseTensorProto { values, indices: constant("[1]"), dims: vec![2] });
    });
    assert_adds(load(&model), [0, 5]);
}

#[test]
fn a_function_takes_attributes_from_its_call_or_its_defaults() {
    let with_body = |nodes| {
        let mut model = model("x: f32[2] -> y: f32", "p = my.Slope(x, slope=3.0)\ny = my.Slope(p)");
        let mut node = graph("->", nodes).node;
        node[1].attribute[0].ref_attr_name = Some("slope".into());
        model.functions.push(FunctionProto {
            name: Some("Slope".into()),
            domain: Some("my".into()),
            input: vec!["in".into()],
            output: vec!["out".into()],
            attribute_proto: vec![attribute("slope", "2.0")],
            node,
            ..Default::default()
        });
        load(&model)
    };
    assert_adds(with_body("p = Neg(in)\nq = LeakyRelu(p, alpha=0.0)\nout = Neg(q)"), [5, 10]);
    assert_fails(with_body("p = Neg(in)\nout = my.Slope(p, slope=0.0)"), &["does a function call itself"]);
}

#[test]
fn external_data_is_read_from_the_models_folder_only() {
    let folder = tempfile::tempdir().unwrap();
    let (inner, outside) = (folder.path().join("inner"), folder.path().join("w.bin"));
    fs::create_dir(&inner).unwrap();
    fs::write(&outside, external_data()).unwrap();
    let path = inner.join("model.onnx");
    for location in ["../w.bin", outside.to_str().unwrap()] {
        save_external(&path, location);
        assert_fails(Model::load(&path), &["\"w\"", "outside the model's folder"]);
    }
    save_external(&path, "w.bin");
    assert_fails(Model::load(&path), &["cannot access", "w.bin"]);
    assert_fails(Model::from_bytes(fs::read(&path).unwrap()), &["load the model by its path"]);
    fs::write(inner.join("w.bin"), &external_data()[..10]).unwrap();
    assert_fails(Model::load(&path), &["w.bin", "truncated"]);
    fs::write(inner.join("w.bin"), external_data()).unwrap();
    assert_adds(Model::load(&path), [30, 40]);
}

#[cfg(unix)]
#[test]
fn external_data_may_link_to_where_the_model_does() {
    use std::os::unix::fs::symlink;
    let cache = tempfile::tempdir().unwrap();
    let [blobs, snapshot] = ["blobs", "snapshot"].map(|name| cache.path().join(name));
    [&blobs, &snapshot].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
    save_external(&blobs.join("1"), "w.bin");
    fs::write(blobs.join("2"), external_data()).unwrap();
    symlink("../blobs/1", snapshot.join("model.onnx")).unwrap();
    symlink("../blobs/2", snapshot.join("w.bin")).unwrap();
    assert_adds(Model::load(snapshot.join("model.onnx")), [30, 40]);
    save_external(&snapshot.join("other.onnx"), "w.bin");
    assert_fails(Model::load(snapshot.join("other.onnx")), &["outside the model's folder"]);
}

#[test]
fn a_file_that_is_no_model_is_named_for_what_it_is() {
    for (contents, cause) in [
        ("", "empty"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        ("\n<!DOCTYPE html><html></html>", "HTML page"),
        ("PK\u{3}\u{4}data.pkl", "PyTorch checkpoint"),
    ] {
        assert_fails(Model::from_bytes(contents), &["is not an ONNX model", cause]);
    }
}

#[test]
fn no_truncated_model_loads() {
    let mut model = sum_with_weight(|graph, weight| graph.initializer.push(weight));
    model.opset_import.truncate(1);
    let bytes = model.encode_to_vec();
    for length in 1..bytes.len() {
        assert_fails(Model::from_bytes(bytes[..length].to_vec()), &["is not an ONNX model", "truncated"]);
    }
}

#[test]
fn a_tensor_must_have_as_many_bytes_as_its_shape() {
    for (dims, cause) in
        [(vec![3], "has 8 bytes"), (vec![-2], "impossible shape"), (vec![1 << 40; 2], "impossible shape")]
    {
        let model = sum_with_weight(|graph, weight| graph.initializer.push(TensorProto { dims, ..weight }));
        assert_fails(load(&model), &["tensor \"w\"", cause]);
    }
}

#[test]
fn a_tensor_file_may_hold_narrow_elements_as_i32() {
    let file = tempfile::NamedTempFile::with_suffix(".pb").unwrap();
    let data_type = Some(DataType::Int8.into());
    let proto = TensorProto { dims: vec![2], data_type, int32_data: vec![-3, 100], ..Default::default() };
    fs::write(&file, proto.encode_to_vec()).unwrap();
    assert_eq!(gridloom::read_tensors(&file).unwrap()[0].1, tensor(&[2], [-3i8, 100]));
}
