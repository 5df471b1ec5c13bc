//! Facts about a whole function that several passes need.
