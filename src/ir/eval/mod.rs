//! The reference evaluator: it says what every op means, for the folder and for tests of the device.

mod arrays;
mod scalar;

use rustc_hash::FxHashMap;

use super::expr::{InRange, Symbol};
use super::{Block, Constant, Elements, Expr, Module, Op, OpKind, Reduction, Relation, ScalarOp, Type, Value, View};
use crate::{Error, Result};

/// What a value is while a program runs.
#[derive(Clone, Debug, PartialEq)]
pub enum Datum {
    /// The bits of a scalar.
    Scalar(u64),
    /// A vector or a tensor.
    Array(Elements),
}

impl Datum {
    /// The element at a row-major position, taking a scalar as a splat.
    fn bits_at(&self, position: usize) -> u64 {
        match self {
            Self::Scalar(bits) => *bits,
            Self::Array(elements) => elements.bits_at(position),
        }
    }
}

impl From<&Constant> for Datum {
    fn from(constant: &Constant) -> Self {
        match constant {
            Constant::Scalar(bits) => Self::Scalar(*bits),
            Constant::Elements(elements) => Self::Array(elements.clone()),
        }
    }
}

impl From<Datum> for Constant {
    fn from(datum: Datum) -> Self {
        match datum {
            Datum::Scalar(bits) => Self::Scalar(bits),
            Datum::Array(elements) => Self::Elements(elements),
        }
    }
}

/// Runs verified IR on the host.
pub struct Evaluator<'m> {
    module: &'m Module,
    values: FxHashMap<Value, Datum>,
    sizes: FxHashMap<Symbol, i64>,
    /// Whether to refuse what upstream MLIR leaves undefined, and long loops.
    folding: bool,
}

impl<'m> Evaluator<'m> {
    /// An evaluator for the ops of `module`.
    pub fn new(module: &'m Module) -> Self {
        Self { module, values: FxHashMap::default(), sizes: FxHashMap::default(), folding: false }
    }

    pub(super) fn for_folding(module: &'m Module) -> Self {
        Self { folding: true, ..Self::new(module) }
    }

    /// Calls the function `name`.
    pub fn call(&mut self, name: &str, arguments: Vec<Datum>) -> Result<Vec<Datum>> {
        let module = self.module;
        let function =
            module.lookup(module.top(), name).ok_or_else(|| Error::Run(format!("there is no function @{name}")))?;
        let body = module.body(function);
        for (&parameter, argument) in module[body].arguments.iter().zip(&arguments) {
            let Datum::Array(array) = argument else { continue };
            let symbols = module.ty(parameter).shape().iter().map(Expr::as_symbol);
            self.sizes.extend(symbols.zip(array.shape()).filter_map(|(symbol, &size)| Some((symbol?, size as i64))));
        }
        self.run_block(body, arguments)
    }

    /// Computes a value that depends only on constants.
    pub fn constant_expression(&mut self, value: Value) -> Result<Datum> {
        let module = self.module;
        let mut pending = vec![value];
        while let Some(&next) = pending.last() {
            let op =
                module.producer(next).ok_or_else(|| Error::Run("a precomputed value depends on an argument".into()))?;
            match module[op].operands.iter().find(|operand| !self.values.contains_key(operand)) {
                Some(&operand) => pending.push(operand),
                None => self.step(op).map(|()| _ = pending.pop())?,
            }
        }
        self.datum(value).cloned()
    }

    fn datum(&self, value: Value) -> Result<&Datum> {
        self.values.get(&value).ok_or_else(|| Error::Run("a value is used before it is defined".into()))
    }

    fn data(&self, values: &[Value]) -> Result<Vec<Datum>> {
        values.iter().map(|&value| self.datum(value).cloned()).collect()
    }

    /// Runs a block that has no branch, and returns what its terminator gives.
    fn run_block(&mut self, block: Block, arguments: impl IntoIterator<Item = Datum>) -> Result<Vec<Datum>> {
        let module = self.module;
        self.values.extend(module[block].arguments.iter().copied().zip(arguments));
        module.ops(block).take_while(|&op| !module[op].kind.is_terminator()).try_for_each(|op| self.step(op))?;
        self.data(module.yielded(block))
    }

    fn step(&mut self, op: Op) -> Result<()> {
        let data = &self.module[op];
        let results = self.evaluate(op, &self.data(&data.operands)?)?;
        self.values.extend(data.results.iter().copied().zip(results));
        Ok(())
    }

