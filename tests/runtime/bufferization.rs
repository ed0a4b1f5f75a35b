//! Control flow on tensors: each buffer holds the right value, and is released in time.

use gridloom::Tensor;

use crate::support::{assert_fails, floats, ramp, run, scalar, session, vector};

#[test]
fn results_may_be_arguments_constants_or_repeated() {
    let mut session = session(
        "func.func @main(%x: tensor<?xf32>) -> (tensor<?xf32>, tensor<3xi1>, tensor<?xf32>, tensor<?xf32>, index) {
           %c0 = arith.constant 0 : index
           %flags = arith.constant dense<[true, false, true]> : tensor<3xi1>
           %y = arith.addf %x, %x : tensor<?xf32>
           %length = tensor.dim %y, %c0 : tensor<?xf32>
           return %x, %flags, %y, %y, %length : tensor<?xf32>, tensor<3xi1>, tensor<?xf32>, tensor<?xf32>, index
         }",
    );
    for length in [3, 0, 70, 3] {
        let doubled = vector(&(0..length).map(|at| 2.0 * at as f32).collect::<Vec<_>>());
        let outputs: Vec<_> =
            run(&mut session, &[ramp(&[length])]).unwrap().into_iter().map(|(_, tensor)| tensor).collect();
        assert_eq!(
            outputs,
            [ramp(&[length]), vector(&[true, false, true]), doubled.clone(), doubled, scalar(length as i64)]
        );
    }
}

#[test]
fn a_long_loop_that_swaps_its_tensors_takes_the_memory_of_one_turn() {
    let mut session = session(
        "func.func @main(%x: tensor<1000xi32>, %turns: index) -> tensor<1000xi32> {
           %c0 = arith.constant 0 : index
           %c1 = arith.constant 1 : index
           %last:2 = scf.for %turn = %c0 to %turns step %c1 iter_args(%a = %x, %b = %x) -> (tensor<1000xi32>, tensor<1000xi32>) {
             %sum = arith.addi %a, %b : tensor<1000xi32>
             scf.yield %b, %sum : tensor<1000xi32>, tensor<1000xi32>
           }
           return %last#0 : tensor<1000xi32>
         }",
    );
    let x: Vec<i32> = (0..1000).collect();
    // The longest takes more than one segment.
    for turns in [0, 1, 10, 17_000] {
        let factor = (0..turns).fold((1i32, 1i32), |(a, b), _| (b, a.wrapping_add(b))).0;
        let outputs = run(&mut session, &[vector(&x), scalar(turns as i64)]).unwrap();
        assert!(
            outputs[0] == vector(&x.iter().map(|x| x.wrapping_mul(factor)).collect::<Vec<_>>()),
            "after {turns} turns"
        );
        assert_eq!(session.statistics().dispatches, turns);
        assert!(session.statistics().device_bytes < 10 * 4000, "{session:?}");
    }
}

#[test]
fn a_branch_may_yield_a_tensor_that_is_needed_later() {
    let mut session = session(
        "func.func @main(%x: tensor<3xf32>, %flag: tensor<i1>) -> (tensor<3xf32>, tensor<3xf32>) {
           %double = arith.addf %x, %x : tensor<3xf32>
           %square = arith.mulf %x, %x : tensor<3xf32>
           %condition = tensor.extract %flag[] : tensor<i1>
           %chosen = scf.if %condition -> tensor<3xf32> {
             scf.yield %double : tensor<3xf32>
           } else {
             %negative = arith.negf %square : tensor<3xf32>
             scf.yield %negative : tensor<3xf32>
           }
           %sum = arith.addf %chosen, %double : tensor<3xf32>
           return %sum, %double : tensor<3xf32>, tensor<3xf32>
         }",
    );
    for (flag, sum) in [(true, [4.0, 12.0, 20.0]), (false, [1.0, -3.0, -15.0]), (true, [4.0, 12.0, 20.0])] {
        let outputs = run(&mut session, &[vector(&[1f32, 3.0, 5.0]), scalar(flag)]).unwrap();
        assert_eq!([floats(&outputs[0]), floats(&outputs[1])], [sum, [2.0, 6.0, 10.0]]);
    }
}

#[test]
fn a_size_may_change_on_each_turn_of_a_loop() {
    let mut session = session(
        "func.func @main(%x: tensor<?xf32>, %least: index) -> tensor<?xf32> {
           %c0 = arith.constant 0 : index
           %long = scf.while (%v = %x) : (tensor<?xf32>) -> tensor<?xf32> {
             %length = tensor.dim %v, %c0 : tensor<?xf32>
             %is_short = arith.cmpi slt, %length, %least : index
             scf.condition(%is_short) %v : tensor<?xf32>
           } do {
           ^bb0(%w: tensor<?xf32>):
             %named = tensor.cast %w : tensor<?xf32> to tensor<?xf32, #gl.sizes<z0>>
             %negative = arith.negf %named : tensor<?xf32, #gl.sizes<z0>>
             %joined = gl.concat<axis = 0>(%named, %negative) : tensor<?xf32, #gl.sizes<z0 * 2>>
             %next = tensor.cast %joined : tensor<?xf32, #gl.sizes<z0 * 2>> to tensor<?xf32>
             scf.yield %next : tensor<?xf32>
           }
           return %long : tensor<?xf32>
         }",
    );
    assert_eq!(
        floats(&run(&mut session, &[vector(&[1f32, 2.0]), scalar(5i64)]).unwrap()[0]),
        [1.0, 2.0, -1.0, -2.0, -1.0, -2.0, 1.0, 2.0]
    );
    assert_eq!(run(&mut session, &[ramp(&[3]), scalar(3000i64)]).unwrap()[0].shape(), [3072]);
}

