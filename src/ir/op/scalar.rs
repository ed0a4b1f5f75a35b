//! The `arith` and `math` ops. Each works on scalars, and elementwise on vectors and tensors.

/// How the types of a scalar op's operands and result relate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScalarClass {
    /// This many integers of one type give another.
    Integer(usize),
    /// This many floats of one type give another.
    Float(usize),
    /// Two integers give an `i1`.
    CompareIntegers,
    /// Two floats give an `i1`.
    CompareFloats,
    /// A float gives an `i1`.
    ClassifyFloat,
    /// An `i1` and two values of one type give one of those.
    Select,
    /// A value gives one of another element type, which is stated.
    Cast,
}

macro_rules! keywords {
    ($(#[$doc:meta])* $name:ident { $($variant:ident $keyword:literal $summary:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $(#[doc = $summary] $variant,)*
        }

        impl $name {
            /// Every case. Predicates are in the order of upstream MLIR's numbers for them.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in text.
            pub fn keyword(self) -> &'static str {
                match self {
                    $(Self::$variant => $keyword,)*
                }
            }
        }
    };
}

pub(super) use keywords;

keywords! {
    /// What `arith.cmpi` tests.
    IntPredicate {
        Eq "eq" "Equal.",
        Ne "ne" "Not equal.",
        Slt "slt" "Signed less.",
        Sle "sle" "Signed less or equal.",
        Sgt "sgt" "Signed greater.",
        Sge "sge" "Signed greater or equal.",
        Ult "ult" "Unsigned less.",
        Ule "ule" "Unsigned less or equal.",
        Ugt "ugt" "Unsigned greater.",
        Uge "uge" "Unsigned greater or equal.",
    }
}

keywords! {
    /// What `arith.cmpf` tests. Two floats are *unordered* if either is NaN.
    FloatPredicate {
        False "false" "Never.",
        Oeq "oeq" "Equal.",
        Ogt "ogt" "Greater.",
        Oge "oge" "Greater or equal.",
        Olt "olt" "Less.",
        Ole "ole" "Less or equal.",
        One "one" "Less or greater.",
        Ord "ord" "Ordered.",
        Ueq "ueq" "Unordered or equal.",
        Ugt "ugt" "Unordered or greater.",
        Uge "uge" "Unordered, greater or equal.",
        Ult "ult" "Unordered or less.",
        Ule "ule" "Unordered, less or equal.",
        Une "une" "Not equal.",
        Uno "uno" "Unordered.",
        True "true" "Always.",
    }
}

macro_rules! scalar_ops {
    ($($variant:ident $(($payload:ty = $example:expr))? : $name:literal, $class:expr, $summary:literal;)*) => {
        /// An op of upstream MLIR's `arith` or `math` dialect, with upstream's meaning.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum ScalarOp {
            $(#[doc = $summary] $variant $(($payload))?,)*
        }

        impl ScalarOp {
            /// Every op, with one predicate standing for all.
            pub const ALL: &[Self] = &[$(Self::$variant $(($example))?),*];

            /// Its name in text.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => $name,)*
                }
            }

            /// Its type rule, which also decides its syntax.
            pub fn class(self) -> ScalarClass {
                use ScalarClass::*;
                match self {
                    $(Self::$variant { .. } => $class,)*
                }
            }

            /// What it computes.
            pub fn summary(self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => $summary,)*
                }
            }
        }
    };
}

