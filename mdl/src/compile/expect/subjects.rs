//! The instructions that an expectation is about, and the dependences between them.

use super::lexicon::Plain;
use super::{Examiner, MAX_NOTES, overlap};
use crate::automata::distinct;
use crate::compile::diagnostic::{Outcome, Problem, Reported, counted, either, some_of};
use crate::compile::resolve::Value;
use crate::compile::sources::Span;
use crate::compile::syntax::ast::{Name, Subject};
use crate::{
    Adjustment, Alternative, Argument, ClassId, Direction, FieldKind, Form, Machine, Piece, PortId, RegSet, Register,
    Statement, Step,
};

/// A line of assembly text, or the name of a class.
pub struct Instruction {
    pub text: String,
    /// Those that it could have. There is at least one.
    pub classes: Vec<ClassId>,
    /// The registers of its first reading.
    operands: Vec<(PortId, Direction, Register)>,
    /// The base register of its access, and the bank of memory that its offset leads to, if the machine has banks.
    pub bank: Option<(Register, u32)>,
}

/// A result on its way to a reader.
#[derive(Clone)]
pub struct Dependence {
    producer: End,
    consumer: End,
}

#[derive(Clone)]
struct End {
    text: String,
    class: ClassId,
    port: PortId,
}

impl Examiner<'_, '_> {
    /// All instructions of `subjects`, in order. There is at least one.
    pub(super) fn sequence(&self, subjects: &[Subject]) -> Outcome<Vec<Instruction>> {
        let each: Vec<_> = subjects.iter().map(|subject| self.instructions(subject)).collect();
        Ok(each.into_iter().collect::<Outcome<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn instructions(&self, subject: &Subject) -> Outcome<Vec<Instruction>> {
        let reporter = self.scope.reporter;
        match subject {
            Subject::Class(_, Some(operand)) => {
                Err(reporter.error(operand.span, "only a `latency` is about an operand"))
            }
            Subject::Class(name, None) => Ok(vec![self.named(name)?]),
            Subject::Assembly(text) => {
                let lines = text.value.split(';').flat_map(|packet| packet.split("||")).map(str::trim);
                let read = |line| self.read(line, text.span)?.map_err(|problem| reporter.report(problem));
                let all: Vec<_> = lines.filter(|line| !line.is_empty()).map(read).collect::<Outcome<_>>()?;
                if all.is_empty() { Err(reporter.error(text.span, "there is no instruction here")) } else { Ok(all) }
            }
        }
    }

    /// The class called `name`, or all those of the `insn` or `class` of that name.
    fn named(&self, name: &Name) -> Outcome<Instruction> {
        let Self { scope, lowered, machine, .. } = *self;
        scope.budget.spend(name.span, machine.classes.len() + lowered.faulty.len())?;
        // The classes of an instruction have its name at the start of theirs.
        let is_known = scope.values.get(&name.value).is_some() || machine.class_named(&name.value).is_some();
        let is_of = |faulty: &String| if is_known { name.value == *faulty } else { name.value.starts_with(faulty) };
        if lowered.faulty.iter().any(is_of) {
            return Err(Reported);
        }
        let insn = if let Some(Value::Insn(insn)) = scope.values.get(&name.value) { Some(insn) } else { None };
        let of_insn = (0..).map(ClassId).zip(&lowered.origins).filter(|(_, origin)| Some(origin.0) == insn);
        let mut classes: Vec<_> = of_insn.map(|(class, _)| class).collect();
        classes.extend(machine.class_named(&name.value).filter(|_| insn.is_none()));
        if !classes.is_empty() {
            return Ok(Instruction { text: name.value.clone(), classes, operands: Vec::new(), bank: None });
        }
        Err(scope.reporter.report(match insn {
            Some(_) => Problem::error(name.span, format!("`{}` does not support `{}`", machine.name, name.value)),
            None => Problem::error(name.span, format!("unknown class `{}`", name.value))
                .suggest(&name.value, machine.classes.iter().map(|class| &*class.name)),
        }))
    }

    /// The instruction in `line`, or why there is none.
    pub(super) fn read(&self, line: &str, span: Span) -> Outcome<Result<Instruction, Problem>> {
        let (machine, isa) = (self.machine, &self.machine.isa);
        let (mnemonic, operands) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        if self.lowered.faulty_mnemonics.contains(&mnemonic.to_ascii_lowercase()) {
            return Err(Reported);
        }
        let Some(position) = isa.mnemonic(mnemonic) else {
            self.scope.budget.spend(span, 16 * isa.mnemonics.len())?;
            let problem = Problem::error(span, format!("unknown mnemonic `{mnemonic}`"));
            return Ok(Err(problem.suggest(mnemonic, isa.mnemonics.iter().map(|known| &*known.name))));
        };
        let forms = &isa.mnemonics[usize::from(position)].forms;
        self.scope.budget.spend(span, (forms.len() + machine.registers.names.len()) * (1 + line.len() / 8))?;
        let statements = machine.read(mnemonic, operands, &Plain(&machine.registers));
        let Some(first) = statements.first() else {
            if forms.is_empty() {
                return Ok(Err(Problem::error(span, format!("`{}` does not support `{mnemonic}`", machine.name))));
            }
            let problem = Problem::error(span, format!("no form of `{mnemonic}` takes `{}`", operands.trim()));
            let mut outlines = distinct(forms.iter().map(|&form| outline(machine, &machine[form]))).0;
            if outlines.len() > MAX_NOTES {
                let rest = outlines.drain(MAX_NOTES - 1..).count();
                outlines.push(counted(rest, "other"));
            }
            return Ok(Err(problem.note(format!("it takes {}", either(&outlines)))));
        };
        let mut operands = Vec::new();
        for (field, argument) in machine[first.form].fields.iter().zip(&first.arguments) {
            let (direction, registers) = match (&field.kind, argument) {
                (FieldKind::Register(_, direction), Argument::Register(register))
                | (FieldKind::Implied(register, direction), _) => (direction, std::slice::from_ref(register)),
                (FieldKind::List { direction, .. }, Argument::List(list)) => (direction, &list[..]),
                _ => continue,
            };
            operands.extend(registers.iter().map(|&register| (field.port, *direction, register)));
        }
        let classes = statements.iter().map(|statement| machine[statement.form].class).collect();
        Ok(Ok(Instruction { text: line.to_owned(), classes, operands, bank: self.bank(first) }))
    }

    fn bank(&self, statement: &Statement<Register>) -> Option<(Register, u32)> {
        let (machine, banks) = (self.machine, self.machine.isa.banks?);
        let address = machine[statement.form].memory.as_ref()?.address.as_ref()?;
        let with_numbers = address.substitute(|field| match &statement.arguments[usize::from(field)] {
            Argument::Expression(number) => number.value.map(Step::Constant),
            _ => Some(Step::Operand(field)),
        })?;
        let (field, offset) = with_numbers.as_sum(machine.word_bits)?.as_offset()?;
        let Argument::Register(base) = statement.arguments[usize::from(field)] else { return None };
        Some((base, banks.of(offset)))
    }

    /// The slowest dependence between two subjects.
    pub(super) fn dependence(&self, producer: &Subject, consumer: &Subject) -> Outcome<Dependence> {
        let (from, to) = (self.ends(producer, Direction::In), self.ends(consumer, Direction::Out));
        let (from, to, mut all) = (from?, to?, Vec::new());
        self.scope.budget.spend(self.span, 8 * from.len() * to.len())?;
        for (producer, written) in &from {
            let meets =
                |read: &Option<Register>| written.zip(*read).is_none_or(|(written, read)| overlap(written, read));
            let readers = to.iter().filter(|(_, read)| meets(read));
            all.extend(
                readers.map(|(consumer, _)| Dependence { producer: producer.clone(), consumer: consumer.clone() }),
            );
        }
        all.into_iter().rev().max_by_key(|dependence| dependence.latency(self.machine)).ok_or_else(|| {
            self.scope.reporter.error(self.span, "the second instruction reads no register that the first writes")
        })
    }

    /// The operands that `subject` could mean, but for those of the direction `excluded`, with their registers.
    fn ends(&self, subject: &Subject, excluded: Direction) -> Outcome<Vec<(End, Option<Register>)>> {
        let (name, operand) = match subject {
            Subject::Class(name, operand) => (name, operand),
            Subject::Assembly(text) => {
                let [instruction] = &self.instructions(subject)?[..] else {
                    return Err(self.scope.reporter.error(text.span, "a latency is between two single instructions"));
                };
                let operands = instruction.operands.iter().filter(|&&(_, direction, _)| direction != excluded);
                return Ok(operands.map(|&(port, _, register)| (instruction.end(port), Some(register))).collect());
            }
        };
        let (machine, mut ends, mut known) = (self.machine, Vec::new(), vec!["guard"]);
        for class in self.named(name)?.classes {
            self.scope.budget.spend(name.span, machine.isa.forms.len())?;
            let (insn, declared) = &self.lowered.origins[class.index()];
            let fields =
                machine.isa.forms.iter().filter(|form| form.class == class).flat_map(|form| form.fields.iter());
            let mut ports: Vec<_> = fields
                .filter(|field| field.kind.direction().is_some_and(|own| own != excluded))
                .map(|field| field.port)
                .collect();
            if operand.is_some() {
                ports.extend(declared.iter().filter_map(|name| machine.port_named(name)).chain([PortId::GUARD]));
            } else if self.scope.insns[*insn].is_class() {
                ports.push(PortId::DEFAULT);
            }
            for port in distinct(ports).0 {
                known.push(&machine.ports[port.index()]);
                if operand.as_ref().is_none_or(|operand| operand.value == machine.ports[port.index()]) {
                    ends.push((End { text: name.value.clone(), class, port }, None));
                }
            }
        }
        if let (Some(operand), []) = (operand, &ends[..]) {
            let verb = if excluded == Direction::In { "writes" } else { "reads" };
            let problem =
                Problem::error(operand.span, format!("`{}` {verb} no operand `{}`", name.value, operand.value));
            return Err(self.scope.reporter.report(problem.suggest(&operand.value, known)));
        }
        Ok(ends)
    }
}

impl Instruction {
    fn end(&self, port: PortId) -> End {
        End { text: self.text.clone(), class: self.classes[0], port }
    }

    /// The units that it can take, for a message.
    pub fn units(&self, machine: &Machine) -> String {
        let ways = self.classes.iter().flat_map(|&class| machine[class].reservation.alternatives.iter());
        let describe = |way: &Alternative| {
            let units = distinct(way.uses.iter().map(|slot| &*machine[slot.unit].name)).0;
            if units.is_empty() { "no unit".to_owned() } else { some_of([&*units.join(" + ")]) }
        };
        either(&distinct(ways.take(MAX_NOTES).map(describe)).0)
    }
}

impl Dependence {
    /// For each register that `consumer` reads, the dependence on its last writer, and the cycle in which that issued.
    pub fn latest(issued: &[(u32, &Instruction)], consumer: &Instruction) -> Vec<(u32, Self)> {
        let mut all = Vec::new();
        for &(port, _, read) in consumer.operands.iter().filter(|(_, direction, _)| *direction != Direction::Out) {
            let mut open: RegSet = read.units().collect();
            for &(cycle, producer) in issued.iter().rev() {
                for &(from, _, written) in
                    producer.operands.iter().filter(|(_, direction, _)| *direction != Direction::In)
                {
                    if written.units().any(|unit| open.contains(unit)) {
                        open = open - written.units().collect();
                        all.push((cycle, Self { producer: producer.end(from), consumer: consumer.end(port) }));
                    }
                }
            }
        }
        all
    }

    pub fn latency(&self, machine: &Machine) -> u32 {
        machine.latency(self.producer.key(), self.consumer.key())
    }

    /// Where the latency comes from.
    pub fn explain(&self, machine: &Machine) -> String {
        let Self { producer, consumer } = self;
        let (result, operand) = (producer.describe(machine, "the result"), consumer.describe(machine, "the operand"));
        let (ready, read) =
            (machine[producer.class].timing(producer.port).ready, machine[consumer.class].timing(consumer.port).read);
        let stages = format!("{result} is ready in its cycle {ready}, and {operand} is read in its cycle {read}");
        match machine.bypass(producer.key(), consumer.key()) {
            None => stages,
            Some(Adjustment::Fixed(cycles)) => {
                format!("a bypass from {result} to {operand} takes {}", counted(cycles, "cycle"))
            }
            Some(Adjustment::Stall(cycles)) => format!("{stages}; a bypass stalls for {cycles} more"),
        }
    }
}

impl End {
    fn key(&self) -> (ClassId, PortId) {
        (self.class, self.port)
    }

    fn describe(&self, machine: &Machine, unnamed: &str) -> String {
        let owner = self.text.split_whitespace().next().unwrap_or_default();
        match self.port {
            PortId::DEFAULT => format!("{unnamed} of `{owner}`"),
            port => format!("`{}` of `{owner}`", machine.ports[port.index()]),
        }
    }
}

/// The template of `form` in quotes, with what each field accepts.
fn outline(machine: &Machine, form: &Form) -> String {
    let piece = |piece: &Piece| match piece {
        Piece::Literal(text) => text.to_string(),
        Piece::Unit => String::new(),
        Piece::Field(position) => match &form.fields[usize::from(*position)].kind {
            FieldKind::Register(class, _) => machine[*class].name.to_string(),
            FieldKind::List { class, .. } => format!("{{{}, …}}", machine[*class].name),
            FieldKind::Number { min, max, .. } if min == max => min.to_string(),
            FieldKind::Number { min, max, step: 1 } => format!("{min}..{max}"),
            FieldKind::Number { min, max, step } => format!("{min}..{max} step {step}"),
            FieldKind::Tested(_) => "number".to_owned(),
            FieldKind::Word(words) => words.join("|"),
            FieldKind::Expression | FieldKind::Implied(..) => "expr".to_owned(),
        },
    };
    format!("`{}`", form.template.iter().map(piece).collect::<String>().trim())
}
