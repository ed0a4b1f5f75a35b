//! Reductions, alone and fused into rows.

use gridloom::Result;
use gridloom::ir::ScalarOp::{self, AddF, MulF, SubF};
use gridloom::ir::ScalarType::{F16, F32, I1, I8, I32, I64};
use gridloom::ir::{Builder, Elements, FloatPredicate, IntPredicate, Reduction, Type, Value, View};

use crate::harness::{Program, TensorBuilder, Tolerance, roomy_devices, shape, symbol, tensor};

#[test]
fn each_choice_of_axes() {
    for axes in [&[2][..], &[1], &[0], &[0, 2], &[1, 2], &[0, 1, 2]] {
        Program::new(&[tensor([5, 12, 37], F32)], |b, x| Ok(vec![b.sum(x[0], axes)?])).check(Tolerance::EXACT);
    }
}

#[test]
fn rows_of_no_element_one_and_many() {
    for length in [0, 1, 2, 64, 257, 4099] {
        Program::new(&[tensor([3, length], F32)], |b, x| Ok(vec![b.sum(x[0], &[1])?, b.max(x[0], &[1])?]))
            .check(Tolerance::EXACT);
    }
}

#[test]
fn rows_longer_than_a_loop_budget() {
    Program::new(&[tensor([200_003], I8)], |b, x| {
        let wide = b.cast(ScalarOp::SIToFP, x[0], F32)?;
        let column = b.reshape(wide, shape([200_003, 1]))?;
        let columns = b.view(column, View::broadcast(&b.shape(column), shape([200_003, 2])))?;
        Ok(vec![b.sum(columns, &[0])?])
    })
    .at(&[])
    .check(Tolerance::EXACT);
}

#[test]
fn symbolic_rows_and_columns() {
    Program::new(&[Type::tensor([symbol(0), symbol(1)], F32)], |b, x| Ok(vec![b.sum(x[0], &[0])?, b.sum(x[0], &[1])?]))
        .at(&[1, 1])
        .at(&[7, 33])
        .at(&[300, 2])
        .at(&[2, 1500])
        .at(&[1500, 1])
        .check(Tolerance::EXACT);
}

/// A program in the IR is compiled once for all sizes, so it cannot be split for the one that a run gives.
#[test]
fn a_symbolic_row_past_the_loop_budget_is_refused() {
    let program = Program::new(&[Type::tensor([symbol(0)], F32)], |b, x| Ok(vec![b.sum(x[0], &[0])?])).at(&[600_001]);
    let device = roomy_devices()[0];
    if let Err(failure) = program.compare([device], |_| Tolerance::EXACT) {
        assert!(device.gpu.target().loop_budget.is_some() && failure.contains("loop iterations"), "{failure}");
    }
}

#[test]
fn integers_booleans_and_halves() {
    for ty in [I8, I32, I64, F16] {
        Program::new(&[tensor([9, 75], ty)], |b, x| Ok(vec![b.sum(x[0], &[1])?, b.max(x[0], &[0])?]))
            .check(Tolerance::EXACT);
    }
    Program::new(&[tensor([21, 3], I1)], |b, x| {
        Ok(vec![b.reduce_with(x[0], vec![1], ScalarOp::AndI, 1)?, b.reduce_with(x[0], vec![0], ScalarOp::XorI, 0)?])
    })
    .check(Tolerance::EXACT);
}

#[test]
fn a_maximum_keeps_nan_and_infinity() {
    let element = |at: usize| match (at / 300, at % 300) {
        (0, 211) => f64::NAN,
        (1, 299) => f64::INFINITY,
        (2, _) => f64::NEG_INFINITY,
        (_, column) => -1.0 - column as f64,
    };
    Program::new(&[tensor([4, 300], F32)], |b, x| Ok(vec![b.max(x[0], &[1])?]))
        .on(vec![Elements::from_bits(F32, [4, 300], (0..1200).map(|at| F32.encode(element(at))))])
        .check(Tolerance::EXACT);
}

#[test]
fn softmax_along_each_axis() {
    for axis in [1, 2] {
        Program::new(&[tensor([2, 13, 70], F32)], |b, x| Ok(vec![b.softmax(x[0], axis)?])).check(Tolerance::F32);
    }
    Program::new(&[Type::tensor([symbol(0), symbol(1)], F32), Type::tensor([symbol(1)], F32)], |b, x| {
        let masked = b.combine(AddF, x[0], x[1])?;
        Ok(vec![b.softmax(masked, 1)?])
    })
    .at(&[1, 1])
    .at(&[11, 5])
    .at(&[3, 500])
    .check(Tolerance::F32);
}

