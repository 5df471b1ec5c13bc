//! Chooses how to pipeline a loop: which form of its body, which scheduler, and what runs the kernel.
//!
//! The choices are tried from the cheapest in code and set-up to the dearest. A later one is asked only for intervals
//! that would beat the best so far, so a loop that reaches its bound at once costs one search. Each search that is in
//! vain makes it likelier that the bound is out of reach, so it halves the effort of those after it.

mod cost;
mod form;

pub(super) use form::{Form, Geometry};

use super::body::Body;
use super::builder::{Builder, Word};
use super::info::LoopInfo;
use super::{Obstacle, Pipeline, Refusal, Search, Settings};
use crate::code::{Function, Inst, Origin, Trips};
use crate::cost::Cost;
use crate::modulo::{self, Algorithm, Bounds, Conflict, Failure, Kernel};
use cost::Model;

/// How many iterations of the input may be taken together. Powers of two keep the division cheap.
const REPEATS: [u32; 2] = [2, 4];

/// The most instructions in a body that takes several iterations together.
const MAX_REPEATED: usize = 64;

/// The least effort of a search, in percent. With none it would find no kernel at all.
const MIN_EFFORT: u16 = 5;

/// The most by which searches in vain divide the effort of later ones.
const MAX_EFFORT_DIVISOR: u16 = 8;

/// All that is needed to write a pipelined loop.
pub(super) struct Plan {
    /// `None` if the loop's exit depends on its data.
    pub counting: Option<Counting>,
    pub choice: Choice,
}

/// The trip count of a loop, and what runs the iterations that its kernel does not.
pub(super) struct Counting {
    /// The instructions that compute `count`.
    pub insts: Vec<Inst>,
    pub count: Word,
    /// What is promised or known of it.
    pub trips: Trips,
    /// One iteration, without control.
    pub single: Body,
}

/// A kernel, and what it was made from.
pub(super) struct Choice {
    pub body: Body,
    pub kernel: Kernel,
    pub form: Form,
    pub algorithm: Algorithm,
    pub search: Search,
    cost: Cost,
}

pub(super) struct Planner<'a, 'm> {
    builder: Builder<'a, 'm>,
    info: &'a LoopInfo,
    settings: &'a Settings,
    model: Model,
    best: Option<Choice>,
    /// The search that best explains why nothing was found, with the reason.
    failure: Option<(Search, Refusal)>,
    /// What the effort is divided by.
    effort_divisor: u16,
}

impl<'a, 'm> Planner<'a, 'm> {
    pub fn new(builder: Builder<'a, 'm>, info: &'a LoopInfo, settings: &'a Settings) -> Self {
        let model = Model::of(builder.function, info);
        Self { builder, info, settings, model, best: None, failure: None, effort_divisor: 1 }
    }

    /// The best plan. The search that decided is left in `search`.
    pub fn run(mut self, search: &mut Option<Search>) -> Result<Plan, Refusal> {
        let counting = self.counting();
        let single = match &counting {
            Some(counting) => {
                self.model.trips = counting.trips;
                self.builder.function[self.info.head].usual_trips = Some(self.model.count());
                counting.single.repeated(1, &[])
            }
            None => Body::speculative(&mut self.builder, self.info)?,
        };
        let algorithms: &[Algorithm] = match self.settings.algorithm {
            Pipeline::Backtrack => &[Algorithm::Backtrack],
            Pipeline::Iterative => &[Algorithm::Iterative],
            _ => &[Algorithm::Iterative, Algorithm::Backtrack],
        };
        let bodies = self.bodies(single, counting.is_some());
        for &algorithm in algorithms {
            let bodies = bodies.iter().filter(|body| algorithm == algorithms[0] || body.iterations == 1);
            for form in Form::all(&self.builder, self.settings, counting.is_some()) {
                bodies.clone().for_each(|body| self.consider(body, form, algorithm, counting.is_some()));
            }
        }
        match (self.best, self.failure) {
            (Some(choice), _) => {
                *search = Some(choice.search.clone());
                Ok(Plan { counting, choice })
            }
            (None, Some((telling, refusal))) => {
                *search = Some(telling);
                Err(refusal)
            }
            (None, None) => Err(Obstacle::Control.into()),
        }
    }

