//! TVMScript in and out.
