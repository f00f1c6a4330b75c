// POST /KEY claims a key. GET tells how many jobs were completed.
// Usage: node pg-boss-server.js HOST PORT DATABASE_URL [work]
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { PgBoss } from "pg-boss";

const [host, port, connectionString, works] = process.argv.slice(2);
const boss = await new PgBoss({ connectionString, max: 16 }).start();
await boss.createQueue("publish", { policy: "exclusive" });
let completed = 0;

createServer(async (request, response) => {
  if (request.method === "GET") return response.end(String(completed));
  const id = await boss.send("publish", {}, { singletonKey: request.url });
  response.statusCode = id ? 202 : 409;
  response.end(JSON.stringify({ id }));
}).listen(Number(port), host);

while (works) {
  const ids = (await boss.fetch("publish", { batchSize: 500 })).map((job) => job.id);
  await (ids.length ? boss.complete("publish", ids) : sleep(5));
  completed += ids.length;
}
