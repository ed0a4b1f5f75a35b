//! Matrix products and other contractions, with what fuses into them.

use gridloom::ir::ScalarOp::{self, AddF, MaximumF, MulF};
use gridloom::ir::ScalarType::{F16, F32, I8, I32, I64};
use gridloom::ir::{FloatPredicate, ScalarType, Type, View};

use crate::harness::{Program, TensorBuilder, Tolerance, random_elements, shape, symbol, tensor};

/// Sizes below, at and just past the tiles of both kinds of device.
const SIZES: [[usize; 3]; 7] =
    [[1, 1, 1], [1, 130, 67], [67, 35, 1], [3, 5, 7], [64, 32, 64], [65, 33, 129], [4, 0, 3]];

#[test]
fn products_of_two_inputs() {
    for [m, k, n] in SIZES {
        Program::new(&[tensor([m, k], F32), tensor([k, n], F32)], |b, x| {
            Ok(vec![b.einsum("mk,kn->mn", x[0], x[1])?])
        })
        .check(Tolerance::EXACT);
    }
}

#[test]
fn products_with_weights_bias_activation_and_residual() {
    for [m, k, n] in SIZES {
        Program::new(&[tensor([m, k], F32), tensor([m, n], F32)], |b, x| {
            let (weights, bias) = (b.weights(x[0], &[n, k]), b.weights(x[0], &[n]));
            let product = b.einsum("mk,nk->mn", x[0], weights)?;
            let biased = b.combine(AddF, product, bias)?;
            let positive = b.with_number(MaximumF, biased, 0.0)?;
            Ok(vec![b.scalar(AddF, &[positive, x[1]])?])
        })
        .check(Tolerance::EXACT);
    }
}

#[test]
fn weights_on_the_left_and_shared_by_two_products() {
    Program::new(&[tensor([20, 45], F32), tensor([3, 37], F32)], |b, x| {
        let weights = b.weights(x[0], &[37, 20]);
        Ok(vec![b.einsum("mk,kn->mn", weights, x[0])?, b.einsum("mk,kn->mn", x[1], weights)?])
    })
    .check(Tolerance::EXACT);
}

#[test]
fn any_arrangement_of_loops() {
    let size = |letter| 1 + "_bhm___n___k".find(letter).unwrap() as i64;
    let operand =
        |letters: &str| Type::tensor(letters.chars().map(|letter| size(letter).into()).collect::<Vec<_>>(), F32);
    for equation in
        ["km,nk->nm", "bmhk,bnhk->bhmn", "bmk,kn->mbn", "mhk,khn->mn", "k,k->", "m,n->mn", "bk,bk->b", "mk,n->mn"]
    {
        let operands: Vec<_> = equation.split([',', '-']).take(2).map(operand).collect();
        Program::new(&operands, |b, x| Ok(vec![b.einsum(equation, x[0], x[1])?])).check(Tolerance::EXACT);
    }
}

#[test]
fn symbolic_rows_against_weights() {
    Program::new(&[Type::tensor([symbol(0), symbol(1), 48.into()], F32)], |b, x| {
        let weights = b.weights(x[0], &[48, 72]);
        let product = b.einsum("bmk,kn->bmn", x[0], weights)?;
        let heads = b.reshape(product, [symbol(0), symbol(1), 3.into(), 24.into()])?;
        Ok(vec![b.transpose(heads, &[0, 2, 1, 3])?])
    })
    .at(&[1, 1])
    .at(&[3, 7])
    .at(&[2, 70])
    .check(Tolerance::EXACT);
}

#[test]
fn every_size_symbolic() {
    let inputs = [Type::tensor([symbol(0), symbol(1)], F32), Type::tensor([symbol(1), symbol(2)], F32)];
    let program = Program::new(&inputs, |b, x| Ok(vec![b.einsum("mk,kn->mn", x[0], x[1])?]));
    SIZES[..6].iter().fold(program, |program, sizes| program.at(sizes)).at(&[2, 5000, 3]).check(Tolerance::EXACT);
}

#[test]
fn attention() {
    let heads = Type::tensor([2.into(), symbol(0), 16.into()], F32);
    Program::new(&[heads.clone(), heads.clone(), heads], |b, x| {
        let scores = b.einsum("hmd,hnd->hmn", x[0], x[1])?;
        let scaled = b.with_number(MulF, scores, 0.125)?;
        let weights = b.softmax(scaled, 2)?;
        Ok(vec![b.einsum("hmn,hnd->hmd", weights, x[2])?])
    })
    .at(&[1])
    .at(&[41])
    .check(Tolerance::F32);
}

