//! What the fuzz targets share.

use pipewright::{Machine, Pipeline, Pressure};
use pipewright_targets::{Settings, Severity};

/// Whether `input` holds `word`, in any case. Targets pass over inputs that would read other files.
pub fn mentions(input: &[u8], word: &str) -> bool {
    input.windows(word.len()).any(|window| window.eq_ignore_ascii_case(word.as_bytes()))
}

/// Schedules `source` without searching. It must give a result that the checker accepts, or say why it cannot.
pub fn schedule(machine: &Machine, source: &[u8]) {
    let mut settings = Settings::default();
    settings.options.effort = 0;
    // The readers are the subject, so only some inputs pay for the portfolio and the reports.
    settings.explain = source.len().is_multiple_of(16);
    if !settings.explain {
        (settings.options.pressure, settings.options.pipeline) = (Pressure::None, Pipeline::Off);
    }
    let outcome = pipewright_targets::schedule(machine, source, &settings);
    let messages = outcome.as_ref().map_or_else(|messages| messages, |output| &output.messages);
    let worst = messages.iter().map(|message| message.severity).max();
    assert!(worst != Some(Severity::Internal), "{messages:#?}");
    assert_eq!(outcome.is_err(), worst == Some(Severity::Error), "{messages:#?}");
}
