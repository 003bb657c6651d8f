// How each client is pointed at a server and at the fake model: its files under HOME, its variables and its arguments.
const prompt = "Call the tool.";

export const clients = {
  claude: (server, url) => ({
    files: { ".claude.json": { hasCompletedOnboarding: true, mcpServers: { probe: server } } },
    env: { ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: "dummy", CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1", ENABLE_TOOL_SEARCH: "false" },
    args: ["-p", prompt, "--allowedTools", "mcp__probe"],
  }),
  codex: (server, url) => ({
    files: {
      ".codex/config.toml": `model = "fake"
model_provider = "fake"
[model_providers.fake]
name = "fake"
base_url = "${url}/v1"
wire_api = "responses"
[mcp_servers.probe]
command = ${JSON.stringify(server.command)}
args = ${JSON.stringify(server.args)}
required = true
default_tools_approval_mode = "approve"
`,
    },
    args: ["exec", "--skip-git-repo-check", prompt],
  }),
  copilot: (server, url) => ({
    files: { ".copilot/mcp-config.json": { mcpServers: { probe: { type: "local", tools: ["*"], ...server } } } },
    env: { COPILOT_OFFLINE: "true", COPILOT_PROVIDER_BASE_URL: url + "/v1", COPILOT_MODEL: "fake" },
    args: ["--allow-all-tools", "-p", prompt],
  }),
  gemini: (server, url, project) => ({
    files: {
      ".gemini/settings.json": { security: { auth: { selectedType: "gemini-api-key" } }, privacy: { usageStatisticsEnabled: false }, mcpServers: { probe: server } },
      ".gemini/trustedFolders.json": { [project]: "TRUST_FOLDER" },
    },
    env: { GOOGLE_GEMINI_BASE_URL: url, GEMINI_API_KEY: "dummy" },
    args: ["--yolo", "--model", "gemini-2.5-flash", "-p", prompt],
  }),
  opencode: (server, url) => ({
    files: {
      ".config/opencode/opencode.json": {
        model: "fake/fake",
        provider: { fake: { npm: "@ai-sdk/openai-compatible", options: { baseURL: url + "/v1", apiKey: "dummy" }, models: { fake: {} } } },
        mcp: { probe: { type: "local", command: [server.command, ...server.args] } },
      },
    },
    env: { OPENCODE_DISABLE_AUTOUPDATE: "1", OPENCODE_DISABLE_MODELS_FETCH: "1", OPENCODE_DISABLE_DEFAULT_PLUGINS: "1", npm_config_offline: "true" },
    args: ["run", prompt],
  }),
  qwen: (server, url) => ({
    files: {
      ".qwen/settings.json": {
        security: { auth: { selectedType: "openai" } },
        privacy: { usageStatisticsEnabled: false },
        mcpServers: { probe: { ...server, alwaysLoadTools: true } },
      },
    },
    env: { OPENAI_BASE_URL: url + "/v1", OPENAI_API_KEY: "dummy", OPENAI_MODEL: "fake" },
    args: ["--yolo", "-p", prompt],
  }),
};
