//! Codes of a few bits that are packed into words, and GGUF's blocks of them.

use super::{Array, Node, Operator, Result, op};
use crate::DType;
use crate::ir::{Elements, Expr, Resource, ScalarType, Storage};
use crate::onnx::emit::replaced;
use crate::onnx::graph::Literal;

pub const OPERATORS: &[Operator] = &[
    op("Pack", pack).with(&["axis bits group_size output_type=2|12 radix"]),
    op("Unpack", unpack).with(&["axis bits group_size radix"]),
    op("DequantizePacked", dequantize_packed).with(&[
        "format=gguf:q4_0|gguf:q4_1|gguf:q5_0|gguf:q5_1|gguf:q8_0|gguf:iq4_nl|gguf:mxfp4|\
         gguf:q2_k|gguf:q4_k|gguf:q5_k|gguf:q6_k",
        "output_dtype:type shape",
    ]),
];

impl Array<'_> {
    /// The unsigned fields of `bits` (1, 2, 4 or 8) that the bytes along the last axis hold, low ones first.
    pub fn fields(self, bits: i64) -> Self {
        let (axis, per_byte) = (self.rank() - 1, 8 / bits);
        let dtype = if bits == 2 { DType::U2 } else { DType::U4 };
        let relabel = |packed: Elements| {
            let (Storage::Resource(Resource { name, bytes }), 2 | 4) = (packed.storage(), bits) else { return None };
            let shape = replaced(packed.shape(), axis, [packed.shape()[axis] * per_byte as usize]);
            Elements::from_resource(dtype.into(), shape, Resource { name: name.clone(), bytes: bytes.clone() })
        };
        match self.known().and_then(relabel) {
            // A weight's bytes are laid out as the narrow type's are.
            Some(elements) => self.emitter.literal(&Literal { dtype, elements }),
            None if bits == 8 => self,
            None => self.planes(bits).move_axis(axis, axis + 1).merge_axes(axis),
        }
    }

    /// The same fields as i32, with a new axis before the last for their place in the byte.
    fn planes(self, bits: i64) -> Self {
        let shifts = self.emitter.iota(&(8 / bits).into(), DType::I32).unsqueeze(1) * bits;
        (self.unsqueeze(self.rank() - 1).cast(DType::I32) >> shifts) & ((1 << bits) - 1)
    }
}

/// How `Pack` makes groups of codes into numbers.
struct Grouping<'e> {
    radix: i64,
    /// What each code of a group is multiplied by.
    places: Array<'e>,
    /// The bits that a group takes.
    width: i64,
}

impl<'e> Grouping<'e> {
    fn read(node: Node<'e>) -> Result<Self> {
        let (radix, size) = match node.get::<i64>("bits") {
            Some(bits) => (1 << bits.clamp(0, 9), 1),
            None => (node.need::<i64>("radix")?, node.need::<i64>("group_size")?),
        };
        let limit = u32::try_from(size).ok().and_then(|size| radix.checked_pow(size));
        let limit = limit.filter(|_| (2..=256).contains(&radix) && size > 0);
        let width = (limit.ok_or_else(|| node.invalid("its codes or its groups have no valid size"))? - 1).ilog2() + 1;
        let places = (0..size as u32).map(|power| radix.pow(power) as u64);
        let places = node.emitter.list(if width <= 32 { DType::U32 } else { DType::U64 }, places);
        Ok(Self { radix, places, width: width.into() })
    }
}

/// Cuts the last axis into `count` rows of `length`, with zeros for what it lacks.
fn rows<'e>(x: Array<'e>, count: &Expr, length: i64) -> Array<'e> {
    let axis = x.rank() - 1;
    let padded = x.pad(&[(0.into(), count * length - x.size(axis))], None);
    padded.reshape(replaced(&x.shape(), axis, [count.clone(), length.into()]))
}

/// Reads the last axis as a stream of numbers of `from` bits, and gives the first `count` of `to` bits in it.
fn regroup<'e>(x: Array<'e>, from: i64, to: i64, count: &Expr, dtype: DType) -> Array<'e> {
    let (rank, shifts) = (x.rank(), |width: i64, dtype| x.emitter.iota(&width.into(), dtype));
    let bits = ((x.unsqueeze(rank) >> shifts(from, x.dtype())) & 1).merge_axes(rank - 1);
    (rows(bits, count, to).cast(dtype) << shifts(to, dtype)).sum(&[rank]).squeeze(&[rank])
}

fn pack(node: Node) -> Result<Array> {
    let (x, Grouping { places, width, .. }) = (node.input(0)?, Grouping::read(node)?);
    let (axis, last, dtype) = (x.axis(node.get_or("axis", -1))?, x.rank() - 1, node.get_or("output_type", DType::U8));
    let (size, word) = (places.fixed_size(0)?, dtype.bits() as i64);
    let count = x.size(axis).ceil_div(size);
    let groups =
        (rows(x.move_axis(axis, last), &count, size).cast_like(places) * places).sum(&[last + 1]).squeeze(&[last + 1]);
    Ok(regroup(groups, width, word, &(count * width).ceil_div(word), DType::U32).cast(dtype).move_axis(last, axis))
}

