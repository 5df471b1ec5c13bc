//! A crate outside the workspace, with `pipewright` as its only dependency.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use pipewright_tests::judge::run;

const TOY: &str = include_str!("../outside/src/toy.mdl");

/// A command that compiles `source` into `folder` against the `pipewright` that Cargo has built for these tests.
///
/// Cargo itself would build that again, with other features. Of several builds, none is newer than one of today's source.
pub fn rustc(source: &Path, folder: &Path) -> Command {
    let libraries = std::env::current_exe().unwrap().with_file_name("");
    let is_runtime = |path: &PathBuf| {
        let name = path.file_name().unwrap().to_string_lossy();
        name.starts_with("libpipewright-") && name.ends_with(".rlib")
    };
    let builds = fs::read_dir(&libraries).unwrap().map(|entry| entry.unwrap().path()).filter(is_runtime);
    let newest = builds.max_by_key(|path| path.metadata().unwrap().modified().unwrap()).unwrap();
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.arg("--edition=2024").arg(source).arg("--out-dir").arg(folder);
    rustc.arg(format!("-Ldependency={}", libraries.display())).arg(format!("--extern=pipewright={}", newest.display()));
    rustc
}

/// `run_with` builds and runs the crate with a description.
fn assert_follows_the_description(run_with: impl Fn(String) -> String) {
    let output = run_with(TOY.to_owned());
    assert!(output.contains("the block takes 7 cycles"), "{output}");
    let interval = output.lines().find_map(|line| line.strip_prefix("cycles an iteration: ")?.parse::<f64>().ok());
    assert!(interval.is_some_and(|cycles| cycles <= 2.0), "{output}");

    let output = run_with(TOY.replace("latency 2", "latency 5"));
    assert!(output.contains("the block takes 10 cycles"), "{output}");
}

#[test]
fn it_schedules_for_its_own_core_and_depends_on_the_description() {
    let scratch = tempfile::tempdir().unwrap();
    let file = |name: &str| scratch.path().join(name);
    fs::write(file("main.rs"), include_str!("../outside/src/main.rs")).unwrap();
    assert_follows_the_description(|description| {
        fs::write(file("toy.mdl"), description).unwrap();
        run(rustc(&file("main.rs"), scratch.path()).arg("--emit=link,dep-info")).unwrap();
        assert!(fs::read_to_string(file("main.d")).unwrap().contains("toy.mdl"));
        run(&mut Command::new(file("main"))).unwrap()
    });
}

#[test]
#[ignore = "needs a build of its own, without the features that the workspace turns on"]
fn cargo_builds_it_and_follows_edits_to_its_description() {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR"));
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let copy = scratch.join("outside");
    let read = |name: &str| fs::read_to_string(tests.join("outside").join(name)).unwrap();
    let write = |name: &str, text: String| fs::write(copy.join(name), text).unwrap();
    fs::create_dir_all(copy.join("src")).unwrap();
    write("Cargo.toml", read("Cargo.toml").replace("\"../../runtime\"", &format!("{:?}", tests.join("../runtime"))));
    write("Cargo.lock", read("../../Cargo.lock"));
    write("src/main.rs", read("src/main.rs"));
    let run_with = |description: String| {
        write("src/toy.mdl", description);
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args(["run", "--offline", "--config", "profile.dev.debug=false", "--target-dir"])
            .arg(copy.join("target"));
        run(cargo.current_dir(&copy)).unwrap_or_else(|failure| panic!("{failure}"))
    };
    assert_follows_the_description(run_with);
}
