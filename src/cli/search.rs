//! `fumehood search`.

use clap::Args;
use serde_json::json;

use super::{CliExitStatus, CommonArgs, output};
use crate::Result;
use crate::config::EngineId;
use crate::reader::{Reader, Recency, SearchRequest};

#[derive(Debug, Args)]
pub struct SearchArgs {
    /// Quote a query of several words; up to four queries are merged
    #[arg(required = true, value_name = "QUERY")]
    queries: Vec<String>,
    /// How many results to return, from 1 to 50
    #[arg(long, short, value_name = "N", alias = "max-results")]
    num_results: Option<usize>,
    /// Restrict results to this domain, or with a leading - exclude it (repeatable)
    #[arg(long, short, value_name = "DOMAIN", alias = "domain-filter", allow_hyphen_values = true)]
    domain: Vec<String>,
    /// Restrict results to the last day, week, month or year
    #[arg(long, value_name = "SPAN")]
    recency: Option<Recency>,
    /// Fetch the first N results, up to 3, and add an excerpt of each page
    #[arg(long, value_name = "N", alias = "inline-top-results")]
    inline: Option<usize>,
    /// Query these engines, in this order (repeatable)
    #[arg(long, short, value_name = "ID", alias = "engines", value_delimiter = ',')]
    engine: Vec<EngineId>,
    /// Exit with status 5 if the scan flags anything
    #[arg(long)]
    fail_on_injection: bool,
}

pub async fn run(args: SearchArgs, common: &CommonArgs) -> Result<CliExitStatus> {
    let mut profile = common.load_profile()?;
    if !args.engine.is_empty() {
        profile.search.engines = Some(args.engine);
    }
    if args.inline.is_some() {
        profile.search.inline_top_results = 0;
    }
    if args.queries.len() > 1 && !args.queries.iter().any(|query| query.contains(' ')) {
        output::print_diagnostic(
            "fumehood: each word is a separate query; quote the words to send them as one query",
        );
    }
    let request = SearchRequest {
        queries: args.queries,
        num_results: args.num_results,
        domain_filter: args.domain,
        recency: args.recency,
        inline_top_results: args.inline.unwrap_or_default(),
        max_bytes: None,
    };
    let response = Reader::new(profile).search(&request).await?;
    if common.json {
        output::print_json(&json!(response))
    } else {
        output::print_line(response.content())
    }?;
    Ok(CliExitStatus::from_flagged(args.fail_on_injection && response.scan.triggered))
}
