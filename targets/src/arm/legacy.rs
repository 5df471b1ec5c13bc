//! The names that VFP instructions had before unified syntax, which older compilers and much older source still use.

/// Each old name without its `s` or `d`, and the new one without its `.f32` or `.f64`.
const BY_PRECISION: [(&str, &str); 15] = [
    ("fabs", "vabs"),
    ("fadd", "vadd"),
    ("fcmp", "vcmp"),
    ("fcmpe", "vcmpe"),
    ("fcpy", "vmov"),
    ("fdiv", "vdiv"),
    ("fmac", "vmla"),
    ("fmsc", "vnmls"),
    ("fmul", "vmul"),
    ("fneg", "vneg"),
    ("fnmac", "vmls"),
    ("fnmsc", "vnmla"),
    ("fnmul", "vnmul"),
    ("fsqrt", "vsqrt"),
    ("fsub", "vsub"),
];

/// The new name of `operation`, if it is an old one whose operands are written in the same way.
pub(crate) fn modern(operation: &str) -> Option<String> {
    let (stem, precision) = operation.split_at_checked(operation.len().checked_sub(1)?)?;
    let float = if precision == "s" { "f32" } else { "f64" };
    Some(match (stem, precision) {
        ("fms" | "fmdr" | "fmsr", "r") | ("fmr" | "fmrr", "s") | ("fmrr", "d") => "vmov".into(),
        ("fcvtd", "s") => "vcvt.f64.f32".into(),
        ("fcvts", "d") => "vcvt.f32.f64".into(),
        _ if precision != "s" && precision != "d" => return None,
        ("fld", _) => "vldr".into(),
        ("fst", _) => "vstr".into(),
        ("fldmia" | "fldmfd", _) => "vldmia".into(),
        ("fldmdb" | "fldmea", _) => "vldmdb".into(),
        ("fstmia" | "fstmea", _) => "vstmia".into(),
        ("fstmdb" | "fstmfd", _) => "vstmdb".into(),
        ("fsito" | "fuito", _) => format!("vcvt.{float}.{}32", &stem[1..2]),
        ("ftosiz" | "ftouiz", _) => format!("vcvt.{}32.{float}", &stem[3..4]),
        ("ftosi" | "ftoui", _) => format!("vcvtr.{}32.{float}", &stem[3..4]),
        _ => format!("{}.{float}", BY_PRECISION.iter().find(|names| names.0 == stem)?.1),
    })
}

/// The new mnemonic and operands of an old instruction that leaves an operand unsaid. Its condition is kept.
pub(crate) fn spelled_out(mnemonic: &str, operands: &str) -> Option<(String, String)> {
    let mnemonic = Some(mnemonic).filter(|own| own.starts_with(['f', 'F']))?.to_ascii_lowercase();
    if let Some(condition) = mnemonic.strip_prefix("fmstat") {
        return Some((format!("vmrs{condition}"), "APSR_nzcv, fpscr".into()));
    }
    let (compare, rest) = mnemonic.split_once('z').filter(|(compare, _)| compare.starts_with("fcmp"))?;
    Some((format!("{compare}{rest}"), format!("{operands}, #0")))
}
