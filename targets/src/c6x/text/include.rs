//! `.include` and `.copy`.

use std::path::{Path, PathBuf};

use super::{Expander, Line, MAX_WORK, Stop, raw_lines, unquote};
use crate::Message;
use crate::c6x::error;

impl Expander<'_> {
    pub(super) fn include(&mut self, line: &Line, depth: usize) -> Result<Stop, Message> {
        let path = self.find(line);
        let unreadable = |cause: String| {
            error(format!("cannot include {}: {cause}", line.operands))
                .with_help("it is looked for beside the file that includes it, and then in each folder of `-I`")
        };
        let about = std::fs::metadata(&path).map_err(|cause| unreadable(cause.to_string()))?;
        if !about.is_file() || about.len() > MAX_WORK as u64 {
            return Err(unreadable(format!("it is not a plain file of at most {} MiB", MAX_WORK >> 20)));
        }
        let bytes = std::fs::read(&path).map_err(|cause| unreadable(cause.to_string()))?;
        self.included.insert(path.clone());
        if bytes.trim_ascii().is_empty() {
            return Ok(Stop::Finished);
        }
        let source = crate::text::decode(&bytes).map_err(|cause| unreadable(cause.text))?;
        self.spend(&source)?;
        self.run(&raw_lines(&source, Some(path.into())), depth + 1)
    }

    /// The first file that has the name which `line` gives; if there is none, where it was looked for first.
    fn find(&self, line: &Line) -> PathBuf {
        let name = crate::text::readable(unquote(&line.operands)).replace('\\', "/");
        let beside = line.at.file.as_deref().or(self.path).and_then(Path::parent).unwrap_or(Path::new(""));
        let folders = [beside].into_iter().chain(self.include_folders.iter().map(PathBuf::as_path));
        folders.map(|folder| folder.join(&name)).find(|path| path.is_file()).unwrap_or_else(|| beside.join(&name))
    }
}
