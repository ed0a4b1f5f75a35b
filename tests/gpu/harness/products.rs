//! Products that between them take each way of copying an operand to workgroup memory, with ragged edges.

use gridloom::ir::ScalarOp::{AddF, MaximumF};
use gridloom::ir::{Convolution, ScalarType, Type};

use super::{Program, TensorBuilder, symbol, tensor};

/// Rows that are contiguous along the sum, against packed weights, with an epilogue.
pub fn linear_layer(element: ScalarType) -> Program {
    let program = Program::new(&[tensor([70, 104], element), tensor([70, 76], element)], |b, x| {
        let weights = b.weights(x[0], &[76, 104]);
        let product = b.einsum("mk,nk->mn", x[0], weights)?;
        let positive = b.with_number(MaximumF, product, 0.0)?;
        Ok(vec![b.scalar(AddF, &[positive, x[1]])?])
    });
    program.at(&[])
}

/// A batch in which both operands are contiguous along the sum, and have an unknown number of rows.
pub fn scores(element: ScalarType) -> Program {
    let heads = Type::tensor([2.into(), symbol(0), 24.into()], element);
    Program::new(&[heads.clone(), heads], |b, x| Ok(vec![b.einsum("hmd,hnd->hmn", x[0], x[1])?])).at(&[37])
}

/// No size is a multiple of a vector.
pub fn odd_sizes(element: ScalarType) -> Program {
    let inputs = [tensor([35, 33], element), tensor([35, 39], element)];
    Program::new(&inputs, |b, x| Ok(vec![b.einsum("km,kn->mn", x[0], x[1])?])).at(&[])
}

/// A padded window. With 8 channels each slab has one tap, and with 3 it has several.
pub fn convolution(element: ScalarType, channels: usize) -> Program {
    let program = Program::new(&[tensor([2, channels, 6, 7], element)], |b, x| {
        let (filter, padded) = (b.weights(x[0], &[40, channels, 3, 3]), b.pad(x[0], &[(1, 1); 2])?);
        Ok(vec![b.convolve(padded, filter, Convolution { strides: vec![1, 1], dilations: vec![1, 1], groups: 1 })?])
    });
    program.at(&[])
}

pub fn all(element: ScalarType) -> [Program; 5] {
    [linear_layer(element), scores(element), odd_sizes(element), convolution(element, 8), convolution(element, 3)]
}
