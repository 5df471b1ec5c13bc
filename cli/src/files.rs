//! Reading input and writing output. `-` is the standard stream.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use crate::failure::Failure;

/// A little more than any reader accepts, so that an endless stream is refused and not swallowed.
const MOST_BYTES: u64 = 65 << 20;

/// The links that are followed from one path, as by Linux.
const MOST_LINKS: usize = 40;

/// Whether `path` stands for a standard stream.
pub fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

/// Refuses an `output` that leads to one of `sources`, which messages call `what`.
pub fn protect(output: Option<&Path>, sources: &[PathBuf], what: &str) -> Result<(), Failure> {
    let real = |path: &Path| path.canonicalize().ok().filter(|real| !is_standard(path) && real.is_file());
    let Some((output, file)) = output.and_then(|output| Some((output.display(), real(output)?))) else { return Ok(()) };
    match sources.iter().any(|source| real(source).as_ref() == Some(&file)) {
        true => Err(Failure::Usage(format!("writing to {output} would overwrite {what}; give another name"))),
        false => Ok(()),
    }
}

/// The bytes at `path`.
pub fn read(path: &Path) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    let outcome = if is_standard(path) {
        io::stdin().take(MOST_BYTES).read_to_end(&mut bytes)
    } else {
        File::open(path).and_then(|file| file.take(MOST_BYTES).read_to_end(&mut bytes))
    };
    outcome.map(|_| bytes).map_err(|cause| Failure::File { action: "read", path: path.display().to_string(), cause })
}

/// Writes `bytes` to `path`, whole or not at all, or to standard output.
pub fn write(path: Option<&Path>, bytes: &[u8]) -> Result<(), Failure> {
    let Some(path) = path.filter(|path| !is_standard(path)) else { return print(bytes) };
    let outcome = match Destination::of(path) {
        Ok(Destination::Descriptor(1)) => return print(bytes),
        Ok(Destination::Descriptor(2)) => io::stderr().write_all(bytes),
        Ok(Destination::Descriptor(_) | Destination::Device) => {
            File::options().append(true).open(path).and_then(|mut stream| stream.write_all(bytes))
        }
        Ok(Destination::File(file)) => replace(&file, bytes),
        Err(cause) => Err(cause),
    };
    outcome.map_err(|cause| Failure::File { action: "write", path: path.display().to_string(), cause })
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

/// Where the path of an output leads.
enum Destination {
    /// To a file that the caller has opened, as `/dev/stdout` does. What that holds already has to stay.
    Descriptor(u32),
    /// To a device or a pipe, or to something else that is no regular file.
    Device,
    /// To a regular file, or to none yet. Its last part is no link.
    File(PathBuf),
}

impl Destination {
    /// Follows the links one by one, since the last may dangle, and since that of a descriptor leads on to its file.
    fn of(path: &Path) -> io::Result<Self> {
        let mut path = std::path::absolute(path)?;
        for _ in 0..MOST_LINKS {
            let folder = path.parent().unwrap_or(&path).canonicalize()?;
            let lists_descriptors =
                folder == Path::new("/dev/fd") || folder.starts_with("/proc") && folder.ends_with("fd");
            let number = path.file_name().and_then(|name| name.to_str()?.parse().ok());
            if let Some(number) = number.filter(|_| lists_descriptors) {
                return Ok(Self::Descriptor(number));
            }
            match fs::symlink_metadata(&path) {
                Ok(metadata) if metadata.is_symlink() => path = folder.join(fs::read_link(&path)?),
                Ok(metadata) if !metadata.is_file() => return Ok(Self::Device),
                _ => return Ok(Self::File(path)),
            }
        }
        Err(io::Error::other("its symbolic links form a cycle"))
    }
}

/// Writes beside the regular file at `path` and renames, keeping its permissions.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let permissions = fs::metadata(path).ok().map(|metadata| metadata.permissions());
    // A rename needs only the right to write to the folder, so the file's own protection has to be asked for.
    if let Some(permissions) = &permissions {
        if permissions.readonly() {
            return Err(io::Error::other("it is read-only; make it writable, or give another name"));
        }
        File::options().write(true).open(path)?;
    }
    let mut file = tempfile::Builder::new().make_in(path.parent().unwrap_or(path), |name| File::create_new(name))?;
    file.write_all(bytes)?;
    if let Some(permissions) = permissions {
        file.as_file().set_permissions(permissions)?;
    }
    file.persist(path).map(drop).map_err(|error| error.error)
}