fn unpack(node: Node) -> Result<Array> {
    let (x, count, Grouping { radix, places, width }) =
        (node.input(0)?, node.input(1)?.single_size()?, Grouping::read(node)?);
    let (axis, last, word) = (x.axis(node.get_or("axis", -1))?, x.rank() - 1, x.dtype().bits() as i64);
    let (words, groups) = (x.move_axis(axis, last), count.ceil_div(places.size(0)));
    node.emitter.agree(&x.size(axis), &(&groups * width).ceil_div(word), || format!("{x} does not hold {count} codes"));
    let groups = if word == 8 && 8 % width == 0 {
        words.fields(width).cast_like(places)
    } else {
        regroup(words.cast(DType::U32), word, width, &groups, places.dtype())
    };
    let codes = (groups.unsqueeze(last + 1) / places % radix).merge_axes(last);
    Ok(codes.slice(last, 0, count).cast(DType::U8).move_axis(last, axis))
}

/// The bytes of GGUF blocks, one block in each row.
#[derive(Clone, Copy)]
struct Blocks<'e>(Array<'e>);

impl<'e> Blocks<'e> {
    fn bytes(self, start: i64, length: i64) -> Array<'e> {
        self.0.slice(1, start, length).cast(DType::I32)
    }

    fn signed_bytes(self, start: i64, length: i64) -> Array<'e> {
        self.0.slice(1, start, length).cast(DType::I8).real()
    }

    fn half(self, start: i64) -> Array<'e> {
        (self.bytes(start, 1) | (self.bytes(start + 1, 1) << 8)).cast(DType::U16).bitcast(DType::F16).real()
    }

    /// The fields of `runs` runs of `length` bytes. Each run gives all its lowest fields, then the next, and so on.
    fn codes(self, start: i64, runs: i64, length: i64, bits: i64) -> Array<'e> {
        self.0.slice(1, start, runs * length).split_axis(1, runs).planes(bits).merge_axes(1).merge_axes(1)
    }

    /// The codes of `q5_0` and `q5_1`, whose fifth bits come first.
    fn five_bit_codes(self, start: i64) -> Array<'e> {
        (self.codes(start + 4, 1, 16, 4) | (self.codes(start, 4, 1, 1) << 4)).real()
    }

    /// The values of `q4_k` and `q5_k`, whose eight scales and eight minimums have 6 bits each.
    fn six_bit_scaled(self, codes: Array<'e>) -> Result<Array<'e>> {
        let [scales, minimums] = [(4, 0), (8, 4)].map(|(start, shift)| {
            let (first, rest) = (self.bytes(start, 4), (self.bytes(12, 4) >> shift) & 15);
            (first & 63).concat(1, &[rest | ((first >> 6) << 4)])
        });
        Ok(spread(self.half(0) * scales?.real(), 32) * codes.real() - spread(self.half(2) * minimums?.real(), 32))
    }
}

fn spread(scales: Array, run: i64) -> Array {
    scales.reindex_axis(1, scales.size(1) * run, |digit| digit.floor_div(run))
}

const NONLINEAR: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
/// Twice the values of an E2M1 float.
const DOUBLED_FP4: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

fn look_up<'e>(table: [i8; 16], codes: Array<'e>) -> Array<'e> {
    codes.emitter.list(DType::F32, table.map(|value| ScalarType::F32.encode(value.into())).into_iter()).take(0, codes)
}

fn dequantize_packed(node: Node) -> Result<Array> {
    let (x, shape) = (node.input(0)?.flatten(), node.need::<Vec<i64>>("shape")?);
    let blocks = |bytes: i64| Blocks(x.reshape([x.size(0).floor_div(bytes), bytes.into()]));
    let decode = |bytes, values: fn(Blocks) -> Result<Array>| values(blocks(bytes));
    let values = match node.need("format")? {
        "gguf:q4_0" => decode(18, |b| Ok(b.half(0) * (b.codes(2, 1, 16, 4) - 8).real())),
        "gguf:q4_1" => decode(20, |b| Ok(b.half(0) * b.codes(4, 1, 16, 4).real() + b.half(2))),
        "gguf:q5_0" => decode(22, |b| Ok(b.half(0) * (b.five_bit_codes(2) - 16))),
        "gguf:q5_1" => decode(24, |b| Ok(b.half(0) * b.five_bit_codes(4) + b.half(2))),
        "gguf:q8_0" => decode(34, |b| Ok(b.half(0) * b.signed_bytes(2, 32))),
        "gguf:iq4_nl" => decode(18, |b| Ok(b.half(0) * look_up(NONLINEAR, b.codes(2, 1, 16, 4)))),
        "gguf:mxfp4" => decode(17, |b| {
            let exponent = b.bytes(0, 1);
            let half_scale = exponent.less(2).select(exponent.like(1 << 21) << exponent.min(1), (exponent - 1) << 23);
            Ok(half_scale.bitcast(DType::F32) * look_up(DOUBLED_FP4, b.codes(1, 1, 16, 4)))
        }),
        "gguf:q2_k" => decode(84, |b| {
            let (scales, minimums) =
                (b.half(80) * (b.bytes(0, 16) & 15).real(), b.half(82) * (b.bytes(0, 16) >> 4).real());
            Ok(spread(scales, 16) * b.codes(16, 2, 32, 2).real() - spread(minimums, 16))
        }),
        "gguf:q4_k" => decode(144, |b| b.six_bit_scaled(b.codes(16, 4, 32, 4))),
        "gguf:q5_k" => decode(176, |b| b.six_bit_scaled(b.codes(48, 4, 32, 4) | (b.codes(16, 1, 32, 1) << 4))),
        _ => decode(210, |b| {
            let codes = (b.codes(0, 2, 64, 4) | (b.codes(128, 2, 32, 2) << 4)) - 32;
            Ok(spread(b.half(208) * b.signed_bytes(192, 16), 16) * codes.real())
        }),
    }?;
    Ok(values
        .reshape(shape.into_iter().map(Expr::from).collect::<Vec<_>>())
        .cast(node.get_or("output_dtype", DType::F32)))
}
