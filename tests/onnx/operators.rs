//! The operators that have no window.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use gridloom::half::f16;

use crate::models::*;

#[test]
fn arithmetic_broadcasts() {
    check("y = Sub(a, b)", &[counting(&[2, 1]), counting(&[3])], &[floats(&[2, 3], [0, -1, -2, 1, 0, -1])]);
    check("y = Add(a, b)", &[counting(&[0, 3]), counting(&[3])], &[counting(&[0, 3])]);
    check("c = Less(a, 2.5)\ny = Where(c, a, -1.0)", &[counting(&[3])], &[floats(&[3], [1, 2, -1])]);
}

#[test]
fn integers_keep_their_sign_and_all_their_bits() {
    let signed = [tensor(&[2], [-7i32, 7]), tensor(&[2], [2i32, -2])];
    let results = [[-3i32, -3], [1, -1], [-1, 1]].map(|result| tensor(&[2], result));
    check("y = Div(a, b)\nz = Mod(a, b)\nw = Mod(a, b, fmod=1)", &signed, &results);
    let unsigned = [tensor(&[2], [200u8, 3]), tensor(&[2], [7u8, 250])];
    let results = [tensor(&[2], [28u8, 0]), tensor(&[2], [true, false]), floats(&[2], [200, 3])];
    check("y = Div(a, b)\nz = Greater(a, b)\nw = Cast(a, to=1)", &unsigned, &results);
    check("y = Mul(a, 3)", &[tensor(&[1], [(1i64 << 53) + 1])], &[tensor(&[1], [(3i64 << 53) + 3])]);
}

#[test]
fn pow_takes_negative_bases() {
    let results = [floats(&[2], [-8, 27]), floats(&[2], [-32, 1])];
    check("y = Pow(a, 3.0)\nz = Pow(a, b)", &[floats(&[2], [-2, 3]), floats(&[2], [5, 0])], &results);
}

#[test]
fn activations() {
    let x = [floats(&[3], [-1, 0, 2])];
    check("y = LeakyRelu(a, alpha=0.25)", &x, &[floats(&[3], [-0.25, 0.0, 2.0])]);
    check("y = Clip(a, _, 1.0)", &x, &[floats(&[3], [-1, 0, 1])]);
    check("y = HardSwish(a)", &x, &[floats(&[3], [-1.0 / 3.0, 0.0, 5.0 / 3.0])]);
    check("y = Gelu(a)", &x, &[floats(&[3], [-0.158655, 0.0, 1.9545])]);
    let far = [floats(&[2], [-200, 200])];
    check("y = Sigmoid(a)\nz = Softplus(a)", &far, &[floats(&[2], [0, 1]), floats(&[2], [0, 200])]);
}

#[test]
fn shapes() {
    let x = [counting(&[2, 3])];
    check("t = Transpose(a)\ny = Reshape(t, [0 -1 1])", &x, &[floats(&[3, 2, 1], [1, 4, 2, 5, 3, 6])]);
    check("y = Tile(a, [1 2])", &x, &[floats(&[2, 6], [1, 2, 3, 1, 2, 3, 4, 5, 6, 4, 5, 6])]);
    let depth = [counting(&[1, 8, 1, 1])];
    check("y = DepthToSpace(a, blocksize=2)", &depth, &[floats(&[1, 2, 2, 2], [1, 3, 5, 7, 2, 4, 6, 8])]);
    check("y = DepthToSpace(a, blocksize=2, mode=CRD)", &depth, &[counting(&[1, 2, 2, 2])]);
}

#[test]
fn slices_and_joins() {
    let x = [counting(&[5])];
    check("y = Slice(a, [-1], [-9223372036854775808], [0], [-2])", &x, &[floats(&[3], [5, 3, 1])]);
    check("y = Slice(a, [3], [100])\nz = Slice(a, [4], [2])", &x, &[floats(&[2], [4, 5]), counting(&[0])]);
    check("p, q = Split(a, num_outputs=2)\ny = Concat(q, p, axis=0)", &x, &[floats(&[5], [4, 5, 1, 2, 3])]);
    check("y = Trilu(a, -1, upper=0)", &[counting(&[2, 2])], &[floats(&[2, 2], [0, 0, 3, 0])]);
}

