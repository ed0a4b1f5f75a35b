//! One program for all sizes, and what is pinned when that is not possible.

use gridloom::ir::{Module, OpKind};
use gridloom::{Options, Phase, Result, Target};

use crate::models::*;

fn general(signature: &str, nodes: &str) -> Result<Module> {
    load(&model(signature, nodes))?.compile(&Target::baseline(), Phase::Import, &Options::default())
}

/// The sizes of the general program's first result, and how many assumptions it checks.
fn sizes(signature: &str, nodes: &str) -> (String, usize) {
    let module = general(signature, nodes).unwrap();
    gridloom::ir::verify(&module).unwrap();
    let result = module.yielded(module.body(module.main().unwrap().0))[0];
    let assumptions = module.all_ops().into_iter().filter(|&op| matches!(module[op].kind, OpKind::Require(_))).count();
    (format!("{:?}", module.ty(result).shape()), assumptions)
}

const SPLIT_INTO_HEADS: &str = "
    shape = Shape(x)
    length = Gather(shape, 1)
    listed = Unsqueeze(length, [0])
    target = Concat([0], listed, [-1 2], axis=0)
    y = Reshape(x, target)";

#[test]
fn arithmetic_on_shapes_is_followed() {
    assert_eq!(sizes("x: f32[b n 6] -> y: f32", SPLIT_INTO_HEADS), ("[s0, s1, 3, 2]".into(), 0));
    let expand =
        "shape = Shape(x)\nis_kept = Equal(shape, -1)\ntarget = Where(is_kept, 1, shape)\ny = Expand(1.0, target)";
    assert_eq!(sizes("x: f32[b n] -> y: f32", expand), ("[s0, s1]".into(), 0));
    let through_floats = "
        shape = Shape(x)
        real = Cast(shape, to=1)
        scaled = Mul(real, 1.5)
        whole = Cast(scaled, to=7)
        y = ConstantOfShape(whole)";
    assert_eq!(sizes("x: f32[n] -> y: f32", through_floats).1, 0);
    let outputs = run(&load(&model("x: f32[n] -> y: f32", through_floats)).unwrap(), &[counting(&[5])]).unwrap();
    assert_eq!(outputs[0].shape(), [7]);
}

#[test]
fn arithmetic_on_shapes_costs_no_dispatch() {
    let nodes = format!("{SPLIT_INTO_HEADS}\nz = Relu(y)");
    let mut session = session(&load(&model("x: f32[b n 6] -> z: f32", &nodes)).unwrap()).unwrap();
    for (batch, length) in [(2, 3), (1, 1), (3, 5)] {
        let outputs = run_in(&mut session, &[counting(&[batch, length, 6])]).unwrap();
        assert_eq!(outputs[0], counting(&[batch, length, 3, 2]));
        assert_eq!(session.statistics().dispatches, 1);
    }
}

#[test]
fn a_slice_of_a_table_is_taken_to_fit() {
    let nodes = "length = Shape(x)\npositions = Slice([1.0 2.0 3.0], [0], length)\ny = Add(x, positions)";
    assert_eq!(sizes("x: f32[n] -> y: f32", nodes), ("[s0]".into(), 1));
    let model = load(&model("x: f32[n] -> y: f32", nodes)).unwrap();
    assert_eq!(run(&model, &[counting(&[2])]).unwrap()[0], floats(&[2], [2, 4]));
    assert_fails(run(&model, &[counting(&[4])]), &["node \"y\"", "[4] and [3] cannot be broadcast"]);
}

#[test]
fn sizes_that_must_agree_get_one_name() {
    assert_eq!(sizes("a: f32[n], b: f32[n] -> y: f32", "y = Add(a, b)"), ("[s0]".into(), 0));
    assert_eq!(sizes("a: f32[n], b: f32[m] -> y: f32, z: f32", "y = Relu(b)\nz = Add(a, b)"), ("[s0]".into(), 1));
    let rows_of_another = "rows = Shape(a)\ntarget = Concat(rows, [-1], axis=0)\ny = Reshape(b, target)";
    assert_eq!(sizes("a: f32[n], b: f32[m k] -> y: f32", rows_of_another), ("[s0, s2]".into(), 1));
}

#[test]
fn a_run_that_breaks_an_assumption_still_gives_the_right_result() {
    let mut session = session(&load(&model("a: f32[n], b: f32[m] -> y: f32", "y = Add(a, b)")).unwrap()).unwrap();
    for (lengths, sum) in [([2, 2], &[2, 4][..]), ([1, 3], &[2, 3, 4]), ([0, 1], &[]), ([3, 3], &[2, 4, 6])] {
        let outputs = run_in(&mut session, &lengths.map(|length| counting(&[length]))).unwrap();
        assert_eq!(outputs[0], floats(&[sum.len()], sum.iter().copied()));
    }
}

#[test]
fn sizes_can_be_results() {
    let nodes = "z = Shape(a)\nlength = Size(a)\ny = Range(length, 0, -2)";
    check(nodes, &[counting(&[5])], &[tensor(&[3], [5i64, 3, 1]), tensor(&[1], [5i64])]);
}

#[test]
fn only_what_decides_structure_is_pinned() {
    let reduced = general("x: f32[n 2], axes: i64[1] -> y: f32", "y = ReduceSum(x, axes)");
    assert_fails(reduced, &[r#"the values of ["axes"]"#]);
    assert_fails(general("x: f32 -> y: f32", "y = Relu(x)"), &["the sizes of its inputs"]);
    assert!(general("x: f32[n], at: i64[1], low: f32[] -> y: f32", "p = Gather(x, at)\ny = Clip(p, low)").is_ok());
}
