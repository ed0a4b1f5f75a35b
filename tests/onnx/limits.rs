//! Models at and past the limits on rank, nesting and size, and with names that are not plain.

use gridloom::ir::Module;
use gridloom::lower_to_wgsl::to_naga;
use gridloom::{Model, Options, Phase, Target};

use crate::models::proto::*;
use crate::models::*;

fn ones(count: usize) -> String {
    format!("[{}]", "1 ".repeat(count))
}

#[test]
fn a_tensor_may_have_64_axes() {
    check(&format!("p = Reshape(a, {})\ny = Neg(p)", ones(64)), &[counting(&[1])], &[floats(&[1; 64], [-1])]);
    for (signature, nodes) in [
        (format!("x: f32{} -> y: f32", ones(65)), "y = Neg(x)".to_owned()),
        ("x: f32[1] -> y: f32".to_owned(), format!("y = Reshape(x, {})", ones(65))),
        ("x: f32[1] -> y: f32".to_owned(), format!("y = Expand(x, {})", ones(60_000))),
    ] {
        assert_fails(load(&model(&signature, &nodes)).and_then(|model| session(&model)), &["may have 64 axes"]);
    }
}

#[test]
fn subgraphs_may_nest_deeply_but_not_without_end() {
    let nested = |depth: usize| {
        let mut body = graph("-> y0: f32", "y0 = Neg(x)");
        for level in 1..=depth {
            let mut outer = graph(&format!("-> y{level}: f32"), &format!("y{level} = If(flag)"));
            let branches = [("then_branch", body), ("else_branch", graph("-> z: f32", "z = Abs(x)"))];
            let attribute = |(name, graph): (&str, _)| AttributeProto {
                name: Some(name.into()),
                g: Some(graph),
                ..Default::default()
            };
            outer.node[0].attribute = branches.map(attribute).into();
            body = outer;
        }
        body.input = graph("x: f32[1], flag: bool[] ->", "").input;
        load(&ModelProto { graph: Some(body), ..model("->", "") })
    };
    let outputs = run(&nested(30).unwrap(), &[counting(&[1]), tensor(&[], [true])]).unwrap();
    assert_eq!(outputs[0], floats(&[1], [-1]));
    for depth in [33, 100] {
        assert_fails(nested(depth), &["may nest 32 deep"]);
    }
}

#[test]
fn functions_that_expand_without_bound_are_refused() {
    let mut bomb = model("x: f32[1] -> y: f32", "y = my.F0(x)");
    bomb.functions.extend((0..30).map(|level| {
        let callee = if level == 29 { "Neg".to_owned() } else { format!("my.F{}", level + 1) };
        FunctionProto {
            name: Some(format!("F{level}")),
            domain: Some("my".into()),
            input: vec!["in".into()],
            output: vec!["out".into()],
            node: graph("->", &format!("half = {callee}(in)\nout = {callee}(half)")).node,
            ..Default::default()
        }
    }));
    assert_fails(load(&bomb), &["expand to 1048576 nodes"]);
}

/// Pads with different values do not merge.
#[test]
fn a_long_chain_of_views_is_cut() {
    let chain = |length: usize| {
        let pad = |step: usize| format!("v{} = Pad(v{step}, [1 -1], {}.0)\n", step + 1, step % 2);
        load(&model(&format!("v0: f32[50] -> v{length}: f32"), &(0..length).map(pad).collect::<String>())).unwrap()
    };
    let expected = (0..40).map(|position| (position + 1) % 2).chain(1..=10);
    assert_eq!(run(&chain(40), &[counting(&[50])]).unwrap()[0], floats(&[50], expected));
    chain(20_000).compile(&Target::baseline(), Phase::Sequencer, &Options::default()).unwrap();
}

/// One kernel does many of these, and each could double the size of its index.
#[test]
fn a_long_chain_of_reshaped_transposes_compiles() {
    let link = |step: usize| {
        format!("t{step} = Transpose(v{step})\nr{step} = Reshape(t{step}, shape)\nv{} = Sin(r{step})\n", step + 1)
    };
    let nodes: String = ["shape = Shape(v0)\n".to_owned()].into_iter().chain((0..100).map(link)).collect();
    let chain = load(&model("v0: f32[n 6] -> v100: f32", &nodes)).unwrap();
    chain.compile(&Target::baseline(), Phase::Sequencer, &Options::default()).unwrap();
}

#[test]
fn any_name_stays_text_in_shaders_and_in_the_ir() {
    let hostile = "*/ }\n\r@compute fn é\"\\\0\u{202e}../../x";
    let mut proto = model("x: f32[n], at: i64[1] -> y: f32", "y = Gather(x, at)");
    let graph = proto.graph.as_mut().unwrap();
    let [input, output] = [1, 2].map(|number| format!("{hostile}{number}"));
    (graph.input[0].name, graph.output[0].name) = (Some(input.clone()), Some(output.clone()));
    (graph.node[0].name, graph.node[0].input[0], graph.node[0].output[0]) =
        (Some(hostile.into()), input, output.clone());

    let compiled = load(&proto).unwrap().compile(&Target::baseline(), Phase::Kernels, &Options::default()).unwrap();
    for entry in compiled.entries() {
        let shader = to_naga(&compiled, entry, &Target::baseline()).unwrap();
        assert!(shader.name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_'), "{}", shader.name);
        assert_eq!(naga::front::wgsl::parse_str(&shader.wgsl().unwrap()).unwrap().entry_points.len(), 1);
    }
    let parsed = Model::from_module(Module::parse(&compiled.to_text()).unwrap()).unwrap();
    assert_eq!(run(&parsed, &[counting(&[3]), tensor(&[1], [1i64])]).unwrap()[output.as_str()], floats(&[1], [2]));
}
