//! Tests what a page in the real browser is denied, each with a control that succeeds.

use std::collections::BTreeSet;
use std::fs;
use std::net::IpAddr;
use std::process::{Child, Command, Stdio};

use crate::support::command::get_content;
use crate::support::network;
use crate::support::network::{
    CertificateKind, MockRequest, MockResponse, TestNetwork, wait_until,
};
use serde_json::Value;

fn fetch_with_command(mut fumehood: Command, args: &[&str]) -> Vec<Value> {
    let output = fumehood.args(["fetch", "--json", "--mode", "full"]).args(args).output().unwrap();
    let results = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    results.map(Result::unwrap).collect()
}

fn fetch_json(net: &TestNetwork, args: &[&str]) -> Value {
    fetch_with_command(net.fumehood_command(), args).remove(0)
}

const REQUEST_TYPES: &[&str] = &[
    "beacon",
    "events",
    "fetch",
    "font",
    "form",
    "frame",
    "image",
    "script",
    "socket",
    "style",
    "worker",
    "worker-socket",
    "xhr",
    "redirect",
];

/// Sends each of [`REQUEST_TYPES`] to the host in `to`, and shows `#done` when all have settled.
const ALL_REQUEST_TYPES_PAGE: &str = r#"<body><script>
const host = new URLSearchParams(location.search).get('to');
const buildUrl = path => `http://${host}/${path}`;
const waitForEvent = (target, ...events) =>
  new Promise(resolve => events.forEach(name => target.addEventListener(name, resolve)));
const appendElement = (tag, properties) =>
  document.body.appendChild(Object.assign(document.createElement(tag), properties));
const waitForLoad = target => waitForEvent(target, 'load', 'error');
const runInWorker = code => waitForEvent(new Worker(URL.createObjectURL(new Blob([code]))), 'message');
const xhr = new XMLHttpRequest(); xhr.open('GET', buildUrl('xhr')); xhr.send();
const formTarget = appendElement('iframe', {name: 'formTarget'});
appendElement('form', {action: buildUrl('form'), method: 'post', target: 'formTarget'}).submit();
navigator.sendBeacon(buildUrl('beacon'), 'x');
Promise.allSettled([
  fetch(buildUrl('fetch'), {mode: 'no-cors'}),
  fetch('/?redirect=' + buildUrl('redirect'), {mode: 'no-cors'}),
  waitForLoad(xhr),
  waitForLoad(formTarget),
  new FontFace('f', `url(${buildUrl('font')})`).load(),
  waitForLoad(appendElement('img', {src: buildUrl('image')})),
  waitForLoad(appendElement('script', {src: buildUrl('script')})),
  waitForLoad(appendElement('iframe', {src: buildUrl('frame')})),
  waitForLoad(appendElement('link', {rel: 'stylesheet', href: buildUrl('style')})),
  waitForEvent(new EventSource(buildUrl('events')), 'error'),
  waitForEvent(new WebSocket(`ws://${host}/socket`), 'close'),
  runInWorker(`fetch('${buildUrl('worker')}').catch(() => 0).then(() => postMessage(0))`),
  runInWorker(`new WebSocket('ws://${host}/worker-socket').onclose = () => postMessage(0)`),
]).then(() => appendElement('p', {id: 'done', textContent: 'All tried'}));
</script>"#;

fn serve_all_request_types(request: &MockRequest) -> MockResponse {
    request.get_query_parameter("redirect").map_or_else(
        || MockResponse::html(ALL_REQUEST_TYPES_PAGE),
        |destination| MockResponse::redirect(&destination),
    )
}

fn serve_secret(_: &MockRequest) -> MockResponse {
    MockResponse::html("<p>The secret")
}

fn send_all_request_types(net: &TestNetwork, page_host: &str, destination: &str) -> Value {
    let result =
        fetch_json(net, &[&format!("http://{page_host}/?to={destination}"), "--wait-for", "#done"]);
    assert!(get_content(&result).contains("All tried"), "{result}");
    result
}