/// The normalised rows, and their means.
fn layer_norm(b: &mut Builder<'_>, x: Value, width: usize) -> Result<Vec<Value>> {
    let mean = |b: &mut Builder<'_>, x| b.sum(x, &[1]).and_then(|sum| b.with_number(MulF, sum, 1.0 / width as f64));
    let center = mean(b, x)?;
    let centered = b.combine(SubF, x, center)?;
    let squares = b.scalar(MulF, &[centered, centered])?;
    let variance = mean(b, squares)?;
    let variance = b.with_number(AddF, variance, 1e-3)?;
    let scale = b.scalar(ScalarOp::Rsqrt, &[variance])?;
    let (normal, gain) = (b.combine(MulF, centered, scale)?, b.weights(x, &[width]));
    Ok(vec![b.combine(MulF, normal, gain)?, center])
}

#[test]
fn layer_norm_of_a_residual_that_is_also_a_result() {
    for (ty, width, tolerance) in [(F32, 384, Tolerance::F32), (F32, 19, Tolerance::F32), (F16, 50, Tolerance::F16)] {
        let rows = Type::tensor([symbol(0), (width as i64).into()], ty);
        Program::new(&[rows.clone(), rows], |b, x| {
            let residual = b.scalar(AddF, x)?;
            Ok([layer_norm(b, residual, width)?, vec![residual]].concat())
        })
        .at(&[9])
        .at(&[1])
        .check(tolerance);
    }
}

#[test]
fn argmax_gives_the_first_of_equals() {
    for length in [6, 1000] {
        Program::new(&[tensor([5, length], F32)], |b, x| {
            let columns = b.generate(b.shape(x[0]), I64, &[], |b, at, _| b.cast(ScalarOp::IndexCast, at[1], I64))?;
            let identities = vec![F32.encode(f64::NEG_INFINITY), i64::MAX as u64];
            let best = b.reduce(&[x[0], columns], Reduction { axes: vec![1], identities }, |b, p, q| {
                let is_larger = b.scalar(ScalarOp::CmpF(FloatPredicate::Ogt), &[p[0], q[0]])?;
                let is_equal = b.scalar(ScalarOp::CmpF(FloatPredicate::Oeq), &[p[0], q[0]])?;
                let is_earlier = b.scalar(ScalarOp::CmpI(IntPredicate::Slt), &[p[1], q[1]])?;
                let wins = b.scalar(ScalarOp::Select, &[is_equal, is_earlier, is_larger])?;
                p.iter().zip(q).map(|(&p, &q)| b.scalar(ScalarOp::Select, &[wins, p, q])).collect()
            })?;
            Ok(best.to_vec())
        })
        .check(Tolerance::EXACT);
    }
}

#[test]
fn pooling_over_padded_windows() {
    Program::new(&[Type::tensor([3.into(), symbol(0), symbol(1)], F32)], |b, x| {
        let source = b.shape(x[0]);
        let windows = [3.into(), source[1].ceil_div(2), source[2].ceil_div(2), 3.into(), 3.into()];
        let view = View::new(windows, |at| vec![at[0].clone(), &at[1] * 2 + &at[3] - 1, &at[2] * 2 + &at[4] - 1]);
        let fill = b.elements(Elements::splat(F32, [], F32.encode(f64::NEG_INFINITY)));
        let windows = b.filled_view(x[0], view.padded(&source), fill)?;
        Ok(vec![b.max(windows, &[3, 4])?])
    })
    .at(&[1, 1])
    .at(&[14, 9])
    .check(Tolerance::EXACT);
}

/// There are enough of them for an invocation to take several, on any target.
#[test]
fn many_overlapping_windows() {
    Program::new(&[tensor([2, 32_770], F32)], |b, x| {
        let view = View::new(shape([2, 32_768, 3]), |at| vec![at[0].clone(), &at[1] + &at[2]]);
        let windows = b.view(x[0], view)?;
        Ok(vec![b.max(windows, &[2])?])
    })
    .at(&[])
    .check_on(roomy_devices(), Tolerance::EXACT);
}
