//! The search behind `gridloom verify`, with an evaluator that has a planted fault in the place of the device.

#[path = "../../src/bin/gridloom/verify/difference.rs"]
mod difference;
#[path = "../../src/bin/gridloom/verify/probes.rs"]
mod probes;
#[path = "../../src/bin/gridloom/verify/search.rs"]
mod search;

use gridloom::ir::eval::Evaluator;
use gridloom::ir::{Elements, Module, Op, OpKind, ScalarOp};
use gridloom::{Options, Phase, Target, Tensor};

use self::difference::Difference;
use self::probes::Probes;
use self::search::{Cause, Trial};
use crate::support::{graph, vector};

/// What a faulty device makes of the bits of element `position` of a scalar op's result.
type Fault<'a> = &'a dyn Fn(&Module, Op, usize, u64) -> u64;

fn is(module: &Module, op: Op, scalar: ScalarOp) -> bool {
    module[op].kind == OpKind::Scalar(scalar)
}

/// The cause and the node that are found in `nodes`, which make `y` of `x`. The outputs must differ.
fn search(output: &str, nodes: &str, x: impl Fn(f32) -> f32, fault: Fault) -> (Cause, String) {
    let inputs = [vector(&(0..1000).map(|count| x(count as f32 / 1000.0)).collect::<Vec<_>>())];
    let device = |module: Module| {
        let mut evaluator = Evaluator::new(&module).with_observer(|value, elements| {
            let op = module.producer(value).unwrap();
            let bits = elements.iter().enumerate().map(|(position, bits)| fault(&module, op, position, bits));
            *elements = Elements::from_bits(elements.element(), elements.shape(), bits);
        });
        Ok(evaluator.run(&inputs)?.iter().map(Elements::from).collect())
    };
    let options = Options::default();
    let trial = Trial {
        inputs: &inputs,
        options: &options,
        tolerance: 1e-3,
        device: &device,
        progress: &|_, _| Box::new(|| ()),
    };
    let module = graph(&format!("x: f32[1000] -> y: {output}"), nodes)
        .compile(&Target::baseline(), Phase::Import, &options)
        .unwrap();
    let probes = Probes::of(&module);
    let output =
        trial.compare(&device(module.clone()).unwrap()[0], &trial.reference(&probes, |_, _| {}).unwrap()[0], 0.0);
    assert!(output.wrong > 0, "the fault changes no output");
    let finding = trial.explain(&probes, &trial.store_all(&probes).unwrap(), &[output]).unwrap().unwrap();
    assert!(finding.difference.wrong > 0);
    (finding.cause, finding.node.names().concat())
}

/// The last bit of `exp`, which is no fault.
fn rounds_up(module: &Module, op: Op, _: usize, bits: u64) -> u64 {
    bits + u64::from(is(module, op, ScalarOp::Exp))
}

/// One element of a sum, if that reads a product which nothing else needs.
fn breaks_fused_sums(module: &Module, op: Op, position: usize, bits: u64) -> u64 {
    let is_fused = |&operand| {
        module.producer(operand).is_some_and(|op| is(module, op, ScalarOp::MulF)) && module.uses(operand).len() == 1
    };
    if is(module, op, ScalarOp::AddF) && module[op].operands.iter().any(is_fused) && position == 7 { 0 } else { bits }
}

const CHAIN: &str = "a = Exp(x)\nb = Sqrt(a)\nc = Mul(a, b)\nd = Add(c, x)\ne = Log(a)\nf = Sub(d, e)\ny = Tanh(f)";
const CHAOTIC: &str = "a = Exp(x)\nb = Mul(a, 1000000.0)\nc = Sin(b)\nd = Atan(c)\ny = Neg(d)";

#[test]
fn one_wrong_element_of_one_node_is_found() {
    let fault: Fault =
        &|module, op, position, bits| if is(module, op, ScalarOp::Sqrt) && position == 500 { 0 } else { bits };
    assert_eq!(search("f32", CHAIN, |x| x, fault), (Cause::Node, "b".into()));
}

#[test]
fn a_fault_that_only_fusion_causes_is_found() {
    assert_eq!(search("f32", CHAIN, |x| x, &breaks_fused_sums), (Cause::Fusion, "d".into()));
}

#[test]
fn magnified_rounding_is_no_fault_and_hides_none() {
    assert_eq!(search("f32", CHAOTIC, |x| x, &rounds_up), (Cause::Rounding, "c".into()));
    let fault: Fault = &|module, op, position, bits| match is(module, op, ScalarOp::Atan) {
        true => bits + (1 << 17),
        false => rounds_up(module, op, position, bits),
    };
    assert_eq!(search("f32", CHAOTIC, |x| x, fault), (Cause::Node, "d".into()));
}

#[test]
fn a_quantizer_may_break_a_tie_otherwise_but_not_err_further() {
    let nodes = "y = QuantizeLinear(x, 2.0)";
    let x = |x: f32| if x == 0.0 { 5.0 } else { 4.0 };
    let nudged = |by: u64| {
        let fault: Fault =
            &|module, op, position, bits| bits + by * u64::from(is(module, op, ScalarOp::DivF) && position == 0);
        search("u8", nodes, x, fault).0
    };
    assert_eq!([nudged(1), nudged(1 << 23)], [Cause::Rounding, Cause::Node]);
}

#[test]
fn masks_and_special_values_do_not_blunt_a_comparison() {
    let wrong = |actual: &[f32], expected: &[f32]| {
        let [actual, expected]: [Tensor; 2] = [actual, expected].map(vector);
        Difference::new(&(&actual).into(), &(&expected).into(), 1e-3).wrong
    };
    assert_eq!(wrong(&[f32::MIN, 1.0, 1.1], &[f32::MIN, 1.0, 1.0]), 1);
    assert_eq!(wrong(&[-f32::NAN, 1.0, 1e-7, -0.0], &[f32::NAN, 1.0, -1e-7, 0.0]), 0);
    assert_eq!(wrong(&[f32::NAN, 1.0, f32::MAX], &[1.0, f32::NAN, f32::INFINITY]), 3);
    assert_eq!(wrong(&[1.0], &[1.0, 1.0]), 2);
}
