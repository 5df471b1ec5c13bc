//! Matches the text of operands against the templates of a mnemonic's forms.

use smallvec::SmallVec;

use super::{Argument, ClassId, Expression, FieldKind, FormId, Lexicon, Machine, Mark, Piece, RegClassId, Use};

/// What was read, and the text after it.
type Found<'t, T> = Option<(T, &'t str)>;

/// The length of the text that was left, the class that was asked for, and what the lexicon found.
type Answer<'t, R> = (usize, RegClassId, Found<'t, R>);

/// Reads one line's operands, form after form.
pub(super) struct Reader<'t, L: Lexicon> {
    machine: &'t Machine,
    lexicon: &'t L,
    /// The lexicon's answers so far, since most forms of a mnemonic start alike.
    registers: SmallVec<[Answer<'t, L::Register>; 8]>,
    /// Those of the form being tried, kept so that a form that fails allocates nothing.
    arguments: Vec<Argument<L::Register>>,
}

impl<'t, L: Lexicon> Reader<'t, L> {
    pub fn new(machine: &'t Machine, lexicon: &'t L) -> Self {
        Self { machine, lexicon, registers: SmallVec::new(), arguments: Vec::new() }
    }

    /// The arguments of `form`, if all of `text` fits it.
    pub fn form(&mut self, form: FormId, mut text: &'t str) -> Option<Vec<Argument<L::Register>>> {
        let form = &self.machine[form];
        self.arguments.clear();
        for piece in form.template.iter() {
            text = text.trim_ascii_start();
            text = match piece {
                Piece::Literal(literal) => after(literal, text)?,
                Piece::Unit => self.unit(form.class, text).unwrap_or(text),
                Piece::Field(position) => {
                    let (argument, rest) = self.field(&form.fields[usize::from(*position)].kind, text)?;
                    self.arguments.push(argument);
                    rest
                }
            };
        }
        text.trim_ascii_start().is_empty().then(|| {
            self.arguments.resize_with(form.fields.len(), || Argument::Implied);
            std::mem::take(&mut self.arguments)
        })
    }

    /// The text after the spelling of some alternative of `class`.
    fn unit(&self, class: ClassId, text: &'t str) -> Option<&'t str> {
        let units = &self.machine.units;
        let could_start = |slot: &Use| {
            let first = units[slot.unit.index()].spelling.trim_ascii_start().bytes().next();
            first.zip(text.bytes().next()).is_some_and(|(own, other)| own.eq_ignore_ascii_case(&other))
        };
        let ways = self.machine[class].reservation.alternatives.iter().filter(|way| way.uses.iter().any(could_start));
        let rests = ways.filter_map(|way| after(&way.spelling(units), text));
        rests.filter(|rest| !rest.starts_with(|next: char| next.is_ascii_alphanumeric())).min_by_key(|rest| rest.len())
    }

    fn field(&mut self, kind: &FieldKind, text: &'t str) -> Found<'t, Argument<L::Register>> {
        match *kind {
            FieldKind::Register(class, _) => {
                self.register(class, text).map(|(one, rest)| (Argument::Register(one), rest))
            }
            FieldKind::List { class, length, stride, ref suffix, wraps, .. } => {
                let (list, rest) = self.list(class, length.into(), suffix, text)?;
                self.ascends(&list, class, stride, wraps).then_some((Argument::List(list), rest))
            }
            ref kind @ (FieldKind::Number { .. } | FieldKind::Tested(_)) => {
                let (expression @ Expression { value: Some(value), .. }, rest) = self.expression(text)? else {
                    return None;
                };
                kind.holds(value).then_some((Argument::Expression(expression), rest))
            }
            FieldKind::Expression => self.expression(text).map(|(found, rest)| (Argument::Expression(found), rest)),
            FieldKind::Word(ref words) => {
                let found = words.iter().filter_map(|word| Some((word, after(word, text)?)));
                found.min_by_key(|(_, rest)| rest.len()).map(|(word, rest)| (Argument::Word(word.clone()), rest))
            }
            FieldKind::Implied(..) => None,
        }
    }

    /// An expression, which keeps the mark of an immediate if it has one.
    fn expression(&self, text: &'t str) -> Found<'t, Expression> {
        let mark = self.machine.isa.mark(Mark::Immediate).filter(|mark| text.starts_with(mark)).unwrap_or_default();
        // A lexicon may want to see the mark, after which no name is a register's.
        let bare = || self.lexicon.expression(text[mark.len()..].trim_ascii_start()).filter(|_| !mark.is_empty());
        let (mut expression, rest) = self.lexicon.expression(text).or_else(bare)?;
        expression.text.insert_str(0, mark);
        Some((expression, rest))
    }

    fn register(&mut self, class: RegClassId, text: &'t str) -> Found<'t, L::Register> {
        let text = text.trim_ascii_start();
        if let Some((.., found)) = self.registers.iter().find(|&&(left, own, _)| (left, own) == (text.len(), class)) {
            return found.clone();
        }
        let found = self.lexicon.register(text, class);
        self.registers.push((text.len(), class, found.clone()));
        found
    }

    /// Exactly `length` registers between braces, each with `suffix`.
    fn list(&mut self, class: RegClassId, length: usize, suffix: &str, text: &'t str) -> Found<'t, Vec<L::Register>> {
        let (mut list, mut text) = (Vec::new(), after("{", text)?);
        while list.len() < length {
            let (first, rest) = self.register(class, if list.is_empty() { text } else { after(",", text)? })?;
            text = after(suffix, rest)?;
            if let Some(rest) = after("-", text) {
                let (last, rest) = self.register(class, rest)?;
                let (first, last) = (self.lexicon.number(&first, class)?, self.lexicon.number(&last, class)?);
                if last.checked_sub(first)? >= length - list.len() {
                    return None;
                }
                for number in first..=last {
                    list.push(self.lexicon.numbered(number, class)?);
                }
                text = after(suffix, rest)?;
            } else {
                list.push(first);
            }
        }
        Some((list, after("}", text)?))
    }

    /// Registers that the lexicon cannot number, such as variables, are taken on trust.
    fn ascends(&self, list: &[L::Register], class: RegClassId, stride: Option<u8>, wraps: bool) -> bool {
        let count = if wraps { self.machine[class].starts.len() } else { usize::MAX };
        list.windows(2).all(|pair| match (self.lexicon.number(&pair[0], class), self.lexicon.number(&pair[1], class)) {
            (Some(low), Some(high)) => stride.map_or(low < high, |stride| {
                let next = low + usize::from(stride);
                high == if low < count { next % count } else { next }
            }),
            _ => true,
        })
    }
}

/// The text after `literal`, without regard to letter case and white space.
fn after<'t>(literal: &str, text: &'t str) -> Option<&'t str> {
    let mut rest = text.as_bytes();
    for wanted in literal.bytes().filter(|byte| !byte.is_ascii_whitespace()) {
        let (first, tail) = rest.trim_ascii_start().split_first()?;
        rest = first.eq_ignore_ascii_case(&wanted).then_some(tail)?;
    }
    text.get(text.len() - rest.len()..)
}
