use std::path::Path;

use quote::quote;

use crate::expand::expand;
use crate::names::{Scope, documentation};

#[test]
fn names_become_identifiers() {
    let mut scope = Scope::default();
    let names = ["fp_mul", "fpMul", "FpMul", "cortex-a8", "c64x+", "self", "Self", "v1_2", "v12", "_", "7z", "L1"];
    assert_eq!(
        names.map(|name| scope.camel_case(name).to_string()),
        ["FpMul", "FpMul_2", "FpMul_3", "CortexA8", "C64xPlus", "Self_", "Self_2", "V1_2", "V12", "X", "X7z", "L1"]
    );
    assert_eq!(
        ["c64x+", "loop", "gen", "core", "Toy", "toy", "crate"].map(|name| scope.snake_case(name).to_string()),
        ["c64x_plus", "loop_", "gen_", "core_", "toy", "toy_2", "crate_"]
    );
}

#[test]
fn a_comment_is_neither_markdown_nor_html() {
    let comment = "See R[s] & <b>.\n\n    panic!()\n```\n1. first, 2.5 # last";
    let shown = "`add`: See R\\[s\\] \\& \\<b\\>.\n\npanic\\!()\n\\`\\`\\`\n1\\. first, 2.5 \\# last";
    assert_eq!(documentation("add", comment).to_string(), quote!(#[doc = #shown]).to_string());
}

#[test]
fn a_toy_machine_expands_to_a_target() {
    let text = "
        // A core with one of everything.
        cpu toy {
            bank R: 32 = r0..r1;  // The only registers.
            unit alu;             // Adds.
            unit memory;
            class add  { use alu;  provides copy; }
            // Holds the port for two cycles.
            class load { use memory*2;  latency 3, base = 1; }
        }";
    let expansion = expand(&syn::parse_quote!(text = #text), Path::new(""));
    insta::assert_snapshot!(prettyplease::unparse(&syn::parse2(expansion).unwrap()));
}

#[test]
fn the_file_and_its_imports_are_watched_even_when_they_have_errors() {
    let folder = tempfile::tempdir().unwrap();
    let files = [("core.mdl", "import \"units.mdl\";  cpu toy extends units { }"), ("units.mdl", "abstract cpu {")];
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    let expansion = expand(&syn::parse_quote!("core.mdl"), folder.path()).to_string();
    for (name, _) in files {
        let path = folder.path().join(name).canonicalize().unwrap().display().to_string();
        assert!(expansion.contains(&quote!(include_bytes!(#path)).to_string()), "{expansion}");
    }
}
