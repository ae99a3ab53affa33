//! The specifications of all engines, in default priority order.

mod duckduckgo;
mod exa_mcp;
mod github;
mod google;
mod html;
mod keyed;
mod npm;
mod searxng;
mod specialised;
mod xai;

use super::engine::EngineSpec;

pub(super) use google::get_brightdata_zone;

/// Engines that require configuration come first, because the user chose them.
pub(super) static ENGINES: &[EngineSpec] = &[
    searxng::JSON,
    keyed::TAVILY,
    keyed::BRAVE,
    google::SERPER,
    keyed::EXA,
    keyed::PERPLEXITY,
    keyed::JINA,
    keyed::FIRECRAWL,
    keyed::KAGI,
    keyed::MOJEEK,
    keyed::SEARCH1API,
    keyed::TINYFISH,
    keyed::VALYU,
    google::BRIGHTDATA,
    google::SERPBASE,
    keyed::BOCHA,
    xai::XAI,
    exa_mcp::EXA_MCP,
    duckduckgo::HTML,
    specialised::WIKIPEDIA,
    specialised::STACKEXCHANGE,
    specialised::HACKERNEWS,
    github::GITHUB,
    npm::NPM,
    duckduckgo::INSTANT_ANSWER,
];

#[cfg(test)]
mod tests {
    use super::ENGINES;
    use crate::config::services::list_engine_ids;

    #[test]
    fn engines_match_service_registry() {
        let engine_ids: Vec<_> = ENGINES.iter().map(|engine| engine.service.id).collect();
        assert_eq!(engine_ids, list_engine_ids().collect::<Vec<_>>());
    }
}
