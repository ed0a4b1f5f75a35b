//! Sessions of ONNX models: sizes that change, sharing, and wrong inputs.

use gridloom::ir::Module;
use gridloom::{Error, Gpu, GpuOptions, Model, Options, Phase, Session, Target, TargetChoice, Tensor, wgpu};

use crate::support::{GPU, assert_close, assert_fails, cramped, example, floats, graph, ramp, run, vector};

fn matmul() -> Model {
    graph("a: f32[rows 4], b: f32[4 3] -> y: f32", "y = MatMul(a, b)")
}

fn check_matmul(session: &mut Session, rows: usize) {
    let outputs = run(session, &[ramp(&[rows, 4]), ramp(&[4, 3])]).unwrap();
    let element = |at: usize| (0..4).map(|k| (at / 3 * 4 + k) * (k * 3 + at % 3)).sum::<usize>() as f32;
    assert_eq!(outputs["y"], Tensor::new([rows, 3], (0..rows * 3).map(element).collect::<Vec<_>>()).unwrap());
}

#[test]
fn pipelines_and_memory_stop_growing_as_sizes_change() {
    let mut session = matmul().session(&GPU).unwrap();
    (1..=300).for_each(|rows| check_matmul(&mut session, 10 * rows));
    let settled = session.statistics();
    assert!(settled.pipelines <= 4, "{settled:?}");
    // The largest run has 84,000 bytes of tensors and reads back 36,000.
    assert!(settled.device_bytes < 200_000, "{settled:?}");
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        check_matmul(&mut session, random.usize(10..=3000));
        let now = session.statistics();
        assert!(
            now.pipelines == settled.pipelines && now.device_bytes <= settled.device_bytes + 4096,
            "{now:?} after {settled:?}"
        );
    }
}

#[test]
fn an_empty_axis_gets_a_program_of_its_own() {
    let mut session = matmul().session(&GPU).unwrap();
    [5, 0, 1, 0, 5].into_iter().for_each(|rows| check_matmul(&mut session, rows));
}

