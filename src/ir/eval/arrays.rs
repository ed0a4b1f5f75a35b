//! The tensor ops that have no region, on arrays.

use rayon::prelude::*;

use crate::ir::expr::{Atom, linearize};
use crate::ir::{Contraction, Convolution, Elements, Expr, ScalarType, Transform, View};

/// Calls `visit` on every index of `shape`, in row-major order.
pub(super) fn for_each_index<E>(shape: &[usize], mut visit: impl FnMut(&[usize]) -> Result<(), E>) -> Result<(), E> {
    let mut index = vec![0; shape.len()];
    for _ in 0..shape.iter().product() {
        visit(&index)?;
        for (digit, &size) in index.iter_mut().zip(shape).rev() {
            *digit = if *digit + 1 < size { *digit + 1 } else { 0 };
            if *digit != 0 {
                break;
            }
        }
    }
    Ok(())
}

/// Every index of `shape` in row-major order, each as its dot product with `strides`.
pub(super) fn offsets(shape: &[usize], strides: &[usize]) -> Vec<usize> {
    shape.iter().zip(strides).fold(vec![0], |outer, (&size, &stride)| {
        outer.iter().flat_map(|base| (0..size).map(move |digit| base + digit * stride)).collect()
    })
}

pub(super) fn row_major_strides(shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect()
}

/// An index expression with the terms of one variable looked up in tables. Packing weights is mostly this.
struct Tabulated {
    tables: Vec<Vec<i64>>,
    rest: Expr,
}

impl Tabulated {
    fn new(expr: &Expr, shape: &[usize]) -> Self {
        let mut rest = expr.clone();
        let tabulate = |(axis, &size): (usize, &usize)| {
            let is_other_var = |atom: &Atom| matches!(atom, Atom::Var(var) if var.id as usize != axis);
            let own: Expr =
                rest.terms().iter().cloned().map(Expr::from).filter(|term| !term.any_atom(is_other_var)).sum();
            rest = &rest - &own;
            let mut index = vec![0; shape.len()];
            let value_at = |digit| {
                index[axis] = digit;
                own.evaluate(&index, &|_| None).unwrap_or(0)
            };
            (0..size as i64).map(value_at).collect()
        };
        Self { tables: shape.iter().enumerate().map(tabulate).collect(), rest }
    }

    /// Writes the values at all the indices that start with `outer`, given the [`inner_sums`](Self::inner_sums).
    fn values(&self, outer: &[usize], inner_sums: &[i64], values: &mut Vec<i64>) {
        let base: i64 = self.tables.iter().zip(outer).map(|(table, &digit)| table[digit]).sum();
        values.clear();
        if let Some(constant) = self.rest.as_constant() {
            return values.extend(inner_sums.iter().map(|sum| base + constant + sum));
        }
        let mut index: Vec<i64> = outer.iter().map(|&digit| digit as i64).collect();
        let inner_shape: Vec<_> = self.tables[outer.len()..].iter().map(Vec::len).collect();
        let Ok(()) = for_each_index::<std::convert::Infallible>(&inner_shape, |inner| {
            index.truncate(outer.len());
            index.extend(inner.iter().map(|&digit| digit as i64));
            values.push(base + inner_sums[values.len()] + self.rest.evaluate(&index, &|_| None).unwrap_or(0));
            Ok(())
        });
    }

    /// What the axes from `first` on add, for each of their indices.
    fn inner_sums(&self, first: usize) -> Vec<i64> {
        self.tables[first..].iter().fold(vec![0], |outer, table| {
            outer.iter().flat_map(|base| table.iter().map(move |part| base + part)).collect()
        })
    }
}

/// Applies a view that has no symbols.
pub(super) fn view(view: &View, shape: Vec<usize>, source: &Elements, fill: u64) -> Elements {
    const BLOCK: usize = 256;
    if shape.contains(&0) {
        return Elements::from_bits(source.element(), shape, []);
    }
    let outer_rank = (0..shape.len()).rfind(|&axis| shape[axis..].iter().product::<usize>() >= BLOCK).unwrap_or(0);
    let tabulate = |expr: &Expr| {
        let tabulated = Tabulated::new(expr, &shape);
        (tabulated.inner_sums(outer_rank), tabulated)
    };
    let (position_sums, position) = tabulate(&linearize(&view.map, source.ty().shape()));
    let conditions: Vec<_> =
        view.valid.iter().map(|valid| (tabulate(&valid.value), valid.extent.constant_term())).collect();
    let (outer_shape, outer_strides) = (&shape[..outer_rank], row_major_strides(&shape[..outer_rank]));
    let mut tested = Vec::new();
    let blocks = (0..outer_shape.iter().product()).flat_map(|block: usize| {
        let outer: Vec<_> = outer_strides.iter().zip(outer_shape).map(|(stride, size)| block / stride % size).collect();
        let mut positions = Vec::with_capacity(position_sums.len());
        position.values(&outer, &position_sums, &mut positions);
        let mut bits: Vec<u64> = positions.into_iter().map(|position| source.bits_at(position as usize)).collect();
        for ((sums, condition), extent) in &conditions {
            condition.values(&outer, sums, &mut tested);
            bits.iter_mut()
                .zip(&tested)
                .filter(|(_, value)| !(0..*extent).contains(value))
                .for_each(|(bits, _)| *bits = fill);
        }
        bits
    });
    Elements::from_bits(source.element(), shape.clone(), blocks)
}

