// 64-bit integers as two words, the low one first.
//
// Division has no loop, because some drivers give an invocation only so many iterations.

fn is_zero_i64(a: vec2u) -> bool {
    return (a.x | a.y) == 0u;
}

fn equal_i64(a: vec2u, b: vec2u) -> bool {
    return is_zero_i64(a ^ b);
}

fn less_unsigned_i64(a: vec2u, b: vec2u) -> bool {
    return select(a.y < b.y, a.x < b.x, a.y == b.y);
}

fn less_signed_i64(a: vec2u, b: vec2u) -> bool {
    return select(bitcast<i32>(a.y) < bitcast<i32>(b.y), a.x < b.x, a.y == b.y);
}

fn arith_minsi_i64(a: vec2u, b: vec2u) -> vec2u {
    return select(b, a, less_signed_i64(a, b));
}

fn arith_maxsi_i64(a: vec2u, b: vec2u) -> vec2u {
    return select(a, b, less_signed_i64(a, b));
}

fn arith_minui_i64(a: vec2u, b: vec2u) -> vec2u {
    return select(b, a, less_unsigned_i64(a, b));
}

fn arith_maxui_i64(a: vec2u, b: vec2u) -> vec2u {
    return select(a, b, less_unsigned_i64(a, b));
}

fn arith_addi_i64(a: vec2u, b: vec2u) -> vec2u {
    let low = a.x + b.x;
    return vec2(low, a.y + b.y + u32(low < a.x));
}

fn arith_subi_i64(a: vec2u, b: vec2u) -> vec2u {
    return vec2(a.x - b.x, a.y - b.y - u32(a.x < b.x));
}

fn negate_if_i64(a: vec2u, negate: bool) -> vec2u {
    return select(a, arith_subi_i64(vec2u(), a), negate);
}

fn math_absi_i64(a: vec2u) -> vec2u {
    return negate_if_i64(a, is_negative_i32(a.y));
}

// The whole product of two words.
fn multiply_wide(a: u32, b: u32) -> vec2u {
    let lower = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
    let middle = (a & 0xffffu) * (b >> 16u) + (lower & 0xffffu);
    return vec2(a * b, (a >> 16u) * (b >> 16u) + (lower >> 16u) + (middle >> 16u));
}

fn arith_muli_i64(a: vec2u, b: vec2u) -> vec2u {
    return multiply_wide(a.x, b.x) + vec2(0u, a.x * b.y + a.y * b.x);
}

// The high word of `high:low << count`, for a count below 32.
fn funnel_left(high: u32, low: u32, count: u32) -> u32 {
    return (high << count) | ((low >> 1u) >> (31u - count));
}

fn arith_shli_i64(a: vec2u, count: vec2u) -> vec2u {
    let within = count.x & 31u;
    let low = a.x << within;
    return select(vec2(low, funnel_left(a.y, a.x, within)), vec2(0u, low), (count.x & 32u) != 0u);
}

fn arith_shrui_i64(a: vec2u, count: vec2u) -> vec2u {
    let within = count.x & 31u;
    let high = a.y >> within;
    let low = (a.x >> within) | ((a.y << 1u) << (31u - within));
    return select(vec2(low, high), vec2(high, 0u), (count.x & 32u) != 0u);
}

fn arith_shrsi_i64(a: vec2u, count: vec2u) -> vec2u {
    let signs = vec2(0u - (a.y >> 31u));
    return arith_shrui_i64(a ^ signs, count) ^ signs;
}

// One 16-bit digit of a long division: `upper:digit / divisor`, where `upper < divisor` and the divisor's top bit is set.
fn quotient_digit(upper: u32, digit: u32, divisor: u32) -> u32 {
    let dividend = vec2((upper << 16u) | digit, upper >> 16u);
    // The divisor's top half gives an estimate that is at most two too large.
    var estimate = min(upper / (divisor >> 16u), 0xffffu);
    estimate -= u32(less_unsigned_i64(dividend, multiply_wide(estimate, divisor)));
    return estimate - u32(less_unsigned_i64(dividend, multiply_wide(estimate, divisor)));
}

