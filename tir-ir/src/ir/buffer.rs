//! Buffers, and rectangular regions of them.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use easy_ext::ext;

use super::{
    Expr, ExprKind, Load, Scalar, Stmt, StmtKind, Store, fresh_id, identified_by_id, named_enum,
};

named_enum! {
    /// Where a buffer lives on a GPU. The CPU accepts every scope.
    Scope {
        Global = "global",
        Shared = "shared",
        SharedDyn = "shared.dyn",
        Warp = "warp",
        Local = "local",
    }
}

/// A multi-dimensional array. Two are equal only if one is a clone of the other.
#[derive(Clone)]
pub struct Buffer(Arc<(u64, BufferInfo)>);

/// What a [`Buffer`] is declared with.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BufferInfo {
    /// A hint for printing; it need not be unique.
    pub name: String,
    /// The element type.
    pub elem: Scalar,
    /// The extent of each dimension.
    pub shape: Vec<Expr>,
    /// In elements. Empty means row-major for an allocation, and any layout for a parameter.
    pub strides: Vec<Expr>,
    /// Elements before the first one.
    pub offset: Option<Expr>,
    /// Where it lives.
    pub scope: Scope,
    /// TVM's `align`, in bytes: a hint, which no proof relies on.
    pub align: u32,
    /// TVM's `offset_factor`: a hint, which no proof relies on. Zero if there is none.
    pub offset_factor: u32,
    /// Whether an allocation of it must start as zeros. Only a temporary that the compiler makes,
    /// and always writes before it reads, need not. Structural equality ignores this.
    pub(crate) zeroed: bool,
}

identified_by_id!(Buffer);

impl Buffer {
    /// A new global buffer.
    pub fn new(
        name: impl Into<String>,
        elem: Scalar,
        shape: impl IntoIterator<Item: Into<Expr>>,
    ) -> Self {
        Self::from(BufferInfo {
            name: name.into(),
            elem,
            shape: shape.into_iter().map(Into::into).collect(),
            strides: Vec::new(),
            offset: None,
            scope: Scope::Global,
            align: Self::DEFAULT_ALIGN,
            offset_factor: 0,
            zeroed: true,
        })
    }

    /// A new buffer that differs from this one by `edit`.
    #[must_use]
    pub fn with(&self, edit: impl FnOnce(&mut BufferInfo)) -> Self {
        let mut info = BufferInfo::clone(self);
        edit(&mut info);
        info.into()
    }

    /// The number of dimensions.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The shape, if every dimension is a constant.
    pub fn const_shape(&self) -> Option<Vec<i64>> {
        self.shape.iter().map(Expr::as_int).collect()
    }

    /// `self[indices]`.
    pub fn load(&self, indices: impl IntoIterator<Item: Into<Expr>>) -> Expr {
        let indices = indices.into_iter().map(Into::into).collect();
        Load {
            buffer: self.clone(),
            indices,
            mask: None,
        }
        .into()
    }

    /// `self[indices] = value`.
    pub fn store(&self, indices: impl IntoIterator<Item: Into<Expr>>, value: Expr) -> Stmt {
        let (buffer, indices) = (self.clone(), indices.into_iter().map(Into::into).collect());
        StmtKind::Store(Store {
            buffer,
            indices,
            value,
            mask: None,
            streaming: false,
        })
        .into()
    }

    /// A handle to `self[indices]`.
    pub fn address_of(&self, indices: impl IntoIterator<Item: Into<Expr>>) -> Expr {
        let indices = indices.into_iter().map(Into::into).collect();
        Expr::new(ExprKind::AddressOf(self.clone(), indices), Scalar::Handle)
    }

    /// A handle to the start of the memory that it lies in.
    pub fn data(&self) -> Expr {
        Expr::new(ExprKind::Data(self.clone()), Scalar::Handle)
    }

    /// All of it.
    pub fn full_region(&self) -> Region {
        Region {
            buffer: self.clone(),
            ranges: self.shape.iter().map(Range::up_to).collect(),
        }
    }
}

/// What only the compiler needs of [`Buffer`].
#[ext(BufferExt)]
pub impl Buffer
where
    Self: Sized,
{
    /// The `align` of a buffer that states none.
    const DEFAULT_ALIGN: u32 = 64;

    /// A new temporary, none of whose elements is read before it is written.
    fn scratch(
        name: impl Into<String>,
        elem: Scalar,
        shape: impl IntoIterator<Item: Into<Expr>>,
    ) -> Self {
        Self::new(name, elem, shape).without_zeros()
    }

    /// Its identity. Later buffers have greater ones.
    fn id(&self) -> u64 {
        self.0.0
    }

    /// Whether an allocation of it must start as zeros.
    fn needs_zeros(&self) -> bool {
        self.zeroed
    }

    /// A new buffer like this one, none of whose elements is read before it is written.
    fn without_zeros(&self) -> Self {
        self.with(|info| info.zeroed = false)
    }

    /// The shape, then the strides and the offset.
    fn layout_exprs(&self) -> impl Iterator<Item = &Expr> {
        self.shape.iter().chain(&self.strides).chain(&self.offset)
    }
}

impl From<BufferInfo> for Buffer {
    fn from(info: BufferInfo) -> Self {
        Self(Arc::new((fresh_id(), info)))
    }
}

impl Deref for Buffer {
    type Target = BufferInfo;

    fn deref(&self) -> &BufferInfo {
        &self.0.1
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.name, self.id())
    }
}

/// The integers `min..min + extent`. It is empty if the extent is not positive.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Range {
    /// The first.
    pub min: Expr,
    /// How many.
    pub extent: Expr,
}

impl Range {
    /// `min..min + extent`.
    pub fn new(min: impl Into<Expr>, extent: impl Into<Expr>) -> Self {
        Self {
            min: min.into(),
            extent: extent.into(),
        }
    }

    /// `0..extent`.
    pub fn up_to(extent: impl Into<Expr>) -> Self {
        let extent = extent.into();
        Self {
            min: extent.like(0),
            extent,
        }
    }

    /// `index..index + 1`.
    pub fn point(index: impl Into<Expr>) -> Self {
        let min = index.into();
        Self {
            extent: min.like(1),
            min,
        }
    }

    /// One past the last.
    pub fn end(&self) -> Expr {
        match (self.min.as_int(), self.extent.as_int()) {
            (Some(0), _) => self.extent.clone(),
            (Some(min), Some(extent)) => self.extent.like(min.saturating_add(extent)),
            _ => &self.min + &self.extent,
        }
    }
}

/// A rectangular part of a buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Region {
    /// The buffer.
    pub buffer: Buffer,
    /// One for each dimension.
    pub ranges: Vec<Range>,
}
