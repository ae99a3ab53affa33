//! Launches Chromium in a sandbox, and opens a blank tab that is ready to navigate.

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use chromiumoxide_cdp::cdp::browser_protocol::dom_snapshot::CaptureSnapshotParams;
use chromiumoxide_cdp::cdp::browser_protocol::{browser, emulation, network, page, target};
use chromiumoxide_cdp::cdp::js_protocol::debugger;
use chromiumoxide_cdp::cdp::js_protocol::runtime::EvaluateParams;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use serde::Deserialize;
use tokio::sync::{mpsc, watch};

use super::cdp::{CdpConnection, CdpResult};
use super::interception::InterceptedRequest;
use super::net_log::NetLogTrace;
use super::nss_database::{self, NssDatabase};
use super::script_context::{build_main_world_script, build_warm_up_script, generate_random_name};
use super::tab_state::{self, TabState};
use super::user_agent;
use crate::config::PageConfig;
use crate::net::WEBSOCKET_PROXY_IP;
use crate::sandbox::{HOME_DIRECTORY, PROXY_ADDRESS, Sandbox, SandboxProgram, SandboxSpec};
use crate::{Error, ErrorCode, Profile, Result};

const CHROMIUM_FLAGS: &[&str] = &[
    "--headless",
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--no-first-run",
    "--no-default-browser-check",
    // Without this, loopback addresses would bypass the proxy.
    "--proxy-bypass-list=<-loopback>",
    // Use fewer processes. Merged services have no seccomp filter of their own; renderers do.
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--in-process-gpu",
    "--enable-features=NetworkServiceInProcess2,TracingServiceInProcess",
    "--no-unsandboxed-zygote",
    "--disable-features=RenderDocument,BackForwardCache,ProactivelySwapBrowsingInstance,\
     SpareRendererForSitePerProcess,IsolateSandboxedIframes,OriginKeyedProcessesByDefault,\
     PaintHolding,HttpsUpgrades,Translate,OptimizationHints,MediaRouter,\
     NetworkTimeServiceQuerying,AutofillServerCommunication",
    // A sandbox holds no credentials to isolate, and without isolation one pause stops all frames.
    "--disable-site-isolation-trials",
    // Pages are laid out at full size, but not painted until a screenshot is needed.
    "--window-size=1,1",
    "--disable-frame-rate-limit",
    "--disable-gpu-vsync",
    "--disable-background-timer-throttling",
    "--disable-renderer-backgrounding",
    "--disable-ipc-flooding-protection",
    "--disable-blink-features=AutomationControlled",
    "--disable-background-networking",
    "--disable-component-update",
    "--component-updater=url-source=about:blank",
    "--disable-component-extensions-with-background-pages",
    "--disable-extensions",
    "--disable-default-apps",
    "--disable-sync",
    "--disable-breakpad",
    "--disable-quic",
    "--no-pings",
    "--block-new-web-contents",
    "--deny-permission-prompts",
    "--autoplay-policy=user-gesture-required",
    "--mute-audio",
    "--disable-audio-output",
    "--disable-audio-input",
    "--password-store=basic",
    // An image that animates between two screenshots would be mistaken for text pixels, so each
    // plays only once. The other values report a mouse, which sites detect through media queries.
    "--blink-settings=imageAnimationPolicy=1,primaryHoverType=2,availableHoverTypes=2,\
     primaryPointerType=4,availablePointerTypes=4",
    "--hide-scrollbars",
    "--force-color-profile=srgb",
];

/// A running browser that has loaded no page. Dropping it terminates its sandbox.
pub struct Browser {
    pub(super) connection: BrowserConnection,
    pub(super) listener: TcpListener,
    pub(super) intercepted_requests: mpsc::UnboundedReceiver<InterceptedRequest>,
    /// Started ahead of the first request.
    pub(super) trace: Option<NetLogTrace>,
}

