//! Writes an assignment into the function.

use index_vec::IndexVec;
use log::debug;
use pipewright_mdl::RegUnit;
use rustc_hash::{FxHashMap, FxHashSet};

use super::assign::{Assignment, Route};
use super::points::{Point, Position, Slot};
use super::ranges::{Ranges, SegmentId, SubRangeId, UseId};
use super::remat::written_units;
use super::stores;
use crate::code::{Function, Inst, Origin, Part, Reason, Value, ValueInfo};
use crate::machine::{copies, variants};
use crate::{Error, Frame, Lowering};

/// Names the registers and adds the stores, copies and reloads. It fails if `lowering` cannot write one of them.
pub(super) fn rewrite(
    function: &mut Function<'_>,
    ranges: &Ranges,
    assignment: &Assignment,
    lowering: &dyn Lowering,
) -> Result<Frame, Error> {
    let (stores, reloads) = stores::transfers(ranges, assignment);
    let spilled = stores.iter().chain(&reloads).map(|&at| ranges[at].subrange);
    let (slots, spill_bytes) =
        stores::slots(function, ranges, spilled.filter(|&id| ranges[id].remat.is_empty()).collect());
    debug!("{} stores and {} reloads, with a spill area of {spill_bytes} bytes", stores.len(), reloads.len());

    let was_fixed = function.values.iter().map(|info| info.register.is_some()).collect();
    let (names, added) = Default::default();
    let mut writer = Writer { function, ranges, assignment, lowering, was_fixed, slots, names, added };
    let dead = writer.dead_remat_steps();
    stores.into_iter().try_for_each(|at| writer.store(at))?;
    ranges.uses.indices().try_for_each(|segment| writer.split_copy(segment))?;
    reloads.into_iter().filter(|at| !dead.contains(at)).try_for_each(|at| writer.reload(at))?;
    writer.rename();
    // Constants that nothing reads go, and so do copies that do nothing.
    let dead: FxHashSet<u32> = dead.iter().map(|&at| Position::of(ranges[at].points.start).0).collect();
    splice(writer.function, ranges, writer.added, |function, position, inst| {
        let is_idle = inst.as_copy().is_some_and(|(to, from)| function.register(to) == function.register(from));
        !is_idle && !dead.contains(&position.0)
    });
    Ok(Frame { spill_bytes, saved: function.preserved & written_units(function) })
}

struct Writer<'a, 'm> {
    function: &'a mut Function<'m>,
    ranges: &'a Ranges,
    assignment: &'a Assignment,
    lowering: &'a dyn Lowering,
    /// Whether each value was a machine register before any got one here.
    was_fixed: IndexVec<Value, bool>,
    /// The offset of each spilled subrange in the spill area.
    slots: IndexVec<SubRangeId, u32>,
    /// The value that stands for some lanes of an old one at some unit.
    names: FxHashMap<(Part, RegUnit), Value>,
    /// The new instructions, each with the point at which it runs.
    added: Vec<(Point, Inst)>,
}

impl Writer<'_, '_> {
    /// `part` as it is named at the use point `at`: a part of a value that has the register.
    ///
    /// A value has one register, so one that is split needs a new value for each further place in which it lies.
    fn name(&mut self, at: UseId, part: Part) -> Part {
        let tied = self.ranges[at].tied;
        let (Some(unit), span) = (self.assignment.units[tied], self.ranges[tied].part) else { return part };
        // A value is made of whole registers of its class, so widen the tied lanes to those.
        let info = &self.function[part.value];
        let step = self.function.machine[info.class].lanes.max(1);
        let lane = span.lane - span.lane % step;
        let end = span.range().end.checked_next_multiple_of(step).unwrap_or(u8::MAX).min(info.lanes);
        let widened = Part { lane, lanes: end - lane, ..span };
        let first = RegUnit(unit.0 - u16::from(span.lane - lane));
        // The first register that is found for all of the value becomes the old value's own.
        if widened.lanes == info.lanes && *self.function[part.value].register.get_or_insert(first) == first {
            return part;
        }
        let value = *self.names.entry((widened, first)).or_insert_with(|| {
            let info =
                ValueInfo { lanes: widened.lanes, register: Some(first), hint: None, ..self.function[part.value] };
            self.function.values.push(info)
        });
        Part { value, lane: part.lane - lane, lanes: part.lanes }
    }

    /// The subrange of `at`, as it is named there.
    fn named(&mut self, at: UseId) -> Part {
        self.name(at, self.ranges.part(at))
    }

    fn store(&mut self, at: UseId) -> Result<(), Error> {
        let (from, slot) = (self.named(at), self.slots[self.ranges[at].subrange]);
        let spill = |part, offset| self.lowering.spill(self.function, part, slot + offset);
        let insts = copies::in_pieces(self.function, from, &spill).ok_or_else(|| self.too_few(from))?;
        self.add(insts, self.ranges[at].points.end - 1, Some(Reason::Spill))
    }