#[test]
fn functions_on_tensors_may_recurse_and_be_passed_around() {
    let mut session = session(
        "func.func @double(%x: tensor<?xf32>) -> tensor<?xf32> {
           %y = arith.addf %x, %x : tensor<?xf32>
           return %y : tensor<?xf32>
         }
         func.func @repeat(%f: (tensor<?xf32>) -> tensor<?xf32>, %x: tensor<?xf32>, %times: i32) -> tensor<?xf32> {
           %zero = arith.constant 0 : i32
           %one = arith.constant 1 : i32
           %done = arith.cmpi eq, %times, %zero : i32
           cf.cond_br %done, ^end(%x : tensor<?xf32>), ^more
         ^more:
           %y = func.call_indirect %f(%x) : (tensor<?xf32>) -> tensor<?xf32>
           %fewer = arith.subi %times, %one : i32
           %z = func.call @repeat(%f, %y, %fewer) : ((tensor<?xf32>) -> tensor<?xf32>, tensor<?xf32>, i32) -> tensor<?xf32>
           cf.br ^end(%z : tensor<?xf32>)
         ^end(%result: tensor<?xf32>):
           return %result : tensor<?xf32>
         }
         func.func @main(%x: tensor<2xf32>, %times: i32) -> tensor<2xf32> {
           %f = func.constant @double : (tensor<?xf32>) -> tensor<?xf32>
           %any = tensor.cast %x : tensor<2xf32> to tensor<?xf32>
           %y = func.call @repeat(%f, %any, %times) : ((tensor<?xf32>) -> tensor<?xf32>, tensor<?xf32>, i32) -> tensor<?xf32>
           %two = tensor.cast %y : tensor<?xf32> to tensor<2xf32>
           return %two : tensor<2xf32>
         }",
    );
    for (times, factor) in [(0i32, 1.0), (5, 32.0)] {
        assert_eq!(
            floats(&run(&mut session, &[vector(&[1f32, 3.0]), scalar(times)]).unwrap()[0]),
            [factor, 3.0 * factor]
        );
    }
}

#[test]
fn sizes_that_must_be_equal_are_checked() {
    let mut session = session(
        "func.func @main(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
           %sum = arith.addf %a, %b : tensor<?xf32>
           return %sum : tensor<?xf32>
         }",
    );
    assert_eq!(floats(&run(&mut session, &[ramp(&[3]), ramp(&[3])]).unwrap()[0]), [0.0, 2.0, 4.0]);
    assert_fails(run(&mut session, &[ramp(&[3]), ramp(&[2])]), &[":2:", "size of axis 0"]);
}

#[test]
fn what_a_cast_claims_of_a_size_is_checked() {
    let mut session = session(
        "func.func @main(%a: tensor<?xf32, #gl.sizes<s0>>, %b: tensor<?xf32>) -> tensor<?xf32, #gl.sizes<s0 * 2>> {
           %twice = tensor.cast %b : tensor<?xf32> to tensor<?xf32, #gl.sizes<s0 * 2>>
           return %twice : tensor<?xf32, #gl.sizes<s0 * 2>>
         }",
    );
    assert_eq!(run(&mut session, &[ramp(&[2]), ramp(&[4])]).unwrap()[0], ramp(&[4]));
    assert_fails(run(&mut session, &[ramp(&[2]), ramp(&[3])]), &[":2:", "must be s0 * 2"]);
    assert_fails(run(&mut session, &[ramp(&[0]), ramp(&[0])]), &["axis 0 of argument 0 must be at least 1"]);
}

#[test]
fn the_host_reads_elements_of_inputs_results_and_constants() {
    let mut session = session(
        "func.func @main(%x: tensor<2x?xi16>, %at: index) -> (i16, f64) {
           %c1 = arith.constant 1 : index
           %table = arith.constant dense<[0.5, 1.5, 2.5]> : tensor<3xf64>
           %y = arith.muli %x, %x : tensor<2x?xi16>
           %a = tensor.extract %x[%c1, %at] : tensor<2x?xi16>
           %b = tensor.extract %y[%c1, %at] : tensor<2x?xi16>
           %sum = arith.addi %a, %b : i16
           %entry = tensor.extract %table[%at] : tensor<3xf64>
           return %sum, %entry : i16, f64
         }",
    );
    let x = Tensor::new([2, 3], [1i16, 2, 3, 4, 5, -6]).unwrap();
    let outputs = run(&mut session, &[x.clone(), scalar(2i64)]).unwrap();
    assert_eq!([&outputs[0], &outputs[1]], [&scalar(30i16), &scalar(2.5f64)]);
    assert_fails(run(&mut session, &[x, scalar(3i64)]), &[":5:", "[1, 3] is outside the shape [2, 3]"]);
}
