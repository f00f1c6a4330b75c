// Two workflows that do nothing. Usage: node restate-worker.js HOST PORT
import { createServer } from "node:http2";
import { createEndpointHandler, workflow } from "@restatedev/restate-sdk";

const services = ["Hold", "Cycle"].map((name) => workflow({ name, handlers: { run: async () => "done" } }));
createServer(createEndpointHandler({ services })).listen(Number(process.argv[3]), process.argv[2]);
