//! `Precision::F16`. The inputs are small whole numbers, which `f16` holds, so any error is a fault.

use gridloom::ir::ScalarOp::{AddF, MulF};
use gridloom::ir::ScalarType::F32;
use gridloom::ir::{Builder, Elements, Value};
use gridloom::{Model, Options, Precision, Tensor};

use crate::harness::{Device, Program, TensorBuilder, Tolerance, products, roomy_devices, tensor};

#[track_caller]
fn check_in_f16(program: &Program, tolerance: Tolerance) {
    let [auto, gpu, _] = roomy_devices();
    let devices = [auto, gpu].map(|Device { name, gpu }| {
        let mut target = gpu.target().clone();
        target.precision = Precision::F16;
        Device { name, gpu: gpu.with_target(target).unwrap() }
    });
    program.check_on(&devices, tolerance);
}

fn scaled_weights(b: &mut Builder<'_>, shape: [usize; 2], scale: f64) -> Value {
    b.elements(Elements::from_bits(F32, shape, (0..).map(|at| F32.encode(f64::from(at % 7 - 3) * scale))))
}

#[test]
fn products_and_convolutions() {
    check_in_f16(&products::linear_layer(F32), Tolerance::EXACT);
    check_in_f16(&products::convolution(F32, 8), Tolerance::EXACT);
}

#[test]
fn weights_outside_the_range_of_f16_keep_their_digits() {
    let program = Program::new(&[tensor([16, 24], F32)], |b, x| {
        let product = |scale| {
            let weights = scaled_weights(b, [24, 32], scale);
            b.einsum("mk,kn->mn", x[0], weights)
        };
        [1e5, 1e-9].into_iter().map(product).collect()
    });
    check_in_f16(&program.at(&[]), Tolerance::F32);
}

#[test]
fn masks_stay_finite_before_a_softmax_and_in_a_product() {
    let program = Program::new(&[tensor([32, 32], F32), tensor([32, 32], F32)], |b, x| {
        let hidden = b.scalar(MulF, &[x[1], x[1]])?;
        let mask = b.with_number(MulF, hidden, -3.4e35)?;
        let masked = b.scalar(AddF, &[x[0], mask])?;
        let (weights, attention) = (b.weights(x[0], &[32, 32]), b.softmax(masked, 1)?);
        Ok(vec![b.einsum("mk,kn->mn", attention, weights)?, b.einsum("mk,kn->mn", masked, weights)?])
    });
    check_in_f16(&program.at(&[]), Tolerance::F16);
}

#[test]
fn weights_take_half_the_memory_and_only_when_asked() {
    let program = Program::new(&[tensor([1, 256], F32)], |b, x| {
        let weights = scaled_weights(b, [256, 256], 0.1);
        Ok(vec![b.einsum("mk,kn->mn", x[0], weights)?])
    });
    let (model, input) = (Model::from_module(program.module).unwrap(), Tensor::new([1, 256], vec![1f32; 256]).unwrap());
    let options = [Options::default(), Options::default().precision(Precision::F16)];
    let sessions = options.map(|options| model.session_with(&roomy_devices()[0].gpu, &options).unwrap());
    let [(wide_bytes, wide), (narrow_bytes, narrow)] = sessions.map(|mut session| {
        let outputs = session.run([("arg0", &input)]).unwrap();
        (session.statistics().device_bytes, outputs["result0"].as_slice::<f32>().unwrap().to_vec())
    });
    assert_eq!(wide_bytes - narrow_bytes, 256 * 256 * 2);
    assert_ne!(wide, narrow);
    assert!(wide.iter().zip(&narrow).all(|(wide, narrow)| (wide - narrow).abs() < 1e-2));
}
