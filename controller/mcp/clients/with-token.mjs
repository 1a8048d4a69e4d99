// Passes requests on to a server on loopback with its bearer token added, which the conformance suite cannot send.
// Every other header goes through as it is. Usage: MCP_TOKEN=... node with-token.mjs OWN_PORT SERVER_PORT
import { createServer, request } from "node:http";

const [own, port] = process.argv.slice(2).map(Number);

createServer((asked, answer) => {
  const headers = { ...asked.headers, authorization: `Bearer ${process.env.MCP_TOKEN}` };
  const onward = request({ host: "127.0.0.1", port, method: asked.method, path: asked.url, headers }, (response) => {
    answer.writeHead(response.statusCode, response.headers).flushHeaders();
    response.pipe(answer);
  });
  onward.on("error", () => answer.destroy());
  answer.on("close", () => onward.destroy());
  asked.pipe(onward);
}).listen(own, "127.0.0.1", () => console.log("listening"));
