//! Winograd's algorithm for 3x3 convolutions, which takes a quarter of the multiplications.
//!
//! Each 6x6 patch of the input and each filter become 36 values of a polynomial. Their products are 36 independent
//! matrix products, and interpolating those gives a 4x4 patch of the output.

use crate::ir::{
    Builder, Constant, Contraction, Convolution, Expr, Module, Op, OpKind, ScalarType, Transform, Value, View,
};
use crate::{DeviceClass, Precision, Result, Target};

/// Where the polynomials are evaluated, besides at infinity. These lose less accuracy than the usual 1 and 2.
const POINTS: [f64; 5] = [0.0, 0.625, -0.625, 1.5, -1.5];
const TAPS: i64 = 3;
const PATCH: i64 = POINTS.len() as i64 + 1;
const OUTPUTS: i64 = PATCH - TAPS + 1;

/// The fewest channels and filters for which the two transforms cost less than is saved, and the fewest patches for
/// which reading four times the weights does.
///
/// Those for a software rasteriser are measured. Those for hardware leave a gain of a third on a device that does 20
/// operations in the time that it moves a byte. Matrix units do many more, and `f16` is too coarse for the transforms.
fn thresholds(target: &Target) -> Option<(i64, i64)> {
    match target.class {
        DeviceClass::Software => Some((48, 9)),
        DeviceClass::Hardware => (target.precision == Precision::F32).then_some((128, 36)),
    }
}

/// Whether the convolution `op` is one that gains.
pub(super) fn pays(module: &Module, op: Op, window: &Convolution, target: &Target) -> bool {
    let (filter, result) = (module[op].operands[1], module.ty(module[op].results[0]));
    let ([filters, channels, rows, columns], [batch, _, height, width]) = (module.ty(filter).shape(), result.shape())
    else {
        return false;
    };
    let patches = batch * height.ceil_div(OUTPUTS) * width.ceil_div(OUTPUTS);
    let largest_bytes = &patches * channels.greater(filters) * (PATCH * PATCH * 4);
    let Some((fewest_channels, fewest_patches)) = thresholds(target) else { return false };
    result.element() == ScalarType::F32
        && matches!(module.as_constant(filter), Some(Constant::Elements(weights)) if weights.as_splat().is_none())
        && (*rows == TAPS && *columns == TAPS)
        && window.strides.iter().chain(&window.dilations).chain([&window.groups]).all(|&step| step == 1)
        && !channels.lesser(filters).is_at_most(fewest_channels - 1)
        && !patches.is_at_most(fewest_patches - 1)
        && !Expr::from(target.binding_bytes as i64).is_at_most(largest_bytes)
}

/// Replaces the convolution `op`.
pub(super) fn lower_winograd(module: &mut Module, op: Op) -> Result<()> {
    let (input, filter) = (module[op].operands[0], module[op].operands[1]);
    let shape = module.ty(module[op].results[0]).shape().to_vec();
    let mut b = Builder::before(module, op);
    let source = b.shape(input);

    // [row in the patch, column in the patch, channel, batch, patch's row, patch's column]
    let grid = [shape[0].clone(), shape[2].ceil_div(OUTPUTS), shape[3].ceil_div(OUTPUTS)];
    let patches = View::new([[PATCH.into(), PATCH.into(), source[1].clone()], grid].concat(), |at| {
        vec![at[3].clone(), at[2].clone(), &at[4] * OUTPUTS + &at[0], &at[5] * OUTPUTS + &at[1]]
    });
    let patches = b.view(input, patches.padded(&source))?;
    let patches = transform(&mut b, patches, [0, 1], input_matrix())?;
    let filter = transform(&mut b, filter, [2, 3], filter_matrix())?;
    let filter = b.push_value(OpKind::Precompute, &[filter], b.ty(filter).clone());

    let loops = Contraction { lhs: vec![0, 1, 6, 3, 4, 5], rhs: vec![2, 6, 0, 1], result_rank: 6 };
    let products = b.contract(patches, filter, loops)?;
    let outputs = transform(&mut b, products, [0, 1], output_matrix())?;
    let image = View::new(shape, |at| {
        let (within, patch) =
            ([2, 3].map(|axis| at[axis].modulo(OUTPUTS)), [2, 3].map(|axis| at[axis].floor_div(OUTPUTS)));
        [within, [at[1].clone(), at[0].clone()], patch].concat()
    });
    let result = b.view(outputs, image)?;
    module.replace_op(op, &[result]);
    Ok(())
}

fn transform(b: &mut Builder<'_>, tensor: Value, axes: [usize; 2], rows: Vec<Vec<f64>>) -> Result<Value> {
    let matrix = rows.iter().map(|row| row.iter().map(|&entry| ScalarType::F32.encode(entry)).collect()).collect();
    let op = b.push_checked(OpKind::Transform(Transform { axes: axes.to_vec(), matrix }), &[tensor], None)?;
    Ok(b.module[op].results[0])
}

/// The points other than the one at position `skipped`.
fn other_points(skipped: usize) -> impl Iterator<Item = f64> {
    POINTS.into_iter().enumerate().filter(move |&(position, _)| position != skipped).map(|(_, point)| point)
}

/// What each of `count` coefficients adds to a polynomial's value at a point. At infinity only the last counts.
fn powers(point: usize, count: i64) -> Vec<f64> {
    let at_infinity = |power| f64::from(power == count - 1);
    (0..count).map(|power| POINTS.get(point).map_or(at_infinity(power), |point| point.powi(power as i32))).collect()
}

/// For each point, the coefficients of the polynomial that is zero at all the other finite ones.
fn input_matrix() -> Vec<Vec<f64>> {
    let row = |point| {
        other_points(point).fold(powers(0, PATCH), |factor, root| {
            let shifted = [0.0].into_iter().chain(factor.iter().copied());
            shifted.zip(&factor).map(|(lower, same)| lower - root * same).collect()
        })
    };
    (0..PATCH as usize).map(row).collect()
}

/// Evaluates a filter at each point, over that polynomial's value there.
fn filter_matrix() -> Vec<Vec<f64>> {
    let row = |point: usize| {
        let scale: f64 = POINTS.get(point).map_or(1.0, |own| other_points(point).map(|other| own - other).product());
        powers(point, TAPS).into_iter().map(|power| power / scale).collect()
    };
    (0..PATCH as usize).map(row).collect()
}

fn output_matrix() -> Vec<Vec<f64>> {
    let row = |output: usize| (0..PATCH as usize).map(|point| powers(point, OUTPUTS)[output]).collect();
    (0..OUTPUTS as usize).map(row).collect()
}
