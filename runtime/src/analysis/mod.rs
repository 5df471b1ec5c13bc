//! What the passes need to know about a function: its control flow, and which lanes of its values are live.

mod cfg;
mod frequency;
mod lanes;
mod liveness;
#[cfg(test)]
mod tests;
mod tree;
mod union_find;
mod webs;

pub use cfg::{Cfg, Loop, LoopId};
pub use lanes::{Lane, Lanes};
pub use liveness::{LiveSet, Liveness};
pub(crate) use union_find::UnionFind;
pub use webs::split_webs;
