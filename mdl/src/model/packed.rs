//! Tables that `machine!` stores as bytes, and that are unpacked when first read.
//!
//! Written out as Rust, the two thousand forms of an instruction set cost rustc three seconds a processor. As one
//! byte string they cost it nothing, and only a program that reads or prints assembly text ever looks at them.

use std::fmt;
use std::ops::Deref;
use std::sync::OnceLock;

use super::*;

/// A list that reads as a slice, like a [`Table`].
#[derive(Clone)]
pub struct Packed<T: Pack> {
    bytes: &'static [u8],
    items: OnceLock<Table<T>>,
}

impl<T: Pack> Packed<T> {
    /// The list that [`Self::to_bytes`] made `bytes` of.
    #[doc(hidden)]
    pub const fn from_bytes(bytes: &'static [u8]) -> Self {
        Self { bytes, items: OnceLock::new() }
    }

    #[doc(hidden)]
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.table().pack(&mut bytes);
        bytes
    }

    #[inline]
    fn table(&self) -> &Table<T> {
        self.items.get_or_init(|| Pack::unpack(&mut { self.bytes }).expect("the bytes are from `to_bytes`"))
    }
}

impl<T: Pack> Deref for Packed<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        self.table()
    }
}

impl<T: Pack> From<Vec<T>> for Packed<T> {
    fn from(items: Vec<T>) -> Self {
        Self { bytes: &[], items: OnceLock::from(Table::from(items)) }
    }
}

impl<T: Pack> FromIterator<T> for Packed<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<T: Pack> Default for Packed<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T: Pack + fmt::Debug> fmt::Debug for Packed<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.table().fmt(formatter)
    }
}

/// What a [`Packed`] list can hold.
#[doc(hidden)]
pub trait Pack: Clone + 'static {
    fn pack(&self, bytes: &mut Vec<u8>);

    /// Takes one value from the front of `bytes`.
    fn unpack(bytes: &mut &'static [u8]) -> Option<Self>;
}

macro_rules! numbers {
    ($($ty:ty),*) => {$(
        impl Pack for $ty {
            fn pack(&self, bytes: &mut Vec<u8>) {
                bytes.extend_from_slice(&self.to_le_bytes());
            }

            fn unpack(bytes: &mut &'static [u8]) -> Option<Self> {
                Some(Self::from_le_bytes(bytes.split_off(..size_of::<Self>())?.try_into().ok()?))
            }
        }
    )*};
}

numbers!(u8, u16, u32, i64);

impl Pack for Text {
    fn pack(&self, bytes: &mut Vec<u8>) {
        (self.len() as u32).pack(bytes);
        bytes.extend_from_slice(self.as_bytes());
    }

    fn unpack(bytes: &mut &'static [u8]) -> Option<Self> {
        let length = u32::unpack(bytes)? as usize;
        str::from_utf8(bytes.split_off(..length)?).ok().map(Text::Borrowed)
    }
}

impl<T: Pack> Pack for Table<T> {
    fn pack(&self, bytes: &mut Vec<u8>) {
        (self.len() as u32).pack(bytes);
        self.iter().for_each(|item| item.pack(bytes));
    }

    fn unpack(bytes: &mut &'static [u8]) -> Option<Self> {
        (0..u32::unpack(bytes)?).map(|_| T::unpack(bytes)).collect()
    }
}

impl<A: Pack, B: Pack> Pack for (A, B) {
    fn pack(&self, bytes: &mut Vec<u8>) {
        self.0.pack(bytes);
        self.1.pack(bytes);
    }

    fn unpack(bytes: &mut &'static [u8]) -> Option<Self> {
        Some((A::unpack(bytes)?, B::unpack(bytes)?))
    }
}

/// Implements [`Pack`] from a type's patterns, each with the byte that announces it.
macro_rules! shapes {
    ($($ty:ident $(<$generic:ident>)? = $(
        $tag:literal: $($path:ident)::+ $(($($item:ident),*))? $({ $($field:ident),* })?
    )|+;)*) => {$(
        impl $(<$generic: Pack>)? Pack for $ty $(<$generic>)? {
            fn pack(&self, bytes: &mut Vec<u8>) {
                match self {$(
                    $($path)::+ $(($($item),*))? $({ $($field),* })? => {
                        bytes.push($tag);
                        $($($item.pack(bytes);)*)?
                        $($($field.pack(bytes);)*)?
                    }
                )+}
            }

            fn unpack(bytes: &mut &'static [u8]) -> Option<Self> {
                match bytes.split_off_first()? {
                    $($tag => {
                        $($(let $item = Pack::unpack(bytes)?;)*)?
                        $($(let $field = Pack::unpack(bytes)?;)*)?
                        Some($($path)::+ $(($($item),*))? $({ $($field),* })?)
                    })+
                    _ => None,
                }
            }
        }
    )*};
}

shapes! {
    bool = 0: false | 1: true;
    Option<T> = 0: None | 1: Some(value);
    ClassId = 0: ClassId(index);
    FormId = 0: FormId(index);
    PortId = 0: PortId(index);
    RegClassId = 0: RegClassId(index);
    RegUnit = 0: RegUnit(index);
    Register = 0: Register { first, lanes };

    Mnemonic = 0: Mnemonic { name, forms };
    Form = 0: Form { name, class, template, fields, results, difference, memory, control, swaps, tags, early, reach, sizes };
    Piece = 0: Piece::Literal(text) | 1: Piece::Field(position) | 2: Piece::Unit;
    Field = 0: Field { port, kind };
    FieldKind = 0: FieldKind::Register(class, direction) | 1: FieldKind::Implied(register, direction)
        | 2: FieldKind::List { class, direction, length, stride, suffix, wraps }
        | 3: FieldKind::Number { min, max, step }
        | 4: FieldKind::Expression | 5: FieldKind::Word(words) | 6: FieldKind::Tested(test);
    Direction = 0: Direction::In | 1: Direction::Out | 2: Direction::InOut;
    Transfer = 0: Transfer { is_store, address, bytes };
    Control = 0: Control::Continue | 1: Control::Branch { target, condition } | 2: Control::Call(target)
        | 3: Control::Barrier;
    Formula = 0: Formula { steps };
    Step = 0: Step::Operand(position) | 1: Step::Constant(number) | 2: Step::Apply(operator);
    Operator = 0: Operator::Add | 1: Operator::Subtract | 2: Operator::Multiply | 3: Operator::And | 4: Operator::Or
        | 5: Operator::ShiftLeft | 6: Operator::ShiftRight | 7: Operator::ShiftRightUnsigned
        | 8: Operator::Equal | 9: Operator::Less | 10: Operator::LessUnsigned;
}
