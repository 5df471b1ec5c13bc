//! Writes an assignment into the function.

use index_vec::IndexVec;
use pipewright_mdl::RegUnit;
use rustc_hash::{FxHashMap, FxHashSet};

use super::assign::{Assignment, Passage};
use super::ranges::{AtomId, Ranges, StopId};
use super::recipes::written_units;
use super::stores;
use super::timeline::{Phase, Point, Position};
use crate::code::{BlockId, Function, Inst, Origin, Part, Reason, Value, ValueInfo};
use crate::machine::{copies, variants};
use crate::{Error, Frame, Lowering};

pub(super) fn rewrite(
    function: &mut Function<'_>,
    ranges: &Ranges,
    assignment: &Assignment,
    lowering: &dyn Lowering,
) -> Result<Frame, Error> {
    let (stores, reloads) = stores::transfers(ranges, assignment);
    let in_memory = stores.iter().chain(&reloads).map(|&stop| ranges[stop].atom);
    let (slots, spill_bytes) =
        stores::slots(function, ranges, in_memory.filter(|&atom| ranges[atom].recipe.is_empty()).collect());
    let mut writer = Writer {
        was_fixed: function.values.iter().map(|info| info.register.is_some()).collect(),
        function,
        ranges,
        assignment,
        lowering,
        slots,
        names: FxHashMap::default(),
        added: Vec::new(),
    };
    let needless = writer.needless_steps();
    stores.into_iter().try_for_each(|stop| writer.store(stop))?;
    ranges.stops.indices().try_for_each(|gap| writer.copy(gap))?;
    reloads.into_iter().filter(|stop| !needless.contains(stop)).try_for_each(|stop| writer.reload(stop))?;
    writer.rename();
    writer.splice(&needless.iter().map(|&stop| Position::of(ranges[stop].points.start).0).collect());
    Ok(Frame { spill_bytes, saved: function.preserved & written_units(function) })
}

struct Writer<'a, 'm> {
    function: &'a mut Function<'m>,
    ranges: &'a Ranges,
    assignment: &'a Assignment,
    lowering: &'a dyn Lowering,
    was_fixed: IndexVec<Value, bool>,
    slots: IndexVec<AtomId, u32>,
    /// The value that stands for some lanes of an old one at some unit.
    names: FxHashMap<(Part, RegUnit), Value>,
    /// The new instructions, each with the point at which it runs.
    added: Vec<(Point, Inst)>,
}

impl Writer<'_, '_> {
    /// `part` as it is named at `stop`: a part of a value that has the register.
    fn name(&mut self, stop: StopId, part: Part) -> Part {
        let knot = self.ranges[stop].knot;
        let (Some(unit), span) = (self.assignment.units[knot], self.ranges[knot].part) else { return part };
        // A value is made of whole registers of its class.
        let info = &self.function[part.value];
        let step = self.function.machine[info.class].lanes.max(1);
        let lane = span.lane - span.lane % step;
        let end = span.range().end.checked_next_multiple_of(step).unwrap_or(u8::MAX).min(info.lanes);
        let (covered, first) =
            (Part { lane, lanes: end - lane, ..span }, RegUnit(unit.0 - u16::from(span.lane - lane)));
        if covered.lanes == info.lanes && *self.function[part.value].register.get_or_insert(first) == first {
            return part;
        }
        let value = *self.names.entry((covered, first)).or_insert_with(|| {
            let info =
                ValueInfo { lanes: covered.lanes, register: Some(first), hint: None, ..self.function[part.value] };
            self.function.values.push(info)
        });
        Part { value, lane: part.lane - lane, lanes: part.lanes }
    }

    fn named(&mut self, stop: StopId) -> Part {
        self.name(stop, self.ranges.part(stop))
    }

    fn store(&mut self, stop: StopId) -> Result<(), Error> {
        let (from, slot) = (self.named(stop), self.slots[self.ranges[stop].atom]);
        let insts = copies::in_pieces(self.function, from, &|part, offset| {
            self.lowering.spill(self.function, part, slot + offset)
        });
        self.add(insts.ok_or_else(|| self.too_few(from))?, self.ranges[stop].points.end - 1, Reason::Spill)
    }

    fn reload(&mut self, stop: StopId) -> Result<(), Error> {
        let (to, atom, point) = (self.named(stop), self.ranges[stop].atom, self.ranges[stop].points.start);
        let recipe = &self.ranges[atom].recipe;
        for &step in recipe.iter().take_while(|&&step| step != stop) {
            let position = Position::of(self.ranges[step].points.start);
            let block = self.ranges.timeline.block(position.end() - 1);
            let index = position.0 - self.ranges.timeline.extents[block].position(0).0;
            let mut inst = self.function[block].insts[index as usize].clone();
            inst.operands.iter_mut().filter(|operand| operand.role.writes()).for_each(|operand| operand.part = to);
            inst.cycle = self.ranges.timeline.cycle(point);
            variants::select_fitting(self.function, &mut inst)?;
            self.added.push((point, inst));
        }
        if recipe.is_empty() {
            let insts = copies::in_pieces(self.function, to, &|part, offset| {
                self.lowering.reload(self.function, part, self.slots[atom] + offset)
            });
            self.add(insts.ok_or_else(|| self.too_few(to))?, point, Reason::Reload)?;
        }
        Ok(())
    }

