//! What a modulo scheduler is asked.

use pipewright_mdl::RegSet;

use crate::analysis::alias::Dependence;
use crate::code::{Inst, Value};
use crate::graph::Order;

/// A loop to schedule. Whatever its body reads before writing it is live on entry.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Loop<'a> {
    /// One iteration, in program order. A branch in it is an ordinary instruction: only `pins` and `orders` hold it.
    pub body: &'a [Inst],
    /// The values that are read after the loop.
    pub live_out: Vec<Value>,
    /// The instructions that must sit in a given row of the kernel.
    pub pins: Vec<Pin>,
    /// Dependences beyond those through registers and memory.
    pub orders: Vec<Order>,
    /// What the kernel must stay within.
    pub limits: Limits,
    /// How to search.
    pub algorithm: Algorithm,
    /// The dependences through memory, if they can no longer be told from the addresses in the body.
    pub(crate) memory: Option<&'a [Dependence]>,
}

impl<'a> Loop<'a> {
    /// The loop that repeats `body`, after which `live_out` are read.
    pub fn new(body: &'a [Inst], live_out: impl IntoIterator<Item = Value>) -> Self {
        Self {
            body,
            live_out: live_out.into_iter().collect(),
            pins: Vec::new(),
            orders: Vec::new(),
            limits: Limits::default(),
            algorithm: Algorithm::default(),
            memory: None,
        }
    }
}

/// Makes an instruction issue a fixed number of cycles before a multiple of the interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pin {
    /// Its position in the body.
    pub inst: usize,
    /// 1 for the last row of the kernel. A branch that closes the kernel needs its delay slots + 1.
    pub before_end: u32,
}

/// What a kernel must stay within.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The least interval worth having.
    pub min_interval: u32,
    /// The greatest interval. The search also stops where iterations no longer overlap.
    pub max_interval: u32,
    /// The most cycles from an iteration's cycle 0 to its last issue, inclusive.
    pub max_length: u32,
    /// How many iterations may have registers of their own; 1 forbids unrolling the kernel.
    pub max_unroll: u32,
    /// The registers that the loop may use; `None` for all that the function can allocate.
    pub registers: Option<RegSet>,
    /// Whether an interrupt may come between any two cycles, so that no register can be used while a write to it is
    /// in flight. It matters only on an exposed pipeline.
    pub interruptible: bool,
    /// How hard the iterative scheduler tries, in percent of its usual budget of work.
    pub effort: u32,
    /// The fixed-delay pairs that the backtracking scheduler may miss at each interval.
    pub misses: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            min_interval: 1,
            max_interval: u32::MAX,
            max_length: u32::MAX,
            max_unroll: 1,
            registers: None,
            interruptible: false,
            effort: 100,
            misses: 40,
        }
    }
}

/// A way to search for a kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Algorithm {
    /// Iterative modulo scheduling, which chooses sides and adds copies as it goes.
    #[default]
    Iterative,
    /// List scheduling of unrolled copies that are tied an interval apart, with backtracking.
    Backtrack,
}
