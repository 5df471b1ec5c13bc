//! The tables that describe one processor.

mod abi;
mod binding;
mod blank;
mod formula;
mod hazards;
mod ids;
mod isa;
mod machine;
mod packed;
mod reader;
mod registers;
mod reservation;
mod statement;
mod timing;

pub use abi::*;
pub use binding::*;
pub use blank::*;
pub use formula::*;
pub use hazards::*;
pub use ids::*;
pub use isa::*;
pub use machine::*;
pub use packed::*;
pub use registers::*;
pub use reservation::*;
pub use statement::*;
pub use timing::*;

/// A list that is static when `machine!` made it, and owned when it was compiled at run time.
pub type Table<T> = std::borrow::Cow<'static, [T]>;

/// A string that is static or owned, like a [`Table`].
pub type Text = std::borrow::Cow<'static, str>;
