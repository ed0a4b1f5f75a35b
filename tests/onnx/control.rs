//! Branches, loops, sequences and optionals.

use gridloom::{Model, Result, Tensor};

use crate::models::proto::GraphProto;
use crate::models::*;

/// A subgraph's name, as an attribute's value has it, its signature and its nodes.
type Subgraph<'a> = (&'a str, &'a str, &'a str);

fn nested(signature: &str, nodes: &str, subgraphs: &[Subgraph]) -> Result<Model> {
    fn fill(outer: &mut GraphProto, subgraphs: &[Subgraph]) {
        for attribute in outer.node.iter_mut().flat_map(|node| &mut node.attribute) {
            if let Some((_, signature, nodes)) = subgraphs.iter().find(|(name, ..)| name.as_bytes() == attribute.s()) {
                fill(attribute.g.insert(graph(signature, nodes)), subgraphs);
            }
        }
    }
    let mut model = model(signature, nodes);
    fill(model.graph.as_mut().unwrap(), subgraphs);
    load(&model)
}

/// Checks several runs, each its inputs and its outputs, in one session.
#[track_caller]
fn check_runs(model: Result<Model>, runs: &[(&[Tensor], &[Tensor])]) {
    let mut session = session(&model.unwrap()).unwrap();
    for (inputs, expected) in runs {
        let outputs = run_in(&mut session, inputs).unwrap();
        assert_eq!(outputs.len(), expected.len());
        outputs.iter().zip(*expected).for_each(|((name, actual), expected)| assert_close(actual, expected, name));
    }
}

fn row<const N: usize>(elements: [i32; N]) -> Tensor {
    floats(&[N], elements)
}

fn integer(number: i64) -> Tensor {
    tensor(&[], [number])
}

const IS_POSITIVE: &str = "sum = ReduceSum(x)\nc = Greater(sum, 0.0)\n";
const LENGTH: &str = "shape = Shape(x)\nn = Gather(shape, 0)\n";
const CHOICE: &str = "y = If(c, then_branch=yes, else_branch=no)";

#[test]
fn branches_on_data_may_differ_in_size() {
    let arms = [("yes", "-> a: f32", "a = Concat(x, x, axis=0)"), ("no", "-> b: f32", "b = Neg(x)")];
    check_runs(
        nested("x: f32[n] -> y: f32", &format!("{IS_POSITIVE}{CHOICE}"), &arms),
        &[(&[row([1, 2])], &[row([1, 2, 1, 2])]), (&[row([1, -5])], &[row([-1, 5])])],
    );
}

#[test]
fn a_size_that_a_branch_leaves_open_may_be_broadcast() {
    let arms = [("yes", "-> a: f32", "a = ReduceSum(x)"), ("no", "-> x: f32", "")];
    check_runs(
        nested("x: f32[n] -> z: f32", &format!("{IS_POSITIVE}{CHOICE}\nz = Add(y, x)"), &arms),
        &[(&[row([1, 2])], &[row([4, 5])]), (&[row([1, -5])], &[row([2, -10])])],
    );
}

#[test]
fn branches_may_differ_in_rank_only_if_sizes_choose() {
    let arms = [("yes", "-> a: f32", "a = Squeeze(x, [0])"), ("no", "-> x: f32", "")];
    check_runs(
        nested("x: f32[n] -> y: f32", &format!("{LENGTH}c = Equal(n, 1)\n{CHOICE}"), &arms),
        &[(&[row([1, 2])], &[row([1, 2])]), (&[row([7])], &[floats(&[], [7])])],
    );
    let arms = [("yes", "-> a: f32", "a = Unsqueeze(x, [0])"), arms[1]];
    let model = nested("x: f32[100] -> y: f32", &format!("{IS_POSITIVE}{CHOICE}"), &arms).unwrap();
    assert_fails(session(&model), &["node \"y\"", "rank 2", "rank 1"]);
}

#[test]
fn a_branch_that_does_not_fit_fails_only_when_it_is_taken() {
    let arms = [("yes", "-> x: f32", ""), ("no", "-> b: f32", "b = Reshape(x, [3])")];
    let model = nested("x: f32[2] -> y: f32", &format!("{IS_POSITIVE}{CHOICE}"), &arms).unwrap();
    assert_eq!(run(&model, &[row([1, 2])]).unwrap()[0], row([1, 2]));
    assert_fails(run(&model, &[row([-1, -2])]), &["y/else_branch/b", "cannot take the shape [3]"]);
}