#[test]
fn gathers_count_negative_indices_from_the_end() {
    let inputs = [counting(&[2, 3]), tensor(&[2, 2], [-1i64, 0, 1, 1])];
    let results = [floats(&[2, 2], [3, 1, 5, 5]), floats(&[2], [4, 5])];
    check("y = GatherElements(a, b, axis=1)\nz = GatherND(a, b)", &inputs, &results);
    check("y = Gather(a, b, axis=1)", &inputs, &[floats(&[2, 2, 2], [3, 1, 2, 2, 6, 4, 5, 5])]);
    check("y = Gather(a, [-1 -3], axis=1)", &inputs[..1], &[floats(&[2, 2], [3, 1, 6, 4])]);
}

#[test]
fn reductions() {
    let x = [floats(&[2, 3], [1, 5, 5, -2, -4, -3])];
    let results = [floats(&[2], [11, -9]), floats(&[1, 3], [-0.5, 0.5, 1.0]), floats(&[], [-4])];
    check("y = ReduceSum(a, [-1], keepdims=0)\nz = ReduceMean(a, [0])\nw = ReduceMin(a, keepdims=0)", &x, &results);
    let positions = [tensor(&[2, 1], [1i64, 0]), tensor(&[2, 1], [2i64, 0])];
    check("y = ArgMax(a, axis=1)\nz = ArgMax(a, axis=1, select_last_index=1)", &x, &positions);
    check("y = ReduceProd(a, [0])", &[counting(&[0, 2])], &[floats(&[1, 2], [1, 1])]);
}

#[test]
fn softmax_and_the_norms() {
    let scores = [floats(&[2, 2], [0.0, 3f64.ln(), 1000.0, 1000.0])];
    check("y = Softmax(a)", &scores, &[floats(&[2, 2], [0.25, 0.75, 0.5, 0.5])]);
    // The first is -exp(-18), which is lost in a sum with 1.
    check("l = LogSoftmax(a)\ny = Div(l, [1.522998e-8 1.0])", &[floats(&[2], [0, -18])], &[floats(&[2], [-1, -18])]);
    let x = [floats(&[1, 2], [1, 7])];
    check("y = LayerNormalization(a, [2.0 3.0], [1.0 1.0], epsilon=0.0)", &x, &[floats(&[1, 2], [-1, 4])]);
    check("y = RMSNormalization(a, [5.0 10.0], epsilon=0.0)", &x, &[floats(&[1, 2], [1, 14])]);
    let batch = "y = BatchNormalization(a, [2.0 3.0], [0.0 1.0], [3.0 1.0], [4.0 9.0], epsilon=0.0)";
    check(batch, &x, &[floats(&[1, 2], [-2, 7])]);
}

#[test]
fn a_norm_that_is_spelled_out_in_f16_does_not_overflow() {
    let halves = |elements: [f32; 2]| tensor(&[1, 2], elements.map(f16::from_f32));
    let nodes = "s = Pow(a, 2.0)\nm = ReduceMean(s, [-1])\nr = Sqrt(m)\ny = Div(a, r)";
    check(nodes, &[halves([200.0, 1400.0])], &[halves([0.2, 1.4])]);
}

#[test]
fn matrix_products() {
    let (batch, matrix, vector) = (counting(&[2, 1, 2]), counting(&[2, 2]), floats(&[2], [10, 1]));
    check("y = MatMul(a, b)", &[batch.clone(), matrix.clone()], &[floats(&[2, 1, 2], [7, 10, 15, 22])]);
    check("y = MatMul(a, b)", &[batch, vector.clone()], &[floats(&[2, 1], [12, 34])]);
    let inputs = [matrix, vector];
    check("y = Gemm(a, a, b, transB=1, alpha=2.0, beta=-1.0)", &inputs, &[floats(&[2, 2], [0, 21, 12, 49])]);
    check("y = Det(a)", &inputs[..1], &[floats(&[], [-2])]);
    check("y = Einsum(a, b, equation=ii;i->i)", &inputs, &[floats(&[2], [10, 4])]);
}

#[test]
fn attention_shares_heads_and_sees_only_the_past() {
    let inputs =
        [floats(&[1, 2, 2, 1], [0.0, 0.0, 0.0, 3f64.ln()]), counting(&[1, 1, 2, 1]), floats(&[1, 1, 2, 1], [4, 8])];
    check("y = Attention(a, b, c, is_causal=1)", &inputs, &[floats(&[1, 2, 2, 1], [4, 6, 4, 7])]);
    let masked = [&inputs[..], &[tensor(&[2, 2], [false, false, false, true])]].concat();
    check("y = Attention(a, b, c, d)", &masked, &[floats(&[1, 2, 2, 1], [0, 8, 0, 8])]);
}

