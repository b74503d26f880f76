//! The interpreter's arguments.

use crate::ir::{Number, Scalar};

/// An argument.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// For a scalar parameter.
    Scalar(Number),
    /// For a buffer or a handle.
    Array(Array),
}

/// A dense, row-major array of any element type. `==` compares bits.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    elem: Scalar,
    shape: Vec<usize>,
    pub(super) values: Vec<Number>,
}

impl Array {
    /// The array whose element at each flat position is `element(position)`, converted to `elem`.
    pub fn from_fn(
        elem: Scalar,
        shape: impl Into<Vec<usize>>,
        mut element: impl FnMut(usize) -> Number,
    ) -> Self {
        let shape = shape.into();
        let count = if shape.contains(&0) {
            0
        } else {
            shape.iter().product()
        };
        Self {
            elem,
            values: (0..count).map(|at| element(at).cast(elem)).collect(),
            shape,
        }
    }

    /// An array of zeros.
    pub fn zeros(elem: Scalar, shape: impl Into<Vec<usize>>) -> Self {
        Self::from_fn(elem, shape, |_| false.into())
    }

    /// An array of `values`, in row-major order, followed by zeros if there are too few.
    pub fn from_values<T: Into<Number> + Default>(
        shape: impl Into<Vec<usize>>,
        values: impl IntoIterator<Item = T>,
    ) -> Self {
        let mut values = values.into_iter();
        Self::from_fn(T::default().into().ty(), shape, |_| {
            values.next().unwrap_or_default().into()
        })
    }

    /// The element type.
    pub fn elem(&self) -> Scalar {
        self.elem
    }

    /// The length of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements, in row-major order.
    pub fn values(&self) -> &[Number] {
        &self.values
    }
}

impl Value {
    /// The array, if it is one.
    pub fn as_array(&self) -> Option<&Array> {
        match self {
            Self::Array(array) => Some(array),
            Self::Scalar(_) => None,
        }
    }

    /// The scalar, or the elements of the array.
    pub fn numbers(&self) -> &[Number] {
        match self {
            Self::Array(array) => array.values(),
            Self::Scalar(number) => std::slice::from_ref(number),
        }
    }
}

impl From<Array> for Value {
    fn from(array: Array) -> Self {
        Self::Array(array)
    }
}

impl<T: Into<Number>> From<T> for Value {
    fn from(number: T) -> Self {
        Self::Scalar(number.into())
    }
}
