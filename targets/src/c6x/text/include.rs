//! `.include` and `.copy`.

use std::path::{Path, PathBuf};

use super::{Expander, Line, Stop, raw_lines, unquote};
use crate::Message;
use crate::c6x::error;

impl Expander<'_> {
    pub(super) fn include(&mut self, line: &Line, depth: usize) -> Result<Stop, Message> {
        let path = self.find(line);
        let unreadable = |cause: String| {
            error(format!("cannot include {}: {cause}", line.operands))
                .with_help("it is looked for beside the file that includes it, and then in each folder of `-I`")
        };
        let source = crate::text::read_included(&path).map_err(unreadable)?;
        self.included.insert(path.clone());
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
