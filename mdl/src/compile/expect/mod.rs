//! Tests the `expect` lines of a `cpu` against its machine.

mod issue;
pub mod lexicon;
mod subjects;

use self::issue::Issuer;
use self::subjects::{Dependence, Instruction};
use super::diagnostic::{Outcome, Problem, counted, some_of};
use super::lower::Lowered;
use super::resolve::Scope;
use super::sources::Span;
use super::syntax::ast::{Binary, Claim, Fact, Figure, Item, Name, Subject};
use crate::{Machine, Register};

/// The most reasons that one failure gives.
const MAX_NOTES: usize = 6;

struct Examiner<'e, 'a> {
    scope: &'e Scope<'a>,
    lowered: &'e Lowered,
    machine: &'e Machine,
    /// The `expect` at hand.
    span: Span,
}

pub fn check(scope: &Scope<'_>, lowered: &Lowered) {
    // An expectation may call a register by any of its names. Only if it fails so are second names kept apart.
    let mixed = lowered.machine.registers.names.iter().any(|entry| entry.is_exclusive).then(|| {
        let mut machine = lowered.machine.clone();
        machine.registers.mix_names();
        machine
    });
    let items = scope.lineage.binding.iter().flat_map(|&block| block.items.iter().map(move |item| (block, item)));
    for (block, item) in items.take_while(|_| !scope.budget.is_spent()) {
        if let Item::Expect(claim) = &item.value {
            let examine = |machine| Examiner { scope, lowered, machine, span: item.span }.claim(claim);
            let is_settled = mixed.as_ref().is_some_and(|mixed| !matches!(examine(mixed), Ok(Some(_))));
            if !is_settled && let Ok(Some(failure)) = examine(&lowered.machine) {
                let is_own = std::ptr::eq(block, scope.lineage.cpu);
                scope.reporter.report(if is_own {
                    failure
                } else {
                    failure.related(scope.lineage.cpu.name.span, "in this `cpu`")
                });
            }
        }
    }
}

/// Each test returns how it failed, if it did.
impl Examiner<'_, '_> {
    fn claim(&self, claim: &Claim) -> Outcome<Option<Problem>> {
        match claim {
            Claim::Latency(producer, consumer, figure) => self.latency(producer, consumer, figure),
            Claim::Cycles(subjects, figure) => self.cycles(&self.sequence(subjects)?, figure),
            Claim::Throughput(subjects, figure, cycles) => self.throughput(&self.sequence(subjects)?, figure, *cycles),
            Claim::Tables(figure) => Ok(self.tables(figure)),
            Claim::Fact(Fact::Packet(subjects), holds) => self.packet(&self.sequence(subjects)?, *holds),
            Claim::Fact(Fact::Valid(text), holds) => self.valid(text, *holds),
            Claim::Fact(Fact::Overlap(left, right), holds) => self.overlap(left, right, *holds),
        }
    }

    fn latency(&self, producer: &Subject, consumer: &Subject, figure: &Figure) -> Outcome<Option<Problem>> {
        let dependence = self.dependence(producer, consumer)?;
        let actual = dependence.latency(self.machine);
        Ok(figure
            .failure(actual.into(), 1, "a latency of", "", &actual.to_string())
            .map(|failure| failure.note(dependence.explain(self.machine))))
    }

    fn cycles(&self, sequence: &[Instruction], figure: &Figure) -> Outcome<Option<Problem>> {
        let (mut issuer, mut reasons) = (Issuer::new(self), Vec::new());
        for instruction in sequence {
            self.scope.budget.spend(self.span, 16 * issuer.issued.len())?;
            let start = issuer.cycle;
            let inputs = Dependence::latest(&issuer.issued, instruction).into_iter();
            let last = inputs
                .map(|(cycle, input)| (cycle + input.latency(self.machine), input))
                .max_by_key(|&(ready, _)| ready);
            let mut reason = None;
            if let Some((ready, input)) = last.filter(|&(ready, _)| ready > start) {
                (start..ready).try_for_each(|_| issuer.advance())?;
                reason = Some(input.explain(self.machine));
            }
            let writeback = |one: &Instruction| self.machine[one.classes[0]].writeback;
            let written =
                issuer.issued.iter().filter_map(|&(cycle, other)| Some(cycle + u32::from(writeback(other)?.1)));
            let due =
                written.max().zip(writeback(instruction)).map_or(0, |(last, own)| last.saturating_sub(own.0.into()));
            if due > issuer.cycle {
                (issuer.cycle..due).try_for_each(|_| issuer.advance())?;
                reason = Some("it would write back before an earlier instruction".to_owned());
            }
            let mut beside = issuer.issued.iter().filter(|&&(cycle, _)| cycle == issuer.cycle);
            if instruction.bank.is_some() && beside.any(|(_, other)| other.bank == instruction.bank) {
                issuer.advance()?;
                reason = Some("an earlier access has its bank of memory".to_owned());
            }
            reason = issuer.wait_and_issue(instruction)?.or(reason);
            reasons.extend(
                reason.map(|reason| format!("`{}` waits until cycle {}: {reason}", instruction.text, issuer.cycle)),
            );
        }
        let (actual, cycles) = (issuer.cycle + 1, issuer.issued.iter().map(|(cycle, _)| cycle.to_string()));
        let notes =
            [format!("they issue in cycles {}", cycles.collect::<Vec<_>>().join(", "))].into_iter().chain(reasons);
        let unit = if figure.number == 1 { " cycle" } else { " cycles" };
        let failure = figure.failure(actual.into(), 1, "", unit, &actual.to_string());
        Ok(failure.map(|failure| notes.take(MAX_NOTES).fold(failure, Problem::note)))
    }

