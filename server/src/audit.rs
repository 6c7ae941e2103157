//! Who changed or deleted what. Each entry is written in the transaction that makes the change.

use samebits_model::api::Page;
use samebits_model::audit::{AuditAction, AuditEntry};
use samebits_model::ids::{AuditEntryId, ProjectId, TeamId, TokenId};
use samebits_model::text::clip;
use sqlx::{PgConnection, PgPool};
use uuid::Uuid;

use crate::auth::Caller;
use crate::error::Result;
use crate::paging::Paging;

const SUBJECT_BYTES: usize = 2000;

#[derive(Clone, Copy)]
pub struct Actor<'a> {
    pub name: &'a str,
    pub token: TokenId,
}

impl Actor<'_> {
    pub async fn record(
        self,
        transaction: &mut PgConnection,
        team: TeamId,
        action: AuditAction,
        subject: &str,
    ) -> Result<()> {
        self.record_for(transaction, Some(&[team.0]), action, subject).await
    }

    /// The subject gains the project's name.
    pub async fn record_in(
        self,
        transaction: &mut PgConnection,
        project: ProjectId,
        action: AuditAction,
        subject: &str,
    ) -> Result<()> {
        let row = sqlx::query!("select team_id, name from projects where id = $1", project.0);
        let row = row.fetch_one(&mut *transaction).await?;
        self.record(transaction, row.team_id.into(), action, &format!("{}: {subject}", row.name)).await
    }

    /// With no teams, only an admin of all teams sees it.
    pub async fn record_for(
        self,
        transaction: &mut PgConnection,
        teams: Option<&[Uuid]>,
        action: AuditAction,
        subject: &str,
    ) -> Result<()> {
        for team in teams.map_or(vec![None], |teams| teams.iter().copied().map(Some).collect()) {
            sqlx::query!(
                "insert into audit_log (id, team_id, actor, token_id, action, subject) values ($1, $2, $3, $4, $5, $6)",
                AuditEntryId::generate().0,
                team,
                self.name,
                self.token.0,
                action.to_string(),
                clip(subject, SUBJECT_BYTES)
            )
            .execute(&mut *transaction)
            .await?;
        }
        Ok(())
    }
}

/// Newest first.
pub async fn list(pool: &PgPool, admin: &Caller, paging: &Paging) -> Result<Page<AuditEntry>> {
    let rows = sqlx::query!(
        "select id, at, actor, token_id, action, subject from audit_log
         where (team_id = $1 or (team_id is null and $2)) and id < $3 order by id desc limit $4",
        admin.team.0,
        admin.teams.ids().is_none(),
        paging.before_id()?,
        paging.rows()
    );
    let entries = rows.fetch_all(pool).await?.into_iter().map(|row| {
        Ok(AuditEntry {
            id: row.id.into(),
            at: row.at,
            actor: row.actor,
            token_id: row.token_id.into(),
            action: row.action.parse()?,
            subject: row.subject,
        })
    });
    Ok(paging.page(entries.collect::<Result<_>>()?, |entry| entry.id.to_string()))
}
