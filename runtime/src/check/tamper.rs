//! The way in for the tests which prove that the checker can fail. It is no part of the API.

use std::fmt;
use std::panic::RefUnwindSafe;

use crate::code::Function;

type Hook = dyn Fn(&Function<'_>, &mut Function<'_>) + Sync + RefUnwindSafe;

/// Is given what a result was checked against, and the result, which it may spoil before a dialect prints it.
#[derive(Clone, Copy)]
pub struct Tamper(pub &'static Hook);

impl fmt::Debug for Tamper {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Tamper")
    }
}

impl PartialEq for Tamper {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::addr_eq(self.0, other.0)
    }
}

impl Eq for Tamper {}
