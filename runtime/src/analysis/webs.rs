//! Renaming: gives each web of definitions and uses a value of its own.

use std::ops::Range;

use index_vec::{IndexVec, index_vec};
use pipewright_mdl::{RegClassId, RegSet, RegUnit};
use rustc_hash::FxHashMap;

use super::{Cfg, Lane, Liveness, UnionFind};
use crate::code::{BlockId, Function, Inst, Part, Value, ValueInfo};

/// Splits every value that has no register into its independent webs.
///
/// A web is the writes and reads of lanes that data flow connects. Lanes that one operand names, or
/// [joined](crate::code::Operand::is_joined) operands, are in one web. A web that covers only some lanes of its value
/// becomes a narrower value, of a class that fits and with its hint moved along. Inputs and outputs keep their width,
/// and the values of pipelined blocks stay as they are.
pub fn split_webs(function: &mut Function<'_>) {
    let cfg = Cfg::of(function);
    let liveness = Liveness::with_cfg(function, &cfg);
    let Webs { mut sets, mentions, .. } = Webs::of(function, &cfg, &liveness);

    // Each web becomes a value that spans all the lanes which its operands name.
    let mut spans: Vec<Option<Part>> = vec![None; sets.len()];
    for &(node, part) in &mentions {
        let span = &mut spans[sets.find(node)];
        *span = Some(span.map_or(part, |span| span.hull(part)));
    }
    let mut namer = Namer { is_taken: index_vec![false; function.values.len()], classes: FxHashMap::default() };
    let names: Vec<_> = spans.into_iter().map(|span| span.map(|span| namer.name(function, span))).collect();
    let mut renamed = mentions.iter().map(|&(node, part)| match names[sets.find(node)] {
        Some((value, first)) => Part { value, lane: part.lane - first, lanes: part.lanes },
        None => part,
    });

    // The same order in which `Webs::of` met them.
    let is_split = splittable(function);
    let mut rename = |part: Part| if is_split[part.value] { renamed.next().unwrap_or(part) } else { part };
    for block in function.layout().collect::<Vec<_>>() {
        for operand in function[block].insts.iter_mut().flat_map(|inst| &mut inst.operands) {
            operand.part = rename(operand.part);
        }
    }
    for value in function.inputs.iter_mut().chain(&mut function.outputs) {
        *value = rename(Part { value: *value, lane: 0, lanes: 0 }).value;
    }
}

impl Part {
    /// The least part of its value that covers `other` too.
    pub(crate) fn hull(self, other: Self) -> Self {
        let lane = self.lane.min(other.lane);
        Self { lane, lanes: self.range().end.max(other.range().end) - lane, ..self }
    }
}

/// Whether each value may be split: it has no register, and no pipelined block names it.
fn splittable(function: &Function<'_>) -> IndexVec<Value, bool> {
    let mut is_split: IndexVec<Value, bool> =
        function.values.iter().map(|info| info.register.is_none() && info.lanes > 0).collect();
    for block in function.layout().map(|block| &function[block]) {
        let Some(pipelined) = &block.pipelined else { continue };
        let named = block.insts.iter().flat_map(|inst| &inst.operands).map(|operand| &operand.part.value);
        for &value in named.chain(&pipelined.reads).chain(&pipelined.writes) {
            is_split[value] = false;
        }
    }
    is_split
}

/// A node stands for one write, or for what a lane holds at the start of a block.
struct Webs<'a> {
    liveness: &'a Liveness,
    is_split: IndexVec<Value, bool>,
    sets: UnionFind,
    /// The node that each lane holds at the point reached.
    held: IndexVec<Lane, usize>,
    /// Each operand in the order of the code, then each input and output, with a node of its web.
    mentions: Vec<(usize, Part)>,
}

impl<'a> Webs<'a> {
    fn of(function: &Function<'_>, cfg: &Cfg, liveness: &'a Liveness) -> Self {
        let (is_split, held) = (splittable(function), index_vec![0; liveness.lanes().count()]);
        // The first nodes are for the lanes that are live into each block, one block after another.
        let (mut first_nodes, mut nodes): (IndexVec<BlockId, usize>, _) = (IndexVec::new(), 0);
        for block in function.blocks.indices() {
            first_nodes.push(nodes);
            nodes += liveness.live_in(block).lanes().len();
        }
        let mut webs = Self { liveness, is_split, sets: UnionFind::with_len(nodes), held, mentions: Vec::new() };
        let entering = |block: BlockId| liveness.live_in(block).lanes().iter().copied().zip(first_nodes[block]..);

        let mut outputs = Vec::new();
        for block in function.layout() {
            webs.enter(entering(block));
            for inst in &function[block].insts {
                webs.step(inst);
            }
            // What a lane holds at the end is one web with what it holds at the start of each successor.
            for (lane, node) in cfg.successors(block).iter().flat_map(|&next| entering(next)) {
                if liveness.lanes().part(lane).is_some_and(|part| webs.is_split[part.value]) {
                    webs.sets.union(webs.held[lane], node);
                }
            }
            if function[block].next.is_none() {
                outputs = webs.ends(function, &function.outputs, |part| liveness.live_out(block).overlaps(part));
            }
        }
        webs.enter(entering(Function::ENTRY));
        let inputs = webs.ends(function, &function.inputs, |part| liveness.live_in(Function::ENTRY).overlaps(part));
        webs.mentions.extend(inputs.into_iter().chain(outputs));
        webs
    }

