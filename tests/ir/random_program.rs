//! Random valid programs as text, with values at the edges of their types.

use std::fmt::Write;

use fastrand::Rng;
use gridloom::Tensor;
use gridloom::ir::{Elements, FloatPredicate, IntPredicate, OpKind, ScalarClass, ScalarOp, ScalarType, Type};

pub struct Program {
    pub text: String,
    pub inputs: Vec<Tensor>,
}

/// A function of a few blocks, each with scalar ops, conditionals and loops, on scalars or on short tensors.
pub fn random_program(seed: u64) -> Program {
    let mut rng = Rng::with_seed(seed);
    let mut elements = vec![ScalarType::I1];
    elements.extend((0..3).map(|_| *rng.choice(ScalarType::ALL).unwrap()));
    let length = rng.bool().then_some(3);
    let mut writer = Writer { rng, elements, length, text: String::new(), values: Vec::new(), count: 0 };
    let (mut inputs, mut arguments) = (Vec::new(), Vec::new());
    for element in writer.elements.clone() {
        let bits = [(); 3].map(|()| writer.bits(element));
        inputs.push(Elements::from_bits(element, Vec::from_iter(length), bits).to_tensor(false).unwrap());
        arguments.push(format!("{}: {}", writer.define(element), writer.ty(element)));
    }
    writer.blocks();
    let results = &writer.values[writer.values.len().saturating_sub(12)..];
    let names: Vec<_> = results.iter().map(|(name, _)| name.as_str()).collect();
    let types = results.iter().map(|&(_, element)| writer.ty(element).to_string()).collect::<Vec<_>>().join(", ");
    let (arguments, body) = (arguments.join(", "), &writer.text);
    Program {
        text: format!(
            "func.func @main({arguments}) -> ({types}) {{\n{body}return {} : {types}\n}}\n",
            names.join(", ")
        ),
        inputs,
    }
}

struct Writer {
    rng: Rng,
    elements: Vec<ScalarType>,
    /// That of every tensor, unless the values are scalars.
    length: Option<usize>,
    text: String,
    /// The values in scope.
    values: Vec<(String, ScalarType)>,
    count: usize,
}

impl Writer {
    fn ty(&self, element: ScalarType) -> Type {
        self.length.map_or(element.into(), |length| Type::tensor([(length as i64).into()], element))
    }

    fn name(&mut self) -> String {
        self.count += 1;
        format!("v{}", self.count)
    }

    fn define(&mut self, element: ScalarType) -> String {
        let name = format!("%{}", self.name());
        self.values.push((name.clone(), element));
        name
    }

    fn line(&mut self, line: String) {
        writeln!(self.text, "{line}").unwrap();
    }

    fn bits(&mut self, element: ScalarType) -> u64 {
        let top = 1 << (element.bits() - 1);
        let edges = [
            0,
            0,
            element.encode(1.0),
            element.encode(-1.0),
            element.encode(2.0),
            element.encode(f64::INFINITY),
            top,
            top - 1,
            1,
        ];
        let bits = element.wrap(if self.rng.u8(..4) == 0 { self.rng.u64(..) } else { self.rng.choice(edges).unwrap() });
        // Arithmetic may change a NaN's payload, which a bitcast would show.
        if element.decode(bits).is_nan() { element.encode(f64::NAN) } else { bits }
    }

    fn literal(&mut self, element: ScalarType) -> String {
        format!("{:#x}", self.bits(element) >> u8::from(element == ScalarType::Index))
    }

    fn operand(&mut self, element: ScalarType) -> String {
        if self.rng.u8(..3) > 0 {
            let recent: Vec<_> = self.values.iter().rev().filter(|(_, ty)| *ty == element).take(3).collect();
            return self.rng.choice(recent).unwrap().0.clone();
        }
        let value = match (self.length, self.rng.u8(..4)) {
            (None, _) => self.literal(element),
            (_, 0) => format!("dense<[{}]>", [(); 3].map(|()| self.literal(element)).join(", ")),
            (_, 1) => format!("sparse<[[1]], [{}]>", self.literal(element)),
            _ => format!("dense<{}>", self.literal(element)),
        };
        let name = format!("%{}", self.name());
        self.line(format!("{name} = arith.constant {value} : {}", self.ty(element)));
        name
    }

    fn condition(&mut self) -> String {
        let operand = self.operand(ScalarType::I1);
        if self.length.is_none() {
            return operand;
        }
        let (index, name) = (self.index(1), self.name());
        self.line(format!("%{name} = tensor.extract {operand}[{index}] : {}", self.ty(ScalarType::I1)));
        format!("%{name}")
    }

