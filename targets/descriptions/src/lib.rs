//! The text of the descriptions that Pipewright ships.
