use axum::response::Html;
use samebits_web::team::{AuditLogPage, UsagePage};

use super::{PageRequest, render};
use crate::auth::{Admin, Reader};
use crate::error::Result;
use crate::extract::Query;
use crate::paging::Paging;
use crate::{audit, quota};

pub async fn audit_log(
    page_request: PageRequest,
    Admin(caller): Admin,
    Query(paging): Query<Paging>,
) -> Result<Html<String>> {
    let entries = audit::list(&page_request.pool, &caller, &paging).await?;
    render(&AuditLogPage { viewer: page_request.viewer(&caller, caller.team).await?, entries })
}

pub async fn usage(page_request: PageRequest, Reader(caller): Reader) -> Result<Html<String>> {
    let usage = quota::usage(&page_request.pool, caller.team).await?;
    render(&UsagePage { viewer: page_request.viewer(&caller, caller.team).await?, usage })
}
