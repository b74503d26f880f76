//! Lowering for CUDA.
