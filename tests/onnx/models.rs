//! Runs the models that tests write, and checks what they give.

#[path = "text.rs"]
mod text;

use std::sync::LazyLock;

use gridloom::ir::Elements;
use gridloom::{Dim, Element, Gpu, Model, Outputs, Result, Session, Tensor};
use prost::Message;

pub use self::text::*;

pub fn load(model: &proto::ModelProto) -> Result<Model> {
    Model::from_bytes(model.encode_to_vec())
}

pub static GPU: LazyLock<Gpu> = LazyLock::new(|| {
    crate::validation::watch();
    Gpu::new().unwrap_or_else(|error| panic!("{error}"))
});

pub fn session(model: &Model) -> Result<Session> {
    model.session(&GPU)
}

pub fn run_in(session: &mut Session, inputs: &[Tensor]) -> Result<Outputs> {
    let names: Vec<_> = session.inputs().iter().map(|input| input.name.clone()).collect();
    session.run(names.iter().map(String::as_str).zip(inputs))
}

pub fn run(model: &Model, inputs: &[Tensor]) -> Result<Outputs> {
    run_in(&mut session(model)?, inputs)
}

pub fn tensor<T: Element>(shape: &[usize], elements: impl Into<Vec<T>>) -> Tensor {
    Tensor::new(shape, elements).unwrap()
}

/// An f32 tensor.
pub fn floats<T: Into<f64>>(shape: &[usize], elements: impl IntoIterator<Item = T>) -> Tensor {
    tensor(shape, elements.into_iter().map(|element| element.into() as f32).collect::<Vec<_>>())
}

/// An f32 tensor of 1, 2, 3 and so on.
pub fn counting(shape: &[usize]) -> Tensor {
    floats(shape, 1..=shape.iter().product::<usize>() as u32)
}

#[track_caller]
pub fn assert_close(actual: &Tensor, expected: &Tensor, context: &str) {
    assert_eq!((actual.dtype(), actual.shape()), (expected.dtype(), expected.shape()), "{context}");
    let numbers = |tensor: &Tensor| {
        let elements = Elements::from(tensor);
        elements.iter().map(|bits| elements.element().decode(bits)).collect::<Vec<_>>()
    };
    let (a, b) = (numbers(actual), numbers(expected));
    let tolerance = if expected.dtype().bits() == 16 { 1e-3 } else { 2e-5 };
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * b.abs().max(1.0);
    let matches = actual == expected || (expected.dtype().is_float() && a.iter().zip(&b).all(is_close));
    assert!(matches, "{context}\n  gives {a:?}\n  not   {b:?}");
}

/// Checks that `nodes` make `expected` (named y, z, w) of `inputs` (named a, b, c..), with sizes fixed and symbolic.
#[track_caller]
pub fn check(nodes: &str, inputs: &[Tensor], expected: &[Tensor]) {
    for is_symbolic in [false, true] {
        let input = |(name, tensor): (char, &Tensor)| {
            let dim = |&size: &usize| if is_symbolic && size > 1 { Dim::Any } else { Dim::Fixed(size) }.to_string();
            format!("{name}: {}[{}],", tensor.dtype(), tensor.shape().iter().map(dim).collect::<Vec<_>>().join(" "))
        };
        let outputs = "yzw".chars().zip(expected).map(|(name, tensor)| format!("{name}: {},", tensor.dtype()));
        let signature: String = ('a'..).zip(inputs).map(input).chain(["->".into()]).chain(outputs).collect();
        let context = format!("{signature} {nodes}");
        let outputs = load(&model(&signature, nodes)).and_then(|model| run(&model, inputs));
        let outputs = outputs.unwrap_or_else(|error| panic!("{context}: {error}"));
        outputs.iter().zip(expected).for_each(|((_, actual), expected)| assert_close(actual, expected, &context));
    }
}

/// Checks that `result` is an error whose message has all of `parts`.
#[track_caller]
pub fn assert_fails<T>(result: Result<T>, parts: &[&str]) {
    let message = result.err().unwrap_or_else(|| panic!("there is no error about {parts:?}")).to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}
