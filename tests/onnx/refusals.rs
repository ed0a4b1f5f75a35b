//! What a user is told of a model that cannot run.

use gridloom::Error;

use crate::models::*;

const UNARY: &str = "x: f32[2] -> y: f32";

#[test]
fn one_error_lists_every_unsupported_node() {
    let nodes = "
        first = Frobnicate(x)
        fine = Relu(first)
        second = Relu(fine, gain=2)
        third = Pad(second, [1 1], mode=sideways)
        fourth = Cast(third, to=8)
        y = org.example.Relu(fourth)";
    let Err(Error::Unsupported(nodes)) = load(&model(UNARY, nodes)) else { panic!("the model was not refused") };
    assert_eq!(
        nodes.iter().map(ToString::to_string).collect::<Vec<_>>(),
        [
            r#"node "first" (Frobnicate, opset 23): the operator is not supported"#,
            r#"node "second" (Relu, opset 23): attribute "gain" is not supported"#,
            r#"node "third" (Pad, opset 23): attribute "mode" is "sideways", and only constant or edge or reflect or wrap is supported"#,
            r#"node "fourth" (Cast, opset 23): the element type STRING is not supported"#,
            r#"node "y" (org.example.Relu, opset 1): the operator is not supported"#,
        ]
    );
}

#[test]
fn what_an_operator_does_not_read_is_refused() {
    let refuses = |nodes, part| assert_fails(load(&model(UNARY, nodes)).and_then(|model| session(&model)), &[part]);
    refuses("y = LeakyRelu(x, alpha=big)", "attribute \"alpha\" has the wrong type");
    refuses("y = Relu(x, x)", "its input 1 (\"x\") is not supported");
    refuses("y, z = Relu(x)", "its output 1 (\"z\") is not supported");
}

#[test]
fn an_invalid_node_is_named() {
    for (nodes, reason) in [
        ("y = Add(x, [1.0 2.0 3.0])", "[2] and [3] cannot be broadcast"),
        ("y = Add(x, 1)", "differ in element type"),
        ("y = Add(x)", "its input 1 is missing"),
        ("y = Reshape(x, [3])", "f32[2] cannot take the shape [3]"),
        ("y = Softmax(x, axis=1)", "has no axis 1"),
        ("y = MatMul(x, [1.0])", "cannot be multiplied"),
        ("y = Gather(x, 2)", "out of range"),
        ("y = Expand(x, [4000000000 4000000000 2])", "too large"),
        ("y = Relu(ghost)", "\"ghost\" is not an input"),
        ("y = Relu(z)\nz = Relu(y)", "the graph has a cycle"),
        ("y = Relu(x)\ny = Abs(x)", "is also another node's"),
    ] {
        assert_fails(load(&model(UNARY, nodes)).and_then(|model| session(&model)), &["node \"", reason]);
    }
}

#[test]
fn an_index_out_of_range_fails_the_run() {
    let model = load(&model("x: f32[3], at: i64[1] -> y: f32", "y = Gather(x, at)")).unwrap();
    for index in [3i64, -4, 1 << 32] {
        assert_fails(run(&model, &[counting(&[3]), tensor(&[1], [index])]), &["node \"y\"", "out of range"]);
    }
}

#[test]
fn an_output_must_have_its_declared_type() {
    let model = load(&model("x: f32[2] -> y: i32", "y = Relu(x)")).unwrap();
    assert_fails(session(&model), &["output \"y\"", "declared as i32"]);
}
