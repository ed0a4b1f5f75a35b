//! Running totals, scatters, selections, and sizes that depend on data.

use gridloom::Tensor;

use crate::models::*;

fn list(elements: &[i64]) -> Tensor {
    tensor(&[elements.len()], elements)
}

#[test]
fn running_totals() {
    let results = [floats(&[2, 3], [5, 3, 0, 11, 6, 0]), floats(&[2, 3], [1, 2, 3, 4, 10, 18])];
    check("y = CumSum(a, 1, exclusive=1, reverse=1)\nz = CumProd(a, 0)", &[counting(&[2, 3])], &results);
    check("y = LogCumSumExp(a)", &[floats(&[3], [-900, -900, 900])], &[floats(&[3], [-900.0, -899.30685, 900.0])]);
}

#[test]
fn top_k_takes_the_first_of_equals() {
    let x = floats(&[5], [-0.0, f64::NAN, -1.0, 0.0, f64::INFINITY]);
    check("v, y = TopK(a, [4])\nu, z = TopK(a, [3], largest=0)", &[x], &[list(&[1, 4, 0, 3]), list(&[2, 0, 3])]);
    // A row this long is pruned by chunks, of which the last is ragged.
    let long = floats(&[5003], (0..5003).map(|at| if at == 5002 { 2000 } else { at % 1000 }));
    check("v, y = TopK(a, [7])", &[long], &[list(&[5002, 999, 1999, 2999, 3999, 4999, 998])]);
    // So are shorter ones, if they are many.
    let rows = floats(&[8, 301], (0..8 * 301).map(|at| (at % 301 + at / 301) % 301));
    let largest = (0..8).flat_map(|row| [300 - row, 299 - row]).collect::<Vec<i64>>();
    check("v, y = TopK(a, [2])", &[rows], &[tensor(&[8, 2], largest)]);
}

#[test]
fn scatters_reduce_or_keep_the_last() {
    let inputs = [counting(&[3]), list(&[0, -1, 0]), floats(&[3], [10, 20, 40])];
    let nodes = "y = ScatterElements(a, b, c)
        z = ScatterElements(a, b, c, reduction=add)
        w = ScatterElements(a, b, c, reduction=mean)";
    check(
        nodes,
        &inputs,
        &[[40.0, 2.0, 20.0], [51.0, 2.0, 23.0], [17.0, 2.0, 11.5]].map(|result| floats(&[3], result)),
    );
    let extremes = [list(&[i64::MAX, -3]), tensor(&[2, 1], [0i64, 1]), list(&[i64::MAX - 2, 0])];
    check("y = ScatterND(a, b, c, reduction=mean)", &extremes, &[list(&[i64::MAX - 1, -2])]);
    let cache = [counting(&[1, 3, 1]), floats(&[1, 2, 1], [8, 9]), list(&[5])];
    check("y = TensorScatter(a, b, c, mode=circular)", &cache, &[floats(&[1, 3, 1], [9, 2, 8])]);
}

#[test]
fn a_scatter_of_too_many_updates_to_compare_reduces_alike() {
    // Of 300 ones, place p < 200 gets the updates p and p + 200, whose values are their positions.
    let targets: Vec<i64> = (0..400).map(|at| at % 200).collect();
    let inputs = [floats(&[300], [1; 300]), list(&targets), floats(&[400], 0..400)];
    let expected = |at: fn(i32) -> i32| floats(&[300], (0..300).map(|place| if place < 200 { at(place) } else { 1 }));
    let nodes = "y = ScatterElements(a, b, c, reduction=add)\nz = ScatterElements(a, b, c, reduction=max)";
    check(nodes, &inputs, &[expected(|place| 2 * place + 201), expected(|place| place + 200)]);
    let inputs = [list(&[1; 300]), list(&targets), list(&Vec::from_iter(0..400))];
    let means: Vec<i64> = (0..300).map(|place| if place < 200 { (2 * place + 201) / 3 } else { 1 }).collect();
    check("y = ScatterElements(a, b, c, reduction=mean)", &inputs, &[list(&means)]);
}

#[test]
fn a_write_out_of_range_fails_the_run() {
    for nodes in ["y = ScatterElements(a, b, c)", "i = Unsqueeze(b, [0])\ny = ScatterND(a, i, c, reduction=add)"] {
        let mut session = session(&load(&model("a: f32[3], b: i64[1], c: f32[1] -> y: f32", nodes)).unwrap()).unwrap();
        for index in [3, -4, 1 << 32] {
            assert_fails(run_in(&mut session, &[counting(&[3]), list(&[index]), counting(&[1])]), &["out of range"]);
        }
    }
}

#[test]
fn one_session_finds_many_one_or_none() {
    let nodes = "i = NonZero(a)
        t = Transpose(i)
        g = GatherND(a, t)
        y = Concat(g, [9.0], axis=0)
        z = ReduceSum(g, keepdims=0)";
    let mut session = session(&load(&model("a: f32[2 2] -> y: f32, z: f32, i: i64", nodes)).unwrap()).unwrap();
    for (x, found, sum, index) in [
        ([0, 2, 3, 0], &[2, 3, 9][..], 5, &[0i64, 1, 1, 0][..]),
        ([0; 4], &[9], 0, &[]),
        ([0, 0, 0, 7], &[7, 9], 7, &[1, 1]),
    ] {
        let outputs = run_in(&mut session, &[floats(&[2, 2], x)]).unwrap();
        assert_eq!(outputs["y"], floats(&[found.len()], found.iter().copied()));
        assert_eq!((&outputs["z"], &outputs["i"]), (&floats(&[], [sum]), &tensor(&[2, index.len() / 2], index)));
    }
}

#[test]
fn shapes_come_from_data() {
    let nodes = "s = ReduceMax(a)
        n = Cast(s, to=7)
        r = Range(0, n, 1)
        shape = Concat([1], n, axis=0)
        y = Expand(r, shape)
        back = Neg(n)
        z = Slice(a, back, [1000])
        w = ConstantOfShape(n)";
    let x = floats(&[100], (0..100).map(|at| at % 4));
    check(nodes, &[x], &[tensor(&[1, 3], [0i64, 1, 2]), floats(&[3], [1, 2, 3]), floats(&[3], [0; 3])]);
}

#[test]
fn unique_elements_and_rows() {
    let results = [list(&[7, -1, 3]), list(&[0, 1, 0, 2, 1]), list(&[2, 2, 1])];
    check("y, first, z, w = Unique(a, sorted=0)", &[list(&[7, -1, 7, 3, -1])], &results);
    let rows = floats(&[3, 3], [1, 2, 9, 1, 2, 3, 1, 2, 9]);
    check("y, z = Unique(a, axis=0)", &[rows], &[floats(&[2, 3], [1, 2, 3, 1, 2, 9]), list(&[1, 0])]);
}

/// Each box of a chain overlaps only the next, so whether it is kept depends on all before it, across blocks.
#[test]
fn suppression_follows_a_chain() {
    let boxes = floats(&[1, 300, 4], (0..300).flat_map(|at| [0, at, 1, at + 2]));
    let scores = floats(&[1, 2, 300], (0..300).map(|at| 300 - at).chain((0..300).map(|at| at - 296)));
    let kept = (0..140).map(|at| [0, 0, 2 * at]).chain([[0, 1, 299], [0, 1, 297]]);
    let expected = tensor(&[142, 3], kept.flatten().collect::<Vec<i64>>());
    check("y = NonMaxSuppression(a, b, [140], [0.2], [0.5])", &[boxes, scores], &[expected]);
}
