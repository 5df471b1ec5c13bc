//! The scheduled code outside procedures.
//!
//! It keeps its packets and its registers. But TI's assembler chooses the units that are left out and turns operands
//! round, and the GNU one does neither, so that is done here.

use pipewright::code::{Function, Part};
use pipewright_mdl::{FieldKind, Use};

use super::Listing;
use crate::c6x::select::{self, Arg, Scope, Selector};
use crate::c6x::text::{Line, for_gnu};
use crate::c6x::{Context, error};
use crate::{Message, instruction};

/// One way to write an instruction.
struct Choice {
    mnemonic: String,
    operands: String,
    /// The units that it takes at issue.
    units: Vec<Use>,
    /// Whether its form has a field for any expression.
    takes_expression: bool,
}

/// The number of `lines`, from an instruction on, that make its packet.
pub(super) fn packet_length(lines: &[&Line]) -> usize {
    let mut length = 1;
    for (position, line) in lines.iter().enumerate().skip(1) {
        match (line.has_statement(), line.label.is_empty()) {
            (false, true) => {}
            (true, true) if line.is_instruction() && !line.parallel.is_empty() => length = position + 1,
            _ => break,
        }
    }
    length
}

/// Writes the packet of `lines`, without its label.
pub(super) fn packet(context: &Context<'_>, lines: &[&Line], out: &mut Listing) -> Result<(), Message> {
    let members: Vec<&Line> = lines.iter().copied().filter(|line| line.is_instruction()).collect();
    if members.len() > usize::from(context.machine.issue_width) {
        return Err(error(format!("this packet has more than {} instructions", context.machine.issue_width)));
    }
    let found = members.iter().map(|&line| choices(context, line).map_err(|message| line.at.place(message)));
    let choices: Vec<Vec<Choice>> = found.collect::<Result<_, Message>>()?;
    // The description is stricter than the machine, which can share a cross path. So an author's own units stand.
    let forced = || choices.iter().map(|own| own.first()).collect::<Option<Vec<_>>>();
    let has_units = members
        .iter()
        .zip(&choices)
        .all(|(line, own)| !line.unit.is_empty() || own.len() == 1 && own[0].units.is_empty());
    let mut chosen = (assign(&choices, &mut Vec::new()).or_else(|| forced().filter(|_| has_units)))
        .ok_or_else(|| {
            error("the instructions of this packet need the same unit").with_help("move one to another packet")
        })?
        .into_iter();
    for line in lines {
        match line.is_instruction().then(|| chosen.next()).flatten() {
            Some(own) => out.instruction(line.parallel, &line.guard, &own.mnemonic, &own.operands, &line.comment),
            None => out.comment(&line.comment),
        }
    }
    Ok(())
}

/// `chosen`, and a choice for each of the other instructions, so that no two take the same unit.
fn assign<'c>(choices: &'c [Vec<Choice>], chosen: &mut Vec<&'c Choice>) -> Option<Vec<&'c Choice>> {
    let Some(own) = choices.get(chosen.len()) else { return Some(chosen.clone()) };
    own.iter().find_map(|choice| {
        if chosen.iter().any(|other| other.units.iter().any(|unit| choice.units.contains(unit))) {
            return None;
        }
        chosen.push(choice);
        let all = assign(choices, chosen);
        chosen.pop();
        all
    })
}

