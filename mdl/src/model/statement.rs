//! One instruction in assembly text. A form's template both reads and prints it.

use super::reader::Reader;
use super::{ClassId, FieldKind, FormId, Machine, Piece, RegClassId, Text};

/// A form with its fields filled in. `R` is whatever stands for a register: a real one, a variable, an operand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement<R> {
    /// The position of the mnemonic in [`Isa::mnemonics`](super::Isa::mnemonics).
    pub mnemonic: u16,
    /// The form.
    pub form: FormId,
    /// One for each of the form's fields.
    pub arguments: Vec<Argument<R>>,
}

/// What stands in one field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument<R> {
    /// A register.
    Register(R),
    /// The registers of a list, in order.
    List(Vec<R>),
    /// A number or a symbolic expression.
    Expression(Expression),
    /// One of the field's words.
    Word(Text),
    /// An implied register, which the form names.
    Implied,
}

/// An expression in an operand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expression {
    /// What to print.
    pub text: String,
    /// Its value, unless that is left to the assembler.
    pub value: Option<i64>,
}

impl From<i64> for Expression {
    fn from(value: i64) -> Self {
        Self { text: value.to_string(), value: Some(value) }
    }
}

/// A dialect's words: what names a register, and how expressions are written.
///
/// Each method that reads gets text without leading white space, and returns the rest with what it found.
pub trait Lexicon {
    /// What stands for a register.
    type Register: Clone;

    /// Reads a register that is, or could be made, a member of `class`.
    fn register<'t>(&self, text: &'t str, class: RegClassId) -> Option<(Self::Register, &'t str)>;

    /// Reads the longest expression. A register's name is not one.
    fn expression<'t>(&self, text: &'t str) -> Option<(Expression, &'t str)>;

    /// The place of a register within `class`, for lists and their ranges.
    fn number(&self, _register: &Self::Register, _class: RegClassId) -> Option<usize> {
        None
    }

    /// The inverse of [`Self::number`].
    fn numbered(&self, _number: usize, _class: RegClassId) -> Option<Self::Register> {
        None
    }
}

impl Machine {
    /// Every form of `mnemonic` that `operands` fits, in the description's order.
    pub fn read<L: Lexicon>(&self, mnemonic: &str, operands: &str, lexicon: &L) -> Vec<Statement<L::Register>> {
        let Some(mnemonic) = self.isa.mnemonic(mnemonic) else { return Vec::new() };
        let mut reader = Reader::new(self, lexicon);
        let forms = self.isa.mnemonics[usize::from(mnemonic)].forms.iter();
        forms.filter_map(|&form| Some(Statement { mnemonic, form, arguments: reader.form(form, operands)? })).collect()
    }

    /// The first of those, without the work of finding the others.
    pub fn read_first<L: Lexicon>(
        &self,
        mnemonic: &str,
        operands: &str,
        lexicon: &L,
    ) -> Option<Statement<L::Register>> {
        let (mnemonic, mut reader) = (self.isa.mnemonic(mnemonic)?, Reader::new(self, lexicon));
        let mut forms = self.isa.mnemonics[usize::from(mnemonic)].forms.iter();
        forms.find_map(|&form| Some(Statement { mnemonic, form, arguments: reader.form(form, operands)? }))
    }

    /// The text after the mnemonic, for a statement that took its reservation's `alternative`.
    pub fn print<R>(&self, statement: &Statement<R>, alternative: usize, name: impl Fn(&R) -> String) -> String {
        let (form, mut text) = (&self[statement.form], String::with_capacity(32));
        for piece in form.template.iter() {
            match piece {
                Piece::Literal(literal) => text += if text.is_empty() { literal.trim_start() } else { literal },
                Piece::Unit => text += &self.spelling(form.class, alternative),
                Piece::Field(position) => match statement.arguments.get(usize::from(*position)) {
                    Some(Argument::Register(register)) => text += &name(register),
                    Some(Argument::List(list)) => {
                        let suffix = match &form.fields[usize::from(*position)].kind {
                            FieldKind::List { suffix, .. } => &**suffix,
                            _ => "",
                        };
                        let names: Vec<String> = list.iter().map(|register| name(register) + suffix).collect();
                        text.extend(["{", &names.join(", "), "}"]);
                    }
                    Some(Argument::Expression(expression)) => text += &expression.text,
                    Some(Argument::Word(word)) => text += word,
                    Some(Argument::Implied) | None => {}
                },
            }
        }
        text.truncate(text.trim_end().len());
        text
    }

    /// What `{unit}` prints for an instruction of `class` that took its reservation's `alternative`, such as `.l1x`.
    pub fn spelling(&self, class: ClassId, alternative: usize) -> String {
        self[class].reservation.alternatives.get(alternative).map(|way| way.spelling(&self.units)).unwrap_or_default()
    }
}
