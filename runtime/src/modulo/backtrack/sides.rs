//! Balances the sides before anything is scheduled, by counting.
//!
//! Every web starts on the first side that it can be on. While some set of units has more demand than the interval
//! gives it, a web is renamed into another side's registers, along with whichever webs must follow it for their
//! instructions to stay encodable. This is steepest descent: of all renamings, the one that lessens the excess most is
//! made, until none does. No copy is added.

use std::collections::BTreeSet;

use index_vec::{IndexVec, index_vec};
use pipewright_mdl::RegClassId;
use smallvec::SmallVec;

use crate::cost::bounds::resource::{self, Units};
use crate::modulo::Refusal;
use crate::modulo::body::{Body, Op, OpId, SidedEncoding, Sides, Storage, WebId};
use crate::modulo::budget::Budget;

/// The most webs that one renaming takes along. A longer train is mostly one whole side moving to the other.
const MAX_FOLLOWERS: usize = 12;

/// The number of operations from which an interval starts with the sides of the one before, to save time.
const LARGE: usize = 100;

/// Pricing every renaming for the sake of one takes quadratic time. So beyond this many operations, a step also makes
/// one of the next best renamings for each [`OPS_PER_RENAMING`] more.
const STEEPEST_UP_TO: usize = 128;
const OPS_PER_RENAMING: usize = 8;

/// How far from balance the sides are: the operations that no encoding suits, the sum of the squared excess of each
/// set of units, and the demand on all sets, which counts the uses of cross paths.
type Imbalance = (i64, i64, i64);

type Assignment = IndexVec<WebId, Sides>;

/// An operation, as far as sides go.
struct Choices {
    /// Each operand that is in a web with a side to choose, the results last.
    webs: SmallVec<[(usize, WebId); 4]>,
    /// Each encoding with its demand on each set, the least demanding first.
    encodings: Vec<(SidedEncoding, Vec<u32>)>,
}

/// A web's move to a side, and whether the operands of the instructions that write it go too.
#[derive(Clone, Copy)]
struct Renaming {
    web: WebId,
    side: Sides,
    takes_operands: bool,
}

/// An assignment, with what it asks of the machine.
#[derive(Clone)]
struct Balance {
    sides: Assignment,
    /// The operations that no encoding suits.
    unsuited: i64,
    /// The demand of the others on each set.
    demands: Vec<i64>,
}

