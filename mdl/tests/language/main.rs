//! The description language, from text to machines and messages.

mod diagnostics;
mod files;
mod limits;
mod meaning;
mod reference;
mod statements;

use pipewright_mdl::{Machine, compile};

/// The machine of a description that has neither errors nor warnings.
#[track_caller]
fn machine(text: &str) -> Machine {
    let compilation = compile::text("test.mdl", text);
    assert!(compilation.diagnostics.is_empty(), "{}", printed(&compilation));
    compilation.into_machine().unwrap()
}

fn printed(compilation: &compile::Compilation) -> String {
    compilation.diagnostics.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n\n")
}

/// The first line of each diagnostic.
fn messages(compilation: &compile::Compilation) -> Vec<&str> {
    compilation.diagnostics.iter().map(|diagnostic| &*diagnostic.message).collect()
}
