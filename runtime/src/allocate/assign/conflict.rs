//! What to do for a piece that finds no register free.

use std::ops::Bound::{Excluded, Unbounded};

use pipewright_mdl::{RegSet, RegUnit, Register};
use smallvec::SmallVec;

use super::piece::PieceId;
use super::{Assigner, Passage, Tenant};
use crate::Error;
use crate::allocate::ranges::{KnotId, StopId};

/// The most pieces that are moved aside for one.
const MAX_MOVED: usize = 4;
/// How often a piece that cannot be cut may be thrown out before allocation gives up.
const MAX_EVICTIONS: u32 = 16;

impl Assigner<'_, '_> {
    /// Places `piece`, or replaces it by smaller ones.
    pub(super) fn resolve(&mut self, piece: PieceId) -> Result<(), Error> {
        self.track_tenants();
        if self.move_aside(piece) {
            return Ok(());
        }
        let own = &self.pieces[piece];
        if own.is_divisible {
            self.cut(piece);
        } else if let Some(hole) = self.ranges[own.knots[0]].hole {
            self.spill(hole);
            self.dissolve(piece);
        } else {
            self.evict_for(piece)?;
        }
        Ok(())
    }

    /// Those that keep `piece` from `first`, unless they are more than `limit` or the function itself is one.
    fn obstacles(&self, piece: PieceId, first: RegUnit, limit: usize) -> Option<SmallVec<[Tenant; 4]>> {
        let mut obstacles = SmallVec::new();
        for span in &self.pieces[piece].spans {
            self.fixed.is_free(span.register(first), span.points.clone()).then_some(())?;
            for unit in span.register(first).units() {
                let later = self.tenants.as_ref()?[unit.index()].range((Excluded(span.points.start), Unbounded));
                for (_, &(_, tenant)) in later.take_while(|(_, (start, _))| *start < span.points.end) {
                    if !obstacles.contains(&tenant) {
                        (obstacles.len() < limit).then(|| obstacles.push(tenant))?;
                    }
                }
            }
        }
        Some(obstacles)
    }

    /// Places `piece` where the few pieces in its way can all go elsewhere.
    fn move_aside(&mut self, piece: PieceId) -> bool {
        let movable = |tenant: &Tenant| match *tenant {
            Tenant::Piece(other) if self.is_movable(other) => Some(other),
            _ => None,
        };
        let option = |first| {
            let obstacles = self.obstacles(piece, first, MAX_MOVED)?;
            Some((first, obstacles.iter().map(movable).collect::<Option<SmallVec<[_; 4]>>>()?))
        };
        let starts = self.pieces[piece].starts.iter().filter(|_| self.patience > 0);
        let mut options: Vec<_> = starts.filter_map(option).collect();
        options.sort_by_key(|(_, others)| others.len());
        options.into_iter().any(|(first, others)| self.displace(piece, first, &others))
    }

    fn displace(&mut self, piece: PieceId, first: RegUnit, others: &[PieceId]) -> bool {
        self.patience = self.patience.saturating_sub(others.len());
        let homes: SmallVec<[_; 4]> =
            others.iter().filter_map(|&other| Some((other, self.pieces[other].first?))).collect();
        others.iter().for_each(|&other| self.lift(other));
        self.place(piece, first);
        let is_done = others.iter().all(|&other| self.choose(other).map(|first| self.place(other, first)).is_some());
        if !is_done {
            others.iter().chain([&piece]).for_each(|&placed| self.lift(placed));
            homes.into_iter().for_each(|(other, home)| self.place(other, home));
        }
        is_done
    }

    /// Cuts `piece` around the conflicts in the register that keeps most of it for the least price.
    fn cut(&mut self, id: PieceId) {
        let (ranges, piece) = (self.ranges, &self.pieces[id]);
        let starts_of = |&knot: &KnotId| ranges[knot].starts.shifted_down(ranges[knot].part.lane - piece.part.lane);
        let starts = if piece.starts.is_empty() {
            piece.knots.iter().map(starts_of).fold(RegSet::EMPTY, |all, own| all | own)
        } else {
            piece.starts
        };
        let plans = starts.iter().filter_map(|first| self.plan_cuts(id, first));
        let best = plans.reduce(|best, plan| if plan.0 > best.0 { plan } else { best });
        let gaps = best.map_or_else(|| self.held_gaps(id).collect(), |(_, gaps)| gaps);
        for gap in gaps {
            match ranges[gap].hole {
                Some(hole) if ranges[hole].price < ranges.reload_price(gap) => self.spill(hole),
                _ if self.assignment.gaps[gap] == Passage::Held => {
                    self.assignment.gaps[gap] = Passage::Spilled;
                    self.cuts.push(gap);
                }
                _ => {}
            }
        }
        self.dissolve(id);
    }

