//! The result types of the scalar and tensor ops. The builder and the verifier share these rules.

use super::{Contraction, Convolution, OpKind, Reduction, ScalarClass, ScalarOp, Transform, View};
use crate::ir::expr::{Atom, Term};
use crate::ir::{Expr, ScalarType, Signature, Type};

/// The result types, or the rule that is broken.
pub type Ruling<T> = Result<T, String>;

pub fn ensure(holds: bool, reason: impl FnOnce() -> String) -> Ruling<()> {
    if holds { Ok(()) } else { Err(reason()) }
}

impl OpKind {
    /// The types of this op's results for operands of the given types, or what is wrong with those.
    ///
    /// `element` is the result's element type, which only a cast and `gl.generate` need.
    pub fn result_types(&self, operands: &[Type], element: Option<ScalarType>) -> Ruling<Vec<Type>> {
        let stated = || element.ok_or_else(|| "its result type must be stated".to_owned());
        let is_ranked_tensor = |ty: &Type| ty.is_tensor() && ty.is_ranked();
        let all_tensors =
            || ensure(operands.iter().all(is_ranked_tensor), || format!("it takes ranked tensors, not {operands:?}"));
        let result = match (self, operands) {
            (Self::Scalar(op), _) => scalar(*op, operands, stated)?,
            (Self::Size(size), []) if !size.has_vars() => Type::INDEX,
            (Self::TensorDim, [tensor, Type::Scalar(ScalarType::Index)]) if tensor.is_tensor() => Type::INDEX,
            (Self::Extract, [tensor, index @ ..]) if is_ranked_tensor(tensor) => {
                ensure(index.len() == tensor.rank() && index.iter().all(|ty| *ty == Type::INDEX), || {
                    format!("it takes one index for each axis of {tensor}")
                })?;
                tensor.element().into()
            }
            (Self::View(view), [source, fill @ ..]) => all_tensors().and_then(|()| viewed(view, source, fill))?,
            (Self::Generate(shape), _) => all_tensors().and_then(|()| Ok(Type::tensor(shape.clone(), stated()?)))?,
            (Self::Concat(axis), [first, ..]) => all_tensors().and_then(|()| concatenated(*axis, first, operands))?,
            (Self::Append, [list, more]) => all_tensors().and_then(|()| appended(list, more))?,
            (Self::Reduce(reduction), [first, ..]) => {
                return all_tensors().and_then(|()| reduced(reduction, first, operands));
            }
            (Self::Scan(scan), [first, ..]) => {
                ensure(scan.axes.len() == 1, || format!("it takes one axis, not {:?}", scan.axes))?;
                return all_tensors().and_then(|()| reduced(scan, first, operands)).map(|_| operands.to_vec());
            }
            (Self::Sort, [keys]) if keys.rank() > 0 && matches!(keys.element(), ScalarType::I32 | ScalarType::I64) => {
                all_tensors().map(|()| keys.with_element(ScalarType::I32))?
            }
            (Self::Scatter(length), [targets]) if targets.rank() == 1 && targets.element() == ScalarType::I32 => {
                ensure(!length.has_vars() && !length.is_at_most(-1), || format!("{length} is not a size"))?;
                all_tensors().map(|()| targets.with_shape(vec![length.clone()]))?
            }
            (Self::Contract(loops), [lhs, rhs]) => all_tensors().and_then(|()| contracted(loops, lhs, rhs))?,
            (Self::Convolve(window), [input, filter]) => {
                all_tensors().and_then(|()| convolved(window, input, filter))?
            }
            (Self::Attention(_), [queries, keys, values, others @ ..]) => {
                all_tensors().and_then(|()| attended([queries, keys, values], others))?
            }
            (Self::Transform(transform), [tensor]) => all_tensors().and_then(|()| transformed(transform, tensor))?,
            (Self::Precompute, [tensor]) if tensor.is_tensor() => tensor.clone(),
            _ => return Err(format!("it cannot take operands of types {operands:?}")),
        };
        Ok(vec![result])
    }

