//! The dependence graph of a block.
