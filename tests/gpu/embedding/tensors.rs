//! Device tensors and the app's own buffers, as inputs and outputs.

use gridloom::ir::Module;
use gridloom::wgpu::BufferUsages as Use;
use gridloom::{Bindings, DType, Model, Session, Tensor};

use super::app::{APP, App, graph, read};
use super::calls::{CREATION, Calls, SCHEDULING};
use crate::onnx::{assert_fails, counting, floats, tensor};

fn negate() -> Session {
    APP.session("x: f32[n] -> y: f32", "y = Neg(x)")
}

#[test]
fn ranges_of_one_buffer_at_odd_offsets_leave_their_neighbours_alone() {
    let buffer = APP.buffer(48, Use::COPY_SRC | Use::COPY_DST);
    APP.queue.write_buffer(&buffer, 0, counting(&[12]).bytes());
    let [x, y] = [4..24, 24..44].map(|range| APP.gpu.wrap(buffer.slice(range), DType::F32, [5]).unwrap());
    APP.frame(|encoder| negate().record(encoder, &Bindings::new().input("x", &x).output("y", &y))).unwrap();
    let whole = APP.gpu.wrap(buffer.slice(..), DType::F32, [12]).unwrap();
    assert_eq!(read(&whole), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, -2.0, -3.0, -4.0, -5.0, -6.0, 12.0]);
}

#[test]
fn narrow_and_empty_tensors_go_in_and_out() {
    let mut session = APP.session("x: f32[n] -> y: bool", "y = Greater(x, 2.5)");
    for length in [5, 0] {
        let buffer = APP.buffer(12, Use::COPY_SRC | Use::COPY_DST);
        let wrapped = APP.gpu.wrap(buffer.slice(4..), DType::Bool, [length]).unwrap();
        for y in [wrapped, APP.gpu.zeros(DType::Bool, [length]).unwrap()] {
            assert!(
                session.run(Bindings::new().input("x", &APP.counting(&[length])).output("y", &y)).unwrap().is_empty()
            );
            assert_eq!(y.read().unwrap(), tensor(&[length], &[false, false, true, true, true][..length]));
        }
    }
}

#[test]
fn recordings_in_flight_each_keep_their_inputs_and_sizes() {
    let mut session = APP.session("x: f32[n], k: f32[] -> y: f32", "s = ReduceSum(x)\n t = Add(x, s)\n y = Mul(t, k)");
    let (mut encoders, mut outputs) = ([(); 3].map(|()| APP.encoder()), Vec::new());
    let calls = Calls::during(|| {
        for (k, length) in [3, 3, 2000, 7, 3, 5000].into_iter().enumerate() {
            let y = APP.zeros(&[length]);
            let (x, factor) = (floats(&[length], vec![1; length]), floats(&[], [k as u8]));
            let bindings = Bindings::from([("x", &x), ("k", &factor)]).output("y", &y);
            session.record(&mut encoders[k % 3], &bindings).unwrap();
            outputs.push((y, vec![((length + 1) * k) as f32; length]));
        }
    });
    calls.assert_none(SCHEDULING);
    session.run([("x", &counting(&[3])), ("k", &counting(&[]))]).unwrap();
    encoders.into_iter().rev().for_each(|encoder| _ = APP.queue.submit([encoder.finish()]));
    outputs.iter().for_each(|(y, expected)| assert_eq!(read(y), *expected));
}

#[test]
fn the_buffers_for_host_inputs_come_back_whether_or_not_the_encoder_is_submitted() {
    let app = App::new();
    let mut session = app.session("x: f32[n] -> y: f32", "y = Neg(x)");
    let bindings = Bindings::from([("x", &counting(&[3]))]).output("y", &app.zeros(&[3]));
    let mut frames = || {
        session.record(&mut app.encoder(), &bindings).unwrap();
        app.frame(|encoder| session.record(encoder, &bindings)).unwrap();
        app.wait();
    };
    frames();
    Calls::during(|| (0..5).for_each(|_| frames())).assert_none(CREATION);
}

#[test]
fn a_tensor_goes_from_model_to_model_and_may_be_both_input_and_output() {
    let mut transpose = APP.session("x: f32[40 40] -> y: f32", "y = Transpose(x)");
    let mut sum = APP.session("x: f32[40 40] -> rows: f32, same: f32", "rows = ReduceSum(x, [1])\n same = Identity(x)");
    let (x, same) = (APP.counting(&[40, 40]), APP.zeros(&[40, 40]));
    APP.frame(|encoder| transpose.record(encoder, &Bindings::new().input("x", &x).output("y", &x))).unwrap();
    let outputs = sum.run(Bindings::new().input("x", &x).output("same", &same)).unwrap();
    assert_eq!((outputs.len(), &outputs["rows"]), (1, &floats(&[40, 1], (1..=40).map(|first| 40 * first + 31_200))));
    assert_eq!(same.read().unwrap(), floats(&[40, 40], (0..1600).map(|at| at % 40 * 40 + at / 40 + 1)));
}

