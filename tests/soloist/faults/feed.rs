//! A reader that moves between replicas, and rebuilds every app's state from the feed alone.

use std::{cell::Cell, collections::BTreeMap, time::Duration};

use crate::support::*;

#[derive(Default)]
pub struct Reader {
    cursor: String,
    pub events: Vec<Value>,
}

impl Reader {
    /// Tells whether it has caught up.
    async fn read(&mut self, client: &reqwest::Client, url: &str, query: &str) -> bool {
        let request = client.get(format!("{url}/v1/events?{query}&cursor={}", self.cursor));
        match Reply::try_of(request.timeout(Duration::from_secs(1))).await {
            Ok(reply) if reply.status != 503 => {
                let page = reply.is(200);
                self.cursor = text(&page["next"]).into();
                self.events.extend(items(&page).clone());
                items(&page).is_empty()
            }
            _ => false,
        }
    }

    pub async fn follow(&mut self, urls: &[String], seed: u64, done: &Cell<bool>) {
        let (client, mut random) = (http_client(), fastrand::Rng::with_seed(seed));
        while !done.get() {
            let query = format!("limit={}&wait={}ms", random.u32(1..60), random.u32(..2) * 300);
            self.read(&client, &urls[random.usize(..urls.len())], &query).await;
            pause(random.u64(..30)).await;
        }
    }

    pub async fn check(&mut self, replica: &Replica) {
        while !self.read(&http_client(), &replica.url(), "limit=1000").await {}
        let mut apps = BTreeMap::<&str, App>::new();
        for event in self.events.iter().filter(|event| text(&event["type"]).starts_with("deployment.")) {
            apps.entry(text(&event["app"])).or_default().apply(event);
        }
        assert_eq!(Vec::from_iter(apps.keys().copied()), each(&replica.list("/v1/apps").await, "app"));
        for (app, rebuilt) in apps {
            let (mut history, mut cursor) = (BTreeMap::new(), json!(""));
            while let Some(after) = cursor.as_str() {
                let page = replica.get(&format!("/v1/apps/{app}/deployments?limit=1000&cursor={after}")).await.is(200);
                history.extend(items(&page).iter().map(|item| (text(&item["id"]).to_owned(), item.clone())));
                cursor = page["next"].clone();
            }
            assert!(rebuilt.open.is_empty() && rebuilt.ended == history, "the feed differs from the history of {app}");
            assert_eq!(rebuilt.live, replica.app(app).await["live"], "the feed differs from the live release");
        }
    }
}

#[derive(Default)]
struct App {
    /// Whether each that has not ended has started.
    open: BTreeMap<String, bool>,
    ended: BTreeMap<String, Value>,
    live: Value,
}

impl App {
    fn apply(&mut self, event: &Value) {
        let (data, kind) = (&event["data"], text(&event["type"]).trim_prefix("deployment."));
        let id = text(&data["id"]).to_owned();
        let is_possible = match kind {
            "accepted" => !self.ended.contains_key(&id) && self.open.insert(id, false).is_none(),
            "started" => !self.open.values().any(|started| *started) && self.open.insert(id, true) == Some(false),
            _ => {
                if kind == "succeeded" {
                    self.live = data.clone();
                }
                self.ended.insert(id.clone(), data.clone());
                data["status"] == kind && self.open.remove(&id) == Some(data["started_at"].is_string())
            }
        };
        assert!(is_possible, "the feed differs from any true order at {event}");
    }
}

/// Makes the feed what a plain serial cursor would give: an event is passed over once a later id has been read.
/// Commits take up to 30 ms, as on a slow disk.
pub async fn use_serial_cursor(world: &World) {
    let source =
        world.sql(&format!("SELECT pg_get_functiondef('{}'::regproc)", world.function("sequence_events").await)).await;
    let broken = source[0]
        .replace("FROM new_events ORDER", "FROM new_events WHERE id > (SELECT last_value FROM serial_cursor) ORDER")
        .replace(
            "has_moved := FOUND;",
            "has_moved := FOUND; PERFORM setval('serial_cursor', max(id)) FROM unnest(v_ids) id;",
        );
    let slow = "CREATE SEQUENCE serial_cursor MINVALUE 0;
        CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(random() * 0.03); RETURN NULL; END';
        CREATE TRIGGER slow AFTER INSERT ON new_events FOR EACH ROW EXECUTE FUNCTION slow();";
    world.sql(&format!("{slow}{broken}")).await;
}