#[test]
fn a_size_that_turns_out_to_be_one_is_broadcast() {
    let mut session = graph("a: f32[n], b: f32[m] -> y: f32", "y = Add(a, b)").session(&GPU).unwrap();
    assert_eq!(floats(&run(&mut session, &[ramp(&[3]), ramp(&[3])]).unwrap()[0]), [0.0, 2.0, 4.0]);
    assert_eq!(floats(&run(&mut session, &[ramp(&[3]), vector(&[5f32])]).unwrap()[0]), [5.0, 6.0, 7.0]);
    assert_eq!(floats(&run(&mut session, &[vector(&[5f32]), ramp(&[2])]).unwrap()[0]), [5.0, 6.0]);
    assert_fails(run(&mut session, &[ramp(&[3]), ramp(&[2])]), &[r#"node "y""#]);
}

#[test]
fn a_tensor_that_outgrows_its_binding_is_held_in_pieces() {
    let mut session = graph("x: f32[n] -> y: f32", "y = Neg(x)").session(&cramped(1024)).unwrap();
    for length in [256, 257, 700, 3] {
        let expected: Vec<_> = (0..length).map(|position| -(position as f32)).collect();
        assert_eq!(floats(&run(&mut session, &[ramp(&[length])]).unwrap()[0]), expected);
    }
}

#[test]
fn an_input_that_decides_structure_is_compiled_in() {
    let model = graph("x: f32[2 3], axes: i64[1] -> y: f32", "y = ReduceSum(x, axes)");
    let mut session = model.session(&GPU).unwrap();
    for (axis, sums) in [(0i64, &[3.0, 5.0, 7.0][..]), (1, &[3.0, 12.0]), (0, &[3.0, 5.0, 7.0])] {
        assert_eq!(floats(&run(&mut session, &[ramp(&[2, 3]), vector(&[axis])]).unwrap()[0]), sums);
    }
    assert_fails(model.compile(&Target::baseline(), Phase::Import, &Options::default()), &["values of [\"axes\"]"]);
}

#[test]
fn an_index_out_of_range_names_its_node_and_the_session_goes_on() {
    // The two nodes have equal kernels.
    let model = graph("x: f32[4], i: i64[2], j: i64[2] -> y: f32, z: f32", "y = Gather(x, i)\nz = Gather(x, j)");
    let mut session = model.session(&GPU).unwrap();
    let mut gather = |i: i64, j: i64| run(&mut session, &[ramp(&[4]), vector(&[1, i]), vector(&[1, j])]);
    for (i, j, node) in [(4, 0, "y"), (0, -5, "z")] {
        let error = gather(i, j).unwrap_err();
        assert!(matches!(&error, Error::Run(message) if message.starts_with(&format!("node {node:?}"))), "{error}");
    }
    assert_eq!(floats(&gather(3, 0).unwrap()[0]), [1.0, 3.0]);

    let (x, good, bad) = (ramp(&[4]), vector(&[1i64, 2]), vector(&[1i64, 4]));
    session.start([("x", &x), ("i", &bad), ("j", &bad)]).unwrap();
    assert!(session.step(1).unwrap().is_none());
    assert!(run(&mut session, &[x, good.clone(), good]).is_ok(), "an abandoned run's failure is forgotten");
}

#[test]
fn programs_for_other_sizes_share_the_weights() {
    let table: Vec<_> = (0..20_000).map(|at| format!("{at}.5")).collect();
    let nodes = format!("picked = Gather([{}], at)\ny = Add(picked, x)", table.join(" "));
    let mut session = graph("at: i64[n], x: f32[m] -> y: f32", &nodes).session(&GPU).unwrap();
    assert_eq!(floats(&run(&mut session, &[vector(&[7i64, 9]), ramp(&[2])]).unwrap()[0]), [7.5, 10.5]);
    assert_eq!(floats(&run(&mut session, &[vector(&[7i64, 9]), ramp(&[1])]).unwrap()[0]), [7.5, 9.5]);
    let statistics = session.statistics();
    assert!(statistics.pipelines == 2 && (80_000..90_000).contains(&statistics.device_bytes), "{statistics:?}");
}

#[test]
fn a_wrong_input_is_told_what_is_expected() {
    let mut session = matmul().session(&GPU).unwrap();
    let (a, b, expected) = (ramp(&[2, 4]), ramp(&[4, 3]), "\"a\": f32[rows, 4]");
    assert_fails(session.run([("b", &b)]), &[expected, "missing"]);
    assert_fails(session.run([("A", &a), ("b", &b)]), &[expected, "no input \"A\""]);
    assert_fails(session.run([("a", &a), ("a", &a), ("b", &b)]), &["twice"]);
    assert_fails(session.run([("a", &b), ("b", &b)]), &[expected, "f32[4, 3]"]);
    assert_fails(session.run([("a", &ramp(&[4])), ("b", &b)]), &[expected, "f32[4]"]);
    assert_fails(session.run([("a", &Tensor::new([1, 4], [0i32; 4]).unwrap()), ("b", &b)]), &[expected, "i32[1, 4]"]);

    let mut session = graph("a: f32[n], b: f32[n] -> y: f32", "y = Add(a, b)").session(&GPU).unwrap();
    assert_fails(run(&mut session, &[ramp(&[3]), ramp(&[2])]), &["\"b\": f32[n]", "n is 3 in \"a\""]);
}

#[test]
fn a_fixed_size_is_the_only_one_that_runs() {
    let mut session = matmul().session_with(&GPU, &Options::default().dim("rows", 7)).unwrap();
    check_matmul(&mut session, 7);
    assert_fails(run(&mut session, &[ramp(&[8, 4]), ramp(&[4, 3])]), &["f32[7, 4]"]);
    assert_fails(matmul().session_with(&GPU, &Options::default().dim("row", 7)), &["\"row\"", "[rows, 4]"]);
}

#[test]
fn sessions_share_pipelines_and_run_on_several_threads() {
    let model = matmul();
    let mut first = model.session(&GPU).unwrap();
    assert_eq!(first.statistics().pipelines, 0);
    check_matmul(&mut first, 50);
    assert!(first.statistics().pipelines > 0);
    assert_eq!(model.session(&GPU).unwrap().statistics().pipelines, first.statistics().pipelines);
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let mut session = model.session(&GPU).unwrap();
            scope.spawn(move || (0..20).for_each(|run| check_matmul(&mut session, thread * 20 + run)));
        }
    });
}

