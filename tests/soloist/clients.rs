//! Clients that are generated from the OpenAPI document.

use std::{fs, process::Command};

use crate::support::{servers::run, world::COMMAND, *};

/// It is checked against the generated types, and then run.
const TYPESCRIPT: &str = r#"
import { client } from "./client/client.gen.js";
import { type Deployment, type Event, events, followEvents, listEvents, publish } from "./client/index.js";

client.setConfig({ baseUrl: "URL" });
const body = { params: { run: "echo 42; echo '{}'; echo plain" } };
const { data } = await publish({ path: { app: "shop" }, body, throwOnError: true });
const told: string[] = [];
for await (const value of (await events({ path: { id: data.id }, query: { format: "json" } })).stream) {
  const item: Deployment | string = value;
  told.push(typeof item === "string" ? `line ${item}` : item.status);
}
for await (const value of (await followEvents({ query: { wait: "500ms" } })).stream) {
  const event: Event = value;
  told.push(event.type);
}
told.push(`${(await listEvents({ throwOnError: true })).data.items.length} listed`);
console.log(told.join());
"#;

const PYTHON: &str = r#"
from soloist_client import Client
from soloist_client.api.default import events, follow_events, list_events
from soloist_client.models import EventsFormat

client = Client("URL")
page = list_events.sync(client=client)
log = events.sync(page.items[0].data.id, client=client, format_=EventsFormat.JSON)
print(len(page.items), '"plain"' in log, follow_events.sync(client=client, wait="100ms").count("data: "))
"#;

#[actix::test]
async fn generated_clients_read_both_streams_as_they_declare_them() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    let write = |name: &str, text: &str| {
        fs::write(world.path(name), text.replace("\"URL\"", &format!("{:?}", a.url()))).unwrap()
    };
    let shell = |command: &str| run(Command::new("sh").args(["-ec", command]).current_dir(world.folder.path()));
    write("openapi.json", &a.get("/openapi.json").await.text);
    write("package.json", r#"{"type": "module"}"#);
    write("use.ts", TYPESCRIPT);
    write("use.py", PYTHON);
    let told = shell(
        "openapi-ts --silent --input ./openapi.json --output client
         tsc --strict --target es2024 --module esnext --moduleResolution bundler --outDir built use.ts
         find built -name '*.js' -exec sed -i -E \"s#from '(\\.[^']*)'#from '\\1.js'#; s#/client\\.js'#/client/index.js'#\" {} +
         node built/use.js",
    );
    let feed = "deployment.accepted,deployment.started,deployment.succeeded";
    assert_eq!(told.trim_prefix("building,"), format!("line 42,line {{}},line plain,succeeded,{feed},3 listed"));
    let generate = "openapi-python-client generate --path openapi.json --meta none --output-path soloist_client";
    assert_eq!(shell(&format!("{generate} >&2; python3 use.py")), "3 True 3");
}
