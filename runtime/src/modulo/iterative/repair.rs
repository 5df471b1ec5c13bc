//! Finds a kernel by repairing a schedule that is complete but illegal.
//!
//! Placing operations one by one fails where registers are short: each early choice of a side or a time is made blind, and
//! is paid for later with copies and long lives. Here every operation has a placement from the start, and no copy is made.
//! An operation that breaks a rule moves to where it breaks the fewest. If it can do no better, the rules that it breaks
//! gain weight, until moving a neighbour instead is cheaper. This is the breakout method, after Morris.
//!
//! Every cycle that a value waits for its reader costs a little too, and that keeps the registers few.

use index_vec::{IndexVec, index_vec};

use crate::modulo::body::{End, OpId, Rule, Storage};
use crate::modulo::context::IiContext;
use crate::modulo::emit::{self, PendingKernel};
use crate::modulo::partial::{PartialSchedule, Placement};
use crate::random::Random;

// The constants were tuned on FFT butterflies of about a hundred instructions.

/// What a broken rule costs at first: a cycle too few or a unit taken twice; and two sides that disagree.
const CLASH: i32 = 8;
const WRONG_SIDE: i32 = 16;
/// What a rule gains in weight each time that it holds an operation up.
const GAIN: i32 = 4;
/// What a cycle of waiting costs at first, and at most once registers have run out.
const WAITING: std::ops::RangeInclusive<i32> = 2..=4;
/// How far an operation may move at once: in cycles, or in intervals if its row is pinned.
const REACH: i32 = 3;
/// In one sweep of so many, also the operations that break no rule move; and in one of so many, weights fade.
const TIDY: u32 = 8;
const FADE: u32 = 32;
/// The searches that share the work for one interval.
const STARTS: u64 = 5;

/// What two operations demand of each other.
struct Link {
    ends: [OpId; 2],
    /// For each pair of their encodings: the least that the second's time may exceed the first's by, if that is limited,
    /// and whether their sides disagree.
    demands: Vec<(Option<i32>, bool)>,
    /// Whether a value waits in a register from the one to the other.
    is_flow: bool,
    /// What it costs to be a cycle short, and then what it costs to disagree.
    weights: [i32; 2],
}

struct Repair<'a> {
    context: &'a IiContext<'a>,
    /// Every time is below this, and none is negative.
    length: i32,
    placements: Placements,
    links: Vec<Link>,
    links_of: IndexVec<OpId, Vec<usize>>,
    /// For each unit in each row, how many hold it, and what it costs to join them.
    cells: Vec<(i32, i32)>,
    random: Random,
    work: u64,
    /// What a cycle of waiting costs.
    waiting: i32,
}

/// The placements of all operations.
pub(super) type Placements = IndexVec<OpId, Placement>;

/// A kernel of at most `max_length` cycles, if one turns up within `work`.
///
/// A search that is slow to succeed has mostly settled on poor sides, so there are several. The first starts from
/// `known`, which suited a longer interval, and the kernel's own placements are left there.
pub(super) fn search(
    context: &IiContext<'_>,
    max_length: u32,
    work: u64,
    known: &mut Option<Placements>,
) -> Option<PendingKernel> {
    (0..STARTS).find_map(|seed| {
        let mut repair = Repair::new(context, max_length, seed, known.as_ref().filter(|_| seed == 0))?;
        let kernel = run(&mut repair, max_length, work / STARTS)?;
        *known = Some(repair.placements);
        Some(kernel)
    })
}

fn run(repair: &mut Repair<'_>, max_length: u32, work: u64) -> Option<PendingKernel> {
    for sweep in 1.. {
        let mut is_legal = true;
        for op in repair.placements.indices() {
            let is_at_fault = repair.is_at_fault(op);
            if is_at_fault || sweep % TIDY == 0 {
                repair.move_to_best(op);
            }
            is_legal &= !is_at_fault;
        }
        // A move that only shortens a life may have broken a rule, so the sweep that finds none makes no move.
        if is_legal && sweep % TIDY != 0 {
            match repair.kernel(max_length) {
                Some(kernel) => return Some(kernel),
                None => repair.shake(),
            }
        }
        if sweep % FADE == 0 {
            repair.fade();
        }
        if repair.work > work {
            break;
        }
    }
    None
}

