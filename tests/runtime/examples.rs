//! The examples do what they say.

#[path = "../../examples/builder.rs"]
#[expect(dead_code, reason = "its `main` only prints")]
mod builder;

use gridloom::{Model, Session, Tensor};

use crate::support::{GPU, assert_close, assert_fails, example, floats, ramp, run, scalar, vector};

fn program(name: &str) -> Session {
    Model::load(example(&format!("programs/{name}.mlir"))).unwrap().session(&GPU).unwrap()
}

#[test]
fn fused_is_one_dispatch() {
    let (mut session, x) = (program("fused"), [-3f32, -1.0, 0.0, 0.5, 2.0]);
    assert_close(&session.run([("x", &vector(&x))]).unwrap()["mish"], &x.map(|x| x * x.exp().ln_1p().tanh()), 1e-5);
    assert_eq!(session.statistics().dispatches, 1);
}

#[test]
fn heat_settles_to_a_straight_line() {
    let mut session = program("heat");
    let [rough, fine] = [1f32, 1e-3].map(|tolerance| session.run([("tolerance", &scalar(tolerance))]).unwrap());
    assert_close(&fine["rod"], &[80.0, 70.0, 60.0, 50.0, 40.0, 30.0, 20.0, 10.0], 0.02);
    let [rough, fine] = [rough, fine].map(|outputs| outputs["steps"].as_slice::<i64>().unwrap()[0]);
    assert!(1 < rough && rough < fine, "{rough} and {fine} steps");
}

#[test]
fn transpose_handles_partial_and_empty_tiles() {
    let mut session = program("transpose");
    for [rows, columns] in [[2, 3], [33, 17], [0, 4]] {
        let outputs = run(&mut session, &[ramp(&[rows, columns])]).unwrap();
        let expected: Vec<_> = (0..rows * columns).map(|at| (at % rows * columns + at / rows) as f32).collect();
        assert_eq!((outputs[0].shape(), floats(&outputs[0])), (&[columns, rows][..], &expected[..]));
    }
}

#[test]
fn scroll_moves_rows_of_odd_length() {
    let (mut session, picture) = (program("scroll"), Tensor::new([3, 3], [1u8, 2, 3, 4, 5, 6, 7, 8, 9]).unwrap());
    let mut scroll = |by: i64| session.run([("picture", &picture), ("by", &scalar(by))]);
    assert_eq!(scroll(1).unwrap()["scrolled"].as_slice::<u8>().unwrap(), [4, 5, 6, 7, 8, 9, 255, 255, 255]);
    assert_eq!(scroll(0).unwrap()["scrolled"], picture);
    assert_fails(scroll(4), &["scroll.mlir:14:"]);
}

#[test]
fn builder_calls_back_into_rust() {
    let magnitudes = builder::sorted_magnitudes(&GPU, &[3.0, -1.0, -4.0, 2.0]).unwrap();
    assert_close(&vector(&magnitudes), &[1.0, 2.0, 3.0, 4.0], 1e-5);
}