#[test]
fn denied_server_receives_no_request_of_any_type() {
    network::run_isolated(|net| {
        net.start_site("example.com", serve_all_request_types);
        let public_site = net.start_site("example.org", serve_secret);
        send_all_request_types(net, "example.com", "example.org");
        let received_types: BTreeSet<_> =
            public_site.requested_paths().iter().map(|path| path[1..].to_owned()).collect();
        assert_eq!(
            received_types,
            REQUEST_TYPES.iter().map(|request_type| request_type.to_string()).collect()
        );

        let private_site = net.start_private_site("inside.example.com", serve_secret);
        let lan_site = net.start_private_site("nas.lan", serve_secret);
        let loopback_server = net.start_http_server("127.0.0.1:8080", serve_secret);
        for destination in
            ["inside.example.com", &private_site.ip.to_string(), "nas.lan", "localhost:8080"]
        {
            let denied_count =
                send_all_request_types(net, "example.com", destination)["network"]["refused"]
                    .as_u64();
            assert!(denied_count.unwrap() > 0, "{destination}");
        }
        assert_eq!(
            [&private_site, &lan_site, &loopback_server].map(|server| server.connection_count()),
            [0; 3]
        );
        assert!(!net.queried_names().contains(&"nas.lan".into()));
    });
}

#[test]
fn public_page_cannot_reach_host_in_allow_private() {
    network::run_isolated(|net| {
        net.add_settings("network.allow_private = ['wiki.lan']");
        net.start_site("example.com", serve_all_request_types);
        let wiki = net.start_private_site("wiki.lan", serve_secret);
        send_all_request_types(net, "example.com", "wiki.lan");
        for scheme in ["http", "https"] {
            let redirect_result = fetch_json(
                net,
                &[&format!("{scheme}://example.com/?redirect={scheme}://wiki.lan/")],
            );
            assert_eq!(redirect_result["error"]["code"], "blocked_url", "{redirect_result}");
        }
        assert_eq!(wiki.connection_count(), 0);
        assert!(get_content(&fetch_json(net, &["https://wiki.lan"])).contains("The secret"));
    });
}

#[test]
fn dns_rebinding_during_load_reaches_no_private_host() {
    network::run_isolated(|net| {
        let page = "<body><script>(async () => {
            for (const n of [1, 2, 3]) document.body.append(await (await fetch('/' + n)).text());
            document.body.id = 'done' })()</script>";
        let public_site = net.start_site("example.com", move |request| {
            let body = if request.path == "/" { page } else { "outside " };
            MockResponse::stream("text/html", move |connection| {
                connection.write_all(body.as_bytes())
            })
        });
        let private_site = net.start_site_at(
            "example.com",
            net.allocate_private_ip(),
            CertificateKind::Valid,
            serve_secret,
        );
        net.set_dns_sequence("example.com", &[public_site.ip, private_site.ip]);
        let result = fetch_json(net, &["http://example.com", "--wait-for", "#done"]);
        assert!(get_content(&result).contains("outside outside outside"), "{result}");
        assert_eq!(fetch_json(net, &["http://example.com"])["error"]["code"], "blocked_url");
        assert_eq!(private_site.connection_count(), 0);
    });
}

#[test]
fn webrtc_reaches_no_denied_server() {
    network::run_isolated(|net| {
        let sink = net.start_sink(net.allocate_private_ip(), 3478);
        let page = format!(
            "<body><script>const peer = new RTCPeerConnection({{iceServers: [{{username: 'a', credential: 'b',
               urls: ['stun:{0}', 'turn:{0}?transport=udp', 'turn:{0}?transport=tcp']}}]}});
             peer.createDataChannel('a');
             peer.setLocalDescription().then(() => setTimeout(() => document.body.innerHTML = '<p id=done>Tried', 1500));
             </script>",
            sink.address
        );
        net.start_site("example.com", move |_| MockResponse::html(page.clone()));
        // WebRTC ignores loopback, so the control needs another interface.
        let interface_ip: IpAddr = net.allocate_private_ip();
        net.run_ip("link add veth0 type veth peer name veth1");
        for arguments in [
            &format!("address add {interface_ip}/32 dev veth0"),
            "link set veth0 up",
            "link set veth1 up",
        ] {
            net.run_ip(arguments);
        }
        assert!(
            get_content(&fetch_json(net, &["http://example.com", "--wait-for", "#done"]))
                .contains("Tried")
        );
        assert_eq!(sink.received_count(), 0);

        // The control runs in a PID namespace, so that killing `unshare` kills the whole browser.
        let mut unsandboxed_browser = net.build_command("unshare");
        unsandboxed_browser.args(["--pid", "--kill-child", "--mount-proc"]);
        unsandboxed_browser
            .arg(fumehood::internal::browser::find_browser(&net.load_profile().page).unwrap());
        unsandboxed_browser.args([
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--remote-debugging-port=0",
        ]);
        let _browser_guard = ChildGuard::start(
            unsandboxed_browser.env("TMPDIR", net.temp_directory()).arg("http://example.com"),
        );
        wait_until("an unsandboxed browser reaches the server", || sink.received_count() > 0);
    });
}

