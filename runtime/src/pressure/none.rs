//! The algorithm that pays no heed to registers.
//!
//! It is the plain list scheduler: the longest path goes first, and no cycle is left empty that could be filled. That
//! is the fastest order if the registers suffice. If they do not, it is the one that spills most, because whatever
//! is ready starts at once and then waits in a register for its turn.

pub(super) use crate::list::CriticalPath;
