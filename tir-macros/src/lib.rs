//! tir