scalar_ops! {
    AddI: "arith.addi", Integer(2), "Wrapping sum.";
    SubI: "arith.subi", Integer(2), "Wrapping difference.";
    MulI: "arith.muli", Integer(2), "Wrapping product.";
    DivSI: "arith.divsi", Integer(2), "Signed quotient, rounded towards zero.";
    DivUI: "arith.divui", Integer(2), "Unsigned quotient.";
    FloorDivSI: "arith.floordivsi", Integer(2), "Signed quotient, rounded down.";
    CeilDivSI: "arith.ceildivsi", Integer(2), "Signed quotient, rounded up.";
    CeilDivUI: "arith.ceildivui", Integer(2), "Unsigned quotient, rounded up.";
    RemSI: "arith.remsi", Integer(2), "Signed remainder, with the dividend's sign.";
    RemUI: "arith.remui", Integer(2), "Unsigned remainder.";
    AndI: "arith.andi", Integer(2), "Bitwise and.";
    OrI: "arith.ori", Integer(2), "Bitwise or.";
    XorI: "arith.xori", Integer(2), "Bitwise exclusive or.";
    ShLI: "arith.shli", Integer(2), "Shift left.";
    ShRSI: "arith.shrsi", Integer(2), "Shift right, copying the sign.";
    ShRUI: "arith.shrui", Integer(2), "Shift right, bringing in zeros.";
    MinSI: "arith.minsi", Integer(2), "Signed minimum.";
    MaxSI: "arith.maxsi", Integer(2), "Signed maximum.";
    MinUI: "arith.minui", Integer(2), "Unsigned minimum.";
    MaxUI: "arith.maxui", Integer(2), "Unsigned maximum.";
    AbsI: "math.absi", Integer(1), "Wrapping absolute value.";
    Ctlz: "math.ctlz", Integer(1), "The number of leading zero bits.";
    Cttz: "math.cttz", Integer(1), "The number of trailing zero bits.";
    CtPop: "math.ctpop", Integer(1), "The number of set bits.";
    IPowI: "math.ipowi", Integer(2), "Wrapping signed power; a negative exponent rounds towards zero.";
    AddF: "arith.addf", Float(2), "Sum.";
    SubF: "arith.subf", Float(2), "Difference.";
    MulF: "arith.mulf", Float(2), "Product.";
    DivF: "arith.divf", Float(2), "Quotient.";
    RemF: "arith.remf", Float(2), "Remainder, with the dividend's sign.";
    NegF: "arith.negf", Float(1), "Negation.";
    MinimumF: "arith.minimumf", Float(2), "Minimum; NaN if either is.";
    MaximumF: "arith.maximumf", Float(2), "Maximum; NaN if either is.";
    MinNumF: "arith.minnumf", Float(2), "Minimum, ignoring a NaN.";
    MaxNumF: "arith.maxnumf", Float(2), "Maximum, ignoring a NaN.";
    Fma: "math.fma", Float(3), "`a * b + c`.";
    AbsF: "math.absf", Float(1), "Absolute value.";
    CopySign: "math.copysign", Float(2), "The first operand with the sign of the second.";
    Ceil: "math.ceil", Float(1), "Rounds up.";
    Floor: "math.floor", Float(1), "Rounds down.";
    Trunc: "math.trunc", Float(1), "Rounds towards zero.";
    Round: "math.round", Float(1), "Rounds to the nearest integer, halves away from zero.";
    RoundEven: "math.roundeven", Float(1), "Rounds to the nearest integer, halves to even.";
    Sqrt: "math.sqrt", Float(1), "Square root.";
    Rsqrt: "math.rsqrt", Float(1), "One over the square root.";
    Cbrt: "math.cbrt", Float(1), "Cube root.";
    PowF: "math.powf", Float(2), "Power, as C's `pow`.";
    Exp: "math.exp", Float(1), "Exponential.";
    Exp2: "math.exp2", Float(1), "Two to this power.";
    ExpM1: "math.expm1", Float(1), "`exp(x) - 1`, accurate near zero.";
    Log: "math.log", Float(1), "Natural logarithm.";
    Log2: "math.log2", Float(1), "Logarithm to base 2.";
    Log10: "math.log10", Float(1), "Logarithm to base 10.";
    Log1p: "math.log1p", Float(1), "`log(1 + x)`, accurate near zero.";
    Erf: "math.erf", Float(1), "Error function.";
    Erfc: "math.erfc", Float(1), "`1 - erf(x)`, accurate for large `x`.";
    Sin: "math.sin", Float(1), "Sine.";
    Cos: "math.cos", Float(1), "Cosine.";
    Tan: "math.tan", Float(1), "Tangent.";
    Asin: "math.asin", Float(1), "Inverse sine.";
    Acos: "math.acos", Float(1), "Inverse cosine.";
    Atan: "math.atan", Float(1), "Inverse tangent.";
    Atan2: "math.atan2", Float(2), "The angle of a point, given its y and then its x.";
    Sinh: "math.sinh", Float(1), "Hyperbolic sine.";
    Cosh: "math.cosh", Float(1), "Hyperbolic cosine.";
    Tanh: "math.tanh", Float(1), "Hyperbolic tangent.";
    Asinh: "math.asinh", Float(1), "Inverse hyperbolic sine.";
    Acosh: "math.acosh", Float(1), "Inverse hyperbolic cosine.";
    Atanh: "math.atanh", Float(1), "Inverse hyperbolic tangent.";
    IsNan: "math.isnan", ClassifyFloat, "Whether it is NaN.";
    IsInf: "math.isinf", ClassifyFloat, "Whether it is infinite.";
    IsFinite: "math.isfinite", ClassifyFloat, "Whether it is neither infinite nor NaN.";
    IsNormal: "math.isnormal", ClassifyFloat, "Whether it is finite, and neither zero nor subnormal.";
    CmpI(IntPredicate = IntPredicate::Eq): "arith.cmpi", CompareIntegers, "Compares integers.";
    CmpF(FloatPredicate = FloatPredicate::Oeq): "arith.cmpf", CompareFloats, "Compares floats.";
    Select: "arith.select", Select, "The second operand if the first is true, and else the third.";
    ExtSI: "arith.extsi", Cast, "To a wider integer, copying the sign.";
    ExtUI: "arith.extui", Cast, "To a wider integer, bringing in zeros.";
    TruncI: "arith.trunci", Cast, "To a narrower integer.";
    ExtF: "arith.extf", Cast, "To a wider float.";
    TruncF: "arith.truncf", Cast, "To a narrower float, rounding to the nearest.";
    SIToFP: "arith.sitofp", Cast, "A signed integer to a float.";
    UIToFP: "arith.uitofp", Cast, "An unsigned integer to a float.";
    FPToSI: "arith.fptosi", Cast, "A float to a signed integer, rounding towards zero.";
    FPToUI: "arith.fptoui", Cast, "A float to an unsigned integer, rounding towards zero.";
    IndexCast: "arith.index_cast", Cast, "Between `index` and a signed integer.";
    IndexCastUI: "arith.index_castui", Cast, "Between `index` and an unsigned integer.";
    Bitcast: "arith.bitcast", Cast, "The same bits as another type of the same width.";
}

impl ScalarOp {
    /// The number of operands.
    pub fn arity(self) -> usize {
        match self.class() {
            ScalarClass::Integer(arity) | ScalarClass::Float(arity) => arity,
            ScalarClass::ClassifyFloat | ScalarClass::Cast => 1,
            ScalarClass::CompareIntegers | ScalarClass::CompareFloats => 2,
            ScalarClass::Select => 3,
        }
    }

    /// Whether its two operands can be swapped.
    pub fn is_commutative(self) -> bool {
        use ScalarOp::*;
        matches!(self, AddI | MulI | AndI | OrI | XorI | MinSI | MaxSI | MinUI | MaxUI)
            || matches!(self, AddF | MulF | MinimumF | MaximumF | MinNumF | MaxNumF)
    }
}