pub(super) fn concat(axis: usize, shape: Vec<usize>, element: ScalarType, parts: &[&Elements]) -> Elements {
    let rows = shape[..axis].iter().product();
    let values = (0..rows).flat_map(|row| {
        parts.iter().flat_map(move |part| {
            let length = part.len() / rows;
            (row * length..(row + 1) * length).map(|position| part.bits_at(position))
        })
    });
    Elements::from_bits(element, shape, values)
}

/// For each pair of `bases`, sums the products of the operands' elements at each pair of `steps` from there.
fn sum_products(
    shape: Vec<usize>,
    [lhs, rhs]: [&Elements; 2],
    bases: [Vec<usize>; 2],
    steps: [Vec<usize>; 2],
) -> Elements {
    /// Sums that advance together, so that the processor need not wait for each addition.
    const ABREAST: usize = 8;
    /// Fewer products than this are not worth a thread.
    const SHARE: usize = 1 << 18;
    let element = lhs.element();
    let groups = bases[0].par_chunks(ABREAST).zip(bases[1].par_chunks(ABREAST));
    let groups = groups.with_min_len(SHARE.div_ceil(ABREAST * steps[0].len().max(1)));
    let steps = || steps[0].iter().zip(&steps[1]);
    if element.is_float() {
        let [lhs, rhs] = [lhs, rhs].map(|operand| operand.iter().map(|bits| element.decode(bits)).collect::<Vec<_>>());
        let sums = groups.map(|(a, b)| {
            let [a, b] = [a, b].map(|bases| std::array::from_fn::<_, ABREAST, _>(|lane| bases[lane % bases.len()]));
            let mut sums = [0.0; ABREAST];
            for (i, j) in steps() {
                for lane in 0..ABREAST {
                    sums[lane] += lhs[a[lane] + i] * rhs[b[lane] + j];
                }
            }
            sums
        });
        Elements::from_bits(
            element,
            shape,
            sums.collect::<Vec<_>>().into_iter().flatten().map(|sum| element.encode(sum)),
        )
    } else {
        let product = |a, b| lhs.bits_at(a).wrapping_mul(rhs.bits_at(b));
        let sum = |(a, b)| steps().fold(0u64, |sum, (i, j)| sum.wrapping_add(product(a + i, b + j)));
        Elements::from_bits(element, shape, groups.flat_map_iter(|(a, b)| a.iter().zip(b).map(sum)).collect::<Vec<_>>())
    }
}

pub(super) fn contract(loops: &Contraction, lhs: &Elements, rhs: &Elements) -> Elements {
    let count = loops.lhs.iter().chain(&loops.rhs).map(|index| index + 1).max().unwrap_or(0);
    let mut extents = vec![0; count];
    let strides = [(&loops.lhs, lhs), (&loops.rhs, rhs)].map(|(indices, operand)| {
        let mut strides = vec![0; count];
        for ((&index, &size), stride) in indices.iter().zip(operand.shape()).zip(row_major_strides(operand.shape())) {
            (extents[index], strides[index]) = (size, stride);
        }
        strides
    });
    let (shape, summed) = extents.split_at(loops.result_rank);
    let bases = strides.each_ref().map(|strides| offsets(shape, strides));
    let steps = strides.each_ref().map(|strides| offsets(summed, &strides[shape.len()..]));
    sum_products(shape.to_vec(), [lhs, rhs], bases, steps)
}

pub(super) fn convolve(window: &Convolution, shape: Vec<usize>, input: &Elements, filter: &Elements) -> Elements {
    let (input_strides, filter_strides) = (row_major_strides(input.shape()), row_major_strides(filter.shape()));
    let scaled =
        |steps: &[i64]| input_strides[2..].iter().zip(steps).map(|(stride, &step)| stride * step as usize).collect();
    let (groups, depth) = (window.groups as usize, filter.shape()[1]);
    let per_group = shape[1] / groups;
    let grouped = [&[shape[0], groups, per_group], &shape[2..]].concat();
    let bases = [
        offsets(&grouped, &[vec![input_strides[0], depth * input_strides[1], 0], scaled(&window.strides)].concat()),
        offsets(
            &grouped,
            &[vec![0, per_group * filter_strides[0], filter_strides[0]], vec![0; shape.len() - 2]].concat(),
        ),
    ];
    let steps = [
        offsets(&filter.shape()[1..], &[vec![input_strides[1]], scaled(&window.dilations)].concat()),
        offsets(&filter.shape()[1..], &filter_strides[1..]),
    ];
    sum_products(shape, [input, filter], bases, steps)
}

pub(super) fn transform(Transform { axes, matrix }: &Transform, tensor: &Elements) -> Elements {
    let (element, mut shape) = (tensor.element(), tensor.shape().to_vec());
    let entries = |row: &Vec<u64>| {
        row.iter().map(|&bits| element.decode(bits)).enumerate().filter(|&(_, entry)| entry != 0.0).collect()
    };
    let rows: Vec<Vec<(usize, f64)>> = matrix.iter().map(entries).collect();
    let mut values: Vec<f64> = tensor.iter().map(|bits| element.decode(bits)).collect();
    for &axis in axes {
        let inner: usize = shape[axis + 1..].iter().product();
        let mut next = Vec::with_capacity(values.len() / shape[axis] * rows.len());
        for block in values.chunks((shape[axis] * inner).max(1)) {
            for row in &rows {
                next.extend(
                    (0..inner).map(|at| {
                        row.iter().fold(0.0, |sum, &(column, entry)| sum + entry * block[column * inner + at])
                    }),
                );
            }
        }
        (values, shape[axis]) = (next, rows.len());
    }
    Elements::from_bits(element, shape, values.into_iter().map(|value| element.encode(value)))
}
