//! Tests that the runtime's modules form layers, so that there is no cycle between them.

use std::path::Path;

/// Each module may use only those before it.
const LAYERS: [&str; 16] = [
    "code", "assembly", "analysis", "check", "machine", "graph", "cost", "list", "pressure", "anneal", "cluster",
    "modulo", "allocate", "loops", "hoist", "driver",
];

/// Whether `user` may name `used`. The checker shares no logic with the schedulers, so only the driver calls it.
fn may_use(user: &str, used: &str) -> bool {
    let position = |module| LAYERS.iter().position(|&layer| layer == module);
    user == used || (position(used) < position(user) && (used != "check" || user == "driver"))
}

/// The text of the files under `path`, without comments and tests.
fn code_in(path: &Path) -> String {
    if path.file_stem().is_some_and(|stem| stem == "tests") {
        String::new()
    } else if path.is_dir() {
        path.read_dir().unwrap().map(|entry| code_in(&entry.unwrap().path())).collect()
    } else {
        let text = std::fs::read_to_string(path).unwrap();
        text.lines().filter(|line| !line.trim_start().starts_with("//")).collect()
    }
}

/// The layers that `code` names, as `crate::layer` or within `crate::{..}`.
fn layers_named(code: &str) -> Vec<&str> {
    let is_boundary = |character: char| !character.is_alphanumeric() && character != '_';
    let mut names = Vec::new();
    for path in code.split("crate::").skip(1) {
        let items =
            path.strip_prefix('{').map_or(vec![path], |group| group.split(';').next().unwrap().split(',').collect());
        names.extend(items.into_iter().filter_map(|item| item.trim_start().split(is_boundary).next()));
    }
    names.retain(|name| LAYERS.contains(name));
    names
}

#[test]
fn each_module_uses_only_those_before_it() {
    assert_eq!(layers_named("use crate::{Error, list}; use crate::graph::{Graph, code};"), ["list", "graph"]);
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for folder in source.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()) {
        let user = folder.file_name().unwrap().to_str().unwrap();
        assert!(LAYERS.contains(&user), "`{user}` needs a place among the layers");
        for used in layers_named(&code_in(&folder)) {
            assert!(may_use(user, used), "`{user}` may not use `{used}`");
        }
    }
}