// `a / b`, where the quotient fits in a word.
fn divide_wide(a: vec2u, b: u32) -> u32 {
    let shift = countLeadingZeros(b) & 31u;
    let divisor = b << shift;
    let upper = funnel_left(a.y, a.x, shift);
    let lower = a.x << shift;
    let first = quotient_digit(upper, lower >> 16u, divisor);
    let rest = ((upper << 16u) | (lower >> 16u)) - first * divisor;
    return (first << 16u) | quotient_digit(rest, lower & 0xffffu, divisor);
}

fn arith_divui_i64(a: vec2u, b: vec2u) -> vec2u {
    if (a.y | b.y) == 0u {
        return vec2(arith_divui_i32(a.x, b.x), 0u);
    }
    if b.y == 0u {
        let divisor = max(b.x, 1u);
        return vec2(divide_wide(vec2(a.x, a.y % divisor), divisor), a.y / divisor);
    }
    // Dividing by the divisor's top 32 bits gives the quotient, or one more.
    let shift = countLeadingZeros(b.y);
    let estimate = divide_wide(arith_shrui_i64(a, vec2(1u, 0u)), funnel_left(b.y, b.x, shift)) >> (31u - shift);
    let under = max(estimate, 1u) - 1u;
    let rest = arith_subi_i64(a, arith_muli_i64(vec2(under, 0u), b));
    return vec2(under + u32(!less_unsigned_i64(rest, b)), 0u);
}

fn arith_divsi_i64(a: vec2u, b: vec2u) -> vec2u {
    return negate_if_i64(arith_divui_i64(math_absi_i64(a), math_absi_i64(b)), is_negative_i32(a.y ^ b.y));
}

fn remainder_i64(a: vec2u, b: vec2u, quotient: vec2u) -> vec2u {
    return select(arith_subi_i64(a, arith_muli_i64(quotient, b)), vec2u(), is_zero_i64(b));
}

fn arith_remui_i64(a: vec2u, b: vec2u) -> vec2u {
    return remainder_i64(a, b, arith_divui_i64(a, b));
}

fn arith_remsi_i64(a: vec2u, b: vec2u) -> vec2u {
    return remainder_i64(a, b, arith_divsi_i64(a, b));
}

fn arith_floordivsi_i64(a: vec2u, b: vec2u) -> vec2u {
    let quotient = arith_divsi_i64(a, b);
    let rounded_up = !is_zero_i64(remainder_i64(a, b, quotient)) & is_negative_i32(a.y ^ b.y);
    return arith_subi_i64(quotient, vec2(u32(rounded_up), 0u));
}

fn arith_ceildivsi_i64(a: vec2u, b: vec2u) -> vec2u {
    let quotient = arith_divsi_i64(a, b);
    let rounded_down = !is_zero_i64(remainder_i64(a, b, quotient)) & !is_negative_i32(a.y ^ b.y);
    return arith_addi_i64(quotient, vec2(u32(rounded_down), 0u));
}

fn arith_ceildivui_i64(a: vec2u, b: vec2u) -> vec2u {
    let quotient = arith_divui_i64(a, b);
    return arith_addi_i64(quotient, vec2(u32(!is_zero_i64(remainder_i64(a, b, quotient))), 0u));
}

fn math_ctlz_i64(a: vec2u) -> vec2u {
    return vec2(countLeadingZeros(a.y) + select(0u, countLeadingZeros(a.x), a.y == 0u), 0u);
}

fn math_cttz_i64(a: vec2u) -> vec2u {
    return vec2(countTrailingZeros(a.x) + select(0u, countTrailingZeros(a.y), a.x == 0u), 0u);
}

fn math_ctpop_i64(a: vec2u) -> vec2u {
    return vec2(countOneBits(a.x) + countOneBits(a.y), 0u);
}

fn math_ipowi_i64(base: vec2u, exponent: vec2u) -> vec2u {
    let one = vec2(1u, 0u);
    if is_negative_i32(exponent.y) {
        return select(vec2u(), select(one, base, (exponent.x & 1u) != 0u), equal_i64(math_absi_i64(base), one));
    }
    var power = one;
    var square = base;
    for (var rest = exponent; !is_zero_i64(rest); rest = arith_shrui_i64(rest, one)) {
        power = arith_muli_i64(power, select(one, square, (rest.x & 1u) != 0u));
        square = arith_muli_i64(square, square);
    }
    return power;
}
