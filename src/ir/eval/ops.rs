//! What each op gives for its operands.

use super::gather::Gather;
use super::{Datum, Evaluator, arrays, order};
use crate::ir::expr::{Atom, InRange};
use crate::ir::{Elements, Expr, Op, OpKind, Reduction, Relation, ScalarOp, ScalarType, Type, Value, View};
use crate::{Error, Result};

impl Evaluator<'_> {
    /// The results of an op that is neither a call, a branch nor a loop.
    pub(in crate::ir) fn evaluate(&mut self, op: Op, operands: &[Datum]) -> Result<Vec<Datum>> {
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

    pub(super) fn gather(&self, view: &View, ty: &Type, source: &Elements, fill: &[Datum]) -> Result<Gather> {
        let fill = fill.first().map_or(0, |fill| fill.bits_at(0));
        Ok(Gather::new(&self.specialize(view)?, self.shape(ty)?, source.clone(), fill))
    }

    /// The view with the symbols' values in their place.
    fn specialize(&self, view: &View) -> Result<View> {
        let pin = |expr: &Expr| {
            let pinned = expr.with_symbols(&|symbol| self.sizes.get(&symbol).map(|&size| size.into()));
            match pinned.any_atom(|atom| matches!(atom, Atom::Symbol(_))) {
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
            let bits: smallvec::SmallVec<u64, 3> = operands.iter().map(|operand| operand.bits_at(position)).collect();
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
