//! The text of the descriptions that Pipewright ships.

/// Each description's name, by which others import it, and its text.
pub const ALL: &[(&str, &str)] = &[
    ("armv7", include_str!("../armv7.mdl")),
    ("cortex-a8", include_str!("../cortex-a8.mdl")),
    ("cortex-a9", include_str!("../cortex-a9.mdl")),
    ("cortex-m7", include_str!("../cortex-m7.mdl")),
    ("armv8", include_str!("../armv8.mdl")),
    ("cortex-a53", include_str!("../cortex-a53.mdl")),
    ("cortex-a55", include_str!("../cortex-a55.mdl")),
    ("rv64gc", include_str!("../rv64gc.mdl")),
    ("sifive-u74", include_str!("../sifive-u74.mdl")),
    ("c6000", include_str!("../c6000.mdl")),
    ("c64x+", include_str!("../c64x+.mdl")),
    ("c674x", include_str!("../c674x.mdl")),
];
