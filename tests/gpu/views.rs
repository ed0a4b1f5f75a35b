//! Programs that the map schedule runs: elementwise ops, views, concat and generate.

use gridloom::ir::ScalarOp::{self, AddF, AddI, MaximumF, MulF};
use gridloom::ir::ScalarType::{self, BF16, F16, F32, I1, I4, I8, I16, I32, I64};
use gridloom::ir::{Elements, FloatPredicate, IntPredicate, OpKind, Type, View};
use gridloom::{Error, Model};

use crate::harness::{Program, TensorBuilder, Tolerance, devices, shape, symbol, tensor};

#[test]
fn elementwise_with_broadcasts() {
    for [rows, columns] in [[1, 1], [3, 5], [7, 64], [33, 130]] {
        Program::new(&[tensor([2, rows, columns], F32), tensor([rows, 1], F32), tensor([columns], F32)], |b, x| {
            let scaled = b.combine(MulF, x[0], x[1])?;
            let biased = b.combine(AddF, scaled, x[2])?;
            Ok(vec![b.scalar(ScalarOp::Tanh, &[biased])?, scaled])
        })
        .check(Tolerance::F32);
    }
}

#[test]
fn symbolic_sizes() {
    let matrix = Type::tensor([symbol(0), symbol(1)], F32);
    Program::new(&[matrix, Type::tensor([symbol(1)], F32)], |b, x| {
        let sum = b.combine(AddF, x[0], x[1])?;
        let (turned, padded) = (b.transpose(sum, &[1, 0])?, b.pad(sum, &[(1, 2), (3, 0)])?);
        Ok(vec![b.reshape(turned, [symbol(0) * symbol(1)])?, padded])
    })
    .at(&[1, 1])
    .at(&[5, 3])
    .at(&[64, 67])
    .at(&[2, 8])
    .check(Tolerance::EXACT);
}

#[test]
fn scalars_empty_tensors_and_results_that_are_arguments() {
    Program::new(&[tensor([], F32), tensor([3, 0], F32)], |b, x| {
        let (square, empty) = (b.scalar(MulF, &[x[0], x[0]])?, b.combine(AddF, x[1], x[0])?);
        Ok(vec![square, empty, b.pad(empty, &[(1, 1)])?, x[0], square])
    })
    .check(Tolerance::EXACT);
}

#[test]
fn every_element_width_moves_through_views() {
    for ty in [I1, I4, I8, I16, F16, BF16, I32, I64] {
        Program::new(&[tensor([3, 7, 5], ty), tensor([3, 2, 5], ty)], |b, x| {
            let joined = b.concat(1, &[x[0], x[1], x[0]])?;
            let turned = b.transpose(joined, &[2, 0, 1])?;
            Ok(vec![b.pad(turned, &[(0, 2), (-2, 1)])?])
        })
        .check(Tolerance::EXACT);
    }
}

#[test]
fn narrow_results_of_odd_length() {
    let length = Type::tensor([symbol(0)], F32);
    Program::new(&[length.clone(), length], |b, x| {
        let less = b.scalar(ScalarOp::CmpF(FloatPredicate::Olt), x)?;
        Ok(vec![less, b.cast(ScalarOp::FPToSI, x[0], I8)?, b.cast(ScalarOp::TruncF, x[1], F16)?])
    })
    .at(&[1027])
    .at(&[1])
    .at(&[6])
    .check(Tolerance::EXACT);
}

#[test]
fn strided_reversed_and_nested_views() {
    Program::new(&[tensor([9, 20], F32)], |b, x| {
        let stepped = b.view(x[0], View::new(shape([4, 7]), |at| vec![&at[0] * 2 + 1, &at[1] * -3 + 19]))?;
        let reshaped = b.reshape(stepped, shape([7, 2, 2]))?;
        let zeros_around = b.pad(reshaped, &[(1, 0), (1, 1)])?;
        // Another fill value keeps the two pads apart.
        let source = b.shape(zeros_around);
        let view = View::new(shape([9, 3, 6]), |at| vec![&at[0] - 1, at[1].clone(), &at[2] - 2]).padded(&source);
        let fill = b.elements(Elements::splat(F32, [], F32.encode(f64::NEG_INFINITY)));
        Ok(vec![b.filled_view(zeros_around, view, fill)?])
    })
    .check(Tolerance::EXACT);
}

#[test]
fn concat_on_each_axis_with_symbolic_and_empty_parts() {
    let rows = |count| Type::tensor([count, 6.into()], F32);
    Program::new(&[rows(symbol(0)), rows(symbol(1)), rows(0.into())], |b, x| {
        let positive = b.with_number(MaximumF, x[1], 0.0)?;
        let tall = b.concat(0, &[x[0], x[2], positive])?;
        Ok(vec![b.concat(1, &[tall, tall])?])
    })
    .at(&[1, 1])
    .at(&[13, 4])
    .check(Tolerance::EXACT);
}