#[test]
fn unsupported_nodes_in_subgraphs_are_all_listed() {
    let arms = [("yes", "-> a: f32", "a = Frobnicate(x)"), ("no", "-> b: f32", "b = Relu(x, slope=2)")];
    let model = nested("x: f32[2], c: bool[] -> y: f32", CHOICE, &arms);
    assert_fails(model, &["y/then_branch/a", "Frobnicate", "y/else_branch/b", "slope"]);
}

#[test]
fn a_loop_stops_on_data_and_stacks_what_it_scans() {
    let body = (
        "step",
        "i: i64, c: bool, v: f32 -> d: bool, w: f32, v: f32, i: i64",
        "w = Add(v, v)\nmost = ReduceMax(w)\nd = Less(most, 10.0)",
    );
    check_runs(
        nested("x: f32[n] -> y: f32, all: f32, steps: i64", "y, all, steps = Loop(_, _, x, body=step)", &[body]),
        &[
            (&[row([1, 2])], &[row([8, 16]), floats(&[3, 2], [1, 2, 2, 4, 4, 8]), tensor(&[3], [0i64, 1, 2])]),
            (&[row([9, 0, 1])], &[row([18, 0, 2]), floats(&[1, 3], [9, 0, 1]), tensor(&[1], [0i64])]),
        ],
    );
}

#[test]
fn what_a_loop_carries_may_grow_and_it_may_not_run() {
    let body = ("step", "i: i64, c: bool, v: f32 -> c: bool, w: f32", "sum = ReduceSum(v)\nw = Concat(v, sum, axis=0)");
    check_runs(
        nested("x: f32[n], k: i64[] -> y: f32", "y = Loop(k, _, x, body=step)", &[body]),
        &[(&[row([1, 2]), integer(3)], &[row([1, 2, 3, 6, 12])]), (&[row([1, 2]), integer(-1)], &[row([1, 2])])],
    );
}

#[test]
fn a_first_iteration_may_broadcast_the_state() {
    let body = ("step", "i: i64, c: bool, v: f32 -> c: bool, w: f32", "row = Gather(x, i)\nw = Add(v, row)");
    for start in ["0.0", "[0.0]"] {
        let model = nested("x: f32[n 2] -> y: f32", &format!("{LENGTH}y = Loop(n, _, {start}, body=step)"), &[body]);
        check_runs(model, &[(&[counting(&[3, 2])], &[row([9, 12])])]);
    }
}

#[test]
fn carried_integers_keep_64_bits() {
    let body = ("step", "i: i64, c: bool, p: i64, q: i64 -> c: bool, q: i64, r: i64", "r = Add(p, q)");
    let model = nested("-> y: i64", "y, next = Loop(80, _, 0, 1, body=step)", &[body]);
    check_runs(model, &[(&[], &[integer(23_416_728_348_467_685)])]);
}

#[test]
fn a_counter_stays_on_the_host() {
    let body = (
        "step",
        "i: i64, c: bool, p: i64, v: f32 -> d: bool, q: i64, w: f32",
        "q = Add(p, 2)\nd = Less(q, n)\nw = Add(v, x)",
    );
    let model =
        nested("x: f32[n] -> y: f32", &format!("{LENGTH}end, y = Loop(_, _, 0, x, body=step)"), &[body]).unwrap();
    let mut session = session(&model).unwrap();
    assert_eq!(run_in(&mut session, &[counting(&[5])]).unwrap()[0], row([4, 8, 12, 16, 20]));
    assert_eq!(session.statistics().dispatches, 3);
}

#[test]
fn a_loop_that_cannot_end_is_refused() {
    let body = ("step", "i: i64, c: bool, v: f32 -> c: bool, w: f32", "w = Neg(v)");
    let model = nested("x: f32[2] -> y: f32", "y = Loop(_, _, x, body=step)", &[body]).unwrap();
    assert_fails(session(&model), &["node \"y\"", "never ends"]);
}

