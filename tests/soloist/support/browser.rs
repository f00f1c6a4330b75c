//! Headless Chromium, driven over WebDriver.

use std::{fs::File, os::unix::process::CommandExt, process::Command};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::{Pid, geteuid},
};

use super::{Process, Replica, Reply, Value, World, http_client, json, text, until};

pub const ENTER: char = '\u{e007}';
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Browser {
    session: String,
    client: reqwest::Client,
    driver: Process,
}

impl Browser {
    pub async fn start(world: &World) -> Self {
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").env("TMPDIR", world.folder.path()).stdout(File::create(world.path("driver")).unwrap());
        let driver = Process::spawn(command.process_group(0));
        let port =
            |line: &String| line.split_once("successfully on port ")?.1.trim_end_matches('.').parse::<u16>().ok();
        let port = until("the driver listens", async || world.lines("driver").iter().find_map(port)).await;
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --no-proxy-server --window-size=1280,900";
        let only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*";
        let flags: Vec<_> =
            flags.split(' ').chain([only_loopback]).chain(geteuid().is_root().then_some("--no-sandbox")).collect();
        let mut this = Self { session: format!("http://127.0.0.1:{port}/session"), client: http_client(), driver };
        let session = this
            .call("", json!({ "capabilities": { "alwaysMatch": { "goog:chromeOptions": { "args": flags } } } }))
            .await;
        this.session = format!("{}/{}", this.session, text(&session["sessionId"]));
        this
    }

    async fn try_call(&self, path: &str, body: Value) -> Reply {
        Reply::of(self.client.post(format!("{}{path}", self.session)).json(&body)).await
    }

    pub async fn call(&self, path: &str, body: Value) -> Value {
        self.try_call(path, body).await.is(200)["value"].take()
    }

    pub async fn open(&self, replica: &Replica, view: &str) {
        self.call("/url", json!({ "url": format!("{}/#/{view}", replica.url()) })).await;
    }

    /// Opens a tab, and gives its handle.
    pub async fn new_tab(&self) -> Value {
        let tab = self.call("/window/new", json!({ "type": "tab" })).await;
        self.call("/window", tab.clone()).await;
        tab
    }

    pub async fn evaluate(&self, expression: &str) -> Value {
        self.call("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] })).await
    }

    pub async fn shows(&self, selector: &str, wanted: &str) {
        let read = format!("[...document.querySelectorAll({})].map(e => e.textContent).join('|')", json!(selector));
        until(&format!("{selector} shows {wanted}"), async || text(&self.evaluate(&read).await).contains(wanted)).await;
    }

    pub async fn has(&self, selector: &str) -> bool {
        self.evaluate(&format!("document.querySelector({}) !== null", json!(selector))).await == true
    }

    async fn find(&self, expression: &str) -> Value {
        until(expression, async || Some(self.evaluate(expression).await).filter(Value::is_object)).await
    }

    async fn button(&self, label: &str) -> Value {
        let all = "[...(document.querySelector('dialog') ?? document).querySelectorAll('button')]";
        self.find(&format!("{all}.find(button => button.textContent == {})", json!(label))).await
    }

    /// A view can redraw between finding a button and clicking it.
    pub async fn click(&self, label: &str) {
        let click = async || {
            self.try_call(&format!("/element/{}/click", text(&self.button(label).await[ELEMENT])), json!({}))
                .await
                .status
                == 200
        };
        until(&format!("{label} is clicked"), click).await;
    }

    pub async fn double_click(&self, label: &str) {
        let (down, up) = (json!({ "type": "pointerDown", "button": 0 }), json!({ "type": "pointerUp", "button": 0 }));
        let actions =
            json!([{ "type": "pointerMove", "origin": self.button(label).await, "x": 0, "y": 0 }, down, up, down, up]);
        self.call("/actions", json!({ "actions": [{ "type": "pointer", "id": "mouse", "actions": actions }] })).await;
    }

    pub async fn fill(&self, selector: &str, keys: &str) {
        let field = format!(
            "/element/{}",
            text(&self.find(&format!("document.querySelector({})", json!(selector))).await[ELEMENT])
        );
        self.call(&format!("{field}/clear"), json!({})).await;
        self.call(&format!("{field}/value"), json!({ "text": keys })).await;
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.driver.0.id() as i32), Signal::SIGKILL);
    }
}