/// The ways to write `line`, each on other units.
fn choices(context: &Context<'_>, line: &Line) -> Result<Vec<Choice>, Message> {
    let (machine, keyword) = (context.machine, line.keyword());
    let as_written = |mnemonic: &str, unit: &str| {
        let operand = |text: &str| for_gnu(text).unwrap_or_else(|_| text.to_owned());
        let operands: Vec<_> = line.list().into_iter().map(operand).collect();
        let operands = format!("{unit} {}", operands.join(", ")).trim_ascii().to_owned();
        Ok(vec![Choice { mnemonic: mnemonic.into(), operands, units: Vec::new(), takes_expression: false }])
    };
    let mnemonic = match &*keyword {
        "ret" | "call" | "callret" => "b",
        "retnop" | "callnop" | "callretnop" => "bnop",
        "retp" => "callp",
        // The atomic accesses of some C64x+ devices, which only one unit and path can do.
        "ll" | "sl" | "cmtl" => return as_written(&keyword, ".d2t2"),
        "nop" | "sploop" | "sploopd" | "sploopw" | "spkernel" | "spkernelr" | "spmask" | "spmaskr" => {
            return as_written(&keyword, &line.unit);
        }
        _ => select::require(machine, line).map(|_| &keyword)?,
    };
    let mut scope = MachineRegisters { context, function: Function::new(machine) };
    let size = select::access_size(machine, mnemonic);
    let args: Vec<Arg> =
        line.list().into_iter().map(|text| Arg::parse(text, size, &mut scope)).collect::<Result<_, _>>()?;
    // A register that the text does not name is not printed either, so any will do for it.
    let implied = context.abi.variable(&mut scope.function, 1);
    let function = &scope.function;
    let exact = instruction::build(machine, &select::read(function, mnemonic, &args), |_| implied);
    let turned = Selector { wraps: true }.encode(function, mnemonic, &args);

    let mut choices: Vec<Choice> = Vec::new();
    for mut inst in exact.into_iter().chain(turned) {
        for position in 0..inst.variants().len() {
            inst.select(position);
            if !select::fits(function, &inst, &inst.variants()[position]) {
                continue;
            }
            for (alternative, way) in (0..).zip(machine[inst.class].reservation.alternatives.iter()) {
                inst.alternative = alternative;
                let Some(statement) = instruction::statement(&inst) else { continue };
                let operands = instruction::print(function, &inst, statement);
                let units: Vec<Use> = way.uses.iter().copied().filter(|slot| slot.cycle == 0).collect();
                if is_on(&operands, &line.unit) && choices.iter().all(|choice| choice.units != units) {
                    let mnemonic = machine.isa.mnemonics[usize::from(statement.mnemonic)].name.to_string();
                    let takes_expression =
                        machine[statement.form].fields.iter().any(|field| field.kind == FieldKind::Expression);
                    choices.push(Choice { mnemonic, operands, units, takes_expression });
                }
            }
        }
    }
    // Where a label can stand, the GNU assembler takes a register that does not fit for an undefined symbol.
    let goes_through_register = select::control(machine, mnemonic).any(|(_, position)| match args.get(position) {
        Some(Arg::Symbol(name)) => select::is_branch_register(machine, name),
        target => matches!(target, Some(Arg::Register(_))),
    });
    if goes_through_register {
        choices.retain(|choice| !choice.takes_expression);
    }
    let links_through_a3 =
        mnemonic == "callp" && line.list().last().is_some_and(|link| link.eq_ignore_ascii_case("a3"));
    if !choices.is_empty() {
        Ok(choices)
    } else if goes_through_register {
        Err(error(format!("no unit can do `{line}` as it is written"))
            .with_help("only .S2 branches through a register, and only `B` through IRP or NRP"))
    } else if links_through_a3 && is_on(".s1", &line.unit) {
        as_written(mnemonic, ".s1")
    } else if line.unit.len() > 2 {
        // The assembler knows a few forms that no procedure can use, and will refuse the rest.
        as_written(mnemonic, &line.unit)
    } else {
        Err(error(format!("no unit can do `{line}`"))
            .with_help("outside a procedure, operands are machine registers on the sides that the unit can reach"))
    }
}

/// Whether the unit at the start of `operands` is one that `wanted` allows. That may leave out any part, as `.l` does.
fn is_on(operands: &str, wanted: &str) -> bool {
    let unit = operands.split(' ').next().unwrap_or_default();
    let [(unit, path), (wanted, wanted_path)] = [unit, wanted].map(|text| text.split_once('t').unwrap_or((text, "")));
    wanted.chars().all(|part| unit.contains(part)) && path.starts_with(wanted_path)
}

struct MachineRegisters<'c> {
    context: &'c Context<'c>,
    function: Function<'c>,
}

impl Scope for MachineRegisters<'_> {
    fn register(&mut self, name: &str) -> Option<Part> {
        let register = self.context.machine.registers.named(name)?;
        Some(self.context.abi.fixed(&mut self.function, register))
    }

    fn pair(&mut self, high: Part, low: Part) -> Option<Part> {
        self.context.abi.fixed_pair(&mut self.function, high, low)
    }
}
