//! Parses a reservation, such as `issue + (alu0 | alu1), nothing*2, port`.

use super::error::{Limit, Problem};
use crate::UnitId;

/// Below the limit of `.mdl`, which also counts the braces of the `cpu` and the `class`.
const NESTING: Limit = Limit("the depth of parentheses", 24);

#[derive(Clone, Debug)]
pub(super) enum Expression {
    Nothing,
    Unit(UnitId),
    /// A `define_reservation`, by position.
    Named(usize),
    Repeat(Box<Expression>, usize),
    /// Two operands or more.
    List(Operator, Vec<Expression>),
}

/// From the loosest to the tightest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Operator {
    Then,
    Either,
    Together,
}

impl Expression {
    /// `resolve` says what a name stands for.
    pub fn parse(text: &str, resolve: &dyn Fn(&str) -> Result<Self, Problem>) -> Result<Self, Problem> {
        let mut parser = Parser { rest: text.trim_start(), resolve, depth: 0 };
        let expression = parser.list(Operator::Then)?;
        if parser.rest.is_empty() { Ok(expression) } else { Err(parser.expected("`,`, `|`, `+` or `*`")) }
    }

    /// The units and the named reservations that it mentions.
    pub fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::Nothing => Vec::new(),
            Self::Unit(_) | Self::Named(_) => vec![self],
            Self::Repeat(operand, _) => operand.leaves(),
            Self::List(_, operands) => operands.iter().flat_map(Self::leaves).collect(),
        }
    }
}

struct Parser<'a> {
    rest: &'a str,
    resolve: &'a dyn Fn(&str) -> Result<Expression, Problem>,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn list(&mut self, operator: Operator) -> Result<Expression, Problem> {
        let (sign, tighter) = match operator {
            Operator::Then => (',', Some(Operator::Either)),
            Operator::Either => ('|', Some(Operator::Together)),
            Operator::Together => ('+', None),
        };
        let mut operands = Vec::new();
        while operands.is_empty() || self.eat(sign) {
            operands.push(match tighter {
                Some(tighter) => self.list(tighter)?,
                None => self.repeat()?,
            });
        }
        Ok(if operands.len() == 1 { operands.remove(0) } else { Expression::List(operator, operands) })
    }

    fn repeat(&mut self) -> Result<Expression, Problem> {
        let operand = self.operand()?;
        let mut times = 1_usize;
        while self.eat('*') {
            let complaint = self.expected("a count of at least 1");
            times = times.saturating_mul(self.word().parse().ok().filter(|&count| count > 0).ok_or(complaint)?);
        }
        Ok(if times == 1 { operand } else { Expression::Repeat(Box::new(operand), times) })
    }

    fn operand(&mut self) -> Result<Expression, Problem> {
        if self.eat('(') {
            self.depth += 1;
            NESTING.admit(self.depth)?;
            let inner = self.list(Operator::Then)?;
            self.depth -= 1;
            return if self.eat(')') { Ok(inner) } else { Err(self.expected("`)`")) };
        }
        match self.word() {
            "" => Err(self.expected("a name")),
            "nothing" => Ok(Expression::Nothing),
            name => (self.resolve)(name),
        }
    }

    fn word(&mut self) -> &'a str {
        let end = self.rest.find(|character: char| character.is_whitespace() || ",|+*()".contains(character));
        let (word, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest.trim_start();
        word
    }

    fn eat(&mut self, sign: char) -> bool {
        self.rest.strip_prefix(sign).inspect(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn expected(&self, what: &'static str) -> Problem {
        let next: String = self.rest.chars().take(20).take_while(|character| !character.is_whitespace()).collect();
        Problem::Syntax(what, if next.is_empty() { "its end".to_owned() } else { format!("`{next}`") })
    }
}
