//! Descriptions that are compiled at run time.

use std::path::Path;

use pipewright_mdl::{Machine, compile};

/// What is wrong with a description. It displays as `pipewright check` prints it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct LoadError(String);

/// The one `cpu` of the `.mdl` file at `path`. It is the same [`Machine`] as [`machine!`](crate::machine) would give.
///
/// # Errors
///
/// If the file cannot be read, has a mistake, or does not have exactly one `cpu`.
pub fn load(path: impl AsRef<Path>) -> Result<Machine, LoadError> {
    compile::file(path).into_machine().map_err(|error| LoadError(error.to_string()))
}

/// The same for `text`, which messages call `name`.
///
/// # Errors
///
/// If it has a mistake, or does not have exactly one `cpu`.
pub fn load_text(name: &str, text: &str) -> Result<Machine, LoadError> {
    compile::text(name, text).into_machine().map_err(|error| LoadError(error.to_string()))
}
