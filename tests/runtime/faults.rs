//! A device that is lost or out of memory, and runs that are cancelled.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use gridloom::{Bindings, Error, Gpu, Model, Options, Session};

use crate::support::{GPU, graph, model, ramp, run, scalar, vector};

fn negation() -> Model {
    graph("x: f32[n] -> y: f32", "y = Neg(x)")
}

#[track_caller]
fn assert_negates(session: &mut Session) {
    assert_eq!(run(session, &[vector(&[1f32, 2.0])]).unwrap()[0], vector(&[-1f32, -2.0]));
}

#[test]
fn a_lost_device_says_so_and_the_model_goes_on_to_a_new_one() {
    let (model, gpu) = (negation(), Gpu::new().unwrap());
    let [mut warm, mut cold, mut midway] = [(); 3].map(|()| model.session(&gpu).unwrap());
    assert_negates(&mut warm);
    let tensor = gpu.upload(&ramp(&[2])).unwrap();
    midway.start([("x", &ramp(&[2]))]).unwrap();
    gpu.device().destroy();
    let step = |session: &mut Session| (0..1000).try_for_each(|_| session.step(1).map(drop));
    let outcomes = [
        step(&mut midway),
        run(&mut warm, &[ramp(&[2])]).map(drop),
        run(&mut warm, &[ramp(&[2])]).map(drop),
        run(&mut cold, &[ramp(&[0])]).map(drop),
        pollster::block_on(cold.run_async([("x", &ramp(&[5]))])).map(drop),
        warm.profile([("x", &ramp(&[2]))]).map(drop),
        warm.check(),
        tensor.read().map(drop),
        negation().session(&gpu).and_then(|mut session| run(&mut session, &[ramp(&[3])])).map(drop),
    ];
    assert!(outcomes.iter().all(|outcome| matches!(outcome, Err(Error::DeviceLost))), "{outcomes:#?}");
    assert_negates(&mut model.session(&GPU).unwrap());
}

/// A software adapter's memory is the process's, so a cap on that exhausts it without harm to the machine. Newer
/// versions of lavapipe crash instead of reporting it.
#[test]
fn running_out_of_memory_is_an_error_and_the_session_goes_on() {
    const CAPPED: &str = "GRIDLOOM_TEST_IS_CAPPED";
    if !GPU.info().name.contains("llvmpipe") || !GPU.info().driver_info.starts_with("Mesa 22.") {
        return eprintln!("this needs the lavapipe of Mesa 22, as in Debian 12");
    }
    if std::env::var_os(CAPPED).is_none() {
        let mut child = Command::new("sh");
        child
            .args(["-c", "ulimit -v 4000000 && exec \"$0\" running_out_of_memory"])
            .arg(std::env::current_exe().unwrap());
        // Each thread would reserve memory of its own.
        let done =
            child.envs([CAPPED, "LP_NUM_THREADS", "RAYON_NUM_THREADS"].map(|name| (name, "1"))).output().unwrap();
        let report = String::from_utf8_lossy(&done.stdout);
        return assert!(done.status.success() && report.contains("1 passed"), "{report}");
    }
    let mut session = graph("x: f32[1], n: i64[1] -> y: f32", "y = Expand(x, n)").session(&GPU).unwrap();
    for _ in 0..2 {
        let outcome = run(&mut session, &[ramp(&[1]), vector(&[2_000_000_000i64])]);
        assert!(matches!(outcome, Err(Error::OutOfMemory(_))), "{outcome:?}");
        assert_eq!(run(&mut session, &[vector(&[7f32]), vector(&[3i64])]).unwrap()[0], vector(&[7f32; 3]));
    }
    assert!(session.statistics().device_bytes < 1 << 20);
}

/// Goes round for ever if `%endless`. `@started` is called first, and `BODY` in each turn.
const LOOP: &str = "
    func.func private @started()
    func.func @main(%endless: i1, %x: memref<4xf32>) -> i1 {
      func.call @started() : () -> ()
      %c0 = arith.constant 0 : index
      cf.br ^turn
    ^turn:
      BODY
      cf.cond_br %endless, ^turn, ^done
    ^done:
      return %endless : i1
    }";

#[test]
fn a_loop_that_never_ends_can_be_cancelled_from_another_thread() {
    let waits_for_the_device = "%v = memref.load %x[%c0] : memref<4xf32>\n memref.store %v, %x[%c0] : memref<4xf32>";
    for body in ["", waits_for_the_device] {
        let (sender, receiver) = std::sync::mpsc::channel();
        let started = move |_: &[_]| Ok(sender.send(()).map(|()| Vec::new())?);
        let options = Options::default().import("started", [], [], started);
        let mut session = model(&LOOP.replace("BODY", body)).session_with(&GPU, &options).unwrap();
        let bindings = |endless| Bindings::new().input("arg0", &scalar(endless)).input("arg1", &ramp(&[4]));
        let flag = Arc::new(AtomicBool::new(false));
        let outcome = std::thread::scope(|scope| {
            let running = scope.spawn(|| session.run(bindings(true).cancelled_by(flag.clone())));
            receiver.recv().unwrap();
            flag.store(true, Ordering::Relaxed);
            running.join().unwrap()
        });
        assert!(matches!(outcome, Err(Error::Cancelled)), "{outcome:?}");

        session.start(bindings(true)).unwrap();
        assert!((0..3).all(|_| session.step(1).unwrap().is_none()));
        assert_eq!(session.run(bindings(false)).unwrap()[0], scalar(false));
    }
}
