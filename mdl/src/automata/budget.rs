//! Work is counted, not timed, so that a description always gives the same tables.

/// The steps that one construction may still take. A step is about one comparison of two words.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget(pub u64);

/// A construction ran out of [`Budget`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct OverBudget;

impl Budget {
    /// The price of a transition, which is looked up, stored and later minimised.
    pub const ARC: usize = 12;

    pub fn spend(&mut self, steps: usize) -> Result<(), OverBudget> {
        if steps as u64 > self.0 {
            self.0 = 0;
            return Err(OverBudget);
        }
        self.0 -= steps as u64;
        Ok(())
    }
}
