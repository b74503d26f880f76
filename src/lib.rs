//! Tensor kernels in Rust syntax, scheduled and compiled in milliseconds for the CPU or CUDA.
//!
//! ```
//! tir::tir! {
//!     fn axpy<N>(alpha: f32, x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
//!         for i in 0..N {
//!             y[i] += alpha * x[i];
//!         }
//!     }
//! }
//!
//! let mut y = [1.0, 1.0, 1.0];
//! axpy(2.0, &[1.0, 2.0, 3.0], &mut y)?;
//! assert_eq!(y, [3.0, 5.0, 7.0]);
//! # Ok::<(), tir::Error>(())
//! ```
//!
//! [`tir!`] makes a typed function, which compiles itself on first use. For control, give its IR to
//! a [`Schedule`](schedule::Schedule) or a [`Tuner`](tune::Tuner). A module that is made at run time, by
//! [`syntax`], [`te`] or [`ir`], is compiled and called as a [`Kernel`]. The manual is in the
//! package's `docs` folder.

#![forbid(unsafe_code)]

pub use half::{bf16, f16};
pub use tir_core::lower::{LoopNote, Remark, RemarkKind};
#[cfg(feature = "tvmscript")]
pub use tir_core::tvmscript;
pub use tir_core::{Device, Error, ErrorKind, Location, Machine, Result, SourceLine};
pub use tir_core::{limits, schedule, te};
/// Defines kernels, which are checked now and compiled when they are first called.
///
/// Each `fn` becomes a Rust function that returns a `Result`, and a module of the same name with:
///
/// - `ir()`, the kernel and its helpers as IR, from which a schedule starts;
/// - `compile(&schedule, target)`, which gives a `Kernel` whose `call` is typed like the function;
/// - `report(…)`, which takes the function's arguments, and gives the [`Report`] on the code that runs them.
///
/// A `#[private] fn` is a helper that only kernels call, and `use` takes items from another `tir!`.
/// The manual's page on the language says what a body may hold.
///
/// ```
/// use tir::{Target, schedule::Schedule, tir};
///
/// tir! {
///     fn squares<N>(x: &Buffer<i32, N>, y: &mut Buffer<i32, N>) {
///         y.compute(|i| x[i] * x[i]);
///     }
/// }
///
/// fn main() -> tir::Result<()> {
///     let mut y = [0; 3];
///     squares(&[1, 2, 3], &mut y)?;
///     assert_eq!(y, [1, 4, 9]);
///
///     let mut s = Schedule::new(squares::ir());
///     let [i] = s.get_loops("y")?;
///     s.vectorize(i)?;
///     squares::compile(&s, Target::host())?.call(&[4, 5, 6], &mut y)?;
///     assert_eq!(y, [16, 25, 36]);
///     Ok(())
/// }
/// ```
pub use tir_macros::tir;
pub use tir_runtime::{
    Argument, Constant, Element, Float, Input, Integer, Kernel, Numeric, Output, Program, Target,
    View, ViewMut,
};
pub use tir_runtime::{LoopReport, Report, Tier};

#[cfg(feature = "c")]
pub use {tir_core::emit::CSource, tir_runtime::to_c};

pub mod ir {
    //! The intermediate representation.
    //!
    //! Values are immutable, cheap to clone, and `Send + Sync`. Constructors never simplify and never
    //! check: [`verify`] holds the contract, and everything that runs or compiles a module calls it.
    //!
    //! ```
    //! use tir::ir::{Buffer, Param, PrimFunc, Range, Scalar, Stmt, Var};
    //! use tir::{Argument, Kernel, Target};
    //!
    //! let (n, i) = (Var::index("n"), Var::index("i"));
    //! let x = Buffer::new("x", Scalar::F32, [&n]);
    //! let body = Stmt::serial(i.clone(), Range::up_to(&n), x.store([&i], x.load([&i]) * 2));
    //! let double = PrimFunc::new("double", vec![Param::output(x)], body);
    //!
    //! let mut data = [1.0_f32, 2.0];
    //! Kernel::compile(&double, Target::host())?.call(&mut [Argument::output(&mut data)])?;
    //! assert_eq!(data, [2.0, 4.0]);
    //! # Ok::<(), tir::Error>(())
    //! ```

