//! If-conversion: the blocks of a loop as one run of instructions under predicates.
//!
//! The blocks are laid end to end, in an order in which every edge but those to the head leads forwards. Each edge gets
//! a predicate where its branch was, and each block runs under that of the edges into it.

use super::paths::{PathSet, Paths};
use crate::analysis::Liveness;
use crate::analysis::Place;
use crate::analysis::affine::Predicate;
use crate::code::{BlockId, Flow, Inst, Origin, Part, Role};
use crate::loops::Cause;
use crate::loops::body::prune;
use crate::loops::builder::Builder;
use crate::loops::predicate::OTHER_TEST;

/// The most instructions that an iteration may skip. Once they have predicates, every iteration pays for them.
/// The cost decides whether that pays, so this only bounds the work: it is the longest body that can be pipelined.
const MAX_CONDITIONAL: usize = 400;

/// A loop as one block.
pub(super) struct Converted {
    /// They end with a branch back to the first, which is taken if the loop goes on.
    pub insts: Vec<Inst>,
    /// Where to go afterwards: to the first of these whose predicate holds. The last has none.
    pub exits: Vec<(BlockId, Option<Predicate>)>,
}

/// The loop that is made of `blocks`, of which the first is its head.
pub(super) fn if_convert(
    builder: &mut Builder<'_, '_>,
    liveness: &Liveness,
    blocks: &[BlockId],
    paths: &Paths,
) -> Result<Converted, Cause> {
    let (head, all) = (blocks[0], paths.through(0));
    let conditional = (0..blocks.len()).filter(|&position| paths.through(position) != all);
    if conditional.map(|position| builder.function[blocks[position]].insts.len()).sum::<usize>() > MAX_CONDITIONAL {
        return Err("too many of the loop's instructions are conditional");
    }
    let (&usual, others) = paths.exits.split_last().ok_or("the loop has no exit")?;
    let first_new = builder.function.values.next_idx();
    let mut converter = IfConverter { builder, liveness, blocks, paths, known: vec![(all, None)] };

    // If every iteration reaches the last block, and only its branch goes back, that branch can stay as it is.
    let last = blocks.len() - 1;
    let keeps_branch = paths.edges[last].len() == 2
        && paths.reaching(head) == paths.edges[last][0].paths
        && paths.through(last) == all;
    for position in 0..blocks.len() {
        converter.block(position, !(keeps_branch && position == last))?;
    }
    let mut exits = Vec::new();
    for &exit in others {
        exits.push((exit, converter.predicate(exit)?));
    }
    exits.push((usual, None));
    if keeps_branch {
        converter.builder.insts.extend(converter.builder.function[blocks[last]].insts.last().cloned());
    } else {
        let goes_on = converter.predicate(head)?;
        converter.builder.branch(head, goes_on)?;
    }

    // Every edge got a predicate, and some of them turn out to have no reader.
    let mut insts = builder.take();
    let is_flag = |inst: &Inst| {
        inst.is_pure()
            && matches!(inst.origin, Origin::Added(_))
            && inst.outputs().all(|output| output.part.value >= first_new)
    };
    prune(builder.function, &mut insts, exits.iter().filter_map(|exit| Some(exit.1?.part)), is_flag);
    Ok(Converted { insts, exits })
}

struct IfConverter<'f, 'a, 'm> {
    builder: &'f mut Builder<'a, 'm>,
    liveness: &'f Liveness,
    blocks: &'f [BlockId],
    paths: &'f Paths,
    /// The predicates so far, by the paths on which they hold; `None` is true.
    known: Vec<(PathSet, Option<Predicate>)>,
}

