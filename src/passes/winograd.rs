//! Winograd's algorithm for 3x3 convolutions, which takes a quarter of the multiplications.
//!
//! Each 6x6 patch of the input and each filter become 36 values of a polynomial. Their products are 36 independent
//! matrix products, and interpolating those gives a 4x4 patch of the output. A small image takes 4x4 patches to 2x2.

use crate::ir::{
    Builder, Constant, Contraction, Convolution, Expr, Module, Op, OpKind, ScalarType, Transform, Value, View,
};
use crate::{DeviceClass, Precision, Result, Target};

const TAPS: i64 = 3;

/// Where the polynomials are evaluated, besides at infinity. There is one more point than a patch has outputs a side.
#[derive(Clone, Copy)]
pub(super) struct Points(&'static [f64]);

/// These lose less accuracy than the usual 1 and 2.
const FOUR_BY_FOUR: Points = Points(&[0.0, 0.625, -0.625, 1.5, -1.5]);
const TWO_BY_TWO: Points = Points(&[0.0, 1.0, -1.0]);

/// The forms to try, each with the fewest channels and filters for which the two transforms cost less than is saved,
/// and the fewest patches for which reading its larger weights does.
///
/// Those for a software rasteriser are measured. Those for hardware leave a gain of a third on a device that does 20
/// operations in the time that it moves a byte. Matrix units do many more, and `f16` is too coarse for the transforms.
fn forms(target: &Target) -> &'static [(Points, i64, i64)] {
    match (target.class, target.precision) {
        (DeviceClass::Software, _) => &[(FOUR_BY_FOUR, 48, 9), (TWO_BY_TWO, 128, 12)],
        (DeviceClass::Hardware, Precision::F32) => &[(FOUR_BY_FOUR, 128, 36)],
        (DeviceClass::Hardware, _) => &[],
    }
}

/// The form by which the convolution `op` gains, if any.
pub(super) fn choose(module: &Module, op: Op, window: &Convolution, target: &Target) -> Option<Points> {
    let (filter, result) = (module[op].operands[1], module.ty(module[op].results[0]));
    let ([filters, channels, rows, columns], [batch, _, height, width]) = (module.ty(filter).shape(), result.shape())
    else {
        return None;
    };
    let applies = result.element() == ScalarType::F32
        && matches!(module.as_constant(filter), Some(Constant::Elements(weights)) if weights.as_splat().is_none())
        && (*rows == TAPS && *columns == TAPS)
        && window.strides.iter().chain(&window.dilations).chain([&window.groups]).all(|&step| step == 1);
    let pays = |&&(points, fewest_channels, fewest_patches): &&(Points, i64, i64)| {
        let patches = height.ceil_div(points.outputs()) * width.ceil_div(points.outputs());
        let largest_matrix = (batch * &patches * channels.greater(filters)).greater(channels * filters);
        let largest_bytes = largest_matrix * (points.inputs().pow(2) * 4);
        // An unknown batch is most often of one.
        let patches = patches * batch.as_constant().unwrap_or(1);
        !channels.lesser(filters).is_at_most(fewest_channels - 1)
            && !patches.is_at_most(fewest_patches - 1)
            && !Expr::from(target.binding_bytes as i64).is_at_most(largest_bytes)
    };
    forms(target).iter().filter(|_| applies).find(pays).map(|&(points, ..)| points)
}

/// Replaces the convolution `op`.
pub(super) fn lower_winograd(module: &mut Module, op: Op, points: Points) -> Result<()> {
    let (side, step) = (points.inputs(), points.outputs());
    let (input, filter) = (module[op].operands[0], module[op].operands[1]);
    let shape = module.ty(module[op].results[0]).shape().to_vec();
    let mut b = Builder::before(module, op);
    let source = b.shape(input);

    // [row in the patch, column in the patch, channel, batch, patch's row, patch's column]
    let grid = [shape[0].clone(), shape[2].ceil_div(step), shape[3].ceil_div(step)];
    let patches = View::new([[side.into(), side.into(), source[1].clone()], grid].concat(), |at| {
        vec![at[3].clone(), at[2].clone(), &at[4] * step + &at[0], &at[5] * step + &at[1]]
    });
    let patches = b.view(input, patches.padded(&source))?;
    let patches = transform(&mut b, patches, [0, 1], points.input_matrix())?;
    let filter = transform(&mut b, filter, [2, 3], points.filter_matrix())?;
    let filter = b.push_value(OpKind::Precompute, &[filter], b.ty(filter).clone());

    let loops = Contraction { lhs: vec![0, 1, 6, 3, 4, 5], rhs: vec![2, 6, 0, 1], result_rank: 6 };
    let products = b.contract(patches, filter, loops)?;
    let outputs = transform(&mut b, products, [0, 1], points.output_matrix())?;
    let image = View::new(shape, |at| {
        let (within, patch) = ([2, 3].map(|axis| at[axis].modulo(step)), [2, 3].map(|axis| at[axis].floor_div(step)));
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

impl Points {
    /// The side of a patch of the input.
    fn inputs(self) -> i64 {
        self.0.len() as i64 + 1
    }

    /// The side of a patch of the output.
    fn outputs(self) -> i64 {
        self.inputs() - TAPS + 1
    }

    /// The points other than the one at position `skipped`.
    fn others(self, skipped: usize) -> impl Iterator<Item = f64> {
        self.0.iter().copied().enumerate().filter(move |&(position, _)| position != skipped).map(|(_, point)| point)
    }

    /// What each of `count` coefficients adds to a polynomial's value at a point. At infinity only the last counts.
    fn powers(self, point: usize, count: i64) -> Vec<f64> {
        let at_infinity = |power| f64::from(power == count - 1);
        (0..count).map(|power| self.0.get(point).map_or(at_infinity(power), |point| point.powi(power as i32))).collect()
    }

    /// For each point, the coefficients of the polynomial that is zero at all the other finite ones.
    fn input_matrix(self) -> Vec<Vec<f64>> {
        let row = |point| {
            self.others(point).fold(self.powers(0, self.inputs()), |factor, root| {
                let shifted = [0.0].into_iter().chain(factor.iter().copied());
                shifted.zip(&factor).map(|(lower, same)| lower - root * same).collect()
            })
        };
        (0..self.inputs() as usize).map(row).collect()
    }

    /// Evaluates a filter at each point, over that polynomial's value there.
    fn filter_matrix(self) -> Vec<Vec<f64>> {
        let row = |point: usize| {
            let scale: f64 = self.0.get(point).map_or(1.0, |own| self.others(point).map(|other| own - other).product());
            self.powers(point, TAPS).into_iter().map(|power| power / scale).collect()
        };
        (0..self.inputs() as usize).map(row).collect()
    }

    fn output_matrix(self) -> Vec<Vec<f64>> {
        let row = |output: usize| {
            (0..self.inputs() as usize).map(|point| self.powers(point, self.outputs())[output]).collect()
        };
        (0..self.outputs() as usize).map(row).collect()
    }
}
