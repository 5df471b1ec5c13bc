//! Runs instructions on symbols, one after another.

use pipewright_mdl::{Formula, Node, Operator, wrap};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Affine, Comparison, Predicate, Symbol, ValueNumber};
use crate::analysis::Place;
use crate::code::{Flow, Function, Inst, Part};

/// What a register is known to hold.
#[derive(Clone, Debug)]
enum Word<S> {
    Sum(Affine<S>),
    /// 1 if the comparison is true, and otherwise 0.
    Truth(Box<Comparison<S>>),
}

impl<S: Symbol> Word<S> {
    fn into_sum(self) -> Option<Affine<S>> {
        if let Self::Sum(sum) = self { Some(sum) } else { None }
    }

    /// That it is not zero.
    fn into_test(self) -> Comparison<S> {
        match self {
            Self::Sum(sum) => Comparison::non_zero(sum),
            Self::Truth(comparison) => *comparison,
        }
    }

    fn apply(self, operator: Operator, right: Self, bits: u8) -> Option<Self> {
        let comparison = match (operator, self, right) {
            (Operator::Equal, Self::Truth(test), Self::Sum(zero))
            | (Operator::Equal, Self::Sum(zero), Self::Truth(test)) => {
                (zero.as_number() == Some(0)).then(|| test.negated())?
            }
            (Operator::Equal, Self::Sum(left), Self::Sum(right)) => {
                // With the symbols on the left, `0 == n` is the same comparison as `n == 0`.
                let (left, right) = if left.terms.is_empty() { (right, left) } else { (left, right) };
                Comparison::non_zero(left.plus(-1, &right, bits)).negated()
            }
            (Operator::Less | Operator::LessUnsigned, Self::Sum(left), Self::Sum(right)) => {
                Comparison { relation: operator, left, right, holds: true }
            }
            (_, left, right) => return left.into_sum()?.apply(operator, right.into_sum()?, bits).map(Self::Sum),
        };
        Some(Self::Truth(Box::new(comparison)))
    }
}

/// What one lane holds: a share of the word at this position of [`Evaluator::words`], which is so many lanes wide.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Contents {
    word: u32,
    lanes: u8,
}

/// The state of a run on symbols of the kind `S`.
#[derive(Clone)]
pub(crate) struct Evaluator<'a, S = Part> {
    function: &'a Function<'a>,
    /// The places that have been read or written so far; `None` for one whose contents are unknown.
    contents: FxHashMap<Place, Option<Contents>>,
    /// Every word that a place has held.
    words: Vec<Word<S>>,
    /// A comparison that is taken to be true. It settles the guards that ask it.
    assumed: Option<Comparison<S>>,
}

impl<'a, S: Symbol> Evaluator<'a, S> {
    pub fn new(function: &'a Function<'a>) -> Self {
        Self { function, contents: FxHashMap::default(), words: Vec::new(), assumed: None }
    }

    pub fn assuming(self, comparison: Comparison<S>) -> Self {
        Self { assumed: Some(comparison), ..self }
    }

    /// Says that `part` now holds `sum`, or something unknown.
    pub fn set(&mut self, part: Part, sum: Option<Affine<S>>) {
        self.write(part, sum.map(Word::Sum));
    }

    /// Runs `inst`. A branch is taken.
    pub fn step(&mut self, inst: &Inst) {
        let runs = if inst.guard.is_none() || inst.is_terminator() { Some(true) } else { self.decide_guard(inst) };
        if runs == Some(false) {
            return;
        }
        // Formulas speak of the operands as they were, so evaluate them all before writing any. An instruction that may
        // or may not run leaves its results unknown.
        let mut results: SmallVec<[(Part, Option<Word<S>>); 2]> = SmallVec::new();
        for (position, operand) in inst.operands.iter().enumerate().filter(|(_, operand)| operand.role.writes()) {
            let formula = inst.result(position).filter(|_| runs.is_some());
            results.push((operand.part, formula.and_then(|formula| self.evaluate(formula, inst))));
        }
        if let Flow::Call(destroyed) = &inst.flow {
            self.contents.extend(destroyed.iter().map(|unit| (Place::Unit(unit), None)));
        }
        for (part, word) in results {
            self.write(part, word);
        }
    }

