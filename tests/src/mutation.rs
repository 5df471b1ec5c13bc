//! The slips that a scheduler could make, made on purpose in a finished result.
//!
//! A mutant is still well formed, so that a dialect prints exactly what the checker saw. It need not be wrong: an
//! instruction may have slack, and a register may be free.

use fastrand::Rng;
use pipewright::code::{BlockId, Function, Inst, Role, Value};
use pipewright::{Formula, RegUnit};
use pipewright_mdl::{Argument, Step};

/// A kind of slip.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mutation {
    /// An instruction issues a little earlier or later.
    Cycle,
    /// The cycle before an instruction is left out, or one is added.
    Wait,
    /// One operand names another register.
    Operand,
    /// A value has another register wherever it is named.
    Register,
    /// An instruction takes another unit, or another encoding.
    Unit,
    /// An instruction is left out.
    Drop,
    /// An instruction in the loop buffer moves by a stage, or the loop gets another interval or epilogue.
    Stage,
    /// A count, a step or an offset is a little off.
    Count,
    /// A guard asks the opposite.
    Guard,
    /// A load loses its guard, and so runs ahead.
    Speculation,
    /// An instruction in the loop buffer's body gains a mask, or loses it.
    Mask,
}

/// An instruction, by its block and its position there.
pub type Site = (BlockId, usize);

/// Every instruction of `function`.
pub fn sites(function: &Function<'_>) -> Vec<Site> {
    function.layout().flat_map(|block| (0..function[block].insts.len()).map(move |at| (block, at))).collect()
}

impl Mutation {
    /// Every kind.
    pub const ALL: [Self; 11] = {
        use Mutation::*;
        [Cycle, Wait, Operand, Register, Unit, Drop, Stage, Count, Guard, Speculation, Mask]
    };

    /// `function` with this slip at `site`, unless it cannot be made there.
    pub fn apply<'m>(self, function: &Function<'m>, site: Site, rng: &mut Rng) -> Option<Function<'m>> {
        let mut mutant = Mutant { function: function.clone(), site, rng };
        match self {
            Self::Cycle => mutant.cycle(),
            Self::Wait => mutant.wait(),
            Self::Operand => mutant.operand(),
            Self::Register => mutant.register(),
            Self::Unit => mutant.unit(),
            Self::Drop => {
                mutant.remove();
                Some(())
            }
            Self::Stage => mutant.stage(),
            Self::Count => mutant.count(),
            Self::Guard => mutant.inst().guard.as_mut().map(|guard| guard.negated ^= true),
            Self::Speculation => mutant.speculation(),
            Self::Mask => mutant.mask(),
        }?;
        Some(mutant.function)
    }
}

/// Gives each instruction for an interlocked machine all the time that it could need, and keeps their order.
///
/// Such code is printed without its cycles. Left as they are, they would get most mutants refused for a mere stall.
pub fn loosen(function: &mut Function<'_>) {
    let machine = function.machine;
    for block in function.blocks.iter_mut().filter(|block| block.cycles.is_some()) {
        let mut cycle = 0;
        for inst in &mut block.insts {
            (inst.cycle, inst.alternative) = (cycle, 0);
            let class = &machine[inst.class];
            let held = class.reservation.alternatives[0].uses.iter().map(|slot| slot.cycle);
            let ready = inst.operands.iter().map(|operand| class.timing(operand.port).ready);
            cycle += 24 + u32::from(held.chain(ready).max().unwrap_or(0));
        }
        block.cycles = Some(cycle);
    }
}

struct Mutant<'m, 'r> {
    function: Function<'m>,
    site: Site,
    rng: &'r mut Rng,
}

impl Mutant<'_, '_> {
    fn inst(&mut self) -> &mut Inst {
        &mut self.function[self.site.0].insts[self.site.1]
    }

    fn remove(&mut self) -> Inst {
        self.function[self.site.0].insts.remove(self.site.1)
    }

    /// A number from `-most` to `most`, but not 0.
    fn nudge(&mut self, most: i32) -> i32 {
        self.rng.i32(1..=most) * if self.rng.bool() { 1 } else { -1 }
    }

    fn move_to(&mut self, cycle: u32) -> Option<()> {
        let mut inst = self.remove();
        let block = &mut self.function[self.site.0];
        inst.cycle = Some(cycle).filter(|&cycle| cycle != inst.cycle && Some(cycle) < block.cycles)?;
        block.insts.insert(block.insts.partition_point(|other| other.cycle <= cycle), inst);
        Some(())
    }

    fn cycle(&mut self) -> Option<()> {
        let (distance, (block, position)) = (self.nudge(3), self.site);
        let cycle = if self.function.machine.is_exposed() {
            self.inst().cycle.checked_add_signed(distance)
        } else {
            let neighbour = self.function[block].insts.get(position.checked_add_signed(distance as isize)?)?;
            neighbour.cycle.checked_add_signed(distance.signum())
        };
        self.move_to(cycle?)
    }

