//! Shapes, and row-major indices into them.

use super::Expr;

/// The product of the sizes.
pub fn element_count(shape: &[Expr]) -> Expr {
    shape.iter().fold(Expr::from(1), |count, size| count * size)
}

/// The sizes as numbers, if all are known.
pub fn static_shape(shape: &[Expr]) -> Option<Vec<usize>> {
    shape.iter().map(|size| usize::try_from(size.as_constant()?).ok()).collect()
}

/// The index `(d0, d1, ..)` that ranges over `shape`.
pub fn identity_index(shape: &[Expr]) -> Vec<Expr> {
    (0..).zip(shape).map(|(axis, size)| Expr::var(axis, size)).collect()
}

/// The row-major position of `index` in `shape`.
pub fn linearize(index: &[Expr], shape: &[Expr]) -> Expr {
    index.iter().zip(shape).fold(Expr::default(), |position, (digit, size)| position * size + digit).recombined()
}

/// The index at a row-major `position` in `shape`. A position past the end overflows the first axis.
pub fn delinearize(position: &Expr, shape: &[Expr]) -> Vec<Expr> {
    let first_axis = shape.iter().position(|size| *size != 1);
    let mut index = vec![Expr::default(); shape.len()];
    let mut rest = position.clone();
    for (axis, size) in shape.iter().enumerate().rev() {
        if Some(axis) == first_axis {
            index[axis] = rest;
            break;
        }
        index[axis] = rest.modulo(size);
        rest = rest.floor_div(size);
    }
    index
}
