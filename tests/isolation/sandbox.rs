//! Tests the sandbox with real programs other than the browser.

use crate::support::network;
use crate::support::network::{MockResponse, wait_until};
use fumehood::ErrorCode;
use fumehood::internal::config::Limits;
use fumehood::internal::net::NetworkPolicy;
use fumehood::internal::sandbox::{
    self, Sandbox, SandboxOutput, SandboxProgram, SandboxSpec, find_program, self_test,
};

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Runtime::new().unwrap().block_on(future)
}

fn build_tool_spec(name: &str, args: &[&str]) -> SandboxSpec {
    let path = find_program(format!("/usr/bin/{name}"));
    let path = path.unwrap_or_else(|| panic!("the tests need {name}; run scripts/setup"));
    let args = args.iter().map(|arg| arg.to_string()).collect();
    SandboxSpec { args, ..SandboxSpec::new(SandboxProgram::Tool(path), &Limits::default()) }
}

fn build_shell_spec(script: &str) -> SandboxSpec {
    build_tool_spec("bash", &["-c", script])
}

fn run_spec(spec: &SandboxSpec) -> fumehood::Result<SandboxOutput> {
    block_on(sandbox::run_program(spec, b"input", 1 << 20, drop))
}

#[track_caller]
fn capture_stdout(spec: &SandboxSpec) -> String {
    let output = run_spec(spec).unwrap();
    assert_eq!(output.exit_code, 0, "{}", output.untrusted_stderr);
    String::from_utf8(output.untrusted_stdout).unwrap()
}

#[test]
fn each_layer_denies_access_that_succeeds_unsandboxed() {
    network::run_isolated(|net| {
        let (isolation, attempts) =
            net.block_on(self_test::run_self_test(&Limits::default())).unwrap();
        assert!(isolation.namespaces && isolation.seccomp && isolation.landlock_abi >= 1);
        for attempt in &attempts {
            assert!(attempt.works_outside && attempt.denied_inside.is_some(), "{attempt:?}");
        }
        // Each layer returns a different errno, so no denial is attributed to the wrong layer.
        for (layer, errno) in [("landlock", libc::EACCES), ("seccomp", libc::ENOSYS)] {
            let errors = attempts.iter().filter(|attempt| attempt.layer == layer);
            let errors: Vec<_> = errors.map(|attempt| attempt.denied_inside.clone()).collect();
            let expected = Some(std::io::Error::from_raw_os_error(errno).to_string());
            assert!(
                !errors.is_empty() && errors.iter().all(|error| *error == expected),
                "{errors:?}"
            );
        }
    });
}

#[test]
fn program_receives_its_inputs() {
    let mut spec = build_shell_spec("cat - inputs/a");
    spec.files.push(("inputs/a".into(), b" and file".into()));
    assert_eq!(run_spec(&spec).unwrap().untrusted_stdout, b"input and file");
}

#[test]
fn run_program_returns_the_outputs() {
    let output = run_spec(&build_shell_spec("cat > result; echo oops >&2; exit 3")).unwrap();
    assert_eq!((output.exit_code, &*output.untrusted_stderr), (3, "oops\n"));
    assert_eq!(output.tmpfs.read("result", 99).unwrap(), b"input");
}

#[test]
fn program_inherits_no_variable_descriptor_or_privilege() {
    let variables = capture_stdout(&build_tool_spec("env", &[]));
    let names: Vec<_> = variables.lines().flat_map(|line| line.split('=').next()).collect();
    assert_eq!(names, ["HOME", "LANG", "PATH", "TMPDIR"]);

    let _inheritable = nix::unistd::dup(std::io::stdin()).unwrap();
    // Descriptor 3 is the directory being listed.
    assert_eq!(capture_stdout(&build_tool_spec("ls", &["/proc/self/fd"])), "0\n1\n2\n3\n");

    let status = capture_stdout(&build_tool_spec("cat", &["/proc/self/status"]));
    for line in ["Uid:\t1000\t1000", "CapPrm:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"] {
        assert!(status.contains(line), "{line}");
    }
}

#[test]
fn host_files_are_read_only_or_absent() {
    network::run_isolated(|net| {
        let (mounted_file, unmounted_file) =
            (net.temp_directory().join("mounted"), net.temp_directory().join("unmounted"));
        for file in [&mounted_file, &unmounted_file] {
            std::fs::write(file, "text").unwrap();
            net.build_command("chmod").arg("666").arg(file).status().unwrap();
        }
        let script_succeeds = |script: &str| {
            run_spec(&SandboxSpec {
                read_only_paths: vec![mounted_file.clone()],
                ..build_shell_spec(script)
            })
            .unwrap()
            .exit_code
                == 0
        };
        assert!(script_succeeds(&format!("cat {}", mounted_file.display())));
        assert!(!script_succeeds(&format!("cat {}", unmounted_file.display())));
        assert!(!script_succeeds(&format!("echo changed > {}", mounted_file.display())));
    });
}

#[test]
fn written_files_cannot_be_executed() {
    let script_succeeds =
        |script: &str| run_spec(&build_shell_spec(script)).unwrap().exit_code == 0;
    assert!(script_succeeds("cp /usr/bin/true copy && mktemp && /usr/bin/true"));
    assert!(!script_succeeds("cp /usr/bin/true copy && ./copy"));
}