#[test]
fn a_program_that_writes_its_argument_leaves_the_tensor_alone() {
    let text = "func.func @main(%x: memref<2xf32>) -> (memref<2xf32>, f32) {
                  %c0 = arith.constant 0 : index
                  %nine = arith.constant 9.0 : f32
                  memref.store %nine, %x[%c0] : memref<2xf32>
                  return %x, %nine : memref<2xf32>, f32
                }";
    let mut session = Module::parse(text).and_then(Model::from_module).unwrap().session(&APP.gpu).unwrap();
    let (x, y, nine) = (APP.counting(&[2]), APP.zeros(&[2]), APP.zeros(&[]));
    let bindings = Bindings::new().input("arg0", &x).output("result0", &y).output("result1", &nine);
    APP.frame(|encoder| session.record(encoder, &bindings)).unwrap();
    assert_eq!([read(&x), read(&y), read(&nine)].concat(), [1.0, 2.0, 9.0, 2.0, 9.0]);
}

#[test]
fn a_tensor_in_several_pieces_needs_its_program_prepared() {
    let mut target = APP.gpu.target().clone();
    target.binding_bytes = 1024;
    let gpu = APP.gpu.with_target(target).unwrap();
    let mut session = graph("x: f32[n] -> y: f32", "y = Neg(x)").session(&gpu).unwrap();
    let (x, y) = (gpu.upload(&counting(&[700])).unwrap(), gpu.zeros(DType::F32, [700]).unwrap());
    let bindings = Bindings::new().input("x", &x).output("y", &y);
    assert_fails(APP.frame(|encoder| session.record(encoder, &bindings)), &["prepare"]);
    assert_eq!(session.prepare(&bindings).unwrap().output_shape("y"), Some(&[700][..]));
    APP.frame(|encoder| session.record(encoder, &bindings)).unwrap();
    assert_eq!(y.read().unwrap(), floats(&[700], (1..=700).map(|value| -value)));
    assert!(y.buffer().is_none());
}

#[test]
fn a_wrong_buffer_or_tensor_is_an_error_and_the_encoder_stays_good() {
    let wrap = |usage| APP.gpu.wrap(APP.buffer(12, usage).slice(..), DType::F32, [3]).unwrap();
    let buffer = APP.buffer(16, Use::COPY_SRC);
    assert_fails(APP.gpu.wrap(buffer.slice(8..), DType::F32, [3]), &["12 bytes", "8 bytes"]);
    assert_fails(APP.gpu.wrap(buffer.slice(2..), DType::F32, [3]), &["multiple of 4", "offset 2"]);
    assert_fails(APP.gpu.wrap(buffer.slice(..3), DType::U8, [3]), &["4 bytes", "3 bytes"]);
    assert_fails(APP.gpu.zeros(DType::F32, [usize::MAX, 2]), &["2^31"]);
    assert_fails(wrap(Use::UNIFORM).read(), &["COPY_SRC"]);

    let (mut session, x, y) = (negate(), APP.counting(&[3]), APP.zeros(&[3]));
    let (from, to) = (|| Bindings::new().input("x", &x), || Bindings::new().output("y", &y));
    let wrong: [(_, &[_]); 9] = [
        (to().input("x", &wrap(Use::UNIFORM)), &["input \"x\"", "COPY_SRC", "UNIFORM"]),
        (to().input("x", &App::new().zeros(&[3])), &["input \"x\"", "another `Gpu`"]),
        (to().input("x", &APP.zeros(&[3, 1])), &["\"x\"", "f32[3, 1]"]),
        (to(), &["\"x\"", "missing"]),
        (from().output("y", &wrap(Use::STORAGE)), &["output \"y\"", "COPY_DST"]),
        (from().output("y", &APP.zeros(&[2])), &["output \"y\" is f32[3]", "f32[2]"]),
        (from().output("y", &APP.gpu.zeros(DType::I32, [3]).unwrap()), &["output \"y\" is f32[3]", "i32[3]"]),
        (from().output("z", &y), &["no output \"z\"", "\"y\""]),
        (from().output("y", &y).output("y", &x), &["output \"y\" needs one tensor"]),
    ];
    APP.frame(|encoder| {
        // The second time round, plans for these sizes exist.
        for _ in 0..2 {
            wrong.iter().for_each(|(bindings, parts)| assert_fails(session.record(encoder, bindings), parts));
            session.record(encoder, &from().output("y", &wrap(Use::COPY_DST))).unwrap();
        }
        session.record(encoder, &from().output("y", &y)).unwrap();
    });
    assert_eq!(read(&y), [-1.0, -2.0, -3.0]);
}

#[test]
fn an_index_out_of_range_in_a_recorded_run_fails_the_next_check() {
    let mut session = APP.session("x: f32[3], i: i64[1] -> y: f32", "y = Gather(x, i)");
    let mut gather = |index: i64| {
        let bindings = Bindings::from([("x", &counting(&[3])), ("i", &Tensor::new([1], [index]).unwrap())]);
        APP.frame(|encoder| session.record(encoder, &bindings)).unwrap();
        session.check()
    };
    assert_fails(gather(3), &["node \"y\""]);
    gather(2).unwrap();
}

#[test]
fn a_buffer_that_is_another_devices_or_destroyed_is_an_error() {
    assert_fails(APP.gpu.wrap(App::new().buffer(8, Use::COPY_SRC).slice(..), DType::F32, [2]), &["of this device"]);
    let (buffer, mut session) = (APP.buffer(8, Use::COPY_SRC), negate());
    let gone = APP.gpu.wrap(buffer.slice(..), DType::F32, [2]).unwrap();
    buffer.destroy();
    assert_fails(session.run(Bindings::new().input("x", &gone)), &["destroyed"]);
    assert_eq!(session.run([("x", &counting(&[2]))]).unwrap()[0], floats(&[2], [-1, -2]));
}
