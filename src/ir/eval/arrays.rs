//! The tensor ops that have no region, on arrays.

use rayon::prelude::*;

use crate::ir::{Contraction, Convolution, Elements, ScalarType, Transform};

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
    /// About this many elements are transformed together, which stay in a core's cache.
    const BATCH: usize = 2048;
    let (element, mut shape) = (tensor.element(), tensor.shape().to_vec());
    let entries = |row: &Vec<u64>| {
        row.iter().map(|&bits| element.decode(bits)).enumerate().filter(|&(_, entry)| entry != 0.0).collect()
    };
    let rows: Vec<Vec<(usize, f64)>> = matrix.iter().map(entries).collect();
    axes.iter().for_each(|&axis| shape[axis] = rows.len());
    if tensor.is_empty() || shape.contains(&0) {
        return Elements::splat(element, shape, 0);
    }

    // The axes before the first that changes number independent blocks. A batch of those lies side by side in its last
    // axis, so that the innermost loop is long.
    let first = axes.iter().copied().min().unwrap_or(0);
    let [read, written] = [tensor.shape(), &shape].map(|shape| shape[first..].iter().product::<usize>());
    let (blocks, batch) = (tensor.len() / read, BATCH.div_ceil(read).next_multiple_of(8));
    let transform_batch = |start: usize| {
        let count = batch.min(blocks - start);
        let mut sizes = [&tensor.shape()[first..], &[count]].concat();
        let mut values = Vec::with_capacity(read * count);
        for place in 0..read {
            values.extend((start..start + count).map(|block| element.decode(tensor.bits_at(block * read + place))));
        }
        for axis in axes.iter().map(|axis| axis - first) {
            let inner: usize = sizes[axis + 1..].iter().product();
            let mut next = vec![0.0; values.len() / sizes[axis] * rows.len()];
            let slabs = values.chunks(sizes[axis] * inner).flat_map(|slab| rows.iter().map(move |row| (slab, row)));
            for (sums, (slab, row)) in next.chunks_mut(inner).zip(slabs) {
                for &(column, entry) in row {
                    sums.iter_mut().zip(&slab[column * inner..]).for_each(|(sum, value)| *sum += entry * value);
                }
            }
            (values, sizes[axis]) = (next, rows.len());
        }
        let mut bits = Vec::with_capacity(values.len());
        for block in 0..count {
            bits.extend((0..written).map(|place| element.encode(values[place * count + block])));
        }
        bits
    };
    Elements::from_bits(element, shape, (0..blocks).step_by(batch).flat_map(transform_batch))
}

/// An array of `f32` as `f16`, with the processor's own conversion, since whole models are narrowed so. That would keep
/// a part of a NaN's payload, so an array with one gives `None`, as a splat does.
pub fn halves(array: &Elements) -> Option<Elements> {
    let floats: Vec<f32> = bytemuck::pod_collect_to_vec(&array.as_splat().is_none().then(|| array.to_bytes())?);
    let mut halves = vec![half::f16::ZERO; floats.len()];
    half::slice::HalfFloatSliceExt::convert_from_f32_slice(&mut halves[..], &floats);
    let has_nan = floats.iter().any(|float| float.is_nan());
    Elements::from_bytes(ScalarType::F16, array.shape(), bytemuck::cast_slice(&halves).to_vec().into())
        .filter(|_| !has_nan)
}
