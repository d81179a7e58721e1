//! Turning a program into a running process.

use std::{
    cell::OnceCell,
    ffi::{CStr, CString},
    fs::File,
    io,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::ffi::OsStringExt,
    },
    path::{Path, PathBuf},
};

use ganger_engine::Exit;
use ganger_linux::settings::Adjustments;
use ganger_spec::{ByteBudget, Command, Env, Shell};
use rustix::{
    fs::{Access, AtFlags, CWD, accessat},
    process::Pid,
};
use serde::{Deserialize, Serialize};

use super::start_error::{StartError, cannot_start, could_not_start, too_large};
use crate::sys::{self, Exec, SpawnPhase};

/// A command, at one of the stages on the way to the arguments of `execve`.
#[derive(Debug, Serialize, Deserialize)]
pub enum Program {
    /// Text for a shell.
    Script { shell: Option<String>, text: String },
    /// Arguments in which `$(NAME)` is yet to be replaced.
    Words(Vec<String>),
    /// Arguments that are passed as they are.
    Exact(Vec<String>),
}

/// The variables and the working folder with which programs start.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ExecEnv {
    env: Env,
    pub workdir: String,
    /// The variables as C strings, converted once for all attempts. `None` if one cannot be passed
    /// on.
    #[serde(skip)]
    entries: OnceCell<Option<Vec<CString>>>,
}

/// Where a process reads and writes, the cgroup that it joins, and the limits that it gets.
#[derive(Default, Clone, Copy)]
pub struct SpawnOptions<'a> {
    pub input: Option<BorrowedFd<'a>>,
    pub output: Option<[BorrowedFd<'a>; 2]>,
    pub cgroup: Option<BorrowedFd<'a>>,
    pub adjustments: Option<&'a Adjustments>,
}

impl ExecEnv {
    pub fn new(env: Env, workdir: String) -> Self {
        Self { env, workdir, entries: OnceCell::new() }
    }

    /// Starts `program` with its own variables on top of the shared ones.
    pub fn spawn(
        &self,
        program: &Program,
        own: &Env,
        options: SpawnOptions,
    ) -> Result<Pid, StartError> {
        let Self { env: shared, workdir, .. } = self;
        let lookup = |name: &str| own.get(name).or_else(|| shared.get(name)).map(String::as_str);
        let words = words(program, workdir, lookup)?;
        let name = words.first().ok_or_else(|| cannot_start("the command is empty".into()))?;
        let found = find_program(name, lookup("PATH").unwrap_or_default(), Path::new(workdir));
        let path = found.ok_or_else(|| self.not_found(name))?;

        let has_nul = || cannot_start("the command or its environment has a NUL byte".into());
        let c_string = |bytes: Vec<u8>| CString::new(bytes).map_err(|_| has_nul());
        let path = c_string(path.into_os_string().into_vec())?;
        let folder = c_string(workdir.clone().into())?;
        let argv = words.iter().map(|word| c_string(word.clone().into()));
        let argv = argv.collect::<Result<Vec<_>, _>>()?;
        let own_entries = entries(own).ok_or_else(has_nul)?;
        let shared_entries = self.entries.get_or_init(|| entries(shared));
        let inherited = shared.keys().zip(shared_entries.as_ref().ok_or_else(has_nul)?);
        let inherited = inherited.filter(|(name, _)| !own.contains_key(*name));
        let mut exec = Exec {
            program: &path,
            argv: argv.iter().map(CString::as_c_str).collect(),
            env: inherited
                .map(|(_, entry)| entry)
                .chain(&own_entries)
                .map(CString::as_c_str)
                .collect(),
            workdir: &folder,
            input: options.input,
            output: options.output,
            cgroup: options.cgroup,
            adjustments: options.adjustments,
        };
        let mut outcome = sys::spawn(&exec);
        if outcome.as_ref().is_err_and(|(_, error)| error.raw_os_error() == Some(libc::ENOEXEC))
            && is_text(&path)
        {
            // A script without a `#!` line, which a shell would run too.
            exec.program = c"/bin/sh";
            exec.argv.splice(..1, [exec.program, &path]);
            outcome = sys::spawn(&exec);
        }
        outcome.map_err(|(phase, error)| {
            // An account that is over its limit on processes learns that only from `execve`.
            if phase == SpawnPhase::Process || error.kind() == io::ErrorKind::WouldBlock {
                return StartError::io("cannot make a process", &error);
            }
            self.explain(name, &path, phase, &error).into()
        })
    }

