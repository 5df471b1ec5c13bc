//! What an instruction computes, where a scheduler needs to know: counters, pointer updates and addresses.

use smallvec::SmallVec;

use super::Table;

/// An integer expression over an instruction's operands, as they were before it ran.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Formula {
    /// In postfix order.
    pub steps: Table<Step>,
}

/// One step of a [`Formula`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// The operand at this position.
    Operand(u8),
    /// A number.
    Constant(i64),
    /// Combines the two results before it.
    Apply(Operator),
}

/// A binary operation on machine words. A comparison gives 1 or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operator {
    /// `a + b`
    Add,
    /// `a - b`
    Subtract,
    /// `a * b`
    Multiply,
    /// `a & b`
    And,
    /// `a | b`
    Or,
    /// `a << b`
    ShiftLeft,
    /// `a >> b`, copying the sign.
    ShiftRight,
    /// `a >> b`, filling with zeros.
    ShiftRightUnsigned,
    /// `a == b`
    Equal,
    /// `a < b`, signed.
    Less,
    /// `a < b`, unsigned.
    LessUnsigned,
}

/// A formula in the shape `constant + Σ factor × operand`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sum {
    /// Operand positions with their factors.
    pub terms: SmallVec<[(u8, i64); 2]>,
    /// The part that depends on no operand.
    pub constant: i64,
}

/// `number` as a signed word of `bits` bits.
pub fn wrap(number: i64, bits: u8) -> i64 {
    let spare = 64 - u32::from(bits.clamp(1, 64));
    number << spare >> spare
}

impl Operator {
    /// The result on words of `bits` bits, as a signed number.
    pub fn apply(self, left: i64, right: i64, bits: u8) -> i64 {
        let unsigned = |number: i64| number as u64 & u64::MAX >> (64 - bits.clamp(1, 64));
        let (left, right) = (wrap(left, bits), wrap(right, bits));
        let count = unsigned(right).min(64) as u32;
        let result = match self {
            Self::Add => left.wrapping_add(right),
            Self::Subtract => left.wrapping_sub(right),
            Self::Multiply => left.wrapping_mul(right),
            Self::And => left & right,
            Self::Or => left | right,
            Self::ShiftLeft => left.unbounded_shl(count),
            Self::ShiftRight => left.unbounded_shr(count),
            Self::ShiftRightUnsigned => unsigned(left).unbounded_shr(count) as i64,
            Self::Equal => (left == right).into(),
            Self::Less => (left < right).into(),
            Self::LessUnsigned => (unsigned(left) < unsigned(right)).into(),
        };
        wrap(result, bits)
    }
}

impl Formula {
    /// The operand at `position`.
    pub fn operand(position: u8) -> Self {
        Self { steps: vec![Step::Operand(position)].into() }
    }

    /// A number.
    pub fn constant(number: i64) -> Self {
        Self { steps: vec![Step::Constant(number)].into() }
    }

    /// `self operator right`.
    pub fn apply(self, operator: Operator, right: Self) -> Self {
        Self { steps: [&self.steps[..], &right.steps, &[Step::Apply(operator)]].concat().into() }
    }

    /// `self + number`.
    pub fn plus(self, number: i64) -> Self {
        self.apply(Operator::Add, Self::constant(number))
    }

