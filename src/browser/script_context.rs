//! Injects scripts into a page, and calls their functions.
//!
//! The *main-world* script runs among the page's own scripts, and is trusted only to decide when to
//! stop waiting. The *isolated-world* script runs in each frame, where the page cannot access or
//! modify it.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use chromiumoxide_cdp::cdp::browser_protocol::dom::{BackendNodeId, ResolveNodeParams};
use chromiumoxide_cdp::cdp::browser_protocol::page::{
    CreateIsolatedWorldParams, CreateIsolatedWorldReturns,
};
use chromiumoxide_cdp::cdp::js_protocol::runtime::{
    CallArgument, CallFunctionOnParams, EvaluateParams, ExecutionContextId, RemoteObjectId,
};
use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Tab;
use super::cdp::{CdpError, CdpResult};
use super::error_log::{ExceptionDetails, log_invalid_response, log_script_exception};
use super::script_function::ScriptFunction;
use crate::{Error, ErrorCode, Result};

/// Frames beyond this count still load, but are neither waited for nor interacted with.
pub(super) const MAX_ACTIVE_FRAMES: usize = 24;

const MAIN_WORLD_MODULES: &[&str] = &[
    include_str!("scripts/main_world/virtual_time.js"),
    include_str!("scripts/main_world/pending_tasks.js"),
    include_str!("scripts/main_world/observers.js"),
    include_str!("scripts/main_world/main.js"),
];

const ISOLATED_WORLD_MODULES: &[&str] = &[
    include_str!("scripts/isolated_world/dom.js"),
    include_str!("scripts/isolated_world/load_wait.js"),
    include_str!("scripts/isolated_world/placeholder.js"),
    include_str!("scripts/isolated_world/page_state.js"),
    include_str!("scripts/isolated_world/auto_scroll.js"),
    include_str!("scripts/isolated_world/controls.js"),
    include_str!("scripts/isolated_world/form_controls.js"),
    include_str!("scripts/isolated_world/stylesheets.js"),
    include_str!("scripts/isolated_world/prepare.js"),
    include_str!("scripts/isolated_world/pixel_check.js"),
    include_str!("scripts/isolated_world/fonts.js"),
];

/// Concatenates `modules` into one function body. Each `import` must be on a single line.
fn concatenate_modules(modules: &[&str]) -> String {
    let lines = modules.iter().flat_map(|module| module.lines()).map(str::trim_start);
    let code = lines.filter(|line| !line.starts_with("import "));
    code.flat_map(|line| [line.trim_start_matches("export "), "\n"]).collect()
}

pub(super) fn build_main_world_script(bridge_event_name: &str) -> String {
    format!(
        "(() => {{'use strict';\n{}installInstrumentation({})}})()",
        concatenate_modules(MAIN_WORLD_MODULES),
        json!(bridge_event_name)
    )
}

/// An expression that evaluates to an object with every [`ScriptFunction`].
static ISOLATED_WORLD_SCRIPT: LazyLock<String> = LazyLock::new(|| {
    let exports = ScriptFunction::ALL.iter().map(|function| function.get_name());
    format!(
        "(() => {{'use strict';\n{}return {{{}}}}})()",
        concatenate_modules(ISOLATED_WORLD_MODULES),
        exports.collect::<Vec<_>>().join(",")
    )
});

/// Returns a script that exercises both injected scripts on the warm-up page.
pub(super) fn build_warm_up_script(bridge_event_name: &str) -> String {
    let calls = "api.prepareSnapshot({name: 'x', maxElements: 99}); \
        api.findUnreadableWords('400', 'serif', ['tide'])";
    format!(
        "{}; const api = {}; {calls}",
        build_main_world_script(bridge_event_name),
        *ISOLATED_WORLD_SCRIPT
    )
}

/// Returns a name that no page can predict.
pub(super) fn generate_random_name() -> Result<String> {
    let random = getrandom::u64().map_err(|cause| {
        Error::new(ErrorCode::Io, format!("the system gave no random numbers: {cause}"))
    })?;
    Ok(format!("x{random:016x}"))
}

