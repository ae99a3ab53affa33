//! `fumehood mcp`.

use std::io::{self, IsTerminal};

use clap::Args;

use super::{CliExitStatus, CommonArgs, output};
use crate::Result;
use crate::mcp::{McpHttpServer, McpServer};
use crate::reader::Reader;

#[derive(Debug, Args)]
pub struct McpArgs {
    /// Serve Streamable HTTP, on loopback unless ADDR names another host. Clients must send the
    /// token in $FUMEHOOD_TOKEN
    #[arg(long, value_name = "ADDR", num_args = 0..=1, default_missing_value = "127.0.0.1:8377")]
    http: Option<String>,
}

pub async fn run(args: &McpArgs, common: &CommonArgs) -> Result<CliExitStatus> {
    let reader = Reader::new(common.load_profile()?);
    match &args.http {
        Some(address) => {
            let http_server = McpHttpServer::bind(address, &reader.profile().mcp).await?;
            output::print_diagnostic(&format!(
                "fumehood: listening on http://{}/mcp",
                http_server.address()
            ));
            http_server.serve(McpServer::new(reader)).await;
        }
        None => {
            if io::stdin().is_terminal() {
                output::print_diagnostic(
                    "fumehood: waiting for an MCP client on standard input; Ctrl-D ends",
                );
            }
            McpServer::new(reader).serve_stdio().await?;
        }
    }
    Ok(CliExitStatus::Success)
}
