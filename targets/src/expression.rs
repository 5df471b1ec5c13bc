//! Constant expressions in operands. Assemblers agree on the operators, but not on their precedence or on numbers.

/// The deepest nesting of brackets and prefix operators.
const MAX_DEPTH: usize = 64;

/// One assembler's way with expressions.
pub(crate) struct Syntax {
    /// The binary operators, from the loosest level to the tightest.
    pub levels: &'static [&'static [&'static str]],
    /// What a comparison gives when it holds.
    pub truth: i64,
}

/// A value, or `None` if that is left to the assembler, with the text after it.
pub(crate) type Parsed<'t> = (Option<i64>, &'t str);

/// What reading an expression builds.
pub(crate) trait Term: Sized {
    fn prefixed(self, operator: char) -> Self;

    /// `truth` is what a comparison gives when it holds.
    fn joined(self, operator: &'static str, right: Self, truth: i64) -> Self;
}

impl Term for Option<i64> {
    fn prefixed(self, operator: char) -> Self {
        self.map(|value| match operator {
            '-' => value.wrapping_neg(),
            '~' => !value,
            '!' => (value == 0).into(),
            _ => value,
        })
    }

    fn joined(self, operator: &'static str, right: Self, truth: i64) -> Self {
        apply(operator, self?, right?, truth)
    }
}

impl Syntax {
    /// Reads the longest expression at the start of `text`. `atom` reads a number or a symbol, and refuses registers.
    pub fn parse<'t, T: Term>(
        &self,
        text: &'t str,
        atom: &dyn Fn(&'t str) -> Option<(T, &'t str)>,
    ) -> Option<(T, &'t str)> {
        Parser { syntax: self, atom }.binary(text, 0, 0)
    }
}

struct Parser<'p, 't, T> {
    syntax: &'p Syntax,
    atom: &'p dyn Fn(&'t str) -> Option<(T, &'t str)>,
}

impl<'t, T: Term> Parser<'_, 't, T> {
    /// Operands joined by the operators of level `loosest` and tighter.
    fn binary(&self, text: &'t str, loosest: usize, depth: usize) -> Option<(T, &'t str)> {
        let (mut left, mut rest) = self.unary(text, depth)?;
        while let Some((operator, level)) = self.operator(rest).filter(|&(_, level)| level >= loosest) {
            let Some((right, after)) = self.binary(&rest.trim_start()[operator.len()..], level + 1, depth) else {
                break;
            };
            left = left.joined(operator, right, self.syntax.truth);
            rest = after;
        }
        Some((left, rest))
    }

    /// The longest operator at the start of `text`, with its level.
    fn operator(&self, text: &str) -> Option<(&'static str, usize)> {
        let text = text.trim_start();
        (self.syntax.levels.iter().zip(0..))
            .flat_map(|(operators, level)| operators.iter().map(move |&operator| (operator, level)))
            .filter(|(operator, _)| text.starts_with(operator))
            .max_by_key(|(operator, _)| operator.len())
    }

    fn unary(&self, text: &'t str, depth: usize) -> Option<(T, &'t str)> {
        if depth > MAX_DEPTH {
            return None;
        }
        let text = text.trim_start();
        match text.chars().next()? {
            '(' => {
                let (value, rest) = self.binary(&text[1..], 0, depth + 1)?;
                Some((value, rest.trim_start().strip_prefix(')')?))
            }
            operator @ ('+' | '-' | '~' | '!') => {
                let (value, rest) = self.unary(&text[1..], depth + 1)?;
                Some((value.prefixed(operator), rest))
            }
            _ => (self.atom)(text),
        }
    }
}

/// `None` where the assembler would complain, as of a division by zero.
fn apply(operator: &str, left: i64, right: i64, truth: i64) -> Option<i64> {
    let holds = |condition: bool| if condition { truth } else { 0 };
    Some(match operator {
        "+" => left.wrapping_add(right),
        "-" => left.wrapping_sub(right),
        "*" => left.wrapping_mul(right),
        "/" => left.checked_div(right)?,
        "%" => left.checked_rem(right)?,
        "<<" => left.checked_shl(right.try_into().ok()?)?,
        ">>" => left.checked_shr(right.try_into().ok()?)?,
        "&" => left & right,
        "|" => left | right,
        "^" => left ^ right,
        "&&" => (left != 0 && right != 0).into(),
        "||" => (left != 0 || right != 0).into(),
        "==" | "=" => holds(left == right),
        "!=" | "<>" => holds(left != right),
        "<" => holds(left < right),
        "<=" => holds(left <= right),
        ">" => holds(left > right),
        ">=" => holds(left >= right),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SYNTAX: Syntax = Syntax { levels: &[&["<"], &["<<"], &["+", "-"], &["*", "/"]], truth: -1 };

    fn parse(text: &str) -> Option<Parsed<'_>> {
        SYNTAX.parse(text, &|text| {
            let (word, rest) = text.split_at(text.find(|c: char| !c.is_alphanumeric()).unwrap_or(text.len()));
            (!word.is_empty()).then(|| (word.parse().ok(), rest))
        })
    }

    #[test]
    fn levels_give_the_precedence() {
        assert_eq!(parse("1 << 8 - 2*3 - -(1), r0"), Some((Some(8), ", r0")));
        assert_eq!(parse("1 < 2"), Some((Some(-1), "")));
    }

    #[test]
    fn unknown_values_are_left_to_the_assembler() {
        assert_eq!(parse("table+4]"), Some((None, "]")));
        assert_eq!(parse("1/0"), Some((None, "")));
    }

    #[test]
    fn nesting_is_limited() {
        assert_eq!(parse(&"(".repeat(100_000)), None);
    }
}