#[test]
fn the_baseline_device_has_default_limits_and_is_profiled_without_timestamps() {
    let baseline = Gpu::open(&GpuOptions { target: TargetChoice::Baseline, ..Default::default() }).unwrap();
    assert_eq!(
        (baseline.device().limits(), baseline.device().features()),
        (wgpu::Limits::default(), wgpu::Features::empty())
    );
    assert_eq!(baseline.target().loop_budget, GPU.target().loop_budget);
    for gpu in [&baseline, &GPU] {
        let mut session = matmul().session(gpu).unwrap();
        let times = session.profile([("a", &ramp(&[500, 4])), ("b", &ramp(&[4, 3]))]).unwrap();
        assert_eq!(times.len(), session.statistics().dispatches);
        assert!(!times.is_empty() && times.iter().all(|row| row.sources == ["y"] && !row.time.is_zero()), "{times:?}");
        assert_eq!((times[0].operations, times[0].bytes), (Some(2 * 500 * 4 * 3), Some(4 * (2000 + 12 + 1500))));
    }
}

#[test]
fn an_unknown_adapter_is_an_error_that_lists_the_others() {
    let options = GpuOptions { adapter: Some("abacus".into()), ..Default::default() };
    assert_fails(Gpu::open(&options), &["abacus", &GPU.info().name]);
}

#[test]
fn every_phase_prints_parses_and_runs_to_the_same_result() {
    let model = Model::load(example("upscale/upscaler.onnx")).unwrap();
    let image =
        Tensor::new([1, 3, 5, 7], (0..105).map(|at| (at * 37 % 100) as f32 / 100.0).collect::<Vec<_>>()).unwrap();
    let expected = model.session(&GPU).unwrap().run([("image", &image)]).unwrap();
    for phase in [Phase::Import, Phase::Optimized, Phase::Dispatch, Phase::Kernels, Phase::Sequencer] {
        let text = model.compile(GPU.target(), phase, &Options::default()).unwrap().to_text();
        let parsed = Module::parse(&text).unwrap();
        assert!(parsed.to_text() == text, "{phase:?} prints differently once parsed");
        let outputs = Model::from_module(parsed).unwrap().session(&GPU).unwrap().run([("image", &image)]).unwrap();
        assert_close(&outputs["upscaled"], floats(&expected["upscaled"]), 1e-5);
    }
}

#[test]
fn the_pipeline_cache_is_saved_and_is_rebuilt_when_damaged() {
    let folder = tempfile::tempdir().unwrap();
    let negate = |folder| {
        let model = graph("x: f32[2] -> y: f32", "y = Neg(x)");
        let outputs = model.session(&GPU.with_cache_folder(folder)).unwrap().run([("x", &vector(&[1f32, -2.0]))]);
        assert_eq!(floats(&outputs.unwrap()["y"]), [-1.0, 2.0]);
    };
    negate(Some(folder.path().join("new")));
    let files: Vec<_> = std::fs::read_dir(folder.path().join("new")).into_iter().flatten().flatten().collect();
    assert_eq!(files.len(), usize::from(GPU.device().features().contains(gridloom::wgpu::Features::PIPELINE_CACHE)));
    for path in files.iter().map(std::fs::DirEntry::path) {
        let mut damaged = std::fs::read(&path).unwrap();
        *damaged.last_mut().unwrap() ^= 1;
        std::fs::write(&path, &damaged).unwrap();
        negate(Some(folder.path().join("new")));
        assert_ne!(std::fs::read(&path).unwrap(), damaged);
        // A folder that cannot be made costs only the cache.
        negate(Some(path.join("inside a file")));
    }
}
