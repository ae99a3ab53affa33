//! The stdio transport: one JSON-RPC message per line.

use std::pin::pin;
use std::time::Duration;

use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::ServerInitializeError;
use rmcp::transport::Transport;
use rmcp::{RoleServer, ServiceExt};
use tokio::io::{self, AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::mpsc::{self, Receiver, Sender};

use super::McpServer;
use super::message::{MAX_MESSAGE_BYTES, MessageError, parse_message, strip_bom};
use crate::{Error, ErrorCode, Result};

/// How long running calls may continue after standard input has closed.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);
const CHANNEL_CAPACITY: usize = 16;
/// How much of the end of an oversized line is retained, to recover its `id`.
const TAIL_BYTES: usize = 1024;

/// Replaces the SDK's transport, which drops a line that is not valid JSON without a response.
struct ChannelTransport {
    messages: Receiver<ClientJsonRpcMessage>,
    output_lines: Sender<String>,
}

impl McpServer {
    /// Serves one client until standard input or standard output is closed.
    pub async fn serve_stdio(self) -> Result<()> {
        let (message_sender, messages) = mpsc::channel(CHANNEL_CAPACITY);
        let (output_lines, line_receiver) = mpsc::channel(CHANNEL_CAPACITY);
        let read_input = read_messages(message_sender, output_lines.clone());
        let input_closed = async {
            let _ = read_input.await;
            tokio::time::sleep(SHUTDOWN_TIMEOUT).await;
        };
        let mut output_closed = pin!(write_lines(line_receiver));
        let serve_client = async {
            match self.serve(ChannelTransport { messages, output_lines }).await {
                Ok(service) => Ok(service.waiting().await.map(drop)?),
                Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
                Err(cause) => Err(Error::new(
                    ErrorCode::InvalidArgument,
                    format!("the client's MCP initialization failed: {cause:.300}"),
                )),
            }
        };
        tokio::select! {
            biased;
            outcome = serve_client => {
                let _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, output_closed).await;
                outcome
            }
            _ = &mut output_closed => Ok(()),
            () = input_closed => Ok(()),
        }
    }
}

/// Sends valid lines of standard input to `messages`, and errors for the others to `output_lines`.
async fn read_messages(
    messages: Sender<ClientJsonRpcMessage>,
    output_lines: Sender<String>,
) -> io::Result<()> {
    let mut input = BufReader::new(io::stdin());
    while let Some(line) = read_bounded_line(&mut input).await? {
        let parsed = match strip_bom(&line).trim_ascii() {
            text if line.len() > MAX_MESSAGE_BYTES => {
                Err(MessageError::from_oversized(text).into())
            }
            [] => continue,
            text => parse_message(text),
        };
        match parsed {
            Ok(message) => messages.send(message).await.map_err(|_| io::ErrorKind::BrokenPipe)?,
            Err(error) if error.expects_response => {
                send_line(&output_lines, error.to_response().to_string()).await?;
            }
            Err(_) => {}
        }
    }
    Ok(())
}

/// Returns the next line, or `None` at the end of `input`. Of a line that is longer than
/// `MAX_MESSAGE_BYTES`, that many bytes and the last `TAIL_BYTES` are retained.
async fn read_bounded_line(input: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    while !line.ends_with(b"\n")
        && input.take(MAX_MESSAGE_BYTES as u64).read_until(b'\n', &mut line).await? > 0
    {
        if line.len() > MAX_MESSAGE_BYTES + TAIL_BYTES {
            line.drain(MAX_MESSAGE_BYTES..line.len() - TAIL_BYTES);
        }
    }
    Ok((!line.is_empty()).then_some(line))
}

async fn send_line(output_lines: &Sender<String>, line: String) -> io::Result<()> {
    output_lines.send(line + "\n").await.map_err(|_| io::ErrorKind::BrokenPipe.into())
}

async fn write_lines(mut lines: Receiver<String>) -> io::Result<()> {
    let mut output = io::stdout();
    while let Some(line) = lines.recv().await {
        output.write_all(line.as_bytes()).await?;
        output.flush().await?;
    }
    Ok(())
}

impl Transport<RoleServer> for ChannelTransport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let output_lines = self.output_lines.clone();
        async move { send_line(&output_lines, serde_json::to_string(&message)?).await }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.messages.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
