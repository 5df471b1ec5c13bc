//! What the modulo scheduler is given: the body of a loop without its control, and the forms that it can be put in.

mod control;
mod invariants;
mod pointers;
mod read_ahead;
mod speculate;

pub(super) use control::{can_guard, count_down, test};
use rustc_hash::FxHashSet;
pub(super) use speculate::guard_iteration;

use super::Cause;
use super::builder::Builder;
use super::info::LoopInfo;
use crate::analysis::Place;
use crate::analysis::alias::Dependence;
use crate::code::{Function, Inst, Origin, Part, Value};

/// The instructions that a kernel repeats, and those that they need before and after the loop.
#[derive(Clone, Debug, Default)]
pub(super) struct Body {
    pub setup: Vec<Inst>,
    pub insts: Vec<Inst>,
    pub finish: Vec<Inst>,
    /// The values that `insts` write, and that are read afterwards.
    pub live_out: Vec<Value>,
    /// The iterations of the input that `insts` make.
    pub iterations: u32,
    /// All dependences through memory, if they can no longer be told from the addresses.
    pub memory: Option<Vec<Dependence>>,
    /// The register that counts the repeats, if the last of `insts` is a branch that closes the loop by it.
    pub countdown: Option<Part>,
    /// If loads run ahead of the test for the exit, in how many iterations after the last one they may do so.
    pub overrun: Option<u32>,
}

impl Body {
    /// One iteration of a counted loop, without its branch and whatever only served that.
    pub fn counted(builder: &mut Builder<'_, '_>, info: &LoopInfo) -> Result<Self, Cause> {
        let bits = builder.function.machine.word_bits;
        let mut body =
            Self { insts: info.body.clone(), live_out: info.live_out.clone(), iterations: 1, ..Self::default() };
        // A branch that counts does so only when it is taken. Here every iteration does, and the last is undone.
        let operands = &info.branch.operands;
        for (position, operand) in operands.iter().enumerate().filter(|(_, operand)| operand.role.writes()) {
            let offset = info.branch.result(position).and_then(|formula| formula.as_sum(bits)?.as_offset());
            let is_itself =
                |source: u8| operands.get(usize::from(source)).is_some_and(|read| read.part == operand.part);
            let (_, step) = offset.filter(|&(source, _)| is_itself(source)).ok_or("its branch does more than count")?;
            builder.advance(operand.part, step)?;
            body.insts.extend(builder.take().into_iter().map(|inst| Inst { origin: info.branch.origin, ..inst }));
            if info.live_out.contains(&operand.part.value) {
                builder.advance(operand.part, step.wrapping_neg())?;
                body.finish.append(&mut builder.insts);
            }
        }
        body.prune(builder.function);
        Ok(body)
    }

    /// This body `times` over, with nothing to do afterwards. If more iterations follow, `carried` is read by them.
    pub fn repeated(&self, times: u32, carried: &[Value]) -> Self {
        let is_kept =
            |&&value: &&Value| !self.live_out.contains(&value) && self.insts.iter().any(|inst| writes(inst, value));
        Self {
            setup: self.setup.clone(),
            insts: (0..times).flat_map(|_| self.insts.iter().cloned()).collect(),
            live_out: self.live_out.iter().chain(carried.iter().filter(is_kept)).copied().collect(),
            iterations: times,
            ..Self::default()
        }
    }

    pub fn origins(&self) -> Vec<Origin> {
        self.insts.iter().map(|inst| inst.origin).collect()
    }

    fn prune(&mut self, function: &Function<'_>) {
        let wanted = self.live_out.iter().map(|&value| function.whole(value));
        prune(function, &mut self.insts, wanted, Inst::is_pure);
    }
}

fn writes(inst: &Inst, value: Value) -> bool {
    inst.outputs().any(|output| output.part.value == value)
}

/// Removes from the loop `insts` those that `may_go`, and on which neither the others nor the `wanted` parts depend.
pub(super) fn prune(
    function: &Function<'_>,
    insts: &mut Vec<Inst>,
    wanted: impl Iterator<Item = Part>,
    may_go: impl Fn(&Inst) -> bool,
) {
    let places = |part| Place::of(function, part);
    let mut needed: FxHashSet<Place> = wanted.flat_map(places).collect();
    let stays = |inst: &Inst, needed: &FxHashSet<Place>| {
        !may_go(inst) || inst.outputs().flat_map(|output| places(output.part)).any(|place| needed.contains(&place))
    };
    // An instruction may feed an earlier one in the next iteration, so go round until nothing more is needed.
    loop {
        let before = needed.len();
        for inst in insts.iter().rev() {
            if stays(inst, &needed) {
                needed.extend(inst.inputs().flat_map(|input| places(input.part)));
            }
        }
        if needed.len() == before {
            return insts.retain(|inst| stays(inst, &needed));
        }
    }
}