    /// What the region of a tensor op takes and yields, given the op's own types.
    pub fn body_signature(&self, operands: &[Type], results: &[Type]) -> Option<Signature> {
        let elements: Vec<Type> = results.iter().map(|ty| ty.element().into()).collect();
        let arguments = match self {
            Self::Generate(shape) => [&vec![Type::INDEX; shape.len()], operands].concat(),
            Self::Reduce(_) | Self::Scan(_) => [&elements[..], &elements].concat(),
            Self::Attention(_) => {
                let taken = operands.iter().take(1).chain(operands.iter().skip(3));
                let arguments = taken.map(|ty| ty.element().into()).collect();
                return Some(Signature { arguments, results: vec![ScalarType::F32.into()] });
            }
            _ => return None,
        };
        Some(Signature { arguments, results: elements })
    }
}

fn scalar(op: ScalarOp, operands: &[Type], stated: impl FnOnce() -> Ruling<ScalarType>) -> Ruling<Type> {
    ensure(operands.len() == op.arity(), || format!("it takes {} operands, not {}", op.arity(), operands.len()))?;
    let values = if op == ScalarOp::Select { &operands[1..] } else { operands };
    let ty = &values[0];
    ensure(values.iter().all(|other| other == ty), || format!("its operands must have the same type, not {values:?}"))?;
    let is_numeric = ty.memory_space().is_none() && !matches!(ty, Type::Function(_));
    ensure(op == ScalarOp::Select || is_numeric, || format!("it cannot work on {ty}"))?;
    let expect = |float: bool| {
        ensure(ty.element().is_float() == float, || {
            format!("it takes {}, not {ty}", if float { "floats" } else { "integers" })
        })
    };
    let booleans = || ty.with_element(ScalarType::I1);
    match op.class() {
        ScalarClass::Integer(_) => expect(false).map(|()| ty.clone()),
        ScalarClass::Float(_) => expect(true).map(|()| ty.clone()),
        ScalarClass::CompareIntegers => expect(false).map(|()| booleans()),
        ScalarClass::CompareFloats | ScalarClass::ClassifyFloat => expect(true).map(|()| booleans()),
        ScalarClass::Select => {
            let condition = &operands[0];
            ensure(*condition == ScalarType::I1.into() || (is_numeric && *condition == booleans()), || {
                format!("its condition must be i1 or {}, not {condition}", booleans())
            })?;
            Ok(ty.clone())
        }
        ScalarClass::Cast => {
            let (from, to) = (ty.element(), stated()?);
            ensure(can_cast(op, from, to), || format!("it cannot turn {from} into {to}"))?;
            Ok(ty.with_element(to))
        }
    }
}

fn can_cast(op: ScalarOp, from: ScalarType, to: ScalarType) -> bool {
    let is_index = |ty| ty == ScalarType::Index;
    let is_integer = |ty: ScalarType| !ty.is_float() && !is_index(ty);
    match op {
        ScalarOp::ExtSI | ScalarOp::ExtUI => is_integer(from) && is_integer(to) && from.bits() < to.bits(),
        ScalarOp::TruncI => is_integer(from) && is_integer(to) && from.bits() > to.bits(),
        ScalarOp::ExtF => from.is_float() && to.is_float() && from.bits() < to.bits(),
        ScalarOp::TruncF => from.is_float() && to.is_float() && from.bits() > to.bits(),
        ScalarOp::SIToFP | ScalarOp::UIToFP => is_integer(from) && to.is_float(),
        ScalarOp::FPToSI | ScalarOp::FPToUI => from.is_float() && is_integer(to),
        ScalarOp::IndexCast | ScalarOp::IndexCastUI => {
            (is_index(from) && is_integer(to)) || (is_integer(from) && is_index(to))
        }
        _ => !is_index(from) && !is_index(to) && from.bits() == to.bits(),
    }
}

