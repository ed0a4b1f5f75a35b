//! The reference evaluator: it says what every op means, for the folder and for tests of the device.

mod arrays;
mod attention;
mod buffer;
mod control;
mod gather;
mod host;
mod kernel;
mod order;
mod scalar;

use rustc_hash::FxHashMap;

use self::buffer::Buffers;
use self::gather::Gather;
use super::expr::{InRange, Symbol};
use super::{
    Constant, Elements, Expr, Module, Op, OpKind, Reduction, Relation, ScalarOp, ScalarType, Type, Value, View,
};
use crate::{DType, Error, Options, Result};

/// What a value is while a program runs.
#[derive(Clone, Debug, PartialEq)]
pub enum Datum {
    /// The bits of a scalar, or a number that stands for a buffer or a function.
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

    /// The array, or a scalar of type `element` as an array of rank 0.
    fn into_elements(self, element: ScalarType) -> Elements {
        match self {
            Self::Scalar(bits) => Elements::splat(element, [], bits),
            Self::Array(elements) => elements,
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
    buffers: Buffers,
    imports: FxHashMap<String, Box<Import<'m>>>,
    observer: Option<Box<Observer<'m>>>,
    subgroup_size: u32,
    /// The calls and regions that are open.
    depth: usize,
    /// The loop iterations that are left, if this is a fold. A fold also refuses what upstream MLIR leaves undefined.
    fuel: Option<u64>,
}

type Import<'m> = dyn Fn(&[Datum]) -> Result<Vec<Datum>> + 'm;
type Observer<'m> = dyn FnMut(Value, &mut Elements) + 'm;

impl<'m> Evaluator<'m> {
    /// An evaluator for the ops of `module`.
    pub fn new(module: &'m Module) -> Self {
        Self {
            module,
            values: FxHashMap::default(),
            sizes: FxHashMap::default(),
            buffers: Buffers::default(),
            imports: FxHashMap::default(),
            observer: None,
            subgroup_size: 32,
            depth: 0,
            fuel: None,
        }
    }

    pub(super) fn for_folding(module: &'m Module) -> Self {
        Self { fuel: Some(1 << 16), ..Self::new(module) }
    }

    /// Runs kernels with this many lanes in a subgroup, and not 32.
    #[must_use]
    pub fn with_subgroup_size(self, lanes: u32) -> Self {
        Self { subgroup_size: lanes.max(1), ..self }
    }

    /// Registers the function that `seq.call_import` calls by `name`.
    #[must_use]
    pub fn with_import(mut self, name: &str, function: impl Fn(&[Datum]) -> Result<Vec<Datum>> + 'm) -> Self {
        self.imports.insert(name.to_owned(), Box::new(function));
        self
    }

    /// Registers the functions that a new session with `options` has. With a seed, it then draws the same random numbers.
    #[must_use]
    pub fn with_options(self, options: &Options) -> Self {
        options.imports().into_iter().fold(self, |evaluator, import| {
            evaluator.with_import(&import.name.clone(), move |arguments| {
                let tensor = |(datum, &dtype): (&Datum, &DType)| {
                    datum.clone().into_elements(dtype.into()).to_tensor(dtype.is_unsigned())
                };
                let arguments = arguments.iter().zip(&import.arguments).map(tensor).collect::<Result<Vec<_>>>()?;
                let results = (import.function)(&arguments).map_err(|cause| Error::Run(cause.to_string()))?;
                Ok(results.iter().map(|result| Datum::Array(result.into())).collect())
            })
        })
    }

    /// Shows `observe` each array that an op computes. Later ops read what it leaves there, which must keep its type.
    #[must_use]
    pub fn with_observer(self, observe: impl FnMut(Value, &mut Elements) + 'm) -> Self {
        Self { observer: Some(Box::new(observe)), ..self }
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

    /// Gives `sink` the bytes of such a tensor as a buffer holds them, in parts, each with its offset.
    ///
    /// Packed weights are a view, which then goes to the device without ever being whole on the host.
    pub(crate) fn stream_constant(
        &mut self,
        mut value: Value,
        sink: impl Fn(u64, &[u8]) -> Result<()> + Sync,
    ) -> Result<()> {
        let module = self.module;
        let producer = |value| module.producer(value).map(|op| (&module[op].kind, &module[op].operands[..]));
        while let Some((OpKind::Precompute, &[inner])) = producer(value) {
            value = inner;
        }
        if let Some((OpKind::View(view), operands)) = producer(value) {
            let operands: Vec<_> =
                operands.iter().map(|&operand| self.constant_expression(operand)).collect::<Result<_>>()?;
            if let [Datum::Array(source), fill @ ..] = &operands[..] {
                return self.gather(view, module.ty(value), source, fill)?.stream(sink);
            }
        }
        sink(0, &self.constant_expression(value)?.into_elements(module.ty(value).element()).to_bytes())
    }

    fn gather(&self, view: &View, ty: &Type, source: &Elements, fill: &[Datum]) -> Result<Gather> {
        let fill = fill.first().map_or(0, |fill| fill.bits_at(0));
        Ok(Gather::new(&self.specialize(view)?, self.shape(ty)?, source.clone(), fill))
    }

    fn datum(&self, value: Value) -> Result<&Datum> {
        self.values.get(&value).ok_or_else(|| Error::Run("a value is used before it is defined".into()))
    }

    fn data(&self, values: &[Value]) -> Result<Vec<Datum>> {
        values.iter().map(|&value| self.datum(value).cloned()).collect()
    }

    fn failure(&self, op: Op, reason: &str) -> Error {
        Error::Run(format!("{}: {reason}", self.module[op].location))
    }

    fn spend(&mut self, iterations: u64) -> Result<()> {
        let too_long = || Error::Run("the loop is too long to fold".into());
        self.fuel = self.fuel.map(|fuel| fuel.checked_sub(iterations).ok_or_else(too_long)).transpose()?;
        Ok(())
    }

    fn step(&mut self, op: Op) -> Result<()> {
        let data = &self.module[op];
        let operands = self.data(&data.operands)?;
        let mut results = self.control(op, &operands).unwrap_or_else(|| self.evaluate(op, &operands))?;
        for (&value, result) in data.results.iter().zip(&mut results) {
            if let (Some(observe), Datum::Array(array)) = (&mut self.observer, result) {
                observe(value, array);
            }
        }
        self.define(&data.results, results);
        Ok(())
    }

    /// The results of an op that is neither a call, a branch nor a loop.
    pub(super) fn evaluate(&mut self, op: Op, operands: &[Datum]) -> Result<Vec<Datum>> {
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
            (OpKind::TensorCast, [Datum::Array(tensor)]) => match result_type().admits_shape(tensor.shape()) {
                true => Datum::Array(tensor.clone()),
                false => return fail(&format!("a {} is no {}", tensor.ty(), result_type())),
            },
            (&OpKind::VectorExtract(position), [vector]) => Datum::Scalar(vector.bits_at(position as usize)),
            (OpKind::VectorFromElements, _) => {
                let elements = operands.iter().map(|element| element.bits_at(0));
                Datum::Array(Elements::from_bits(result_type().element(), [operands.len()], elements))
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
                Datum::Array(self.gather(view, result_type(), source, fill)?.elements())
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
            (OpKind::Scan(scan), [Datum::Array(first), ..]) => {
                return self.scan(op, scan.axes[0], first.shape(), operands);
            }
            (OpKind::Sort, [Datum::Array(keys)]) => Datum::Array(order::sort(keys)),
            (OpKind::Scatter(_), [Datum::Array(targets)]) => {
                Datum::Array(order::scatter(targets, self.shape(result_type())?))
            }
            (OpKind::Contract(loops), [Datum::Array(lhs), Datum::Array(rhs)]) => {
                Datum::Array(arrays::contract(loops, lhs, rhs))
            }
            (&OpKind::Attention(unweighted), [Datum::Array(queries), Datum::Array(keys), Datum::Array(values), ..]) => {
                Datum::Array(self.attend(op, unweighted, [queries, keys, values], &operands[3..])?)
            }
            (OpKind::Transform(transform), [Datum::Array(tensor)]) => {
                Datum::Array(arrays::transform(transform, tensor))
            }
            (OpKind::Convolve(window), [Datum::Array(input), Datum::Array(filter)]) => {
                Datum::Array(arrays::convolve(window, self.shape(result_type())?, input, filter))
            }
            (kind, _) => {
                let on_buffers = self.on_buffers(op, operands);
                return on_buffers.unwrap_or_else(|| fail(&format!("{} cannot be evaluated here", kind.name())));
            }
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
        let mut shapes = operands
            .iter()
            .filter_map(|operand| if let Datum::Array(array) = operand { Some(array.shape()) } else { None });
        match operands {
            [Datum::Scalar(condition), chosen, other] if scalar == ScalarOp::Select => {
                return Ok(if *condition != 0 { chosen } else { other }.clone());
            }
            [Datum::Array(array)]
                if (scalar, from, to) == (ScalarOp::TruncF, ScalarType::F32, ScalarType::F16)
                    && let Some(halves) = arrays::halves(array) =>
            {
                return Ok(Datum::Array(halves));
            }
            _ if shapes.next().is_some_and(|first| shapes.any(|shape| shape != first)) => {
                return Err(self.failure(op, "the tensors differ in the size of an axis"));
            }
            _ => {}
        }
        let mut defined = true;
        let mut apply = |position| {
            let bits: smallvec::SmallVec<[u64; 3]> = operands.iter().map(|operand| operand.bits_at(position)).collect();
            defined &= self.fuel.is_none() || scalar.is_defined(from, to, &bits);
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
