//! Addresses as a symbolic base plus an offset, followed through copies, pointer updates and stack slots.

use pipewright_mdl::{Formula, Node, Operator, wrap};
use smallvec::SmallVec;

use super::places::Places;
use crate::code::{Access, Flow, Function, Inst, Role, Space};

/// The most unknowns in a base. A longer sum is an unknown of its own.
const MAX_TERMS: usize = 3;
/// The most stack slots whose contents are remembered.
const MAX_SLOTS: usize = 32;

/// An access, with its address if that is known.
pub(crate) type Located<'a> = (&'a Access, Option<Address>);

/// `offset + Σ factor × unknown`, in wrapping words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Address {
    /// Unknowns with their factors, in falling order, and then zeros.
    base: [(u32, i32); MAX_TERMS],
    offset: i64,
}

impl Address {
    /// How many bytes above `other` it lies, if both have the same base.
    #[inline]
    pub(crate) fn distance_from(self, other: Self) -> Option<i64> {
        (self.base == other.base).then(|| self.offset.wrapping_sub(other.offset))
    }

    /// The address `bytes` higher.
    pub(crate) fn plus(self, bytes: i64) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self }
    }

    fn as_constant(self) -> Option<i64> {
        self.distance_from(Self::default())
    }

    /// `self + factor × other`.
    fn plus_times(self, factor: i64, other: Self, bits: u8) -> Option<Self> {
        let mut sum = Self { offset: wrap(self.offset.wrapping_add(factor.wrapping_mul(other.offset)), bits), ..self };
        for (unknown, part) in other.base.into_iter().take_while(|term| term.1 != 0) {
            let term = sum.base.iter_mut().find(|term| term.0 == unknown || term.1 == 0)?;
            let total = wrap(i64::from(term.1).wrapping_add(factor.wrapping_mul(part.into())), bits);
            *term = if total == 0 { (0, 0) } else { (unknown, total.try_into().ok()?) };
            sum.base.sort_unstable_by(|left, right| right.cmp(left));
        }
        Some(sum)
    }

    fn apply(self, operator: Operator, right: Self, bits: u8) -> Option<Self> {
        let zero = Self::default();
        match (operator, self.as_constant(), right.as_constant()) {
            (_, Some(left), Some(right)) => Some(zero.plus(operator.apply(left, right, bits))),
            (Operator::Add, ..) => self.plus_times(1, right, bits),
            (Operator::Subtract, ..) => self.plus_times(-1, right, bits),
            (Operator::Multiply, Some(factor), _) => zero.plus_times(factor, right, bits),
            (Operator::Multiply, _, Some(factor)) => zero.plus_times(factor, self, bits),
            (Operator::ShiftLeft, _, Some(count)) => zero.plus_times(operator.apply(1, count, bits), self, bits),
            _ => None,
        }
    }
}

/// Whether `later` must stay after `earlier`. Addresses that provably overlap do, whatever was promised.
#[inline]
pub(crate) fn must_order(function: &Function<'_>, earlier: Located<'_>, later: Located<'_>) -> bool {
    let (first, second) = (earlier.0, later.0);
    match overlap(function, earlier, later) {
        Some(_) if (first.space, second.space) == (Space::Volatile, Space::Volatile) => true,
        Some(overlaps) => overlaps && (first.is_store || second.is_store || function.aliasing.is_coherent(second)),
        None => function.aliasing.orders(first, second),
    }
}

/// Whether two accesses share a byte, if their addresses say. Those in the frame are counted apart from the others.
#[inline]
fn overlap(function: &Function<'_>, (first, from): Located<'_>, (second, to): Located<'_>) -> Option<bool> {
    let distance = wrap(to?.distance_from(from?)?, function.machine.word_bits);
    let comparable = (first.space == Space::Frame) == (second.space == Space::Frame);
    comparable.then(|| -i64::from(second.bytes) < distance && distance < i64::from(first.bytes))
}

/// The address that each of `insts` accesses, when they run one after another.
pub(crate) fn addresses<'a>(function: &Function<'_>, insts: impl Iterator<Item = &'a Inst>) -> Vec<Option<Address>> {
    let insts: Vec<_> = insts.collect();
    let places = Places::of(function, insts.iter().copied());
    let mut tracker = Tracker::new(function, &places);
    insts.iter().enumerate().map(|(position, inst)| tracker.step(position, inst)).collect()
}

/// What a place holds.
#[derive(Clone, Copy, Default)]
struct Contents {
    /// A position in [`Tracker::known`], if it is not below [`Tracker::oldest`].
    word: u32,
    /// The width of the operand that this is true of, which starts here.
    lanes: u8,
}

