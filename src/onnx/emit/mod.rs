//! Builds IR from arithmetic on [`Array`]s, which broadcast and know their sign as NumPy's do.
//!
//! So that a formula reads as one, most methods cannot fail. The first error is kept instead, later ops give
//! placeholders of the right rank, and the importer collects the error when the node is done.

mod arithmetic;
mod array;
mod cast;
mod control;
mod follow;
mod form;
mod item;
mod movement;
mod order;
mod readback;
mod reduce;
mod sequence;
mod sizes;

use std::cell::{Cell, RefCell};

use rustc_hash::FxHashMap;

pub(super) use array::{Array, Handle};
pub(super) use item::Item;
pub(super) use movement::replaced;
pub(super) use reduce::Combiner;
pub(super) use sequence::Sequence;
pub(super) use sizes::Identities;

use super::graph::Literal;
use super::{ImportError, Result};
use crate::DType;
use crate::ir::{Block, Builder, Elements, Expr, Location, Module, Op, OpKind, Port, ScalarType, Type, Value};
use crate::tensor::MOST_AXES;

/// More elements than any device holds, and few enough that counting them cannot overflow.
const MOST_ELEMENTS: i64 = 1 << 44;

/// The module that is being built, and what is known of its values.
pub struct Emitter {
    module: RefCell<Module>,
    cursor: RefCell<(Block, Location)>,
    error: RefCell<Option<ImportError>>,
    assumptions: RefCell<sizes::Assumptions>,
    followed: RefCell<follow::Memo>,
    late: RefCell<readback::LateSizes>,
    /// How many regions of branches and loops have been built, those that were given up included.
    bodies: Cell<u32>,
    /// The f32 values that 16-bit ones were rounded from: see [`Array::narrowed`].
    unrounded: RefCell<FxHashMap<Value, Value>>,
}

impl Emitter {
    /// Starts `@main`, and returns its arguments.
    pub fn new(ports: Vec<Port>, identities: Identities) -> (Self, Vec<Handle>) {
        let mut module = Module::default();
        let (builder, arguments) = Builder::function(&mut module, "main", ports.clone());
        let cursor = (builder.block(), Location::Unknown);
        let emitter = Self {
            module: module.into(),
            cursor: cursor.into(),
            error: RefCell::default(),
            assumptions: RefCell::default(),
            followed: RefCell::default(),
            late: RefCell::default(),
            bodies: Cell::default(),
            unrounded: RefCell::default(),
        };
        emitter.assume_all(identities);
        ports.iter().for_each(|port| emitter.check_shape(port.ty.shape()));
        (
            emitter,
            arguments.into_iter().zip(ports).map(|(value, port)| Handle { value, unsigned: port.unsigned }).collect(),
        )
    }

    /// Ends `@main`.
    pub fn finish(self, results: &[Handle], names: &[String]) -> Module {
        let values: Vec<_> = results.iter().map(|result| result.value).collect();
        self.build(|builder| {
            builder.ret(&values, |position, port| {
                port.name = Some(names[position].as_str().into());
                port.unsigned = results[position].unsigned;
            });
        });
        self.module.into_inner()
    }

    /// Lends out the IR's own builder. Arrays cannot be used meanwhile.
    pub fn build<T>(&self, build: impl FnOnce(&mut Builder) -> T) -> T {
        let (block, location) = self.cursor.borrow().clone();
        let mut module = self.module.borrow_mut();
        build(&mut Builder { location, ..Builder::at_end(&mut module, block) })
    }

    pub fn location(&self) -> Location {
        self.cursor.borrow().1.clone()
    }

    pub fn set_location(&self, location: Location) {
        self.cursor.borrow_mut().1 = location;
    }

    /// The error for a rule that the current node breaks.
    pub fn invalid(&self, reason: impl Into<String>) -> ImportError {
        self.location().invalid(reason).into()
    }

    /// The error for a limit that it passes.
    fn limit(&self, reason: impl Into<String>) -> ImportError {
        self.location().limit(reason).into()
    }

    fn fail(&self, error: ImportError) {
        self.error.borrow_mut().get_or_insert(error);
    }

    fn has_failed(&self) -> bool {
        self.error.borrow().is_some()
    }

    /// Collects the first error.
    pub fn check(&self) -> Result<()> {
        self.error.take().map_or(Ok(()), Err)
    }

    /// What `build` gives or, once anything has failed, a placeholder of type `ty`.
    fn emit(&self, ty: impl FnOnce() -> Type, build: impl FnOnce(&mut Builder) -> crate::Result<Value>) -> Value {
        if !self.has_failed() {
            match self.build(build) {
                Ok(value) => return value,
                Err(error) => self.fail(error.into()),
            }
        }
        let ty = ty();
        self.build(|builder| builder.push_value(OpKind::Yield, &[], ty))
    }

