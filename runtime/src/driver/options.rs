//! The choice of algorithms.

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
    /// Whether the checker has to prove the result. It always does while loops may be pipelined, since it is what rules out
    /// some kernels.
    pub is_checked: bool,
    /// Whether [`Schedule::blocks`](crate::Schedule::blocks) is filled in.
    pub has_reports: bool,
    #[cfg(feature = "tamper")]
    #[doc(hidden)]
    pub tamper: Option<crate::check::Tamper>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            pressure: Pressure::default(),
            pipeline: Pipeline::default(),
            interruptible: false,
            effort: 100,
            is_checked: true,
            has_reports: true,
            #[cfg(feature = "tamper")]
            tamper: None,
        }
    }
}

impl Options {
    /// For when time counts most: one order, one allocation, no pipelining, no reports and no check. Turn the check on in tests.
    pub fn jit() -> Self {
        Self::default()
            .with_pressure(Pressure::Model)
            .with_pipeline(Pipeline::Off)
            .with_check(false)
            .with_reports(false)
    }

    /// These, with another [`Self::pressure`].
    pub fn with_pressure(self, pressure: Pressure) -> Self {
        Self { pressure, ..self }
    }

    /// These, with another [`Self::pipeline`].
    pub fn with_pipeline(self, pipeline: Pipeline) -> Self {
        Self { pipeline, ..self }
    }

    /// These, with another [`Self::interruptible`].
    pub fn with_interruptible(self, interruptible: bool) -> Self {
        Self { interruptible, ..self }
    }

    /// These, with another [`Self::effort`].
    pub fn with_effort(self, effort: u16) -> Self {
        Self { effort, ..self }
    }

    /// These, with another [`Self::is_checked`].
    pub fn with_check(self, is_checked: bool) -> Self {
        Self { is_checked, ..self }
    }

    /// These, with another [`Self::has_reports`].
    pub fn with_reports(self, has_reports: bool) -> Self {
        Self { has_reports, ..self }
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
