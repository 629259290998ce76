// The official TypeScript clients. Usage: node client.mjs PLAN, run from a folder whose node_modules has them.
const { major, url, command, calls } = JSON.parse(process.argv.at(-1));
const load = async (...names) => Object.assign({}, ...(await Promise.all(names.map((name) => import(name)))));
const sdk = await (major === 1
  ? load(...["index", "stdio", "streamableHttp"].map((name) => `@modelcontextprotocol/sdk/client/${name}.js`))
  : load("@modelcontextprotocol/client", "@modelcontextprotocol/client/stdio"));

const client = new sdk.Client({ name: "test", version: "1" }, major === 1 ? {} : { versionNegotiation: { mode: "auto" } });
await client.connect(
  url
    ? new sdk.StreamableHTTPClientTransport(new URL(url))
    : new sdk.StdioClientTransport({ command, args: ["stdio"], env: process.env }),
);
const texts = [];
for (const [name, input] of calls) {
  await client.listTools();
  texts.push((await client.callTool({ name, arguments: input })).content[0].text);
}
const names = (await client.listTools()).tools.map((tool) => tool.name);
console.log(JSON.stringify({ names, texts, version: client.getNegotiatedProtocolVersion?.() }));
await client.close();
