//! A crate outside the workspace, with `pipewright` as its only dependency.

use std::fs;
use std::path::Path;
use std::process::Command;

use pipewright_tests::judge::run;

#[test]
fn an_outside_crate_schedules_for_its_own_core_and_follows_edits_to_it() {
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
        // The workspace's target folder and profile, so that most of the dependencies are built already.
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["run", "--offline", "--config", "profile.dev.debug=false", "--target-dir"]).arg(scratch.join(".."));
        run(cargo.current_dir(&copy)).unwrap_or_else(|failure| panic!("{failure}"))
    };

    let output = run_with(read("src/toy.mdl"));
    assert!(output.contains("the block takes 7 cycles"), "{output}");
    let interval = output.lines().find_map(|line| line.strip_prefix("cycles an iteration: ")?.parse::<f64>().ok());
    assert!(interval.is_some_and(|cycles| cycles <= 2.0), "{output}");

    let output = run_with(read("src/toy.mdl").replace("latency 2", "latency 5"));
    assert!(output.contains("the block takes 10 cycles"), "{output}");
}
