//! Linear assembly is scheduled or refused.

#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use pipewright_fuzz::{mentions, schedule};

fuzz_target!(|input: &[u8]| -> Corpus {
    if mentions(input, "include") || mentions(input, "copy") {
        return Corpus::Reject;
    }
    schedule(pipewright_targets::named("c674x").expect("it is shipped"), input);
    Corpus::Keep
});
