// Integer ops on one word. Narrower integers are extended to a word first.
//
// Nothing here relies on wgpu's guards: a quotient by zero is the dividend, and the remainder is zero.

fn is_negative_i32(a: u32) -> bool {
    return bitcast<i32>(a) < 0;
}

fn math_absi_i32(a: u32) -> u32 {
    return select(a, 0u - a, is_negative_i32(a));
}

fn arith_divui_i32(a: u32, b: u32) -> u32 {
    return a / max(b, 1u);
}

fn arith_remui_i32(a: u32, b: u32) -> u32 {
    return a % max(b, 1u);
}

fn arith_divsi_i32(a: u32, b: u32) -> u32 {
    let quotient = arith_divui_i32(math_absi_i32(a), math_absi_i32(b));
    return select(quotient, 0u - quotient, is_negative_i32(a ^ b));
}

fn arith_remsi_i32(a: u32, b: u32) -> u32 {
    let remainder = arith_remui_i32(math_absi_i32(a), math_absi_i32(b));
    return select(remainder, 0u - remainder, is_negative_i32(a));
}

fn arith_floordivsi_i32(a: u32, b: u32) -> u32 {
    return arith_divsi_i32(a, b) - u32((arith_remsi_i32(a, b) != 0u) & is_negative_i32(a ^ b));
}

fn arith_ceildivsi_i32(a: u32, b: u32) -> u32 {
    return arith_divsi_i32(a, b) + u32((arith_remsi_i32(a, b) != 0u) & !is_negative_i32(a ^ b));
}

fn arith_ceildivui_i32(a: u32, b: u32) -> u32 {
    return arith_divui_i32(a, b) + u32(arith_remui_i32(a, b) != 0u);
}

fn math_ipowi_i32(base: u32, exponent: u32) -> u32 {
    if is_negative_i32(exponent) {
        return select(0u, select(1u, base, (exponent & 1u) != 0u), math_absi_i32(base) == 1u);
    }
    var power = 1u;
    var square = base;
    for (var rest = exponent; rest != 0u; rest >>= 1u) {
        power *= select(1u, square, (rest & 1u) != 0u);
        square *= square;
    }
    return power;
}
