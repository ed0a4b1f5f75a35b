//! Programs on buffers: transfers, hand-written kernels, imports, and what they may do wrong.

use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};

use gridloom::{DType, Options, Tensor};

use crate::support::{GPU, assert_fails, cramped, floats, model, ramp, run, scalar, session, vector};

#[test]
fn a_dma_sees_the_device_as_it_was_at_its_start() {
    let mut session = session(
        "func.func @main(%host: memref<6xf32, 1>) -> (memref<3x4xf32>, memref<3xf32, 1>) {
           %c0 = arith.constant 0 : index
           %c1 = arith.constant 1 : index
           %c2 = arith.constant 2 : index
           %c3 = arith.constant 3 : index
           %c4 = arith.constant 4 : index
           %c6 = arith.constant 6 : index
           %nine = arith.constant 9.0 : f32
           %tag = memref.alloc() : memref<1xi32, 1>
           %grid = memref.alloc() : memref<3x4xf32>
           %column = memref.alloc() : memref<3xf32, 1>
           seq.static_fill<f32 -1.0, offset = 0, length = 48>(%grid)
           memref.dma_start %host[%c0], %grid[%c0, %c1], %c6, %tag[%c0], %c4, %c2 : memref<6xf32, 1>, memref<3x4xf32>, memref<1xi32, 1>
           memref.dma_wait %tag[%c0], %c6 : memref<1xi32, 1>
           memref.dma_start %grid[%c0, %c2], %column[%c0], %c3, %tag[%c0], %c4, %c1 : memref<3x4xf32>, memref<3xf32, 1>, memref<1xi32, 1>
           memref.store %nine, %grid[%c1, %c2] : memref<3x4xf32>
           memref.dma_wait %tag[%c0], %c3 : memref<1xi32, 1>
           %last = memref.load %column[%c2] : memref<3xf32, 1>
           memref.store %last, %grid[%c0, %c0] : memref<3x4xf32>
           return %grid, %column : memref<3x4xf32>, memref<3xf32, 1>
         }",
    );
    let outputs = run(&mut session, &[ramp(&[6])]).unwrap();
    assert_eq!(floats(&outputs[0]), [5.0, 0.0, 1.0, -1.0, -1.0, 2.0, 9.0, -1.0, -1.0, 4.0, 5.0, -1.0]);
    assert_eq!(floats(&outputs[1]), [1.0, 3.0, 5.0]);
}

#[test]
fn a_load_on_the_host_sees_the_store_before_it() {
    for (element, dtype, bytes, sums) in [
        ("i8", DType::I8, vec![1, 2, 3, 4, 5], vec![1, 3, 6, 10, 15]),
        ("i4", DType::I4, vec![0x21, 0x13, 0x02], vec![0x31, 0x76, 0x09]),
    ] {
        let mut session = session(&format!(
            "func.func @main(%v: memref<?x{element}>) -> memref<?x{element}> {{
               %c1 = arith.constant 1 : index
               %length = seq.length(%v) : index
               scf.for %at = %c1 to %length step %c1 {{
                 %before = arith.subi %at, %c1 : index
                 %a = memref.load %v[%before] : memref<?x{element}>
                 %b = memref.load %v[%at] : memref<?x{element}>
                 %sum = arith.addi %a, %b : {element}
                 memref.store %sum, %v[%at] : memref<?x{element}>
               }}
               return %v : memref<?x{element}>
             }}"
        ));
        let outputs = run(&mut session, &[Tensor::from_bytes(dtype, [5], bytes).unwrap()]).unwrap();
        assert_eq!(outputs[0].bytes(), &sums);
    }
}

/// Makes `count[0]` multiples of `step`, so its size depends on data.
const MULTIPLES: &str = r#"gl.executable @e {
  gl.entry @multiples(%out: memref<?xi64> write, %step: i64, %length: index) tile [4, 1, 1] workgroup [4, 1, 1] {
    %c4 = arith.constant 4 : index
    %zero = arith.constant 0 : i64
    %group = gl.workgroup_id<x> : index
    %lane = gl.local_id<x> : index
    %first = arith.muli %group, %c4 : index
    %at = arith.addi %first, %lane : index
    %moves = arith.cmpi ne, %step, %zero : i64
    cf.assert %moves, "the step is zero"
    %inside = arith.cmpi ult, %at, %length : index
    scf.if %inside {
      %wide = arith.index_castui %at : index to i64
      %multiple = arith.muli %wide, %step : i64
      memref.store %multiple, %out[%at] : memref<?xi64>
    }
  }
}
func.func @main(%count: memref<1xi64>, %step: i64) -> memref<?xi64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %wide = memref.load %count[%c0] : memref<1xi64>
  %length = arith.index_cast %wide : i64 to index
  %out = memref.alloc(%length) : memref<?xi64>
  seq.dynamic_dispatch @e::@multiples[%length, %c1, %c1](%out, %step, %length)
  return %out : memref<?xi64>
}"#;

