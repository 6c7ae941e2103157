//! The pages on which a team starts work, and looks after its workers, tokens, webhooks, audit log and use.

use askama::Template;
use askama::filters::HtmlSafe;
use samebits_model::api::{IssuedToken, Page, Role, SignInLink, Token, Usage, Worker};
use samebits_model::audit::AuditEntry;
use samebits_model::event::{CreatedWebhook, Delivery, EventType, Webhook};
use samebits_model::factor::Factor;
use samebits_model::history::ListedProject;
use samebits_model::ids::ProjectId;
use samebits_model::workload::{HostRecord, QueuedCheck};

use crate::words::{age, counted, percent, when};
use crate::{Badge, Form, Viewer};

const ROLES: [(Role, &str); 4] = [
    (Role::Read, "sees checks, logs and artifacts"),
    (Role::Submit, "also starts and cancels checks"),
    (Role::Admin, "also manages tokens and settings"),
    (Role::Worker, "leases tasks, and nothing else"),
];
const EVENTS: [EventType; 6] = [
    EventType::ProjectRegressed,
    EventType::ProjectRecovered,
    EventType::CheckFinished,
    EventType::CheckFailed,
    EventType::StudyFinished,
    EventType::WorkerLost,
];

#[derive(Template)]
#[template(path = "team/submit.html")]
pub struct SubmitPage {
    pub viewer: Viewer,
    pub form: Form,
}

#[derive(Template)]
#[template(path = "team/compare.html")]
pub struct ComparePage {
    pub viewer: Viewer,
    pub form: Form,
}

#[derive(Template)]
#[template(path = "team/workers.html")]
pub struct WorkersPage {
    pub viewer: Viewer,
    pub workers: Page<Worker>,
    pub queue: Page<QueuedCheck>,
    pub hosts: Vec<HostRecord>,
    pub server_url: String,
}

#[derive(Template)]
#[template(path = "team/tokens.html")]
pub struct TokensPage {
    pub viewer: Viewer,
    pub tokens: Page<Token>,
    pub may_span_teams: bool,
    pub form: Form,
    pub news: Option<TokenNews>,
}

#[derive(Template)]
#[template(path = "team/audit_log.html")]
pub struct AuditLogPage {
    pub viewer: Viewer,
    pub entries: Page<AuditEntry>,
}

#[derive(Template)]
#[template(path = "team/usage.html")]
pub struct UsagePage {
    pub viewer: Viewer,
    pub usage: Usage,
}

/// Just made, and shown this once.
pub enum TokenNews {
    Token(IssuedToken),
    Link(Token, SignInLink),
}

#[derive(Template)]
#[template(path = "team/webhooks.html")]
pub struct WebhooksPage {
    pub viewer: Viewer,
    pub webhooks: Page<Webhook>,
    pub projects: Vec<ListedProject>,
    pub form: Form,
    pub created: Option<CreatedWebhook>,
}

#[derive(Template)]
#[template(path = "team/deliveries.html")]
pub struct DeliveriesPage {
    pub viewer: Viewer,
    pub url: String,
    pub deliveries: Page<Delivery>,
}

#[derive(Template)]
#[template(path = "parts/deliveries.html")]
pub(crate) struct DeliveryTable<'a> {
    viewer: &'a Viewer,
    deliveries: &'a Page<Delivery>,
}

impl WorkersPage {
    fn varies(worker: &Worker) -> String {
        let all = Factor::planned().count();
        format!("{} of {all} factors", Factor::planned().filter(|factor| worker.machine.controls(*factor)).count())
    }
}

impl WebhooksPage {
    fn project_name(&self, id: &ProjectId) -> &str {
        self.projects
            .iter()
            .find(|listed| listed.project.id == *id)
            .map_or("one project", |listed| &listed.project.name)
    }
}

impl<'a> DeliveryTable<'a> {
    pub fn new(viewer: &'a Viewer, deliveries: &'a Page<Delivery>) -> Self {
        Self { viewer, deliveries }
    }

    pub fn is_busy(deliveries: &Page<Delivery>) -> bool {
        deliveries.items.iter().any(|delivery| delivery.next_attempt_at.is_some())
    }
}

impl HtmlSafe for DeliveryTable<'_> {}
