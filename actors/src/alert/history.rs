//! The record of alerts, their duplicates and their deliveries.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::value::{AlertName, AlertStatus, Labels, Name, Paging, Rest, Severity, Subject};

/// An alert or a resolve that was accepted.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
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
    /// The silence that held it back. If it still fired at the end of that, it went out as a new alert.
    #[serde(default)]
    pub silenced_by: Option<Uuid>,
    pub deliveries: Vec<Delivery>,
}

/// How an alert fared at one sink.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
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
#[non_exhaustive]
pub enum DeliveryStatus {
    Pending,
    Delivered,
    Failed,
}

/// Lists alerts, newest first.
#[derive(Clone, Debug, Default)]
pub struct ListAlerts {
    pub name: Option<AlertName>,
    /// Only those whose delivery to this sink has failed.
    pub failed_at: Option<Name>,
    pub paging: Paging,
    #[doc(hidden)]
    pub _rest: Rest,
}

/// Sends failed deliveries again, under their ids. Name an alert, a sink or both.
#[derive(Clone, Debug, Default)]
pub struct RetryDeliveries {
    pub alert: Option<Uuid>,
    pub sink: Option<Name>,
    #[doc(hidden)]
    pub _rest: Rest,
}
