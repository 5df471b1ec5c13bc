//! Reading input and writing output. `-` is the standard stream.

use std::io::{self, Read, Write};
use std::path::Path;

use crate::failure::Failure;

/// A little more than any reader accepts, so that an endless stream is refused and not swallowed.
const MOST_BYTES: u64 = 65 << 20;

/// Whether `path` stands for a standard stream.
pub fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

/// Whether two paths lead to one existing file.
pub fn is_same(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

/// The bytes at `path`.
pub fn read(path: &Path) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    let outcome = if is_standard(path) {
        io::stdin().take(MOST_BYTES).read_to_end(&mut bytes)
    } else {
        std::fs::File::open(path).and_then(|file| file.take(MOST_BYTES).read_to_end(&mut bytes))
    };
    outcome.map(|_| bytes).map_err(|cause| Failure::File { action: "read", path: path.display().to_string(), cause })
}

/// Writes `bytes` to `path`, whole or not at all, or to standard output.
pub fn write(path: Option<&Path>, bytes: &[u8]) -> Result<(), Failure> {
    let Some(path) = path.filter(|path| !is_standard(path)) else { return print(bytes) };
    replace(path, bytes).map_err(|cause| Failure::File { action: "write", path: path.display().to_string(), cause })
}

/// Writes `bytes` to standard output. A reader that has gone away wanted no more.
pub fn print(bytes: impl AsRef<[u8]>) -> Result<(), Failure> {
    match io::stdout().write_all(bytes.as_ref()).and_then(|()| io::stdout().flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::File { action: "write", path: "standard output".to_owned(), cause })
        }
        _ => Ok(()),
    }
}

/// Writes beside the file and renames, keeping its permissions and any link to it. A device is simply written to.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let existing = std::fs::metadata(path).ok();
    let path = match &existing {
        Some(metadata) if !metadata.is_file() => return std::fs::write(path, bytes),
        Some(_) => path.canonicalize()?,
        None => std::path::absolute(path)?,
    };
    let folder = path.parent().unwrap_or(&path);
    let mut file = tempfile::Builder::new().make_in(folder, |name| std::fs::File::create_new(name))?;
    file.write_all(bytes)?;
    if let Some(metadata) = existing {
        file.as_file().set_permissions(metadata.permissions())?;
    }
    file.persist(&path).map(drop).map_err(|error| error.error)
}