#[test]
fn a_long_scan_keeps_every_row_in_any_order() {
    let body = ("step", "s: f32, e: f32 -> t: f32, t: f32", "t = Add(s, e)");
    let nodes = "y, all = Scan([0.0], x, body=step, num_scan_inputs=1, scan_input_axes=[1], \
                 scan_input_directions=[1], scan_output_axes=[-1], scan_output_directions=[1])";
    // More commands than one submission holds, so the rows move to a larger buffer on the way.
    let length = 9000;
    let (ones, sums) = (floats(&[1, length], vec![1; length]), floats(&[1, length], (1..=length as u32).rev()));
    check_runs(
        nested("x: f32[1 n] -> y: f32, all: f32", nodes, &[body]),
        &[
            (&[counting(&[1, 3])], &[row([6]), floats(&[1, 3], [6, 5, 3])]),
            (&[counting(&[1, 0])], &[row([0]), counting(&[1, 0])]),
            (&[ones], &[row([length as i32]), sums]),
        ],
    );
}

#[test]
fn a_loop_builds_a_sequence_of_tensors_that_differ_in_size() {
    let body = (
        "step",
        "i: i64, c: bool, s: f32 -> c: bool, t: f32",
        "end = Add(i, [1])\npart = Slice(x, [0], end)\nt = SequenceInsert(s, part)",
    );
    let nodes = "empty = SequenceEmpty()\nall = Loop(n, _, empty, body=step)\nlength = SequenceLength(all)
                 second = SequenceAt(all, -2)\nrest = SequenceErase(all, 0)\nmore = SequenceInsert(rest, [9.0], 1)
                 y = ConcatFromSequence(more, axis=0)";
    check_runs(
        nested("x: f32[n] -> y: f32, second: f32, length: i64", &format!("{LENGTH}{nodes}"), &[body]),
        &[(&[counting(&[3])], &[row([1, 2, 9, 1, 2, 3]), row([1, 2]), integer(3)])],
    );
    let stacked = format!(
        "{LENGTH}empty = SequenceEmpty()\nall = Loop(n, _, empty, body=step)
                           y = ConcatFromSequence(all, axis=0, new_axis=1)"
    );
    let model = nested("x: f32[n] -> y: f32", &stacked, &[body]).unwrap();
    assert_fails(run(&model, &[counting(&[3])]), &["node \"y\"", "differ in size"]);
}

#[test]
fn a_sequence_that_is_extended_twice_stays_as_it_was() {
    let nodes = "b = Neg(a)\nrows = SplitToSequence(b, 1, keepdims=0)\np = SequenceInsert(rows, 7.0)\nq = SequenceInsert(rows, 8.0)
                 y = ConcatFromSequence(p, axis=0, new_axis=1)\nz = ConcatFromSequence(q, axis=0, new_axis=1)";
    check(nodes, &[row([1, 2])], &[row([-1, -2, 7]), row([-1, -2, 8])]);
}

#[test]
fn a_map_goes_over_uneven_parts() {
    let body = ("each", "part: f32, whole: f32 -> share: f32", "sum = ReduceSum(part)\nshare = Mul(sum, whole)");
    let nodes =
        "parts = SplitToSequence(x, 2)\nall = SequenceMap(parts, 10.0, body=each)\ny = ConcatFromSequence(all, axis=0)";
    for signature in ["x: f32[n] -> y: f32", "x: f32[5] -> y: f32"] {
        check_runs(nested(signature, nodes, &[body]), &[(&[counting(&[5])], &[row([30, 70, 50])])]);
    }
}

#[test]
fn a_run_decides_whether_an_optional_is_empty() {
    let subgraphs = [
        ("some", "-> a: f32", "a = Optional(x)"),
        ("none", "-> b: f32", "b = Optional()"),
        ("yes", "-> a: f32", "a = OptionalGetElement(o)"),
        ("no", "-> b: f32", "b = Neg(x)"),
    ];
    let nodes = format!("o = If(k, then_branch=some, else_branch=none)\nc = OptionalHasElement(o)\n{CHOICE}");
    let [yes, no] = [true, false].map(|flag| [row([1, 2]), tensor(&[], [flag])]);
    check_runs(
        nested("x: f32[n], k: bool[] -> y: f32", &nodes, &subgraphs),
        &[(&yes, &[row([1, 2])]), (&no, &[row([-1, -2])])],
    );
}
