//! The inputs under `tests/corpus`.

use std::path::{Path, PathBuf};

/// The path of `relative` within the corpus, such as `c6x/kernels/dotp16.sa`.
pub fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(relative)
}

/// The bytes of the file at [`path`].
pub fn read(relative: &str) -> Vec<u8> {
    std::fs::read(path(relative)).unwrap_or_else(|error| panic!("{relative}: {error}"))
}

/// The files of a corpus folder that end in `extension`, sorted. There is at least one.
pub fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(path(folder)).unwrap_or_else(|error| panic!("{folder}: {error}"));
    let mut files: Vec<PathBuf> = entries.map(|entry| entry.expect("a readable entry").path()).collect();
    files.retain(|file| file.extension().is_some_and(|own| own == extension));
    files.sort();
    assert!(!files.is_empty(), "{folder} has no .{extension} file");
    files
}
