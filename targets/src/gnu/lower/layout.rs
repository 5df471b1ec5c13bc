//! Where a new frame keeps what, and the instructions that make it and take it down.
//!
//! From the caller's sp downwards it holds any frame record, the saved registers bank by bank, and the spill area. A
//! description with `push` idioms saves registers with those. Any other first moves sp, and then stores them.

use pipewright::Frame;
use pipewright::code::Inst;
use pipewright_mdl::{AsmIdiom, RegSet, Register, Task};

use crate::gnu::analysis::FrameRecord;
use crate::gnu::decode;
use crate::gnu::lift::Lifted;
use crate::gnu::registers::{Core, meet, only, single};

/// With a larger spill area than this, the stores of pairs might not reach over it, so sp moves twice.
const NEAR_BYTES: i64 = 256;

/// An instruction of the prologue, and the one that undoes it. Both name the machine's registers.
pub(super) struct Step {
    pub enter: Inst,
    pub leave: Option<Inst>,
}

pub(super) struct Layout<'a> {
    core: &'a Core<'a>,
    lifted: &'a Lifted<'a>,
    /// In the order of the prologue.
    pub steps: Vec<Step>,
    /// How far they move sp.
    pub bytes: i64,
}

impl<'a> Layout<'a> {
    /// `None` if the description's idioms cannot make such a frame. `spare` registers may be saved to keep sp aligned.
    pub fn of(core: &'a Core<'a>, lifted: &'a Lifted<'a>, frame: &Frame, calls: bool, spare: RegSet) -> Option<Self> {
        let mut layout = Self { core, lifted, steps: Vec::new(), bytes: 0 };
        match core.idioms(Task::Push).next() {
            Some(_) => layout.with_pushes(frame, calls, spare)?,
            None => layout.with_stores(frame)?,
        }
        Some(layout)
    }

    fn with_pushes(&mut self, frame: &Frame, calls: bool, spare: RegSet) -> Option<()> {
        let (core, word) = (self.core, i64::from(self.core.word_bytes()));
        let recorded = self.lifted.restrictions.record.map_or(Some(RegSet::EMPTY), |record| self.record(record))?;
        let (mut general, vectors) = ((frame.saved & core.general) - recorded, frame.saved - core.general);
        let mut locals = self.encodable(frame.spill_bytes.into())?;

        // A callee wants sp aligned, and so does any wide register in memory.
        let misaligned = -(self.bytes + word * general.len() as i64) & i64::from(core.abi.alignment - 1);
        let mut padding = if calls || locals > 0 || !vectors.is_empty() { misaligned } else { 0 };
        let mut candidates = only(core.link).iter().chain((core.abi.preserved & core.general).iter());
        if locals > 0 && self.move_sp(locals + padding).is_some() {
            (locals, padding) = (locals + padding, 0);
        } else if let Some(unit) =
            candidates.find(|&unit| padding == word && (spare - general - recorded).contains(unit))
        {
            (general, padding) = (general | only(unit), 0);
        }
        self.push(general)?;
        core.banks[1..].iter().try_for_each(|bank| self.push(vectors & bank.units))?;
        self.reserve(padding)?;
        self.reserve(locals)
    }

    /// Pushes the registers of `record` by themselves, so that they are neighbours, and points at them. Returns them.
    fn record(&mut self, record: FrameRecord) -> Option<RegSet> {
        let core = self.core;
        let recorded = only(record.register) | record.has_link.then_some(core.link).into_iter().collect();
        self.push(recorded)?;
        let words =
            [core.name(single(record.register)), core.name(core.abi.stack), &record.offset.unwrap_or(0).to_string()];
        self.steps.push(Step {
            enter: decode::spelled(core, core.idioms(Task::Add).find(|idiom| idiom.class.is_none())?, &words)?,
            leave: None,
        });
        Some(recorded)
    }

