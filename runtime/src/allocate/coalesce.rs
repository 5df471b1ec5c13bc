//! Removes copies by giving both of their ends one name.

use crate::code::Function;

pub(crate) fn coalesce(_function: &mut Function<'_>) {}
