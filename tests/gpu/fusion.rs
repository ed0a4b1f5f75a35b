//! What must not cost a dispatch or a pipeline of its own.

use gridloom::ir::ScalarOp::{self, AddF, DivF, Erf, MaximumF, MulF, RemF, Rsqrt, SubF};
use gridloom::ir::ScalarType::{self, F32};
use gridloom::ir::{Builder, Convolution, Expr, Type, Value, View};
use gridloom::{Model, Result, Session, Tensor};

use crate::harness::{Program, TensorBuilder, Tolerance, random_elements, roomy_devices, symbol, tensor};

/// Runs `session` on zeros of this shape, and returns how many dispatches that took.
fn dispatches(session: &mut Session, shape: &[usize]) -> usize {
    let zeros = Tensor::new(shape, vec![0f32; shape.iter().product()]).unwrap();
    session.run([("arg0", &zeros)]).unwrap();
    session.statistics().dispatches
}

fn sessions(program: &Program) -> impl Iterator<Item = Session> {
    let model = Model::from_module(program.module.clone()).unwrap();
    roomy_devices().into_iter().map(move |device| model.session(&device.gpu).unwrap())
}

const WIDTH: usize = 32;

fn linear(b: &mut Builder<'_>, x: Value, seed: u64) -> Result<Value> {
    let weights = b.elements(random_elements(&mut fastrand::Rng::with_seed(seed), F32, &[WIDTH, WIDTH]));
    let bias = b.weights(x, &[WIDTH]);
    let product = b.einsum("bsk,kn->bsn", x, weights)?;
    let scaled = b.with_number(DivF, product, 16.0)?;
    b.combine(AddF, scaled, bias)
}

fn layer_norm(b: &mut Builder<'_>, x: Value) -> Result<Value> {
    let mean = |b: &mut Builder<'_>, x| b.sum(x, &[2]).and_then(|sum| b.with_number(DivF, sum, WIDTH as f64));
    let centre = mean(b, x)?;
    let centred = b.combine(SubF, x, centre)?;
    let squares = b.combine(MulF, centred, centred)?;
    let variance = mean(b, squares)?;
    let scale = b.scalar(Rsqrt, &[variance])?;
    b.combine(MulF, centred, scale)
}

/// Seven products, a softmax and a norm, over a batch and a length that are unknown.
fn transformer_layer() -> Program {
    let (batch, length, width) = (symbol(0), symbol(1), Expr::from(WIDTH as i64));
    Program::new(&[Type::tensor([batch.clone(), length.clone(), width], F32)], |b, x| {
        let mut heads = Vec::new();
        for seed in 0..3 {
            let projected = linear(b, x[0], seed)?;
            let split = b.reshape(projected, [batch.clone(), length.clone(), 4.into(), 8.into()])?;
            heads.push(b.transpose(split, &[0, 2, 1, 3])?);
        }
        let scores = b.einsum("bhqd,bhkd->bhqk", heads[0], heads[1])?;
        let scores = b.with_number(DivF, scores, 64.0)?;
        let attention = b.softmax(scores, 3)?;
        let mixed = b.einsum("bhqk,bhkd->bhqd", attention, heads[2])?;
        let mixed = b.transpose(mixed, &[0, 2, 1, 3])?;
        let merged = b.reshape(mixed, b.shape(x[0]))?;
        let projected = linear(b, merged, 3)?;
        let residual = b.combine(AddF, projected, x[0])?;
        let normal = layer_norm(b, residual)?;
        let hidden = linear(b, normal, 4)?;
        let gate = b.scalar(Erf, &[hidden])?;
        Ok(vec![b.combine(MulF, hidden, gate)?])
    })
}

#[test]
fn a_transformer_layer_is_right_at_any_size() {
    transformer_layer().at(&[1, 1]).at(&[3, 1]).at(&[2, 7]).at(&[1, 37]).check(Tolerance::F32);
}

#[test]
fn a_transformer_layer_takes_few_dispatches_and_no_pipeline_for_a_new_size() {
    for mut session in sessions(&transformer_layer()) {
        // Few rows or many, of a length that is a multiple of four or not, are all the cases that there are.
        let counts = [1, 4, 9, 12].map(|length| dispatches(&mut session, &[1, length, WIDTH]));
        // As many of the three projections as the device can bind run together, and on hardware so does the attention.
        assert!(counts[0] <= 7 && counts == [counts[0]; 4], "{counts:?}");
        let pipelines = session.statistics().pipelines;
        for (batch, length) in [(1, 2), (8, 1), (3, 3), (2, 64), (8, 17), (1, 256)] {
            assert_eq!(dispatches(&mut session, &[batch, length, WIDTH]), counts[0]);
        }
        assert_eq!(session.statistics().pipelines, pipelines);
    }
}

