//! Chooses how to pipeline a loop: which form of its body, which scheduler, and what runs the kernel.
//!
//! The trials run from the cheapest in code and set-up to the dearest. A later one is asked only for intervals
//! that would beat the best so far, so a loop that reaches its bound at once costs one search. Each search that is in
//! vain makes it likelier that the bound is out of reach, so it halves the effort of those after it.

mod blame;
mod cost;
mod form;

pub(super) use form::{Form, Geometry, Stop};

use super::banks::Sites;
use super::body::Body;
use super::builder::{Builder, Word};
use super::counter::Counter;
use super::info::LoopInfo;
use super::{Cause, Obstacle, Pipeline, Refusal, Search, Settings};
use crate::code::{Function, Inst, Part, Trips};
use crate::cost::Cost;
use crate::modulo::{self, Algorithm, Failure, Kernel};
use cost::Model;

/// How many iterations of the input may be taken together. Powers of two keep the division cheap.
const REPEATS: [u32; 2] = [2, 4];

/// The most instructions in a body that takes several iterations together. A larger one has a long interval, so that
/// rounding it up loses little. The value is a judgement, made with the kernels of the corpus at hand.
const MAX_REPEATED: usize = 64;

/// The least effort of a search, in percent. With none it would find no kernel at all; this is enough for the easy ones.
const MIN_EFFORT: u16 = 5;

/// Each search that is in vain halves the effort of the later ones, but never to less than one part in this many: a
/// later form may still be the only one that works. The value is a judgement between time and quality.
const MAX_EFFORT_DIVISOR: u16 = 8;

/// How many conflicts between banks are tried, one after another. The searches share the effort of one.
const BANK_ROUNDS: u32 = 4;

/// The trip count of a loop, and what runs the iterations that its kernel does not.
pub(super) struct Counting {
    /// The instructions that compute `count`.
    pub insts: Vec<Inst>,
    pub count: Word,
    /// A register of the kind that can hold it.
    pub register: Part,
    /// What is promised or known of it.
    pub trips: Trips,
    /// One iteration, without control.
    pub single: Body,
}

impl Counting {
    fn of(builder: &mut Builder<'_, '_>, info: &LoopInfo, counter: &Counter) -> Result<Self, Cause> {
        let count = counter.count(builder, info.trips.min, &info.known)?;
        let trips = match count {
            Word::Number(count) => {
                let count = u32::try_from(count).ok().filter(|&count| count > 0).ok_or("its counter wraps round")?;
                Trips { min: count, max: Some(count), factor: count }
            }
            Word::Register(_) => info.trips,
        };
        let insts = builder.take();
        Ok(Self { insts, count, register: counter.register, trips, single: Body::counted(builder, info)? })
    }
}

/// A kernel, and what it was made from.
pub(super) struct Choice {
    pub body: Body,
    pub kernel: Kernel,
    pub form: Form,
    pub algorithm: Algorithm,
    pub search: Search,
    pub bank_stalls: u32,
    cost: Cost,
}

/// One search for a kernel that could be made.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Trial {
    /// A position in [`Planner::bodies`].
    body: usize,
    form: Form,
    algorithm: Algorithm,
}

pub(super) struct Planner<'a, 'm> {
    pub builder: Builder<'a, 'm>,
    /// `None` if the loop's exit depends on its data.
    pub counting: Option<Counting>,
    info: &'a LoopInfo,
    settings: &'a Settings,
    model: Model,
    sites: Sites,
    bodies: Vec<Body>,
    /// The trials that may yet give a kernel, in the order in which to run them.
    trials: Vec<Trial>,
    round: Round,
}

/// What one pass over the trials has found so far.
#[derive(Default)]
struct Round {
    best: Option<(Trial, Choice)>,
    /// What best explains why nothing was found, with the search that showed it.
    failure: Option<(Refusal, Search)>,
    /// How many searches were in vain.
    misses: u32,
}