    fn copy(&mut self, gap: StopId) -> Result<(), Error> {
        if let (Passage::Bridged(Some(position)), Some(before)) = (self.assignment.gaps[gap], self.ranges[gap].previous)
        {
            let (to, from) = (self.named(gap), self.named(before));
            let insts = copies::copy(self.function, self.lowering, to, from)?;
            self.add(insts, position.at(Phase::Move), Reason::Copy)?;
        }
        Ok(())
    }

    fn add(&mut self, insts: Vec<Inst>, point: Point, reason: Reason) -> Result<(), Error> {
        for mut inst in insts {
            (inst.origin, inst.cycle) = (Origin::Added(reason), self.ranges.timeline.cycle(point));
            variants::select_fitting(self.function, &mut inst)?;
            self.added.push((point, inst));
        }
        Ok(())
    }

    fn too_few(&self, part: Part) -> Error {
        Error::TooFewRegisters(self.function.machine[self.function[part.value].class].name.to_string())
    }

    /// The steps of recipes whose result is only ever computed again.
    fn needless_steps(&self) -> FxHashSet<StopId> {
        let mut needless = FxHashSet::default();
        for &step in self.ranges.atoms.iter().flat_map(|atom| atom.recipe.iter().rev()) {
            let is_unread = |next: StopId| self.assignment.gaps[next] == Passage::Spilled || needless.contains(&next);
            if self.ranges[step].next.is_some_and(is_unread) {
                needless.insert(step);
            }
        }
        needless
    }

    fn rename(&mut self) {
        let ranges = self.ranges;
        let mut stops = ranges.operands.iter().chain(&ranges.ends).copied();
        let mut next = |writer: &mut Self, part: Part| {
            let stop = if writer.was_fixed[part.value] { None } else { stops.next() };
            stop.map_or(part, |stop| writer.name(stop, part))
        };
        for block in self.function.layout().collect::<Vec<_>>() {
            if self.function[block].pipelined.is_some() {
                self.rename_pipelined(block);
                continue;
            }
            let mut insts = std::mem::take(&mut self.function[block].insts);
            insts
                .iter_mut()
                .flat_map(|inst| &mut inst.operands)
                .for_each(|operand| operand.part = next(self, operand.part));
            self.function[block].insts = insts;
        }
        let (mut inputs, mut outputs) = (self.function.inputs.clone(), self.function.outputs.clone());
        inputs.iter_mut().chain(&mut outputs).for_each(|value| *value = next(self, self.function.whole(*value)).value);
        (self.function.inputs, self.function.outputs) = (inputs, outputs);
    }

    fn rename_pipelined(&mut self, id: BlockId) {
        let (ranges, mut block) = (self.ranges, std::mem::take(&mut self.function[id]));
        let operands =
            block.insts.iter_mut().flat_map(|inst| &mut inst.operands).map(|operand| &mut operand.part.value);
        let listed =
            block.pipelined.iter_mut().flat_map(|pipelined| pipelined.reads.iter_mut().chain(&mut pipelined.writes));
        for value in operands.chain(listed) {
            if let Ok(index) = ranges.pipelined.binary_search_by_key(value, |&stop| ranges.part(stop).value) {
                *value = self.name(ranges.pipelined[index], self.function.whole(*value)).value;
            }
        }
        self.function[id] = block;
    }

    /// Puts the new instructions in their places, and drops those at `needless` and the copies that do nothing.
    fn splice(&mut self, needless: &FxHashSet<u32>) {
        self.added.sort_by_key(|&(point, _)| point);
        let mut added = std::mem::take(&mut self.added).into_iter().peekable();
        for block in self.function.layout().collect::<Vec<_>>() {
            if self.function[block].pipelined.is_some() {
                continue;
            }
            let extent = self.ranges.timeline.extents[block];
            let old = std::mem::take(&mut self.function[block].insts);
            let mut insts = Vec::with_capacity(old.len());
            let mut add_before = |end: Point, insts: &mut Vec<Inst>| {
                insts.extend(std::iter::from_fn(|| added.next_if(|&(point, _)| point < end)).map(|(_, inst)| inst));
            };
            for (index, inst) in old.into_iter().enumerate() {
                add_before(extent.position(index).at(Phase::Read), &mut insts);
                let is_idle =
                    inst.as_copy().is_some_and(|(to, from)| self.function.register(to) == self.function.register(from));
                if !is_idle && !needless.contains(&extent.position(index).0) {
                    insts.push(inst);
                }
            }
            add_before(extent.foot.end(), &mut insts);
            self.function[block].insts = insts;
        }
    }
}
