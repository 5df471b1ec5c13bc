//! Which operand of a class is which, for an instruction that was built by class and does not say.
//!
//! A class's forms tell when each operand is read or written and which registers it can be. So the operands are
//! matched with the fields of those forms: by direction and width, and otherwise in the order of the text. An operand
//! that matches no field keeps the class's default timing if that is safe, and is otherwise [`PortId::UNKNOWN`].

use super::*;

/// What an instruction says of one of its register operands.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// What is done to it.
    pub direction: Direction,
    /// Its name; [`PortId::DEFAULT`] if it has none.
    pub port: PortId,
    /// Its width.
    pub lanes: u8,
    /// The units at which it can start.
    pub starts: RegSet,
    /// Whether it is a part of an address, or the pointer that an access updates.
    pub is_address: bool,
}

/// An operand's name, and the class that its register has to be in.
pub type Binding = (PortId, Option<RegClassId>);

/// One register of a form, and what of it no operand has taken yet.
struct Slot {
    field: u8,
    binding: Binding,
    lanes: u8,
    starts: RegSet,
    is_address: bool,
    lacks_reader: bool,
    lacks_writer: bool,
}

/// How well a form fits; greater is better. It counts the operands that have a field, those that can be in that field
/// without a copy, and, negated, the fields that are left over.
type Fit = (usize, usize, isize);

impl Machine {
    /// The ways in which `usages` can be the operands of `class`, each with a binding for every usage. There is at
    /// least one, and none allows only registers that an earlier one allows.
    pub fn bindings(&self, class: ClassId, usages: &[Usage]) -> Vec<Vec<Binding>> {
        let (mut best, mut ways) = ((0, 0, 0), vec![usages.iter().map(|usage| (usage.port, None)).collect::<Vec<_>>()]);
        for form in self.isa.forms.iter().filter(|form| form.class == class) {
            for is_swapped in [false, true].into_iter().take(1 + usize::from(form.swaps.is_some())) {
                let (fit, way) = self.bind(self.slots(form, is_swapped), usages);
                if fit > best {
                    (best, ways) = (fit, vec![way]);
                } else if fit == best && !ways.iter().any(|earlier| self.covers(earlier, &way)) {
                    ways.push(way);
                }
            }
        }
        for way in &mut ways {
            self.mark_unknown(class, usages, way);
        }
        ways
    }

    /// The registers of `form`, in the order of its text, or with the two that can change places exchanged.
    fn slots(&self, form: &Form, is_swapped: bool) -> Vec<Slot> {
        let address = form.memory.as_ref().and_then(|transfer| transfer.address.as_ref());
        let mut slots = Vec::new();
        for (Field { port, kind }, field) in form.fields.iter().zip(0..=u8::MAX) {
            let of_class = |class: RegClassId, count| (Some(class), self[class].lanes, self[class].starts, count);
            let (class, lanes, starts, count) = match *kind {
                FieldKind::Register(class, _) => of_class(class, 1),
                FieldKind::List { class, length, .. } => of_class(class, length),
                FieldKind::Implied(register, _) => (None, register.lanes, [register.first].into_iter().collect(), 1),
                _ => continue,
            };
            slots.extend((0..count).map(|_| Slot {
                field,
                binding: (*port, class),
                lanes,
                starts,
                is_address: address.is_some_and(|address| address.operands().any(|operand| operand == field)),
                lacks_reader: kind.direction() != Some(Direction::Out),
                lacks_writer: kind.direction() != Some(Direction::In),
            }));
        }
        let position = |field: u8| slots.iter().position(|slot| slot.field == field);
        let swapped = form.swaps.filter(|_| is_swapped).and_then(|(one, other)| position(one).zip(position(other)));
        if let Some((one, other)) = swapped {
            slots.swap(one, other);
        }
        slots
    }

    /// Gives each of `usages` the first of `slots` that suits it best. Those with a name choose first.
    fn bind(&self, mut slots: Vec<Slot>, usages: &[Usage]) -> (Fit, Vec<Binding>) {
        let mut way: Vec<Binding> = usages.iter().map(|usage| (usage.port, None)).collect();
        let mut order: Vec<usize> = (0..usages.len()).collect();
        order.sort_by_key(|&position| usages[position].port == PortId::DEFAULT);
        let (mut bound, mut direct) = (0, 0);
        for position in order {
            let usage = &usages[position];
            let (reads, writes) = (usage.direction != Direction::Out, usage.direction != Direction::In);
            let needs_copy = |slot: &Slot| (slot.starts & usage.starts).is_empty();
            // A value on the wrong side is still that operand. One in a bank of another kind, such as a flag, is not.
            let suits = |slot: &&mut Slot| {
                (slot.lacks_reader || !reads)
                    && (slot.lacks_writer || !writes)
                    && slot.lanes == usage.lanes
                    && [PortId::DEFAULT, slot.binding.0].contains(&usage.port)
                    && (!needs_copy(slot) || (self.is_on_a_side(slot.starts) && self.is_on_a_side(usage.starts)))
            };
            let flaws = |slot: &&mut Slot| (slot.is_address != usage.is_address, needs_copy(slot));
            if let Some(slot) = slots.iter_mut().filter(suits).min_by_key(flaws) {
                slot.lacks_reader &= !reads;
                slot.lacks_writer &= !writes;
                way[position] = slot.binding;
                bound += 1;
                direct += usize::from(!needs_copy(slot));
            }
        }
        let left_over = slots.iter().filter(|slot| slot.lacks_reader || slot.lacks_writer).count();
        ((bound, direct, -(left_over as isize)), way)
    }

    fn is_on_a_side(&self, units: RegSet) -> bool {
        self.registers.banks.iter().any(|bank| bank.side.is_some() && !(bank.units & units).is_empty())
    }

    /// Whether `wide` allows every register that `narrow` does.
    fn covers(&self, wide: &[Binding], narrow: &[Binding]) -> bool {
        wide.iter().zip(narrow).all(|(&(_, wide), &(_, narrow))| match (wide, narrow) {
            (Some(wide), Some(narrow)) => (self[narrow].starts - self[wide].starts).is_empty(),
            _ => wide.is_none(),
        })
    }

    /// Renames each operand of `way` that has no name, if it could be one that `class` reads or writes at another time
    /// than the default.
    fn mark_unknown(&self, class: ClassId, usages: &[Usage], way: &mut [Binding]) {
        let default = self[class].default;
        let unclaimed = self[class].ports.iter().filter(|&&(port, _)| port != PortId::GUARD);
        let unclaimed = unclaimed.filter(|&&(port, _)| way.iter().all(|binding| binding.0 != port));
        let (mut reads_differ, mut writes_later) = (false, false);
        for (_, timing) in unclaimed {
            reads_differ |= timing.read < default.read || timing.last_read > default.last_read;
            writes_later |= timing.ready > default.ready;
        }
        // With interlocks only speed is at stake, and a latency that is stated for every operand is the better guess.
        reads_differ &= self.is_exposed();
        writes_later &= self.is_exposed() || default.ready <= 1;
        for (usage, (port, _)) in usages.iter().zip(way).filter(|(_, (port, _))| *port == PortId::DEFAULT) {
            if (reads_differ && usage.direction != Direction::Out) || (writes_later && usage.direction != Direction::In)
            {
                *port = PortId::UNKNOWN;
            }
        }
    }
}