    fn reload(&mut self, at: UseId) -> Result<(), Error> {
        let (ranges, to) = (self.ranges, self.named(at));
        let (steps, point) = (&ranges.subrange(at).remat, ranges[at].points.start);
        if steps.is_empty() {
            let reload =
                |part, offset| self.lowering.reload(self.function, part, self.slots[ranges[at].subrange] + offset);
            let insts = copies::in_pieces(self.function, to, &reload).ok_or_else(|| self.too_few(to))?;
            return self.add(insts, point, Some(Reason::Reload));
        }
        // A constant is computed again by duplicates of its own instructions. If `at` is one of them, only the steps
        // before it are wanted.
        for start in steps.iter().take_while(|&&step| step != at).map(|&step| ranges[step].points.start) {
            let index = Position::of(start).0 - ranges.program.extent(start).position(0).0;
            let mut inst = self.function[ranges.program.block(start)].insts[index as usize].clone();
            for output in inst.operands.iter_mut().filter(|operand| operand.role.writes()) {
                output.part = to;
            }
            self.add([inst], point, None)?;
        }
        Ok(())
    }

    /// Adds the copy in `segment`, if it has one.
    fn split_copy(&mut self, segment: SegmentId) -> Result<(), Error> {
        let (route, start) = (self.assignment.routes[segment], self.ranges[segment].previous);
        let (Route::Split(Some(position)), Some(start)) = (route, start) else { return Ok(()) };
        let (to, from) = (self.named(segment), self.named(start));
        let insts = copies::copy(self.function, self.lowering, to, from)?;
        self.add(insts, position.at(Slot::Move), Some(Reason::Copy))
    }

    /// Queues `insts` to run at `point`. Without a `reason` they keep their origin.
    fn add(
        &mut self,
        insts: impl IntoIterator<Item = Inst>,
        point: Point,
        reason: Option<Reason>,
    ) -> Result<(), Error> {
        for mut inst in insts {
            (inst.origin, inst.cycle) = (reason.map_or(inst.origin, Origin::Added), self.ranges.program.cycle(point));
            variants::select_fitting(self.function, &mut inst)?;
            self.added.push((point, inst));
        }
        Ok(())
    }

    fn too_few(&self, part: Part) -> Error {
        Error::TooFewRegisters(self.function.machine[self.function[part.value].class].name.to_string())
    }

    /// The instructions of constants whose own result nothing reads, since every reader computes it again.
    fn dead_remat_steps(&self) -> FxHashSet<UseId> {
        let mut dead = FxHashSet::default();
        for &step in self.ranges.subranges.iter().flat_map(|subrange| subrange.remat.iter().rev()) {
            let is_unread = |next: UseId| self.assignment.routes[next] == Route::Spilled || dead.contains(&next);
            if self.ranges[step].next.is_some_and(is_unread) {
                dead.insert(step);
            }
        }
        dead
    }

    /// Makes every operand, input and output name its register.
    fn rename(&mut self) {
        // The use points were listed in the order in which this walk meets their operands.
        let ranges = self.ranges;
        let mut uses = ranges.operands.iter().chain(&ranges.inputs_and_outputs).copied();
        let mut next = |writer: &mut Self, part: Part| {
            let at = if writer.was_fixed[part.value] { None } else { uses.next() };
            at.map_or(part, |at| writer.name(at, part))
        };
        for id in self.function.layout().collect::<Vec<_>>() {
            let mut block = std::mem::take(&mut self.function[id]);
            let parts = block.insts.iter_mut().flat_map(|inst| &mut inst.operands).map(|operand| &mut operand.part);
            if let Some(pipelined) = &mut block.pipelined {
                // Here each value has one register, and is renamed whole.
                for value in parts.map(|part| &mut part.value).chain(&mut pipelined.reads).chain(&mut pipelined.writes)
                {
                    if let Some(&at) = ranges.pipelined.get(value) {
                        *value = self.name(at, self.function.whole(*value)).value;
                    }
                }
            } else {
                for part in parts {
                    *part = next(self, *part);
                }
            }
            self.function[id] = block;
        }
        let (mut inputs, mut outputs) = (self.function.inputs.clone(), self.function.outputs.clone());
        for value in inputs.iter_mut().chain(&mut outputs) {
            *value = next(self, self.function.whole(*value)).value;
        }
        (self.function.inputs, self.function.outputs) = (inputs, outputs);
        debug_assert_eq!(uses.next(), None, "each use point that was listed has named its operand");
    }
}

/// Puts each of `added` at its point, and drops the instructions that `stays` refuses. It is told their positions.
pub(super) fn splice(
    function: &mut Function<'_>,
    ranges: &Ranges,
    mut added: Vec<(Point, Inst)>,
    stays: impl Fn(&Function<'_>, Position, &Inst) -> bool,
) {
    added.sort_by_key(|&(point, _)| point);
    let mut added = added.into_iter().peekable();
    let mut add_before = |end: Point, insts: &mut Vec<Inst>| {
        insts.extend(std::iter::from_fn(|| added.next_if(|&(point, _)| point < end)).map(|(_, inst)| inst));
    };
    for block in function.plain_blocks() {
        let extent = ranges.program.extents[block];
        let old = std::mem::take(&mut function[block].insts);
        let mut insts = Vec::with_capacity(old.len());
        for (index, inst) in old.into_iter().enumerate() {
            add_before(extent.position(index).at(Slot::Read), &mut insts);
            if stays(function, extent.position(index), &inst) {
                insts.push(inst);
            }
        }
        add_before(extent.foot.end(), &mut insts);
        function[block].insts = insts;
    }
}
