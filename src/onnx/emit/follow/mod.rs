//! Follows the values of small tensors, by running the IR that computes them on symbolic sizes.
//!
//! So `Shape`, `Gather` and `Concat` are imported as any other operator is, and are dead once `Reshape` has its sizes.

mod interpreter;
mod number;

use rustc_hash::FxHashSet;

pub(super) use interpreter::Memo;

use super::Array;
use crate::DType;
use crate::ir::eval::{Datum, Evaluator};
use crate::ir::{Constant, Definition, Elements, Expr, OpKind};
use crate::onnx::graph::Literal;
use crate::onnx::{ImportError, Result};
use number::Number;

/// The most elements of a tensor that is followed, and of an input that a program is specialized on.
const MOST_FOLLOWED: usize = 64;

/// The longest list that can decide structure.
const LONGEST_LIST: usize = 1 << 16;

impl Array<'_> {
    fn followed(self) -> Option<Vec<Number>> {
        let emitter = self.emitter;
        if emitter.has_failed() {
            return None;
        }
        emitter.followed.borrow_mut().follow(&emitter.module.borrow(), self.value)
    }

    /// Those elements of a small tensor that are known sizes. A larger tensor gives an empty list.
    pub(super) fn partly_followed(self) -> Vec<Option<Expr>> {
        let follow = || Memo::follow_partly(&self.emitter.module.borrow(), self.value);
        let numbers = if self.emitter.has_failed() { None } else { self.followed().or_else(follow) };
        numbers.iter().flatten().map(|number| number.as_size(self.element())).collect()
    }

    /// The elements of a small tensor, if sizes decide them all.
    pub fn known_sizes(self) -> Option<Vec<Expr>> {
        self.followed()?.iter().map(|number| number.as_size(self.element())).collect()
    }

    /// The same for a tensor of one element.
    pub fn known_size(self) -> Option<Expr> {
        self.known_sizes()?.pop()
    }

    /// The array in its plainest form, which for small integers may be a constant or a list of sizes.
    pub fn simplified(self) -> Self {
        if self.is_float() || self.known().is_some() {
            return self;
        }
        let (Some(numbers), Some(shape)) = (self.followed(), self.ty().static_shape()) else { return self };
        if let Some(bits) = numbers.iter().map(Number::as_bits).collect::<Option<Vec<_>>>() {
            let elements = Elements::from_bits(self.element(), shape, bits);
            return self.emitter.literal(&Literal { dtype: self.dtype(), elements });
        }
        // A kernel gets a size as 32 bits without a sign.
        let fits = |size: &Expr| {
            size.as_constant().is_some()
                || (size.is_nonnegative() && size.with_symbols(&|_| Some(1.into())).is_at_most(i64::from(u16::MAX)))
        };
        match numbers.iter().map(|number| number.as_size(self.element()).filter(fits)).collect::<Option<Vec<_>>>() {
            Some(sizes) if self.dtype() == DType::I64 => self.emitter.sizes(&sizes).reshape(self.shape()),
            _ => self,
        }
    }

    /// The elements, if this is a constant already.
    pub fn known(self) -> Option<Elements> {
        match self.emitter.module.borrow().as_constant(self.value)? {
            Constant::Elements(elements) => Some(elements.clone()),
            Constant::Scalar(_) => None,
        }
    }

    /// The number that all the elements are, if this is such a constant.
    pub fn known_number(self) -> Option<f64> {
        Some(self.number(self.known()?.as_splat()?))
    }

    fn number(self, bits: u64) -> f64 {
        let signed = self.element().decode(bits);
        self.by_type(signed, signed, bits as f64)
    }

    /// The elements, as sizes that may be symbolic. Those that depend on data are read back, and must not be negative.
    pub fn sizes(self) -> Result<Vec<Expr>> {
        let wide = self.cast(DType::I64);
        if let Some(count) = wide.element_count().as_constant()
            && count <= MOST_FOLLOWED as i64
            && wide.depends_on_data()
        {
            return Ok(wide.read_sizes(count as usize));
        }
        wide.known_sizes().map_or_else(|| Ok(wide.integers()?.into_iter().map(Expr::from).collect()), Ok)
    }

    /// The only element, as a size that may be symbolic.
    pub fn single_size(self) -> Result<Expr> {
        Ok(self.single().sizes()?.remove(0))
    }

    /// The elements, for an operator that cannot be built without them.
    pub fn integers(self) -> Result<Vec<i64>> {
        Ok(self.cast(DType::I64).constant()?.into_iter().map(|bits| bits as i64).collect())
    }

    pub fn single_integer(self) -> Result<i64> {
        Ok(self.single().integers()?[0])
    }

    pub fn numbers(self) -> Result<Vec<f64>> {
        Ok(self.constant()?.into_iter().map(|bits| self.number(bits)).collect())
    }

    pub fn single_number(self) -> Result<f64> {
        Ok(self.single().numbers()?[0])
    }

    /// The bits of the elements, or what must be pinned to know them.
    fn constant(self) -> Result<Vec<u64>> {
        let emitter = self.emitter;
        emitter.check()?;
        if let Some(bits) = self.followed().and_then(|numbers| numbers.iter().map(Number::as_bits).collect()) {
            return Ok(bits);
        }
        self.require_constant_sources()?;
        if !self.element_count().is_at_most(LONGEST_LIST as i64) {
            return Err(emitter.location().limit(format!("{self} is too long to be a list of sizes")).into());
        }
        let datum = Evaluator::new(&emitter.module.borrow()).constant_expression(self.value)?;
        Ok(match datum {
            Datum::Array(elements) => elements.iter().collect(),
            _ => Vec::new(),
        })
    }

    /// Whether only a run can tell the elements, whichever inputs are pinned.
    pub fn depends_on_data(self) -> bool {
        self.followed().is_none() && self.sources().has_data
    }

    fn sources(self) -> Sources {
        let module = self.emitter.module.borrow();
        let (mut pending, mut seen) = (vec![self.value], FxHashSet::default());
        let (mut sources, mut is_heavy) = (Sources::default(), false);
        while let Some(value) = pending.pop().filter(|_| !sources.has_data) {
            let ty = module.ty(value);
            match module.definition(value) {
                Definition::Result(op, _) => {
                    let (kind, symbols) = (&module[op].kind, module.symbols_in(op));
                    is_heavy |= matches!(kind, OpKind::Contract(_) | OpKind::Convolve(_) | OpKind::Sort);
                    sources.is_symbolic |= !symbols.is_empty();
                    sources.has_data |= !kind.is_pure() || symbols.iter().any(|symbol| symbol.can_be_zero);
                    pending.extend(module[op].operands.iter().filter(|&&operand| seen.insert(operand)));
                }
                Definition::Argument(block, _) if block != module.isolated_entry(block) => sources.has_data = true,
                Definition::Argument(_, position) => match ty.element_count().as_constant() {
                    Some(count) if count <= MOST_FOLLOWED as i64 => sources.inputs.push(position as usize),
                    None if ty.rank() == 1 => sources.has_open_list = true,
                    _ => sources.has_data = true,
                },
            }
        }
        // Pinning a real tensor would compile at each run, and do the model's work on the host.
        sources.has_data |= is_heavy && (sources.has_open_list || !sources.inputs.is_empty());
        sources.inputs.sort_unstable();
        sources
    }

    fn require_constant_sources(self) -> Result<()> {
        match self.sources() {
            Sources { has_data: true, .. } => {
                let reason = "an axis, a step or a scale that depends on a tensor's data is not supported";
                Err(self.emitter.location().limit(reason).into())
            }
            Sources { has_open_list: true, .. } => Err(ImportError::NeedsShapes),
            Sources { inputs, .. } if !inputs.is_empty() => Err(ImportError::NeedsValues(inputs)),
            Sources { is_symbolic: true, .. } => Err(ImportError::NeedsShapes),
            _ => Ok(()),
        }
    }
}

/// What an array is computed from, apart from constants.
#[derive(Default)]
struct Sources {
    /// The positions of the inputs that are small enough to pin.
    inputs: Vec<usize>,
    /// Whether there is an input of rank 1 that may turn out to be such.
    has_open_list: bool,
    is_symbolic: bool,
    /// Whether there is anything that no pinning makes known.
    has_data: bool,
}
