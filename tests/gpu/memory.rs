//! Loads and stores of every width, length and alignment, in buffers, in pieces and in workgroup memory.

use gridloom::ir::ScalarType::{self, BF16, F16, F32, I1, I2, I4, I8, I32, I64};
use gridloom::ir::{Builder, Elements, OpKind, Type, Value};
use gridloom::{Result, Target};

use crate::harness::{Kernel, KernelBuilder, roomy_devices, tensor};

const TYPES: [ScalarType; 9] = [I1, I2, I4, I8, F16, BF16, I32, F32, I64];
const INVOCATIONS: usize = 37;

/// How an invocation moves its run of elements: this many at a time, promising that they are aligned or not.
#[derive(Clone, Copy, Debug)]
struct Step {
    length: usize,
    aligned: bool,
}

const SCALARS: Step = Step { length: 1, aligned: false };
const RUN: usize = 8;

impl Step {
    fn alignment(self, ty: ScalarType) -> u32 {
        if self.aligned { self.length as u32 * ty.storage_bits() / 8 } else { 0 }
    }

    /// Loads `RUN` elements from `id * RUN + offset` on.
    fn load(self, b: &mut Builder<'_>, memref: Value, id: Value, offset: usize) -> Result<Vec<Value>> {
        let (ty, mut values) = (b.ty(memref).element(), Vec::new());
        for start in (0..RUN).step_by(self.length) {
            let at = b.affine(id, RUN, offset + start)?;
            if self.length == 1 {
                values.push(b.load(memref, at));
                continue;
            }
            let kind = OpKind::VectorLoad(self.alignment(ty));
            let vector = b.push_value(kind, &[memref, at], Type::vector(self.length as u32, ty));
            let lanes = 0..self.length as u32;
            values.extend(lanes.map(|lane| b.push_value(OpKind::VectorExtract(lane), &[vector], ty.into())));
        }
        Ok(values)
    }

    fn store(self, b: &mut Builder<'_>, values: &[Value], memref: Value, id: Value) -> Result<()> {
        let ty = b.ty(memref).element();
        for (part, values) in values.chunks(self.length).enumerate() {
            let at = b.affine(id, RUN, part * self.length)?;
            if self.length == 1 {
                b.store(values[0], memref, at);
                continue;
            }
            let vector = b.push_value(OpKind::VectorFromElements, values, Type::vector(self.length as u32, ty));
            b.push(OpKind::VectorStore(self.alignment(ty)), &[vector, memref, at], []);
        }
        Ok(())
    }
}

fn steps() -> [Step; 5] {
    let aligned = |length| Step { length, aligned: true };
    [SCALARS, Step { length: 4, aligned: false }, aligned(2), aligned(4), aligned(8)]
}

/// A kernel with an output for each of `steps`, which gets the input with each run reversed. Every kind of load reads
/// the one input, so the narrower ones meet the cells that the widest asks for.
fn reversing_kernel(ty: ScalarType, steps: &[Step]) -> (Kernel, Elements, Vec<Elements>) {
    let (count, mut rng) = (INVOCATIONS * RUN, fastrand::Rng::with_seed(2));
    let random = |_| if ty.is_float() { ty.encode(rng.f64() - 0.5) } else { ty.wrap(rng.u64(..)) };
    let input = Elements::from_bits(ty, [count + RUN], (0..count + RUN).map(random));
    let offset = |step: &Step| if step.aligned { step.length } else { 3 };
    let expected = |step| {
        let source = |at: usize| at / RUN * RUN + offset(step) + (RUN - 1 - at % RUN);
        Elements::from_bits(ty, [count], (0..count).map(|at| input.bits_at(source(at))))
    };
    let expected = steps.iter().map(expected).collect();
    let outputs = vec![tensor([count], ty); steps.len()];
    let kernel = Kernel::new(&[input.ty()], &outputs, INVOCATIONS, |b, id, memrefs| {
        steps.iter().zip(&memrefs[1..]).try_for_each(|(step, &output)| {
            let mut values = step.load(b, memrefs[0], id, offset(step))?;
            values.reverse();
            step.store(b, &values, output, id)
        })
    });
    (kernel, input, expected)
}

#[test]
fn every_width_length_and_alignment() {
    for ty in TYPES {
        let (kernel, input, expected) = reversing_kernel(ty, &steps());
        for device in roomy_devices() {
            assert_eq!(kernel.run_text(&device.gpu, std::slice::from_ref(&input)), expected, "{ty} on {}", device.name);
        }
    }
}

#[test]
fn a_memref_over_the_binding_limit_is_read_and_written_in_pieces() {
    let [auto, _, baseline] = roomy_devices();
    for (ty, binding_bytes) in [(I8, 256), (F16, 256), (F32, 512), (I64, 1024)] {
        for (device, step) in [auto, baseline].into_iter().flat_map(|device| steps().map(|step| (device, step))) {
            let mut target = device.gpu.target().clone();
            target.binding_bytes = binding_bytes;
            let (kernel, input, expected) = reversing_kernel(ty, &[step]);
            assert!(kernel.shader(&target).unwrap().bindings.iter().all(|binding| binding.pieces > 1));
            let results = kernel.run(&device.gpu.with_target(target).unwrap(), &[input]).unwrap();
            assert_eq!(results, expected, "{ty} by {step:?} on {}", device.name);
        }
    }
}

/// Writing one component of a vector in memory may rewrite the others, while another invocation writes those.
#[test]
fn only_memrefs_that_are_stored_whole_vectors_at_a_time_are_arrays_of_vectors() {
    let vectors = Step { length: 4, aligned: true };
    let declares_vectors = |stores: &[Step]| {
        let ty = [tensor([RUN], F32)];
        let kernel = Kernel::new(&ty, &ty, 1, |b, id, memrefs| {
            let values = SCALARS.load(b, memrefs[0], id, 0)?;
            stores.iter().try_for_each(|step| step.store(b, &values, memrefs[1], id))
        });
        kernel.shader(&Target::baseline()).unwrap().wgsl().unwrap().contains("array<vec4<f32>>")
    };
    assert!(declares_vectors(&[vectors]));
    assert!(!declares_vectors(&[vectors, SCALARS]));
}
