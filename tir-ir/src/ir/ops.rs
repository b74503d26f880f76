//! Operators and built-in functions. Each means what it means in a release build of Rust.

use easy_ext::ext;

use super::named_enum;

named_enum! {
    /// An operator on one value.
    UnaryOp {
        Neg = "-",
        /// Logical on `bool`, bitwise on integers.
        Not = "!",
    }
}

named_enum! {
    /// An operator on two values of one type.
    BinaryOp {
        Add = "+",
        Sub = "-",
        Mul = "*",
        /// Truncates on integers, where a zero divisor and `MIN / -1` are errors.
        Div = "/",
        /// Has the sign of the dividend.
        Rem = "%",
        /// Rounds down.
        FloorDiv = "div_floor",
        /// Has the sign of the divisor.
        FloorMod = "mod_floor",
        /// Ignores a NaN.
        Min = "min",
        /// Ignores a NaN.
        Max = "max",
        /// Evaluates its right side only if the left is true.
        And = "&&",
        /// Evaluates its right side only if the left is false.
        Or = "||",
        BitAnd = "&",
        BitOr = "|",
        BitXor = "^",
        /// The amount is taken modulo the width.
        Shl = "<<",
        /// Arithmetic on signed types. The amount is taken modulo the width.
        Shr = ">>",
        Eq = "==",
        Ne = "!=",
        Lt = "<",
        Le = "<=",
        Gt = ">",
        Ge = ">=",
    }
}

impl BinaryOp {
    /// Whether it compares its operands, giving a `bool`.
    pub fn is_comparison(self) -> bool {
        matches!(
            self,
            Self::Eq | Self::Ne | Self::Lt | Self::Le | Self::Gt | Self::Ge
        )
    }
}

/// What only the compiler needs of [`BinaryOp`].
#[ext(BinaryOpExt)]
pub impl BinaryOp
where
    Self: Sized,
{
    /// Whether its right side is a divisor.
    fn is_division(&self) -> bool {
        matches!(
            self,
            Self::Div | Self::Rem | Self::FloorDiv | Self::FloorMod
        )
    }

    /// Whether it can be part of exact index arithmetic.
    fn is_arithmetic(&self) -> bool {
        self.is_division()
            || matches!(
                self,
                Self::Add | Self::Sub | Self::Mul | Self::Min | Self::Max
            )
    }
}

named_enum! {
    /// A pure function, applied lane by lane. Unless noted, operands and result have one type.
    Math {
        /// Of a float or an integer.
        Abs = "abs",
        Sqrt = "sqrt",
        Rsqrt = "rsqrt",
        Cbrt = "cbrt",
        Exp = "exp",
        Exp2 = "exp2",
        ExpM1 = "exp_m1",
        Ln = "ln",
        Ln1p = "ln_1p",
        Log2 = "log2",
        Log10 = "log10",
        Sigmoid = "sigmoid",
        Erf = "erf",
        Sin = "sin",
        Cos = "cos",
        Tan = "tan",
        Asin = "asin",
        Acos = "acos",
        Atan = "atan",
        Sinh = "sinh",
        Cosh = "cosh",
        Tanh = "tanh",
        Asinh = "asinh",
        Acosh = "acosh",
        Atanh = "atanh",
        Floor = "floor",
        Ceil = "ceil",
        Trunc = "trunc",
        /// Halves go away from zero.
        Round = "round",
        RoundEven = "round_ties_even",
        /// Gives a `bool`.
        IsNan = "is_nan",
        /// Gives a `bool`.
        IsInfinite = "is_infinite",
        /// Gives a `bool`.
        IsFinite = "is_finite",
        Pow = "powf",
        Atan2 = "atan2",
        Hypot = "hypot",
        Copysign = "copysign",
        /// `a * b + c` with one rounding.
        Fma = "mul_add",
        CountOnes = "count_ones",
        LeadingZeros = "leading_zeros",
        TrailingZeros = "trailing_zeros",
        SaturatingAdd = "saturating_add",
        SaturatingSub = "saturating_sub",
        /// `(sum, a, b)`, all `i32`: adds the products of the four `u8` in `a` and the four `i8` in `b`.
        DotU8I8 = "dot_u8_i8",
        /// `(sum: f32, a: u32, b: u32)`: adds the products of the two `bf16` in `a` and in `b`.
        DotBf16 = "dot_bf16",
    }
}

impl Math {
    /// How many operands it takes.
    pub fn arity(self) -> usize {
        use Math::*;
        match self {
            Fma | DotU8I8 | DotBf16 => 3,
            Pow | Atan2 | Hypot | Copysign | SaturatingAdd | SaturatingSub => 2,
            _ => 1,
        }
    }
}

/// What only the compiler needs of [`Math`].
#[ext(MathExt)]
pub impl Math
where
    Self: Sized,
{
    /// Whether it gives a `bool`.
    fn is_predicate(&self) -> bool {
        matches!(self, Self::IsNan | Self::IsInfinite | Self::IsFinite)
    }

    /// Whether it is defined on integers alone.
    fn is_integer_only(&self) -> bool {
        use Math::*;
        matches!(
            self,
            CountOnes | LeadingZeros | TrailingZeros | SaturatingAdd | SaturatingSub | DotU8I8
        )
    }
}

named_enum! {
    /// A call that the compiler itself provides.
    Builtin {
        /// `(condition)`: a hint, which no proof of safety relies on.
        Assume = "assume",
        /// `()`: an unspecified but initialised value.
        Undef = "undef",
        /// `(handle)`: a hint that the memory will be read soon. It may point anywhere.
        Prefetch = "prefetch",
        /// `()`: waits for every thread of a GPU block.
        Barrier = "sync_threads",
    }
}

named_enum! {
    /// A call that only lowering for a GPU makes. It prints, but no program can spell it.
    GpuOp {
        /// `(value, distance, lanes)`: the value in the lane whose number differs by `distance`, bit for bit.
        /// So many neighbouring `lanes` of a warp take part.
        ShuffleXor = "gpu_shuffle_xor",
        /// `(lanes)`: waits for those lanes, and shows each what the others have written.
        SyncLanes = "gpu_sync_lanes",
        /// `(element, term, operator)`: updates an element that other threads may be updating.
        Atomic = "gpu_atomic",
        /// `(a, b)`: the sum of the products of their four bytes, which are signed if their word is.
        DotBytes = "gpu_dot_bytes",
        /// `(value, operator, dimension)`: combines a scalar buffer over a block's threads.
        AllReduce = "gpu_all_reduce",
        /// `(to, from)`: copies one aligned run of 4, 8 or 16 bytes.
        CopyVector = "gpu_copy_wide",
        /// `(to, from)`: starts such a copy, from global to shared memory.
        CopyAsync = "gpu_copy_async",
        /// `()`: closes a group of started copies.
        CommitCopies = "gpu_commit_copies",
        /// `(groups)`: waits until at most so many groups of copies are unfinished.
        WaitCopies = "gpu_wait_copies",
        /// `(fragment, row, transposed)`: a warp loads 16 rows of 32 bytes from shared memory.
        LoadMatrix = "gpu_load_matrix",
        /// `(c, a, b)`: a warp adds the product of two such fragments to 16×16 sums.
        Mma = "gpu_mma",
        /// `()`: comes before a run of `GroupMma`.
        GroupBegin = "gpu_group_begin",
        /// `(c, a, b, a's stride, b's stride)`: four warps start a product of shared tiles.
        GroupMma = "gpu_group_mma",
        /// `(c, runs)`: ends such a run, and waits until at most so many are unfinished.
        GroupEnd = "gpu_group_end",
    }
}
