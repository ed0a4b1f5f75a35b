//! A real model's text, at every phase.

use gridloom::ir::Module;
use gridloom::ir::eval::Evaluator;
use gridloom::{Model, Options, Phase, Target, Tensor};

#[test]
fn each_phase_of_a_model_is_saved_loaded_and_evaluated_alike() {
    let model = Model::load(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/upscale/upscaler.onnx")).unwrap();
    let image =
        Tensor::new([1, 3, 2, 3], (0..18).map(|count| (count * 7 % 18) as f32 / 18.0).collect::<Vec<_>>()).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.mlir");
    let outputs = [Phase::Import, Phase::Optimized, Phase::Dispatch, Phase::Kernels, Phase::Sequencer].map(|phase| {
        model.compile(&Target::baseline(), phase, &Options::default()).unwrap().save(&path).unwrap();
        let loaded = Module::load(&path).unwrap();
        assert!(loaded.to_string() == std::fs::read_to_string(&path).unwrap(), "{phase:?} prints differently");
        (phase, Evaluator::new(&loaded).run([&image]).unwrap().remove(0))
    });
    for (phase, output) in &outputs {
        assert_eq!(output.shape(), [1, 3, 4, 6]);
        let mut pairs = output.as_slice::<f32>().unwrap().iter().zip(outputs[0].1.as_slice::<f32>().unwrap());
        assert!(pairs.all(|(actual, expected)| (actual - expected).abs() < 1e-5), "{phase:?} gives another result");
    }
}