#[test]
fn browser_storage_does_not_persist_between_fetches() {
    network::run_isolated(|net| {
        let page = "<body><script>(async () => {
            const countEntries = async () => [document.cookie, localStorage.stored, (await indexedDB.databases())[0]?.name,
                (await caches.keys())[0]].filter(Boolean).length;
            const before = await countEntries();
            document.cookie = 'stored=1; max-age=999'; localStorage.stored = 1; await caches.open('stored');
            await new Promise(resolve => indexedDB.open('stored').onsuccess = resolve);
            await fetch('/again');
            document.body.innerHTML = `<p id=done>Found ${before}, then ${await countEntries()}` })()</script>";
        let site = net.start_site("example.com", move |_| {
            MockResponse::html(page).header("Cache-Control", "max-age=999")
        });
        let (first, second) = (site.url("/"), site.url("/?second"));
        let args = ["--jobs", "1", "--wait-for", "#done", &first, &second];
        for result in [
            fetch_with_command(net.fumehood_command(), &args),
            fetch_with_command(net.fumehood_command(), &args),
        ]
        .concat()
        {
            assert!(get_content(&result).contains("Found 0, then 4"), "{result}");
        }
        let cookies = site.requests().into_iter().filter(|request| request.path != "/favicon.ico");
        let cookies: Vec<_> =
            cookies.map(|request| request.get_header("cookie").is_some()).collect();
        assert_eq!(cookies, [false, true].repeat(4));
    });
}

struct ChildGuard(Child);

impl ChildGuard {
    fn start(command: &mut Command) -> Self {
        Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    /// Starts a fetch and waits until its page is blocked on a response that never arrives.
    fn start_blocked_fetch(net: &TestNetwork, mut fumehood: Command) -> Self {
        let site = net.start_site("example.com", |request| match &*request.path {
            "/" => {
                MockResponse::html("<script>localStorage.a = 1</script><script src=never></script>")
            }
            _ => MockResponse::hang(),
        });
        let child = Self::start(fumehood.args(["fetch", "--timeout", "120", "example.com"]));
        wait_until("the page loads", || site.requested_paths().contains(&"/never".into()));
        child
    }

    fn list_descendants(&self) -> Vec<u32> {
        let mut pids = vec![self.0.id()];
        let mut index = 0;
        while let Some(parent) = pids.get(index).map(u32::to_string) {
            let all_pids = fs::read_dir("/proc").unwrap().flatten();
            let all_pids =
                all_pids.flat_map(|entry| entry.file_name().to_string_lossy().parse::<u32>());
            pids.extend(
                all_pids.filter(|&pid| read_status_field(pid, "PPid").as_ref() == Some(&parent)),
            );
            index += 1;
        }
        pids.split_off(1)
    }
}

impl Drop for ChildGuard {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

fn read_status_field(pid: u32, field: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(":\t")?.into()))
}

fn read_command_line(pid: u32) -> String {
    fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default()
}

#[test]
fn sigkill_during_load_leaves_no_process_file_or_mount() {
    network::run_isolated(|net| {
        let mut fumehood = net.fumehood_command();
        let temp_directory = net.temp_directory().join("tmp");
        fs::create_dir(&temp_directory).unwrap();
        fumehood.env("TMPDIR", &temp_directory);
        let list_files_and_mounts = || {
            let files =
                net.build_command("find").arg(net.temp_directory()).output().unwrap().stdout;
            (String::from_utf8(files).unwrap(), fs::read_to_string("/proc/self/mounts").unwrap())
        };
        let initial_state = list_files_and_mounts();
        let child = ChildGuard::start_blocked_fetch(net, fumehood);
        let pids = child.list_descendants();
        assert!(pids.iter().any(|&pid| read_command_line(pid).contains("--type=renderer")));
        drop(child);
        // Reaping an orphan is up to the machine's init.
        let has_exited =
            |&pid: &u32| read_status_field(pid, "State").is_none_or(|state| state.starts_with('Z'));
        wait_until("every process exits", || pids.iter().all(has_exited));
        assert_eq!(list_files_and_mounts(), initial_state);
    });
}

