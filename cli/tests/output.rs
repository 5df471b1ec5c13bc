//! Where output goes, and what it never replaces.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;

const FILES: [(&str, &str); 7] = [
    ("in.s", "f:\n\tadd r1, r1, r2\n"),
    ("in.sa", " .include \"sizes.h\"\nf: .cproc a\n .return a\n .endproc\n"),
    ("sizes.h", "N .set 4\n"),
    ("isa.mdl", r#"isa i { bank R: 32 = r0..r3;  insn add = add "{out d: R}, {a: R}, {b: R}"; }"#),
    ("core.mdl", r#"import "isa.mdl";  cpu c: i { unit u;  time add { use u; } }"#),
    ("top.md", r#"(include "units.md") (define_insn_reservation "add" 1 (eq_attr "type" "add") "alu")"#),
    ("units.md", r#"(define_cpu_unit "alu")"#),
];
const SCHEDULE: &str = "schedule --quiet --target core.mdl in.s -o";
const HTML: &str = "explain --target core.mdl in.s --html";
const IMPORT: &str = "import-gcc top.md -o";

/// A folder with [`FILES`] in it.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (name, text) in FILES {
            fs::write(folder.path(name), text).unwrap();
        }
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn command(&self, arguments: &str, output: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pipewright"));
        command.args(arguments.split(' ')).arg(output).current_dir(self.0.path());
        command
    }

    /// The exit status and the messages.
    fn run(&self, arguments: &str, output: &str) -> (i32, String) {
        let done = self.command(arguments, output).output().unwrap();
        (done.status.code().unwrap(), String::from_utf8(done.stderr).unwrap())
    }
}

#[test]
fn a_file_that_the_caller_has_open_is_added_to() {
    let folder = Folder::new();
    symlink("/dev/stdout", folder.path("link")).unwrap();
    for output in ["/dev/stdout", "/dev/fd/1", "/dev/stderr", "/dev/fd/3", "link"] {
        // Without `>>`, the shell's next line lands after ours only if both go through one descriptor.
        for redirection in [">>", ">"].into_iter().take(if output == "/dev/fd/3" { 1 } else { 2 }) {
            File::create(folder.path("log")).unwrap();
            let script = format!("(echo first; \"$0\" {SCHEDULE} {output}; echo last) {redirection} log 2>&1 3>&1");
            let mut shell = Command::new("sh");
            shell.args(["-c", &script, env!("CARGO_BIN_EXE_pipewright")]).current_dir(folder.path(""));
            assert!(shell.status().unwrap().success());
            assert_eq!(folder.read("log"), format!("first\n{}last\n", FILES[0].1), "{script}");
        }
    }
    assert_eq!(folder.run(SCHEDULE, "/dev/null"), (0, String::new()));
}

#[test]
fn links_are_followed_and_stay() {
    let folder = Folder::new();
    fs::create_dir(folder.path("sub")).unwrap();
    symlink("sub/second", folder.path("first")).unwrap();
    symlink("new.s", folder.path("sub/second")).unwrap();
    for _ in ["dangling", "existing"] {
        assert_eq!(folder.run(SCHEDULE, "first").0, 0);
        assert!(folder.path("first").is_symlink() && folder.path("sub/second").is_symlink());
        assert_eq!(folder.read("sub/new.s"), FILES[0].1);
    }
    symlink("ring", folder.path("ring")).unwrap();
    let (status, said) = folder.run(SCHEDULE, "ring");
    assert!(status == 1 && said.contains("cycle") && folder.path("ring").is_symlink(), "{said}");
}

#[test]
fn what_was_read_is_not_overwritten() {
    let cases = [
        (SCHEDULE, &["core.mdl", "isa.mdl"][..]),
        (HTML, &["core.mdl", "isa.mdl", "in.s"]),
        ("schedule --target c674x in.sa -o", &["sizes.h"]),
        (IMPORT, &["top.md", "units.md"]),
    ];
    for (arguments, name) in
        cases.into_iter().flat_map(|(arguments, names)| names.iter().map(move |name| (arguments, name)))
    {
        let folder = Folder::new();
        symlink(name, folder.path("link")).unwrap();
        for output in [&format!("./{name}"), "link"] {
            let (status, said) = folder.run(arguments, output);
            assert!(status == 2 && said.contains("would overwrite"), "{arguments} {output}: {said}");
        }
        assert!(FILES.iter().all(|&(name, text)| folder.read(name) == text));
    }
    assert_eq!(Folder::new().run(SCHEDULE, "in.s").0, 0);
}

#[test]
fn a_read_only_file_stays_and_another_keeps_its_permissions() {
    for arguments in [SCHEDULE, HTML, IMPORT] {
        let folder = Folder::new();
        let protect = |mode| fs::set_permissions(folder.path("old"), fs::Permissions::from_mode(mode)).unwrap();
        fs::write(folder.path("old"), "old").unwrap();
        protect(0o444);
        let (status, said) = folder.run(arguments, "old");
        assert!(status == 1 && said.contains("read-only") && folder.read("old") == "old", "{said}");
        protect(0o640);
        assert!(folder.run(arguments, "old").0 == 0 && folder.read("old") != "old");
        assert_eq!(fs::metadata(folder.path("old")).unwrap().permissions().mode() & 0o777, 0o640);
    }
}