    fn check_shape(&self, shape: &[Expr]) {
        if shape.len() > MOST_AXES {
            return self.fail(self.limit(format!("a tensor may have {MOST_AXES} axes, not {}", shape.len())));
        }
        let count =
            shape.iter().filter_map(Expr::as_constant).fold(1, |count: i64, size| count.saturating_mul(size.max(1)));
        if count > MOST_ELEMENTS {
            self.fail(self.location().limit(format!("a tensor of shape {shape:?} is too large")).into());
        }
        for size in shape {
            self.require_at_most(0, size, || format!("the shape {shape:?} has a negative size"));
        }
    }

    pub fn array(&self, handle: Handle) -> Array<'_> {
        Array { emitter: self, value: handle.value, unsigned: handle.unsigned }
    }

    fn typed(&self, value: Value, dtype: DType) -> Array<'_> {
        self.array(Handle { value, unsigned: dtype.is_unsigned() })
    }

    pub fn literal(&self, literal: &Literal) -> Array<'_> {
        self.typed(self.build(|builder| builder.elements(literal.elements.clone())), literal.dtype)
    }

    /// A constant of rank 1.
    pub fn list(&self, dtype: DType, bits: impl ExactSizeIterator<Item = u64>) -> Array<'_> {
        self.literal(&Literal { dtype, elements: Elements::from_bits(dtype.into(), [bits.len()], bits) })
    }

    /// A constant of rank 0.
    pub fn number(&self, dtype: DType, number: f64) -> Array<'_> {
        let element = ScalarType::from(dtype);
        self.literal(&Literal { dtype, elements: Elements::splat(element, [], element.encode(number)) })
    }

    /// A size as a scalar of type `index`, for the body of a [`generate`](Self::generate).
    pub fn index(&self, size: &Expr) -> Array<'_> {
        self.array(Handle { value: self.build(|builder| builder.size(size)), unsigned: true })
    }

    /// Sizes as an i64 tensor of rank 1.
    pub fn sizes(&self, sizes: &[Expr]) -> Array<'_> {
        if let Some(numbers) = sizes.iter().map(Expr::as_constant).collect::<Option<Vec<_>>>() {
            return self.list(DType::I64, numbers.into_iter().map(|number| number as u64));
        }
        self.generate(&[(sizes.len() as i64).into()], &[], |index, _| {
            let zero = self.index(&0.into()).cast(DType::I64);
            let last = zero.like(&sizes[sizes.len() - 1]);
            let others = (0..).zip(&sizes[..sizes.len() - 1]);
            others.fold(last, |rest, (position, size)| index[0].equals(position).select(zero.like(size), rest))
        })
    }

    /// The numbers `0..length`.
    pub fn iota(&self, length: &Expr, dtype: DType) -> Array<'_> {
        self.generate(std::slice::from_ref(length), &[], |index, _| index[0].cast(dtype))
    }

    /// A tensor whose element is what `body` makes of its index, in scalar arithmetic.
    ///
    /// `body` may read `tensors` with [`Array::at`], but only as it is handed them, and no other array from outside.
    pub fn generate<'e>(
        &'e self,
        shape: &[Expr],
        tensors: &[Array<'e>],
        body: impl FnOnce(&[Array<'e>], &[Array<'e>]) -> Array<'e>,
    ) -> Array<'e> {
        self.check_shape(shape);
        let operands: Vec<_> = tensors.iter().map(|tensor| tensor.value).collect();
        let op = self.build(|builder| builder.push(OpKind::Generate(shape.to_vec()), &operands, [Type::INDEX]));
        let index = shape.iter().map(|_| (Type::INDEX, true));
        let arguments = index.chain(tensors.iter().map(|tensor| (tensor.ty(), tensor.unsigned)));
        let element =
            self.region(op, OpKind::Yield, arguments, |all| vec![body(&all[..shape.len()], &all[shape.len()..])])[0];
        // Only now is the element type known.
        let ty = Type::tensor(shape, element.element());
        element.with_value(self.emit(
            || ty.clone(),
            |builder| {
                builder.module.set_type(builder.module[op].results[0], ty.clone());
                Ok(builder.folded(op)[0])
            },
        ))
    }

    /// Gives `op` a region that yields what `body` makes of its arguments, each a type and whether it is unsigned.
    fn region<'e>(
        &'e self,
        op: Op,
        terminator: OpKind,
        arguments: impl Iterator<Item = (Type, bool)>,
        body: impl FnOnce(&[Array<'e>]) -> Vec<Array<'e>>,
    ) -> Vec<Array<'e>> {
        let (types, signs): (Vec<_>, Vec<_>) = arguments.unzip();
        let block = self.module.borrow_mut().add_body(op, types);
        let values = self.module.borrow()[block].arguments.clone();
        let arguments = values.into_iter().zip(signs).map(|(value, unsigned)| self.array(Handle { value, unsigned }));
        let outer = std::mem::replace(&mut self.cursor.borrow_mut().0, block);
        let results = body(&arguments.collect::<Vec<_>>());
        let yielded: Vec<_> = results.iter().map(|result| result.value).collect();
        self.build(|builder| builder.push(terminator, &yielded, []));
        self.cursor.borrow_mut().0 = outer;
        results
    }
}
