//! The record of who changed or deleted what.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use utoipa::ToSchema;

use crate::ids::{AuditEntryId, TokenId};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    pub id: AuditEntryId,
    pub at: DateTime<Utc>,
    /// The holder of the token.
    pub actor: String,
    pub token_id: TokenId,
    pub action: AuditAction,
    /// What was changed, in words. It never holds a secret.
    pub subject: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum AuditAction {
    SignedIn,
    IssuedToken,
    IssuedSignInLink,
    RevokedToken,
    SetSecret,
    RemovedSecret,
    RenewedHook,
    AddedWaiver,
    RemovedWaiver,
    AddedWebhook,
    RemovedWebhook,
    CreatedProject,
    ChangedSettings,
    CreatedTeam,
    SetQuota,
    RotatedSigningKey,
    DeletedCheck,
    DeletedProject,
    DeletedUpload,
    DeletedTeam,
}