    fn wait(&mut self) -> Option<()> {
        let (distance, from) = (self.nudge(1), self.inst().cycle);
        let block = &mut self.function[self.site.0];
        for inst in block.insts.iter_mut().filter(|inst| inst.cycle >= from) {
            inst.cycle = inst.cycle.checked_add_signed(distance)?;
        }
        block.cycles = block.cycles?.checked_add_signed(distance);
        self.function.machine.is_exposed().then_some(())
    }

    /// An operand's position, its value, and another register for that: as likely as not one that is in use.
    fn other_register(&mut self) -> Option<(usize, Value, RegUnit)> {
        let count = self.inst().operands.len();
        let position = self.rng.choice(0..count)?;
        let value = self.inst().operands[position].part.value;
        let (info, wants_used) = (&self.function[value], self.rng.bool());
        let class = &self.function.machine[info.class];
        let is_used = |first| self.function.values.iter().any(|other| other.register == Some(first));
        let others = class.starts.iter().filter(|&first| {
            let fits = class.units().contains(first.plus(info.lanes - 1));
            fits && Some(first) != info.register && (!wants_used || is_used(first))
        });
        Some((position, value, self.rng.choice(others.collect::<Vec<_>>())?))
    }

    fn operand(&mut self) -> Option<()> {
        let (position, value, first) = self.other_register()?;
        let other = self.function.value_like(value);
        self.function[other].register = Some(first);
        self.inst().operands[position].part.value = other;
        Some(())
    }

    fn register(&mut self) -> Option<()> {
        let (_, value, first) = self.other_register()?;
        self.function[value].register = Some(first);
        Some(())
    }

    fn unit(&mut self) -> Option<()> {
        let (before, count) = ((self.inst().variant, self.inst().alternative), self.inst().variants().len());
        if let Some(variant) = self.rng.choice(0..count).filter(|_| self.rng.bool()) {
            self.inst().select(variant);
        }
        let class = self.inst().class;
        self.inst().alternative = self.rng.u16(..self.function.machine[class].reservation.alternatives.len() as u16);
        (before != (self.inst().variant, self.inst().alternative)).then_some(())
    }

    fn stage(&mut self) -> Option<()> {
        let (distance, cycle) = (self.nudge(1), self.inst().cycle);
        let replay = self.function[self.site.0].pipelined.as_mut()?.replay.as_mut()?;
        let stage = distance * replay.interval as i32;
        match self.rng.u8(..5) {
            0 => replay.interval = replay.interval.checked_add_signed(distance).filter(|&interval| interval > 0)?,
            1 => replay.resume = replay.resume.checked_add_signed(distance)?,
            2 => replay.resume = replay.resume.checked_add_signed(stage)?,
            _ => self.move_to(cycle.checked_add_signed(stage)?)?,
        }
        Some(())
    }

    fn speculation(&mut self) -> Option<()> {
        // Elsewhere a guard is a part of the instruction's text.
        self.function.machine.is_exposed().then_some(())?;
        let load = Some(self.inst()).filter(|inst| inst.memory.as_ref().is_some_and(|access| !access.is_store))?;
        load.operands.pop().filter(|last| last.role == Role::Guard)?;
        load.guard.take().map(drop)
    }

    fn mask(&mut self) -> Option<()> {
        self.function[self.site.0].pipelined.as_ref()?.replay?;
        self.inst().is_masked ^= true;
        Some(())
    }

    /// Changes a number in the instruction's text, and the same in each formula that has it once.
    fn count(&mut self) -> Option<()> {
        let distance = i64::from(self.nudge(1)) * [1, 1, 4, 8][self.rng.usize(..4)];
        let inst = self.inst();
        let mut variants = inst.variants().to_vec();
        let statement = variants.get_mut(usize::from(inst.variant))?.statement.as_mut()?;
        let (expression, number) = statement.arguments.iter_mut().find_map(|argument| match argument {
            Argument::Expression(expression) => expression.value.map(|number| (expression, number)),
            _ => None,
        })?;
        *expression = (number + distance).into();
        inst.variants = Some(variants.into());

        let address = inst.memory.iter_mut().flat_map(|access| &mut access.address);
        let formulas: Vec<&mut Formula> = inst.results.iter_mut().map(|(_, formula)| formula).chain(address).collect();
        let mut is_known = false;
        for formula in formulas {
            let mut places = formula.steps.to_mut().iter_mut().filter(|step| **step == Step::Constant(number));
            match (places.next(), places.next()) {
                (Some(only), None) => (*only, is_known) = (Step::Constant(number + distance), true),
                (Some(_), Some(_)) => return None,
                (None, _) => {}
            }
        }
        is_known.then_some(())
    }
}