pub(super) struct Balancer {
    ops: IndexVec<OpId, Choices>,
    /// The operations that name each web.
    users: IndexVec<WebId, Vec<OpId>>,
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
            let demands = |class| sets.iter().map(|set| resource::demand(machine, class, set)).collect();
            let mut encodings: Vec<(_, Vec<u32>)> =
                op.encodings.iter().map(|encoding| (encoding.clone(), demands(encoding.class))).collect();
            encodings.sort_by_key(|(_, demands)| demands.iter().sum::<u32>());
            let has_side = |web: WebId| matches!(body.webs[web].storage, Storage::Rotating | Storage::Carried);
            Choices { webs: webs.filter(|&(_, web)| has_side(web)).collect(), encodings }
        };
        let ops: IndexVec<OpId, Choices> = body.ops.iter().map(choices).collect();
        let mut users = index_vec![Vec::new(); body.webs.len()];
        for (id, op) in ops.iter_enumerated() {
            for &(_, web) in &op.webs {
                users[web].push(id);
            }
        }
        let first_side =
            |class: RegClassId| Sides::of(machine, machine[class].starts).iter().next().unwrap_or_default();
        let start = body.webs.iter().map(|web| first_side(web.class)).collect();
        Self { ops, users, sets, sides: Sides::all(machine), start }
    }

    /// Leaves each operation of `body` the one encoding that suits the sides which are best for `interval`.
    pub fn balance(&mut self, body: &mut Body<'_>, interval: u32, budget: &mut Budget) -> Result<(), Refusal> {
        let mut balance = Balance { sides: self.start.clone(), unsuited: 0, demands: vec![0; self.sets.len()] };
        for op in &self.ops {
            op.count(&balance.sides, 1, &mut balance.unsuited, &mut balance.demands);
        }
        let per_step = 1 + self.ops.len().saturating_sub(STEEPEST_UP_TO) / OPS_PER_RENAMING;
        let mut imbalance = self.imbalance(&balance, interval);
        // An excess only costs a longer interval, so it may stay for want of work. An unsuited operation may not.
        while imbalance.0 > 0 || (imbalance.1 > 0 && budget.left() > 0) {
            let mut priced = Vec::new();
            for renaming in self.renamings(&balance.sides) {
                priced.push((self.imbalance(&self.renamed(&balance, renaming, budget), interval), renaming));
            }
            priced.retain(|&(after, _)| after < imbalance);
            priced.sort_by_key(|&(after, _)| after);
            if priced.is_empty() {
                break;
            }
            // The first is sure to help. The others were priced without it, so each is made only if it still does.
            for (_, renaming) in priced.into_iter().take(per_step) {
                let renamed = self.renamed(&balance, renaming, budget);
                let after = self.imbalance(&renamed, interval);
                if after < imbalance {
                    (balance, imbalance) = (renamed, after);
                }
            }
        }
        log::trace!("interval {interval}: the sides are left with an imbalance of {imbalance:?}");
        for (id, op) in self.ops.iter_enumerated() {
            let (encoding, _) = op.suiting(&balance.sides).ok_or_else(|| body.refuse(id))?;
            body.ops[id].encodings = vec![encoding.clone()];
        }
        if self.ops.len() > LARGE {
            self.start = balance.sides;
        }
        Ok(())
    }

    fn renamings(&self, assignment: &Assignment) -> impl Iterator<Item = Renaming> {
        let webs = assignment.indices().filter(|&web| !self.users[web].is_empty());
        let moves = webs.flat_map(|web| self.sides.iter().map(move |side| (web, side)));
        let moves = moves.filter(|&(web, side)| assignment[web] != side);
        moves.flat_map(|(web, side)| [false, true].map(|takes_operands| Renaming { web, side, takes_operands }))
    }

    /// `before`, after `renaming` and whatever has to follow it.
    fn renamed(
        &self,
        before: &Balance,
        Renaming { web, side, takes_operands }: Renaming,
        budget: &mut Budget,
    ) -> Balance {
        let mut after = before.clone();
        // The operations that name a web which has moved, in program order.
        let mut touched: Vec<OpId> = Vec::new();
        let rename = |web: WebId, sides: &mut Assignment, touched: &mut Vec<OpId>| {
            if std::mem::replace(&mut sides[web], side) != side {
                touched.extend(&self.users[web]);
                touched.sort();
                touched.dedup();
            }
        };
        rename(web, &mut after.sides, &mut touched);
        let writers = self.users[web]
            .iter()
            .map(|&op| &self.ops[op].webs)
            .filter(|webs| webs.last().is_some_and(|last| last.1 == web));
        for &(_, operand) in writers.filter(|_| takes_operands).flatten() {
            rename(operand, &mut after.sides, &mut touched);
        }
        // While an operation is left with no encoding, its last operand that has stayed behind follows.
        for _ in 0..MAX_FOLLOWERS {
            let broken = touched.iter().map(|&op| &self.ops[op]).find(|op| op.suiting(&after.sides).is_none());
            let behind = broken.and_then(|op| op.webs.iter().rfind(|&&(_, web)| after.sides[web] != side));
            let Some(&(_, follower)) = behind else { break };
            rename(follower, &mut after.sides, &mut touched);
        }
        for &op in &touched {
            self.ops[op].count(&before.sides, -1, &mut after.unsuited, &mut after.demands);
            self.ops[op].count(&after.sides, 1, &mut after.unsuited, &mut after.demands);
        }
        budget.spend(1 + touched.len() as u64);
        after
    }

    fn imbalance(&self, balance: &Balance, interval: u32) -> Imbalance {
        let capacities = self.sets.iter().map(|set| set.len() as i64 * i64::from(interval));
        let excess = balance.demands.iter().zip(capacities).map(|(demand, capacity)| (demand - capacity).max(0).pow(2));
        (balance.unsuited, excess.sum(), balance.demands.iter().sum())
    }
}

impl Choices {
    /// The least demanding encoding that finds its operands on their `sides`.
    fn suiting(&self, sides: &Assignment) -> Option<&(SidedEncoding, Vec<u32>)> {
        let suits = |encoding: &SidedEncoding| {
            self.webs.iter().all(|&(operand, web)| encoding.sides[operand].meets(sides[web]))
        };
        self.encodings.iter().find(|(encoding, _)| suits(encoding))
    }

    /// Adds what it asks on `sides` to the totals of a [`Balance`], or with a `sign` of -1 takes that away.
    fn count(&self, sides: &Assignment, sign: i64, unsuited: &mut i64, totals: &mut [i64]) {
        match self.suiting(sides) {
            Some((_, demands)) => {
                for (total, &demand) in totals.iter_mut().zip(demands) {
                    *total += sign * i64::from(demand);
                }
            }
            None => *unsuited += sign,
        }
    }
}
