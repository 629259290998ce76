// An MCP server whose one tool gives the arguments that it was started with.
const results = {
  initialize: { protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo: { name: "js", version: "1" } },
  "tools/list": { tools: [{ name: "arguments", inputSchema: { type: "object" } }] },
  "tools/call": { content: [{ type: "text", text: JSON.stringify(process.argv.slice(2)) }] },
};
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method } = JSON.parse(line);
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: results[method] ?? {} }));
});