fn viewed(view: &View, source: &Type, fill: &[Type]) -> Ruling<Type> {
    ensure(view.map.len() == source.rank(), || format!("its map must have one result for each axis of {source}"))?;
    ensure(!view.shape.iter().any(|size| size.is_at_most(-1)), || format!("{:?} has a negative size", view.shape))?;
    let mut digits = view.map.iter().zip(source.shape());
    // The bounds of an index are exact only where it is a sum of multiples of the variables, over static sizes.
    let leaves = |(digit, size): (&Expr, &Expr)| {
        let is_linear =
            |term: &Term| matches!(&term.factors[..], [Atom::Var(var)] if var.extent.as_constant().is_some());
        let (low, high) = digit.interval();
        digit.terms().iter().all(is_linear) && (low < 0 || size.as_constant().is_some_and(|size| high >= size))
    };
    let is_total = view.valid.is_empty() && view.shape.iter().all(|size| size.as_constant() > Some(0));
    // The body of a loop over the rows of an empty tensor reads a row, and never runs.
    ensure(!(is_total && source.element_count() != 0 && digits.any(leaves)), || {
        format!("it reads outside {source}, and has no condition against that")
    })?;
    let fill_type = Type::tensor([], source.element());
    match (view.valid.is_empty(), fill) {
        (true, []) => {}
        (false, [fill]) if *fill == fill_type => {}
        _ => return Err(format!("it takes a fill value of type {fill_type} if, and only if, it has conditions")),
    }
    Ok(Type::tensor(view.shape.clone(), source.element()))
}

fn concatenated(axis: usize, first: &Type, operands: &[Type]) -> Ruling<Type> {
    ensure(axis < first.rank(), || format!("{first} has no axis {axis}"))?;
    let fits = |other: &Type| {
        let mut sizes = first.shape().iter().zip(other.shape()).enumerate();
        (other.element(), other.rank()) == (first.element(), first.rank())
            && sizes.all(|(at, (a, b))| at == axis || a == b)
    };
    ensure(operands.iter().all(fits), || format!("{operands:?} differ elsewhere than along axis {axis}"))?;
    let mut shape = first.shape().to_vec();
    shape[axis] = operands.iter().map(|operand| operand.shape()[axis].clone()).sum();
    Ok(Type::tensor(shape, first.element()))
}

fn appended(list: &Type, more: &Type) -> Ruling<Type> {
    let one_row = if more.rank() < list.rank() { &[1.into()][..] } else { &[] };
    concatenated(0, list, &[list.clone(), more.with_shape([one_row, more.shape()].concat())])
}

fn reduced(reduction: &Reduction, first: &Type, operands: &[Type]) -> Ruling<Vec<Type>> {
    let Reduction { axes, identities } = reduction;
    ensure(axes.is_sorted_by(|a, b| a < b) && axes.iter().all(|&axis| axis < first.rank()), || {
        format!("{axes:?} are not axes of {first} in rising order")
    })?;
    ensure(operands.iter().all(|other| other.shape() == first.shape()), || format!("{operands:?} differ in shape"))?;
    ensure(identities.len() == operands.len(), || "it takes one identity for each operand".to_owned())?;
    let mut shape = first.shape().to_vec();
    axes.iter().for_each(|&axis| shape[axis] = 1.into());
    Ok(operands.iter().map(|operand| Type::tensor(shape.clone(), operand.element())).collect())
}

fn contracted(loops: &Contraction, lhs: &Type, rhs: &Type) -> Ruling<Type> {
    ensure(lhs.element() == rhs.element(), || format!("{lhs} and {rhs} differ in element type"))?;
    for (indices, operand) in [(&loops.lhs, lhs), (&loops.rhs, rhs)] {
        let repeats = (0..indices.len()).any(|axis| indices[..axis].contains(&indices[axis]));
        ensure(indices.len() == operand.rank() && !repeats, || {
            format!("each axis of {operand} needs a loop of its own")
        })?;
    }
    let extents = loops.extents(lhs.shape(), rhs.shape());
    let extents = extents.ok_or_else(|| format!("{lhs} and {rhs} do not give each loop exactly one size"))?;
    Ok(Type::tensor(&extents[..loops.result_rank], lhs.element()))
}

