# Runs the command that docs/reference/guard.md shows for a gateway from npm. It is here for the private network:
# that gateway listens on every address.

step a gateway from npm under guard
shown=$(grep -A1 '^    mcplc guard --restart -- npx supergateway' docs/reference/guard.md)
cd "$work/npm"
export PATH=$work/context:$PATH MCPLC_DIR=/run/supergateway HOME=/run/home npm_config_offline=true
bash -c "exec $shown" >/run/logs/supergateway 2>&1 &
guard=$!

# greet calls a tool in a new session, which it leaves open.
greet() {
	node --input-type=module --eval '
		import {Client} from "@modelcontextprotocol/sdk/client/index.js"
		import {StreamableHTTPClientTransport} from "@modelcontextprotocol/sdk/client/streamableHttp.js"
		const client = new Client({name: "test", version: "1"})
		await client.connect(new StreamableHTTPClientTransport(new URL("http://127.0.0.1:8000/mcp")))
		console.log(JSON.stringify(await client.callTool({name: "echo", arguments: {message: "hello"}})))
		process.exit()'
}
listens() { curl --silent http://127.0.0.1:8000/; }
copies() { pgrep --count --full '^node [^ ]*/mcp-server-everything$' || true; }
no_copies() { [ "$(copies)" = 0 ]; }
both_counted() { grep -E '^team-a/everything +2 +2 +2 ' <<<"$(mcplc usage --scope team-a)"; }

await listens
expect 'Echo: hello' greet
expect 'everything +team-a +ready' mcplc ps
expect '^1$' copies
kill -KILL "$(pgrep --full '^node [^ ]*/supergateway ')"
await no_copies
await listens
expect 'Echo: hello' greet
await both_counted # a call's line reaches the disk a moment after its reply
expect 'everything +team-a' mcplc stop --scope team-a
expect 'Echo: hello' greet
kill -TERM $guard
wait $guard || true
expect '^0$' copies
expect '^No servers' mcplc ps