    /// The results of one op.
    pub fn evaluate(&mut self, op: Op, operands: &[Datum]) -> Result<Vec<Datum>> {
        let module = self.module;
        let data = &module[op];
        let fail = |reason: &str| Err(Error::Run(format!("{}: {reason}", data.location)));
        let result_type = || module.ty(data.results[0]);
        let result = match (&data.kind, operands) {
            (OpKind::Constant(constant), _) => constant.into(),
            (OpKind::Scalar(scalar), _) => self.elementwise(op, *scalar, operands)?,
            (OpKind::Assert(message), [condition]) => {
                return if condition.bits_at(0) != 0 { Ok(Vec::new()) } else { fail(message) };
            }
            (OpKind::Require(fact), _) => {
                let (lhs, rhs) = (self.size(&fact.lhs)?, self.size(&fact.rhs)?);
                let holds = lhs == rhs || (fact.relation == Relation::AtMost && lhs < rhs);
                return if holds { Ok(Vec::new()) } else { fail(&fact.message) };
            }
            (&OpKind::Bind(symbol), &[Datum::Scalar(size)]) => {
                self.sizes.insert(symbol, size as i64);
                return if size as i64 >= symbol.least() { Ok(Vec::new()) } else { fail(&symbol.too_small()) };
            }
            (OpKind::If, [condition]) => {
                let region = data.regions[usize::from(condition.bits_at(0) == 0)];
                return module[region].blocks.first().map_or(Ok(Vec::new()), |&block| self.run_block(block, []));
            }
            (OpKind::For, [start, end, step, first @ ..]) => {
                let counter_type = module.ty(data.operands[0]).element();
                let [start, end, step] = [start, end, step].map(|bound| counter_type.to_signed(bound.bits_at(0)));
                if step <= 0 || (self.folding && end.saturating_sub(start) / step > 1 << 8) {
                    return fail("a loop's step must be positive");
                }
                return (start..end).step_by(step as usize).try_fold(first.to_vec(), |carried, counter| {
                    let counter = Datum::Scalar(counter_type.wrap(counter as u64));
                    self.run_block(module.body(op), [counter].into_iter().chain(carried))
                });
            }
            (OpKind::DispatchRegion, [_, _, _, arguments @ ..]) => {
                return self.run_block(module.body(op), arguments.to_vec());
            }
            (OpKind::Precompute, [tensor]) => tensor.clone(),
            (OpKind::Size(size), _) => Datum::Scalar(self.size(size)? as u64),
            (OpKind::TensorDim, [Datum::Array(tensor), Datum::Scalar(axis)]) => {
                match tensor.shape().get(*axis as usize) {
                    Some(&size) => Datum::Scalar(size as u64),
                    None => return fail("the axis is out of range"),
                }
            }
            (OpKind::Extract, [Datum::Array(tensor), index @ ..]) => {
                match tensor.get(&index.iter().map(|digit| digit.bits_at(0) as usize).collect::<Vec<_>>()) {
                    Some(bits) => Datum::Scalar(bits),
                    None => return fail("the index is out of range"),
                }
            }
            (OpKind::View(view), [Datum::Array(source), fill @ ..]) => {
                let fill = fill.first().map_or(0, |fill| fill.bits_at(0));
                Datum::Array(arrays::view(&self.specialize(view)?, self.shape(result_type())?, source, fill))
            }
            (OpKind::Generate(_), _) => self.generate(op, operands)?,
            (OpKind::Concat(axis), _) => {
                let parts: Vec<_> = operands
                    .iter()
                    .filter_map(|part| if let Datum::Array(part) = part { Some(part) } else { None })
                    .collect();
                Datum::Array(arrays::concat(*axis, self.shape(result_type())?, result_type().element(), &parts))
            }
            (OpKind::Append, [Datum::Array(list), Datum::Array(more)]) => Datum::Array(Elements::from_bits(
                list.element(),
                self.shape(result_type())?,
                list.iter().chain(more.iter()),
            )),
            (OpKind::Reduce(reduction), [Datum::Array(first), ..]) => {
                return self.reduce(op, reduction, first.shape(), operands);
            }
            (OpKind::Contract(loops), [Datum::Array(lhs), Datum::Array(rhs)]) => {
                Datum::Array(arrays::contract(loops, lhs, rhs))
            }
            (OpKind::Convolve(window), [Datum::Array(input), Datum::Array(filter)]) => {
                Datum::Array(arrays::convolve(window, self.shape(result_type())?, input, filter))
            }
            (kind, _) => return fail(&format!("{} cannot be evaluated here", kind.name())),
        };
        Ok(vec![result])
    }

    fn size(&self, size: &Expr) -> Result<i64> {
        let value = size.evaluate(&[], &|symbol| self.sizes.get(&symbol).copied());
        value.ok_or_else(|| Error::Run(format!("nothing binds the size {size}")))
    }