impl IfConverter<'_, '_, '_> {
    /// Adds the block at `position` without its branch and, if it `forks`, the predicates of its edges.
    fn block(&mut self, position: usize, forks: bool) -> Result<(), Cause> {
        let id = self.blocks[position];
        let predicate = if position == 0 { None } else { self.predicate(id)? };
        let insts = self.builder.function[id].insts.clone();
        let work = &insts[..insts.len() - usize::from(insts.last().is_some_and(Inst::is_terminator))];
        match predicate {
            Some(predicate) => self.conditional(position, work, predicate)?,
            None => self.builder.insts.extend_from_slice(work),
        }
        let (&[taken, fallen], true) = (&self.paths.edges[position][..], forks) else { return Ok(()) };
        let branch = insts.last().filter(|branch| matches!(branch.flow, Flow::Branch { condition: None, .. }));
        let test = self.preserved(branch.and_then(Predicate::of).ok_or(OTHER_TEST)?, position)?;
        for (edge, test) in [(taken, test), (fallen, !test)] {
            let on_edge = predicate.map_or(Ok(test), |outer| self.builder.both(outer, test))?;
            self.known.push((edge.paths, Some(on_edge)));
        }
        Ok(())
    }

    /// Adds `insts`, of the block at `position`, to take effect under `predicate`. A harmless computation goes without.
    ///
    /// A skipped load leaves any old thing in its register. The checker can see that this is never used only if all
    /// who read it have the same predicate, so otherwise the register is cleared first.
    fn conditional(&mut self, position: usize, insts: &[Inst], predicate: Predicate) -> Result<(), Cause> {
        let (id, mut insts) = (self.blocks[position], insts.to_vec());
        // Whether every iteration that goes on passes the block, so that only an exit can skip it.
        let follows_exit = self.paths.reaching(self.blocks[0]) & !self.paths.through(position) == 0;
        let has_one_predicate = insts.iter().all(|inst| inst.guard.is_none());
        // The results that hold any old thing if the block is skipped.
        let mut undefined: Vec<Part> = Vec::new();
        let mut rest = &mut insts[..];
        while let Some((inst, later)) = rest.split_first_mut() {
            rest = later;
            // If the block is skipped, some results have to keep their old values. Nobody wants those of the others.
            let (mut kept, fresh): (Vec<Part>, Vec<Part>) =
                inst.outputs().map(|output| output.part).partition(|&part| self.is_wanted(part));
            let is_defined =
                |part| !undefined.iter().any(|&other| Place::is_shared(self.builder.function, part, other));
            if inst.is_pure() && inst.inputs().all(|input| is_defined(input.part)) {
                // It can run in any case if it overwrites nothing that is wanted, or only what is dead after an exit.
                if kept.iter().all(|&part| follows_exit && !self.is_live_at_exit(part)) {
                    self.builder.insts.push(inst.clone());
                    continue;
                } else if follows_exit && self.compute_ahead(inst, rest) {
                    self.builder.push_under(inst, predicate, |_| true)?;
                    continue;
                }
            }
            // A wide result is kept whole, so a lane of it that nobody wants needs an old value too.
            for lane in kept.iter().flat_map(|&part| part.range().map(move |lane| Part { lane, lanes: 1, ..part })) {
                if !self.is_wanted(lane) {
                    self.builder.clear(lane)?;
                }
            }
            for part in fresh {
                if has_one_predicate && !self.liveness.live_out(id).overlaps(part) {
                    undefined.push(part);
                } else {
                    self.builder.clear(part)?;
                    kept.push(part);
                }
            }
            self.builder.push_under(inst, predicate, |part| kept.contains(&part))?;
        }
        Ok(())
    }

    /// Adds `inst` with a new result for `later` instructions to read, and turns it into a copy of that. They then do not
    /// wait for its predicate, which matters where they are on the way from one test for an exit to the next.
    fn compute_ahead(&mut self, inst: &mut Inst, later: &mut [Inst]) -> bool {
        let outputs: Vec<_> = inst.outputs().collect();
        let [&output] = outputs[..] else { return false };
        let part = output.part;
        // The readers that gain are the computations up to the next write of the result.
        let unchanged = later.iter().position(|other| self.writes(other, part)).unwrap_or(later.len());
        let operands =
            later[..unchanged].iter_mut().filter(|other| other.is_pure()).flat_map(|other| &mut other.operands);
        let reads: Vec<_> = operands.filter(|operand| operand.part == part && operand.role == Role::Read).collect();
        let is_whole =
            part == self.builder.function.whole(part.value) && self.builder.function.register(part).is_none();
        if reads.is_empty() || inst.guard.is_some() || output.role != Role::Write || !is_whole {
            return false;
        }
        let ahead = Part { value: self.builder.function.value_like(part.value), ..part };
        let Some(copy) = self.builder.copy(part, ahead) else { return false };
        let mut early = std::mem::replace(inst, copy);
        for operand in early.operands.iter_mut().filter(|operand| operand.role.writes()).chain(reads) {
            operand.part = ahead;
        }
        self.builder.insts.push(early);
        true
    }

    /// Whether `part` is read once the loop has ended. Nothing else is wanted of a block that only an exit can skip.
    fn is_live_at_exit(&self, part: Part) -> bool {
        self.paths.exits.iter().any(|&exit| self.liveness.live_in(exit).overlaps(part))
    }

    /// Whether some path may yet read what `part` holds now. If none does, writing it needs no predicate.
    fn is_wanted(&self, part: Part) -> bool {
        self.liveness.live_in(self.blocks[0]).overlaps(part)
            || self.builder.insts.iter().any(|inst| self.writes(inst, part))
    }

    fn writes(&self, inst: &Inst, part: Part) -> bool {
        inst.outputs().any(|output| Place::is_shared(self.builder.function, output.part, part))
    }

    /// `test`, or a copy of it if a block after `position` changes its register.
    fn preserved(&mut self, test: Predicate, position: usize) -> Result<Predicate, Cause> {
        let mut later = self.blocks[position + 1..].iter().flat_map(|&block| &self.builder.function[block].insts);
        if !later.any(|inst| self.writes(inst, test.part)) {
            return Ok(test);
        }
        let part = self.builder.temporary(test.part);
        self.builder.assign(part, test.part.into())?;
        Ok(Predicate { part, ..test })
    }

    /// The predicate of the edges into `block`; `None` if every iteration takes one.
    fn predicate(&mut self, block: BlockId) -> Result<Option<Predicate>, Cause> {
        let find = |paths: PathSet| self.known.iter().find(|known| known.0 == paths).map(|known| known.1);
        let paths = self.paths.reaching(block);
        if let Some(predicate) = find(paths) {
            return Ok(predicate);
        }
        // Several edges join here. Each comes from an earlier block and is taken on some paths only, so has a predicate.
        let edges = self.paths.edges.iter().flatten().filter(|edge| edge.to == block);
        let each: Vec<Predicate> = edges.map(|edge| find(edge.paths)?).collect::<Option<_>>().unwrap_or_default();
        let (&first, others) = each.split_first().ok_or("a block of the loop cannot be reached")?;
        let any = self.builder.any(first, others)?;
        self.known.push((paths, Some(any)));
        Ok(Some(any))
    }
}
