//! The subcommands that explain a model, and pictures as inputs and outputs.

use gridloom::read_tensors;
use image::codecs::jpeg::JpegEncoder;
use image::{ImageEncoder, Rgb, RgbImage};
use prost::Message;
use serde_json::{Value, json};

use crate::cli::Shell;
use crate::onnx;
use crate::support::assert_close;

/// It would end a string in JSON or DOT, and clear a terminal.
const HOSTILE: &str = "a\"];\\ &lt; \u{1b}[2J\nb";

/// A shell with `model.onnx`, whose first node has a hostile name.
fn shell(signature: &str, nodes: &str) -> Shell {
    let (shell, mut model) = (Shell::new(), onnx::model(signature, nodes));
    model.graph.as_mut().unwrap().node[0].name = Some(HOSTILE.into());
    std::fs::write(shell.path("model.onnx"), model.encode_to_vec()).unwrap();
    shell
}

fn dense_layer() -> Shell {
    shell(
        "a: f32[rows 4], b: f32[4 3] -> y: f32",
        "product = MatMul(a, b)\nbiased = Add(product, [1.0 2 3])\ny = Exp(biased)",
    )
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

#[test]
fn inspect_describes_a_model_that_cannot_run_and_opens_no_device() {
    let shell = shell(
        "x: f32[batch 3], s: string[1] -> y: f32[batch ?]",
        "t = Abacus(x)\nu = Add(t, [1.0 2 3])\ny = Relu(u, beta=1)",
    );
    let inspect =
        |flags: &str| shell.run_with(&[("WGPU_BACKEND", "noop")], 0, &format!("inspect model.onnx{flags}"))[0].clone();
    let report = parse(&inspect(" --json"));
    assert_eq!(report["inputs"], json!([{ "name": "x", "type": "f32", "shape": ["batch", 3] }]));
    assert_eq!(report["outputs"][0]["shape"], json!(["batch", null]));
    assert_eq!(report["symbolic_sizes"], json!(["batch"]));
    assert_eq!(report["operators"], json!({ "Abacus": 1, "Add": 1, "Relu": 1 }));
    assert_eq!([&report["weight_elements"], &report["weight_bytes"]], [3, 12]);
    let nodes: Value =
        report["unsupported"].as_array().unwrap().iter().map(|problem| problem["node"].clone()).collect();
    assert_eq!(nodes, json!([null, HOSTILE, "y"]));
    let text = inspect("");
    assert!(
        ["STRING", "Abacus", "\"beta\""].iter().all(|part| text.contains(part)) && !text.contains('\u{1b}'),
        "{text}"
    );
    assert!(shell.run(0, "inspect fused.mlir").ends_with("everything in it is supported\n"));
}

#[test]
fn inspect_reports_a_tensor_that_is_too_large_only_if_it_is_stored() {
    let unsupported = |last: &str| {
        let shell = shell("x: f32[1] -> y: f32", &format!("huge = Expand(x, [65536 65536])\ny = {last}"));
        parse(&shell.run(0, "inspect model.onnx --json"))["unsupported"].to_string()
    };
    assert!(unsupported("Neg(huge)").contains("over 2^31 elements"));
    assert_eq!(unsupported("Slice(huge, [0], [1])"), "[]");
}

#[test]
fn profile_gives_nodes_and_rates_at_the_sizes_of_the_run_and_writes_a_trace() {
    let shell = dense_layer();
    let report = parse(&shell.run(0, "profile model.onnx --shape a=50x4 --runs 1 --json --trace trace.json"));
    let [dispatch] = &report["dispatches"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!(dispatch["nodes"], json!([HOSTILE, "biased", "y"]));
    assert_eq!([&dispatch["flops"], &dispatch["bytes"]], [50 * 3 * (2 * 4 + 2), 4 * (200 + 12 + 3 + 150)]);
    let [rate, ms] = ["gflops_per_second", "ms"].map(|key| dispatch[key].as_f64().unwrap());
    assert!((rate * ms * 1e6 - 1500.0).abs() < 1e-6, "{dispatch}");

    let text = std::fs::read_to_string(shell.path("trace.json")).unwrap();
    assert!(!text.contains(r"\\"), "Perfetto cannot always read that escape: {text}");
    let trace = parse(&text);
    let slice = trace["traceEvents"].as_array().unwrap().iter().find(|event| event["ph"] == "X").unwrap();
    assert_eq!(slice["name"], HOSTILE);
    assert!((slice["dur"].as_f64().unwrap() - ms * 1e3).abs() < 1e-3, "{slice}");
    assert!(!shell.run(0, "profile model.onnx --shape a=50x4 --runs 1").contains('\u{1b}'));
}

#[test]
fn the_graph_links_dispatches_and_keeps_names_as_text() {
    let graph = dense_layer().run(0, "compile model.onnx --emit dot --dim rows=5");
    assert!(graph.contains("\\na\\\"];\\\\ &amp;lt; \u{fffd}[2J\u{fffd}b\\nbiased\\ny\""), "{graph}");
    let edges: Vec<_> = graph.lines().filter(|line| line.contains("->")).collect();
    let expected =
        [r#"n1 -> n3 [label=" f32[5, 4]"]"#, r#"n2 -> n3 [label=" f32[4, 3]"]"#, r#"n3 -> n4 [label=" f32[5, 3]"]"#];
    assert_eq!(edges, expected);
}

#[test]
fn verify_draws_the_same_random_numbers_and_names_a_node_that_is_off() {
    let shell = shell(
        "x: f32[n] -> y: f32",
        "noise = RandomUniformLike(x)\nsum = Add(x, noise)\nbent = Erf(sum)\ny = Neg(bent)",
    );
    assert_eq!(parse(&shell.run(0, "verify model.onnx --dim n=999 --json"))["verdict"], "agree");
    // Only `Erf` is not rounded exactly.
    let report = parse(&shell.run_with(&[], 1, "verify model.onnx --shape x=999 --tolerance 0 --json")[0]);
    assert_eq!([&report["verdict"], &report["node"]["name"]], ["wrong", "bent"]);
}

#[test]
fn made_up_inputs_take_their_sizes_from_those_that_are_given() {
    let shell =
        shell("a: f32[n], b: f32[n m], c: f32[?] -> y: f32, z: f32", "y = Einsum(a, b, equation=i;ij->j)\nz = Neg(c)");
    assert!(shell.run(1, "bench model.onnx").ends_with("--dim n=N --dim m=N --shape c=AxBx...\n"));
    let [report, notes] = shell.run_with(&[], 0, "verify model.onnx -i a=[1,2] --dim m=3 --shape c=4 --json");
    assert_eq!([&parse(&report)["outputs"][0]["shape"][0], &parse(&report)["outputs"][1]["shape"][0]], [3, 4]);
    // A pipe gets no progress bar.
    assert!(notes.contains("made up b, c") && notes.lines().all(|line| !line.contains(['\r', '\u{1b}'])), "{notes}");
    assert!(
        shell.run_with(&[("RUST_LOG", "gridloom=debug")], 0, "compile model.onnx --emit kernels")[1].contains("took")
    );
}

#[test]
fn pictures_go_in_and_out_in_the_layout_of_the_model() {
    let signature = "planes: f32[1 3 h w], pixels: u8[1 2 1 3] -> y: f32, z: u8";
    let shell = shell(signature, "y = Identity(planes)\nz = Identity(pixels)");
    let picture = RgbImage::from_fn(1, 2, |_, y| Rgb([[255, 0, 51], [0, 102, 255]][y as usize]));
    picture.save(shell.path("in.png")).unwrap();
    let read = |name: &str| read_tensors(shell.path(name)).unwrap().remove(0).1;

    let inputs = "run model.onnx -i pixels=in.png -i in.png";
    shell.run(0, &format!("{inputs} -o y=y.npy -o z=z.npy -o y=y.png -o z=z.png"));
    assert_close(&read("y.npy"), &[1.0, 0.0, 0.0, 0.4, 0.2, 1.0], 1e-6);
    assert_eq!(read("z.npy").as_slice::<u8>().unwrap(), picture.as_raw());
    assert!(["y.png", "z.png"].iter().all(|name| image::open(shell.path(name)).unwrap().into_rgb8() == picture));
    assert!(shell.run(1, &format!("{inputs} -o y.png")).contains("NAME=y.png, with one of y, z"));
    assert!(shell.run(1, &format!("{inputs} --mean 1,2")).contains("2 numbers, for 3 channels"));
    assert!(shell.run(1, &format!("{inputs} --mean 1")).contains("cannot hold -1"));

    let inputs = "run model.onnx -i pixels=z.npy -i in.png";
    shell.run(0, &format!("{inputs} --bgr --mean 0.2,0,1 --std 0.5 --denormalize -o y=y.npy -o y=y.png"));
    assert_close(&read("y.npy"), &[0.0, 1.6, 0.0, 0.8, 0.0, -2.0], 1e-6);
    assert_eq!(image::open(shell.path("y.png")).unwrap().into_rgb8(), picture);
    shell.run(0, &format!("{inputs} --resize 1x1 --range 255 -o y=y.npy"));
    assert_close(&read("y.npy"), &[127.5, 51.0, 153.0], 0.51);
}

#[test]
fn a_photo_is_turned_upright_and_fitted_to_a_fixed_size() {
    let shell = shell("x: f32[1 1 2 1] -> y: f32", "y = Identity(x)");
    // White on the left as it is stored, which a quarter turn clockwise puts on top.
    let photo = RgbImage::from_fn(64, 32, |x, _| Rgb([if x < 32 { 255 } else { 0 }; 3]));
    let mut encoder = JpegEncoder::new(std::fs::File::create(shell.path("photo.JPG")).unwrap());
    encoder.set_exif_metadata(b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0".to_vec()).unwrap();
    photo.write_with_encoder(encoder).unwrap();
    shell.run(0, "run model.onnx -i photo.JPG -o y.npy -o y.jpeg");
    assert_close(&read_tensors(shell.path("y.npy")).unwrap()[0].1, &[6.0 / 7.0, 1.0 / 7.0], 0.02);
    assert_eq!(image::image_dimensions(shell.path("y.jpeg")).unwrap(), (1, 2));
}
