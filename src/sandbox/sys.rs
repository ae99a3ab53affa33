//! Wrappers for the system calls that neither `nix` nor `rustix` provides.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, RawFd};

use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::unistd::Pid;

/// Forks, with the child in new `namespaces`. Returns the child's PID in the parent.
///
/// # Safety
/// The process must have one thread, since no fork handler runs.
pub unsafe fn fork_into_namespaces(namespaces: CloneFlags) -> io::Result<Option<Pid>> {
    let flags = (namespaces.bits() | libc::SIGCHLD) as libc::c_ulong;
    // SAFETY: with no stack and no CLONE_VM, the child continues in a copy of the address space.
    let pid = Errno::result(unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize) })?;
    Ok((pid != 0).then(|| Pid::from_raw(pid as i32)))
}

/// Closes every descriptor from `first` upward.
///
/// # Safety
/// No value that owns such a descriptor may be used or dropped afterwards.
pub unsafe fn close_descriptors_from(first: u32) -> io::Result<()> {
    // SAFETY: the call takes integers only; the caller guarantees that no owner is used again.
    Errno::result(unsafe { libc::syscall(libc::SYS_close_range, first, u32::MAX, 0) })?;
    Ok(())
}

/// Makes `new_fd` a duplicate of `old_fd` that stays open across `exec`.
///
/// # Safety
/// No value that owns `new_fd` may be used or dropped afterwards.
pub unsafe fn duplicate_descriptor(old_fd: RawFd, new_fd: RawFd) -> io::Result<()> {
    // SAFETY: the call takes integers only; the caller guarantees that no owner is used again.
    Errno::result(unsafe { libc::dup2(old_fd, new_fd) })?;
    Ok(())
}

/// Makes every mount at and under `path` read-only and `nosuid`.
pub fn make_mounts_read_only(path: &CStr) -> io::Result<()> {
    let attributes = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NOSUID,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    // SAFETY: the kernel reads a NUL-terminated path and a structure of the size given, both of
    // which outlive the call, and writes nothing.
    Errno::result(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            libc::AT_RECURSIVE,
            &raw const attributes,
            size_of::<libc::mount_attr>(),
        )
    })?;
    Ok(())
}

pub fn bring_up_loopback() -> io::Result<()> {
    let socket_fd = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    let mut ifr_name = [0; libc::IFNAMSIZ];
    ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    let ifr_ifru = libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as _ };
    let request = libc::ifreq { ifr_name, ifr_ifru };
    // SAFETY: SIOCSIFFLAGS reads one `ifreq`, which outlives the call.
    Errno::result(unsafe {
        libc::ioctl(socket_fd.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    })?;
    Ok(())
}

/// Returns the kernel's Landlock ABI version, or 0 if Landlock is unavailable.
pub fn get_landlock_abi() -> u32 {
    const CREATE_RULESET_VERSION: u32 = 1;
    // SAFETY: with this flag the call reads no memory and creates no descriptor.
    let abi = unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, CREATE_RULESET_VERSION)
    };
    u32::try_from(abi).unwrap_or(0)
}
