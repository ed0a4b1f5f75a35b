//! Kernels that users write as text: what they can do, and how they are told what they cannot.

use gridloom::ir::{Module, Op, OpKind};
use gridloom::lower_to_wgsl::{Shader, to_naga};
use gridloom::{Error, Gpu, Model, Options, Phase, Result, Target, Tensor};

use crate::harness::{check_translations, devices, roomy_devices, run_module};

/// Runs a program whose `@main` takes `inputs`, and gives its first result.
fn run(text: &str, gpu: &Gpu, inputs: &[Tensor]) -> Result<Tensor> {
    let inputs = inputs.iter().map(Into::into).collect();
    run_module(&Module::parse(text)?, gpu, &[inputs])?[0][0].to_tensor(false)
}

/// A program that runs one kernel with this body on `%count` invocations, which fill `%out: memref<?xi32>`.
fn filling(workgroup_size: u32, body: &str) -> String {
    format!(
        "gl.executable @kernels {{
          gl.entry @fill(%out: memref<?xi32> write, %given: i32) tile [{workgroup_size}, 1, 1] workgroup [{workgroup_size}, 1, 1] {{
            %zero = arith.constant 0 : i32
            %one = arith.constant 1 : i32
            %size = arith.constant {workgroup_size} : index
            %group = gl.workgroup_id<x> : index
            %local = gl.local_id<x> : index
            %first = arith.muli %group, %size : index
            %id = arith.addi %first, %local : index
            %n = arith.index_cast %id : index to i32
            {body}
            memref.store %result, %out[%id] : memref<?xi32>
          }}
        }}
        func.func @main(%count: index, %given: i32) -> memref<?xi32> {{
          %c1 = arith.constant 1 : index
          %out = memref.alloc(%count) : memref<?xi32>
          seq.dynamic_dispatch @kernels::@fill[%count, %c1, %c1](%out, %given)
          return %out : memref<?xi32>
        }}"
    )
}

fn fill(gpu: &Gpu, count: i64, given: i32, body: &str) -> Result<Vec<i32>> {
    let inputs = [Tensor::new([], [count])?, Tensor::new([], [given])?];
    Ok(run(&filling(8, body), gpu, &inputs)?.as_slice()?.to_vec())
}

fn translate(text: &str, target: &Target) -> Result<Shader> {
    let module = Module::parse(text)?;
    let entry = module.entries().next().unwrap();
    to_naga(&module, entry, target)
}

#[test]
fn a_tile_in_workgroup_memory_over_a_grid_of_two_axes() {
    let (rows, columns) = (70, 53);
    let matrix = Tensor::new([rows, columns], (0..rows * columns).map(|at| at as f32).collect::<Vec<_>>()).unwrap();
    let transposed: Vec<_> = (0..rows * columns).map(|at| (at % rows * columns + at / rows) as f32).collect();
    for device in devices() {
        let text = include_str!("../../examples/programs/transpose.mlir");
        let result = run(text, &device.gpu, std::slice::from_ref(&matrix)).unwrap();
        assert_eq!(result.as_slice::<f32>().unwrap(), transposed, "{}", device.name);
    }
}

#[test]
fn parameters_of_every_width() {
    let text = "
        gl.executable @kernels {
          gl.entry @echo(%out: memref<2x3xi64> write, %a: i1, %b: i64, %c: i8, %d: f16, %e: index, %f: f32) tile [1, 1, 1] workgroup [1, 1, 1] {
            %c0 = arith.constant 0 : index
            %c1 = arith.constant 1 : index
            %0 = arith.extui %a : i1 to i64
            %2 = arith.extsi %c : i8 to i64
            %3 = arith.fptosi %d : f16 to i64
            %4 = arith.index_cast %e : index to i64
            %5 = arith.fptosi %f : f32 to i64
            %top = vector.from_elements %0, %b, %2 : vector<3xi64>
            %bottom = vector.from_elements %3, %4, %5 : vector<3xi64>
            vector.store %top, %out[%c0, %c0] : memref<2x3xi64>, vector<3xi64>
            vector.store %bottom, %out[%c1, %c0] : memref<2x3xi64>, vector<3xi64>
          }
        }
        func.func @main(%a: i1, %b: i64, %c: i8, %d: f16, %e: index, %f: f32) -> memref<2x3xi64> {
          %out = memref.alloc() : memref<2x3xi64>
          seq.static_dispatch @kernels::@echo[1, 1, 1](%out, %a, %b, %c, %d, %e, %f)
          return %out : memref<2x3xi64>
        }";
    let inputs = [
        Tensor::new([], [true]),
        Tensor::new([], [-5i64 << 40]),
        Tensor::new([], [-7i8]),
        Tensor::new([], [gridloom::half::f16::from_f32(-300.0)]),
        Tensor::new([], [123_456i64]),
        Tensor::new([], [1e10f32]),
    ];
    let inputs = inputs.map(Result::unwrap);
    for device in roomy_devices() {
        let result = run(text, &device.gpu, &inputs).unwrap();
        assert_eq!(result.as_slice::<i64>().unwrap(), [1, -5 << 40, -7, -300, 123_456, 10_000_000_000]);
    }
}

