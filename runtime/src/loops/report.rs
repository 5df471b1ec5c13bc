//! What became of each loop, and why.

use super::Pipeline;
use crate::Error;
use crate::code::{BlockId, Inst, InstId, Origin, Trips};
use crate::modulo::{self, Conflict};

/// What became of one innermost loop.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LoopReport {
    /// The block at its head, in the input and in the result.
    pub block: BlockId,
    /// What was promised about its trip count.
    pub trips: Trips,
    /// How it was pipelined, or why not.
    pub outcome: Result<Overlap, Refusal>,
    /// The search that gave its kernel, or else the one that says most; `None` if it came to none.
    pub search: Option<Search>,
}

/// One search for a kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Search {
    /// The bounds, and the intervals tried.
    pub report: modulo::Report,
    /// Where each instruction of the body came from. The report names them by position.
    pub body: Vec<Origin>,
    /// The iterations of the input that the body makes.
    pub iterations: u32,
    /// The cycles that one iteration is expected to take if the loop is not pipelined.
    pub plain_cycles: u32,
}

impl Search {
    /// The refusal that names a recurrence through memory, if that is what limits the interval.
    pub(crate) fn memory_bound(&self) -> Option<Refusal> {
        let bounds = &self.report.bounds;
        let conflict = bounds.conflict.filter(|_| bounds.recurrence.exceeds(bounds.resource))?;
        let source =
            |&position: &usize| if let Origin::Source(id) = *self.body.get(position)? { Some(id) } else { None };
        Some(Refusal { inst: bounds.cycle.iter().find_map(source), ..Obstacle::of_conflict(conflict).into() })
    }
}

/// The shape of a pipelined loop.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Overlap {
    /// The scheduler that found the kernel; [`Pipeline::Best`] for a loop that keeps its test.
    pub algorithm: Pipeline,
    /// The block that holds the kernel.
    pub kernel: BlockId,
    /// The initiation interval.
    pub interval: u32,
    /// The iterations of the input that start in each interval.
    pub iterations: u32,
    /// The intervals over which one iteration is spread.
    pub stages: u32,
    /// The copies added to each interval, to lengthen a lifetime or to cross sides.
    pub copies: u32,
    /// Whether the loop buffer runs it. If not, it has a prologue and an epilogue of its own.
    pub is_buffered: bool,
    /// Whether interrupts are off while it runs.
    pub masks_interrupts: bool,
    /// How many intervals pass before the kernel uses the same registers again.
    pub unroll: u32,
    /// The least trip count that reaches the kernel. A slower loop takes any that are lower.
    pub least_trips: u32,
    /// The cycles that each interval is known to lose because two accesses need one bank of memory.
    pub bank_stalls: u32,
}

/// Why a loop stays plain. It displays as a clause, such as `it contains a call`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{obstacle}{}", .cause.map(|cause| format!("; {cause}")).unwrap_or_default())]
#[non_exhaustive]
pub struct Refusal {
    /// What is in the way.
    pub obstacle: Obstacle,
    /// The instruction at fault, if one is.
    pub inst: Option<InstId>,
    /// What lies behind an obstacle that can have several causes, as a clause. Its wording may change.
    pub cause: Option<&'static str>,
}

/// Why a step could not be taken, as a clause. It ends up in [`Refusal::cause`], or in the log if there is another way.
pub(crate) type Cause = &'static str;

impl Refusal {
    pub(super) fn at(obstacle: Obstacle, inst: &Inst) -> Self {
        Self { inst: inst.source(), ..obstacle.into() }
    }

    pub(crate) fn because(self, cause: Cause) -> Self {
        Self { cause: Some(cause), ..self }
    }

    /// That a kernel is abandoned, because finishing the function round it ended with `error`.
    pub(crate) fn abandoned(error: &Error) -> Self {
        Self::from(Obstacle::Abandoned).because(match error {
            Error::TooFewRegisters(_) | Error::WrongClass(_) => "the registers ran out",
            Error::NoEncoding(_) => "an instruction has no encoding for the registers that are left",
            Error::NotProvided(_) => "the target does not provide an instruction or a frame that it would need",
            _ => "the result could not be proved right",
        })
    }
}

impl From<Obstacle> for Refusal {
    fn from(obstacle: Obstacle) -> Self {
        Self { obstacle, inst: None, cause: None }
    }
}