impl<'a, 'm> Planner<'a, 'm> {
    /// Works out the trip count and the bodies, and lists the trials.
    pub fn new(mut builder: Builder<'a, 'm>, info: &'a LoopInfo, settings: &'a Settings) -> Result<Self, Refusal> {
        let mut model = Model::of(builder.function, info);
        let counting = info.counter.as_ref().map(|counter| Counting::of(&mut builder, info, counter));
        builder.insts.clear();
        // A loop whose count cannot be computed is treated like one that has no counter.
        let single = match &counting {
            Some(Ok(counting)) => {
                model.trips = counting.trips;
                builder.function[info.head].usual_trips = Some(model.count());
                counting.single.repeated(1, &[])
            }
            Some(Err(cause)) => Body::speculative(&mut builder, info).map_err(|refusal| refusal.because(cause))?,
            None => Body::speculative(&mut builder, info)?,
        };
        let (counting, (bodies, trials, round)) = (counting.and_then(Result::ok), Default::default());
        let sites = Sites::of(builder.function, info);
        let mut planner = Self { builder, counting, info, settings, model, sites, bodies, trials, round };
        planner.bodies = planner.forms_of(single);

        let algorithms: &[Algorithm] = match settings.algorithm {
            Pipeline::Backtrack => &[Algorithm::Backtrack],
            Pipeline::Iterative => &[Algorithm::Iterative],
            _ => &[Algorithm::Iterative, Algorithm::Backtrack],
        };
        for &algorithm in algorithms {
            // The second scheduler seldom wins, so it is not given the large bodies.
            let is_tried = |&body: &usize| algorithm == algorithms[0] || planner.bodies[body].iterations == 1;
            for form in Form::all(&planner.builder, settings, planner.counting.is_some()) {
                let bodies = (0..planner.bodies.len()).filter(is_tried);
                planner.trials.extend(bodies.map(|body| Trial { body, form, algorithm }));
            }
        }
        Ok(planner)
    }

    /// The best kernel, and at each later call the next best. The search that decided is left in `search`.
    pub fn next_best(&mut self, search: &mut Option<Search>) -> Result<Choice, Refusal> {
        let mut no_control = Refusal::from(Obstacle::Control);
        for trial in self.trials.clone() {
            no_control.cause = self.run(trial).err().or(no_control.cause);
        }
        match std::mem::take(&mut self.round) {
            Round { best: Some((winner, choice)), .. } => {
                // If this kernel proves useless, so would one that takes more iterations together.
                let is_no_larger = |trial: &Trial| self.bodies[trial.body].iterations <= choice.body.iterations;
                self.trials.retain(|trial| *trial != winner && is_no_larger(trial));
                *search = Some(choice.search.clone());
                Ok(choice)
            }
            Round { failure: Some((refusal, telling)), .. } => {
                *search = Some(telling);
                Err(refusal)
            }
            _ => Err(no_control),
        }
    }

    /// The forms of `single` that are worth scheduling, in the order in which to try them.
    fn forms_of(&mut self, single: Body) -> Vec<Body> {
        let hoisted = single.without_invariants(self.builder.function, self.info);
        let base = hoisted.as_ref().unwrap_or(&single).clone();
        let mut bodies = self.with_and_without_pointers(base.clone());
        // Invariants take registers, which the loop may not have, so the body that computes them competes too.
        bodies.extend(hoisted.map(|_| single));
        if self.counting.is_none() {
            bodies.extend(Body::reading_ahead(
                &mut Builder::new(self.builder.function, self.builder.lowering),
                self.info,
            ));
        }
        if self.settings.algorithm == Pipeline::Best && self.info.min_interval == 1 && self.counting.is_some() {
            for times in REPEATS.into_iter().filter(|&times| times as usize * base.insts.len() <= MAX_REPEATED) {
                let repeated = base.repeated(times, &self.info.carried);
                bodies.extend(self.with_and_without_pointers(repeated).into_iter().take(1));
            }
        }
        bodies
    }