#[test]
fn sums_longer_than_a_loop_budget() {
    // The operands repeat, so that they fit in the smallest bindings.
    Program::new(&[tensor([5003], F32), tensor([4999, 2], F32)], |b, x| {
        let lhs = b.view(x[0], View::new(shape([1, 70_001]), |at| vec![at[1].modulo(5003)]))?;
        let rhs = b.view(x[1], View::new(shape([70_001, 2]), |at| vec![at[0].modulo(4999), at[1].clone()]))?;
        Ok(vec![b.einsum("mk,kn->mn", lhs, rhs)?])
    })
    .at(&[])
    .check(Tolerance::EXACT);
}

#[test]
fn operands_over_the_binding_limit() {
    Program::new(&[tensor([130, 140], F32)], |b, x| {
        let weights = b.weights(x[0], &[140, 150]);
        Ok(vec![b.einsum("mk,kn->mn", x[0], weights)?])
    })
    .at(&[])
    .check(Tolerance::EXACT);
}

#[test]
fn other_element_types() {
    for ty in [F16, I32, I64] {
        Program::new(&[tensor([9, 21], ty)], |b, x| {
            let weights = b.weights(x[0], &[21, 35]);
            Ok(vec![b.einsum("mk,kn->mn", x[0], weights)?])
        })
        .check(Tolerance::EXACT);
    }
}

#[test]
fn quantised_weights_and_narrow_results() {
    Program::new(&[tensor([11, 40], F32), tensor([40, 19], I8)], |b, x| {
        let weights = b.cast(ScalarOp::SIToFP, x[1], F32)?;
        let weights = b.with_number(MulF, weights, 0.5)?;
        let product = b.einsum("mk,kn->mn", x[0], weights)?;
        let is_positive = b.with_number(ScalarOp::CmpF(FloatPredicate::Ogt), product, 0.0)?;
        Ok(vec![b.cast(ScalarOp::FPToSI, product, I8)?, is_positive])
    })
    .check(Tolerance::EXACT);
}

/// A tile that hangs over an edge must not multiply what lies there, even by zero.
#[test]
fn infinities_reach_only_their_own_row() {
    Program::new(&[tensor([6, 13], F32), tensor([13, 9], F32)], |b, x| {
        let rows = b.generate(b.shape(x[0]), F32, &x[..1], |b, at, x| {
            let (element, two) = (b.extract(x[0], at)?, b.index(2));
            let is_third = b.scalar(ScalarOp::CmpI(gridloom::ir::IntPredicate::Eq), &[at[0], two])?;
            let infinity = b.number(F32, f64::INFINITY);
            b.scalar(ScalarOp::Select, &[is_third, infinity, element])
        })?;
        let positive = b.with_number(MaximumF, x[1], 1.0)?;
        Ok(vec![b.einsum("mk,kn->mn", rows, positive)?, rows])
    })
    .check(Tolerance::EXACT);
}

#[test]
fn weights_over_the_binding_limit() {
    Program::new(&[tensor([5, 12], F32)], |b, x| {
        let weights = b.weights(x[0], &[1999, 12]);
        Ok(vec![b.einsum("mk,nk->mn", x[0], weights)?])
    })
    .check(Tolerance::EXACT);
}

/// The sum needs two elements of the product, which different invocations compute.
#[test]
fn a_product_added_to_its_own_transpose() {
    Program::new(&[tensor([9, 5], F32), tensor([5, 9], F32)], |b, x| {
        let product = b.einsum("mk,kn->mn", x[0], x[1])?;
        let turned = b.transpose(product, &[1, 0])?;
        Ok(vec![b.scalar(AddF, &[product, turned])?])
    })
    .check(Tolerance::EXACT);
}

/// Codes of four and eight bits with a scale for each block, stored a column at a time, as language models' are.
#[test]
fn weights_quantised_in_blocks() {
    for (code, depth, block) in [(ScalarType::I4, 96, 32), (ScalarType::I4, 20, 16), (I8, 72, 8)] {
        let program = Program::new(&[Type::tensor([symbol(0), (depth as i64).into()], F32)], |b, x| {
            let codes = b.elements(random_elements(&mut fastrand::Rng::with_seed(1), code, &[43, depth]));
            let scales = b.weights(x[0], &[43, depth.div_ceil(block)]);
            let spread = View::new(b.shape(codes), |at| vec![at[0].clone(), at[1].floor_div(block as i64)]);
            let (numbers, scales) = (b.cast(ScalarOp::SIToFP, codes, F32)?, b.view(scales, spread)?);
            let weights = b.scalar(MulF, &[numbers, scales])?;
            let weights = b.transpose(weights, &[1, 0])?;
            Ok(vec![b.einsum("mk,kn->mn", x[0], weights)?])
        });
        program.at(&[1]).at(&[13]).check(Tolerance::EXACT);
    }
}
