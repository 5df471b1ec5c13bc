//! A description gives a machine or an error.

#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};

fuzz_target!(|input: &[u8]| -> Corpus {
    if pipewright_fuzz::mentions(input, "import") {
        return Corpus::Reject;
    }
    let compilation = pipewright_mdl::compile::text("fuzz.mdl", &String::from_utf8_lossy(input));
    assert_eq!(compilation.machines.is_empty(), compilation.errors().next().is_some());
    assert!(compilation.diagnostics.iter().all(|diagnostic| !diagnostic.to_string().is_empty()));
    Corpus::Keep
});