#[test]
fn group_query_attention_extends_its_cache() {
    let token = |value: i32| floats(&[1, 1, 1], [value]);
    let cache = |values: &[i32]| floats(&[1, 1, values.len(), 1], values.iter().copied());
    let inputs = [token(0), token(5), token(9), cache(&[3, 4]), cache(&[1, 2]), tensor(&[1], [2i32])];
    let nodes = "y, z, w = com.microsoft.GroupQueryAttention(a, b, c, d, e, f, 3, num_heads=1, kv_num_heads=1)";
    check(nodes, &inputs, &[token(4), cache(&[3, 4, 5]), cache(&[1, 2, 9])]);
}

#[test]
fn linear_attention_carries_its_state_from_token_to_token() {
    let tokens = |elements: [f64; 2]| floats(&[1, 2, 1], elements);
    let inputs = [[1.0, 10.0], [1.0, 2.0], [8.0, 7.0], [0.0, 0.5f64.ln()], [0.5, 1.0]].map(tokens);
    let nodes = "y, z = LinearAttention(a, b, c, _, d, e, q_num_heads=1, kv_num_heads=1)";
    check(nodes, &inputs, &[tokens([4.0, 80.0]), floats(&[1, 1, 1, 1], [8])]);
}

#[test]
fn rotary_embedding_turns_pairs() {
    let inputs = [counting(&[1, 1, 1, 4]), floats(&[1, 1, 2], [0, 1]), floats(&[1, 1, 2], [1, 0])];
    check("y = RotaryEmbedding(a, b, c)", &inputs, &[floats(&[1, 1, 1, 4], [-3, 2, 1, 4])]);
    check("y = RotaryEmbedding(a, b, c, interleaved=1)", &inputs, &[floats(&[1, 1, 1, 4], [-2, 1, 3, 4])]);
}

#[test]
fn quantization_rounds_to_even_and_saturates() {
    let inputs = [floats(&[4], [1, 3, -900, 900]), tensor(&[], [10u8])];
    let results = [tensor(&[4], [10u8, 12, 0, 255]), floats(&[4], [0, 4, -20, 490])];
    check("y = QuantizeLinear(a, 2.0, b)\nz = DequantizeLinear(y, 2.0, b)", &inputs, &results);
    let inputs = [tensor(&[1, 2], [255u8, 0]), tensor(&[2, 1], [-128i8, 127]), tensor(&[], [1u8])];
    check("y = MatMulInteger(a, b, c)", &inputs, &[tensor(&[1, 1], [254 * -128 - 127])]);
}

#[test]
fn quantized_operands_may_have_their_own_scales() {
    let inputs = [tensor(&[2], [10u8, 250]), tensor(&[2], [4u8, 200]), tensor(&[], [2u8])];
    check("y = com.microsoft.QLinearAdd(a, 0.5, c, b, 2.0, _, 1.0, c)", &inputs, &[tensor(&[2], [14u8, 255])]);
}

#[test]
fn four_bit_weights_come_low_half_first() {
    let inputs = [floats(&[1, 3], [1, 10, 100]), tensor(&[1, 1, 8], [0x79u8, 0x0b, 0, 0, 0, 0, 0, 0])];
    let nodes = "y = com.microsoft.MatMulNBits(a, b, [0.5], K=3, N=1, bits=4, block_size=16)";
    check(nodes, &inputs, &[floats(&[1, 1], [0.5 * f64::from(1 - 10 + 300)])]);
}

#[test]
fn fourier_transforms() {
    let spectrum = floats(&[1, 3, 2], [10, 0, -2, 2, -2, 0]);
    check("y = DFT(a, onesided=1)", &[counting(&[1, 4, 1])], &[spectrum]);
    // Long enough to be factored. A pulse one step late turns each frequency by its own fraction of a circle.
    let pulse = floats(&[1, 200, 2], (0..400).map(|position| if position / 2 == 1 { FRAC_1_SQRT_2 } else { 0.0 }));
    let angles = (0..200).map(|frequency| TAU / 8.0 - TAU * f64::from(frequency) / 200.0);
    check("y = DFT(a)", &[pulse], &[floats(&[1, 200, 2], angles.flat_map(|angle| [angle.cos(), angle.sin()]))]);
}
