//! Runs a program in a sandbox to completion.

use std::net::TcpListener;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{IsolationReport, Sandbox, SandboxSpec, SandboxStreams, SandboxTmpfs};
use crate::{Error, ErrorCode, Result};

#[derive(Debug)]
pub struct SandboxOutput {
    /// 128 plus the signal number if a signal killed the program.
    pub exit_code: i32,
    pub untrusted_stdout: Vec<u8>,
    /// Only the tail of standard error.
    pub untrusted_stderr: String,
    pub tmpfs: SandboxTmpfs,
    pub isolation: IsolationReport,
}

/// Writes `input` to the program and collects up to `max_bytes` of output. If `spec` enables the
/// network, `serve` receives the proxy's listener before the program can use it. There is no
/// timeout: dropping the future terminates the sandbox.
pub async fn run_program(
    spec: &SandboxSpec,
    input: &[u8],
    max_bytes: u64,
    serve: impl FnOnce(TcpListener),
) -> Result<SandboxOutput> {
    let (sandbox, SandboxStreams { input: mut stdin, output, listener }) =
        Sandbox::start(spec).await?;
    listener.map(serve);
    let write_input = async move {
        // A program may stop reading early; its exit code reports whether it failed.
        let _ = stdin.write_all(input).await;
        Ok(())
    };
    let read_output = async {
        let mut bytes = Vec::new();
        let _ = output.take(max_bytes.saturating_add(1)).read_to_end(&mut bytes).await;
        if bytes.len() as u64 > max_bytes {
            let message = format!("the output exceeds {max_bytes} bytes; request a part of it");
            return Err(Error::new(ErrorCode::TooLarge, message));
        }
        Ok(bytes)
    };
    let ((), untrusted_stdout) = tokio::try_join!(write_input, read_output)?;
    Ok(SandboxOutput {
        exit_code: sandbox.wait().await?,
        untrusted_stdout,
        untrusted_stderr: sandbox.get_untrusted_stderr(),
        isolation: sandbox.isolation,
        tmpfs: sandbox.tmpfs,
    })
}
