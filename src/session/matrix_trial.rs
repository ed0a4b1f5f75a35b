//! Tries a device's cooperative matrices before a model relies on them.
//!
//! They are experimental in wgpu, and some drivers list shapes that they get wrong. Without them a model is only slower.

use crate::hal::Device;
use crate::ir::{Builder, Contraction, Module, OpKind, Port, ScalarOp, ScalarType, Type};
use crate::{Gpu, MatrixShape, Model, Precision, Result, Target, Tensor, Winners};

/// Two blocks along each edge, the second ragged, and several slabs.
const SIDE: usize = 104;

/// Whether `module` can run on `device`, as far as its cooperative matrices go.
pub fn passes(module: &Module, device: &Device) -> bool {
    let try_all = || {
        device.target.matrices.iter().all(|&shape| {
            let outcome = multiplies_rightly(device, shape);
            let is_right = matches!(outcome, Ok(true));
            if !is_right {
                log::warn!("not using cooperative matrices, since a product of {shape:?} gave {outcome:?}");
            }
            is_right
        })
    };
    let has_matrices = || module.all_ops().iter().any(|&op| module[op].kind == OpKind::MatrixMultiplyAdd);
    device.target.matrices.is_empty() || !has_matrices() || *device.has_sound_matrices.get_or_init(try_all)
}

/// Computes `a * b` and the same with both transposed, which takes each role in each layout.
fn multiplies_rightly(device: &Device, shape: MatrixShape) -> Result<bool> {
    let (matrices, winners) = (vec![shape], Winners::default());
    let device =
        device.with_target(Target { matrices, winners, precision: Precision::F32, ..device.target.clone() })?;
    device.has_sound_matrices.get_or_init(|| true);

    let mut module = Module::default();
    let square = Port::from(Type::tensor(vec![(SIDE as i64).into(); 2], ScalarType::F32));
    let (mut b, mut operands) = Builder::function(&mut module, "main", vec![square; 2]);
    for operand in operands.iter_mut().filter(|_| shape.is_half) {
        let half = b.cast(ScalarOp::TruncF, *operand, ScalarType::F16)?;
        *operand = b.cast(ScalarOp::ExtF, half, ScalarType::F32)?;
    }
    let product = |(lhs, rhs)| b.contract(operands[0], operands[1], Contraction { lhs, rhs, result_rank: 2 });
    let [plain, transposed] = [(vec![0, 2], vec![2, 1]), (vec![2, 0], vec![1, 2])].map(product);
    b.ret(&[plain?, transposed?], |_, _| {});

    // Small whole numbers, so that the sums are exact. Many are too large for `f16`, which sums must not be.
    let [lhs, rhs] = [61, 53].map(|modulus| (0..SIDE * SIDE).map(|at| (at * at % modulus) as f32).collect::<Vec<_>>());
    let tensors = [Tensor::new([SIDE; 2], lhs.clone())?, Tensor::new([SIDE; 2], rhs.clone())?];
    let mut session = Model::from_module(module)?.session(&Gpu(device.into()))?;
    let outputs = session.run(["arg0", "arg1"].into_iter().zip(&tensors))?;
    let expected = |[across, down]: [usize; 2]| -> Vec<f32> {
        let term = |row: usize, column: usize, step: usize| {
            lhs[row * down + step * across] * rhs[step * down + column * across]
        };
        (0..SIDE * SIDE).map(|at| (0..SIDE).map(|step| term(at / SIDE, at % SIDE, step)).sum()).collect()
    };
    Ok(outputs["result0"].as_slice::<f32>()? == expected([1, SIDE])
        && outputs["result1"].as_slice::<f32>()? == expected([SIDE, 1]))
}