    fn index(&mut self, value: u8) -> String {
        let name = self.name();
        self.line(format!("%{name} = arith.constant {value} : index"));
        format!("%{name}")
    }

    fn element(&mut self) -> ScalarType {
        *self.rng.choice(&self.elements).unwrap()
    }

    fn scalar_op(&mut self) {
        // The ops that have identities come first in the list, and get more turns.
        let choices = if self.rng.bool() { &ScalarOp::ALL[..20] } else { ScalarOp::ALL };
        let (mut op, from, to) = (*self.rng.choice(choices).unwrap(), self.element(), self.element());
        match self.rng.u8(..10) {
            0 => op = ScalarOp::Select,
            1 => {
                op =
                    if from.is_float() { ScalarOp::CmpF(FloatPredicate::Oeq) } else { ScalarOp::CmpI(IntPredicate::Eq) }
            }
            2 | 3 if from.is_float() => {
                op = self.rng.choice([ScalarOp::AddF, ScalarOp::SubF, ScalarOp::MulF, ScalarOp::DivF]).unwrap()
            }
            _ => {}
        }
        let mut elements = vec![from; op.arity()];
        if op == ScalarOp::Select {
            elements[0] = ScalarType::I1;
        }
        let types: Vec<_> = elements.iter().map(|&element| self.ty(element)).collect();
        let Ok(results) = OpKind::from(op).result_types(&types, Some(to)) else { return };
        if matches!(op, ScalarOp::CopySign) || (op == ScalarOp::Bitcast && from.is_float()) {
            // These show the sign of a NaN, which is not specified.
            return;
        }
        let operands: Vec<_> = elements.into_iter().map(|element| self.operand(element)).collect();
        let (predicate, types) = match op.class() {
            ScalarClass::CompareIntegers => {
                (format!("{}, ", self.rng.choice(IntPredicate::ALL).unwrap().keyword()), types[0].to_string())
            }
            ScalarClass::CompareFloats => {
                (format!("{}, ", self.rng.choice(FloatPredicate::ALL).unwrap().keyword()), types[0].to_string())
            }
            ScalarClass::Select => (String::new(), format!("{}, {}", types[0], types[1])),
            ScalarClass::Cast => (String::new(), format!("{} to {}", types[0], results[0])),
            _ => (String::new(), types[0].to_string()),
        };
        let result = self.define(results[0].element());
        self.line(format!("{result} = {} {predicate}{} : {types}", op.name(), operands.join(", ")));
    }

    fn ops(&mut self, depth: usize) {
        for _ in 0..self.rng.usize(..24 >> depth) {
            let (element, name) = (self.element(), self.name());
            let ty = self.ty(element);
            match self.rng.u8(..12) {
                0 if depth < 3 => {
                    let condition = self.condition();
                    self.line(format!("%{name} = scf.if {condition} -> {ty} {{"));
                    self.region(element, depth, None);
                    self.line("else {".into());
                    self.region(element, depth, None);
                }
                1 if depth < 3 => {
                    let trips = self.rng.u8(..4);
                    let ([start, end, step], first) =
                        ([0, trips, 1].map(|bound| self.index(bound)), self.operand(element));
                    self.line(format!("%{name} = scf.for %i{name} = {start} to {end} step {step} iter_args(%c{name} = {first}) -> {ty} {{"));
                    self.region(element, depth, Some(format!("%c{name}")));
                }
                _ => {
                    self.scalar_op();
                    continue;
                }
            }
            self.values.push((format!("%{name}"), element));
        }
    }

    fn region(&mut self, element: ScalarType, depth: usize, carried: Option<String>) {
        let outside = self.values.len();
        self.values.extend(carried.map(|name| (name, element)));
        self.ops(depth + 1);
        let yielded = self.operand(element);
        self.line(format!("scf.yield {yielded} : {}\n}}", self.ty(element)));
        self.values.truncate(outside);
    }

    /// Straight runs of ops, with a block between each two that a branch may skip.
    fn blocks(&mut self) {
        self.ops(0);
        for _ in 0..self.rng.usize(..3) {
            let (element, condition, [side, join]) = (self.element(), self.condition(), [(); 2].map(|()| self.name()));
            let (ty, skipping, outside) = (self.ty(element), self.operand(element), self.values.len());
            self.line(format!("cf.cond_br {condition}, ^{side}, ^{join}({skipping} : {ty})\n^{side}:"));
            self.ops(1);
            let passed = self.operand(element);
            self.values.truncate(outside);
            let joined = self.define(element);
            self.line(format!("cf.br ^{join}({passed} : {ty})\n^{join}({joined}: {ty}):"));
            self.ops(0);
        }
    }
}