    /// `body` as it is, and with a pointer for each access; the more promising first.
    fn with_and_without_pointers(&mut self, body: Body) -> Vec<Body> {
        let mut builder = Builder::new(self.builder.function, self.builder.lowering);
        let Some(detached) = self.counting.as_ref().and_then(|_| body.with_own_pointers(&mut builder)) else {
            return vec![body];
        };
        // More pointers must lower the bound to go first. But where iterations are taken together, one pointer ties
        // many accesses to a side, which the bound does not show.
        let [old, new] = [&body, &detached].map(|body| self.least_interval(body));
        if new < old || (new == old && body.iterations > 1) { vec![detached, body] } else { vec![body, detached] }
    }

    /// The bound on the interval of `body`, unless the modulo scheduler would refuse it.
    fn least_interval(&self, body: &Body) -> Option<u32> {
        let bounds = modulo::bounds(self.builder.function, &request(self.builder.function, body));
        bounds.ok().map(|bounds| bounds.interval())
    }

    /// Runs `trial` if it could beat the best so far, and keeps its kernel or the reason why there is none. It fails if
    /// the machine cannot close the loop.
    fn run(&mut self, trial: Trial) -> Result<(), Cause> {
        let Trial { form, algorithm, .. } = trial;
        self.builder.insts.clear();
        // The loop buffer counts by itself, and a loop without a counter has its branch already.
        let body = &self.bodies[trial.body];
        let body = match (form, &self.counting) {
            (Form::Tested { is_delayed }, _) => body.with_tested_flag(&mut self.builder, is_delayed)?,
            (Form::Masked | Form::Open, Some(counting)) => body.with_countdown(&mut self.builder, counting.register)?,
            _ => body.clone(),
        };
        let mut request = request(self.builder.function, &body);
        request.algorithm = algorithm;
        let effort_divisor = 2_u16.saturating_pow(self.round.misses).min(MAX_EFFORT_DIVISOR);
        request.limits.effort = (self.settings.effort / effort_divisor).max(MIN_EFFORT).into();
        request.limits.registers = Some(self.info.registers);
        if !form.is_in_buffer() {
            request.limits.min_interval = self.info.min_interval;
        }
        form.constrain(self.builder.function.machine, body.overrun, &mut request);
        request.limits.max_interval = request.limits.max_interval.min(self.max_interval(&body, form));

        // A hopeless search is made only as the first, for the bounds that say why the loop stays plain.
        let is_too_slow = |least: u32| least.max(request.limits.min_interval) > request.limits.max_interval;
        let is_first = self.round.best.is_none() && self.round.failure.is_none();
        if !is_first && self.least_interval(&body).is_some_and(is_too_slow) {
            log::trace!("{trial:?} cannot reach an interval of {}", request.limits.max_interval);
            return Ok(());
        }
        let (kernel, report) = modulo::schedule(self.builder.function, self.builder.lowering, &request);
        // Only these failures use up a budget. The others are found at once.
        let was_costly = |attempt: &modulo::Attempt| {
            matches!(attempt.failure, Some(Failure::Resources(_) | Failure::Lifetime | Failure::Registers(_)))
        };
        self.round.misses += u32::from(kernel.is_err() && report.attempts.iter().any(was_costly));

        let priced = match kernel {
            Ok(kernel) if !self.can_stop(&body, form, &kernel) => return Ok(()),
            Err(refusal) => Err(blame::blame(&body.insts, &report, refusal, self.settings.algorithm)),
            Ok(kernel) if !does_work(&kernel, &body) => Err(Obstacle::Empty.into()),
            Ok(kernel) => match self.model.cost(&self.builder, &body, form, &kernel) {
                cost if cost < self.rival() => Ok((kernel, cost)),
                _ => Err(Obstacle::Short.into()),
            },
        };
        log::debug!("{trial:?}: interval and cost {:?}", priced.as_ref().map(|(kernel, cost)| (kernel.interval, cost)));
        let search =
            Search { report, body: body.origins(), iterations: body.iterations, plain_cycles: self.model.plain };
        match priced {
            Ok((kernel, cost)) => {
                let (kernel, bank_stalls) = self.with_fewer_stalls(&body, form, request, kernel);
                self.round.best = Some((trial, Choice { body, kernel, form, algorithm, search, bank_stalls, cost }))
            }
            // What is wrong with several iterations together would mean little to the loop's author.
            Err(_) if body.iterations > 1 => {}
            Err(refusal) => self.round.note_failure(refusal, search),
        }
        Ok(())
    }

