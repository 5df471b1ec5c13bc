//! Runs instructions on symbols, as far as their formulas are linear. That finds counters, strides and constants.

use pipewright_mdl::{Formula, Node, Operator, RegUnit, wrap};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::predicate::Predicate;
use crate::code::{Flow, Function, Inst, Part, Value};

/// The most unknowns in a sum. A longer one is not followed.
const MAX_TERMS: usize = 4;

/// The storage of one lane. Values with overlapping registers share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Place {
    Unit(RegUnit),
    Lane(Value, u8),
}

impl Place {
    /// The places of `part`, lowest first.
    pub fn of(function: &Function<'_>, part: Part) -> impl Iterator<Item = Self> + Clone + use<> {
        let first = function[part.value].register;
        part.range().map(move |lane| first.map_or(Self::Lane(part.value, lane), |first| Self::Unit(first.plus(lane))))
    }

    /// Whether the two parts share storage.
    pub fn is_shared(function: &Function<'_>, first: Part, second: Part) -> bool {
        Self::of(function, first).any(|place| Self::of(function, second).any(|other| other == place))
    }
}

/// `constant + Σ factor × part`, in wrapping words. A part stands for what it held before the first instruction.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Affine {
    /// Sorted, and without a zero factor.
    pub terms: SmallVec<[(Part, i64); 2]>,
    pub constant: i64,
}

impl Affine {
    pub fn number(constant: i64) -> Self {
        Self { terms: SmallVec::new(), constant }
    }

    pub fn part(part: Part) -> Self {
        Self { terms: smallvec![(part, 1)], constant: 0 }
    }

    pub fn as_number(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// `self + factor × other`.
    pub fn plus(mut self, factor: i64, other: &Self, bits: u8) -> Self {
        let add = |sum: i64, part: i64| wrap(sum.wrapping_add(factor.wrapping_mul(part)), bits);
        self.constant = add(self.constant, other.constant);
        for &(part, times) in &other.terms {
            match self.terms.binary_search_by_key(&part, |term| term.0) {
                Ok(at) => self.terms[at].1 = add(self.terms[at].1, times),
                Err(at) => self.terms.insert(at, (part, add(0, times))),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self
    }

    fn apply(self, operator: Operator, right: Self, bits: u8) -> Option<Self> {
        let zero = Self::default();
        let result = match (operator, self.as_number(), right.as_number()) {
            (_, Some(left), Some(right)) => Self::number(operator.apply(left, right, bits)),
            (Operator::Add, ..) => self.plus(1, &right, bits),
            (Operator::Subtract, ..) => self.plus(-1, &right, bits),
            (Operator::Multiply, Some(factor), _) => zero.plus(factor, &right, bits),
            (Operator::Multiply, _, Some(factor)) => zero.plus(factor, &self, bits),
            (Operator::ShiftLeft, _, Some(count)) => zero.plus(operator.apply(1, count, bits), &self, bits),
            _ => return None,
        };
        (result.terms.len() <= MAX_TERMS).then_some(result)
    }
}

/// That `left relation right` holds, or that it does not. An equation has zero on its right.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Comparison {
    pub relation: Operator,
    pub left: Affine,
    pub right: Affine,
    pub holds: bool,
}

impl Comparison {
    pub fn non_zero(left: Affine) -> Self {
        Self { relation: Operator::Equal, left, right: Affine::default(), holds: false }
    }

    pub fn negated(self) -> Self {
        Self { holds: !self.holds, ..self }
    }
}

/// What a place is known to hold.
#[derive(Clone, Debug)]
enum Word {
    Sum(Affine),
    /// 1 or 0.
    Truth(Comparison),
}

impl Word {
    fn into_sum(self) -> Option<Affine> {
        if let Self::Sum(sum) = self { Some(sum) } else { None }
    }

    /// That it is not zero.
    fn into_test(self) -> Comparison {
        match self {
            Self::Sum(sum) => Comparison::non_zero(sum),
            Self::Truth(comparison) => comparison,
        }
    }

    fn apply(self, operator: Operator, right: Self, bits: u8) -> Option<Self> {
        match (operator, self, right) {
            (Operator::Equal, Self::Truth(test), Self::Sum(zero))
            | (Operator::Equal, Self::Sum(zero), Self::Truth(test)) => {
                (zero.as_number() == Some(0)).then(|| Self::Truth(test.negated()))
            }
            (Operator::Equal, Self::Sum(left), Self::Sum(right)) => {
                let (left, right) = if left.terms.is_empty() { (right, left) } else { (left, right) };
                Some(Self::Truth(Comparison::non_zero(left.plus(-1, &right, bits)).negated()))
            }
            (Operator::Less | Operator::LessUnsigned, Self::Sum(left), Self::Sum(right)) => {
                Some(Self::Truth(Comparison { relation: operator, left, right, holds: true }))
            }
            (_, left, right) => left.into_sum()?.apply(operator, right.into_sum()?, bits).map(Self::Sum),
        }
    }
}

/// The state of a run on symbols. Only parts of one lane are followed.
#[derive(Clone)]
pub(super) struct Trace<'a> {
    function: &'a Function<'a>,
    /// The places that have been named so far; `None` for one whose contents are unknown.
    words: FxHashMap<Place, Option<Word>>,
    /// A comparison that is taken to be true. It settles the guards that ask it.
    assumed: Option<Comparison>,
}

impl<'a> Trace<'a> {
    pub fn new(function: &'a Function<'a>) -> Self {
        Self { function, words: FxHashMap::default(), assumed: None }
    }