    fn throughput(&self, sequence: &[Instruction], figure: &Figure, cycles: i64) -> Outcome<Option<Problem>> {
        let (repeats, period, limit) = Issuer::new(self).steady_state(sequence)?;
        let per = |cycles| if cycles == 1 { " per cycle".to_owned() } else { format!(" per {cycles} cycles") };
        let actual = format!("{repeats}{}", per(period.into()));
        let failure =
            figure.failure(i128::from(repeats) * i128::from(cycles), period.into(), "", &per(cycles), &actual);
        Ok(failure.map(|failure| failure.note(limit)))
    }

    fn tables(&self, figure: &Figure) -> Option<Problem> {
        let (automata, bytes) = (&self.machine.automata, self.machine.automata.table_bytes());
        let failure = figure.failure(bytes as i128, 1, "tables of", " bytes", &bytes.to_string());
        let largest = automata.parts.iter().max_by_key(|part| part.bytes).map(|part| {
            let units = some_of(part.units.iter().map(|&unit| &*self.machine[unit].name));
            format!(
                "the largest automaton takes {} bytes, for {} of {units}",
                part.bytes,
                counted(part.states, "state")
            )
        });
        // An instruction that is at fault is missing from the tables.
        Some(largest.into_iter().fold(failure.filter(|_| self.lowered.faulty.is_empty())?, Problem::note))
    }

    fn packet(&self, packet: &[Instruction], is_wanted: bool) -> Outcome<Option<Problem>> {
        let mut issuer = Issuer::new(self);
        for instruction in packet {
            if !issuer.issue(instruction)? {
                let failure = Problem::error(self.span, "expected these to issue in one cycle, but they cannot");
                return Ok(is_wanted.then(|| {
                    failure.note(format!("`{}` does not fit: {}", instruction.text, issuer.obstacle(instruction)))
                }));
            }
        }
        let failure = Problem::error(self.span, "expected these not to issue in one cycle, but they can");
        let notes =
            packet.iter().take(MAX_NOTES).map(|one| format!("`{}` takes {}", one.text, one.units(self.machine)));
        Ok((!is_wanted).then(|| notes.fold(failure, Problem::note)))
    }

    fn valid(&self, text: &Name, is_wanted: bool) -> Outcome<Option<Problem>> {
        Ok(match (self.read(text.value.trim(), text.span)?, is_wanted) {
            (Err(problem), true) => Some(problem),
            (Ok(instruction), false) => {
                let failure = Problem::error(text.span, "expected this to be invalid, but it can be read");
                let (insn, _) = self.lowered.origins[instruction.classes[0].index()];
                Some(failure.related(self.scope.insns[insn].name.span, "as a form of this"))
            }
            _ => None,
        })
    }

    fn overlap(&self, left: &Name, right: &Name, is_wanted: bool) -> Outcome<Option<Problem>> {
        let (first, second) = (self.register(left), self.register(right));
        let (wanted, actual) = if is_wanted { ("to", "share no bit") } else { ("not to", "do") };
        let message = format!("expected `{}` and `{}` {wanted} overlap, but they {actual}", left.value, right.value);
        Ok((overlap(first?, second?) != is_wanted).then(|| Problem::error(self.span, message)))
    }

    fn register(&self, name: &Name) -> Outcome<Register> {
        let registers = &self.machine.registers;
        self.scope.budget.spend(name.span, registers.names.len())?;
        registers.named(&name.value).ok_or_else(|| {
            let problem = Problem::error(name.span, format!("unknown register `{}`", name.value));
            self.scope.reporter.report(problem.suggest(&name.value, registers.names.iter().map(|known| &*known.name)))
        })
    }
}

fn overlap(left: Register, right: Register) -> bool {
    left.first < right.first.plus(right.lanes) && right.first < left.first.plus(left.lanes)
}

impl Figure {
    /// Compares `actual / scale` with the figure, which a failure shows between `before` and `after`.
    fn failure(&self, actual: i128, scale: i128, before: &str, after: &str, shown: &str) -> Option<Problem> {
        let ordering = actual.cmp(&(i128::from(self.number) * scale));
        let relation = match self.comparison {
            Binary::NotEqual => "other than",
            Binary::Less => "less than",
            Binary::LessEqual => "at most",
            Binary::Greater => "more than",
            Binary::GreaterEqual => "at least",
            _ => "",
        };
        let words: Vec<_> = ["expected", before, relation].into_iter().filter(|word| !word.is_empty()).collect();
        let message = format!("{} {}{after}, found {shown}", words.join(" "), self.number);
        (self.comparison.apply(ordering as i64, 0) == Some(0)).then(|| Problem::error(self.span, message))
    }
}
