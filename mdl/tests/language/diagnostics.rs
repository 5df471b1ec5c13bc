//! Each description in `diagnostics/` has its messages beside it. `INSTA_UPDATE=always` writes those of a new one.

use std::fs;
use std::path::Path;

use pipewright_mdl::compile;

#[test]
fn messages_are_as_pinned() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/language/diagnostics");
    let paths = fs::read_dir(&directory).unwrap().map(|entry| entry.unwrap().path());
    for path in paths.filter(|path| path.extension().is_some_and(|extension| extension == "mdl")) {
        let compilation = compile::file_in(&directory, path.file_name().unwrap());
        assert!(!compilation.diagnostics.is_empty(), "{} has no fault", path.display());
        assert_eq!(compilation.machines.is_empty(), compilation.errors().count() > 0);
        insta::with_settings!({ snapshot_path => &directory, prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(path.file_stem().unwrap().to_str().unwrap(), crate::printed(&compilation));
        });
    }
}
