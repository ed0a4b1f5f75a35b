//! What the tests share.

use std::path::PathBuf;

use gridloom::ir::Module;
use gridloom::{Element, Gpu, Model, Session, Tensor};

use crate::onnx;
pub use crate::onnx::{GPU, assert_fails, run_in as run};

/// The same device with bindings of so few bytes, and with grids of 2.
pub fn cramped(binding_bytes: u64) -> Gpu {
    let mut target = GPU.target().clone();
    (target.binding_bytes, target.grid_size) = (binding_bytes, 2);
    GPU.with_target(target).unwrap()
}

pub fn example(path: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "examples", path].iter().collect()
}

pub fn model(text: &str) -> Model {
    Module::parse(text).and_then(Model::from_module).unwrap_or_else(|error| panic!("{error}"))
}

pub fn session(text: &str) -> Session {
    model(text).session(&GPU).unwrap_or_else(|error| panic!("{error}"))
}

/// An ONNX model in the notation of the importer's tests.
pub fn graph(signature: &str, nodes: &str) -> Model {
    onnx::load(&onnx::model(signature, nodes)).unwrap()
}

pub fn scalar<T: Element>(value: T) -> Tensor {
    Tensor::new([], [value]).unwrap()
}

pub fn vector<T: Element>(values: &[T]) -> Tensor {
    Tensor::new([values.len()], values).unwrap()
}

/// 0, 1, 2 and so on.
pub fn ramp(shape: &[usize]) -> Tensor {
    Tensor::new(shape, (0..shape.iter().product()).map(|position: usize| position as f32).collect::<Vec<_>>()).unwrap()
}

pub fn floats(tensor: &Tensor) -> &[f32] {
    tensor.as_slice().unwrap()
}

#[track_caller]
pub fn assert_close(actual: &Tensor, expected: &[f32], tolerance: f32) {
    let is_close = |(a, b): (&f32, &f32)| (a - b).abs() <= tolerance;
    assert!(
        actual.len() == expected.len() && floats(actual).iter().zip(expected).all(is_close),
        "{:?} is not {expected:?}",
        floats(actual)
    );
}
