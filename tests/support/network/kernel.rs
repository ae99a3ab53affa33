//! Runs a program under a seccomp filter that simulates a restricted kernel or container.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::process::{Command, Output};
use std::sync::mpsc;
use std::thread;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, c_long, sock_filter};

/// Runs `command` with `syscall` failing with `errno`. If `flags` is set, only calls whose first
/// argument has one of those bits fail.
pub fn run_with_failing_syscall(
    syscall: c_long,
    flags: Option<i32>,
    errno: i32,
    command: &mut Command,
) -> Output {
    let action = libc::SECCOMP_RET_ERRNO | errno as u32;
    let condition = flags.map(|flags| (0, flags as u32));
    thread::scope(|scope| {
        let filtered_thread = scope.spawn(|| {
            install_thread_filter(syscall, condition, action, 0);
            command.output().unwrap()
        });
        filtered_thread.join().unwrap()
    })
}

/// Runs `command` with the Landlock version query returning `abi`, so that only its features are
/// used.
pub fn run_with_landlock_abi(abi: u32, command: &mut Command) -> Output {
    const VERSION_QUERY_CONDITION: (u32, u32) = (2, 1);
    let (sender, listener) = mpsc::channel();
    thread::spawn(move || respond_to_notifications(listener.recv().unwrap(), abi));
    thread::scope(|scope| {
        let filtered_thread = scope.spawn(|| {
            let fd = install_thread_filter(
                libc::SYS_landlock_create_ruleset,
                Some(VERSION_QUERY_CONDITION),
                libc::SECCOMP_RET_USER_NOTIF,
                libc::SECCOMP_FILTER_FLAG_NEW_LISTENER,
            );
            // SAFETY: the kernel has just created this descriptor, so nothing else owns it.
            sender.send(unsafe { OwnedFd::from_raw_fd(fd as i32) }).unwrap();
            command.output().unwrap()
        });
        filtered_thread.join().unwrap()
    })
}

/// `condition` is an argument's index, and a mask of which the argument must have at least one bit.
fn install_thread_filter(
    syscall: c_long,
    condition: Option<(u32, u32)>,
    action: u32,
    flags: u64,
) -> c_long {
    let build_instruction = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let (index, mask) = condition.unwrap_or_default();
    let mut instructions = [
        build_instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        build_instruction(BPF_JMP | BPF_JEQ, syscall as u32, 3),
        build_instruction(BPF_LD | BPF_W | BPF_ABS, 16 + 8 * index, 0),
        build_instruction(BPF_JMP | BPF_JSET, mask, condition.is_some().into()),
        build_instruction(BPF_RET, action, 0),
        build_instruction(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program =
        libc::sock_fprog { len: instructions.len() as u16, filter: instructions.as_mut_ptr() };
    nix::sys::prctl::set_no_new_privs().unwrap();
    // SAFETY: the kernel copies the program, which outlives the call, and writes nothing.
    let result = unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
    };
    nix::errno::Errno::result(result).unwrap()
}

fn respond_to_notifications(listener: OwnedFd, value: u32) {
    let fd = listener.as_raw_fd();
    loop {
        // SAFETY: the structure holds only integers, and the kernel requires it zeroed.
        let mut notification: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: the request writes one such structure.
        if unsafe { libc::ioctl(fd, libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut notification) } != 0 {
            return;
        }
        let response =
            libc::seccomp_notif_resp { id: notification.id, val: value.into(), error: 0, flags: 0 };
        // SAFETY: the request reads one such structure.
        unsafe { libc::ioctl(fd, libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const response) };
    }
}
