//! The description's copies, read once for each routine.

use pipewright::code::{Inst, Part, Value};
use pipewright_mdl::{RegSet, RegUnit, Task};

use crate::gnu::body::Body;
use crate::gnu::decode;
use crate::gnu::registers::Core;

/// Stand for the two ends of a copy in its template.
const ENDS: [Value; 2] = [Value::from_raw_unchecked(1), Value::from_raw_unchecked(2)];

/// The copies that may be added to one routine, in the description's order.
pub(crate) struct Copies(Vec<Template>);

struct Template {
    /// The units of the bank that it serves, symbolic ones included.
    units: RegSet,
    lanes: u8,
    /// Whether it is the one to put under a guard.
    is_guarded: bool,
    inst: Inst,
}

impl Copies {
    pub fn new(core: &Core<'_>, body: &Body) -> Self {
        let template = |(idiom, is_guarded): (&pipewright_mdl::AsmIdiom, bool)| {
            let class = &core.machine[idiom.class?];
            let (bank, lanes) = (core.bank_of(class.starts.iter().next()?)?, class.lanes);
            let inst = decode::idiom(core, idiom, &ENDS.map(|value| Part { value, lane: 0, lanes }), 0)?;
            let is_allowed = core.quirks.may_copy(core, body, &inst, is_guarded);
            is_allowed.then_some(Template { units: bank.units | bank.symbolic, lanes, is_guarded, inst })
        };
        Self(core.idioms(Task::Copy).flat_map(|idiom| [(idiom, false), (idiom, true)]).filter_map(template).collect())
    }

    /// The most units that one instruction copies within the bank of `unit`.
    pub fn widest(&self, unit: RegUnit) -> u8 {
        self.0.iter().filter(|own| own.units.contains(unit)).map(|own| own.lanes).max().unwrap_or(1)
    }

    /// A copy between two parts that lie in the bank of `unit`.
    pub fn copy(&self, to: Part, from: Part, unit: RegUnit, is_guarded: bool) -> Option<Inst> {
        let suits = |own: &&Template| own.units.contains(unit) && (own.lanes, own.is_guarded) == (to.lanes, is_guarded);
        let mut inst = self.0.iter().find(suits)?.inst.clone();
        for operand in &mut inst.operands {
            operand.part = if operand.part.value == ENDS[0] { to } else { from };
        }
        Some(inst)
    }
}