    fn shape(&self, ty: &Type) -> Result<Vec<usize>> {
        let size =
            |size| usize::try_from(self.size(size)?).map_err(|_| Error::Run(format!("a size of {ty} is negative")));
        ty.shape().iter().map(size).collect()
    }

    /// The view with the symbols' values in their place.
    fn specialize(&self, view: &View) -> Result<View> {
        let pin = |expr: &Expr| {
            let pinned = expr.with_symbols(&|symbol| self.sizes.get(&symbol).map(|&size| size.into()));
            match pinned.any_atom(|atom| matches!(atom, super::expr::Atom::Symbol(_))) {
                true => Err(Error::Run(format!("nothing binds the sizes in {pinned}"))),
                false => Ok(pinned),
            }
        };
        let pin_condition = |valid: &InRange| Ok(InRange { value: pin(&valid.value)?, extent: pin(&valid.extent)? });
        Ok(View {
            shape: view.shape.iter().map(pin).collect::<Result<_>>()?,
            map: view.map.iter().map(pin).collect::<Result<_>>()?,
            valid: view.valid.iter().map(pin_condition).collect::<Result<_>>()?,
        })
    }

    fn elementwise(&self, op: Op, scalar: ScalarOp, operands: &[Datum]) -> Result<Datum> {
        let data = &self.module[op];
        let element = |value: Option<&Value>| value.map(|&value| self.module.ty(value).element());
        let (Some(from), Some(to)) = (element(data.operands.last()), element(data.results.first())) else {
            return Err(data.location.invalid("the op has no operand or no result"));
        };
        let mut defined = true;
        let mut apply = |position| {
            let bits: smallvec::SmallVec<[u64; 3]> = operands.iter().map(|operand| operand.bits_at(position)).collect();
            defined &= !self.folding || scalar.is_defined(from, to, &bits);
            scalar.apply(from, to, &bits)
        };
        let result = match operands.last() {
            Some(Datum::Array(last)) => Datum::Array(Elements::from_bits(to, last.shape(), (0..last.len()).map(apply))),
            _ => Datum::Scalar(apply(0)),
        };
        if defined { Ok(result) } else { Err(data.location.invalid("the result is undefined")) }
    }

    fn generate(&mut self, op: Op, tensors: &[Datum]) -> Result<Datum> {
        let module = self.module;
        let (body, ty) = (module.body(op), module.ty(module[op].results[0]));
        let shape = self.shape(ty)?;
        self.values.extend(module[body].arguments[shape.len()..].iter().copied().zip(tensors.iter().cloned()));
        let mut values = Vec::new();
        arrays::for_each_index(&shape, |index| {
            let yielded = self.run_block(body, index.iter().map(|&digit| Datum::Scalar(digit as u64)));
            yielded.map(|yielded| values.extend(yielded.iter().map(|element| element.bits_at(0))))
        })?;
        Ok(Datum::Array(Elements::from_bits(ty.element(), shape, values)))
    }

    fn reduce(&mut self, op: Op, reduction: &Reduction, shape: &[usize], operands: &[Datum]) -> Result<Vec<Datum>> {
        let module = self.module;
        let strides = arrays::row_major_strides(shape);
        let sizes = |reduced: bool| -> Vec<usize> {
            (0..shape.len())
                .map(|axis| if reduction.axes.contains(&axis) == reduced { shape[axis] } else { 1 })
                .collect()
        };
        let steps = arrays::offsets(&sizes(true), &strides);
        let mut rows = Vec::new();
        for base in arrays::offsets(&sizes(false), &strides) {
            let element =
                |step: &usize| operands.iter().map(|operand| Datum::Scalar(operand.bits_at(base + step))).collect();
            let mut partial: Vec<Vec<Datum>> = steps.iter().map(element).collect();
            partial.push(reduction.identities.iter().map(|&bits| Datum::Scalar(bits)).collect());
            // Combining in pairs keeps the rounding error of a long sum small.
            while partial.len() > 1 {
                let combine = |pair: &[Vec<Datum>]| match pair {
                    [odd] => Ok(odd.clone()),
                    _ => self.run_block(module.body(op), pair.concat()),
                };
                partial = partial.chunks(2).map(combine).collect::<Result<_>>()?;
            }
            rows.extend(partial);
        }
        let column = |(position, &result): (usize, &Value)| {
            let values = rows.iter().map(|row| row[position].bits_at(0));
            Datum::Array(Elements::from_bits(module.ty(result).element(), sizes(false), values))
        };
        Ok(module[op].results.iter().enumerate().map(column).collect())
    }
}