    /// What `part` holds now.
    pub fn sum(&mut self, part: Part) -> Option<Affine<S>> {
        self.read(part)?.into_sum()
    }

    /// The address that `inst` would access now.
    pub fn address(&mut self, inst: &Inst) -> Option<Affine<S>> {
        self.evaluate(inst.memory.as_ref()?.address.as_ref()?, inst)?.into_sum()
    }

    /// What must be true now for the guard of `inst` to let it run.
    pub fn guard(&mut self, inst: &Inst) -> Option<Comparison<S>> {
        let predicate = Predicate::of(inst)?;
        let test = self.read(predicate.part)?.into_test();
        Some(if predicate.negated { test.negated() } else { test })
    }

    /// All that must be true now for the branch `inst` to be taken.
    pub fn conditions(&mut self, inst: &Inst) -> Option<Vec<Comparison<S>>> {
        let mut conditions = Vec::new();
        if inst.guard.is_some() {
            conditions.push(self.guard(inst)?);
        }
        if let Flow::Branch { condition: Some(formula), .. } = &inst.flow {
            conditions.push(self.evaluate(formula, inst)?.into_test());
        }
        Some(conditions)
    }

    /// Whether the guard of `inst` lets it run, if that follows from what is assumed.
    fn decide_guard(&mut self, inst: &Inst) -> Option<bool> {
        let assumed = self.assumed.clone()?;
        let asked = self.guard(inst)?;
        (asked == assumed).then_some(true).or_else(|| (asked.negated() == assumed).then_some(false))
    }

    fn evaluate(&mut self, formula: &Formula, inst: &Inst) -> Option<Word<S>> {
        let bits = self.function.machine.word_bits;
        formula.fold(|node| match node {
            Node::Operand(position) => self.read(inst.operands.get(usize::from(position))?.part),
            Node::Constant(number) => Some(Word::Sum(Affine::number(wrap(number, bits)))),
            Node::Apply(operator, left, right) => left.apply(operator, right, bits),
        })
    }

    /// The word in `part`, which gets a new symbol if nothing is known of it.
    fn read(&mut self, part: Part) -> Option<Word<S>> {
        let mut lanes = Place::of(self.function, part).map(|place| self.contents.get(&place).copied());
        let first = lanes.next()?;
        // A word says nothing of half of itself, nor of a wider operand that holds it.
        if let Some(Some(contents)) = first
            && contents.lanes == part.lanes
            && lanes.all(|other| other == first)
        {
            return Some(self.words[contents.word as usize].clone());
        }
        let word = Word::Sum(Affine::symbol(S::name(part, first.is_none(), self.words.len() as u32)?));
        self.write(part, Some(word.clone()));
        Some(word)
    }

    fn write(&mut self, part: Part, word: Option<Word<S>>) {
        let contents = word.is_some().then_some(Contents { word: self.words.len() as u32, lanes: part.lanes });
        self.words.extend(word);
        for place in Place::of(self.function, part) {
            self.contents.insert(place, contents);
        }
    }
}

impl Evaluator<'_, ValueNumber> {
    /// Says that every register now holds something unknown.
    pub fn forget_all(&mut self) {
        self.contents = FxHashMap::default();
    }
}

/// Once the body of a loop has run, these tell what each of its iterations does.
impl Evaluator<'_, Part> {
    /// By how much `part` has grown since the first instruction.
    pub fn growth(&mut self, part: Part) -> Option<Affine> {
        Some(self.sum(part)?.plus(-1, &Affine::symbol(part), self.function.machine.word_bits))
    }

    /// By how much `sum` has grown since the first instruction, if it would grow by as much were they run again.
    pub fn stride(&mut self, sum: &Affine) -> Option<Affine> {
        let mut stride = Affine::number(0);
        for &(part, factor) in &sum.terms {
            stride = stride.plus(factor, &self.growth(part)?, self.function.machine.word_bits);
        }
        let is_invariant = stride.terms.iter().all(|&(part, _)| self.growth(part) == Some(Affine::number(0)));
        is_invariant.then_some(stride)
    }
}
