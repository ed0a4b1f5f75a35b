//! Every `arith` and `math` op, on every type, at the edges of the type and between them.

use gridloom::ir::ScalarType::{F32, F64, I1, I32, I64, Index};
use gridloom::ir::{Elements, FloatPredicate, IntPredicate, OpKind, ScalarClass, ScalarOp, ScalarType, Type};
use gridloom::{Error, Target};

use crate::harness::{Kernel, KernelBuilder, roomy_devices, tensor};

/// An op, its result's type, and the bits of its last operand if that is a constant.
#[derive(Clone, Copy, Debug)]
struct Case {
    op: ScalarOp,
    to: ScalarType,
    constant: Option<u64>,
}

/// Every op that takes operands of type `from`.
fn cases(from: ScalarType) -> Vec<Case> {
    let with_predicates = ScalarOp::ALL.iter().flat_map(|&op| match op {
        ScalarOp::CmpI(_) => IntPredicate::ALL.iter().map(|&predicate| ScalarOp::CmpI(predicate)).collect(),
        ScalarOp::CmpF(_) => FloatPredicate::ALL.iter().map(|&predicate| ScalarOp::CmpF(predicate)).collect(),
        _ => vec![op],
    });
    let typed = |op: ScalarOp| {
        let results = if op.class() == ScalarClass::Cast { ScalarType::ALL } else { &[I1] };
        results.iter().filter_map(move |&to| {
            let types = OpKind::from(op).result_types(&vec![Type::from(from); op.arity()], Some(to)).ok()?;
            Some(Case { op, to: types[0].element(), constant: None })
        })
    };
    with_predicates.flat_map(typed).collect()
}

/// In a kernel, an `index` is an `i32`.
fn held(ty: ScalarType) -> ScalarType {
    if ty == Index { I32 } else { ty }
}

fn edges(ty: ScalarType) -> Vec<u64> {
    let mut bits: Vec<u64> = if ty.bits() <= 4 {
        (0..1 << ty.bits()).collect()
    } else if ty.is_float() {
        let small = [0.0, 1e-30, 1e-7, 0.1, 0.49999997, 0.5, 0.99999, 1.0, 1.00001, 1.5, 2.0, 2.5, 3.0, 3.9, 10.0];
        let large = [63.0, 65.0, 88.0, 127.5, 255.9, 448.0, 65504.0, 65520.0, 8388609.0, 1e30, 1e300, f64::INFINITY];
        let limits = [31, 32, 63, 64].map(|power| 2f64.powi(power));
        let magnitudes = small.into_iter().chain(large).chain(limits).chain([std::f64::consts::PI, f64::NAN]);
        magnitudes.flat_map(|number| [number, -number]).map(|number| ty.encode(number)).chain([1]).collect()
    } else {
        let powers = [3, 5, 6, 7, 16, 24, 31, 32, 33, 53, 63].map(|power| 1u64 << power);
        let near = powers.into_iter().flat_map(|power| [power - 1, power, power + 1]);
        near.chain([0, 1, 2, 3, 10]).flat_map(|bits| [bits, bits.wrapping_neg()]).map(|bits| ty.wrap(bits)).collect()
    };
    bits.sort_unstable();
    bits.dedup();
    bits
}

/// Three operands for each invocation: every pair of edges, and then random numbers of every size.
fn operands(ty: ScalarType) -> Vec<[u64; 3]> {
    let (edges, mut rng) = (edges(ty), fastrand::Rng::with_seed(1));
    let mut random = || match rng.u8(..3) {
        0 if ty.is_float() => ty.encode(rng.f64() * 10.0 - 5.0),
        1 if ty.is_float() => ty.encode((rng.f64() - 0.5) * 2f64.powi(rng.i32(-26..18))),
        0 | 1 => ty.wrap((rng.i64(..) >> rng.u32(..64)) as u64),
        _ => ty.wrap(rng.u64(..)),
    };
    let pairs = edges.iter().flat_map(|&a| edges.iter().map(move |&b| (a, b)));
    let mut operands: Vec<_> = pairs.map(|(a, b)| [a, b, random()]).collect();
    operands.extend((0..2001).map(|_| [random(), random(), random()]));
    operands
}

