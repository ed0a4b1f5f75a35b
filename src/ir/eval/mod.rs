//! The reference evaluator: it says what every op means, for the folder and for tests of the device.

mod arrays;
mod attention;
mod buffer;
mod control;
mod gather;
mod host;
mod kernel;
mod ops;
mod order;
mod scalar;

use rustc_hash::FxHashMap;

use self::buffer::Buffers;
use super::expr::Symbol;
use super::{Constant, Elements, Expr, Module, Op, OpKind, ScalarType, Type, Value};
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

    fn datum(&self, value: Value) -> Result<&Datum> {
        self.values.get(&value).ok_or_else(|| Error::Run("a value is used before it is defined".into()))
    }

    fn data(&self, values: &[Value]) -> Result<Vec<Datum>> {
        values.iter().map(|&value| self.datum(value).cloned()).collect()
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
}
