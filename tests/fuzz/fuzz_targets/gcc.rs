//! A GCC port gives an error, or a translation and the sizes of its automata.

#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use pipewright_mdl::gcc::Port;

fuzz_target!(|input: &[u8]| -> Corpus {
    if pipewright_fuzz::mentions(input, "include") {
        return Corpus::Reject;
    }
    match Port::parse("fuzz.md".as_ref(), input) {
        Ok(port) => {
            assert!(port.translate().text.contains("cpu"));
            assert!(port.automata().into_iter().flatten().all(|automaton| automaton.states > 0));
        }
        Err(error) => assert!(error.to_string().starts_with("fuzz.md")),
    }
    Corpus::Keep
});
