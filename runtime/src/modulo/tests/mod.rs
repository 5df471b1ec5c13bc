//! Kernels on small machines. Each is written out for several trip counts, and the checker runs it against its loop.

mod backtrack;
mod iterative;

use pipewright_mdl::{Formula, Machine, PortId, RegClassId};

use super::{Algorithm, Kernel, Loop, Move, Refusal, Report};
use crate::check::{Violation, check};
use crate::code::{Flow, Function, Inst, InstId, Origin, Part, Role, Variant};
use crate::fixtures::{code, machine};
use crate::{Described, Lowering};

const DOT_PRODUCT: &str = "a = load [p++]; b = load [q++]; c = mul a b; sum = add sum c; keep sum";

/// An exposed VLIW with three adders, a multiplier and two memory ports, and with `more` in its description.
fn vliw(registers: usize, more: &str) -> Machine {
    machine(&format!(
        "cpu vliw {{
            exposed;  {more}
            bank R: 32 = r0..r{};
            unit alu0, alu1, alu2, multiplier, memory0, memory1;
            class add    {{ use alu0 | alu1 | alu2;  provides copy; }}
            class mul    {{ use multiplier;  latency 2; }}
            class load   {{ use memory0 | memory1;  latency 5, base = 1; }}
            class store  {{ use memory0 | memory1; }}
            class marker {{ use nothing; }}
        }}",
        registers - 1
    ))
}

/// An exposed VLIW of two sides. One source of an instruction can come over a cross path, and so can an access's data.
fn clustered() -> Machine {
    machine(
        "cpu clustered {
            exposed;
            sides s = 1 | 2;
            bank R[s]: 32 = a0..a31 | b0..b31;
            unit L[s], S[s], M[s], D[s], X[s], T[s];
            class add[s]       { use L[s] | S[s]; }
            class add_far[s]   { use (L[s] | S[s]) + X[s]; }
            class mul[s]       { use M[s];  latency 2; }
            class mul_far[s]   { use M[s] + X[s];  latency 2; }
            class load[s]      { use D[s] + T[s];  latency 5, base = 1; }
            class load_far[s]  { use D[s] + T[~s];  latency 5, base = 1; }
            class store[s]     { use D[s] + T[s]; }
            class store_far[s] { use D[s] + T[~s]; }
            class marker       { use nothing; }
        }",
    )
}

/// Gives the instructions of [`clustered`] their variants.
struct Clustered;

impl Clustered {
    /// `inst`, which has a class of the first side, with every variant.
    fn encode(machine: &Machine, mut inst: Inst) -> Inst {
        let stem = machine[inst.class].name.trim_end_matches('1').to_owned();
        let base = inst.memory.as_ref().and_then(|access| access.address.as_ref()?.operands().next());
        let can_cross = |&position: &usize| match base {
            Some(base) => position != usize::from(base),
            None => inst.operands[position].role == Role::Read,
        };
        let crossings = (0..inst.operands.len()).filter(can_cross).map(Some).chain([None]);
        let variant = |(side, crossing): (usize, Option<usize>)| {
            let file =
                |position| machine.registers.class_named(["R1", "R2"][side ^ usize::from(Some(position) == crossing)]);
            let constraint = |(position, operand): (usize, &crate::code::Operand)| -> (PortId, Option<RegClassId>) {
                (operand.port, file(position).filter(|_| operand.role != Role::Guard))
            };
            let class = format!("{stem}{}{}", if crossing.is_some() { "_far" } else { "" }, side + 1);
            Variant::new(machine.class_named(&class).unwrap(), inst.operands.iter().enumerate().map(constraint))
        };
        let variants = crossings.flat_map(|crossing| [(0, crossing), (1, crossing)]).map(variant).collect();
        inst.variants = Some(variants);
        inst.select(0);
        inst
    }
}

impl Lowering for Clustered {
    fn copy(&self, function: &Function<'_>, to: Part, from: Part) -> Option<Vec<Inst>> {
        Some(vec![Self::encode(function.machine, copy(function.machine, Move { to, from }))])
    }
}

fn copy(machine: &Machine, Move { to, from }: Move) -> Inst {
    let class = machine.class_named("add").or(machine.class_named("add1")).unwrap();
    let mut inst = Inst::new(class).write(to.value).read(from.value).computes(0, Formula::operand(1));
    (inst.operands[0].part, inst.operands[1].part) = (to, from);
    inst
}

/// A loop, and what became of it.
struct Outcome<'m> {
    function: Function<'m>,
    kernel: Result<Kernel, Refusal>,
    report: Report,
    is_interruptible: bool,
}

