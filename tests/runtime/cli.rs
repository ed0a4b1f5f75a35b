//! The command line, as a user runs it.

use std::path::PathBuf;
use std::process::Command;

use gridloom::{Tensor, read_tensors, write_tensors};
use tempfile::TempDir;

use crate::support::{example, vector};

/// Runs in a folder that holds copies of two example programs.
pub struct Shell(TempDir);

impl Shell {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        for name in ["fused.mlir", "transpose.mlir"] {
            std::fs::copy(example("programs").join(name), folder.path().join(name)).unwrap();
        }
        std::fs::copy(example("upscale/upscaler.onnx"), folder.path().join("upscaler.onnx")).unwrap();
        Self(folder)
    }

    /// What it prints, on stdout if `status` is 0 and else on stderr.
    #[track_caller]
    pub fn run(&self, status: i32, words: &str) -> String {
        let [stdout, stderr] = self.run_with(&[], status, words);
        if status == 0 { stdout } else { stderr }
    }

    /// What it prints on both, with `variables` in its environment.
    #[track_caller]
    pub fn run_with(&self, variables: &[(&str, &str)], status: i32, words: &str) -> [String; 2] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gridloom"));
        command.args(words.split(' ')).current_dir(&self.0).env_remove("RUST_LOG").envs(variables.iter().copied());
        let done = command.output().unwrap();
        let printed = [done.stdout, done.stderr].map(|text| String::from_utf8(text).unwrap());
        assert_eq!(done.status.code(), Some(status), "{words}: {printed:?}");
        printed
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }
}

#[test]
fn run_takes_inputs_in_each_form_and_writes_outputs() {
    let shell = Shell::new();
    let doubles = Tensor::new([1, 2], [1f64, 2.0]).unwrap();
    write_tensors(shell.0.path().join("in.npz"), [("matrix", &doubles)]).unwrap();
    write_tensors(shell.0.path().join("in.npy"), [("", &doubles)]).unwrap();
    for input in ["in.npz", "matrix=in.npz", "matrix=in.npy", "in.npy", "matrix=[[1,2]]"] {
        let summary = shell.run(0, &format!("run transpose.mlir --input {input} --output out.npz"));
        assert_eq!(summary, "transposed: f32[2, 1] [1.0, 2.0]\n");
        let written = read_tensors(shell.0.path().join("out.npz")).unwrap();
        assert_eq!(written, [("transposed".to_owned(), Tensor::new([2, 1], [1f32, 2.0]).unwrap())]);
    }
}

#[test]
fn numpys_default_types_are_converted_unless_a_value_does_not_fit() {
    let shell = Shell::new();
    let text = "func.func @main(%a: tensor<2xi32>, %b: tensor<2xf32>) -> (tensor<2xi32>, tensor<2xf32>) {
        return %a, %b : tensor<2xi32>, tensor<2xf32>
    }";
    std::fs::write(shell.0.path().join("echo.mlir"), text).unwrap();
    let run = |status, integer: i64, float: f64| {
        let (integers, floats) = (vector(&[-5, integer]), vector(&[f64::NEG_INFINITY, float]));
        write_tensors(shell.0.path().join("entrée.npz"), [("arg0", &integers), ("arg1", &floats)]).unwrap();
        shell.run(status, "run echo.mlir --input entrée.npz")
    };
    assert_eq!(run(0, i32::MAX.into(), 0.1), "result0: i32[2] [-5, 2147483647]\nresult1: f32[2] [-inf, 0.1]\n");
    assert!(run(1, 1 << 31, 0.1).contains("cannot hold 2147483648"));
    assert!(run(1, 0, 1e300).contains("cannot hold 1e300"));
}

#[test]
fn failures_exit_with_1_and_wrong_usage_with_2() {
    let shell = Shell::new();
    write_tensors(shell.0.path().join("flags.npy"), [("", &vector(&[true]))]).unwrap();
    assert!(shell.run(1, "run absent.onnx").contains("absent.onnx"));
    assert!(shell.run(1, "run upscaler.onnx").contains("\"image\": f32[1, 3, height, width] is missing"));
    assert!(shell.run(1, "run fused.mlir --input x=flags.npy").contains("was given bool[1]"));
    assert!(shell.run(1, "run transpose.mlir --input matrix=[[1],[2,3]]").contains("differ in length"));
    assert!(shell.run(1, "run fused.mlir --input x=[1] --adapter abacus").contains("abacus"));
    assert!(shell.run(1, "bench upscaler.onnx").contains("--dim height=N"));
    assert!(shell.run(2, "bench upscaler.onnx --dim height").contains("batch=4"));
    assert!(shell.run(2, "compile upscaler.onnx --emit spirv").contains("wgsl"));
}

#[test]
fn bench_and_profile_report_on_the_dispatches() {
    let shell = Shell::new();
    let report: serde_json::Value =
        serde_json::from_str(&shell.run(0, "bench fused.mlir --input x=[1,2] --runs 2 --json")).unwrap();
    assert_eq!([&report["dispatches"], &report["pipelines"], &report["runs"]], [1, 1, 2]);
    assert!(["first_ms", "median_ms", "device_bytes"].iter().all(|key| report[key].as_f64() > Some(0.0)), "{report}");
    let table = shell.run(0, "profile transpose.mlir --input matrix=[[1]] --runs 1");
    assert!(
        table.contains("GFLOP/s") && table.contains("transpose.mlir:") && table.contains("in 1 dispatches"),
        "{table}"
    );
}

#[test]
fn compile_writes_text_that_runs_and_a_file_for_each_kernel() {
    let shell = Shell::new();
    shell.run(0, "compile upscaler.onnx --emit sequencer --dim height=2 --dim width=3 -o small.mlir");
    assert!(shell.0.path().join("small.safetensors").exists());
    assert!(shell.run(0, "bench small.mlir --runs 1").contains("warm run"));
    shell.run(0, "compile transpose.mlir --emit wgsl -o kernels");
    let code = std::fs::read_to_string(shell.0.path().join("kernels/000_transpose.wgsl")).unwrap();
    assert!(code.contains("workgroupBarrier"), "{code}");
}

#[test]
fn devices_fails_with_a_hint_when_there_is_no_adapter() {
    assert!(Shell::new().run(0, "devices").contains(&crate::support::GPU.info().name));
    // No build of ours has this back end.
    assert!(Shell::new().run_with(&[("WGPU_BACKEND", "noop")], 1, "devices")[1].contains("mesa-vulkan-drivers"));
}
