//! Lists page by key, so that the thousandth page costs no more than the first.

use samebits_model::api::Page;
use serde::Deserialize;
use utoipa::IntoParams;
use uuid::Uuid;

use crate::error::{Error, Result};

const DEFAULT_LIMIT: u16 = 50;
const LARGEST_LIMIT: u16 = 500;

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The `next` of the page before.
    pub after: Option<String>,
    /// From 1 to 500; 50 if left out.
    pub limit: Option<u16>,
}

impl Paging {
    pub const fn first(limit: u16) -> Self {
        Self { after: None, limit: Some(limit) }
    }

    /// For a list whose pages are shorter than most.
    pub fn or_limit(self, limit: u16) -> Self {
        Self { limit: self.limit.or(Some(limit)), ..self }
    }

    /// One more than the page holds, which shows whether another follows.
    pub fn rows(&self) -> i64 {
        i64::from(self.size()) + 1
    }

    /// For lists that run from the newest id down.
    pub fn before_id(&self) -> Result<Uuid> {
        self.after.as_deref().map_or(Ok(Uuid::max()), str::parse).map_err(|_| foreign_key())
    }

    /// For lists that run from the oldest id up.
    pub fn after_id(&self) -> Result<Uuid> {
        self.after.as_deref().map_or(Ok(Uuid::nil()), str::parse).map_err(|_| foreign_key())
    }

    /// For lists in the order of names.
    pub fn after_name(&self) -> &str {
        self.after.as_deref().unwrap_or_default()
    }

    pub fn page<T>(&self, mut items: Vec<T>, key: impl Fn(&T) -> String) -> Page<T> {
        let has_more = items.len() > self.size().into();
        items.truncate(self.size().into());
        Page { next: items.last().filter(|_| has_more).map(key), items }
    }

    fn size(&self) -> u16 {
        self.limit.unwrap_or(DEFAULT_LIMIT).clamp(1, LARGEST_LIMIT)
    }
}

pub fn foreign_key() -> Error {
    Error::invalid("after", "is not the `next` of this list")
}
