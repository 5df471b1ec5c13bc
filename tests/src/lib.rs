//! What the tests that cross crates share: the corpora, and the judges that run our output.

pub mod arm;
pub mod c6x;
pub mod corpus;
pub mod described;
pub mod judge;
pub mod mutation;
pub mod random;
