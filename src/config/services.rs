//! The registry of external services: their names in the settings, base URLs and key variables.

/// The name in `[endpoints]` and the default base URL of each service that a fetch uses.
pub(super) const FETCH_ENDPOINTS: &[(&str, &str)] = &[
    ("github", "https://github.com"),
    ("github_api", "https://api.github.com"),
    ("youtube", "https://www.youtube.com"),
    ("jina_reader", "https://r.jina.ai"),
    ("exa_mcp", "https://mcp.exa.ai/mcp"),
];

/// The settings of one search engine. The `search` module defines its requests and responses.
#[derive(Debug)]
pub struct SearchService {
    /// The name in `search.engines`, `search.exclude` and `[keys]`.
    pub id: &'static str,
    /// The name in `[endpoints]`.
    pub endpoint_name: &'static str,
    /// The built-in base URL; empty if there is none, or if `FETCH_ENDPOINTS` has it. `{language}`
    /// is replaced with `search.wikipedia_language`.
    pub base_url: &'static str,
    /// The environment variables that may contain the API key.
    pub key_variables: &'static [&'static str],
}

impl SearchService {
    /// Creates a service whose `endpoint_name` equals `id`.
    pub const fn new(
        id: &'static str,
        base_url: &'static str,
        key_variables: &'static [&'static str],
    ) -> Self {
        Self { id, endpoint_name: id, base_url, key_variables }
    }
}

pub const SEARXNG: SearchService = SearchService::new("searxng", "", &[]);
pub const TAVILY: SearchService =
    SearchService::new("tavily", "https://api.tavily.com", &["TAVILY_API_KEY"]);
pub const BRAVE: SearchService = SearchService::new(
    "brave",
    "https://api.search.brave.com",
    &["BRAVE_API_KEY", "BRAVE_SEARCH_API_KEY"],
);
pub const SERPER: SearchService =
    SearchService::new("serper", "https://google.serper.dev", &["SERPER_API_KEY"]);
pub const EXA: SearchService = SearchService::new("exa", "https://api.exa.ai", &["EXA_API_KEY"]);
pub const PERPLEXITY: SearchService =
    SearchService::new("perplexity", "https://api.perplexity.ai", &["PERPLEXITY_API_KEY"]);
pub const JINA: SearchService = SearchService::new("jina", "https://s.jina.ai", &["JINA_API_KEY"]);
pub const FIRECRAWL: SearchService =
    SearchService::new("firecrawl", "https://api.firecrawl.dev", &["FIRECRAWL_API_KEY"]);
pub const KAGI: SearchService = SearchService::new("kagi", "https://kagi.com", &["KAGI_API_KEY"]);
pub const MOJEEK: SearchService =
    SearchService::new("mojeek", "https://www.mojeek.com", &["MOJEEK_API_KEY"]);
pub const SEARCH1API: SearchService = SearchService::new(
    "search1api",
    "https://api.search1api.com",
    &["SEARCH1API_API_KEY", "SEARCH1API_KEY"],
);
pub const TINYFISH: SearchService =
    SearchService::new("tinyfish", "https://api.search.tinyfish.ai", &["TINYFISH_API_KEY"]);
pub const VALYU: SearchService =
    SearchService::new("valyu", "https://api.valyu.ai", &["VALYU_API_KEY"]);
pub const BRIGHTDATA: SearchService =
    SearchService::new("brightdata", "https://api.brightdata.com", &["BRIGHTDATA_API_KEY"]);
pub const SERPBASE: SearchService =
    SearchService::new("serpbase", "https://api.serpbase.dev", &["SERPBASE_API_KEY"]);
pub const BOCHA: SearchService =
    SearchService::new("bocha", "https://api.bocha.cn", &["BOCHA_API_KEY"]);
pub const XAI: SearchService = SearchService::new("xai", "https://api.x.ai", &["XAI_API_KEY"]);
pub const EXA_MCP: SearchService = SearchService::new("exa_mcp", "", &[]);
pub const DUCKDUCKGO: SearchService =
    SearchService::new("duckduckgo", "https://html.duckduckgo.com", &[]);
pub const WIKIPEDIA: SearchService =
    SearchService::new("wikipedia", "https://{language}.wikipedia.org", &[]);
pub const STACKEXCHANGE: SearchService =
    SearchService::new("stackexchange", "https://api.stackexchange.com", &[]);
pub const HACKERNEWS: SearchService =
    SearchService::new("hackernews", "https://hn.algolia.com", &[]);
pub const GITHUB: SearchService = SearchService {
    endpoint_name: "github_api",
    ..SearchService::new("github", "", &["GITHUB_TOKEN", "GH_TOKEN"])
};
pub const NPM: SearchService = SearchService::new("npm", "", &[]);
pub const DUCKDUCKGO_INSTANT: SearchService =
    SearchService::new("duckduckgo_instant", "https://api.duckduckgo.com", &[]);

const SEARCH_SERVICES: &[SearchService] = &[
    SEARXNG,
    TAVILY,
    BRAVE,
    SERPER,
    EXA,
    PERPLEXITY,
    JINA,
    FIRECRAWL,
    KAGI,
    MOJEEK,
    SEARCH1API,
    TINYFISH,
    VALYU,
    BRIGHTDATA,
    SERPBASE,
    BOCHA,
    XAI,
    EXA_MCP,
    DUCKDUCKGO,
    WIKIPEDIA,
    STACKEXCHANGE,
    HACKERNEWS,
    GITHUB,
    NPM,
    DUCKDUCKGO_INSTANT,
];

/// Returns the ID of every search engine.
pub fn list_engine_ids() -> impl Iterator<Item = &'static str> {
    SEARCH_SERVICES.iter().map(|service| service.id)
}

/// Returns every name that the `[endpoints]` table accepts.
pub(super) fn list_endpoint_names() -> impl Iterator<Item = &'static str> {
    let search_names = SEARCH_SERVICES.iter().map(|service| service.endpoint_name);
    FETCH_ENDPOINTS.iter().map(|(name, _)| *name).chain(search_names)
}

/// Returns each service name in the `[keys]` table, with its environment variables.
pub fn list_keyed_services() -> impl Iterator<Item = (&'static str, &'static [&'static str])> {
    let services = SEARCH_SERVICES.iter().map(|service| (service.id, service.key_variables));
    services.filter(|(_, variables)| !variables.is_empty())
}