/// The loop starts below zero, runs no times for some invocations, and swaps the values that it carries.
#[test]
fn loops_carry_vectors_and_branches_choose_them() {
    let body = "
        %start = arith.constant dense<[0, 1]> : vector<2xi32>
        %ones = arith.constant dense<1> : vector<2xi32>
        %end = arith.subi %n, %given : i32
        %from = arith.constant -2 : i32
        %p, %q = scf.for %i = %from to %end step %one iter_args(%a = %start, %b = %ones) -> (vector<2xi32>, vector<2xi32>) : i32 {
          %sum = arith.addi %a, %b : vector<2xi32>
          scf.yield %sum, %a : vector<2xi32>, vector<2xi32>
        }
        %is_odd = arith.trunci %n : i32 to i1
        %chosen = scf.if %is_odd -> (vector<2xi32>) {
          scf.yield %p : vector<2xi32>
        } else {
          %product = arith.muli %p, %q : vector<2xi32>
          scf.yield %product : vector<2xi32>
        }
        %result = vector.extract %chosen[1] : i32 from vector<2xi32>";
    let expected = |n: i32| {
        let (p, q) = (-2..n - 5).fold((1, 1), |(a, b), _| (a + b, a));
        if n % 2 == 1 { p } else { p * q }
    };
    for device in devices() {
        assert_eq!(
            fill(&device.gpu, 24, 5, body).unwrap(),
            (0..24).map(expected).collect::<Vec<_>>(),
            "{}",
            device.name
        );
    }
}

/// Both loops count up to `%given + %n`, in a way that no compiler turns into a formula.
const WHILE_LOOP: &str = "
    %end = arith.addi %given, %n : i32
    %last, %result = scf.while (%i = %zero, %mixed = %zero) : (i32, i32) -> (i32, i32) {
      %goes_on = arith.cmpi slt, %i, %end : i32
      scf.condition(%goes_on) %i, %mixed : i32, i32
    } do {
    ^bb0(%i: i32, %mixed: i32):
      %next = arith.addi %i, %one : i32
      %remixed = arith.xori %mixed, %i : i32
      scf.yield %next, %remixed : i32, i32
    }";

const FOR_LOOP: &str = "
    %end = arith.addi %given, %n : i32
    %result = scf.for %i = %zero to %end step %one iter_args(%mixed = %zero) -> (i32) : i32 {
      %remixed = arith.xori %mixed, %i : i32
      scf.yield %remixed : i32
    }";

#[test]
fn a_loop_that_the_driver_stops_early_is_an_error() {
    let gpu = &roomy_devices()[0].gpu;
    let expected = |given: i32| (0..8).map(|n| (0..given + n).fold(0, |mixed, i| mixed ^ i)).collect::<Vec<_>>();
    for body in [WHILE_LOOP, FOR_LOOP] {
        assert_eq!(fill(gpu, 8, 0, body).unwrap(), expected(0));
        match fill(gpu, 8, 100_000, body) {
            Ok(results) => assert_eq!(results, expected(100_000)),
            Err(error) => {
                assert!(gpu.target().loop_budget.is_some() && error.to_string().contains("loop early"), "{error}")
            }
        }
    }
}

#[test]
fn a_failed_assertion_gives_its_own_message_and_line() {
    let body = "
        %is_other = arith.cmpi ne, %n, %given : i32
        cf.assert %is_other, \"an invocation met its number\"
        %is_positive = arith.cmpi sge, %given, %zero : i32
        cf.assert %is_positive, \"the number is negative\"
        %result = arith.addi %n, %one : i32";
    let (gpu, text) = (&roomy_devices()[0].gpu, filling(8, body));
    assert_eq!(fill(gpu, 8, 8, body).unwrap(), [1, 2, 3, 4, 5, 6, 7, 8]);
    for (given, message) in [(5, "an invocation met its number"), (-1, "the number is negative")] {
        let line = 1 + text.lines().position(|line| line.contains(message)).unwrap();
        let error = fill(gpu, 8, given, body).unwrap_err().to_string();
        assert!(error.contains(message) && error.contains(&format!(":{line}:")), "{error}");
    }
}

