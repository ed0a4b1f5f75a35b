//! Cooperative matrices. Most adapters that run tests have none, so the kernels of each kind of device are evaluated.

use gridloom::ir::OpKind;
use gridloom::ir::ScalarType::{F16, F32};
use gridloom::{Gpu, MatrixShape, Phase, Precision, Target, wgpu};

use crate::harness::{Program, Tolerance, products, roomy_devices};

fn target(side: u32, halves: &[bool], subgroup_sizes: (u32, u32)) -> Target {
    let mut target = Target::baseline();
    target.matrices = halves.iter().map(|&is_half| MatrixShape { side, is_half }).collect();
    (target.subgroup_sizes, target.workgroup_bytes, target.has_f16_packing) = (Some(subgroup_sizes), 32 << 10, true);
    target
}

fn apple() -> Target {
    target(8, &[false, true], (32, 32))
}

fn amd() -> Target {
    target(16, &[true], (32, 64))
}

fn has_matrices(program: &Program, target: &Target) -> bool {
    let module = program.compile(target, Phase::Kernels);
    module.all_ops().iter().any(|&op| module[op].kind == OpKind::MatrixMultiplyAdd)
}

#[test]
fn products_of_each_type_in_subgroups_of_each_size() {
    for (element, target) in [(F32, apple()), (F16, apple()), (F16, amd())] {
        for program in products::all(element) {
            assert!(has_matrices(&program, &target), "{}", program.module);
            program.check_without_device(&target, Tolerance::EXACT);
        }
    }
}

#[test]
fn every_candidate() {
    for (element, target) in [(F32, apple()), (F16, amd())] {
        let program = products::linear_layer(element);
        for (label, target) in program.candidates(&target) {
            program.check_without_device(&target, Tolerance::EXACT);
            assert_eq!(has_matrices(&program, &target), label != "matrices = false");
        }
    }
}

#[test]
fn f32_meets_f16_matrices_only_when_the_user_asks() {
    let (program, mut target) = (products::linear_layer(F32), amd());
    assert!(!has_matrices(&program, &target));
    target.precision = Precision::F16;
    assert!(has_matrices(&program, &target));
    program.check_without_device(&target, Tolerance::EXACT);
}

/// Where the adapter has matrices, `--target gpu` runs them.
#[test]
fn f16_products_on_the_device() {
    let [_, device, _] = roomy_devices();
    for program in products::all(F16) {
        program.compare([device], |_| Tolerance::EXACT).unwrap();
        assert_eq!(has_matrices(&program, device.gpu.target()), !device.gpu.target().matrices.is_empty());
    }
}

#[test]
fn an_app_gets_matrices_only_if_it_enables_them() {
    let ours = &roomy_devices()[1].gpu;
    assert_eq!(Gpu::from_device(ours.device().clone(), ours.queue().clone()).target().matrices, ours.target().matrices);

    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default())).unwrap();
    let (device, queue) = pollster::block_on(adapter.request_device(&Gpu::device_descriptor(&adapter))).unwrap();
    let plain = Gpu::from_device(device, queue);
    assert_eq!(plain.target().matrices, []);
    let mut target = plain.target().clone();
    target.matrices = amd().matrices;
    assert!(plain.with_target(target).is_err());
}
