//! An instruction's operands, before any encoding is chosen for it.

use pipewright::code::Part;

use crate::Message;
use crate::c6x::error;
use crate::c6x::text::{evaluate, for_gnu, is_name, names};

/// One operand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::c6x) enum Arg {
    /// A register, or an aligned pair.
    Register(Part),
    /// `high:low`, of two registers that are not known to be a pair. No form takes it.
    Halves(Part, Part),
    Number(i64),
    /// An expression for the assembler, or the name of a control register.
    Symbol(String),
    Address(Address),
}

/// `*+base[offset]`, and its kin.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::c6x) struct Address {
    pub base: Part,
    pub update: Update,
    pub offset: Offset,
}

/// When an access adds the offset to its base register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::c6x) enum Update {
    Never,
    Before,
    After,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::c6x) enum Offset {
    Bytes(i64),
    /// A register that counts elements if it `is_scaled`, and otherwise bytes.
    Index {
        index: Part,
        is_scaled: bool,
        is_negative: bool,
    },
    /// Bytes, as the linker works them out.
    Symbol(String),
}

/// The meaning of names, for [`Arg::parse`].
pub(in crate::c6x) trait Scope {
    /// The variable or the machine register called `name`.
    fn register(&mut self, name: &str) -> Option<Part>;

    /// The pair that two registers make, if they do.
    fn pair(&mut self, high: Part, low: Part) -> Option<Part>;

    /// Like [`Self::register`], where nothing else can stand.
    fn expect(&mut self, name: &str) -> Result<Part, Message> {
        self.register(name.trim_ascii()).ok_or_else(|| undeclared(name.trim_ascii()))
    }
}

pub(in crate::c6x) fn undeclared(name: &str) -> Message {
    if !is_name(name) {
        return error(format!("expected a register or a variable, and found `{name}`"));
    }
    error(format!("`{name}` is neither a register nor a declared variable"))
        .with_help(format!("declare it with `.reg {name}`, or with `.ref` if another file has it; letter case matters"))
}

impl Arg {
    /// Reads one operand of an instruction whose accesses are of `size` bytes.
    pub fn parse(text: &str, size: i64, scope: &mut impl Scope) -> Result<Self, Message> {
        if let Some(address) = text.strip_prefix('*') {
            return Address::parse(address, size, scope).map(Self::Address);
        }
        if let Some((high, low)) = text.split_once(':').filter(|_| !text.contains('\'')) {
            let (high, low) = (scope.expect(high)?, scope.expect(low)?);
            if high == low {
                return Err(error(format!("the halves of `{text}` are the same register")));
            }
            return Ok(scope.pair(high, low).map_or(Self::Halves(high, low), Self::Register));
        }
        if let Some(part) = scope.register(text) {
            return Ok(Self::Register(part));
        }
        if let Some(number) = evaluate(text)? {
            return Ok(Self::Number(number));
        }
        if let Some(name) = names(text).into_iter().find(|name| scope.register(name).is_some()) {
            return Err(error(format!("`{text}` computes with the register `{name}`"))
                .with_help("an expression can hold only constants and symbols; use an instruction"));
        }
        for_gnu(text).map(Self::Symbol)
    }

    pub fn as_register(&self) -> Option<Part> {
        if let Self::Register(part) = *self { Some(part) } else { None }
    }

    /// Its text for a description's templates, where `%0` is the first of `parts`.
    pub fn render(&self, size: i64, parts: &mut Vec<Part>) -> String {
        let mut name = |part: Part| {
            parts.push(part);
            format!("%{}", parts.len() - 1)
        };
        let address = match self {
            Self::Register(part) => return name(*part),
            Self::Halves(..) => return ":".into(),
            Self::Number(number) => return number.to_string(),
            Self::Symbol(text) => return text.clone(),
            Self::Address(address) => address,
        };
        let base = name(address.base);
        let (is_negative, offset) = match address.offset {
            Offset::Bytes(0) if address.update == Update::Never => return format!("*{base}"),
            Offset::Bytes(bytes) if bytes % size == 0 => (bytes < 0, format!("[{}]", bytes.abs() / size)),
            Offset::Bytes(bytes) => (bytes < 0, format!("({})", bytes.abs())),
            Offset::Index { index, is_scaled: true, is_negative } => (is_negative, format!("[{}]", name(index))),
            Offset::Index { index, is_scaled: false, is_negative } => (is_negative, format!("({})", name(index))),
            Offset::Symbol(ref text) => (false, format!("({text})")),
        };
        let sign = if is_negative { '-' } else { '+' };
        match address.update {
            Update::Never => format!("*{sign}{base}{offset}"),
            Update::Before => format!("*{sign}{sign}{base}{offset}"),
            Update::After => format!("*{base}{sign}{sign}{offset}"),
        }
    }
}

impl Address {
    /// `base + bytes`.
    pub fn at(base: Part, bytes: i64) -> Self {
        Self { base, update: Update::Never, offset: Offset::Bytes(bytes) }
    }

    /// Reads what follows the `*`.
    fn parse(text: &str, size: i64, scope: &mut impl Scope) -> Result<Self, Message> {
        let malformed = || {
            error(format!("`*{text}` is not an address"))
                .with_help("the modes are `*p`, `*+p[i]`, `*-p[i]`, `*++p[i]`, `*--p[i]`, `*p++[i]` and `*p--[i]`")
        };
        let (pointer, brackets) = text.split_at(text.find(['[', '(']).unwrap_or(text.len()));
        let base = pointer.trim_matches(['+', '-', ' ', '\t']);
        let signs: String = pointer.replacen(base, "p", 1).split_ascii_whitespace().collect();
        let update = match &*signs {
            "p" | "+p" | "-p" => Update::Never,
            "++p" | "--p" => Update::Before,
            "p++" | "p--" => Update::After,
            _ => return Err(malformed()),
        };
        if !is_name(base) {
            return Err(malformed());
        }
        let (base, is_negative) = (scope.expect(base)?, signs.contains('-'));
        let inside = |open, close| brackets.trim_ascii().strip_prefix(open)?.strip_suffix(close).map(str::trim_ascii);
        let (amount, is_scaled) = match (inside('[', ']'), inside('(', ')')) {
            (Some(amount), _) => (amount, true),
            (_, Some(amount)) => (amount, false),
            _ if brackets.is_empty() => (if update == Update::Never { "0" } else { "1" }, true),
            _ => return Err(malformed()),
        };
        if amount.starts_with('*') {
            return Err(malformed());
        }
        let offset = match Arg::parse(amount, size, scope)? {
            Arg::Number(count) => {
                Offset::Bytes(count * if is_scaled { size } else { 1 } * if is_negative { -1 } else { 1 })
            }
            Arg::Register(index) if index.lanes == 1 => {
                Offset::Index { index, is_scaled: is_scaled || size == 1, is_negative }
            }
            // TI's assembler takes a symbol as the bytes from the data pointer, in either kind of bracket.
            Arg::Symbol(symbol) if update == Update::Never && !is_negative => Offset::Symbol(symbol),
            Arg::Symbol(symbol) => return Err(undeclared(&symbol)),
            _ => return Err(malformed()),
        };
        Ok(Self { base, update, offset })
    }
}