#[test]
fn subgroups_combine_their_lanes() {
    let body = "
        %lane = gl.lane_id : index
        %lane_number = arith.index_cast %lane : index to i32
        %negated = arith.subi %zero, %lane_number : i32
        %sum = gl.subgroup_reduce<add>(%lane_number) : i32
        %least = gl.subgroup_reduce<min>(%negated) : i32
        %float = arith.sitofp %lane_number : i32 to f32
        %most = gl.subgroup_reduce<max>(%float) : f32
        %last = arith.fptosi %most : f32 to i32
        // The lanes sum to last * (last + 1) / 2.
        %lanes = arith.subi %one, %least : i32
        %twice = arith.muli %last, %lanes : i32
        %once = arith.subi %twice, %sum : i32
        %difference = arith.subi %once, %sum : i32
        %is_alone = arith.cmpi eq, %last, %zero : i32
        %result = arith.select %is_alone, %one, %difference : i32";
    for device in roomy_devices() {
        match (fill(&device.gpu, 16, 0, body), device.gpu.target().subgroup_sizes) {
            (result, Some(_)) => assert_eq!(result.unwrap(), [0; 16]),
            (result, None) => assert!(result.unwrap_err().to_string().contains("no subgroup operations")),
        }
    }
}

/// Back ends write a value that is used once inside its user, and WGSL's parsers limit how deep that goes.
#[test]
fn a_long_chain_of_ops_stays_shallow() {
    let link =
        |step: usize| format!("%v{} = arith.{} %v{step}, %given : i32\n", step + 1, ["addi", "xori", "muli"][step % 3]);
    let chain: String = (0..3000).map(link).collect();
    let body = format!("%v0 = arith.addi %n, %one : i32\n{chain}%result = arith.addi %v3000, %one : i32");
    check_translations(&translate(&filling(8, &body), &Target::baseline()).unwrap());
}

#[test]
fn a_name_reaches_the_shader_only_as_harmless_text() {
    let text = filling(8, "%result = arith.addi %n, %one : i32").replace("@fill", "@\"../é */ fn main() {\"");
    let shader = translate(&text, &Target::baseline()).unwrap();
    assert!(shader.name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_'), "{}", shader.name);
    check_translations(&shader);
}

#[test]
fn what_the_device_cannot_do_is_refused_with_its_line() {
    let done = "%result = arith.addi %n, %one : i32";
    let deep = "%t = arith.trunci %n : i32 to i1\n".to_owned() + &"scf.if %t { ".repeat(41) + &"}".repeat(41);
    let chosen_memref = "%a = memref.alloca() : memref<4xi32, 3>\n%t = arith.trunci %n : i32 to i1
        %b = arith.select %t, %a, %a : memref<4xi32, 3>\nmemref.store %n, %b[%local] : memref<4xi32, 3>";
    let cases = [
        (512, "", "1 to 256 invocations", "gl.entry"),
        (8, "%big = memref.alloca() : memref<4097xf32, 3>", "16400 bytes of workgroup memory", "%big ="),
        (8, "%wide = arith.sitofp %n : i32 to f64\n%back = arith.fptosi %wide : f64 to i32", "f64", "%wide ="),
        (8, chosen_memref, "but not memref", "%b ="),
        (8, &deep, "nest only 40 deep", "scf.if"),
    ];
    for (workgroup_size, body, reason, culprit) in cases {
        let text = filling(workgroup_size, &format!("{body}\n{done}"));
        let line = 1 + text.lines().position(|line| line.contains(culprit)).unwrap();
        let error = translate(&text, &Target::baseline()).unwrap_err();
        let message = error.to_string();
        assert!(matches!(error, Error::Limit { .. }), "{message}");
        assert!(message.contains(reason) && message.contains(&format!(":{line}:")), "{message}");
    }

    let huge = "gl.executable @k { gl.entry @k(%a: memref<300000000xf32> read) tile [1, 1, 1] workgroup [1, 1, 1] {} }";
    let message = translate(huge, &Target::baseline()).unwrap_err().to_string();
    assert!(message.contains("more than the device's 8 storage bindings"), "{message}");
}

#[test]
fn kernels_that_have_been_in_a_users_hands_keep_their_shader_checks() {
    let trusted = |model: &Model| {
        let module = model.compile(&Target::baseline(), Phase::Kernels, &Options::default()).unwrap();
        let is_trusted = |op: Op| matches!(&module[op].kind, OpKind::Entry(entry) if entry.trusted);
        (module.all_ops().into_iter().any(is_trusted), module)
    };
    let (is_trusted, module) = trusted(&Model::load("examples/upscale/upscaler.onnx").unwrap());
    assert!(is_trusted);
    assert!(!trusted(&Model::from_module(module).unwrap()).0);
}
