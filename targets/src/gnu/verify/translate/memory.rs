//! Loads, stores and moves of sp.

use pipewright::code::{Flow, Inst, Operand, Origin, Part, Role, Space};
use pipewright_mdl::{ClassId, FieldKind, Formula};

use super::Translator;
use crate::gnu::body::{Op, StackUse};
use crate::gnu::decode;
use crate::gnu::registers::single;
use crate::gnu::verify::operations;

impl Translator<'_, '_> {
    /// Adds `inst`, which is `op` on the translation's values and may access memory.
    pub(super) fn transfer(&mut self, op: &Op, name: String, mut inst: Inst) {
        let (core, terms, sp) = (self.core, self.terms, self.part(single(self.core.sp)));
        let offset = if let StackUse::Access { offset, .. } = op.stack { Some(offset) } else { None };
        let data: Vec<&Operand> = decode::data(&op.inst).collect();
        let is_list = decode::form(core, &op.inst)
            .is_some_and(|form| form.fields.iter().any(|field| matches!(field.kind, FieldKind::List { .. })));
        let may_be_atomic = terms.keeps_pairs && data.len() == 2 && !is_list;
        let is_divisible = offset.is_some() || !(terms.is_ordered || may_be_atomic);
        let is_verbatim = decode::is_verbatim(core, &op.inst) && inst.flow == Flow::Continue;
        let Some((access, address)) = inst
            .memory
            .clone()
            .and_then(|access| Some((access.clone(), access.address?)))
            .filter(|_| is_divisible && is_verbatim || offset.is_some() && terms.is_private)
        else {
            let is_frame =
                terms.is_private && inst.memory.is_none() && op.written().contains(core.sp) && !inst.results.is_empty();
            self.add(name, inst);
            return self.disown(is_frame);
        };

        // Take the address and any new base first, since a load may overwrite the registers that they come from.
        // A plain offset is added whatever the condition, so that the checker can tell it from the accesses round it.
        let guard =
            self.guard.take_if(|_| address.as_sum(core.machine.word_bits).and_then(|sum| sum.as_offset()).is_some());
        let address = self.evaluate("address".into(), &inst.operands, Some(&address));
        self.guard = self.guard.take().or(guard);
        let updates: Vec<(Part, Part)> = (std::mem::take(&mut inst.results).iter())
            .map(|(position, formula)| {
                (
                    inst.operands[usize::from(*position)].part,
                    self.evaluate("address".into(), &inst.operands, Some(formula)),
                )
            })
            .collect();
        let is_early = |&&(base, _): &&(Part, Part)| access.is_store && base == sp;
        updates.iter().filter(is_early).for_each(|&(base, new)| self.update(base, new));
        let mut distance = 0;
        for operand in &data {
            let bytes = if data.len() == 1 { access.bytes } else { access.bytes / data.len() as u16 };
            let mut own = self.operand(operand);
            own.role = if access.is_store { Role::Read } else { own.role };
            let mut piece = Inst::new(ClassId(0));
            piece.operands.extend([own, Operand::new(address, Role::Read)]);
            let name = match is_verbatim {
                true => format!(
                    "{} {}",
                    if access.is_store { "store" } else { "load" },
                    operations::view(self.version.context, operand)
                ),
                false => format!("{name} {distance}"),
            };
            let (place, at) = (
                Formula::operand(1).plus(distance),
                offset.filter(|_| terms.is_private).map(|offset| i64::from(offset) + distance),
            );
            let space = match at {
                Some(..0) => Space::Frame,
                Some(_) if terms.has_constant_arguments => Space::Constant,
                _ => access.space,
            };
            // The frame keeps what is stored as it is, so any other transfer has to leave something unknown there.
            let bytes = if space == Space::Frame && !is_verbatim { bytes | 1 } else { bytes };
            self.add(
                name,
                if access.is_store { piece.stores(place, bytes, space) } else { piece.loads(place, bytes, space) },
            );
            distance += i64::from(access.bytes) / data.len() as i64;
        }
        updates.iter().filter(|update| !is_early(update)).for_each(|&(base, new)| self.update(base, new));
    }

    pub(super) fn update(&mut self, base: Part, new: Part) {
        let mut copy = Inst::new(ClassId(0)).computes(0, Formula::operand(1));
        copy.operands.extend([Operand::new(base, Role::Write), Operand::new(new, Role::Read)]);
        self.add("update".into(), copy);
        self.disown(self.terms.is_private);
    }

    /// If `is_frame`, makes the last instruction one that need not be in the other version, even if it moves sp.
    fn disown(&mut self, is_frame: bool) {
        if let Some(last) = self.function[self.block].insts.last_mut().filter(|_| is_frame) {
            last.origin = Origin::Added(pipewright::code::Reason::Frame);
        }
    }
}
