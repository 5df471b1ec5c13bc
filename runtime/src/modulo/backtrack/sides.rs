//! Balances the sides before anything is scheduled, by counting.
//!
//! Every web starts on the first side that it can be on. While some set of units has more demand than the interval
//! gives it, a web is renamed into another side's registers, along with whichever webs must follow it for their
//! instructions to stay encodable. A renaming that does not lessen the excess is undone. No copy is added.

use std::collections::BTreeSet;

use index_vec::IndexVec;
use pipewright_mdl::RegClassId;
use smallvec::SmallVec;

use crate::cost::bounds::resource::{self, Units};
use crate::modulo::Refusal;
use crate::modulo::body::{Body, Encoding, Op, OpId, Sides, Storage, WebId};

/// The most webs that one renaming takes along.
const MAX_FOLLOWERS: usize = 12;

/// The number of operations from which an interval starts with the sides of the one before.
const LARGE: usize = 100;

/// How far from balance the sides are: the operations that no encoding suits, the sum of the squared excess of each
/// set of units, and the demand on all sets, which counts the uses of cross paths.
type Imbalance = (usize, u64, u64);

type Assignment = IndexVec<WebId, Sides>;

/// An operation, as far as sides go.
struct Choices {
    /// Each operand that is in a web with a side to choose.
    webs: SmallVec<[(usize, WebId); 4]>,
    /// Each encoding with its demand on each set, the least demanding first.
    encodings: Vec<(Encoding, Vec<u32>)>,
}

pub(super) struct Balancer {
    ops: IndexVec<OpId, Choices>,
    sets: Vec<Units>,
    sides: Sides,
    start: Assignment,
}

impl Balancer {
    pub fn new(body: &Body<'_>) -> Self {
        let machine = body.machine;
        let classes = body.ops.iter().flat_map(|op| &op.encodings).map(|encoding| BTreeSet::from([encoding.class]));
        let sets: Vec<_> =
            resource::needed_sets(machine, classes.collect::<BTreeSet<_>>().iter()).into_iter().collect();
        let choices = |op: &Op| {
            let reads = op.reads.iter().map(|&read| (body.reads[read].at.operand, body.reads[read].web));
            let webs = reads.chain(op.writes.iter().copied());
            let demands = |own: &Encoding| sets.iter().map(|set| resource::demand(machine, own.class, set)).collect();
            let mut encodings: Vec<(_, Vec<u32>)> =
                op.encodings.iter().map(|own| (own.clone(), demands(own))).collect();
            encodings.sort_by_key(|(_, demands)| demands.iter().sum::<u32>());
            let has_side = |web: WebId| matches!(body.webs[web].storage, Storage::Rotating | Storage::Carried);
            Choices { webs: webs.filter(|&(_, web)| has_side(web)).collect(), encodings }
        };
        let first_side =
            |class: RegClassId| Sides::of(machine, machine[class].starts).iter().next().unwrap_or_default();
        let start = body.webs.iter().map(|web| first_side(web.class)).collect();
        Self { ops: body.ops.iter().map(choices).collect(), sets, sides: Sides::all(machine), start }
    }

    /// Leaves each operation of `body` the one encoding that suits the sides which are best for `interval`.
    pub fn balance(&mut self, body: &mut Body<'_>, interval: u32) -> Result<(), Refusal> {
        let mut assignment = self.start.clone();
        let mut imbalance = self.imbalance(&assignment, interval);
        while imbalance.0 > 0 || imbalance.1 > 0 {
            let moves = assignment.indices().flat_map(|web| self.sides.iter().map(move |side| (web, side)));
            let renamed = moves
                .filter(|&(web, side)| assignment[web] != side)
                .flat_map(|(web, side)| self.renamings(&assignment, web, side));
            let best = renamed.map(|renamed| (self.imbalance(&renamed, interval), renamed)).min_by_key(|best| best.0);
            let Some(better) = best.filter(|best| best.0 < imbalance) else { break };
            (imbalance, assignment) = better;
        }
        for (id, op) in self.ops.iter_enumerated() {
            let (encoding, _) = op.suiting(&assignment).ok_or_else(|| body.refuse(id))?;
            body.ops[id].encodings = vec![encoding.clone()];
        }
        if self.ops.len() > LARGE {
            self.start = assignment;
        }
        Ok(())
    }

    /// `assignment` with `web` on `side`: with the fewest followers, and with its first operands too.
    fn renamings(&self, assignment: &Assignment, web: WebId, side: Sides) -> [Assignment; 2] {
        let mut alone = assignment.clone();
        alone[web] = side;
        let mut together = alone.clone();
        let makers = self.ops.iter().filter(|op| op.webs.last().is_some_and(|last| last.1 == web));
        makers.flat_map(|op| &op.webs).for_each(|own| together[own.1] = side);
        [alone, together].map(|mut renamed| {
            for _ in 0..MAX_FOLLOWERS {
                let is_touched = |op: &&Choices| op.webs.iter().any(|own| renamed[own.1] != assignment[own.1]);
                let broken = self.ops.iter().filter(is_touched).find(|op| op.suiting(&renamed).is_none());
                let Some(&(_, follower)) = broken.and_then(|op| op.webs.iter().rfind(|own| renamed[own.1] != side))
                else {
                    break;
                };
                renamed[follower] = side;
            }
            renamed
        })
    }

    fn imbalance(&self, assignment: &Assignment, interval: u32) -> Imbalance {
        let (mut unsuited, mut totals) = (0, vec![0; self.sets.len()]);
        for op in &self.ops {
            match op.suiting(assignment) {
                Some((_, demands)) => {
                    totals.iter_mut().zip(demands).for_each(|(total, &demand)| *total += u64::from(demand))
                }
                None => unsuited += 1,
            }
        }
        let excess = totals
            .iter()
            .zip(&self.sets)
            .map(|(total, set)| total.saturating_sub(set.len() as u64 * u64::from(interval)));
        (unsuited, excess.map(|excess| excess * excess).sum(), totals.iter().sum())
    }
}

impl Choices {
    fn suiting(&self, assignment: &Assignment) -> Option<&(Encoding, Vec<u32>)> {
        self.encodings
            .iter()
            .find(|(own, _)| self.webs.iter().all(|&(operand, web)| own.sides[operand].meets(assignment[web])))
    }
}
