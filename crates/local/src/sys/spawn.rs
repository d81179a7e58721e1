//! Starting a program without copying the keeper's memory.
//!
//! `posix_spawn` would do, if it could put the child in a cgroup and say which phase failed.

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    io,
    mem::{self, MaybeUninit},
    os::fd::{AsRawFd, BorrowedFd},
    ptr,
};

use ganger_linux::settings::Adjustments;
use rustix::{
    process::{Pid, WaitOptions, getegid, geteuid, getuid, waitpid},
    thread::{set_thread_res_gid, set_thread_res_uid},
};

/// All that [`spawn`] needs in order to start a program, in forms that take no allocation to use.
pub struct Exec<'a> {
    pub program: &'a CStr,
    pub argv: Vec<&'a CStr>,
    pub env: Vec<&'a CStr>,
    pub workdir: &'a CStr,
    /// Without these, the child has the caller's standard input, output and error.
    pub input: Option<BorrowedFd<'a>>,
    pub output: Option<[BorrowedFd<'a>; 2]>,
    /// A cgroup's list of processes, for the child to join.
    pub cgroup: Option<BorrowedFd<'a>>,
    /// Without these, the child has the caller's umask and resource limits.
    pub adjustments: Option<&'a Adjustments>,
}

/// The part of a start that failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SpawnPhase {
    Process,
    Workdir,
    Cgroup,
    Program,
}

/// What the child sees of its parent, whose memory it shares until it executes.
struct Shared<'a> {
    exec: &'a Exec<'a>,
    argv: Vec<*const c_char>,
    env: Vec<*const c_char>,
    is_acting: bool,
    failure: Option<(SpawnPhase, io::Error)>,
}

#[repr(align(16))]
struct Stack([u8; 32 << 10]);

/// Starts the program as the leader of a new process group. The caller has taken over its
/// signals, so that no handler can run in the child. The child keeps only the caller's effective
/// ids, so one that is started for an account has no way back to root.
pub fn spawn(exec: &Exec) -> Result<Pid, (SpawnPhase, io::Error)> {
    let pointers = |list: &[&CStr]| list.iter().map(|s| s.as_ptr()).chain([ptr::null()]).collect();
    let mut shared = Shared {
        exec,
        argv: pointers(&exec.argv),
        env: pointers(&exec.env),
        is_acting: getuid() != geteuid(),
        failure: None,
    };
    let mut stack = MaybeUninit::<Stack>::uninit();
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: this thread is suspended until the child executes or exits, so the child has
    // `shared` and `stack` to itself for as long as it uses them. The stack grows downwards.
    let pid = unsafe {
        let top = (&raw mut (*stack.as_mut_ptr()).0).add(1);
        libc::clone(child, top.cast(), flags, (&raw mut shared).cast())
    };
    let pid = super::check(pid).map_err(|error| (SpawnPhase::Process, error))?;
    let pid = Pid::from_raw(pid).expect("clone returns only in the parent");
    match shared.failure {
        None => Ok(pid),
        Some(failure) => {
            let _ = waitpid(Some(pid), WaitOptions::empty());
            Err(failure)
        }
    }
}

/// Runs in the parent's memory, so it must not allocate, lock or panic.
extern "C" fn child(shared: *mut c_void) -> c_int {
    // SAFETY: `spawn` passes its `Shared`, and does not touch it meanwhile.
    let shared = unsafe { &mut *shared.cast::<Shared>() };
    let phase = execute(shared);
    shared.failure = Some((phase, io::Error::last_os_error()));
    127
}

/// Returns only on failure, with the cause in `errno`.
fn execute(shared: &Shared) -> SpawnPhase {
    let Exec { program, workdir, input, output, cgroup, adjustments, .. } = shared.exec;
    // SAFETY: these are bare system calls, on descriptors, C strings and null-terminated arrays
    // that `shared` keeps alive. A zeroed signal set is the empty one.
    unsafe {
        let redirect = |[stdout, stderr]: [BorrowedFd; 2]| {
            libc::dup2(stdout.as_raw_fd(), 1) >= 0 && libc::dup2(stderr.as_raw_fd(), 2) >= 0
        };
        let feed = |stdin: BorrowedFd| libc::dup2(stdin.as_raw_fd(), 0) >= 0;
        if libc::setpgid(0, 0) < 0 || !output.is_none_or(redirect) || !input.is_none_or(feed) {
            return SpawnPhase::Process;
        }
        let shed = || {
            let uid = geteuid();
            let gid = getegid();
            set_thread_res_gid(gid, gid, gid).and_then(|()| set_thread_res_uid(uid, uid, uid))
        };
        // The limits come first, since the kernel counts processes as the user changes.
        let adjusted = adjustments.map_or(Ok(()), Adjustments::apply);
        if let Err(error) = adjusted.and_then(|()| if shared.is_acting { shed() } else { Ok(()) }) {
            *libc::__errno_location() = error.raw_os_error();
            return SpawnPhase::Process;
        }
        if libc::chdir(workdir.as_ptr()) < 0 {
            return SpawnPhase::Workdir;
        }
        if cgroup.is_some_and(|fd| libc::write(fd.as_raw_fd(), c"0".as_ptr().cast(), 1) < 0) {
            return SpawnPhase::Cgroup;
        }
        libc::sigprocmask(libc::SIG_SETMASK, &mem::zeroed(), ptr::null_mut());
        libc::execve(program.as_ptr(), shared.argv.as_ptr(), shared.env.as_ptr());
    }
    SpawnPhase::Program
}
