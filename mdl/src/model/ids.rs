//! Typed indices into a [`Machine`](super::Machine)'s tables.

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(#[doc(hidden)] pub u16);

        impl $name {
            /// The position in its table.
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl index_vec::Idx for $name {
            #[inline]
            fn from_usize(index: usize) -> Self {
                debug_assert!(index <= usize::from(u16::MAX));
                Self(index as u16)
            }

            #[inline]
            fn index(self) -> usize {
                self.0.into()
            }
        }
    )*};
}

ids! {
    /// A functional unit, path or port: anything that an instruction reserves.
    UnitId;
    /// A timing class.
    ClassId;
    /// An operand's name, by which a timing class says when it is read or written.
    PortId;
    /// A register file.
    BankId;
    /// A register class.
    RegClassId;
    /// The smallest part of a register file that has a name. A register is a run of consecutive units.
    RegUnit;
    /// One of the symmetric halves of a clustered machine, counted from 0.
    Side;
    /// An instruction form.
    FormId;
}

impl PortId {
    /// An operand without a name. It has its class's default timing.
    pub const DEFAULT: Self = Self(0);
    /// The predicate or the flags that guard an instruction, called `guard` in a description.
    pub const GUARD: Self = Self(1);
    /// An operand that could be any of its class's. It is read from the first cycle in which one of them is to the last,
    /// and likewise written. It has no entry in the table of names.
    #[doc(hidden)]
    pub const UNKNOWN: Self = Self(u16::MAX);
}

impl RegUnit {
    /// The unit `lanes` above this one.
    #[inline]
    pub const fn plus(self, lanes: u8) -> Self {
        Self(self.0 + lanes as u16)
    }
}
