//! The cycles that a loop takes from entry to exit, in each of its forms.
//!
//! A loop is judged at one trip count: the greatest promised, or a long run if that is longer still or unknown. The
//! figures for entering and leaving only have to rank forms whose kernels are about as fast.

use pipewright_mdl::Machine;

use super::{Form, Geometry};
use crate::code::{Function, Trips};
use crate::graph::Graph;
use crate::graph::latency::Latencies;
use crate::list::{CriticalPath, Scheduler};
use crate::loops::body::Body;
use crate::loops::info::LoopInfo;
use crate::modulo::Kernel;

/// The trip count at which a loop is judged, unless it is promised to be lower or higher.
const LONG_RUN: u32 = 100;

/// The instructions of prologue, kernel and epilogue that weigh as much as one cycle.
const CODE_PER_CYCLE: u64 = 32;

pub(super) struct Model {
    /// The cycles of one iteration of the plain loop.
    pub plain: u32,
    pub trips: Trips,
    /// The cycles of a branch.
    branch: u64,
}

impl Model {
    pub fn of(function: &Function<'_>, info: &LoopInfo) -> Self {
        let machine = function.machine;
        let latencies = Latencies::new(machine, crate::graph::Mode::Block);
        let mut insts = function[info.head].insts.clone();
        let timetable = Scheduler::new(&Graph::of(function, &insts)).complete(&mut CriticalPath);
        insts.iter_mut().zip(&timetable.cycles).for_each(|(inst, &cycle)| inst.cycle = cycle);
        let plain = insts.iter().map(|inst| inst.cycle + latencies.span(inst)).max().unwrap_or(1);
        Self { plain, trips: info.trips, branch: u64::from(machine[info.branch.class].delay_slots) + 1 }
    }

    pub fn plain_cost(&self) -> u64 {
        self.count() * u64::from(self.plain)
    }

    pub fn cost(&self, machine: &Machine, body: &Body, form: Form, kernel: &Kernel) -> u64 {
        let (mut rounds, mut code) = (self.rounds(body), 0);
        if form != Form::Buffered {
            let Geometry { lag, prologue } = Geometry::of(machine, kernel);
            code = (kernel.positions.len() * kernel.unroll()) as u64 * u64::from(prologue + 1) / CODE_PER_CYCLE;
            match body.countdown {
                None => rounds += u64::from(lag) - 1,
                Some(_) if rounds <= prologue.into() => return u64::MAX,
                Some(_) if self.trips.min / body.iterations <= prologue => code += self.branch,
                Some(_) => {}
            }
        }
        let Some(earlier) = rounds.checked_sub(1) else { return u64::MAX };
        earlier * u64::from(kernel.interval) + u64::from(kernel.length()) + self.overhead(body, form) + code
    }

    /// An interval above which `body` in `form` cannot cost less than `rival`.
    pub fn max_interval(&self, body: &Body, form: Form, rival: u64) -> u32 {
        let left = rival.saturating_sub(self.overhead(body, form));
        left.checked_div(self.rounds(body)).map_or(0, |interval| interval.try_into().unwrap_or(u32::MAX))
    }

    /// The cycles outside the kernel: for the count, the set-up and the iterations that are left over.
    fn overhead(&self, body: &Body, form: Form) -> u64 {
        let control = match form {
            Form::Buffered => self.branch / 2,
            Form::Open => self.branch / 2 + 1,
            Form::Masked => self.branch / 2 + 3,
        };
        let times = body.iterations;
        let left_over = match self.trips {
            Trips { factor, .. } if factor % times == 0 => 0,
            Trips { min, max, .. } if max == Some(min) => u64::from(min % times * self.plain),
            _ => self.branch + u64::from((times - 1) * self.plain / 2),
        };
        control + u64::from(!body.setup.is_empty()) + left_over
    }

    fn count(&self) -> u64 {
        self.trips.max.map_or(LONG_RUN, |max| max.min(LONG_RUN)).max(self.trips.min).max(1).into()
    }

    fn rounds(&self, body: &Body) -> u64 {
        self.count() / u64::from(body.iterations)
    }
}
