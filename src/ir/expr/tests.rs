use super::*;

fn size(id: u32) -> Expr {
    Symbol { id, can_be_zero: false }.into()
}

#[test]
fn a_reshape_and_its_inverse_cancel() {
    let halved = (size(1) + 1).floor_div(2);
    for shape in [
        vec![6.into(), 1.into(), 4.into()],
        vec![size(0), 12.into(), size(1), 32.into()],
        vec![size(0), halved, 3.into()],
    ] {
        let index = identity_index(&shape);
        assert_eq!(delinearize(&linearize(&index, &shape), &shape), index);
        let position = Expr::var(0, element_count(&shape));
        let digits = delinearize(&position, &shape);
        assert_eq!(linearize(&digits, &shape), position);
        assert!(digits.iter().zip(&shape).all(|(digit, size)| digit.is_in_range(size)), "{digits:?}");
    }
}

#[test]
fn an_unrolled_index_keeps_its_low_digit() {
    let outer = Expr::var(0, 48);
    let index = &outer * 8 + 5;
    assert_eq!(index.floor_div(32), outer.floor_div(4));
    assert_eq!(index.modulo(32), outer.modulo(4) * 8 + 5);
}

#[test]
fn sizes_are_at_least_one_unless_they_can_be_zero() {
    assert_eq!(size(0).lesser(1), 1);
    assert_eq!(size(0).lesser(i64::MAX), size(0));
    assert_ne!(Expr::from(Symbol { id: 0, can_be_zero: true }).lesser(1), 1);
}

/// Builds a random expression, along with its plain value at `index` and `sizes`.
fn random(rng: &mut fastrand::Rng, depth: u32, vars: &[Expr], index: &[i64], sizes: &[i64]) -> (Expr, i64) {
    let positive = |rng: &mut fastrand::Rng| {
        let (factor, symbol) = (rng.i64(1..9), rng.usize(0..sizes.len()));
        match rng.u8(0..5) {
            0 => (size(symbol as u32) * factor, sizes[symbol] * factor),
            1 => (size(symbol as u32) + factor, sizes[symbol] + factor),
            _ => (factor.into(), factor),
        }
    };
    if depth == 0 {
        let var = rng.usize(0..vars.len());
        return if rng.u8(0..4) == 0 { positive(rng) } else { (vars[var].clone(), index[var]) };
    }
    let (lhs, a) = random(rng, depth - 1, vars, index, sizes);
    let choice = rng.u8(0..9);
    let other_depth = rng.u32(0..depth);
    let (rhs, b) = if choice < 4 { positive(rng) } else { random(rng, other_depth, vars, index, sizes) };
    match choice {
        0 => (lhs.floor_div(rhs), a.div_euclid(b)),
        1 => (lhs.modulo(rhs), a.rem_euclid(b)),
        2 | 3 => (lhs * rhs, a * b),
        4 => (lhs.lesser(rhs), a.min(b)),
        5 => (lhs.greater(rhs), a.max(b)),
        6 => (lhs - rhs, a - b),
        _ => ((lhs + rhs).recombined(), a + b),
    }
}

#[test]
fn simplifying_keeps_the_value_and_proofs_are_true() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let sizes = [rng.i64(1..6), rng.i64(1..6)];
        let vars = identity_index(&[4.into(), size(0), size(1) * 2, 7.into()]);
        let index = [4, sizes[0], sizes[1] * 2, 7].map(|extent| rng.i64(0..extent));
        let depth = rng.u32(1..6);
        let (expr, value) = random(&mut rng, depth, &vars, &index, &sizes);
        assert_eq!(expr.evaluate(&index, &|symbol| Some(sizes[symbol.id as usize])), Some(value), "{expr}");
        let (low, high) = expr.interval();
        assert!((low..=high).contains(&value), "{expr}");
        assert!(!expr.is_nonnegative() || value >= 0, "{expr}");
    }
}