#[test]
fn more_operands_than_bindings() {
    Program::new(&vec![tensor([5, 3], F32); 40], |b, x| {
        let total = x[1..].iter().try_fold(x[0], |total, &next| b.scalar(AddF, &[total, next]))?;
        Ok(vec![total, b.concat(1, x)?])
    })
    .check(Tolerance::EXACT);
}

#[test]
fn tensors_over_the_binding_limit() {
    Program::new(&[tensor([131, 257], F32)], |b, x| {
        let turned = b.transpose(x[0], &[1, 0])?;
        Ok(vec![b.with_number(MulF, turned, 2.0)?, b.with_number(AddF, x[0], 1.0)?])
    })
    .check(Tolerance::EXACT);
}

/// Gathers rows of a table, and fails the run on an index past its end.
fn gather(element: ScalarType) -> Program {
    Program::new(&[tensor([7, 5], element), Type::tensor([symbol(0)], I64)], |b, x| {
        let gathered = b.generate([symbol(0), 5.into()], element, x, |b, at, x| {
            let (given, three) = (b.extract(x[1], &at[..1])?, b.number(I64, 3.0));
            let (row, rows) = (b.scalar(AddI, &[given, three])?, b.number(I64, 7.0));
            let is_inside = b.scalar(ScalarOp::CmpI(IntPredicate::Ult), &[row, rows])?;
            b.push(OpKind::Assert("the row is out of range".into()), &[is_inside], []);
            let row = b.scalar(ScalarOp::Select, &[is_inside, row, three])?;
            let row = b.cast(ScalarOp::IndexCast, row, ScalarType::Index)?;
            b.extract(x[0], &[row, at[1]])
        })?;
        Ok(vec![gathered])
    })
}

#[test]
fn generate_reads_at_computed_indices() {
    for element in [F32, I8] {
        gather(element).at(&[1]).at(&[45]).check(Tolerance::EXACT);
    }
}

#[test]
fn a_failed_assertion_fails_that_run_only() {
    let model = Model::from_module(gather(F32).module).unwrap();
    let table = Elements::splat(F32, [7, 5], 0).to_tensor(false).unwrap();
    for device in devices() {
        let mut session = model.session(&device.gpu).unwrap();
        let mut run =
            |row: i64| session.run([("arg0", &table), ("arg1", &gridloom::Tensor::new([2], [0, row]).unwrap())]);
        let error = run(1 << 32).unwrap_err();
        assert!(matches!(error, Error::Run(_)) && error.to_string().contains("out of range"), "{error}");
        run(3).unwrap();
    }
}

#[test]
fn generate_loops() {
    Program::new(&[Type::tensor([3.into(), symbol(0)], F32)], |b, x| {
        let running_sums = b.generate(b.shape(x[0]), F32, x, |b, at, x| {
            let (zero, one, nothing) = (b.index(0), b.index(1), b.number(F32, 0.0));
            let sum = b.push(OpKind::For, &[zero, at[1], one, nothing], [F32.into()]);
            b.add_body(sum, [Type::INDEX, F32.into()], OpKind::ScfYield, |b, carried| {
                let term = b.extract(x[0], &[at[0], carried[0]])?;
                Ok([b.scalar(AddF, &[carried[1], term])?].into())
            })?;
            Ok(b.module[sum].results[0])
        })?;
        Ok(vec![running_sums])
    })
    .at(&[1])
    .at(&[37])
    .check(Tolerance::EXACT);
}

/// With the tiny limits these take nine and twelve bindings, of which a kernel has eight.
#[test]
fn results_in_more_pieces_than_a_kernel_can_bind() {
    Program::new(&[tensor([201, 203], F32), tensor([201, 203], F32)], |b, x| Ok(vec![b.combine(AddF, x[0], x[1])?]))
        .check(Tolerance::EXACT);
    Program::new(&[tensor([401, 2], F32), tensor([2, 403], F32)], |b, x| {
        Ok(vec![b.einsum("mk,kn->mn", x[0], x[1])?])
    })
    .check(Tolerance::EXACT);
}

#[test]
fn large_transposes_of_round_and_ragged_sizes() {
    let program = Program::new(&[Type::tensor([2.into(), symbol(0), symbol(1)], F32)], |b, x| {
        let turned = b.transpose(x[0], &[0, 2, 1])?;
        Ok(vec![b.with_number(AddF, turned, 1.0)?])
    });
    program.at(&[72, 40]).at(&[67, 35]).at(&[4, 1]).check(Tolerance::EXACT);
    for sizes in [[3, 30, 50], [50, 30, 3], [70, 2, 33]] {
        Program::new(&[tensor(sizes, F32)], |b, x| Ok(vec![b.transpose(x[0], &[2, 1, 0])?])).check(Tolerance::EXACT);
    }
}
