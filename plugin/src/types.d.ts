// The parts of DSH and of fumehood's responses that the plugin uses.

export type Json = Record<string, unknown>

export interface ContentBlock {
  type: string
  text?: string
  arguments?: unknown
  attachment?: unknown
}

export interface SessionEvent {
  type: string
  data?: { message?: { content?: ContentBlock[] | string } }
}

export interface Session {
  id: string
  header?: { parentSession?: string }
  requestHeader(): { config?: ModelRoute } | undefined
  snapshotEvents?(): Iterable<SessionEvent>
}

export interface ModelRoute {
  provider?: string
  model?: string
}

export interface Message {
  id: string
  role: 'user'
  content: ContentBlock[]
  source: { kind: string; form: 'notice'; summary: string }
}

export interface Agent {
  session: Session
  options?: ModelRoute
  steer(message: Message): unknown
}

/** The calling agent, and the signal that cancels its call. */
export interface CallContext {
  agent?: Agent
  signal?: AbortSignal
}

export interface ToolExecution extends CallContext {
  name: string
  callId: string
  arguments: unknown
}

export type ExecutionDecision = { kind: 'allow' } | { kind: 'deny' | 'ask'; reason?: string }

export interface ModelChunk {
  type: string
  text?: string
  reason?: { kind: string; failure?: { message?: string } }
}

export interface Services {
  agents: { get(id: string): Agent | undefined; currentInitiator(): Agent | undefined }
  approval: {
    effectivePolicy?(session: Session): string
    request(request: CallContext & { toolName: string; callId: string; reason: string }): Promise<string>
  }
  attachments: { saveImage(image: { data: Uint8Array; mediaType: string; name: string }): Promise<unknown> }
  credentials: { resolve(name: string): Promise<{ value: string } | undefined> }
  llm: { stream(request: Json): AsyncIterable<ModelChunk> }
}

export interface Events {
  'agent/created': (payload: { agent: Agent }) => void
  'session/event': (session: Session, event: SessionEvent) => void
  'tools/pre-execute': (execution: ToolExecution, next: () => Promise<ExecutionDecision>) => Promise<ExecutionDecision>
}

export interface Tool {
  name: string
  description: string
  parameters: Json
  output: { schema: Json; render(args: Json, value: ToolResponse): ContentBlock[] }
  timeoutMs: number
  isConcurrencySafe(args: Json): boolean
  execute(args: Json, execution: ToolExecution): Promise<ToolResponse>
}

export interface Provider {
  id: string
  available(): boolean
}

export interface Context {
  get<Name extends keyof Services>(name: Name): Services[Name] | undefined
  on<Name extends keyof Events>(name: Name, listener: Events[Name]): unknown
  effect(start: () => () => void): unknown
  systemPrompt: { section(section: { name: string; order: number; text: string }): unknown }
  tools: {
    register(tool: Tool): unknown
    guard(check: (execution: ToolExecution) => string | undefined): unknown
  }
  web: {
    registerFetchProvider(
      provider: Provider & { fetch(request: { url: string }, signal?: AbortSignal): Promise<Json> },
    ): unknown
    registerSearchProvider(
      provider: Provider & {
        search(request: { query: string; maxResults?: number }, signal?: AbortSignal): Promise<Json>
      },
    ): unknown
  }
}

export interface InjectionScan {
  triggered: boolean
  canary: string
  findings: { id: string; severity: string; where: string }[]
}

/** The result for one page or search, with only the members that a model may see. */
export interface ContentResult {
  url?: string
  statusCode?: number
  body: { kind: 'text'; content: string }
  truncated: boolean
  cached?: boolean
  nextOffset?: number | null
  injectionScan: InjectionScan
  flaggedSpans?: string
  notInSource?: boolean
}

export interface FetchFailure {
  url?: string
  error: { code: string; message: string }
}

export type ResultOrFailure = ContentResult | FetchFailure

export type ToolResponse = (ContentResult | { results: ResultOrFailure[] }) & { screenshots?: unknown[] }

export interface ImageBlock {
  type: 'image'
  data: string
  mimeType: string
}

export interface McpToolResult {
  content: (ImageBlock | { type: 'text'; text: string })[]
  structuredContent: ToolResponse
  isError?: boolean
}
