//! Between assembly statements and instructions.
//!
//! All that an instruction says of itself comes from its forms in the description. A dialect adds what depends on
//! the file around it: the guard, a branch's block, a call's registers, and promises about memory.

use pipewright_mdl::{
    Argument, Control, Direction, FieldKind, Formula, Machine, PortId, RegClassId, Register, Statement, Step,
};

use crate::code::{BlockId, Flow, Function, Inst, Operand, Part, Role, Space, Variant};

/// One instruction with a variant for each of `statements`, which are ways to write the same thing.
///
/// The first gives the operands their order; one that does not use the same registers in the same roles is left out.
/// `implied` names the registers that the text does not. A branch or a call comes out as a barrier.
pub fn build(
    machine: &Machine,
    statements: &[Statement<Part>],
    mut implied: impl FnMut(Register) -> Part,
) -> Option<Inst> {
    let first = statements.first()?;
    let mut inst = Inst::new(machine[first.form].class);
    inst.operands = operands(machine, first, &mut implied).collect();
    let variants = statements.iter().filter_map(|statement| variant(machine, statement, &inst.operands, &mut implied));
    inst.variants = Some(variants.collect());

    let form = &machine[first.form];
    let statement = inst.variants().first()?.statement.clone()?;
    let result = |(field, formula): &(u8, Formula)| match statement.arguments.get(usize::from(*field))? {
        Argument::Register(position) => Some((*position, over_operands(formula, &statement)?)),
        _ => None,
    };
    inst.results = form.results.iter().filter_map(result).collect();
    inst.difference = form.difference.as_ref().and_then(|own| over_operands(own, &statement)).map(Box::new);
    inst.is_if_unequal = form.has_tag("if_unequal");
    if form.control != Control::Continue {
        inst.flow = Flow::Barrier;
    }
    if let Some(transfer) = &form.memory {
        let access = if transfer.is_store { Inst::stores } else { Inst::loads };
        inst = access(inst, Formula::constant(0), transfer.bytes, Space::Any);
        inst.memory.as_mut()?.address =
            transfer.address.as_ref().and_then(|address| over_operands(address, &statement));
    }
    Some(inst)
}

/// The flow of `inst`, a branch from [`build`], when its label is at `target`.
pub fn branch_to(machine: &Machine, inst: &Inst, target: BlockId) -> Flow {
    Flow::Branch { target, condition: condition(machine, inst) }
}

/// The test that the description gives the branch `inst`, over its operands.
pub fn condition(machine: &Machine, inst: &Inst) -> Option<Formula> {
    let statement = statement(inst)?;
    let Control::Branch { condition, .. } = &machine[statement.form].control else { return None };
    over_operands(condition.as_ref()?, statement)
}

/// The statement of the variant that `inst` now follows.
pub fn statement(inst: &Inst) -> Option<&Statement<u8>> {
    inst.variants().get(usize::from(inst.variant))?.statement.as_ref()
}

/// The text of `statement` after its mnemonic, with the registers and the units that `inst` was given.
pub fn print(function: &Function<'_>, inst: &Inst, statement: &Statement<u8>) -> String {
    function.machine.print(statement, inst.alternative.into(), |&position| {
        let name = |operand: &Operand| match operand.class {
            Some(class) => function.machine.registers.name_in(function.register(operand.part)?, class),
            None => function.register_name(operand.part),
        };
        inst.operands.get(usize::from(position)).and_then(name).unwrap_or("?").to_owned()
    })
}

/// The registers of `statement`, field by field.
fn operands<'s>(
    machine: &'s Machine,
    statement: &'s Statement<Part>,
    implied: &'s mut impl FnMut(Register) -> Part,
) -> impl Iterator<Item = Operand> {
    machine[statement.form].fields.iter().zip(&statement.arguments).flat_map(|(field, argument)| {
        let operand = |part, direction, class| operand(part, direction, field.port, class);
        match (&field.kind, argument) {
            (&FieldKind::Register(class, direction), &Argument::Register(part)) => {
                vec![operand(part, direction, Some(class))]
            }
            (&FieldKind::List { class, direction, .. }, Argument::List(parts)) => {
                parts.iter().map(|&part| operand(part, direction, Some(class))).collect()
            }
            (&FieldKind::Implied(register, direction), _) => vec![operand(implied(register), direction, None)],
            _ => Vec::new(),
        }
    })
}

fn operand(part: Part, direction: Direction, port: PortId, class: Option<RegClassId>) -> Operand {
    let role = match direction {
        Direction::In => Role::Read,
        Direction::Out => Role::Write,
        Direction::InOut => Role::Modify,
    };
    let mut operand = Operand::new(part, role);
    (operand.port, operand.class) = (port, class);
    operand
}

/// `statement` as a way to encode an instruction with the operands `known`.
fn variant(
    machine: &Machine,
    statement: &Statement<Part>,
    known: &[Operand],
    implied: &mut impl FnMut(Register) -> Part,
) -> Option<Variant> {
    let mut constraints: Vec<Option<(PortId, Option<RegClassId>)>> = vec![None; known.len()];
    let mut positions = Vec::with_capacity(known.len());
    for own in operands(machine, statement, implied) {
        let same = |&at: &usize| constraints[at].is_none() && (known[at].part, known[at].role) == (own.part, own.role);
        let position = (0..known.len()).find(same)?;
        constraints[position] = Some((own.port, own.class));
        positions.push(position as u8);
    }
    let mut positions = positions.into_iter();
    let arguments = statement.arguments.iter().map(|argument| match argument {
        Argument::Register(_) | Argument::Implied => positions.next().map(Argument::Register),
        Argument::List(parts) => Some(Argument::List(positions.by_ref().take(parts.len()).collect())),
        Argument::Expression(expression) => Some(Argument::Expression(expression.clone())),
        Argument::Word(word) => Some(Argument::Word(word.clone())),
    });
    let arguments = arguments.collect::<Option<_>>()?;
    let mut variant = Variant::new(machine[statement.form].class, []);
    variant.operands = constraints.into_iter().collect::<Option<_>>()?;
    variant.statement = Some(Statement { mnemonic: statement.mnemonic, form: statement.form, arguments });
    Some(variant)
}

/// A formula over a form's fields, as one over the instruction's operands. `None` if it needs a symbol's value.
fn over_operands(formula: &Formula, statement: &Statement<u8>) -> Option<Formula> {
    formula.substitute(|field| match statement.arguments.get(usize::from(field))? {
        Argument::Register(position) => Some(Step::Operand(*position)),
        Argument::Expression(expression) => expression.value.map(Step::Constant),
        _ => None,
    })
}

/// Whether the branch `inst` names its target, and does not go through a register.
pub fn has_label(machine: &Machine, inst: &Inst) -> bool {
    statement(inst).is_some_and(|statement| match machine[statement.form].control {
        Control::Branch { target, .. } => matches!(statement.arguments[usize::from(target)], Argument::Expression(_)),
        _ => false,
    })
}
