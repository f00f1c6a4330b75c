//! The record of alerts, their duplicates and their deliveries.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{AlertName, AlertStatus, Labels, Severity, Subject};
use crate::{Page, Paging, request::request};

/// An alert or a resolve that was accepted.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Alert {
    pub id: Uuid,
    pub name: AlertName,
    pub subject: Subject,
    pub severity: Severity,
    pub status: AlertStatus,
    pub message: String,
    #[schema(value_type = Option<std::collections::BTreeMap<String, String>>)]
    pub labels: Option<Labels>,
    pub raised_at: Timestamp,
    /// Until when it holds duplicates back.
    pub window_until: Option<Timestamp>,
    /// How many duplicates it held back.
    pub suppressed: i64,
    pub deliveries: Vec<Delivery>,
}

/// How an alert fared at one sink.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Delivery {
    pub sink: String,
    pub status: DeliveryStatus,
    pub attempts: u32,
    /// Of the latest attempt.
    pub error: Option<String>,
    pub finished_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeliveryStatus {
    Pending,
    Delivered,
    Failed,
}

/// Lists alerts, newest first.
#[derive(Clone, Debug, Default)]
pub struct ListAlerts {
    pub name: Option<AlertName>,
    pub paging: Paging,
}

request!(ListAlerts => Page<Alert>, |self, core| {
    let (before, rows) = (self.paging.position()?.unwrap_or(Uuid::max()), self.paging.rows()?);
    let alerts = core.shared.db.list("list_alerts", &[&self.name.as_ref().map(AlertName::as_str), &before, &rows]).await?;
    Ok(self.paging.page(alerts, |alert: &Alert| alert.id.to_string()))
});
