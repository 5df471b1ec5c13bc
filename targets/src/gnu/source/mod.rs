//! A file as the assembler sees it: items, the state in which each is read, symbols and routines.

mod routines;
mod scan;
pub(crate) mod symbolic;
mod symbols;

use index_vec::IndexVec;
use pipewright_mdl::RegSet;
pub(crate) use routines::Routine;
pub(crate) use symbols::Symbols;

use super::registers::Core;
pub(crate) use super::words::{mentions, word};
use crate::Message;

index_vec::define_index_type! {
    /// An [`Item`], numbered in the order of the file.
    pub(crate) struct ItemId = u32;
}

/// The items from `range.start` up to `range.end`.
pub(crate) fn ids(range: std::ops::Range<ItemId>) -> impl DoubleEndedIterator<Item = ItemId> + Clone {
    (range.start.index()..range.end.index()).map(ItemId::new)
}

#[derive(Default)]
pub(crate) struct Source<'s> {
    pub items: IndexVec<ItemId, Item<'s>>,
    pub symbols: Symbols<'s>,
    pub routines: Vec<Routine>,
    pub facts: Facts,
}

/// What a file says of all its code.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Facts {
    /// The registers that it declares to belong to the platform.
    pub reserved: RegSet,
    /// Whether it is for an architecture on which an access to a pair of registers may be atomic.
    pub has_atomic_pairs: bool,
    /// Whether it was compiled with the stack protector.
    pub has_stack_protector: bool,
    /// Whether it says that some function has another calling convention.
    pub has_other_convention: bool,
    /// Whether it has a directive that only the core's family has.
    pub is_native: bool,
    /// While it is scanned, whether a directive has said that the next label is a function.
    pub is_function_next: bool,
}

/// A label, a statement or a line without code.
pub(crate) struct Item<'s> {
    /// All of it, as it was written. The file is these, one after another.
    pub text: &'s str,
    /// The same with spaces for its comments.
    pub bare: &'s str,
    /// The label, the mnemonic or the directive.
    pub name: &'s str,
    pub operands: &'s str,
    pub line: usize,
    pub kind: Kind,
    pub mode: Mode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Nothing but comments, if those.
    Blank,
    Label,
    Instruction,
    /// `.loc`
    Location,
    /// Gives a register a name or takes it back, or among instructions gives a symbol a number.
    Alias,
    /// Describes the frame to an unwinder.
    Unwind,
    /// Puts bytes in its section.
    Data,
    /// Any other directive. No instruction crosses it.
    Directive,
    /// Stands for code that cannot be seen, or depends on where code is.
    Opaque(Opacity),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Opacity {
    MacroCall,
    /// It is, or lies within, a conditional, a repetition or the definition of a macro.
    Structure,
    /// It sets a symbol to an expression with `.` in it.
    NamesAddress,
    /// It is `.org`, `.reloc` or the like.
    FixesAddress,
}

impl Opacity {
    /// What it means for a routine, as a clause.
    pub fn reason(self) -> &'static str {
        match self {
            Self::MacroCall => "it calls a macro",
            Self::Structure => "it has conditional or repeated assembly, or defines a macro",
            Self::NamesAddress => "a symbol is set to an address within it",
            Self::FixesAddress => "a directive depends on where its instructions are",
        }
    }

    pub fn can_be_expanded(self) -> bool {
        matches!(self, Self::MacroCall | Self::Structure)
    }
}

/// What the directives before an item have set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Mode {
    /// Equal for items of the same section and subsection.
    pub section: u32,
    /// Whether that section is for debuggers only.
    pub is_debug: bool,
    /// Whether it is one for ordinary data, as a jump table is.
    pub is_data: bool,
    /// What the family's own directives have set. Only its [`Quirks`](super::quirks::Quirks) know the bits.
    pub variant: u8,
    /// Between `.cfi_startproc` and `.cfi_endproc`.
    pub has_cfi: bool,
    /// Whether the family's own unwind tables describe it.
    pub has_own_tables: bool,
    /// The line of something unseen that may have changed what instructions mean.
    pub doubt: Option<u32>,
}

impl<'s> Source<'s> {
    /// Reads `text`, of which `code` is the same [without comments](crate::gnu::words::without_comments).
    pub fn read(core: &Core<'_>, text: &'s str, code: &'s str) -> Result<Self, Message> {
        let mut source = scan::scan(core, text, code)?;
        source.symbols.find_uses(&source.items)?;
        source.routines = routines::find(&source);
        symbolic::assign(core, &mut source)?;
        Ok(source)
    }
}

impl<'s> std::ops::Index<ItemId> for Source<'s> {
    type Output = Item<'s>;

    fn index(&self, id: ItemId) -> &Item<'s> {
        &self.items[id]
    }
}

impl Item<'_> {
    /// Whether it is the directive `name`, in any letter case.
    pub fn is(&self, name: &str) -> bool {
        self.kind != Kind::Label && self.name.eq_ignore_ascii_case(name)
    }

    /// Whether its mnemonic or directive starts with `prefix`, in any letter case.
    pub fn starts(&self, prefix: &str) -> bool {
        self.name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
    }

    /// Whether it is a label such as `1:`, which can be defined many times.
    pub fn is_numeric_label(&self) -> bool {
        self.kind == Kind::Label && self.name.starts_with(|first: char| first.is_ascii_digit())
    }

    /// Its comments, with the white space before them and without the line end.
    pub fn comments(&self) -> String {
        let (mut comments, mut rest) = (String::new(), 0);
        let is_comment = |&offset: &usize| self.bare.as_bytes()[offset] == b' ' && self.text.as_bytes()[offset] != b' ';
        while let Some(start) = (rest..self.text.len()).find(is_comment) {
            let comment = &self.text[start..];
            let length = match comment.strip_prefix("/*") {
                Some(inside) => inside.find("*/").map(|end| end + 4),
                None => comment.find('\n'),
            };
            let gap = self.text[..start].trim_end_matches([' ', '\t']).len();
            rest = start + length.unwrap_or(comment.len());
            comments += if gap == 0 || gap == start { " " } else { &self.text[gap..start] };
            comments += &self.text[start..rest];
        }
        comments
    }
}
