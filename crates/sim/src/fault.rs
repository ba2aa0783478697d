//! What can go wrong.

use std::str::FromStr;

macro_rules! faults {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// A kind of fault.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Fault {
            $($(#[$doc])* $variant,)*
        }

        impl Fault {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Its name on the command line and in reports.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

faults! {
    /// A node dies, and another starts in its place.
    Crash = "crash",
    /// A node stands still, perhaps past its lease, and then goes on.
    Freeze = "freeze",
    /// A node cannot reach the store.
    Partition = "partition",
    /// A commit fails, and is applied before or after its sender hears so.
    LostReply = "lost-reply",
    /// A node gets no hints of other nodes' commits.
    LostWakeUp = "lost-wake-up",
    /// A node's clock jumps.
    ClockSkew = "clock-skew",
    /// A node shuts down, and another starts in its place.
    Deploy = "deploy",
    /// A client stops reading.
    SlowClient = "slow-client",
    /// A client drops its stream, and stays away for a while.
    VanishingClient = "vanishing-client",
    /// A turn is cancelled.
    Cancel = "cancel",
    /// A session is deleted.
    Delete = "delete",
    /// The embedded store's disk fails a sync, and may then lose power.
    Disk = "disk",
}

impl FromStr for Fault {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.iter().find(|fault| fault.name().eq_ignore_ascii_case(name.trim()));
        let names = || Vec::from_iter(Self::ALL.iter().map(|fault| fault.name())).join(", ");
        known.copied().ok_or_else(|| format!("the faults are {}", names()))
    }
}