fn attended(operands @ [queries, keys, values]: [&Type; 3], others: &[Type]) -> Ruling<Type> {
    let is_float = |ty: &&Type| ty.element().is_float() && ty.element().bits() <= 32;
    ensure(operands.iter().all(is_float) && queries.element() == keys.element(), || {
        format!("it takes floats of at most 32 bits, of one type for queries and keys, not {operands:?}")
    })?;
    let misfit = || format!("{operands:?} are not of the shapes [.., m, d], [.., n, d] and [.., n, e]");
    let ([batch @ .., rows, depth], [.., length, columns]) = (queries.shape(), values.shape()) else {
        return Err(misfit());
    };
    let matrices = |rows: &Expr, columns: &Expr| [batch, &[rows.clone(), columns.clone()]].concat();
    ensure(keys.shape() == matrices(length, depth) && values.shape() == matrices(length, columns), misfit)?;
    let scores = matrices(rows, length);
    ensure(others.iter().all(|other| other.shape() == scores), || {
        format!("{others:?} are not all of the scores' shape, {scores:?}")
    })?;
    Ok(values.with_shape(matrices(rows, columns)))
}

fn transformed(Transform { axes, matrix }: &Transform, tensor: &Type) -> Ruling<Type> {
    /// A kernel holds a whole block in registers.
    const LARGEST_BLOCK: usize = 256;
    let columns = matrix.first().map_or(0, Vec::len);
    ensure(tensor.element().is_float(), || format!("it takes floats, not {tensor}"))?;
    ensure(columns > 0 && matrix.iter().all(|row| row.len() == columns), || {
        "its matrix is empty or ragged".to_owned()
    })?;
    let fits = |&axis: &usize| tensor.shape().get(axis).is_some_and(|size| *size == columns as i64);
    ensure(axes.is_sorted_by(|a, b| a < b) && axes.iter().all(fits), || {
        format!("{axes:?} are not axes of size {columns} of {tensor}, in rising order")
    })?;
    ensure(columns.max(matrix.len()).saturating_pow(axes.len() as u32) <= LARGEST_BLOCK, || {
        format!("it transforms more than {LARGEST_BLOCK} elements together; use gl.contract")
    })?;
    let mut shape = tensor.shape().to_vec();
    axes.iter().for_each(|&axis| shape[axis] = (matrix.len() as i64).into());
    Ok(Type::tensor(shape, tensor.element()))
}

fn convolved(window: &Convolution, input: &Type, filter: &Type) -> Ruling<Type> {
    let Convolution { strides, dilations, groups } = window;
    let mismatch = || format!("{input} cannot be convolved with {filter} in {groups} groups");
    let ([batch, channels, spatial @ ..], [filters, depth, taps @ ..]) = (input.shape(), filter.shape()) else {
        return Err(mismatch());
    };
    ensure([taps.len(), strides.len(), dilations.len()] == [spatial.len(); 3], mismatch)?;
    ensure(strides.iter().chain(dilations).chain([groups]).all(|&step| step > 0), || {
        "its strides, dilations and groups must be positive".to_owned()
    })?;
    ensure(
        input.element() == filter.element() && *channels == depth * *groups && filters.modulo(*groups) == 0,
        mismatch,
    )?;
    let mut shape = vec![batch.clone(), filters.clone()];
    for axis in 0..spatial.len() {
        let reach: Expr = (&taps[axis] - 1) * dilations[axis] + 1;
        ensure(!(&spatial[axis] + 1).is_at_most(&reach), || format!("the window of {filter} does not fit in {input}"))?;
        shape.push((&spatial[axis] - reach).floor_div(strides[axis]) + 1);
    }
    Ok(Type::tensor(shape, input.element()))
}
