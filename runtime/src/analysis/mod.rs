//! What the passes need to know about a function: its control flow, which lanes of its values are live, what
//! its registers hold, and which of its accesses conflict.

pub(crate) mod affine;
pub(crate) mod alias;
mod cfg;
mod density;
mod frequency;
mod lanes;
mod liveness;
mod place;
#[cfg(test)]
mod tests;
mod tree;
mod union_find;
mod webs;

pub use cfg::{Cfg, Loop, LoopId};
pub use density::dense_insts;
pub(crate) use frequency::fork;
pub use lanes::{Lane, Lanes};
pub use liveness::{LiveSet, Liveness};
pub(crate) use place::Place;
pub(crate) use union_find::UnionFind;
pub use webs::split_webs;