    /// Starts a probe, whose output nobody wants.
    pub fn spawn_quietly(&self, program: &Program) -> Result<Pid, StartError> {
        let nowhere = File::options().write(true).open("/dev/null");
        let nowhere = nowhere.map_err(|error| StartError::io("cannot open /dev/null", &error))?;
        let options =
            SpawnOptions { output: Some([nowhere.as_fd(); 2]), ..SpawnOptions::default() };
        self.spawn(program, &Env::new(), options)
    }

    fn not_found(&self, name: &str) -> Exit {
        match Path::new(&self.workdir).metadata() {
            Ok(_) => could_not_start(127, format!("{name:?} was not found in PATH")),
            Err(error) => self.explain(name, c"", SpawnPhase::Workdir, &error),
        }
    }

    fn explain(&self, name: &str, path: &CStr, phase: SpawnPhase, error: &io::Error) -> Exit {
        let missing = error.kind() == io::ErrorKind::NotFound;
        let workdir = &self.workdir;
        match phase {
            SpawnPhase::Process => cannot_start(format!("cannot make a process: {error}")),
            SpawnPhase::Cgroup => cannot_start(format!("cannot apply the memory limit: {error}")),
            SpawnPhase::Workdir if missing => {
                cannot_start(format!("the working folder {workdir:?} does not exist"))
            }
            SpawnPhase::Workdir => {
                cannot_start(format!("cannot enter the working folder {workdir:?}: {error}"))
            }
            SpawnPhase::Program if missing && access(path, Access::EXISTS).is_ok() => {
                could_not_start(127, format!("the interpreter that {name:?} names does not exist"))
            }
            SpawnPhase::Program if missing => {
                could_not_start(127, format!("{name:?} does not exist"))
            }
            SpawnPhase::Program if error.kind() == io::ErrorKind::ArgumentListTooLong => {
                cannot_start(format!(
                    "cannot execute {name:?}: its arguments and variables, with the submitter's, \
                     are more than Linux allows, which is a quarter of `ulimit -s`"
                ))
            }
            SpawnPhase::Program => cannot_start(format!("cannot execute {name:?}: {error}")),
        }
    }
}

fn entries(env: &Env) -> Option<Vec<CString>> {
    env.iter().map(|(name, value)| CString::new([name, "=", value].concat()).ok()).collect()
}

fn words<'a>(
    program: &Program,
    workdir: &str,
    lookup: impl Fn(&str) -> Option<&'a str>,
) -> Result<Vec<String>, Exit> {
    match program {
        Program::Words(words) => {
            Command::expand(words, &ByteBudget::for_exec(), lookup).map_err(too_large)
        }
        Program::Exact(words) => Ok(words.clone()),
        Program::Script { shell, text } => {
            let search_path = lookup("PATH").unwrap_or_default();
            Ok(script_words(shell.as_deref().into(), text, search_path, workdir))
        }
    }
}

/// The words that run `text` on this machine.
pub fn script_words(shell: Shell, text: &str, search_path: &str, workdir: &str) -> Vec<String> {
    shell.local_words(text, || find_program("bash", search_path, Path::new(workdir)).is_some())
}

/// The first file in `search_path` that can be executed, or else the first that cannot.
pub fn find_program(name: &str, search_path: &str, workdir: &Path) -> Option<PathBuf> {
    if name.contains('/') {
        return Some(workdir.join(name));
    }
    let candidates = search_path.split(':').map(|folder| workdir.join(folder).join(name));
    let mut files = candidates.filter(|path| path.is_file());
    files.clone().find(|path| access(path, Access::EXEC_OK).is_ok()).or_else(|| files.next())
}

/// Tells a script from a program that was built for another machine.
fn is_text(path: &CStr) -> bool {
    use rustix::fs::{Mode, OFlags, open};
    let mut start = [0; 128];
    let file = open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
    let length = file.and_then(|file| rustix::io::read(file, &mut start));
    length.is_ok_and(|length| !start[..length].contains(&0))
}

/// Checks by the effective ids, which are an account's while a keeper acts for it.
fn access(path: impl rustix::path::Arg, wanted: Access) -> rustix::io::Result<()> {
    accessat(CWD, path, wanted, AtFlags::EACCESS)
}