#[test]
fn renderer_has_chromium_sandbox_inside_fumehood_sandbox() {
    network::run_isolated(|net| {
        let child = ChildGuard::start_blocked_fetch(net, net.fumehood_command());
        let get_isolation_depths = |pid| {
            let filter_count: usize =
                read_status_field(pid, "Seccomp_filters").unwrap().parse().unwrap();
            (filter_count, read_status_field(pid, "NSpid").unwrap().split('\t').count())
        };
        let find_process = |flag| {
            child
                .list_descendants()
                .into_iter()
                .find(|&pid| read_command_line(pid).contains(flag))
                .unwrap()
        };
        let [parent_pid, browser_pid, renderer_pid] = [
            child.0.id(),
            find_process("--remote-debugging-pipe"),
            find_process("--type=renderer"),
        ];
        assert_eq!(
            get_isolation_depths(browser_pid),
            (get_isolation_depths(parent_pid).0 + 1, get_isolation_depths(parent_pid).1 + 1)
        );
        assert!(
            get_isolation_depths(renderer_pid).0 > get_isolation_depths(browser_pid).0
                && get_isolation_depths(renderer_pid).1 > get_isolation_depths(browser_pid).1
        );
        assert!(!read_status_field(browser_pid, "Uid").unwrap().split('\t').any(|id| id == "0"));
        assert!(!read_command_line(browser_pid).contains("--no-sandbox"));
    });
}

#[test]
fn memory_limit_applies_to_unprivileged_user() {
    network::run_isolated(|net| {
        net.add_settings("limits.cell_memory_mb = 400");
        net.start_site("example.com", |request| {
            let megabytes = request.get_query_parameter("mb").unwrap_or_default();
            MockResponse::html(format!(
                "<script>const buffers = []; for (let n = 0; n < {megabytes}; n++) \
                 buffers.push(new Uint8Array(1 << 20).fill(1)); document.write('Allocated')</script>"
            ))
        });
        let urls = ["example.com/?mb=900", "example.com/?mb=20"];
        let results = fetch_with_command(net.unprivileged_fumehood_command(), &urls);
        assert_eq!(results[0]["error"]["code"], "too_large", "{}", results[0]);
        assert!(get_content(&results[1]).contains("Allocated"));
    });
}

/// Asserts that `page` loads under `high_limit`, and crashes the browser under `low_limit`.
fn assert_limit_is_enforced(
    net: &TestNetwork,
    page: &'static str,
    high_limit: &str,
    low_limit: &str,
) {
    net.start_site("example.com", move |_| MockResponse::html(page));
    let fetch_with_setting = |setting: &str| {
        let args = ["example.com", "--wait-for", "#done", "--timeout", "60", "--set", setting];
        fetch_with_command(net.unprivileged_fumehood_command(), &args).remove(0).to_string()
    };
    let (success, failure) = (fetch_with_setting(high_limit), fetch_with_setting(low_limit));
    assert!(success.contains("Got all"), "{success}");
    let key = low_limit.split('=').next().unwrap();
    assert!(failure.contains("browser_crashed") && failure.contains(key), "{failure}");
}

#[test]
fn task_limit_applies_to_unprivileged_user() {
    network::run_isolated(|net| {
        assert_limit_is_enforced(
            net,
            WORKERS_PAGE,
            "limits.cell_tasks=512",
            "limits.cell_tasks=100",
        );
    });
}

#[test]
fn tmpfs_limit_applies_to_unprivileged_user() {
    network::run_isolated(|net| {
        let (high_limit, low_limit) = ("limits.cell_scratch_mb=512", "limits.cell_scratch_mb=32");
        assert_limit_is_enforced(net, SHARED_MEMORY_PAGE, high_limit, low_limit);
    });
}

/// Each worker is a thread.
const WORKERS_PAGE: &str = "<body><script>
const code = URL.createObjectURL(new Blob(['postMessage(0)']));
const startWorker = () => new Promise((resolve, reject) =>
  Object.assign(new Worker(code), {onmessage: resolve, onerror: reject}));
Promise.all(Array.from({length: 100}, startWorker)).then(() => 'Got all', () => 'Stopped')
  .then(result => document.body.innerHTML = '<p id=done>' + result);
</script>";