    fn counting(&mut self) -> Option<Counting> {
        let info = self.info;
        let count = info.counter.as_ref()?.count(&mut self.builder, info.trips.min, &info.known);
        let insts = self.builder.take();
        let single = Body::counted(&mut self.builder, info);
        self.builder.insts.clear();
        let trips = match count? {
            Word::Number(count) => {
                let count = u32::try_from(count).ok().filter(|&count| count > 0)?;
                Trips { min: count, max: Some(count), factor: count }
            }
            Word::Register(_) => info.trips,
        };
        Some(Counting { insts, count: count?, trips, single: single? })
    }

    /// The forms of `single` that are worth scheduling, in the order in which to try them.
    fn bodies(&mut self, single: Body, is_counted: bool) -> Vec<Body> {
        let (lean, spare) = match single.without_invariants(self.builder.function, self.info) {
            Some(lean) => (lean, Some(single)),
            None => (single, None),
        };
        let mut bodies = self.variants(lean.clone(), is_counted);
        // Invariants take registers, which the loop may not have.
        bodies.extend(spare);
        let can_repeat = self.settings.algorithm == Pipeline::Best && self.info.min_interval == 1 && is_counted;
        for times in
            REPEATS.into_iter().filter(|&times| can_repeat && times as usize * lean.insts.len() <= MAX_REPEATED)
        {
            bodies.extend(self.variants(lean.repeated(times, &self.info.carried), true).into_iter().take(1));
        }
        bodies
    }

    /// `body` as it is, and with a pointer for each access; the more promising first.
    fn variants(&mut self, body: Body, is_counted: bool) -> Vec<Body> {
        let mut builder = Builder::new(self.builder.function, self.builder.lowering);
        let Some(detached) = is_counted.then(|| body.with_own_pointers(&mut builder)).flatten() else {
            return vec![body];
        };
        let [plain, own] = [&body, &detached].map(|body| self.bounds(body).map(|bounds| bounds.interval()).ok());
        if own < plain || (own == plain && body.iterations > 1) { vec![detached, body] } else { vec![body, detached] }
    }

    fn bounds(&self, body: &Body) -> Result<Bounds, modulo::Refusal> {
        modulo::bounds(self.builder.function, &request(self.builder.function, body))
    }

    /// Schedules `body` in `form`, if that could beat the best so far.
    fn consider(&mut self, body: &Body, form: Form, algorithm: Algorithm, is_counted: bool) {
        let counter = self.info.counter.as_ref().filter(|_| is_counted && form != Form::Buffered);
        let closed = counter.map(|counter| body.counting(&mut self.builder, counter.register));
        self.builder.insts.clear();
        let Some(body) = closed.unwrap_or_else(|| Some(body.clone())) else { return };

        let mut request = request(self.builder.function, &body);
        request.algorithm = algorithm;
        request.limits.effort = (self.settings.effort / self.effort_divisor).max(MIN_EFFORT).into();
        request.limits.registers = Some(self.info.registers);
        if form != Form::Buffered {
            request.limits.min_interval = self.info.min_interval;
        }
        form.constrain(self.builder.function.machine, &mut request);
        let rival = self.rival();
        request.limits.max_interval = request.limits.max_interval.min(self.max_interval(&body, form));
        let is_hopeless = self
            .bounds(&body)
            .is_ok_and(|bounds| bounds.interval().max(request.limits.min_interval) > request.limits.max_interval);
        if is_hopeless && (self.best.is_some() || self.failure.is_some()) {
            return;
        }

        let (kernel, report) = modulo::schedule(self.builder.function, self.builder.lowering, &request);
        let is_spent = |attempt: &modulo::Attempt| {
            matches!(attempt.failure, Some(Failure::Resources(_) | Failure::Lifetime | Failure::Registers(_)))
        };
        self.effort_divisor = MAX_EFFORT_DIVISOR
            .min(self.effort_divisor << u16::from(kernel.is_err() && report.attempts.iter().any(is_spent)));
        let search =
            Search { report, body: body.origins(), iterations: body.iterations, plain_cycles: self.model.plain };
        let kernel =
            kernel.and_then(|kernel| does_work(&kernel, &body).then_some(kernel).ok_or(modulo::Refusal::Empty));
        let priced = kernel.map(|kernel| (self.model.cost(&self.builder, &body, form, &kernel), kernel));
        match priced {
            Ok((cost, kernel)) if cost < rival => {
                self.best = Some(Choice { body, kernel, form, algorithm, search, cost });
            }
            _ if body.iterations > 1 => {}
            other => {
                let refusal = self.explain(&body, &search, other.err());
                // The first form is the most favourable, so a later one counts only if it got further.
                let got_far = |refusal: &Refusal| matches!(refusal.obstacle, Obstacle::Registers | Obstacle::Short);
                let yields = |(first, own): &(Search, Refusal)| {
                    first.report.attempts.is_empty() || (got_far(&refusal) && !got_far(own))
                };
                if self.failure.as_ref().is_none_or(yields) {
                    self.failure = Some((search, refusal));
                }
            }
        }
    }

