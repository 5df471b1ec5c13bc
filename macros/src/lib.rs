//! The `machine!` macro. Use it through the `pipewright` crate.

mod constant;
mod expand;
mod model;
mod names;
mod target;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

/// Compiles a processor description into a target.
///
/// | Call | Compiles |
/// |---|---|
/// | `machine!("core.mdl");` | that file, which is found from the calling file, as by `include_str!` |
/// | `machine!(text = "cpu toy { … }");` | that text |
/// | `machine!(shipped = "cortex-a8");` | a description that Pipewright ships |
///
/// For each `cpu`, such as `cortex-a8`, it defines
///
/// - `pub struct CortexA8`, whose `Target::machine()` gives the static tables;
/// - `pub mod cortex_a8`, with the enums `Class`, `Unit`, `RegClass` and `Port`. Each converts to its id by `From` or
///   by `id()`, and is documented from the description's comments.
///
/// Names keep their letters and digits, and `+` reads `plus`: `fp_mul` is `FpMul`, and `c64x+` is `C64xPlus`. A keyword
/// gets `_`, as does a module that would hide `core` or `std`. Names that come out the same get `_2`, `_3` and so on.
///
/// A mistake in the description is a compile error that shows its file, its line and a caret, as `pipewright check`
/// does. A warning appears under the `deprecated` lint. Editing the file, or one that it imports, triggers a rebuild.
#[proc_macro]
pub fn machine(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let request = syn::parse_macro_input!(input as expand::Request);
    let caller = request.span().unwrap().local_file();
    // An editor may not say which file is calling.
    let sources = || PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default()).join("src");
    let directory = caller.as_deref().and_then(Path::parent).map_or_else(sources, Path::to_owned);
    expand::expand(&request, &directory).into()
}