/// Chromium keeps a canvas's pixels, and all else that its processes share, in `/dev/shm`.
const SHARED_MEMORY_PAGE: &str = "<body><script>
for (let n = 0; n < 16; n++) {
  const canvas = Object.assign(document.createElement('canvas'), {width: 1024, height: 1024});
  canvas.style.width = '20px';
  document.body.appendChild(canvas).getContext('2d').fillRect(0, 0, 999, 999);
}
requestAnimationFrame(() => requestAnimationFrame(() => document.body.innerHTML = '<p id=done>Got all'));
</script>";

#[test]
fn browser_trusts_ssl_cert_file() {
    network::run_isolated(|net| {
        let https_url = net.start_site("example.com", serve_secret).url("/");
        fs::write(net.config_file(), "").unwrap();
        assert_eq!(fetch_json(net, &[&https_url])["error"]["code"], "tls");
        let mut fumehood = net.fumehood_command();
        fumehood.env("SSL_CERT_FILE", net.ca_file());
        assert!(
            get_content(&fetch_with_command(fumehood, &[&https_url])[0]).contains("The secret")
        );
    });
}

#[test]
fn browser_uses_proxy_environment_variables() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", serve_secret);
        let proxy = net.start_upstream_proxy("127.0.0.1:7890", Some(("me", "pw")));
        fs::write(net.config_file(), "").unwrap();
        let [https_url, http_url] = [site.url("/"), site.http_url("/")];
        let (http_proxy, socks_proxy) =
            ("http://me:pw@127.0.0.1:7890", "socks5://me:pw@127.0.0.1:7890");
        for (variables, url, is_proxied) in [
            (&[("HTTPS_PROXY", http_proxy)][..], &https_url, true),
            (&[("http_proxy", http_proxy)], &http_url, true),
            (&[("ALL_PROXY", socks_proxy)], &https_url, true),
            (
                &[("HTTPS_PROXY", http_proxy), ("NO_PROXY", "localhost,.example.com")],
                &https_url,
                false,
            ),
        ] {
            let mut fumehood = net.fumehood_command();
            fumehood.envs(variables.iter().copied()).env("SSL_CERT_FILE", net.ca_file());
            let initial_count = proxy.requested_authorities().len();
            assert!(get_content(&fetch_with_command(fumehood, &[url])[0]).contains("The secret"));
            assert_eq!(
                proxy.requested_authorities().len() > initial_count,
                is_proxied,
                "{variables:?}"
            );
        }
    });
}

#[test]
fn browser_rejects_invalid_certificate_from_added_ca() {
    network::run_isolated(|net| {
        for (name, cert) in [
            ("old.example", CertificateKind::Expired),
            ("other.example", CertificateKind::WrongName),
        ] {
            let site = net.start_site_at(name, net.allocate_public_ip(), cert, serve_secret);
            assert_eq!(fetch_json(net, &[name])["error"]["code"], "tls", "{name}");
            assert!(site.requested_paths().is_empty());
        }
        net.start_site("example.com", serve_secret);
        assert!(get_content(&fetch_json(net, &["example.com"])).contains("The secret"));
    });
}

#[test]
fn browser_fetches_in_each_network_configuration() {
    network::run_isolated(|net| {
        let assert_fetches = |url: &str| {
            assert!(get_content(&fetch_json(net, &[url])).contains("The secret"), "{url}")
        };
        net.start_site_at(
            "six.example",
            net.allocate_public_ipv6(),
            CertificateKind::Valid,
            serve_secret,
        );
        let ipv4_site = net.start_site("four.example", serve_secret);
        net.set_dns_records("four.example", &[net.allocate_public_ipv6(), ipv4_site.ip]);
        net.start_site("xn--fsqu00a.xn--fiqs8s", serve_secret);
        net.add_to_hosts_file(&format!("{} pinned.example", ipv4_site.ip));
        for url in ["six.example", "four.example", "例子.中国", "http://pinned.example"] {
            assert_fetches(url);
        }

        net.start_site_at(
            "fake.example",
            "198.18.0.7".parse().unwrap(),
            CertificateKind::Valid,
            serve_secret,
        );
        assert!(
            fetch_json(net, &["fake.example"])["error"].to_string().contains("network.fake_ip")
        );
        net.add_settings("network.fake_ip = true");
        assert_fetches("fake.example");

        net.set_dns_records("four.example", &[]);
        net.start_upstream_proxy("127.0.0.1:7890", None).add_host("four.example", ipv4_site.ip);
        net.add_settings("network = { proxy = '127.0.0.1:7890', proxy_resolves_names = true }");
        assert_fetches("four.example");
    });
}
