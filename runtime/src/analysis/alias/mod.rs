//! Which references to memory keep their order. Every scheduler asks here.
//!
//! Addresses decide where they can: two accesses with one base conflict exactly if their bytes overlap, whatever was
//! promised. Otherwise the promises decide, which are each access's [`Space`] and the function's
//! [`Aliasing`](crate::code::Aliasing). Nothing that refers to memory crosses a move of the stack pointer.

mod addresses;
mod carried;

use addresses::Address;
pub(crate) use addresses::Addresses;
pub(crate) use carried::{Dependence, loop_dependences};
use pipewright_mdl::wrap;

use crate::code::{Access, Function, Inst, Space};

/// Why two references to memory keep their order, from the easiest reason to remove to the hardest. It displays as a
/// clause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[non_exhaustive]
pub enum Conflict {
    /// Nothing tells them apart. A promise would.
    #[error("two accesses may overlap")]
    MayAlias,
    /// They are promised to be independent of all others, and their own dependence was restored.
    #[error("two accesses are declared to depend on each other")]
    Declared,
    /// One is [volatile](Space::Volatile), and the other is volatile too or one of them is a store.
    #[error("a volatile access keeps its order")]
    Volatile,
    /// Their addresses show that they share a byte.
    #[error("two accesses are of the same bytes")]
    MustAlias,
    /// One moves the [stack pointer](Function::stack).
    #[error("no access may cross a move of the stack pointer")]
    StackMove,
}

impl Conflict {
    /// What the author could change, as a clause.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::MayAlias => "if the accesses never overlap, say so",
            Self::Declared => "if the accesses never overlap, take back that they depend on each other",
            Self::Volatile => "let only those accesses be volatile that need it, since no other promise holds for them",
            Self::MustAlias => "keep the value in a register from one iteration to the next",
            Self::StackMove => "move the stack pointer outside the loop",
        }
    }
}

/// What an instruction does that the order of memory depends on.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Reference<'a> {
    /// A load or a store, with its address if that is known.
    Access(&'a Access, Option<Address>),
    /// It claims or gives up stack, which any pointer may lead into.
    StackMove,
}

impl<'a> Reference<'a> {
    pub fn of(function: &Function<'_>, inst: &'a Inst, address: Option<Address>) -> Option<Self> {
        if function.moves_stack(inst) {
            return Some(Self::StackMove);
        }
        inst.memory.as_ref().map(|access| Self::Access(access, address))
    }

    /// A number above zero that is equal for two accesses if their addresses show them to start in the same of `banks`.
    pub fn bank(self, banks: pipewright_mdl::MemoryBanks) -> Option<u32> {
        let Self::Access(_, Some(address)) = self else { return None };
        Some(1 + address.base * u32::from(banks.count) + banks.of(address.offset))
    }

    /// Whether it can conflict with an earlier load. Most loads cannot.
    pub fn may_follow_loads(self, function: &Function<'_>) -> bool {
        let Self::Access(access, _) = self else { return true };
        access.is_store || access.space == Space::Volatile || function.aliasing.is_coherent(access)
    }

    /// Why `later` must stay after this reference, if it must.
    #[inline]
    pub fn conflict(self, function: &Function<'_>, later: Self) -> Option<Conflict> {
        let (Self::Access(first, from), Self::Access(second, to)) = (self, later) else {
            return Some(Conflict::StackMove);
        };
        match (overlap(function, (first, from), (second, to)), first.space, second.space) {
            (_, Space::Volatile, Space::Volatile) => Some(Conflict::Volatile),
            (Some(overlaps), ..) => {
                (overlaps && self.conflicts_if_overlapping(function, later)).then_some(Conflict::MustAlias)
            }
            _ if !function.aliasing.orders(first, second) => None,
            (_, Space::Volatile, _) | (_, _, Space::Volatile) => Some(Conflict::Volatile),
            (_, Space::Independent(_), Space::Independent(_)) => Some(Conflict::Declared),
            _ => Some(Conflict::MayAlias),
        }
    }

    /// Whether `later` would have to stay after this reference if their addresses showed an overlap. That is the safe
    /// answer where the addresses have not been compared, since no promise parts accesses that plainly overlap.
    pub fn conflicts_if_overlapping(self, function: &Function<'_>, later: Self) -> bool {
        let (Self::Access(first, _), Self::Access(second, _)) = (self, later) else { return true };
        let are_volatile = first.space == Space::Volatile && second.space == Space::Volatile;
        are_comparable(first, second)
            && (first.is_store || second.is_store || are_volatile || function.aliasing.is_coherent(second))
    }

    /// The fewest cycles until `later`, with which it conflicts. A load in the cycle of a store sees the old bytes,
    /// but two accesses whose order the client has asked for never share one: they may go to different devices.
    #[inline]
    pub fn latency(self, later: Self) -> i32 {
        match (self, later) {
            (Self::Access(first, _), Self::Access(second, _)) if !first.is_store && second.is_store => {
                i32::from(match (first.space, second.space) {
                    (Space::Independent(earlier), Space::Independent(later)) => earlier != later,
                    spaces => spaces == (Space::Volatile, Space::Volatile),
                })
            }
            _ => 1,
        }
    }
}

/// Whether both are the same access of the input, in different iterations of its loop.
///
/// The checker tells such runs of one access apart by their addresses, and where those are equal by their order. So
/// they keep their order, loads included, unless the address is known to move on.
pub(crate) fn are_same_access(first: &Inst, second: &Inst) -> bool {
    first.source().is_some() && first.origin == second.origin && first.memory.is_some() && second.memory.is_some()
}

/// Whether two accesses share a byte, if their addresses say.
#[inline]
fn overlap(
    function: &Function<'_>,
    (first, from): (&Access, Option<Address>),
    (second, to): (&Access, Option<Address>),
) -> Option<bool> {
    let (from, to) = from.zip(to).filter(|(from, to)| from.base == to.base && are_comparable(first, second))?;
    let distance = wrap(to.offset.wrapping_sub(from.offset), function.machine.word_bits);
    Some(-i64::from(second.bytes) < distance && distance < i64::from(first.bytes))
}

/// Whether their addresses count from the same origin. Those of the frame may be mere offsets into the spill area.
#[inline]
fn are_comparable(first: &Access, second: &Access) -> bool {
    (first.space == Space::Frame) == (second.space == Space::Frame)
}
