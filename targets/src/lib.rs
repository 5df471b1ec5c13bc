//! The shipped targets, and the assembly dialect of each family.
