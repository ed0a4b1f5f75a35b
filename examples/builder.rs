//! Builds a program with the IR's builder, and lets it call back into Rust.
//!
//! The program squares a vector on the GPU, has Rust sort the squares, and takes their roots on the GPU again.
//!
//! `cargo run --example builder`

use anyhow::Result;
use gridloom::ir::expr::Symbol;
use gridloom::ir::{Builder, Module, OpKind, Port, ScalarOp, ScalarType, Type};
use gridloom::{DType, Gpu, ImportResult, Model, Options, Tensor};

fn program() -> Result<Module> {
    let length = Symbol { id: 0, can_be_zero: true };
    let vector = Type::tensor([length.into()], ScalarType::F32);

    let mut module = Module::default();
    let input = Port { name: Some("x".into()), ..vector.clone().into() };
    let (mut b, arguments) = Builder::function(&mut module, "main", vec![input]);
    let squares = b.scalar(ScalarOp::MulF, &[arguments[0], arguments[0]])?;
    let sorted = b.push_value(OpKind::CallImport("sort".into()), &[squares], vector);
    let roots = b.scalar(ScalarOp::Sqrt, &[sorted])?;
    b.ret(&[roots], |_, port| port.name = Some("magnitudes".into()));
    Ok(module)
}

fn sort(arguments: &[Tensor]) -> ImportResult {
    let mut numbers = arguments[0].as_slice::<f32>()?.to_vec();
    numbers.sort_by(f32::total_cmp);
    Ok(vec![Tensor::new(arguments[0].shape(), numbers)?])
}

/// The magnitudes of `numbers`, in rising order.
pub fn sorted_magnitudes(gpu: &Gpu, numbers: &[f32]) -> Result<Vec<f32>> {
    let options = Options::default().import("sort", [DType::F32], [DType::F32], sort);
    let mut session = Model::from_module(program()?)?.session_with(gpu, &options)?;
    let outputs = session.run([("x", &Tensor::new([numbers.len()], numbers)?)])?;
    Ok(outputs["magnitudes"].as_slice()?.to_vec())
}

fn main() -> Result<()> {
    println!("{}", program()?);
    println!("{:?}", sorted_magnitudes(&Gpu::new()?, &[3.0, -1.0, -4.0, 2.0])?);
    Ok(())
}
