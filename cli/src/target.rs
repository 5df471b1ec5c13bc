//! What `TARGET` means on the command line, and `pipewright targets`.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use pipewright::Machine;
use pipewright_mdl::compile::{self, Compilation};

use crate::failure::{Failure, say};
use crate::files;

/// Compiles the description that `target` names: a shipped one, or a file.
pub fn description(target: &str) -> Result<Compilation, Failure> {
    if let Some(machine) = pipewright_targets::named(target) {
        return Ok(compile::shipped(&machine.name));
    }
    let path = Path::new(target);
    if files::is_standard(path) {
        return Ok(compile::text("<stdin>", &String::from_utf8_lossy(&files::read(path)?)));
    }
    if path.is_file() || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("mdl")) {
        return Ok(compile::file(path));
    }
    let names = Vec::from_iter(pipewright_targets::machines().map(|machine| &*machine.name)).join(", ");
    Err(Failure::Usage(format!("unknown target `{target}`\n  help: give one of {names}, or the path of an .mdl file")))
}

/// The one machine that `target` names, and the files that describe it.
pub fn machine(target: &str) -> Result<(Cow<'static, Machine>, Vec<PathBuf>), Failure> {
    if let Some(machine) = pipewright_targets::named(target) {
        return Ok((Cow::Borrowed(machine), Vec::new()));
    }
    let compilation = description(target)?;
    let files = compilation.files.clone();
    compilation.into_machine().map(|machine| (Cow::Owned(machine), files)).map_err(|error| {
        say(error);
        Failure::Reported
    })
}

/// Prints each shipped target with the first line of its description.
pub fn list() -> Result<(), Failure> {
    let mut text = String::new();
    for Machine { name, doc, .. } in pipewright_targets::machines() {
        text += &format!("{name:<12}{}\n", doc.lines().next().unwrap_or_default());
    }
    files::print(text)
}