pub(super) struct BrowserConnection {
    pub sandbox: Sandbox,
    /// The CDP session of the browser. `page_session` is that of its only tab.
    pub browser_session: CdpConnection,
    pub page_session: CdpConnection,
    pub tab_state: Arc<watch::Sender<TabState>>,
    /// The name of the events between the main-world and isolated-world scripts.
    pub bridge_event_name: String,
    pub renderer_ready: RendererReady,
    /// The command that enables painting of the whole viewport. `None` once it has been sent.
    pub paint_metrics: Mutex<Option<emulation::SetDeviceMetricsOverrideParams>>,
}

/// Resolves once the renderer has started and applied the settings. A request may be sent earlier.
pub(super) type RendererReady = Shared<BoxFuture<'static, CdpResult<()>>>;

impl Browser {
    pub(super) async fn launch(
        program: PathBuf,
        nss_database: impl Future<Output = Result<NssDatabase>>,
        profile: &Profile,
    ) -> Result<Self> {
        let is_shell = program.to_string_lossy().ends_with("shell");
        let mut spec = SandboxSpec::new(SandboxProgram::Browser(program), &profile.limits);
        spec.args.extend(CHROMIUM_FLAGS.iter().map(ToString::to_string));
        // The `socks` rule is the one that Chromium prefers for WebSockets.
        spec.args.push(format!(
            "--proxy-server=http=http://{PROXY_ADDRESS};https=http://{PROXY_ADDRESS};\
             socks=http://{WEBSOCKET_PROXY_IP}:{}",
            PROXY_ADDRESS.port()
        ));
        spec.args.extend(user_agent::build_launch_flags(&profile.page));
        spec.has_network = true;
        let (sandbox, streams) = if is_shell {
            // The shell opens the database at its first certificate, so it is built during startup.
            spec.files = nss_database::create_empty_database();
            let ((sandbox, streams), database) =
                tokio::try_join!(Sandbox::start(&spec), nss_database)?;
            nss_database::write_database(&sandbox, &database)?;
            (sandbox, streams)
        } else {
            spec.args.extend([
                format!("--user-data-dir={HOME_DIRECTORY}/profile"),
                "--incognito".into(),
            ]);
            spec.files = nss_database.await?;
            Sandbox::start(&spec).await?
        };

        let browser_session = CdpConnection::new(streams.input);
        let tab_state = Arc::new(watch::Sender::new(TabState::default()));
        let (request_sender, intercepted_requests) = mpsc::unbounded_channel();
        tokio::spawn(tab_state::run_event_loop(
            browser_session.clone(),
            streams.output,
            tab_state.clone(),
            request_sender,
        ));
        let (bridge_event_name, paint_metrics) =
            (generate_random_name()?, Mutex::new(Some(build_device_metrics(&profile.page, true))));
        let (tab, trace) = tokio::join!(
            open_tab(&browser_session, &tab_state, &bridge_event_name, &profile.page),
            NetLogTrace::start(browser_session.clone())
        );
        match (tab, streams.listener) {
            (Ok((page_session, renderer_ready)), Some(listener)) => Ok(Self {
                connection: BrowserConnection {
                    sandbox,
                    browser_session,
                    page_session,
                    tab_state,
                    bridge_event_name,
                    renderer_ready,
                    paint_metrics,
                },
                listener,
                intercepted_requests,
                trace: trace.ok(),
            }),
            _ => Err(diagnose_launch_failure(&sandbox).await),
        }
    }

    /// Runs layout, the injected scripts and a snapshot once, since each is slow only the first
    /// time.
    pub(super) async fn warm_up(&self) -> CdpResult<()> {
        let BrowserConnection {
            page_session, tab_state, bridge_event_name, renderer_ready, ..
        } = &self.connection;
        renderer_ready.clone().await?;
        let frame = tab_state.borrow().main_frame.clone();
        page_session.send_without_reply(page::SetDocumentContentParams::new(
            frame,
            include_str!("scripts/warm_up.html"),
        ));
        page_session
            .send_without_reply(EvaluateParams::new(build_warm_up_script(bridge_event_name)));
        page_session.execute_command(CaptureSnapshotParams::new(vec!["display".into()])).await
    }