#[test]
fn padding_bias_residual_activation_and_pixel_shuffle_are_part_of_a_convolution() {
    let program = Program::new(&[tensor([1, 12, 9, 10], F32)], |b, x| {
        let (filter, bias) = (b.weights(x[0], &[12, 12, 3, 3]), b.weights(x[0], &[12, 1, 1]));
        let padded = b.pad(x[0], &[(1, 1), (1, 1)])?;
        let sums = b.convolve(padded, filter, Convolution { strides: vec![1, 1], dilations: vec![1, 1], groups: 1 })?;
        let biased = b.combine(AddF, sums, bias)?;
        let residual = b.combine(AddF, biased, x[0])?;
        let shuffle = View::new([3.into(), 18.into(), 20.into()], |at| {
            let channel = &at[0] * 4 + at[1].modulo(2) * 2 + at[2].modulo(2);
            vec![0.into(), channel, at[1].floor_div(2), at[2].floor_div(2)]
        });
        let image = b.view(residual, shuffle)?;
        Ok(vec![b.with_number(MaximumF, image, 0.0)?])
    });
    sessions(&program).for_each(|mut session| assert_eq!(dispatches(&mut session, &[1, 12, 9, 10]), 1));
    program.check(Tolerance::EXACT);
}

/// Recomputing each step in both of its readers would double the kernel forty times.
#[test]
fn a_long_stencil_is_not_recomputed_for_each_path() {
    Program::new(&[tensor([50], F32)], |b, x| {
        let step = |row: Value, length: i64| {
            let [left, right] = [0, 1].map(|shift| b.view(row, View::new([length.into()], |at| vec![&at[0] + shift])));
            b.combine(MaximumF, left?, right?)
        };
        Ok(vec![(10..50).rev().try_fold(x[0], step)?])
    })
    .check(Tolerance::EXACT);
}

/// Each remainder is a loop of its own, and an invocation that summed a row of them would run out of iterations.
#[test]
fn ops_that_loop_do_not_spend_a_reductions_loop_budget() {
    Program::new(&[tensor([8, 8000], F32)], |b, x| {
        let huge = b.with_number(MulF, x[0], 2f64.powi(120))?;
        let remainders = b.with_number(RemF, huge, 7.0)?;
        Ok(vec![b.sum(remainders, &[1])?])
    })
    .check(Tolerance::EXACT);
}

#[test]
fn projections_of_one_input_share_a_dispatch() {
    let input = Type::tensor([1.into(), symbol(0), (WIDTH as i64).into()], F32);
    let program = Program::new(&[input], |b, x| {
        let (first, second) = (linear(b, x[0], 1)?, linear(b, x[0], 2)?);
        Ok(vec![first, b.with_number(MaximumF, second, 0.0)?])
    });
    sessions(&program).for_each(|mut session| assert_eq!(dispatches(&mut session, &[1, 2, WIDTH]), 1));
    program.at(&[1]).at(&[37]).check(Tolerance::EXACT);
}

#[test]
fn a_table_that_is_also_a_products_weights_is_held_once() {
    const ROWS: usize = 250;
    let program = Program::new(&[tensor([1, WIDTH], F32)], |b, x| {
        let table = b.weights(x[0], &[ROWS, WIDTH]);
        let row = b.generate(b.shape(x[0]), F32, &[table, x[0]], |b, at, tensors| {
            let operands = [b.extract(tensors[1], at)?, b.number(F32, 3.0)];
            let chosen = b.scalar(AddF, &operands)?;
            let chosen = b.cast(ScalarOp::FPToSI, chosen, ScalarType::I32)?;
            let chosen = b.cast(ScalarOp::IndexCast, chosen, ScalarType::Index)?;
            b.extract(tensors[0], &[chosen, at[1]])
        })?;
        let (square, transposed) = (b.weights(x[0], &[WIDTH, WIDTH]), b.transpose(table, &[1, 0])?);
        let (hidden, scaled) = (b.einsum("mk,kn->mn", x[0], square)?, b.combine(MulF, table, x[0])?);
        let hidden = b.combine(AddF, hidden, row)?;
        Ok(vec![b.sum(scaled, &[0])?, b.einsum("mk,kn->mn", hidden, transposed)?])
    });
    for mut session in sessions(&program) {
        dispatches(&mut session, &[1, WIDTH]);
        assert!(session.statistics().device_bytes < (ROWS * WIDTH * 4 * 3 / 2) as u64);
    }
    program.check(Tolerance::EXACT);
}
