//! The systemd unit that starts a server with the machine.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use ganger_client::{Home, SharedFolder};
use ganger_linux::{Account, systemd::Manager};

use crate::server_options::LOG_VARIABLE;

const PERSONAL: &str = include_str!("../../../../examples/systemd/ganger.service");
const SHARED: &str = include_str!("../../../../examples/systemd/ganger-shared.service");
/// The option that names the admins, exactly as the shared unit has it.
pub const DEFAULT_ADMINS: &str = " --admin-group ganger-admins";
/// The first line of a file that is ours to replace and to delete.
const HEADING: &str = "# Written by `ganger server enable`. Use `systemctl edit` to change it.\n";

/// The unit for one state folder, whether or not it is installed.
///
/// The name follows from the folder, so every command finds the same one. A unit file that somebody
/// wrote by hand is used, and never replaced or deleted.
pub struct Unit {
    pub name: String,
    manager: Manager,
    template: &'static str,
    /// `None` if the folder is the default one.
    folder: Option<Folder>,
    /// An option on the command line would win over the configuration file's.
    pub leaves_admins_to_config: bool,
    /// The filter for the server's log.
    pub log_filter: Option<OsString>,
}

/// A folder that the unit has to name, and the variable that does so.
struct Folder {
    variable: &'static str,
    path: PathBuf,
}

impl Unit {
    pub fn personal(home: &Home, manager: Manager) -> Self {
        // The default folder is not named, since hosts that share a home share this file too.
        let is_default = Account::current().is_ok_and(|account| home.is_default_in(&account.home));
        let folder =
            (!is_default).then(|| Folder { variable: "GANGER_HOME", path: home.real_path() });
        Self::new("ganger", manager, PERSONAL, folder)
    }

    pub fn shared(shared: &SharedFolder) -> Self {
        let folder = (!shared.is_default())
            .then(|| Folder { variable: "GANGER_SHARED", path: shared.path().to_owned() });
        Self::new("ganger-shared", Manager::System, SHARED, folder)
    }

    fn new(stem: &str, manager: Manager, template: &'static str, folder: Option<Folder>) -> Self {
        let name = match &folder {
            None => format!("{stem}.service"),
            Some(Folder { path, .. }) => {
                let hash = crc32fast::hash(path.as_os_str().as_encoded_bytes());
                format!("{stem}-{hash:08x}.service")
            }
        };
        Self { name, manager, template, folder, leaves_admins_to_config: false, log_filter: None }
    }

    pub fn is_enabled(&self) -> bool {
        self.manager.is_enabled(&self.name)
    }

    pub fn is_active(&self) -> bool {
        self.systemctl("is-active").is_ok()
    }

    /// Returns once the server is ready.
    pub fn start(&self) -> io::Result<()> {
        self.systemctl("start")
    }

    /// The command that shows why it failed.
    pub fn log_command(&self) -> String {
        let whose = if self.manager == Manager::User { "--user-unit" } else { "--unit" };
        format!("journalctl {whose} {}", self.name)
    }

    /// Writes the unit for this very program, and enables it. A file that somebody wrote by hand is
    /// enabled as it is. Returns the file's path.
    pub fn install(&self) -> io::Result<PathBuf> {
        let path = self.path()?;
        if !path.exists() || is_ours(&path) {
            let program = env::current_exe()?;
            if self.manager == Manager::System {
                check_is_roots(&program)?;
            }
            fs::create_dir_all(path.with_file_name(""))?;
            fs::write(&path, self.text(&program)?)?;
        }
        self.manager.systemctl(&["daemon-reload"])?;
        self.systemctl("enable")?;
        // The unit must outlast a power cut that comes at once.
        rustix::fs::syncfs(fs::File::open(&path)?)?;
        Ok(path)
    }

    /// Stops the server, and undoes [`Self::install`]. Says whether there was anything to undo.
    pub fn uninstall(&self) -> io::Result<bool> {
        let path = self.path()?;
        if !is_ours(&path) && !self.is_enabled() {
            return Ok(false);
        }
        self.manager.systemctl(&["disable", "--now", &self.name])?;
        if is_ours(&path) {
            fs::remove_file(path)?;
            self.manager.systemctl(&["daemon-reload"])?;
        }
        Ok(true)
    }