#[test]
fn a_kernel_runs_over_a_workload_that_depends_on_data() {
    let mut session = model(MULTIPLES).session(&cramped(256)).unwrap();
    let mut multiples = |count: i64, step: i64| run(&mut session, &[vector(&[count]), scalar(step)]);
    for count in [3, 0, 31, 3] {
        assert_eq!(multiples(count, -1 << 40).unwrap()[0], vector(&(0..count).map(|at| -at << 40).collect::<Vec<_>>()));
    }
    assert_fails(multiples(3, 0), &[":10:", "the step is zero"]);
    assert!(multiples(0, 0).is_ok(), "an empty workload does nothing");
    assert_fails(multiples(-2, 1), &[":24:", "[-2]"]);
    assert_fails(multiples((1 << 31) + 1, 1), &[":24:", "2^31"]);
    assert_fails(multiples(33, 1), &[":25:", "264 bytes"]);
}

#[test]
fn a_released_buffer_cannot_be_used() {
    let mut session = session(
        "func.func @main(%x: memref<2xf32>, %release: i1) -> memref<2xf32> {
           scf.if %release {
             memref.dealloc %x : memref<2xf32>
           }
           return %x : memref<2xf32>
         }",
    );
    assert_eq!(run(&mut session, &[ramp(&[2]), scalar(false)]).unwrap()[0], ramp(&[2]));
    assert_fails(run(&mut session, &[ramp(&[2]), scalar(true)]), &[":5:", "released"]);
}

#[test]
fn endless_recursion_is_an_error() {
    let mut session = session("func.func @main() {\n func.call @main() : () -> ()\n return\n}");
    assert_fails(session.run([]), &[":2:", "nested more than"]);
}

#[test]
fn offsets_and_ranges_are_computed_at_run_time() {
    let mut session = session(
        "func.func @main(%x: memref<?x?xf32>, %row: index, %rows: index, %columns: index) -> (index, index, index) {
           %c0 = arith.constant 0 : index
           %c1 = arith.constant 1 : index
           %height, %width = seq.shape(%x) : index, index
           %offset = seq.compute_offset<element_bytes = 4>(%height, %width, %row, %c1) : index
           %start, %length = seq.compute_range<element_bytes = 4>(%height, %width, %row, %c0, %rows, %columns) : index, index
           return %offset, %start, %length : index, index, index
         }",
    );
    let mut block = |columns: i64| run(&mut session, &[ramp(&[4, 5]), scalar(1i64), scalar(2i64), scalar(columns)]);
    assert!(block(5).unwrap().iter().map(|(_, tensor)| tensor).eq(&[24i64, 20, 40].map(scalar)));
    assert_fails(block(4), &[":6:", "not contiguous"]);
}

const COUNTER: &str = "func.func private @next(i32) -> i32
func.func @main(%step: i32) -> (i32, memref<2xi32>) {
  %first = func.call @next(%step) : (i32) -> i32
  %pair = seq.call_import @pair(%first) : memref<2xi32>
  return %first, %pair : i32, memref<2xi32>
}";

#[test]
fn imports_are_called_on_every_run() {
    let total = Arc::new(AtomicI32::new(0));
    let next = move |arguments: &[Tensor]| match arguments[0].as_slice()?[0] {
        0 => Err("no step".into()),
        step => Ok(vec![scalar(total.fetch_add(step, Ordering::Relaxed))]),
    };
    let pair = |arguments: &[Tensor]| {
        let first: i32 = arguments[0].as_slice()?[0];
        Ok(vec![vector(&vec![first; if first < 10 { 2 } else { 3 }])])
    };
    let options = Options::default().import("next", [DType::I32], [DType::I32], next).import(
        "pair",
        [DType::I32],
        [DType::I32],
        pair,
    );
    let mut session = model(COUNTER).session_with(&GPU, &options).unwrap();
    for total in [0, 5] {
        let outputs = run(&mut session, &[scalar(5)]).unwrap();
        assert_eq!([&outputs[0], &outputs[1]], [&scalar(total), &vector(&[total; 2])]);
    }
    assert_fails(run(&mut session, &[scalar(5)]), &["\"pair\" returned [i32[3]]", "memref<2xi32>"]);
    assert_fails(run(&mut session, &[scalar(0)]), &["\"next\" failed: no step"]);
}

#[test]
fn a_missing_or_mistyped_import_fails_when_the_session_is_made() {
    let options = Options::default().import("next", [DType::I32], [DType::I32], |arguments| Ok(arguments.to_vec()));
    assert_fails(model(COUNTER).session_with(&GPU, &options), &["\"pair\"", "Options::import"]);
    let options = options.import("pair", [DType::F32], [DType::I32], |arguments| Ok(arguments.to_vec()));
    assert_fails(model(COUNTER).session_with(&GPU, &options), &["\"pair\"", "[F32] -> [I32]"]);
}