    /// The positions of the operands that it mentions.
    pub fn operands(&self) -> impl Iterator<Item = u8> + '_ {
        self.steps.iter().filter_map(|step| if let Step::Operand(position) = *step { Some(position) } else { None })
    }

    /// Evaluates it in any domain: `visit` gets each step, with the two results below it if it is an operator.
    pub fn fold<T>(&self, mut visit: impl FnMut(Node<T>) -> Option<T>) -> Option<T> {
        let mut stack: SmallVec<[T; 4]> = SmallVec::new();
        for &step in self.steps.iter() {
            let node = match step {
                Step::Operand(position) => Node::Operand(position),
                Step::Constant(number) => Node::Constant(number),
                Step::Apply(operator) => {
                    let right = stack.pop()?;
                    Node::Apply(operator, stack.pop()?, right)
                }
            };
            stack.push(visit(node)?);
        }
        stack.pop()
    }

    /// Its value on words of `bits` bits, if `operand` knows each number that it needs.
    #[doc(hidden)]
    pub fn value(&self, bits: u8, operand: impl Fn(u8) -> Option<i64>) -> Option<i64> {
        self.fold(|node| match node {
            Node::Operand(position) => operand(position),
            Node::Constant(number) => Some(number),
            Node::Apply(operator, left, right) => Some(operator.apply(left, right, bits)),
        })
    }

    /// The same formula with each operand replaced, or `None` if `replace` has nothing for one of them.
    pub fn substitute(&self, replace: impl Fn(u8) -> Option<Step>) -> Option<Self> {
        let rewrite = |&step: &Step| if let Step::Operand(position) = step { replace(position) } else { Some(step) };
        Some(Self { steps: self.steps.iter().map(rewrite).collect::<Option<_>>()? })
    }

    /// Like [`Self::as_sum`], for a sum that may then be cut down to 32 bits. With it come the steps that do so, and fill
    /// the rest with zeros or with its sign.
    pub fn as_truncated_sum(&self, bits: u8) -> Option<(Sum, &[Step])> {
        use {Operator::*, Step::*};
        let length = match *self.steps {
            [.., Constant(0xffff_ffff), Apply(And)] => 2,
            [.., Constant(32), Apply(ShiftLeft), Constant(32), Apply(ShiftRight)] => 4,
            _ => return Some((self.as_sum(bits)?, &[])),
        };
        let (whole, truncation) = self.steps.split_at(self.steps.len() - length);
        Some((Self { steps: whole.to_vec().into() }.as_sum(32)?, truncation))
    }

    /// This formula, and then more `steps`, such as those of [`Self::as_truncated_sum`].
    pub fn then(self, steps: &[Step]) -> Self {
        Self { steps: [&self.steps, steps].concat().into() }
    }

    /// The operand that it merely repeats, if it is a copy.
    pub fn as_operand(&self) -> Option<u8> {
        if let [Step::Operand(position)] = *self.steps { Some(position) } else { None }
    }

    /// Its linear form on words of `bits` bits, if it has one.
    pub fn as_sum(&self, bits: u8) -> Option<Sum> {
        self.fold(|node| match node {
            Node::Operand(position) => Some(Sum { terms: smallvec::smallvec![(position, 1)], constant: 0 }),
            Node::Constant(number) => Some(Sum::of(wrap(number, bits))),
            Node::Apply(operator, left, right) => match (operator, left.as_constant(), right.as_constant()) {
                (_, Some(left), Some(right)) => Some(Sum::of(operator.apply(left, right, bits))),
                (Operator::Add, ..) => Some(left.plus(1, right, bits)),
                (Operator::Subtract, ..) => Some(left.plus(-1, right, bits)),
                (Operator::And, _, Some(-1)) => Some(left),
                (Operator::Multiply, Some(factor), _) => Some(Sum::of(0).plus(factor, right, bits)),
                (Operator::Multiply, _, Some(factor)) => Some(Sum::of(0).plus(factor, left, bits)),
                (Operator::ShiftLeft, _, Some(count)) => {
                    Some(Sum::of(0).plus(operator.apply(1, count, bits), left, bits))
                }
                _ => None,
            },
        })
    }
}

/// What [`Formula::fold`] shows its visitor.
#[derive(Debug)]
pub enum Node<T> {
    /// The operand at this position.
    Operand(u8),
    /// A number.
    Constant(i64),
    /// An operator, with its left and right results.
    Apply(Operator, T, T),
}

impl Sum {
    fn of(constant: i64) -> Self {
        Self { terms: SmallVec::new(), constant }
    }

    /// `self + factor × other`.
    fn plus(mut self, factor: i64, other: Self, bits: u8) -> Self {
        let add = |sum: i64, part: i64| wrap(sum.wrapping_add(factor.wrapping_mul(part)), bits);
        self.constant = add(self.constant, other.constant);
        for (position, part) in other.terms {
            match self.terms.iter_mut().find(|(own, _)| *own == position) {
                Some((_, sum)) => *sum = add(*sum, part),
                None => self.terms.push((position, add(0, part))),
            }
        }
        self.terms.retain(|(_, factor)| *factor != 0);
        self
    }

    /// The number, if it mentions no operand.
    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// The operand and the number, if it is `operand + number`.
    pub fn as_offset(&self) -> Option<(u8, i64)> {
        if let [(position, 1)] = *self.terms { Some((position, self.constant)) } else { None }
    }
}
