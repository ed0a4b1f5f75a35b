//! Exact conversions between `f64` and the floats of 16 bits or fewer.

/// A binary floating-point format.
#[derive(Clone, Copy)]
pub(super) struct FloatFormat {
    exponent_bits: u32,
    mantissa_bits: u32,
    bias: i32,
    specials: Specials,
}

/// Which codes a format spends on what is not a finite number.
#[derive(Clone, Copy, PartialEq)]
enum Specials {
    /// The largest exponent is infinity or NaN.
    Ieee,
    /// The largest magnitude is NaN.
    NanLast,
    /// The code of negative zero is NaN.
    NanForNegativeZero,
    /// Every code is a number.
    None,
    /// The last code is NaN, and the others are powers of two: there is no sign and no zero.
    ScaleOnly,
}

impl FloatFormat {
    pub const F16: Self = Self::new(5, 10, 15, Specials::Ieee);
    pub const BF16: Self = Self::new(8, 7, 127, Specials::Ieee);
    pub const F8E4M3FN: Self = Self::new(4, 3, 7, Specials::NanLast);
    pub const F8E4M3FNUZ: Self = Self::new(4, 3, 8, Specials::NanForNegativeZero);
    pub const F8E5M2: Self = Self::new(5, 2, 15, Specials::Ieee);
    pub const F8E5M2FNUZ: Self = Self::new(5, 2, 16, Specials::NanForNegativeZero);
    pub const F8E8M0FNU: Self = Self::new(8, 0, 127, Specials::ScaleOnly);
    pub const F4E2M1FN: Self = Self::new(2, 1, 1, Specials::None);

    const fn new(exponent_bits: u32, mantissa_bits: u32, bias: i32, specials: Specials) -> Self {
        Self { exponent_bits, mantissa_bits, bias, specials }
    }

    fn sign_bit(self) -> u64 {
        1 << (self.exponent_bits + self.mantissa_bits)
    }

    /// The code of the largest finite number.
    fn largest(self) -> u64 {
        match self.specials {
            Specials::Ieee => self.sign_bit() - (1 << self.mantissa_bits) - 1,
            Specials::NanLast | Specials::ScaleOnly => self.sign_bit() - 2,
            Specials::NanForNegativeZero | Specials::None => self.sign_bit() - 1,
        }
    }

    /// The exponent of the smallest normal number.
    fn least_exponent(self) -> i32 {
        i32::from(self.specials != Specials::ScaleOnly) - self.bias
    }

    pub fn smallest_normal(self) -> f64 {
        power_of_two(self.least_exponent())
    }

    /// Whether flipping the top bit negates every value, and leaves a NaN a NaN.
    pub fn is_symmetric(self) -> bool {
        !matches!(self.specials, Specials::NanForNegativeZero | Specials::ScaleOnly)
    }

    pub fn decode(self, bits: u64) -> f64 {
        let (negative, code) = (bits & self.sign_bit() != 0, bits & (self.sign_bit() - 1));
        let magnitude = match self.specials {
            Specials::Ieee if code == self.largest() + 1 => f64::INFINITY,
            Specials::NanForNegativeZero if negative && code == 0 => return f64::NAN,
            _ if code > self.largest() => f64::NAN,
            Specials::ScaleOnly => power_of_two(code as i32 - self.bias),
            _ => {
                let doublings = (code >> self.mantissa_bits).saturating_sub(1);
                let exponent = self.least_exponent() + doublings as i32 - self.mantissa_bits as i32;
                (code - (doublings << self.mantissa_bits)) as f64 * power_of_two(exponent)
            }
        };
        if negative { -magnitude } else { magnitude }
    }

    /// Rounds to the nearest, ties to even. What is too large becomes infinity, or else NaN, or else the largest number.
    pub fn encode(self, number: f64) -> u64 {
        let sign = if number.is_sign_negative() { self.sign_bit() } else { 0 };
        let exponent = ((number.abs().to_bits() >> 52) as i32 - 1023).clamp(self.least_exponent(), 200);
        let steps = (number.abs() * power_of_two(self.mantissa_bits as i32 - exponent)).round_ties_even() as u64;
        let code = steps.saturating_add(((exponent - self.least_exponent()) as u64) << self.mantissa_bits);
        let fits = code <= self.largest() && !number.is_nan();
        match self.specials {
            Specials::ScaleOnly if number > 0.0 => code.saturating_sub(1).min(self.largest() + 1),
            Specials::ScaleOnly => self.largest() + 1,
            Specials::NanForNegativeZero if code == 0 && fits => 0,
            _ if fits => sign | code,
            Specials::Ieee if number.is_nan() => sign | (self.largest() + 1) | 1 << (self.mantissa_bits - 1),
            Specials::Ieee | Specials::NanLast => sign | (self.largest() + 1),
            Specials::NanForNegativeZero => self.sign_bit(),
            // As ONNX's reference does: NaN becomes the zero of the other sign.
            Specials::None if number.is_nan() => sign ^ self.sign_bit(),
            Specials::None => sign | self.largest(),
        }
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}