    /// `kernel`, or one with its interval in which fewer accesses meet in a bank of memory; and how many do.
    fn with_fewer_stalls(
        &mut self,
        body: &Body,
        form: Form,
        mut request: modulo::Loop<'_>,
        kernel: Kernel,
    ) -> (Kernel, u32) {
        let mut conflicts = self.sites.conflicts(self.builder.function, body, &kernel);
        (request.limits.min_interval, request.limits.max_interval) = (kernel.interval, kernel.interval);
        request.limits.effort = (request.limits.effort / BANK_ROUNDS).max(MIN_EFFORT.into());
        let mut best = (kernel, conflicts.len() as u32);
        for _ in 0..BANK_ROUNDS {
            let Some(&parting) = conflicts.first() else { break };
            request.orders.push(parting);
            let Ok(kernel) = modulo::schedule(self.builder.function, self.builder.lowering, &request).0 else { break };
            conflicts = self.sites.conflicts(self.builder.function, body, &kernel);
            if conflicts.len() < best.1 as usize && does_work(&kernel, body) && self.can_stop(body, form, &kernel) {
                best = (kernel, conflicts.len() as u32);
            }
        }
        best
    }

    /// Whether the loop buffer can end `kernel` in time, if `form` leaves that to a flag.
    fn can_stop(&self, body: &Body, form: Form, kernel: &Kernel) -> bool {
        !matches!(form, Form::Tested { .. }) || Stop::of(self.builder.function.machine, body, kernel).is_some()
    }

    /// The cost to beat. A scheduler that was asked for by name does not compete with the plain loop.
    fn rival(&self) -> Cost {
        let plain = if self.settings.algorithm == Pipeline::Best { self.model.plain_cost() } else { Cost::MAX };
        self.round.best.as_ref().map_or(plain, |(_, best)| best.cost)
    }

    /// The longest interval at which `body` in `form` would be worth having.
    fn max_interval(&self, body: &Body, form: Form) -> u32 {
        let Some((_, best)) = &self.round.best else {
            let competes = self.settings.algorithm == Pipeline::Best;
            return if competes { self.model.plain * body.iterations - 1 } else { u32::MAX };
        };
        // It has to start iterations faster than the best kernel, or as fast if that masks interrupts and it does not.
        // A branch may also leave the loop sooner than the buffer's test does.
        let may_tie = match (best.form, form) {
            (Form::Masked, Form::Open) => best.body.iterations == body.iterations,
            (Form::Tested { .. }, Form::Masked | Form::Open) => true,
            _ => false,
        };
        let by_rate = (best.kernel.interval * body.iterations - u32::from(!may_tie)) / best.body.iterations;
        by_rate.min(self.model.max_interval(body, form, best.cost))
    }
}

impl Round {
    /// Keeps the failure that says most. The first trial is the most favourable, so a later one counts only if it got
    /// further: as far as an attempt, or as far as a schedule.
    fn note_failure(&mut self, refusal: Refusal, search: Search) {
        let had_schedule = |refusal: &Refusal| matches!(refusal.obstacle, Obstacle::Registers | Obstacle::Short);
        let says_less = |(old, old_search): &(Refusal, Search)| {
            old_search.report.attempts.is_empty() || (had_schedule(&refusal) && !had_schedule(old))
        };
        if self.failure.as_ref().is_none_or(says_less) {
            self.failure = Some((refusal, search));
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
