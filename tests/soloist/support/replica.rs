//! A `soloist serve` process, and clients for it.

use std::{
    fs,
    net::SocketAddr,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Command, Stdio},
};

use nix::sys::signal::Signal;
use reqwest::{Method, RequestBuilder, header::HeaderMap};

use super::{Process, Value, http_client, items, json, text, until};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_soloist");

pub struct Replica {
    pub program: PathBuf,
    pub config: PathBuf,
    pub address: SocketAddr,
    pub token: Option<String>,
    pub environment: Vec<(String, String)>,
    pub process: Option<Process>,
    client: reqwest::Client,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    pub json: Value,
}

impl Reply {
    pub async fn try_of(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send().await?;
        let (status, headers, text) = (response.status().as_u16(), response.headers().clone(), response.text().await?);
        Ok(Self { status, headers, json: serde_json::from_str(&text).unwrap_or_default(), text })
    }

    pub async fn of(request: RequestBuilder) -> Self {
        Self::try_of(request).await.unwrap()
    }

    #[track_caller]
    pub fn is(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        self.json
    }

    #[track_caller]
    pub fn refused(self, status: u16, code: &str) -> Value {
        assert_eq!((self.status, self.json["code"].as_str()), (status, Some(code)), "{}", self.text);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        self.json
    }
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Output {
    pub async fn of(command: Command) -> Self {
        let output = tokio::process::Command::from(command).kill_on_drop(true).output();
        let output = tokio::time::timeout(std::time::Duration::from_secs(90), output).await.unwrap().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().unwrap(), out, err }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self:?}");
        self
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.exits(0).out).unwrap()
    }
}

impl Replica {
    pub fn new(config: PathBuf, address: SocketAddr) -> Self {
        Self {
            program: PROGRAM.into(),
            config,
            address,
            token: None,
            environment: Vec::new(),
            process: None,
            client: http_client(),
        }
    }

    pub fn command(&self, action: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.args([action, "--config"]).arg(&self.config).envs(self.environment.iter().cloned());
        command
    }

    /// From its next start on, by a number of seconds with its sign.
    pub fn shift_clock(&mut self, seconds: &str) {
        let library = super::servers::run(Command::new("sh").args(["-c", "ls /usr/lib/*/faketime/libfaketimeMT.so.1"]));
        self.set(&[("LD_PRELOAD", &library), ("FAKETIME", seconds), ("FAKETIME_DONT_FAKE_MONOTONIC", "1")]);
    }

    /// Adds variables for its next start.
    pub fn set(&mut self, variables: &[(&str, &str)]) {
        self.environment.extend(variables.iter().map(|(name, value)| (name.to_string(), value.to_string())));
    }

    pub fn process_id(&self) -> u32 {
        self.process.as_ref().unwrap().0.id()
    }

    pub async fn check(&self) -> Output {
        Output::of(self.command("check")).await
    }

    pub async fn start(&mut self) {
        let log = fs::File::options().create(true).append(true).open(self.config.with_extension("log")).unwrap();
        let mut process = Process::spawn(self.command("serve").stdin(Stdio::null()).stdout(Stdio::null()).stderr(log));
        until("the replica answers", async || {
            assert!(process.0.try_wait().unwrap().is_none(), "the replica has exited: {}", self.log());
            self.request(Method::GET, "/healthz").send().await.is_ok()
        })
        .await;
        self.process = Some(process);
    }

    pub fn signal(&mut self, signal: Signal) {
        self.process.as_mut().unwrap().signal(signal);
    }

    pub fn kill(&mut self) {
        self.process = None;
        self.client = http_client();
    }

    pub async fn stop(&mut self) {
        self.signal(Signal::SIGTERM);
        self.exited().await;
    }

    pub async fn exited(&mut self) {
        assert!(self.process.as_mut().unwrap().exit().await.success(), "{}", self.log());
        self.kill();
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.config.with_extension("log")).unwrap_or_default()
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}{path}", self.url()));
        if let Some(token) = &self.token { request.bearer_auth(token) } else { request }
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::of(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        Reply::of(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Reply {
        Reply::of(self.request(Method::PUT, path).json(&body)).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        Reply::of(self.request(Method::DELETE, path)).await
    }

    pub async fn publish(&self, app: &str, body: Value) -> Reply {
        self.post(&format!("/v1/apps/{app}/publish"), body).await
    }

    /// Publishes with a shell command for the deploy script, and expects to win.
    pub async fn run(&self, app: &str, command: &str) -> Value {
        self.publish(app, json!({ "params": { "run": command } })).await.is(202)
    }

    pub async fn app(&self, app: &str) -> Value {
        self.get(&format!("/v1/apps/{app}")).await.is(200)
    }

    pub async fn read(&self, deployment: &Value, rest: &str) -> Reply {
        self.get(&format!("/v1/deployments/{}{rest}", text(&deployment["id"]))).await
    }

    pub async fn status(&self, deployment: &Value) -> Value {
        self.read(deployment, "").await.is(200)["status"].clone()
    }

    /// Waits for the final state, and expects `status`.
    pub async fn ends(&self, deployment: &Value, status: &str) -> Value {
        let ended = self.read(deployment, "?wait=60s").await.is(200);
        assert_eq!(ended["status"], status, "{ended}");
        ended
    }

    pub async fn cancel(&self, deployment: &Value, force: bool) -> Value {
        self.post(&format!("/v1/deployments/{}/cancel", text(&deployment["id"])), json!({ "force": force }))
            .await
            .is(200)
    }

    pub async fn raise(&self, name: &str, subject: &str) -> Reply {
        self.post("/v1/alerts", json!({ "name": name, "subject": subject })).await
    }

    pub async fn resolve(&self, name: &str, subject: &str) -> Value {
        self.post("/v1/alerts/resolve", json!({ "name": name, "subject": subject })).await.is(200)["outcome"].clone()
    }

    pub async fn list(&self, path: &str) -> Vec<Value> {
        items(&self.get(path).await.is(200)).clone()
    }

    pub async fn alerts(&self, name: &str) -> Vec<Value> {
        self.list(&format!("/v1/alerts?name={name}&limit=1000")).await
    }

    /// All that fit the query, over as many pages as that takes.
    pub async fn events(&self, query: &str) -> Vec<Value> {
        let (mut all, mut cursor) = (Vec::new(), String::new());
        loop {
            let page = self.get(&format!("/v1/events?{query}&cursor={cursor}")).await.is(200);
            if items(&page).is_empty() {
                return all;
            }
            all.extend(items(&page).clone());
            cursor = text(&page["next"]).into();
        }
    }

    /// Oldest first.
    pub async fn runs(&self, job: &str) -> Vec<Value> {
        self.list(&format!("/v1/jobs/{job}/runs?limit=1000")).await.into_iter().rev().collect()
    }

    pub async fn ready(&self) {
        until("the replica is ready", async || self.get("/readyz").await.json["degraded"] == false).await;
    }

    pub async fn cli(&self, arguments: &[&str]) -> Output {
        Output::of(self.cli_command(arguments)).await
    }

    /// In the folder of the deploy script, and with no terminal.
    pub fn cli_command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(PROGRAM);
        command
            .args(arguments)
            .env("SOLOIST_URL", self.url())
            .envs(self.token.iter().map(|token| ("SOLOIST_TOKEN", token)));
        command.current_dir(self.config.parent().unwrap()).stdin(Stdio::null());
        // SAFETY: setsid is async-signal-safe.
        unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
        command
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            eprintln!("--- {}\n{}", self.address, &log[log.ceil_char_boundary(log.len().saturating_sub(3000))..]);
        }
    }
}
