//! The limits that docs/limits.md states. They keep any input from exhausting the stack, the memory or the user.

/// Of a description with all that it imports.
pub const MAX_TEXT_BYTES: usize = 2 << 20;
/// Its words and signs. Parsing costs time and memory for each, however short.
pub const MAX_TOKENS: usize = 250_000;
pub const MAX_IMPORTS: usize = 256;
/// Of a name, a number or a mnemonic's fragment.
pub const MAX_WORD_BYTES: usize = 256;
/// What is kept of a comment as documentation.
pub const MAX_DOC_CHARACTERS: usize = 2000;
/// Of brackets, of imports and of extensions.
pub const MAX_DEPTH: usize = 32;
/// Of operators and definitions together, while one thing is worked out.
pub const MAX_RECURSION: u32 = 128;
pub const MAX_CYCLES: i64 = 4096;
pub const MAX_ALTERNATIVES: usize = 16_384;
pub const MAX_UNITS: usize = 4096;
/// The patterns that constraints test, summed over each unit of each alternative. The tables hold a mask for each.
pub const MAX_CONSTRAINT_TESTS: usize = 250_000;
/// Of classes, of forms, of mnemonics, of operand names and of bypasses.
pub const MAX_ENTRIES: usize = 32_768;
/// Of the operands of a form, of the registers of a list, and of the parameters of a definition.
pub const MAX_OPERANDS: usize = 64;
pub const MAX_FORMULA_STEPS: usize = 256;
/// Of banks, register classes and aliases together.
pub const MAX_REGISTER_DECLARATIONS: usize = 1024;
pub const MAX_SIDES: usize = 16;
/// In one file.
pub const MAX_CPUS: usize = 64;
/// The steps that expanding and testing a description may take.
pub const MAX_WORK: usize = 20_000_000;
/// The errors of one run, and its warnings.
pub const MAX_DIAGNOSTICS: usize = 100;
