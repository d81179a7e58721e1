//! Running our own program with the rights that root has in a container.
//!
//! What a container writes in a mounted folder belongs to the container's user, and may be closed
//! to the account that started it. Whoever can start containers can also get at those files.

use std::{
    env,
    ffi::OsStr,
    fs::File,
    io,
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use super::{arguments::field, removal::LABEL, runtime::Runtime};
use crate::{state::path_text, variables::KEEPER_VARIABLE};

/// An image with no files, so that nothing is asked of a task's image, which may have no shell or
/// be gone.
const EMPTY_IMAGE: &str = "localhost/ganger-empty:1";
/// An archive with no entries.
const EMPTY_ARCHIVE: [u8; 1024] = [0; 1024];
/// Where our program's loader and libraries may be.
const SYSTEM_PATHS: [&str; 5] = ["/usr", "/lib", "/lib64", "/nix/store", "/etc/ld.so.cache"];
const PROGRAM_INSIDE: &str = "/ganger";
const FOLDER_INSIDE: &str = "/folder";
const ROOT_ACTION_TIMEOUT: Duration = Duration::from_secs(600);

/// The standard input and output, where they are not to be empty.
#[derive(Default)]
pub struct Streams {
    pub input: Option<File>,
    pub output: Option<File>,
}

impl Runtime {
    /// Runs our program with `words`, and after them the path that `folder` has for it.
    pub(super) fn run_as_root(
        &self,
        words: &[&str],
        folder: &Path,
        streams: Streams,
    ) -> io::Result<()> {
        // After an upgrade that is the new program, since no runtime can reach the old one.
        let program = path_text(&env::current_exe()?);
        let program = program.trim_end_matches(" (deleted)");
        let (mut command, folder) = if self.is_podman() {
            (self.command(&["unshare", program]), folder.as_os_str())
        } else {
            self.provide_empty_image()?;
            (self.command(&container_words(program, folder)), OsStr::new(FOLDER_INSIDE))
        };
        command.args(words).arg(folder);
        command.stdin(streams.input.map_or_else(Stdio::null, Stdio::from));
        command.stdout(streams.output.map_or_else(Stdio::null, Stdio::from));
        let deadline = Instant::now() + ROOT_ACTION_TIMEOUT;
        self.wait_for(command, || deadline < Instant::now())
    }

    fn provide_empty_image(&self) -> io::Result<()> {
        if self.call(&["image", "inspect", "--format={{.Id}}", EMPTY_IMAGE]).is_err() {
            self.run_with_input(self.command(&["import", "-", EMPTY_IMAGE]), &EMPTY_ARCHIVE)?;
        }
        Ok(())
    }
}

/// The words that run our program in a container that can write nowhere but in `folder`.
fn container_words(program: &str, folder: &Path) -> Vec<String> {
    let fixed = "run --rm --interactive --pull=never --network=none --read-only --userns=host \
                 --log-driver=none --security-opt=label=disable";
    let mut words: Vec<_> = fixed.split(' ').map(String::from).collect();
    // A container that is started for an attempt is removed with the attempt's others.
    if let Ok(keeper) = env::var(KEEPER_VARIABLE) {
        words.push(format!("--label={LABEL}={keeper}"));
    }
    let bind = |source: &str, target: &str| {
        format!("--mount=type=bind,{},{}", field("source", source), field("target", target))
    };
    for path in SYSTEM_PATHS.into_iter().filter(|path| Path::new(path).exists()) {
        words.push(bind(path, path) + ",readonly");
    }
    words.push(bind(program, PROGRAM_INSIDE) + ",readonly");
    words.push(bind(&path_text(folder), FOLDER_INSIDE));
    words.extend([EMPTY_IMAGE, PROGRAM_INSIDE].map(String::from));
    words
}