impl<'a> Repair<'a> {
    /// Starts each operation where it is `known`, or else halfway through its slack, in any encoding. `None` if one has no
    /// encoding at this interval.
    fn new(context: &'a IiContext<'a>, max_length: u32, seed: u64, known: Option<&Placements>) -> Option<Self> {
        let (body, interval) = (context.body, context.interval);
        let length = (context.least_length() + 3 * interval).min(max_length.try_into().unwrap_or(i32::MAX));
        let mut repair = Self {
            context,
            length,
            placements: IndexVec::new(),
            links: Vec::new(),
            links_of: index_vec![Vec::new(); body.ops.len()],
            cells: vec![(0, CLASH); interval as usize * body.machine.units.len()],
            random: Random(seed),
            work: 0,
            waiting: *WAITING.start(),
        };
        for (id, op) in body.ops.iter_enumerated() {
            let usable = (0..op.encodings.len()).filter(|&at| !context.alternatives(op.encodings[at].class).is_empty());
            let usable: Vec<usize> = usable.collect();
            let (encoding, middle) =
                match known.map(|known| known[id]).filter(|own| usable.contains(&own.encoding.into())) {
                    Some(own) => (own.encoding, own.time.min(length - 1)),
                    None => {
                        let encoding = *usable.get(repair.random.below(usable.len()))? as u16;
                        (encoding, (context.asap[id] + length - 1 - context.height[id]) / 2)
                    }
                };
            let time = context.pinned_row(op).map_or(middle, |row| middle - context.row(middle) + row);
            repair.placements.push(Placement { time, encoding, alternative: 0 });
            repair.book(id, 1);
        }
        for edge in &body.edges {
            let span = body.distance(edge, context.unroll) * interval;
            let gap = |encodings| Some(body.latency(edge, context.unroll, encodings) - span);
            // A value that flows along an edge waits in a register, on a side that both ends have to reach.
            let is_flow = edge.rule == Rule::Flow;
            repair.link([edge.from, edge.to], gap, is_flow, is_flow);
        }
        // The results of one web share a register, so they have to be on one side.
        for web in body.webs.iter().filter(|web| web.storage != Storage::Machine) {
            web.writes.windows(2).for_each(|pair| repair.link([pair[0], pair[1]], |_| None, true, false));
        }
        Some(repair)
    }

    fn link(&mut self, ends: [End; 2], gap: impl Fn((usize, usize)) -> Option<i32>, shares_side: bool, is_flow: bool) {
        let [from, to] = ends.map(|end| &self.context.body.ops[end.op].encodings);
        let pairs = (0..from.len()).flat_map(|first| (0..to.len()).map(move |second| (first, second)));
        let demand = |(first, second): (usize, usize)| {
            let agree = from[first].sides[ends[0].operand].meets(to[second].sides[ends[1].operand]);
            (gap((first, second)), shares_side && !agree)
        };
        let ends = ends.map(|end| end.op);
        self.links_of[ends[0]].push(self.links.len());
        self.links_of[ends[1]].extend((ends[0] != ends[1]).then_some(self.links.len()));
        self.links.push(Link { ends, demands: pairs.map(demand).collect(), is_flow, weights: [CLASH, WRONG_SIDE] });
    }