/// Runs instructions symbolically, as far as their formulas are linear.
pub(super) struct Tracker<'a> {
    function: &'a Function<'a>,
    places: &'a Places,
    contents: Vec<Contents>,
    /// Every word that a place has held. Unknown number `n` is the one at position `n`.
    known: Vec<Address>,
    /// The first of `known` since the last barrier.
    oldest: u32,
    /// Stores to the frame, with the word that each left there.
    slots: Vec<(Located<'a>, Address)>,
}

impl<'a> Tracker<'a> {
    pub(super) fn new(function: &'a Function<'a>, places: &'a Places) -> Self {
        let contents = vec![Contents::default(); places.count()];
        let mut known = Vec::with_capacity(16);
        known.push(Address::default());
        Self { function, places, contents, known, oldest: 1, slots: Vec::new() }
    }

    /// Runs `inst`, which is the instruction at `position`, and gives the address that it accesses.
    pub(super) fn step(&mut self, position: usize, inst: &'a Inst) -> Option<Address> {
        let address = inst.memory.as_ref().and_then(|access| self.evaluate(access.address.as_ref()?, position, inst));
        let mut results: SmallVec<[(u8, Address); 2]> = SmallVec::new();
        if inst.guard.is_none() {
            for (operand, formula) in &inst.results {
                results.extend(self.evaluate(formula, position, inst).map(|word| (*operand, word)));
            }
        }
        if let Some(access) = inst.memory.as_ref().filter(|access| access.space == Space::Frame) {
            results.extend(self.through_frame((access, address), position, inst));
        }
        for (index, (operand, places)) in self.places.operands(position, inst).enumerate() {
            if operand.role.writes() {
                self.forget(places.clone());
                if let Some(&(_, word)) = results.iter().find(|result| usize::from(result.0) == index) {
                    self.set(places, word);
                }
            }
        }
        if inst.flow != Flow::Continue {
            self.oldest = self.known.len() as u32;
        }
        address
    }

    /// Remembers the word that a spill stores, or gives the operand and the word that a reload brings back.
    fn through_frame(&mut self, access: Located<'a>, position: usize, inst: &Inst) -> Option<(u8, Address)> {
        let function = self.function;
        if access.0.is_store {
            self.slots.retain(|&(slot, _)| overlap(function, slot, access) == Some(false));
        }
        let address = access.0.address.as_ref().filter(|_| inst.guard.is_none())?;
        let mut data = (0..inst.operands.len() as u8).filter(|&index| address.operands().all(|own| own != index));
        let index = data.next().filter(|_| data.next().is_none())?;
        let operand = inst.operands[usize::from(index)];
        if u32::from(access.0.bytes) * 8 != function.machine.word_bits.into() {
            return None;
        }
        if operand.role == Role::Read && access.0.is_store {
            let word = self.operand(index, position, inst)?;
            self.slots.drain(..self.slots.len().saturating_sub(MAX_SLOTS - 1));
            self.slots.push((access, word));
        }
        let slot = self.slots.iter().find(|slot| slot.0.1.is_some() && slot.0.1 == access.1)?;
        (!access.0.is_store).then_some((index, slot.1))
    }

    fn evaluate(&mut self, formula: &Formula, position: usize, inst: &Inst) -> Option<Address> {
        let bits = self.function.machine.word_bits;
        formula.fold(|node| match node {
            Node::Operand(index) => self.operand(index, position, inst),
            Node::Constant(number) => Some(Address::default().plus(wrap(number, bits))),
            Node::Apply(operator, left, right) => left.apply(operator, right, bits),
        })
    }

    /// What the operand at `index` holds: a new unknown, if nothing is known of it.
    fn operand(&mut self, index: u8, position: usize, inst: &Inst) -> Option<Address> {
        let (operand, places) = self.places.operands(position, inst).nth(index.into())?;
        let Contents { word, lanes } = self.contents[places.start];
        let is_whole = self.contents[places.clone()].iter().all(|contents| contents.word == word);
        if word >= self.oldest && lanes == operand.part.lanes && is_whole {
            return Some(self.known[word as usize]);
        }
        let mut unknown = Address::default();
        unknown.base[0] = (self.known.len() as u32, 1);
        self.set(places, unknown);
        Some(unknown)
    }

    fn set(&mut self, places: std::ops::Range<usize>, word: Address) {
        let contents = Contents { word: self.known.len() as u32, lanes: places.len() as u8 };
        self.contents[places].fill(contents);
        self.known.push(word);
    }

    fn forget(&mut self, places: std::ops::Range<usize>) {
        self.contents[places].fill(Contents::default());
    }
}
