//! ARM assembly is scheduled or refused.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    pipewright_fuzz::schedule(pipewright_targets::named("cortex-a8").expect("it is shipped"), input);
});
