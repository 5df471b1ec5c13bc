//! Proposes the function with its loops reshaped and pipelined, and holds that against the plain function.
//!
//! A kernel is chosen by a forecast, against a loop whose branches have become predicates already. Only the finished
//! code shows what it really gains: the plain loop may skip most of its work, or spread better over the sides. So both
//! are finished and priced, loop by loop. That doubles the work, unless a lower bound rules the plain loops out.

use index_vec::{IndexVec, index_vec};
use log::debug;

use super::{Candidate, Checked, Driver, Options, Pressure};
use crate::Error;
use crate::analysis::LoopId;
use crate::code::{BlockId, Function};
use crate::cost::{self, Cost};
use crate::loops::{self, LoopReport, Obstacle, Pipeline, Refusal, Search, Setback};

/// The most pipelined loops that are each tried alone, to find out which one keeps their function from being finished.
/// Each try schedules the whole function, so with more the time would grow with their square.
const MAX_SUSPECTS: usize = 8;

/// A loop of the input that a proposal has reshaped or pipelined.
struct Change {
    id: LoopId,
    /// What the loop costs in the proposal.
    cost: Cost,
}

impl<'m> Driver<'_, 'm> {
    /// The cheapest result, with short inner loops written out or not.
    pub(super) fn best_with_loops(&mut self) -> Result<Checked<'m>, Error> {
        let nested = self.best_as_nested()?;
        if self.options.pipeline != Pipeline::Best || self.lowering.keeps_loop_tests() {
            return Ok(nested);
        }
        let mut flat = self.input.plain.clone();
        let written_out = loops::write_out(&mut flat, self.lowering);
        match (!written_out.is_empty()).then(|| self.transformed(Some(&flat), &[])) {
            Some(Ok(mut rival)) if rival.candidate.cost < nested.candidate.cost => {
                rival.loops.extend(written_out);
                rival.loops.sort_by_key(|report| report.block);
                Ok(rival)
            }
            _ => Ok(nested),
        }
    }

    /// The cheapest result with none, some or all of the innermost loops transformed.
    fn best_as_nested(&mut self) -> Result<Checked<'m>, Error> {
        let all = match self.transformed(None, &[]) {
            Ok(all) => all,
            Err(reports) => return self.plain(self.left_plain(&reports)),
        };
        // A scheduler that was asked for by name does not compete.
        if self.options.pipeline != Pipeline::Best {
            return Ok(all);
        }
        let changes = self.changes(&all);
        if self.is_unbeatable(&all, &changes) {
            return Ok(all);
        }
        let none = match self.plain(self.left_plain(&all.loops)) {
            Ok(none) => self.priced_like(none, &all),
            Err(error) => {
                debug!("the plain function is no rival: {error}");
                return Ok(all);
            }
        };

        // If only some of the loops gain, try again without the others.
        let function = &none.candidate.function;
        let plain_costs = self.by_loop(function, &cost::by_block(function, self.lowering));
        let losers = changes.iter().filter(|change| change.cost >= plain_costs[change.id]);
        let losers: Vec<BlockId> = losers.map(|change| self.input.cfg.loops()[change.id].header).collect();
        debug!("plain costs {}, transformed {}; no gain at {losers:?}", none.candidate.cost, all.candidate.cost);
        let is_mixed = (1..changes.len()).contains(&losers.len());
        let some = is_mixed.then(|| self.transformed(None, &losers).ok()).flatten().map(|mut some| {
            // The first round has the reports that say what was tried for those loops.
            some.loops.retain(|report| !losers.contains(&report.block));
            some.loops.extend(none.loops.iter().filter(|report| losers.contains(&report.block)).cloned());
            some.loops.sort_by_key(|report| report.block);
            self.priced_like(some, &all)
        });
        let cheaper = |plainer: Checked<'m>, other: Checked<'m>| {
            if other.candidate.cost < plainer.candidate.cost { other } else { plainer }
        };
        Ok(some.into_iter().chain([all]).fold(none, cheaper))
    }

    /// The best result in which some loop is reshaped or pipelined, but none of those at the headers `kept`. If there is none,
    /// what became of each loop. It starts from the input, or from that with its short loops written out `flat`.
    fn transformed(&mut self, flat: Option<&Function<'m>>, kept: &[BlockId]) -> Result<Checked<'m>, Vec<LoopReport>> {
        let plain = flat.unwrap_or(&self.input.plain);
        let (mut reshaped, mut setbacks) = (None, Vec::new());
        if self.options.pipeline != Pipeline::Off && !self.lowering.keeps_loop_tests() {
            let mut prepared = plain.clone();
            setbacks = loops::prepare(&mut prepared, self.lowering, kept);
            if self.admit(&self.input.source, &prepared).is_ok() {
                reshaped = Some(prepared);
            } else if flat.is_some() {
                return Err(Vec::new());
            }
        }
        // Each failure costs some loop a kernel, and a loop has only a few, so this ends.
        let loops = loop {
            let (outcome, loops) = self.pipelined(reshaped.as_ref(), kept, &setbacks);
            let error = match outcome {
                Some(Ok(candidate)) => return Ok(Checked { candidate, reshaped, loops }),
                Some(Err(error)) => error,
                None => break loops,
            };
            let culprits = self.culprits(reshaped.as_ref(), &loops, &setbacks);
            debug!("the kernels at {culprits:?} are abandoned: {error}");
            setbacks.extend(culprits.into_iter().map(|head| (head, Refusal::abandoned(&error))));
        };
        if let Some(prepared) = reshaped.filter(|prepared| prepared.layout().ne(plain.layout())) {
            match self.best_checked(&prepared, prepared.clone(), None) {
                Ok(candidate) => return Ok(Checked { candidate, reshaped: Some(prepared), loops }),
                Err(error) => debug!("the reshaped loops are abandoned: {error}"),
            }
        }
        Err(loops)
    }

    /// Pipelines the loops of the input, or of `reshaped`, and finishes the function if any of them got a kernel.
    fn pipelined(
        &mut self,
        reshaped: Option<&Function<'m>>,
        kept: &[BlockId],
        setbacks: &[Setback],
    ) -> (Option<Result<Candidate<'m>, Error>>, Vec<LoopReport>) {
        let &Options { pipeline: algorithm, interruptible, effort, pressure, .. } = self.options;
        // Stages are ranked by a search of the order, which a single algorithm does without.
        let effort = if pressure != Pressure::Best && self.lowering.keeps_loop_tests() { 0 } else { effort };
        let settings = loops::Settings { algorithm, interruptible, effort };
        let mut function = reshaped.unwrap_or(&self.input.plain).clone();
        let pipeline = if self.lowering.keeps_loop_tests() { loops::staged::pipeline } else { loops::pipeline };
        let loops = pipeline(&mut function, self.lowering, &settings, kept, setbacks);
        let has_kernel = loops.iter().any(|report| report.outcome.is_ok());
        (has_kernel.then(|| self.best_checked(reshaped.unwrap_or(&self.input.source), function, None)), loops)
    }

    /// The heads of those pipelined `loops` that are to blame for a function that could not be finished: any that was
    /// blamed before, or else any that fails by itself, or else all.
    fn culprits(
        &mut self,
        reshaped: Option<&Function<'m>>,
        loops: &[LoopReport],
        setbacks: &[Setback],
    ) -> Vec<BlockId> {
        let suspects: Vec<_> =
            loops.iter().filter(|report| report.outcome.is_ok()).map(|report| report.block).collect();
        let mut culprits = suspects.clone();
        culprits.retain(|&head| setbacks.iter().any(|setback| setback.0 == head));
        if culprits.is_empty() && (2..=MAX_SUSPECTS).contains(&suspects.len()) {
            for &head in &suspects {
                let others: Vec<_> = loops.iter().map(|report| report.block).filter(|&other| other != head).collect();
                culprits
                    .extend(matches!(self.pipelined(reshaped, &others, setbacks), (Some(Err(_)), _)).then_some(head));
            }
        }
        if culprits.is_empty() { suspects } else { culprits }
    }

    /// The loops that `proposal` has pipelined, or made one block of.
    fn changes(&self, proposal: &Checked<'m>) -> Vec<Change> {
        let function = &proposal.candidate.function;
        let costs = self.by_loop(function, &cost::by_block(function, self.lowering));
        let change = |report: &LoopReport| {
            let id = self.input.cfg.loop_of(report.block)?;
            let repeats =
                |function: &Function<'_>| function[report.block].successors().any(|next| next == report.block);
            let is_reshaped = repeats(function) && !repeats(&self.input.plain);
            (report.outcome.is_ok() || is_reshaped).then_some(Change { id, cost: costs[id] })
        };
        proposal.loops.iter().filter_map(change).collect()
    }

    /// Whether no plain schedule could cost less than `proposal`, neither as a whole nor in any loop that has changed.
    fn is_unbeatable(&self, proposal: &Checked<'m>, changes: &[Change]) -> bool {
        let mut plain = self.input.plain.clone();
        self.share_trips(proposal, &mut plain);
        let least = cost::least_by_block(&plain);
        let by_loop = self.by_loop(&plain, &least);
        changes.iter().all(|change| change.cost < by_loop[change.id]) && proposal.candidate.cost < cost::sum(&least)
    }

    /// `rival`, priced with the trip counts of `proposal`.
    fn priced_like(&self, mut rival: Checked<'m>, proposal: &Checked<'m>) -> Checked<'m> {
        self.share_trips(proposal, &mut rival.candidate.function);
        Checked { candidate: rival.candidate.priced(self.lowering), ..rival }
    }

    /// Gives the loops of `function` the trips of those in `proposal`, for which pipelining may have found a constant.
    fn share_trips(&self, proposal: &Checked<'m>, function: &mut Function<'m>) {
        for report in &proposal.loops {
            function[self.header(report)].usual_trips = proposal.candidate.function[report.block].usual_trips;
        }
    }

    /// The `costs` of the blocks of `function`, added up for each loop of the input. A block that a pass has added goes
    /// with the one before it, which puts a kernel and all that is round it with the head of its loop.
    fn by_loop(&self, function: &Function<'_>, costs: &IndexVec<BlockId, Cost>) -> IndexVec<LoopId, Cost> {
        let cfg = &self.input.cfg;
        let (mut sums, mut around) = (index_vec![0 as Cost; cfg.loops().len()], None);
        for block in function.layout() {
            if block < self.input.plain.blocks.len_idx() {
                around = cfg.loop_of(block);
            }
            if let Some(id) = around {
                sums[id] = sums[id].saturating_add(costs[block]);
            }
        }
        sums
    }

    /// `reports`, for a result in which every loop is as it was written.
    fn left_plain(&self, reports: &[LoopReport]) -> Vec<LoopReport> {
        let plain = |report: &LoopReport| {
            let no_gain = || report.search.as_ref().and_then(Search::memory_bound).unwrap_or(Obstacle::Slower.into());
            let refusal = report.outcome.as_ref().err().copied().unwrap_or_else(no_gain);
            LoopReport { block: self.header(report), outcome: Err(refusal), ..report.clone() }
        };
        reports.iter().map(plain).collect()
    }

    /// The header that a loop has in the input. Rotation gives it another.
    fn header(&self, report: &LoopReport) -> BlockId {
        let cfg = &self.input.cfg;
        cfg.loop_of(report.block).map_or(report.block, |id| cfg.loops()[id].header)
    }
}
