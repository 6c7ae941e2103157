//! One type for each kind of id, so that a mix-up fails to compile.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
        pub struct $name(pub Uuid);

        impl $name {
            /// Ids sort by the time at which they were made, which lets lists page by id.
            pub fn generate() -> Self {
                Self(Uuid::now_v7())
            }
        }

        impl From<Uuid> for $name {
            fn from(uuid: Uuid) -> Self {
                Self(uuid)
            }
        }

        impl FromStr for $name {
            type Err = uuid::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

ids! {
    AuditEntryId,
    CheckId,
    DeliveryId,
    /// One worker's claim on one task.
    LeaseId,
    ProjectId,
    /// A fetch, a `prepare`, a run or a comparison. A run goes by the id of its task.
    TaskId,
    TeamId,
    TokenId,
    /// The checks of one list of packages.
    VerificationId,
    WaiverId,
    WebhookId,
    WorkerId,
}
