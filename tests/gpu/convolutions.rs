//! Convolutions of each kind, with padding and an epilogue.

use gridloom::ir::ScalarOp::{AddF, MaximumF};
use gridloom::ir::ScalarType::{F16, F32, I32};
use gridloom::ir::{Convolution, Expr, ScalarType, Type};

use crate::harness::{Program, TensorBuilder, Tolerance, roomy_devices, shape, symbol, tensor};

#[derive(Clone, Copy)]
struct Layer<'a> {
    element: ScalarType,
    channels: usize,
    filters: usize,
    groups: usize,
    window: &'a [usize],
    stride: i64,
    dilation: i64,
    padding: (i64, i64),
}

const PLAIN: Layer<'_> = Layer {
    element: F32,
    channels: 5,
    filters: 7,
    groups: 1,
    window: &[3, 3],
    stride: 1,
    dilation: 1,
    padding: (1, 1),
};

impl Layer<'_> {
    /// The layer with a bias and a ReLU, on an input of these sizes: the batch's and then the spatial ones.
    fn program(self, sizes: &[Expr]) -> Program {
        let rank = self.window.len();
        let input = [&sizes[..1], &[(self.channels as i64).into()], &sizes[1..]].concat();
        Program::new(&[Type::tensor(input, self.element)], |b, x| {
            let filter = b.weights(x[0], &[&[self.filters, self.channels / self.groups], self.window].concat());
            let padded = b.pad(x[0], &vec![self.padding; rank])?;
            let (strides, dilations) = (vec![self.stride; rank], vec![self.dilation; rank]);
            let result = b.convolve(padded, filter, Convolution { strides, dilations, groups: self.groups as i64 })?;
            if !self.element.is_float() {
                return Ok(vec![result]);
            }
            let bias = b.weights(x[0], &[vec![self.filters], vec![1; rank]].concat());
            let biased = b.combine(AddF, result, bias)?;
            Ok(vec![b.with_number(MaximumF, biased, 0.0)?])
        })
    }

    #[track_caller]
    fn check(self, sizes: &[i64]) {
        self.program(&sizes.iter().map(|&size| size.into()).collect::<Vec<_>>()).check(Tolerance::F32);
    }
}

#[test]
fn three_by_three() {
    PLAIN.check(&[2, 9, 11]);
    PLAIN.check(&[1, 1, 1]);
    Layer { channels: 32, filters: 40, ..PLAIN }.check(&[1, 13, 18]);
    Layer { channels: 64, filters: 64, padding: (0, 0), ..PLAIN }.check(&[2, 7, 7]);
}

/// These take Winograd's algorithm where it pays, with whole and cropped patches.
#[test]
fn three_by_three_with_many_channels() {
    let wide = Layer { channels: 48, filters: 50, ..PLAIN };
    wide.check(&[1, 12, 12]);
    Layer { padding: (0, 2), ..wide }.check(&[2, 9, 7]);
    // Under tiny limits these weights fit the bindings only as they are, and the next ones do not fit at all.
    Layer { channels: 64, filters: 64, ..PLAIN }.check(&[1, 9, 10]);
    let widest = Layer { channels: 128, filters: 128, ..PLAIN }.program(&shape([1, 7, 5])).at(&[]);
    widest.check_on(roomy_devices(), Tolerance::F32);
    let program = wide.program(&[1.into(), symbol(0), symbol(1)]);
    program.at(&[1, 1]).at(&[6, 9]).check(Tolerance::F32);
}

#[test]
fn pointwise() {
    let pointwise = Layer { channels: 24, filters: 33, window: &[1, 1], padding: (0, 0), ..PLAIN };
    pointwise.check(&[2, 7, 5]);
    pointwise.check(&[1, 1, 1]);
    Layer { stride: 2, ..pointwise }.check(&[1, 8, 7]);
}

#[test]
fn strides_dilations_and_uneven_padding() {
    Layer { channels: 3, filters: 16, window: &[7, 7], stride: 2, padding: (3, 3), ..PLAIN }.check(&[1, 20, 17]);
    Layer { window: &[2, 3], dilation: 3, padding: (0, 4), ..PLAIN }.check(&[2, 8, 9]);
    Layer { stride: 3, padding: (-1, 5), ..PLAIN }.check(&[1, 6, 10]);
}

#[test]
fn depthwise_and_grouped() {
    Layer { channels: 19, filters: 19, groups: 19, ..PLAIN }.check(&[2, 7, 10]);
    Layer { channels: 16, filters: 16, groups: 16, window: &[5, 5], stride: 2, padding: (2, 2), ..PLAIN }
        .check(&[1, 9, 9]);
    Layer { channels: 3, filters: 6, groups: 3, ..PLAIN }.check(&[1, 5, 6]);
    Layer { channels: 12, filters: 15, groups: 3, ..PLAIN }.check(&[2, 6, 5]);
}

#[test]
fn one_and_three_spatial_axes() {
    Layer { window: &[4], stride: 2, ..PLAIN }.check(&[3, 45]);
    Layer { window: &[3, 2, 3], ..PLAIN }.check(&[1, 4, 5, 3]);
}

#[test]
fn other_element_types() {
    Layer { element: I32, ..PLAIN }.check(&[1, 5, 6]);
    Layer { element: F16, ..PLAIN }.program(&[1.into(), 5.into(), 6.into()]).check(Tolerance::F16);
}

#[test]
fn symbolic_batch_and_image() {
    let depthwise = Layer { channels: 8, filters: 8, groups: 8, stride: 2, ..PLAIN };
    for layer in [Layer { channels: 16, filters: 24, ..PLAIN }, depthwise] {
        let program = layer.program(&[symbol(0), symbol(1), symbol(2)]);
        program.at(&[1, 1, 1]).at(&[2, 5, 19]).at(&[1, 16, 8]).check(Tolerance::F32);
    }
}

#[test]
fn an_image_over_the_binding_limit() {
    Layer { channels: 4, filters: 4, ..PLAIN }.check(&[1, 70, 67]);
}

#[test]
fn a_filter_that_is_an_input() {
    Program::new(&[tensor([2, 6, 7, 8], F32), tensor([10, 3, 3, 2], F32)], |b, x| {
        Ok(vec![b.convolve(x[0], x[1], Convolution { strides: vec![1, 2], dilations: vec![2, 1], groups: 2 })?])
    })
    .check(Tolerance::F32);
}

/// Tensors between convolutions may get a layout of their own, which every other user must follow.
#[test]
fn a_residual_block_with_pooling() {
    Program::new(&[tensor([2, 16, 9, 10], F32)], |b, x| {
        let mut image = x[0];
        for (window, groups) in [(3, 1), (3, 16), (1, 1)] {
            let filter = b.weights(image, &[16, 16 / groups, window, window]);
            let padded = b.pad(image, &[(window as i64 / 2, window as i64 / 2); 2])?;
            let steps = Convolution { strides: vec![1, 1], dilations: vec![1, 1], groups: groups as i64 };
            let convolved = b.convolve(padded, filter, steps)?;
            let residual = b.scalar(AddF, &[convolved, x[0]])?;
            image = b.with_number(MaximumF, residual, 0.0)?;
        }
        Ok(vec![b.sum(image, &[2, 3])?, b.concat(1, &[image, x[0]])?])
    })
    .check(Tolerance::F32);
}
