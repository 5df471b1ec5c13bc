//! Encodings and imports.

use std::fs;

use pipewright_mdl::compile::{self, Compilation};

use crate::messages;

const TOY: &str = "// A toy.\ncpu toy {\n    unit alu; // Adds.\n    class add { use alu;  latency 2; }\n}\n";

fn compile_bytes(bytes: &[u8]) -> Compilation {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("toy.mdl"), bytes).unwrap();
    compile::file_in(directory.path(), "toy.mdl")
}

#[test]
fn line_ends_marks_and_white_space_change_nothing() {
    let tables = |text: &str| format!("{:?}", compile_bytes(text.as_bytes()).into_machine().unwrap());
    let variants = [
        TOY.replace('\n', "\r\n"),
        TOY.replace('\n', "\r"),
        format!("\u{feff}{TOY}"),
        TOY.replace("    ", "\t"),
        TOY.replace('\n', "  \n"),
        TOY.trim_end().to_owned(),
    ];
    for variant in variants {
        assert_eq!(tables(&variant), tables(TOY), "{variant:?}");
    }
}

#[test]
fn a_comment_may_hold_any_bytes() {
    let compilation = compile_bytes(&[b"// caf\xe9 \0 \xff \" { (\n\n", TOY.as_bytes(), b"// \xc3"].concat());
    assert_eq!(compilation.into_machine().unwrap().doc, "A toy.");
}

#[test]
fn what_is_no_description_is_named() {
    let utf16 = |mark: &str, bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("{mark}{TOY}").encode_utf16().flat_map(bytes).collect()
    };
    for bytes in [utf16("\u{feff}", u16::to_le_bytes), utf16("\u{feff}", u16::to_be_bytes), utf16("", u16::to_le_bytes)]
    {
        assert_eq!(messages(&compile_bytes(&bytes)), ["`toy.mdl` is UTF-16; a description is UTF-8 text"]);
    }
    let binary = compile_bytes(b"\x7fELF\x02\x01\x01\0\0\0");
    assert_eq!(messages(&binary), ["`toy.mdl` is binary; a description is UTF-8 text"]);
    assert_eq!(messages(&compile_bytes(b"\xef\xbb\xbf\r\n")), ["`toy.mdl` is empty"]);
    assert_eq!(messages(&compile_bytes(b"// Nothing yet.\n")), ["`toy.mdl` describes no processor"]);
}

#[test]
fn imports_are_relative_to_the_importer_and_read_once() {
    let directory = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(directory.path().join(name), text).unwrap();
    fs::create_dir(directory.path().join("parts")).unwrap();
    write("parts/units.mdl", "abstract cpu units { unit alu; }");
    write("parts/base.mdl", "import \"units.mdl\";  cpu base extends units { class add { use alu; } }");
    write("core.mdl", "import \"parts/base.mdl\";  import \"parts/units.mdl\";  cpu core extends base, units {}");
    let compilation = compile::file(directory.path().join("core.mdl"));
    let files: Vec<_> = compilation.files.iter().map(|path| path.file_name().unwrap()).collect();
    assert_eq!(files, ["core.mdl", "base.mdl", "units.mdl"]);
    assert_eq!(compilation.into_machine().unwrap().name, "core");
}

#[test]
fn a_missing_import_is_one_error() {
    let compilation = compile::text("core.mdl", "import \"missing.mdl\";  cpu core extends base {}");
    assert!(matches!(messages(&compilation)[..], [only] if only.starts_with("cannot read `missing.mdl`")));
    assert_eq!(compilation.cpus, ["core"]);
}

#[test]
fn only_a_regular_file_is_imported() {
    let compilation = compile::text("core.mdl", "import \"src\";  cpu core {}");
    assert_eq!(messages(&compilation), ["cannot read `src`: it is not a regular file"]);
}

#[test]
fn one_machine_cannot_be_had_from_two() {
    let error = compile::text("two.mdl", "cpu one {}  cpu two {}").into_machine().unwrap_err();
    assert!(error.to_string().starts_with("error: expected one `cpu`, found `one`, `two`"));
}
