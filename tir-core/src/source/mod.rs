//! C and CUDA source.
