//! Foresees which accesses of a kernel need one bank of memory in the same cycle, which stalls the machine.
//!
//! Two accesses can be compared if they move at the same pace, from one pointer or from two that the client has
//! [placed](Function::place). Of any others nothing is known, and they are taken not to meet.

use super::body::Body;
use super::info::LoopInfo;
use crate::analysis::affine::{Affine, Evaluator};
use crate::code::{Function, Inst, Origin, Part};
use crate::modulo::{Kernel, Order};

/// What an address is counted from.
#[derive(Clone, PartialEq)]
enum Base {
    Placed(u32),
    Sum(Affine),
}

/// Where an access of the loop is in its first iteration, and how far it moves in each.
struct Site {
    origin: Origin,
    base: Base,
    offset: i64,
    stride: i64,
}

/// Those of the loop's accesses whose addresses move steadily; none if the machine has no banks.
pub(super) struct Sites(Vec<Site>);

impl Sites {
    pub fn of(function: &Function<'_>, info: &LoopInfo) -> Self {
        let (mut evaluator, mut addresses) = (Evaluator::<Part>::new(function), Vec::new());
        for inst in info.body.iter().filter(|_| function.machine.isa.banks.is_some()) {
            addresses.extend(evaluator.address(inst).map(|address| (inst.origin, address)));
            evaluator.step(inst);
        }
        let site = |(origin, address): (Origin, Affine)| {
            let stride = evaluator.stride(&address)?.as_number()?;
            let placed = match address.terms[..] {
                [(pointer, 1)] => function.placed.iter().find(|own| own.0 == function[pointer.value].root),
                _ => None,
            };
            let offset = address.constant + placed.map_or(0, |own| own.2);
            let base = placed.map_or_else(|| Base::Sum(Affine { constant: 0, ..address }), |own| Base::Placed(own.1));
            Some(Site { origin, base, offset, stride })
        };
        Self(addresses.into_iter().filter_map(site).collect())
    }

    /// For each two accesses that meet in `kernel`, which was made from `body`, a dependence that would part them.
    pub fn conflicts(&self, function: &Function<'_>, body: &Body, kernel: &Kernel) -> Vec<Order> {
        let Some(banks) = function.machine.isa.banks else { return Vec::new() };
        let (interval, iterations) = (i64::from(kernel.interval), i64::from(body.iterations));
        // The address is that of the kernel's trip in which its own first stage runs.
        let locate = |(inst, position): (&Inst, &Option<usize>)| {
            let (access, position) = (inst.memory.as_ref()?, (*position)?);
            let sites: Vec<&Site> = self.0.iter().filter(|site| site.origin == inst.origin).collect();
            let earlier =
                body.insts[..position].iter().filter(|own| own.origin == inst.origin && own.memory.is_some()).count();
            let (site, iteration) = (sites[earlier.checked_rem(sites.len())?], (earlier / sites.len()) as i64);
            let offset = site.offset + site.stride * (iteration - iterations * (i64::from(inst.cycle) / interval));
            Some((position, i64::from(inst.cycle), site, offset, i64::from(access.bytes), access.is_store))
        };
        let mut accesses: Vec<_> = kernel.iterations[0].iter().zip(&kernel.positions).filter_map(locate).collect();
        accesses.sort_by_key(|access| access.0);
        let (word, row) = (i64::from(banks.bytes), i64::from(banks.bytes) * i64::from(banks.count));
        let mut conflicts = Vec::new();
        for (index, &(earlier, cycle, site, offset, bytes, is_store)) in accesses.iter().enumerate() {
            for &(later, other_cycle, other, other_offset, other_bytes, other_stores) in &accesses[index + 1..] {
                let are_comparable = (&site.base, site.stride) == (&other.base, other.stride);
                let (distance, apart) = (other_offset - offset, (other_offset - offset).rem_euclid(row));
                // Two accesses of one kind can share a word.
                let meet = (apart < bytes.max(word) || row - apart < other_bytes.max(word))
                    && (is_store != other_stores || distance.abs() >= word);
                if are_comparable && meet && (other_cycle - cycle) % interval == 0 {
                    conflicts.push(Order { earlier, later, latency: (other_cycle - cycle + 1) as i32, distance: 0 });
                }
            }
        }
        conflicts
    }
}
