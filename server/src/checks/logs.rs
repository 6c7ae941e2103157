//! A check's tasks and their logs. A log is rows while it grows, and a blob once its task is done.

use samebits_model::api::TaskSummary;
use samebits_model::ids::TaskId;
use samebits_model::limits;
use sqlx::PgPool;

use super::Check;
use crate::app::App;
use crate::blobs;
use crate::error::{Error, Result};

const LONGEST_LOG: u64 = limits::LOG_BYTES + 2 * limits::LOG_END_BYTES;

pub async fn tasks(pool: &PgPool, check: Check) -> Result<Vec<TaskSummary>> {
    let rows = sqlx::query!(
        r#"select id, description, state, cardinality(failed_attempt_hosts) as "setbacks!", case when state <> 'queued' then machine ->> 'host' end as host
         from tasks where check_id = $1 order by ended_at, id"#,
        check.id.0
    );
    let tasks = rows.fetch_all(pool).await?.into_iter().map(|row| {
        Ok(TaskSummary {
            id: row.id.into(),
            description: row.description,
            state: row.state.parse()?,
            host: row.host,
            setbacks: row.setbacks as u32,
        })
    });
    tasks.collect()
}

/// The last bytes of each running task's log, for a page.
pub async fn tails(pool: &PgPool, check: Check) -> Result<Vec<(TaskId, Vec<u8>)>> {
    let rows = sqlx::query!(
        r#"select id, substring(tail from greatest(length(tail) - 2000, 1)) as "tail!" from tasks, lateral (
               select string_agg(bytes, '' order by start) as tail
               from (select start, bytes from log_chunks where task_id = tasks.id order by start desc limit 20) latest
           ) joined
           where check_id = $1 and state = 'leased' and tail is not null"#,
        check.id.0
    );
    Ok(rows.fetch_all(pool).await?.into_iter().map(|row| (row.id.into(), row.tail)).collect())
}

pub async fn read(app: &App, check: Check, task: TaskId, offset: u64) -> Result<Vec<u8>> {
    let offset = offset.min(LONGEST_LOG);
    let row = sqlx::query!(
        "select result ->> 'log' as blob, result ->> 'log_tail' as tail,
                (select string_agg(substring(bytes from greatest($3 - start, 0)::integer + 1), '' order by start)
                 from log_chunks where task_id = tasks.id and start + length(bytes) > $3) as streamed
         from tasks where id = $1 and check_id = $2",
        task.0,
        check.id.0,
        offset as i64
    );
    let row = row.fetch_optional(&app.pool).await?.ok_or_else(|| Error::not_found("task"))?;
    let Some(blob) = row.blob else { return Ok(row.streamed.unwrap_or_default()) };
    let blob = blob.parse()?;
    if !blobs::lacking(&app.pool, check.team, &[blob]).await?.is_empty() {
        let left = format!("[samebits: only the end of this log is still kept]\n{}", row.tail.unwrap_or_default());
        return Ok(left.bytes().skip(offset as usize).collect());
    }
    let end = app.blobs.size(check.team, blob).await?.min(LONGEST_LOG);
    Ok(app.blobs.read(check.team, blob, offset..end).await?.into())
}
