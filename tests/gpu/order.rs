//! Scans, sorts, scatters, and sizes that are read back.

use gridloom::ir::ScalarOp::{AddF, AddI, IndexCast, MulI, OrI};
use gridloom::ir::ScalarType::{self, F32, I32, I64};
use gridloom::ir::eval::Evaluator;
use gridloom::ir::expr::Symbol;
use gridloom::ir::{Builder, Elements, Expr, Module, OpKind, Reduction, Type, Value, Values, View};
use gridloom::{Model, Options, Phase, Result, Target};

use crate::harness::{Program, TensorBuilder, Tolerance, roomy_devices, run_module, symbol, tensor};

fn scan(
    b: &mut Builder<'_>,
    tensors: &[Value],
    (axis, identities): (usize, &[u64]),
    combine: impl FnOnce(&mut Builder<'_>, &[Value]) -> Result<Values>,
) -> Result<Vec<Value>> {
    let op =
        b.push_checked(OpKind::Scan(Reduction { axes: vec![axis], identities: identities.into() }), tensors, None)?;
    let scalars: Vec<Type> = tensors.iter().chain(tensors).map(|&tensor| b.ty(tensor).element().into()).collect();
    b.add_body(op, scalars, OpKind::Yield, combine)?;
    Ok(b.module[op].results.to_vec())
}

fn running_sum(b: &mut Builder<'_>, x: Value, axis: usize) -> Result<Vec<Value>> {
    scan(b, &[x], (axis, &[0]), |b, pair| Ok([b.scalar(AddF, pair)?].into()))
}

/// Composes the maps `x -> a * x + c`, which shows any change of order.
fn compose(b: &mut Builder<'_>, x: &[Value]) -> Result<Vec<Value>> {
    let one = b.splat(&b.ty(x[0]).clone(), 1)?;
    let odd = b.scalar(OrI, &[x[0], one])?;
    scan(b, &[odd, x[1]], (1, &[1, 0]), |b, all| {
        let carried = b.scalar(MulI, &[all[2], all[1]])?;
        Ok([b.scalar(MulI, &[all[0], all[2]])?, b.scalar(AddI, &[carried, all[3]])?].into())
    })
}

fn apply(b: &mut Builder<'_>, kind: OpKind, x: Value) -> Result<Value> {
    b.push_checked(kind, &[x], None).map(|op| b.module[op].results[0])
}

/// Integers within `reach` of zero.
fn integers(element: ScalarType, shape: &[usize], reach: i64) -> Vec<Elements> {
    let mut rng = fastrand::Rng::with_seed(reach as u64);
    vec![Elements::from_bits(element, shape, (0..shape.iter().product()).map(|_| rng.i64(-reach..=reach) as u64))]
}

#[test]
fn scans_along_each_axis() {
    Program::new(&[tensor([3, 21, 44], F32)], |b, x| {
        Ok([running_sum(b, x[0], 0)?, running_sum(b, x[0], 1)?, running_sum(b, x[0], 2)?].concat())
    })
    .check(Tolerance::EXACT);
}

#[test]
fn scans_keep_their_order_across_steps_and_parts() {
    Program::new(&[tensor([1, 8195], I32), tensor([1, 8195], I32)], compose).at(&[]).check(Tolerance::EXACT);
    let rows = Type::tensor([symbol(0), symbol(1)], I32);
    Program::new(&[rows.clone(), rows], compose).at(&[1, 1]).at(&[9, 5]).at(&[2, 1031]).check(Tolerance::EXACT);
}

#[test]
fn sorts_are_stable() {
    for (element, length, reach) in [(I32, 1, 1), (I32, 37, 3), (I64, 2500, 1 << 40)] {
        Program::new(&[tensor([3, length], element)], |b, x| Ok(vec![apply(b, OpKind::Sort, x[0])?]))
            .on(integers(element, &[3, length], reach))
            .check(Tolerance::EXACT);
    }
}

#[test]
fn one_sort_takes_any_length() {
    let length = Symbol { id: 1, can_be_zero: true };
    let program =
        Program::new(&[Type::tensor([symbol(0), length.into()], I32)], |b, x| Ok(vec![apply(b, OpKind::Sort, x[0])?]));
    let shapes = [[2, 0], [5, 1], [3, 129], [1, 1024], [2, 2049], [1, 9001]];
    let program = shapes.iter().fold(program, |program, shape| program.on(integers(I32, shape, 500)));
    program.on(vec![Elements::splat(I32, [1, 2100], i32::MAX as u64)]).check(Tolerance::EXACT);
}

#[test]
fn a_scatter_keeps_the_last_writer_and_ignores_other_targets() {
    Program::new(&[Type::tensor([symbol(0)], I32)], |b, x| Ok(vec![apply(b, OpKind::Scatter(20_001.into()), x[0])?]))
        .on(integers(I32, &[9001], 30_000))
        .on(integers(I32, &[700], 9))
        .on(vec![Elements::splat(I32, [1], u32::MAX.into())])
        .check(Tolerance::EXACT);
}

/// A row sum that is scaled by a size which is bound after it, and a slice of that size.
fn bound_size() -> Program {
    Program::new(&[tensor([6, 9], F32), tensor([], I32)], |b, x| {
        let (sums, size) = (b.sum(x[0], &[1])?, Symbol { id: 0, can_be_zero: true });
        let count = b.extract(x[1], &[])?;
        let count = b.cast(IndexCast, count, ScalarType::Index)?;
        b.push(OpKind::Bind(size), &[count], []);
        let shifted = b.view(x[0], View::new(b.shape(sums), |at| vec![at[0].clone(), Expr::from(size).modulo(9)]))?;
        let padded = b.view(x[0], View::new([size.into(), 9.into()], <[Expr]>::to_vec).padded(&b.shape(x[0])))?;
        Ok(vec![b.scalar(AddF, &[sums, shifted])?, b.sum(padded, &[0])?, running_sum(b, padded, 0)?[0]])
    })
}

fn with_count(count: i32) -> Vec<Elements> {
    vec![
        Elements::from_bits(F32, [6, 9], (0..54).map(|at| F32.encode(at.into()))),
        Elements::splat(I32, [], count as u32 as u64),
    ]
}

#[test]
fn nothing_uses_a_size_before_it_is_bound() {
    bound_size().on(with_count(4)).on(with_count(0)).on(with_count(40)).check(Tolerance::EXACT);
    let failure = run_module(&bound_size().module, &roomy_devices()[0].gpu, &[with_count(-1)]).unwrap_err();
    assert!(failure.to_string().contains("less than 0"), "{failure}");
}

/// The evaluator also finds races and accesses out of bounds, which a device may hide.
#[test]
fn the_text_of_each_phase_evaluates_alike() {
    let program = Program::new(&[tensor([1, 1100], I32)], |b, x| {
        let order = apply(b, OpKind::Sort, x[0])?;
        let targets = b.reshape(order, [1100.into()])?;
        Ok([compose(b, &[order, x[0]])?, vec![apply(b, OpKind::Scatter(1000.into()), targets)?]].concat())
    });
    let inputs = [integers(I32, &[1, 1100], 99)[0].to_tensor(false).unwrap()];
    let expected = Evaluator::new(&program.module).run(&inputs).unwrap();
    let model = Model::from_module(program.module).unwrap();
    for phase in [Phase::Optimized, Phase::Dispatch, Phase::Kernels, Phase::Sequencer] {
        let text = model.compile(&Target::baseline(), phase, &Options::default()).unwrap().to_string();
        assert_eq!(Evaluator::new(&Module::parse(&text).unwrap()).run(&inputs).unwrap(), expected, "{phase:?}");
    }
}
