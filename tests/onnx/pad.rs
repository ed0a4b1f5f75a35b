//! Pad in all its forms.

use crate::models::*;

#[test]
fn every_mode_pads_both_ends() {
    let pads = |mode: &str, expected: [i32; 8]| {
        check(&format!("y = Pad(a, [2 3], mode={mode})"), &[counting(&[3])], &[floats(&[8], expected)]);
    };
    pads("constant", [0, 0, 1, 2, 3, 0, 0, 0]);
    pads("edge", [1, 1, 1, 2, 3, 3, 3, 3]);
    pads("reflect", [3, 2, 1, 2, 3, 2, 1, 2]);
    pads("wrap", [2, 3, 1, 2, 3, 1, 2, 3]);
}

#[test]
fn padding_may_be_longer_than_the_axis() {
    check("y = Pad(a, [5 0], mode=reflect)", &[counting(&[2])], &[floats(&[7], [2, 1, 2, 1, 2, 1, 2])]);
    check("y = Pad(a, [4 0], mode=wrap)", &[counting(&[3])], &[floats(&[7], [3, 1, 2, 3, 1, 2, 3])]);
    check("y = Pad(a, [1 1], mode=reflect)", &[counting(&[1])], &[floats(&[3], [1, 1, 1])]);
}

#[test]
fn negative_pads_crop_before_anything_is_repeated() {
    check("y = Pad(a, [0 -1 1 1], 9.0)", &[counting(&[1, 3])], &[floats(&[2, 3], [2, 3, 9, 9, 9, 9])]);
    check("y = Pad(a, [-1 2], mode=wrap)", &[counting(&[4])], &[floats(&[5], [2, 3, 4, 2, 3])]);
}

#[test]
fn the_value_the_pads_and_the_axes_may_be_inputs() {
    let inputs = [counting(&[2, 1]), tensor(&[2], [1i64, 0]), floats(&[], [7]), tensor(&[1], [-1i32])];
    check("y = Pad(a, b, c, d)", &inputs, &[floats(&[2, 2], [7, 1, 7, 2])]);
}

#[test]
fn old_opsets_give_them_as_attributes() {
    for (opset, name) in [(1, "paddings"), (2, "pads")] {
        let mut proto = model("x: f32[2] -> y: f32", &format!("y = Pad(x, {name}=[1 0], value=0.5)"));
        proto.opset_import[0].version = Some(opset);
        let outputs = run(&load(&proto).unwrap(), &[counting(&[2])]).unwrap();
        assert_close(&outputs[0], &floats(&[3], [0.5, 1.0, 2.0]), name);
    }
}

#[test]
fn an_empty_tensor_takes_a_constant_but_has_no_edge() {
    check("y = Pad(a, [1 1], 4.0)", &[counting(&[0])], &[floats(&[2], [4, 4])]);
    let edge = load(&model("x: f32[n] -> y: f32", "y = Pad(x, [1 1], mode=edge)")).unwrap();
    assert_fails(run(&edge, &[counting(&[0])]), &["node \"y\"", "no elements to pad with"]);
}

#[test]
fn before_a_convolution_or_a_pool_it_costs_no_dispatch() {
    for consumer in ["y = Conv(p, w)", "y = MaxPool(p, kernel_shape=[3 3])"] {
        let dispatches = |pad: &str| {
            let proto = model("x: f32[1 2 6 6], w: f32[2 2 3 3] -> y: f32", &format!("{pad}\n{consumer}"));
            let mut session = session(&load(&proto).unwrap()).unwrap();
            run_in(&mut session, &[counting(&[1, 2, 6, 6]), counting(&[2, 2, 3, 3])]).unwrap();
            session.statistics().dispatches
        };
        let plain = dispatches("p = Identity(x)");
        for mode in ["constant", "edge", "reflect", "wrap"] {
            assert_eq!(dispatches(&format!("p = Pad(x, [0 0 1 1 0 0 1 1], mode={mode})")), plain, "{mode}, {consumer}");
        }
    }
}
