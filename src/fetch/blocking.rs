//! Runs CPU-bound work outside the async worker threads.

use crate::Result;

/// Runs the CPU-bound `task` on the blocking thread pool. A panic fails only this request.
pub async fn run_blocking<T: Send + 'static>(
    task: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let span = tracing::Span::current();
    tokio::task::spawn_blocking(move || span.in_scope(task)).await?
}
