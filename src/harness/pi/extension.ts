// Runs inside pi for one launch. It tells tandem what pi does, and takes its settings from the
// variables that extension.rs names.
import { spawn } from "node:child_process";
import { readFileSync, realpathSync, renameSync, writeFileSync, writeSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import type { Readable } from "node:stream";
import { fileURLToPath } from "node:url";

// As much of pi's interface as is used here.
interface Context {
  cwd: string;
  model?: { provider: string; id: string; contextWindow: number };
  sessionManager: { getSessionId(): string; getSessionFile(): string | undefined };
  ui: { notify(text: string): void };
  abort(): void;
}
interface Message {
  role: string;
  timestamp: number;
  content?: string | object[];
  summary?: string;
}
interface Event {
  messages?: Message[];
  toolName?: string;
  input?: { path?: unknown };
  structuredContent?: { content?: object[] };
  oldLeafId?: string;
  status?: number;
  headers?: Record<string, string>;
  message?: { stopReason?: string; diagnostics?: object[] };
}
type Handler = (event: Event, context: Context) => object | void;
interface Pi {
  on(event: string, handler: Handler): void;
  appendEntry(type: string, data: object): void;
  getActiveTools(): string[];
  setActiveTools(names: string[]): void;
  registerMcpServer(name: string, config: object): void;
  registerTool(tool: {
    name: string;
    label: string;
    description: string;
    parameters: object;
    annotations: object;
    execute(id: string, input: object): Promise<object>;
  }): void;
  registerCommand(
    name: string,
    command: { description: string; handler(args: string, context: Context): Promise<void> },
  ): void;
}

const READING = ["read", "grep", "find", "ls"];
const CHANGING = ["bash", "edit", "write"];

const FETCH_TOOL = "mcp__tandem__fetch_result";

interface Server {
  command: string;
  args: string[];
}

// Node's own reader of lines also splits at characters that JSON leaves unescaped.
async function* lines(stream: Readable): AsyncGenerator<string> {
  let rest = "";
  for await (const chunk of stream.setEncoding("utf8")) {
    const pieces = (rest + chunk).split("\n");
    rest = pieces.pop() ?? "";
    yield* pieces;
  }
}

// Starts the server for one request, and returns that request's result.
async function request<Result>(server: Server, method: string, params: object): Promise<Result> {
  const child = spawn(server.command, server.args, { stdio: ["pipe", "pipe", "ignore"] });
  for (const part of [child, child.stdin]) part.on("error", () => {});
  const send = (message: object) => child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  const clientInfo = { name: "pi", version: "extension" };
  send({ id: 1, method: "initialize", params: { protocolVersion: "2025-06-18", capabilities: {}, clientInfo } });
  send({ method: "notifications/initialized" });
  send({ id: 2, method, params });
  try {
    for await (const line of lines(child.stdout)) {
      const { id, result, error } = JSON.parse(line);
      if (id === 2 && error) throw new Error(error.message);
      if (id === 2) return result;
    }
    throw new Error("tandem's server has ended without an answer");
  } finally {
    child.stdin.end();
  }
}

// Offers the server's only tool as one of the extension's, which pi keeps when MCP is off.
async function offerFetchTool(pi: Pi, server: Server): Promise<void> {
  type Listed = { name: string; description: string; inputSchema: object; annotations: object };
  type Called = { content: { text?: string }[]; isError?: boolean };
  const { tools } = await request<{ tools: Listed[] }>(server, "tools/list", {});
  const { name, description, inputSchema, annotations } = tools[0];
  pi.registerTool({
    name: FETCH_TOOL,
    label: `tandem/${name}`,
    description,
    parameters: inputSchema,
    annotations,
    async execute(_, input) {
      const { content, isError } = await request<Called>(server, "tools/call", { name, arguments: input });
      if (isError) throw new Error(content[0].text);
      return { content, details: {} };
    },
  });
}

// pi cuts the middle out of an MCP result of over 20 kB, though its own tools return more. It keeps the
// whole for scripts.
function keepFetchedWhole(pi: Pi): void {
  pi.on("tool_result", ({ toolName, structuredContent }) => {
    if (toolName === FETCH_TOOL && structuredContent?.content) {
      return { content: structuredContent.content, structuredContent };
    }
  });
}

function keepReadOnly(pi: Pi): void {
  const isHarmless = (tool = ""): boolean =>
    READING.includes(tool) || tool.startsWith("mcp__tandem__");
  let withheld: string[] = [];
  pi.on("session_start", () => {
    if (!process.env.TANDEM_PI_READ_ONLY) return;
    const tools = pi.getActiveTools();
    withheld = tools.filter((tool) => !isHarmless(tool));
    pi.setActiveTools([...new Set([...tools.filter(isHarmless), ...READING])]);
  });
  pi.on("tool_call", ({ toolName }) => {
    if (process.env.TANDEM_PI_READ_ONLY && !isHarmless(toolName)) {
      return { block: true, reason: "The conversation is read-only until the user types /allow-edits." };
    }
  });
  pi.registerCommand("allow-edits", {
    description: "End the read-only mode that came from another agent",
    async handler(_, context) {
      delete process.env.TANDEM_PI_READ_ONLY;
      pi.setActiveTools([...new Set([...pi.getActiveTools(), ...withheld])]);
      pi.appendEntry("tandem", { mayEdit: true });
      context.ui.notify("pi may change files again.");
      // pi-acp ends a prompt only at this event, which pi sends for no command. pi has taken over
      // process.stdout, and the notification has to get through that first.
      if (process.env.TANDEM_PI_EDITOR) setTimeout(() => writeSync(1, '{"type":"agent_settled"}\n'), 50);
    },
  });
}

interface DenyRule {
  tools: string[];
  // A regular expression for an absolute path.
  paths: string;
  wording: string;
}

// The path with its links followed, as far as it exists.
function realPath(path: string): string {
  try {
    return realpathSync(path);
  } catch {
    return path === dirname(path) ? path : join(realPath(dirname(path)), basename(path));
  }
}

function keepToDenyRules(pi: Pi, rules: DenyRule[]): void {
  pi.on("tool_call", ({ toolName = "", input }, { cwd }) => {
    if (typeof input?.path !== "string") return;
    // pi's tools take a path in these forms too.
    const given = input.path.replace(/^@/, "").replace(/^~(?=\/|$)/, () => homedir());
    const path = resolve(cwd, given.startsWith("file://") ? fileURLToPath(given) : given);
    const forbids = ({ tools, paths }: DenyRule): boolean =>
      tools.includes(toolName) && [path, realPath(path)].some((it) => new RegExp(paths, "is").test(it));
    const rule = rules.find(forbids);
    if (rule) return { block: true, reason: `The user's rule ${rule.wording} denies that.` };
  });
}

interface Note {
  since: number;
  text: string;
}

// Adds the changes in lent instructions to every request, as toolkit/dated_notes.rs describes. pi
// hands over a copy of the messages, so its session holds none of this.
function addNotes(pi: Pi, notes: Note[]): void {
  pi.on("context", ({ messages = [] }) => {
    const users = messages.filter(({ role }) => role === "user" || role === "compactionSummary");
    const texts = new Map<Message | undefined, string>();
    for (const { since, text } of notes) {
      texts.set(users.find(({ timestamp }) => timestamp >= since) ?? users.at(-1), text);
    }
    // Given a new list, pi would fold its later system messages into the first, and lose the cache.
    for (const [message, text] of texts) {
      if (!message) messages.push({ role: "user", timestamp: Date.now(), content: text });
      else if (message.role === "compactionSummary") message.summary += `\n\n${text}`;
      else if (Array.isArray(message.content)) message.content.push({ type: "text", text });
      else message.content += `\n\n${text}`;
    }
  });
}

function report(pi: Pi, file: string, reporter: string[]): void {
  const write = (context: Context, state: string): void => {
    const { sessionManager: session } = context;
    const text = JSON.stringify({ id: session.getSessionId(), path: session.getSessionFile(), state });
    try {
      writeFileSync(`${file}.new`, text);
      renameSync(`${file}.new`, file);
    } catch {
      // tandem has gone, and the transcript is all that it needs.
    }
  };
  const states: Record<string, string[]> = {
    idle: ["session_start", "agent_settled"],
    busy: ["agent_start", "session_before_compact"],
    asking: ["ui_prompt_start"],
    as_before: ["ui_prompt_end", "session_compact", "session_compact_failed"],
  };
  let isInTurn = false;
  for (const [state, events] of Object.entries(states)) {
    for (const event of events) {
      pi.on(event, (_, context) => {
        isInTurn = event === "agent_start" || (isInTurn && state !== "idle");
        write(context, state === "as_before" ? (isInTurn ? "busy" : "idle") : state);
      });
    }
  }
  for (const event of reporter.length ? ["session_start", "model_select"] : []) {
    pi.on(event, (_, { model }) => {
      if (!model) return;
      const child = spawn(reporter[0], reporter.slice(1), { stdio: ["pipe", "ignore", "ignore"] });
      for (const part of [child, child.stdin]) part.on("error", () => {});
      child.stdin.end(
        JSON.stringify({ model: `${model.provider}/${model.id}`, context_window: model.contextWindow }),
      );
    });
  }
  // pi itself records a move in the tree only with the next prompt.
  pi.on("session_tree", ({ oldLeafId }) => pi.appendEntry("tandem", { fromId: oldLeafId }));
}

// pi drops a refusal's headers, which alone may tell when a limit resets, and with some providers
// its status. They go among the failed answer's diagnostics, which no model gets.
function keepRefusals(pi: Pi): void {
  const isOfLimits = ([name]: string[]): boolean =>
    /^retry-after|rate-?limit|-reset|-used-percent$/i.test(name);
  let details: object | undefined;
  pi.on("before_provider_request", () => {
    details = undefined;
  });
  pi.on("after_provider_response", ({ status = 0, headers = {} }) => {
    const kept = Object.fromEntries(Object.entries(headers).filter(isOfLimits));
    details = status >= 400 ? { status, headers: kept } : undefined;
  });
  pi.on("message_end", ({ message }) => {
    if (!details || message?.stopReason !== "error") return;
    const added = { type: "tandem_response_failure", timestamp: Date.now(), details };
    details = undefined;
    return { message: { ...message, diagnostics: [...(message.diagnostics ?? []), added] } };
  });
}

// pi hides a failed answer before it tries again, and records nothing if it then does not.
function tellOfGivingUp(pi: Pi): void {
  let hasFailed = false;
  pi.on("message_end", ({ message }) => {
    hasFailed = message?.stopReason === "error";
  });
  pi.on("agent_settled", () => {
    if (hasFailed) pi.appendEntry("tandem", { gaveUp: true });
    hasFailed = false;
  });
}

// pi-acp starts none of the editor's MCP servers.
function addEditorsServers(pi: Pi, file: string): void {
  const { mcpServers }: { mcpServers: Record<string, object> } = JSON.parse(readFileSync(file, "utf8"));
  for (const [name, config] of Object.entries(mcpServers)) {
    // pi reports a handler that fails, and goes on with the next.
    pi.on("session_start", () => pi.registerMcpServer(name, { ...config, exposure: "direct" }));
  }
}

// With no interface, pi dies of SIGINT and leaves its command running.
function stopAtInterrupt(pi: Pi): void {
  let stop = (): void => process.exit(130);
  pi.on("agent_start", (_, context) => {
    stop = () => context.abort();
  });
  process.on("SIGINT", () => stop());
}

export default async function (pi: Pi): Promise<void> {
  const { TANDEM_PI_SERVER: server, TANDEM_PI_STATE: state, TANDEM_PI_REPORTER: reporter } = process.env;
  if (server) {
    const config: { args: string[] } = JSON.parse(server);
    pi.on("session_start", () => {
      const mayChange = pi.getActiveTools().some((tool) => CHANGING.includes(tool));
      const args = mayChange ? config.args : [...config.args, "--read-only"];
      pi.registerMcpServer("tandem", { ...config, args });
    });
    keepFetchedWhole(pi);
  }
  if (process.env.TANDEM_PI_FETCHER) {
    // pi has to start, and keep to the rules below, even if the server does not.
    await offerFetchTool(pi, JSON.parse(process.env.TANDEM_PI_FETCHER)).catch(() => {});
  }
  if (process.env.TANDEM_PI_EDITOR) addEditorsServers(pi, process.env.TANDEM_PI_EDITOR);
  // An editor always offers /allow-edits.
  if (process.env.TANDEM_PI_READ_ONLY || process.env.TANDEM_PI_EDITOR) keepReadOnly(pi);
  if (process.env.TANDEM_PI_DENIED) keepToDenyRules(pi, JSON.parse(process.env.TANDEM_PI_DENIED));
  if (process.env.TANDEM_PI_NOTES) addNotes(pi, JSON.parse(readFileSync(process.env.TANDEM_PI_NOTES, "utf8")));
  keepRefusals(pi);
  tellOfGivingUp(pi);
  if (state) report(pi, state, JSON.parse(reporter ?? "[]"));
  else stopAtInterrupt(pi);
}
