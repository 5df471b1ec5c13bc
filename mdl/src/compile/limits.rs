//! The limits that docs/language.md states. They keep any input from exhausting the stack, the memory or the user.

pub const MAX_FILE_BYTES: usize = 8 << 20;
/// Of brackets, of definitions that use each other, of imports and of extensions.
pub const MAX_DEPTH: usize = 32;
/// Of brackets, operators and definitions together, while one thing is worked out.
pub const MAX_RECURSION: u32 = 128;
pub const MAX_CYCLES: i64 = 4096;
pub const MAX_ALTERNATIVES: usize = 16_384;
pub const MAX_UNITS: usize = 4096;
/// Of classes, of forms, of mnemonics, of operand names and of bypasses.
pub const MAX_ENTRIES: usize = 32_768;
/// Of the operands of a form, and of the registers of a list.
pub const MAX_OPERANDS: usize = 64;
/// The steps that expanding and testing one `cpu` may take.
pub const MAX_WORK: u64 = 30_000_000;
/// The errors and warnings of one run.
pub const MAX_DIAGNOSTICS: usize = 100;
