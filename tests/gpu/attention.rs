//! Attention, as exporters spell it, which the hardware schedules run as one kernel.

use gridloom::ir::{Builder, Elements, Expr, OpKind, ScalarOp, ScalarType, Type, Value, View};
use gridloom::{Model, Options, Phase, Result, Target};

use crate::harness::{Program, TensorBuilder, Tolerance, random_elements, roomy_devices, shape, symbol, tensor};

const F32: ScalarType = ScalarType::F32;

fn is_fused(program: &Program) -> bool {
    let model = Model::from_module(program.module.clone()).unwrap();
    let module = model.compile(&Target::baseline(), Phase::Dispatch, &Options::default()).unwrap();
    module.all_ops().into_iter().any(|op| matches!(module[op].kind, OpKind::Attention(_)))
}

#[track_caller]
fn check_fused(program: Program, tolerance: Tolerance) {
    assert!(is_fused(&program));
    program.check(tolerance);
}

fn weights(b: &mut Builder<'_>, queries: Value, keys: Value, mask: Option<Value>) -> Result<Value> {
    let products = b.einsum("hqd,hkd->hqk", queries, keys)?;
    let scores = b.with_number(ScalarOp::MulF, products, 0.125)?;
    let scores = mask.map_or(Ok(scores), |mask| b.combine(ScalarOp::AddF, scores, mask))?;
    b.softmax(scores, 2)
}

fn attend(b: &mut Builder<'_>, x: &[Value]) -> Result<Vec<Value>> {
    let weights = weights(b, x[0], x[1], x.get(3).copied())?;
    Ok(vec![b.einsum("hqk,hke->hqe", weights, x[2])?])
}

#[test]
fn ragged_blocks_and_wide_heads() {
    for [queries, keys, depth, columns] in [[70, 45, 19, 7], [9, 70, 32, 104], [2, 150, 21, 70]] {
        let types = [[2, queries, depth], [2, keys, depth], [2, keys, columns]].map(|sizes| tensor(sizes, F32));
        check_fused(Program::new(&types, attend).at(&[]), Tolerance::F32);
    }
}

/// Added one by one, these values would be off by four times the tolerance.
#[test]
fn the_mean_of_many_equal_values_keeps_its_accuracy() {
    let sizes = [[1, 8, 4], [1, 4096, 4], [1, 4096, 4]];
    let inputs =
        sizes.iter().zip([0.0, 0.0, 0.1]).map(|(&sizes, value)| Elements::splat(F32, sizes, F32.encode(value)));
    let program = Program::new(&sizes.map(|sizes| tensor(sizes, F32)), attend).on(inputs.collect());
    assert!(is_fused(&program));
    program.check_on(roomy_devices(), Tolerance::F32);
}

#[test]
fn unknown_lengths_with_shared_heads_and_a_merged_result() {
    let matrix = |heads: i64, rows: Expr| Type::tensor([heads.into(), rows, 8.into()], F32);
    let types = [matrix(4, symbol(0)), matrix(2, symbol(1)), Type::tensor([symbol(0), symbol(1)], F32)];
    let program = Program::new(&types, |b, x| {
        let shared =
            View::new([4.into(), symbol(1), 8.into()], |at| vec![at[0].floor_div(2), at[1].clone(), at[2].clone()]);
        let cache = b.view(x[1], shared)?;
        let weights = weights(b, x[0], cache, Some(x[2]))?;
        let result = b.einsum("hke,hqk->qhe", cache, weights)?;
        let merged = b.reshape(result, [symbol(0), 32.into()])?;
        Ok(vec![b.with_number(ScalarOp::AddF, merged, 1.0)?])
    });
    check_fused(program.at(&[1, 1]).at(&[3, 131]).at(&[37, 33]), Tolerance::F32);
}

#[test]
fn masked_queries_give_nan_or_zeros() {
    let mask = |query: usize, key: usize| match (query, key) {
        (0, _) | (1, ..35) => f64::NEG_INFINITY,
        (2, _) => f32::MIN.into(),
        (3, 36) => f64::NAN,
        (4, 2) => f64::INFINITY,
        _ => 0.0,
    };
    for (queries, is_guarded) in [(4, false), (4, true), (6, false), (6, true)] {
        let sizes = [[1, queries, 4], [1, 40, 4], [1, 40, 4], [1, queries, 40]];
        let program = Program::new(&sizes.map(|sizes| tensor(sizes, F32)), |b, x| {
            let mut weights = weights(b, x[0], x[1], Some(x[3]))?;
            if is_guarded {
                let (is_nan, zeros) = (b.scalar(ScalarOp::IsNan, &[weights])?, b.splat(&b.ty(weights).clone(), 0)?);
                weights = b.scalar(ScalarOp::Select, &[is_nan, zeros, weights])?;
            }
            Ok(vec![b.einsum("hqk,hke->hqe", weights, x[2])?])
        });
        let mut rng = fastrand::Rng::with_seed(0);
        let mut inputs: Vec<Elements> = sizes[..3].iter().map(|sizes| random_elements(&mut rng, F32, sizes)).collect();
        inputs.push(Elements::from_bits(F32, sizes[3], (0..queries * 40).map(|at| F32.encode(mask(at / 40, at % 40)))));
        check_fused(program.on(inputs), Tolerance::F32);
    }
}

#[test]
fn half_precision_with_the_heads_reshaped_around_the_mask() {
    let types = [[6, 20, 8], [6, 24, 8], [6, 24, 8]].map(|sizes| tensor(sizes, ScalarType::F16));
    let program = Program::new(&[&types[..], &[tensor([2, 1, 1, 24], ScalarType::F16)]].concat(), |b, x| {
        let products = b.einsum("hqd,hkd->hqk", x[0], x[1])?;
        let apart = b.reshape(products, shape([2, 3, 20, 24]))?;
        let masked = b.combine(ScalarOp::AddF, apart, x[3])?;
        let together = b.reshape(masked, shape([6, 20, 24]))?;
        let scores = b.cast(ScalarOp::ExtF, together, F32)?;
        let weights = b.softmax(scores, 2)?;
        let weights = b.cast(ScalarOp::TruncF, weights, ScalarType::F16)?;
        Ok(vec![b.einsum("hqk,hke->hqe", weights, x[2])?])
    });
    check_fused(program.at(&[]), Tolerance::F16);
}

#[test]
fn look_alikes_are_left_alone() {
    let types = [tensor([1, 20, 4], F32), tensor([1, 20, 4], F32), tensor([1, 20, 4], F32)];
    let over_queries = Program::new(&types, |b, x| {
        let weights = weights(b, x[0], x[1], None)?;
        Ok(vec![b.einsum("hkq,hke->hqe", weights, x[2])?])
    });
    let with_weights_as_a_result = Program::new(&types, |b, x| {
        let weights = weights(b, x[0], x[1], None)?;
        Ok(vec![b.einsum("hqk,hke->hqe", weights, x[2])?, weights])
    });
    assert!(!is_fused(&over_queries) && !is_fused(&with_weights_as_a_result));
}