/// What keeps a loop from being pipelined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Obstacle {
    /// [`Pipeline::Off`].
    #[error("pipelining is off")]
    Off,
    /// A call.
    #[error("it contains a call")]
    Call,
    /// A barrier.
    #[error("it contains an instruction that nothing may move across")]
    Barrier,
    /// A branch other than the one that closes it.
    #[error("it contains a branch that cannot become predicates")]
    Branch,
    /// Its exit is neither counted nor decided by a predicate that other instructions can be put under.
    #[error("its trip count is not known when it starts")]
    Uncounted,
    /// Its exit depends on its data, and this instruction cannot be kept from running once too often.
    #[error("its exit depends on its data, and an instruction that must not run again cannot have a predicate")]
    Unguardable,
    /// The machine lacks an instruction that counts a loop, enters it or leaves it.
    #[error("the machine provides no instructions to control a pipelined loop")]
    Control,
    /// An instruction that the modulo scheduler cannot place.
    #[error("an instruction has no encoding that suits its registers")]
    Encoding,
    /// Nothing is left once its counter is taken away.
    #[error("it does nothing but count")]
    Empty,
    /// Its body has more instructions than this.
    #[error("it has more than {0} instructions")]
    TooLarge(usize),
    /// Iterations wait for each other through this access, and a promise that it overlaps no other would part them.
    #[error("an access may depend on the iteration before, so overlapping them gains nothing")]
    Memory,
    /// Iterations wait for each other through this instruction.
    #[error("each iteration needs a late result of the one before, so overlapping them gains nothing")]
    Recurrence,
    /// A kernel would need more registers than there are.
    #[error("overlapping iterations needs more registers than there are")]
    Registers,
    /// Filling and draining the pipeline would cost more than its kernel saves.
    #[error("it runs too few times for overlapping iterations to pay")]
    Short,
    /// No kernel has a shorter interval than the plain loop.
    #[error("the plain loop keeps its units as busy as a kernel would")]
    Busy,
    /// The one scheduler that was asked for gave up.
    #[error("the chosen scheduler found no kernel")]
    NotFound,
    /// It had a kernel, but the rest of the function could not be allocated or proved right with it.
    #[error("the function round its kernel could not be completed")]
    Abandoned,
    /// Iterations wait for each other through this access, for a reason that no such promise removes.
    #[error("each iteration waits for the one before through memory, where {0}")]
    Ordered(Conflict),
    /// It had a kernel, but the finished code costs no less than that of the plain loop.
    #[error("the plain loop is as fast as the best kernel that was found")]
    Slower,
    /// It makes a few fixed trips within another loop, and is no loop any more.
    #[error("its iterations are written out, as a part of the loop round it")]
    WrittenOut,
}

impl Obstacle {
    pub(super) fn of_conflict(conflict: Conflict) -> Self {
        if conflict == Conflict::MayAlias { Self::Memory } else { Self::Ordered(conflict) }
    }

    /// What the author could change, as a clause. Only [`Self::Off`] and [`Self::WrittenOut`] have none.
    pub fn remedy(self) -> Option<&'static str> {
        Some(match self {
            Self::Off | Self::WrittenOut => return None,
            Self::Empty => "compute the counter's last value without a loop",
            Self::Short => "write its iterations out, so that they are scheduled as straight code",
            Self::Busy => "take work off its busiest units, with wider accesses or packed operations",
            Self::NotFound => "let both schedulers try, which is the default",
            Self::Slower => "if it misses its bound and makes many trips, promise them, so that set-up counts for less",
            Self::Abandoned => "keep fewer values live across it",
            Self::Call => "write the callee's code in the loop",
            Self::Barrier => "move that instruction out of the loop",
            Self::Branch => "write the conditional part without a branch, with predicates or with arithmetic",
            Self::Uncounted | Self::Unguardable => "end the loop by a counter with a constant step",
            Self::Control => "give the description `provides` lines for a copy, arithmetic and a branch",
            Self::Encoding => "name variables in place of machine registers",
            Self::TooLarge(_) | Self::Registers => "split it into smaller loops",
            Self::Memory => Conflict::MayAlias.remedy(),
            Self::Ordered(conflict) => conflict.remedy(),
            Self::Recurrence => "shorten that chain, or interleave independent ones",
        })
    }
}
