//! Accesses to memory, and the promises that tell them apart.

use pipewright_mdl::Formula;

/// An instruction's access to memory.
///
/// The data are the operands that `address` does not mention, in order, lowest address first.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Access {
    /// Whether it writes.
    pub is_store: bool,
    /// The address of the lowest byte, over the instruction's operands; `None` if it could be anywhere.
    pub address: Option<Formula>,
    /// The number of bytes.
    pub bytes: u16,
    /// What is promised about it.
    pub space: Space,
}

/// A promise about which other accesses one can overlap.
///
/// Addresses that provably overlap are kept in order whatever is promised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Space {
    /// Anything but [`Space::Frame`].
    #[default]
    Any,
    /// One object. It overlaps itself and [`Space::Any`], and no other object.
    Object(u32),
    /// Depends on nothing, not even on itself in another iteration, except where [`Aliasing`] names this tag.
    Independent(u32),
    /// Memory that is never written, such as a literal pool.
    Constant,
    /// Keeps its order with every other volatile access, loads included, and otherwise acts as [`Space::Any`].
    Volatile,
    /// Stack that only this function's own frame accesses reach: spills, saved registers, slots that do not escape.
    Frame,
}

/// The dependences that hold between [`Space::Independent`] accesses after all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Aliasing {
    restored: Vec<(u32, u32)>,
    is_coherent: bool,
}

impl Aliasing {
    /// Makes each access tagged `later` wait for the accesses tagged `earlier` that precede it.
    pub fn restore(&mut self, earlier: u32, later: u32) {
        self.restored.push((earlier, later));
    }

    /// Keeps loads in order if their addresses show that they share a byte. Another thread may store there, and the
    /// second load must not find an older value than the first.
    pub fn keep_loads_coherent(&mut self) {
        self.is_coherent = true;
    }

    /// Whether [`Self::keep_loads_coherent`] applies to the load `access`. No other thread writes a frame or a constant.
    pub(crate) fn is_coherent(&self, access: &Access) -> bool {
        self.is_coherent && !matches!(access.space, Space::Frame | Space::Constant)
    }

    /// Whether `later` must stay after `earlier`, unless their addresses are known to differ.
    pub fn orders(&self, earlier: &Access, later: &Access) -> bool {
        use Space::*;
        match (earlier.space, later.space) {
            (Volatile, Volatile) => true,
            _ if !earlier.is_store && !later.is_store => false,
            (Frame, Frame) => true,
            (Frame | Constant, _) | (_, Frame | Constant) => false,
            (Independent(first), Independent(second)) => self.restored.contains(&(first, second)),
            (Object(first), Object(second)) => first == second,
            _ => true,
        }
    }
}