#[test]
fn written_files_do_not_persist_between_sandboxes() {
    let script_succeeds =
        |script: &str| run_spec(&build_shell_spec(script)).unwrap().exit_code == 0;
    assert!(script_succeeds("cp /usr/bin/true copy && test -e copy"));
    assert!(!script_succeeds("test -e copy"), "a file of the previous sandbox still exists");
}

#[test]
fn proxy_is_the_only_network_egress() {
    network::run_isolated(|net| {
        let site = net.start_site("example.com", |_| MockResponse::text("hello"));
        let script = format!(
            "exec 3<>/dev/tcp/{}/80 && echo direct; echo x > /dev/udp/{0}/53 && echo datagram
             exec 3<>/dev/tcp/127.0.0.1/3128
             printf 'GET http://example.com/ HTTP/1.1\\r\\nConnection: close\\r\\n\\r\\n' >&3
             tail -n1 <&3",
            site.ip
        );
        let output = net.block_on(async {
            let permit = NetworkPolicy::new(net.load_profile())
                .authorize_url(&site.url("/").parse().unwrap())
                .await?;
            let mut proxy = None;
            let spec = SandboxSpec { has_network: true, ..build_shell_spec(&script) };
            sandbox::run_program(&spec, &[], 999, |listener| {
                proxy = Some(permit.start_proxy(listener))
            })
            .await
        });
        assert_eq!(String::from_utf8_lossy(&output.unwrap().untrusted_stdout), "hello");
        assert_eq!(site.connection_count(), 1);
    });
}

#[test]
fn dropping_sandbox_kills_processes_in_other_sessions() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let spec = build_shell_spec("trap '' TERM HUP; setsid sleep 999 & sleep 999 & wait");
    let (sandbox, _streams) = runtime.block_on(Sandbox::start(&spec)).unwrap();
    wait_until("the children start", || sandbox.list_pids().len() == 3);
    let pids = sandbox.list_pids();
    drop(sandbox);
    let has_exited = |pid: &u32| !std::path::Path::new(&format!("/proc/{pid}")).exists();
    wait_until("all processes exit", || pids.iter().all(has_exited));
}

#[test]
fn exceeding_memory_limit_terminates_sandbox() {
    let run_allocation = |megabytes: u32, seconds: u32| {
        let script =
            format!("import time; buffer = b'x' * ({megabytes} << 20); time.sleep({seconds})");
        let mut spec = build_tool_spec("python3", &["-c", &script]);
        spec.limits.sandbox_memory_mb = 64;
        run_spec(&spec)
    };
    assert_eq!(run_allocation(20, 1).unwrap().exit_code, 0);
    let error = run_allocation(100, 60).unwrap_err();
    assert_eq!(error.code, ErrorCode::TooLarge);
    assert!(error.message.contains("limits.cell_memory_mb"));
}

#[test]
fn task_limit_caps_thread_count() {
    let script = "import threading, time
try:
    for _ in range(60): threading.Thread(target=time.sleep, args=[60], daemon=True).start()
except RuntimeError: pass
print(threading.active_count())";
    let mut spec = build_tool_spec("python3", &["-c", script]);
    assert_eq!(capture_stdout(&spec), "61\n");
    spec.limits.sandbox_tasks = 20;
    assert!((15..=20).contains(&capture_stdout(&spec).trim().parse::<u32>().unwrap()));
}

#[test]
fn tmpfs_limit_caps_written_bytes() {
    let mut spec =
        build_shell_spec("head -c 3M /dev/zero > a; head -c 3M /dev/zero > /dev/shm/b; du -sm .");
    assert_eq!(capture_stdout(&spec), "6\t.\n");
    spec.limits.sandbox_tmpfs_mb = 4;
    assert_eq!(capture_stdout(&spec), "4\t.\n");
}

#[test]
fn external_tools_run_under_seccomp_filter() {
    let script = "set -e
        git init -q repo; cd repo; echo a > a; git add a
        git -c user.name=a -c user.email=a@example.com commit -qm first; git gc -q; git log --format=%s
        ffmpeg -v error -f lavfi -i color=white:size=400x80 -frames:v 1 \
            -vf drawtext=text=Fumehood:fontsize=48:x=20:y=15 text.png
        tesseract text.png - --psm 7
        certutil -N --empty-password -d sql:. && echo store
        python3 -c 'import asyncio, sqlite3, ssl, subprocess
asyncio.run(asyncio.sleep(0)); ssl.create_default_context(); subprocess.run([\"echo\", \"child\"])'";
    let stdout = capture_stdout(&build_shell_spec(script));
    assert_eq!(Vec::from_iter(stdout.split_whitespace()), ["first", "Fumehood", "store", "child"]);
}

#[test]
fn getxattr_is_denied_to_tools_as_unsupported() {
    // Outside a sandbox this path gives ENOENT, so EOPNOTSUPP shows that the call never ran.
    let script =
        "import os\ntry: os.getxattr('/absent', 'user.a')\nexcept OSError as e: print(e.errno)";
    assert_eq!(
        capture_stdout(&build_tool_spec("python3", &["-c", script])),
        format!("{}\n", libc::EOPNOTSUPP)
    );
}