    /// Makes a round trip to the renderer, since the exit of a process is reported with a delay.
    pub(super) async fn is_alive(&self) -> bool {
        self.connection.page_session.execute_command(EvaluateParams::new("1")).await.is_ok()
    }
}

/// No page has been loaded, so the browser's output contains no site-controlled text.
async fn diagnose_launch_failure(sandbox: &Sandbox) -> Error {
    let exit_result = tokio::time::timeout(std::time::Duration::from_secs(1), sandbox.wait()).await;
    if let Ok(Err(out_of_memory)) = exit_result {
        return out_of_memory;
    }
    let messages = sandbox.get_untrusted_stderr();
    let fatal = messages.lines().find(|line| line.contains("FATAL"));
    let last_message = fatal.or(messages.lines().last()).unwrap_or("it printed nothing");
    let message =
        format!("the browser did not start in its sandbox ({last_message}); run `fumehood doctor`");
    Error::new(ErrorCode::SandboxUnavailable, message)
}

async fn open_tab(
    browser_session: &CdpConnection,
    tab_state: &watch::Sender<TabState>,
    bridge_event_name: &str,
    settings: &PageConfig,
) -> CdpResult<(CdpConnection, RendererReady)> {
    #[derive(Deserialize)]
    struct BrowserVersion {
        product: String,
    }
    let version = browser_session.send_command::<BrowserVersion, _>(browser::GetVersionParams {});
    browser_session.send_without_reply(browser::SetDownloadBehaviorParams::new(
        browser::SetDownloadBehaviorBehavior::Deny,
    ));
    let create_target = target::CreateTargetParams::new("about:blank");
    let target_id = browser_session
        .send_command::<target::CreateTargetReturns, _>(create_target)
        .await?
        .target_id;
    let frame = target_id.inner().clone();
    let attach = target::AttachToTargetParams { target_id, flatten: Some(true) };
    let session_id =
        browser_session.send_command::<target::AttachToTargetReturns, _>(attach).await?.session_id;
    let page_session = browser_session.to_session(session_id.inner());
    let user_agent = user_agent::build_override(&version.await?.product, settings);
    tab_state.send_modify(|tab_state| {
        tab_state.attach_session(frame, page_session.clone(), user_agent.clone())
    });
    user_agent::attach_to_workers(browser_session);

    page_session.send_without_reply(build_device_metrics(settings, false));
    page_session.send_without_reply(user_agent);
    page_session.send_without_reply(emulation::SetFocusEmulationEnabledParams::new(true));
    // With loopback alone, a page would see `navigator.onLine` as false.
    page_session
        .send_without_reply(network::OverrideNetworkStateParams::new(false, 0.0, 1e9, -1.0));
    page_session.send_without_reply(network::EnableParams {
        max_total_buffer_size: Some(0),
        max_resource_buffer_size: Some(0),
        // Enough to distinguish polling from a series of queries to one URL.
        max_post_data_size: Some(8192),
        ..Default::default()
    });
    // A service worker's responses would bypass the interception of documents.
    page_session.send_without_reply(network::SetBypassServiceWorkerParams::new(true));
    page_session.send_without_reply(page::EnableParams::default());
    // The debugger can interrupt an infinite loop only if it was enabled beforehand.
    page_session.send_without_reply(debugger::EnableParams::default());
    page_session.send_without_reply(debugger::SetBreakpointsActiveParams::new(false));
    let script_added =
        page_session.execute_command(page::AddScriptToEvaluateOnNewDocumentParams::new(
            build_main_world_script(bridge_event_name),
        ));
    Ok((page_session, script_added.boxed().shared()))
}

/// Returns the viewport metrics reported to the page. It is painted at that size if `is_painted`.
fn build_device_metrics(
    &PageConfig { width, height, .. }: &PageConfig,
    is_painted: bool,
) -> emulation::SetDeviceMetricsOverrideParams {
    emulation::SetDeviceMetricsOverrideParams {
        screen_width: Some(width.into()),
        screen_height: Some(height.into()),
        dont_set_visible_size: Some(!is_painted),
        ..emulation::SetDeviceMetricsOverrideParams::new(width, height, 1.0, false)
    }
}