    /// The positions in `cells` of what `op` holds at `placement`.
    fn cells_of(&self, op: OpId, placement: Placement) -> impl Iterator<Item = usize> + use<'a> {
        let (context, body) = (self.context, self.context.body);
        let class = body.ops[op].encodings[usize::from(placement.encoding)].class;
        let cells = context.alternatives(class)[usize::from(placement.alternative)].cells.iter();
        let units = body.machine.units.len();
        cells.map(move |cell| context.row(placement.time + i32::from(cell.cycle)) as usize * units + cell.unit.index())
    }

    fn book(&mut self, op: OpId, sign: i32) {
        self.cells_of(op, self.placements[op]).for_each(|cell| self.cells[cell].0 += sign);
    }

    /// With `op` at `placement`: the cycles that `link` has to spare, and whether its sides disagree.
    #[inline]
    fn state(&self, link: &Link, op: OpId, placement: Placement) -> (i32, bool) {
        let [from, to] = link.ends.map(|end| if end == op { placement } else { self.placements[end] });
        let row = usize::from(from.encoding) * self.context.body.ops[link.ends[1]].encodings.len();
        let (gap, disagree) = link.demands[row + usize::from(to.encoding)];
        (gap.map_or(0, |gap| to.time - from.time - gap), disagree)
    }

    fn is_at_fault(&mut self, op: OpId) -> bool {
        let placement = self.placements[op];
        self.work += self.links_of[op].len() as u64;
        let mut states = self.links_of[op].iter().map(|&link| self.state(&self.links[link], op, placement));
        states.any(|(spare, disagree)| spare < 0 || disagree)
            || self.cells_of(op, placement).any(|cell| self.cells[cell].0 > 1)
    }

    /// Moves `op` to the cheapest placement near it. If that is no cheaper, the rules that it breaks there gain weight.
    fn move_to_best(&mut self, op: OpId) {
        let (context, old) = (self.context, self.placements[op]);
        let source = &context.body.ops[op];
        self.book(op, -1);
        // Its distance from the end of the kernel pins its row, so such an operation moves by whole intervals.
        let step = if source.before_end.is_some() { context.interval } else { 1 };
        let times =
            (-REACH..=REACH).map(|steps| old.time + steps * step).filter(|time| (0..self.length).contains(time));
        let (mut best, mut least, mut ties, mut old_cost) = (old, i32::MAX, 0, i32::MAX);
        for (time, (encoding, own)) in times.flat_map(|time| (0..).zip(&source.encodings).map(move |own| (time, own))) {
            let placement = Placement { time, encoding, alternative: 0 };
            let price = |&link: &usize| {
                let link @ Link { weights, .. } = &self.links[link];
                let (spare, disagree) = self.state(link, op, placement);
                let timing =
                    if spare < 0 { -spare * weights[0] } else { spare * i32::from(link.is_flow) * self.waiting };
                timing + i32::from(disagree) * weights[1]
            };
            let links: i32 = self.links_of[op].iter().map(price).sum();
            self.work += self.links_of[op].len() as u64;
            if links > least && (time, encoding) != (old.time, old.encoding) {
                continue;
            }
            for alternative in 0..context.alternatives(own.class).len() as u16 {
                let placement = Placement { alternative, ..placement };
                let cost = links
                    + self.cells_of(op, placement).map(|cell| self.cells[cell].0 * self.cells[cell].1).sum::<i32>();
                self.work += 2;
                old_cost = if placement == old { cost } else { old_cost };
                // Reservoir sampling: each of the cheapest placements is as likely to be kept.
                ties = if cost < least { 1 } else { ties + usize::from(cost == least) };
                if cost <= least && self.random.below(ties) == 0 {
                    (best, least) = (placement, cost);
                }
            }
        }
        self.placements[op] = best;
        if least >= old_cost {
            self.add_weight(op);
        }
        self.book(op, 1);
    }

    /// Makes the rules dearer that `op`, which is not booked, breaks where it is.
    fn add_weight(&mut self, op: OpId) {
        let placement = self.placements[op];
        for &link in &self.links_of[op] {
            let (spare, disagree) = self.state(&self.links[link], op, placement);
            self.links[link].weights[0] += GAIN * i32::from(spare < 0);
            self.links[link].weights[1] += GAIN * i32::from(disagree);
        }
        self.cells_of(op, placement).for_each(|cell| self.cells[cell].1 += GAIN * self.cells[cell].0.min(1));
    }

    /// Takes back an eighth of the weight that has been gained, since old conflicts say little of today's.
    fn fade(&mut self) {
        let fade = |weight: &mut i32, least: i32| *weight -= (*weight - least + 7) / 8;
        self.cells.iter_mut().for_each(|cell| fade(&mut cell.1, CLASH));
        for link in &mut self.links {
            fade(&mut link.weights[0], CLASH);
            fade(&mut link.weights[1], WRONG_SIDE);
        }
    }

    /// Leaves a legal schedule that was of no use, by moving a few operations a cycle. Mostly it lacked registers.
    fn shake(&mut self) {
        self.waiting = (self.waiting + 1).min(*WAITING.end());
        for _ in 0..self.placements.len().div_ceil(8) {
            let op = OpId::new(self.random.below(self.placements.len()));
            if self.context.body.ops[op].before_end.is_none() {
                self.book(op, -1);
                self.placements[op].time = (self.placements[op].time + 1).min(self.length - 1);
                self.book(op, 1);
            }
        }
    }

    /// The kernel, unless it breaks a rule that the search does not know of: the registers, read ports and constraints.
    fn kernel(&mut self, max_length: u32) -> Option<PendingKernel> {
        self.work += 100 * self.links.len() as u64;
        let mut partial = PartialSchedule::new(self.context, max_length);
        for (op, &placement) in self.placements.iter_enumerated() {
            partial.force(op, placement, &|_| 0).ok().filter(|evicted| evicted.is_empty())?;
        }
        emit::kernel(&partial).ok()
    }
}