/// The error that `op` may have, in units in the last place of the register that it computes in.
fn allowed_ulps(op: ScalarOp, [x, y, _]: [f64; 3]) -> f64 {
    use ScalarOp::*;
    match op {
        AddF | SubF | MulF | Fma => 1.0,
        DivF | Sqrt | Rsqrt => 3.0,
        // An exponential magnifies the rounding of its argument.
        Exp | ExpM1 | Sinh | Cosh => 6.0 + 2.0 * x.abs().min(800.0),
        Erfc => 16.0 + 3.0 * x.clamp(0.0, 30.0).powi(2),
        PowF => 6.0 + y.abs().min(2500.0),
        Exp2 | Log | Log2 | Log10 | Log1p | Cbrt | Erf | Sin | Cos | Tan | Asin | Acos | Atan | Atan2 => 6.0,
        Tanh | Asinh | Acosh | Atanh => 6.0,
        _ => 0.0,
    }
}

/// Whether a device may give `got`.
fn is_acceptable(Case { op, to, .. }: Case, from: ScalarType, operands: &[u64], got: u64) -> bool {
    let expected = op.apply(from, to, operands);
    let numbers: [f64; 3] = std::array::from_fn(|at| operands.get(at).map_or(0.0, |&bits| from.decode(bits)));
    // WGSL lets arithmetic flush subnormal operands and results to zero.
    let tiny = |ty| if ty == F64 { f64::MIN_POSITIVE } else { f64::from(f32::MIN_POSITIVE) };
    let is_subnormal = |number: &f64| *number != 0.0 && number.abs() < tiny(from);
    if got == expected || (from.is_float() && op != ScalarOp::Bitcast && numbers.iter().any(is_subnormal)) {
        return true;
    }
    if !to.is_float() {
        return false;
    }
    let number = to.decode(got);
    if number.is_nan() && to.decode(expected).is_nan() {
        return true;
    }
    if matches!(op, ScalarOp::CopySign | ScalarOp::AbsF | ScalarOp::Bitcast) {
        return false;
    }
    if op.class() == ScalarClass::Cast {
        return number == to.decode(expected) || to.decode(expected).abs() < tiny(to) && number == 0.0;
    }
    let exact = F64.decode(op.apply(F64, F64, &numbers.map(f64::to_bits)));
    let register = if to == F64 { F64 } else { F32 };
    let rounded = |number| register.decode(register.encode(number));
    let is_near = |exact: f64| {
        let epsilon = if to == F64 { f64::EPSILON } else { f32::EPSILON.into() };
        let error = if exact.is_finite() { allowed_ulps(op, numbers) * epsilon * exact.abs() + tiny(to) } else { 0.0 };
        let ends = [exact - error, exact + error].map(|end| to.encode(rounded(end)));
        ends.contains(&got) || (to.decode(ends[0])..=to.decode(ends[1])).contains(&number)
    };
    // A device need not fuse `fma`, and the sign of a NaN that arithmetic makes is its own choice.
    is_near(exact) || op == ScalarOp::Fma && is_near(rounded(numbers[0] * numbers[1]) + numbers[2]) || {
        exact.is_nan() && number == to.decode(expected)
    }
}

/// One kernel that runs all of `cases`, and writes the bits of each result.
fn kernel(from: ScalarType, cases: &[Case], count: usize) -> Kernel {
    let (input, output) = (tensor([3 * count], held(from)), tensor([cases.len() * count], I64));
    Kernel::new(&[input], &[output], count, |b, id, memrefs| {
        let mut loaded = Vec::new();
        for position in 0..3 {
            let at = b.affine(id, 3, position)?;
            let value = b.load(memrefs[0], at);
            loaded.push(if from == Index { b.cast(ScalarOp::IndexCast, value, Index)? } else { value });
        }
        for (position, case) in cases.iter().enumerate() {
            let mut operands = loaded[..case.op.arity()].to_vec();
            if let Some(bits) = case.constant {
                operands[case.op.arity() - 1] = b.scalar_bits(from, bits);
            }
            // Unlike `Builder::scalar`, this folds nothing.
            let result = b.push_value(case.op.into(), &operands, case.to.into());
            let (bits, at) = (b.bits_of(result)?, b.affine(id, cases.len(), position)?);
            b.store(bits, memrefs[1], at);
        }
        Ok(())
    })
}

fn has_f64(target: &Target) -> bool {
    target.has_f64 && target.has_i64
}

