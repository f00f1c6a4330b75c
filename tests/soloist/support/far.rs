//! The far side of an HTTP service: it records each request, and answers as the test says.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use actix_web::{App, HttpRequest, HttpResponse, HttpServer, dev::ServerHandle, http::StatusCode, web};

use super::{Value, own_address, until};

#[derive(Clone, Debug)]
pub struct Call {
    pub at: Instant,
    pub method: String,
    pub path: String,
    pub query: HashMap<String, String>,
    pub headers: HashMap<String, String>,
    pub text: String,
    pub json: Value,
    pub answered: u16,
}

pub struct Answer {
    status: u16,
    body: String,
    headers: Vec<(&'static str, String)>,
    delay: Duration,
}

impl Answer {
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self { status, body: body.to_string(), headers: Vec::new(), delay: Duration::ZERO }
    }

    pub fn ok() -> Self {
        Self::new(200, "ok")
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    pub fn after(self, millis: u64) -> Self {
        Self { delay: Duration::from_millis(millis), ..self }
    }

    pub fn never() -> Self {
        Self::new(504, "").after(3_600_000)
    }
}

type Behaviour = Box<dyn FnMut(&Call) -> Answer + Send>;

pub struct Far {
    pub url: String,
    state: Arc<Mutex<(Behaviour, Vec<Call>)>>,
    server: ServerHandle,
}

impl Far {
    pub fn start() -> Self {
        Self::with(|_| Answer::ok())
    }

    pub fn with(behaviour: impl FnMut(&Call) -> Answer + Send + 'static) -> Self {
        let (address, state) = (own_address(), Arc::new(Mutex::new((Box::new(behaviour) as Behaviour, Vec::new()))));
        let (shared, (sender, started)) = (state.clone(), std::sync::mpsc::channel());
        let route = move || {
            let state = shared.clone();
            App::new()
                .app_data(web::PayloadConfig::new(1 << 24))
                .default_service(web::to(move |request, body| serve(state.clone(), request, body)))
        };
        // On a thread of its own, so that it answers while the test blocks.
        std::thread::spawn(move || {
            actix::System::new().block_on(async {
                let server = HttpServer::new(route)
                    .workers(1)
                    .keep_alive(Duration::from_secs(600))
                    .disable_signals()
                    .bind(address)
                    .unwrap()
                    .run();
                sender.send(server.handle()).unwrap();
                server.await
            })
        });
        Self { url: format!("http://{address}"), state, server: started.recv().unwrap() }
    }

    pub fn answer(&self, behaviour: impl FnMut(&Call) -> Answer + Send + 'static) {
        self.state.lock().unwrap().0 = Box::new(behaviour);
    }

    pub fn calls(&self) -> Vec<Call> {
        self.state.lock().unwrap().1.clone()
    }

    pub fn sink(&self, name: &str) -> String {
        format!("[[sinks]]\nname = '{name}'\nkind = 'webhook'\nurl = '{}'\n", self.url)
    }

    /// The alerts of this name that it took.
    pub fn taken(&self, name: &str) -> Vec<Value> {
        self.calls()
            .into_iter()
            .filter(|call| call.answered == 200 && call.json["name"] == name)
            .map(|call| call.json)
            .collect()
    }

    pub async fn takes(&self, name: &str, count: usize) -> Vec<Value> {
        let taken = until(&format!("{count} of {name} arrive"), async || {
            Some(self.taken(name)).filter(|taken| taken.len() >= count)
        })
        .await;
        assert_eq!(taken.len(), count, "{taken:?}");
        taken
    }
}

async fn serve(state: Arc<Mutex<(Behaviour, Vec<Call>)>>, request: HttpRequest, text: String) -> HttpResponse {
    let call = Call {
        at: Instant::now(),
        method: request.method().to_string(),
        path: request.path().into(),
        query: web::Query::<HashMap<String, String>>::from_query(request.query_string()).unwrap().0,
        headers: request
            .headers()
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_str().unwrap().into()))
            .collect(),
        json: serde_json::from_str(&text).unwrap_or_default(),
        text,
        answered: 0,
    };
    let answer = {
        let (behaviour, calls) = &mut *state.lock().unwrap();
        let answer = behaviour(&call);
        calls.push(Call { answered: answer.status, ..call });
        answer
    };
    if !answer.delay.is_zero() {
        tokio::time::sleep(answer.delay).await;
    }
    let mut response = HttpResponse::build(StatusCode::from_u16(answer.status).unwrap());
    for header in answer.headers {
        response.insert_header(header);
    }
    response.body(answer.body)
}

impl Drop for Far {
    fn drop(&mut self) {
        drop(self.server.stop(false));
    }
}
