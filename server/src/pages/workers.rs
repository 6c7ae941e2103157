use axum::response::{Html, Redirect};
use samebits_model::ids::WorkerId;
use samebits_web::team::WorkersPage;
use serde::Deserialize;

use super::{PageRequest, render};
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
    page_request: PageRequest,
    Reader(caller): Reader,
    Query(paging): Query<Paging>,
    Query(position): Query<QueuePosition>,
) -> Result<Html<String>> {
    render(&WorkersPage {
        viewer: page_request.viewer(&caller, caller.team).await?,
        workers: workers::list(&page_request.pool, caller.team, &paging).await?,
        queue: workload::queue(&page_request.pool, caller.team, &Paging { after: position.queue_after, limit: None })
            .await?,
        hosts: hosts::records(&page_request.pool, caller.team).await?,
        server_url: page_request.link(""),
    })
}

pub async fn drain(page_request: PageRequest, Admin(caller): Admin, Path(id): Path<WorkerId>) -> Result<Redirect> {
    workers::set_draining(&page_request.pool, &caller, id, true).await?;
    page_request.back_to(&caller, "/workers").await
}

pub async fn resume(page_request: PageRequest, Admin(caller): Admin, Path(id): Path<WorkerId>) -> Result<Redirect> {
    workers::set_draining(&page_request.pool, &caller, id, false).await?;
    page_request.back_to(&caller, "/workers").await
}