    pub fn assuming(self, comparison: Comparison) -> Self {
        Self { assumed: Some(comparison), ..self }
    }

    /// Says that `part` now holds `number`, or something unknown.
    pub fn set(&mut self, part: Part, number: Option<i64>) {
        self.write(part, number.map(|number| Word::Sum(Affine::number(number))));
    }

    /// Runs `inst`. A branch is taken.
    pub fn step(&mut self, inst: &Inst) {
        let runs = if inst.guard.is_none() || inst.is_terminator() { Some(true) } else { self.decide(inst) };
        if runs == Some(false) {
            return;
        }
        let written = inst.operands.iter().enumerate().filter(|(_, operand)| operand.role.writes());
        let results: SmallVec<[_; 2]> = written
            .map(|(position, operand)| (operand.part, runs.and_then(|_| self.evaluate(inst.result(position)?, inst))))
            .collect();
        if let Flow::Call(destroyed) = &inst.flow {
            self.words.extend(destroyed.iter().map(|unit| (Place::Unit(unit), None)));
        }
        results.into_iter().for_each(|(part, word)| self.write(part, word));
    }

    /// What `part` holds now.
    pub fn sum(&mut self, part: Part) -> Option<Affine> {
        self.read(part)?.into_sum()
    }

    /// The address that `inst` would access now.
    pub fn address(&mut self, inst: &Inst) -> Option<Affine> {
        self.evaluate(inst.memory.as_ref()?.address.as_ref()?, inst)?.into_sum()
    }

    /// What must be true now for the guard of `inst` to let it run.
    pub fn guard(&mut self, inst: &Inst) -> Option<Comparison> {
        let predicate = Predicate::of(inst)?;
        let test = self.read(predicate.part)?.into_test();
        Some(if predicate.negated { test.negated() } else { test })
    }

    /// All that must be true now for the branch `inst` to be taken.
    pub fn conditions(&mut self, inst: &Inst) -> Option<Vec<Comparison>> {
        let mut conditions = Vec::new();
        if inst.guard.is_some() {
            conditions.push(self.guard(inst)?);
        }
        if let Flow::Branch { condition: Some(formula), .. } = &inst.flow {
            conditions.push(self.evaluate(formula, inst)?.into_test());
        }
        Some(conditions)
    }

    /// By how much `sum` has grown since the first instruction, if that is made of registers which have not changed.
    /// Once the body of a loop has run, this is what it grows by in every iteration.
    pub fn stride(&mut self, sum: &Affine) -> Option<Affine> {
        let bits = self.function.machine.word_bits;
        let stride = sum.terms.iter().try_fold(Affine::default(), |stride, &(part, factor)| {
            Some(stride.plus(factor, &self.growth(part)?, bits))
        })?;
        stride.terms.iter().all(|&(part, _)| self.growth(part) == Some(Affine::default())).then_some(stride)
    }

    /// By how much `part` has grown since the first instruction.
    pub fn growth(&mut self, part: Part) -> Option<Affine> {
        Some(self.sum(part)?.plus(-1, &Affine::part(part), self.function.machine.word_bits))
    }

    fn decide(&mut self, inst: &Inst) -> Option<bool> {
        let assumed = self.assumed.clone()?;
        let asked = self.guard(inst)?;
        (asked == assumed).then_some(true).or_else(|| (asked.negated() == assumed).then_some(false))
    }

    fn evaluate(&mut self, formula: &Formula, inst: &Inst) -> Option<Word> {
        let bits = self.function.machine.word_bits;
        formula.fold(|node| match node {
            Node::Operand(position) => self.read(inst.operands.get(usize::from(position))?.part),
            Node::Constant(number) => Some(Word::Sum(Affine::number(wrap(number, bits)))),
            Node::Apply(operator, left, right) => left.apply(operator, right, bits),
        })
    }

    fn read(&mut self, part: Part) -> Option<Word> {
        let place = Place::of(self.function, part).next().filter(|_| part.lanes == 1)?;
        self.words.entry(place).or_insert_with(|| Some(Word::Sum(Affine::part(part)))).clone()
    }

    fn write(&mut self, part: Part, word: Option<Word>) {
        let word = word.filter(|_| part.lanes == 1);
        self.words.extend(Place::of(self.function, part).map(|place| (place, word.clone())));
    }
}
