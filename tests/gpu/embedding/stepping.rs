//! Runs that are spread over frames.

use gridloom::ir::Module;
use gridloom::{Bindings, Model, Options};

use super::app::{APP, graph, read};
use super::calls::{Calls, SCHEDULING};
use crate::onnx::{assert_fails, counting, floats, tensor};

#[test]
fn one_heavy_dispatch_is_sliced_over_frames() {
    let model = graph("x: f32[n] -> y: f32", "y = Neg(x)");
    let mut session = model.session_with(&APP.gpu, &Options::default().slice(4)).unwrap();
    let y = APP.zeros(&[20_000]);
    let bindings = Bindings::from([("x", &counting(&[20_000]))]).output("y", &y);
    let prepared = session.prepare(&bindings).unwrap();
    assert!(prepared.commands() > 4 && prepared.dispatches().all(|(.., grid)| grid.iter().product::<u32>() <= 4));

    session.start(&bindings).unwrap();
    let mut written = 0;
    for frame in (0..prepared.commands().div_ceil(2)).rev() {
        let step = |encoder: &mut _| Calls::during(|| assert_eq!(session.record_step(encoder, 2).unwrap(), frame == 0));
        APP.frame(step).assert_none(SCHEDULING);
        let before = std::mem::replace(&mut written, read(&y).iter().filter(|&&value| value != 0.0).count());
        assert!(written > before);
    }
    assert_eq!(y.read().unwrap(), floats(&[20_000], (1..=20_000).map(|value| -value)));
    assert_fails(session.record_step(&mut APP.encoder(), 2), &["start"]);
}

#[test]
fn a_branch_on_data_says_that_it_needs_the_host_and_is_stepped() {
    let text = "func.func @main(%x: tensor<3xf32>, %flag: tensor<i1>) -> tensor<3xf32> {
                  %condition = tensor.extract %flag[] : tensor<i1>
                  %y = scf.if %condition -> tensor<3xf32> {
                    %square = arith.mulf %x, %x : tensor<3xf32>
                    scf.yield %square : tensor<3xf32>
                  } else {
                    %negative = arith.negf %x : tensor<3xf32>
                    scf.yield %negative : tensor<3xf32>
                  }
                  return %y : tensor<3xf32>
                }";
    let mut session = Module::parse(text).and_then(Model::from_module).unwrap().session(&APP.gpu).unwrap();
    let (x, y) = (APP.counting(&[3]), APP.zeros(&[3]));
    for (flag, expected) in [(true, [1.0, 4.0, 9.0]), (false, [-1.0, -2.0, -3.0])] {
        let flag = APP.gpu.upload(&tensor(&[], [flag])).unwrap();
        let bindings = Bindings::new().input("arg0", &x).input("arg1", &flag).output("result0", &y);
        let prepared = session.prepare(&bindings).unwrap();
        assert!(prepared.needs_host() && prepared.output_shape("result0").is_none());
        assert_fails(APP.frame(|encoder| session.record(encoder, &bindings)), &["cannot be recorded", "`step`"]);
        session.start(&bindings).unwrap();
        while session.step(1).unwrap().is_none() {
            APP.wait();
        }
        assert_eq!(read(&y), expected);
    }
}
