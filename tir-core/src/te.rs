//! Tensor expressions.
