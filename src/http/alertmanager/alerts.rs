//! Shows the incidents that fire as Alertmanager's alerts.

use std::collections::BTreeMap;

use actix_web::{HttpRequest, HttpResponse, get};
use serde::Deserialize;
use serde_json::{Value, json};
use soloist_actors::{Code, Incident, IncidentState, Labels, ListIncidents, Matcher};
use utoipa::IntoParams;

use super::{MAX_LISTED, answer, filters, page_after};
use crate::http::{Problem, Query, Session, query::flag};

/// It stands for the sink of an alert that no sink takes.
const NO_RECEIVER: &str = "soloist";

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    /// With false, leaves out those that are not silenced.
    #[serde(default, deserialize_with = "flag")]
    active: Option<bool>,
    /// With false, leaves out those that are.
    #[serde(default, deserialize_with = "flag")]
    silenced: Option<bool>,
    /// A regular expression for a sink's name.
    receiver: Option<String>,
}

async fn firing(session: Result<Session, Problem>, request: &HttpRequest) -> Result<Vec<Incident>, Problem> {
    let (session, Filter { active, silenced, receiver }) = (session?, Query::parse(request.query_string())?.0);
    let sink = receiver.filter(|pattern| !pattern.is_empty()).map(|pattern| Matcher::new("sink", true, true, pattern));
    let list = ListIncidents {
        state: Some(IncidentState::Firing),
        matchers: filters(request)?,
        sink,
        ..ListIncidents::default()
    };
    let (mut all, mut cursor) = (Vec::new(), None);
    loop {
        let page = session.send(ListIncidents { paging: page_after(cursor), ..list.clone() }).await?;
        all.extend(
            page.items
                .into_iter()
                .filter(|it| if it.silenced_by.is_empty() { active } else { silenced } != Some(false)),
        );
        if all.len() > MAX_LISTED {
            return Err(Problem::new(
                Code::TooLarge,
                format!("More than {MAX_LISTED} alerts fire. Add a filter, or read /v1/incidents."),
            ));
        }
        cursor = page.next;
        if cursor.is_none() {
            return Ok(all);
        }
    }
}

fn alert(incident: &Incident) -> Value {
    let Incident {
        key,
        name,
        subject,
        severity,
        message,
        labels,
        since,
        last_repeat_at,
        ends_at,
        sinks,
        silenced_by,
        ..
    } = incident;
    let texts = |pairs: &[(&str, &str)]| -> Labels {
        pairs
            .iter()
            .filter(|(_, text)| !text.is_empty())
            .map(|(name, text)| (name.to_string(), text.to_string()))
            .collect()
    };
    let own = || texts(&[("alertname", name.as_str()), ("subject", subject.as_str()), ("severity", severity.as_str())]);
    let (summary, description) = message.split_once('\n').unwrap_or((message, ""));
    let state = if silenced_by.is_empty() { "active" } else { "suppressed" };
    json!({
        "labels": labels.clone().unwrap_or_else(own),
        "annotations": texts(&[("summary", summary), ("description", description)]),
        "fingerprint": format!("{:016x}", key.as_u64_pair().0),
        "receivers": Vec::from_iter(sinks.iter().map(|sink| json!({ "name": sink }))),
        "startsAt": since, "updatedAt": last_repeat_at, "endsAt": ends_at,
        "status": { "state": state, "silencedBy": silenced_by, "inhibitedBy": [], "mutedBy": [] },
    })
}

/// List the alerts that fire, in Alertmanager's format
#[utoipa::path(params(Filter, ("filter" = Option<Vec<String>>, Query, description = "Matchers, such as host=\"a\"")), responses(
    (status = 200, body = Vec<Object>, description = "As Alertmanager gives them"),
    (status = "default", body = String, content_type = "application/json", description = "What went wrong"),
))]
#[get("/api/v2/alerts")]
pub(super) async fn get_alerts(session: Result<Session, Problem>, request: HttpRequest) -> HttpResponse {
    answer(firing(session, &request).await.map(|all| HttpResponse::Ok().json(Vec::from_iter(all.iter().map(alert)))))
}

/// List the same by sink and name
#[utoipa::path(params(Filter, ("filter" = Option<Vec<String>>, Query, description = "Matchers, such as host=\"a\"")), responses(
    (status = 200, body = Vec<Object>, description = "As Alertmanager gives them"),
    (status = "default", body = String, content_type = "application/json", description = "What went wrong"),
))]
#[get("/api/v2/alerts/groups")]
pub(super) async fn get_alert_groups(session: Result<Session, Problem>, request: HttpRequest) -> HttpResponse {
    answer(firing(session, &request).await.map(|all| {
        let mut groups = BTreeMap::<(&str, &str), Vec<Value>>::new();
        for incident in &all {
            for sink in incident.sinks.iter().map(|sink| sink.as_str()).chain(incident.sinks.is_empty().then_some(NO_RECEIVER)) {
                groups.entry((incident.name.as_str(), sink)).or_default().push(alert(incident));
            }
        }
        let group = |((name, sink), alerts)| json!({ "labels": { "alertname": name }, "routeLabels": {}, "receiver": { "name": sink }, "alerts": alerts });
        HttpResponse::Ok().json(Vec::from_iter(groups.into_iter().map(group)))
    }))
}