/// A reference to an object in the isolated world of a frame.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RemoteHandle {
    pub(super) object_id: RemoteObjectId,
}

pub enum ScriptArgument<'a> {
    Value(Value),
    Node(&'a RemoteHandle),
}

impl ScriptArgument<'_> {
    pub fn from_value(value: impl Serialize) -> Self {
        Self::Value(json!(value))
    }
}

#[derive(Clone)]
struct ScriptContext {
    document_id: u64,
    context_id: ExecutionContextId,
    exports: RemoteHandle,
}

#[derive(Default)]
pub(super) struct ScriptContextCache(Mutex<HashMap<String, ScriptContext>>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EvaluationResult {
    result: RemoteObject,
    exception_details: Option<ExceptionDetails>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RemoteObject {
    #[serde(default)]
    value: Value,
    object_id: Option<RemoteObjectId>,
}

impl EvaluationResult {
    /// Returns the result of `function_name`, or logs its exception.
    fn into_object(self, function_name: &'static str) -> CdpResult<RemoteObject> {
        match self.exception_details {
            Some(details) => Err(log_script_exception(function_name, details)),
            None => Ok(self.result),
        }
    }
}

impl RemoteObject {
    fn into_handle(self) -> Option<RemoteHandle> {
        self.object_id.map(|object_id| RemoteHandle { object_id })
    }
}

impl Tab {
    pub fn main_frame(&self) -> String {
        self.state().main_frame.clone()
    }

    /// Returns the main frame, then up to `max_subframes` others, the oldest documents first.
    pub fn list_frames(&self, max_subframes: usize) -> Vec<String> {
        let tab_state = self.state();
        let mut frames: Vec<_> = tab_state.frame_documents.iter().collect();
        frames.sort_by_key(|(frame, document)| {
            (**frame != tab_state.main_frame, **document == 0, **document)
        });
        frames
            .into_iter()
            .take(max_subframes.saturating_add(1))
            .map(|(frame, _)| frame.clone())
            .collect()
    }

    /// Calls the isolated-world export `function`. `arguments` are passed as values, never as
    /// source.
    pub async fn call_function<T: DeserializeOwned>(
        &self,
        frame: &str,
        function: ScriptFunction,
        arguments: &[ScriptArgument<'_>],
    ) -> CdpResult<T> {
        let result = self.invoke_function(frame, function, arguments, true).await?;
        serde_json::from_value(result.value).map_err(log_invalid_response::<T>)
    }

    /// Calls `function` in each active frame, and returns the successful results.
    pub async fn call_in_frames<T: DeserializeOwned>(
        &self,
        function: ScriptFunction,
        arguments: &[ScriptArgument<'_>],
    ) -> Vec<T> {
        let frames = self.list_frames(MAX_ACTIVE_FRAMES);
        let results =
            join_all(frames.iter().map(|frame| self.call_function(frame, function, arguments)))
                .await;
        results.into_iter().flatten().collect()
    }

    /// Calls a `function` that returns an element or null.
    pub async fn find_element(
        &self,
        frame: &str,
        function: ScriptFunction,
        arguments: &[ScriptArgument<'_>],
    ) -> Option<RemoteHandle> {
        self.invoke_function(frame, function, arguments, false).await.ok()?.into_handle()
    }

    /// Returns handles for the backend node IDs in `nodes`, which must all be in `frame`.
    pub async fn resolve_nodes(
        &self,
        frame: &str,
        nodes: impl IntoIterator<Item = i64>,
    ) -> CdpResult<Vec<Option<RemoteHandle>>> {
        #[derive(Deserialize)]
        struct ResolvedNode {
            object: RemoteHandle,
        }
        let context_id = self.get_script_context(frame).await?.context_id;
        let resolve = |node| {
            self.page_session().send_command::<ResolvedNode, _>(ResolveNodeParams {
                backend_node_id: Some(BackendNodeId::new(node)),
                execution_context_id: Some(context_id),
                ..Default::default()
            })
        };
        let commands: Vec<_> = nodes.into_iter().map(resolve).collect();
        Ok(join_all(commands)
            .await
            .into_iter()
            .map(|resolved| Some(resolved.ok()?.object))
            .collect())
    }

    pub(super) async fn load_isolated_world(&self) {
        let _ = self.get_script_context(&self.main_frame()).await;
    }

    /// Runs `debugger` in the isolated world as a separate task, and returns when that task ends.
    pub(super) async fn run_debugger_statement(&self) -> CdpResult<()> {
        let CreateIsolatedWorldReturns { execution_context_id } =
            self.create_isolated_world(&self.main_frame()).await?;
        self.page_session()
            .execute_command(EvaluateParams {
                context_id: Some(execution_context_id),
                ..EvaluateParams::new("debugger")
            })
            .await
    }

    async fn invoke_function(
        &self,
        frame: &str,
        function: ScriptFunction,
        arguments: &[ScriptArgument<'_>],
        by_value: bool,
    ) -> CdpResult<RemoteObject> {
        let argument = |argument: &ScriptArgument| match argument {
            ScriptArgument::Value(value) => {
                CallArgument { value: Some(value.clone()), ..Default::default() }
            }
            ScriptArgument::Node(node) => {
                CallArgument { object_id: Some(node.object_id.clone()), ..Default::default() }
            }
        };
        let exports = self.get_script_context(frame).await?.exports;
        let name = function.get_name();
        tracing::trace!(function = name, "script call");
        let call = CallFunctionOnParams {
            object_id: Some(exports.object_id),
            arguments: Some(arguments.iter().map(argument).collect()),
            return_by_value: Some(by_value),
            // A paused page settles no promise, not even a resolved one.
            await_promise: Some(function.is_async() && !self.state().is_paused),
            ..CallFunctionOnParams::new(format!(
                "function (...args) {{ return this.{name}(...args) }}"
            ))
        };
        self.page_session().send_command::<EvaluationResult, _>(call).await?.into_object(name)
    }

    async fn get_script_context(&self, frame: &str) -> CdpResult<ScriptContext> {
        let lock_cache = || self.script_contexts.0.lock().unwrap_or_else(PoisonError::into_inner);
        let document =
            self.state().frame_documents.get(frame).copied().ok_or(CdpError::CommandFailed)?;
        if let Some(script_context) =
            lock_cache().get(frame).filter(|script_context| script_context.document_id == document)
        {
            return Ok(script_context.clone());
        }
        let context_id = self.create_isolated_world(frame).await?.execution_context_id;
        let load = EvaluateParams {
            context_id: Some(context_id),
            ..EvaluateParams::new(ISOLATED_WORLD_SCRIPT.as_str())
        };
        let evaluation = self.page_session().send_command::<EvaluationResult, _>(load).await?;
        let exports = evaluation
            .into_object("(top level)")?
            .into_handle()
            .ok_or(CdpError::InvalidResponse)?;
        let script_context = ScriptContext { document_id: document, context_id, exports };
        lock_cache().insert(frame.to_owned(), script_context.clone());
        Ok(script_context)
    }

    async fn create_isolated_world(&self, frame: &str) -> CdpResult<CreateIsolatedWorldReturns> {
        let world_name = Some("isolated".to_owned());
        self.page_session()
            .send_command(CreateIsolatedWorldParams {
                world_name,
                ..CreateIsolatedWorldParams::new(frame.to_owned())
            })
            .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn script_functions_match_their_declarations() {
        let source = ISOLATED_WORLD_MODULES.concat();
        for function in ScriptFunction::ALL {
            let modifier = if function.is_async() { "async " } else { "" };
            let declaration = format!("\nexport {modifier}function {}(", function.get_name());
            assert!(source.contains(&declaration), "{declaration}");
        }
    }
}
