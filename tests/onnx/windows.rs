//! Convolutions, pools and resizing.

use crate::models::*;

/// A signal of one channel.
fn signal<T: Into<f64>, const N: usize>(elements: [T; N]) -> gridloom::Tensor {
    floats(&[1, 1, N], elements)
}

#[test]
fn conv() {
    let inputs = [signal([1, 2, 3, 4, 5]), signal([10, 1]), floats(&[1], [0.5])];
    check("y = Conv(a, b, c, dilations=[2], pads=[1 0])", &inputs, &[signal([2.5, 13.5, 24.5, 35.5])]);
    check("y = Conv(a, b, strides=[2], auto_pad=SAME_UPPER)", &inputs[..2], &[signal([12, 34, 50])]);
    check("y = Conv(a, b, strides=[2], auto_pad=SAME_LOWER)", &inputs[..2], &[signal([1, 23, 45])]);
    let grouped = [counting(&[1, 2, 2, 2]), floats(&[2, 1, 1, 2], [1, 1, 1, -1])];
    check("y = Conv(a, b, group=2)", &grouped, &[floats(&[1, 2, 2, 1], [3, 7, -1, -1])]);
}

#[test]
fn conv_transpose() {
    let inputs = [signal([1, 2, 3]), signal([1, 10, 100])];
    check("y = ConvTranspose(a, b, strides=[2])", &inputs, &[signal([1, 10, 102, 20, 203, 30, 300])]);
    let cropped = "y = ConvTranspose(a, b, strides=[2], pads=[1 0], output_padding=[1])";
    check(cropped, &inputs, &[signal([10, 102, 20, 203, 30, 300, 0])]);
    check("y = ConvTranspose(a, b, dilations=[2])", &inputs, &[signal([1, 2, 13, 20, 130, 200, 300])]);
}

#[test]
fn max_pool_never_takes_its_padding() {
    let nodes = "y, z = MaxPool(a, kernel_shape=[2], strides=[2], pads=[1 1])";
    check(nodes, &[signal([-4, -1, -2, -3])], &[signal([-4, -1, -3]), tensor(&[1, 1, 3], [0i64, 1, 3])]);
}

#[test]
fn average_pool_counts_padding_if_asked_but_never_what_rounding_up_adds() {
    let pool = |counts| {
        format!(
            "y = AveragePool(a, kernel_shape=[3], strides=[2], pads=[1 0], ceil_mode=1, count_include_pad={counts})"
        )
    };
    check(&pool(0), &[signal([3, 6, 9, 12, 15])], &[signal([4.5, 9.0, 13.5])]);
    check(&pool(1), &[signal([3, 6, 9, 12, 15])], &[signal([3.0, 9.0, 13.5])]);
}

#[test]
fn resize() {
    let x = [floats(&[3], [0, 4, 12])];
    check("y = Resize(a, _, [2.0], mode=linear)", &x, &[floats(&[6], [0, 1, 3, 6, 10, 12])]);
    let corners = "y = Resize(a, _, _, [5], mode=linear, coordinate_transformation_mode=align_corners)";
    check(corners, &x, &[floats(&[5], [0, 2, 4, 8, 12])]);
    check("y = Resize(a, _, _, [2])", &x, &[floats(&[2], [0, 12])]);
    let smooth = "y = Resize(a, _, [0.5], mode=linear, antialias=1, exclude_outside=1)";
    check(smooth, &[floats(&[4], [0, 7, 14, 21])], &[floats(&[2], [5, 16])]);
}

#[test]
fn the_nearest_element_is_exact_where_floats_would_miss_it() {
    // In f32, 41 * (1 / 41) is less than 1.
    let nodes = "y = Resize(a, _, _, [123], coordinate_transformation_mode=asymmetric, nearest_mode=floor)";
    check(nodes, &[counting(&[3])], &[floats(&[123], (0..123).map(|position| position / 41 + 1))]);
}

#[test]
fn grid_sample() {
    let inputs = [counting(&[1, 1, 2, 2]), floats(&[1, 1, 3, 2], [0, 0, 1, -1, 3, 1])];
    check("y = GridSample(a, b, align_corners=1)", &inputs, &[floats(&[1, 1, 1, 3], [2.5, 2.0, 0.0])]);
    let mirrored = "y = GridSample(a, b, align_corners=1, padding_mode=reflection)";
    check(mirrored, &inputs, &[floats(&[1, 1, 1, 3], [2.5, 2.0, 3.0])]);
}
