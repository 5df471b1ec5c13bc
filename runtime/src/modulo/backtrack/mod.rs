//! Modulo scheduling on top of the list scheduler.
//!
//! Sides and registers come first: one register for each web, and no copies. Enough copies of the body to fill the
//! pipeline are then list-scheduled as straight code, each instruction tied to its twin one interval earlier. Ordinary
//! dependences between the copies carry values round the loop, and keep each lifetime within the interval. When a tie
//! cannot be kept the list scheduler goes back, and when it has done so too often the interval fails.

mod sides;

use std::ops::RangeInclusive;

use index_vec::IndexVec;

use self::sides::Balancer;
use super::body::{Body, Copies, FAR, Op, OpId, Statement, Storage};
use super::budget::Budget;
use super::context::{self, IiContext};
use super::emit::{self, PendingKernel};
use super::partial::{PartialSchedule, Placement};
use super::report::Cause;
use super::{Failure, Limits, Loop, Order, Refusal, Report};
use crate::code::{Function, Inst};
use crate::graph::{Graph, Node};
use crate::list::{self, CriticalPath, Scheduler, Timetable};
use crate::machine::reservations::Table;

/// The most instructions in all copies of the body together: ten copies of the largest body.
const MAX_NODES: usize = 4_000;

/// The most intervals that are tried one by one. After them the steps grow, since one more cycle then matters little.
const PATIENCE: u32 = 24;

/// The work for all intervals together: some twenty attempts that use all of their misses, on a body of a hundred.
const TOTAL: u64 = 2_000_000;

/// The list scheduler's units of work that take about as long as one of ours.
const LIST_WORK: u64 = 4;

/// The work of adding a node to a graph.
const NODE_WORK: u64 = 16;

/// The kernel at the first of `intervals` that has one.
pub(super) fn search(
    function: &Function<'_>,
    request: &Loop<'_>,
    statements: &[Statement],
    intervals: RangeInclusive<u32>,
    report: &mut Report,
) -> Result<PendingKernel, Refusal> {
    let mut body = Body::new(function, request, statements, Copies::AsWritten)?;
    let mut balancer = Balancer::new(&body);
    // Less effort is meant to shorten the iterative scheduler's search, and this one has little to leave out.
    let mut budget = Budget::new(TOTAL, request.limits.effort.max(100));
    let (least, greatest) = intervals.into_inner();
    let mut next = (least <= greatest).then_some(least);
    while let Some(interval) = next {
        balancer.balance(&mut body, interval, &mut budget)?;
        budget.start_attempt();
        if let Some(kernel) = report.note(interval, attempt(&body, request, interval, &mut budget)) {
            return Ok(kernel);
        }
        next = budget.next_interval(interval, 1 + (interval - least) / PATIENCE, greatest);
    }
    Err(Refusal::NoInterval)
}

/// Tries one interval, for a `body` whose operations have one encoding each.
fn attempt(body: &Body<'_>, request: &Loop<'_>, interval: u32, budget: &mut Budget) -> Result<PendingKernel, Cause> {
    let context = IiContext::new(body, interval, 1, budget).map_err(|cycle| context::blame(body, &cycle))?;
    context.count_resources(&request.limits)?;
    let timetable = schedule_copies(&context, request, budget)?;
    Ok(emit::kernel(&first_copy(&context, &request.limits, &timetable)?)?)
}