    fn enter(&mut self, entering: impl Iterator<Item = (Lane, usize)>) {
        for (lane, node) in entering {
            self.held[lane] = node;
        }
    }

    /// Gives each operand of `inst` a node. A read joins it to what its lanes hold, and a write makes them hold it.
    fn step(&mut self, inst: &Inst) {
        let first = self.mentions.len();
        let mut previous = None;
        for operand in &inst.operands {
            if !self.is_split[operand.part.value] {
                previous = None;
                continue;
            }
            let joined =
                previous.filter(|&(_, part): &(_, Part)| operand.is_joined && part.value == operand.part.value);
            let node = joined.map_or_else(|| self.sets.add(), |(node, _)| node);
            for lane in self.liveness.lanes().of_part(operand.part).filter(|_| operand.role.needs_value()) {
                self.sets.union(self.held[lane], node);
            }
            previous = Some((node, operand.part));
            self.mentions.extend(previous);
        }
        // The writes come last, since every read sees what was there before the instruction.
        let operands = inst.operands.iter().filter(|operand| self.is_split[operand.part.value]);
        for (_, &(node, part)) in operands.zip(&self.mentions[first..]).filter(|(operand, _)| operand.role.writes()) {
            for lane in self.liveness.lanes().of_part(part) {
                self.held[lane] = node;
            }
        }
    }

    /// The mentions of `values` as inputs or outputs, at the point reached.
    fn ends(
        &mut self,
        function: &Function<'_>,
        values: &[Value],
        is_live: impl Fn(Part) -> bool,
    ) -> Vec<(usize, Part)> {
        let mut mentions = Vec::new();
        for whole in values.iter().filter(|&&value| self.is_split[value]).map(|&value| function.whole(value)) {
            let node = self.sets.add();
            let live = whole.range().map(|lane| Part { lane, lanes: 1, ..whole }).filter(|&part| is_live(part));
            for lane in live.flat_map(|part| self.liveness.lanes().of_part(part)) {
                self.sets.union(self.held[lane], node);
            }
            mentions.push((node, whole));
        }
        mentions
    }
}

/// Makes the value for each web.
struct Namer {
    /// Whether some web has kept the value's own name.
    is_taken: IndexVec<Value, bool>,
    classes: FxHashMap<(RegClassId, u8, u8, u8), Option<RegClassId>>,
}

impl Namer {
    /// The value for a web that covers `span`, and the lane of the old value at which it starts.
    fn name(&mut self, function: &mut Function<'_>, span: Part) -> (Value, u8) {
        let info = function[span.value].clone();
        let (class, lanes) = self.narrowed(function, &info, span.range());
        if lanes.len() == usize::from(info.lanes) && !std::mem::replace(&mut self.is_taken[span.value], true) {
            return (span.value, 0);
        }
        let hint = info.hint.map(|first| first.plus(lanes.start));
        (function.values.push(ValueInfo { class, lanes: lanes.len() as u8, hint, ..info }), lanes.start)
    }

    /// The class for `lanes` of a value, and those lanes widened to the least registers that have one.
    fn narrowed(&mut self, function: &Function<'_>, info: &ValueInfo, lanes: Range<u8>) -> (RegClassId, Range<u8>) {
        let whole = 0..info.lanes;
        // Round the lanes out to multiples of 1, 2, 4 and so on, until a class fits or they are the whole value.
        let widened = (0..u8::BITS).map(|shift| 1 << shift).map(|step: u16| {
            let (start, end) = (u16::from(lanes.start), u16::from(lanes.end));
            (start - start % step) as u8..end.next_multiple_of(step).min(info.lanes.into()) as u8
        });
        let mut classes = widened.take_while(|lanes| *lanes != whole).filter_map(|lanes| {
            let known = self.classes.entry((info.class, info.lanes, lanes.start, lanes.end));
            Some(((*known.or_insert_with(|| class_of_part(function, info, lanes.clone())))?, lanes))
        });
        classes.next().unwrap_or((info.class, whole))
    }
}

/// The class of the widest registers that tile `lanes` of a value wherever it lies; of those, the largest.
pub(crate) fn class_of_part(function: &Function<'_>, info: &ValueInfo, lanes: Range<u8>) -> Option<RegClassId> {
    let class = &function.machine[info.class];
    let units = class.units();
    // Where the value can start, and from that where these lanes can.
    let fitting = (0..info.lanes).fold(class.starts, |starts, lane| starts & units.shifted_down(lane));
    let starts = if fitting.is_empty() { class.starts.iter().take(1).collect() } else { fitting };
    let moved: RegSet = starts.iter().map(|first| first.plus(lanes.start)).collect();
    let last = |first: RegUnit| first.plus(lanes.len().saturating_sub(1) as u8);
    let candidates = function.machine.registers.classes.iter().enumerate().rev().filter(|(_, other)| {
        lanes.len().checked_rem(other.lanes.into()) == Some(0) && (moved - other.starts).is_empty() && {
            let theirs = other.units();
            (theirs - units).is_empty() && moved.iter().all(|first| theirs.contains(last(first)))
        }
    });
    candidates.max_by_key(|(_, other)| (other.lanes, other.starts.len())).map(|(index, _)| RegClassId(index as u16))
}
