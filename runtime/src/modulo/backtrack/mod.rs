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
use super::body::{Body, Copies, Op, OpId, Statement, Storage};
use super::emit::{self, Draft};
use super::layout::{Layout, Spot};
use super::period::{self, Period};
use super::{Failure, Limits, Loop, Order, Refusal, Report};
use crate::code::{Function, Inst};
use crate::graph::{Graph, Node};
use crate::list::{self, CriticalPath, Scheduler, Timetable};
use crate::machine::reservations::Table;

/// The most instructions in all copies of the body together.
const MAX_NODES: usize = 4_000;

/// The most intervals that are tried one by one. After them the steps grow.
const PATIENCE: u32 = 24;

/// The kernel at the first of `intervals` that has one.
pub(super) fn search(
    function: &Function<'_>,
    request: &Loop<'_>,
    statements: &[Statement],
    intervals: RangeInclusive<u32>,
    report: &mut Report,
) -> Result<Option<Draft>, Refusal> {
    let mut body = Body::new(function, request, statements, Copies::AsWritten)?;
    let mut balancer = Balancer::new(&body);
    let (least, greatest) = intervals.into_inner();
    let next = |interval: &u32| Some(interval + 1 + (interval - least) / PATIENCE);
    for interval in std::iter::successors(Some(least), next).take_while(|&interval| interval <= greatest) {
        balancer.balance(&mut body, interval)?;
        if let Some(draft) = report.note(interval, attempt(&body, request, interval)) {
            return Ok(Some(draft));
        }
    }
    Ok(None)
}

/// Tries one interval, for a `body` whose operations have one encoding each.
fn attempt(body: &Body<'_>, request: &Loop<'_>, interval: u32) -> Result<Draft, Failure> {
    let period = Period::new(body, interval, 1).map_err(|cycle| period::blame(body, &cycle))?;
    if let Some(failure) = period.obstacle(&request.limits) {
        return Err(failure);
    }
    let timetable = schedule_copies(&period, request)?;
    emit::draft(&first_copy(&period, &request.limits, &timetable)?)
}

/// List-schedules the copies. Operation `i` of copy `k` is node `k × ops + i`.
pub(super) fn schedule_copies(period: &Period<'_>, request: &Loop<'_>) -> Result<Timetable, Failure> {
    let (body, interval) = (period.body, period.interval as u32);
    let (function, insts) = renamed(body);
    let single = Graph::ordered(&function, &insts, 1, body.mode, &[], request.memory);
    let once = Scheduler::new(&single).complete(&mut CriticalPath);
    let length = once.cycles.iter().fold(period.least_length() as u32, |length, &cycle| length.max(cycle + 1));
    let stages = length / interval + 2;
    let copies = stages as usize + 1;
    if copies * insts.len() > MAX_NODES {
        return Err(Failure::Length);
    }

    let is_sound = |order: &&Order| order.earlier < insts.len() && order.distance as usize <= copies;
    let clamped = |order: &Order| Order { latency: order.latency.clamp(-1 << 10, 1 << 10), ..*order };
    let orders: Vec<_> = request.orders.iter().filter(is_sound).map(clamped).collect();
    let graph = Graph::ordered(&function, &insts, copies, body.mode, &orders, request.memory);
    let limits = list::Limits { misses: request.limits.misses, last_cycle: stages * interval - 1, work: u64::MAX };
    let mut scheduler = Scheduler::new(&graph).limit(limits);
    for follower in graph.nodes().skip(insts.len()) {
        scheduler = scheduler.tie(follower - insts.len(), follower, interval);
    }
    for (op, &head) in period.heads.iter_enumerated() {
        scheduler = scheduler.hold(Node::new(op.index()), head as u32);
    }
    scheduler.run(&mut CriticalPath).map_err(|failure| match failure {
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
fn first_copy<'a>(period: &'a Period<'a>, limits: &Limits, timetable: &Timetable) -> Result<Layout<'a>, Failure> {
    let (body, crowded) = (period.body, Failure::Resources(None));
    let time = |op: OpId| timetable.cycles[Node::new(op.index())] as i32;
    let mut misfits =
        body.ops.iter_enumerated().filter_map(|(id, op)| Some(period.row(period.pinned_row(op)? - time(id))));
    let turn = misfits.next().unwrap_or(0);
    if misfits.any(|other| other != turn) {
        return Err(crowded);
    }
    let mut ops: Vec<_> = body.ops.indices().collect();
    ops.sort_by_key(|&op| (period.row(time(op)), std::cmp::Reverse(time(op))));
    let issues: Vec<_> = ops.iter().map(|&op| (body.ops[op].encodings[0].class, period.row(time(op)) as i32)).collect();
    let alternatives = list::units::alternatives(body.machine, Table::modulo(body.machine, period.interval), &issues)
        .or(Err(crowded))?;

    let mut layout = Layout::new(period, u32::MAX);
    for ((&op, (class, _)), alternative) in ops.iter().zip(issues).zip(alternatives) {
        let way = period.ways(class).iter().position(|way| way.alternative == alternative).ok_or(crowded)?;
        let spot = Spot { time: time(op) + turn as i32, encoding: 0, way: way as u16 };
        layout.force(op, spot, &|_| 0).filter(|evicted| evicted.is_empty()).ok_or(crowded)?;
    }
    layout.max_length = layout.max_length.min(limits.max_length.try_into().unwrap_or(i32::MAX));
    Ok(layout)
}
