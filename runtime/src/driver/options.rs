//! The choice of algorithms.

use crate::check::Tamper;
use crate::loops::Pipeline;

/// How to schedule. The default tries every algorithm and keeps the best result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// How blocks are ordered before allocation.
    pub pressure: Pressure,
    /// How loops are software-pipelined.
    pub pipeline: Pipeline,
    /// Whether interrupts must stay on around every loop.
    pub interruptible: bool,
    /// How long [`Pressure::Best`] searches, as a percentage of the default. With 0 it only compares the algorithms.
    pub effort: u16,
    #[doc(hidden)]
    pub tamper: Option<Tamper>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            pressure: Pressure::default(),
            pipeline: Pipeline::default(),
            interruptible: false,
            effort: 100,
            tamper: None,
        }
    }
}

/// How blocks are ordered before allocation.
///
/// Each but `Best` runs just that algorithm, then allocation and one ordinary pass. They exist to be compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pressure {
    /// Tries the others and the input's own order, and improves the winner by local search.
    #[default]
    Best,
    /// Pays no heed to registers.
    None,
    /// Charges for each register above the limit that the rest of the block is forecast to need.
    Weighted,
    /// Charges only for pressure above that of a schedule built to keep it low.
    Model,
}
