//! The far side of the HTTP orchestrator's protocol, with its own record of what it ran.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use super::{Answer, Far, Value, far::Call, json, text, until};

#[derive(Clone, Debug)]
pub struct RemoteBuild {
    pub id: String,
    pub app: String,
    pub fence: i64,
    pub began: Instant,
    /// From the param `millis`, or when it is ended.
    pub ends: Option<Instant>,
    pub result: &'static str,
    pub log: Vec<String>,
    pub puts: usize,
}

#[derive(Default)]
pub struct Record {
    /// In the order in which they began.
    pub builds: Vec<RemoteBuild>,
    places: HashMap<String, Option<usize>>,
}

impl Record {
    pub fn serve(&mut self, call: &Call) -> Answer {
        let (id, now) = (call.path.strip_prefix("/deployments/").unwrap(), Instant::now());
        let place = match (self.places.get(id), call.method.as_str()) {
            (Some(place), _) => *place,
            (None, "GET") => return Answer::new(404, ""),
            (None, "DELETE") => None,
            (None, _) => {
                let (app, fence, params) =
                    (text(&call.json["app"]).to_owned(), call.json["fence"].as_i64().unwrap(), &call.json["params"]);
                let ends = params["millis"].as_str().map(|millis| now + Duration::from_millis(millis.parse().unwrap()));
                let result = if params["fail"].is_null() { "succeeded" } else { "failed" };
                self.builds.push(RemoteBuild {
                    id: id.into(),
                    app,
                    fence,
                    began: now,
                    ends,
                    result,
                    log: Vec::new(),
                    puts: 0,
                });
                Some(self.builds.len() - 1)
            }
        };
        self.places.insert(id.into(), place);
        let Some(build) = place.map(|place| &mut self.builds[place]) else {
            return Answer::new(200, json!({ "status": "cancelled" }));
        };
        build.puts += usize::from(call.method == "PUT");
        if call.method == "DELETE" && build.ends.is_none_or(|end| end > now) {
            (build.ends, build.result) = (Some(now), "cancelled");
        }
        let status = if build.ends.is_some_and(|end| end <= now) { build.result } else { "building" };
        let log = call.query.get("log_after").map(|after| &build.log[after.parse::<usize>().unwrap()..]);
        Answer::new(200, json!({ "status": status, "log": log, "url": "https://example.com", "error": "it broke" }))
    }
}

pub struct Orchestrator {
    pub far: Far,
    pub record: Arc<Mutex<Record>>,
}

impl Orchestrator {
    pub fn start() -> Self {
        let this = Self { far: Far::start(), record: Arc::default() };
        this.mend();
        this
    }

    /// Follows the protocol again, after a test made it misbehave.
    pub fn mend(&self) {
        let record = self.record.clone();
        self.far.answer(move |call| record.lock().unwrap().serve(call));
    }

    pub fn setting(&self) -> String {
        format!("[publish]\nurl = '{}'\ntoken = 'orchestrator-token'\n", self.far.url)
    }

    pub fn builds(&self) -> Vec<RemoteBuild> {
        self.record.lock().unwrap().builds.clone()
    }

    pub async fn change(&self, deployment: &Value, change: impl Fn(&mut RemoteBuild)) {
        let apply = async || {
            self.record.lock().unwrap().builds.iter_mut().find(|build| build.id == deployment["id"]).map(&change)
        };
        until("the orchestrator has the build", apply).await;
    }

    pub async fn print(&self, deployment: &Value, line: &str) {
        self.change(deployment, |build| build.log.push(line.into())).await;
    }

    pub async fn end(&self, deployment: &Value) {
        self.change(deployment, |build| build.ends = Some(Instant::now())).await;
    }
}