/// List-schedules the copies. Operation `i` of copy `k` is node `k × ops + i`.
pub(super) fn schedule_copies(
    context: &IiContext<'_>,
    request: &Loop<'_>,
    budget: &mut Budget,
) -> Result<Timetable, Failure> {
    let (body, interval) = (context.body, context.interval as u32);
    let (function, insts) = renamed(body);
    // One iteration by itself shows how many stages to expect. Allow it one more, rounded up, and add a copy so that
    // the last stage of the first copy meets a full pipeline.
    let single = Graph::ordered(&function, &insts, 1, body.mode, &[], request.memory);
    let once = Scheduler::new(&single).complete(&mut CriticalPath);
    let length = once.cycles.iter().fold(context.least_length() as u32, |length, &cycle| length.max(cycle + 1));
    let stages = length / interval + 2;
    let copies = stages as usize + 1;
    if copies * insts.len() > MAX_NODES {
        return Err(Failure::Length);
    }

    let is_sound = |order: &&Order| order.earlier < insts.len() && order.distance as usize <= copies;
    let clamped = |order: &Order| Order { latency: order.latency.clamp(-FAR, FAR), ..*order };
    let orders: Vec<_> = request.orders.iter().filter(is_sound).map(clamped).collect();
    let graph = Graph::ordered(&function, &insts, copies, body.mode, &orders, request.memory);
    // No one interval gets more than a quarter of the work, or a large body would never try a second.
    let work = LIST_WORK * budget.total() / 4;
    let limits = list::Limits { misses: request.limits.misses, last_cycle: stages * interval - 1, work };
    let mut scheduler = Scheduler::new(&graph).limit(limits);
    for follower in graph.nodes().skip(insts.len()) {
        scheduler = scheduler.tie(follower - insts.len(), follower, interval);
    }
    // An operation that issued before its longest path allows would be sure to make some twin miss.
    for (op, &asap) in context.asap.iter_enumerated() {
        scheduler = scheduler.hold(Node::new(op.index()), asap as u32);
    }
    let outcome = scheduler.run(&mut CriticalPath);
    budget.spend(NODE_WORK * graph.node_count() as u64 + scheduler.work / LIST_WORK);
    outcome.map_err(|failure| match failure {
        list::Failure::Misses => Failure::Misses,
        list::Failure::Late => Failure::Resources(None),
    })
}

/// The body's instructions with a value for each web, and a function that has those values.
fn renamed<'a>(body: &Body<'a>) -> (Function<'a>, Vec<Inst>) {
    let mut function = Function::new(body.machine);
    (function.values, function.aliasing) = (body.function.values.clone(), body.function.aliasing.clone());
    function.stack = body.function.stack;
    let mut insts: IndexVec<OpId, Inst> = body.ops.iter().map(Op::straight).collect();
    for (inst, op) in insts.iter_mut().zip(&body.ops) {
        inst.select(op.encodings[0].variant);
    }
    for web in body.webs.iter().filter(|web| matches!(web.storage, Storage::Rotating | Storage::Carried)) {
        let value = function.value_like(web.part.value);
        for end in web.reads.iter().map(|&read| body.reads[read].at).chain(web.writes.iter().copied()) {
            insts[end.op].operands[end.operand].part.value = value;
        }
    }
    (function, insts.raw)
}

/// Keeps the first copy, names its units, and turns it so that a pinned operation is in its row.
fn first_copy<'a>(
    context: &'a IiContext<'a>,
    limits: &Limits,
    timetable: &Timetable,
) -> Result<PartialSchedule<'a>, Failure> {
    let (body, crowded) = (context.body, Failure::Resources(None));
    let time = |op: OpId| timetable.cycles[Node::new(op.index())] as i32;
    let mut misfits =
        body.ops.iter_enumerated().filter_map(|(id, op)| Some(context.row(context.pinned_row(op)? - time(id))));
    let turn = misfits.next().unwrap_or(0);
    if misfits.any(|other| other != turn) {
        return Err(crowded);
    }
    // Name the units in the kernel's order of issue: row by row, and older iterations first.
    let mut ops: Vec<_> = body.ops.indices().collect();
    ops.sort_by_key(|&op| (context.row(time(op)), std::cmp::Reverse(time(op))));
    let issues: Vec<_> = ops.iter().map(|&op| (body.ops[op].encodings[0].class, context.row(time(op)))).collect();
    let alternatives = list::units::alternatives(body.machine, Table::modulo(body.machine, context.interval), &issues)
        .or(Err(crowded))?;

    // A partial schedule applies every rule to the repeating kernel. It must take each operation without an eviction.
    let mut partial = PartialSchedule::new(context, u32::MAX);
    for ((&op, (class, _)), alternative) in ops.iter().zip(issues).zip(alternatives) {
        let alternative =
            context.alternatives(class).iter().position(|known| known.position == alternative).ok_or(crowded)?;
        let placement = Placement { time: time(op) + turn, encoding: 0, alternative: alternative as u16 };
        if !partial.force(op, placement, &|_| 0).is_ok_and(|evicted| evicted.is_empty()) {
            return Err(crowded);
        }
    }
    partial.max_length = partial.max_length.min(limits.max_length.try_into().unwrap_or(i32::MAX));
    Ok(partial)
}