    /// The cost to beat. A scheduler that was asked for by name does not compete with the plain loop.
    fn rival(&self) -> Cost {
        let plain = if self.settings.algorithm == Pipeline::Best { self.model.plain_cost() } else { Cost::MAX };
        self.best.as_ref().map_or(plain, |best| best.cost)
    }

    /// The longest interval at which `body` in `form` would be worth having.
    fn max_interval(&self, body: &Body, form: Form) -> u32 {
        let Some(best) = &self.best else {
            return if self.settings.algorithm == Pipeline::Best {
                self.model.plain * body.iterations - 1
            } else {
                u32::MAX
            };
        };
        // At the same rate, a kernel is still worth having if it lets interrupts in.
        let ties = best.form == Form::Masked && form == Form::Open && best.body.iterations == body.iterations;
        let by_rate = (best.kernel.interval * body.iterations - u32::from(!ties)) / best.body.iterations;
        by_rate.min(self.model.max_interval(body, form, best.cost))
    }

    /// Why a search gave nothing worth having. Without a `refusal`, it gave a kernel that costs too much.
    fn explain(&self, body: &Body, search: &Search, refusal: Option<modulo::Refusal>) -> Refusal {
        let bounds = &search.report.bounds;
        let at =
            |obstacle, inst: Option<&Inst>| inst.map_or(Refusal::from(obstacle), |inst| Refusal::at(obstacle, inst));
        let mut cycle = bounds.cycle.iter().filter_map(|&position| body.insts.get(position));
        let lacks_registers = |attempt: &modulo::Attempt| matches!(attempt.failure, Some(Failure::Registers(_)));
        match refusal {
            Some(modulo::Refusal::Empty) => Obstacle::Empty.into(),
            Some(modulo::Refusal::TooLarge(limit)) => Obstacle::TooLarge(limit).into(),
            Some(modulo::Refusal::Instruction(position)) => at(Obstacle::Encoding, body.insts.get(position)),
            None => Obstacle::Short.into(),
            _ if search.report.attempts.last().is_some_and(lacks_registers) => Obstacle::Registers.into(),
            _ if self.settings.algorithm != Pipeline::Best => Obstacle::NotFound.into(),
            _ if !bounds.recurrence.exceeds(bounds.resource) => Obstacle::Busy.into(),
            _ => match bounds.conflict {
                Some(conflict) => {
                    let obstacle =
                        if conflict == Conflict::MayAlias { Obstacle::Memory } else { Obstacle::Ordered(conflict) };
                    at(
                        obstacle,
                        cycle
                            .filter(|inst| inst.memory.is_some())
                            .min_by_key(|inst| inst.memory.as_ref().is_some_and(|access| !access.is_store)),
                    )
                }
                None => at(Obstacle::Recurrence, cycle.find(|inst| matches!(inst.origin, Origin::Source(_)))),
            },
        }
    }
}

/// Whether some instruction of the input is left in `kernel` once for each iteration that `body` makes. If copies were
/// all that it had, the kernel would only count, and the checker could not see how many iterations it takes together.
fn does_work(kernel: &Kernel, body: &Body) -> bool {
    let sources = || kernel.iterations.iter().take(1).flatten().filter_map(Inst::source);
    sources().any(|id| sources().filter(|&other| other == id).count() >= body.iterations as usize)
}

fn request<'a>(function: &Function<'_>, body: &'a Body) -> modulo::Loop<'a> {
    let mut request = modulo::Loop::new(&body.insts, body.live_out.iter().copied());
    (request.orders, request.memory) = (body.orders(function), body.memory.as_deref());
    request
}