    fn held_gaps(&self, piece: PieceId) -> impl Iterator<Item = StopId> + '_ {
        let stops = self.pieces[piece].knots.iter().flat_map(|&knot| &self.ranges[knot].stops).copied();
        stops.filter(|&gap| self.ranges[gap].hole.is_some() && self.assignment.gaps[gap] == Passage::Held)
    }

    /// The gaps to cut so that the knots which fit at `first` can stay there, and how good that is.
    fn plan_cuts(&self, id: PieceId, first: RegUnit) -> Option<(f64, Vec<StopId>)> {
        let (ranges, piece) = (self.ranges, &self.pieces[id]);
        let register = |stop: StopId| {
            let part = ranges.part(stop);
            Register { first: first.plus(part.lane - piece.part.lane), lanes: part.lanes }
        };
        let stays = |&knot: &KnotId| {
            ranges[knot].starts.contains(first.plus(ranges[knot].part.lane - piece.part.lane))
                && ranges[knot]
                    .stops
                    .iter()
                    .all(|&stop| self.occupancy.is_free(register(stop), ranges[stop].points.clone()))
        };
        let mut staying: Vec<_> = piece.knots.iter().copied().filter(stays).collect();
        staying.sort_unstable();
        let (mut gaps, mut kept, mut price) = (Vec::new(), 1.0, 0.0);
        for gap in self.held_gaps(id) {
            let ends = [ranges[gap].previous?, gap].map(|stop| staying.binary_search(&ranges[stop].knot).is_ok());
            let (points, frequency) = (ranges.gap(gap), ranges.frequency(gap) as f64);
            if ends == [true, true] && self.occupancy.is_free(register(gap), points.clone()) {
                kept += frequency * points.len() as f64;
            } else if ends != [false, false] {
                // A gap that is free as far as the conflict is half kept: a copy can bridge it there.
                let free = match ends {
                    [true, _] => {
                        self.occupancy.first_taken(register(gap), points.clone()).unwrap_or(points.end) - points.start
                    }
                    _ => points.end - self.occupancy.last_taken(register(gap), points.clone()).unwrap_or(points.start),
                };
                kept += frequency * f64::from(free);
                price += ranges.reload_price(gap).min(ranges[ranges[gap].hole?].price).max(1) as f64;
                gaps.push(gap);
            }
        }
        (!gaps.is_empty()).then_some((kept / price, gaps))
    }

    /// Replaces `piece` by whatever pieces its knots now form.
    fn dissolve(&mut self, piece: PieceId) {
        let knots = std::mem::take(&mut self.pieces[piece].knots);
        knots.iter().for_each(|&knot| self.piece_of[knot] = None);
        self.enqueue(knots);
    }

    /// Throws out whatever is least in the way of `piece`, which cannot be made smaller.
    fn evict_for(&mut self, piece: PieceId) -> Result<(), Error> {
        let weight = |tenant: &Tenant| match *tenant {
            Tenant::Piece(other) if self.pieces[other].is_divisible => 2,
            Tenant::Piece(other) => 1024 << self.pieces[other].evictions.min(MAX_EVICTIONS),
            Tenant::Bridge(_) => 1_u64,
        };
        let own = &self.pieces[piece];
        let options = own.starts.iter().filter_map(|first| Some((first, self.obstacles(piece, first, usize::MAX)?)));
        let best = options.min_by_key(|(_, obstacles)| obstacles.iter().map(weight).sum::<u64>());
        let Some((first, obstacles)) = best.filter(|_| own.evictions < MAX_EVICTIONS) else {
            return Err(self.failure(piece));
        };
        for tenant in obstacles {
            match tenant {
                Tenant::Bridge(gap) => self.unbridge(gap),
                Tenant::Piece(other) => {
                    self.lift(other);
                    self.pieces[other].evictions += 1;
                    self.queue.push(other);
                }
            }
        }
        self.place(piece, first);
        Ok(())
    }

    fn failure(&self, piece: PieceId) -> Error {
        let (function, piece) = (self.function, &self.pieces[piece]);
        let info = &function[piece.part.value];
        let own = &function.machine[info.class];
        if piece.starts.is_empty() && !(own.units() & function.allocatable).is_empty() {
            return Error::WrongClass(info.root);
        }
        let classes = function.machine.registers.classes.iter();
        let holding = classes.filter(|class| class.lanes == own.lanes && (piece.starts - class.starts).is_empty());
        let narrowest = holding.filter(|_| !piece.starts.is_empty()).min_by_key(|class| class.starts.len());
        Error::TooFewRegisters(narrowest.unwrap_or(own).name.to_string())
    }
}