/// The loop whose body is `text`, in the notation of [`code`] and with `b = mv a` for a copy.
fn body<'m>(machine: &'m Machine, text: &str) -> Function<'m> {
    let is_clustered = machine.sides > 1;
    let copies: Vec<_> =
        text.split([';', '\n']).filter(|line| !line.trim().is_empty()).map(|line| line.contains("mv ")).collect();
    let mut text = text.replace("mv ", "add ");
    for stem in ["add", "mul", "load", "store"].into_iter().filter(|_| is_clustered) {
        text = text.replace(stem, &format!("{stem}1"));
    }
    let mut function = code(machine, &text);
    for (inst, is_copy) in function[Function::ENTRY].insts.iter_mut().zip(copies) {
        if is_copy {
            inst.results.push((inst.operands.len() as u8 - 1, Formula::operand(0)));
        }
        if is_clustered {
            *inst = Clustered::encode(machine, inst.clone());
        }
    }
    function
}

/// Schedules the loop whose body is `function`, and checks the kernel if there is one.
fn pipeline<'m>(mut function: Function<'m>, algorithm: Algorithm, adjust: impl FnOnce(&mut Loop<'_>)) -> Outcome<'m> {
    let insts = function[Function::ENTRY].insts.clone();
    let mut request = Loop::new(&insts, function.outputs.clone());
    (request.algorithm, request.limits.effort) = (algorithm, 10);
    adjust(&mut request);
    let lowering: &dyn Lowering = if function.machine.sides > 1 { &Clustered } else { &Described };
    let (kernel, report) = super::schedule(&mut function, lowering, &request);
    let outcome = Outcome { function, kernel, report, is_interruptible: request.limits.interruptible };
    if let Ok(kernel) = &outcome.kernel {
        for trips in [1, 2, kernel.stages() as usize + kernel.unroll() + 1] {
            outcome
                .run(kernel, trips)
                .unwrap_or_else(|violation| panic!("{violation} at {trips} trips of\n{}", outcome.function));
        }
    }
    outcome
}

impl Outcome<'_> {
    fn kernel(&self) -> &Kernel {
        self.kernel.as_ref().unwrap_or_else(|refusal| panic!("{refusal}: {:?}", self.report))
    }

    fn interval(&self) -> u32 {
        self.kernel().interval
    }

    /// The cycle of the instruction at `position` in the body.
    fn cycle(&self, position: usize) -> u32 {
        let kernel = self.kernel();
        kernel.iterations[0][kernel.positions.iter().position(|&own| own == Some(position)).unwrap()].cycle
    }

    fn copies(&self) -> usize {
        self.kernel().copies()
    }

    /// Checks `trips` iterations of `kernel` against as many of the loop.
    fn run(&self, kernel: &Kernel, trips: usize) -> Result<(), Violation> {
        let (machine, body) = (self.function.machine, &self.function[Function::ENTRY].insts);
        let mut source = self.function.clone();
        for inst in body.iter().cycle().take((trips - 1) * body.len()) {
            source.push(inst.clone());
        }
        let mut insts = Vec::new();
        for trip in 0..trips {
            for (inst, position) in kernel.iterations[trip % kernel.unroll()].iter().zip(&kernel.positions) {
                let origin =
                    position.map_or(inst.origin, |position| Origin::Source(InstId::new(trip * body.len() + position)));
                insts.push(Inst { origin, cycle: 1 + inst.cycle + trip as u32 * kernel.interval, ..inst.clone() });
            }
        }
        insts.sort_by_key(|inst| inst.cycle);
        let end = insts.last().unwrap().cycle + 8;
        if let Some(marker) = machine.class_named("marker").filter(|_| !self.is_interruptible) {
            insts.insert(0, Inst { flow: Flow::Interrupts { enabled: false }, ..Inst::new(marker) });
            insts.push(Inst { flow: Flow::Interrupts { enabled: true }, cycle: end, ..Inst::new(marker) });
        }

        let mut result = source.clone();
        let mut free = result.allocatable;
        for &value in &kernel.values {
            let first = (machine[result[value].class].starts & free).iter().next().unwrap();
            (result[value].register, free) = (Some(first), free - [first].into_iter().collect());
        }
        let moves = |moves: &[Move]| moves.iter().map(|&own| copy(machine, own)).collect();
        let middle = result.insert_block(Function::ENTRY);
        let last = result.insert_block(middle);
        result[Function::ENTRY].insts = moves(&kernel.entry);
        (result[middle].insts, result[middle].cycles) = (insts, Some(end + 1));
        result[last].insts = moves(&kernel.exits[(trips - 1) % kernel.unroll()]);
        check(&source, &result)
    }
}