/// Runs `cases` as WGSL text with no guards, on a device with all its features and on one with none.
fn check(from: ScalarType, cases: &[Case]) {
    let [auto, _, baseline] = roomy_devices();
    let operands = operands(held(from));
    let input = [Elements::from_bits(held(from), [3 * operands.len()], operands.iter().flatten().copied())];
    let mut failures = Vec::new();
    for device in [auto, baseline] {
        let needs_f64 = |case: &Case| from == F64 || case.to == F64;
        let (cases, refused): (Vec<Case>, Vec<Case>) =
            cases.iter().partition(|case| !needs_f64(case) || has_f64(device.gpu.target()));
        if !refused.is_empty() {
            let error = kernel(from, &refused, 1).shader(device.gpu.target()).unwrap_err();
            assert!(matches!(error, Error::Limit { .. }) && error.to_string().contains("f64"), "{error}");
        }
        // A driver's time grows faster than a kernel's length.
        for cases in cases.chunks(24) {
            let results = kernel(from, cases, operands.len()).run_text(&device.gpu, &input).remove(0);
            for (position, &case) in cases.iter().enumerate() {
                let wrong = operands.iter().enumerate().filter_map(|(row, operands)| {
                    let mut operands = operands[..case.op.arity()].to_vec();
                    operands[case.op.arity() - 1] = case.constant.unwrap_or(operands[case.op.arity() - 1]);
                    let (got, case) =
                        (results.bits_at(row * cases.len() + position), Case { to: held(case.to), ..case });
                    let is_undefined =
                        from == Index && case.op.arity() == 2 && !case.op.is_defined(I32, I32, &operands);
                    (!is_undefined && !is_acceptable(case, held(from), &operands, got)).then(|| {
                        let show = |ty: ScalarType, bits| format!("{:e} ({bits:#x})", ty.decode(bits));
                        let expected = show(case.to, case.op.apply(held(from), case.to, &operands));
                        let operands: Vec<_> = operands.iter().map(|&bits| show(held(from), bits)).collect();
                        let (op, to, got) = (case.op, case.to, show(case.to, got));
                        format!("{}: {op:?} of {from} {operands:?} is {to} {expected}, not {got}", device.name)
                    })
                });
                failures.extend(wrong.take(3));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

macro_rules! every_op_on {
    ($($name:ident: $ty:ident,)*) => {
        $(#[test]
        fn $name() {
            check(ScalarType::$ty, &cases(ScalarType::$ty));
        })*
    };
}

every_op_on! {
    every_op_on_i1: I1,
    every_op_on_i2: I2,
    every_op_on_i4: I4,
    every_op_on_i8: I8,
    every_op_on_i16: I16,
    every_op_on_i32: I32,
    every_op_on_i64: I64,
    every_op_on_index: Index,
    every_op_on_f16: F16,
    every_op_on_bf16: BF16,
    every_op_on_f32: F32,
    every_op_on_f64: F64,
}

/// These compute as f16 does, so only what depends on the format is left to check.
#[test]
fn the_smallest_floats_convert_and_classify() {
    for &ty in ScalarType::ALL.iter().filter(|ty| ty.is_float() && ty.bits() <= 8) {
        let depends_on_format = |case: &Case| match case.op.class() {
            ScalarClass::Cast => case.op == ScalarOp::Bitcast || case.to == F32,
            class => class == ScalarClass::ClassifyFloat || case.op == ScalarOp::AddF,
        };
        check(ty, &cases(ty).into_iter().filter(depends_on_format).collect::<Vec<_>>());
    }
}

/// A constant operand takes other paths, and can make WGSL reject the text.
#[test]
fn constant_operands() {
    use ScalarOp::*;
    let with_constants = |ty: ScalarType, ops: &[ScalarOp], constants: &[u64]| {
        let cases = cases(ty).into_iter().filter(|case| ops.contains(&case.op));
        let variants = |case| constants.iter().map(move |&bits| Case { constant: Some(ty.wrap(bits)), ..case });
        check(ty, &cases.flat_map(variants).collect::<Vec<_>>());
    };
    for ty in [ScalarType::I8, I32] {
        with_constants(ty, &[DivUI, RemUI, DivSI, RemSI, ShLI, ShRSI, ShRUI, MinSI], &[0, 1, 7, 32, u64::MAX]);
    }
    let numbers = [-0.0, 0.5, 3.0, f32::MAX, f32::NEG_INFINITY, f32::NAN].map(|number| number.to_bits().into());
    with_constants(F32, &[DivF, PowF, MaximumF, CmpF(FloatPredicate::Ult), Sqrt, Exp], &numbers);
}
