//! Forecasts the [cost](crate::cost) of a loop from entry to exit, in each of its forms.
//!
//! Writing, allocating and scheduling the whole function for every kernel would take too long. So the same terms are
//! added up here before there is any code: the cycles of the loop's expected trips, and its bytes. The figures for
//! entering and leaving only have to rank forms whose kernels are about as fast, since the driver prices the winner.

use super::{Form, Geometry, Stop};
use crate::code::{Function, Trips};
use crate::cost::{self, CYCLE, Cost};
use crate::graph::Graph;
use crate::list::{CriticalPath, Scheduler};
use crate::loops::body::Body;
use crate::loops::builder::Builder;
use crate::loops::info::LoopInfo;
use crate::machine::latency::Latencies;
use crate::modulo::Kernel;

/// The cycles in which a kernel without the loop buffer sets its counter, and switches interrupts off and on.
const SET_COUNTER: Cost = CYCLE;
const MASK_INTERRUPTS: Cost = 2 * CYCLE;

pub(super) struct Model {
    /// The cycles of one iteration of the plain loop.
    pub plain: u32,
    pub trips: Trips,
    /// The trips that it would be expected to make, were it not for `trips`.
    guess: f32,
    /// The time of a branch.
    branch: Cost,
}

impl Model {
    pub fn of(function: &Function<'_>, info: &LoopInfo) -> Self {
        let machine = function.machine;
        let latencies = Latencies::new(machine, crate::graph::Mode::Block);
        let mut insts = function[info.head].insts.clone();
        let timetable = Scheduler::new(&Graph::of(function, &insts)).complete(&mut CriticalPath);
        insts.iter_mut().zip(&timetable.cycles).for_each(|(inst, &cycle)| inst.cycle = cycle);
        let plain = insts.iter().map(|inst| inst.cycle + latencies.span(inst)).max().unwrap_or(1);
        let guess = function[info.head].expected_trips(function.workload.trips());
        let branch = CYCLE * (Cost::from(machine[info.branch.class].delay_slots) + 1);
        Self { plain, trips: info.trips, guess, branch }
    }

    /// The trip count at which the loop is judged.
    pub fn count(&self) -> f32 {
        self.trips.clamp(self.guess)
    }

    pub fn plain_cost(&self) -> Cost {
        self.plain_time(self.count() as u32)
    }

    /// `Cost::MAX` if the loop is too short to reach `kernel`.
    pub fn cost(&self, builder: &Builder<'_, '_>, body: &Body, form: Form, kernel: &Kernel) -> Cost {
        let (mut rounds, mut extra) = (self.rounds(body), 0);
        let mut length = kernel.length();
        if let Form::Tested { .. } = form {
            let Some(stop) = Stop::of(builder.function.machine, body, kernel) else { return Cost::MAX };
            length = stop.cycles;
        } else if form != Form::Buffered {
            // Prologue and epilogue together hold an iteration for each interval of the prologue, and the kernel one more.
            let Geometry { lag, prologue } = Geometry::of(builder.function.machine, kernel);
            let copies = kernel.iterations.iter().map(|insts| cost::of_code(builder.function, builder.lowering, insts));
            extra = copies.sum::<Cost>() * Cost::from(prologue + 1);
            match body.countdown {
                // An exit that depends on data is seen only after more iterations have started.
                None => rounds += Cost::from(lag) - 1,
                Some(_) if rounds <= prologue.into() => return Cost::MAX,
                // A count that may be too low has to be tested.
                Some(_) if self.trips.min / body.iterations <= prologue => extra += self.branch,
                Some(_) => {}
            }
        }
        if rounds == 0 {
            return Cost::MAX;
        }
        let cycles = (rounds - 1) * Cost::from(kernel.interval) + Cost::from(length);
        CYCLE * cycles + self.overhead(body, form) + extra
    }

    /// An interval above which `body` in `form` cannot cost less than `rival`.
    pub fn max_interval(&self, body: &Body, form: Form, rival: Cost) -> u32 {
        let left = (rival - self.overhead(body, form)).max(0);
        left.checked_div(CYCLE * self.rounds(body)).map_or(0, |interval| interval.try_into().unwrap_or(u32::MAX))
    }

    /// The time outside the kernel: for the count, the set-up and the iterations that are left over.
    fn overhead(&self, body: &Body, form: Form) -> Cost {
        // About half of the wait for the count is hidden behind the code before the loop.
        let control = match form {
            Form::Buffered => self.branch / 2,
            // It has no epilogue, in which the block after it could have spent the delay slots of its branch.
            Form::Tested { .. } => self.branch / 2 + self.branch - CYCLE,
            Form::Open => self.branch / 2 + SET_COUNTER,
            Form::Masked => self.branch / 2 + SET_COUNTER + MASK_INTERRUPTS,
        };
        let times = body.iterations;
        let left_over = match self.trips {
            Trips { factor, .. } if factor % times == 0 => 0,
            Trips { min, max, .. } if max == Some(min) => self.plain_time(min % times),
            _ => self.branch + self.plain_time(times - 1) / 2,
        };
        control + CYCLE * Cost::from(!body.setup.is_empty()) + left_over
    }

    fn plain_time(&self, iterations: u32) -> Cost {
        CYCLE * Cost::from(iterations) * Cost::from(self.plain)
    }

    fn rounds(&self, body: &Body) -> Cost {
        Cost::from(self.count() as u32 / body.iterations)
    }
}