    pub use tir_core::ir::{
        Arg, Assert, Attr, Attrs, Axis, AxisKind, BinaryOp, Block, BlockId, Buffer, BufferInfo,
        Builtin, Call, Callee, DType, Difference, Dim, Expr, ExprKind, Load, Loop, LoopKind,
        MatchBuffer, Math, Module, Number, Param, PrimFunc, Range, Region, Rewriter, Scalar, Scope,
        Stmt, StmtKind, Store, Structural, ThreadAxis, TypeBound, TypeParam, UnaryOp, Var, VarKind,
        structural_equal, structural_hash, verify,
    };
}

pub mod syntax {
    //! The language as text: a `.tir` file holds what the body of a [`tir!`](crate::tir) does.

    pub use tir_core::syntax::{parse, parse_at, print};
}

pub mod transform {
    //! Passes: rewrites of a whole module, under TVM's names.
    //!
    //! Compilation runs them by itself. They serve to look at one step at a time.
    //!
    //! ```
    //! use tir::syntax::parse;
    //! use tir::transform::Pass;
    //!
    //! let module = parse("fn f(x: &mut Buffer<i64, 2>) { #[unroll] for i in 0..2 { x[i] = i + 1; } }")?;
    //! let module = Pass::UnrollLoop.run(&module)?;
    //! let module = "Simplify".parse::<Pass>()?.run(&module)?;
    //! assert!(module.to_string().contains("x[1] = 2;"));
    //! # Ok::<(), tir::Error>(())
    //! ```

    pub use tir_core::transform::{Pass, count_vectorized_loops, vectorize_expr};
    pub use tir_runtime::lowered;
}

pub mod tune {
    //! Searching for a faster schedule than the automatic one, and keeping it for plain calls.

    pub use tir_runtime::{Progress, Record, Records, Tuned, Tuner, with_integers_fixed};
}

#[cfg(feature = "cuda-any-version")]
pub mod cuda {
    //! NVIDIA GPUs, through NVRTC and `cudarc`.
    //!
    //! A kernel compiled for [`Target::cuda`](crate::Target::cuda) takes host arrays, which it copies to
    //! the GPU and back, or else a [`View`] or a [`ViewMut`] of device memory for each buffer, which it
    //! uses where it lies. A plain call on such views runs on their GPU.

    #[doc(no_inline)]
    pub use tir_runtime::cuda::cudarc;
    pub use tir_runtime::cuda::{
        Assembly, LaunchReport, Memory, MemoryMut, Report, View, ViewMut, assemble, default_stream,
        release_memory, report, source,
    };
}

/// What the code that `tir!` generates needs. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use tir_core::syntax::{AsItIs, Constant, Converted, Outside, TableEntry, load};
    pub use tir_runtime::{Alias, AnyFloat, AnyInteger, AnyNumeric, TakenFor};
    pub use tir_runtime::{Composite, Composites, CompositesMut, Parts, composite, named, zeroed};
    pub use tir_runtime::{Family, Function, Passed, call_directly, out_of_line};

    /// Stands in for the module of a function that no `tir!` declares.
    pub mod no_item {
        pub use core::compile_error as __tir;
    }
}

/// Runs the examples of the manual.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($(#[$feature:meta])? $page:ident = $path:literal),+ $(,)?) => {$(
            $(#[$feature])?
            #[doc = include_str!($path)]
            mod $page {}
        )+};
    }

    pages! {
        readme = "../README.md",
        tutorial = "../docs/tutorial.md",
        language = "../docs/language.md",
        slices = "../docs/slices.md",
        schedules = "../docs/schedules.md",
        passes = "../docs/passes.md",
        lowering = "../docs/lowering.md",
        tuning = "../docs/tuning.md",
        constants = "../docs/constants.md",
        safety = "../docs/safety.md",
        #[cfg(feature = "c")]
        c = "../docs/c.md",
        #[cfg(feature = "cuda-any-version")]
        cuda = "../docs/cuda.md",
        #[cfg(feature = "tvmscript")]
        from_tvm = "../docs/from-tvm.md",
    }
}
