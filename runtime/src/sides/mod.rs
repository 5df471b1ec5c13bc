//! Chooses a side for each value on a clustered machine.