    fn systemctl(&self, verb: &str) -> io::Result<()> {
        self.manager.systemctl(&[verb, &self.name]).map(drop)
    }

    fn path(&self) -> io::Result<PathBuf> {
        let folder = match self.manager {
            Manager::System => PathBuf::from("/etc/systemd/system"),
            Manager::User => Account::current()?.home.join(".config/systemd/user"),
        };
        Ok(folder.join(&self.name))
    }

    fn text(&self, program: &Path) -> io::Result<String> {
        let mut text = HEADING.to_owned();
        for line in self.template.lines() {
            let Some((_, arguments)) =
                line.strip_prefix("ExecStart=").and_then(|command| command.split_once(' '))
            else {
                text += &format!("{line}\n");
                continue;
            };
            if let Some(filter) = &self.log_filter {
                text += &format!("Environment=\"{LOG_VARIABLE}={}\"\n", escape(filter, "filter")?);
            }
            if let Some(Folder { variable, path }) = &self.folder {
                text += &format!("Environment=\"{variable}={}\"\n", escape(path.as_ref(), "path")?);
            }
            let arguments = if self.leaves_admins_to_config {
                arguments.replace(DEFAULT_ADMINS, "")
            } else {
                arguments.into()
            };
            text += &format!("ExecStart=\"{}\" {arguments}\n", escape(program.as_ref(), "path")?);
        }
        Ok(text)
    }
}

/// Whoever can replace a program that root runs is root.
fn check_is_roots(program: &Path) -> io::Result<()> {
    const WRITABLE_BY_ALL: u32 = 0o002;
    const STICKY: u32 = 0o1000;
    for path in program.ancestors() {
        let found = path.metadata()?;
        if found.uid() != 0 || found.mode() & (WRITABLE_BY_ALL | STICKY) == WRITABLE_BY_ALL {
            return Err(io::Error::other(format!(
                "others than root can change {}; run `install {} /usr/local/bin`, and enable that copy",
                path.display(),
                program.display()
            )));
        }
    }
    Ok(())
}

fn is_ours(path: &Path) -> bool {
    fs::read_to_string(path).is_ok_and(|text| text.starts_with(HEADING))
}

/// Makes a value fit to go between double quotes, as systemd.syntax(7) has it.
fn escape(value: &OsStr, what: &str) -> io::Result<String> {
    match value.to_str() {
        Some(text) if !text.contains(char::is_control) => {
            Ok(text.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
        }
        _ => Err(io::Error::other(format!("a unit cannot name the {what} {value:?}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn root_runs_no_program_that_others_can_replace() {
        assert!(check_is_roots(&fs::canonicalize("/bin/sh").unwrap()).is_ok());
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
        fs::write(folder.path().join("ganger"), "").unwrap();
        assert!(check_is_roots(&folder.path().join("ganger")).is_err());
    }

    #[test]
    fn the_log_filter_goes_into_the_unit_and_cannot_add_a_line() {
        let mut unit = Unit::personal(&Home::at("/srv/state".into()), Manager::User);
        let program = Path::new("/bin/ganger");
        assert!(!unit.text(program).unwrap().contains("GANGER_LOG"));
        unit.log_filter = Some("info,kube=debug".into());
        assert!(
            unit.text(program).unwrap().contains("\nEnvironment=\"GANGER_LOG=info,kube=debug\"\n")
        );
        unit.log_filter = Some("info\nExecStartPre=/b".into());
        assert!(unit.text(program).is_err());
    }

    #[test]
    fn paths_stay_paths_in_the_unit() {
        let unit = Unit::personal(&Home::at(r#"/srv/100% "my"\state"#.into()), Manager::User);
        let text = unit.text("/opt/my tools/ganger".as_ref()).unwrap();
        let expected = r#"Environment="GANGER_HOME=/srv/100%% \"my\"\\state"
ExecStart="/opt/my tools/ganger" serve
"#;
        assert!(text.contains(expected), "{text}");
        assert_ne!(unit.name, "ganger.service");
        assert!(unit.text("/opt/a\nExecStartPre=/b".as_ref()).is_err());
    }
}