    /// Pushes `units`, which are of one bank. A list of vector registers has to take all that lie between them too.
    fn push(&mut self, units: RegSet) -> Option<()> {
        let (core, Some((lowest, highest))) = (self.core, units.iter().next().zip(units.iter().last())) else {
            return Some(());
        };
        let serves = |idiom: &&AsmIdiom| idiom.class.is_some_and(|class| core.covering(class, lowest).is_some());
        let (push, pop) = core.idioms(Task::Push).find(serves).zip(core.idioms(Task::Pop).find(serves))?;
        let between = core.bank_of(lowest)?.units.iter().filter(|unit| (lowest..=highest).contains(unit));
        let listed = if core.general.contains(lowest) { units } else { between.collect() };
        let mut registers: Vec<Register> =
            listed.iter().map(|unit| core.covering(push.class?, unit)).collect::<Option<_>>()?;
        registers.dedup();
        // A reserved register must not even be saved.
        if meet(registers.iter().flat_map(|register| register.units()).collect(), self.lifted.restrictions.reserved) {
            return None;
        }
        let list =
            format!("{{{}}}", registers.iter().map(|&register| core.name(register)).collect::<Vec<_>>().join(", "));
        let enter = decode::spelled(core, push, &[&list])?;
        self.bytes += i64::from(enter.memory.as_ref()?.bytes);
        self.steps.push(Step { enter, leave: Some(decode::spelled(core, pop, &[&list])?) });
        Some(())
    }

    fn with_stores(&mut self, frame: &Frame) -> Option<()> {
        let (core, abi) = (self.core, self.core.abi);
        let size = |unit| match abi.partly_preserved.contains(unit) {
            true => i32::from(abi.part_bits / 8),
            false => core.bank_of(unit).map_or(0, |bank| bank.unit_bytes.into()),
        };
        // The widest come first, so that each is aligned.
        let mut saved: Vec<_> = frame.saved.iter().map(|unit| (unit, size(unit))).collect();
        saved.sort_by_key(|&(_, bytes)| -bytes);
        let saves: i64 = saved.iter().map(|&(_, bytes)| i64::from(bytes)).sum();
        let widest = saved.first().map_or(1, |&(_, bytes)| bytes.unsigned_abs());
        let locals = i64::from(frame.spill_bytes.checked_next_multiple_of(widest)?);
        let mut offset = if locals <= NEAR_BYTES { locals } else { 0 };
        let rest = locals - offset;
        self.reserve(self.encodable(offset + saves)?)?;

        let mut saved = &saved[..];
        while let Some(&(unit, bytes)) = saved.first() {
            let is_alike = |&&(other, own): &&(_, i32)| {
                own == bytes && core.general.contains(other) == core.general.contains(unit)
            };
            let with = |tasks: [Task; 2], units: &[_]| {
                let [enter, leave] = tasks.map(|task| {
                    let idiom = core.mover(task, unit, 1, bytes)?;
                    let names = units.iter().map(|&unit| core.machine.registers.name_in(single(unit), idiom.class?));
                    let (names, offset): (Vec<&str>, _) = (names.collect::<Option<_>>()?, offset.to_string());
                    decode::spelled(core, idiom, &[&names[..], &[core.name(abi.stack), &offset]].concat())
                });
                Some((Step { enter: enter?, leave: Some(leave?) }, units.len()))
            };
            let pair = saved
                .get(1)
                .filter(is_alike)
                .and_then(|next| with([Task::SpillPair, Task::ReloadPair], &[unit, next.0]));
            let (step, count) = pair.or_else(|| with([Task::Spill, Task::Reload], &[unit]))?;
            self.steps.push(step);
            (saved, offset) = (&saved[count..], offset + i64::from(bytes) * count as i64);
        }
        self.reserve(self.encodable(rest)?)
    }

    /// The least aligned number of `bytes` or more by which one instruction can move sp.
    fn encodable(&self, bytes: i64) -> Option<i64> {
        let units = (0..12).map(|shift| i64::from(self.core.abi.alignment) << shift);
        units.map(|unit| (bytes + unit - 1) / unit * unit).find(|&bytes| bytes == 0 || self.move_sp(bytes).is_some())
    }

    fn move_sp(&self, bytes: i64) -> Option<Step> {
        let (core, sp) = (self.core, self.core.name(self.core.abi.stack));
        let make = |task: Task, number: i64| {
            let inst = decode::spelled(core, core.idioms(task).next()?, &[sp, sp, &number.to_string()]);
            inst.filter(|inst| core.quirks.can_encode(core, inst, self.lifted.body.mode))
        };
        let enter = make(Task::Subtract, bytes).or_else(|| make(Task::Add, -bytes))?;
        Some(Step { enter, leave: Some(make(Task::Add, bytes)?) })
    }

    fn reserve(&mut self, bytes: i64) -> Option<()> {
        if bytes > 0 {
            self.steps.push(self.move_sp(bytes)?);
            self.bytes += bytes;
        }
        Some(())
    }
}
