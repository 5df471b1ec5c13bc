//! Reads the pipeline part of a GCC machine description.
