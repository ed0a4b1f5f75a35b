//! Every candidate that tuning can choose, and the search itself. No test depends on which candidate is fastest.

use std::path::{Path, PathBuf};
use std::time::Duration;

use gridloom::ir::ScalarOp::MulF;
use gridloom::ir::ScalarType::{F16, F32};
use gridloom::ir::Type;
use gridloom::{Gpu, Model, Options, Target, Tensor, TuneOptions, TuneReport};

use crate::harness::{Device, Program, TensorBuilder, Tolerance, products, roomy_devices, symbol, tensor};

/// Evaluates the kernels of every candidate for `device`, and gives those candidates.
#[track_caller]
fn check_candidates(program: &Program, device: &Device, tolerance: Tolerance) -> Vec<(String, Target)> {
    let candidates = program.candidates(device.gpu.target());
    assert!(!candidates.is_empty());
    candidates.iter().for_each(|(_, target)| program.check_without_device(target, tolerance));
    candidates
}

/// The driver takes a second or two to compile a tile, so it gets only some of them.
#[test]
fn tiles_of_a_linear_layer() {
    let (program, [auto, gpu, _]) = (products::linear_layer(F32), roomy_devices());
    for device in [auto, gpu] {
        for (label, target) in check_candidates(&program, device, Tolerance::EXACT).into_iter().step_by(6) {
            let tuned = Device { name: device.name, gpu: device.gpu.with_target(target).unwrap() };
            program.compare([&tuned], |_| Tolerance::EXACT).unwrap_or_else(|failure| panic!("with {label}, {failure}"));
        }
    }
}

#[test]
fn tiles_for_each_layout_of_operands() {
    let [auto, _, baseline] = roomy_devices();
    for program in
        [products::scores(F32), products::scores(F16), products::odd_sizes(F32), products::convolution(F32, 8)]
    {
        check_candidates(&program, baseline, Tolerance::EXACT);
    }
    check_candidates(&products::convolution(F32, 3), auto, Tolerance::EXACT);
}

#[test]
fn the_other_schedules() {
    let program = Program::new(&[tensor([5, 300], F32), tensor([1, 96], F32), tensor([2, 21, 16], F32)], |b, x| {
        let (weights, scores) = (b.weights(x[1], &[96, 70]), b.einsum("hmd,hnd->hmn", x[2], x[2])?);
        let attention = b.softmax(scores, 2)?;
        let vector = b.einsum("mk,kn->mn", x[1], weights)?;
        Ok(vec![
            b.softmax(x[0], 1)?,
            b.with_number(MulF, x[2], 2.0)?,
            vector,
            b.einsum("hmn,hnd->hmd", attention, x[2])?,
        ])
    });
    let program = program.at(&[]);
    let [auto, gpu, _] = roomy_devices();
    for device in [auto, gpu] {
        check_candidates(&program, device, Tolerance::F32);
    }
}

/// A map over rows of unknown number.
struct Search {
    model: Model,
    input: Tensor,
    folder: tempfile::TempDir,
}

impl Search {
    fn new() -> Self {
        let rows = Type::tensor([symbol(0), 12.into()], F32);
        let program = Program::new(&[rows], |b, x| Ok(vec![b.with_number(MulF, x[0], 2.0)?]));
        let (model, input) =
            (Model::from_module(program.module).unwrap(), Tensor::new([9, 12], vec![1f32; 108]).unwrap());
        Self { model, input, folder: tempfile::tempdir().unwrap() }
    }

    /// The device as a new process would find it.
    fn gpu(&self) -> Gpu {
        roomy_devices()[1].gpu.with_cache_folder(Some(self.folder.path().into()))
    }

    fn run(&self, tuning: &TuneOptions) -> (TuneReport, Vec<String>) {
        let mut announced = Vec::new();
        let report = self.model.tune(&self.gpu(), &Options::default(), [("arg0", &self.input)], tuning, |progress| {
            announced.push(progress.candidate.to_owned())
        });
        (report.unwrap(), announced)
    }
}

fn counts(report: &TuneReport) -> [usize; 3] {
    [report.kernels.len(), report.known, report.left]
}

#[test]
fn a_search_keeps_to_its_budget_and_is_done_once() {
    let search = Search::new();
    assert_eq!(counts(&search.run(&TuneOptions { budget: Duration::ZERO, again: false }).0), [0, 0, 1]);

    let (report, announced) = search.run(&TuneOptions::default());
    let kernel = &report.kernels[0];
    assert_eq!(counts(&report), [1, 0, 0]);
    assert!(kernel.tried > 0 && kernel.tried == announced.len() && kernel.rejected.is_empty(), "{kernel:?}");
    assert!(kernel.winners.iter().all(|winner| announced.contains(winner)), "{kernel:?}");

    assert_eq!(counts(&search.run(&TuneOptions::default()).0), [0, 1, 0]);
    assert_eq!(counts(&search.run(&TuneOptions { again: true, ..TuneOptions::default() }).0), [1, 0, 0]);
}

/// Edits the lines of the cache file, and mends its checksum.
fn rewrite(file: &Path, edit: impl Fn(&str) -> String) {
    let bytes = std::fs::read(file).unwrap();
    let (owner, lines) = str::from_utf8(&bytes[4..]).unwrap().split_once('\n').unwrap();
    let lines = edit(lines);
    let checksum = crc32fast::hash(lines.as_bytes()).to_le_bytes();
    std::fs::write(file, [&checksum, owner.as_bytes(), b"\n", lines.as_bytes()].concat()).unwrap();
}

#[test]
fn later_sessions_use_the_winners_unless_those_are_stale_or_damaged() {
    let search = Search::new();
    let file: PathBuf = search.run(&TuneOptions::default()).0.file.unwrap();
    let with_winner = |label: &str| {
        rewrite(&file, |line| {
            format!("{}\t{label}\n", line.trim_end().split('\t').take(3).collect::<Vec<_>>().join("\t"))
        })
    };
    let workgroups = || {
        let input = Tensor::new([256, 12], vec![1f32; 256 * 12]).unwrap();
        search.model.session(&search.gpu()).unwrap().profile([("arg0", &input)]).unwrap()[0].grid[0]
    };
    with_winner("workgroup size = 7");
    let by_default = workgroups();
    with_winner("workgroup size = 64");
    assert_eq!(workgroups(), 2 * by_default);

    let whole = std::fs::read(&file).unwrap();
    std::fs::write(&file, &whole[..whole.len() - 1]).unwrap();
    assert_eq!(workgroups(), by_default);
    assert_eq!(counts(&search.run(&TuneOptions::default()).0), [1, 0, 0]);
    assert_eq!(counts(&search.run(&TuneOptions::default()).0), [0, 1, 0]);
}
