use axum::response::{Html, Redirect};
use samebits_model::ids::WorkerId;
use samebits_web::team::WorkersPage;
use serde::Deserialize;

use super::{Visit, render};
use crate::auth::{Admin, Reader};
use crate::error::Result;
use crate::extract::{Path, Query};
use crate::history::hosts;
use crate::paging::Paging;
use crate::{workers, workload};

#[derive(Deserialize)]
pub struct QueuePosition {
    queue_after: Option<String>,
}

pub async fn list(
    visit: Visit,
    Reader(caller): Reader,
    Query(paging): Query<Paging>,
    Query(position): Query<QueuePosition>,
) -> Result<Html<String>> {
    render(&WorkersPage {
        viewer: visit.viewer(&caller, caller.team).await?,
        workers: workers::list(&visit.pool, caller.team, &paging).await?,
        queue: workload::queue(&visit.pool, caller.team, &Paging { after: position.queue_after, limit: None }).await?,
        hosts: hosts::records(&visit.pool, caller.team).await?,
        server_url: visit.link(""),
    })
}

pub async fn drain(visit: Visit, Admin(caller): Admin, Path(id): Path<WorkerId>) -> Result<Redirect> {
    workers::set_draining(&visit.pool, &caller, id, true).await?;
    visit.back_to(&caller, "/workers").await
}

pub async fn resume(visit: Visit, Admin(caller): Admin, Path(id): Path<WorkerId>) -> Result<Redirect> {
    workers::set_draining(&visit.pool, &caller, id, false).await?;
    visit.back_to(&caller, "/workers").await
}
