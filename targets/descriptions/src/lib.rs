//! The text of the descriptions that Pipewright ships.

/// Each description's name, by which others import it, and its text.
pub const ALL: &[(&str, &str)] = &[
    ("armv7", include_str!("../armv7.mdl")),
    ("cortex-a8", include_str!("../cortex-a8.mdl")),
    ("cortex-a9", include_str!("../cortex-a9.mdl")),
    ("c6000", include_str!("../c6000.mdl")),
    ("c64x+", include_str!("../c64x+.mdl")),
    ("c674x", include_str!("../c674x.mdl")),
];
